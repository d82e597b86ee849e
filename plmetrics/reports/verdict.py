"""The page of `pm.check`: the verdict, and what it rests on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from plmetrics.monitor.config import Monitor
from plmetrics.monitor.findings import POWER, Finding
from plmetrics.monitor.verdict import Verdict
from plmetrics.monitor.wording import bin_name, instant, number, short
from plmetrics.present.page import Block, Lines, Page, Section, Table
from plmetrics.reports.parts import without_folders

_REST = "`plmetrics check --format json` lists them all."
_REASONS = 8
_TONES: dict[str, Any] = {"pass": "good", "degraded": "bad", "not enough data": "unsure"}
_MEANING = {
    "pass": "No rule is broken beyond noise.",
    "degraded": "At least one rule is broken.",
    "not enough data": "No rule is shown to be broken, but the data cannot show that all is well.",
}


def findings_of(verdict: Verdict) -> list[Finding]:
    """Worst first. The public table has only the names of rules and segments, which need not be unique."""
    return list(verdict._found)


def verdict_page(monitor: Monitor, verdict: Verdict, history: Sequence[Section], inputs: Sequence[str]) -> Page:
    found, reasons = findings_of(verdict), verdict.reasons
    given = set(reasons)
    unjudged = [one.message for one in found if one.status == "not judged" and one.message not in given]
    lead: list[Block] = [
        f"{_MEANING[verdict.status]} {verdict.summary.partition('. ')[2]}",
        Lines(reasons, _REST, _REASONS),
    ]
    sections = [
        Section("Notes", [Lines(without_folders(verdict.notes, inputs), _REST)]),
        Section("How each rule fared", _rules(monitor, found)),
        Section("Not judged", [Lines(unjudged, _REST, _REASONS)]),
        Section("What failed", _failures([one for one in found if one.status == "fail"])),
        *history,
    ]
    return Page(monitor.title, _about(monitor), _TONES[verdict.status], verdict.status.capitalize(), lead, sections)


def _about(monitor: Monitor) -> str:
    parts = [f"{monitor.task.capitalize()} model"]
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
    own: dict[int, list[Finding]] = {}
    for one in found:
        own.setdefault(id(one.rule), []).append(one)
    rows = []
    for group in own.values():
        counts, rule = Counter(one.status for one in group), group[0].rule
        drops = [one.detectable for one in group if one.detectable is not None and rule.kind == "max_drop"]
        span = " to ".join(dict.fromkeys(number(end(drops)) for end in (min, max))) if drops else None
        rows.append(
            {
                "rule": rule.name,
                "failed": counts["fail"],
                "passed": counts["pass"],
                "inconclusive": counts["inconclusive"],
                "not judged": counts["not judged"],
                "detectable drop": span,
            }
        )
    table = pl.DataFrame(rows, infer_schema_length=None)
    if not rows:
        return []
    table = table.drop(name for name in ("inconclusive", "detectable drop") if not any(table[name]))
    words = "Each rule is checked once for each column and segment that it covers. "
    if any(rule.point for rule in monitor.rules):
        words += "Rules with point = true compare plain values, and ignore noise. "
    if not all(rule.point for rule in monitor.rules):
        words += f"Noise alone fails at most {monitor.false_alarms * 100:g}% of runs. "
    if "detectable drop" in table.columns:
        words += f"The detectable drop is the smallest that a check would catch {POWER:.0%} of the time."
    return [Table(table, _REST), words]


def _failures(failed: Sequence[Finding]) -> list[Block]:
    rows = [
        {
            "where": one.place.removeprefix("In "),
            "measure": subject(one),
            "value": None if one.value is None else number(one.value),
            "reference": None if one.reference is None else number(one.reference),
            "limit": f"{one.rule.kind.replace('_', ' ')} {one.rule.limit:g}",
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


def subject(one: Finding) -> str:
    if one.column is not None:
        return f"{one.rule.metric.replace('_', ' ')} of {short(one.column)}"
    return f"{one.rule.metric} of the challenger" if one.rule.challenger else one.rule.metric
