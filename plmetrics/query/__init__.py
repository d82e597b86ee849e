"""SQL with metrics. Polars SQL does the relational work; this package adds only the metric calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from plmetrics.drift.reference import Reference


def sql(
    query: str,
    /,
    *,
    tables: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | Sequence[Any] | None = None,
    references: Mapping[str, Reference] | None = None,
    allow_file_reads: bool = False,
    **frames: Any,
) -> pl.LazyFrame:
    """Run a query in which every metric is an aggregate function. The result is one lazy plan.

    Options are named, as in `precision(y, s, threshold => 0.4, weight => w)`.

    Parameters
    ----------
    query
        One SELECT, in Polars' SQL.
    tables, **frames
        The tables by name: Polars frames, or anything that `pm.Eval` takes.
    params
        Values for `:name` or `$name` as a mapping, or for `?` or `$1` as a list.
    references
        A `pm.Reference` for each name in `stability_index(score, reference => 'name')`.
    allow_file_reads
        Lets the query call `read_parquet` and its like. Nothing is ever written.

    Examples
    --------
    >>> log = pl.DataFrame({"g": ["a", "a", "b"], "y": [1, 0, 1], "s": [0.9, 0.2, 0.4]})
    >>> pm.sql("SELECT g, roc_auc(y, s) AS auc FROM log GROUP BY g ORDER BY g", log=log).collect().rows()
    [('a', 1.0), ('b', None)]
    """
    # This keeps sqlglot out of programs that never use SQL.
    from plmetrics.query.compiler import compile_query

    return compile_query(query, tables, frames, params, references, allow_file_reads)
