"""From the files of a log to one table of `df.eval`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.plan import collect, collect_all
from plmetrics.logs.log import Log
from plmetrics.logs.request import Request
from plmetrics.namespace import Eval


@dataclass(frozen=True)
class Answer:
    """A table whose first `keys` columns identify a row, and what the user should know beside it."""

    table: pl.DataFrame
    keys: int = 0
    notes: list[str] = field(default_factory=list)


def evaluate(log: Log, request: Request) -> Answer:
    notes: list[str] = []

    def job(rows: pl.LazyFrame) -> tuple[pl.DataFrame, int]:
        plan = getattr(Eval(rows), request.table)(**request.fitted(rows.collect_schema()))
        if "n_missing" in plan.collect_schema():
            return collect(plan), 0
        incomplete = pl.any_horizontal(named(name).is_null() for name in request.inputs()).sum()
        table, missing = collect_all([plan, rows.select(incomplete)])
        return table, missing.item()

    table, missing = request.reading(log).run(job, notes)
    if missing:
        notes.append(f"Rows left out for a missing {' or '.join(request.inputs())}: {missing:,}.")
    return Answer(table, request.keys(table), notes)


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
