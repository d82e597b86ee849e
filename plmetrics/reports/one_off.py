"""`pm.report`: a one-off evaluation as one HTML file, with a summary in words, the metrics, and then the charts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from plmetrics.core.errors import Message, WrongType, WrongValue, col, opt
from plmetrics.core.labels import Label, is_text
from plmetrics.core.options import listed, one_of
from plmetrics.core.plan import collect
from plmetrics.core.sources import as_frame
from plmetrics.core.spec import built_in, metric
from plmetrics.files.late_labels import no_negatives
from plmetrics.files.log import Log
from plmetrics.files.model import Model, guessing, task_of
from plmetrics.files.names import as_typed
from plmetrics.files.request import Request
from plmetrics.inference.settings import check_level
from plmetrics.monitor import charts
from plmetrics.monitor.charts import Recent
from plmetrics.monitor.clock import Clock
from plmetrics.monitor.wording import counted, instant, short
from plmetrics.present.page import Lines, Page, Section
from plmetrics.reports import facts
from plmetrics.reports.breakdowns import Breakdowns
from plmetrics.reports.headline import metrics_table, sentences
from plmetrics.reports.saving import paths_of, prepare, save, without_folders
from plmetrics.reports.task_charts import task_charts
from plmetrics.reports.validation import DISCRIMINATION, Review, Validation
from plmetrics.tables import summary
from plmetrics.tables.catalogue.entry import Task, names_in

Form: TypeAlias = Literal["evaluation", "validation"]

_UNSLICED = 1000
_CURVES = ("roc", "gains", "score_distribution")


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
    form: Form = "evaluation",
    grade: str | None = None,
    edges: Sequence[float] | None = None,
    group: str | Sequence[str] | None = None,
    reference_group: Label | None = None,
    columns: str | Sequence[str] | None = None,
    reference: Any = None,
    reference_where: str | None = None,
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
    form
        `"validation"` gives a binary score's discrimination, calibration, stability and fairness, as a page to
        be filed. The options below are for that form.
    grade, edges
        As for `eval.calibration`. Without either, the bins are deciles.
    group, reference_group
        As for `eval.fairness`. Each of several columns gets a table.
    columns
        Features whose stability is measured, beside that of the score and the grade.
    reference, reference_where
        What stability is measured against: a frame, files or a saved reference, and a condition in SQL that picks
        rows of it, or else of `source`. By default it is the first slice of time.
    """
    given: dict[str, Any] = {"y_true": truth, "y_score": score, "y_pred": pred, "weight": weight}
    given |= {"by": by, "time": time, "every": every, "pos_label": pos_label, "threshold": threshold}
    given |= {"labels": None if labels is None else list(labels), "lower_is_positive": lower_is_positive or None}
    places = source if isinstance(source, list | tuple) else [source]
    if places and all(isinstance(place, str | os.PathLike) for place in places):
        source = Log(tuple(map(os.fspath, places)))
    edges = None if edges is None else listed("edges", edges)
    asked = Validation(grade, edges, group, reference_group, columns, reference, reference_where)
    write_report(source, path, given, task, ci, title, form, asked)


def write_report(
    source: Any,
    path: str | os.PathLike[str],
    given: Mapping[str, Any],
    task: Any,
    ci: float | None,
    title: str | None,
    form: str,
    asked: Validation,
) -> list[str]:
    """Write the report on a `Log` or a frame, and give its notes."""
    ci = None if ci is None else check_level(ci)
    one_of("task", "binary" if task is None else task, get_args(Task))
    if not isinstance(title, str | None):
        raise WrongType(f"title must be text, not {title!r}.")
    options, log = _checked(given), source if isinstance(source, Log) else None
    validating = one_of("form", form, get_args(Form)) == "validation"
    if validating:
        if task not in (None, "binary") or ci is None or not options.get("y_score"):
            raise WrongValue(f"A validation is of a binary task, and needs {opt('score')} and a level in {opt('ci')}.")
        task = "binary"
    elif asked.given:
        raise WrongValue(f"{opt(asked.given[0])} is for a validation.", f"Pass {opt('form', 'validation')}.")
    # Until the task is known, the columns are read as for a binary one.
    request = Model.of(task, options).request() if task else Request("binary", options)
    by, time, every = (options.get(key) for key in ("by", "time", "every"))
    inputs, on_files = [*(paths_of(log) if log else []), *asked.paths], list[str]()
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
            review = Review(rows, log, model, asked, ci, on_files) if validating and ci else None
            return _page(rows, log, model, list(dict.fromkeys(names_in(by))), time, every, ci, review), notes

    with guessing(None if task else "binary", options, reading=True):
        if log:
            page, notes = request.reading(log).reads(*asked.read, time=time, keys=asked.keys).run(job, on_files)
        else:
            page, notes = job(as_typed(as_frame(source).lazy(), [*request.columns(), *asked.read], "The frame"))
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
    rows: pl.LazyFrame,
    log: Log | None,
    model: Model,
    by: Sequence[str],
    time: str | None,
    every: str | None,
    level: float | None,
    review: Review | None,
) -> Page:
    given, schema = model.options, rows.collect_schema()
    if not (count := collect(rows.select(pl.len())).item()):
        raise WrongValue("There are no rows to report on.", "Check the filter that made the frame.")
    clock = None if time is None else Clock(time, schema)
    recent = Recent.of(rows, clock, every) if clock else None
    if recent and every is None and recent.total > _UNSLICED:
        raise WrongValue(
            f"Column {col(str(time))} has {recent.total:,} different times.",
            f"Slice them, as with {opt('every', '1w')}.",
        )
    cut = model.threshold(rows)
    decided = cut is not None or "y_pred" in given
    specs = [built_in(name) for name in (DISCRIMINATION if review else _metrics(model, schema, decided))]
    whole = charts.summary(model, rows, specs, level, count).row(0, named=True)
    title = f"{'Validation' if review else 'Evaluation'} of {short(', '.join(model.outputs))}"
    settings = {"threshold": None if "y_pred" in given else cut, "by": by, "every": every, "ci": level}
    settings |= review.asked.settings() if review else {}
    about, basis = facts.about(log, model), facts.facts(log, model, _period(rows, clock), settings)
    basis |= facts.made() if review else {}
    if not whole["n"]:
        words = f"All {count:,} rows lack an actual value or a prediction, so there is nothing to measure."
        return Page(title, about, "unsure", "Not enough data", [words], [], basis)
    if model.task == "binary" and "weight" in given:
        # Any threshold serves, since the share of positives does not depend on it.
        base = metric("prevalence") if "y_pred" in given else metric("prevalence", threshold=0.0)
        whole |= charts.summary(model, rows, [base], None, count).row(0, named=True)
    lines, parts = sentences(model, whole, decided or bool(review)), Breakdowns(rows, model, level, count)
    sections = [Section("Metrics", metrics_table(model, whole, specs, level))]
    if review:
        curves = task_charts(rows, model, count, cut, _CURVES) if 0 != whole["n_positive"] != whole["n"] else []
        sections = [Section("Discrimination", [*sections[0].blocks, *curves])]
        found = {"Calibration": review.calibration(), "Stability": review.stability(recent)}
        for name, (blocks, said) in (found | {"Fairness": review.fairness(cut)}).items():
            sections.append(Section(name, blocks))
            lines += said
    elif model.task == "multiclass":
        blocks, worst = parts.classes()
        lines += worst
        sections.append(Section("Classes", [*blocks, *task_charts(rows, model, count, cut)]))
    elif 0 != whole.get("n_positive") != whole["n"]:
        sections.append(Section("Charts", task_charts(rows, model, count, cut)))
    if by:
        blocks, worst = parts.segments(specs[0], by)
        lines += worst
        sections.append(Section("Segments", blocks))
    if recent and recent.count:
        sections.append(Section("Over time", parts.over_time(specs[0], recent)))
    return Page(title, about, "neutral", "Summary", [Lines(lines)], sections, basis)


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


def _period(rows: pl.LazyFrame, clock: Clock | None) -> str:
    if clock is None:
        return "all rows, since no time column is named"
    times = clock.expr
    first, last, untimed = collect(rows.select(first=times.min(), last=times.max(), untimed=times.null_count())).row(0)
    span = f"{short(clock.name)} " + (
        "is always missing" if first is None else f"from {instant(first)} to {instant(last)}"
    )
    return (
        span + f" ({clock.zone})" * bool(clock.zone) + f", and {counted(untimed, 'rows')} with no time" * bool(untimed)
    )
