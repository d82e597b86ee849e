"""Metrics of a whole confusion matrix, for two classes or more."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import arg, opt
from plmetrics.core.labels import Label, is_text, label_series
from plmetrics.core.plan import bound, ratio
from plmetrics.core.registry import SIGNED_UNIT, UNIT, Call, Family, IntervalOptions, declared
from plmetrics.metrics.base.averages import averaged
from plmetrics.metrics.base.class_counts import EACH_CLASS, ClassCounts, Counts
from plmetrics.metrics.base.label_sets import as_sets
from plmetrics.metrics.base.predictions import Decision, Predictions, Threshold


def _agreement(
    formula: Callable[[Predictions], pl.Expr],
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    labels: Iterable[Label] | None = None,
    lower_is_positive: bool = False,
    **_: Unpack[IntervalOptions],
) -> Call:
    """Parameters
    ----------
    y_true, y_pred
        Actual and predicted labels, of any number of classes. With `threshold`, `y_pred` holds scores.
    pos_label
        Makes two classes: this label, and all the others.
    labels
        Every class, in order. A row of any other class raises.
    """

    def value(p: Predictions) -> pl.Expr:
        p = as_sets(p, by_label=False)
        p.refuse_unlisted()
        return formula(p)

    decision = Decision.of(threshold, pos_label, lower_is_positive, labels)
    return decision.call(value, y_true, y_pred, weight=weight, where=where)


agreement = Family("classification", _agreement)


@declared(interval="mcnemar")
@agreement("higher", UNIT)
def accuracy(p: Predictions) -> pl.Expr:
    """The share of rows that are predicted correctly. For lists of labels, the whole set must be right.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "c"], "p": ["a", "b", "b", "c"]})
    >>> df.select(pm.accuracy("y", "p")).item()
    0.75
    """
    return ratio(p.right, p.right + p.wrong)


@declared(interval="mcnemar", known_as=("zero_one_loss",))
@agreement("lower", UNIT)
def error_rate(p: Predictions) -> pl.Expr:
    """The share of rows that are predicted wrongly: 1 − accuracy.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "c"], "p": ["a", "b", "b", "c"]})
    >>> df.select(pm.error_rate("y", "p")).item()
    0.25
    """
    return ratio(p.wrong, p.right + p.wrong)


@agreement("lower", UNIT)
def hamming_loss(p: Predictions) -> pl.Expr:
    """For lists of labels, the share of all pairs of a row and a label that are wrong. Otherwise the error rate.

    The labels are `labels`, or else those in the group.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [["a", "b"], ["b"]], "p": [["a"], ["b"]]})
    >>> df.select(pm.hamming_loss("y", "p")).item()
    0.25
    """
    return p.wrong_share


@agreement("higher", UNIT)
def balanced_accuracy(p: Predictions) -> pl.Expr:
    """Average class accuracy: the mean recall of the classes that have actual rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 0, 1], "p": [0, 0, 0, 0]})
    >>> df.select(pm.balanced_accuracy("y", "p")).item()
    0.5
    """
    return averaged(lambda c: c.tp / (c.tp + c.fn), p, "macro")


def _sum_of_products(p: Predictions, product: Callable[[Counts], pl.Expr]) -> pl.Expr:
    """Weights count as shares here, since products of very large or small ones would leave Float64."""
    weighted = p.sample.rows.weight is not None
    return p.over_classes(lambda c: product(c.shares() if weighted else c))


def _beyond_chance(c: Counts) -> pl.Expr:
    """A class's part of N² × (observed − expected agreement), in a form that does not cancel."""
    return c.tp * c.tn - c.fp * c.fn


@declared(known_as=("matthews_corrcoef", "matthews"))
@agreement("higher", SIGNED_UNIT)
def mcc(p: Predictions) -> pl.Expr:
    """Matthews' correlation: (TP·TN − FP·FN) / √((TP+FP)(TP+FN)(TN+FP)(TN+FN)), or Gorodkin's for K classes.

    Null if the actual or the predicted labels are all alike.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]})
    >>> df.select(pm.mcc("y", "p")).item()
    0.5
    """
    actual = _sum_of_products(p, lambda c: (c.tp + c.fn) * (c.tn + c.fp))
    predicted = _sum_of_products(p, lambda c: (c.tp + c.fp) * (c.tn + c.fn))
    return ratio(_sum_of_products(p, _beyond_chance), (actual * predicted).sqrt()).clip(-1.0, 1.0)


@declared(known_as=("kappa",))
@agreement("higher", SIGNED_UNIT, checks={"penalty": partial(options.one_of, allowed=(None, "linear", "quadratic"))})
def cohen_kappa(p: Predictions, *, penalty: Literal["linear", "quadratic"] | None = None) -> pl.Expr:
    """(observed − expected agreement) / (1 − expected). Null if both columns hold one and the same label.

    With a `penalty`, a mistake costs the distance between its two grades, or the square of it. Grades
    are the positions in `labels`, else an Enum's levels, else the integers themselves.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 0, 0]})
    >>> df.select(pm.cohen_kappa("y", "p")).item()
    0.5
    """
    if penalty is None or p.binary:
        chance_disagreement = _sum_of_products(p, lambda c: (c.tp + c.fn) * (c.tn + c.fn))
        return ratio(_sum_of_products(p, _beyond_chance), chance_disagreement).clip(-1.0, 1.0)
    actual, predicted = _grades(p)
    distance = (actual - predicted).abs()
    observed = p.sample.mean("penalty", distance if penalty == "linear" else distance**2)
    grades = p.sample.read(ClassCounts(p.sample.rows, actual, predicted, pl.Float64(), name="grade_counts"))
    return (1 - ratio(observed, grades.list.agg(_chance_penalty(penalty)))).clip(-1.0, 1.0)


def _grades(p: Predictions) -> list[pl.Expr]:
    dtype = p.pair[0].dtype
    order = p.decision.labels
    if order is None and isinstance(dtype, pl.Enum):
        order = tuple(dtype.categories)
    if order is not None:
        levels, positions = label_series(order, dtype), range(len(order))
        return [c.expr.replace_strict(levels, positions, default=0, return_dtype=pl.Float64) for c in p.pair]
    if is_text(dtype):
        cure = f"Give the grades in order with {opt('labels')}, since a penalty needs their distances."
        raise p.sample.wrong_dtype("y_true", f"integer grades, or the same Enum as {arg('y_pred')}", cure)
    return [column.expr.cast(pl.Float64).fill_null(0.0) for column in p.pair]


def _chance_penalty(penalty: str) -> pl.Expr:
    """Σ actual share(i) × predicted share(j) × penalty(i, j) over ascending grades, without pairing them."""
    c, grade = EACH_CLASS, bound("label") - bound("label").first()
    actual, predicted = (side / side.sum() for side in (c.tp + c.fn, c.tp + c.fp))
    if penalty == "linear":
        # The gap below a grade is crossed by every pair with one member on each side of it.
        below_actual, below_predicted = (side.cum_sum().shift(1) for side in (actual, predicted))
        crossing = below_actual * predicted.cum_sum(reverse=True) + below_predicted * actual.cum_sum(reverse=True)
        return (grade.diff() * crossing).sum()
    mean_actual, mean_predicted = (actual * grade).sum(), (predicted * grade).sum()
    variances = (actual * (grade - mean_actual) ** 2 + predicted * (grade - mean_predicted) ** 2).sum()
    return variances + (mean_actual - mean_predicted) ** 2
