"""One row per group: the distinct terms of all metrics are gathered once, then the formulas applied."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.averages import check_average
from plmetrics.core.columns import IntoColumn
from plmetrics.core.frame import Grouped
from plmetrics.core.labels import Default, Label, check_labels, check_pos_label, positive
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import ratio
from plmetrics.core.predictions import Threshold
from plmetrics.core.registry import Call, lookup, naming
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric, Metrics
from plmetrics.core.terms import Rows, Sum
from plmetrics.tables.models import Models, Table, per_model
from plmetrics.tables.two_classes import gather_two_classes

BINARY_COUNTED = ("accuracy", "precision", "recall", "f1", "mcc")
BINARY_RANKED = ("roc_auc", "average_precision")
MULTICLASS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "mcc", "cohen_kappa")
REGRESSION = ("mse", "rmse", "mae", "r2", "bias")


def expressions(data: Grouped, exprs: Iterable[Any], named: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    listed = [e for item in exprs for e in (item if isinstance(item, Iterable) else [item])]
    if not (listed or named) or not all(isinstance(e, pl.Expr) for e in (*listed, *named.values())):
        raise TypeError(
            "metrics: pass one or more expressions, such as pm.roc_auc('label', 'score'). A weight goes "
            "inside each of them, and metrics are listed by name in eval.binary and its like."
        )
    values = [*listed, *(value.alias(name) for name, value in named.items())]
    with naming("metrics"):
        names = [name for value in values for name in _aggregates(data, value)]
    data.check_names(names)
    rows = data.own_columns()
    frame = data.ordered(rows.group_by(data.keys).agg(values)) if data.keys else rows.select(values)
    return frame.rename(data.names)


def _aggregates(data: Grouped, value: pl.Expr) -> list[str]:
    """The names of an expression's outputs, each checked to be one value per group."""
    outputs = data.outputs("input", value)
    # In a group, what does not aggregate becomes a list.
    grouped = pl.LazyFrame(schema=data.schema).group_by(pl.lit(0).alias("__group")).agg(value).collect_schema()
    for name, dtype in outputs.items():
        if grouped[name] == pl.List(dtype):
            raise TypeError(
                f"{name!r} has a value for each row, not one for the group. Aggregate it, for example with "
                "mean() or implode(). A weight goes inside each metric."
            )
    return outputs.names()


def binary(
    data: Grouped,
    y_true: IntoColumn,
    y_score: Models | None,
    *,
    y_pred: Models | None,
    threshold: Threshold | Mapping[str, Threshold],
    pos_label: Label | None,
    lower_is_positive: bool,
    metrics: Metrics | None,
    weight: IntoColumn | None,
) -> pl.LazyFrame:
    if y_score is None and y_pred is None:
        raise TypeError("binary: pass y_score, or predicted labels as y_pred=.")
    if y_pred is not None and threshold is not None:
        raise ValueError("binary: y_pred= and threshold= each decide the predictions. Pass only one.")
    default = BINARY_COUNTED + (() if y_score is None else BINARY_RANKED)
    specs = spec.chosen(default if metrics is None else metrics, ("classification", "ranking", "probability"), "binary")
    with naming("binary"):
        label = check_pos_label(pos_label)
        if options.switch("lower_is_positive", lower_is_positive) and y_score is None:
            raise ValueError("lower_is_positive= applies to scores, so it needs y_score.")

    def table(y_score: IntoColumn | None, y_pred: IntoColumn | None, threshold: Threshold) -> Table:
        shared = {"weight": weight, "pos_label": Default.POS_LABEL if label is None else label}
        calls = [_binary_call(m, y_true, y_score, y_pred, threshold, lower_is_positive, shared) for m in specs]
        ledger = Ledger()
        values = metric_columns(data, ledger, specs, calls)
        per_row = threshold if isinstance(threshold, str | pl.Expr) else None
        sample = data.sample(ledger, y_true=y_true, y_score=y_score, y_pred=y_pred, threshold=per_row, weight=weight)
        positives = ("n_positive", row_count(sample, positive(sample, "y_true", label)))
        columns = [*sizes(sample, positives), *values]
        return gather_two_classes(data, sample, label, specs), columns

    return per_model(data, table, y_score=y_score, y_pred=y_pred, threshold=threshold)


def _binary_call(
    metric: Metric,
    y_true: IntoColumn,
    y_score: IntoColumn | None,
    y_pred: IntoColumn | None,
    threshold: Threshold,
    lower_is_positive: bool,
    shared: Mapping[str, object],
) -> Call:
    definition = lookup(metric.name)
    if "threshold" in definition.options and y_pred is not None and "threshold" not in metric.options:
        return spec.call(metric, y_true, y_pred, **shared)
    if y_score is None:
        raise ValueError(f"binary: {metric.name} needs scores. Pass y_score.")
    if lower_is_positive and "lower_is_positive" not in definition.options:
        raise ValueError(
            f"binary: {metric.name} needs the probability of the positive class, which lower_is_positive=True "
            "says that these scores are not. Pass 1 - pl.col(score) instead, or leave the metric out."
        )
    cut = Default.THRESHOLD if threshold is None else threshold
    return spec.call(metric, y_true, y_score, threshold=cut, lower_is_positive=lower_is_positive, **shared)


def multiclass(
    data: Grouped,
    y_true: IntoColumn,
    y_pred: Models,
    *,
    labels: Iterable[Label] | None,
    average: str,
    zero_division: float | None,
    metrics: Metrics | None,
    weight: IntoColumn | None,
) -> pl.LazyFrame:
    specs = spec.chosen(MULTICLASS if metrics is None else metrics, ("classification",), "multiclass")
    with naming("multiclass"):
        options.one_of("average", average, ("macro", "micro", "weighted"))
        check_average("macro", zero_division)
        shared = {"weight": weight, "labels": check_labels(labels), "zero_division": zero_division}

    def table(y_pred: IntoColumn) -> Table:
        # A metric that names a positive class is about that class, not an average.
        averages = [None if "pos_label" in metric.options else average for metric in specs]
        calls = [spec.call(m, y_true, y_pred, average=a, **shared) for m, a in zip(specs, averages, strict=True)]
        ledger = Ledger()
        values = metric_columns(data, ledger, specs, calls)
        columns = [*sizes(data.sample(ledger, y_true=y_true, y_pred=y_pred, weight=weight)), *values]
        return data.gather(ledger), columns

    return per_model(data, table, y_pred=y_pred)


def regression(
    data: Grouped, y_true: IntoColumn, y_pred: Models, *, metrics: Metrics | None, weight: IntoColumn | None
) -> pl.LazyFrame:
    specs = spec.chosen(REGRESSION if metrics is None else metrics, ("regression",), "regression")

    def table(y_pred: IntoColumn) -> Table:
        ledger = Ledger()
        values = metric_columns(data, ledger, specs, [spec.call(m, y_true, y_pred, weight=weight) for m in specs])
        sample = data.sample(ledger, y_true=y_true, y_pred=y_pred, weight=weight)
        target = sample.finite("y_true")
        deviation = ratio(sample.spread(target), sample.total).sqrt()
        columns = [*sizes(sample), ("target_mean", sample.mean(target)), ("target_std", deviation), *values]
        return data.gather(ledger), columns

    return per_model(data, table, y_pred=y_pred)


def metric_columns(
    data: Grouped, ledger: Ledger, specs: Sequence[Metric], calls: Sequence[Call]
) -> list[tuple[str, pl.Expr]]:
    return [(metric.column, data.evaluate(call, ledger)) for metric, call in zip(specs, calls, strict=True)]


def row_count(sample: Sample, among: pl.Expr | None = None) -> pl.Expr:
    """The rows used, unweighted."""
    rows = Rows(sample.rows.used)
    return sample.read(Sum(rows if among is None else rows.among(among)))


def sizes(sample: Sample, *more: tuple[str, pl.Expr]) -> list[tuple[str, pl.Expr]]:
    """The columns that say how much data a row of a summary rests on."""
    columns = [("n", row_count(sample)), ("n_missing", sample.read(Sum(Rows(~sample.complete)))), *more]
    return columns if sample.rows.weight is None else [*columns, ("weight_sum", sample.total)]
