"""Many classes as two: one-against-the-rest counts, and the rankings that a matrix of class scores holds."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import Literal, TypeAlias

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import order

Scheme: TypeAlias = Literal["ovr", "ovo", "micro"]

# A difference below this share of the total has lost too many digits to keep.
_CANCELLED = 1e-4


def class_counts(
    groups: Groups, actual: Array, predicted: Array, weight: Array | None, *, classes: int, declared: int
) -> tuple[Groups, Array, dict[str, Array]]:
    """The classes of each group in ascending order, with their tp, fp, fn and tn.

    Classes are codes below `classes`. If `declared` is not 0, every group lists exactly the codes
    below it. Otherwise a group lists the codes that it holds.
    """
    base = groups.each(np.arange(len(groups)) * classes)
    actual, predicted = actual + base, predicted + base
    if declared or len(groups) * classes <= 4 * groups.rows:
        slots = np.arange(len(groups) * classes)
    else:
        slots, inverse = np.unique(np.concatenate([actual, predicted]), return_inverse=True)
        actual, predicted = np.split(inverse, 2)
    group, code = np.divmod(slots, max(classes, 1))
    wrong = actual != predicted

    def count(weight: Array | None) -> dict[str, Array]:
        tp, fn = np.bincount(2 * actual + wrong, weight, 2 * len(slots)).reshape(-1, 2).T
        fp = np.bincount(2 * predicted + wrong, weight, 2 * len(slots))[1::2]
        total = groups.lengths if weight is None else groups.sum(weight)
        return {"tp": tp, "fp": fp, "fn": fn, "tn": total[group] - tp - fn - fp}

    counts = rows = count(None)
    if weight is not None:
        counts = count(weight)
        # A subtraction of weights leaves rounding dust where the true count is 0.
        counts["tn"] = np.where(rows["tn"] > 0, counts["tn"], 0)
        lost = np.flatnonzero((rows["tn"] > 0) & (counts["tn"] < _CANCELLED * groups.sum(weight)[group]))
        # A row touches two classes at most, so no more than two of a group hold nearly all its weight.
        while len(lost):
            first = np.unique(group[lost], return_index=True)[1]
            chosen, lost = lost[first], np.delete(lost, first)
            slot = np.full(len(groups), -1)
            slot[group[chosen]] = chosen
            others = (actual != groups.each(slot)) & (predicted != groups.each(slot))
            counts["tn"][chosen] = groups.sum(np.where(others, weight, 0.0))[group[chosen]]
    keep = np.flatnonzero(code < declared if declared else rows["tp"] + rows["fp"] + rows["fn"])
    listed = Groups.of_lengths(np.bincount(group[keep], minlength=len(groups)))
    return listed, code[keep], {name: count[keep].astype(np.float64) for name, count in counts.items()}


def cross_tabulate(
    groups: Groups, first: Array, second: Array, weight: Array | None
) -> tuple[Groups, dict[str, Array]]:
    """Each group's cells that hold any rows, with the totals of their row and column. Labels are 32-bit codes."""
    keys = first.astype(np.uint64) << 32 | second
    rows = order(keys, groups)
    keys = keys.take(rows)
    runs = groups.runs(keys)
    cells = groups.take(runs.offsets[:-1])
    keys = keys.take(runs.offsets[:-1])
    cell = runs.lengths.astype(np.float64) if weight is None else runs.sum(weight.take(rows))

    def margin(code: Array) -> Array:
        by_code = order(code, cells)
        lines = cells.runs(code.take(by_code))
        totals = np.empty(cells.rows)
        totals[by_code] = lines.each(lines.sum(cell.take(by_code)))
        return totals

    return cells, {"cell": cell, "row": margin(keys >> 32), "column": margin(keys & 0xFFFFFFFF)}


def rankings(scheme: Scheme, position: Array, scores: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each ranking: its ascending row numbers, their scores, and which of them are positive.

    `position` is the column of `scores` that belongs to each row's actual class.
    """
    rows, classes = np.arange(len(scores)), range(scores.shape[1])
    if scheme == "micro":
        yield rows.repeat(len(classes)), scores.ravel(), (position[:, None] == np.array(classes)).ravel()
    elif scheme == "ovr":
        for j in classes:
            yield rows, np.ascontiguousarray(scores[:, j]), position == j
    else:
        members = [position == j for j in classes]
        for j, k in permutations(classes, 2):
            pair = np.flatnonzero(members[j] | members[k])
            yield pair, scores[pair, j], members[j][pair]


def chance_in_top(position: Array, scores: Array, k: int) -> Array:
    """The chance that each row's score at `position` is among its k highest, if ties are broken at random."""
    own = np.take_along_axis(scores, position.clip(0, scores.shape[1] - 1)[:, None], axis=1)
    above, tied = np.count_nonzero(scores > own, axis=1), np.count_nonzero(scores == own, axis=1)
    chance: Array = ((k - above) / np.maximum(tied, 1)).clip(0.0, 1.0)
    return chance


def label_counts(
    groups: Groups, rows: list[Array], codes: list[Array], weight: Array | None, *, classes: int, declared: bool
) -> tuple[Groups, Array, dict[str, Array]]:
    """As `class_counts`, for sets: the row and the code of every actual label, and then of every predicted one.

    A row has a code at most once on each side. Codes from `classes` on are left out.
    """
    size, group = max(classes, 1), groups.ids().astype(np.int64)
    actual, predicted = ((row * size + code)[code < classes] for row, code in zip(rows, codes, strict=True))
    found = np.isin(actual, predicted, assume_unique=True)
    cells = {
        "tp": actual[found],
        "fp": predicted[~np.isin(predicted, actual, assume_unique=True)],
        "fn": actual[~found],
    }
    keys = {name: group[pairs // size] * size + pairs % size for name, pairs in cells.items()}
    slots = np.arange(len(groups) * classes) if declared else np.unique(np.concatenate(list(keys.values())))
    owner, code = np.divmod(slots, size)

    def count(weight: Array | None) -> dict[str, Array]:
        counts = {
            name: np.bincount(
                slots.searchsorted(keys[name]), None if weight is None else weight[at // size], len(slots)
            )
            for name, at in cells.items()
        }
        total = groups.lengths if weight is None else groups.sum(weight)
        return counts | {"tn": total[owner] - sum(counts.values())}

    counts = unweighted = count(None)
    if weight is not None:
        counts = count(weight)
        # A subtraction of weights leaves rounding dust where the true count is 0.
        counts["tn"] = np.where(unweighted["tn"] > 0, counts["tn"].clip(0.0), 0.0)
    listed = Groups.of_lengths(np.bincount(owner, minlength=len(groups)))
    return listed, code, {name: count.astype(np.float64) for name, count in counts.items()}
