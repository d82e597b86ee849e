"""A one-off evaluation's figures for all rows, in words and as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from plmetrics.core.spec import Metric
from plmetrics.files.model import Model
from plmetrics.monitor import charts
from plmetrics.monitor.wording import number, share, short
from plmetrics.present.page import Block, Table
from plmetrics.present.rounding import intervals


def sentences(model: Model, whole: Mapping[str, Any], decided: bool) -> list[str]:
    """`whole` is the summary's one row. With weights, that of a binary task also has the `prevalence`."""

    def has(*names: str) -> bool:
        return all(whole.get(name) is not None for name in names)

    given, n = model.options, whole["n"]
    weighted = "weight" in given
    size = f"{n:,} row{'s were' if n > 1 else ' was'} evaluated"
    if has("n_positive"):
        rate = "" if weighted else f" ({share(whole['n_positive'] / n)})"
        size += f", of which {whole['n_positive']:,}{rate} are positive"
    size += f" ({short(given['y_true'])} = {short(given['pos_label'])})" if "pos_label" in given else ""
    lines = [f"{size}." + f" Rows left out for a missing value: {whole['n_missing']:,}." * bool(whole["n_missing"])]
    if weighted:
        base = f" Positives are {share(whole['prevalence'])} of the weight." if has("prevalence") else ""
        lines.append(
            f"Every share, average and chart is weighted by {short(given['weight'])}, which sums to "
            f"{number(whole['weight_sum'])}. Counts of rows are not.{base}"
        )
    unit = "weight" if weighted else "rows"
    if model.task == "regression":
        if has("mae", "target_mean"):
            mae, mean = number(whole["mae"]), number(whole["target_mean"])
            lines.append(f"Predictions are off by {mae} on average (MAE). The actual values average {mean}.")
        if bias := whole.get("bias"):
            lines.append(
                f"Predictions are too {'high' if bias > 0 else 'low'} by {number(abs(bias))} on average: the bias, "
                f"which is predicted minus observed, is {number(bias)}."
            )
        if has("r2"):
            lines.append(f"R² is {number(whole['r2'])}, where 1 is perfect and 0 is always predicting the mean.")
    elif model.task == "multiclass":
        if has("accuracy", "balanced_accuracy"):
            right, even = share(whole["accuracy"]), share(whole["balanced_accuracy"])
            lines.append(f"The class is right for {right} of {unit}, or {even} with every class counted equally.")
    else:
        if whole["n_positive"] in (0, n):
            lines.append("Only one class occurs, so most metrics are undefined and there are no curves.")
        if has("roc_auc"):
            lines.append(
                f"The model ranks a positive above a negative {share(whole['roc_auc'])} of the time "
                f"(AUC {number(whole['roc_auc'])}), where guessing gives 50%."
            )
        cut = given.get("threshold", 0.5)
        at = f"At the threshold {f'in {short(cut)}' if isinstance(cut, str) else cut}"
        at = f"By the labels in {short(given['y_pred'])}" if "y_pred" in given else at
        if has("recall", "precision"):
            found, right = share(whole["recall"]), share(whole["precision"])
            flagged = f"the {unit} that it flags {'is' if weighted else 'are'}"
            lines.append(f"{at}, it finds {found} of the positives, and {right} of {flagged} positive.")
        elif has("recall"):
            lines.append(f"{at}, it flags no row.")
        if not decided:
            lines.append(
                "The scores are not probabilities of the positive class, so there is no calibration. Precision, "
                "recall and the confusion matrix need a threshold."
            )
    return lines


def metrics_table(model: Model, whole: Mapping[str, Any], specs: Sequence[Metric], level: float | None) -> list[Block]:
    rows = []
    for spec in specs:
        ends = [[whole.get(f"{spec.name}{end}")] for end in ("", "_low", "_high")]
        value, _, span = intervals(*ends)[0].partition(" ")
        value = "undefined" if whole[spec.name] is None else value
        label = spec.name + (f" ({average})" if (average := charts.average_of(model, spec)) else "")
        rows.append((label, value, span.strip("[]").replace(", ", " to ") or None, charts.meaning(model, spec)))
    name = f"{(level or 0) * 100:g}% interval"
    table = pl.DataFrame(rows, dict.fromkeys(("metric", "value", name, "what it is"), pl.String), orient="row")
    basis = f"Each is weighted by {short(model.options['weight'])}." if "weight" in model.options else ""
    if level is None:
        return [basis, Table(table.drop(name))]
    bare = ", ".join(spec.name for spec in specs if f"{spec.name}_low" not in whole)
    why = f"Above {charts.BOOTSTRAP_ROWS:,} rows, intervals that need the bootstrap are left out: {bare}."
    return [basis, Table(table), why * bool(bare)]
