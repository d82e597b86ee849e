"""The one rule for the type of a column that several files or states hold."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from plmetrics.core.labels import is_text


def common(dtypes: Iterable[pl.DataType], zone: str | None = None) -> pl.DataType | None:
    """The type that holds all of these without a change of meaning, in any order. None if there is none.

    Times in different zones are shown in `zone`, or else in UTC.
    """
    found = [dtype for dtype in dict.fromkeys(dtypes) if dtype != pl.Null] or [pl.Null()]
    if len(found) == 1:
        return found[0]
    if any(map(is_text, found)):
        spelled = all(is_text(one) or _is_number(one) or one in (pl.Date, pl.Time, pl.Datetime) for one in found)
        # An instant's spelling depends on its unit and zone, so those of two dtypes would not match.
        return pl.String() if spelled and sum(one == pl.Datetime for one in found) < 2 else None
    if all(map(_is_number, found)):
        if any(dtype.is_float() or dtype.is_decimal() for dtype in found):
            return pl.Float64()
        return pl.concat([pl.DataFrame(schema={"x": dtype}) for dtype in found], how="vertical_relaxed").dtypes[0]
    if all(isinstance(dtype, pl.Date | pl.Datetime) for dtype in found):
        zones = set(map(_zone, found))
        if len(zones) == 1:
            return pl.Datetime("us", zones.pop())
        return None if None in zones else pl.Datetime("us", zone or "UTC")
    return None


def widens(dtype: pl.DataType, to: pl.DataType) -> bool:
    """Whether `to` is only a wider `dtype`, so that rows which were grouped in one need not be grouped again."""
    alike = is_text(dtype) == is_text(to) and _zone(dtype) == _zone(to)
    return dtype == pl.Null or (alike and common([dtype, to]) == to)


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def _zone(dtype: pl.DataType) -> str | None:
    return dtype.time_zone if isinstance(dtype, pl.Datetime) else None
