"""The page of `pm.report`: a summary in words, the metrics, and then the charts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.plan import collect
from plmetrics.core.spec import Metric, built_in
from plmetrics.monitor.timeline import Clock, keys
from plmetrics.monitor.wording import number, short
from plmetrics.present.page import Block, Lines, Page, Section, Table
from plmetrics.present.rounding import intervals
from plmetrics.reports import charts
from plmetrics.reports.parts import (
    BOOTSTRAP_ROWS,
    SEGMENTS,
    SLICE,
    Model,
    Recent,
    distinct,
    figure,
    one_metric,
    segments_size,
)
from plmetrics.tables import summary

_UNSLICED = 1000


def evaluation_page(
    rows: pl.LazyFrame, model: Model, by: Sequence[str], time: str | None, every: str | None, level: float | None
) -> Page:
    given, schema = model.options, rows.collect_schema()
    if not (count := collect(rows.select(pl.len())).item()):
        raise WrongValue("There are no rows to report on.", "Check the filter that made the frame.")
    recent = None if time is None else Recent.of(rows, Clock(time, schema), every)
    if recent and every is None and recent.total > _UNSLICED:
        raise WrongValue(
            f"Column {col(str(time))} has {recent.total:,} different times. Slice them, as with {opt('every', '1w')}."
        )
    probabilities = _probabilities(rows, model)
    decided = probabilities or "threshold" in given or "y_pred" in given
    specs = [built_in(name) for name in _metrics(model, schema, decided)]
    small = count <= BOOTSTRAP_ROWS
    whole = model.summary(rows, specs, level, small).row(0, named=True)
    outputs = given.get("y_score") or given["y_pred"]
    title = f"Evaluation of {short(outputs if isinstance(outputs, str) else ', '.join(outputs))}"
    about = f"{model.task.capitalize()} model · actual values in {short(given['y_true'])}"
    about += f" · weighted by {short(given['weight'])}" if "weight" in given else ""
    if not whole["n"]:
        words = f"All {count:,} rows lack an actual value or a prediction, so there is nothing to measure."
        return Page(title, about, "unsure", "Not enough data", [words], [])
    lines, sections = _words(model, whole, decided), [Section("Metrics", _headline(whole, specs, level))]
    if model.task == "regression":
        sections.append(Section("Charts", charts.regression(rows, model)))
    elif model.task == "multiclass":
        sections.append(Section("Classes", charts.multiclass(rows, model)))
    elif 0 < whole["n_positive"] < whole["n"]:
        sections.append(Section("Charts", charts.binary(rows, model, count, decided, probabilities)))
    if by:
        blocks, spread = _segments(rows, model, specs[0], by, level, small)
        lines += spread
        sections.append(Section("Segments", blocks))
    if recent and recent.count:
        sections.append(Section("Over time", _over_time(recent, model, specs[0], level, small)))
    return Page(title, about, "neutral", "Summary", [Lines(lines)], sections)


def _probabilities(rows: pl.LazyFrame, model: Model) -> bool:
    score = model.options.get("y_score")
    if model.task != "binary" or score is None or not rows.collect_schema()[score].is_numeric():
        return False
    inside = collect(rows.select(named(score).is_between(0, 1).all())).item()
    return bool(inside) and not model.options.get("lower_is_positive")


def _metrics(model: Model, schema: pl.Schema, decided: bool) -> list[str]:
    """The summary's own metrics, led by the one that segments and slices are compared on."""
    given = model.options
    if model.task == "regression":
        return sorted(summary.REGRESSION, key=lambda name: name != "mae")
    if model.task == "multiclass":
        scored = "y_score" in given or schema[given["y_pred"]].is_nested()
        return [*summary.MULTICLASS, *(summary.MULTICLASS_SCORED if scored else ())]
    counted = sorted(summary.BINARY_COUNTED, key=lambda name: "y_score" not in given and name != "f1")
    return [*(summary.BINARY_RANKED if "y_score" in given else ()), *(counted if decided else ())]


def _words(model: Model, whole: Mapping[str, Any], decided: bool) -> list[str]:
    def has(*names: str) -> bool:
        return all(whole.get(name) is not None for name in names)

    def share(value: float) -> str:
        """Never 0% or 100% by rounding."""
        return next((text for n in range(1, 9) if 0 < float((text := f"{value:.{n}%}")[:-1]) < 100), f"{value:.0%}")

    given, n = model.options, whole["n"]
    size = f"{n:,} row{'s were' if n > 1 else ' was'} evaluated"
    size += (
        f", of which {whole['n_positive']:,} ({share(whole['n_positive'] / n)}) are positive"
        if has("n_positive")
        else ""
    )
    size += f" ({short(given['y_true'])} = {short(given['pos_label'])})" if "pos_label" in given else ""
    lines = [f"{size}." + f" Rows left out for a missing value: {whole['n_missing']:,}." * bool(whole["n_missing"])]
    if model.task == "regression":
        if has("mae", "target_mean"):
            mae, mean = number(whole["mae"]), number(whole["target_mean"])
            lines.append(f"Predictions are off by {mae} on average (MAE). The actual values average {mean}.")
        if has("r2"):
            lines.append(f"R² is {number(whole['r2'])}, where 1 is perfect and 0 is always predicting the mean.")
    elif model.task == "multiclass":
        if has("accuracy", "balanced_accuracy"):
            right, even = share(whole["accuracy"]), share(whole["balanced_accuracy"])
            lines.append(f"The class is right for {right} of rows, or {even} with every class counted equally.")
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
            lines.append(
                f"{at}, it finds {found} of the positives, and {right} of the rows that it flags are positive."
            )
        elif has("recall"):
            lines.append(f"{at}, it flags no row.")
        if not decided:
            lines.append(
                "The scores are not probabilities of the positive class, so there is no calibration. Precision, "
                "recall and the confusion matrix need a threshold."
            )
    return lines


def _headline(whole: Mapping[str, Any], specs: Sequence[Metric], level: float | None) -> list[Block]:
    rows = []
    for spec in specs:
        ends = [[whole.get(f"{spec.name}{end}")] for end in ("", "_low", "_high")]
        value, _, span = intervals(*ends)[0].partition(" ")
        meaning = " ".join(spec.definition.doc.split("\n\n")[0].split()).replace("`", "")
        value = "undefined" if whole[spec.name] is None else value
        rows.append((spec.name, value, span.strip("[]").replace(", ", " to ") or None, meaning))
    name = f"{(level or 0) * 100:g}% interval"
    table = pl.DataFrame(rows, dict.fromkeys(("metric", "value", name, "what it is"), pl.String), orient="row")
    if level is None:
        return [Table(table.drop(name))]
    bare = ", ".join(spec.name for spec in specs if f"{spec.name}_low" not in whole)
    why = f"Above {BOOTSTRAP_ROWS:,} rows, intervals that need the bootstrap are left out: {bare}."
    return [Table(table), why * bool(bare)]


def _segments(
    rows: pl.LazyFrame, model: Model, spec: Metric, by: Sequence[str], level: float | None, small: bool
) -> tuple[list[Block], list[str]]:
    """The largest segments, worst first, and a sentence on their spread."""
    own, name = [f"__by{i}" for i in range(len(by))], spec.name
    keyed = rows.with_columns(key.alias(new) for key, new in zip(keys(by, rows.collect_schema()), own, strict=True))
    sizes = collect(keyed.group_by(own).len())
    if sizes.height > SEGMENTS:
        largest = sizes.sort("len", *own, descending=[True, *[False] * len(own)]).head(SEGMENTS).drop("len")
        keyed = keyed.join(largest.lazy(), on=own, how="semi", nulls_equal=True)
    table = model.summary(keyed, [spec], level, small, by=own)
    table = table.sort(name, descending=spec.definition.direction == "lower", nulls_last=True, maintain_order=True)
    names = distinct([", ".join(map(short, key)) for key in table.select(own).iter_rows()])
    table = one_metric(table.with_columns(segment=pl.Series(names)), name, name, "segment")
    known, what = table.drop_nulls(name), ", ".join(map(short, by))
    among = f"the {SEGMENTS} largest of {sizes.height:,} segments" if sizes.height > SEGMENTS else "the segments"
    blocks: list[Block] = [f"Split by {what}." + f" These are {among}." * (sizes.height > SEGMENTS)]
    if known.height:
        caption = f"At {level * 100:g}% confidence." if level and f"{name}_low" in table.columns else ""
        blocks.append([figure(f"{name} by segment", caption, "segments", known, name, **segments_size(known.height))])
    spread = []
    if known.height > 1:
        worst, best = (f"{number(known[name][i])} in {known['segment'][i]}" for i in (0, -1))
        spread.append(f"Across {among}, {name} runs from {worst} to {best}.")
    return [*blocks, Table(table.rename({"n": "rows"}))], spread


def _over_time(recent: Recent, model: Model, spec: Metric, level: float | None, small: bool) -> list[Block]:
    name = spec.name
    table = one_metric(model.summary(recent.rows, [spec], level, small, time=recent.start), name, name, SLICE)
    if not table[name].is_finite().any():
        return [f"{name} is undefined in every slice."]
    caption = f"Each slice, at {level * 100:g}% confidence." if level and f"{name}_low" in table.columns else ""
    return [recent.note, [figure(f"{name} over time", caption, "over_time", table, name, time=SLICE)]]
