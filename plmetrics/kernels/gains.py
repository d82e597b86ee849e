"""Where the edges of equal shares of the rows fall, in score order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plmetrics.kernels.choosing import resolution
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ranking import ArraySteps
from plmetrics.kernels.running import running_totals


def at_edges(groups: Groups, score: Array, tp: Array, fp: Array, *, shares: Array, descending: bool) -> list[Array]:
    """Six arrays with a row per group and a column per bin. `tp` and `fp` are what each row adds.

    They are the bin's first and last score, then the running positives and negatives before the tied
    scores that the bin ends in, and after them.
    """
    lengths, scores, found, missed = running_totals(
        groups, score, tp, fp, sides=[(0, True), (1, True)], descending=descending, start=True
    )
    steps = Groups.of_lengths(lengths)
    total = found + missed
    start, end = steps.offsets[:-1, None], steps.offsets[1:, None] - 1
    edges = total[end] * shares
    # An edge that rounding moves just past a row must not bring the next row's score into the bin.
    slack = edges * resolution(groups.lengths * (tp.dtype.kind == "f"))[:, None]
    cut, last, following = (_search(total, start, end, edge) for edge in (edges, edges - slack, edges + slack))
    cut[:, -1:] = last[:, -1:] = end
    first = np.hstack([np.minimum(start + 1, end), following[:, :-1]])
    before = np.maximum(cut - 1, start)
    bounds = [np.where(start < end, scores[rows], np.nan) for rows in (first, last)]
    return [*bounds, *(running[rows].astype(np.float64) for rows in (before, cut) for running in (found, missed))]


def _search(running: Array, low: Array, high: Array, targets: Array) -> Array:
    """The first row from `low` to `high` that reaches each target, or else `high`."""
    low, high = (np.broadcast_to(bound, targets.shape).copy() for bound in (low, high))
    while (low < high).any():
        middle = (low + high) >> 1
        short = running[middle] < targets
        low, high = np.where(short, np.minimum(middle + 1, high), low), np.where(short, high, middle)
    return low


def two_steps(running: Sequence[Array], positives: Array, negatives: Array) -> ArraySteps:
    """Each group's curve as one edge sees it: all that lies above the edge's tie, then that tie."""
    tp_before, fp_before, tp, fp = running
    zero = np.zeros(len(tp))
    pairs = (tp_before, tp), (fp_before, fp), (zero, tp_before), (zero, fp_before)
    up, across, up_before, across_before = (np.column_stack(pair).ravel() for pair in pairs)
    groups = Groups(2 * np.arange(len(tp) + 1))
    return ArraySteps(groups, up, across, up_before, across_before, positives, negatives)
