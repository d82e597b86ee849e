"""One row per group: the distinct terms of all metrics are gathered once, then the formulas applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import IntoColumn
from plmetrics.core.columns import named as by_name
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt, tab
from plmetrics.core.groups import Grouped
from plmetrics.core.labels import Default, positive
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import ratio
from plmetrics.core.registry import BOUNDS, Call, Task
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric
from plmetrics.core.terms import Rows, Sum
from plmetrics.inference.choice import bound_columns, measure
from plmetrics.inference.expression import has_interval
from plmetrics.metrics.base.class_scores import likeliest, require_one_length
from plmetrics.metrics.base.predictions import Threshold
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import ClassModels, Columns, Draft, Models, Plan, count_models, per_model
from plmetrics.tables.two_classes import require_positives
from plmetrics.tables.units import UNDEFINED, summarised

BINARY_COUNTED = ("accuracy", "precision", "recall", "f1", "mcc")
BINARY_RANKED = MULTICLASS_SCORED = ("roc_auc", "average_precision")
BINARY_TASKS: Sequence[Task] = ("classification", "ranking", "probability")
MULTICLASS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "mcc", "cohen_kappa")
REGRESSION = ("mse", "rmse", "mae", "r2", "bias")
_LEAVE_OUT, _OR_DROP = f"Leave it out of {opt('metrics')}", f", or drop {opt('ci')}."


def expressions(data: Grouped, exprs: Iterable[Any], named: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    listed = [e for item in exprs for e in (item if isinstance(item, Iterable) else [item])]
    if not (listed or named) or not all(isinstance(e, pl.Expr) for e in (*listed, *named.values())):
        raise WrongType(
            "metrics: pass one or more expressions, such as pm.roc_auc('label', 'score'). A weight goes inside each "
            f"of them, and metrics are listed by name in {tab('binary')} and its like."
        )
    values = [*listed, *(value.alias(name) for name, value in named.items())]
    with naming("metrics"):
        names = {name: has_interval(value) for value in values for name in _aggregates(data, value)}
        outputs = [name for value in values for name in data.outputs("input", value)]
    data.check_names(name + end for name in outputs for end in (BOUNDS.values() if names[name] else [""]))
    rows = data.spread(data.own_columns())
    frame = data.ordered(rows.group_by(data.keys).agg(values)) if data.keys else rows.select(values)
    for name in filter(names.get, outputs):
        frame = frame.with_columns(by_name(name).struct.rename_fields([name + end for end in BOUNDS.values()]))
        frame = frame.unnest(pl.selectors.by_name(name))
    return frame.rename(data.names)


def _aggregates(data: Grouped, value: pl.Expr) -> list[str]:
    """The names of an expression's outputs, each checked to be one value per group."""
    outputs = data.outputs("input", value)
    # In a group, what does not aggregate becomes a list.
    grouped = pl.LazyFrame(schema=data.schema).group_by(pl.lit(0).alias("__group")).agg(value).collect_schema()
    for name, dtype in outputs.items():
        if grouped[name] == pl.List(dtype):
            raise WrongType(
                f"{name!r} has a value for each row, not one for the group.",
                "Aggregate it, for example with mean() or implode(). A weight goes inside each metric.",
            )
    return outputs.names()


def binary(data: Evaluation, y_score: Models | None, y_pred: Models | None, threshold: Any, baseline: bool) -> Plan:
    if y_score is None and y_pred is None:
        raise WrongType(f"binary: pass {arg('y_score')}, or predicted labels as {opt('y_pred')}.")
    if y_pred is not None and threshold is not None:
        raise WrongValue(
            f"binary: {opt('y_pred')} and {opt('threshold')} each decide the predictions.", "Pass only one."
        )
    default = BINARY_COUNTED + (() if y_score is None else BINARY_RANKED)
    specs = data.specs(default, *BINARY_TASKS)
    if data.lower_is_positive and y_score is None:
        raise WrongValue(f"binary: {opt('lower_is_positive')} applies to scores, so it needs {arg('y_score')}.")

    def table(y_score: IntoColumn | None, y_pred: IntoColumn | None, threshold: Threshold) -> Draft:
        if _has_classes(data, y_score):
            raise WrongType(
                f"binary: several scores mean K classes, which {tab('multiclass')} takes.",
                "For several models, pass {'name': column, ...}.",
            )
        ledger = Ledger()
        values = metric_columns(
            data, ledger, specs, lambda m: _binary_call(data, m, y_score, y_pred, threshold), baseline
        )
        per_row = threshold if isinstance(threshold, str | pl.Expr) else None
        sample = data.sample(
            ledger,
            y_true=data.y_true,
            y_score=y_score,
            y_pred=y_pred,
            threshold=per_row,
            weight=data.weight,
            **_further(specs),
        )
        positives = ("n_positive", sample.count("n_positive", positive(sample, "y_true", data.pos_label)))
        counted = sizes(sample, positives)
        require_positives(sample, data.pos_label, specs)
        return summarised(data, ledger, counted, values, specs, two_classes=True)

    return per_model(data, table, y_score=y_score, y_pred=y_pred, threshold=threshold)


def _binary_call(data: Evaluation, metric: Metric, y_score: object, y_pred: object, threshold: Threshold) -> Call:
    definition, y_true, lower_is_positive = metric.definition, data.y_true, data.lower_is_positive
    shared = {"weight": data.weight, "pos_label": Default.POS_LABEL if data.pos_label is None else data.pos_label}
    if "threshold" in definition.options and y_pred is not None and "threshold" not in metric.options:
        return spec.call(metric, y_true, y_pred, **shared)
    if y_score is None:
        raise WrongValue(f"binary: {metric.name} needs scores.", f"Pass {arg('y_score')}.")
    if lower_is_positive and "lower_is_positive" not in definition.options:
        raise WrongValue(
            f"binary: {metric.name} needs the probability of the positive class, which "
            f"{opt('lower_is_positive', True)} says that these scores are not.",
            "Pass 1 - pl.col(score) instead, or leave the metric out.",
        )
    # A metric that can do without predictions is the same at any threshold, so the scores need be no probabilities.
    needless = getattr(definition.signature.parameters.get("y_pred"), "default", ...) is None
    cut = threshold if threshold is not None else 0 if needless else Default.THRESHOLD
    return spec.call(metric, y_true, y_score, threshold=cut, lower_is_positive=lower_is_positive, **shared)


def multiclass(data: Evaluation, y_pred: ClassModels | None, y_score: ClassModels | None, baseline: bool) -> Plan:
    if y_pred is None and y_score is None:
        raise WrongType(
            f"multiclass: pass predicted labels as {arg('y_pred')}, or a score for each class as {opt('y_score')}."
        )
    with naming("multiclass"):
        options.one_of("average", data.average, ("macro", "micro", "weighted"))
    y_true, weight, classes = data.y_true, data.weight, data.labels
    tasks: list[Task] = [*BINARY_TASKS, "clustering"]
    # A generator of metrics can be read only once, and the default depends on each model's columns.
    listed = None if data.metrics is None else data.specs((), *tasks)

    def call(metric: Metric, y_pred: object, y_score: object) -> Call:
        if metric.definition.task not in tasks:
            raise WrongValue(f"multiclass: {metric.name} is for two classes or amounts.", f"Use {tab('binary')}.")
        scored = metric.definition.arguments[1] == "y_score"
        if scored and y_score is None:
            raise WrongValue(f"multiclass: {metric.name} needs a score for each class.", f"Pass {opt('y_score')}.")
        # A metric that names a positive class is about that class, not an average.
        shared = {
            "average": None if "pos_label" in metric.options else data.average,
            "zero_division": data.zero_division,
        }
        return spec.call(metric, y_true, y_score if scored else y_pred, weight=weight, labels=classes, **shared)

    def table(y_pred: object, y_score: object) -> Draft:
        if y_score is None and _has_classes(data, y_pred, "y_pred"):
            y_pred, y_score = None, y_pred
        if y_score is not None and not _has_classes(data, y_score):
            raise WrongType(
                f"multiclass: {arg('y_score')} must list a column for each class, or be one List, Array or Struct."
            )
        ledger = Ledger()
        counted = sizes(data.sample(ledger, y_true=y_true, y_pred=y_pred, y_score=y_score, weight=weight))
        if y_pred is None:
            require_one_length(data.labelled(ledger, y_score=y_score), "y_score")
            y_pred = likeliest(y_true, y_score, classes, weight)
        specs = listed or data.specs(MULTICLASS + (() if y_score is None else MULTICLASS_SCORED), *tasks)
        values = metric_columns(data, ledger, specs, lambda metric: call(metric, y_pred, y_score), baseline)
        return summarised(data, ledger, counted, values, specs)

    return per_model(data, table, takes_classes=True, y_pred=y_pred, y_score=y_score)


def _has_classes(data: Grouped, y_score: object, role: str = "y_score") -> bool:
    if isinstance(y_score, list | tuple):
        return bool(y_score) and all(isinstance(column, str | pl.Expr) for column in y_score)
    return y_score is not None and data.column(role, y_score).dtype.is_nested()


def predicted_class(data: Evaluation, ledger: Ledger, y_pred: IntoColumn) -> IntoColumn:
    """A table's `y_pred` as labels: of a score for each class, the largest is taken."""
    if data.column("y_true", data.y_true).dtype.is_nested() or not _has_classes(data, y_pred, "y_pred"):
        return y_pred
    scores = {"y_score": y_pred} if isinstance(y_pred, list | tuple) else {"y_pred": y_pred}
    require_one_length(data.labelled(ledger, **scores), "y_pred")
    return likeliest(data.y_true, y_pred, data.labels, data.weight, data.table)


def regression(data: Evaluation, y_pred: Models, baseline: bool) -> Plan:
    specs = data.specs(REGRESSION, "regression")
    if count_models(y_pred) > 1:
        spec.require_model(specs, data.table)

    def table(y_pred: IntoColumn) -> Draft:
        ledger = Ledger()
        values = metric_columns(
            data, ledger, specs, lambda m: spec.call(m, data.y_true, y_pred, weight=data.weight), baseline
        )
        sample = data.labelled(ledger, y_pred=y_pred, **_further(specs))
        target = sample.finite("y_true")
        deviation = ratio(sample.spread("target", target), sample.total).sqrt()
        counted = sizes(sample)
        values = [("target_mean", sample.mean("target", target)), ("target_std", deviation), *values]
        return summarised(data, ledger, counted, values, specs)

    return per_model(data, table, y_pred=y_pred)


def _further(specs: Sequence[Metric]) -> dict[str, object]:
    """The metrics' further columns. A row that lacks one counts as missing, so that `n` overstates no metric's rows."""
    found: dict[str, object] = {}
    for metric in specs:
        for role, given in metric.further.items():
            for key, column in given.items() if isinstance(given, Mapping) else [("", given)]:
                found[f"{role}[{metric.column} {key}]"] = column
    return found


def means(data: Evaluation, columns: Any) -> Plan:
    specs = data.specs(["mean"], "value")
    with naming(data.table):
        listed = list(columns.items()) if isinstance(columns, Mapping) else data.expand("columns", columns)
        if not listed or len(dict(listed)) < len(listed):
            raise WrongValue(f"{arg('columns')} must name one or more columns, each once.", "Name them with alias.")

    def table(value: IntoColumn) -> Draft:
        ledger = Ledger()
        values = metric_columns(data, ledger, specs, lambda m: spec.call(m, value, weight=data.weight), False)
        sample = data.sample(ledger, value=value, weight=data.weight)
        flags = sample.columns["value"].dtype == pl.Boolean
        return summarised(data, ledger, sizes(sample), values, specs, two_classes=flags)

    return per_model(data, table, key="column", value=dict(listed))


def metric_columns(
    data: Evaluation, ledger: Ledger, specs: Sequence[Metric], called: Callable[[Metric], Call], baseline: bool
) -> Columns:
    with naming(data.table):
        options.switch("baseline", baseline)
    columns = []
    for metric, call in [(metric, called(metric)) for metric in specs]:
        name = metric.column
        with ledger.asking(name, metric.name, _LEAVE_OUT + "."):
            value = ledger.values[name] = data.evaluate(call, ledger)
        columns.append((name, value))
        if data.uncertainty is not None and not data.per:
            with ledger.asking(f"{name}.interval", f"the interval of {metric.name}", _LEAVE_OUT + _OR_DROP):
                error = measure(data, ledger, metric.definition, [call], data.uncertainty)
            columns += bound_columns(name, ledger.derive(error.interval(value)))
        if (count := metric.definition.undefined) and not data.per:
            with ledger.asking(name):
                columns.append((name + UNDEFINED, data.evaluate(replace(call, formula=count), ledger)))
        if baseline:
            with ledger.asking(f"{name}.baseline", f"the baseline of {metric.name}", f"Leave {opt('baseline')} out."):
                columns.append((f"{name}_baseline", data.evaluate(call, ledger, trivial=True)))
    return columns


def sizes(sample: Sample, *more: tuple[str, pl.Expr]) -> Columns:
    """The columns that say how much data a row of a summary rests on."""
    missing = Sum(Rows(~sample.complete), name="n_missing")
    columns = [("n", sample.count("n")), ("n_missing", sample.read(missing)), *more]
    return columns if sample.rows.weight is None else [*columns, ("weight_sum", sample.total)]
