"""Times as other programs store them: at fixed offsets, as numbers since 1970, and as pandas periods."""

from __future__ import annotations

import functools
import json
import re
import zoneinfo
from datetime import date, datetime, timedelta
from typing import TypeVar

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongType, col, opt
from plmetrics.core.plan import collect, raise_if

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
Times = TypeVar("Times", pl.Expr, pl.Series)

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
NANOSECOND_YEARS = range(1678, 2262)
"""Outside these, a count of nanoseconds overflows in silence."""

# 2001 to 2033. Ten digits above that may be a year, month, day and hour.
_PLAIN_SECONDS = 1_000_000_000, 1_990_000_000
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def offset_of(zone: str) -> timedelta | None:
    """That of a zone such as `+05:30`."""
    found = re.fullmatch(r"([-+])([01]\d|2[0-3]):?([0-5]\d)", zone)
    return int(f"{found[1]}1") * timedelta(hours=int(found[2]), minutes=int(found[3])) if found else None


@functools.cache
def is_zone(zone: str) -> bool:
    """Whether Polars takes it. Of fixed offsets, it takes only whole hours."""
    try:
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return True


@functools.cache
def zone_name(zone: str) -> str | None:
    """The zone itself if Polars takes it, or else one that has kept this offset since 1970, if there is any."""
    if is_zone(zone):
        return zone
    offset, days = offset_of(zone), [datetime(year, month, 1) for year in range(1970, 2038) for month in (1, 7)]
    names = sorted(zoneinfo.available_timezones(), reverse=True)
    return next(
        (n for n in names if all(zoneinfo.ZoneInfo(n).utcoffset(d) == offset for d in days) and is_zone(n)), None
    )


def shown_in(times: Times, zone: str) -> Times:
    """The same instants on a zone's clock. At an offset that has no name, they are its clock's times, with no zone."""
    if name := zone_name(zone):
        return times.dt.convert_time_zone(name)
    seconds = int((offset_of(zone) or timedelta()).total_seconds())
    return times.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.offset_by(f"{seconds}s")


def from_epoch(frame: pl.LazyFrame, name: str, unit: str | None) -> pl.Expr:
    """A column of numbers since 1970 as times in UTC. Without a `unit`, each number's size must show it."""
    number = named(name).cast(pl.Float64).fill_nan(None)
    counted = named(name).cast(pl.Int128) if frame.collect_schema()[name].is_integer() else number
    low, high = _PLAIN_SECONDS if unit is None else (-62e9, 254e9)
    micros = pl.coalesce(
        pl.when(number.is_between(low * float(ticks), high * float(ticks))).then(
            (counted * (10**6 // ticks) if ticks <= 10**6 else counted // (ticks // 10**6)).cast(pl.Int64, strict=False)
        )
        for ticks in (PER_SECOND.values() if unit is None else [PER_SECOND[unit]])
    )
    odd = number.is_not_null() & micros.is_null()
    cause = f"Column {col(name)} has numbers that are not {'plainly times' if unit is None else f'times in {unit}'}."
    cure = (
        f"If they count from 1970, give their unit (s, ms, us or ns), as in {opt('epoch', 's')}. "
        f"Other integers take a duration such as {opt('every', '10i')}."
    )
    if collect(frame.head(1).select(odd.any())).item():
        raise WrongType(cause, cure)
    return pl.when(raise_if(odd, cause, cure)).then(micros).cast(pl.Datetime("us", "UTC")).alias(name)


def with_periods(frame: Frame) -> Frame:
    """The frame with each pandas period as the date or time at which it starts."""
    starts = [
        _start(named(name).ext.storage(), json.loads(dtype.ext_metadata() or "")["freq"]).alias(name)
        for name, dtype in frame.collect_schema().items()
        if isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == "pandas.period"
    ]
    return frame.with_columns(starts) if starts else frame


def _start(count: pl.Expr, frequency: str) -> pl.Expr:
    """pandas counts periods from 1970, and names a year, quarter or week by its end. Older releases used capitals."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if months := {"M": 1, "Q": 3, "Y": 12, "A": 12}.get(unit):
        month = count * months + _MONTHS.index(end or "DEC") - 11
        return pl.date(1970 + month // 12, month % 12 + 1, 1)
    days = {"D": count, "B": count + (count + 3) // 5 * 2, "W": count * 7 - 10 + _WEEKDAYS.index(end or "SUN")}
    if unit in days:
        return days[unit].cast(pl.Date)
    micros = {"h": 3600 * 10**6, "min": 60 * 10**6, "t": 60 * 10**6, "s": 10**6, "ms": 1000, "l": 1000, "us": 1, "u": 1}
    factor = micros.get(unit.lower())
    return (count * factor).cast(pl.Datetime("us")) if factor else count.cast(pl.Datetime("ns"))


def is_far(value: object) -> bool:
    """Whether this is, spells or lists a date that nanoseconds cannot hold."""
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(is_far, value))
    year = re.match(r"\s*(\d{4})-\d\d?-\d", str(value)) if isinstance(value, str | date) else None
    return year is not None and int(year[1]) not in NANOSECOND_YEARS


def in_microseconds(frame: pl.LazyFrame) -> pl.LazyFrame:
    """The frame with times that can be compared with any date."""
    return frame.with_columns(pl.selectors.datetime("ns").dt.cast_time_unit("us"))
