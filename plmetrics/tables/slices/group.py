"""One group's slices: its rows are split in two, one half is searched, and the other tests what was found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from plmetrics.inference import bounds
from plmetrics.kernels.groups import Array
from plmetrics.tables.slices.conditions import Conditions, conditions
from plmetrics.tables.slices.effects import effects
from plmetrics.tables.slices.judge import Judge, contrast
from plmetrics.tables.slices.search import Slice, Tally, members, search

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CERTAIN = 1e-16
"""The least p-value. Below it, a smaller one tells of a slice's size and not of more certainty."""
_NEARLY_ALL = 0.95


@dataclass(frozen=True, eq=False)
class Search:
    """What is the same for every group."""

    judge: Judge
    depth: int
    min_rows: int
    max_slices: int
    level: float
    seed: int


class _Kept(NamedTuple):
    """A confirmed slice, and the least by which it falls short."""

    columns: set[int]
    inside: list[Array]
    shortfall: float

    def narrows(self, other: _Kept) -> bool:
        return other.columns <= self.columns and bool(other.inside[0][self.inside[0]].mean() >= _NEARLY_ALL)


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

    def confirmed(self, p_adjusted: Sequence[float]) -> list[tuple[Any, ...]]:
        """The table's rows, surest first. Of those beyond doubt, that which is sure to fall shortest is first."""
        judge, kept, rows = self.how.judge, list[_Kept](), []
        tested = zip(self.found, self.tests, p_adjusted, strict=True)
        for found, test, p in sorted(tested, key=lambda one: (float(f"{one[2]:.9g}"), -round(one[1].z, 6))):
            if p >= 1 - self.how.level:
                break
            inside = self._members(found)
            if kept and self._is_copy(inside, [one.inside for one in kept]):
                continue
            values, critical = judge.values(self.rows, inside), float(bounds.critical(self.how.level, test.df))
            own = _Kept({column for column, _ in found}, inside, float(f"{(test.z - critical) * test.se:.6g}"))
            # A narrower form of a surer slice comes after it.
            kept.append(own._replace(shortfall=min(one.shortfall for one in (own, *filter(own.narrows, kept)))))
            delta, half, p = contrast(values), critical * test.se, max(p, _CERTAIN)
            sql = " AND ".join(self.offered[column].sql[i] for column, i in found)
            now, *before = ((int(own.sum()), *values[2 * i : 2 * i + 2].tolist()) for i, own in enumerate(inside))
            row = sql, *now, delta, delta - half, delta + half, p, *(before[0] if before else ())
            rows.append((-kept[-1].shortfall if p == _CERTAIN else np.inf, row))
        return [row for _, row in sorted(rows, key=lambda one: one[0])]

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
