"""The cross-tabulation of two labellings that need not use the same labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from plmetrics.core.callback import Computed, as_lists, weights
from plmetrics.core.terms import Rows, Sum
from plmetrics.kernels.classes import cross_tabulate
from plmetrics.kernels.groups import Groups


@dataclass(frozen=True, eq=False)
class Contingency(Computed):
    """A list with the weight of each `cell` that has any, and the totals of its `row` and `column`."""

    first: pl.Expr
    second: pl.Expr

    @property
    def keys(self) -> Sequence[pl.Expr]:
        return self.first, self.second

    def partial(self) -> pl.Expr:
        return Sum(self.rows).aggregate()

    def merge(self, pieces: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
        return Contingency(Rows(pieces > 0, pieces.cast(pl.Float64)), *keys).aggregate()

    @property
    def result(self) -> pl.DataType:
        return pl.List(pl.Struct(dict.fromkeys(("cell", "row", "column"), pl.Float64)))

    def columns(self) -> dict[str, pl.Expr]:
        return {"first": self.first, "second": self.second}

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        first, second = (columns[side].rank("dense").fill_null(0).to_numpy() for side in ("first", "second"))
        return as_lists(*cross_tabulate(groups, first, second, weights(columns)))
