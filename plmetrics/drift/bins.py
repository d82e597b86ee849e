"""A reference's bins, which bin a row falls in, and what a bin adds to the stability index."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column
from plmetrics.core.errors import WrongValue, col, phrase
from plmetrics.core.plan import bin_index
from plmetrics.drift.scales import ORDERED, Scale, common_scale, float_bits, measure
from plmetrics.kernels.groups import Array, Groups

EPSILON = 1e-4
SEGMENT = "__segment"
KIND = pl.Enum(["range", "point", "level", "special", "other", "missing"])

# What is summed in a bin: its rows, their weights, and the squares of their weights.
BIN_COUNTS: dict[str, pl.DataType] = {"n": pl.Int64(), "weight": pl.Float64(), "squares": pl.Float64()}
BINS: dict[str, pl.DataType] = {
    SEGMENT: pl.Int64(),
    "kind": KIND,
    "value": pl.Float64(),
    "level": pl.String(),
    **BIN_COUNTS,
}


def contribution(share: pl.Expr, reference: pl.Expr, epsilon: float) -> pl.Expr:
    """(a − b) ln(a / b), with `epsilon` in place of a zero share."""
    a, b = (pl.when(part == 0).then(epsilon).otherwise(part) for part in (share, reference))
    return (a - b) * (a / b).log()


def check_epsilon(value: object) -> float:
    epsilon = float(options.number("epsilon", value))
    if not 0 < epsilon < 1:
        raise WrongValue(f"epsilon stands in for a zero share, so it must be above 0 and below 1, not {value!r}.")
    return epsilon


def rounded(values: Iterable[float] | Array, bits: int) -> Array:
    """The nearest floats of that width, as Float64. A value beyond their range stays as it is."""
    exact = np.asarray(values, dtype=np.float64)
    with np.errstate(over="ignore"):
        near = exact.astype(f"f{bits // 8}").astype(np.float64)
    result: Array = np.where(np.isinf(near), exact, near) + 0.0
    return result


@dataclass(frozen=True, eq=False)
class Profile:
    """One column of a reference: a row of `BINS` for each segment and bin, sorted by segment.

    On an ordered scale a segment has ranges and points in ascending order, with `value` as their upper
    end, then the special values, which all segments share. Otherwise it has levels, special levels, and
    `other` if some levels were pooled. The missing bin is always last. `bits` is the column's float width.
    """

    scale: Scale
    bits: int
    bins: pl.DataFrame

    def where(self, *kinds: str) -> Array:
        return self.bins["kind"].is_in(kinds).to_numpy()

    def meeting(self, column: Column) -> Profile:
        """This profile, checked to fit `column`. One of dtype Null takes on the column's scale."""
        scale = common_scale(column, self.scale)
        if scale == self.scale or scale not in ORDERED:
            return replace(self, scale=scale)
        empty = {name: pl.lit(0, dtype) for name, dtype in BIN_COUNTS.items()}
        ranges = self.bins.with_columns(kind=pl.lit("range", KIND), value=np.inf, **empty)
        return Profile(scale, 64, pl.concat([ranges, self.bins]).sort(SEGMENT, "kind"))


@dataclass(frozen=True, eq=False)
class Baseline:
    """A whole reference. `segments` has a column of keys for each name in `by`, then their number."""

    by: tuple[str, ...]
    segments: pl.DataFrame
    profiles: Mapping[str, Profile]
    weighted: bool

    def profile(self, name: str) -> Profile:
        if name not in self.profiles:
            rename = "To compare a column that has another name, give it the reference's with alias."
            raise WrongValue(
                f"the reference has no column {col(name)}.",
                f"{options.nearest(name, self.profiles)} {phrase('other_name', rename)}",
            )
        return self.profiles[name]


class Ruler:
    """Finds the bins of a column on an ordered scale. Every segment's edges are marks on one ruler.

    A row's `mark` is the first that it does not exceed, and `tops` holds the last mark of each bin.
    Beyond the mark at infinity come one for each special value, and one for missing.
    """

    def __init__(self, profile: Profile, column: Column) -> None:
        self.value = measure(column, profile.scale, profile.bits)
        self.segment = profile.bins[SEGMENT].to_numpy()
        self.sizes = Groups.of_lengths(np.bincount(self.segment))
        ends = profile.bins["value"].to_numpy()
        if float_bits(column.dtype) < profile.bits:
            ends = rounded(ends, float_bits(column.dtype))
        special, ordered = profile.where("special"), profile.where("range", "point")
        self.special: list[float] = ends[special & (self.segment == 0)].tolist()
        # The range below a point stops one float short of it.
        with np.errstate(over="ignore"):
            ends = np.where(np.roll(profile.where("point"), -1), np.nextafter(ends, -np.inf), ends)
        self.marks = np.unique(np.append(ends[ordered], np.inf))
        self.width = len(self.marks) + len(self.special) + 1
        self.place = np.arange(len(ends)) - self.sizes.offsets[self.segment]
        from_end = self.width - self.sizes.lengths[self.segment] + self.place
        tops = np.where(ordered, np.searchsorted(self.marks, ends), from_end) + self.segment * self.width
        # Rounding can make edges cross. The bins between them are then empty.
        self.tops = np.minimum.accumulate(tops[::-1])[::-1]

    @cached_property
    def mark(self) -> pl.Expr:
        # NaN sorts above infinity, so without special values it is already on the mark for missing.
        value = self.value.fill_nan(None) if self.special else self.value
        mark = bin_index(value, pl.Series(self.marks), right_closed=True).cast(pl.Int64).fill_null(self.width - 1)
        for i, special in reversed(list(enumerate(self.special))):
            mark = pl.when(self.value == special).then(len(self.marks) + i).otherwise(mark)
        return mark

    def bin(self, segment: pl.Expr) -> pl.Expr:
        """Each row's bin, as a row number of the profile."""
        if len(self.sizes) == 1 and np.array_equal(self.tops, np.arange(self.width)):
            return self.mark
        # Stretching the ruler sets equal tops apart, with the first of them on the mark itself.
        stretch = int(self.sizes.lengths.max())
        tops = pl.Series(self.tops * stretch + self.place, dtype=pl.Int64)
        return bin_index((segment * self.width + self.mark) * stretch, tops, right_closed=True).cast(pl.Int64)

    def members(self) -> list[pl.Expr]:
        """For each bin of a profile with one segment, whether a row is in it. Never null."""
        value = self.value
        ends = self.marks[self.tops[: -1 - len(self.special)]].tolist()
        tests = [value <= ends[0], *((value > low) & (value <= high) for low, high in pairwise(ends))]
        tests = [reduce(operator.and_, (value != special for special in self.special), test) for test in tests]
        tests += [(value == s) & pl.lit(s not in self.special[:i]) for i, s in enumerate(self.special)]
        return [*(test.fill_null(False) for test in tests), value.is_nan().fill_null(True)]
