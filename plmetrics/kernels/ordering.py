"""Sorting by integer keys, because `np.sort` is vectorised and `np.argsort` is several times slower."""

from __future__ import annotations

import numpy as np

from plmetrics.kernels.segments import Array, Segments
from plmetrics.kernels.threads import PARALLEL_ROWS, parallel_map, thread_count


def ordinal(values: Array, *, descending: bool = False) -> Array:
    """New UInt64 keys below 2**63 that sort and tie exactly as `values` do. -0.0 ties with 0.0."""
    if not len(values):
        return np.empty(0, dtype=np.uint64)
    whole = values.view(f"i{values.itemsize}") if values.dtype.kind == "f" else values
    low = whole.min()
    if values.dtype.kind == "f" and low < 0:
        whole = _signed_magnitudes(whole)
        low = whole.min()
    high = whole.max()
    if int(high) - int(low) >= 1 << 63:
        return ordinal(np.unique(whole, return_inverse=True)[1], descending=descending)
    left, right = (high, whole) if descending else (whole, low)
    keys: Array = np.subtract(left, right, dtype=np.uint64, casting="unsafe")
    return keys


def _signed_magnitudes(bits: Array) -> Array:
    """Floats of both signs as integers, with the unused exponents around zero squeezed out."""
    size: Array = bits & np.iinfo(bits.dtype).max
    size -= 1
    unused = size.view(f"u{size.itemsize}").min()
    size -= min(int(unused), np.iinfo(bits.dtype).max) - 1
    np.maximum(size, 0, out=size)
    sign = bits >> (8 * bits.itemsize - 1)
    size ^= sign
    size -= sign
    return size


def sort(keys: Array) -> None:
    """Sort in place, splitting a long array at its medians so that every core has a part."""
    parts = [keys]
    while 2 * len(parts) <= thread_count() and len(parts[0]) >= 2 * PARALLEL_ROWS:
        parallel_map(lambda part: part.partition(len(part) // 2), parts, rows=len(keys))
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    parallel_map(lambda part: part.sort(), parts, rows=len(keys))


def order(keys: Array, groups: Segments) -> Array:
    """The row numbers that sort UInt64 `keys` within each group. Ties keep their order.

    Group, key and row number are packed into one integer. Low key bits that do not fit are dropped,
    and the few rows that collide as a result are sorted again on those bits.
    """
    if not len(keys):
        return np.empty(0, dtype=np.int64)
    row_bits = (len(keys) - 1).bit_length()
    group_bits = (len(groups) - 1).bit_length()
    room = 64 - row_bits - group_bits
    if room < 8:
        return np.lexsort((keys, groups.ids()))
    dropped = max(int(keys.max()).bit_length() - room, 0)
    packed = keys >> dropped
    packed <<= row_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    if group_bits:
        packed |= groups.each(np.arange(len(groups), dtype=np.uint64) << (64 - group_bits))
    sort(packed)
    rows: Array = (packed & ((1 << row_bits) - 1)).view(np.int64)
    if dropped:
        packed >>= row_bits
        _repair(rows, packed, keys, dropped)
    return rows


def _repair(rows: Array, coarse: Array, keys: Array, dropped: int) -> None:
    same = coarse[1:] == coarse[:-1]
    if not same.any():
        return
    collided = np.flatnonzero(np.append(same, False) | np.append(False, same))
    fine = keys[rows[collided]] & ((1 << dropped) - 1)
    if (same[collided[:-1]] & (fine[1:] < fine[:-1])).any():
        runs = Segments(np.array([0, len(collided)])).runs(coarse[collided])
        rows[collided] = rows[collided[order(fine, runs)]]
