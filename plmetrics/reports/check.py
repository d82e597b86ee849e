"""`pm.check`: from a rule file to a verdict, and its report."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any, get_args

import polars as pl

from plmetrics.batch.plugins import load, located
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.options import one_of
from plmetrics.core.saving import replacing
from plmetrics.files.log import Log
from plmetrics.files.writing import refuse_overwriting
from plmetrics.monitor import rule_file
from plmetrics.monitor.config import Monitor, Task
from plmetrics.monitor.judging import judge, on_files, scope_of
from plmetrics.monitor.sections import as_moment
from plmetrics.monitor.starter import starter
from plmetrics.monitor.verdict import Verdict, with_notes
from plmetrics.present.page import Section
from plmetrics.reports.history import history
from plmetrics.reports.parts import prepare, save
from plmetrics.reports.verdict import findings_of, verdict_page


def check(
    rules: str | os.PathLike[str],
    /,
    *,
    report: str | os.PathLike[str] | None = None,
    as_of: date | int | str | None = None,
    plugins: Iterable[str] = (),
) -> Verdict:
    """Judge the latest slice of a log by the rules in a TOML file. A fault in the rules or the data raises.

    Parameters
    ----------
    rules
        The rule file.
    report
        Where to write the verdict and its charts, as one HTML file. This needs the `plot` extra.
    as_of
        The present, for `max_age` and `label_delay`. Later rows are left out.
    plugins
        Modules or `.py` files that define your own metrics. A rule file never imports any.
    """
    load(located(plugins))
    try:
        moment = None if as_of is None else as_moment(as_of)
    except ValueError:
        raise WrongValue(
            f"{opt('as_of')} takes a date or time such as 2026-03-02 or 2026-03-02T08:00, not {as_of!r}."
        ) from None
    monitor, notes = rule_file.load(rules), list[str]()

    if report is not None:
        prepare(report, _inputs(rules, monitor))

    def job(rows: pl.LazyFrame, other: pl.LazyFrame | None) -> tuple[Verdict, list[Section]]:
        scope = scope_of(monitor, rows, other, moment)
        verdict = judge(scope)
        return verdict, [] if report is None else history(scope, findings_of(verdict))

    verdict, charts = on_files(monitor, job, notes)
    verdict = with_notes(verdict, notes)
    if report is not None:
        save(verdict_page(monitor, verdict, charts, _inputs(rules, monitor)), report)
    return verdict


def refuse_replacing_inputs(
    rules: str | os.PathLike[str], target: str | os.PathLike[str], plugins: Iterable[str]
) -> None:
    load(located(plugins))
    refuse_overwriting(os.fspath(target), _inputs(rules, rule_file.load(rules)))


def _inputs(rules: str | os.PathLike[str], monitor: Monitor) -> list[str]:
    labels, period = monitor.log.labels, monitor.reference
    inputs = [*monitor.log.source, *(labels.source if labels else ()), *(period.files if period else ())]
    return [os.fspath(rules), *inputs]


def write_starter(log: Log, given: dict[str, Any], path: Path) -> list[str]:
    """The notes say what was guessed."""
    if path.exists():
        raise WrongValue(
            f"{path} already exists, and may hold rules of yours.", f"Delete it, or pass another {opt('output')}."
        )
    if "-" in log.source:
        raise WrongValue("A rule file names its log, so that cannot be standard input.", "Save it first.")
    one_of("task", given.get("task", "binary"), get_args(Task))
    notes: list[str] = []
    text = starter(log, given, path.parent, notes)
    with replacing(path) as file:
        file.write(text.encode())
    return notes
