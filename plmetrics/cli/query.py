"""A SQL query over files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from plmetrics.cli.answers import Answer
from plmetrics.core.errors import WrongValue
from plmetrics.core.plan import collect
from plmetrics.drift.reference import Reference
from plmetrics.files.conditions import fitted
from plmetrics.files.log import Log
from plmetrics.query import sql

MAX_TABLES = 50


def run(
    query: str,
    tables: Mapping[str, Log],
    params: Mapping[str, Any],
    references: Mapping[str, str],
    allow_file_reads: bool,
) -> Answer:
    if len(tables) > MAX_TABLES:
        raise WrongValue(
            f"A query takes up to {MAX_TABLES} tables.", 'Give many files one name, as in log="*.parquet".'
        )
    notes: list[str] = []
    saved = {name: Reference.load(path) for name, path in references.items()}

    def with_tables(opened: dict[str, pl.LazyFrame]) -> pl.DataFrame:
        # Each log is open around the query, so that it can name the line that a failed read came from.
        for name, log in tables.items():
            if name not in opened:
                return log.run(lambda rows: with_tables({**opened, name: rows}), notes)  # noqa: B023
        text = fitted(query, opened.values())
        plan = sql(text, tables=opened, params=params or None, references=saved, allow_file_reads=allow_file_reads)
        return collect(plan)

    table = with_tables({})
    keys = next((i for i, dtype in enumerate(table.dtypes) if dtype.is_numeric()), 0)
    return Answer(table, keys, list(dict.fromkeys(notes)))
