"""Sort and count: the running totals of positives and negatives, in score order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import Ordinal, between_ties, in_order, sort
from plmetrics.kernels.threads import in_pieces, parallel_map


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

    @property
    def gain(self) -> Any:
        """Per step: the positives at this score."""

    def sum(self, per_step: Any) -> Any: ...
    def max(self, per_step: Any) -> Any: ...
    def each(self, per_group: Any) -> Any: ...
    def where(self, condition: Any, then: Any, otherwise: Any) -> Any: ...
    def onwards(self, per_step: Any) -> Any:
        """Per step: the sum over it and the steps after it. It must not be fed its own results."""


@dataclass
class ArraySteps:
    """`Steps` of many groups, as flat arrays."""

    groups: Groups
    tp: Array
    fp: Array
    tp_before: Array
    fp_before: Array
    positives: Array
    negatives: Array

    @property
    def gain(self) -> Array:
        gain: Array = self.tp - self.tp_before
        return gain

    def sum(self, per_step: Array) -> Array:
        return self.groups.sum(per_step)

    def max(self, per_step: Array) -> Array:
        return self.groups.max(per_step)

    def each(self, per_group: Array) -> Array:
        return self.groups.each(per_group)

    def where(self, condition: Array, then: Array, otherwise: Array) -> Array:
        return np.where(condition, then, otherwise)

    def onwards(self, per_step: Array) -> Array:
        onwards: Array = self.groups.sum_after(per_step) + per_step
        return onwards


def near_one(groups: Groups, weight: Array) -> Array:
    """The weights, with extreme ones scaled by a power of two per group so that their products stay in range."""
    exponent = np.frexp(groups.max(weight))[1]
    return np.ldexp(weight, groups.each(-exponent)) if (np.abs(exponent) > 64).any() else weight


def steps(groups: Groups, score: Array, positive: Array, weight: Array | None, *, descending: bool) -> ArraySteps:
    """One step for each distinct score that a positive row has."""
    ordinal = Ordinal(score, descending=descending)
    if weight is None and len(groups) == 1:
        # The label travels in the low bit, so nothing needs fetching from all over memory afterwards.
        keys = ordinal.keys(positive)
        sort(keys)
        return _joined(parallel_map(lambda piece: _counted(keys[piece]), between_ties(keys, 1), rows=len(keys)))
    if weight is None:
        return _joined(in_order(ordinal.keys(), groups, lambda part, rows, fresh: _placed(part, positive[rows], fresh)))
    # One fetch serves both label and weight, since a negative row's weight has a minus sign.
    signed = np.empty(len(score))
    in_pieces(lambda piece: np.multiply(_signs(positive[piece]), weight[piece], out=signed[piece]), len(score))
    return _joined(in_order(ordinal.keys(), groups, lambda part, rows, fresh: _summed(part, signed.take(rows), fresh)))


def _signs(positive: Array) -> Array:
    return 2 * positive.view(np.int8) - 1


def _placed(groups: Groups, positive: Array, fresh: Array) -> ArraySteps:
    """From labels in score order. Without ties, a positive's place tells how many negatives are ahead of it."""
    if not fresh.all():
        return _summed(groups, _signs(positive).astype(np.int64), fresh)
    hits = np.flatnonzero(positive)
    found = groups.take(hits)
    tp_before = np.arange(len(hits), dtype=np.float64) - found.each(found.offsets[:-1])
    fp = hits - found.each(groups.offsets[:-1]) - tp_before
    positives = found.lengths.astype(np.float64)
    return ArraySteps(found, tp_before + 1, fp, tp_before, fp, positives, groups.lengths - positives)


def _counted(keys: Array) -> ArraySteps:
    """From one group's sorted keys. A block of tied scores holds its negatives, then its positives."""
    first = np.flatnonzero((keys.astype(np.uint8) & 1).view(bool))
    hit_keys, positives = keys.take(first), len(first)
    running = np.arange(positives + 1, dtype=np.float64)
    if (hit_keys[1:] == hit_keys[:-1]).any():
        ties = Groups.one(positives).runs(hit_keys).offsets
        first, hit_keys, running = first.take(ties[:-1]), hit_keys.take(ties[:-1]), running.take(ties)
    fp_before = fp = first - running[:-1]
    if len(shared := np.flatnonzero(keys.take(first - 1) == hit_keys - 1)):
        fp_before = fp.copy()
        fp_before[shared] -= first[shared] - np.searchsorted(keys, hit_keys[shared] - 1)
    totals = np.array([[positives], [len(keys) - positives]], dtype=np.float64)
    return ArraySteps(Groups.one(len(fp)), running[1:], fp, running[:-1], fp_before, *totals)


def _summed(groups: Groups, signed: Array, fresh: Array) -> ArraySteps:
    """From signed weights in score order, where `fresh` marks the start of each block of tied scores."""
    hits = np.flatnonzero(signed > 0)
    hit_groups = step_groups = groups.take(hits)
    tp = gained = hit_groups.cumsum(signed.take(hits))
    lost = np.negative(signed)
    lost = groups.cumsum(np.maximum(lost, 0, out=lost))
    if fresh.all():
        fp_before = fp = lost.take(hits)
    else:
        blocks = Groups.of_edges(fresh).offsets
        hits_before = (
            np.searchsorted(hits, blocks) if len(blocks) < len(hits) else np.append(0, np.cumsum(signed > 0))[blocks]
        )
        gaining = np.flatnonzero(np.diff(hits_before))
        step_groups = groups.take(blocks[gaining])
        tp = gained.take(hits_before[gaining + 1] - 1)
        fp, fp_before = lost.take(blocks[gaining + 1] - 1), groups.previous(lost).take(blocks[gaining])
    tp, fp, fp_before = (np.asarray(total, dtype=np.float64) for total in (tp, fp, fp_before))
    # Totals are read off the running sums, so that a curve ends at exactly 1.
    totals = hit_groups.last(gained), groups.last(lost)
    return ArraySteps(step_groups, tp, fp, step_groups.previous(tp), fp_before, *totals)


def _joined(parts: Sequence[ArraySteps]) -> ArraySteps:
    """The steps of one long group, from those of its consecutive pieces."""
    if len(parts) == 1:
        return parts[0]
    gained, lost = np.cumsum([(0, 0), *((part.positives[0], part.negatives[0]) for part in parts)], axis=0).T
    ends = np.cumsum([0, *(len(part.tp) for part in parts)]).tolist()
    # Fresh memory is slow, so a step's `tp_before` is the last one's `tp`, and without ties `fp_before` is `fp`.
    tp, fp = np.zeros(ends[-1] + 1), np.empty(ends[-1])
    fp_before = fp if all(part.fp_before is part.fp for part in parts) else np.empty(ends[-1])

    def write(k: int) -> None:
        part, place = parts[k], slice(ends[k], ends[k + 1])
        np.add(part.tp, gained[k], out=tp[1:][place])
        np.add(part.fp, lost[k], out=fp[place])
        if fp_before is not fp:
            np.add(part.fp_before, lost[k], out=fp_before[place])

    parallel_map(write, range(len(parts)), rows=ends[-1])
    return ArraySteps(Groups.one(ends[-1]), tp[1:], fp, tp[:-1], fp_before, gained[-1:], lost[-1:])
