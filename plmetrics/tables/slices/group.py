"""One group's slices: its rows are split in two, one half is searched, and the other tests what was found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from plmetrics.inference import bounds
from plmetrics.kernels.groups import Array
from plmetrics.tables.slices.conditions import Conditions, conditions
from plmetrics.tables.slices.effects import effects
from plmetrics.tables.slices.judge import Judge, contrast
from plmetrics.tables.slices.search import Slice, Tally, members, search

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Search:
    """What is the same for every group."""

    judge: Judge
    depth: int
    min_rows: int
    max_slices: int
    level: float
    seed: int


def _shuffled(inputs: pl.DataFrame, columns: pl.DataFrame, offered: Sequence[Conditions], seed: int) -> tuple[Any, Any]:
    """The inputs and each column's bins, in a random order that does not depend on the order they came in."""
    bins, key = np.empty((len(offered), inputs.height), np.uint8), np.zeros(inputs.height, np.uint64)
    for own, column, one in zip(bins, columns, offered, strict=True):
        own[:] = column.to_frame().select(one.bin).to_series().to_numpy()
        key = (key ^ (key >> np.uint64(29)) ^ own) * _MIXER
    order = inputs.select(pl.arg_sort_by(pl.Series(key), *inputs.columns)).to_series().to_numpy()
    order = np.random.default_rng(seed).permutation(order)
    return inputs[order], bins.take(order, axis=1)


class Group:
    """`sides` are the inputs and searched columns of the rows, and then of any reference."""

    def __init__(self, how: Search, sides: Sequence[tuple[pl.DataFrame, pl.DataFrame]]) -> None:
        self.how = how
        self.offered = [conditions(column, how.min_rows) for column in sides[0][1]]
        self.holds = [one.holds for one in self.offered]
        self.rows, self.bins = zip(*(_shuffled(*side, self.offered, how.seed) for side in sides), strict=True)
        self.held = [rows[rows.height // 2 :] for rows in self.rows]
        self.found = list(islice(self._search(), how.max_slices))
        self.tests = []
        if self.found:
            self.spreads = how.judge.spreads(self.held)
            everyone = [np.ones(rows.height, dtype=bool) for rows in self.held]
            inside = [_second_halves(self._members(one)) for one in self.found]
            self.tests = how.judge.tests(self.held, inside, everyone, self.spreads)

    def _search(self) -> Iterator[Slice]:
        how, tallies = self.how, []
        for rows, bins in zip(self.rows, self.bins, strict=True):
            half = rows.height // 2
            value, effect = effects(how.judge.estimand, rows[:half])
            tallies.append(Tally(self.holds, bins[:, :half], value, effect, how.depth))
        seen = set()
        for found in islice(search(tallies, how.judge.direction, how.min_rows / 2), 2 * how.max_slices):
            sizes = (min(own.sum(), (~own).sum()) for own in self._members(found))
            if found not in seen and min(sizes) >= how.min_rows:
                seen.add(found)
                yield found

    def _members(self, found: Slice) -> list[Array]:
        return [members(found, self.holds, bins) for bins in self.bins]

    def confirmed(self, p_adjusted: Sequence[float]) -> Iterator[tuple[Any, ...]]:
        """The table's rows, surest first."""
        judge, alpha, kept = self.how.judge, 1 - self.how.level, list[list[Array]]()
        tested = zip(self.found, self.tests, p_adjusted, strict=True)
        for found, test, p in sorted(tested, key=lambda one: (float(f"{one[2]:.9g}"), -round(one[1].z, 6))):
            if p >= alpha:
                return
            inside = self._members(found)
            if kept and self._is_copy(inside, kept):
                continue
            kept.append(inside)
            values = judge.values(self.rows, inside)
            delta, half = contrast(values), float(bounds.critical(self.how.level, test.df)) * test.se
            sql = " AND ".join(self.offered[column].sql[i] for column, i in found)
            now, *before = ((int(own.sum()), *values[2 * i : 2 * i + 2].tolist()) for i, own in enumerate(inside))
            yield sql, *now, delta, delta - half, delta + half, p, *(before[0] if before else ())

    def _is_copy(self, inside: list[Array], surer: Sequence[list[Array]]) -> bool:
        """Whether a slice has much the same rows as a surer one, or is no worse than rows in the same surer ones."""
        own = inside[0]
        if any(2 * (own & other[0]).sum() >= (own | other[0]).sum() for other in surer):
            return True
        peers = [np.ones_like(side) for side in inside]
        for other in surer:
            mostly_in = other[0][own & peers[0]].mean() > 0.5
            peers = [side & (within == mostly_in) for side, within in zip(peers, other, strict=True)]
        (test,) = self.how.judge.tests(self.held, [_second_halves(inside)], _second_halves(peers), self.spreads)
        return test.p * len(self.tests) >= 1 - self.how.level


def _second_halves(sides: Sequence[Array]) -> list[Array]:
    return [own[len(own) // 2 :] for own in sides]
