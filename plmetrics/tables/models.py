"""Several models in one table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, tab
from plmetrics.core.groups import Grouped

Models: TypeAlias = IntoColumn | Mapping[str, IntoColumn]
ClassModels: TypeAlias = IntoColumn | Sequence[IntoColumn] | Mapping[str, IntoColumn | Sequence[IntoColumn]]
Table: TypeAlias = tuple[pl.LazyFrame, list[tuple[str, pl.Expr]]]
"""A plan in key order, and the columns to take from it."""


def per_model(
    data: Grouped, table: Callable[..., Table], *, takes_classes: bool = False, **inputs: Any
) -> pl.LazyFrame:
    """The finished `table(**inputs)`. An input that is a mapping gives each model its own value."""
    for role, value in inputs.items():
        if role in ("y_score", "y_pred") and isinstance(value, list | tuple) and not takes_classes:
            raise WrongType(
                f"{data.table}: {arg(role)} must be one column name or expression, not a list. Several models are "
                f"given as {{'name': column, ...}}, and a score for each class goes to {tab('multiclass')}."
            )
    mappings = {role: value for role, value in inputs.items() if isinstance(value, Mapping)}
    if not mappings:
        return data.finish(*table(**inputs))
    models = list(next(iter(mappings.values())))
    if not models or not all(isinstance(model, str) for model in models):
        raise WrongValue(f"{data.table}: several models are given as {{'name': column, ...}}, with text names.")
    if any(set(mapping) != set(models) for mapping in mappings.values()):
        raise WrongValue(f"{data.table}: {' and '.join(mappings)} must name the same models.")
    parts, names = [], []
    for model in models:
        frame, columns = table(**{**inputs, **{role: mapping[model] for role, mapping in mappings.items()}})
        columns = [("model", pl.lit(model)), *columns]
        names = [name for name, _ in columns]
        values = {f"__value{i}": value for i, (_, value) in enumerate(columns)}
        parts.append(frame.with_columns(**values).select(*data.keys, *values))
    stacked = data.ordered(pl.concat(parts, how="vertical_relaxed"))
    return data.finish(stacked, [(name, pl.col(f"__value{i}")) for i, name in enumerate(names)])
