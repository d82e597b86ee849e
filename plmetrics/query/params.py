"""Binding values to placeholders, as nodes of the tree."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from plmetrics.core.errors import WrongType, arg, opt
from plmetrics.core.options import nearest
from plmetrics.query.syntax import Node, SQLError


class Params:
    def __init__(self, given: Mapping[str, Any] | Sequence[Any] | None) -> None:
        if isinstance(given, str | bytes) or not isinstance(given, Mapping | Sequence | None):
            raise WrongType(f"sql: {arg('params')} must be a mapping or a list, not {type(given).__name__}.")
        listed = given.items() if isinstance(given, Mapping) else enumerate(given or (), 1)
        self.values = {str(name): value for name, value in listed}
        self.positional = not isinstance(given, Mapping)

    def check(self, query: Node) -> None:
        used = {node.name for node in query.find_all(exp.Placeholder)}
        for name in sorted(used - self.values.keys()):
            hint = nearest(name, self.values) if self.values and not self.positional else f"Pass it in {opt('params')}."
            raise SQLError(f"the parameter {name!r} has no value.", hint)
        for node in query.find_all(exp.Placeholder):
            if isinstance(node.parent, exp.Ordered | exp.Group):
                raise SQLError(
                    f"the parameter {node.name!r} is a value, so it cannot name a column in ORDER BY or GROUP BY."
                )
            if node.arg_key == "field" and not _is_list(self.values[node.name]):
                raise SQLError(f"the parameter {node.name!r} follows IN, so it must be a list.")
            if node.arg_key == "this" and isinstance(node.parent, exp.Table | exp.Column | exp.TableAlias):
                raise SQLError(f"the parameter {node.name!r} is a value, so it cannot name a table or column.")
        if self.positional and len(self.values) > len(used):
            raise SQLError(
                f"{arg('params')} has {len(self.values)} values, but the query has {len(used)} placeholders."
            )

    def bind(self, root: Node, as_table: Callable[[pl.LazyFrame], Node]) -> Node:
        """`root` with a node for each value. `as_table` gives a query that selects a frame."""
        holder = exp.Paren(this=root)
        for node in list(holder.find_all(exp.Placeholder)):
            value, parent = self.values[node.name], node.parent
            if isinstance(parent, exp.In) and node.arg_key != "this" and _is_list(value):
                items = [_node(item, as_table) for item in value]
                if any(isinstance(item, exp.Subquery) for item in items):
                    # Polars takes no subquery among a list's items, so the whole list becomes a table.
                    if parent.expressions not in ([], [node]):
                        raise SQLError(f"the list {node.name!r} must stand alone after IN.")
                    parent.set("query", exp.Subquery(this=as_table(pl.LazyFrame({"value": list(value)}))))
                    items = []
                elif not items and parent.expressions in ([], [node]):
                    parent.replace(exp.false())
                parent.set("field", None)
                parent.set("expressions", [e for e in parent.expressions if e is not node] + items)
            else:
                node.replace(_node(value, as_table))
        bound: Node = holder.this
        return bound.pop()


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | set | frozenset | range | np.ndarray | pl.Series)


def _node(value: Any, as_table: Callable[[pl.LazyFrame], Node]) -> Node:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if value is None or isinstance(value, bool):
        return exp.convert(value)
    if isinstance(value, str):
        return exp.Literal.string(value)
    if isinstance(value, int) or (isinstance(value, Decimal) and value.is_finite()):
        number = exp.Literal(this=f"{Decimal(value).copy_abs():f}", is_string=False)
        return exp.Paren(this=exp.Neg(this=number)) if value < 0 else number
    if isinstance(value, float) and math.isfinite(value):
        # The exponent makes it a float, not a Decimal. A cast would not serve where a literal is needed.
        digits = repr(abs(value))
        number = exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
        return exp.Paren(this=exp.Neg(this=number)) if value < 0 else number
    if isinstance(value, float):
        return exp.cast(exp.Literal.string("NaN" if math.isnan(value) else repr(value)), "DOUBLE")
    if isinstance(value, date) and getattr(value, "tzinfo", None) is None:
        return exp.cast(exp.Literal.string(str(value)), "TIMESTAMP" if isinstance(value, datetime) else "DATE")
    if _is_list(value):
        return exp.Array(expressions=[_node(item, as_table) for item in value])
    # What SQL has no literal for, such as an instant in a time zone, is read from a table of one cell.
    if not isinstance(value, pl.Expr | Mapping):
        with suppress(TypeError):
            return exp.Subquery(this=as_table(pl.select(value=pl.lit(value)).lazy()))
    raise WrongType(f"sql: a parameter of type {type(value).__name__} is not a value that SQL can hold.")
