"""The charts of a check. Each draws the limit of its own rule."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any, TypeAlias

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.plan import collect
from plmetrics.core.spec import Metric
from plmetrics.files.model import Model
from plmetrics.monitor import charts as drawing
from plmetrics.monitor.charts import SEGMENTS, SLICE, Chart, Recent, in_segment
from plmetrics.monitor.distances import RowDistance
from plmetrics.monitor.drift import StabilityIndex, fitted_bins, watched
from plmetrics.monitor.estimated import BLIND, Estimated, as_in_reference, options_of
from plmetrics.monitor.performance import Challenger, Performance
from plmetrics.monitor.rule import Finding, Rule, grouped
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.values import OfValues
from plmetrics.monitor.wording import share, short
from plmetrics.namespace import Eval
from plmetrics.present.page import Section
from plmetrics.reports.saving import figure

Charts: TypeAlias = tuple[str, list[Chart], str]
"""A section of the report: its title, its charts, and a word on what they leave out."""

COLUMNS_DRAWN = 3
RULES_DRAWN = 4
WORST_SEGMENTS = 2
LEVEL = 0.95
_MARKS = {"fail": " (failed)", "warn": " (warning)", "inconclusive": " (inconclusive)"}


def history(scope: Scope, found: Sequence[Finding]) -> list[Section]:
    """What each kind of rule draws of its worst findings. The kind of the worst comes first."""
    clock, sections = scope.timeline.clock, list[Section]()
    recent = Recent.of(scope.timeline.rows, clock, scope.monitor.every) if clock else None
    recent = recent if recent and recent.count > 1 else None
    # Rules that could not be judged come last, and within a rule the worst are still first.
    ranked = sorted(found, key=lambda one: one.status == "not judged")
    for own in grouped(ranked, lambda one: (one.rule.measure, isinstance(one.rule, OfValues))):
        for title, charts, rest in _charts(own[0].rule, scope, own, recent):
            note = recent.note if recent and not sections else ""
            figures = [figure(chart.timed(recent)) for chart in charts]
            sections += [Section(title, [note, figures, rest])] if charts else []
    return sections


@singledispatch
def _charts(kind: Rule, scope: Scope, found: Sequence[Finding], recent: Recent | None) -> Iterator[Charts]:
    """A rule's aggregate over time. `found` has the worst first. `recent` is None without slices for a line."""
    if recent is None:
        return
    worst, rest = _worst_columns(one for one in found if one.value or one.broken)
    charts, silent = [], scope.timeline.silent
    starts = [*recent.starts, *([silent.start] if silent else [])]
    slices = pl.LazyFrame({SLICE: pl.Series(starts, dtype=recent.starts.dtype)})
    for one in worst:
        rule, rows = one.rule, in_segment(recent.rows, one.segment)
        own = rows.group_by(recent.start).agg(n=pl.len(), value=rule.aggregate(one.column, scope))
        # A slice without rows is a point or a gap, so that the line does not hide it.
        value = pl.when(pl.col("n").is_null()).then(rule.of_nothing).otherwise("value").alias(rule.metric)
        table = collect(slices.join(own, on=SLICE, how="left").select(SLICE, "n", value).sort(SLICE))
        what, limits = rule.measured(one.column), _limits(one, found)
        title = _title(one, what[0].upper() + what[1:])
        charts.append(Chart(title, _reading(one), "over_time", table, rule.metric, time=SLICE, limits=limits))
    yield kind.heading or kind.measured(None).capitalize(), charts, rest


@_charts.register(StabilityIndex)
def _stability(kind: Rule, scope: Scope, found: Sequence[Finding], recent: Recent | None) -> Iterator[Charts]:
    monitor = scope.monitor
    worst, rest = _worst_columns(one for one in found if one.tested)
    lines, shares = [], []
    for one in worst:
        assert one.column is not None and one.window is not None and monitor.reference is not None
        columns, name = [one.column], short(one.column)

        def own(rows: Any, segment: Any = one.segment, columns: Any = columns) -> pl.LazyFrame:
            return in_segment(watched(monitor, rows, columns), segment)

        frozen = monitor.reference.saved or fitted_bins(monitor, own(scope.reference), columns, ())
        shared: dict[str, Any] = {"reference": frozen, "by": list(frozen.by), **monitor.model.only("weight")}
        if recent is not None and isinstance(rule := one.rule, StabilityIndex) and rule.measures:
            against: dict[str, Any] = (
                shared | {"reference": own(scope.reference)} if isinstance(rule, RowDistance) else shared
            )
            table = collect(
                Eval(own(recent.rows)).stability(columns, time=recent.start, measures=rule.measures, **against)
            )
            table, title = table.select(SLICE, "n", rule.metric), _title(one, rule.measured(one.column))
            caption, limits = f"How far each slice is from the reference. {_reading(one)}", _limits(one, found)
            lines.append(Chart(title, caption, "over_time", table, rule.metric, time=SLICE, limits=limits))
        elif recent is not None:
            table = collect(Eval(own(recent.rows)).stability(columns, time=recent.start, **shared)).drop(frozen.by)
            caption, title = f"How far each slice is from the reference. {_reading(one)}", f"Stability of {name}"
            lines.append(Chart(_title(one, title), caption, "stability", table, time=SLICE, limits=_limits(one, found)))
        bins = collect(Eval(own(scope.timeline.rows_in([one.window]))).stability_bins(columns, **shared))
        caption, title = f"Each bin's share, in the reference and in {_when(one)}.", f"Bins of {name} {_place(one)}"
        shares.append(Chart(title, caption, "stability_bins", bins.drop(frozen.by), width=240, height=None))
    yield kind.heading, [chart.weighted(monitor.model) for chart in (*lines, *shares)], rest


@_charts.register(Performance)
def _performance(kind: Rule, scope: Scope, found: Sequence[Any], recent: Recent | None) -> Iterator[Charts]:
    """The worst few rules: over time, in their worst segments and overall, and by segment."""
    rules, labelled = grouped(found, lambda one: one.rule), scope.monitor.model.options["y_true"] in scope.schema
    model = scope.monitor.model.fitted(scope.schema) if labelled else as_in_reference(scope)
    shown, tables = rules[:RULES_DRAWN], dict[str, pl.DataFrame]()
    specs = [replace(own[0].rule.spec, alias=f"m{i}") for i, own in enumerate(shown)]

    def over_time(one: Finding, spec: Metric) -> pl.DataFrame:
        assert recent is not None
        rule, rows = one.rule, in_segment(recent.rows, one.segment)
        count = collect(rows.select(pl.len())).item()
        if isinstance(rule, Challenger):
            return _lead(rule, model, rows, count, recent)
        # One pass serves the overall charts of all the rules.
        chosen = specs if one.segment is None else [spec]
        if (key := repr((one.segment, chosen))) not in tables:
            tables[key] = drawing.summary(model, rows, chosen, LEVEL, count, time=recent.start)
        return drawing.one_metric(tables[key], spec.column, rule.metric, SLICE)

    def line(one: Finding, spec: Metric) -> Iterator[Chart]:
        if recent and isinstance(one.rule, Estimated):
            return _estimated(one, over_time(one, spec) if labelled else None, scope, recent)
        return _line(one, over_time(one, spec))

    for own, spec in zip(shown, specs, strict=True):
        segments = [one for one in own if one.segment is not None and one.tested]
        segments.sort(key=lambda one: (not one.broken, 0 if one.broken else -max(one.leans)))
        worst = [one for one in segments if one.broken][:WORST_SEGMENTS] or segments[:1]
        lines = [*worst, *(one for one in own if one.segment is None)] if recent else []
        charts = [chart for one in lines for chart in line(one, spec)]
        charts[1:1] = _by_segment(segments, scope)
        words = f"{spec.name}: {drawing.meaning(model, spec)}"
        if own is shown[-1] and (more := len(rules) - len(shown)):
            words += f" Only the worst {RULES_DRAWN} performance rules have charts; {more:,} more have none."
        yield f"Performance: {own[0].rule.name}", [chart.weighted(model) for chart in charts], words


@_charts.register(OfValues)
def _values(kind: Rule, scope: Scope, found: Sequence[Any], recent: Recent | None) -> Iterator[Charts]:
    """The worst few columns: over time where each is worst, and by segment."""
    (worst, rest), charts = _worst_columns(found), list[Chart]()
    for one in worst:
        rule: Any = one.rule
        if recent is not None:
            rows = in_segment(recent.rows, one.segment)
            table = drawing.summary(rule.of(one.column), rows, [rule.spec], LEVEL, 0, time=recent.start)
            charts += _line(one, drawing.one_metric(table, rule.metric, rule.metric, SLICE))
        alike = [other for other in found if other.check[:2] == one.check[:2] and other.segment and other.tested]
        charts += _by_segment(alike, scope)
    yield kind.heading, [chart.weighted(scope.monitor.model) for chart in charts], rest


def _lead(rule: Challenger, model: Model, rows: pl.LazyFrame, count: int, recent: Recent) -> pl.DataFrame:
    """The challenger's value less the champion's, on the rows that both predict."""
    if drawing.is_quick(model, rows, rule.spec, count):
        table = collect(rule.comparison(model, rows, LEVEL, time=recent.start))
        table = table.rename({"low": "delta_low", "high": "delta_high"})
    else:
        rows = rows.filter(named(name).is_not_null() for name in (*model.request().inputs(), *rule.challenger))
        role = (
            "y_score" if rule.spec.definition.arguments[-1] == "y_score" or "y_pred" not in model.options else "y_pred"
        )
        other = Model.of(
            model.task, {**model.options, role: rule.challenger if rule.challenger[1:] else rule.challenger[0]}
        )
        old, new = (drawing.summary(one, rows, [rule.spec], None, count, time=recent.start) for one in (model, other))
        table = old.with_columns(delta=new[rule.spec.column] - old[rule.spec.column])
    return drawing.one_metric(table, "delta", "challenger minus champion", SLICE)


def _estimated(one: Any, measured: pl.DataFrame | None, scope: Scope, recent: Recent) -> Iterator[Chart]:
    """An estimate's line, with the measured one beside it as far as labels are due."""
    if not one.tested:
        return
    asked: dict[str, Any] = {"reference": scope.reference, "metrics": one.rule.spec, "time": recent.start}
    rows, timeline = Eval(in_segment(recent.rows, one.segment)), scope.timeline
    table = collect(rows.estimate(**options_of(as_in_reference(scope)), **asked, ci=LEVEL))
    start = pl.col(SLICE)
    due = start <= timeline.mature.start if timeline.mature else start < timeline.begun[0].start
    for chart in _line(one, table):
        chart.name, chart.caption = "estimate", f"{chart.caption.rstrip()} {BLIND}"
        chart.options["measured"] = None if measured is None else measured.filter(due)
        yield chart


def _line(one: Finding, table: pl.DataFrame) -> Iterator[Chart]:
    rule, (_, _, name, *ends) = one.rule, table.columns
    band = f"Each slice, at {LEVEL:.0%} confidence." if ends else "It has no band, which would be slow to compute."
    level, limits = one.reference if rule.needs_reference and math.isfinite(one.reference or 0) else None, _limits(one)
    if level in limits:
        band, level = f"{band} The limit is the reference itself.", None
    if table[name].is_finite().any():
        title, caption = _title(one, rule.measured(one.column)), f"{band} {_reading(one)}"
        yield Chart(title, caption, "over_time", table, name, time=SLICE, reference=level, limits=limits)


def _by_segment(found: Sequence[Any], scope: Scope) -> Iterator[Chart]:
    """What the rule tests, since segments share its limit and not their references."""
    drawn = [one for one in found if math.isfinite(one.tested.value)]
    if len(drawn) < 2:
        return
    some, rule = drawn[:SEGMENTS], drawn[0].rule
    name = f"{rule.gap} in {rule.metric}" if rule.tests_gap else rule.metric
    name = f"estimated {name}" if isinstance(rule, Estimated) else name
    rows = [(one.n, *one.tested) for one in some]
    table = pl.DataFrame(rows, ["n", name, f"{name}_low", f"{name}_high"], orient="row").fill_nan(None)
    table = table.select(drawing.segment_labels([one.key for one in some]).alias("segment"), pl.all())
    when = _when(some[0]) if all(one.slices == some[0].slices for one in some) else "the slices it is judged on"
    caption = f"Each segment in {when}, at the verdict's {share(scope.level)} confidence."
    caption += f" These are the worst {SEGMENTS} of {len(drawn):,}." * (len(drawn) > SEGMENTS)
    yield drawing.segments_chart(table, name, caption, scope.monitor.by, limits=[rule.limit])


def _limits(one: Finding, others: Sequence[Finding] = ()) -> list[float]:
    """Its own, and those of the `others` of the same column and segment, such as a floor beside a ceiling."""
    alike = [one, *(other for other in others if (other.column, other.segment) == (one.column, one.segment))]
    return sorted({limit for own in alike for limit in own.rule.limits(own) if math.isfinite(limit)})


def _reading(one: Finding) -> str:
    """Why a line may seem to disagree with the verdict."""
    if one.slices > 1:
        return f"The verdict rests on {_when(one)} together."
    if one.status == "pass" and one.excess > 0:
        return "It passes: it is beyond the limit by no more than the noise that so many checks must allow for."
    return ""


def _when(one: Finding) -> str:
    if one.window is None or one.slice is None:
        return "the log"
    return f"the {f'{one.slices} slices' if one.slices > 1 else 'slice'} from {one.window.slices[0].label}"


def _place(one: Finding) -> str:
    return f"in {one.place}" if one.place else "overall"


def _title(one: Finding, what: str) -> str:
    return f"{what} {_place(one)}{_MARKS.get(one.status, '')}"


def _worst_columns(found: Iterable[Finding]) -> tuple[list[Finding], str]:
    """The worst finding of each of the worst columns, and a word on the others."""
    worst = [own[0] for own in grouped(found, lambda one: one.column)]
    rest = f"Charts show the worst {COLUMNS_DRAWN} of {len(worst):,} columns." * (len(worst) > COLUMNS_DRAWN)
    return worst[:COLUMNS_DRAWN], rest
