"""Sorting by integer keys, because `np.sort` is vectorised and `np.argsort` is several times slower."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.threads import PARALLEL_ROWS, in_pieces, parallel_map, pieces, thread_count

R = TypeVar("R")

_INFINITY = int(np.float64(np.inf).view(np.uint64))
_PACKED_BITS = _INFINITY.bit_length() - 1
"""Keys of this many bits can be sorted as floats."""


class Ordinal:
    """A map from the given values to whole numbers below 2**63 that sort and tie exactly as they do.

    A float's bits sort as an integer, apart from its sign. -0.0 ties with 0.0.
    """

    def __init__(self, values: Array, *, descending: bool = False) -> None:
        self.descending, self.dtype = descending, values.dtype
        self.whole = values.view(f"i{values.itemsize}") if values.dtype.kind == "f" else values
        self.unused: int | None = None
        """For floats of both signs: the magnitudes around zero that are squeezed out."""
        self.levels: Array | None = None
        """The distinct values, if they span too much to be numbered by their bits."""
        self.low, self.high = _extremes(self.whole, lambda part: (part.min(), part.max()))
        if values.dtype.kind == "f" and self.low < 0:
            self._squeeze()
        if self.high - self.low >= 1 << 63:
            self.levels, self.whole = np.unique(values + 0, return_inverse=True)
            self.unused, self.low, self.high = None, 0, len(self.levels) - 1

    def _squeeze(self) -> None:
        unsigned = self.whole.view(f"u{self.whole.itemsize}")
        size = int(np.iinfo(self.whole.dtype).max)
        # Zero wraps round to the top, which leaves the smallest other magnitude at the bottom.
        unused, most_negative = _extremes(unsigned, lambda part: (((part & size) - 1).min(), part.max()))
        self.unused = min(unused, size)
        self.low, self.high = -max((most_negative & size) - self.unused, 0), max(self.high - self.unused, 0)

    @property
    def bits(self) -> int:
        return (self.high - self.low).bit_length()

    def keys(self, *flags: Array) -> Array:
        """New UInt64 keys, with each Boolean flag in a low bit. The last flag is bit 0."""
        keys = np.empty(len(self.whole), dtype=np.uint64)

        def fill(piece: slice) -> None:
            whole, out = self.whole[piece], keys[piece]
            if self.unused is not None:
                sign = whole >> (8 * whole.itemsize - 1)
                whole = (whole & np.iinfo(whole.dtype).max) - self.unused
                np.maximum(whole, 0, out=whole)
                whole ^= sign
                whole -= sign
            whole = whole.view(np.uint64) if whole.itemsize == 8 else whole.astype(np.int64).view(np.uint64)
            origin = np.uint64((self.high if self.descending else self.low) % 2**64)
            np.subtract(origin if self.descending else whole, whole if self.descending else origin, out=out)
            for flag in flags:
                out <<= 1
                out |= flag[piece]

        in_pieces(fill, len(keys))
        return keys

    def values(self, keys: Array) -> Array:
        """The values that keys without flags stand for."""
        wrapped = self.high % 2**64 - keys if self.descending else keys + self.low % 2**64
        whole: Array = wrapped.view(self.whole.dtype) if self.whole.itemsize == 8 else wrapped.astype(self.whole.dtype)
        if self.levels is not None:
            return self.levels[whole]
        if self.unused is not None:
            sign = whole & np.iinfo(whole.dtype).min
            whole = np.where(whole == 0, 0, (np.abs(whole) + self.unused) | sign)
        return whole.view(self.dtype)


def _extremes(values: Array, of_part: Callable[[Array], tuple[int, int]]) -> tuple[int, int]:
    found = in_pieces(lambda piece: of_part(values[piece]), len(values)) if len(values) else [(0, 0)]
    return min(int(low) for low, _ in found), max(int(high) for _, high in found)


def ordinal(values: Array, *, descending: bool = False) -> Array:
    return Ordinal(values, descending=descending).keys()


def sort(keys: Array) -> None:
    """Sort in place, splitting a long array at its medians so that every core has a part."""
    parts = [keys]
    while len(parts[0]) >= 2 * PARALLEL_ROWS and 2 * len(parts) <= thread_count():
        parallel_map(lambda part: part.partition(len(part) // 2), parts, rows=len(keys))
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    parallel_map(lambda part: _quickest(part).sort(), parts, rows=len(keys))


def _quickest(keys: Array) -> Array:
    """Integers below infinity's bits sort alike as floats, for which processors have a vector minimum and maximum."""
    # The smallest are subnormal, and a library built with fast-math makes its thread read those as 0.
    if keys.dtype == np.uint64 and keys.max(initial=0) < _INFINITY and math.ulp(0.0) > 0:
        return keys.view(np.float64)
    return keys


def between_ties(ordered: Array, low_bits: int) -> Sequence[slice]:
    """Cache-sized pieces of sorted keys, none of which parts two keys that differ only in their low bits."""
    starts = [piece.start for piece in pieces(len(ordered))]
    if len(starts) == 1:
        return [slice(0, len(ordered))]
    cuts = np.unique(np.searchsorted(ordered, ordered[starts] >> low_bits << low_bits)).tolist()
    return [slice(*ends) for ends in pairwise([*cuts, len(ordered)])]


def in_order(keys: Array, groups: Groups, visit: Callable[[Groups, Array, Array], R]) -> list[R]:
    """Sort UInt64 `keys` within each group, and `visit(groups, rows, fresh)`. Ties keep their order.

    `rows` are the row numbers in sorted order, and `fresh` marks each that does not tie with the one
    before. A lone, long group is visited in consecutive pieces; anything else in one.

    Group, key and row number are packed into one integer. Low key bits that do not fit are dropped,
    and the few rows that collide as a result are sorted again on those bits.
    """
    row_bits = max(len(keys) - 1, 0).bit_length()
    group_bits = max(len(groups) - 1, 0).bit_length()
    room = _PACKED_BITS - row_bits - group_bits
    if room < 8 or not len(keys):
        rows = np.lexsort((keys, groups.ids()))
        fresh = np.zeros(len(keys), dtype=bool)
        fresh[groups.runs(keys[rows]).starts] = True
        return [visit(groups, rows, fresh)]
    dropped = max(_extremes(keys, lambda part: (0, part.max()))[1].bit_length() - room, 0)
    packed = np.empty_like(keys)

    def pack(piece: slice) -> None:
        out = np.right_shift(keys[piece], dropped, out=packed[piece])
        out <<= row_bits
        out |= np.arange(piece.start, piece.stop, dtype=np.uint64)

    def unpack(piece: slice) -> R:
        coarse = packed[piece]
        rows = (coarse & ((1 << row_bits) - 1)).view(np.int64)
        coarse >>= row_bits
        fresh = np.ones(len(rows), dtype=bool)
        np.not_equal(coarse[1:], coarse[:-1], out=fresh[1:])
        if dropped and not fresh.all():
            _repair(rows, fresh, keys, dropped)
        return visit(groups if group_bits else Groups.one(len(rows)), rows, fresh)

    in_pieces(pack, len(keys))
    if group_bits:
        packed |= groups.each(np.arange(len(groups), dtype=np.uint64) << (room + row_bits))
    sort(packed)
    return parallel_map(unpack, [slice(None)] if group_bits else between_ties(packed, row_bits), rows=len(keys))


def _repair(rows: Array, fresh: Array, keys: Array, dropped: int) -> None:
    collided = np.flatnonzero(~(fresh & np.append(fresh[1:], True)))
    fine = keys.take(rows[collided]) & ((1 << dropped) - 1)
    starts = fresh[collided]
    if (~starts[1:] & (fine[1:] < fine[:-1])).any():
        again = order(fine, Groups.of_edges(starts))
        rows[collided], fine = rows[collided[again]], fine[again]
    fresh[collided[1:]] = starts[1:] | (fine[1:] != fine[:-1])


def order(keys: Array, groups: Groups) -> Array:
    """The row numbers that sort UInt64 `keys` within each group. Ties keep their order."""
    parts = in_order(keys, groups, lambda _, rows, __: rows)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
