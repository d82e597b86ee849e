"""Confusion counts, for two classes or for any number, as formulas see them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from plmetrics.core.callback import Tabulated, as_lists, weights
from plmetrics.core.labels import Label, label_series
from plmetrics.core.limits import require_room
from plmetrics.core.plan import bound
from plmetrics.core.terms import Inputs
from plmetrics.kernels.classes import class_counts
from plmetrics.kernels.groups import Array, Groups

CELLS = {"tp": (True, True), "fp": (False, True), "fn": (True, False), "tn": (False, False)}
"""Each count's actual and predicted class."""
_COLUMNS = 20
"""For each class of each group, working columns included."""


@dataclass(frozen=True)
class Counts:
    """One class against the rest, as Float64. Only the counts that a formula reads are gathered."""

    cell: Callable[[str], pl.Expr]

    @property
    def tp(self) -> pl.Expr:
        return self.cell("tp").cast(pl.Float64)

    @property
    def fp(self) -> pl.Expr:
        return self.cell("fp").cast(pl.Float64)

    @property
    def fn(self) -> pl.Expr:
        return self.cell("fn").cast(pl.Float64)

    @property
    def tn(self) -> pl.Expr:
        return self.cell("tn").cast(pl.Float64)

    def shares(self) -> Counts:
        """Each count as a share of all four."""
        return Counts(lambda name: self.cell(name) / (self.tp + self.fp + self.fn + self.tn))

    def mirrored(self) -> Counts:
        """The same two classes, with the negative one as the positive."""
        opposite = {"tp": "tn", "fp": "fn", "fn": "fp", "tn": "tp"}
        return Counts(lambda name: self.cell(opposite[name]))


@dataclass(frozen=True, eq=False)
class ClassCounts(Tabulated):
    """A list of each class's `label`, `tp`, `fp`, `fn` and `tn`.

    It holds the declared `labels` in their order or, with none, the group's own in ascending order.
    """

    actual: pl.Expr
    predicted: pl.Expr
    dtype: pl.DataType
    labels: tuple[Label, ...] | None = None

    def columns(self) -> dict[str, pl.Expr]:
        return {"actual": self.actual, "predicted": self.predicted}

    @property
    def result(self) -> pl.DataType:
        return pl.List(pl.Struct({"label": self.dtype, **dict.fromkeys(CELLS, pl.Float64)}))

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        levels, codes = self.coded(groups, [columns["actual"], columns["predicted"]])
        declared = len(self.labels or ())
        found = class_counts(groups, codes[0], codes[1], weights(columns), classes=len(levels) + 1, declared=declared)
        return self.listed(levels, *found)

    def coded(self, groups: Groups, pair: list[pl.Series]) -> tuple[pl.Series, list[Array]]:
        """The classes, and each label's position among them. One that is not declared comes after them all."""
        if self.labels is None:
            levels = pl.concat([column.unique() for column in pair]).unique().sort()
        else:
            levels = label_series(self.labels, self.dtype)
            sizes = {"groups": len(groups), "labels": len(levels)}
            require_room("class counts", sizes, "Use fewer groups or labels", columns=_COLUMNS, given=groups.rows)
        positions, other = pl.int_range(len(levels), eager=True), len(levels)
        return levels, [
            column.replace_strict(levels, positions, default=other, return_dtype=pl.Int64).to_numpy() for column in pair
        ]

    def listed(self, levels: pl.Series, listed: Groups, codes: Array, counts: Mapping[str, Array]) -> pl.Series:
        label = levels.gather(codes)
        # Arrow has no 128-bit integers and forgets an Enum's levels, so those cross as text.
        portable = label.cast(pl.String) if isinstance(self.dtype, pl.Enum | pl.Int128 | pl.UInt128) else label
        return as_lists(listed, {"label": portable, **counts}).cast(self.result)

    def support(self, inputs: Inputs, class_sizes: Callable[[pl.Series], Array]) -> float:
        # An average over classes is as noisy as if each class had their harmonic mean size.
        sizes = class_sizes(inputs["actual"])
        return float(len(sizes) ** 2 / (1 / sizes).sum())


EACH_CLASS = Counts(bound)
"""The counts of a `ClassCounts` list, inside `list.eval` or `list.agg`."""
