"""A reference's segment keys: matching them to a frame's, and writing them as JSON values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from plmetrics.core.errors import WrongType, WrongValue, opt
from plmetrics.core.labels import is_text
from plmetrics.drift.bins import SEGMENT
from plmetrics.drift.scales import scale_of

_WHOLE = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64, 128)]
_PLAIN = [*_WHOLE, "Float16", "Float32", "Float64", "Boolean", "String", "Binary", "Date", "Time", "Null"]
_STAMP = "%Y-%m-%dT%H:%M:%S%.f"


def check_match(name: str, reference: pl.DataType, current: pl.DataType) -> None:
    scales = scale_of(reference), scale_of(current)
    if reference != current and "null" not in scales and (scales[0] != scales[1] or None in scales):
        raise WrongType(
            f"the key {name!r} is {current} here but {reference} in the reference, so no segment can match.",
            f"Cast one to the other's type, or read both from their files with {opt('text', name)}.",
        )


def matched(segments: pl.DataFrame, keys: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """The segments, with the names and dtypes of a frame's `keys`. Those that it cannot hold are dropped."""
    segments = segments.rename(dict(zip(segments.columns[:-1], keys, strict=True)))
    for key, dtype in keys.items():
        own = segments[key]
        if own.dtype == dtype:
            continue
        if own.dtype == pl.Null or dtype == pl.Null:
            fits, cast = own.is_null(), pl.Series(key, [None] * len(own), dtype)
        else:
            own = own.cast(pl.String) if is_text(own.dtype) else own
            cast = own.cast(dtype, strict=False)
            fits = cast.cast(own.dtype, strict=False).eq_missing(own)
        segments = segments.with_columns(cast).filter(fits)
    return segments.select(*keys, SEGMENT)


def describe(name: str, dtype: pl.DataType) -> dict[str, Any]:
    """A key's dtype as plain data."""
    if isinstance(dtype, pl.Datetime):
        return {"dtype": "Datetime", "unit": dtype.time_unit, "zone": dtype.time_zone}
    if isinstance(dtype, pl.Duration):
        return {"dtype": "Duration", "unit": dtype.time_unit}
    if isinstance(dtype, pl.Decimal):
        return {"dtype": "Decimal", "precision": dtype.precision, "scale": dtype.scale}
    if str(dtype) not in _PLAIN:
        raise WrongType(
            f"the key {name!r} is {dtype}, which cannot be saved.", "Group by its parts, or cast it to text."
        )
    return {"dtype": str(dtype)}


def described(spec: Mapping[str, Any]) -> pl.DataType:
    name = spec["dtype"]
    if name == "Datetime":
        return pl.Datetime(spec["unit"], spec["zone"])
    if name == "Duration":
        return pl.Duration(spec["unit"])
    if name == "Decimal":
        return pl.Decimal(spec["precision"], spec["scale"])
    if name not in _PLAIN:
        raise WrongValue(f"a key has the unknown dtype {name!r}")
    dtype: pl.DataType = getattr(pl, name)()
    return dtype


def encode(keys: pl.Series) -> list[Any]:
    dtype = keys.dtype
    if isinstance(dtype, pl.Datetime):
        return keys.to_physical().cast(pl.Datetime(dtype.time_unit)).dt.to_string(_STAMP).to_list()
    if dtype == pl.Time:
        return keys.dt.to_string("%H:%M:%S%.f").to_list()
    if dtype == pl.Duration:
        return keys.to_physical().to_list()
    if dtype == pl.Binary:
        return keys.bin.encode("hex").to_list()
    if dtype.is_float():
        return [key if key is None or math.isfinite(key) else str(key) for key in keys]
    return (keys.cast(pl.String) if dtype.is_decimal() or dtype == pl.Date else keys).to_list()


def decode(values: list[Any], dtype: pl.DataType) -> pl.Series:
    if dtype.is_float():
        keys = pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64).cast(dtype)
    elif dtype == pl.Duration:
        keys = pl.Series(values, dtype=pl.Int64).cast(dtype)
    elif dtype.is_integer() or dtype in (pl.Boolean, pl.Null):
        keys = pl.Series(values, dtype=dtype)
    else:
        keys = _parse(pl.Series(values, dtype=pl.String), dtype)
    if encode(keys) != values:
        raise WrongValue(f"a segment's key is not a value of {dtype}")
    return keys


def _parse(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    if isinstance(dtype, pl.Datetime):
        return text.str.to_datetime(_STAMP, time_unit=dtype.time_unit).to_physical().cast(dtype)
    if dtype == pl.Date:
        return text.str.to_date("%Y-%m-%d")
    if dtype == pl.Time:
        return text.str.to_time("%H:%M:%S%.f")
    return text.str.decode("hex") if dtype == pl.Binary else text.cast(dtype)
