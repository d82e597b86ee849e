"""Telling a table's keys from its own columns, and choosing the groups to show."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl

from plmetrics.core.errors import WrongType, WrongValue
from plmetrics.core.options import nearest
from plmetrics.core.plan import collect
from plmetrics.plot import text
from plmetrics.plot.saving import require
from plmetrics.tables.catalogue import TABLES

Table: TypeAlias = pl.DataFrame | pl.LazyFrame

MAX_ROWS = 4_800
"""Altair refuses more than 5,000."""
MAX_LINES = 10
MAX_PANELS = 9
MAX_POINTS = 40
ALL = "All rows"
OVERVIEW = "overview"


@dataclass(frozen=True)
class Source:
    """A table's rows. Keys go by position, as `key0`, `key1`, ..., so that no name of the user's reaches Vega."""

    rows: pl.DataFrame
    keys: dict[str, str]
    """The user's name for each key."""

    @classmethod
    def of(cls, table: pl.DataFrame, keys: Sequence[str], **own: str) -> Source:
        known = {f"key{i}": key for i, key in enumerate(keys)}
        return cls(pl.DataFrame([table[old].alias(new) for new, old in (known | own).items()]), known)


@dataclass(frozen=True)
class Groups:
    """The rows to show, each with its group's `name` and `rank`."""

    rows: pl.DataFrame
    names: list[str]
    title: str | None
    """What the groups are, or None for a table without keys."""
    notes: list[str]


def columns_of(chart: str, table: object, methods: str) -> list[str]:
    require()
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        raise WrongType(f"plot.{chart} takes the table of {methods}, not {type(table).__name__}.")
    return table.collect_schema().names()


def kind_of(columns: Iterable[str]) -> str | None:
    """The table with a chart of its own that these columns are from."""
    drawn = (table for table in TABLES.values() if table.columns and table.chart != OVERVIEW)
    return next((table.name for table in drawn if set(table.columns) <= set(columns)), None)


def checked(chart: str, table: Table, kind: str) -> pl.DataFrame:
    columns = columns_of(chart, table, f"eval.{kind}")
    if lacking := [name for name in TABLES[kind].columns if name not in columns]:
        other = kind_of(columns)
        found = f"This one is from eval.{other}" if other else f"This one has no column {lacking[0]!r}"
        how = ", without wide=True" if "wide" in TABLES[kind].signature.parameters else ""
        raise WrongValue(f"plot.{chart} takes the table of eval.{kind}{how}. {found}.")
    return collect(table.lazy())


def before(table: pl.DataFrame, *own: str) -> list[str]:
    return table.columns[: min(table.columns.index(name) for name in own)]


def read(chart: str, table: Table, kind: str, keyed: int = 0) -> Source:
    """The table's keys and own columns, of which the first `keyed` count as keys."""
    rows, own = checked(chart, table, kind), TABLES[kind].columns
    return Source.of(rows, [*before(rows, *own), *own[:keyed]], **{name: name for name in own[keyed:]})


def pick(chart: str, what: str, name: object, known: Sequence[str]) -> str:
    if not isinstance(name, str):
        raise WrongType(f"plot.{chart}: a {what} is given by its name, not as {type(name).__name__}.")
    if name not in known:
        raise WrongValue(f"plot.{chart}: the table has no {what} {name!r}.", nearest(name, known) if known else "")
    return name


def finite(name: str) -> pl.Expr:
    """The column as floats, with null for what has no place on an axis."""
    value = pl.col(name).cast(pl.Float64)
    return pl.when(value.is_finite()).then(value).alias(name)


def choose(
    source: Source,
    limit: int,
    telling: pl.Expr,
    why: str,
    *,
    ranked: bool = False,
    thinned: bool = False,
    cut: bool = True,
) -> Groups:
    """At most `limit` groups: those in which `telling` is highest. `why` says so, as in "with the most rows".

    They keep the table's order unless `ranked`. Unless they will be `thinned`, their rows also fit in one chart.
    Long names are `cut`.
    """
    rows, keys = source.rows, list(source.keys)
    if not keys:
        return Groups(rows.with_columns(name=pl.lit(ALL, pl.Enum([ALL])), rank=pl.lit(0, pl.UInt8)), [ALL], None, [])
    every = rows.group_by(keys, maintain_order=True).agg(telling=telling, size=pl.len()).with_row_index("place")
    top = every.sort("telling", descending=True, nulls_last=True, maintain_order=True).head(limit)
    if not thinned:
        top = top.head(max(1, int((top["size"].cum_sum() <= MAX_ROWS).sum())))
    top = top if ranked else top.sort("place")
    names = text.names(top.select(keys).iter_rows(), cut=cut)
    top = top.select(*keys, name=pl.Series(names, dtype=pl.Enum(names))).with_row_index("rank")
    notes = [f"Showing the {top.height} of {every.height:,} groups {why}."] if top.height < every.height else []
    shown = rows.join(top, on=keys, nulls_equal=True, maintain_order="left").drop(keys)
    return Groups(shown, names, text.name(*source.keys.values()), notes)


def drawable(groups: Groups, *columns: str) -> Groups:
    """The rows in which all of `columns` are finite, with a note on the others."""
    rows = groups.rows.filter(pl.col(name).cast(pl.Float64).is_finite() for name in columns)
    lost = groups.rows.height - rows.height
    if not lost or rows.is_empty():
        return replace(groups, rows=rows)
    left = set(rows["name"].unique())
    empty = ", ".join(name for name in groups.names if name not in left)
    note = f"Points left out as undefined or infinite: {lost:,}" + (f", with all of {empty}." if empty else ".")
    return replace(groups, rows=rows, notes=[*groups.notes, note])
