"""The four cells of a two-class confusion matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Unpack

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import Label
from plmetrics.core.registry import NON_NEGATIVE, Call, Family, IntervalOptions, declared
from plmetrics.metrics.base.class_counts import CELLS
from plmetrics.metrics.base.predictions import Decision, Predictions, Threshold


def _count(
    formula: Callable[[Predictions], pl.Expr],
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    lower_is_positive: bool = False,
    **_: Unpack[IntervalOptions],
) -> Call:
    """Counts are Int64, or Float64 with a weight, and 0 for an empty group.

    Parameters
    ----------
    y_true, y_pred
        Actual and predicted labels. With `threshold`, `y_pred` holds scores.
    """
    decision = Decision.of(threshold, pos_label, lower_is_positive, binary=True)
    return decision.call(formula, y_true, y_pred, weight=weight, where=where)


count = Family("classification", _count)


@declared(grows="a total")
@count("higher", NON_NEGATIVE)
def true_positives(p: Predictions) -> pl.Expr:
    """TP: positive rows that are predicted positive.

    Examples
    --------
    >>> pl.DataFrame({"y": [1, 1, 0], "p": [1, 1, 1]}).select(pm.true_positives("y", "p")).item()
    2
    """
    return p.outcome("tp")


@declared(grows="a total")
@count("lower", NON_NEGATIVE)
def false_positives(p: Predictions) -> pl.Expr:
    """FP: negative rows that are predicted positive.

    Examples
    --------
    >>> pl.DataFrame({"y": [1, 1, 0], "p": [1, 1, 1]}).select(pm.false_positives("y", "p")).item()
    1
    """
    return p.outcome("fp")


@declared(grows="a total")
@count("lower", NON_NEGATIVE)
def false_negatives(p: Predictions) -> pl.Expr:
    """FN: positive rows that are predicted negative.

    Examples
    --------
    >>> pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]}).select(pm.false_negatives("y", "p")).item()
    1
    """
    return p.outcome("fn")


@declared(grows="a total")
@count("higher", NON_NEGATIVE)
def true_negatives(p: Predictions) -> pl.Expr:
    """TN: negative rows that are predicted negative.

    Examples
    --------
    >>> pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]}).select(pm.true_negatives("y", "p")).item()
    1
    """
    return p.outcome("tn")


@declared(grows="a total")
@count(None, NON_NEGATIVE)
def confusion_counts(p: Predictions) -> pl.Expr:
    """All four counts, as a struct of `tp`, `fp`, `fn` and `tn`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "s": [0.9, 0.4, 0.2]})
    >>> df.select(pm.confusion_counts("y", "s", threshold=0.5)).item()
    {'tp': 1, 'fp': 0, 'fn': 1, 'tn': 1}
    """
    return pl.struct(p.outcome(cell).alias(cell) for cell in CELLS)
