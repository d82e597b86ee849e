"""Bringing each group's rows together, without hashing their keys."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from plmetrics.kernels.groups import Array
from plmetrics.kernels.ordering import sort
from plmetrics.kernels.threads import PARALLEL_ROWS, in_pieces

FEW_GROUPS = 1 << 12
"""Up to here, a piece that fits the cache has many rows of each group."""


def narrowest(count: int) -> np.dtype[Any]:
    """The dtype for codes below `count`. NumPy sorts the narrowest ones by counting."""
    return np.min_scalar_type(count - 1)


class Chunks:
    """A column that is read in slices, so that its chunks need not be joined first."""

    def __init__(self, chunks: Sequence[Array]) -> None:
        self.chunks, self.dtype = chunks, chunks[0].dtype
        self.starts = list(accumulate(map(len, chunks), initial=0))

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, rows: slice) -> Array:
        touched = range(bisect_right(self.starts, rows.start) - 1, bisect_left(self.starts, rows.stop))
        parts = [self.chunks[k][max(rows.start - self.starts[k], 0) : rows.stop - self.starts[k]] for k in touched]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, self.dtype), *parts])


@dataclass(frozen=True, eq=False)
class Codes:
    """For each row, a number below `count` that tells its group. Some numbers may have no rows."""

    values: Array
    count: int

    @classmethod
    def of_integers(cls, keys: Chunks) -> Codes | None:
        """For keys that take few steps of one size, as ids and time slices do. They need no hashing."""
        rows, low_bytes = len(keys), np.empty(len(keys), np.uint8)

        def glance(piece: slice) -> tuple[int, int]:
            low_bytes[piece] = part = keys[piece]
            return int(part.min()), int(part.max())

        lows, highs = zip(*in_pieces(glance, rows), strict=True)
        low, high = min(lows), max(highs)
        if low >= 0 and high < 256:
            return cls(low_bytes, high + 1)

        def above_low(part: Array) -> Array:
            # The difference may wrap, and is right again once it is read without a sign.
            distance: Array = (part - low).view(f"u{part.itemsize}")
            return distance

        some = above_low(np.concatenate([chunk[::64] for chunk in keys.chunks]))
        step = int(np.gcd.reduce(some, initial=high - low)) or 1
        if (count := (high - low) // step + 1) > max(rows // 4, FEW_GROUPS):
            return None
        values = np.empty(rows, narrowest(count))

        def fill(piece: slice) -> bool:
            distance = above_low(keys[piece])
            values[piece] = steps = distance if step == 1 else distance // step
            return step == 1 or bool((steps * step == distance).all())

        return cls(values, count) if all(in_pieces(fill, rows)) else None

    def split(self, other: Codes) -> Codes:
        """A code for each pair of codes."""
        count = self.count * other.count
        values = np.multiply(self.values, other.count, dtype=narrowest(count + 1), casting="unsafe")
        return Codes(np.add(values, other.values, out=values, casting="unsafe"), count)

    def by_flag(self, flag: Array) -> Codes:
        """Two codes for each of these. Counting those counts these as well."""
        fine = self.split(Codes(flag.view(np.uint8), 2))
        vars(self)["sizes"] = fine.sizes.reshape(-1, 2).sum(axis=1)
        return fine

    @cached_property
    def _in_pieces(self) -> Array:
        """How often each code occurs in each piece of the rows."""
        return np.array(in_pieces(lambda part: np.bincount(self.values[part], minlength=self.count), len(self.values)))

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.values, minlength=self.count) if self.count > FEW_GROUPS else self._in_pieces.sum(0)

    def a_row_of_each(self, occurs: Array) -> Array:
        """A row number for each code that `occurs`."""
        rows, start = np.full(self.count, -1), 0
        while (rows[occurs] < 0).any():
            stop = min(2 * start + PARALLEL_ROWS, len(self.values))
            rows[self.values[start:stop]] = np.arange(start, stop)
            start = stop
        found: Array = rows[occurs]
        return found

    def in_order(self, columns: Sequence[Chunks]) -> list[Array]:
        """Each column in the order of the codes. Rows with the same code keep their order.

        Fetching one group after another would miss the cache at every row, so each piece of the rows is read
        once, and dealt out to its groups.
        """
        total = len(self.values)
        if self.count > FEW_GROUPS:
            rows = self._sorting_rows()
            return [_taken(column[0:total], rows) for column in columns]
        found, sizes = [np.empty(total, column.dtype) for column in columns], self._in_pieces
        # From a row's place in its sorted piece to its place in the result.
        shifts = self.sizes.cumsum() - self.sizes + sizes.cumsum(axis=0) - sizes.cumsum(axis=1)
        counting = np.arange(PARALLEL_ROWS)

        def deal(piece: slice) -> None:
            rows, k = self.values[piece].argsort(kind="stable"), piece.start // PARALLEL_ROWS
            places = shifts[k].repeat(sizes[k])
            places += counting[: len(rows)]
            for column, out in zip(columns, found, strict=True):
                out[places] = column[piece].take(rows, mode="wrap")

        in_pieces(deal, total)
        return found

    def _sorting_rows(self) -> Array:
        """`ordering.order` gives the same, but holds four such arrays."""
        bits, packed = len(self.values).bit_length(), self.values.astype(np.uint64)

        def pack(piece: slice) -> None:
            packed[piece] = packed[piece] << bits | np.arange(piece.start, piece.stop, dtype=np.uint64)

        in_pieces(pack, len(packed))
        sort(packed)
        packed &= (1 << bits) - 1
        return packed.view(np.int64)


def _taken(values: Array, rows: Array) -> Array:
    out = np.empty_like(values)
    in_pieces(lambda piece: values.take(rows[piece], out=out[piece], mode="wrap"), len(rows))
    return out
