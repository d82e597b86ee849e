"""The rows of a monitor's log and of its reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import Problem, WrongValue, col, spelled
from plmetrics.core.labels import is_text
from plmetrics.core.plan import collect
from plmetrics.core.urls import real
from plmetrics.files.finding import find
from plmetrics.files.log import Log
from plmetrics.monitor.clock import Clock, Moment
from plmetrics.monitor.evidence import level_of
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.rule import Rule
from plmetrics.monitor.rule_file import KEYS
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.timeline import Timeline, sizes

T = TypeVar("T")


def on_log(
    monitor: Monitor, rules: Sequence[Rule], as_of: Moment | None, job: Callable[[Scope], T]
) -> tuple[T, list[str]]:
    """`job` of the log's rows and the reference's, and the notes on their files."""
    period, notes = monitor.reference, list[str]()

    def reading(log: Log, rules: Sequence[Rule], time: str | None) -> Log:
        for rule in rules:
            holds_reference = period is None or not period.files or log.source == period.files
            log = rule.reading_reference(log) if holds_reference else rule.reading(log)
        log = monitor.model.request(y_true=None, cluster=None, per=None, by=monitor.by).reading(log)
        return log.reads(time=time, every=monitor.every)

    def with_log(rows: pl.LazyFrame) -> T:
        if period is None or not period.files:
            return job(_scope(monitor, rules, rows, None, as_of))
        # The reference's own files need only what is compared.
        compared, own = [rule for rule in rules if rule.needs_reference], replace(monitor.log, labels=None)
        own = reading(replace(own, source=period.files), compared, monitor.time if period.dated else None)
        return own.run(lambda other: job(_scope(monitor, rules, rows, other, as_of)), notes)

    try:
        return reading(monitor.log, rules, monitor.time).run(with_log, notes), [spelled(note, KEYS) for note in notes]
    except Problem as error:
        # The caller gives the times, so its own words hold for those.
        error.spell(error.spelling if error.option in ("as_of", "start", "end") else KEYS)
        raise


def _scope(
    monitor: Monitor, rules: Sequence[Rule], rows: pl.LazyFrame, other: pl.LazyFrame | None, as_of: Moment | None
) -> Scope:
    schema = rows.collect_schema()
    if nested := [name for name in monitor.by if schema[name].is_nested()]:
        cause = f"by names {col(nested[0])}, which holds {schema[nested[0]]}."
        raise WrongValue(cause, "A segment needs one value a row.")
    reference = _reference_rows(monitor, rows, other)
    segments = [] if reference is None else list(sizes(reference, monitor.by))
    if reference is not None and not segments:
        raise WrongValue("The reference is empty.", "Check its until, from or path, and any where, against the log.")
    timeline = Timeline(monitor, rows, as_of, segments)
    if monitor.time and not monitor.every and timeline.latest and all(timeline.latest.n < r.min_rows for r in rules):
        timeline.notes.append(f"Each distinct {monitor.time} is a slice. For longer ones, add every to [data].")
    return Scope(monitor, timeline, reference, level_of(timeline, rules), [*timeline.notes, *timeline.changes()])


def _reference_rows(monitor: Monitor, rows: pl.LazyFrame, other: pl.LazyFrame | None) -> pl.LazyFrame | None:
    if (period := monitor.reference) is None or (other is None and period.until is None):
        return None
    if other is not None:
        # Each file is typed on its own, so a key may be a number in one and text in the other.
        types = {name: pl.String if is_text(dtype) else dtype for name, dtype in rows.collect_schema().items()}
        rows = other.with_columns(named(name).cast(types[name], strict=False) for name in monitor.by)
    if monitor.time is None or not period.dated:
        return rows
    return rows.filter(Clock(monitor.time, rows.collect_schema()).within(period.start, period.until))


def overlap(scope: Scope, rules: Sequence[Rule]) -> str | None:
    """A slice that is compared with itself would pass whatever it held."""
    monitor, timeline, period = scope.monitor, scope.timeline, scope.monitor.reference
    if period is None or not period.files:
        return None
    judged = [one for rule in rules if rule.needs_reference and (one := rule.slice_in(timeline))]
    if not judged or not (shared := sorted(_files(period.files) & _files(monitor.log.source))):
        return None

    def holds_judged(rows: pl.LazyFrame) -> bool:
        if monitor.time is None:
            return True
        clock = Clock(monitor.time, rows.collect_schema())
        inside = pl.any_horizontal(clock.between(one.first, one.last) for one in judged) & clock.within(
            period.start, period.until
        )
        return bool(collect(rows.select(inside.any())).item())

    log = replace(monitor.log, source=tuple(shared), labels=None, where=None)
    if not log.reads(time=monitor.time, every=monitor.every).run(holds_judged, []):
        return None
    return "The reference holds rows of the slice that is judged. End it earlier with until, or name other files."


def _files(paths: Sequence[str]) -> set[str]:
    files = [path for path in paths if path != "-"]
    return {real(found.path) for found in find(files)} if files else set()
