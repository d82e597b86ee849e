"""Rates of one class against the rest. 0/0 becomes null below these formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import Label
from plmetrics.core.registry import REGISTRY, SIGNED_UNIT, UNIT, Call, Family, IntervalOptions, alias, declared
from plmetrics.metrics.base.averages import Average, Rate, averaged, check_average
from plmetrics.metrics.base.class_counts import Counts
from plmetrics.metrics.base.label_sets import as_sets
from plmetrics.metrics.base.predictions import Decision, Predictions, Threshold


def _rate(
    formula: Rate,
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    labels: Iterable[Label] | None = None,
    average: Average = "binary",
    zero_division: float | None = None,
    lower_is_positive: bool = False,
    **_: Unpack[IntervalOptions],
) -> Call:
    """Parameters
    ----------
    y_true, y_pred
        Actual and predicted labels. With `threshold`, `y_pred` holds scores.
    pos_label
        The positive label; all others are negative. Needed for `average="binary"` unless labels are
        Boolean or 0 and 1.
    labels
        The classes to average over. By default, those in the group.
    average
        `"binary"` for the positive class, `"macro"` for the mean over classes, `"weighted"` for that
        mean by each class's size, or `"micro"` for the rate of the summed counts. Where `y_true` and
        `y_pred` are lists of labels, `"samples"` is the mean of each row's own rate.
    zero_division
        0 or 1, to use where a rate is undefined. An empty group stays null.
    """
    check_average(average, zero_division)
    decision = Decision.of(threshold, pos_label, lower_is_positive, labels, binary=average == "binary")

    def value(p: Predictions) -> pl.Expr:
        return averaged(formula, as_sets(p, by_label=True), average, zero_division)

    return decision.call(value, y_true, y_pred, weight=weight, where=where)


rate = Family("classification", _rate)


@declared(known_as=("ppv",))
@rate("higher", UNIT)
def precision(c: Counts) -> pl.Expr:
    """TP / (TP + FP): the share of predicted positives that are right. Null if none is predicted.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0], "p": [1, 1, 0]})
    >>> df.select(pm.precision("y", "p")).item()
    0.5
    """
    return c.tp / (c.tp + c.fp)


@declared(known_as=("sensitivity",))
@rate("higher", UNIT)
def recall(c: Counts) -> pl.Expr:
    """TP / (TP + FN): the share of actual positives that are found. Null if there are none.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]})
    >>> df.select(pm.recall("y", "p")).item()
    0.5
    """
    return c.tp / (c.tp + c.fn)


@rate("higher", UNIT)
def specificity(c: Counts) -> pl.Expr:
    """TN / (TN + FP): the share of actual negatives that are left alone. Null if there are none.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0], "p": [1, 1, 0]})
    >>> df.select(pm.specificity("y", "p")).item()
    0.5
    """
    return c.tn / (c.tn + c.fp)


@rate("lower", UNIT)
def fpr(c: Counts) -> pl.Expr:
    """FP / (FP + TN): the share of actual negatives that are flagged. Null if there are none.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0], "p": [1, 1, 0]})
    >>> df.select(pm.fpr("y", "p")).item()
    0.5
    """
    return c.fp / (c.fp + c.tn)


@rate("lower", UNIT)
def fnr(c: Counts) -> pl.Expr:
    """FN / (FN + TP): the share of actual positives that are missed. Null if there are none.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]})
    >>> df.select(pm.fnr("y", "p")).item()
    0.5
    """
    return c.fn / (c.fn + c.tp)


@rate("higher", UNIT)
def npv(c: Counts) -> pl.Expr:
    """TN / (TN + FN): the share of predicted negatives that are right. Null if none is predicted.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]})
    >>> df.select(pm.npv("y", "p")).item()
    0.5
    """
    return c.tn / (c.tn + c.fn)


@rate("higher", UNIT)
def f1(c: Counts) -> pl.Expr:
    """2TP / (2TP + FP + FN). Null only if no row is positive or predicted positive.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1], "p": [1, 1, 0]})
    >>> df.select(pm.f1("y", "p")).item()
    0.8
    """
    return 2 * c.tp / (2 * c.tp + c.fp + c.fn)


@declared(known_as=("iou",))
@rate("higher", UNIT)
def jaccard(c: Counts) -> pl.Expr:
    """TP / (TP + FP + FN): intersection over union. Null only if no row is positive or predicted positive.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]})
    >>> df.select(pm.jaccard("y", "p")).item()
    0.5
    """
    return c.tp / (c.tp + c.fp + c.fn)


@rate("higher", SIGNED_UNIT)
def youden_j(c: Counts) -> pl.Expr:
    """TPR − FPR, which is recall + specificity − 1. Null unless both classes occur.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]})
    >>> df.select(pm.youden_j("y", "p")).item()
    0.5
    """
    return c.tp / (c.tp + c.fn) - c.fp / (c.fp + c.tn)


@rate("higher", UNIT, checks={"beta": partial(options.number, low=0, high=1e50)})
def fbeta(c: Counts, *, beta: float) -> pl.Expr:
    """(1 + β²)TP / ((1 + β²)TP + β²FN + FP), where recall matters `beta` times as much as precision.

    Null if the denominator is 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 1]})
    >>> df.select(pm.fbeta("y", "p", beta=2)).item()
    0.5
    """
    square = float(beta) ** 2
    found = (1 + square) * c.tp
    return found / (found + square * c.fn + c.fp)


tpr = alias(recall, "tpr")
tnr = alias(specificity, "tnr")


@rate(None, UNIT)
def selection_rate(c: Counts) -> pl.Expr:
    """(TP + FP) / N: the share of rows that are predicted positive.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "p": [1, 1, 0, 0]})
    >>> df.select(pm.selection_rate("y", "p")).item()
    0.5
    """
    return (c.tp + c.fp) / (c.tp + c.fp + c.fn + c.tn)


def _of_labels_alone(metric: Callable[..., pl.Expr]) -> Callable[..., pl.Expr]:
    """The same metric, whose labels stand in for predictions that are not given."""
    paired = REGISTRY[metric.__name__]

    def build(y_true: object, y_pred: object = None, **options: object) -> Call:
        return paired.build(y_true, y_true if y_pred is None else y_pred, **options)

    parameters = [p.replace(default=None) if p.name == "y_pred" else p for p in paired.signature.parameters.values()]
    return declared(build=build, signature=paired.signature.replace(parameters=parameters))(metric)


@_of_labels_alone
@rate(None, UNIT)
def prevalence(c: Counts) -> pl.Expr:
    """(TP + FN) / N: the share of positives. With `y_pred`, it is among the rows that have a prediction.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "p": [1, 1, 0, 0]})
    >>> df.select(pm.prevalence("y")).item()
    0.25
    """
    return (c.tp + c.fn) / (c.tp + c.fp + c.fn + c.tn)
