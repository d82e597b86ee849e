"""A metric's change as mix and change within levels, by re-weighting the rows of both periods.

Every value here is the metric of a `Blend`: some shares of a column's levels, each filled with rows of one period or
both. For a mean this is Kitagawa's symmetric split.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from plmetrics.inference.bounds import critical
from plmetrics.inference.reweighing import Reweighed
from plmetrics.inference.settings import Uncertainty
from plmetrics.kernels.groups import Array
from plmetrics.kernels.resampling import Draws

PARTS = ("change", "mix", "within")
_A_COLUMN, _A_LEVEL = 2, 4


class Blend(NamedTuple):
    shares: Array
    later: Array | float
    """How much of each level is filled from the current period."""


@dataclass(frozen=True, eq=False)
class Mix:
    """One column: the weight of each level, in a row for the reference and one for the current period."""

    weights: Array

    @cached_property
    def shares(self) -> Array:
        shares: Array = self.weights / self.weights.sum(axis=1, keepdims=True)
        return shares

    @property
    def unmatched(self) -> float:
        return float((self.shares * (self.weights[::-1] == 0)).sum(axis=1).max())

    def factors(self, blend: Blend) -> Array:
        """What each cell's weights are multiplied by. A level that one period lacks is filled from the other."""
        totals = self.weights.sum(axis=1)
        later = np.where(self.weights.all(axis=0), blend.later, self.weights[1] > 0)
        size = totals[0] + float(np.mean(blend.later)) * (totals[1] - totals[0])
        factors = blend.shares / self.shares * np.stack([1 - later, later]) * (size / totals[:, None])
        return np.where(self.weights > 0, factors, 0.0).ravel()

    def blend(self, number: int) -> Blend:
        """Each period at the other's shares. Then, from halfway, each level's share and its rows move either way."""
        before, after = self.shares
        if number < _A_COLUMN:
            return Blend(before, 1.0) if number else Blend(after, 0.0)
        level, move = divmod(number - _A_COLUMN, _A_LEVEL)
        middle, own, sign = (before + after) / 2, np.arange(len(before)) == level, 0.5 if move % 2 else -0.5
        if move < 2:
            return Blend(np.maximum(middle + sign * (after - before)[level] * (own - middle), 0), 0.5)
        return Blend(middle, 0.5 + sign * own)


@dataclass(frozen=True, eq=False)
class Periods:
    """The rows of both periods. `cells` has, for each column, a row's level, plus all its `levels` if it is `later`."""

    sample: Reweighed
    weight: Array
    later: Array
    cells: Sequence[Array]
    levels: Sequence[int]
    per_level: bool

    def mix(self, column: int, weight: Array | None) -> Mix:
        return Mix(np.bincount(self.cells[column], weight, 2 * self.levels[column]).reshape(2, -1))

    @cached_property
    def _plan(self) -> list[tuple[int, int]]:
        """The column and blend of each weighting. The two periods themselves come first."""
        counts = [_A_COLUMN + _A_LEVEL * levels * self.per_level for levels in self.levels]
        return [(-1, 0), (-1, 1), *((column, i) for column, count in enumerate(counts) for i in range(count))]

    @property
    def weightings(self) -> int:
        return len(self._plan)

    def split(self, resamples: int = 1, drawn: Callable[[int], Array] | None = None) -> tuple[Array, list[Array]]:
        """Both periods' values, and each column's `PARTS` by level or as one. The last axis is the resample."""
        counted = lru_cache(4)(drawn) if drawn else None

        @lru_cache(8)
        def mix(resample: int, column: int) -> Mix:
            return self.mix(column, self.weight * counted(resample) if counted else self.weight)

        def times(number: int) -> Array:
            resample, place = divmod(number, self.weightings)
            column, blend = self._plan[place]
            if column < 0:
                found: Array = (self.later == blend).astype(np.float64)
            else:
                own = mix(resample, column)
                found = own.factors(own.blend(blend)).take(self.cells[column])
            return found * counted(resample) if counted else found

        values = self._values(resamples * self.weightings, times).reshape(resamples, -1).T
        starts = [place for place, (column, blend) in enumerate(self._plan) if column >= 0 and not blend]
        ends, *columns = np.split(values, starts)
        return ends, [_parts(ends, own) for own in columns]

    def of_levels(self, column: int) -> Array:
        """Each level's own value, in a row for each period."""
        cells = self.cells[column]
        return self._values(2 * self.levels[column], lambda cell: (cells == cell).astype(np.float64)).reshape(2, -1)

    def _values(self, total: int, times: Callable[[int], Array]) -> Array:
        def block(_: int, which: range) -> tuple[Array, Array]:
            # Worker threads have an error state of their own.
            with np.errstate(all="ignore"):
                return np.nan_to_num(np.stack([times(i) for i in which]), copy=False), np.ones(len(which))

        return self.sample.values(total, block)

    def reaches(self, settings: Uncertainty, units: Array | None) -> Iterator[Array]:
        """Half the width of each column's intervals, from the spread of resamples of the rows or their `units`."""
        repeats = self.weight if settings.frequency and units is None else np.ones(len(self.weight))
        draws = Draws(repeats if units is None else np.ones(units.max() + 1), settings.seed)
        sizes = [
            repeats[own].sum() if units is None else len(np.unique(units[own])) for own in (self.later, ~self.later)
        ]
        fewest = min(sizes)

        def drawn(resample: int) -> Array:
            counts = draws.block(resample, 1)[0]
            found: Array = counts / repeats if units is None else counts.take(units)
            return found

        for parts in self.split(settings.resamples, drawn)[1]:
            spread = np.ma.masked_invalid(parts)
            enough = (2 * spread.count(axis=-1) >= settings.resamples) & (fewest >= 2)
            reach = critical(settings.level, max(min(fewest, settings.resamples) - 1, 1))
            yield np.where(enough, reach * spread.std(axis=-1, ddof=1).filled(np.nan), np.nan)


def _parts(ends: Array, blends: Array) -> Array:
    change = ends[1] - ends[0]
    mix = ((blends[0] - ends[0]) + (ends[1] - blends[1])) / 2
    whole = np.stack([change, mix, change - mix])[:, None]
    if len(blends) == _A_COLUMN:
        return whole
    moves = blends[_A_COLUMN:].reshape(-1, 2, 2, len(change))
    own = (moves[:, :, 1] - moves[:, :, 0]).swapaxes(0, 1)
    # Unless the metric is a mean, the levels' effects leave a remainder, which they share by their sizes.
    sizes = np.where(np.abs(own).sum(axis=1, keepdims=True) > 0, np.abs(own), 1.0)
    own = own + (whole[1:] - own.sum(axis=1, keepdims=True)) * sizes / sizes.sum(axis=1, keepdims=True)
    return np.concatenate([own.sum(axis=0, keepdims=True), own])
