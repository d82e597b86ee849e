"""Running totals of any amounts, with each distinct score as the threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import Ordinal, between_ties, in_order, sort
from plmetrics.kernels.threads import parallel_map


@dataclass
class _Piece:
    """Consecutive rows in score order."""

    groups: Groups
    last: Array | slice
    """The rows that end a tie."""
    thresholds: Array
    amounts: list[Array]


def running_totals(
    groups: Groups, score: Array, *amounts: Array, sides: Sequence[tuple[int, bool]], descending: bool, start: bool
) -> list[Array]:
    """The number of thresholds in each group, the thresholds, and a column of totals for each side.

    A side is the position of an amount, and whether to sum it over the flagged rows or over the others.
    With `start`, each group begins with an infinite threshold that flags nothing.
    """
    parts = _sorted_pieces(groups, score, amounts, descending)
    first = [np.inf if descending else -np.inf]
    if len(parts) == 1:
        (part,) = parts
        cutoffs = groups if isinstance(part.last, slice) else groups.take(part.last)
        columns = [part.thresholds, *(_within(part, *side) for side in sides)]
        if start:
            firsts = first + [0 if flagged else groups.sum(part.amounts[i]) for i, flagged in sides]
            columns = [np.insert(c, cutoffs.offsets[:-1], f) for c, f in zip(columns, firsts, strict=True)]
        return [cutoffs.lengths + start, *columns]
    # One long group: each piece adds its own running sums to those of the pieces before or after it.
    sums = np.transpose(parallel_map(lambda p: [*map(_total, p.amounts)], parts, rows=groups.rows))
    dtypes = [np.dtype(np.float64), *(np.result_type(amounts[i].dtype, np.int64) for i, _ in sides)]
    across = Groups.one(len(parts))
    bases = [across.previous(across.cumsum(sums[i])) if flagged else across.sum_after(sums[i]) for i, flagged in sides]
    ends = (Groups.of_lengths(np.array([len(part.thresholds) for part in parts])).offsets + start).tolist()
    columns = [np.empty(ends[-1], dtype) for dtype in dtypes]
    for column, value in zip(columns, first + [0 if f else sums[i].sum() for i, f in sides], strict=True):
        column[:start] = value

    def write(k: int) -> None:
        columns[0][ends[k] : ends[k + 1]] = parts[k].thresholds
        counted = [_within(parts[k], i, True) if a.dtype == bool else None for i, a in enumerate(amounts)]
        for column, (i, flagged), base in zip(columns[1:], sides, bases, strict=True):
            out, beyond, running = column[ends[k] : ends[k + 1]], base[k].astype(column.dtype), counted[i]
            if running is None or flagged:
                np.add(_within(parts[k], i, flagged) if running is None else running, beyond, out=out)
            else:
                # Counts are exact, so one running sum serves both sides.
                np.subtract(beyond + running[-1], running, out=out)

    parallel_map(write, range(len(parts)), rows=groups.rows)
    return [np.array(ends[-1:]), *columns]


def _total(amount: Array) -> Any:
    return np.count_nonzero(amount) if amount.dtype == bool else amount.sum()


def _within(part: _Piece, amount: int, flagged: bool) -> Array:
    values = part.amounts[amount]
    values = values.astype(np.int64) if values.dtype == bool else values
    return (part.groups.cumsum(values) if flagged else part.groups.sum_after(values))[part.last]


def _sorted_pieces(groups: Groups, score: Array, amounts: Sequence[Array], descending: bool) -> list[_Piece]:
    ordinal, bits = Ordinal(score, descending=descending), len(amounts)

    def gathered(part: Groups, rows: Array, fresh: Array) -> _Piece:
        last = _ends(fresh[1:])
        return _Piece(part, last, _threshold(score.take(rows[last])), [amount.take(rows) for amount in amounts])

    if len(groups) != 1 or any(amount.dtype != bool for amount in amounts) or ordinal.bits + bits > 64:
        return in_order(ordinal.keys(), groups, gathered)
    # Counts fit in the low bits of the keys, so nothing needs fetching from all over memory afterwards.
    keys = ordinal.keys(*amounts)
    sort(keys)

    def decoded(piece: slice) -> _Piece:
        scores = keys[piece] >> bits
        last = _ends(scores[1:] != scores[:-1])
        low = keys[piece].astype(np.min_scalar_type((1 << bits) - 1))
        flags = [(low & (1 << bit)) != 0 for bit in reversed(range(bits))]
        # The keys have been read, so their memory can take the thresholds.
        values = ordinal.values(scores[last])
        thresholds = _threshold(values, out=keys[piece].view(np.float64)[: len(values)])
        return _Piece(Groups.one(len(scores)), last, thresholds, flags)

    return parallel_map(decoded, between_ties(keys, bits), rows=len(keys))


def _ends(differs_from_next: Array) -> Array | slice:
    return slice(None) if differs_from_next.all() else np.flatnonzero(np.append(differs_from_next, True))


def _threshold(scores: Array, out: Array | None = None) -> Array:
    # Adding 0.0 shows the tie of -0.0 and 0.0 as 0.0, whichever came last.
    thresholds: Array = np.add(scores, 0.0, out=out, dtype=np.float64)
    return thresholds
