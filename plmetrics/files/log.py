"""The files or the frame of a log, and how to make its rows from them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import Problem, WrongType, WrongValue, arg, marked, opt
from plmetrics.core.instants import from_epoch, shown_in
from plmetrics.core.labels import Label
from plmetrics.core.sources import as_frame
from plmetrics.files.agreeing import Labels
from plmetrics.files.columnar import FRAME
from plmetrics.files.finding import Source, find, watching
from plmetrics.files.late_labels import LabelTable, LateLabels
from plmetrics.files.names import as_typed
from plmetrics.files.options import ReadOptions, folded
from plmetrics.files.scan import Opened
from plmetrics.files.scratch import STDIN, title
from plmetrics.query import sql

T = TypeVar("T")


@dataclass(frozen=True)
class Log:
    """Plain data. `columns` are the names that a job reads, which may differ from the files' in letter case."""

    source: tuple[str, ...]
    reading: ReadOptions = field(default_factory=ReadOptions)
    columns: tuple[str, ...] = ()
    where: str | None = None
    labels: LateLabels | None = None
    nan_as_missing: bool = False
    inputs: tuple[tuple[str, Label | None], ...] = ()
    """Those of `columns` that hold labels, predictions or weights, rather than keys, each with its positive label."""
    calendar: bool = False
    """Whether the job slices time by the calendar or the clock, so that numbers there must count from 1970."""
    query: str = ""
    """The SQL that reads the log, if that is the job."""
    frame: pl.LazyFrame | None = field(default=None, compare=False, repr=False)
    """The rows of a log whose `source` names no file."""

    def of(self, data: Any) -> Log:
        """The same log, with its rows from a frame, a path or a list of paths."""
        places: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
        if places and all(isinstance(place, str | os.PathLike) for place in places):
            return replace(self, source=tuple(map(os.fspath, places)), frame=None)
        try:
            return replace(self, source=(), frame=as_frame(data).lazy())
        except WrongType:
            raise WrongType(
                f"{arg('data')} must be a frame, a path or a list of paths, not {type(data).__name__}.",
                "Make one frame of it, with pl.DataFrame or pl.concat.",
            ) from None

    def reads(
        self,
        *columns: str | None,
        numbers: Sequence[str | None] = (),
        time: str | None = None,
        every: object = None,
        keys: Sequence[str] = (),
        inputs: Sequence[tuple[str, Label | None]] = (),
    ) -> Log:
        """The same log, for a job that also reads these columns."""
        values = {*map(folded, filter(None, (*self.reading.numbers, *numbers, time))), *map(folded, dict(inputs))}
        matched = [name for name in _matched(self.where) if name not in {*values, *self.classes}]
        reading = replace(
            self.reading,
            numbers=(*self.reading.numbers, *filter(None, numbers)),
            times=(*self.reading.times, *filter(None, [time])),
            keys=(*self.reading.keys, *keys, *matched, *(self.labels.on if self.labels else ())),
        )
        names = dict.fromkeys(filter(None, (*self.columns, *columns, *numbers, time)))
        calendar = self.calendar or (every is not None and not str(every).endswith("i"))
        return replace(self, reading=reading, columns=tuple(names), inputs=(*self.inputs, *inputs), calendar=calendar)

    @property
    def classes(self) -> Labels:
        return {folded(name): label for name, label in self.inputs}

    @property
    def place(self) -> str:
        return ", ".join(STDIN if path == "-" else title(path) for path in self.source) or FRAME

    def filters_by(self, name: str) -> bool:
        """Whether `where` may read this column of a file."""
        return re.search(rf"(?<!\w){re.escape(folded(name))}(?!\w)", folded(self.where or "")) is not None

    def needs(self, name: str) -> bool:
        """Whether the job may read this column of a file."""
        listed = [*self.columns, *(self.labels.on if self.labels else ())]
        return folded(name) in map(folded, listed) or self.filters_by(name)

    def doubts(self, opened: Opened) -> list[str]:
        """Notes on the labels that a job has read, or on the columns that its query names."""

        def watched(name: str) -> bool:
            return folded(name) in self.classes or replace(self, where=self.query).filters_by(name)

        return opened.doubts(watched, f"{self.where} {self.query}")

    def label_table(self) -> LabelTable | None:
        if (labels := self.labels) is None:
            return None
        # The label file comes from another system, so the log's layout says nothing of its own.
        numbers = (labels.truth,) * (labels.column in self.reading.numbers) if labels.apart else self.reading.numbers
        reading = ReadOptions(text=self.reading.text, numbers=numbers, decimal=self.reading.decimal, keys=labels.on)
        with watching(sources := find(labels.source)):
            opened = Opened(sources, reading, {folded(labels.truth): None})
            table = opened.run(lambda frame: LabelTable(labels, frame))
            doubts = opened.doubts(lambda name: folded(name) == folded(labels.truth), self.where or "")
        table.notes += [*opened.notes, *doubts]
        return table

    def run(self, job: Callable[[pl.LazyFrame], T], notes: list[str], found: Sequence[Source] = ()) -> T:
        """`job` of all the rows. What the user should know of the files is added to `notes`."""
        held = None if self.source else self.frame
        sources, labels = found or (find(self.source) if held is None else []), self.label_table()
        notes += labels.notes if labels else []

        def on_rows(frame: pl.LazyFrame) -> tuple[T, list[str]]:
            result = job(self.rows(frame, labels, self.place))
            return result, [*labels.unmatched(frame, self.place), *self._lopsided(frame, labels)] if labels else []

        with watching(sources):
            opened = Opened(sources if held is None else held, self.reading, self.classes)
            result, unmatched = opened.run(on_rows)
            notes += [*opened.notes, *self.doubts(opened), *unmatched]
        return result

    def lopsided(self, sources: Sequence[Source], rows: int, missing: int) -> list[str]:
        """What `run` says of labels that are few and of one class, for a job that has read the files one by one.

        Of its `rows`, `missing` lacked an input. The ids are read again only if that leaves a doubt.
        """
        if not (self.labels and self.labels.unsettled and (missing > rows / 2 or self.filters_by(self.labels.column))):
            return []
        labels = self.label_table()
        with watching(sources):
            return Opened(sources, self.reading, self.classes).run(lambda frame: self._lopsided(frame, labels))

    def _lopsided(self, frame: pl.LazyFrame, labels: LabelTable | None) -> list[str]:
        if labels is None or not labels.spec.unsettled:
            return []
        # A condition on the truth would hide the rows that have none.
        log = replace(self, where=None) if self.filters_by(labels.spec.column) else self
        return labels.spec.lopsided(log.rows(frame, labels, self.place))

    def require_rows(self, rows: pl.LazyFrame) -> None:
        """Refuse a log with nothing in it, whose table would pass for a result."""
        if not rows.select(pl.len()).collect().item():
            self.refuse_as_empty()

    def refuse_as_empty(self) -> None:
        if self.where is None:
            raise WrongValue(f"{self.place} has column names but no rows.", "Check the job that wrote it.")
        raise WrongValue(
            f"No row of {self.place} meets {opt('where')}.", "Check the condition's values and their letter case."
        )

    def rows(self, frame: pl.LazyFrame, labels: LabelTable | None, place: str) -> pl.LazyFrame:
        if labels is not None:
            frame = labels.joined(frame, place)
        if self.nan_as_missing:
            frame = frame.with_columns(pl.selectors.float().fill_nan(None))
        if self.where is not None:
            frame = flagged(frame, self.where, "__kept").filter(named("__kept")).drop("__kept")
        for name, dtype in frame.collect_schema().items() if self.calendar or self.reading.epoch else ():
            if dtype.is_numeric() and self.reading.wanted(name) == "times":
                times = from_epoch(frame, name, self.reading.epoch)
                frame = frame.with_columns(shown_in(times, self.reading.time_zone or "UTC"))
        return as_typed(frame, self.columns, place)


def _matched(condition: str | None) -> list[str]:
    if not condition:
        # The parser is slow to import.
        return []
    from plmetrics.query.keys import keys_of_condition

    return keys_of_condition(condition)


def flagged(frame: pl.LazyFrame, condition: str, name: str, option: str = "where") -> pl.LazyFrame:
    """The frame with a Boolean column for a condition in SQL."""
    from plmetrics.files.conditions import fitted
    from plmetrics.query.syntax import SQLSyntaxError, check_condition

    try:
        check_condition(condition)
        # The line break ends a comment.
        rows = sql(fitted(f'SELECT *, ({condition}\n) AS "{name}" FROM log', [frame]), log=frame)
    except SQLSyntaxError:
        raise WrongValue(
            f"{opt(option)} cannot be used: {condition!r} is not valid SQL.",
            "Put text and dates in single quotes, and a column name with spaces in double quotes.",
        ) from None
    except pl.exceptions.ComputeError:
        raise
    except (ValueError, pl.exceptions.PolarsError) as error:
        cause, cure = (error.cause, error.cure) if isinstance(error, Problem) else (error, "")
        line = marked(cause).removeprefix("sql: ").strip().splitlines()[0].rstrip(".")
        raise WrongValue(f"{opt(option)} cannot be used: {line}{'' if line.endswith('?') else '.'}", cure) from None
    if rows.collect_schema()[name] != pl.Boolean:
        raise WrongValue(f"{opt(option)} must be a condition in SQL, such as \"region = 'north' AND amount > 0\".")
    return rows
