"""A frame that takes new columns in batches."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl
from sqlglot import exp

from plmetrics.core.plan import aliased
from plmetrics.query.engine import Engine
from plmetrics.query.syntax import Node


class Pending:
    """Each SQL step resolves the whole plan below it, so a step for each column would take cubic time."""

    def __init__(self, engine: Engine, frame: pl.LazyFrame) -> None:
        self._engine, self._frame = engine, frame
        self._columns: dict[str, Node | pl.Expr] = {}

    def add(self, name: str, value: Node | pl.Expr) -> None:
        if not self._columns.keys().isdisjoint(_reads(value)):
            self.frame()
        self._columns[name] = value

    def frame(self) -> pl.LazyFrame:
        """The frame with every column added so far."""
        columns, self._columns = self._columns, {}
        if written := [exp.alias_(v, name, quoted=True) for name, v in columns.items() if not isinstance(v, pl.Expr)]:
            self._frame = self._engine.run(self._engine.everything(self._frame).select(*written))
        if built := {name: value for name, value in columns.items() if isinstance(value, pl.Expr)}:
            self._frame = self._frame.with_columns(aliased(built))
        return self._frame


def _reads(value: Node | pl.Expr) -> Iterable[str]:
    return value.meta.root_names() if isinstance(value, pl.Expr) else (c.name for c in value.find_all(exp.Column))
