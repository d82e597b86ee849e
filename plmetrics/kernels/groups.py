"""Many groups laid end to end in one array, and the per-group operations on them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A batch of small groups fits the processor's cache; a larger group is a batch of its own.
BATCH_ROWS = 1 << 15
LONE_ROWS = 1 << 12


@dataclass(frozen=True)
class Groups:
    """Group `i` holds rows `offsets[i]` to `offsets[i + 1]`. Groups may be empty."""

    offsets: Array

    @classmethod
    def of_lengths(cls, lengths: Array) -> Groups:
        offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
        np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
        return cls(offsets)

    @classmethod
    def of_edges(cls, fresh: Array) -> Groups:
        """A group starts at each row that is marked."""
        return cls(np.flatnonzero(np.append(fresh, True)))

    @classmethod
    def one(cls, rows: int) -> Groups:
        return cls(np.array([0, rows]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def starts(self) -> Array:
        """The first row of each group that has one."""
        starts: Array = self.offsets[:-1][self.lengths > 0]
        return starts

    def ids(self) -> Array:
        """Each row's group number."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def each(self, per_group: Array) -> Array:
        """A value per group, in a form that broadcasts against the rows."""
        return per_group if len(self) == 1 else np.repeat(per_group, self.lengths)

    def take(self, rows: Array) -> Groups:
        """The groups that remain of the ascending row numbers `rows`."""
        return Groups(np.searchsorted(rows, self.offsets))

    def sum(self, values: Array) -> Array:
        return self._reduce(np.add, values.astype(np.int64) if values.dtype == bool else values)

    def max(self, values: Array) -> Array:
        """The largest value of each group, or 0 for an empty one."""
        return self._reduce(np.maximum, values)

    def last(self, values: Array, empty: float = 0.0) -> Array:
        """The last value of each group as a float, or `empty` if it has none."""
        out, filled = np.full(len(self), empty), self.lengths > 0
        out[filled] = values[self.offsets[1:][filled] - 1]
        return out

    def _reduce(self, operation: np.ufunc, values: Array) -> Array:
        out = np.zeros(len(self), dtype=values.dtype)
        if self.rows:
            out[self.lengths > 0] = operation.reduceat(values, self.starts)
        return out

    def cumsum(self, values: Array) -> Array:
        """Running sums that restart in each group."""
        if len(self) == 1:
            return np.cumsum(values)
        if values.dtype.kind != "f":
            running = np.cumsum(values)
            shifted: Array = running - self.each(np.append(0, running)[self.offsets[:-1]])
            return shifted
        # Subtracting from one running sum would let a heavy group round away the next, light one.
        out = np.empty_like(values)
        widths = np.frexp(self.lengths)[1]
        for width in np.unique(widths[self.lengths > 0]):
            chosen = widths == width
            lengths = self.lengths[chosen]
            columns = np.arange(lengths.max())
            rows = self.offsets[:-1][chosen, None] + columns
            real = columns < lengths[:, None]
            out[rows[real]] = np.cumsum(values.take(rows, mode="clip"), axis=1)[real]
        return out

    def sum_after(self, values: Array) -> Array:
        """For each row, the sum of the rows after it in its group."""
        if values.dtype.kind != "f":
            remaining: Array = self.each(self.sum(values)) - self.cumsum(values)
            return remaining
        mirrored = Groups(self.rows - self.offsets[::-1])
        return mirrored.previous(mirrored.cumsum(values[::-1]))[::-1]

    def previous(self, values: Array) -> Array:
        """Each row's predecessor in its group, or 0."""
        out = np.empty_like(values)
        out[1:] = values[:-1]
        out[self.starts] = 0
        return out

    def runs(self, ordered: Array) -> Groups:
        """The stretches of equal values, none of which crosses from one group to the next."""
        edge = np.ones(self.rows + 1, dtype=bool)
        np.not_equal(ordered[1:], ordered[:-1], out=edge[1:-1])
        edge[self.offsets] = True
        return Groups(np.flatnonzero(edge))

    def batches(self, size: int | None = None) -> Iterator[tuple[slice, Groups]]:
        """Consecutive groups in cache-sized batches: the rows of each, and its own groups."""
        if self.rows <= LONE_ROWS or len(self) == 1:
            yield slice(0, self.rows), self
            return
        lone = np.flatnonzero(self.lengths >= LONE_ROWS)
        even = np.searchsorted(self.offsets, np.arange(0, self.rows, size or BATCH_ROWS))
        cuts = np.unique(np.concatenate([lone, lone + 1, even, [len(self)]])).tolist()
        for first, last in pairwise(cuts):
            offsets = self.offsets[first : last + 1]
            yield slice(int(offsets[0]), int(offsets[-1])), Groups(offsets - offsets[0])
