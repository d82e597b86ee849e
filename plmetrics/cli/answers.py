"""From the files of a log to one table of `df.eval`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import polars as pl

from plmetrics.batch.exact import in_ranges
from plmetrics.batch.run import Batch, run
from plmetrics.batch.runner import Progress
from plmetrics.core.columns import named
from plmetrics.core.labels import is_text
from plmetrics.core.plan import collect_all
from plmetrics.files.finding import find, rough_rows
from plmetrics.files.log import Log
from plmetrics.files.request import Request
from plmetrics.namespace import Eval

MAX_CLASSES_SHOWN = 8
MAX_FILES_SHOWN = 50
LONG_ROWS = 25_000_000
"""From here on, scores are ranked one range at a time, which is slower but takes little memory."""


@dataclass(frozen=True)
class Answer:
    """A table whose first `keys` columns identify a row, and what the user should know beside it."""

    table: pl.DataFrame
    keys: int = 0
    notes: list[str] = field(default_factory=list)


def evaluate(log: Log, request: Request, how: Batch | None = None, progress: Progress = lambda _: None) -> Answer:
    if how is not None and how.asked:
        return _file_by_file(log, request, how, progress)
    notes: list[str] = []
    sources = find(log.source)
    long = request.table in ("binary", "multiclass") and rough_rows(sources) > LONG_ROWS

    def job(rows: pl.LazyFrame) -> tuple[pl.DataFrame, list[str]]:
        options = request.fitted(rows.collect_schema())
        table = in_ranges(rows, request.table, options, progress) if long else None
        plan = getattr(Eval(rows), request.table)(**options) if table is None else table.lazy()
        return _with_notes(plan, rows, log, request)

    table, more = request.reading(log).run(job, notes, sources)
    return Answer(table, request.keys(table), [*notes, *more])


def _file_by_file(log: Log, request: Request, how: Batch, progress: Progress) -> Answer:
    found = run(log, request, how, progress)
    notes = [*found.notes, *(f"Skipped: {reason}" for reason in found.skipped.values())]
    if how.state_dir is not None:
        read, reused, removed = (f"{len(paths):,}" for paths in (found.read, found.reused, found.removed))
        notes.append(f"Read {read} of the files, reused the states of {reused}, and forgot {removed}.")
        lists = {"Read": found.read if found.reused else [], "Forgot": found.removed}
        notes += [f"{verb}: {path}" for verb, paths in lists.items() for path in _first(paths)]
    return Answer(found.table, request.keys(found.table), notes)


def _first(paths: list[str]) -> list[str]:
    more = len(paths) - MAX_FILES_SHOWN
    return [*paths[:MAX_FILES_SHOWN], f"{more:,} more"] if more > 1 else paths


def _with_notes(plan: pl.LazyFrame, rows: pl.LazyFrame, log: Log, request: Request) -> tuple[pl.DataFrame, list[str]]:
    """The table, and what it does not show of the rows behind it. Both come from one pass."""
    inputs, truth, positive = request.inputs(), request.options.get("y_true"), request.options.get("pos_label")
    facts, notes = {}, []
    if "n_missing" not in plan.collect_schema():
        incomplete = pl.any_horizontal(named(name).is_null() for name in inputs)
        facts["counts"] = rows.select(n=(~incomplete).sum(), n_missing=incomplete.sum())
    if truth and positive is not None and is_text(rows.collect_schema()[truth]):
        facts["classes"] = rows.select(named(truth).cast(pl.String)).drop_nulls().unique()
    table, *rest = collect_all([plan, *facts.values()])
    found = dict(zip(facts, rest, strict=True))
    counts = found.get("counts", table)
    if not counts["n"].sum():
        log.require_rows(rows)
        notes.append(request.nothing_to_measure())
    notes += request.left_out(table, int(counts["n_missing"].sum()) if counts["n"].sum() else 0)
    if "classes" in found and len(others := sorted(set(found["classes"].to_series()) - {positive})) > 1:
        shown = ", ".join(map(repr, others[:MAX_CLASSES_SHOWN])) + (", ..." if others[MAX_CLASSES_SHOWN:] else "")
        notes.append(f"Every label but {positive!r} counts as negative: {shown}. To leave some out, use where=.")
    return table, notes


def as_matrix(cells: Answer) -> Answer:
    """A long confusion matrix with a column for each predicted class, which only its rows can tell."""
    table = cells.table
    keys = table.columns[: table.columns.index("predicted")]
    classes = table["predicted"].unique(maintain_order=True).cast(pl.String).to_list()
    if taken := set(keys) & set(classes):
        return replace(cells, notes=[*cells.notes, f"A class is called {taken.pop()!r}, so each cell has a row."])
    lines = table.group_by(map(named, keys), maintain_order=True).agg(__cells="count")
    columns = [pl.col("__cells").list.get(i).alias(name) for i, name in enumerate(classes)]
    return Answer(lines.select(*map(named, keys), *columns), len(keys), cells.notes)
