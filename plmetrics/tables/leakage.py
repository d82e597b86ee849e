"""Held-out rows that the model may already have seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column, IntoColumn, named, require
from plmetrics.core.errors import WrongType, WrongValue, col, naming, opt
from plmetrics.core.groups import By, Grouped
from plmetrics.core.labels import is_text
from plmetrics.core.plan import collect, raise_if
from plmetrics.core.sources import as_frame
from plmetrics.splits.inputs import PART, PART_NAMES, part, present, together, windows_of

_PART, _ORDER, _ROW = pl.col("part"), pl.col("order"), pl.col("row")


def leakage(data: Grouped, split: Any, *, id: By, time: IntoColumn | None, columns: By, examples: int) -> pl.LazyFrame:
    frame = data.frame
    with naming("leakage"):
        examples = options.whole("examples", examples, 0, 2**31)
        if isinstance(split, list | tuple | pl.Series) or split is None:
            raise WrongType("split must be one column name or expression, or the test frame.")
        if not isinstance(split, str | pl.Expr):
            test = as_frame(split).lazy()
            for side, rows in (("training", frame), ("test", test)):
                for role, given in (("id", id), ("time", time), ("columns", columns)):
                    for _, name in Grouped("leakage", rows).expand(role, given):
                        if isinstance(name, str):
                            require(f"the {side} frame's {role}", name, rows.collect_schema())
            frame, split = _stacked(frame, test)
    data = Grouped("leakage", frame)
    label = data.column("split", split)
    with naming("leakage"):
        if label.dtype == pl.Boolean:
            raise WrongType(
                f"{label.title} is Boolean, which does not say which side is for training.",
                "Name the parts, as in pl.when(condition).then(pl.lit('test')).otherwise(pl.lit('train')).",
            )
        ids, compared = data.expand("id", id), data.expand("columns", columns)
        if columns is None:
            own = [name for name, source in [*ids, *data.expand("split", split)] if isinstance(source, str)]
            compared = [(name, name) for name in data.schema if name not in own]
    keys = [data.column("id", source) for _, source in ids]
    features = [data.column("columns", source).expr for _, source in compared]
    times = [] if time is None else [data.column("time", time)]
    if times and not (times[0].dtype.is_numeric() or isinstance(times[0].dtype, pl.Date | pl.Datetime)):
        raise WrongType(
            f"leakage: {times[0].title} must be dates or numbers, but is {times[0].dtype}.",
            "Convert it first, for example with str.to_datetime().",
        )

    checks: dict[str, pl.Expr] = {}
    if keys:
        several = pl.struct(key.expr.alias(name) for key, (name, _) in zip(keys, ids, strict=True))
        checks["shared_id"] = together(keys) if len(keys) == 1 else several
    if features:
        checks["duplicate_row"] = pl.struct(value.alias(f"field_{i}") for i, value in enumerate(features))
    if times:
        checks["before_training_end"] = times[0].expr
    if not checks:
        raise WrongValue("leakage: there is nothing to check.", f"Pass {opt('id')}, {opt('time')} or {opt('columns')}.")

    source = data.frame.filter(present("leakage", [*keys, *times]))
    source, label = source.select(split=label.expr, **checks), replace(label, expr=pl.col("split"))

    def report(rows: pl.LazyFrame, parts: Column) -> pl.LazyFrame:
        rows = rows.select(*checks, row=pl.int_range(pl.len()), part=parts.expr, order=_order(parts))
        return _report(rows.filter(_sound(parts)), list(checks), examples)

    if not (windows := windows_of(label)):
        return report(source, label)

    def of_window(rows: pl.LazyFrame, name: str) -> pl.LazyFrame:
        return report(rows, Column(windows[name], PART, label.title)).with_columns(part=pl.lit(name))

    def one_by_one() -> pl.DataFrame:
        """In one plan, each window would compute all the others, and hold its own copy of the rows."""
        rows = collect(source).lazy()
        return pl.concat(collect(of_window(rows, name)) for name in windows)

    return pl.defer(one_by_one, schema=of_window(source, next(iter(windows))).collect_schema())


def _stacked(train: pl.LazyFrame, test: pl.LazyFrame) -> tuple[pl.LazyFrame, str]:
    """Both frames in one, with the test rows first so that they keep their numbers."""
    mine, theirs = train.collect_schema(), test.collect_schema()
    shared = [name for name in mine if name in theirs]
    if not shared:
        raise WrongValue("the two frames have no column in common.", "Give their columns the same names.")
    for name in shared:
        if mine[name] != theirs[name] and not (mine[name].is_numeric() and theirs[name].is_numeric()):
            raise WrongType(f"column {col(name)} is {mine[name]} in training but {theirs[name]} in test.", "Cast one.")
    split = "__part"
    while split in shared:
        split += "_"
    # Widening a Float32 would hide that it is a copy of a Float64.
    narrow = [name for name in shared if {mine[name], theirs[name]} == {pl.Float32(), pl.Float64()}]
    sides = [
        rows.select(named(name).cast(pl.Float32) if name in narrow else named(name) for name in shared).with_columns(
            part(name).alias(split)
        )
        for name, rows in (("test", test), ("train", train))
    ]
    return pl.concat(sides, how="vertical_relaxed"), split


def _order(split: Column) -> pl.Expr:
    """0 for train, 1 for validation, 2 for test, and null for a fold."""
    if not is_text(split.dtype):
        return pl.lit(None, pl.Int8)
    return split.expr.cast(pl.String).str.to_lowercase().cast(PART, strict=False).to_physical().cast(pl.Int8)


def _sound(split: Column) -> pl.Expr:
    """The rows in a part. A split with one side only would pass every check, so it is refused."""
    used, about = _PART.is_not_null(), f"leakage: {split.title}"
    is_holdout = _ORDER.is_not_null().any()
    unknown = is_holdout & (used & _ORDER.is_null()).any()
    one_side = (_PART.drop_nulls().n_unique() < 2) | (is_holdout & (_ORDER.min() > 0))
    return (
        used
        & raise_if(unknown, f"{about} mixes parts with other values.", f"Call the parts {', '.join(PART_NAMES)}.")
        & raise_if(one_side & ~unknown, f"{about} lacks training rows or held-out rows.", "Pass rows of both.")
    )


def _leaked(check: str) -> pl.Expr:
    value, is_fold = pl.col(check), _ORDER.is_null()
    if check != "before_training_end":
        in_two_folds = pl.col("fold").min().over(check) != pl.col("fold").max().over(check)
        return pl.when(is_fold).then(in_two_folds).otherwise(_ORDER.min().over(check) < _ORDER)
    # A fold trains on all others, whose last time is the last of all unless the fold holds that itself.
    is_last = pl.col("fold") == pl.col("fold").get(value.arg_max())
    others_end = pl.when(is_last).then(value.filter(~is_last).max()).otherwise(value.max())
    return value <= pl.when(is_fold).then(others_end).otherwise(value.filter(_ORDER == 0).max())


def _report(rows: pl.LazyFrame, checks: Sequence[str], examples: int) -> pl.LazyFrame:
    flags = {f"leaked_{check}": _leaked(check) for check in checks}
    held = rows.with_columns(fold=_ROW.min().over("part")).with_columns(**flags).filter(_ORDER.ne_missing(0))
    tables = []
    for check in checks:
        leaked = pl.col(f"leaked_{check}")
        found = {"n": pl.len().cast(pl.Int64), "n_leaked": leaked.sum().cast(pl.Int64), "share": leaked.mean()}
        found["example_rows"] = _ROW.filter(leaked).head(examples)
        if "shared_id" in checks:
            found["example_ids"] = pl.col("shared_id").filter(leaked).unique(maintain_order=True).head(examples)
        tables.append(held.group_by("order", "part").agg(check=pl.lit(check), **found))
    return pl.concat(tables).sort("order", "part", maintain_order=True).drop("order")
