"""`pm.report`: a one-off evaluation as one HTML file, with a summary in words, the metrics, and then the charts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import polars as pl

from plmetrics.core.errors import Message, WrongType, WrongValue, col, opt
from plmetrics.core.labels import Label, is_text
from plmetrics.core.options import one_of
from plmetrics.core.plan import collect
from plmetrics.core.sources import as_frame
from plmetrics.core.spec import Metric, built_in
from plmetrics.files.late_labels import no_negatives
from plmetrics.files.log import Log
from plmetrics.files.model import Model, guessing, task_of
from plmetrics.files.names import as_typed
from plmetrics.files.request import Request
from plmetrics.inference.settings import check_level
from plmetrics.monitor import charts
from plmetrics.monitor.charts import SEGMENTS, SLICE, Chart, Recent, one_metric
from plmetrics.monitor.clock import Clock
from plmetrics.monitor.timeline import private
from plmetrics.monitor.wording import number, short
from plmetrics.present.page import Block, Lines, Page, Section, Table
from plmetrics.present.rounding import intervals
from plmetrics.reports.saving import figure, paths_of, prepare, save, without_folders
from plmetrics.reports.task_charts import task_charts
from plmetrics.tables import summary
from plmetrics.tables.catalogue.entry import Task, names_in

_UNSLICED = 1000


def report(
    source: Any,
    path: str | os.PathLike[str],
    /,
    *,
    truth: str,
    score: str | Sequence[str] | None = None,
    pred: str | None = None,
    task: Task | None = None,
    by: str | Sequence[str] | None = None,
    time: str | None = None,
    every: str | None = None,
    weight: str | None = None,
    pos_label: Label | None = None,
    threshold: float | str | None = None,
    lower_is_positive: bool = False,
    labels: Iterable[Label] | None = None,
    ci: float | None = 0.95,
    title: str | None = None,
) -> None:
    """Evaluate a model, and write its figures and charts as one HTML file. This needs the `plot` extra.

    Parameters
    ----------
    source
        A frame, or anything that `pm.scan` reads.
    path
        Where to write the report.
    truth, score, pred
        The columns of actual values, of scores (for several classes, one each), and of predictions.
    task
        `"binary"`, `"multiclass"` or `"regression"`. Without it the columns must make it plain, and the report
        says which was taken.
    by, time, every, weight
        Columns, and the length of a time slice, as for `df.eval`.
    pos_label, threshold, lower_is_positive
        As for `eval.binary`.
    labels
        The classes, as for `eval.multiclass`.
    ci
        The level of the intervals, or None for none.
    title
        The page's heading.
    """
    given: dict[str, Any] = {"y_true": truth, "y_score": score, "y_pred": pred, "weight": weight}
    given |= {"by": by, "time": time, "every": every, "pos_label": pos_label, "threshold": threshold}
    given |= {"labels": None if labels is None else list(labels), "lower_is_positive": lower_is_positive or None}
    places = source if isinstance(source, list | tuple) else [source]
    if places and all(isinstance(place, str | os.PathLike) for place in places):
        source = Log(tuple(map(os.fspath, places)))
    write_report(source, path, given, task, ci, title)


def write_report(
    source: Any, path: str | os.PathLike[str], given: Mapping[str, Any], task: Any, ci: float | None, title: str | None
) -> list[str]:
    """Write the report on a `Log` or a frame, and give its notes."""
    ci = None if ci is None else check_level(ci)
    one_of("task", "binary" if task is None else task, get_args(Task))
    if not isinstance(title, str | None):
        raise WrongType(f"title must be text, not {title!r}.")
    options, log = _checked(given), source if isinstance(source, Log) else None
    # Until the task is known, the columns are read as for a binary one.
    request = Model.of(task, options).request() if task else Request("binary", options)
    by, time, every = (options.get(key) for key in ("by", "time", "every"))
    inputs, on_files = paths_of(log) if log else [], list[str]()
    prepare(path, inputs)

    def job(rows: pl.LazyFrame) -> tuple[Page, list[str]]:
        if log:
            log.require_rows(rows)
        taken, why = (task, "") if task else task_of(rows, options)
        notes: list[str] = [] if task else [Message(f"The task is taken to be {taken}, since {why}.")]
        with guessing(None if task else taken, options):
            if log and log.labels and log.labels.unlabelled == "negative" and taken != "binary":
                if is_text(rows.collect_schema()[options["y_true"]]):
                    raise no_negatives(taken)
                notes.append("A row that the label file does not list counts as 0.")
            model = Model.of(taken, options | dict.fromkeys(("by", "time", "every"))).fitted(rows.collect_schema())
            return _page(rows, model, list(dict.fromkeys(names_in(by))), time, every, ci), notes

    with guessing(None if task else "binary", options, reading=True):
        if log:
            page, notes = request.reading(log).reads(time=time).run(job, on_files)
        else:
            page, notes = job(as_typed(as_frame(source).lazy(), request.columns(), "The frame"))
    noted = Section("Notes", [Lines([*notes, *without_folders(on_files, inputs)])])
    save(replace(page, title=title or page.title, sections=[noted, *page.sections]), path)
    return [*notes, *on_files]


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if value is not None}
    for role in ("y_true", "y_score", "y_pred", "by", "time", "weight"):
        value = options.get(role, "")
        several = role in ("y_score", "by") and isinstance(value, list | tuple)
        if not all(isinstance(name, str) for name in (value if several else [value])):
            raise WrongType(f"A report takes columns by name, not as {type(value).__name__}.", "Add the column first.")
    if not (options.get("y_score") or "y_pred" in options):
        raise WrongValue(f"Name the model's column: {opt('score')} for scores, or {opt('pred')} for predictions.")
    if "every" in options and "time" not in options:
        raise WrongValue(f"{opt('every')} needs the column of times.", f"Pass {opt('time')}.")
    return options


def _page(
    rows: pl.LazyFrame, model: Model, by: Sequence[str], time: str | None, every: str | None, level: float | None
) -> Page:
    given, schema = model.options, rows.collect_schema()
    if not (count := collect(rows.select(pl.len())).item()):
        raise WrongValue("There are no rows to report on.", "Check the filter that made the frame.")
    recent = None if time is None else Recent.of(rows, Clock(time, schema), every)
    if recent and every is None and recent.total > _UNSLICED:
        raise WrongValue(
            f"Column {col(str(time))} has {recent.total:,} different times.",
            f"Slice them, as with {opt('every', '1w')}.",
        )
    cut = model.threshold(rows)
    decided = cut is not None or "y_pred" in given
    specs = [built_in(name) for name in _metrics(model, schema, decided)]
    whole = charts.summary(model, rows, specs, level, count).row(0, named=True)
    title = f"Evaluation of {short(', '.join(model.outputs))}"
    about = f"{model.task.capitalize()} model · actual values in {short(given['y_true'])}"
    about += f" · weighted by {short(given['weight'])}" if "weight" in given else ""
    if not whole["n"]:
        words = f"All {count:,} rows lack an actual value or a prediction, so there is nothing to measure."
        return Page(title, about, "unsure", "Not enough data", [words], [])
    lines, sections = _words(model, whole, decided), [Section("Metrics", _headline(whole, specs, level))]
    if 0 != whole.get("n_positive") != whole["n"]:
        blocks = task_charts(rows, model, count, cut)
        sections.append(Section("Classes" if model.task == "multiclass" else "Charts", blocks))
    if by:
        blocks, spread = _segments(rows, model, specs[0], by, level, count)
        lines += spread
        sections.append(Section("Segments", blocks))
    if recent and recent.count:
        sections.append(Section("Over time", _over_time(recent, model, specs[0], level, count)))
    return Page(title, about, "neutral", "Summary", [Lines(lines)], sections)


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
    why = f"Above {charts.BOOTSTRAP_ROWS:,} rows, intervals that need the bootstrap are left out: {bare}."
    return [Table(table), why * bool(bare)]


def _segments(
    rows: pl.LazyFrame, model: Model, spec: Metric, by: Sequence[str], level: float | None, count: int
) -> tuple[list[Block], list[str]]:
    """The largest segments, worst first, and a sentence on their spread."""
    own, name = [f"__by{i}" for i in range(len(by))], spec.name
    keyed = rows.with_columns(private(by, rows.collect_schema()))
    sizes = collect(keyed.group_by(own).len())
    if sizes.height > SEGMENTS:
        largest = sizes.sort("len", *own, descending=[True, *[False] * len(own)]).head(SEGMENTS).drop("len")
        keyed = keyed.join(largest.lazy(), on=own, how="semi", nulls_equal=True)
    table = charts.summary(model, keyed, [spec], level, count, by=own)
    table = table.sort(name, descending=spec.definition.direction == "lower", nulls_last=True, maintain_order=True)
    table = one_metric(table.with_columns(segment=charts.segment_labels(table[own].rows())), name, name, "segment")
    known, what = table.drop_nulls(name), ", ".join(map(short, by))
    among = f"the {SEGMENTS} largest of {sizes.height:,} segments" if sizes.height > SEGMENTS else "the segments"
    blocks: list[Block] = [f"Split by {what}." + f" These are {among}." * (sizes.height > SEGMENTS)]
    if known.height:
        caption = f"At {level * 100:g}% confidence." if level and f"{name}_low" in table.columns else ""
        blocks.append([figure(charts.segments_chart(known, name, caption))])
    spread = []
    if known.height > 1:
        worst, best = (f"{number(known[name][i])} in {known['segment'][i]}" for i in (0, -1))
        spread.append(f"Across {among}, {name} runs from {worst} to {best}.")
    return [*blocks, Table(table.rename({"n": "rows"}))], spread


def _over_time(recent: Recent, model: Model, spec: Metric, level: float | None, count: int) -> list[Block]:
    name = spec.name
    table = one_metric(charts.summary(model, recent.rows, [spec], level, count, time=recent.start), name, name, SLICE)
    if not table[name].is_finite().any():
        return [f"{name} is undefined in every slice."]
    caption = f"Each slice, at {level * 100:g}% confidence." if level and f"{name}_low" in table.columns else ""
    return [recent.note, [figure(Chart(f"{name} over time", caption, "over_time", table, name, time=SLICE))]]
