"""`pm.check`: from a rule file to a verdict, and its report."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from plmetrics.batch.plugins import load, located
from plmetrics.files.writing import refuse_overwriting
from plmetrics.monitor import rule_file
from plmetrics.monitor.diagnosis import Diagnosis, diagnosed
from plmetrics.monitor.judging import Judge
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.opening import on_log
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.sections import given_moment
from plmetrics.monitor.verdict import Judgement, Verdict
from plmetrics.present.page import Section
from plmetrics.reports import rule_charts, verdict_page
from plmetrics.reports.saving import paths_of, prepare, save


def check(
    rules: str | os.PathLike[str] | Mapping[str, Any],
    /,
    *,
    data: Any = None,
    report: str | os.PathLike[str] | None = None,
    as_of: date | int | str | None = None,
    plugins: Iterable[str] = (),
) -> Verdict:
    """Judge the latest slice of a log by its rules. A fault in the rules or the data raises.

    Parameters
    ----------
    rules
        The TOML rule file, or a mapping of the same shape, whose paths start from the working folder.
    data
        The log, in place of `path` in `[data]`: a frame, a path or a list of paths.
    report
        Where to write the verdict and its charts, as one HTML file. This needs the `plot` extra.
    as_of
        The present, for `max_age` and `label_delay`. Later rows are left out.
    plugins
        Modules or `.py` files that define your own metrics. A rule file never imports any.
    """
    return checked(rules, report, as_of, plugins, data=data)


def inputs_of(given: rule_file.Rules, monitor: Monitor) -> list[str]:
    """The files that a check reads."""
    own = [] if isinstance(given, Mapping) else [os.fspath(given)]
    return [*own, *paths_of(monitor.log), *(monitor.reference.files if monitor.reference else ())]


def checked(
    given: rule_file.Rules,
    report: str | os.PathLike[str] | None,
    as_of: object,
    plugins: Iterable[str],
    output: str | None = None,
    data: object = None,
) -> Verdict:
    """`output` is a file that the caller will write, which must not be an input."""
    load(located(plugins))
    moment = given_moment("as_of", as_of)
    monitor, rules = rule_file.load(given, data)
    inputs = inputs_of(given, monitor)
    if output is not None:
        refuse_overwriting(output, inputs)
    if report is not None:
        prepare(report, inputs)

    def job(scope: Scope) -> tuple[Judgement, list[str], Diagnosis | None, list[Section]]:
        judge = Judge(scope, rules)
        (judgement,) = judge.judge([scope])
        charts = [] if report is None else rule_charts.history(scope, judgement.found)
        remarks = [*scope.notes, *judge.remarks(judgement.found)]
        return judgement, remarks, diagnosed(scope, rules, judgement.found), charts

    (judgement, remarks, diagnosis, charts), notes = on_log(monitor, rules, moment, job)
    verdict = Verdict(judgement, [*remarks, *notes], diagnosis.sentences if diagnosis else ())
    if report is not None:
        save(verdict_page.page(monitor, verdict, judgement.found, diagnosis, charts, inputs), report)
    return verdict
