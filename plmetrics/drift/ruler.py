"""Which bin a number or a time falls in."""

from __future__ import annotations

import operator
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.plan import bin_index
from plmetrics.drift.bins import SEGMENT, Profile
from plmetrics.drift.precision import crowded, rounded, twins
from plmetrics.drift.scales import float_bits, measure
from plmetrics.kernels.groups import Array, Groups

_MANY_ROWS = 100


def is_value(value: pl.Expr, own: float, low: float, high: float) -> pl.Expr:
    """Whether a row has the value `own`, or one of its twins from `low` to `high`."""
    return value == own if np.isnan(low) else (value == own) | _within(value, low, high)


def _within(value: pl.Expr, low: float, high: float) -> pl.Expr:
    return value == low if low == high else value.is_between(low, high)


def _before(values: Array) -> Array:
    with np.errstate(over="ignore"):
        before: Array = np.nextafter(values, -np.inf)
    return before


def _untied(profile: Profile) -> Array:
    """The edges that lie between the values of a continuous column, where looking for a twin would only cost time.

    They have more digits than anyone writes, and cut many rows into equal parts, which ties would not allow.
    """
    ordered = profile.where("range", "point")
    rows = profile.bins["n"].to_numpy()[ordered]
    segments = Groups.of_lengths(np.bincount(profile.bins[SEGMENT].to_numpy()[ordered]))
    most, least = segments.max(rows), -segments.max(-rows)
    found = ordered.copy()
    found[ordered] = segments.each((least >= _MANY_ROWS) & (most - least <= 1))
    ends = profile.bins["value"].to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        found &= ends.round(9) != ends
    return found


class Ruler:
    """Finds the bins of a column on an ordered scale.

    A bin takes the values up to its end, and also that end's Float32 twins, from `low` to `high`.
    """

    def __init__(self, profile: Profile, column: Column) -> None:
        self.value = measure(column, profile.scale, profile.bits)
        self.segment = profile.bins[SEGMENT].to_numpy()
        self.ordered, self.point = profile.where("range", "point"), profile.where("point")
        ends, bits = profile.bins["value"].to_numpy(), float_bits(column.dtype)
        if bits < profile.bits:
            ends = rounded(ends, bits)
        below_point = np.roll(self.point, -1)
        self.low, self.high = np.full((2, len(ends)), np.nan)
        if profile.scale == "number" and min(bits, profile.bits) == 64:
            own = np.flatnonzero(np.isfinite(ends) & ~below_point)
            own = own[np.lexsort((ends[own], self.segment[own]))]
            # Edges that only Float64 tells apart are meant to be apart.
            own = own[~crowded(self.segment[own], ends[own])]
            self.low[own], self.high[own] = twins(self.segment[own], ends[own])
            untied = _untied(profile) & (self.low == self.high) & ~self.point
            self.low[untied] = self.high[untied] = np.nan
        special = profile.where("special") & (self.segment == 0)
        values = np.stack([ends, self.low, self.high], axis=1)[special].tolist()
        self.special = [is_value(self.value, *one) for one in values]
        # The range below a point stops one float short of it.
        self.ends = np.where(below_point, _before(ends), ends)

    @cached_property
    def _pieces(self) -> tuple[Array, Array, Array]:
        """The segment, upper end and bin of each stretch of values, in order. Special and missing have no end."""
        bins = np.flatnonzero(self.ordered)
        # Rounding can make edges cross. The bins between them are then empty.
        own = np.minimum.accumulate(_keys(self.segment[bins], self.ends[bins])[::-1])[::-1]
        twinned = np.flatnonzero(self.ordered & ((self.high > self.ends) | (self.point & (self.low < self.ends))))
        starts, stops = (_keys(self.segment[twinned], end[twinned]) for end in (_before(self.low), self.high))
        ends = np.unique(np.concatenate([own, starts, stops]))
        found = bins[np.searchsorted(own, ends)]
        twin = np.searchsorted(stops, ends)
        inside = np.searchsorted(starts, ends) > twin
        found[inside] = twinned[twin[inside]]
        rest = np.flatnonzero(~self.ordered)
        found, tops = np.append(found, rest), np.append(ends.imag, np.full(len(rest), np.nan))
        order = np.argsort(self.segment[found], kind="stable")
        return self.segment[found[order]], tops[order], found[order]

    @property
    def bins(self) -> Array:
        """The bin of each `piece`, as a row number of the profile."""
        return self._pieces[2]

    def tops(self) -> list[Array]:
        """For each segment, the upper ends of its stretches. Without special values, only missing comes after."""
        segments, ends, _ = self._pieces
        known = ~np.isnan(ends)
        return np.split(ends[known], np.flatnonzero(np.diff(segments[known])) + 1)

    def piece(self, segment: pl.Expr) -> pl.Expr:
        """Each row's stretch of values, as a position in `bins`.

        The ends of all segments are marks on one ruler, and a row's mark is the first that it does not exceed.
        Beyond the mark at infinity come one for each special value, and one for missing.
        """
        segments, ends, _ = self._pieces
        marks = np.unique(ends[~np.isnan(ends)])
        width = len(marks) + len(self.special) + 1
        # NaN sorts above infinity, so without special values it is already on the mark for missing.
        value = self.value.fill_nan(None) if self.special else self.value
        mark = bin_index(value, pl.Series(marks), right_closed=True).cast(pl.Int64).fill_null(width - 1)
        for i, special in reversed(list(enumerate(self.special))):
            mark = pl.when(special).then(len(marks) + i).otherwise(mark)
        sizes = Groups.of_lengths(np.bincount(segments))
        if len(sizes) == 1:
            return mark
        from_end = width + np.arange(len(ends)) - sizes.offsets[segments + 1]
        tops = np.where(np.isnan(ends), from_end, np.searchsorted(marks, ends)) + segments * width
        return bin_index(segment * width + mark, pl.Series(tops, dtype=pl.Int64), right_closed=True).cast(pl.Int64)

    def members(self) -> list[pl.Expr]:
        """For each bin of a profile with one segment, whether a row is in it. Never null."""
        value, ends = self.value, np.minimum.accumulate(self.ends[self.ordered][::-1])[::-1]
        up_to = [value <= end for end in ends.tolist()]
        for i, end in enumerate(ends):
            if self.high[i] > end:
                up_to[i] |= _within(value, self.low[i], self.high[i])
            if self.point[i] and self.low[i] < end:
                up_to[i - 1] &= ~_within(value, self.low[i], self.high[i])
        tests = [up_to[0], *(high & ~low for low, high in pairwise(up_to))]
        tests = [reduce(operator.and_, (~special for special in self.special), test) for test in tests]
        # Rounding can make special values equal. The first of them then takes the rows.
        values = self.ends[len(ends) : -1].tolist()
        tests += [test & pl.lit(values[i] not in values[:i]) for i, test in enumerate(self.special)]
        return [*(test.fill_null(False) for test in tests), value.is_nan().fill_null(True)]


def _keys(segment: Array, values: Array) -> Array:
    """Complex numbers, which NumPy orders by segment and then by value. Multiplying by 1j would spoil infinity."""
    keys = segment.astype(np.complex128)
    keys.imag = values
    return keys
