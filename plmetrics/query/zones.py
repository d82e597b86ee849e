"""Dates that meet times in a zone. Polars would read them in UTC, though it reads quoted dates in that zone."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import polars as pl
from sqlglot import exp

from plmetrics.query.syntax import Node

Dtype = pl.DataType | None
_NAIVE = (exp.DataType.Type.DATE, exp.DataType.Type.TIMESTAMP, exp.DataType.Type.DATETIME)
_MAKE_DATES = ("date", "make_date", "to_date")


def on_own_clocks(root: Node, tables: Mapping[str, pl.LazyFrame]) -> Node:
    """`root`, with each zoned time read on its own clock where it is cast to a date or compared with one."""
    sources = [(one.alias_or_name, tables[one.name]) for one in root.find_all(exp.Table) if one.name in tables]
    schemas: list[tuple[str, pl.Schema]] = []

    def of_column(column: exp.Column) -> Dtype:
        schemas[:] = schemas or [(alias, frame.collect_schema()) for alias, frame in sources]
        found = {one[column.name] for alias, one in schemas if column.table in ("", alias) and column.name in one}
        return found.pop() if len(found) == 1 else None

    for node in reversed(list(root.walk())):
        if isinstance(node, exp.Cast) and node.to.is_type("date", "time"):
            if _zone(_dtype(node.this, of_column)) not in (None, "UTC"):
                node.set("this", _wall_clock(node.this))
        elif isinstance(node, exp.Binary) and isinstance(node, exp.Predicate):
            _align([node.left, node.right], of_column)
        elif isinstance(node, exp.Between):
            _align([node.this, node.args["low"], node.args["high"]], of_column)
        elif isinstance(node, exp.In) and node.expressions:
            _align([node.this, *node.expressions], of_column)
    return root


def _align(sides: list[Node], of_column: Callable[[exp.Column], Dtype]) -> None:
    typed = [(side, _dtype(side, of_column)) for side in sides]
    zoned = [(side, zone) for side, dtype in typed if (zone := _zone(dtype))]
    naive = [side for side, dtype in typed if isinstance(dtype, pl.Date | pl.Datetime) and not _zone(dtype)]
    if not zoned or not naive:
        return
    listed = isinstance(sides[0].parent, exp.In)
    if not listed and all(_names_an_instant(side, zone) for side in naive for _, zone in zoned):
        # Plain text is far faster, and lets a scan skip rows. IN does not take it for a time.
        for side in naive:
            side.replace(side.this)
    else:
        for side, zone in zoned:
            side.replace(exp.cast(side, "TIMESTAMP") if zone == "UTC" else _wall_clock(side))


def _names_an_instant(node: Node, zone: str) -> bool:
    """Whether it is a constant that the zone's clock shows just once. Some days have no midnight."""
    if not (isinstance(node, exp.Cast) and node.this.is_string):
        return False
    try:
        pl.Series([node.this.name]).str.to_datetime().dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return True


def _dtype(node: Node, of_column: Callable[[exp.Column], Dtype]) -> Dtype:
    """As far as it is plain to see. Any date or time that the query makes counts as a Date."""
    name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    if isinstance(node, exp.Column):
        return of_column(node)
    if (isinstance(node, exp.Cast) and node.to.is_type(*_NAIVE)) or isinstance(node, exp.CurrentDate):
        return pl.Date()
    if name in _MAKE_DATES:
        return pl.Date()
    if name in ("date_trunc", "min", "max", "coalesce") and node.expressions:
        return _dtype(node.expressions[-1 if name == "date_trunc" else 0], of_column)
    shifted = isinstance(node, exp.Add | exp.Sub) and isinstance(node.right, exp.Interval)
    return _dtype(node.this, of_column) if shifted or isinstance(node, exp.Paren) else None


def _zone(dtype: Dtype) -> str | None:
    return dtype.time_zone if isinstance(dtype, pl.Datetime) else None


def _wall_clock(times: Node) -> Node:
    """Polars SQL has no other way to drop a zone."""
    text = exp.Anonymous(this="STRFTIME", expressions=[times.copy(), exp.Literal.string("%Y-%m-%dT%H:%M:%S%.6f")])
    return exp.cast(text, "TIMESTAMP")
