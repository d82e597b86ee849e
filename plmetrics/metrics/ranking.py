"""How well scores put positives ahead of negatives. Each formula is one pass over a curve's steps."""

from __future__ import annotations

from typing import Any, get_args

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import Label, check_pos_label, positive
from plmetrics.core.predictions import is_flagged
from plmetrics.core.ranked import Ranked, RankFormula, Route, read_ranked
from plmetrics.core.registry import SIGNED_UNIT, UNIT, Call, Family, rowwise
from plmetrics.core.sample import Sample
from plmetrics.kernels.ranking import Steps


def _ranking(
    formula: RankFormula,
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    pos_label: Label | None = None,
    lower_is_positive: bool = False,
    kernel: Route = "auto",
) -> Call:
    """Parameters
    ----------
    y_true, y_score
        Actual labels, and scores on any scale. Equal scores tie, and infinite ones rank normally.
    weight, where
        Each row's weight, and a condition that picks the rows.
    pos_label
        The positive label. Needed unless labels are Boolean or 0 and 1.
    lower_is_positive
        Low scores mean the positive class.
    kernel
        `"numpy"` sorts all groups in one Python callback. `"native"` is pure Polars, and slower.
        `"auto"` is always `"numpy"`.
    """
    native = options.one_of("kernel", kernel, get_args(Route)) == "native"
    descending = not options.switch("lower_is_positive", lower_is_positive)
    label = check_pos_label(pos_label)

    def value(sample: Sample) -> pl.Expr:
        classes = positive(sample, "y_true", label)
        term = Ranked(sample.rows, classes, sample.exact("y_score"), descending, native)
        return read_ranked(sample, term, formula)

    return Call({"y_true": y_true, "y_score": y_score, "weight": weight, "where": where}, value)


ranking = Family("ranking", _ranking)


def _share(c: Steps, part: Any, whole: Any) -> Any:
    """part / whole, which rounding in sums of weights must not push past 1."""
    return c.where(part > whole, 1.0, part / whole)


def _area(c: Steps) -> Any:
    beaten = c.each(c.negatives) - (c.fp + c.fp_before) / 2
    return _share(c, c.sum((c.tp - c.tp_before) * beaten), c.positives * c.negatives)


@ranking("higher", UNIT)
def roc_auc(c: Steps) -> Any:
    """The area under the ROC curve: the chance that a positive outscores a negative, ties counting half.

    Null unless both classes occur. A model that is worse than chance stays below 0.5.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.4, 0.4]})
    >>> df.select(pm.roc_auc("y", "s")).item()
    0.75
    """
    return _area(c)


@ranking("higher", SIGNED_UNIT)
def gini(c: Steps) -> Any:
    """2 × AUC − 1, also called Somers' D or the accuracy ratio. Null unless both classes occur.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.4, 0.4]})
    >>> df.select(pm.gini("y", "s")).item()
    0.5
    """
    return 2 * _area(c) - 1


@ranking("higher", UNIT)
def average_precision(c: Steps) -> Any:
    """The area under the precision-recall curve, in steps: Σ (gain in recall) × precision.

    Null if no row is positive. A constant score gets the share of positives.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 0], "s": [0.9, 0.6, 0.1]})
    >>> df.select(pm.average_precision("y", "s")).item()
    0.5
    """
    return _share(c, c.sum((c.tp - c.tp_before) * (c.tp / (c.tp + c.fp))), c.positives)


def captured(c: Steps, share: float) -> Any:
    """The share of the positives among the top `share` of rows. A tie at the edge counts in proportion."""
    above = c.tp_before + c.fp_before
    inside = (c.each(c.positives + c.negatives) * share - above) / (c.tp + c.fp - above)
    found = c.sum((c.tp - c.tp_before) * c.where(inside > 0, c.where(inside < 1, inside, 1.0), 0.0))
    return _share(c, found, c.positives)


_GRADES = {"A": 0.9, "B": 0.8, "C": 0.7, "D": 0.6, "F": 0.5}


@rowwise
def roc_grade(auc: IntoColumn | float) -> pl.Expr:
    """An AUC as a letter: A from 0.9, B from 0.8, C from 0.7, D from 0.6, F from 0.5.

    Below 0.5 it is `"worse than random"`, and null stays null.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.4, 0.4]})
    >>> df.select(pm.roc_grade(pm.roc_auc("y", "s"))).item()
    'C'
    """

    def grade(sample: Sample) -> pl.Expr:
        sample.probability("auc", cure="An AUC is a fraction, not a percentage.")
        value = sample.numeric("auc")
        letter: pl.Expr = pl.when(sample.complete).then(pl.lit("worse than random"))
        for name, floor in reversed(_GRADES.items()):
            letter = pl.when(is_flagged(value, pl.lit(floor))).then(pl.lit(name)).otherwise(letter)
        return letter

    return Call({"auc": auc}, grade, name="roc_grade").per_row()
