"""The search: every condition and every pair of them, scored from the sums of the rows' effects in their bins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from plmetrics.core.errors import opt
from plmetrics.core.limits import require_room
from plmetrics.core.registry import Direction, badness
from plmetrics.kernels.groups import Array
from plmetrics.kernels.threads import parallel_map

Slice: TypeAlias = tuple[tuple[int, int], ...]
"""Each of its conditions, as the number of a column and of one of that column's conditions."""

_WORTH_TESTING = 4.0
_SECOND_CONDITION = 10.0
"""What a slice's squared z-score must reach, and how much a second condition must add to it."""


def members(found: Slice, holds: Sequence[Array], bins: Array) -> Array:
    """Which rows are in the slice. `bins` has a row for each column."""
    inside: Array = np.logical_and.reduce([holds[column][i].take(bins[column]) for column, i in found])
    return inside


class Tally:
    """The number of rows, and the sums of their effects and squared effects, in each pair of bins.

    Effects are rounded to whole numbers, so that sums are exact in any order.
    """

    def __init__(self, holds: Sequence[Array], bins: Array, value: float, effect: Array, depth: int) -> None:
        self.holds, self.bins, self.value, self.depth = holds, bins, value, depth
        largest = np.abs(effect).max() or 1.0
        self.unit = largest * (np.sqrt(np.mean((effect / largest) ** 2)) or 1.0) / 1024
        self.effect = np.rint(effect / self.unit)
        self.partners = [range(i, len(holds) if depth > 1 else i + 1) for i in range(len(holds))]
        widths = [one.shape[1] for one in holds]
        pairs = sum(width * sum(widths[own.start : own.stop]) for width, own in zip(widths, self.partners, strict=True))
        require_room("find_slices", {"pairs of bins": pairs, "sums": 5}, f"Use {opt('depth', 1)} or fewer columns")
        self.sums = self._count(bins, [None, self.effect, self.effect**2])

    def _count(self, bins: Array, amounts: Sequence[Array | None]) -> list[Array]:
        widths = [one.shape[1] for one in self.holds]

        def of_column(i: int) -> Array:
            first, blocks = bins[i].astype(np.intp), []
            for j in self.partners[i]:
                cell = first * widths[j] + bins[j]
                sums = [np.bincount(cell, amount, widths[i] * widths[j]) for amount in amounts]
                blocks.append(np.reshape(sums, (-1, widths[i], widths[j])))
            return np.concatenate(blocks, axis=2)

        return list(parallel_map(of_column, range(len(widths)), rows=bins.size))

    def discount(self, found: Slice) -> None:
        """Take the slice's gap out of its rows' effects, which leaves what it does not explain."""
        moved = members(found, self.holds, self.bins)
        step = np.rint(self.effect[~moved].mean() - self.effect[moved].mean())
        if moved.mean() > 0.5:
            # Moving the fewer rows the other way comes to the same.
            moved, step, self.value = ~moved, -step, self.value + step * self.unit
        counted = self._count(self.bins[:, moved], [None, self.effect[moved]])
        for own, (n, total) in zip(self.sums, counted, strict=True):
            own[1] += step * n
            own[2] += step * (2 * total + step * n)
        self.effect[moved] += step

    def gaps(self, column: int, partners: Array, direction: Direction, fewest: float) -> tuple[Array, Array]:
        """How much worse than the rest each slice is, and the variance of that, which is NaN if either is too small.

        There is a row for each condition of `partners`, and a column for each of this column's.
        """
        sums, own = self.sums[column], self.holds[column]
        rows, total, squares = sums[:, :, : own.shape[1]].sum(axis=(1, 2))
        n, inside, own_squares = (partners @ (own @ one).T for one in sums)
        others, usual = rows - n, squares / rows - (total / rows) ** 2
        worse = [badness(self.value / self.unit + mean, direction) for mean in (inside / n, (total - inside) / others)]
        # A third of the slice's own variance makes this close to a likelihood ratio, where a few rows weigh much.
        variance = (2 * usual + own_squares / n) / n + (2 * usual + (squares - own_squares) / others) / others
        return (worse[0] - worse[1]) * self.unit, np.where(np.minimum(n, others) >= fewest, variance / 3, np.nan)


def search(sides: Sequence[Tally], direction: Direction, fewest: float) -> Iterator[Slice]:
    """The most promising slice, then the next once that is allowed for. A second side is the reference."""
    from scipy import sparse

    holds, partners = sides[0].holds, sides[0].partners
    every = sparse.csr_array(sparse.block_diag([sparse.coo_array(one) for one in holds], dtype=np.float64))
    names = [(column, i) for column, own in enumerate(holds) for i in range(len(own))]
    starts, edges = (np.cumsum([0, *(one.shape[axis] for one in holds)]) for axis in (0, 1))
    blocks = [every[starts[own.start] : starts[own.stop], edges[own.start] : edges[own.stop]] for own in partners]
    pairs, unit = sides[0].depth > 1, max(side.unit for side in sides)
    while True:
        best: tuple[float, Slice] = _WORTH_TESTING, ()
        for column, block in enumerate(blocks):
            (gap, variance), *before = (side.gaps(column, block, direction, fewest) for side in sides)
            variance = variance * (sides[0].unit / unit) ** 2
            for usual, more in before:
                gap, variance = gap - usual, variance + more * (sides[1].unit / unit) ** 2
            score = np.nan_to_num(np.maximum(gap / unit, 0) ** 2 / variance, posinf=0.0)
            # A condition paired with itself stands alone.
            alone = np.eye(len(score), score.shape[1], dtype=bool)
            score = np.where(alone, score, score - _SECOND_CONDITION if pairs else 0.0)
            second, first = np.unravel_index(score.argmax(), score.shape)
            if score[second, first] > best[0]:
                best = score[second, first], tuple(sorted({(column, int(first)), names[starts[column] + second]}))
        if not best[1]:
            return
        yield best[1]
        for side in sides:
            side.discount(best[1])
