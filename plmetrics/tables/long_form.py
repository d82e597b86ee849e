"""`long=True`: a row for each group and metric, in columns that do not depend on the metrics."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.registry import BOUNDS
from plmetrics.tables.catalogue import TABLES
from plmetrics.tables.evaluation import Evaluation

COLUMNS = ("metric", *BOUNDS, "n")
_SIZES = ("n", "support")
"""The first column after a summary's keys."""


def check_keys(table: str, keys: Iterable[str]) -> None:
    for name in keys:
        if name in COLUMNS:
            raise WrongValue(
                f"{table}: with {opt('long', True)}, the table has a column {name!r} of its own, so no key can have "
                "that name.",
                "Rename the key.",
            )


def long_form(data: Evaluation, wide: pl.LazyFrame) -> pl.LazyFrame:
    """What stands beside a metric, such as its baseline, has a row of its own. Only its interval shares its row."""
    schema = wide.collect_schema()
    names = schema.names()
    size = next(i for i in range(len(data.names), len(names)) if names[i] in _SIZES)
    values = names[next(i for i in range(size + 1, len(names)) if names[i] in data.measured) :]
    ends = {side: end for side, end in BOUNDS.items() if end}
    bounds = {name + end for name in data.measured for end in ends.values()}.intersection(values) - data.measured
    prefix = "estimated_" if TABLES[data.table].estimated else ""

    def rows(name: str) -> Iterator[pl.Expr]:
        interval = [
            (named(name + end) if name + end in bounds else pl.lit(None)).cast(pl.Float64).alias(side)
            for side, end in ends.items()
        ]
        for title, value in _numbers(prefix + name, named(name), schema[name]):
            yield pl.struct(pl.lit(title).alias("metric"), value.alias("value"), *interval)

    listed = pl.concat_list(row for name in values if name not in bounds for row in rows(name))
    table = wide.with_columns(metric=listed).select(*map(named, names[:size]), "metric", n=named(names[size]))
    return table.explode("metric").unnest("metric")


def _numbers(name: str, value: pl.Expr, dtype: object) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _numbers(f"{name}.{field.name}", value.struct.field(field.name), field.dtype)
    else:
        yield name, value.cast(pl.Float64)
