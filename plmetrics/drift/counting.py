"""The weight in each group, column and bin. Counts add up, so those of a frame's parts give the whole's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.groups import checked
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import bin_index
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Rows, Sum
from plmetrics.drift.bins import BIN_COUNTS, SEGMENT, Profile, Ruler
from plmetrics.drift.scales import ORDERED, measure

WEIGHT = "__weight"

# Up to here, comparing a column with each edge is several times faster than finding each row's bin.
_FEW_BINS = 40


class Weights:
    """A table's weights, read from the column `WEIGHT`, with their guards."""

    def __init__(self, table: str, weight: Column | None) -> None:
        self.table, self.weight = table, weight
        self.source = [] if weight is None else [weight.expr.alias(WEIGHT)]
        self.names = [WEIGHT] * len(self.source)
        self.ledger = Ledger()
        self.used = pl.lit(True)
        if weight is not None:
            sample = Sample(table, {"weight": replace(weight, expr=pl.col(WEIGHT))}, self.ledger)
            self.used = sample.rows.used
            self.counts = [sample.count("n"), sample.total, sample.sum("squares", sample.rows.weight)]

    def carried(self) -> Weights:
        """The same weights, in a frame that has already selected `source`."""
        return Weights(self.table, self.weight and replace(self.weight, expr=pl.col(WEIGHT)))

    def sum(self, rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        """The columns of `BIN_COUNTS` for each distinct key."""
        terms = self.ledger.aggregates() if self.source else {"n": pl.len()}
        totals = rows.group_by(keys).agg(**terms) if keys else rows.select(**terms)
        counts = self.counts if self.source else [pl.col("n")] * len(BIN_COUNTS)
        named = (value.cast(dtype).alias(name) for value, (name, dtype) in zip(counts, BIN_COUNTS.items(), strict=True))
        return checked(totals, self.ledger).select(*keys, *named)


def bin_counts(
    frame: pl.LazyFrame, keys: Sequence[str], columns: Sequence[tuple[Column, Profile]], weights: Weights, *, lone: bool
) -> pl.LazyFrame:
    """The `keys`, `SEGMENT`, `column`, `bin` and `level`, then `BIN_COUNTS`, from one streaming pass.

    `frame` has each row's reference segment in `SEGMENT`, which is null if it has none. `lone` promises
    that it is always 0. `column` is a position in `columns`, and `bin` a row number of that profile. A
    level that the profile lacks has a `level` instead, and rows with no reference have neither. The same
    bin may be listed more than once.
    """
    small = all(profile.scale in ORDERED and profile.bins.height <= _FEW_BINS for _, profile in columns)
    if lone and small and not keys and not weights.source:
        return _by_comparison(frame, columns)
    segment = pl.lit(0, pl.Int64) if lone else pl.col(SEGMENT)
    # One integer names both column and bin. Each column has two spare codes, for "no bin" and "pooled".
    starts = [0, *accumulate(profile.bins.height + 2 for _, profile in columns)]
    levels = any(profile.scale not in ORDERED for _, profile in columns)
    cells = {f"cell{i}": _cell(*pair, segment, starts[i], levels) for i, pair in enumerate(columns)}
    groups = [*keys, *([] if lone else [SEGMENT])]
    rows = frame.select(*groups, *weights.source, **cells)
    if len(cells) == 1:
        rows = rows.rename({"cell0": "cell"})
    else:
        rows = rows.unpivot(list(cells), index=[*groups, *weights.names], value_name="cell").drop("variable")
    if levels:
        counts = weights.sum(rows.unnest("cell"), [*groups, "cell", "level"])
    else:
        counts = weights.sum(rows, [*groups, "cell"]).with_columns(level=pl.lit(None, pl.String))
    position = bin_index(pl.col("cell"), pl.Series(starts[1:]), right_closed=False).cast(pl.Int64)
    start, spare = (
        position.replace_strict(range(len(columns)), values, return_dtype=pl.Int64)
        for values in (starts[:-1], [end - 2 for end in starts[1:]])
    )
    counts = counts.with_columns(
        segment.alias(SEGMENT),
        column=position,
        bin=pl.when(pl.col("cell") < spare).then(pl.col("cell") - start),
        pooled=pl.col("cell") > spare,
    )
    if levels:
        counts = _place_levels(counts, [profile for _, profile in columns])
    return counts.select(*keys, SEGMENT, "column", "bin", "level", *BIN_COUNTS)


def _cell(column: Column, profile: Profile, segment: pl.Expr, start: int, levels: bool) -> pl.Expr:
    spare = start + profile.bins.height
    level = pl.lit(None, pl.String)
    if not profile.bins.height:
        cell = pl.when(column.expr.is_null()).then(pl.lit(spare, pl.Int64)).otherwise(pl.lit(spare, pl.Int64))
    elif profile.scale in ORDERED:
        cell = pl.when(segment.is_not_null()).then(Ruler(profile, column).bin(segment) + start).otherwise(spare)
    else:
        # Pooling before grouping keeps a column of ids from becoming a group for each row.
        value = measure(column, profile.scale)
        pools = segment.is_in(profile.bins[SEGMENT].filter(profile.where("other")).implode())
        known = value.is_in(profile.bins["level"].drop_nulls().unique().implode())
        pooled = (pools & ~known).fill_null(False)
        cell = pooled.cast(pl.Int64) + spare
        level = pl.when(segment.is_not_null() & ~pooled).then(value)
    return pl.struct(cell=cell, level=level) if levels else cell


def _place_levels(counts: pl.LazyFrame, profiles: Sequence[Profile]) -> pl.LazyFrame:
    bins = pl.concat(numbered(profile, i) for i, profile in enumerate(profiles) if profile.scale not in ORDERED)
    on, other = ["column", SEGMENT], pl.col("kind") == "other"
    own = bins.filter(~other).select(*on, "level", own="bin", pooled=False)
    counts = counts.join(own, on=[*on, "level", "pooled"], how="left", nulls_equal=True)
    counts = counts.join(bins.filter(other).select(*on, other="bin"), on=on, how="left")
    found = pl.coalesce("bin", "own", "other")
    return counts.with_columns(bin=found, level=pl.when(found.is_null()).then("level"))


def _by_comparison(frame: pl.LazyFrame, columns: Sequence[tuple[Column, Profile]]) -> pl.LazyFrame:
    counts = frame.select(
        Sum(Rows(member)).aggregate().alias(f"{i} {j}")
        for i, (column, profile) in enumerate(columns)
        for j, member in enumerate(Ruler(profile, column).members())
    )
    place = pl.col("variable").str.split(" ").cast(pl.List(pl.Int64))
    return counts.unpivot().select(
        pl.lit(0, pl.Int64).alias(SEGMENT),
        place.list.first().alias("column"),
        place.list.last().alias("bin"),
        pl.lit(None, pl.String).alias("level"),
        *(pl.col("value").cast(dtype).alias(name) for name, dtype in BIN_COUNTS.items()),
    )


def numbered(profile: Profile, position: int) -> pl.LazyFrame:
    """A profile's bins, with the `column` and `bin` that the counts call them."""
    return profile.bins.lazy().with_columns(
        column=pl.lit(position, pl.Int64), bin=pl.int_range(pl.len(), dtype=pl.Int64)
    )
