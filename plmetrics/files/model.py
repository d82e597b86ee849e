"""A model in a log: its task, its columns, its direction and its predicted class."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from plmetrics.core.columns import Column, UnknownColumnError, named, nan_as_null
from plmetrics.core.errors import Mention, Message, Problem, WrongValue, arg, col, marked, opt, phrase
from plmetrics.core.labels import is_text
from plmetrics.core.plan import collect
from plmetrics.files.request import Request
from plmetrics.metrics.base.class_scores import likeliest
from plmetrics.metrics.base.predictions import is_flagged
from plmetrics.tables.catalogue.entry import Task, names_in

ONLY_IN: dict[str, Task] = {
    **dict.fromkeys(("pos_label", "threshold", "lower_is_positive"), "binary"),
    **dict.fromkeys(("labels", "average"), "multiclass"),
}
_MAX_CLASSES = 50


@dataclass(frozen=True)
class Model:
    """`options` are the arguments of the task's summary: the columns, and how scores become classes."""

    task: Task
    options: Mapping[str, Any]

    @classmethod
    def of(cls, task: Task, given: Mapping[str, Any]) -> Model:
        """Outside a binary task, a single score is the prediction."""
        options = {name: value for name, value in given.items() if value is not None}
        for name, home in ONLY_IN.items():
            if name in options and home != task:
                raise WrongValue(
                    f"{opt(name)} is for a {home} task, and this one is {task}.", f"Leave it out, or set {opt('task')}."
                )
        scores = list(dict.fromkeys(names_in(options.pop("y_score", None))))
        if len(scores) > 1 and task != "multiclass":
            cure = phrase("second_model", "Name one score.")
            raise WrongValue(f"{opt('score')} names one model's column, unless the task is multiclass.", cure)
        if task == "regression" and scores and "y_pred" in options:
            raise WrongValue("A regression has one column of predictions.", f"Keep {opt('score')} or {opt('pred')}.")
        if len(scores) == 1:
            options["y_score" if task == "binary" or "y_pred" in options else "y_pred"] = scores[0]
        return cls(task, options | ({"y_score": scores} if len(scores) > 1 else {}))

    @property
    def outputs(self) -> list[str]:
        """The columns of its scores, or else of its predictions."""
        return list(names_in(self.options.get("y_score") or self.options.get("y_pred")))

    def only(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def request(self, **more: Any) -> Request:
        return Request(self.task, {**self.options, **more})

    def fitted(self, schema: pl.Schema) -> Model:
        """With typed labels in the dtype of the truth column."""
        truth, pred = self.options["y_true"], self.options.get("y_pred")
        if self.task == "multiclass" and pred and is_text(schema[truth]) and schema[pred].is_float():
            raise WrongValue(
                f"Column {col(truth)} has over two classes.",
                f"Name a column for each, or the predicted class, with {opt('score')}, or one class with "
                f"{opt('pos_label')}.",
            )
        return replace(self, options=self.request().fitted(schema))

    def threshold(self, rows: pl.LazyFrame) -> float | str | None:
        """Where a binary score is cut: as given, or at 0.5 if the scores lie in [0, 1]."""
        if self.task != "binary" or "threshold" in self.options or "y_score" not in self.options:
            return self.options.get("threshold")
        return 0.5 if _in_unit(rows, self.options["y_score"]) else None

    def gives_probabilities(self, rows: pl.LazyFrame) -> bool:
        """Whether a binary score can be the probability of the positive class."""
        score = None if self.options.get("lower_is_positive") else self.options.get("y_score")
        return isinstance(score, str) and rows.collect_schema()[score].is_numeric() and _in_unit(rows, score)

    def predicted(self, rows: pl.LazyFrame, *, labelled: bool) -> pl.Expr:
        """Each row's predicted class. Unless the rows are `labelled`, class scores name their own classes."""
        given, schema = self.options, rows.collect_schema()
        output, labels = given.get("y_pred") or given["y_score"], given.get("labels")
        if isinstance(output, list) or schema[output].is_nested():
            if isinstance(output, list):
                output = [nan_as_null(name, schema) for name in output]
            elif labels is None and schema[output] == pl.List:
                labels = range(collect(rows.select(named(output).list.len().max())).item() or 2)
            return likeliest(given["y_true"] if labelled else None, output, labels, given.get("weight"))
        value = nan_as_null(output, schema)
        if "y_pred" in given:
            coded = schema[output].is_float() or schema[output] == pl.Boolean
            return value.cast(pl.Int64) if coded and not labelled else value
        if (cut := self.threshold(rows)) is None:
            raise WrongValue(
                f"The scores in {col(output)} are not probabilities, so a predicted class needs a threshold.",
                f"Set {opt('threshold')}.",
            )
        edge = named(cut) if isinstance(cut, str) else pl.lit(cut)
        flagged = is_flagged(Column(value, schema[output], output), edge, given.get("lower_is_positive", False))
        return pl.when(flagged).then(pl.lit("positive")).when(~flagged).then(pl.lit("negative"))


def task_of(rows: pl.LazyFrame, options: Mapping[str, Any], guess: bool = False) -> tuple[Task, str]:
    """The task that the options and columns make plain, and why. A `guess` takes what may be rare counts for them."""
    for name, home in ONLY_IN.items():
        if name in options:
            return home, f"{arg(name)} is given"
    schema, truth = rows.collect_schema(), options["y_true"]
    output, *others = dict.fromkeys(names_in(options.get("y_score") or options["y_pred"]))
    if _has_fractions(rows, truth):
        return "regression", f"{truth!r} holds fractions"
    count = collect(rows.select(nan_as_null(truth, schema)).drop_nulls().unique().head(_MAX_CLASSES + 1)).height
    if others or schema[output].is_nested():
        if others and count <= 2 and not _of_one_model(rows, truth, [output, *others]):
            raise WrongValue(
                "These scores do not add up to 1, so they are not those of one model.",
                f"Name one score, or if each is a class's, pass {opt('task', 'multiclass')}.",
            )
        return "multiclass", "there is a score for each class"
    if count <= 2:
        if (not options.get("y_score") or is_text(schema[output])) and _predicts_more_classes(rows, truth, output):
            return "multiclass", f"{output!r} has more than two classes"
        return "binary", f"{truth!r} has {'two' if count == 2 else 'fewer than three'} values"
    if is_text(schema[truth]):
        return "multiclass", f"{truth!r} has more than two classes"
    if count > _MAX_CLASSES:
        return "regression", f"{truth!r} has over {_MAX_CLASSES} values"
    if not _has_fractions(rows, output):
        return "multiclass", f"{truth!r} has a few whole values, and {output!r} is whole too"
    if guess or not _in_unit(rows, output):
        return "regression", f"{output!r} holds fractions that are not probabilities"
    raise WrongValue(
        f"Column {col(truth)} has more than two values, so the task is unclear.",
        f"Pass {opt('task', 'multiclass')} or {opt('task', 'regression')}, or name one class with {opt('pos_label')}.",
    )


@contextmanager
def guessing(task: Task | None, options: Mapping[str, Any], *, reading: bool = False) -> Iterator[None]:
    """An error that may come of a wrong guess of the `task` says how to set it. None stands for no guess.

    In `reading`, the task decides only whether the scores must be numbers.
    """
    try:
        yield
    except Problem as error:
        others = [name for role in ("by", "time", "weight") for name in names_in(options.get(role))]
        in_scores = error.column in list(names_in(options.get("y_score"))) and not isinstance(error, UnknownColumnError)
        related = in_scores if reading else error.column not in others and error.option != "every"
        said = any(isinstance(part, Mention) and part[:2] == ("option", "task") for part in error.message.parts)
        if task and related and not said:
            error.cure = Message(f"{marked(error.cure)} If the task is not {task}, set {opt('task')}.".strip())
            error.spell(error.spelling)
        raise


def _predicts_more_classes(rows: pl.LazyFrame, truth: str, output: str) -> bool:
    """Each actual class is predicted, and a few more. Without the first, the two may be coded differently."""
    schema = rows.collect_schema()
    if is_text(schema[truth]) != is_text(schema[output]) or _has_fractions(rows, output):
        return False
    actual, predicted = (
        set(collect(rows.select(nan_as_null(name, schema)).drop_nulls().unique().head(_MAX_CLASSES + 1)).to_series())
        for name in (truth, output)
    )
    return 2 < len(predicted) <= _MAX_CLASSES and actual <= predicted


def _of_one_model(rows: pl.LazyFrame, truth: str, names: list[str]) -> bool:
    """The scores of two classes add up to 1, or, as logits do, lean towards opposite labels with a like strength."""
    schema = rows.collect_schema()
    label, *scores = (nan_as_null(name, schema) for name in (truth, *names))
    if not _any(rows, (pl.sum_horizontal(scores, ignore_nulls=False) - 1).abs() > 0.02):
        return True
    first = (label == label.drop_nulls().first()).cast(pl.Float64)
    leans = collect(rows.select(pl.corr(one, first).fill_nan(None).alias(str(i)) for i, one in enumerate(scores)))
    known = [lean for lean in leans.row(0) if lean is not None]
    # A score that is constant is the baseline of the others.
    return len(known) == 1 or (bool(known) and min(max(known), -min(known)) > max(map(abs, known)) / 4)


def _any(rows: pl.LazyFrame, condition: pl.Expr) -> bool:
    return bool(collect(rows.select(condition.any())).item())


def _has_fractions(rows: pl.LazyFrame, name: str) -> bool:
    dtype = rows.collect_schema()[name]
    return (dtype.is_float() or dtype.is_decimal()) and _any(rows, named(name) != named(name).round())


def _in_unit(rows: pl.LazyFrame, name: str) -> bool:
    dtype = rows.collect_schema()[name]
    plain = dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)
    return plain and not _any(rows, ~named(name).cast(pl.Float64).fill_nan(None).is_between(0, 1))
