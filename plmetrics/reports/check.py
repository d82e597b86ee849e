"""`pm.check`: from a rule file to a verdict, and its report."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import date

from plmetrics.batch.plugins import load, located
from plmetrics.core.errors import WrongValue, opt
from plmetrics.files.writing import refuse_overwriting
from plmetrics.monitor import rule_file
from plmetrics.monitor.judging import judge, on_log
from plmetrics.monitor.rule import Finding
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.sections import as_moment
from plmetrics.monitor.verdict import Verdict
from plmetrics.present.page import Section
from plmetrics.reports import verdict_page
from plmetrics.reports.saving import paths_of, prepare, save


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
    return checked(rules, report, as_of, plugins)


def checked(
    path: str | os.PathLike[str],
    report: str | os.PathLike[str] | None,
    as_of: object,
    plugins: Iterable[str],
    output: str | None = None,
) -> Verdict:
    """`output` is a file that the caller will write, which must not be an input."""
    load(located(plugins))
    try:
        moment = None if as_of is None else as_moment(as_of)
    except ValueError:
        raise WrongValue(
            f"{opt('as_of')} takes a date or time such as 2026-03-02 or 2026-03-02T08:00, not {as_of!r}."
        ) from None
    monitor, rules = rule_file.load(path)
    inputs = [os.fspath(path), *paths_of(monitor.log), *(monitor.reference.files if monitor.reference else ())]
    if output is not None:
        refuse_overwriting(output, inputs)
    if report is not None:
        prepare(report, inputs)

    def job(scope: Scope) -> tuple[Scope, list[Finding], str | None, list[Section]]:
        found, doubt = judge(scope, rules)
        return scope, found, doubt, [] if report is None else verdict_page.history(scope, found)

    (scope, found, doubt, charts), notes = on_log(monitor, rules, moment, job)
    verdict = Verdict(found, [*scope.notes, *notes], doubt, scope.level)
    if report is not None:
        save(verdict_page.page(monitor, verdict, found, charts, inputs), report)
    return verdict
