"""Time slices."""

from __future__ import annotations

import math
import re
from datetime import timedelta

import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.errors import WrongType, WrongValue, arg, opt, phrase

_PART = re.compile(r"([0-9]{1,20})(ns|us|ms|mo|[smhdwqy])")
_DURATION = re.compile(rf"({_PART.pattern})+|[0-9]{{1,18}}i")
_CLOCK = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_SECONDS = {**_CLOCK, "d": 86_400, "w": 604_800, **{unit: n * 2_629_800 for unit, n in _MONTHS.items()}}
MAX_YEARS = 200
"""Polars counts a duration in nanoseconds, which overflow in silence after 292 years."""


def check_duration(option: str, value: str | timedelta) -> str:
    """A positive Polars duration. Whole weeks of days become weeks, which start on Monday."""
    if isinstance(value, timedelta):
        rest = value % timedelta(days=1)
        text = f"{value // timedelta(microseconds=1)}us" if rest else f"{value.days}d"
    elif isinstance(value, str):
        text = value
    else:
        raise WrongType(f"{arg(option)} must be text such as '1w', or a timedelta, not {value!r}.")
    if not _DURATION.fullmatch(text) or not re.search("[1-9]", text):
        raise WrongValue(
            f"{opt(option, value)} is not a positive duration.",
            "Write it as '1h', '1d', '1w', '1mo', '1q' or '1y', or as '10i' for a column of integers.",
        )
    parts = [(int(count), unit) for count, unit in _PART.findall(text) if int(count)]
    if sum(count * _SECONDS[unit] for count, unit in parts) > MAX_YEARS * _SECONDS["y"]:
        raise WrongValue(f"{opt(option, value)} is longer than {MAX_YEARS} years.", "Use a shorter duration.")
    units = {unit for _, unit in parts}
    if units and units <= {"d", "w"}:
        days = sum(count * (7 if unit == "w" else 1) for count, unit in parts)
        return f"{days}d" if days % 7 else f"{days // 7}w"
    if not (units <= _MONTHS.keys() or units <= {"d", *_CLOCK}):
        raise WrongValue(f"{opt(option, value)} mixes units of the calendar.", "Write it in one unit, such as '45d'.")
    return text


def is_on_the_clock(duration: str) -> bool:
    return any(unit in _CLOCK for _, unit in _PART.findall(duration))


def _length(duration: str) -> tuple[str, float]:
    """Its kind of unit, and its length: in steps for integers, and otherwise in microseconds."""
    if duration.endswith("i"):
        return "integers", int(duration[:-1])
    parts = _PART.findall(duration)
    kind = "clock" if is_on_the_clock(duration) else "months" if parts[0][1] in _MONTHS else "days"
    return kind, round(sum(int(count) * _SECONDS[unit] for count, unit in parts) * 1e6)


def slices_in(option: str, span: str, every: str) -> int:
    """The most slices that can end within a span."""
    (kind, step), (other, length) = _length(every), _length(span)
    both = f"{arg(option)} = {span!r} with {opt('every', every)}"
    if (kind == "integers") != (other == "integers"):
        raise WrongValue(f"{both} mixes units that do not fit each other.", "Write both in the same unit.")
    if length < step:
        raise WrongValue(f"{both} is shorter than a slice.", "Give a span of at least one slice.")
    return math.ceil(length / step)


def common_slice(every: str, period: str) -> str:
    """A slice of which both `every` and the `period` that ends with it are made up."""
    (kind, step), (other, span) = _length(every), _length(period)
    both = f"{opt('period', period)} with {opt('every', every)}"
    if (
        kind != other
        and (kind, other) not in (("clock", "days"), ("days", "months"), ("months", "days"))
        and (span >= step or "integers" in (kind, other))
    ):
        raise WrongValue(f"{both} mixes units that do not fit each other.", "Write both in the same unit.")
    if span < step:
        raise WrongValue(f"{both} is shorter than a slice.", "Give a period of at least one slice, or leave it out.")
    if kind == "clock" and not (step and span % step == 0):
        raise WrongValue(f"{both} is no whole number of slices.", "Give a multiple of the slice.")
    if kind == "clock" or (kind == other and span % step == 0):
        return every
    return f"{math.gcd(int(step), int(span))}i" if kind == "integers" else "1mo" if kind == other == "months" else "1d"


def look_back(every: str, period: str) -> int:
    """How many microseconds before a slice of hours or less the other slices of its period may start.

    A change of the clocks stretches or shrinks a slice, so this reaches nearly half a slice further.
    """
    step, span = int(_length(every)[1]), int(_length(period)[1])
    return span - step + (step - 1) // 2 if span > step else 0


def check_axis(time: Column, option: str, duration: str) -> None:
    """Refuse a duration that cannot measure this column."""
    if duration.endswith("i"):
        fits, wanted = time.dtype.is_integer(), "integers"
    elif is_on_the_clock(duration):
        fits, wanted = isinstance(time.dtype, pl.Datetime), "a Datetime"
    else:
        fits, wanted = isinstance(time.dtype, pl.Datetime | pl.Date), "a Date or Datetime"
    if not fits:
        raise WrongType(
            f"{opt(option, duration)} needs {wanted}, but {time.title} is {time.dtype}.",
            phrase("to_time", "Convert it first, for example with str.to_datetime() or pl.from_epoch().")
            + " Integers take a duration such as '10i'.",
        )


def slice_start(time: Column, every: str) -> pl.Expr:
    """The start of each row's slice, in the column's own time zone. A column with no value has no slices."""
    if time.dtype == pl.Null:
        return time.expr
    check_axis(time, "every", every)
    if every.endswith("i"):
        return time.expr.cast(pl.Int64) // int(every[:-1]) * int(every[:-1])
    # `group_by_dynamic` misplaces rows on a day that has no local midnight; truncating does not.
    start = time.expr.dt.truncate(every)
    zone = time.dtype.time_zone if isinstance(time.dtype, pl.Datetime) else None
    if zone in (None, "UTC") or is_on_the_clock(every):
        return start
    # Where the clocks go back to midnight, truncating gives that day or month two starts.
    return start.dt.replace_time_zone(zone, ambiguous="earliest")
