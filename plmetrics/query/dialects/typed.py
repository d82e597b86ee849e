"""The part of a translation that depends on the operands' types: widths, division, casts, rounding and dates."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from plmetrics.query.dialects import dates
from plmetrics.query.dialects.rules import Rounding, Rules, refused, written
from plmetrics.query.syntax import Node, text_of

_INTEGERS = ("TINYINT", "SMALLINT", "INT", "BIGINT")
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul)
_NAIVE = ("TIMESTAMP", "TIMESTAMPNTZ", "DATETIME")
_PLAIN_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_ROUNDED = {
    "even": "round(:x)",
    "cut": "trunc(:x)",
    "away": "CASE WHEN abs(:x - trunc(:x)) = 0.5e0 THEN trunc(:x) + sign(:x) ELSE round(:x) END",
}


@dataclass(frozen=True)
class Typed:
    rules: Rules
    tables: Mapping[str, pl.LazyFrame]
    plan: Callable[[Node], pl.LazyFrame]

    def translated(self, root: Node) -> Node:
        holder = exp.Paren(this=root)
        if self.rules.utc_only:
            self._require_utc(root)
        for node in reversed(list(holder.bfs())):
            # A node is translated once, though its copies pass through several steps.
            if node.meta.pop("dialect", False) and (new := self._node(node)) is not None:
                node.replace(new)
        result: Node = holder.this.pop()
        return result

    def _require_utc(self, root: Node) -> None:
        read = {column.name for column in root.find_all(exp.Column)}
        for table in (self.tables[one.name] for one in root.find_all(exp.Table) if one.name in self.tables):
            for name, dtype in table.collect_schema().items():
                if name in read and _is_local(dtype):
                    raise refused(self.rules, f"the time zone of {name!r}", "Convert the column to UTC first.")

    def _dtype(self, node: Node) -> pl.DataType:
        """Polars is asked, with the FROM of the SELECT that the node is in, and the outer tables that it reads."""
        select = node.find_ancestor(exp.Select)
        probe = exp.Select(expressions=[exp.Alias(this=node.copy(), alias=exp.to_identifier("value"))])
        if select and (source := select.args.get("from_")):
            probe.set("from_", source.copy())
            probe.set("joins", [join.copy() for join in select.args.get("joins") or ()])
            read = {column.table for column in node.find_all(exp.Column)} - {one.alias for one in _sources(select)}
            while select := select.find_ancestor(exp.Select):
                for outer in _sources(select):
                    if outer.alias in read:
                        read.remove(outer.alias)
                        probe.append("joins", exp.Join(this=outer.copy(), kind="CROSS"))
        try:
            return self.plan(probe).collect_schema()["value"]
        except pl.exceptions.PolarsError:
            probe.set("group", exp.Group(expressions=[one.copy() for one in node.find_all(exp.Column)]))
            return self.plan(probe).collect_schema()["value"]

    def _node(self, node: Node) -> Node | None:
        name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
        if isinstance(node, exp.Div | exp.IntDiv):
            return self._quotient(node)
        if isinstance(node, _ARITHMETIC):
            self._widen(node)
            return None if isinstance(node, exp.Mul) else self._sum(node)
        if isinstance(node, exp.Cast):
            return self._cast(node)
        if isinstance(node, exp.DPipe) and not all(_has_one_text(self._dtype(one)) for one in (node.left, node.right)):
            raise self._refusal(node)
        if self.rules.integer_division and name in ("round", "floor", "ceil", "ceiling", "sign"):
            if len(node.expressions) == 1 and self._dtype(node.expressions[0]).is_integer():
                return written("CAST(:x AS DOUBLE)", x=node)
            if len(node.expressions) == 2 and self._dtype(node.expressions[0]).is_integer():
                return written("CAST(:x AS DECIMAL(38, 0))", x=self._round(node))
        if name == "round" and node.expressions:
            return self._round(node)
        if name == "date_trunc" and self.rules.truncation_keeps_dates and self._dtype(node.expressions[1]) == pl.Date:
            return written("CAST(:x AS DATE)", x=node)
        return None

    def _refusal(self, node: Node, cure: str = "") -> Exception:
        return refused(self.rules, text_of(node).replace('"', "")[:80], cure)

    def _quotient(self, node: exp.Binary) -> Node:
        types = self._dtype(node.left), self._dtype(node.right)
        whole = all(one.is_integer() or one == pl.Null for one in types)
        if whole and (isinstance(node, exp.IntDiv) or self.rules.integer_division):
            return written(":a // :b", a=node.left, b=node.right)
        if isinstance(node, exp.IntDiv) or not all(one.is_numeric() or one == pl.Null for one in types):
            raise self._refusal(node)
        below = "CAST(:b AS DOUBLE)" if self.rules.infinite_quotients else "NULLIF(CAST(:b AS DOUBLE), 0e0)"
        return written(f"CAST(:a AS DOUBLE) / {below}", a=node.left, b=node.right)

    def _widen(self, node: exp.Binary) -> None:
        """Polars would work out `flag - 1` in a narrow column's own type, and wrap around where the engine does not."""
        operands = node.left, node.right
        if not node.find(exp.Column) or any(one.unnest().meta.get("wide") for one in operands):
            node.meta["wide"] = bool(node.find(exp.Column))
            return
        # An operand that cannot be typed alone, such as an alias in ORDER BY, is left to the query itself.
        with suppress(pl.exceptions.PolarsError):
            dtype, node.meta["wide"] = self._dtype(node), True
            if dtype in (pl.Int8, pl.Int16, pl.UInt8, pl.UInt16, pl.UInt32) or (
                dtype == pl.Int32 and self.rules.wide_numbers
            ):
                wider = "BIGINT" if self.rules.wide_numbers or dtype == pl.UInt32 else "INT"
                node.set("this", written(f"CAST(:x AS {wider})", x=node.left))

    def _sum(self, node: exp.Binary) -> Node | None:
        time, other = node.left, node.right.unnest()
        if isinstance(node, exp.Add) and isinstance(time, exp.Interval):
            time, other = other, time
        if step := dates.interval(other):
            keeps = step[1] in dates.DAYS and (self.rules.intervals_keep_dates or node.meta.get("keeps_dates"))
            if not keeps and self._dtype(time) == pl.Date:
                time = written("CAST(:x AS TIMESTAMP)", x=time)
            return dates.shifted(time, -step[0] if isinstance(node, exp.Sub) else step[0], step[1])
        if isinstance(node, exp.Add) or other.is_number or not (dtype := self._dtype(node.right)).is_temporal():
            return None
        if self.rules.dates_subtract and dtype == self._dtype(time) == pl.Date:
            return written("date_diff('day', :b, :a)", a=time, b=other)
        raise self._refusal(node, "Count the days between them with DATEDIFF or DATE_DIFF.")

    def _round(self, node: Node) -> Node:
        value, *rest = node.expressions
        if len(rest) > 1 or not all(isinstance(one, exp.Literal) and one.is_int and int(one.name) < 23 for one in rest):
            raise self._refusal(node, "Round to a constant number of decimals, from 0 to 22.")
        return self._rounded(value, int(rest[0].name) if rest else 0, self.rules.round_float)

    def _rounded(self, value: Node, places: int, mode: Rounding) -> Node:
        if (dtype := self._dtype(value)).is_integer():
            return written(":x", x=value)
        if not dtype.is_float():
            # Polars rounds a decimal's half away from zero, as every engine does.
            return written("trunc(:x)" if mode == "cut" else f"round(:x, {places})", x=value)
        if not places:
            return written(_ROUNDED[mode], x=value)
        scaled = written(_ROUNDED[mode], x=written(f"CAST(:x AS DOUBLE) * 1e{places}", x=value))
        # The second rounding undoes the error of a division that Polars turns into a product.
        return written(f"round(:x / 1e{places}, {places})", x=scaled)

    def _cast(self, node: exp.Cast) -> Node:
        rules, value, kind = self.rules, node.this, node.to.this.name
        dtype, sizes = self._dtype(value), [int(one.name) for one in node.to.expressions if one.name.isdecimal()]
        is_text, tries = dtype in (pl.String, pl.Categorical, pl.Enum), isinstance(node, exp.TryCast)
        plain = is_text or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)
        target = None
        if kind == "DECIMAL" and plain and not is_text:
            value, target = self._decimal(node, dtype, sizes)
        elif node.to.expressions:
            pass
        elif kind in _INTEGERS and plain and not (is_text and tries and rules.name != "bigquery"):
            target = "BIGINT" if rules.wide_numbers else kind
            if dtype.is_numeric():
                value = self._rounded(value, 0, rules.float_to_integer)
        elif kind in ("FLOAT", "DOUBLE") and plain:
            target = "DOUBLE" if kind == "DOUBLE" or rules.wide_numbers else "REAL"
        elif kind in ("TEXT", "VARCHAR") and _has_one_text(dtype):
            return written("CAST(:x AS TEXT)", x=value)
        elif kind == "BOOLEAN" and (dtype.is_integer() or dtype in (pl.Boolean, pl.Null)):
            target = kind
        elif kind in ("DATE", *_NAIVE) or (rules.zoned_timestamp and kind in ("TIMESTAMPTZ", "TIMESTAMPLTZ")):
            return self._time(node, dtype, "DATE" if kind == "DATE" else "TIMESTAMP")
        if target is None:
            raise self._refusal(node)
        if is_text:
            value = written("TRIM(CAST(:x AS TEXT))", x=value)
        return written(f"{'TRY_' * tries}CAST(:x AS {target})", x=value)

    def _decimal(self, node: exp.Cast, dtype: pl.DataType, sizes: list[int]) -> tuple[Node, str]:
        size = (*sizes, 0)[:2] if sizes else self.rules.decimal
        if size is None and not dtype.is_float():
            size = 38, dtype.scale if isinstance(dtype, pl.Decimal) else 0
        elif size is None and isinstance(node.parent, exp.Anonymous) and node.parent.name.lower() == "round":
            return node.this, "DECIMAL(38, 15)"
        if size is None:
            raise self._refusal(node, "Give a precision and a scale, as in NUMERIC(18, 6).")
        return self._rounded(node.this, size[1], "away"), f"DECIMAL({size[0]}, {size[1]})"

    def _time(self, node: exp.Cast, dtype: pl.DataType, target: str) -> Node:
        value = node.this
        if value.is_string and _PLAIN_TIME.fullmatch(value.name):
            value = exp.Literal.string(value.name[:10]) if target == "DATE" else value
        elif dtype == pl.String and not value.is_string and not isinstance(node, exp.TryCast):
            # With a format, Polars cannot guess that the day comes first, or apply an offset.
            padded = "replace(:x, 'T', ' ') || CASE WHEN length(:x) = 10 THEN ' 00:00:00' ELSE '' END"
            value = written(f"strptime({padded}, '%Y-%m-%d %H:%M:%S%.f')", x=value)
        elif dtype not in (pl.Date, pl.Datetime, pl.Null) or (target != "DATE" and _is_local(dtype)):
            raise self._refusal(node, "Write a time as '2026-01-31 12:00:00', and convert other columns first.")
        return written(f"CAST(:x AS {target})", x=value)


def _sources(select: exp.Select) -> list[Node]:
    return [holder.this for holder in (select.args.get("from_"), *(select.args.get("joins") or ())) if holder]


def _is_local(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC")


def _has_one_text(dtype: pl.DataType) -> bool:
    """Engines differ in how they write floats and times."""
    return dtype.is_integer() or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date, pl.Boolean, pl.Null)
