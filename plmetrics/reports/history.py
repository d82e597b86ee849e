"""The charts behind a verdict: the worst few metrics and columns, over time and by segment."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from plmetrics.core.columns import nan_as_null
from plmetrics.core.plan import collect
from plmetrics.files.request import Request
from plmetrics.monitor import drift
from plmetrics.monitor.config import MISSING, STABILITY
from plmetrics.monitor.findings import Finding
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.wording import short
from plmetrics.namespace import Eval
from plmetrics.present.page import Figure, Section
from plmetrics.reports.parts import (
    BOOTSTRAP_ROWS,
    SEGMENTS,
    SLICE,
    Model,
    Recent,
    distinct,
    figure,
    in_segment,
    one_metric,
    segments_size,
)

RULES = 4
WORST_SEGMENTS = 2
COLUMNS = 3
LEVEL = 0.95


def history(scope: Scope, found: Sequence[Finding]) -> list[Section]:
    """`found` has the worst first."""
    clock = scope.timeline.clock
    recent = Recent.of(scope.timeline.rows, clock, scope.monitor.every) if clock else None
    recent = recent if recent and recent.count > 1 else None
    # Rules that could not be judged come last, and within a rule the worst are still first.
    ranked = sorted(found, key=lambda one: one.status == "not judged")
    sections = [
        *_performance(scope, [one for one in ranked if one.rule.spec], recent),
        *_stability(scope, [one for one in ranked if one.rule.metric == STABILITY and one.tested], recent),
        *_missing([one for one in ranked if one.rule.metric == MISSING and one.value], recent),
    ]
    if sections and recent and recent.note:
        sections[0] = replace(sections[0], blocks=[recent.note, *sections[0].blocks])
    return sections


def _where(one: Finding) -> str:
    return "overall" if one.segment is None else f"in {one.place.removeprefix('In ')}"


def _performance(scope: Scope, found: Sequence[Finding], recent: Recent | None) -> Iterator[Section]:
    rules: dict[int, list[Finding]] = {}
    for one in found:
        rules.setdefault(id(one.rule), []).append(one)
    shown = list(rules.values())[:RULES]
    specs = [replace(own[0].rule.spec, alias=f"m{i}") for i, own in enumerate(shown) if own[0].rule.spec]
    tables: dict[str, pl.DataFrame] = {}

    def over_time(one: Finding, chosen: Sequence[Any]) -> pl.DataFrame:
        assert recent is not None
        if (key := repr((one.segment, chosen))) not in tables:
            rows, monitor = in_segment(recent.rows, one.segment), scope.monitor
            model = Model(monitor.task, Request(monitor.task, monitor.model).fitted(rows.collect_schema()))
            small = collect(rows.select(pl.len())).item() <= BOOTSTRAP_ROWS
            tables[key] = model.summary(rows, chosen, LEVEL, small, time=recent.start)
        return tables[key]

    for i, own in enumerate(shown):
        rule, figures = own[0].rule, []
        segments = [one for one in own if one.segment is not None and one.tested]
        overall = [one for one in own if one.segment is None]
        worst = [one for one in segments if one.status == "fail"][:WORST_SEGMENTS] or segments[:1]
        for one in [*worst, *overall] if recent else ():
            table = over_time(one, specs if one.segment is None else [specs[i]])
            figures += _timeline(one, one_metric(table, f"m{i}", rule.metric, SLICE))
        figures[1:1] = _segments(segments, scope.level)
        more = len(rules) - RULES if own is shown[-1] else 0
        rest = f"Only the worst {RULES} performance rules have charts; {more:,} more have none." * (more > 0)
        if figures:
            yield Section(f"Performance: {rule.name}", [figures, rest])


def _timeline(one: Finding, table: pl.DataFrame) -> list[Figure]:
    rule, metric = one.rule, one.rule.metric
    if not table[metric].is_finite().any():
        return []
    reference = one.reference if rule.kind == "max_drop" else None
    reference = reference if reference is not None and math.isfinite(reference) else None
    words = [
        f"Each slice, at {LEVEL:.0%} confidence."
        if f"{metric}_low" in table.columns
        else "It has no band, which would be slow to compute on these rows.",
        f"The {'floor' if rule.kind == 'min' else 'ceiling'} is {rule.limit:g}." * (rule.kind in ("min", "max")),
        "This is the champion." * (rule.kind == "margin"),
    ]
    title = f"{metric} {_where(one)}{' (failed)' * (one.status == 'fail' and rule.kind != 'margin')}"
    return [figure(title, " ".join(filter(None, words)), "over_time", table, metric, time=SLICE, reference=reference)]


def _segments(found: Sequence[Finding], level: float) -> list[Figure]:
    drawn = [one for one in found if one.interval and one.value is not None and math.isfinite(one.value)]
    if len(drawn) < 2:
        return []
    some, metric = drawn[:SEGMENTS], drawn[0].rule.metric
    values = {
        metric: [one.value for one in some],
        f"{metric}_low": [one.interval[0] for one in some if one.interval],
        f"{metric}_high": [one.interval[1] for one in some if one.interval],
    }
    names = distinct([", ".join(map(short, (one.segment or {}).values())) for one in some])
    table = pl.DataFrame({"segment": names, "n": [one.n for one in some], **values}, nan_to_null=True).fill_nan(None)
    when = f" in the slice from {some[0].slice}" if some[0].slice else ""
    caption = f"Each segment{when}, at the verdict's {level * 100:.6g}% confidence."
    caption += f" These are the worst {SEGMENTS} of {len(drawn):,}." * (len(drawn) > SEGMENTS)
    return [figure(f"{metric} by segment", caption, "segments", table, metric, **segments_size(len(some)))]


def _worst_columns(found: Sequence[Finding]) -> tuple[list[Finding], str]:
    """The worst finding of each of the worst columns, and a word on the others."""
    worst: dict[str | None, Finding] = {}
    for one in found:
        worst.setdefault(one.column, one)
    rest = f"Charts show the worst {COLUMNS} of {len(worst):,} columns." * (len(worst) > COLUMNS)
    return list(worst.values())[:COLUMNS], rest


def _stability(scope: Scope, found: Sequence[Finding], recent: Recent | None) -> Iterator[Section]:
    monitor, timeline = scope.monitor, scope.timeline
    worst, rest = _worst_columns(found)
    figures, shares = [], []
    for one in worst:
        assert one.column is not None and monitor.reference is not None and timeline.latest is not None

        def own(rows: pl.LazyFrame, segment: Any = one.segment) -> pl.LazyFrame:
            return in_segment(drift.with_predicted(monitor, rows), segment)

        frozen = monitor.reference.saved
        if frozen is None:
            assert scope.reference is not None
            frozen = drift.fitted(monitor, own(scope.reference), [one.column], ())
        shared: dict[str, Any] = {"reference": frozen, "by": list(frozen.by), "weight": monitor.model.get("weight")}
        name = f"{short(one.column)} {_where(one)}"
        if recent is not None:
            table = collect(Eval(own(recent.rows)).stability([one.column], time=recent.start, **shared))
            title = f"Stability of {name}{' (failed)' * (one.status == 'fail')}"
            caption = f"How far each slice is from the reference. The rule's limit is {one.rule.limit:g}."
            figures.append(figure(title, caption, "stability", table.drop(frozen.by), time=SLICE))
        bins = collect(Eval(own(timeline.rows_of(timeline.latest))).stability_bins([one.column], **shared))
        when = f"the slice from {one.slice}" if one.slice else "the log"
        caption = f"Each bin's share of the rows, in the reference and in {when}."
        shares.append(
            figure(f"Bins of {name}", caption, "stability_bins", bins.drop(frozen.by), width=240, height=None)
        )
    if shares:
        yield Section("Stability", [[*figures, *shares], rest])


def _missing(found: Sequence[Finding], recent: Recent | None) -> Iterator[Section]:
    if recent is None or not found:
        return
    worst, rest = _worst_columns(found)
    figures, schema = [], recent.rows.collect_schema()
    for one in worst:
        assert one.column is not None
        values = nan_as_null(one.column, schema)
        shares = Eval(in_segment(recent.rows, one.segment)).metrics(
            pl.len().alias("n"), values.is_null().mean().alias(MISSING), time=recent.start
        )
        title = f"Missing share of {short(one.column)} {_where(one)}{' (failed)' * (one.status == 'fail')}"
        caption = f"The rule's limit is {one.rule.limit:g}."
        figures.append(figure(title, caption, "over_time", collect(shares), MISSING, time=SLICE))
    yield Section("Missing values", [figures, rest])
