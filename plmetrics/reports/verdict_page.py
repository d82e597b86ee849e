"""The report of a check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from plmetrics.monitor.charts import Recent
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.rule import KINDS, POWER, Finding, grouped
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.verdict import Verdict
from plmetrics.monitor.wording import bin_name, instant, number, short
from plmetrics.present.page import Block, Lines, Page, Section, Table
from plmetrics.reports import facts
from plmetrics.reports.saving import figure, without_folders

_REST = "`plmetrics check --format json` lists them all."
_REASONS = 8
_TONES: dict[str, Any] = {"pass": "good", "degraded": "bad", "not enough data": "unsure"}
_MEANING = {
    "pass": "No rule is broken beyond noise.",
    "degraded": "At least one rule is broken.",
    "not enough data": "No rule is shown to be broken, but the data cannot show that all is well.",
}


def history(scope: Scope, found: Sequence[Finding]) -> list[Section]:
    """What each kind of rule draws of its worst findings."""
    clock, sections = scope.timeline.clock, list[Section]()
    recent = Recent.of(scope.timeline.rows, clock, scope.monitor.every) if clock else None
    recent = recent if recent and recent.count > 1 else None
    # Rules that could not be judged come last, and within a rule the worst are still first.
    ranked = sorted(found, key=lambda one: one.status == "not judged")
    for kinds in grouped(KINDS.values(), lambda kind: (kind.charts, kind.measure)):
        own = [one for one in ranked if type(one.rule) in kinds]
        for title, charts, rest in kinds[0].charts(scope, own, recent) if own else ():
            note = recent.note if recent and not sections else ""
            sections += (
                [Section(title, [note, [figure(chart.worded(None, recent)) for chart in charts], rest])]
                if charts
                else []
            )
    return sections


def page(
    monitor: Monitor, verdict: Verdict, found: Sequence[Finding], history: Sequence[Section], inputs: Sequence[str]
) -> Page:
    reasons = verdict.reasons
    unjudged = [one.message for one in found if one.status == "not judged" and not one.blocks]
    lead: list[Block] = [
        f"{_MEANING[verdict.status]} {verdict.summary.partition('. ')[2]}",
        Lines(reasons, _REST, _REASONS),
    ]
    sections = [
        Section("Notes", [Lines(without_folders(verdict.notes, inputs), _REST)]),
        Section("How each rule fared", _rules(monitor, found)),
        Section("Not judged", [Lines(unjudged, _REST, _REASONS)]),
        Section("What failed", _failures([one for one in found if one.failed])),
        *history,
    ]
    about = facts.about(monitor.log, monitor.model)
    return Page(monitor.title, about, _TONES[verdict.status], verdict.status.capitalize(), lead, sections)


def _about(monitor: Monitor) -> str:
    parts = [f"{monitor.model.task.capitalize()} model"]
    parts += [f"split by {', '.join(map(short, monitor.by))}"] if monitor.by else []
    parts += [f"slices of {monitor.every}"] if monitor.every else []
    if period := monitor.reference:
        ends = {"from": period.start, "before": period.until}
        when = " ".join(f"{word} {instant(end)}" for word, end in ends.items() if end is not None)
        rows = "rows of another file" if period.files and not period.saved else "rows" if when else ""
        kinds = ["saved bins" if period.saved else "", f"{rows} {when}".strip()]
        parts.append(f"reference: {' and '.join(filter(None, kinds))}")
    return " · ".join(parts)


def _rules(monitor: Monitor, found: Sequence[Finding]) -> list[Block]:
    rows = []
    for group in grouped(found, lambda one: one.rule):
        counts, rule = Counter(one.status for one in group), group[0].rule
        drops = [one.detectable for one in group if one.detectable is not None and rule.tests_gap and one.n_reference]
        span = " to ".join(dict.fromkeys(number(end(drops)) for end in (min, max))) if drops else None
        rows.append((rule.name, *(counts[status] for status in ("fail", "pass", "inconclusive", "not judged")), span))
    names = ["rule", "failed", "passed", "inconclusive", "not judged", "detectable drop"]
    table = pl.DataFrame(rows, names, orient="row", infer_schema_length=None)
    table = table.drop(name for name in ("inconclusive", "detectable drop") if not any(table[name]))
    words = "Each rule is checked once for each column and segment that it covers. "
    if any(one.rule.point for one in found):
        words += "Rules with point = true compare plain values, and ignore noise. "
    if not all(one.rule.point for one in found):
        words += f"Noise alone fails at most {monitor.false_alarms * 100:g}% of runs. "
    if "detectable drop" in table.columns:
        words += f"The detectable drop is the smallest that a check would catch {POWER:.0%} of the time."
    return [Table(table, _REST), words]


def _failures(failed: Sequence[Finding]) -> list[Block]:
    rows = [
        {
            "where": one.place or "Overall",
            "measure": one.rule.measured(one.column),
            "value": None if one.value is None else number(one.value),
            "reference": None if one.reference is None else number(one.reference),
            "limit": f"{one.rule.key.replace('_', ' ')} {one.rule.limit:g}",
            "rows": one.n,
            "bins that moved most": "; ".join(
                f"{bin_name(part['bin'])}: {part['share_reference']:.1%} → {part['share']:.1%}" for part in one.bins
            )
            or None,
        }
        for one in failed
    ]
    table = pl.DataFrame(rows, infer_schema_length=None)
    return [Table(table.drop(name for name, dtype in table.schema.items() if dtype == pl.Null), _REST)]
