"""The hash behind every seeded split. Users' stored splits depend on each constant here: never change one.

All arithmetic is modulo 2**64, and `mix` is the finaliser of SplitMix64.

    state = mix(seed + STEP), then for each column: state = mix(state + STEP * word(value))
    word(integer n) = n + mix((n if n >= 0 else -1 - n) // 2**64)
    word(bytes)     = their number + the sum of mix(block i + STEP * i), for i from 1

Blocks are 8 bytes, big-endian, padded with zeros to a whole block and to at least five. Text is UTF-8.
A Boolean is 0 or 1, a Date counts days from 1970, and a Datetime counts nanoseconds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.errors import WrongType
from plmetrics.core.labels import is_text
from plmetrics.core.plan import raise_if

_STEP = 0x9E3779B97F4A7C15
_BLOCKS = 5
_NANOSECONDS = {"ns": 1, "us": 1_000, "ms": 1_000_000}


def unsigned(value: int) -> pl.Expr:
    return pl.lit(value % 2**64, pl.UInt64)


def once(value: pl.Expr, *steps: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """Each step applied to the last result, which is computed once however often the step reads it.

    A step may not call `once`: Polars would take the inner field for the outer one.
    """
    state = pl.struct(value.alias("x"))
    for step in steps:
        state = state.struct.with_fields(step(pl.field("x")).alias("x"))
    return state.struct.field("x")


def _mix(value: pl.Expr) -> pl.Expr:
    return once(
        value,
        lambda x: x.xor(x // unsigned(2**30)) * unsigned(0xBF58476D1CE4E5B9),
        lambda x: x.xor(x // unsigned(2**27)) * unsigned(0x94D049BB133111EB),
        lambda x: x.xor(x // unsigned(2**31)),
    )


def _low_bits(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.UInt64, wrap_numerical=True)


def _wide(value: pl.Expr, dtype: type[pl.DataType]) -> pl.Expr:
    size = pl.when(value >= 0).then(value).otherwise(~value)
    return _low_bits(value) + _mix(_low_bits(size // pl.lit(2**64, dtype)))


def _bytes(value: pl.Expr) -> pl.Expr:
    # Most ids, UUIDs among them, fit in the first blocks, which need no list.
    padded = (value.bin.head(8 * _BLOCKS) + pl.lit(bytes(8 * _BLOCKS))).bin.head(8 * _BLOCKS)
    first = padded.bin.reinterpret(dtype=pl.Array(pl.UInt64, _BLOCKS), endianness="big")
    head = [_mix(first.arr.get(i) + unsigned(_STEP * (i + 1))) for i in range(_BLOCKS)]
    rest = (value.bin.slice(8 * _BLOCKS).bin.encode("hex") + "0" * 14).str.extract_all("[0-9a-f]{16}")
    place = pl.element().cum_count().cast(pl.UInt64) + unsigned(_BLOCKS)
    blocks = rest.list.eval(pl.element().str.to_integer(base=16, dtype=pl.UInt64))
    tail = blocks.list.eval(pl.element() + place * unsigned(_STEP)).list.eval(_mix(pl.element())).list.sum()
    return sum(head, value.bin.size().cast(pl.UInt64) + tail)


def _word(name: str, column: Column) -> pl.Expr:
    value, dtype = column.expr, column.dtype
    if is_text(dtype):
        return _bytes(value.cast(pl.String).cast(pl.Binary))
    if dtype == pl.Binary:
        return _bytes(value)
    if dtype == pl.UInt128:
        return _wide(value, pl.UInt128)
    if dtype == pl.Int128 or (isinstance(dtype, pl.Decimal) and dtype.scale == 0):
        return _wide(value.cast(pl.Int128), pl.Int128)
    if isinstance(dtype, pl.Datetime):
        return _wide(value.to_physical().cast(pl.Int128) * _NANOSECONDS[dtype.time_unit], pl.Int128)
    if dtype.is_integer():
        return _low_bits(value)
    if dtype in (pl.Boolean, pl.Date, pl.Null):
        return _low_bits(value.cast(pl.Int64))
    if dtype.is_float():
        value = value.cast(pl.Float64)
        inexact = value.is_not_nan() & ((value != value.floor()) | (value.abs() > 2.0**53))
        cure = "Use integers or text, and put a continuous value into bins first."
        sound = raise_if(inexact, f"{name}: {column.title} has a fraction, or a float above 2**53.", cure)
        return pl.when(sound).then(_low_bits(value.cast(pl.Int64, strict=False)))
    raise WrongType(
        f"{column.title} must be integers, text or dates, but is {dtype}.",
        "Cast it, or list several columns one by one.",
    )


def hashed(name: str, columns: Sequence[Column], seed: int) -> pl.Expr:
    """A UInt64 for each row, from the seed and the row's own values alone."""
    state = _mix(unsigned(seed + _STEP))
    for column in columns:
        state = _mix(_word(name, column) * unsigned(_STEP) + state)
    return state
