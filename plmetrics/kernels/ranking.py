"""Sort and count: the running totals of positives and negatives, in score order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from plmetrics.kernels.ordering import order, ordinal, sort
from plmetrics.kernels.segments import Array, Segments


class Steps(Protocol):
    """The steps of a ROC curve, from the most positive score down. Rank formulas are written on this.

    Values are NumPy arrays or Polars expressions, so one formula serves both routes. Steps that gain
    no positives may be absent, and a formula must not depend on them, nor on the scale of the weights.
    """

    tp: Any
    """Per step: the positives at this score or beyond it."""
    fp: Any
    tp_before: Any
    """Per step: the positives strictly beyond this score."""
    fp_before: Any
    positives: Any
    """Per group."""
    negatives: Any

    def sum(self, per_step: Any) -> Any: ...
    def max(self, per_step: Any) -> Any: ...
    def each(self, per_group: Any) -> Any: ...
    def where(self, condition: Any, then: Any, otherwise: Any) -> Any: ...


@dataclass
class ArraySteps:
    """`Steps` of many groups, as flat arrays."""

    groups: Segments
    tp: Array
    fp: Array
    tp_before: Array
    fp_before: Array
    positives: Array
    negatives: Array

    def sum(self, per_step: Array) -> Array:
        return self.groups.sum(per_step)

    def max(self, per_step: Array) -> Array:
        return self.groups.max(per_step)

    def each(self, per_group: Array) -> Array:
        return self.groups.each(per_group)

    def where(self, condition: Array, then: Array, otherwise: Array) -> Array:
        return np.where(condition, then, otherwise)


def near_one(groups: Segments, weight: Array) -> Array:
    """The weights, with extreme ones scaled by a power of two per group so that their products stay in range."""
    exponent = np.frexp(groups.max(weight))[1]
    return np.ldexp(weight, groups.each(-exponent)) if (np.abs(exponent) > 64).any() else weight


def steps(groups: Segments, score: Array, positive: Array, weight: Array | None, *, descending: bool) -> ArraySteps:
    """One step for each distinct score that a positive row has."""
    keys = ordinal(score, descending=descending)
    # With the label in the low bit, a block of tied scores sorts as its negatives, then its positives.
    keys <<= 1
    keys |= positive
    if weight is None and len(groups) == 1:
        sort(keys)
    else:
        rows = order(keys, groups)
        keys = keys.take(rows)
        weight = None if weight is None else weight.take(rows)
    label = np.bitwise_and(keys, 1, dtype=np.uint8, casting="unsafe").view(bool)
    hits = np.flatnonzero(label)
    hit_groups = groups.take(hits)
    hit_keys = keys.take(hits)
    ties = hit_groups.runs(hit_keys)
    step_groups = hit_groups.take(ties.offsets[:-1])
    tied = len(ties) < len(hits)
    first = hits.take(ties.offsets[:-1]) if tied else hits
    begin = _block_starts(groups, keys, first, hit_keys.take(ties.offsets[:-1]) if tied else hit_keys)
    if weight is None:
        tp = (ties.offsets[1:] - step_groups.each(hit_groups.offsets[:-1])).astype(np.float64)
        tp_before = step_groups.previous(tp)
        fp = first - tp_before
        fp -= step_groups.each(groups.offsets[:-1])
        fp_before = fp if begin is first else fp - (first - begin)
        positives = hit_groups.lengths.astype(np.float64)
        return ArraySteps(step_groups, tp, fp, tp_before, fp_before, positives, groups.lengths - positives)
    gained = hit_groups.cumsum(weight.take(hits))
    lost = groups.cumsum(np.where(label, 0.0, weight))
    tp = gained.take(ties.offsets[1:] - 1)
    fp = lost.take(first)
    fp_before = fp if begin is first else groups.previous(lost).take(begin)
    return ArraySteps(
        step_groups,
        tp,
        fp,
        step_groups.previous(tp),
        fp_before,
        _last(hit_groups, gained),
        _last(groups, lost),
    )


def _block_starts(groups: Segments, keys: Array, first: Array, first_keys: Array) -> Array:
    """Where each step's tied scores begin: at its first positive, unless negatives share the score."""
    shared = np.flatnonzero(keys.take(first - 1) == first_keys - 1)
    if not len(shared):
        return first
    begin = first.copy()
    if len(groups) == 1:
        begin[shared] = np.searchsorted(keys, first_keys[shared] - 1)
    else:
        blocks = groups.runs(keys >> 1).offsets
        begin[shared] = blocks[np.searchsorted(blocks, first[shared], side="right") - 1]
    return begin


def _last(groups: Segments, running: Array) -> Array:
    """Totals read off the running sums, so that a curve ends at exactly 1."""
    totals = np.zeros(len(groups))
    filled = groups.lengths > 0
    totals[filled] = running[groups.offsets[1:][filled] - 1]
    return totals


def running_totals(
    groups: Segments, score: Array, *amounts: Array, flagged: Sequence[bool], descending: bool, start: bool
) -> list[Array]:
    """With each distinct score as the threshold, the sum of each amount on its side of it.

    Returns the number of thresholds in each group, the thresholds, and one array per amount. With
    `start`, each group begins with an infinite threshold that flags nothing.
    """
    rows = order(ordinal(score, descending=descending), groups)
    score = score.take(rows)
    ties = groups.runs(score)
    cutoffs = groups.take(ties.offsets[:-1])
    last = ties.offsets[1:] - 1 if len(ties) < len(score) else slice(None)
    # Adding 0.0 shows the tie of -0.0 and 0.0 as 0.0, whichever came last.
    columns = [np.add(score[last], 0.0, dtype=np.float64)]
    firsts: list[Any] = [np.inf if descending else -np.inf]
    for amount, side in zip(amounts, flagged, strict=True):
        ordered = amount.take(rows)
        ordered = ordered.astype(np.int64) if ordered.dtype == bool else ordered
        columns.append((groups.cumsum(ordered) if side else groups.sum_after(ordered))[last])
        firsts.append(groups.sum(ordered) if start and not side else 0)
    if start:
        columns = [np.insert(c, cutoffs.offsets[:-1], first) for c, first in zip(columns, firsts, strict=True)]
    return [cutoffs.lengths + start, *columns]
