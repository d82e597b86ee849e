"""A score for each of K classes: K columns, or one List, Array or Struct column."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.labels import (
    Default,
    Label,
    alike,
    check_labels,
    check_pos_label,
    equals,
    is_text,
    label_series,
    refuse_unlisted,
)
from plmetrics.core.sample import Sample

MAX_CLASSES = 1_000


@dataclass(frozen=True, eq=False)
class ClassScores:
    """Each class's label, the role of its score in the sample, and whether a row is of that class."""

    labels: Sequence[Label]
    roles: Sequence[str]
    members: Sequence[pl.Expr]
    dtype: pl.DataType

    def likeliest(self, scores: Sequence[pl.Expr]) -> pl.Expr:
        """The position of each row's highest score. The first class wins a tie."""
        return pl.concat_arr(scores).arr.arg_max()

    def label_at(self, position: pl.Expr) -> pl.Expr:
        labels = label_series(self.labels, self.dtype)
        return position.replace_strict(range(len(labels)), labels, return_dtype=self.dtype)


@dataclass(frozen=True, eq=False)
class Scoring:
    """The checked options that say what `y_score` holds: one class's score, or one for each class."""

    pos_label: Label | None
    labels: tuple[Label, ...] | None
    names: tuple[str, ...] | None
    two_classes_only: bool

    @classmethod
    def of(cls, y_score: object, pos_label: Label | Default | None, labels: Iterable[Label] | None) -> Scoring:
        checked, names = check_labels(labels), None
        if isinstance(y_score, list | tuple):
            if not all(isinstance(column, str | pl.Expr) for column in y_score):
                raise TypeError("a list as y_score names a column for each class. Put the values in a frame first.")
            _check_count(len(y_score), checked)
            if all(isinstance(column, str) for column in y_score):
                names = tuple(y_score)
            if names and checked and names != checked and set(names) == set(checked):
                raise ValueError(
                    f"the columns {list(names)!r} are in another order than labels={list(checked)!r}. "
                    "List both in the same order."
                )
        return cls(check_pos_label(pos_label), checked, names, pos_label is not None)

    def classes(self, sample: Sample) -> ClassScores | None:
        """The classes and their scores, or None if `y_score` is the score of the positive class."""
        whole = sample.columns.get("y_score")
        if whole is not None and not whole.dtype.is_nested():
            if self.labels is not None:
                raise sample.wrong_dtype(
                    "y_score", "a score for each of labels=", "For a single score, name its class with pos_label=."
                )
            return None
        if self.two_classes_only:
            raise TypeError(
                f"{sample.metric}: y_score has a score for each class, where the score of the positive class is "
                "needed. Pass that column alone, or leave pos_label out and use labels= or eval.multiclass."
            )
        names = self.names
        try:
            if whole is not None:
                names = self._unpack(sample, whole)
            roles = [role for role in sample.columns if role.startswith("y_score[")]
            _check_count(len(roles), self.labels)
            labels = self.labels or _default_labels(sample, names, len(roles))
        except ValueError as error:
            raise ValueError(f"{sample.metric}: {error}") from None
        refuse_unlisted(sample, labels, roles=("y_true",), implied=self.labels is None)
        (actual,) = alike(sample, labels, ("y_true",))
        members = [equals(sample, actual, label, "labels").fill_null(False) for label in labels]
        return ClassScores(labels, roles, members, actual.dtype)

    def _unpack(self, sample: Sample, whole: Column) -> tuple[str, ...] | None:
        """Add a nested column's parts to the sample. A Struct also gives their names."""
        dtype, names = whole.dtype, None
        if isinstance(dtype, pl.Struct):
            fields = dtype.to_schema()
            names = tuple(fields)
            if self.labels and set(map(str, self.labels)) == set(names):
                names = tuple(map(str, self.labels))
            parts = [(whole.expr.struct.field(name), fields[name]) for name in names]
        elif isinstance(dtype, pl.Array):
            parts = [(whole.expr.arr.get(k), dtype.inner) for k in range(min(dtype.size, MAX_CLASSES + 1))]
        elif isinstance(dtype, pl.List) and self.labels:
            count = len(self.labels)
            cause = f"has a list whose length is not {count}, the number of labels="
            sample.refuse("y_score", whole.expr.list.len() != count, cause, "Give each class exactly one score.")
            parts = [(whole.expr.list.get(k, null_on_oob=True), dtype.inner) for k in range(count)]
        else:
            raise ValueError(f"{whole.title} is {dtype}, which does not say what its classes are. Pass labels=.")
        for k, (expr, inner) in enumerate(parts):
            part = Column(expr, inner() if isinstance(inner, type) else inner, f"part {k} of {whole.title}")
            sample.columns[f"y_score[{k}]"] = part
        return names


def _check_count(count: int, labels: Sequence[Label] | None) -> None:
    if not 2 <= count <= MAX_CLASSES:
        raise ValueError(
            f"y_score has {count} class scores, and takes from 2 to {MAX_CLASSES:,}. "
            "For the positive class's score alone, pass that column without a list."
        )
    if labels is not None and len(labels) != count:
        raise ValueError(f"y_score has {count} class scores, but labels= lists {len(labels)}. Give one for each.")


def _default_labels(sample: Sample, names: Sequence[str] | None, count: int) -> Sequence[Label]:
    """Text labels are the scores' names, and integer ones their positions."""
    if not is_text(sample.columns["y_true"].dtype):
        if names and all(name.lstrip("-").isdecimal() for name in names):
            return check_labels(map(int, names), "y_score") or ()
        return range(count)
    if names is None:
        raise ValueError("the scores do not say which class each is for. List the classes in order with labels=.")
    return check_labels(names, "y_score") or ()
