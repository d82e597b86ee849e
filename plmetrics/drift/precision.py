"""Which Float64 values stand for one number, before and after it passed through Float32."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from plmetrics.kernels.groups import Array, Groups


def rounded(values: Iterable[float] | Array, bits: int) -> Array:
    """The nearest floats of that width, as Float64. A value beyond their range stays as it is."""
    exact = np.asarray(values, dtype=np.float64)
    with np.errstate(over="ignore"):
        near = exact.astype(f"f{bits // 8}").astype(np.float64)
    result: Array = np.where(np.isinf(near), exact, near) + 0.0
    return result


def _overlong(values: Array) -> Array:
    """Whether each is a Float32 of more than 9 digits, such as 0.10000000149011612, and cannot be an integer's."""
    size = np.abs(values)
    with np.errstate(all="ignore"):
        # A fraction has as many decimal places as binary ones.
        shifted = size * 2.0 ** np.maximum(8 - np.floor(np.log10(size)), 0)
        found: Array = (values.astype(np.float32) == values) & ((shifted % 1 > 0) | (size > 2.0**64))
    return found


def _widened(segment: Array, values: Array) -> Array:
    """Whether each has been a Float32. One that is overlong vouches for the others in its segment, such as 0.5."""
    overlong = _overlong(values)
    plain = (rounded(values, 32) == values) & (np.abs(values) < 2**24) & (values != 0)
    found: Array = overlong | (plain & np.isin(segment, segment[overlong]))
    return found


def twins(segment: Array, values: Array) -> tuple[Array, Array]:
    """The least and the greatest of the numbers that also stand for each value, or NaN if none does.

    The twin of 0.1 is its Float32. The twins of that Float32 are all the numbers that round to it.
    """
    near = rounded(values, 32)
    with np.errstate(over="ignore", invalid="ignore"):
        # A round number stands for itself, and for what arithmetic left a few last bits away from it.
        stray = (np.abs(values - near) < 1e-14 * np.abs(near)) & (np.abs(near) < 2**24)
        twin = np.where((near != values) & (stray | _overlong(near)), near, np.nan)
        ends = (np.nextafter(near.astype("f4"), np.float32(end)) for end in (-np.inf, np.inf))
        low, high = (np.where(np.isinf(end), near, np.nextafter((end + near) / 2, near)) for end in ends)
    widened = _widened(segment, values)
    return np.where(widened, low, twin), np.where(widened, high, twin)


def crowded(segment: Array, values: Array) -> Array:
    """Whether each value shares its Float32 with a different one. They are sorted by segment, then by value."""
    cells = Groups.of_lengths(np.bincount(segment.astype(np.int64))).runs(rounded(values, 32))
    return np.repeat(values[cells.starts] != cells.last(values), cells.lengths)


def partly_widened(values: Array) -> bool:
    """Whether some of the values passed through Float32 and others did not, going by a thousand of them."""
    some = values[:: len(values) // 1000 + 1]
    narrow = rounded(some, 32) == some
    return bool(narrow.any() and not narrow.all() and _overlong(some[narrow]).any())


def without_twins(groups: Groups, values: Array) -> Array:
    """Sorted values in which a widened Float32 is replaced by the one other value that rounds to it."""
    runs = groups.runs(values)
    distinct = values[runs.starts]
    segments = groups.take(runs.starts)
    cells, widened = segments.runs(rounded(distinct, 32)), _widened(segments.ids(), distinct)
    first = cells.starts[cells.lengths == 2]
    for own, other in ((first, first + 1), (first + 1, first)):
        distinct[own] = np.where(widened[own], distinct[other], distinct[own])
    return np.repeat(distinct, runs.lengths)
