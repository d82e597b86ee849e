"""A reference's bins, and what a bin adds to the stability index."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import MISSING, Column
from plmetrics.core.errors import WrongValue, col, phrase
from plmetrics.drift.scales import ORDERED, Scale, clashes, column_scale, common_scale
from plmetrics.kernels.groups import Array, Groups

EPSILON = 1e-4
SEGMENT = "__segment"
_KINDS = ("range", "point", "level", "special", "other", "new", "missing")
KIND = pl.Enum(_KINDS)

# What is summed in a bin: its rows, their weights, and the squares of their weights.
BIN_COUNTS: dict[str, pl.DataType] = {"n": pl.Int64(), "weight": pl.Float64(), "squares": pl.Float64()}
BINS: dict[str, pl.DataType] = {
    SEGMENT: pl.Int64(),
    "kind": KIND,
    "value": pl.Float64(),
    "level": pl.String(),
    **BIN_COUNTS,
}
REMEMBERED: dict[str, pl.DataType] = {SEGMENT: pl.Int64(), "level": pl.String()}
BIN_CELLS = 40
"""What one bin of one group takes while a table is made, in the cells of `core.limits`."""
FEWER_BINS = "Use fewer groups, columns or bins"


def contribution(share: pl.Expr, reference: pl.Expr, epsilon: float) -> pl.Expr:
    """(a − b) ln(a / b), with `epsilon` in place of a zero share."""
    a, b = (pl.when(part == 0).then(epsilon).otherwise(part) for part in (share, reference))
    return (a - b) * (a / b).log()


def check_epsilon(value: object) -> float:
    epsilon = float(options.number("epsilon", value))
    if not 0 < epsilon < 1:
        raise WrongValue(f"epsilon stands in for a zero share, so it must be above 0 and below 1, not {value!r}.")
    return epsilon


@dataclass(frozen=True, eq=False)
class Profile:
    """One column of a reference: a row of `BINS` for each segment and bin, sorted by segment.

    On an ordered scale a segment has ranges and points in ascending order, with `value` as their upper
    end, then the special values, which all segments share. Otherwise it has levels, special levels, and
    `other` if some levels were pooled. The missing bin is always last. `bits` is the column's float width.

    A segment that has `remembered` the levels in its `other` has the bin `new` after it, for all the rest.
    """

    scale: Scale
    bits: int
    bins: pl.DataFrame
    remembered: pl.DataFrame = field(default_factory=pl.DataFrame(schema=REMEMBERED).clone)

    def where(self, *kinds: str) -> Array:
        found: Array = np.array([kind in kinds for kind in _KINDS])[self._kinds]
        return found

    @cached_property
    def _kinds(self) -> Array:
        return self.bins["kind"].to_physical().to_numpy()

    def remembers(self, segment: pl.Expr, level: pl.Expr) -> pl.Expr:
        """Whether a row's level is one that its segment pooled. Never null."""
        known = self.remembered
        if self.bins[SEGMENT][-1] == 0:
            return level.is_in(known["level"].implode()).fill_null(False)
        pairs = known.select(pl.concat_str(SEGMENT, "level", separator=" ")).to_series()
        return pl.concat_str(segment, level, separator=" ").is_in(pairs.implode()).fill_null(False)

    def facing(self, column: Column) -> Profile:
        """This profile. If it has no values, it gives up a scale that clashes with the column's."""
        if not clashes(column_scale(column), self.scale):
            return self
        missing = (pl.col("kind") == "missing") | pl.col("level").is_in(sorted(MISSING)).fill_null(False)
        if self.bins.filter(~missing)["n"].sum():
            return self
        sums = self.bins.group_by(SEGMENT, maintain_order=True).agg(pl.col(*BIN_COUNTS).sum())
        bins = sums.with_columns(kind=pl.lit("missing"), value=None, level=None).select(*BINS)
        return Profile("null", 64, bins.cast(pl.Schema(BINS)))

    def meeting(self, name: str, column: Column) -> Profile:
        """This profile, checked to fit `column`. One of dtype Null takes on the column's scale."""
        scale = common_scale(name, column, self.scale)
        if scale == self.scale or scale not in ORDERED:
            return replace(self, scale=scale)
        empty = {name: pl.lit(0, dtype) for name, dtype in BIN_COUNTS.items()}
        ranges = self.bins.with_columns(kind=pl.lit("range", KIND), value=np.inf, **empty)
        return Profile(scale, 64, pl.concat([ranges, self.bins]).sort(SEGMENT, "kind"))


def stacked(profiles: Sequence[Profile]) -> pl.DataFrame:
    """The profiles' bins, with the `column` and `bin` that the counts call them."""
    each = Groups.of_lengths(np.array([profile.bins.height for profile in profiles]))
    column = each.ids().astype(np.int64)
    numbers = pl.DataFrame({"column": column, "bin": np.arange(each.rows) - each.offsets[column]})
    return pl.concat([profile.bins for profile in profiles], rechunk=True).hstack(numbers)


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
