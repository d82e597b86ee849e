"""Any rank formula, one range of scores at a time.

A formula sees the steps only through sums and maxima, and those of the ranges give those of the whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ranking import ArraySteps, steps

Formula = Callable[[ArraySteps], Array]


@dataclass
class _Stretch(ArraySteps):
    """Steps that answer a formula's first reductions from `known`, and note those that it asks for after them."""

    known: Sequence[Array] = ()
    asked: list[tuple[bool, Array]] = field(default_factory=list)
    """Whether each is a sum, and its value on these steps."""
    calls: int = 0
    settled: bool = True
    """False once the formula has fed a reduction that is not yet known back into its steps."""

    def _reduced(self, is_sum: bool, per_step: Array) -> Array:
        self.calls += 1
        if self.calls <= len(self.known):
            return self.known[self.calls - 1]
        value = self.groups.sum(per_step) if is_sum else self.groups.max(per_step)
        if self.settled:
            self.asked.append((is_sum, value))
        return value

    def sum(self, per_step: Array) -> Array:
        return self._reduced(True, per_step)

    def max(self, per_step: Array) -> Array:
        return self._reduced(False, per_step)

    def each(self, per_group: Array) -> Array:
        if self.asked and per_group is not self.positives and per_group is not self.negatives:
            self.settled = False
        return super().each(per_group)


def _nothing(totals: Array, known: Sequence[Array]) -> _Stretch:
    groups, empty = Groups(np.zeros(len(totals) + 1, np.int64)), np.empty(0)
    return _Stretch(groups, empty, empty, empty, empty, totals[:, 0], totals[:, 1], known)


def next_round(formula: Formula, totals: Array, known: Sequence[Array]) -> list[bool]:
    """For each reduction that one more visit to the ranges would give, whether it is a sum."""
    with np.errstate(all="ignore"):
        formula(stretch := _nothing(totals, known))
    return [is_sum for is_sum, _ in stretch.asked]


def finished(formula: Formula, totals: Array, known: Sequence[Array]) -> Array:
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
    curve = steps(groups, score, signed > 0, np.abs(signed), descending=descending)
    gained, lost = (curve.groups.each(side) for side in before.T)
    moved = curve.tp + gained, curve.fp + lost, curve.tp_before + gained, curve.fp_before + lost
    found = []
    for formula, known in formulas:
        formula(stretch := _Stretch(curve.groups, *moved, totals[:, 0], totals[:, 1], known))
        found.append([value for _, value in stretch.asked])
    return found
