"""The slices of a log, which of them is judged, and what is odd about it."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise, zip_longest
from statistics import median
from typing import Any, cast

import polars as pl

from plmetrics.core.columns import nan_as_null
from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.plan import collect
from plmetrics.core.time import is_on_the_clock
from plmetrics.monitor.clock import Clock, Moment
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.wording import Segment, instant, some

MAX_SEGMENTS = 10_000
MAX_SLICES = 50_000
AT = "__at"
"""The column that says which of several slices a row is in."""
_PARTIAL = 0.1
"""A slice is partial if it stops earlier than the others do by this share of its length."""
_COMPLETE = 0.01
"""It is complete if it does so by less than this, beyond how much they vary."""
_USUAL_SLICES = 12
_EMPTY_SLICES = 366
"""A history has no more than these of one gap."""


@dataclass(frozen=True, eq=False)
class Slice:
    """`first` and `last` are the times of its own rows. All four times are None in a log without any."""

    start: Any
    end: Any
    first: Any
    last: Any
    sizes: Mapping[Segment, int]
    before: Collection[Segment] = ()
    """The segments of the slice before it."""
    seen: int = 0
    """How many segments the reference and the log have had by now."""

    @property
    def label(self) -> str | None:
        return None if self.start is None else instant(self.start)

    @property
    def n(self) -> int:
        return sum(self.sizes.values())

    @property
    def covered(self) -> float:
        return 1.0 if self.start == self.end else float((self.last - self.start) / (self.end - self.start))


@dataclass(frozen=True, eq=False)
class Window:
    """Slices whose rows are judged together: in every group, or only in one, where the empty one is overall."""

    slices: Sequence[Slice]
    group: Mapping[str, Any] | None = None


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
    """`rows` are the log's up to `as_of`, and `slices` those that can be judged, after a reference in the same log.

    `known` are the reference's segments. `mature` is the latest slice whose labels are due, and `silent` a complete
    one without rows after the `latest`. Months differ in length, so others may be `also_due` along with `mature`.
    """

    def __init__(self, monitor: Monitor, rows: pl.LazyFrame, as_of: Moment | None, known: Collection[Segment]) -> None:
        self.monitor, self.rows, self.known, self.notes = monitor, rows, known, list[str]()
        self.clock = None if monitor.time is None else Clock(monitor.time, rows.collect_schema())
        self.stale: str | None = None
        self.silent: Slice | None = None
        self.also_due: Sequence[Slice] = ()
        self.partial = False
        self._starts: list[Any] = []
        if (clock := self.clock) is None:
            if as_of is not None:
                raise WrongValue(f"{opt('as_of')} needs the column of times.", 'Add time = "..." to [data].')
            found = sizes(rows, monitor.by)
            self.begun = self.slices = [Slice(None, None, None, None, found)] if found else []
            self.latest = self.mature = self.slices[-1] if found else None
        else:
            if as_of is not None:
                self.rows = rows.filter(
                    (clock.expr <= clock.literal(clock.through(opt("as_of"), as_of))).fill_null(True)
                )
            self.begun = self._slices(clock)
            self._stand(clock, as_of)
            if self.partial and monitor.false_alarms_per:
                self.rows = self.rows.filter(clock.expr < clock.literal(self.begun[-1].first))
        if max((len(one.sizes) for one in self.begun), default=0) > MAX_SEGMENTS:
            raise WrongValue(f"by gives over {MAX_SEGMENTS:,} segments, too many to judge.", "Choose coarser ones.")

    def then(self, place: int, as_of: Moment) -> Timeline:
        """As it was at a moment after the last row of one of the slices that have `begun`."""
        assert self.clock is not None
        past = copy.copy(self)
        past.begun, past.notes, past.stale, past.silent = self.begun[: place + 1], [], None, None
        past.also_due = ()
        past._stand(self.clock, as_of)
        return past

    @property
    def current(self) -> Slice | None:
        """The last slice that the verdict speaks of, with rows or without."""
        return self.silent or self.latest

    def _history(self) -> Iterator[tuple[int, Slice]]:
        """Each slice, with the place of the last that has `begun`. Where only complete ones count, empty ones do."""
        clock, every = self.clock, self.monitor.every
        for place, (one, following) in enumerate(zip_longest(self.begun, self.begun[1:])):
            yield place, one
            end = following.start if following else (self.silent or one).end
            for _ in range(_EMPTY_SLICES):
                if not (clock and every and self.monitor.false_alarms_per and one.end < end):
                    break
                one = Slice(one.end, clock.moved(one.end, "every", every), one.end, one.end, {})
                yield place, one

    def earlier(self) -> list[tuple[int, Moment]]:
        """The arguments of `then` for each slice before the `current` one."""
        if self.clock is None or (current := self.current) is None:
            return []
        return [(place, self._end_of(one)) for place, one in self._history() if one.start < current.start]

    def ends(self) -> list[tuple[int, Moment]]:
        """The same for every slice. For one that is under way, the `as_of` is the end of the log."""
        ends = [(place, self._end_of(one)) for place, one in self._history()]
        if self.partial:
            so_far = self._end_of(self.begun[-1], so_far=True)
            # Its last day would pass for all of the slice.
            early = so_far == ends.pop()[1] and self.slices != self.begun and isinstance(so_far, date)
            ends += [] if early else [(len(self.begun) - 1, so_far)]
        return ends

    def _end_of(self, one: Slice, *, so_far: bool = False) -> Moment:
        """The `as_of` that takes in all of a slice: its last day, if slices are whole days."""
        assert self.clock is not None
        every = self.monitor.every
        last: Any = one.last if every is None or so_far else one.end - self.clock.least
        if isinstance(last, datetime) and (self.clock.tick or (every is not None and not is_on_the_clock(every))):
            return last.date()
        return cast(Moment, last)

    def _slices(self, clock: Clock) -> list[Slice]:
        monitor, rows, period = self.monitor, self.rows, self.monitor.reference
        if (until := None if period is None or period.files else period.until) is not None:
            rows = rows.filter(~clock.within(None, until))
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
        slices: list[Slice] = []
        seen = set(self.known)
        for begin, first, last, *columns, counts in lists.iter_rows():
            end = begin + clock.tick if monitor.every is None else clock.moved(begin, "every", monitor.every)
            segments = zip(*columns, strict=True) if columns else [()]
            own = dict(zip(segments, counts, strict=True))
            seen.update(own)
            slices.append(Slice(begin, end, first, last, own, slices[-1].sizes if slices else (), len(seen)))
        # The reference may end within a slice.
        cut = monitor.false_alarms_per and slices and until is not None and slices[0].start < clock.at("until", until)
        return slices[1:] if cut else slices

    def _stand(self, clock: Clock, as_of: Moment | None) -> None:
        """Find what is judged at this moment, or at the end of the log."""
        monitor, self.slices = self.monitor, self.begun
        self.latest = self.mature = last = self.begun[-1] if self.begun else None
        if last is None:
            return
        now = None if as_of is None else clock.at(opt("as_of"), as_of)
        self._judge_age(clock, last, now)
        if monitor.false_alarms_per is None:
            usual = median([one.covered for one in self.begun[-9:-1]] or [1 - _PARTIAL])
            self.partial = last.last + clock.tick < last.end and last.covered < usual - _PARTIAL
            if self.partial:
                self.notes.append(f"The slice from {last.label} is partial: its last row is of {instant(last.last)}.")
            present = now if now is not None else last.last if self.partial else last.end
        else:
            self._leave_incomplete(clock, last, as_of)
            # Not the present itself, so that runs within one slice agree.
            present = (self.current or last).end
        if monitor.label_delay is not None:
            due = clock.moved(present, "label_delay", monitor.label_delay, -1)
            self.mature = mature = next((one for one in reversed(self.slices) if one.end <= due), None)
            if monitor.false_alarms_per and self.current:
                before = clock.moved(self.current.start, "label_delay", monitor.label_delay, -1)
                self.also_due = [one for one in self.slices if before < one.end <= due and one is not mature]
            if mature and monitor.every and clock.moved(mature.end, "every", monitor.every) <= due:
                empty = instant(mature.end)
                self.notes.append(f"Later labels are due, but the log has no rows in the slice from {empty}.")

    def _judge_age(self, clock: Clock, latest: Slice, as_of: Any) -> None:
        """Note a log that has stopped, or that is ahead of the clock."""
        monitor = self.monitor
        # A day's grace allows for a column on another zone's clock.
        if as_of is None and not clock.dtype.is_integer() and latest.last > clock.now() + timedelta(days=1):
            ahead = f"The log's last row is of {instant(latest.last)}, in the future. Leave such rows out with where."
            if monitor.max_age is None:
                self.notes.append(ahead)
            else:
                self.stale = ahead
        if monitor.max_age is not None:
            now = clock.now() if as_of is None else as_of
            if latest.last < clock.moved(now, "max_age", monitor.max_age, -1):
                self.stale = (
                    f"The log has stopped growing: its last row is of {instant(latest.last)}, more than "
                    f"{monitor.max_age} before {instant(now)}."
                )

    def _leave_incomplete(self, clock: Clock, last: Slice, as_of: Moment | None) -> None:
        every = self.monitor.every
        assert every is not None
        over = None if as_of is None else clock.through(opt("as_of"), as_of) + clock.least
        self.partial = not (self._looks_complete(clock, last) if over is None else last.end <= over)
        if self.partial:
            self.slices = self.begun[:-1]
            self.latest = self.mature = self.slices[-1] if self.slices else None
            judged = f", so the last complete one is judged, from {self.latest.label}" if self.latest else ""
            self.notes.append(f"The slice from {last.label} is not complete{judged}.")
            if self.latest and self.latest.end < last.start:
                self._fall_silent(clock, every, self.latest, last.start)
        elif over is not None and clock.moved(last.end, "every", every) <= over:
            end = pl.DataFrame({clock.name: clock.series([over])}).select(clock.start(every)).item()
            self._fall_silent(clock, every, last, end)

    def _fall_silent(self, clock: Clock, every: str, last: Slice, end: Any) -> None:
        """No slice has rows from the `last` one to this `end`. That is no pass, unless the log has such gaps."""
        start = clock.moved(end, "every", every, -1)
        self.silent = Slice(start, end, start, start, {}, last.sizes, last.seen)
        empty = f"The log has no rows from {instant(last.end)} "
        empty += f"until {instant(end)}" if self.partial else "on"
        self.notes.append(f"{empty}, so the slice before that is judged.")
        if self.monitor.max_age is None:
            if not self._starts:
                starts = self.rows.select(clock.start(every).unique().drop_nulls().sort())
                self._starts.extend(collect(starts).to_series())
            steps = [(b - a, a, b) for a, b in pairwise(self._starts) if b <= last.start]
            _, before, after = max(steps, default=(None, last.start, last.end))
            # Twice the longest, for a holiday beside a weekend.
            if end - last.end > 2 * (after - clock.moved(before, "every", every)):
                self.stale = f"{empty}, which is unlike its past. If such a gap is usual, set max_age."

    def _looks_complete(self, clock: Clock, last: Slice) -> bool:
        """Whether its rows go on as long as those of the slices before it do. Today's date is never over."""
        every = str(self.monitor.every)
        if last.last + clock.tick >= last.end:
            return clock.dtype.is_integer() or not last.last <= clock.now() < last.end
        ends = self.rows.group_by(start=clock.start(every)).agg(last=clock.expr.max()).drop_nulls()
        *earlier, own = (
            clock.moved(start, "every", every) - final
            for start, final in collect(ends.sort("start").tail(_USUAL_SLICES + 1)).iter_rows()
        )
        if not earlier:
            return last.covered > 1 - _PARTIAL
        gaps = sorted(gap / (last.end - last.start) for gap in earlier)
        spread = median(abs(gap - median(gaps)) for gap in gaps)
        # One outage is not a habit.
        return bool(own / (last.end - last.start) <= gaps[-2 if len(gaps) > 3 else -1] + 8 * spread + _COMPLETE)

    def rows_of(self, one: Slice | None) -> pl.LazyFrame:
        if one is None or not one.sizes:
            return self.rows.clear()
        return self.rows.filter(self.clock.between(one.first, one.last) if self.clock else True)

    def rows_in(self, windows: Sequence[Window]) -> pl.LazyFrame:
        """The rows of each window, with its place in `AT`. All have groups of the same columns, or none."""
        if not windows or (windows[0].group is None and not windows[1:]):
            return self.rows_of(windows[0].slices[0] if windows else None).with_columns(pl.lit(0).alias(AT))
        clock, schema, by = self.clock, self.rows.collect_schema(), list(windows[0].group or ())
        assert clock is not None
        places, groups, slices = zip(
            *((i, one.group or {}, part) for i, one in enumerate(windows) for part in one.slices), strict=True
        )
        asked = pl.LazyFrame(
            [
                pl.Series(AT, places, pl.Int32),
                clock.series([one.start for one in slices]).alias("__start"),
                *(pl.Series(f"__by{i}", [one[name] for one in groups], schema[name]) for i, name in enumerate(by)),
            ]
        )
        rows = self.rows.filter(clock.between(min(one.first for one in slices), max(one.last for one in slices)))
        rows = rows.with_columns(*private(by, schema), __start=clock.start(self.monitor.every))
        on = asked.collect_schema().names()[1:]
        return rows.join(asked, on=on, nulls_equal=True, maintain_order="left").drop(on)

    def changes(self) -> list[str]:
        """Notes on the segments that are new or gone."""
        latest, by = self.latest, self.monitor.by
        if latest is None or not by or not (known := {*self.known, *latest.before}):
            return []
        earlier = set(self.known) or {segment for one in self.slices[:-1] for segment in one.sizes}
        changes = {
            "New segments": latest.sizes.keys() - earlier,
            "Segments that have vanished": known - latest.sizes.keys(),
        }
        return [f"{what}: {some(by, found)}." for what, found in changes.items() if found]
