"""Challengers against a baseline, on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.callback import numerically
from plmetrics.core.columns import IntoColumn, as_expression, one_by_one, present
from plmetrics.core.errors import WrongValue, naming, opt
from plmetrics.core.groups import By
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import record
from plmetrics.core.registry import Call
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Rows, Sum
from plmetrics.inference import bounds
from plmetrics.inference.choice import StandardError, measure
from plmetrics.inference.multiple import Adjustment, adjusted
from plmetrics.kernels.groups import Array
from plmetrics.metrics.base.predictions import Threshold
from plmetrics.metrics.base.queries import query_weight
from plmetrics.tables.evaluation import TASKS, Evaluation
from plmetrics.tables.long_log import LongLog
from plmetrics.tables.retrieval import of_queries
from plmetrics.tables.summary import sizes
from plmetrics.tables.two_classes import require_positives
from plmetrics.tables.units import Units

Output = IntoColumn | Sequence[IntoColumn]

COLUMNS = (
    "model",
    "metric",
    "baseline",
    "value",
    "delta",
    "low",
    "high",
    "p_value",
    "p_adjusted",
    "method",
    "n",
    "n_missing",
)
BASELINE = "baseline"


def compare(
    data: Evaluation,
    baseline: Output,
    challengers: Any,
    threshold: Any,
    p_adjust: Adjustment,
    value: Output | None,
    model: IntoColumn | None,
    id: By,
) -> pl.LazyFrame:
    paired = None
    with naming(data.table):
        if any(one is not None for one in (value, model, id)):
            if value is None or model is None or id is None:
                raise WrongValue(f"a long log needs all of {opt('value')}, {opt('model')} and {opt('id')}.")
            log = LongLog(data, model, id, baseline, challengers)
            baseline, *others = (log.column("value", value, name) for name in log.names)
            challengers = dict(zip(log.names[1:], others, strict=True))
            if isinstance(threshold, str | pl.Expr):
                own = [log.column("threshold", threshold, name) for name in log.names]
                threshold = dict(zip([BASELINE, *challengers], own, strict=True))
            elif isinstance(threshold, Mapping):
                threshold = {BASELINE if name == log.names[0] else name: cut for name, cut in threshold.items()}
            paired = log.pair()
    return _compared(data, baseline, challengers, threshold, p_adjust, paired)


def _compared(
    data: Evaluation, baseline: Output, challengers: Any, threshold: Any, p_adjust: Adjustment, paired: pl.Expr | None
) -> pl.LazyFrame:
    ledger, specs = Ledger(), spec.chosen(data.metrics, [*TASKS, "retrieval", "value"], data.table)
    spec.require_model(specs, data.table)
    ranked = of_queries(data, specs)
    with naming(data.table):
        named = (
            list(challengers.items()) if isinstance(challengers, Mapping) else data.expand("challengers", challengers)
        )
        if not named:
            raise WrongValue("challengers is empty.", "Give at least one model to compare with the baseline.")
        listed_scores = isinstance(baseline, list | tuple) and not isinstance(challengers, Mapping)
        if listed_scores and not all(data.column("challengers", column).dtype.is_nested() for _, column in named):
            raise WrongValue("baseline is a list of class scores, so give challengers as {'name': [columns], ...}.")
        for what, names in (("challengers", [n for n, _ in named]), ("metrics", [metric.column for metric in specs])):
            if not all(isinstance(name, str) for name in options.listed(what, names)) or len(set(names)) < len(names):
                raise WrongValue(f"{what} need a text name each, but have {names!r}.", "Name them with alias.")
        models = [(BASELINE, baseline), *named]
        cuts = _thresholds(threshold, [name for name, _ in models])
        p_adjusted = adjusted(pl.col("p_value"), p_adjust)
    pairs = []
    for metric in specs:
        calls = [data.call(metric, output, cut) for (_, output), cut in zip(models, cuts, strict=True)]
        calls, sample = _on_shared_rows(data, calls, ledger)
        values = [data.evaluate(call, ledger).cast(pl.Float64) for call in calls]
        counts = dict(sizes(sample)[:2])
        if paired is not None:
            counts["n_unpaired"] = ledger.read(Sum(Rows(~paired), name="n_unpaired"))
            counts["n_missing"] = ledger.read(Sum(Rows(paired & ~sample.complete), name="n_missing"))
        pairs.append(_Models(metric, calls, values, sample, counts))
    if data.y_true is not None:
        require_positives(data.labelled(ledger), data.pos_label, specs)
    if data.per:
        weight = query_weight(data.labelled(ledger)) if ranked else None
        units = Units(data, data.gather(ledger), pl.max_horizontal(one.counts["n"] for one in pairs), weight)
        tests, terms = [_of_units(units, one) for one in pairs], units.gathered()
    else:
        tests, terms = [_of_rows(data, one) for one in pairs], data.gather(ledger)
    rows = [{"model": pl.lit(name)} | test[i] for i, (name, _) in enumerate(named) for test in tests]
    table = terms.select(*data.names, __rows=pl.concat_list(map(record, rows))).explode("__rows").unnest("__rows")
    columns = dict.fromkeys([*COLUMNS, *rows[0]])
    return data.finish(table.with_columns(p_adjusted=p_adjusted), [(name, pl.col(name)) for name in columns])


class _Models(NamedTuple):
    """One metric of the baseline and then of each challenger, on the rows that they share."""

    metric: spec.Metric
    calls: Sequence[Call]
    values: Sequence[pl.Expr]
    sample: Sample
    counts: dict[str, pl.Expr]


def _of_rows(data: Evaluation, models: _Models) -> list[dict[str, pl.Expr]]:
    metric, (first, *calls), (baseline, *values), sample, counts = models
    rows, uncertainty = [], data.testing
    for call, value in zip(calls, values, strict=True):
        error = measure(data, sample.ledger, metric.definition, [first, call], uncertainty)
        # McNemar's test counts rows, so it cannot take sampling weights or clusters.
        plain = uncertainty.cluster is None and (uncertainty.frequency or sample.rows.weight is None)
        exact = plain and error.method == "delta" and metric.definition.interval == "mcnemar"
        if exact and (times := sample.rows.weight) is not None:
            cause = "has a frequency that is not whole, and McNemar's test counts rows"
            sample.refuse("weight", times != times.floor(), cause, f"Use {opt('weight_kind', 'sampling')}.")
        rows.append(_row(sample.ledger, metric, baseline, value, error, exact) | counts)
    return rows


def _of_units(units: Units, models: _Models) -> list[dict[str, pl.Expr]]:
    metric, (baseline, *values) = models.metric, models.values
    shared = pl.all_horizontal(value.is_not_null() for value in models.values)
    counts = {name: units.total(count) for name, count in models.counts.items()}
    counts |= {"n_units": units.count(), "n_undefined": units.count(~shared)}
    rows = []
    for value in values:
        error = units.error(metric.definition, baseline, value, where=shared)
        rows.append(_row(units.ledger, metric, units.mean(baseline, shared), units.mean(value, shared), error) | counts)
    return rows


def _row(
    ledger: Ledger, metric: spec.Metric, baseline: pl.Expr, value: pl.Expr, error: StandardError, exact: bool = False
) -> dict[str, pl.Expr]:
    test = ledger.derive(_test(value - baseline, error, exact))
    about = {"metric": pl.lit(metric.column), "method": pl.lit("mcnemar" if exact else error.method)}
    found = {column: test.struct.field(column) for column in ("low", "high", "p_value")}
    return about | {"baseline": baseline, "value": value, "delta": value - baseline} | found


def _thresholds(threshold: Threshold | Mapping[str, Threshold], models: Sequence[str]) -> list[Threshold]:
    if not isinstance(threshold, Mapping):
        return [threshold] * len(models)
    if set(threshold) != set(models) or BASELINE in models[1:]:
        raise WrongValue(f"a threshold for each model needs exactly the keys {list(models)!r}, each once.")
    return [threshold[model] for model in models]


def _on_shared_rows(data: Evaluation, calls: Sequence[Call], ledger: Ledger) -> tuple[list[Call], Sample]:
    """The calls on the rows that every model has, and a sample that counts those rows."""
    every = {f"{role} of model {i}": source for i, call in enumerate(calls) for role, source in call.given().items()}
    own = {role: source for role, source in calls[0].given().items() if role in ("weight", "where")}
    may_lack = tuple(f"{role} of " for role in ("weight", "where", *calls[0].nullable))
    needed = {role: source for role, source in every.items() if not role.startswith(may_lack)}
    sample = data.sample(ledger, **one_by_one(needed), **own)
    # The inputs' own expressions, because the frame's private columns cannot be named in another input.
    complete = [
        present(replace(sample.columns[role], expr=as_expression(role, source))) for role, source in needed.items()
    ]
    if "where" in own:
        complete.append(as_expression("where", own["where"]))
    shared = pl.all_horizontal(complete)
    return [replace(call, inputs={**call.inputs, "where": shared}) for call in calls], sample


def _test(delta: pl.Expr, error: StandardError, exact: bool) -> pl.Expr:
    """The difference's interval and two-sided p-value. Without variation, only no difference can be judged."""
    widest = error.limits[1] - error.limits[0]

    def compute(given: dict[str, Array]) -> Sequence[Array]:
        gap, se, n = given["delta"], given["se"], given["support"]
        same = (se == 0) & (np.abs(gap) <= 1e-15)
        reach = bounds.critical(error.settings.level, np.stack([given["df_low"], given["df_high"]]))
        down, up = np.where((se > 0) | same, reach * se, np.nan)
        p = np.where(same, 1.0, np.where(se > 0, 2 * bounds.upper_tail(np.abs(gap) / se, given["df"]), np.nan))
        if exact:
            # A row's difference is −1, 0 or 1, so its mean and variance give the two discordant counts.
            net, discordant = np.rint(n * gap), np.rint((n * se) ** 2 + n * gap**2)
            p = np.where(np.isnan(discordant), np.nan, bounds.sign_test((discordant + net) / 2, (discordant - net) / 2))
        return np.maximum(gap - down, -widest), np.minimum(gap + up, widest), p

    return numerically(compute, {"delta": delta, **error.fields}, ("low", "high", "p_value"))
