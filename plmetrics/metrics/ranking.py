"""How well scores put positives ahead of negatives. Each formula is one pass over a curve's steps."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal, Unpack, get_args

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.labels import Label, positive
from plmetrics.core.registry import NON_NEGATIVE, SIGNED_UNIT, UNIT, Call, Family, IntervalOptions, declared, rowwise
from plmetrics.core.sample import Sample
from plmetrics.kernels.classes import Scheme
from plmetrics.kernels.ranking import Steps
from plmetrics.metrics.base.class_ranking import over_classes
from plmetrics.metrics.base.class_scores import Scoring
from plmetrics.metrics.base.predictions import is_flagged
from plmetrics.metrics.base.ranked import Ranked, RankFormula, Route, read_ranked, score_to_rank


def _ranking(
    formula: RankFormula,
    y_true: IntoColumn,
    y_score: IntoColumn | Sequence[IntoColumn],
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    pos_label: Label | None = None,
    lower_is_positive: bool = False,
    labels: Iterable[Label] | None = None,
    average: Literal["macro", "micro", "weighted"] = "macro",
    multi_class: Literal["ovr", "ovo"] = "ovr",
    kernel: Route = "auto",
    **_: Unpack[IntervalOptions],
) -> Call:
    """Parameters
    ----------
    y_true, y_score
        Actual labels, and scores on any scale. Equal scores tie, and infinite ones rank normally. For K
        classes, `y_score` is a list of K columns, or one List, Array or Struct column.
    pos_label
        The positive label. Needed for a single score, unless labels are Boolean or 0 and 1.
    lower_is_positive
        Low scores mean the positive class.
    labels
        The class of each of K scores. By default their names for text labels, and 0 to K − 1 for integers.
    average
        Over K classes: the `"macro"` mean, the mean `"weighted"` by class size, or `"micro"` to rank all
        classes' scores together.
    multi_class
        Each class against the rest (`"ovr"`), or against each other one (`"ovo"`).
    kernel
        `"numpy"` sorts all groups in one Python callback. `"native"` is pure Polars, and slower.
        `"auto"` is always `"numpy"`.
    """
    native = options.one_of("kernel", kernel, get_args(Route)) == "native"
    descending = not options.switch("lower_is_positive", lower_is_positive)
    options.one_of("multi_class", multi_class, ("ovr", "ovo"))
    if options.one_of("average", average, ("macro", "micro", "weighted")) == "micro" and multi_class == "ovo":
        raise WrongValue(
            f"{opt('average', 'micro')} ranks all scores together, so it cannot go with {opt('multi_class', 'ovo')}."
        )
    scheme: Scheme = "micro" if average == "micro" else multi_class
    scoring = Scoring.of(y_score, pos_label, labels)

    def value(sample: Sample) -> pl.Expr:
        if classes := scoring.classes(sample):
            return over_classes(
                sample,
                classes,
                formula,
                scheme=scheme,
                weighted=average == "weighted",
                descending=descending,
                native=native,
            )
        is_positive = positive(sample, "y_true", scoring.pos_label)
        ranked = Ranked(sample.rows, is_positive, score_to_rank(sample), native, descending=descending, name="ranked")
        return read_ranked(sample.ledger, ranked, formula)

    return Call({"y_true": y_true, "y_score": y_score, "weight": weight, "where": where}, value)


ranking = Family("ranking", _ranking, y_score="[-inf, inf]")


def _share(c: Steps, part: Any, whole: Any) -> Any:
    """part / whole, which rounding in sums of weights must not push past 1."""
    return c.where(part > whole, 1.0, part / whole)


def _area(c: Steps) -> Any:
    beaten = c.each(c.negatives) - (c.fp + c.fp_before) / 2
    return _share(c, c.sum(c.gain * beaten), c.positives * c.negatives)


@declared(interval="delong", known_as=("auroc", "auc_roc"))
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


@declared(interval="delong")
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


@declared(interval="influence", confused_with=("pr_auc", "auc_pr", "auprc", "aupr"))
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
    return _share(c, c.sum(c.gain * (c.tp / (c.tp + c.fp))), c.positives)


@ranking("higher", UNIT)
def pr_auc_trapezoid(c: Steps) -> Any:
    """The area under the precision-recall curve, with straight lines between its points and a start at 1.

    That flatters a constant scorer, which gets over 0.5: prefer `average_precision`. Null without positives.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.3, 0.3, 0.3, 0.3]})
    >>> df.select(pm.pr_auc_trapezoid("y", "s")).item()
    0.625
    """
    above = c.tp_before + c.fp_before
    heights = c.tp / (c.tp + c.fp) + c.where(above > 0, c.tp_before / above, 1.0)
    return _share(c, c.sum(c.gain * heights) / 2, c.positives)


@ranking("higher", UNIT)
def ks(c: Steps) -> Any:
    """The Kolmogorov-Smirnov statistic: the largest |TPR − FPR| at any threshold. Null unless both classes occur.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.7, 0.4, 0.1]})
    >>> df.select(pm.ks("y", "s")).item()
    0.5
    """
    positives, negatives = c.each(c.positives), c.each(c.negatives)
    ahead, behind = c.tp * negatives - c.fp * positives, c.fp_before * positives - c.tp_before * negatives
    return _share(c, c.max(c.where(ahead > behind, ahead, behind)), c.positives * c.negatives)


# A rate that meets its limit exactly must not miss it by the rounding in a sum of weights.
_ROUNDING = 1e-12


@ranking("higher", UNIT, checks={"fpr": options.share})
def recall_at_fpr(c: Steps, *, fpr: float) -> Any:
    """The best recall of any threshold whose FPR is at most `fpr`. Null unless both classes occur.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.7, 0.4, 0.1]})
    >>> df.select(pm.recall_at_fpr("y", "s", fpr=0.25)).item()
    0.5
    """
    allowed = c.fp <= c.each(c.negatives) * (fpr * (1 + _ROUNDING))
    return c.where(c.negatives > 0, c.max(c.where(allowed, c.tp, 0.0)) / c.positives, math.nan)


@ranking("higher", UNIT, checks={"precision": options.share})
def recall_at_precision(c: Steps, *, precision: float) -> Any:
    """The best recall of any threshold whose precision is at least `precision`, or 0 if there is none.

    Null if no row is positive.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.7, 0.4, 0.1]})
    >>> df.select(pm.recall_at_precision("y", "s", precision=0.6)).item()
    1.0
    """
    allowed = c.tp >= (c.tp + c.fp) * (precision * (1 - _ROUNDING))
    return c.max(c.where(allowed, c.tp, 0.0)) / c.positives


@ranking("higher", NON_NEGATIVE, checks={"share": partial(options.number, low=1e-12, high=1)})
def lift_at(c: Steps, *, share: float) -> Any:
    """The rate of positives in the top `share` of rows, over the rate in all rows. Null without positives.

    Where the edge falls in a tie or within a row, that counts in proportion.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.7, 0.4, 0.1]})
    >>> df.select(pm.lift_at("y", "s", share=0.25)).item()
    2.0
    """
    return captured(c, share) / share


def captured(c: Steps, share: float) -> Any:
    """The share of the positives among the top `share` of rows. A tie at the edge counts in proportion."""
    above = c.tp_before + c.fp_before
    inside = (c.each(c.positives + c.negatives) * share - above) / (c.tp + c.fp - above)
    found = c.sum(c.gain * c.where(inside > 0, c.where(inside < 1, inside, 1.0), 0.0))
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
