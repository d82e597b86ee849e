"""A model bin by bin: calibration, the scores of each class, and residuals."""

from __future__ import annotations

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, naming, opt
from plmetrics.core.labels import Label, check_pos_label, is_text, positive
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import ratio
from plmetrics.core.sample import Sample
from plmetrics.metrics.base.residuals import Errors
from plmetrics.tables.binned import Binned
from plmetrics.tables.models import Models, Table, per_model
from plmetrics.tables.summary import row_count
from plmetrics.tables.two_classes import absent_label_check


def calibration(
    binned: Binned, y_true: IntoColumn, y_score: Models, pos_label: Label | None, weight: IntoColumn | None
) -> pl.LazyFrame:
    def table(y_score: IntoColumn) -> Table:
        sample = _sample(binned, weight, y_true=y_true, y_score=y_score)
        happened, checks = _outcome(sample, pos_label)
        columns = [
            *_sizes(sample, n_positive=happened),
            ("predicted_mean", sample.mean(sample.probability("y_score"))),
            ("observed_rate", sample.mean(happened.cast(pl.Float64))),
        ]
        frame, ranges = binned.probabilities(sample, "y_score")
        return frame.filter(checks), ranges + columns

    return per_model(binned.data, table, y_score=y_score)


def score_distribution(
    binned: Binned, y_true: IntoColumn, y_score: Models, pos_label: Label | None, weight: IntoColumn | None
) -> pl.LazyFrame:
    def table(y_score: IntoColumn) -> Table:
        sample = _sample(binned, weight, y_true=y_true, y_score=y_score)
        happened, checks = _outcome(sample, pos_label)
        columns = _sizes(sample, n_positive=happened, n_negative=~happened)
        for name, members in (("share_of_positives", happened), ("share_of_negatives", ~happened)):
            part = sample.sum(among=members)
            columns.append((name, ratio(part, binned.data.within(part.sum()))))
        frame, ranges = binned.numbers(sample, "y_score", prefer_unit=True)
        return frame.filter(checks), ranges + columns

    return per_model(binned.data, table, y_score=y_score)


def residuals(
    binned: Binned, y_true: IntoColumn, y_pred: Models, feature: IntoColumn | None, weight: IntoColumn | None
) -> pl.LazyFrame:
    if isinstance(feature, list | tuple):
        raise WrongType("residuals: feature must be one column name or expression.", "Make a table for each feature.")

    def table(y_pred: IntoColumn) -> Table:
        across = {} if feature is None else {"feature": feature}
        e = Errors(_sample(binned, weight, y_true=y_true, y_pred=y_pred, **across))
        columns = [
            *_sizes(e),
            ("observed_mean", e.mean(e.observed)),
            ("predicted_mean", e.mean(e.predicted)),
            ("residual_mean", e.mean(e.residual)),
            ("residual_std", ratio(e.spread(e.residual), e.total).sqrt()),
        ]
        frame, ranges = binned.numbers(e, "y_pred") if feature is None else _by_feature(binned, e)
        return frame, ranges + columns

    return per_model(binned.data, table, y_pred=y_pred)


def _by_feature(binned: Binned, sample: Sample) -> Table:
    dtype = sample.columns["feature"].dtype
    if is_text(dtype) or dtype == pl.Boolean:
        return binned.levels(sample, "feature")
    if not (dtype.is_numeric() or dtype == pl.Null):
        cure = f"Derive one, such as pl.col('ts').dt.hour(), or slice times with {opt('time')} and {opt('every')}."
        raise sample.wrong_dtype("feature", "numeric, Boolean or text", cure)
    return binned.numbers(sample, "feature")


def _sample(binned: Binned, weight: IntoColumn | None, **inputs: object) -> Sample:
    given = inputs if weight is None else {**inputs, "weight": weight}
    return Sample(binned.data.table, binned.data.columns(given), Ledger())


def _outcome(sample: Sample, pos_label: Label | None) -> tuple[pl.Expr, pl.Expr]:
    """Whether each row is positive, and a filter of the gathered terms that refuses a mistyped `pos_label`."""
    with naming(sample.metric):
        label = check_pos_label(pos_label)
    return positive(sample, "y_true", label), pl.lit(True) if label is None else absent_label_check(sample, label)


def _sizes(sample: Sample, **among: pl.Expr) -> list[tuple[str, pl.Expr]]:
    columns = [("n", row_count(sample)), *((name, row_count(sample, rows)) for name, rows in among.items())]
    return columns if sample.rows.weight is None else [*columns, ("weight_sum", sample.total)]
