"""Making a reference from rows. Everything here reads the data, a few columns at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.plan import collect
from plmetrics.drift import new_levels
from plmetrics.drift.binning import Binning
from plmetrics.drift.bins import BIN_COUNTS, BINS, KIND, SEGMENT, Profile
from plmetrics.drift.counting import FEW_BINS, Weights, bin_counts
from plmetrics.drift.precision import rounded, twins
from plmetrics.drift.quantiles import quantile_cuts
from plmetrics.drift.ruler import Ruler, is_value
from plmetrics.drift.scales import ORDERED, float_bits, measure
from plmetrics.drift.sorted_runs import cut_in_runs, finite
from plmetrics.drift.tallies import read
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import sort
from plmetrics.kernels.threads import in_batches, parallel_map

_LONG = 1 << 21


def find_segments(frame: pl.LazyFrame, keys: list[str], weights: Weights) -> pl.DataFrame:
    """The distinct keys, in order, with their `n` rows of any weight. This also checks the weights."""
    counts = weights.sum(frame.select(*keys, *weights.source) if weights.source else frame, keys)
    found = collect(counts).filter(pl.col("n") > 0).select(*keys, "n")
    return found.sort(keys) if keys else found


def number_segments(found: pl.DataFrame) -> pl.DataFrame:
    return found.with_columns(pl.int_range(pl.len(), dtype=pl.Int64).alias(SEGMENT)).drop("n")


def with_segments(frame: pl.LazyFrame, segments: pl.DataFrame) -> pl.LazyFrame:
    """Add each row's `SEGMENT`, or null. A null key matches a null key."""
    if keys := segments.columns[:-1]:
        return frame.join(segments.lazy(), on=keys, how="left", nulls_equal=True, build_side="force_right")
    return frame.with_columns(pl.lit(0 if segments.height else None, pl.Int64).alias(SEGMENT))


def _within(frame: pl.LazyFrame, segments: pl.DataFrame) -> pl.LazyFrame:
    return frame if segments.shape == (1, 1) else with_segments(frame, segments).filter(pl.col(SEGMENT).is_not_null())


def fit_all(
    frame: pl.LazyFrame,
    segments: pl.DataFrame,
    columns: Mapping[str, tuple[Column, Binning]],
    weights: Weights,
    *,
    in_memory: bool,
) -> dict[str, Profile]:
    """`fit` of each column. Those that need only the quantiles of one unweighted segment are made together."""
    alike: dict[tuple[Binning, int], dict[str, Column]] = {}
    if segments.height == 1 and not weights.source:
        for name, (column, binning) in columns.items():
            if binning.scale in ORDERED and binning.edges is None and not binning.special:
                alike.setdefault((binning, float_bits(column.dtype)), {})[name] = column
    made: dict[str, Profile] = {}
    for (binning, bits), some in alike.items():
        values = [measure(column, binning.scale) for column in some.values()]
        batches = read(_within(frame, segments), values, in_memory=in_memory)
        made.update(zip(some, [one for batch in batches for one in _together(batch, binning, bits)], strict=True))
    return {
        name: made.get(name) or fit(frame, segments, column, weights, binning)
        for name, (column, binning) in columns.items()
    }


def _together(columns: list[Array], binning: Binning, bits: int) -> Iterator[Profile]:
    """The columns' profiles, made as the segments of one. Sorted values need no further pass to be counted."""
    cuts, points, runs = _cut(columns, binning.bins, bits)
    bins = _ranges(cuts, points, len(columns), np.empty(0))
    ruler = Ruler(Profile(binning.scale, bits, bins), Column(pl.col("x"), pl.Float64(), ""))
    found = [
        np.diff([0, *np.sum([run.searchsorted(tops, "right") for run in own], axis=0).tolist(), len(columns[0])])
        for own, tops in zip(runs, ruler.tops(), strict=True)
    ]
    n = pl.Series(np.bincount(ruler.bins, np.concatenate(found), bins.height))
    counts = (n.cast(dtype).alias(name) for name, dtype in BIN_COUNTS.items())
    bins = bins.with_columns(*counts, pl.lit(0, pl.Int64).alias(SEGMENT))
    for start, end in pairwise(Groups.of_lengths(np.bincount(ruler.segment)).offsets.tolist()):
        yield Profile(binning.scale, bits, bins.slice(start, end - start))


def _cut(columns: list[Array], bins: int, bits: int) -> tuple[Array, Array, list[list[Array]]]:
    """The cuts and points of all the columns, and each one's values in sorted runs."""
    long = len(columns) == 1 and len(columns[0]) >= _LONG and bins <= FEW_BINS
    if long and (found := cut_in_runs(columns[0], bins, bits)):
        cuts, runs = found
        return cuts, cuts[:0], [runs]
    table = np.stack(columns)
    parallel_map(sort, list(table), rows=table.size)
    usable = [finite(row) for row in table]
    groups = Groups.of_lengths(np.array([len(row) for row in usable]))
    values = usable[0] if len(usable) == 1 else table.ravel() if groups.rows == table.size else np.concatenate(usable)
    return *quantile_cuts(groups, values, bins, apart=True), [[row] for row in table]


def fit(frame: pl.LazyFrame, segments: pl.DataFrame, column: Column, weights: Weights, binning: Binning) -> Profile:
    """The profile of the rows of `frame` that are in one of the `segments`."""
    bits, count = float_bits(column.dtype), segments.height
    if not count:
        return Profile(binning.scale, bits, pl.DataFrame(schema=BINS))
    lone = segments.shape == (1, 1)
    rows = _within(frame, segments).select(
        measure(column, binning.scale).alias("x"), *([] if lone else [SEGMENT]), *weights.source
    )
    if weights.source:
        rows = rows.filter(weights.used)
    if binning.scale not in ORDERED:
        counts = weights.sum(rows, ["x"] if lone else ["x", SEGMENT])
        counts = counts.with_columns(pl.lit(0, pl.Int64).alias(SEGMENT)) if lone else counts
        return Profile(binning.scale, bits, *_levels(counts.rename({"x": "level"}), count, binning))
    special = np.unique(rounded(binning.special, bits))
    if binning.edges is None:
        held = collect(rows)
        rows = held.lazy()
        exact = binning.scale != "number" or bits < 64
        cuts, points = quantile_cuts(*_sorted_values(held, count, special, exact=exact), binning.bins)
    else:
        cuts = (np.arange(count)[:, None] + 1j * np.unique(rounded(binning.edges, bits))).ravel()
        points = cuts[:0]
    bins = _ranges(cuts, points, count, special)
    profile = Profile(binning.scale, bits, bins)
    measured = Column(pl.col("x"), pl.Float64(), column.title)
    counts = bin_counts(rows, [], [(measured, profile)], weights.carried(), lone=lone)
    found = collect(counts.group_by("bin").agg(pl.col(*BIN_COUNTS).sum()))
    filled = (
        pl.zeros(bins.height, dtype, eager=True).scatter(found["bin"], found[name]).alias(name)
        for name, dtype in BIN_COUNTS.items()
    )
    return replace(profile, bins=bins.with_columns(filled))


def _sorted_values(rows: pl.DataFrame, count: int, special: Array, *, exact: bool) -> tuple[Groups, Array]:
    """Each segment's finite values that are not special, in order."""
    usable = pl.col("x").is_finite()
    for own, low, high in zip(special, *twins(np.zeros(len(special)), special), strict=True):
        usable &= pl.col("x") != own if exact else ~is_value(pl.col("x"), own, low, high)
    if count == 1:
        values = rows.select(pl.col("x").filter(usable)).to_series().to_numpy(writable=True)
        # `sort` works in place, and the array may be the frame's own memory.
        values = values if values.flags.owndata else values.copy()
        sort(values)
        return Groups.one(len(values)), values
    lists = collect(rows.lazy().filter(usable).group_by(SEGMENT).agg("x").sort(SEGMENT))
    lengths = np.zeros(count, dtype=np.int64)
    lengths[lists[SEGMENT].to_numpy()] = lists["x"].list.len().to_numpy()
    groups = Groups.of_lengths(lengths)
    return groups, in_batches(_sort_each, groups, lists["x"].explode(empty_as_null=False).to_numpy())[0]


def _sort_each(groups: Groups, values: Array) -> list[Array]:
    values = values.copy()
    for start, end in pairwise(groups.offsets.tolist()):
        values[start:end].sort()
    return [values]


def _ranges(cuts: Array, points: Array, count: int, special: Array) -> pl.DataFrame:
    """Empty bins: a range up to each cut, the points, and what all segments have."""
    tail = np.array([np.inf, *special, np.nan])
    segment = np.concatenate([cuts.real, points.real, np.repeat(np.arange(count), len(tail))]).astype(np.int64)
    values = np.concatenate([cuts.imag, points.imag, np.tile(tail, count)])
    ending = np.arange(len(tail)) + 2
    slot = np.concatenate([np.zeros(len(cuts), int), np.ones(len(points), int), np.tile(ending, count)])
    order = np.lexsort((slot, values, slot.clip(1), segment))
    kinds = pl.Series(["range", "point", "range", *["special"] * len(special), "missing"], dtype=KIND)
    return pl.DataFrame(
        {
            SEGMENT: segment[order],
            "kind": kinds.gather(slot[order]),
            "value": pl.Series(values[order], nan_to_null=True),
            "level": pl.Series(dtype=pl.String).clear(len(order)),
            **{name: pl.Series(np.zeros(len(order))).cast(dtype) for name, dtype in BIN_COUNTS.items()},
        }
    )


def _levels(counts: pl.LazyFrame, count: int, binning: Binning) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The bins, and the pooled levels to remember."""
    level = pl.col("level")
    always = pl.LazyFrame({"level": [*binning.special, None]}, schema={"level": pl.String})
    zeros = pl.LazyFrame({SEGMENT: np.arange(count, dtype=np.int64)}).join(always, how="cross")
    zeros = zeros.with_columns(pl.lit(0, dtype).alias(name) for name, dtype in BIN_COUNTS.items())
    special = level.is_in(pl.Series(binning.special, dtype=pl.String).implode())
    kind = pl.when(level.is_null()).then(pl.lit("missing")).when(special).then(pl.lit("special"))
    ordinary = pl.col("kind").is_null()
    # Rounding lets levels of equal weight tie, whatever order their rows were summed in.
    order = [pl.col("weight").round_sig_figs(12), level]
    rare = ordinary & (ordinary.cum_sum().over(SEGMENT) > min(binning.max_levels, 2**32 - 1))
    ranked = pl.concat([counts, zeros], how="diagonal").with_columns(kind=kind).sort(order, descending=[True, False])
    levels = collect(ranked.with_columns(rare=rare))
    remembered = levels.select(SEGMENT, "level").clear()
    if levels["rare"].any():
        levels, remembered = _pooled(levels, count)
    bins = (
        levels.lazy()
        .group_by(
            SEGMENT,
            kind=pl.col("kind").fill_null("level").cast(KIND),
            level=pl.when(~pl.col("rare")).then(level),
        )
        .agg(pl.col(*BIN_COUNTS).sum())
        .with_columns(value=pl.lit(None, pl.Float64))
    )
    return collect(bins.select(*BINS).sort(SEGMENT, "kind", "level")), remembered


def _pooled(levels: pl.DataFrame, count: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The levels with the kind `other` or `new` for the `rare` ones, and those of them to remember."""
    ordinary, rare, n = pl.col("kind").is_null(), pl.col("rare"), pl.col("n")
    # In a column of ids no level is heavier than the rest, and none will come again.
    single = ordinary & (n == 1) & (pl.col("weight") == 1)
    ids = (rare.any() & (2 * single.sum() > (n * ordinary).sum())).over(SEGMENT)
    # Which levels are drawn must not depend on their rows, or the reference would know itself too well.
    drawn = pl.when(rare).then(pl.col("level").hash()).rank("ordinal").over(SEGMENT) <= new_levels.room(count)
    again, remembers = pl.col("drawn") & (n > 1), pl.col("remembers")
    pool = pl.when(remembers & ~again).then(pl.lit("new")).otherwise(pl.lit("other"))
    levels = (
        levels.with_columns(rare=rare | (ids & single))
        .with_columns(drawn=drawn.fill_null(False))
        .with_columns(remembers=(again.any() & (n.sum() > new_levels.FEWEST_ROWS)).over(SEGMENT))
        .with_columns(kind=pl.when(rare).then(pool).otherwise("kind"))
    )
    # The bin `new` is there even if the reference has no rows in it.
    empty = {name: pl.lit(0, dtype) for name, dtype in BIN_COUNTS.items()}
    new = levels.filter(remembers, kind="missing").with_columns(kind=pl.lit("new"), **empty)
    return pl.concat([levels, new]), levels.filter("drawn", remembers).select(SEGMENT, "level").sort(SEGMENT, "level")
