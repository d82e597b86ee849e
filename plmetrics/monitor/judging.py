"""A monitor's rules, judged on its log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue
from plmetrics.core.plan import collect
from plmetrics.files.finding import find, is_url
from plmetrics.monitor import drift, performance
from plmetrics.monitor.config import MISSING, STABILITY, Moment, Monitor
from plmetrics.monitor.cures import errors_in_keys, in_keys
from plmetrics.monitor.findings import Finding
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.timeline import Clock, Slice, Timeline, sizes
from plmetrics.monitor.verdict import Verdict

T = TypeVar("T")
_MOSTLY_LABELLED = 0.9


def on_files(monitor: Monitor, job: Callable[[pl.LazyFrame, pl.LazyFrame | None], T], notes: list[str]) -> T:
    """`job` of the log's rows, and of the reference's own files if it has any."""

    def with_log(rows: pl.LazyFrame) -> T:
        if monitor.reference is None or not monitor.reference.files:
            return job(rows, None)
        return monitor.reference_reading().run(lambda other: job(rows, other), notes)

    with errors_in_keys():
        result = monitor.reading().run(with_log, notes)
    notes[:] = map(in_keys, notes)
    return result


def scope_of(monitor: Monitor, rows: pl.LazyFrame, other: pl.LazyFrame | None, as_of: Moment | None) -> Scope:
    schema = rows.collect_schema()
    if nested := [name for name in monitor.by if schema[name].is_nested()]:
        raise WrongValue(f"by names {nested[0]!r}, which holds {schema[nested[0]]}. A segment needs one value a row.")
    reference = _reference_rows(monitor, rows, other)
    segments = [] if reference is None else list(sizes(reference, monitor.by))
    if reference is not None and not segments:
        raise WrongValue("The reference is empty.", "Check its until, from or path, and any where, against the log.")
    timeline = Timeline(monitor, rows, as_of)
    tests = 0
    for rule in (rule for rule in monitor.rules if not rule.point):
        judged = timeline.mature if rule.spec else timeline.latest
        large = (
            [n for n in judged.sizes.values() if n >= rule.min_rows]
            if judged and monitor.by and rule.by_segment
            else []
        )
        tests += (1 + len(large)) * (len(rule.columns) or 1)
    # Bonferroni's correction holds however the tests overlap, and gives each an interval that matches its verdict.
    return Scope(monitor, timeline, reference, timeline.expected(segments), 1 - monitor.false_alarms / max(tests, 1))


def _reference_rows(monitor: Monitor, rows: pl.LazyFrame, other: pl.LazyFrame | None) -> pl.LazyFrame | None:
    if (period := monitor.reference) is None or (other is None and period.until is None):
        return None
    if other is not None:
        schema = rows.collect_schema()
        # Each file is typed on its own, so a key may be a number in one and text in the other.
        rows = other.with_columns(named(name).cast(_plain(schema[name]), strict=False) for name in monitor.by)
    if monitor.time is None or (period.start is None and period.until is None):
        return rows
    return rows.filter(Clock(monitor.time, rows.collect_schema()).within(period.start, period.until))


def _plain(dtype: pl.DataType) -> pl.DataType:
    return pl.String() if isinstance(dtype, pl.Enum | pl.Categorical) else dtype


def judge(scope: Scope) -> Verdict:
    monitor, timeline = scope.monitor, scope.timeline
    notes = [*timeline.notes, *_on_saved(monitor)]
    found: list[Finding] = []
    if rules := [rule for rule in monitor.rules if rule.spec]:
        found += performance.findings(scope, rules)
        notes += _on_unlabelled(found, timeline.mature)
        if (challengers := monitor.challengers()) and set(challengers) <= set(monitor.outputs):
            notes.append("The challenger is the champion's own column, so it cannot be worse.")
        if timeline.mature is not None and timeline.mature is not timeline.latest:
            notes.append(f"Labels take {monitor.label_delay}, so performance is judged as of {timeline.mature.label}.")
    for metric, judged in ((STABILITY, drift.stability), (MISSING, drift.missing)):
        rules = [rule for rule in monitor.rules if rule.metric == metric]
        if rules and timeline.latest is not None:
            found += judged(scope, rules, timeline.latest)
        else:
            found += [
                Finding(rule, None, None, name).unjudged(performance.NO_SLICE)
                for rule in rules
                for name in rule.columns
            ]
    order = {id(rule): i for i, rule in enumerate(monitor.rules)}
    doubt = " ".join(filter(None, [timeline.stale, _overlap(scope)]))
    return Verdict(sorted(found, key=lambda one: order[id(one.rule)]), notes, doubt or None, scope.level)


def _on_unlabelled(found: Sequence[Finding], judged: Slice | None) -> list[str]:
    """The labels that come first are seldom a fair sample."""
    used, total = max(one.n for one in found), sum(judged.sizes.values()) if judged else 0
    if not 0 < used < _MOSTLY_LABELLED * total:
        return []
    return [
        f"Performance is judged on {used:,} of the slice's {total:,} rows. The others lack a label or a prediction. "
        "If their labels are yet to come, set label_delay."
    ]


def _overlap(scope: Scope) -> str | None:
    """A slice that is compared with itself would pass whatever it held."""
    monitor, timeline, period = scope.monitor, scope.timeline, scope.monitor.reference
    if period is None or not period.files:
        return None
    compared = [rule for rule in monitor.rules if rule.kind == "max_drop" or rule.metric == STABILITY]
    judged = [one for rule in compared if (one := timeline.mature if rule.spec else timeline.latest)]
    if not judged or not (shared := sorted(_files(period.files) & _files(monitor.log.source))):
        return None

    def holds_judged(rows: pl.LazyFrame) -> bool:
        if monitor.time is None:
            return True
        clock = Clock(monitor.time, rows.collect_schema())
        inside = pl.any_horizontal(clock.spans(one) for one in judged) & clock.within(period.start, period.until)
        return bool(collect(rows.select(inside.any())).item())

    if (
        not replace(monitor.log, source=tuple(shared), labels=None, where=None)
        .reads(time=monitor.time)
        .run(holds_judged, [])
    ):
        return None
    return "The reference holds rows of the slice that is judged. End it earlier with until, or name other files."


def _files(paths: Sequence[str]) -> set[str]:
    local = [path for path in paths if path != "-" and not is_url(path)]
    return {*filter(is_url, paths), *(str(Path(found.path).resolve()) for found in (find(local) if local else ()))}


def _on_saved(monitor: Monitor) -> list[str]:
    """Saved bins can judge only the groups that they were made for. Segments differ from the whole by nature."""
    saved = monitor.reference.saved if monitor.reference else None
    if saved is None or not any(rule.metric == STABILITY for rule in monitor.rules):
        return []
    if not saved.n:
        raise WrongValue("The saved reference is empty.", "Make it again from some rows.")
    if absent := [name for name in saved.by if name not in monitor.by]:
        raise WrongValue(f"The saved reference has bins for each {absent[0]!r}.", "Add that to by in [data].")
    groups = f"for each {' and '.join(saved.by)}" if saved.by else "for all rows together"
    return [f"The saved reference has bins {groups}, so stability is judged only so."] if monitor.by else []
