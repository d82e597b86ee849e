"""Splits by time."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.registry import rowwise
from plmetrics.core.time import check_axis, check_duration
from plmetrics.splits.inputs import part, present, typed

Moment: TypeAlias = date | datetime | str | float
Span: TypeAlias = str | timedelta | float | None

MAX_CUTS = 1000
"""Each cut adds a field to every row."""


@rowwise
def out_of_time(
    time: IntoColumn, *, cut: Moment | Iterable[Moment], gap: Span = None, window: Span = None, horizon: Span = None
) -> pl.Expr:
    """Label each row "train" if it is before the cut, and "test" if it is at or after it.

    A row in neither, such as one in the gap, is null. A list of cuts gives a struct with one such field for
    each, named after the cut. A row's part depends on its own time alone, and the split streams.

    Parameters
    ----------
    time
        A Date, Datetime or numeric column.
    cut
        Where testing starts: a date, a datetime, ISO text or a number, or an ascending list of them. One with
        no time zone is read in the column's.
    gap
        Training ends this long before the cut: "7d", a timedelta, or a number for a numeric column.
    window
        How long training lasts, for rolling windows. By default it takes all earlier rows, so windows expand.
    horizon
        How long testing lasts. By default until the next cut, and after the last cut without end.

    Examples
    --------
    >>> df = pl.DataFrame({"week": [1, 2, 3, 4, 5]})
    >>> df.select(pm.out_of_time("week", cut=4, gap=1)).to_series().to_list()
    ['train', 'train', None, 'test', 'test']
    """
    with naming("out_of_time"):
        if isinstance(time, list | tuple) or time is None:
            raise WrongType("time must be one column name or expression.")
        several = isinstance(cut, Iterable) and not isinstance(cut, str)
        cuts = [_moment(c) for c in (options.listed("cut", cut) if several else [cut])]  # type: ignore[arg-type]
        if len(cuts) > MAX_CUTS:
            raise WrongValue(f"cut has {len(cuts)} values, and at most {MAX_CUTS} are allowed.", "Use fewer windows.")
        try:
            ascending = all(a < b for a, b in pairwise(cuts))
        except TypeError:
            raise WrongType("cut mixes kinds of values.", "Use only dates, only datetimes or only numbers.") from None
        if not ascending:
            raise WrongValue("cut must be ascending, with no value twice.", "Sort it.")
        gap = None if gap in (0, timedelta(0), "0d") else _span("gap", gap)
        window, horizon = _span("window", window), _span("horizon", horizon)

    def build(time: list[Column]) -> pl.Expr:
        (axis,) = time
        starts = [_on_axis(axis, moment) for moment in cuts]
        fields = []
        for moment, start, following in zip(cuts, starts, [*starts[1:], None], strict=True):
            end = start if gap is None else _moved(axis, start, "gap", gap, -1)
            stop = following if horizon is None else _moved(axis, start, "horizon", horizon, 1)
            train, test = axis.expr < end, axis.expr >= start
            if window is not None:
                train &= axis.expr >= _moved(axis, end, "window", window, -1)
            if stop is not None:
                test &= axis.expr < stop
            fields.append(pl.when(train).then(part("train")).when(test).then(part("test")).alias(str(moment)))
        return pl.when(present("out_of_time", time)).then(pl.struct(fields) if several else fields[0])

    return typed("out_of_time", build, time=time)


def _moment(cut: Any) -> Any:
    if isinstance(cut, np.datetime64):
        cut = str(cut)
    if isinstance(cut, str):
        try:
            return date.fromisoformat(cut) if len(cut) <= len("2024-01-31") else datetime.fromisoformat(cut)
        except ValueError:
            raise WrongValue(
                f"{opt('cut', cut)} is not a date.", "Write it as '2024-01-31' or '2024-01-31 09:30'."
            ) from None
    if isinstance(cut, pl.Expr):
        raise WrongType(
            "cut must be a date or a number, not an expression.", f"Compute it first, as with {opt('eager', True)}."
        )
    return cut if isinstance(cut, date) else options.finite("cut", cut)


def _span(option: str, span: Span) -> str | float | None:
    if span is None:
        return None
    if isinstance(span, str | timedelta):
        text = check_duration(option, span)
        return int(text[:-1]) if text.endswith("i") else text
    if (length := options.finite(option, span)) <= 0:
        raise WrongValue(f"{arg(option)} must be positive, not {span!r}.")
    return length


def _on_axis(axis: Column, cut: Any) -> pl.Expr:
    """The cut as a value that the column can be compared with."""
    dtype = axis.dtype
    if dtype.is_numeric() and not isinstance(cut, date):
        return pl.lit(cut, pl.Int128 if isinstance(cut, int) and dtype.is_integer() else None)
    if not isinstance(dtype, pl.Date | pl.Datetime) or not isinstance(cut, date):
        raise WrongType(
            f"{arg('cut')}={cut} cannot be compared with {axis.title}, which is {dtype}.",
            "Use dates with a Date or Datetime, and numbers with numbers. Convert text with str.to_datetime().",
        )
    moment = cut if isinstance(cut, datetime) else datetime(cut.year, cut.month, cut.day)
    zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
    if moment.tzinfo is not None and zone is None:
        raise WrongType(f"{arg('cut')}={cut} has a time zone, but {axis.title} has none.", "Leave the zone out.")
    if not isinstance(dtype, pl.Datetime):
        if moment.time() != datetime.min.time():
            raise WrongValue(f"{arg('cut')}={cut} has a time of day, but {axis.title} is a Date.", "Pass a date.")
        return pl.lit(moment.date())
    if zone is None:
        return pl.lit(moment).dt.cast_time_unit(dtype.time_unit)
    if moment.tzinfo is None:
        # Unlike Polars, this also places a midnight that the clocks skipped.
        moment = moment.replace(tzinfo=ZoneInfo(zone))
    return pl.lit(moment.astimezone(UTC)).dt.convert_time_zone(zone).dt.cast_time_unit(dtype.time_unit)


def _moved(axis: Column, moment: pl.Expr, option: str, span: str | float, sign: int) -> pl.Expr:
    if isinstance(span, str):
        check_axis(axis, option, span)
        return moment.dt.offset_by(span if sign > 0 else f"-{span}")
    if not axis.dtype.is_numeric():
        raise WrongType(
            f"{opt(option, span)} has no unit, but {axis.title} is {axis.dtype}.", "Write it as '7d' or '1mo'."
        )
    return moment + sign * span
