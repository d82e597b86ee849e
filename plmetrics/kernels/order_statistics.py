"""Statistics that need a group's rows in order. Each gives one value per group, NaN if undefined."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import order, ordinal

# Weights such as 0.1 + 0.2 against 0.3 balance, although their floats do not.
_BALANCED = 1e-15


@dataclass(frozen=True)
class Quantile:
    """A weighted quantile: the mean of the two neighbours where the weight splits exactly at `share`."""

    share: float

    def __call__(self, groups: Groups, weight: Array | None, values: Array) -> Array:
        rows = order(ordinal(values), groups)
        if weight is None:
            edge, slack = groups.lengths * self.share, groups.lengths * _BALANCED
            below, above = np.ceil(edge - slack).astype(np.int64) - 1, np.floor(edge + slack).astype(np.int64)
        else:
            weight = weight.take(rows)
            lead = groups.cumsum(weight) * (1 - self.share) - groups.sum_after(weight) * self.share
            slack = groups.each(groups.sum(weight)) * _BALANCED / 2
            below, above = groups.sum(lead < -slack), groups.sum(lead <= slack)
        out = np.full(len(groups), np.nan)
        filled = groups.lengths > 0
        places = (groups.starts + np.clip(place, 0, groups.lengths - 1)[filled] for place in (below, above))
        low, high = (values[rows.take(place)] for place in places)
        out[filled] = low / 2 + high / 2
        return out


median = Quantile(0.5)


def rank_correlation(groups: Groups, weight: Array | None, x: Array, y: Array) -> Array:
    """Pearson's correlation of the weighted mid-ranks."""
    weight = np.ones(groups.rows) if weight is None else weight / groups.each(groups.max(weight))
    a, b = _centred_ranks(groups, weight, x), _centred_ranks(groups, weight, y)
    spread = np.sqrt(groups.sum(weight * a * a) * groups.sum(weight * b * b))
    return np.where(spread > 0, groups.sum(weight * a * b) / spread, np.nan)


def gini_ratio(groups: Groups, weight: Array | None, y: Array, score: Array) -> Array:
    """A Lorenz curve's Gini index is proportional to the covariance of the values with their mid-ranks."""
    weight = np.ones(groups.rows) if weight is None else weight / groups.each(groups.max(weight))
    # Measuring from one of the values keeps the digits of those far from 0.
    y = y - groups.each(groups.max(y))
    amount = weight * (y - groups.each(groups.sum(weight * y) / groups.sum(weight)))
    found, best = (groups.sum(amount * _centred_ranks(groups, weight, by)) for by in (score, y))
    return np.where(best > 0, found / best, np.nan) + 0.0


REPEATED = -1.0


@dataclass(frozen=True)
class LaggedChange:
    """The mean of |change over `lag` rows| to a `power`, without NaN. It is `REPEATED` where two times are equal."""

    lag: int
    power: float

    def __call__(self, groups: Groups, weight: Array | None, values: Array, time: Array | None = None) -> Array:
        repeated = np.zeros(len(groups), dtype=bool)
        if time is not None:
            rising = np.append(True, time[1:] > time[:-1])
            rising[groups.starts] = True
            if not rising.all():
                rows = order(ordinal(time), groups)
                values = values.take(rows)
                repeated = groups.take(groups.runs(time.take(rows)).starts).lengths < groups.lengths
        change = np.zeros(groups.rows)
        np.subtract(values[self.lag :], values[: -self.lag], out=change[self.lag :])
        early = np.minimum(groups.lengths, self.lag)
        unknown = np.repeat(np.tile([True, False], len(groups)), np.stack([early, groups.lengths - early], 1).ravel())
        count = groups.lengths - early
        if (gaps := np.isnan(change)).any():
            count = groups.sum(~(unknown := unknown | gaps))
        change[unknown] = 0
        np.abs(change, out=change)
        return np.where(repeated, REPEATED, groups.sum(change if self.power == 1 else change**self.power) / count)


def _centred_ranks(groups: Groups, weight: Array, values: Array) -> Array:
    """The weight below each value minus the weight above it, which is exactly 0 for a constant."""
    rows = order(ordinal(values), groups)
    ties = groups.runs(values.take(rows))
    tie_groups = groups.take(ties.offsets[:-1])
    mass = ties.sum(weight.take(rows))
    ranks = np.empty(groups.rows)
    ranks[rows] = ties.each(tie_groups.previous(tie_groups.cumsum(mass)) - tie_groups.sum_after(mass))
    return ranks


def trapezoid(groups: Groups, weight: Array | None, x: Array, y: Array) -> Array:
    """The area under points joined in order of x. Repeating a point changes nothing, so nor does weight.

    Points that share an x are climbed if the curve ends higher than it starts, and descended if not.
    """
    rows = order(ordinal(x), groups)
    x, y = x.take(rows), y.take(rows)
    ties = groups.runs(x)
    curves = groups.take(ties.offsets[:-1])
    x, top, bottom = x[ties.offsets[:-1]], ties.max(y), -ties.max(-y)
    filled = curves.lengths > 0
    first, last = curves.starts, curves.offsets[1:][filled] - 1
    rises = np.zeros(len(curves), dtype=bool)
    rises[filled] = np.where(top[last] == top[first], bottom[last] >= bottom[first], top[last] > top[first])
    climbs = curves.each(rises)
    width = x - curves.previous(x)
    width[first] = 0
    height = np.where(climbs, bottom, top) + curves.previous(np.where(climbs, top, bottom))
    return np.where(curves.lengths > 1, curves.sum(width * height) / 2, np.nan)
