"""Where sorted values are cut into bins.

A cut is the complex number `segment + value * 1j`. NumPy orders those by segment and then by value, so one call
sorts or searches the cuts of all segments.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from plmetrics.drift.precision import crowded, partly_widened, rounded, without_twins
from plmetrics.kernels.groups import Array, Groups

# Thinner bins of distinct values would show mostly chance.
_ROWS_A_BIN = 10


def quantile_cuts(groups: Groups, values: Array, bins: int, *, apart: bool = False) -> tuple[Array, Array]:
    """All cuts in order, and those of them that are points: values with a bin of their own.

    Groups that are `apart` are different columns, so twins in one say nothing of another.
    """
    cuts, points = _all_cuts(groups, values, bins)
    columns = groups if apart else Groups.one(len(values))
    twinned = np.array([partly_widened(column) for column in np.split(values, columns.offsets[1:-1])])
    twinned[cuts.real[crowded(cuts.real, cuts.imag)].astype(np.int64) * apart] = True
    if twinned.any():
        return _all_cuts(groups, np.where(columns.each(twinned), without_twins(groups, values), values), bins)
    return cuts, points


def untied_cuts(rows: int, at: Callable[[Array], Array], bins: int, bits: int) -> Array | None:
    """The `quantile_cuts` of one group, from its values `at` a few ranks. None if other values could matter.

    They matter only around a point, or where a value that was read may be the twin of another.
    """
    read: list[Array] = []

    def noted(ranks: Array) -> Array:
        read.append(at(ranks))
        return read[-1]

    cuts, points = _cuts(Groups.one(rows), noted, np.arange(1), np.array([bins]))
    twinned = bits == 64 and any((rounded(values, 32) == values).any() for values in read)
    return None if twinned or len(points) else cuts


def _all_cuts(groups: Groups, values: Array, bins: int) -> tuple[Array, Array]:
    segments = np.arange(len(groups))
    cuts, points = _cuts(groups, values.take, segments, np.full(len(groups), bins))
    few = 2 * np.bincount(cuts.real.astype(np.int64), minlength=len(groups)) < bins
    tied = few & np.isin(segments, points.real)
    if not tied.any():
        return cuts, points
    runs = groups.runs(values)
    segment = groups.take(runs.starts).ids()
    distinct, rows = segment + 1j * values[runs.starts], runs.lengths
    while (chosen := tied[segment]).any():
        segment, distinct, rows = segment[chosen], distinct[chosen], rows[chosen]
        place = segment + 2 * np.searchsorted(cuts, distinct) + np.isin(distinct, points)
        more, found = _split_again(Groups.one(len(place)).runs(place), distinct, rows, bins)
        # Only a new point leaves a new remainder to split.
        tied = np.isin(segments, np.setdiff1d(found, points).real)
        cuts, points = np.union1d(cuts, more), np.union1d(points, found)
    return cuts, points


def _split_again(filled: Groups, distinct: Array, rows: Array, bins: int) -> tuple[Array, Array]:
    """Where fewer than half the bins are `filled`, those with several distinct values share out the rest."""
    segment = distinct.real[filled.starts].astype(np.int64)
    mixed = (filled.lengths > 1) & (2 * np.bincount(segment)[segment] < bins)
    spare = bins - np.bincount(segment, ~mixed)
    sizes, segment = filled.sum(rows)[mixed], segment[mixed]
    share = np.ceil(spare[segment] * sizes / np.bincount(segment, sizes)[segment]).astype(np.int64)
    # Repeated values are codes, which are worth telling apart however rare they are.
    most = np.maximum(sizes // _ROWS_A_BIN, sizes - filled.lengths[mixed] + 1)
    # A single range would show no move within the remaining rows, however few they are.
    most = np.maximum(most, 1 + (np.bincount(segment)[segment] == 1))
    values = np.repeat(distinct.imag, rows * np.repeat(mixed, filled.lengths))
    return _cuts(Groups.of_lengths(sizes), values.take, segment, np.minimum(np.maximum(share, 2), most))


def _cuts(groups: Groups, at: Callable[[Array], Array], segment: Array, parts: Array) -> tuple[Array, Array]:
    """Each group's quantiles k / parts. One that repeats, or is the group's largest value, is a point."""
    each = Groups.of_lengths(np.where(groups.lengths > 0, parts - 1, 0))
    group = each.ids()
    k, parts = np.arange(each.rows) - each.offsets[group] + 1, parts[group]
    # Whole arithmetic, because 0.7 × 90 is not 63 in floats, and a whole bin of ties would hang on that.
    place, rest = np.divmod((groups.lengths[group] - 1) * k, parts)
    place += groups.offsets[group]
    low, high, last = np.split(at(np.concatenate([place, place + (rest > 0), groups.offsets[group + 1] - 1])), 3)
    with np.errstate(over="ignore", invalid="ignore"):
        between = low + (high - low) * rest / parts
        between = np.where(np.isfinite(between), between, low * (1 - rest / parts) + high * (rest / parts))
        edges = np.where(low < high, np.clip(between, low, np.nextafter(high, -np.inf)), low) + 0.0
    runs = each.runs(edges)
    group, edges = group[runs.starts], edges[runs.starts]
    cuts = segment[group] + 1j * edges
    return cuts, cuts[(runs.lengths > 1) | (edges == last[runs.starts])]
