"""A score for each of K classes: K columns, or one List, Array or Struct column."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from plmetrics.core.columns import Column, IntoColumn, is_vector
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt, tab
from plmetrics.core.labels import (
    Default,
    Label,
    alike,
    check_labels,
    check_pos_label,
    is_text,
    label_series,
    refuse_unlisted,
)
from plmetrics.core.registry import Call
from plmetrics.core.sample import NAN_CURE, Sample
from plmetrics.core.terms import Extreme, Rows, Sum
from plmetrics.kernels.groups import Array
from plmetrics.metrics.base import class_names

MAX_CLASSES = 50_000
# A guard for each column can name it, but their cost grows with the square of the columns.
_NAMED_IN_GUARDS = 16
_SEVERAL = f"List their classes in order with {opt('labels')}, or for several models, use {tab('compare')}."


@dataclass(frozen=True, eq=False)
class ClassScores:
    """Each row's scores as one Array or List, and the `position` in it of the row's actual class.

    Working on whole arrays keeps the cost linear in the classes; an expression for each would repeat
    the test for nulls in all the others.
    """

    known: pl.Series | WrongValue
    """The labels. Those of a List without `labels` are its positions, and what needs their number gets the error."""
    position: pl.Expr
    stored: pl.Expr
    role: str
    """The input to name in a message."""
    is_list: bool = False

    @property
    def labels(self) -> pl.Series:
        if isinstance(self.known, WrongValue):
            raise self.known
        return self.known

    @property
    def counted(self) -> bool:
        """Whether the plan knows how many classes there are."""
        return isinstance(self.known, pl.Series)

    @property
    def count(self) -> int:
        return len(self.labels)

    @property
    def scores(self) -> pl.Expr:
        """As an Array, which copies a List. Cutting and padding lets rows that are left out have any length."""
        if not self.is_list:
            return self.stored
        return self.stored.list.concat(pl.lit([0] * self.count)).list.head(self.count).list.to_array(self.count)

    @property
    def floats(self) -> pl.Expr:
        return self.stored.cast(pl.List(pl.Float64) if self.is_list else pl.Array(pl.Float64, self.count))

    def each(self, scores: pl.Expr) -> Any:
        """The methods that work within each row, of an expression shaped like `stored`."""
        return scores.list if self.is_list else scores.arr

    @property
    def likeliest(self) -> pl.Expr:
        """The label of the highest score, or of the first such."""
        place: pl.Expr = self.each(self.stored).arg_max()
        if not self.counted:
            return place.cast(pl.Int64)
        return place.replace_strict(range(self.count), self.labels, default=None, return_dtype=self.labels.dtype)


def width(scores: pl.Series) -> int:
    """The number of scores in the longest row of an Array or List column, and at least 2."""
    if isinstance(scores.dtype, pl.Array):
        return scores.dtype.size
    return int(scores.list.len().fill_null(0).to_numpy().max(initial=2))


def as_matrix(scores: pl.Series) -> Array:
    """A row for each row. Short and null ones are padded: they are left out, or a guard is about to refuse them."""
    count = width(scores)
    if scores.dtype == pl.List:
        if not scores.list.len().eq_missing(count).all():
            scores = pl.select(
                pl.lit(scores).fill_null([]).list.concat(pl.lit([0] * count)).list.head(count)
            ).to_series()
        scores = scores.list.to_array(count)
    return (scores.arr.eval(pl.element().fill_null(0)) if scores.explode().has_nulls() else scores).to_numpy()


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
                raise WrongType(
                    f"a list as {arg('y_score')} names a column for each class.", "Put the values in a frame first."
                )
            _check_count(len(y_score), checked)
            names = tuple(
                c if isinstance(c, str) else c.meta.output_name(raise_if_undetermined=False) or "" for c in y_score
            )
            names = names if len(set(names)) == len(names) else None
            class_names.check_order(names, checked)
        elif (
            isinstance(y_score, pl.Expr) and y_score.meta.is_column_selection() and len(y_score.meta.root_names()) != 1
        ):
            raise WrongType(f"{arg('y_score')} is a selector.", "Name one column, or list a column for each class.")
        return cls(check_pos_label(pos_label), checked, names, pos_label is not None)

    def classes(self, sample: Sample) -> ClassScores | None:
        """The classes and their scores, or None if `y_score` is the score of the positive class."""
        whole = sample.columns.get("y_score")
        if whole is not None and not whole.dtype.is_nested():
            if self.labels is not None:
                raise sample.wrong_dtype(
                    "y_score",
                    f"a score for each of {opt('labels')}",
                    f"For a single score, name its class with {opt('pos_label')}.",
                )
            return None
        if self.two_classes_only:
            raise WrongType(
                f"{sample.metric}: {arg('y_score')} has a score for each class, where the score of the positive class "
                "is needed.",
                f"Pass that column alone, or leave {arg('pos_label')} out and use {opt('labels')} or "
                f"{tab('multiclass')}.",
            )
        is_list = whole is not None and (whole.dtype == pl.List or is_vector(whole.dtype))
        try:
            scores, names, count = self._columns(sample) if whole is None else self._nested(sample, whole)
            if count is None:
                return _by_position(sample, scores)
            _check_count(count, self.labels)
            labels, by_place = (self.labels, False) if self.labels else _default_labels(sample, names, count)
        except WrongValue as error:
            raise error.within(sample.metric) from None
        if "y_true" not in sample.columns:
            return ClassScores(pl.Series(labels), pl.lit(None), scores, "y_score", is_list)
        refuse_unlisted(sample, labels, roles=("y_true",), implied="" if self.labels else _SEVERAL)
        (actual,) = alike(sample, labels, ("y_true",))
        levels = label_series(labels, actual.dtype)
        position = actual.expr.replace_strict(levels, range(count), default=0, return_dtype=pl.Int64)
        classes = ClassScores(levels, position, scores, "y_score[0]" if whole is None else "y_score", is_list)
        if by_place and whole is None:
            _refuse_models(sample, classes)
        return classes

    def _columns(self, sample: Sample) -> tuple[pl.Expr, tuple[str, ...] | None, int]:
        roles = [role for role in sample.columns if role.startswith("y_score[")]
        if len(roles) <= _NAMED_IN_GUARDS:
            return pl.concat_arr(sample.score(role).expr for role in roles), self.names, len(roles)
        scores = pl.concat_arr(sample.numeric(role).expr for role in roles)
        if any(sample.columns[role].dtype.is_float() for role in roles):
            sample.refuse(roles[0], _has_nan(scores, pl.Array), "or another class's column has NaN", NAN_CURE)
        return scores, self.names, len(roles)

    def _nested(self, sample: Sample, whole: Column) -> tuple[pl.Expr, tuple[str, ...] | None, int | None]:
        """The column as an Array or List, with the names of a Struct's fields and the number of classes, if known."""
        dtype, scores, names = whole.dtype, whole.expr, None
        count: int | None
        if is_vector(dtype):
            cause, cure = "has a sparse vector", "Save it dense, as with Spark's vector_to_array."
            sample.refuse("y_score", scores.struct.field("type") == 0, cause, cure)
            dtype, scores = pl.List(pl.Float64), scores.struct.field("values")
        if isinstance(dtype, pl.Struct):
            names, inner = tuple(dtype.to_schema()), list(dtype.to_schema().values())
            fields = dict(zip(class_names.spelt(names, self.labels), names, strict=True)) if self.labels else {}
            if self.labels and len(names) == len(self.labels) and fields.keys() == set(self.labels):
                names = tuple(fields[label] for label in self.labels)
            class_names.check_order(names, self.labels)
            scores, count = pl.concat_arr(scores.struct.field(name) for name in names), len(names)
        elif isinstance(dtype, pl.Array):
            inner, count = [dtype.inner], dtype.size
        elif isinstance(dtype, pl.List) and self.labels:
            inner, count = [dtype.inner], len(self.labels)
            cause = f"has a list whose length is not {count}, the number of {opt('labels')}"
            sample.refuse("y_score", scores.list.len() != count, cause, "Give each class exactly one score.")
        elif isinstance(dtype, pl.List):
            inner, count = [dtype.inner], None
        else:
            raise _no_classes(whole)
        if not all(part.is_numeric() for part in inner):
            raise sample.wrong_dtype("y_score", "made of numbers", "Cast its parts to Float64.")
        if not all(part in (pl.Float32, pl.Float64, pl.Int64) for part in inner):
            scores = scores.cast(pl.List(pl.Float64) if dtype == pl.List else pl.Array(pl.Float64, count))
        if any(part.is_float() for part in inner):
            has_nan = _has_nan(scores, dtype)
            sample.refuse("y_score", has_nan, "has NaN", "Set those rows' scores to null to leave them out.")
        return scores, names, count


def likeliest(
    y_true: IntoColumn | None,
    y_score: object,
    labels: Iterable[Label] | None,
    weight: object,
    table: str = "multiclass",
) -> pl.Expr:
    """The label of each row's highest score. Without `y_true` or `labels`, it is the score's name or position."""
    with naming(table):
        scoring = Scoring.of(y_score, None, labels)

    def label(sample: Sample) -> pl.Expr:
        classes = scoring.classes(sample)
        assert classes
        return pl.when(sample.complete).then(classes.likeliest)

    truth = {} if y_true is None else {"y_true": y_true}
    return Call({**truth, "y_score": y_score, "weight": weight}, label, name=table).per_row()


def _has_nan(scores: pl.Expr, dtype: object) -> pl.Expr:
    """`contains` takes several times as long."""
    is_nan = pl.element().is_nan()
    return scores.list.eval(is_nan).list.any() if dtype == pl.List else scores.arr.eval(is_nan).arr.any()


def _no_classes(whole: Column) -> WrongValue:
    return WrongValue(
        f"{whole.title} is {whole.dtype}, which does not say what its classes are.", f"Pass {opt('labels')}."
    )


def _by_position(sample: Sample, scores: pl.Expr) -> ClassScores:
    """A List's classes are 0, 1, 2 and so on. Only the rows can show how many there are."""
    unknown, length, position = _no_classes(sample.columns["y_score"]), scores.list.len(), pl.lit(None)
    sample.refuse("y_score", length < 2, "has a list of fewer than two scores", "Give each class exactly one score.")
    if "y_true" in sample.columns:
        if is_text(sample.columns["y_true"].dtype):
            raise unknown
        actual = alike(sample, None, ("y_true",))[0].expr.cast(pl.Int64, strict=False)
        inside = actual.is_between(0, length, closed="left").fill_null(False)
        cause = f"has a label that is no position in the lists of {sample.columns['y_score'].title}"
        cure = f"Give each class a score, and list the classes in order with {opt('labels')} unless they are 0, 1, 2..."
        sample.refuse("y_true", ~inside, cause, cure)
        position = pl.when(inside).then(actual).otherwise(0)
    require_one_length(sample, "y_score")
    return ClassScores(unknown.within(sample.metric), position, scores, "y_score", is_list=True)


def require_one_length(sample: Sample, role: str) -> None:
    """Refuse a List of class scores whose rows differ in length, which no single row can show."""
    column = sample.columns.get(role)
    if column is None or not (column.dtype == pl.List or is_vector(column.dtype)):
        return
    length = (column.expr.struct.field("values") if is_vector(column.dtype) else column.expr).list.len()
    most, fewest = (
        sample.ledger.refinement(Extreme(sample.rows, length.cast(pl.Float64), largest=largest, name=name), name)
        for largest, name in ((True, "most_classes"), (False, "fewest_classes"))
    )
    cause, cure = "has lists of unequal length", "Give each class exactly one score."
    sample.doubt(role, most.max().is_finite() & (most.max() > fewest.min()), cause, cure)
    # A state keeps both terms, since each of its parts may have one length of its own.
    sample.ledger.checks.append(sample.ledger.doubts[-1])


def _check_count(count: int, labels: Sequence[Label] | None) -> None:
    if not 2 <= count <= MAX_CLASSES:
        raise WrongValue(
            f"{arg('y_score')} has {count} class scores, and takes from 2 to {MAX_CLASSES:,}.",
            "For the positive class's score alone, pass that column without a list.",
        )
    if labels is not None and len(labels) != count:
        raise WrongValue(
            f"{arg('y_score')} has {count} class scores, but {opt('labels')} lists {len(labels)}.", "Give one for each."
        )


def _default_labels(sample: Sample, names: Sequence[str] | None, count: int) -> tuple[Sequence[Label], bool]:
    """The labels that the scores' names spell or, for integer labels, else their positions, and whether it is those."""
    if "y_true" not in sample.columns:
        return names or range(count), False
    if not is_text(sample.columns["y_true"].dtype):
        return (class_names.numbered(names) if names else None) or (range(count), True)
    if names is None:
        raise WrongValue(
            "the scores do not say which class each is for.", f"List the classes in order with {opt('labels')}."
        )
    return class_names.worded(names), False


def _refuse_models(sample: Sample, classes: ClassScores) -> None:
    """Columns that are not named after classes, and do not add up to 1, are more likely several models' scores."""
    scores = classes.scores.cast(pl.Array(pl.Float64, classes.count))
    apart = (scores.arr.sum() - 1).abs().replace(math.nan, 0.0) > 0.02
    cause = "and the other columns do not add up to 1, so they may be the scores of several models, not of classes"
    beyond = (classes.position > 1) | (scores.arr.min() < 0) | (scores.arr.max() > 1)
    doubt = ~sample.seen("beyond", beyond).any()
    if classes.count == 2:
        doubt |= _clearly_rises(sample, scores.arr.first(), classes.position.cast(pl.Float64))
    # A part of the rows may lack a third class that the whole has.
    sample.doubt(classes.role, sample.seen("apart", apart).any() & doubt, cause, _SEVERAL, in_parts=classes.count == 2)


def _clearly_rises(sample: Sample, x: pl.Expr, y: pl.Expr) -> pl.Expr:
    """Whether the first score is higher for the second class, by four standard errors. Its logit would be lower."""
    values = {"1": pl.lit(1.0), "x": x, "y": y, "xx": x * x, "xy": x * y}
    n, sx, sy, sxx, sxy = (
        sample.unsaved(Sum(Rows(sample.rows.used), value + 0.0, name=f"doubt_{name}")).sum()
        for name, value in values.items()
    )
    spreads = (sxx - sx * sx / n) * (sy - sy * sy / n)
    return (spreads > 0) & (((sxy - sx * sy / n) * (n / spreads).sqrt()).fill_nan(0.0) > 4)
