"""What all splits share: the names of the parts, and inputs that may not be missing."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl

from plmetrics.core.columns import Column, IntoColumn, named, title
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.plan import raise_if, with_dtypes

Columns: TypeAlias = IntoColumn | Sequence[IntoColumn]

PART_NAMES = ("train", "validation", "test")
PART = pl.Enum(PART_NAMES)


def part(name: str) -> pl.Expr:
    return pl.lit(name, PART)


def windows_of(split: Column) -> dict[str, pl.Expr]:
    """The parts of each window of an `out_of_time` with several cuts. Empty for any other split."""
    if isinstance(split.dtype, pl.Struct) and all(field.dtype == PART for field in split.dtype.fields):
        return {field.name: split.expr.struct.field(field.name) for field in split.dtype.fields}
    return {}


def typed(name: str, build: Callable[..., pl.Expr], **roles: Columns | None) -> pl.Expr:
    """`build`, called with a list of columns for each role once the plan knows their dtypes."""
    given: list[tuple[str, IntoColumn]] = []
    for role, columns in roles.items():
        if columns is None:
            continue
        several = list(columns) if isinstance(columns, list | tuple) else [columns]
        if not several:
            raise WrongValue(f"{name}: {arg(role)} is empty.", "List at least one column, or leave it out.")
        for column in several:
            if not isinstance(column, str | pl.Expr):
                raise WrongType(
                    f"{name}: {arg(role)} takes a column name, an expression or a list of them, not "
                    f"{type(column).__name__}.",
                    f"Options are keywords, as in kfold('id', k=5) or holdout('id', {opt('test', 0.2)}).",
                )
            if isinstance(column, pl.Expr) and column.meta.has_multiple_outputs():
                raise WrongType(f"{name}: {arg(role)} has an expression with several outputs.", "List them one by one.")
            given.append((role, column))

    def resolve(inputs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        columns: dict[str, list[Column]] = {role: [] for role in roles}
        for (role, source), pair in zip(given, inputs, strict=True):
            columns[role].append(Column(*pair, title(role, source)))
        with naming(name):
            return build(**columns)

    inputs = [named(column) if isinstance(column, str) else column for _, column in given]
    return (with_dtypes(inputs, resolve) if inputs else resolve([])).alias(name)


def present(name: str, columns: Sequence[Column]) -> pl.Expr:
    """True for each row, and an error if one has a null or NaN. It reads no other row, so it streams."""
    checks = [pl.lit(True)]
    for column in columns:
        cure = "Filter those rows out, or fill them in."
        checks.append(raise_if(column.expr.is_null(), f"{name}: {column.title} has a null.", cure))
        if column.dtype.is_float():
            checks.append(raise_if(column.expr.is_nan(), f"{name}: {column.title} has NaN.", cure))
    return pl.all_horizontal(checks)


def warn_of(text: pl.Expr) -> pl.Expr:
    """True, and a warning with this one text when the plan runs, unless it is null. The result has to be used."""
    return text.map_batches(_warned, pl.Boolean, is_elementwise=True)


def _warned(texts: pl.Series) -> pl.Series:
    for text in texts.drop_nulls().unique():
        warnings.warn(text, stacklevel=1)
    return texts.is_null() | True


def together(columns: Sequence[Column]) -> pl.Expr:
    """One column as it is, or several as a struct."""
    if len(columns) == 1:
        return columns[0].expr
    return pl.struct(column.expr.alias(f"field_{i}") for i, column in enumerate(columns))
