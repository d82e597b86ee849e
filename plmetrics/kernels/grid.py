"""A ranking as counts on a grid of scores, which merge in any order and bound every rank metric."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import order, ordinal
from plmetrics.kernels.ranking import ArraySteps

MAX_CELLS = 16_384
"""Per group. Saved states depend on this, on `LANDMARKS` and on `position`."""

_HALF = 0x3FE << 52
_BEYOND = 2.0**900

_SMALL = [float(f"{digit}e-{power}") for power in range(3, 8) for digit in (1, 5)]
_ROUND = np.array([*(np.arange(101) / 100), *_SMALL, *(1 - small for small in _SMALL)])
LANDMARKS = np.unique([_ROUND, _ROUND.astype(np.float32)])
"""Clipped, default and partly rounded scores pile up on these, so each has a cell to itself."""


def position(score: Array) -> Array:
    """UInt64 keys in score order. Their top bits are as fine near 1 as a float's own are near 0."""
    inside = score.min() >= 0 and score.max() <= 1
    score = (score if inside else score.clip(-_BEYOND, _BEYOND)) + 0.0
    bits = score.view(np.int64)
    mirrored = 2 * _HALF - np.maximum(1 - score, 2.0**-54).view(np.int64)
    keys = np.where(score < 0.5, bits, mirrored)
    if not inside:
        keys = np.where(score < 0, bits ^ np.iinfo(np.int64).max, np.where(score > 1, bits + (53 << 52), keys))
    return keys.view(np.uint64) ^ np.uint64(1 << 63)


def of_rows(groups: Groups, score: Array, signed: Array, *, exact: bool) -> Sequence[Array]:
    """Each group's number of cells, then each cell's `score`, `tied`, `shift`, `positive` and `negative`, ascending.

    A cell holds the scores whose positions agree after dropping `shift` low bits: the fewest that leave
    `MAX_CELLS`, which are then split at the `LANDMARKS`. That depends on the set of scores alone, so any
    order of merging gives the same cells.
    `score` is a cell's lowest, and `tied` says that it has no other. A negative's weight in `signed` is negative.
    """
    rows = order(ordinal(score), groups)
    signed = signed.take(rows)
    cells, found = _cells(groups, score.take(rows), np.zeros(len(groups), np.uint8), exact)
    positive = np.maximum(signed, 0)
    return *found, cells.sum(positive), cells.sum(positive - signed)


def of_cells(
    groups: Groups, score: Array, tied: Array, shift: Array, positive: Array, negative: Array, *, exact: bool
) -> Sequence[Array]:
    """The same, from the cells of several grids."""
    rows = order(ordinal(score), groups)
    cells, (lengths, lowest, alone, shift) = _cells(groups, score.take(rows), groups.max(shift), exact)
    alone &= np.logical_and.reduceat(tied.take(rows), cells.starts)
    return lengths, lowest, alone, shift, cells.sum(positive.take(rows)), cells.sum(negative.take(rows))


def _cells(groups: Groups, score: Array, shift: Array, exact: bool) -> tuple[Groups, list[Array]]:
    """Of scores that ascend in each group, with at least `shift` bits dropped."""
    if exact or not len(score):
        cells = groups.runs(score)
    else:
        keys = position(score)
        if (groups.lengths > MAX_CELLS).any():
            shift = np.maximum(shift, _bits_to_drop(groups, keys))
        keys >>= groups.each(shift)
        cells = _split_at_landmarks(groups, score, np.flatnonzero(shift)).runs(keys)
    lowest, lengths = score.take(cells.starts) + 0.0, groups.take(cells.starts).lengths
    return cells, [lengths, lowest, score.take(cells.offsets[1:] - 1) == lowest, shift.repeat(lengths)]


def _split_at_landmarks(groups: Groups, score: Array, coarse: Array) -> Groups:
    """Only a group with more than `MAX_CELLS` scores is coarse, so there are few to loop over."""
    if not len(coarse):
        return groups
    edges = np.column_stack([LANDMARKS, np.nextafter(LANDMARKS, np.inf)]).ravel()
    spans = zip(groups.offsets[coarse], groups.offsets[coarse + 1], strict=True)
    cuts = [start + score[start:end].searchsorted(edges) for start, end in spans]
    return Groups(np.sort(np.concatenate([groups.offsets, *cuts])))


def _bits_to_drop(groups: Groups, keys: Array) -> Array:
    """Two neighbours stay apart until their highest differing bit is dropped."""
    differing = np.bitwise_xor(keys, groups.previous(keys))
    differing[groups.starts] = 0
    # Without the bit after the highest, the conversion to a float cannot round up to the next power of two.
    differing &= ~(differing >> np.uint64(1))
    length = np.frexp(differing.astype(np.float64))[1]
    counts = np.bincount(groups.each(np.arange(len(groups)) * 65) + length, minlength=65 * len(groups)).reshape(-1, 65)
    cells = 1 + groups.lengths[:, None] - counts.cumsum(axis=1)
    fewest: Array = (cells > MAX_CELLS).sum(axis=1).astype(np.uint8)
    return fewest


@dataclass
class _Corner(ArraySteps):
    """Steps that gain a cell's positives while standing at one corner of its box in the ROC plane."""

    gained: Array

    @property
    def gain(self) -> Array:
        return self.gained


def bounded(
    groups: Groups, tied: Array, positive: Array, negative: Array, formulas: Sequence[Callable[[ArraySteps], Array]]
) -> Sequence[Array]:
    """Each formula's estimate, least and greatest value, from cells in order from the most positive score.

    The estimate takes each cell as a tie. Within a cell that is none, the curve may take any path through
    a box. An area is extreme on a path along the box's sides, and a precision at one of its corners.
    """
    exponent = groups.each(np.frexp(groups.max(np.maximum(positive, negative)))[1])
    # Counts stay as they are, since DeLong's variance reads them.
    positive, negative = (
        np.ldexp(side, np.where(np.abs(exponent) > 64, -exponent, 0)) for side in (positive, negative)
    )
    tp, fp = groups.cumsum(positive), groups.cumsum(negative)
    even = ArraySteps(groups, tp, fp, groups.previous(tp), groups.previous(fp), groups.max(tp), groups.max(fp))
    paths = [even]
    if not tied.all():
        first = replace(even, fp=np.where(tied, fp, even.fp_before))
        last = replace(even, fp_before=np.where(tied, even.fp_before, fp))
        # Before any row, precision is that of the first sliver of a positive.
        start = np.where(tied, tp, np.maximum(even.tp_before, 1e-200 * positive))
        top = _Corner(**{**vars(first), "tp_before": np.where(tied, even.tp_before, tp)}, gained=even.gain)
        bottom = _Corner(**{**vars(last), "tp": start}, gained=even.gain)
        paths += [_gaining(path) for path in (first, last, top, bottom)]
    found = [np.array([formula(path) for path in paths]) for formula in formulas]
    return [end for values in found for end in (values[0], values.min(axis=0), values.max(axis=0))]


def _gaining(path: ArraySteps) -> ArraySteps:
    """Without the steps that gain no positives, where a corner may be 0/0."""
    rows = np.flatnonzero(path.gain > 0)
    tp, fp, tp_before, fp_before = (column.take(rows) for column in (path.tp, path.fp, path.tp_before, path.fp_before))
    groups = path.groups.take(rows)
    return _Corner(groups, tp, fp, tp_before, fp_before, path.positives, path.negatives, path.gain.take(rows))
