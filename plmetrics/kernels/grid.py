"""A ranking as counts on a grid of scores, which merge in any order and bound every rank metric."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import Ordinal, order, ordinal, sort
from plmetrics.kernels.ranking import ArraySteps

MAX_CELLS = 16_384
"""Per group. Saved states depend on this, on `LANDMARKS` and on `position`."""

WIDE_BOUNDS = 1e-3
"""From this gap between AUC's bounds on, a group's crowded cells are divided."""
_CROWDED = 1 / 1024
_MORE_CELLS = 4096

_HALF = 0x3FE << 52
_BEYOND = 2.0**900

_SMALL = [float(f"{digit}e-{power}") for power in range(3, 8) for digit in (1, 5)]
_ROUND = np.array([*(np.arange(101) / 100), *_SMALL, *(1 - small for small in _SMALL)])
LANDMARKS = np.array(sorted({*_ROUND.tolist(), *_ROUND.astype(np.float32).tolist()}))
"""Clipped, default and partly rounded scores pile up on these, so each has a cell to itself."""


def position(score: Array) -> Array:
    """UInt64 keys in score order. Their top bits are as fine near 1 as a float's own are near 0."""
    inside = score.min() >= 0 and score.max() <= 1
    score = (score if inside else score.clip(-_BEYOND, _BEYOND)) + 0.0
    bits = score.view(np.int64)
    keys = np.maximum(1 - score, 2.0**-54).view(np.int64)
    np.subtract(2 * _HALF, keys, out=keys)
    np.copyto(keys, bits, where=score < 0.5)
    if not inside:
        keys = np.where(score < 0, bits ^ np.iinfo(np.int64).max, np.where(score > 1, bits + (53 << 52), keys))
    keys ^= np.iinfo(np.int64).min
    return keys.view(np.uint64)


def of_rows(groups: Groups, score: Array, signed: Array, *, exact: bool) -> Sequence[Array]:
    """Each group's number of cells, then each cell's `score`, `tied`, `shift`, `positive` and `negative`, ascending.

    A cell holds the scores whose positions agree after dropping `shift` low bits: the fewest that leave
    `MAX_CELLS`, which are then split at the `LANDMARKS`. That depends on the set of scores alone, so any
    order of merging gives the same cells. Only if they may leave wide bounds do the crowded ones drop fewer bits.
    `score` is a cell's lowest, and `tied` says that it has no other. A negative's weight in `signed` is negative.
    """
    if len(groups) == 1 and (np.abs(signed) == 1).all():
        # The label travels in the low bit, so nothing needs fetching afterwards.
        numbers = Ordinal(score)
        sort(keys := numbers.keys(signed > 0))
        positive = (keys & 1).view(np.int64).astype(np.float64)
        score, negative = numbers.values(keys >> 1), 1 - positive
    else:
        rows = order(ordinal(score), groups)
        score, signed = score.take(rows), signed.take(rows)
        positive = np.maximum(signed, 0)
        negative = positive - signed
    points = np.ones(len(score), bool), np.zeros(len(score), np.uint8)
    return _gridded(groups, _Cells(score, *points, positive, negative), exact)


def of_cells(
    groups: Groups, score: Array, tied: Array, shift: Array, positive: Array, negative: Array, *, exact: bool
) -> Sequence[Array]:
    """The same, from the cells of several grids."""
    rows = order(ordinal(score), groups)
    return _gridded(groups, _Cells(score, tied, shift, positive, negative).take(rows), exact)


class _Cells(NamedTuple):
    """Ascending in each group. A row is a tied cell."""

    score: Array
    tied: Array
    shift: Array
    positive: Array
    negative: Array

    def take(self, rows: Array | slice) -> _Cells:
        return _Cells(*(column[rows] for column in self))

    def joined(self, runs: Groups, shift: Array) -> _Cells:
        lowest = self.score.take(runs.starts) + 0.0
        tied = self.score.take(runs.offsets[1:] - 1) == lowest
        if not self.tied.all():
            tied &= runs.sum(~self.tied) == 0
        return _Cells(lowest, tied, shift, runs.sum(self.positive), runs.sum(self.negative))


def _gridded(groups: Groups, given: _Cells, exact: bool) -> Sequence[Array]:
    shift = groups.max(given.shift)
    if exact or not groups.rows:
        runs = groups.runs(given.score)
    else:
        keys = position(given.score)
        for i in np.flatnonzero(groups.lengths > MAX_CELLS):
            shift[i] = max(shift[i], _bits_to_drop(keys[groups.offsets[i] : groups.offsets[i + 1]], MAX_CELLS))
        runs = _split_at_landmarks(groups, given.score, np.flatnonzero(shift)).runs(keys >> groups.each(shift))
    of_group = groups.take(runs.starts)
    cells = given.joined(runs, shift.repeat(of_group.lengths))
    if exact or not shift.any():
        return of_group.lengths, *cells
    lengths, each = [], []
    for (start, end), (first, last) in zip(pairwise(groups.offsets), pairwise(of_group.offsets), strict=True):
        own = Groups(runs.offsets[first : last + 1] - start)
        each.append(_divided(given.take(slice(start, end)), keys[start:end], own, cells.take(slice(first, last))))
        lengths.append(len(each[-1].score))
    return np.array(lengths), *(map(np.concatenate, zip(*each, strict=True)) if each[1:] else each[0])


def _divided(given: _Cells, keys: Array, runs: Groups, cells: _Cells) -> _Cells:
    """One group's `cells`, which are `runs` of the `given` ones, made finer where the weight piles up."""
    while (crowded := _crowded(cells)).any():
        # A given cell with several scores cannot be divided.
        least = runs.max(np.where(given.tied, 0, given.shift))
        crowded &= least < cells.shift
        inside = keys[crowded.repeat(runs.lengths)]
        if not len(inside):
            break
        fewest = np.maximum(least, _bits_to_drop(inside, _MORE_CELLS))
        shift = np.where(crowded, np.minimum(fewest, cells.shift - 1), cells.shift).repeat(runs.lengths)
        runs = runs.runs(keys >> shift)
        cells = given.joined(runs, shift.take(runs.starts))
    return cells


def _crowded(cells: _Cells) -> Array:
    """None if AUC's bounds are close, and would be so with any labels: later rows may bring a pile's positives."""
    weight = cells.positive + cells.negative
    share, positive, negative = (side / side.sum() * ~cells.tied for side in (weight, cells.positive, cells.negative))
    # If one class were all in a cell, the gap would be about that cell's share.
    wide = np.fmax(share.max(initial=0) / 2, (positive * negative).sum()) >= WIDE_BOUNDS
    crowded: Array = wide & (share > _CROWDED)
    return crowded


def _split_at_landmarks(groups: Groups, score: Array, coarse: Array) -> Groups:
    """Only a group with more than `MAX_CELLS` scores is coarse, so there are few to loop over."""
    if not len(coarse):
        return groups
    edges = np.column_stack([LANDMARKS, np.nextafter(LANDMARKS, np.inf)]).ravel()
    spans = zip(groups.offsets[coarse], groups.offsets[coarse + 1], strict=True)
    cuts = [start + score[start:end].searchsorted(edges) for start, end in spans]
    return Groups(np.sort(np.concatenate([groups.offsets, *cuts])))


def _bits_to_drop(keys: Array, most: int) -> int:
    """The fewest that leave `most` cells. Two neighbours stay apart until their highest differing bit is dropped."""
    if len(keys) <= most:
        return 0
    differing = keys[1:] ^ keys[:-1]
    differing.partition(-most)
    return int(differing[-most]).bit_length()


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
