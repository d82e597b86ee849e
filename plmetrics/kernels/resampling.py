"""Drawing resamples as weights, and the steps of a ranking under them."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import order, ordinal
from plmetrics.kernels.ranking import ArraySteps, near_one


@cache
def _poisson_table() -> Array:
    """Poisson(1) for each 16-bit number. Looking it up is ten times faster than NumPy's sampler."""
    cumulative = np.cumsum([math.exp(-1) / math.factorial(k) for k in range(12)])
    return np.searchsorted(cumulative, (np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.uint8)


class Draws:
    """How often each unit is in a resample: a Poisson draw, whose mean is how often it is in the data."""

    def __init__(self, counts: Array, seed: int) -> None:
        self.counts, self.seed = counts, seed
        self._repeated = np.flatnonzero(counts != 1)

    def block(self, number: int, resamples: int) -> Array:
        """A row for each resample. A block depends on its number alone, so threads may take them in any order."""
        rng = np.random.default_rng([self.seed, number])
        size = resamples * len(self.counts)
        bits = rng.bit_generator.random_raw((size + 3) // 4).astype("<u8", copy=False).view("<u2")[:size]
        draws: Array = _poisson_table().take(bits).astype(np.float64).reshape(resamples, -1)
        if len(self._repeated):
            draws[:, self._repeated] = rng.poisson(self.counts[self._repeated], (resamples, len(self._repeated)))
        return draws


class Ranking:
    """One group's scores, sorted once, to be counted under many weightings."""

    def __init__(self, score: Array, positive: Array, weight: Array | None, *, descending: bool) -> None:
        whole = Groups.one(len(score))
        rows = order(ordinal(score, descending=descending), whole)
        ties = whole.runs(score.take(rows)).offsets
        positive = positive.take(rows)
        self.sides = rows[positive], rows[~positive]
        self.weights = [None if weight is None else near_one(whole, weight).take(side) for side in self.sides]
        hits = np.append(0, np.cumsum(positive))[ties]
        gaining = np.flatnonzero(np.diff(hits))
        misses = ties - hits
        self.tp_at, self.fp_at, self.fp_before_at = hits[gaining + 1], misses[gaining + 1], misses[gaining]

    def steps(self, times: Array) -> ArraySteps:
        """The steps with each row of `times` as a group. It says how often each scored row counts."""
        gained, lost = (np.zeros((len(times), len(side) + 1)) for side in self.sides)
        for running, side, weight in zip((gained, lost), self.sides, self.weights, strict=True):
            drawn = times.take(side, axis=1)
            np.cumsum(drawn if weight is None else drawn * weight, axis=1, out=running[:, 1:])
        tp = gained.take(self.tp_at, axis=1)
        # A step whose positives were not drawn may have no rows at all, and so no precision.
        kept = np.flatnonzero(np.diff(tp, axis=1, prepend=0.0) > 0)
        groups = Groups(np.arange(len(times) + 1) * len(self.tp_at)).take(kept)
        tp = tp.take(kept)
        fp, fp_before = (lost.take(at, axis=1).take(kept) for at in (self.fp_at, self.fp_before_at))
        return ArraySteps(groups, tp, fp, groups.previous(tp), fp_before, gained[:, -1], lost[:, -1])
