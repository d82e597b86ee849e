"""A model bin by bin: calibration, the scores of each class, and residuals."""

from __future__ import annotations

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, opt
from plmetrics.core.labels import Label, is_text, positive
from plmetrics.core.plan import ratio
from plmetrics.core.sample import Sample
from plmetrics.metrics.base.residuals import Errors
from plmetrics.metrics.base.unit_bins import Strategy
from plmetrics.tables.binned import Binned
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Draft, Models, Output, Plan, Sums, per_model
from plmetrics.tables.two_classes import require_positives


def calibration(data: Evaluation, y_score: Models, bins: int, strategy: Strategy) -> Plan:
    binned = Binned.of(data, bins, strategy)

    def table(y_score: IntoColumn) -> Draft:
        sample = data.labelled(y_score=y_score)
        happened = _outcome(sample, data.pos_label)
        columns = [
            *_sizes(sample, n_positive=happened),
            ("predicted_mean", sample.mean("predicted", sample.probability("y_score"))),
            ("observed_rate", sample.mean("observed", happened.cast(pl.Float64))),
        ]
        frame, ranges = binned.probabilities(sample, "y_score")
        return Draft.of(Sums(frame), ranges + columns)

    return per_model(data, table, y_score=y_score)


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
        return binned.levels(sample, "feature")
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
