"""Which bin of its own group each row falls in. Bins are numbered from 0."""

from __future__ import annotations

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import order, ordinal

# Weights such as 0.1 + 0.2 reach 0.3 of the total, on whichever side of it their floats fall.
_REACHED = 1 + 2e-15


def quantile_bins(groups: Groups, weight: Array | None, values: Array, bins: int) -> Array:
    """floor(bins × the weight strictly below each value / its group's weight)."""
    rows = order(ordinal(values), groups)
    out = np.empty(groups.rows, dtype=np.int64)
    out[rows] = _bins_in_order(groups, None if weight is None else weight.take(rows), values.take(rows), bins)
    return out


def _bins_in_order(groups: Groups, weight: Array | None, values: Array, bins: int) -> Array:
    if weight is None:
        place = (np.arange(groups.rows) - groups.each(groups.offsets[:-1])) * bins // groups.each(groups.lengths)
    else:
        # A kernel may run before the guard that refuses a wrong weight.
        share = np.nan_to_num(_share_before(groups, weight))
        place = (share * bins * _REACHED).clip(0, bins - 1).astype(np.int64)
    ties = groups.runs(values)
    return np.repeat(place.take(ties.starts), ties.lengths)


def _share_before(groups: Groups, weight: Array) -> Array:
    """The share of its group's weight that comes before each row, with an error that does not grow with the rows."""
    weight = np.ldexp(weight, groups.each(-np.frexp(groups.sum(weight))[1]))
    # The total is now below 1, so multiples of 2**-52 add up exactly, and what they leave out is tiny.
    coarse = (weight + 1) - 1
    fine = weight - coarse
    before = groups.previous(groups.cumsum(coarse) + groups.cumsum(fine))
    share: Array = before / groups.each(groups.sum(coarse) + groups.sum(fine))
    return share


def quantile_sums(
    groups: Groups, weight: Array | None, values: Array, amounts: list[Array], bins: int
) -> tuple[Groups, list[Array]]:
    """The weighted sums of each of `amounts` in the filled quantile bins of `values`, and the bins of each group."""
    rows = order(ordinal(values), groups)
    weight = None if weight is None else weight.take(rows)
    cells = groups.runs(_bins_in_order(groups, weight, values.take(rows), bins))
    sums = [cells.sum(one.take(rows) if weight is None else one.take(rows) * weight) for one in amounts]
    return groups.take(cells.starts), sums


def quantile_gap(groups: Groups, weight: Array | None, values: Array, gaps: Array, *, bins: int) -> Array:
    """The weighted mean, over the quantile bins of `values`, of the size of each bin's mean gap."""
    cells, (net,) = quantile_sums(groups, weight, values, [gaps], bins)
    total = groups.lengths if weight is None else groups.sum(weight)
    mean: Array = cells.sum(np.abs(net)) / total
    return mean


def edge(k: Array, low: Array | float, high: Array | float, bins: int) -> Array:
    """Edge `k` of equal-width bins from `low` to `high`. From 0 to 1, it is exactly k / bins."""
    scale = np.where(np.maximum(np.abs(low), np.abs(high)) > 1e300, 2.0**-20, 1.0)
    between = (low * scale * (bins - k) + high * scale * k) / bins / scale
    return np.where(k == 0, low, np.where(k == bins, high, between.clip(low, high)))


def as_stored(edges: Array, bits: int) -> Array:
    """The edges as a float of that width holds them, so that a Float32 0.3 is on the edge 0.3, not above it."""
    return edges.astype(f"f{bits // 8}", copy=False).astype(np.float64, copy=False)


def uniform_bins(groups: Groups, values: Array, bins: int, bits: int, *, prefer_unit: bool) -> list[Array]:
    """Each row's right-closed bin, and that bin's two edges, over its group's finite range.

    With `prefer_unit`, a range within [0, 1] becomes [0, 1]. Infinities stretch the end bins.
    """
    finite = np.isfinite(values)
    low, high = -groups.max(np.where(finite, -values, -np.inf)), groups.max(np.where(finite, values, -np.inf))
    unit = (low > high) | (prefer_unit & (low >= 0) & (high <= 1))
    low, high = groups.each(np.where(unit, 0.0, low)), groups.each(np.where(unit, 1.0, high))
    # Dividing by the width would misplace values on an edge, so bisect against the edges themselves.
    place = np.zeros(groups.rows, dtype=np.int64)
    for power in reversed(range((bins - 1).bit_length())):
        ahead = np.minimum(place + (1 << power), bins - 1)
        place = np.where(values > as_stored(edge(ahead, low, high, bins), bits), ahead, place)
    lower = np.where(values == -np.inf, values, edge(place, low, high, bins))
    upper = np.where(values == np.inf, values, edge(place + 1, low, high, bins))
    return [place, lower, upper]
