"""The catalogue's tables that fit a model, drawn from results that stay small however long the log is."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.plan import collect
from plmetrics.files.model import Model
from plmetrics.monitor.charts import Chart
from plmetrics.namespace import Eval
from plmetrics.present import page
from plmetrics.reports.saving import figure
from plmetrics.tables.catalogue.entry import TABLES, Table

THRESHOLDS = 400
CLASSES = 20
_SAMPLE = 200_000


def task_charts(
    rows: pl.LazyFrame, model: Model, count: int, threshold: float | str | None, among: Collection[str] = ()
) -> list[page.Block]:
    """Every table of the model's task that has a chart, and whose arguments the model can give.

    `among` limits them to the charts of these names.
    """
    given, classes = dict(model.options), 0
    if model.task == "multiclass":
        given["y_pred"] = model.predicted(rows, labelled=True)
        classes = len(given.get("labels") or _labels(rows, given["y_true"], given["y_pred"]))
    elif "y_score" in given:
        given["thresholds"] = _thresholds(rows.filter(named(given["y_true"]).is_not_null()), given["y_score"], count)
    entries = [entry for entry in TABLES.values() if model.task in entry.tasks and entry.name != model.task]
    listed = [(shown, entry) for entry in entries if entry.chart for shown in entry.report]
    figures, others, tables = list[page.Figure](), list[page.Block](), dict[str, pl.DataFrame]()
    for shown, entry in sorted(listed, key=lambda pair: pair[0].place):
        if among and (shown.chart or entry.chart) not in among:
            continue
        arguments = _arguments(entry, {**given, **entry.report_options}, threshold)
        if arguments is None or (shown.of_probabilities and not model.gives_probabilities(rows)):
            continue
        title = shown.title or entry.name.replace("_", " ").capitalize()
        caption, chart = shown.caption or entry.doc.splitlines()[0], shown.chart or str(entry.chart)
        if shown.of_class_pairs and classes > CLASSES:
            others.append(f"The {title.lower()} is left out: it is drawn for up to {CLASSES} classes.")
            continue
        if entry.name not in tables:
            tables[entry.name] = collect(getattr(Eval(rows), entry.name)(**arguments))
        table = tables[entry.name]
        if shown.start:
            start = {"threshold": -math.inf if given.get("lower_is_positive") else math.inf, **shown.start}
            table = pl.concat([pl.DataFrame([start]), table.select(*start).drop_nulls()], how="vertical_relaxed")
        if chart == "overview":
            others += [caption, page.Table(table)]
        else:
            side = max(240, 32 * classes)
            size = {"width": side, "height": side} if shown.of_class_pairs and classes else {}
            if shown.of_class_pairs:
                caption += f" Each cell is a {'sum of weights' if 'weight' in given else 'count of rows'}."
            figures.append(figure(Chart(title, caption, chart, table, *shown.arguments, **size).weighted(model)))
    return [figures, *others]


def _arguments(entry: Table, given: Mapping[str, Any], threshold: float | str | None) -> dict[str, Any] | None:
    """Those of the table that are given, or None if it needs another."""
    takes, given = entry.signature.parameters, dict(given)
    if "threshold" in takes and "y_score" not in takes:
        # It takes the predicted classes, or else scores to cut.
        if "y_pred" in given:
            given |= {"threshold": None, "lower_is_positive": False}
        elif threshold is not None:
            given |= {"y_pred": given["y_score"], "threshold": threshold}
    needed = {name for name, one in takes.items() if one.default is one.empty}
    arguments = {name: value for name, value in given.items() if name in takes}
    return arguments if needed <= arguments.keys() and arguments.get("thresholds") != [] else None


def _labels(rows: pl.LazyFrame, truth: str, predicted: str | pl.Expr) -> set[Any]:
    pairs = rows.select(named(truth).alias("actual"), predicted=predicted).drop_nulls()
    return {label for column in collect(pairs.select(pl.all().unique().implode())).row(0) for label in column}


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
