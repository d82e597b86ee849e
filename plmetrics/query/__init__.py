"""SQL with metrics. Polars SQL does the relational work; this package adds only the metric calls."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import polars as pl

from plmetrics.core import options
from plmetrics.core.errors import PYTHON, Problem, Spelling, WrongType, WrongValue, arg, naming, opt
from plmetrics.core.instants import in_microseconds, is_far
from plmetrics.core.plan import guards_by_name
from plmetrics.core.sources import as_frame
from plmetrics.drift.reference import Reference


class SQLSpelling(Spelling):
    phrases: ClassVar[Mapping[str, str]] = {
        "nan": "Use NULLIF(column, 'NaN'::DOUBLE) to",
        "filter": "Leave those rows out with WHERE",
        "reference": "a saved reference",
        "to_time": "Cast it to a TIMESTAMP first.",
        "other_name": "To compare a column that has another name, give it the reference's with AS in a subquery.",
        "metric_option": "Pass {option} => value.",
        "scores_as_labels": "For two classes, pass a threshold, as in threshold => 0.5.",
    }

    def option(self, name: str, value: str | float | None) -> str:
        if isinstance(value, str):
            return "{} => '{}'".format(name, value.replace("'", "''"))
        return f"{name} => {'...' if value is None else str(value).upper() if isinstance(value, bool) else value}"


@contextmanager
def in_sql() -> Iterator[None]:
    """Word an error in SQL, unless it is in an argument of `sql` itself, which the caller spells."""
    try:
        yield
    except Problem as error:
        if error.spelling is PYTHON and error.option not in inspect.signature(sql).parameters:
            error.spell(SQLSpelling())
        raise


def sql(
    query: str,
    /,
    *,
    tables: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | Sequence[Any] | None = None,
    references: Mapping[str, Reference] | None = None,
    allow_file_reads: bool = False,
    dialect: str | None = None,
    **frames: Any,
) -> pl.LazyFrame:
    """Run a query in which every metric is an aggregate function. The result is one lazy plan.

    Options are named, as in `precision(y, s, threshold => 0.4, weight => w)`. Every table is a table function, as in
    `FROM cutoffs(log, y, s)`.

    Parameters
    ----------
    query
        One SELECT, in Polars' SQL unless there is a `dialect`.
    tables, **frames
        The tables by name: Polars frames, or anything that `pm.Eval` takes.
    params
        Values for `:name` or `$name` as a mapping, or for `?` or `$1` as a list.
    references
        A `pm.Reference` for each name in `stability_index(score, reference => 'name')`.
    allow_file_reads
        Lets the query call `read_parquet` and its like. Nothing is ever written.
    dialect
        "duckdb", "postgres", "spark", "bigquery" or "snowflake". What cannot keep its meaning is refused.

    Examples
    --------
    >>> log = pl.DataFrame({"g": ["a", "a", "b"], "y": [1, 0, 1], "s": [0.9, 0.2, 0.4]})
    >>> pm.sql("SELECT g, roc_auc(y, s) AS auc FROM log GROUP BY g ORDER BY g", log=log).collect().rows()
    [('a', 1.0), ('b', None)]
    """
    # This keeps sqlglot out of programs that never use SQL.
    from plmetrics.query.compiler import Compiler
    from plmetrics.query.dialects.rules import rules_of
    from plmetrics.query.dialects.spelling import read
    from plmetrics.query.engine import Engine
    from plmetrics.query.params import Params

    if not isinstance(dialect, str | None):
        # Like any other keyword, it can name a table.
        frames, dialect = {**frames, "dialect": dialect}, None
    with naming("sql"):
        rules = rules_of(dialect)
    tree = read(query, rules)
    with naming("sql"):
        options.switch("allow_file_reads", allow_file_reads)
        for option, given in (("tables", tables), ("references", references)):
            if not isinstance(given, Mapping | None) or not all(isinstance(name, str) for name in given or ()):
                raise WrongType(f"{arg(option)} must be a mapping whose keys are names.")
        if twice := frames.keys() & (tables or {}).keys():
            raise WrongValue(
                f"the table {twice.pop()!r} is given both in {opt('tables')} and as a keyword.", "Drop one."
            )
    known = {}
    for name, source in {**(tables or {}), **frames}.items():
        with naming(f"sql: table {name!r}"):
            known[name] = as_frame(source).lazy()
    values = Params(params)
    values.check(tree)
    if is_far([*values.values.values(), *(node.name for node in tree.walk() if node.is_string)]):
        known = {name: in_microseconds(frame) for name, frame in known.items()}
    with in_sql(), guards_by_name():
        return Compiler(Engine(values, rules), references or {}, allow_file_reads).plan(tree, known)
