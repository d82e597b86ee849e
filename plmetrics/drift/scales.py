"""What a column measures, whatever its dtype. Two columns can be compared if they share a scale."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import MISSING, Column
from plmetrics.core.errors import WrongType, opt
from plmetrics.core.labels import is_text

Scale: TypeAlias = Literal["number", "datetime", "instant", "duration", "time", "text", "boolean", "null"]

ORDERED: tuple[Scale, ...] = ("number", "datetime", "instant", "duration", "time")
WORDS: dict[Scale, str] = {
    "number": "numbers",
    "datetime": "dates or times with no zone",
    "instant": "times with a zone",
    "duration": "durations",
    "time": "times of day",
    "text": "text",
    "boolean": "Booleans",
    "null": "only nulls",
}

_EPOCH = datetime(1970, 1, 1)
_TICK = timedelta(microseconds=1)


def scale_of(dtype: pl.DataType) -> Scale | None:
    if isinstance(dtype, pl.Datetime):
        return "datetime" if dtype.time_zone is None else "instant"
    if dtype.is_numeric():
        return "number"
    if is_text(dtype):
        return "text"
    others: dict[object, Scale] = {
        pl.Date: "datetime",
        pl.Duration: "duration",
        pl.Time: "time",
        pl.Boolean: "boolean",
        pl.Null: "null",
    }
    return others.get(dtype.base_type())


def column_scale(column: Column) -> Scale:
    if (scale := scale_of(column.dtype)) is None:
        raise WrongType(
            f"{column.title} is {column.dtype}, which has no bins.",
            "Pass numbers, text, Booleans or times, for example one field of a struct or the length of a list.",
        )
    return scale


def clashes(one: Scale, other: Scale) -> bool:
    """Whether two scales cannot meet. That of a column of dtype Null fits any."""
    return one != other and "null" not in (one, other)


def clash(name: str, column: Column, reference: Scale) -> tuple[str, str]:
    """The cause and the cure of a column that cannot meet its reference."""
    cure = "Cast one to the other's type."
    if "text" in (reference, column_scale(column)):
        cure += f" If it holds codes, read the files of both sides with {opt('text', name)}."
    return f"{column.title} is {column.dtype}, but its reference holds {WORDS[reference]}.", cure


def common_scale(name: str, column: Column, reference: Scale) -> Scale:
    """The scale on which a column meets its reference."""
    own = column_scale(column)
    if clashes(own, reference):
        raise WrongType(*clash(name, column, reference))
    return own if reference == "null" else reference


def has_value(column: Column) -> pl.Expr:
    """Whether a row is neither null, nor NaN, nor a word for missing."""
    if is_text(column.dtype):
        return (~column.expr.cast(pl.String).is_in(sorted(MISSING))).fill_null(False)
    return column.expr.is_not_nan().fill_null(False) if column.dtype.is_float() else column.expr.is_not_null()


def untyped(column: Column) -> Column:
    """A column with no values, without the type that was guessed for it."""
    return Column(pl.when(column.expr.is_null()).then(pl.lit(None, pl.Float64)), pl.Null(), column.title)


def float_bits(dtype: pl.DataType) -> int:
    return 32 if dtype == pl.Float32 else 16 if dtype == pl.Float16 else 64


def measure(column: Column, scale: Scale, bits: int = 64) -> pl.Expr:
    """Levels as String, and the rest as Float64: times in microseconds, numbers rounded to `bits`."""
    value, dtype = column.expr, column.dtype
    if scale not in ORDERED:
        return value.cast(pl.String)
    if dtype.is_temporal():
        ticks = value.to_physical().cast(pl.Int64)
        unit = "d" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")
        if unit == "ns":
            return (ticks // 1000).cast(pl.Float64) + (ticks % 1000) / 1000
        return ticks.cast(pl.Float64) * {"d": 86_400e6, "ms": 1e3, "us": 1.0}[unit]
    if isinstance(dtype, pl.Decimal) and dtype.scale > 6:
        # A direct cast rounds twice, which moves a value that lies on an edge to the wrong side.
        value = value.cast(pl.String)
    if bits < float_bits(dtype):
        value = value.cast(pl.Float64).cast(pl.Float32 if bits == 32 else pl.Float16)
    return value.cast(pl.Float64)


def constant(option: str, value: object) -> tuple[Scale, float | str]:
    """A value in an option, as `measure` would give it."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, bool | np.bool_):
        return "boolean", str(value).lower()
    if isinstance(value, str):
        return "text", str(value)
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            return "datetime", (value - _EPOCH) / _TICK
        return "instant", (value - _EPOCH.replace(tzinfo=UTC)) / _TICK
    if isinstance(value, date):
        return "datetime", (value - _EPOCH.date()) / _TICK
    if isinstance(value, timedelta):
        return "duration", value / _TICK
    if isinstance(value, time):
        return "time", (datetime.combine(_EPOCH, value, None) - _EPOCH) / _TICK
    return "number", float(options.number(option, value)) + 0.0


def written(value: pl.Expr, scale: Scale, bits: int) -> pl.Expr:
    """A measured value as a reader would write it."""
    plain = value.cast(pl.Float64 if bits == 64 else pl.Float32).cast(pl.String).str.strip_suffix(".0")
    ticks = value.floor().cast(pl.Int64, strict=False)
    if scale == "duration":
        return ticks.cast(pl.Duration("us")).dt.to_string("polars").fill_null(plain)
    formats = {"datetime": "%F %T%.f", "instant": "%F %T%.f UTC", "time": "%T%.f"}
    if scale in formats:
        return ticks.cast(pl.Datetime("us")).dt.to_string(formats[scale]).str.strip_suffix(" 00:00:00").fill_null(plain)
    return plain
