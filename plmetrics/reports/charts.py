"""The charts that fit each task, from tables that stay small however long the log is."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.plan import collect
from plmetrics.namespace import Eval
from plmetrics.present.page import MAX_ROWS, Block, Figure, Table
from plmetrics.reports.parts import Model, figure
from plmetrics.tables.summary import likeliest

THRESHOLDS = 400
CLASSES = 20
_SAMPLE = 200_000
_BINS = 20
_CONFUSION = "Rows by actual and predicted class."


def binary(rows: pl.LazyFrame, model: Model, count: int, decided: bool, probabilities: bool) -> list[Block]:
    """`decided` says that rows have a predicted class, from a column or a threshold."""
    log, truth, score = Eval(rows), model.options["y_true"], model.options.get("y_score")
    figures = [] if score is None else _ranking(rows, model, count)
    if decided:
        cut: dict[str, Any] = {}
        if "y_pred" not in model.options:
            cut = {"threshold": 0.5, **model.only("threshold", "lower_is_positive")}
        output = model.options.get("y_pred", score)
        cells = collect(log.confusion_matrix(truth, output, **cut, **model.only("pos_label", "weight")))
        figures.append(figure("Confusion matrix", _CONFUSION, "confusion", cells))
    if probabilities and score is not None:
        table = collect(log.calibration(truth, score, **model.only("pos_label", "weight")))
        caption = "On the diagonal, a score of 0.3 comes true 30% of the time."
        figures.append(figure("Calibration", caption, "calibration", table))
    if score is not None:
        table = collect(log.gains(truth, score, bins=_BINS, **model.only("pos_label", "lower_is_positive", "weight")))
        figures += [
            figure("Gains", "The share of positives found by taking the most positive scores first.", "gains", table),
            figure("Lift", "How many times more positives that finds than picking rows at random.", "lift", table),
        ]
    return [figures]


def _ranking(rows: pl.LazyFrame, model: Model, count: int) -> list[Figure]:
    log, truth, score = Eval(rows), model.options["y_true"], model.options["y_score"]
    thresholds = _thresholds(rows.filter(named(truth).is_not_null()), score, count)
    if not thresholds:
        return []
    shared = model.only("pos_label", "lower_is_positive", "weight")
    cuts = collect(log.cutoffs(truth, score, thresholds=thresholds, metrics=["recall", "f1"], **shared))
    # The start of each curve, where nothing is flagged.
    start = {"threshold": -math.inf if shared.get("lower_is_positive") else math.inf}
    roc, pr = (
        pl.concat([pl.DataFrame([first]), cuts.select(*first).drop_nulls()], how="vertical_relaxed")
        for first in ({**start, "fpr": 0.0, "tpr": 0.0}, {**start, "recall": 0.0, "precision": 1.0})
    )
    spread = collect(log.score_distribution(truth, score, bins=_BINS, **model.only("pos_label", "weight")))
    counted = ["precision", "recall", "f1"]
    return [
        figure("ROC curve", "Nearer the top left is better. The diagonal is guessing.", "roc", roc),
        figure("Precision against recall", "Nearer the top right is better.", "pr", pr),
        figure("Metrics by threshold", "What each choice of threshold would give.", "cutoffs", cuts, counted),
        figure("Scores by class", "The less the two classes overlap, the better.", "score_distribution", spread),
    ]


def _thresholds(rows: pl.LazyFrame, score: str, count: int) -> list[float]:
    """Quantiles of a sample, closer together in the tails, and both ends. The counts at each are of all the rows."""
    value = named(score).cast(pl.Float64)
    finite = rows.select(value.alias("score")).filter(pl.col("score").is_finite())
    # A hash of the position, since every k-th row could follow a cycle in the log.
    chosen = finite.with_row_index().filter(pl.col("index").hash() % (count // _SAMPLE + 1) == 0)
    ends = collect(finite.select(low=pl.min("score"), high=pl.max("score"))).row(0)
    if ends[0] is None:
        return []
    sample = np.append(collect(chosen)["score"].to_numpy(), ends)
    if len(found := np.unique(sample)) > THRESHOLDS:
        shares = (1 - np.cos(np.linspace(0, np.pi, THRESHOLDS))) / 2
        found = np.unique(np.quantile(sample, shares, method="nearest"))
    return [float(one) for one in found]


def multiclass(rows: pl.LazyFrame, model: Model) -> list[Block]:
    log, given, shared = Eval(rows), model.options, model.only("labels", "weight")
    truth, predicted = given["y_true"], given.get("y_pred")
    if predicted is None or rows.collect_schema()[predicted].is_nested():
        predicted = likeliest(truth, given.get("y_score", predicted), given.get("labels"), given.get("weight"))
    classes = collect(log.per_class(truth, predicted, **shared))
    blocks: list[Block] = []
    if classes.height <= CLASSES:
        side = max(260, 36 * classes.height)
        cells = collect(log.confusion_matrix(truth, predicted, **shared))
        blocks.append([figure("Confusion matrix", _CONFUSION, "confusion", cells, width=side, height=side)])
    else:
        blocks.append(f"The confusion matrix is left out: it is drawn for up to {CLASSES} classes.")
    if classes.height > MAX_ROWS:
        classes = classes.sort("support", descending=True, maintain_order=True)
    return [*blocks, Table(classes.rename({"label": "class"}), "These are the commonest classes.")]


def regression(rows: pl.LazyFrame, model: Model) -> list[Block]:
    table = collect(Eval(rows).residuals(bins=_BINS, **model.only("y_true", "y_pred", "weight")))
    binned = "Rows are binned by their prediction."
    return [
        [
            figure("Predicted against observed", binned, "predicted", table),
            figure("Residuals", binned, "residuals", table),
        ]
    ]
