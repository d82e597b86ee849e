"""Time slices."""

from __future__ import annotations

import re
from datetime import timedelta

import polars as pl

from plmetrics.core.columns import Column

_DURATION = re.compile(r"(\d+(ns|us|ms|mo|[smhdwqy]))+|\d+i")


def check_duration(option: str, value: str | timedelta) -> str:
    """A positive Polars duration. Whole weeks of days become weeks, which start on Monday."""
    if isinstance(value, timedelta):
        rest = value % timedelta(days=1)
        text = f"{value // timedelta(microseconds=1)}us" if rest else f"{value.days}d"
    elif isinstance(value, str):
        text = value
    else:
        raise TypeError(f"{option} must be text such as '1w', or a timedelta, not {value!r}.")
    if not _DURATION.fullmatch(text) or not re.search("[1-9]", text):
        raise ValueError(
            f"{option}={value!r} is not a positive duration. Write it as '1h', '1d', '1w', '1mo', '1q' or "
            "'1y', or as '10i' for a column of integers."
        )
    if (days := re.fullmatch(r"(\d+)d", text)) and int(days[1]) % 7 == 0:
        return f"{int(days[1]) // 7}w"
    return text


def check_axis(time: Column, option: str, duration: str) -> None:
    """Refuse a duration that cannot measure this column."""
    if duration.endswith("i"):
        fits, wanted = time.dtype.is_integer(), "integers"
    elif re.search(r"\d(ns|us|ms|[sh]|m(?!o))", duration):
        fits, wanted = isinstance(time.dtype, pl.Datetime), "a Datetime"
    else:
        fits, wanted = isinstance(time.dtype, pl.Datetime | pl.Date), "a Date or Datetime"
    if not fits:
        raise TypeError(
            f"{option}={duration!r} needs {wanted}, but {time.title} is {time.dtype}. Convert it first, for "
            "example with str.to_datetime() or pl.from_epoch(). Integers take a duration such as '10i'."
        )


def slice_start(time: Column, every: str) -> pl.Expr:
    """The start of each row's slice, in the column's own time zone."""
    check_axis(time, "every", every)
    if every.endswith("i"):
        return time.expr.cast(pl.Int64) // int(every[:-1]) * int(every[:-1])
    # `group_by_dynamic` misplaces rows on a day that has no local midnight; truncating does not.
    return time.expr.dt.truncate(every)
