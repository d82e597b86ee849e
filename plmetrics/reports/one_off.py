"""`pm.report`: a one-off evaluation, as one HTML file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongType, WrongValue, col, opt
from plmetrics.core.labels import Label, is_text
from plmetrics.core.options import one_of
from plmetrics.core.plan import collect
from plmetrics.core.sources import as_frame
from plmetrics.files.log import Log
from plmetrics.files.names import as_typed
from plmetrics.files.request import Request
from plmetrics.inference.settings import Uncertainty
from plmetrics.monitor.config import Task
from plmetrics.present.page import Lines, Page, Section
from plmetrics.reports.evaluation import evaluation_page
from plmetrics.reports.parts import Model, prepare, save, without_folders

_ONLY_IN = {"pos_label": "binary", "threshold": "binary", "lower_is_positive": "binary", "labels": "multiclass"}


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
    options = {"y_true": truth, "y_score": score, "y_pred": pred, "by": by, "time": time, "every": every}
    options |= {"weight": weight}
    classes = {"pos_label": pos_label, "threshold": threshold, "labels": None if labels is None else list(labels)}
    asked = Asked.of({**options, **classes, "lower_is_positive": lower_is_positive or None}, task, ci, title)
    places = source if isinstance(source, list | tuple) else [source]
    if places and all(isinstance(place, str | os.PathLike) for place in places):
        from_files(Log(tuple(map(os.fspath, places))), path, asked)
        return
    prepare(path, [])
    page, notes = asked.page(as_typed(as_frame(source).lazy(), asked.request.columns(), "The frame"))
    save(_noted(page, notes), path)


def from_files(log: Log, path: str | os.PathLike[str], asked: Asked) -> list[str]:
    """Write the report, and give its notes."""
    inputs, on_files = [*log.source, *(log.labels.source if log.labels else ())], list[str]()
    prepare(path, inputs)

    def job(rows: pl.LazyFrame) -> tuple[Page, list[str]]:
        log.require_rows(rows)
        return asked.page(rows)

    page, notes = asked.request.reading(log).reads(time=asked.request.options.get("time")).run(job, on_files)
    save(_noted(page, [*notes, *without_folders(on_files, inputs)]), path)
    return [*notes, *on_files]


def _noted(page: Page, notes: Sequence[str]) -> Page:
    return replace(page, sections=[Section("Notes", [Lines(notes)]), *page.sections])


@dataclass(frozen=True)
class Asked:
    """`request` is a binary summary until the `task` is known."""

    request: Request
    task: Task | None
    ci: float | None
    title: str | None

    @classmethod
    def of(cls, given: Mapping[str, Any], task: Any, ci: float | None, title: str | None) -> Asked:
        options = {name: value for name, value in given.items() if value is not None}
        one_of("task", task, (None, *get_args(Task)))
        Uncertainty.if_asked(ci, "auto", 1000, 0, "sampling", None)
        if not isinstance(title, str | None):
            raise WrongType(f"title must be text, not {title!r}.")
        for role in ("y_true", "y_score", "y_pred", "by", "time", "weight"):
            value = options.get(role, "")
            several = role in ("y_score", "by") and isinstance(value, list | tuple)
            if not all(isinstance(name, str) for name in (value if several else [value])):
                raise WrongType(
                    f"A report takes columns by name, not as {type(value).__name__}.", "Add the column first."
                )
            if several:
                names = list(dict.fromkeys(options.pop(role)))
                options |= {role: names if len(names) > 1 else names[0]} if names else {}
        if not options.keys() & {"y_score", "y_pred"}:
            raise WrongValue(f"Name the model's column: {opt('score')} for scores, or {opt('pred')} for predictions.")
        if "every" in options and "time" not in options:
            raise WrongValue(f"{opt('every')} needs the column of times.", f"Pass {opt('time')}.")
        return cls(Request(task or "binary", _arranged(options, task) if task else options), task, ci, title)

    def page(self, rows: pl.LazyFrame) -> tuple[Page, list[str]]:
        task, options, notes = self.task, dict(self.request.options), []
        if task is None:
            task, why = _task_of(rows, options)
            options = _arranged(options, task)
            notes.append(f"The task is taken to be {task}, since {why}.")
        options = Request(task, options).fitted(rows.collect_schema())
        by, time, every = options.pop("by", []), options.pop("time", None), options.pop("every", None)
        page = evaluation_page(rows, Model(task, options), [by] if isinstance(by, str) else by, time, every, self.ci)
        return replace(page, title=self.title or page.title), notes


def _arranged(options: dict[str, Any], task: Task) -> dict[str, Any]:
    """As the task's summary takes them. Outside a binary task, a single score is the prediction."""
    for name, home in _ONLY_IN.items():
        if name in options and home != task:
            raise WrongValue(
                f"{opt(name)} is for a {home} task, and this one is {task}.", f"Leave it out, or set {opt('task')}."
            )
    score = options.get("y_score")
    if isinstance(score, list) and task != "multiclass":
        raise WrongValue(
            f"A report is of one model, so {opt('score')} names one column, unless the task is multiclass."
        )
    if task == "regression" and score and "y_pred" in options:
        raise WrongValue("A regression has one column of predictions.", f"Keep {opt('score')} or {opt('pred')}.")
    if task != "binary" and isinstance(score, str) and "y_pred" not in options:
        return {("y_pred" if name == "y_score" else name): value for name, value in options.items()}
    return options


def _task_of(rows: pl.LazyFrame, options: Mapping[str, Any]) -> tuple[Task, str]:
    """The task that the columns make plain, and why."""
    schema, truth = rows.collect_schema(), options["y_true"]
    output = options.get("y_score") or options["y_pred"]
    for name, home in _ONLY_IN.items():
        if name in options:
            return "binary" if home == "binary" else "multiclass", f"{name} is given"
    values = rows.select(named(truth)).drop_nulls()
    values = values.drop_nans() if schema[truth].is_float() else values
    if schema[truth].is_float() and collect(values.select((named(truth) != named(truth).round()).any())).item():
        return "regression", f"{truth!r} holds fractions"
    count = collect(values.unique().head(3)).height
    several = isinstance(output, list) or schema[output].is_nested()
    if count <= 2 and not several:
        return "binary", f"{truth!r} has {'two' if count == 2 else 'fewer than three'} values"
    if count > 2 and several:
        return "multiclass", "there is a score for each class"
    if count > 2 and is_text(schema[truth]) and is_text(schema[output]):
        return "multiclass", f"{truth!r} has more than two classes"
    if several:
        raise WrongValue(
            "A report is of one model.", f"Name one score, or if each is a class's, pass {opt('task', 'multiclass')}."
        )
    raise WrongValue(
        f"Column {col(truth)} has more than two values, so the task is unclear.",
        f"Pass {opt('task', 'multiclass')} or {opt('task', 'regression')}, or name one class with {opt('pos_label')}.",
    )
