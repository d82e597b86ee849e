"""Any rank formula, one range of scores at a time.

A formula sees the steps only through sums, maxima and sums onwards, and those of the ranges give those of the whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ranking import ArraySteps, steps

Formula = Callable[[ArraySteps], Array]


class Reduction:
    """A sum over all ranges, which are added in order. `ids` are the groups that a range has."""

    def __init__(self, groups: int) -> None:
        self.whole = np.zeros(groups)

    def add(self, number: int, ids: Array, value: Array) -> None:
        self.whole[ids] += value

    def given_to(self, number: int, ids: Array) -> Array:
        found: Array = self.whole[ids]
        return found


class _Maximum(Reduction):
    def add(self, number: int, ids: Array, value: Array) -> None:
        self.whole[ids] = np.maximum(self.whole[ids], value)


class _Later(Reduction):
    """Gives each range the sum over those after it."""

    def __init__(self, groups: int) -> None:
        super().__init__(groups)
        self.through: dict[int, Array] = {}

    def add(self, number: int, ids: Array, value: Array) -> None:
        super().add(number, ids, value)
        # A range's groups come in another order on each visit.
        self.through[number] = self.whole[np.sort(ids)]

    def given_to(self, number: int, ids: Array) -> Array:
        found: Array = self.whole[ids] - self.through[number][np.searchsorted(np.sort(ids), ids)]
        return found


@dataclass
class _Stretch(ArraySteps):
    """Steps that answer a formula's first reductions from `known`, and note those that it asks for after them."""

    known: Sequence[Array] = ()
    asked: list[tuple[type[Reduction], Array]] = field(default_factory=list)
    """The kind of each, and its value on these steps."""
    calls: int = 0
    settled: bool = True
    """False once the formula has fed a reduction that is not yet known back into its steps."""
    running: bool = False
    """Whether a sum onwards is not yet known, which any plain reduction after it may read."""

    def _reduced(self, kind: type[Reduction], per_step: Array) -> Array:
        self.calls += 1
        if self.calls <= len(self.known):
            return self.known[self.calls - 1]
        value = self.groups.max(per_step) if kind is _Maximum else self.groups.sum(per_step)
        self.settled &= kind is _Later or not self.running
        self.running |= kind is _Later
        if self.settled:
            self.asked.append((kind, value))
        return value

    def sum(self, per_step: Array) -> Array:
        return self._reduced(Reduction, per_step)

    def max(self, per_step: Array) -> Array:
        return self._reduced(_Maximum, per_step)

    def onwards(self, per_step: Array) -> Array:
        found: Array = super().onwards(per_step) + self.groups.each(self._reduced(_Later, per_step))
        return found

    def each(self, per_group: Array) -> Array:
        if self.asked and per_group is not self.positives and per_group is not self.negatives:
            self.settled = False
        return super().each(per_group)


def _nothing(totals: Array, known: Sequence[Reduction]) -> _Stretch:
    groups, empty = Groups(np.zeros(len(totals) + 1, np.int64)), np.empty(0)
    return _Stretch(groups, empty, empty, empty, empty, totals[:, 0], totals[:, 1], [one.whole for one in known])


def next_round(formula: Formula, totals: Array, known: Sequence[Reduction]) -> list[Reduction]:
    """The reductions that one more visit to the ranges would fill."""
    with np.errstate(all="ignore"):
        formula(stretch := _nothing(totals, known))
    return [kind(len(totals)) for kind, _ in stretch.asked]


def finished(formula: Formula, totals: Array, known: Sequence[Reduction]) -> Array:
    with np.errstate(all="ignore"):
        return formula(_nothing(totals, known))


def reductions(
    groups: Groups,
    score: Array,
    signed: Array,
    before: Array,
    totals: Array,
    formulas: Sequence[tuple[Formula, Sequence[Array]]],
    *,
    descending: bool,
) -> list[list[Array]]:
    """Each formula's next reductions on one range. A negative row's weight in `signed` has a minus sign.

    `before` and `totals` have a row per group: the positives and negatives in earlier ranges, and in all.
    """
    weight = np.abs(signed)
    curve = steps(groups, score, signed > 0, None if (weight == 1).all() else weight, descending=descending)
    gained, lost = (curve.groups.each(side) for side in before.T)
    moved = curve.tp + gained, curve.fp + lost, curve.tp_before + gained, curve.fp_before + lost
    found = []
    for formula, known in formulas:
        formula(stretch := _Stretch(curve.groups, *moved, totals[:, 0], totals[:, 1], known))
        found.append([value for _, value in stretch.asked])
    return found
