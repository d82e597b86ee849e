"""Finding the best of a group's cut-offs, or the reason why none will do."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plmetrics.core.registry import Bounds, Direction, badness
from plmetrics.kernels.choosing import first, highest, leading, reaching, resolution
from plmetrics.kernels.groups import Array, Groups
from plmetrics.metrics.base.cutoff_counts import THRESHOLD

CHOICE = pl.Struct({"position": pl.Int64, "reason": pl.String})

# Formulas are applied to about this many cut-offs at a time, which bounds their memory.
_BATCH = 1 << 18


@dataclass(frozen=True, eq=False)
class Measure:
    """A column of the table, as a formula over the terms."""

    name: str
    formula: pl.Expr
    bounds: Bounds
    total: bool = False
    """Whether it adds up rows or their weights."""


@dataclass(frozen=True)
class Limit:
    """A constraint on the column `name`."""

    name: str
    bound: float
    at_least: bool

    def __str__(self) -> str:
        return f"{self.name} {'>=' if self.at_least else '<='} {self.bound}"

    @property
    def like_a_share(self) -> bool:
        return 0 < self.bound < 1


AS_A_SHARE = "For a share, multiply it by the total, or bound a rate such as recall, fpr or precision."


@dataclass(frozen=True, eq=False)
class Search:
    """A callback from each group's terms to a `CHOICE`: a position among its cut-offs, or a reason."""

    counts: str
    rows: str
    """The term that counts the rows to choose on."""
    goal: Measure
    direction: Direction
    mistakes: Measure
    limits: Sequence[Limit]
    measures: Mapping[str, Measure]

    def __call__(self, terms: pl.Series) -> pl.Series:
        groups = terms.struct.unnest()
        batch = groups[self.counts].list.len().cast(pl.Int64).cum_sum() // _BATCH
        parts = Groups.of_lengths(batch.rle().struct.field("len").to_numpy())
        with np.errstate(all="ignore"):
            choices = [self._choose(groups.slice(*part)) for part in zip(parts.starts, parts.lengths, strict=True)]
        return pl.concat(choices) if choices else pl.Series(dtype=CHOICE)

    def _choose(self, terms: pl.DataFrame) -> pl.Series:
        cutoffs = _Cutoffs(terms, self.counts, self.rows)
        groups = cutoffs.groups
        reasons: list[str | None] = [None] * len(groups)
        alive = np.ones(len(groups), dtype=bool)

        def lost(among: Array) -> Iterator[int]:
            """The groups that have just run out of candidates."""
            failed = np.flatnonzero(alive & ~groups.max(among))
            alive[failed] = False
            return iter(failed.tolist())

        among = cutoffs.attainable() & groups.each(terms[self.rows].to_numpy() > 0)
        for group in lost(among):
            reasons[group] = "no rows to choose on"
        for i, limit in enumerate(self.limits):
            sign = 1 if limit.at_least else -1
            values, slack = cutoffs.read(self.measures[limit.name])
            if limit.like_a_share and self.measures[limit.name].total and _below_a_step(groups, values, limit.bound):
                cause = f"best_cutoff: {limit} bounds a total, not a share, and an average cut-off adds more than that."
                warnings.warn(f"{cause} {AS_A_SHARE}", stacklevel=1)
            values = sign * values
            nearest = sign * highest(groups, values, among)
            among &= reaching(values, sign * limit.bound, slack)
            for group in lost(among):
                reasons[group] = _unmet(limit, self.limits[:i], float(nearest[group]))
        values, slack = cutoffs.read(self.goal)
        merit = -badness(values, self.direction)
        among = leading(groups, merit, slack, among)
        for group in lost(among):
            reasons[group] = f"{self.goal.name} is undefined at every threshold{_given(' with', self.limits)}"
        if among.sum() > alive.sum():
            values, slack = cutoffs.read(self.mistakes)
            among = leading(groups, -values, slack, among)
        positions = pl.Series(first(groups, among)).replace(-1, None)
        return pl.DataFrame({"position": positions, "reason": reasons}, schema=CHOICE.to_schema()).to_struct()


class _Cutoffs:
    """The cut-offs of some groups, end to end."""

    def __init__(self, terms: pl.DataFrame, counts: str, rows: str) -> None:
        self.groups = Groups.of_lengths(terms[counts].list.len().to_numpy())
        self.table = terms.explode(counts, empty_as_null=False).unnest(counts)
        self.outcomes = set(self.table.columns) - {*terms.columns, THRESHOLD}
        self.rows = terms[rows].to_numpy()

    def attainable(self) -> Array:
        """False for flagging nothing where a score is infinite, because every threshold flags that."""
        thresholds, starts = self.table[THRESHOLD].to_numpy(), self.groups.starts
        starts = starts[self.groups.lengths > 1]
        attainable = np.ones(self.groups.rows, dtype=bool)
        attainable[starts] = thresholds[starts] != thresholds[starts + 1]
        return attainable

    def read(self, measure: Measure) -> tuple[Array, Array]:
        """The values, with NaN where undefined, and how far rounding may have moved them."""
        formula = measure.formula.cast(pl.Float64).alias("value")
        values = self.table.with_columns(formula)["value"].to_numpy()
        read = sorted(self.outcomes.intersection(formula.meta.root_names()))
        rounded = any(self.table.schema[name].is_float() for name in read)
        error = resolution(self.rows * rounded)
        low, high = measure.bounds
        if low >= 0:
            return values, _finite(values) * self.groups.each(error)
        if math.isfinite(high - low):
            return values, self.groups.each(error * max(-low, high))
        # Gains and costs cancel, so the error follows the size of the parts and not of their sum.
        # Doubling an outcome shows its part, which is largest at one end of the cut-offs.
        gross = self.groups.max(_finite(values))
        for rows in (self.groups.starts, self.groups.offsets[1:] - 1):
            end = self.table[rows]
            for name in read:
                doubled = end.with_columns(pl.col(name) * 2).with_columns(formula)["value"].to_numpy()
                gross += _finite(doubled - values[rows])
        return values, self.groups.each(error * gross)


def _below_a_step(groups: Groups, totals: Array, bound: float) -> bool:
    """Whether a group's total moves by more than `bound` at a time. One that ends at 1 is a share already."""
    totals = _finite(totals)
    moves = totals != groups.previous(totals)
    moves[groups.starts] = False
    largest = groups.max(totals)
    return bool(((largest > 1 + 1e-9) & (largest > bound * (1 + 1e-9) * groups.sum(moves.astype(np.float64)))).any())


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), np.abs(values), 0.0)


def _given(word: str, limits: Sequence[Limit]) -> str:
    return f"{word} {' and '.join(map(str, limits))}" if limits else ""


def _unmet(limit: Limit, met: Sequence[Limit], nearest: float) -> str:
    start = f"{limit} cannot be met{_given(' with', met)}"
    if math.isnan(nearest):
        return f"{start}: {limit.name} is undefined"
    # A rounded value must not seem to meet the bound.
    short = float(f"{nearest:.6g}")
    misses = short < limit.bound if limit.at_least else short > limit.bound
    return f"{start}: the best attainable is {str((short if misses else nearest) + 0.0).removesuffix('.0')}"
