"""Class labels, compared by value whatever their dtype."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import TypeAlias

import numpy as np
import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.errors import FILTER, WrongType, WrongValue, arg, opt, phrase, tab
from plmetrics.core.options import listed, nearest
from plmetrics.core.sample import Sample

Label: TypeAlias = str | int | float | bool

_PAIR = ("y_true", "y_pred")


class Default(enum.Enum):
    """What a table passes for an option that the user left out, where that differs from the expression."""

    POS_LABEL = "two classes, labelled 0 and 1"
    THRESHOLD = "0.5, if the scores lie in [0, 1]"


def check_label(option: str, value: object) -> Label:
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, str | int):
        return plain
    if not isinstance(plain, Real | Decimal):
        raise WrongType(f"{arg(option)} must be text, a whole number or a Boolean, not {value!r}.")
    if not float(plain).is_integer():
        raise WrongValue(f"{arg(option)} has {value!r}, but a label cannot be fractional.", "Use a whole number.")
    return int(plain if isinstance(plain, Decimal) else float(plain))


def check_pos_label(value: object) -> Label | None:
    return None if value is None or value is Default.POS_LABEL else check_label("pos_label", value)


def check_labels(values: Iterable[object] | None, option: str = "labels") -> tuple[Label, ...] | None:
    if values is None:
        return None
    labels = tuple(check_label(option, value) for value in listed(option, values))
    if len(set(labels)) < len(labels):
        raise WrongValue(f"{arg(option)} lists a label twice: {list(labels)!r}.", "List each once.")
    if len({isinstance(label, str) for label in labels}) > 1:
        raise WrongType(f"{arg(option)} mixes text and numbers: {list(labels)!r}.", "Use the column's own type.")
    return labels


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def label_column(sample: Sample, role: str) -> Column:
    """The input as labels. Floats are checked to be whole, and become integers."""
    column = sample.columns[role]
    dtype = column.dtype
    if dtype.is_float() or dtype.is_decimal():
        value = sample.score(role).expr
        whole = value.cast(pl.Int64, strict=False)
        if role == "y_pred":
            cause, cure = (
                "holds scores, not class labels",
                phrase("scores_as_labels", f"For two classes, pass {opt('threshold')}, or use {tab('binary')}."),
            )
        else:
            cause = "has a value that is not a whole number, so it is not a class label"
            cure = f"{FILTER} (a draw coded as 0.5, say), or map them to a class."
        exact = whole.cast(pl.Float64).eq_missing(value)
        sample.refuse(role, value.is_not_nan() & ~exact, cause, cure)
        # What is refused becomes null, so that it trips no second guard with a worse message.
        return Column(pl.when(exact).then(whole), pl.Int64(), column.title)
    if not (is_text(dtype) or dtype.is_integer() or dtype in (pl.Boolean, pl.Null)):
        raise sample.wrong_dtype(role, "Boolean, integer or text", "Cast the labels to one of those.")
    return column


def equals(sample: Sample, column: Column, label: Label, option: str = "pos_label") -> pl.Expr:
    """Whether each row has this label."""
    dtype = column.dtype
    if dtype == pl.Null:
        return column.expr.is_not_null()
    _check_fits(sample, column, label, option)
    if dtype == pl.Boolean:
        return column.expr if label else ~column.expr
    if isinstance(dtype, pl.Enum) and label not in dtype.categories:
        return column.expr.is_null()
    return column.expr == pl.lit(int(label) if isinstance(label, bool) else label)


def _check_fits(sample: Sample, column: Column, label: Label, option: str) -> None:
    if is_text(column.dtype) != isinstance(label, str) or (column.dtype == pl.Boolean and label not in (0, 1)):
        raise WrongType(
            f"{sample.metric}: {arg(option)} has {label!r}, which cannot occur in {column.title}, of dtype "
            f"{column.dtype}.",
            phrase("label_type", "Write the label in the column's own type, or cast the column."),
        )


def positive(sample: Sample, role: str, pos_label: Label | None) -> pl.Expr:
    """Whether each row has the positive label. Without `pos_label`, labels must be Boolean or 0 and 1."""
    is_positive = _positive(sample, role, pos_label)
    dtype = sample.columns[role].dtype
    # A refused fraction is null, and a kernel may run before its guard does.
    return is_positive.fill_null(False) if dtype.is_float() or dtype.is_decimal() else is_positive


def _positive(sample: Sample, role: str, pos_label: Label | None) -> pl.Expr:
    column = label_column(sample, role)
    if pos_label is not None:
        if role == "y_true" and isinstance(column.dtype, pl.Enum) and isinstance(pos_label, str):
            _check_level(sample, column, pos_label, column.dtype.categories.to_list())
        return equals(sample, column, pos_label)
    otherwise = phrase("many_classes", f"a rate takes {opt('average')}")
    cure = f"Name the positive class with {opt('pos_label')}; for more than two classes, {otherwise}."
    if role == "y_pred":
        cure = f"If it holds scores, pass {opt('threshold')}. If it holds labels: {cure[0].lower()}{cure[1:]}"
    if is_text(column.dtype):
        raise sample.wrong_dtype(role, "Boolean or 0/1", cure)
    if column.dtype.is_integer():
        sample.refuse(role, (column.expr != 0) & (column.expr != 1), "has labels other than 0 and 1", cure)
    return equals(sample, column, True)


def _check_level(sample: Sample, column: Column, label: str, levels: list[str]) -> None:
    if len(levels) > 1 and label not in levels:
        raise WrongValue(
            f"{sample.metric}: {arg('pos_label')} {label!r} is not a level of {column.title}.", nearest(label, levels)
        )


def alike(sample: Sample, labels: Sequence[Label] | None = None, roles: Sequence[str] = _PAIR) -> list[Column]:
    """Label columns in one dtype, which also holds the declared `labels`."""
    pair = [label_column(sample, role) for role in roles]
    typed = [column for column in pair if column.dtype != pl.Null]
    dtypes = [column.dtype for column in typed]
    if len({is_text(dtype) for dtype in dtypes}) > 1:
        raise WrongType(
            f"{sample.metric}: {pair[0].title} is {sample.columns['y_true'].dtype} but {pair[1].title} is "
            f"{sample.columns['y_pred'].dtype}, so no label can match.",
            f"Cast one to the other's type or, for scores, pass {opt('threshold')} and {opt('pos_label')}.",
        )
    for column in typed:
        for label in labels or ():
            if column.dtype != pl.Boolean or all(dtype == pl.Boolean for dtype in dtypes):
                _check_fits(sample, column, label, "labels")
    common: pl.DataType
    if dtypes and all(dtype == dtypes[0] for dtype in dtypes) and _holds(dtypes[0], labels):
        common = dtypes[0]
    elif any(map(is_text, dtypes)) or (labels and isinstance(labels[0], str)):
        common = pl.String()
    else:
        wide = any(d in (pl.UInt64, pl.Int128, pl.UInt128) for d in dtypes) or not _holds(pl.Int64(), labels)
        common = pl.Int128() if wide else pl.Int64()
    return [Column(column.expr.cast(common), common, column.title) for column in pair]


def _holds(dtype: pl.DataType, labels: Sequence[Label] | None) -> bool:
    if isinstance(dtype, pl.Categorical):
        return False
    return labels is None or not pl.Series(labels, strict=False).cast(dtype, strict=False).has_nulls()


def label_series(labels: Sequence[Label], dtype: pl.DataType) -> pl.Series:
    return pl.Series("label", labels, strict=False).cast(dtype)


def refuse_unlisted(
    sample: Sample,
    labels: Sequence[Label],
    option: str = "labels",
    roles: Sequence[str] = _PAIR,
    *,
    implied: str = "",
) -> None:
    """Rows of a class that is not listed are never dropped in silence. `implied` is the cure for guessed labels."""
    for role, column in zip(roles, alike(sample, labels, roles), strict=True):
        known = column.expr.is_in(label_series(labels, column.dtype).implode())
        cause, cure = (
            f"has a label that {opt(option)} does not list",
            f"Add it to {opt(option)}, or {phrase('filter', 'filter those rows out')}.",
        )
        if implied:
            cause = f"has a label other than {list(labels)[:12]!r}, which the scores were taken to be for"
            cure = implied
        sample.refuse(role, ~known, cause, cure)
