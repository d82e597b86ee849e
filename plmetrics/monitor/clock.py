"""The time column of a log."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

import polars as pl

from plmetrics.core.columns import Column, named
from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.time import check_axis, slice_start

Moment: TypeAlias = date | int


class Clock:
    """The time column. Dates are read as their midnights, so that one kind of value serves for both."""

    def __init__(self, name: str, schema: pl.Schema) -> None:
        self.name, self.given = name, schema[name]
        if not (self.given.is_integer() or isinstance(self.given, pl.Date | pl.Datetime | pl.Null)):
            raise WrongValue(f"The time column {col(name)} holds {self.given}, not dates, times or whole numbers.")
        self.zone = getattr(self.given, "time_zone", None)
        self.dtype: pl.DataType = pl.Int64() if self.given.is_integer() else pl.Datetime("us", self.zone)
        self.expr = named(name).cast(self.dtype)
        self.column = Column(self.expr, self.dtype, f"the time column {name!r}")

    def start(self, every: str | None) -> pl.Expr:
        """That of each row's slice."""
        return self.expr if every is None else slice_start(self.column, every)

    def at(self, key: str, moment: Moment) -> Any:
        """A moment on the column's own clock."""
        if isinstance(moment, int) != self.dtype.is_integer():
            kind = "a whole number" if self.dtype.is_integer() else "a date such as 2026-02-02"
            raise WrongValue(f"{key} must be {kind}, as the time column {col(self.name)} is {self.given}.")
        if isinstance(moment, int):
            return moment
        exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
        if self.zone is None and exact.tzinfo is not None:
            raise WrongValue(
                f"{key} has an offset, but the time column {col(self.name)} has no zone.", "Leave the offset out."
            )
        if self.zone is None:
            return exact
        return exact.astimezone(ZoneInfo(self.zone)) if exact.tzinfo else exact.replace(tzinfo=ZoneInfo(self.zone))

    def now(self) -> Any:
        if self.dtype.is_integer():
            raise WrongValue(
                f"max_age on the whole numbers of {col(self.name)} needs the present one.", f"Pass {opt('as_of')}."
            )
        return datetime.now() if self.zone is None else self.at("now", datetime.now(UTC))

    def moved(self, value: Any, key: str, duration: str, sign: int = 1) -> Any:
        """On the wall clock, where no day lacks an hour."""
        check_axis(self.column, key, duration)
        if isinstance(value, int):
            return value + sign * int(duration[:-1])
        plain = pl.Series([value.replace(tzinfo=None)]).dt.offset_by("-" * (sign < 0) + duration).item()
        return plain.replace(tzinfo=value.tzinfo)

    def literal(self, value: Any) -> pl.Expr:
        return pl.lit(self.series([value])).first()

    def series(self, values: Sequence[Any]) -> pl.Series:
        # Converting to UTC would overflow at either end of the calendar.
        epoch = datetime(1970, 1, 1, tzinfo=UTC if self.zone else None)
        counts = [(one - epoch) // self.least if isinstance(one, datetime) else one for one in values]
        return pl.Series(counts, dtype=pl.Int64).cast(self.dtype)

    @property
    def least(self) -> Any:
        """The shortest time that it tells apart."""
        return 1 if self.dtype.is_integer() else timedelta(microseconds=1)

    def through(self, key: str, moment: Moment) -> Any:
        """The last instant of a moment. A date stands for all of that day."""
        whole_day = isinstance(moment, date) and not isinstance(moment, datetime)
        return self.at(key, moment) + timedelta(days=1) - self.least if whole_day else self.at(key, moment)

    def between(self, first: Any, last: Any) -> pl.Expr:
        return self.expr.is_between(self.literal(first), self.literal(last))

    @property
    def tick(self) -> Any:
        """The time that one value stands for."""
        return 1 if self.dtype.is_integer() else timedelta(days=int(self.given == pl.Date))

    def within(self, start: Moment | None, until: Moment | None) -> pl.Expr:
        after = [] if start is None else [self.expr >= self.literal(self.at("from", start))]
        before = [] if until is None else [self.expr < self.literal(self.at("until", until))]
        return pl.all_horizontal(self.expr.is_not_null(), *after, *before)
