"""The top of many queries' rankings, with each place's mean over all the orders of tied scores."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import order, ordinal

T = TypeVar("T")


class _once(Generic[T]):
    """A cached property. Python 3.11's holds one lock for all instances, so that threads would take turns."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: object, _: type) -> T:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


def _places(groups: Groups) -> Array:
    """Each row's place in its group, from 0."""
    places: Array = np.arange(groups.rows) - groups.each(groups.offsets[:-1])
    return places


def _is_even(groups: Groups) -> bool:
    """Whether the groups are the rows of a matrix."""
    return bool(groups.rows and (groups.lengths == groups.lengths[0]).all())


def largest(groups: Groups, values: Array, k: int) -> tuple[Groups, Array]:
    """Each group's `k` largest values, descending. Groups of like size are sorted together as a matrix's rows."""
    top = Groups.of_lengths(np.minimum(groups.lengths, k))
    if _is_even(groups):
        return top, np.sort(values.reshape(len(groups), -1))[:, ::-1][:, :k].ravel()
    out, widths = np.empty(top.rows, values.dtype), np.frexp(groups.lengths)[1]
    for width in np.unique(widths[widths > 0]):
        chosen = np.flatnonzero(widths == width)
        columns = np.arange(groups.lengths[chosen].max())
        real = columns < groups.lengths[chosen, None]
        matrix = np.where(real, values.take(groups.offsets[chosen, None] + columns, mode="clip"), values.min())
        matrix.sort()
        kept = real[:, :k]
        out[(top.offsets[chosen, None] + columns[:k])[kept]] = matrix[:, ::-1][:, :k][kept]
    return top, out


class Places:
    """The first places of each query. `rank` counts them from 1."""

    def __init__(self, groups: Groups) -> None:
        self.groups, self.rank = groups, _places(groups) + 1

    def sum(self, values: Array, k: int | None) -> Array:
        """Each query's sum over its first `k` places."""
        return self.groups.sum(values if k is None else np.where(self.rank <= k, values, 0.0))


class Ranking(Places):
    """Queries' items by falling score, down to `depth` and to the end of a tie there.

    `scored` marks the items that were retrieved, unless all were.
    """

    def __init__(self, queries: Groups, relevance: Array, score: Array, scored: Array | None, depth: int | None):
        self._all = queries, relevance
        self._depth = min(depth or queries.rows, queries.rows) or 1
        if scored is not None:
            rows = np.flatnonzero(scored)
            queries, relevance, score = queries.take(rows), relevance[rows], score[rows]
        self.retrieved = queries.lengths
        if self._depth < self.retrieved.max(initial=0):
            top, best = largest(queries, score, self._depth)
            last = best[top.offsets[1:] - 1]
            even = _is_even(queries)
            rows = np.flatnonzero(
                score.reshape(len(last), -1) >= last[:, None] if even else score >= queries.each(last)
            )
            queries, relevance, score = queries.take(rows), relevance[rows], score[rows]
        rows = order(ordinal(score, descending=True), queries)
        super().__init__(queries)
        self.relevance = np.maximum(relevance[rows], 0.0, dtype=np.float64)
        self._ties = queries.runs(score[rows])

    @_once
    def relevant(self) -> Array:
        """How many relevant items each query has, retrieved or not."""
        queries, relevance = self._all
        return queries.sum(relevance > 0)

    @_once
    def ideal(self) -> tuple[Places, Array]:
        """The best ranking of all the items, and its relevance."""
        top, relevance = largest(*self._all, self._depth)
        return Places(top), np.maximum(relevance, 0.0, dtype=np.float64)

    def expected(self, values: Array) -> Array:
        """The mean at each place of a value of its item."""
        if len(self._ties) == len(values):
            return values.astype(np.float64, copy=False)
        return np.repeat(self._ties.sum(values) / self._ties.lengths, self._ties.lengths)

    @_once
    def hit(self) -> Array:
        """The chance that a place holds a relevant item."""
        return self.expected(self.relevance > 0)

    @_once
    def _tie(self) -> tuple[Array, Array, Array]:
        """For each place: its tie's items, the relevant ones among them, and the tie's earlier places."""
        ties = self._ties
        return ties.each(ties.lengths), ties.each(ties.sum(self.relevance > 0)), _places(ties)

    @_once
    def hits_so_far(self) -> Array:
        """Given that a place holds a relevant item, the mean number of them down to it."""
        (size, relevant, earlier), hits = self._tie, self.relevance > 0
        above = self._ties.each((self.groups.cumsum(hits) - hits)[self._ties.starts])
        found: Array = above + 1 + earlier * (relevant - 1) / np.maximum(size - 1, 1)
        return found

    @_once
    def surely_hit(self) -> Array:
        """Whether a place's tie has had a relevant item by then, in whatever order."""
        size, relevant, earlier = self._tie
        sure: Array = relevant >= size - earlier
        return sure

    @_once
    def first_hit(self) -> Array:
        """The chance that a place holds the first relevant item."""
        size, relevant, earlier = self._tie
        if_none_yet = np.minimum(relevant / (size - earlier), 1.0)
        chance: Array = if_none_yet * np.exp(self.groups.previous(self.groups.cumsum(np.log1p(-if_none_yet))))
        return chance
