"""The weight in each group, column and bin. Counts add up, so those of a frame's parts give the whole's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.groups import checked
from plmetrics.core.ledger import Ledger
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Rows, Sum
from plmetrics.drift.bins import BIN_COUNTS, SEGMENT, Profile, stacked
from plmetrics.drift.ruler import Ruler
from plmetrics.drift.scales import ORDERED, measure

WEIGHT = "__weight"

# A scan holds several row groups of every column that it reads, so wide frames are read in passes.
COLUMNS_A_PASS = 16

# Up to here, comparing a column with each edge is several times faster than finding each row's bin.
FEW_BINS = 40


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
    small = all(profile.scale in ORDERED and profile.bins.height <= FEW_BINS for _, profile in columns)
    if lone and small and not keys and not weights.source:
        return _by_comparison(frame, columns)
    segment = pl.lit(0, pl.Int64) if lone else pl.col(SEGMENT)
    levels = any(profile.scale not in ORDERED for _, profile in columns)
    # One integer, the cell, names both the column and what was found of the row's bin.
    cells, meanings, start = {}, [], 0
    for i, (column, profile) in enumerate(columns):
        cell, level, meaning = _cell(column, profile, segment)
        cells[f"cell{i}"] = pl.struct(cell=cell + start, level=level) if levels else cell + start
        meanings.append(meaning.with_columns(column=pl.lit(i, pl.Int64)))
        start += meaning.height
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
    lookup = pl.concat(meanings, how="diagonal").lazy().with_columns(cell=pl.int_range(start, dtype=pl.Int64))
    counts = counts.join(lookup, on="cell").with_columns(segment.alias(SEGMENT))
    if levels:
        counts = _place_levels(counts, [profile for _, profile in columns])
    return counts.select(*keys, SEGMENT, "column", "bin", "level", *BIN_COUNTS)


def _cell(column: Column, profile: Profile, segment: pl.Expr) -> tuple[pl.Expr, pl.Expr, pl.DataFrame]:
    """Each row's cell and level, and a row for each cell that says what it means."""
    level, zero = pl.lit(None, pl.String), pl.lit(0, pl.Int64)
    no_bin = pl.DataFrame({"bin": [None], "pooled": False, "remembered": False}, schema_overrides={"bin": pl.Int64})
    if not profile.bins.height:
        return pl.when(column.expr.is_null()).then(zero).otherwise(zero), level, no_bin
    if profile.scale in ORDERED:
        ruler = Ruler(profile, column)
        cell = pl.when(segment.is_not_null()).then(ruler.piece(segment)).otherwise(len(ruler.bins))
        return cell, level, pl.concat([pl.DataFrame({"bin": ruler.bins}), no_bin], how="diagonal")
    # Pooling before grouping keeps a column of ids from becoming a group for each row.
    value = measure(column, profile.scale)
    pools = segment.is_in(profile.bins[SEGMENT].filter(profile.where("other")).implode())
    known = value.is_in(profile.bins["level"].drop_nulls().unique().implode())
    pooled = (pools & ~known).fill_null(False)
    level = pl.when(segment.is_not_null() & ~pooled).then(value)
    cell, meaning = pooled.cast(pl.Int64), pl.concat([no_bin, no_bin.with_columns(pooled=True)])
    if profile.remembered.height:
        cell += 2 * profile.remembers(segment, value).cast(pl.Int64)
        meaning = pl.concat([meaning, meaning.with_columns(remembered=True)])
    return cell, level, meaning


def _place_levels(counts: pl.LazyFrame, profiles: Sequence[Profile]) -> pl.LazyFrame:
    bins = stacked(profiles).lazy()
    bins = bins.filter(pl.col("column").is_in([i for i, one in enumerate(profiles) if one.scale not in ORDERED]))
    on, pools = ["column", SEGMENT], ["other", "new"]
    own = bins.filter(~pl.col("kind").is_in(pools)).select(*on, "level", own="bin", pooled=False)
    counts = counts.join(own, on=[*on, "level", "pooled"], how="left", nulls_equal=True)
    for pool in pools:
        counts = counts.join(bins.filter(kind=pool).select(*on, pl.col("bin").alias(pool)), on=on, how="left")
    found = pl.coalesce("bin", "own", pl.when(~pl.col("remembered")).then("new"), "other")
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
