"""Polars adds up a 32-bit or Boolean column in 32 bits, so that `sum(a) - sum(b)` or a large total wraps around."""

from __future__ import annotations

import polars as pl
from sqlglot import exp

from plmetrics.query.engine import Engine
from plmetrics.query.syntax import Node, SQLError, own_nodes

_WIDER: dict[object, str] = {pl.Boolean: "BIGINT", pl.Int32: "BIGINT", pl.UInt32: "BIGINT"}
_IN_DIALECTS: dict[object, str] = {pl.UInt64: "DECIMAL(38, 0)", pl.Float32: "DOUBLE"}


def widen_sums(root: Node, select: exp.Select, engine: Engine, *, whole: bool = False) -> None:
    """Rewrite the sums in `root`, which read the tables of `select`. A sum that is a `whole` result is not divided."""
    rules = engine.rules
    for call in reversed(own_nodes(root)):
        name = call.name.lower() if isinstance(call, exp.Anonymous) and len(call.expressions) == 1 else ""
        if name != "sum" and not (rules and name == "avg"):
            continue
        value = call.expressions[0]
        value = value.expressions[0] if isinstance(value, exp.Distinct) else value
        if (dtype := _dtype(value, select, engine)) is None or (name == "avg" and dtype is not pl.Float32):
            continue
        if wider := (_WIDER | _IN_DIALECTS if rules else _WIDER).get(dtype):
            _cast(value, wider)
        if rules and rules.integer_division and not whole and dtype in (pl.Int64, pl.UInt32, pl.Int128):
            # In PostgreSQL, a sum of 64-bit integers is a decimal, so its quotient keeps its fraction.
            while isinstance(call.parent, exp.Filter | exp.Window) and call.arg_key == "this":
                call = call.parent
            _cast(call, "DECIMAL(38, 0)")


def _dtype(value: Node, select: exp.Select, engine: Engine) -> type[pl.DataType] | None:
    """None if Polars cannot evaluate it alone, as when it holds a metric."""
    if isinstance(value.unnest(), exp.Predicate | exp.Connector | exp.Not):
        return pl.Boolean
    source, joins = select.args.get("from_"), select.args.get("joins") or ()
    probe = exp.Select(from_=source and source.copy(), joins=[join.copy() for join in joins])
    try:
        return type(engine.run(probe.select(exp.alias_(value, "value"))).collect_schema()["value"])
    except (SQLError, pl.exceptions.PolarsError):
        return None


def _cast(node: Node, dtype: str) -> None:
    node.replace(cast := exp.Cast(to=exp.DataType.build(dtype)))
    cast.set("this", node)
