"""A model bin by bin: calibration, the scores of each class, and residuals."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import get_args

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.callback import numerically
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.labels import Label, is_text, positive
from plmetrics.core.plan import ratio
from plmetrics.core.sample import Sample
from plmetrics.inference import bounds
from plmetrics.inference.settings import WeightKind, check_level
from plmetrics.kernels.groups import Array
from plmetrics.metrics.base.residuals import Errors
from plmetrics.metrics.base.unit_bins import Strategy
from plmetrics.tables.binned import Binned
from plmetrics.tables.catalogue import TABLES
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Draft, Models, Output, Plan, Sums, per_model
from plmetrics.tables.two_classes import require_positives

_TESTED = ("observed_rate_low", "observed_rate_high", "p_value")


def calibration(
    data: Evaluation,
    y_score: Models,
    bins: int,
    strategy: Strategy,
    edges: Sequence[float] | None,
    grade: IntoColumn | None,
    ci: float | None,
    weight_kind: WeightKind,
) -> Plan:
    binned = Binned.of(data, bins, strategy)
    with naming(data.table):
        level = None if ci is None else check_level(ci)
        frequency = options.one_of("weight_kind", weight_kind, get_args(WeightKind)) == "frequency"
        usual = TABLES[data.table].signature.parameters
        ways = {"edges": edges is not None, "grade": grade is not None}
        ways |= {"bins": bins != usual["bins"].default, "strategy": strategy != usual["strategy"].default}
        if len(asked := [name for name, given in ways.items() if given]) > 1 and (ways["edges"] or ways["grade"]):
            raise WrongValue(f"{opt(asked[0])} and {opt(asked[1])} each decide the bins.", "Pass only one.")
        cuts = None if edges is None else _unit_cuts(edges)
    grades = None if grade is None else data.column("grade", grade).expr

    def table(y_score: IntoColumn) -> Draft:
        sample = data.labelled(y_score=y_score)
        happened = _outcome(sample, data.pos_label)
        sizes = _sizes(sample, n_positive=happened)
        predicted = sample.mean("predicted", sample.probability("y_score"))
        observed = sample.mean("observed", happened.cast(pl.Float64))
        columns = [*sizes, ("predicted_mean", predicted), ("observed_rate", observed)]
        size = sample.total if frequency or level is None else _effective(sample, happened, observed)
        if grades is not None:
            frame, ranges = binned.levels(sample, grades, "grade")
        elif cuts is not None:
            frame, ranges = binned.between(sample, "y_score", cuts)
        else:
            frame, ranges = binned.probabilities(sample, "y_score")
        if level is not None:
            given = {"share": observed, "n": size, "expected": predicted}
            test = numerically(lambda found: bounds.jeffreys(**found, level=level), given, _TESTED)
            frame = frame.with_columns(__test=test)
            columns += [(name, pl.col("__test").struct.field(name)) for name in _TESTED]
        return Draft.of(Sums(frame), ranges + columns)

    return per_model(data, table, y_score=y_score)


def _unit_cuts(edges: Sequence[float]) -> Array:
    cuts = [options.share("edges", edge) for edge in options.listed("edges", edges)]
    if any(low >= high for low, high in pairwise(cuts)):
        raise WrongValue(f"{arg('edges')} must ascend, without repeats.", "Sort them, and list each once.")
    return np.unique([0.0, *filter(None, cuts), 1.0])


def _effective(sample: Sample, happened: pl.Expr, rate: pl.Expr) -> pl.Expr:
    """The number of unweighted rows that would show the rate as precisely. With one class only, it is Kish's."""
    if (weight := sample.rows.weight) is None:
        return sample.total
    hits = sample.sum("squared_hits", weight, among=happened) / sample.total
    misses = sample.sum("squared_misses", weight, among=~happened) / sample.total
    typical = pl.when(hits > 0, misses > 0).then(hits * (1 - rate) / rate + misses * rate / (1 - rate))
    size = sample.total / typical.otherwise(hits + misses)
    return pl.when(size.is_finite(), size > 0).then(size)


def score_distribution(data: Evaluation, y_score: Models, bins: int, strategy: Strategy) -> Plan:
    binned = Binned.of(data, bins, strategy)

    def table(y_score: IntoColumn) -> Draft:
        sample = data.labelled(y_score=y_score)
        happened = _outcome(sample, data.pos_label)
        columns = _sizes(sample, n_positive=happened, n_negative=~happened)
        for name, members in (("share_of_positives", happened), ("share_of_negatives", ~happened)):
            part = sample.sum(name, among=members)
            columns.append((name, ratio(part, data.within(part.sum()))))
        frame, ranges = binned.numbers(sample, "y_score", prefer_unit=True)
        return Draft.of(Sums(frame), ranges + columns)

    return per_model(data, table, y_score=y_score)


def residuals(data: Evaluation, y_pred: Models, feature: IntoColumn | None, bins: int, strategy: Strategy) -> Plan:
    binned = Binned.of(data, bins, strategy)

    if isinstance(feature, list | tuple):
        raise WrongType("residuals: feature must be one column name or expression.", "Make a table for each feature.")

    def table(y_pred: IntoColumn) -> Draft:
        across = {} if feature is None else {"feature": feature}
        e = Errors(data.labelled(None, y_pred=y_pred, **across))
        columns = [
            *_sizes(e),
            ("observed_mean", e.mean("observed", e.observed)),
            ("predicted_mean", e.mean("predicted", e.predicted)),
            ("residual_mean", e.mean("residual", e.residual)),
            ("residual_std", ratio(e.spread("residual", e.residual), e.total).sqrt()),
        ]
        frame, ranges = binned.numbers(e, "y_pred") if feature is None else _by_feature(binned, e)
        return Draft.of(Sums(frame), ranges + columns)

    return per_model(data, table, y_pred=y_pred)


def _by_feature(binned: Binned, sample: Sample) -> Output:
    dtype = sample.columns["feature"].dtype
    if is_text(dtype) or dtype == pl.Boolean:
        return binned.levels(sample, sample.columns["feature"].expr)
    if not (dtype.is_numeric() or dtype == pl.Null):
        cure = f"Derive one, such as pl.col('ts').dt.hour(), or slice times with {opt('time')} and {opt('every')}."
        raise sample.wrong_dtype("feature", "numeric, Boolean or text", cure)
    return binned.numbers(sample, "feature")


def _outcome(sample: Sample, pos_label: Label | None) -> pl.Expr:
    """Whether each row is positive. A mistyped `pos_label` is refused."""
    happened = positive(sample, "y_true", pos_label)
    require_positives(sample, pos_label)
    return happened


def _sizes(sample: Sample, **among: pl.Expr) -> list[tuple[str, pl.Expr]]:
    columns = [("n", sample.count("n")), *((name, sample.count(name, rows)) for name, rows in among.items())]
    return columns if sample.rows.weight is None else [*columns, ("weight_sum", sample.total)]
