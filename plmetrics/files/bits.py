"""Sets of places in a block of bytes, held as one bit a byte so that each step covers 64 bytes."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Bits: TypeAlias = NDArray[np.uint64]
_ONE = np.uint64(1)


def of(mask: NDArray[np.bool_]) -> Bits:
    packed = np.packbits(mask, bitorder="little")
    return np.concatenate([packed, np.zeros(-len(packed) % 8, np.uint8)]).view("<u8")


def places(bits: Bits, size: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), count=size, bitorder="little").view(np.bool_))


def following(bits: Bits, *, first: bool = False) -> Bits:
    """The places just after these, and the block's first if asked."""
    moved = bits << _ONE
    moved[1:] |= bits[:-1] >> np.uint64(63)
    moved[0] |= np.uint64(first)
    return moved


def between(quotes: Bits) -> Bits:
    """The places from each opening quote up to, but without, its closing one."""
    inside = quotes.copy()
    for step in (1, 2, 4, 8, 16, 32):
        inside ^= inside << np.uint64(step)
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> np.uint64(63))
    return inside


def spaced_evenly(ends: Bits, marks: Bits, each: int) -> bool:
    """Whether exactly `each` marks lie before the first end and between each end and the next."""
    counts = np.bitwise_count(ends)
    gain = np.bitwise_count(marks) - counts * np.int32(each)
    # The marks that the line open at the start of each word still lacks.
    lacking = gain - gain.cumsum(dtype=np.int32) + np.int32(each)
    # Each round takes the first end left in every word.
    for _ in range(counts.max()):
        below = ends - _ONE
        if ((np.bitwise_count(marks & (below ^ ends)) != lacking) & (ends != 0)).any():
            return False
        ends = ends & below
        lacking += each
    return True
