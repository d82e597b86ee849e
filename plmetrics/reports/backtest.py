"""`pm.backtest`: what a monitor would have said at the end of each past slice."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from plmetrics.batch.plugins import load, located
from plmetrics.core.errors import WrongValue, opt
from plmetrics.files.writing import refuse_overwriting
from plmetrics.monitor import rule_file
from plmetrics.monitor.clock import Moment
from plmetrics.monitor.judging import Judge
from plmetrics.monitor.opening import on_log
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.sections import given_moment
from plmetrics.monitor.verdict import Judgement, Verdict
from plmetrics.reports.check import inputs_of

_SCHEMA: dict[str, Any] = {
    "status": pl.String,
    "exit_code": pl.Int64,
    "slice": pl.String,
    **dict.fromkeys(("n", "failed", "new", "warned", "not_judged"), pl.Int64),
    "reason": pl.String,
}


def backtest(
    rules: str | os.PathLike[str] | Mapping[str, Any],
    /,
    *,
    start: date | int | str | None = None,
    end: date | int | str | None = None,
    data: Any = None,
    plugins: Iterable[str] = (),
) -> pl.DataFrame:
    """What `check` would have said at the end of each slice after the reference, with the labels known today.

    A row has the `as_of` that gives its `status` and `exit_code`, the `slice` that ended and its rows `n`, how many
    checks `failed`, were `new` among those, `warned` or were `not_judged`, and the first `reason`.

    Parameters
    ----------
    rules, data, plugins
        As in `check`.
    start, end
        The first and last `as_of` to keep. Earlier slices still count as evidence.
    """
    return backtested(rules, start, end, plugins, data=data)[0]


def backtested(
    given: rule_file.Rules,
    start: object,
    end: object,
    plugins: Iterable[str],
    outputs: Sequence[str] = (),
    data: object = None,
) -> tuple[pl.DataFrame, list[str]]:
    """The table, and the notes on the files. The caller will write the `outputs`, which must not be inputs."""
    load(located(plugins))
    first, last = given_moment("start", start), given_moment("end", end)
    monitor, rules = rule_file.load(given, data)
    if monitor.time is None:
        raise WrongValue("A backtest needs the column of times.", 'Add time = "..." to [data].')
    for output in outputs:
        refuse_overwriting(output, inputs_of(given, monitor))

    def job(scope: Scope) -> pl.DataFrame:
        judge, ends = Judge(scope, rules), _ends(scope, first, last)
        moments = [judge.then(place, as_of) for as_of, place in ends.items()]
        table = pl.DataFrame(map(_row, moments, judge.judge(moments)), _SCHEMA, orient="row")
        return table.insert_column(0, pl.Series("as_of", list(ends)))

    return on_log(monitor, rules, None, job)


def _ends(scope: Scope, first: Moment | None, last: Moment | None) -> dict[Moment, int]:
    """The `as_of` of each slice that is asked for, and its place."""
    timeline, clock = scope.timeline, scope.timeline.clock
    assert clock is not None
    if not (ends := timeline.ends()):
        raise WrongValue("The log has no slice after the reference.", "End the reference earlier, with until.")
    instants = [clock.through("as_of", one) for _, one in ends]
    low = instants[0] if first is None else clock.at(opt("start"), first)
    high = instants[-1] if last is None else clock.through(opt("end"), last)
    if not (
        kept := {end: place for (place, end), instant in zip(ends, instants, strict=True) if low <= instant <= high}
    ):
        raise WrongValue(
            f"No slice ends between {opt('start')} and {opt('end')}.",
            f"The slices end from {ends[0][1]} to {ends[-1][1]}.",
        )
    return kept


def _row(scope: Scope, judgement: Judgement) -> tuple[object, ...]:
    verdict, timeline = Verdict(judgement, []), scope.timeline
    one = timeline.silent if timeline.silent and not timeline.partial else timeline.begun[-1]
    count, new = Counter(one.status for one in judgement.found), [one.new for one in judgement.found if one.failed]
    reason = next(iter([*verdict.reasons, *verdict.warnings]), None)
    tally = count["fail"], new.count(True), count["warn"], count["not judged"]
    return verdict.status, verdict.exit_code, one.label, one.n, *tally, reason
