"""Turning what a user passes for a column into an expression, and naming it in messages."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import polars as pl

from plmetrics.core.errors import WrongType, WrongValue, arg, col
from plmetrics.core.options import nearest

IntoColumn: TypeAlias = str | pl.Expr

MISSING = frozenset(
    spelling
    for word in ("", "NA", "N/A", "#N/A", "#NA", "<NA>", "NULL", "(null)", "None", "NaN", "NaT", "\\N", *"?-–—")
    for spelling in (word, word.lower(), word.upper(), word.title())
)
"""What text files write for a missing value."""


@dataclass(frozen=True, eq=False)
class Column:
    """An input whose dtype is known. `title` is how a message refers to it."""

    expr: pl.Expr
    dtype: pl.DataType
    title: str


def named(name: str) -> pl.Expr:
    """The column with exactly this name, even if the name looks like a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col("^" + re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name) + "$")
    return pl.col(name)


def nan_as_null(name: str, schema: pl.Schema) -> pl.Expr:
    """The column of this name, with null for NaN if it holds floats."""
    return named(name).fill_nan(None) if schema[name].is_float() else named(name)


def as_expression(role: str, column: object) -> pl.Expr:
    """A name, an expression or a constant as an expression."""
    if isinstance(column, str):
        return named(column)
    if isinstance(column, pl.Expr):
        return column
    if isinstance(column, Real):
        return pl.lit(column)
    raise WrongType(
        f"{arg(role)} must be a column name or a Polars expression, not {type(column).__name__}.",
        "Put the values in a frame and pass their column's name.",
    )


def one_by_one(inputs: Mapping[str, object]) -> dict[str, object]:
    """Inputs by role, with a list of class scores as the roles `y_score[0]`, `y_score[1]` and so on."""
    flat: dict[str, object] = {}
    for role, source in inputs.items():
        if role == "y_score" and isinstance(source, list | tuple) and all(isinstance(c, str | pl.Expr) for c in source):
            flat |= {f"y_score[{k}]": column for k, column in enumerate(source)}
        else:
            flat[role] = source
    return flat


def is_vector(dtype: pl.DataType) -> bool:
    """Whether this is how Spark ML saves a vector."""
    return isinstance(dtype, pl.Struct) and list(dtype.to_schema()) == ["type", "size", "indices", "values"]


def present(column: Column) -> pl.Expr:
    """Whether a row has a value. A row of class scores needs them all."""
    expr, dtype = column.expr, column.dtype
    if is_vector(dtype):
        return present(Column(expr.struct.field("values"), pl.List(pl.Float64), column.title))
    if isinstance(dtype, pl.Struct):
        return pl.all_horizontal(expr.is_not_null(), *(expr.struct.field(f.name).is_not_null() for f in dtype.fields))
    if isinstance(dtype, pl.List):
        return ~expr.list.eval(pl.element().is_null()).list.any().fill_null(True)
    if isinstance(dtype, pl.Array):
        return ~expr.arr.eval(pl.element().is_null()).arr.any().fill_null(True)
    return expr.is_not_null()


def title(role: str, column: object) -> str:
    """How a message refers to an input. The role `y_score[2]` is one of the columns of the argument `y_score`."""
    argument, bracket, place = role.partition("[")
    given = arg(argument) + bracket + place
    if isinstance(column, str):
        return f"{given} column {col(column)}"
    roots = list(dict.fromkeys(column.meta.root_names())) if isinstance(column, pl.Expr) else []
    if not roots:
        return given
    if isinstance(column, pl.Expr) and column.meta.is_column():
        return title(role, roots[0])
    return f"{given} (computed from {', '.join(map(col, roots))})"


class UnknownColumnError(WrongValue, pl.exceptions.ColumnNotFoundError):
    """A name that the frame does not have."""


def require(role: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise UnknownColumnError(f"{arg(role)} column {col(name)} is not in the data.", nearest(name, known))
