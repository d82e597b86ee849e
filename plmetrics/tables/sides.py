"""The two sides of a comparison: a frame's columns, and the reference rows that each of its groups meets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, col, naming, opt
from plmetrics.core.groups import By, Grouped
from plmetrics.core.plan import collect
from plmetrics.core.sources import as_frame
from plmetrics.core.time import slice_start
from plmetrics.drift import segment_keys
from plmetrics.drift.binning import Binning, BinOptions
from plmetrics.drift.bins import Profile
from plmetrics.drift.counting import Weights
from plmetrics.drift.fitting import find_segments, fit_all, number_segments
from plmetrics.drift.scales import Scale, clashes, column_scale, common_scale, has_value, untyped


class Side:
    """The columns and weights of one side of a comparison."""

    def __init__(self, data: Grouped, columns: By, weight: IntoColumn | None) -> None:
        self.data = data
        with naming(data.table):
            self.sources = dict(listed := data.expand("columns", columns))
            if not listed:
                raise WrongValue("columns is empty.", "Name at least one column.")
            if len(self.sources) < len(listed):
                twice = next(name for i, (name, _) in enumerate(listed) if name in dict(listed[:i]))
                raise WrongValue(f"columns lists {twice!r} twice.", "Drop one, or give it another name with alias.")
        self.columns = {name: data.column("the", source) for name, source in self.sources.items()}
        self.weights = Weights(data.table, None if weight is None else data.column("weight", weight))
        with naming(data.table):
            self.scales = {name: column_scale(column) for name, column in self.columns.items()}

    def face(self, name: str, scale: Scale) -> None:
        """Let a column with no values give up a type that clashes with `scale`. Only a clash reads any rows."""
        column = self.columns[name]
        if clashes(self.scales[name], scale):
            first = self.data.frame.select(found=has_value(column)).filter("found").head(1)
            if collect(first).is_empty():
                self.columns[name], self.scales[name] = untyped(column), "null"

    def key_dtypes(self, keys: list[str]) -> dict[str, pl.DataType]:
        schema = self.data.frame.collect_schema()
        return {key: schema[key] for key in keys}

    def check_keys(self, keys: list[str], theirs: Sequence[pl.DataType]) -> None:
        for (key, dtype), other in zip(self.key_dtypes(keys).items(), theirs, strict=True):
            segment_keys.check_match(self.data.names[key], other, dtype)


@dataclass(frozen=True, eq=False)
class Source:
    """Reference rows that are yet to be read. Its keys `own` meet the current frame's `keys`."""

    side: Side
    rows: pl.LazyFrame
    own: list[str]
    keys: list[str]
    period: str | None = None
    in_memory: bool = False

    def meet(self, current: Side, given: BinOptions) -> dict[str, Binning]:
        """How each column is binned, once the two sides' columns and keys are known to fit each other."""
        scales = {}
        for name in current.columns:
            self.side.face(name, current.scales[name])
            current.face(name, self.side.scales[name])
            scales[name] = common_scale(name, current.columns[name], self.side.scales[name])
        binnings = given.settle(scales)
        current.check_keys(self.keys, list(self.side.key_dtypes(self.own).values())[: len(self.keys)])
        return binnings

    def segments(self) -> pl.DataFrame:
        found = find_segments(self.rows, self.own, self.side.weights)
        if self.period is not None:
            *by, time = self.own
            found = found.drop_nulls(time)
            if self.period == "first":
                found = found.unique(by, keep="first", maintain_order=True) if by else found.head(1)
        return number_segments(found)

    def served(self, segments: pl.DataFrame) -> pl.DataFrame:
        """The segments, under the keys of the groups that they are the reference for."""
        if self.period is None:
            return segments
        time = self.own[-1]
        if self.period == "first":
            return segments.drop(time)
        slices = collect(self.rows.select(time).drop_nulls().unique().sort(time))
        before = pl.col(time).shift()
        if every := self.side.data.every:
            # The slice that holds the last instant before this one, however long a month or a day is.
            dtype = slices.schema[time]
            before = slice_start(Column((pl.col(time).to_physical() - 1).cast(dtype), dtype, "time"), every)
        following = slices.select(before.alias(time), following=time)
        return segments.join(following, on=time).with_columns(pl.col("following").alias(time)).drop("following")

    def profiles(self, segments: pl.DataFrame, binnings: Mapping[str, Binning]) -> dict[str, Profile]:
        columns = {name: (self.side.columns[name], binning) for name, binning in binnings.items()}
        return fit_all(self.rows, segments, columns, self.side.weights, in_memory=self.in_memory)


def source_of(side: Side, against: Any, weight: IntoColumn | None, *, in_memory: bool = False) -> Source:
    data = side.data
    if isinstance(against, str):
        if against not in ("first", "previous"):
            raise WrongValue(
                f"{data.table}: {opt('reference', against)} is not 'first' or 'previous'.",
                "For a file, pass pm.Reference.load(path) or pl.scan_parquet(path), and for a Boolean column, "
                "pl.col(name).",
            )
        if data.time is None:
            raise WrongValue(f"{data.table}: {opt('reference', against)} needs {opt('time')}, the column to slice.")
        keys = data.segments if against == "first" else data.keys
        return Source(side, data.frame, data.keys, keys, against, in_memory)
    if isinstance(against, pl.Expr):
        period = data.column("reference", against)
        if period.dtype != pl.Boolean:
            raise WrongType(
                f"{data.table}: {period.title} must be Boolean, but is {period.dtype}.",
                "Pass a condition that picks the reference rows, such as pl.col('ts') < launch.",
            )
        return Source(side, data.frame.filter(period.expr), data.segments, data.segments, in_memory=in_memory)
    return _other_frame(side, against, weight)


def _other_frame(side: Side, against: Any, weight: IntoColumn | None) -> Source:
    data = side.data
    try:
        frame = as_frame(against).lazy()
    except TypeError:
        raise WrongType(
            f"{data.table}: reference must be a pm.Reference, a frame, a condition on this frame, 'first' or "
            f"'previous', not {type(against).__name__}."
        ) from None
    known = frame.collect_schema()

    def there(name: str, source: object) -> IntoColumn | None:
        """The source if the frame has what it reads, or else the frame's own column of that name."""
        if isinstance(source, pl.Expr) and all(root in known for root in source.meta.root_names()):
            return source
        return name if name in known else None

    shared = {
        key: found for key, pair in zip(data.segments, data.by, strict=True) if (found := there(*pair)) is not None
    }
    columns = [source if (found := there(name, source)) is None else found for name, source in side.sources.items()]
    needs = [weight] if isinstance(weight, str) else weight.meta.root_names() if isinstance(weight, pl.Expr) else []
    if absent := [name for name in needs if name not in known]:
        raise WrongValue(
            f"{data.table}: the reference frame has no weight column {col(absent[0])}.",
            "Add it, or for an unweighted reference pass reference=frame.eval.reference(columns).",
        )
    other = Side(Grouped(f"{data.table}, in the reference frame", frame, list(shared.values())), columns, weight)
    return Source(other, other.data.frame, other.data.keys, list(shared), in_memory=isinstance(against, pl.DataFrame))
