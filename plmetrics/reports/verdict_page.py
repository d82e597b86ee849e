"""The report of a check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from plmetrics.monitor.charts import Chart
from plmetrics.monitor.diagnosis import Diagnosis
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.rule import POWER, Finding, Status, grouped
from plmetrics.monitor.verdict import Verdict
from plmetrics.monitor.wording import bin_name, instant, length, number, short, spans
from plmetrics.present.page import MAX_ROWS, Block, Lines, Page, Section, Table
from plmetrics.reports import facts
from plmetrics.reports.saving import figure, without_folders

_REST = "`plmetrics check --format json` lists them all."
_REASONS = 8
_SETTINGS = ("by", "every", "label_delay", "max_age", "false_alarms", "false_alarms_per")
_COUNTS: dict[Status, str] = {
    "fail": "failed",
    "warn": "warned",
    "pass": "passed",
    "inconclusive": "inconclusive",
    "not judged": "not judged",
}
_TONES: dict[str, Any] = {"pass": "good", "degraded": "bad", "not enough data": "unsure"}
_MEANING = {
    "pass": "No rule{} is broken beyond noise.",
    "degraded": "At least one rule is broken.",
    "not enough data": "No rule{} is shown to be broken, but the data cannot show that all is well.",
}


def page(
    monitor: Monitor,
    verdict: Verdict,
    found: Sequence[Finding],
    diagnosis: Diagnosis | None,
    history: Sequence[Section],
    inputs: Sequence[str],
) -> Page:
    failed, warned = ([one for one in found if one.status == status] for status in ("fail", "warn"))
    unjudged = [one.message for one in found if one.status == "not judged" and not one.blocks]
    meaning = _MEANING[verdict.status].format(" that can fail the check" * bool(warned))
    lead: list[Block] = [
        f"{meaning} {_since(failed)}",
        verdict.summary.partition(". ")[2],
        Lines([*map(_dated, failed), *verdict.reasons[len(failed) :]], _REST, _REASONS),
        "Warnings, which do not change the verdict:" * bool(warned),
        Lines([*map(_dated, warned)], _REST, _REASONS),
    ]
    sections = [
        Section("Why and where", _diagnosis(diagnosis) if diagnosis else []),
        Section("Notes", [Lines(without_folders(verdict.notes, inputs), _REST)]),
        Section("How each rule fared", _rules(monitor, found)),
        Section("Not judged", [Lines(unjudged, _REST, _REASONS)]),
        Section("What failed", _failures(failed)),
        Section("What warned", _failures(warned)),
        *history,
    ]
    settings = {name: getattr(monitor, name) for name in _SETTINGS}
    basis = facts.facts(monitor.log, monitor.model, _period(monitor, found), settings, Reference=_reference(monitor))
    about, headline = facts.about(monitor.log, monitor.model), verdict.status.capitalize()
    return Page(monitor.title, about, _TONES[verdict.status], headline, lead, sections, basis)


def _diagnosis(diagnosis: Diagnosis) -> list[Block]:
    changes, slices, metric = diagnosis.changes, diagnosis.slices, diagnosis.found.rule.metric
    charts = []
    if changes is not None and changes["mix"].is_finite().any():
        caption = "Each column splits the change on its own, so their parts do not add up."
        charts.append(Chart(f"Mix or performance: {metric}", caption, "explain_change", changes, height=None))
    if slices is not None and slices.height:
        caption = "How much more each slice worsened than the other rows, on rows that the search did not see."
        charts.append(Chart(f"Where {metric} worsened most", caption, "slices", slices, width=230, height=None))
    names = ", ".join(map(short, diagnosis.columns))
    looked = f"This describes the change, and does not prove its cause. It looks at {names}."
    return [Lines(diagnosis.sentences, _REST), [*map(figure, charts)], looked]


def _since(failed: Sequence[Finding]) -> str:
    if not (starts := [one.since for one in failed if one.since is not None]):
        return ""
    # Dates sort as text, and whole numbers do not.
    first = min(starts, key=lambda start: (int(start) if start.lstrip("-").isdigit() else 0, start))
    new = sum(bool(one.new) for one in failed)
    tally = " That is new." if new == len(failed) else f" New failures: {new:,} of {len(failed):,}." * bool(new)
    return f"It has failed since the slice from {first}.{tally}"


def _dated(one: Finding) -> str:
    return one.message + ("" if one.since is None else f" Since {one.since}{' (new)' * bool(one.new)}.")


def _period(monitor: Monitor, found: Sequence[Finding]) -> str:
    if monitor.time is None:
        return "all rows, since no time column is named"
    windows = [one.window.slices for one in found if one.window]
    if not windows:
        return "no slice could be judged"
    judged = sorted({own[-1] for own in windows}, key=lambda one: one.start)
    size = f" of {length(monitor.every)}" if monitor.every else ""
    starts = " and ".join(str(one.label) for one in judged)
    words = f"by {short(monitor.time)}, the slice{'s' * (len(judged) > 1)}{size} from {starts}"
    words += f", up to a row of {instant(judged[-1].last)}" if monitor.every and judged[-1].sizes else ""
    first = min((own[0] for own in windows), key=lambda one: one.start)
    return words + f"; some findings add up the slices from {first.label}" * (first not in judged)


def _reference(monitor: Monitor) -> str:
    if (period := monitor.reference) is None:
        return ""
    ends = {"from": period.start, "before": period.until}
    when = " ".join(f"{word} {instant(end)}" for word, end in ends.items() if end is not None)
    if period.saved:
        return "saved bins" + f", and the log's rows {when}" * bool(when)
    return f"the rows of {facts.file_names(period.files) or 'the log'} {when}".strip()


def _rules(monitor: Monitor, found: Sequence[Finding]) -> list[Block]:
    rows = []
    for group in grouped(found, lambda one: one.rule):
        counts, rule = Counter(one.status for one in group), group[0].rule
        drops = [one.detectable for one in group if one.detectable is not None and rule.tests_gap and one.n_reference]
        span = " to ".join(dict.fromkeys(number(end(drops)) for end in (min, max))) if drops else None
        rows.append((rule.name, *(counts[status] for status in _COUNTS), span))
    names = ["rule", *_COUNTS.values(), "detectable drop"]
    table = pl.DataFrame(rows, names, orient="row", infer_schema_length=None)
    table = table.drop(name for name in ("warned", "inconclusive", "detectable drop") if not any(table[name]))
    words = "Each rule is checked once for each column and segment that it covers. "
    if any(one.rule.point for one in found):
        words += "Rules with point = true compare plain values, and ignore noise. "
    if not all(one.rule.point for one in found):
        unit = spans(monitor.false_alarms_per) if monitor.false_alarms_per else "runs"
        words += f"Noise alone gives an alarm in at most {monitor.false_alarms * 100:g}% of {unit}. "
    if "detectable drop" in table.columns:
        words += f"The detectable drop is the smallest that a check would catch {POWER:.0%} of the time."
    return [Table(table, _REST), words]


def _failures(failed: Sequence[Finding]) -> list[Block]:
    rows = [
        {
            "where": one.place or "Overall",
            "measure": one.rule.measured(one.column),
            "since": one.since and one.since + " (new)" * bool(one.new),
            "value": None if one.value is None else number(one.value),
            "reference": None if one.reference is None else number(one.reference),
            "limit": f"{one.rule.key.replace('_', ' ')} {one.rule.limit:,.10g}",
            "rows": one.n,
            "slices": one.slices if any(other.slices > 1 for other in failed[:MAX_ROWS]) else None,
            "bins that moved most": "; ".join(
                f"{bin_name(part['bin'])}: {part['share_reference']:.1%} → {part['share']:.1%}" for part in one.bins
            )
            or None,
        }
        for one in failed
    ]
    table = pl.DataFrame(rows, infer_schema_length=None)
    return [Table(table.drop(name for name, dtype in table.schema.items() if dtype == pl.Null), _REST)]
