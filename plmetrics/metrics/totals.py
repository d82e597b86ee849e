"""What happened against what was predicted, in total."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import Label, check_pos_label, positive
from plmetrics.core.plan import ratio
from plmetrics.core.registry import NON_NEGATIVE, Call, IntervalOptions, declared, define
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Events


@declared(also=("probability",))
@define("regression", "one", NON_NEGATIVE)
def observed_expected(
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    pos_label: Label | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """Σ outcome / Σ prediction, for probabilities or amounts. It is above 1 for a model that predicts too little.

    Null if nothing is predicted, or if the two totals have opposite signs.

    Parameters
    ----------
    y_true, y_pred
        Labels and the probability of the positive class, or observed and predicted amounts.
    weight, where
        Each row's weight, and a condition that picks the rows.
    pos_label
        The positive label. Needed for labels, unless they are Boolean or 0 and 1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.5, 0.25, 0.25]})
    >>> df.select(pm.observed_expected("y", "s")).item()
    2.0
    """
    pos_label = check_pos_label(pos_label)

    def value(sample: Sample) -> pl.Expr:
        dtype = sample.columns["y_true"].dtype
        if pos_label is None and (dtype.is_numeric() or dtype == pl.Null):
            observed, model = map(sample.finite, ("y_true", "y_pred"))
        else:
            observed, model = positive(sample, "y_true", pos_label).cast(pl.Float64), sample.probability("y_pred")
        predicted = sample.prediction(model, lambda rows: rows.mean("observed", observed))
        share = ratio(sample.read(Events(sample.rows, observed, name="observed")), sample.sum("expected", predicted))
        return pl.when(share >= 0).then(share)

    return Call({"y_true": y_true, "y_pred": y_pred, "weight": weight, "where": where}, value)
