"""What rules are judged on: a log and its reference, the slice that is judged, and what is odd about it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from statistics import median
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

import polars as pl

from plmetrics.core.columns import Column, named, nan_as_null
from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.plan import collect
from plmetrics.core.time import check_axis, slice_start
from plmetrics.drift.reference import Reference
from plmetrics.files.log import Log
from plmetrics.files.model import Model
from plmetrics.monitor.wording import Segment, instant, some

Moment: TypeAlias = date | int

MAX_SEGMENTS = 10_000
MAX_SLICES = 50_000
_PARTIAL = 0.1
"""A slice is partial if it stops earlier than the others do by this share of its length."""


@dataclass(frozen=True)
class Period:
    """The reference: rows of the log or of other `files`, from `start` and before `until`, and any saved bins."""

    start: Moment | None
    until: Moment | None
    files: tuple[str, ...]
    bins: Mapping[str, Any]
    saved: Reference | None

    @property
    def dated(self) -> bool:
        return self.start is not None or self.until is not None


@dataclass(frozen=True)
class Monitor:
    """All of a rule file but its rules."""

    title: str
    log: Log
    model: Model
    by: tuple[str, ...]
    time: str | None
    every: str | None
    reference: Period | None
    label_delay: str | None
    max_age: str | None
    false_alarms: float


@dataclass(frozen=True)
class Slice:
    """`first` and `last` are the times of its own rows. All four times are None in a log without any."""

    start: Any
    end: Any
    first: Any
    last: Any
    sizes: dict[Segment, int]

    @property
    def label(self) -> str | None:
        return None if self.start is None else instant(self.start)

    @property
    def n(self) -> int:
        return sum(self.sizes.values())

    @property
    def covered(self) -> float:
        return 1.0 if self.start == self.end else float((self.last - self.start) / (self.end - self.start))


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
        if isinstance(value, datetime):
            # Converting to UTC would overflow at either end of the calendar.
            value = (value - datetime(1970, 1, 1, tzinfo=value.tzinfo and UTC)) // timedelta(microseconds=1)
        return pl.lit(pl.Series([value]).cast(self.dtype)).first()

    def spans(self, one: Slice) -> pl.Expr:
        return self.expr.is_between(self.literal(one.first), self.literal(one.last))

    @property
    def tick(self) -> Any:
        """The time that one value stands for."""
        return 1 if self.dtype.is_integer() else timedelta(days=int(self.given == pl.Date))

    def within(self, start: Moment | None, until: Moment | None) -> pl.Expr:
        after = [] if start is None else [self.expr >= self.literal(self.at("from", start))]
        before = [] if until is None else [self.expr < self.literal(self.at("until", until))]
        return pl.all_horizontal(self.expr.is_not_null(), *after, *before)


def keys(by: Sequence[str], schema: pl.Schema) -> list[pl.Expr]:
    """The segment columns, in a form whose values can be compared in Python."""
    return [nan_as_null(name, schema) for name in by]


def private(by: Sequence[str], schema: pl.Schema) -> list[pl.Expr]:
    """The same under names that no table has."""
    return [key.alias(f"__by{i}") for i, key in enumerate(keys(by, schema))]


def sizes(rows: pl.LazyFrame, by: Sequence[str]) -> dict[Segment, int]:
    found = collect(rows.group_by(keys(by, rows.collect_schema())).agg(__n=pl.len()) if by else rows.select(pl.len()))
    return {row[:-1]: row[-1] for row in found.iter_rows() if row[-1]}


class Timeline:
    """`rows` are the log's up to `as_of`, and `slices` those after a reference period in the same log."""

    def __init__(self, monitor: Monitor, rows: pl.LazyFrame, as_of: Moment | None) -> None:
        self.monitor, self.rows, self.notes = monitor, rows, list[str]()
        self.clock = None if monitor.time is None else Clock(monitor.time, rows.collect_schema())
        self.stale: str | None = None
        if (clock := self.clock) is None:
            if as_of is not None:
                raise WrongValue(f"{opt('as_of')} needs the column of times.", 'Add time = "..." to [data].')
            found = sizes(rows, monitor.by)
            self.slices = [Slice(None, None, None, None, found)] if found else []
            self.latest = self.mature = self.slices[-1] if found else None
        else:
            now = None if as_of is None else clock.at(opt("as_of"), as_of)
            if now is not None:
                # A date stands for all of that day's rows.
                whole_day = isinstance(as_of, date) and not isinstance(as_of, datetime)
                end = now + timedelta(days=1, microseconds=-1) if whole_day else now
                self.rows = rows.filter((clock.expr <= clock.literal(end)).fill_null(True))
            self.slices = self._slices(clock)
            self.latest = self.slices[-1] if self.slices else None
            self.mature = self.latest and self._judge_age(clock, self.latest, now)
        if max((len(one.sizes) for one in self.slices), default=0) > MAX_SEGMENTS:
            raise WrongValue(f"by gives over {MAX_SEGMENTS:,} segments, too many to judge.", "Choose coarser ones.")

    def _slices(self, clock: Clock) -> list[Slice]:
        monitor, rows, period = self.monitor, self.rows, self.monitor.reference
        if period is not None and period.until is not None and not period.files:
            rows = rows.filter(~clock.within(None, period.until))
        groups = rows.group_by(clock.start(monitor.every).alias("start"), *private(monitor.by, rows.collect_schema()))
        counted = groups.agg(n=pl.len(), first=clock.expr.min(), last=clock.expr.max())
        found = collect(counted).sort("start")
        if undated := found.filter(pl.col("start").is_null())["n"].sum():
            self.notes.append(f"Rows left out for having no {clock.name}: {undated:,}.")
        lists = (
            found.drop_nulls("start")
            .group_by("start", maintain_order=True)
            .agg(pl.min("first"), pl.max("last"), pl.exclude("first", "last"))
        )
        if lists.height > MAX_SLICES:
            raise WrongValue(f"The log has over {MAX_SLICES:,} slices.", 'Make them longer, as with every = "1w".')
        if lists.height and not clock.dtype.is_integer() and lists["last"].dt.year()[-1] >= date.max.year:
            raise WrongValue(
                f"{col(clock.name)} has a time in the year 9999 or later.", "Leave such rows out with where."
            )
        slices = []
        for begin, first, last, *columns, counts in lists.iter_rows():
            end = begin + clock.tick if monitor.every is None else clock.moved(begin, "every", monitor.every)
            segments = zip(*columns, strict=True) if columns else [()]
            slices.append(Slice(begin, end, first, last, dict(zip(segments, counts, strict=True))))
        return slices

    def _judge_age(self, clock: Clock, latest: Slice, as_of: Any) -> Slice | None:
        """Note a slice that is partial and a log that has stopped, and give the latest slice whose labels are due."""
        monitor = self.monitor
        usual = median([one.covered for one in self.slices[-9:-1]] or [1 - _PARTIAL])
        partial = latest.last + clock.tick < latest.end and latest.covered < usual - _PARTIAL
        # A day's grace allows for a column on another zone's clock.
        if as_of is None and not clock.dtype.is_integer() and latest.last > clock.now() + timedelta(days=1):
            ahead = f"The log's last row is of {instant(latest.last)}, in the future. Leave such rows out with where."
            if monitor.max_age is None:
                self.notes.append(ahead)
            else:
                self.stale = ahead
        if partial:
            self.notes.append(f"The slice from {latest.label} is partial: its last row is of {instant(latest.last)}.")
        if monitor.max_age is not None:
            now = clock.now() if as_of is None else as_of
            if latest.last < clock.moved(now, "max_age", monitor.max_age, -1):
                self.stale = (
                    f"The log has stopped growing: its last row is of {instant(latest.last)}, more than "
                    f"{monitor.max_age} before {instant(now)}."
                )
        if monitor.label_delay is None:
            return latest
        present = as_of if as_of is not None else latest.last if partial else latest.end
        due = clock.moved(present, "label_delay", monitor.label_delay, -1)
        mature = next((one for one in reversed(self.slices) if one.end <= due), None)
        if mature and monitor.every and clock.moved(mature.end, "every", monitor.every) <= due:
            self.notes.append(f"Later labels are due, but the log has no rows in the slice from {instant(mature.end)}.")
        return mature

    def rows_of(self, one: Slice | None) -> pl.LazyFrame:
        return self.rows.clear() if one is None else self.rows.filter(self.clock.spans(one) if self.clock else True)

    def expected(self, reference: Sequence[Segment]) -> set[Segment]:
        """Note the segments that are new or gone, and give those that the latest slice should have."""
        known = {*reference, *(self.slices[-2].sizes if len(self.slices) > 1 else ())}
        if self.latest is not None and self.monitor.by and known:
            earlier = set(reference) or {segment for one in self.slices[:-1] for segment in one.sizes}
            changes = {
                "New segments": self.latest.sizes.keys() - earlier,
                "Segments that have vanished": known - self.latest.sizes.keys(),
            }
            self.notes += [f"{what}: {some(self.monitor.by, found)}." for what, found in changes.items() if found]
        return known


@dataclass(frozen=True, eq=False)
class Scope:
    """`known` are the segments that a slice should have, `level` is that of every interval, and rules add `notes`."""

    monitor: Monitor
    timeline: Timeline
    reference: pl.LazyFrame | None
    known: Collection[Segment]
    level: float
    notes: list[str]

    def held(self, rows: pl.LazyFrame, columns: Collection[str]) -> pl.DataFrame:
        """The segments and these columns, read once for all the tables that follow."""
        by, schema = self.monitor.by, rows.collect_schema()
        others = [named(name) for name in dict.fromkeys(columns) if name not in by and name in schema]
        return collect(rows.select(*keys(by, schema), *others))


def by_segment(table: pl.DataFrame, count: int) -> dict[Segment, dict[str, Any]]:
    """The rows of a table, by its first `count` columns."""
    return {row[:count]: dict(zip(table.columns[count:], row[count:], strict=True)) for row in table.iter_rows()}
