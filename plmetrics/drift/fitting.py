"""Making a reference from rows. Everything here reads the data, one column at a time."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.plan import collect
from plmetrics.drift.binning import Binning
from plmetrics.drift.bins import BIN_COUNTS, BINS, KIND, SEGMENT, Profile, rounded
from plmetrics.drift.counting import Weights, bin_counts
from plmetrics.drift.scales import ORDERED, float_bits, measure
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import sort
from plmetrics.kernels.threads import in_batches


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


def fit(frame: pl.LazyFrame, segments: pl.DataFrame, column: Column, weights: Weights, binning: Binning) -> Profile:
    """The profile of the rows of `frame` that are in one of the `segments`."""
    bits, count = float_bits(column.dtype), segments.height
    if not count:
        return Profile(binning.scale, bits, pl.DataFrame(schema=BINS))
    lone = segments.shape == (1, 1)
    rows = frame if lone else with_segments(frame, segments).filter(pl.col(SEGMENT).is_not_null())
    rows = rows.select(measure(column, binning.scale).alias("x"), *([] if lone else [SEGMENT]), *weights.source)
    if weights.source:
        rows = rows.filter(weights.used)
    if binning.scale not in ORDERED:
        counts = weights.sum(rows, ["x"] if lone else ["x", SEGMENT])
        counts = counts.with_columns(pl.lit(0, pl.Int64).alias(SEGMENT)) if lone else counts
        return Profile(binning.scale, bits, _levels(counts.rename({"x": "level"}), count, binning))
    special = np.unique(rounded(binning.special, bits))
    if binning.edges is None:
        held = collect(rows)
        rows = held.lazy()
        bins = _ranges(*_quantiles(*_sorted_values(held, count, special), binning.bins), special)
    else:
        edges = np.tile(np.unique(rounded(binning.edges, bits)), (count, 1))
        bins = _ranges(edges, np.full(count, np.inf), special)
    profile = Profile(binning.scale, bits, bins)
    measured = Column(pl.col("x"), pl.Float64(), column.title)
    found = collect(bin_counts(rows, [], [(measured, replace(profile, bits=64))], weights.carried(), lone=lone))
    filled = (
        pl.zeros(bins.height, dtype, eager=True).scatter(found["bin"], found[name]).alias(name)
        for name, dtype in BIN_COUNTS.items()
    )
    return replace(profile, bins=bins.with_columns(filled))


def _sorted_values(rows: pl.DataFrame, count: int, special: Array) -> tuple[Groups, Array]:
    """Each segment's finite values that are not special, in order."""
    usable = pl.col("x").is_finite()
    if len(special):
        usable &= ~pl.col("x").is_in(pl.Series(special).implode())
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


def _quantiles(groups: Groups, values: Array, bins: int) -> tuple[Array, Array]:
    """Each segment's quantiles k / bins, and its largest value. NaN for a segment with no values."""
    quantiles = np.full((len(groups), bins - 1), np.nan)
    filled = groups.lengths > 0
    # Whole arithmetic, because 0.7 × 90 is not 63 in floats, and a whole bin of ties would hang on that.
    place, rest = np.divmod((groups.lengths[filled, None] - 1) * np.arange(1, bins), bins)
    place += groups.starts[:, None]
    low, high = values[place], values[place + (rest > 0)]
    with np.errstate(over="ignore", invalid="ignore"):
        between = low + (high - low) * rest / bins
        between = np.where(np.isfinite(between), between, low * (1 - rest / bins) + high * (rest / bins))
        quantiles[filled] = np.where(low < high, np.clip(between, low, np.nextafter(high, -np.inf)), low) + 0.0
    return quantiles, groups.last(values, np.nan)


def _ranges(edges: Array, largest: Array, special: Array) -> pl.DataFrame:
    """Empty bins from a row of edges for each segment. An edge that repeats, or is the largest, is a point."""
    count = len(edges)
    repeats = edges[:, 1:] == edges[:, :-1]
    first, point = ~np.isnan(edges), edges == largest[:, None]
    first[:, 1:] &= ~repeats
    point[:, :-1] |= repeats
    # Every segment has a slot for each bin that it could have, and keeps those that it does.
    tail = np.array([np.inf, *special, np.nan])
    values = np.hstack([np.repeat(edges, 2, axis=1), np.tile(tail, (count, 1))])
    kept = np.hstack([np.stack([first, first & point], axis=2).reshape(count, -1), np.ones((count, len(tail)), bool)])
    slots = ["range", "point"] * edges.shape[1] + ["range", *["special"] * len(special), "missing"]
    segment, slot = np.nonzero(kept)
    kinds = pl.Series(slots, dtype=KIND).gather(slot)
    known = {SEGMENT: segment, "kind": kinds, "value": pl.Series(values[kept], nan_to_null=True)}
    return pl.DataFrame(known).with_columns(level=None, **dict.fromkeys(BIN_COUNTS, 0)).cast(pl.Schema(BINS))


def _levels(counts: pl.LazyFrame, count: int, binning: Binning) -> pl.DataFrame:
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
    bins = (
        pl.concat([counts, zeros], how="diagonal")
        .with_columns(kind=kind)
        .sort(order, descending=[True, False])
        .with_columns(rare=rare)
        .group_by(
            SEGMENT,
            kind=pl.when("rare").then(pl.lit("other")).otherwise(pl.col("kind").fill_null("level")).cast(KIND),
            level=pl.when(~pl.col("rare")).then(level),
        )
        .agg(pl.col(*BIN_COUNTS).sum())
        .with_columns(value=pl.lit(None, pl.Float64))
    )
    return collect(bins.select(*BINS).sort(SEGMENT, "kind", "level"))
