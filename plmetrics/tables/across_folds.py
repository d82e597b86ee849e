"""A summary's metrics across folds: their mean and spread, and their value on all rows at once."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from plmetrics.core.columns import Column, IntoColumn, named
from plmetrics.core.errors import WrongType, naming
from plmetrics.core.groups import By, Every, Grouped
from plmetrics.core.labels import is_text
from plmetrics.core.plan import raise_if
from plmetrics.splits.inputs import PART, present, windows_of
from plmetrics.tables.units import UNDEFINED

_TABLE = "across_folds"
_FOLD = "__fold"
_NOT_METRICS = ("n", "n_missing", "n_positive", "weight_sum", "n_units", "target_mean", "target_std")


def across_folds(
    frame: pl.LazyFrame,
    fold: IntoColumn,
    summary: Callable[[list[IntoColumn]], pl.LazyFrame],
    *,
    by: By,
    time: IntoColumn | None,
    every: Every,
    built_in: bool,
) -> pl.LazyFrame:
    """`summary(keys)` is run by fold and without, so both go through the summary's own rules."""
    data = Grouped(_TABLE, frame, by, time, every)
    column = data.column("fold", fold)
    if column.dtype == PART or windows_of(column):
        raise WrongType(
            f"{_TABLE}: {column.title} holds parts, so training rows would be scored.",
            "Pass the test rows of each fold, with a column that says which fold they are from.",
        )
    with naming(_TABLE):
        segments = [source for _, source in data.expand("by", by)]
    value = named(fold) if isinstance(fold, str) else fold
    sound = present(_TABLE, [Column(value, column.dtype, column.title)])
    if is_text(column.dtype):
        cure = "Pass only the test rows of each fold."
        sound &= raise_if(value.cast(pl.String) == "train", f"{_TABLE}: {column.title} has training rows.", cure)
    pooled, each = summary(segments), summary([*segments, pl.when(sound).then(value).alias(_FOLD)])

    schema, keys = pooled.collect_schema(), list(data.names.values())
    if built_in:
        # Between the keys and `n`, a summary says which model a row is about.
        keys = schema.names()[: schema.names().index("n")]
    sizes = ["n", "n_missing"] if built_in else []
    metrics = [name for name in schema if name not in keys and not (built_in and name in _NOT_METRICS)]
    metrics = [name for name in metrics if not (built_in and name in {one + UNDEFINED for one in metrics})]
    data.check_names(["metric", *sizes, "n_folds", "mean", "std", "min", "max", "pooled"])
    for name in metrics:
        if not (schema[name].is_numeric() or schema[name] == pl.Boolean):
            raise WrongType(f"{_TABLE}: {name} is {schema[name]}, which has no mean.", "Use metrics that are numbers.")

    private = {f"key{i}": named(name) for i, name in enumerate(keys)}

    def long(table: pl.LazyFrame, *kept: str) -> pl.LazyFrame:
        values = [pl.struct(metric=pl.lit(name), value=named(name).cast(pl.Float64)) for name in metrics]
        return table.select(*kept, **private, cell=pl.concat_list(values)).explode("cell").unnest("cell")

    score, on = pl.col("value"), [*private, "metric"]
    spread = (
        long(each)
        .group_by(on)
        .agg(n_folds=score.count().cast(pl.Int64), mean=score.mean(), std=score.std(), min=score.min(), max=score.max())
    )
    return (
        long(pooled, *sizes)
        .join(spread, on=on, how="left", nulls_equal=True, maintain_order="left")
        .select(
            *(pl.col(key).alias(name) for key, name in zip(private, keys, strict=True)),
            "metric",
            *sizes,
            pl.col("n_folds").fill_null(0),
            *("mean", "std", "min", "max"),
            pooled=score,
        )
    )
