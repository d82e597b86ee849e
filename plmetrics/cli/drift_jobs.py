"""References and stability tables, from files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from plmetrics.batch.run import Batch
from plmetrics.batch.runner import Progress
from plmetrics.cli.answers import Answer, evaluate
from plmetrics.core.errors import WrongValue, opt, tab
from plmetrics.core.plan import collect
from plmetrics.drift.reference import Reference
from plmetrics.files.finding import saved_reference
from plmetrics.files.log import Log, flagged
from plmetrics.files.names import as_typed, spelled
from plmetrics.files.request import Request
from plmetrics.namespace import Eval

_PERIOD = "__reference"


def reference(log: Log, request: Request, notes: list[str]) -> Reference:
    made = request.reading(log).run(lambda rows: Eval(rows).reference(**request.options), notes)
    if not made.n:
        raise WrongValue(
            f"{', '.join(log.source)} gives no rows for the reference.", f"Check the file and any {opt('where')}."
        )
    return made


def with_columns_of(saved: Reference | None, request: Request) -> Request:
    """The request with a saved reference, whose columns and segments serve where none are named."""
    options = dict(request.options)
    if saved is not None:
        columns = [spelled(name, saved.columns) or name for name in options.get("columns") or saved.columns]
        by = [spelled(name, saved.by) or name for name in options.get("by") or saved.by]
        options |= {"reference": saved, "columns": columns, "by": by}
    if not options.get("columns"):
        raise WrongValue(f"Name the columns to compare: pass {opt('columns', 'score,age')}.")
    return replace(request, options=options)


def stability(
    log: Log, request: Request, against: Sequence[str], period: str | None, how: Batch, progress: Progress
) -> Answer:
    """`against` is a saved reference, files of rows, `first` or `previous`. `period` picks reference rows in SQL."""
    notes: list[str] = []
    slices = list(against) in (["first"], ["previous"])
    saved = saved_reference(against) if against and not slices else None
    if not against and period is None:
        raise WrongValue(
            f"Say what to compare with: pass {opt('reference', 'FILE')}, {opt('reference', 'first')} or "
            f"{opt('reference_where')}."
        )
    if period is not None and (slices or saved):
        raise WrongValue(
            f"{opt('reference_where')} picks rows, which {against[0]!r} does not have.", "Leave one of them out."
        )
    request = with_columns_of(saved, request)
    if how.asked:
        if saved is None:
            raise WrongValue(
                "Files that are read one by one need frozen bins.", f"Save a reference with {tab('reference')}."
            )
        return evaluate(log, request, how, progress)

    def table(rows: pl.LazyFrame, reference: object) -> pl.DataFrame:
        found = collect(getattr(Eval(rows), request.table)(**{**request.options, "reference": reference}))
        if not found["n"].sum():
            log.require_rows(rows)
        return found

    def with_other(rows: pl.LazyFrame, other: pl.LazyFrame) -> pl.DataFrame:
        known = other.collect_schema()
        keys = [name for name in request.options.get("by") or () if spelled(name, known)]
        return table(rows, as_typed(other, keys, ", ".join(against)))

    def job(rows: pl.LazyFrame) -> pl.DataFrame:
        if slices or saved:
            return table(rows, saved or against[0])
        if period is not None and not against:
            return table(flagged(rows, period, _PERIOD, "reference_where"), pl.col(_PERIOD))
        files = Log(tuple(against), log.reading, where=period, nan_as_missing=log.nan_as_missing)
        files = files.reads(*request.options["columns"], numbers=[request.options.get("weight")])
        return files.run(lambda other: with_other(rows, other), notes)

    result = request.reading(log).run(job, notes)
    if result.height and not result["n_reference"].sum():
        notes.append("No group has any reference rows, so there is no index.")
    return Answer(result, request.keys(result), list(dict.fromkeys(notes)))
