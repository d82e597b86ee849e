"""From the files of a log to a table of `df.eval` or the result of a query, with notes on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from plmetrics.batch.exact import in_ranges
from plmetrics.batch.run import Batch, run
from plmetrics.batch.runner import Progress
from plmetrics.core.columns import named
from plmetrics.core.errors import Message, WrongValue, marked, opt, tab
from plmetrics.core.labels import is_text
from plmetrics.core.plan import collect, collect_all
from plmetrics.drift.reference import Reference
from plmetrics.files.finding import find, rough_rows, saved_reference
from plmetrics.files.log import Log, flagged
from plmetrics.files.names import as_typed, spelled
from plmetrics.files.request import Request
from plmetrics.namespace import Eval
from plmetrics.query import in_sql, sql

_PERIOD = "__reference"
_ESTIMATED = "These values are estimated, not measured. They assume that a score means what it meant in the reference."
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


def evaluate(
    log: Log,
    request: Request,
    how: Batch | None = None,
    progress: Progress = lambda _: None,
    *,
    fold: str | None = None,
    against: Sequence[str] = (),
    period: str | None = None,
) -> Answer:
    """The table, or its spread across the values of `fold`.

    Its reference is `against` a saved one, files of rows, `first` or `previous`. `period` picks reference rows in SQL.
    """
    how, compared = how or Batch(), bool(against) or period is not None
    request = _with_reference(request, against, period, how) if compared else request
    if how.asked:
        return _file_by_file(log, request, how, progress)
    notes: list[str] = []
    sources, entry = find(log.source), request.entry
    ranks = entry.merges and {"y_score", "ci"} <= entry.signature.parameters.keys()
    long = ranks and not fold and rough_rows(sources) > LONG_ROWS

    def answer(rows: pl.LazyFrame, **more: Any) -> tuple[pl.DataFrame, list[str]]:
        labelled = more["reference"] if entry.estimated and against and more else rows
        options = request.fitted(pl.Schema({**rows.collect_schema(), **labelled.collect_schema()})) | more
        for name in (name for name, role in entry.roles.items() if role == "condition" and name in options):
            rows, options[name] = flagged(rows, options[name], f"__{name}", name), f"__{name}"
        if not entry.tasks:
            # It may read all other columns, which must not include the file's own spelling of one that was named.
            typed = request.columns()
            rows = rows.select(
                named(name) for name in rows.collect_schema() if name in typed or not spelled(name, typed)
            )
        table = in_ranges(rows, request.table, options, progress) if long else None
        tables = Eval(rows) if fold is None else Eval(rows).across_folds(fold)
        plan = getattr(tables, request.table)(**options) if table is None else table.lazy()
        return _with_notes(plan, rows, log, request.unlabelled() if entry.estimated else request)

    def job(rows: pl.LazyFrame) -> tuple[pl.DataFrame, list[str]]:
        if "reference" in request.options or not compared:
            return answer(rows)
        if not against:
            return answer(flagged(rows, period or "", _PERIOD, "reference_where"), reference=pl.col(_PERIOD))
        files = Log(tuple(against), log.reading, where=period, nan_as_missing=log.nan_as_missing)
        if entry.estimated:
            files = request.calibration().reading(files)
        else:
            # The reference needs no times, and its labels are read as the log's are.
            own = {name: value for name, value in request.options.items() if name not in ("by", "time", "every")}
            files = Request(request.table, own).reading(files).reads(keys=request.options.get("by", ()))

        def with_other(other: pl.LazyFrame) -> tuple[pl.DataFrame, list[str]]:
            keys = [name for name in request.options.get("by", ()) if spelled(name, other.collect_schema())]
            return answer(rows, reference=as_typed(other, keys, ", ".join(against)))

        return files.run(with_other, notes)

    read = request.unlabelled() if entry.estimated and against else request
    table, more = read.reading(log).reads(fold).run(job, notes, sources)
    more += [_ESTIMATED] * entry.estimated
    if table.height and "n_reference" in table.columns and not table["n_reference"].sum():
        more.append(
            "No group has any reference rows, so there is " + ("nothing to compare." if entry.tasks else "no index.")
        )
    return Answer(table, request.keys(table) + bool(fold), list(dict.fromkeys([*notes, *more])))


def _with_reference(request: Request, against: Sequence[str], period: str | None, how: Batch) -> Request:
    """The request with any reference that needs no rows. A saved one gives the default columns and segments."""
    options, slices = dict(request.options), list(against) in (["first"], ["previous"])
    saved = saved_reference(against) if against and not slices else None
    if period is not None and (slices or saved):
        raise WrongValue(
            f"{opt('reference_where')} picks rows, which {against[0]!r} does not have.", "Leave one of them out."
        )
    if slices or saved:
        options["reference"] = saved or against[0]
    for option, known in {"columns": saved.columns, "by": saved.by}.items() if saved else ():
        options[option] = [spelled(name, known) or name for name in options.get(option) or known]
    if "columns" in request.entry.roles and not options.get("columns"):
        raise WrongValue(f"Name the columns to compare: pass {opt('columns', 'score,age')}.")
    if how.asked and saved is None:
        raise WrongValue(
            "Files that are read one by one need frozen bins.", f"Save a reference with {tab('reference')}."
        )
    return replace(request, options=options)


def _file_by_file(log: Log, request: Request, how: Batch, progress: Progress) -> Answer:
    found = run(log, request, how, progress)
    notes = [*found.notes, *(Message(f"Skipped: {marked(reason)}") for reason in found.skipped.values())]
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
    if not request.entry.tasks:
        table = collect(plan)
        if "n" not in table.columns or not table["n"].sum():
            log.require_rows(rows)
        return table, []
    inputs, truth, positive = request.inputs(), request.options.get("y_true"), request.options.get("pos_label")
    facts, notes = {}, [f"{truth!r} is both the truth and a prediction of it."] * request.predicts_itself()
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
        cure = f"To leave some out, use {opt('where')}."
        notes.append(Message(f"Every label but {positive!r} counts as negative: {shown}. {cure}"))
    return table, notes


def queried(
    query: str,
    tables: Mapping[str, Log],
    params: Mapping[str, Any],
    references: Mapping[str, str],
    allow_file_reads: bool,
    dialect: str | None = None,
) -> Answer:
    # This keeps sqlglot out of the other commands.
    from plmetrics.files.conditions import fitted
    from plmetrics.query.keys import keys_of

    tables = {name: replace(log, query=query).reads(keys=keys_of(query, dialect)) for name, log in tables.items()}
    notes: list[str] = []
    saved = {name: Reference.load(path) for name, path in references.items()}

    def with_tables(opened: dict[str, pl.LazyFrame]) -> pl.DataFrame:
        # Each log is open around the query, so that it can name the line that a failed read came from.
        for name, log in tables.items():
            if name not in opened:
                return log.run(lambda rows: with_tables({**opened, name: rows}), notes)  # noqa: B023
        text = fitted(query, opened.values(), dialect)
        plan = sql(
            text,
            tables=opened,
            params=params or None,
            references=saved,
            allow_file_reads=allow_file_reads,
            dialect=dialect,
        )
        with in_sql():
            return collect(plan)

    table = with_tables({})
    keys = next((i for i, dtype in enumerate(table.dtypes) if dtype.is_numeric()), 0)
    return Answer(table, keys, list(dict.fromkeys(notes)))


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
