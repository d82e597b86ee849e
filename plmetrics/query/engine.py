"""Polars SQL, over tables that are registered under private names."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

import polars as pl
from sqlglot import exp

from plmetrics.core.plan import aliased
from plmetrics.core.registry import REGISTRY, ROW_WISE, STATISTICS, other_names, suggestion
from plmetrics.query.dialects.rules import Rules
from plmetrics.query.dialects.typed import Typed
from plmetrics.query.params import Params
from plmetrics.query.repeats import tractable
from plmetrics.query.syntax import Node, SQLError, text_of
from plmetrics.query.zones import on_own_clocks
from plmetrics.tables.catalogue import TABLES

T = TypeVar("T")


class Engine:
    def __init__(self, params: Params, rules: Rules | None) -> None:
        self.params, self.rules = params, rules
        self._context = pl.SQLContext(allow_file_reads=False, allow_file_writes=False)
        self._tables: dict[str, pl.LazyFrame] = {}

    def register(self, frame: pl.LazyFrame) -> str:
        self._context.register(name := f"__table{len(self._tables) + 1}", frame)
        self._tables[name] = frame
        return name

    def everything(self, frame: pl.LazyFrame) -> exp.Select:
        return exp.select("*").from_(self.register(frame))

    def run(self, query: Node, *, reads_files: bool = False) -> pl.LazyFrame:
        context = pl.SQLContext(allow_file_reads=True, allow_file_writes=False) if reads_files else self._context
        return self._read(query, lambda text: context.execute(text, eager=False))

    def expression(self, node: Node) -> pl.Expr:
        return self._read(node, pl.sql_expr)

    def _probe(self, query: Node) -> pl.LazyFrame:
        return self._context.execute(text_of(tractable(on_own_clocks(query.copy(), self._tables))), eager=False)

    def _read(self, node: Node, reader: Callable[[str], T]) -> T:
        try:
            bound = self.params.bind(node.copy(), self.everything)
            if self.rules:
                bound = Typed(self.rules, self._tables, self._probe).translated(bound)
            return reader(text_of(tractable(on_own_clocks(bound, self._tables))))
        except (pl.exceptions.SQLInterfaceError, pl.exceptions.SQLSyntaxError) as error:
            for call in node.find_all(exp.Anonymous):
                if not isinstance(call.parent, exp.Table):
                    require_function(call.name)
            raise SQLError(f"{error}") from None


def require_function(name: str) -> None:
    known = [*REGISTRY, *ROW_WISE, *STATISTICS, *pl.SQLContext().execute("SHOW FUNCTIONS", eager=True).to_series()]
    if name.lower() not in known and name.lower() not in other_names():
        if name.lower() in TABLES:
            raise SQLError(f"{name} gives a table.", f"Write SELECT * FROM {name}(log, ...).") from None
        raise SQLError(f"there is no function {name.lower()!r}.", suggestion(name.lower(), known)) from None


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
