"""How well two partitions of the rows agree, whatever each calls its parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.callback import Tabulated, as_lists, weights
from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import label_column
from plmetrics.core.plan import bound, ratio
from plmetrics.core.registry import SIGNED_UNIT, UNIT, Call, Family, IntervalOptions, declared
from plmetrics.core.sample import Sample
from plmetrics.kernels.classes import cross_tabulate
from plmetrics.kernels.groups import Groups


@dataclass(frozen=True, eq=False)
class Contingency(Tabulated):
    """A list with the weight of each `cell` that has any, and the totals of its `row` and `column`."""

    first: pl.Expr
    second: pl.Expr

    @property
    def result(self) -> pl.DataType:
        return pl.List(pl.Struct(dict.fromkeys(("cell", "row", "column"), pl.Float64)))

    def columns(self) -> dict[str, pl.Expr]:
        return {"first": self.first, "second": self.second}

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        first, second = (columns[side].rank("dense").fill_null(0).to_numpy() for side in ("first", "second"))
        return as_lists(*cross_tabulate(groups, first, second, weights(columns)))


class Cells:
    """For each cell of the contingency table, its share of all rows, and its row's and column's."""

    def __init__(self) -> None:
        self.count, self.total = bound("cell"), bound("cell").sum()
        self.cell, self.row, self.column = (bound(name) / self.total for name in ("cell", "row", "column"))

    def mean(self, value: pl.Expr) -> pl.Expr:
        return (self.cell * value).sum()


def _clustering(
    formula: Callable[[Cells], pl.Expr],
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """Parameters
    ----------
    y_true, y_pred
        Each row's class and cluster, or its clusters in two clusterings. Their labels need not match.
    """

    def value(sample: Sample) -> pl.Expr:
        classes, clusters = (label_column(sample, role).expr for role in ("y_true", "y_pred"))
        cells = Contingency(sample.rows, classes, classes.is_null() if sample.trivial else clusters, name="contingency")
        return sample.read(cells).list.agg(formula(Cells()))

    return Call({"y_true": y_true, "y_pred": y_pred, "weight": weight, "where": where}, value)


clustering = Family("clustering", _clustering)


@clustering("higher", SIGNED_UNIT)
def adjusted_rand(c: Cells) -> pl.Expr:
    """Agreement on which pairs of rows belong together, less what chance would give. 1 is a perfect match.

    Weights are read as frequencies, so it is null where they are too small to make pairs. It is also
    null if both sides have one cluster, or both a cluster for each row.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "cluster": [7, 7, 3, 3]})
    >>> df.select(pm.adjusted_rand("y", "cluster")).item()
    1.0
    """
    both, neither = c.mean((c.count - 1) / c.total), c.mean(1 - c.row - (c.column - c.cell))
    first, second = c.mean(c.row - c.cell), c.mean(c.column - c.cell)
    chance = (both + first) * (first + neither) + (both + second) * (second + neither)
    return pl.when(both >= 0).then(ratio(2 * (both * neither - first * second), chance)).clip(-1.0, 1.0)


def _shared_information(c: Cells, beta: float) -> pl.Expr:
    """Mutual information over a weighted mean of the two entropies."""
    mutual = c.mean((c.cell / c.row / c.column).log())
    return ratio((1 + beta) * mutual, -c.mean(c.row.log() + beta * c.column.log())).clip(0.0, 1.0)


@declared(known_as=("nmi",))
@clustering("higher", UNIT)
def normalized_mutual_info(c: Cells) -> pl.Expr:
    """Mutual information over the arithmetic mean of the two entropies. Null if both sides have one cluster.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "cluster": [7, 3, 7, 3]})
    >>> df.select(pm.normalized_mutual_info("y", "cluster")).item()
    0.0
    """
    return _shared_information(c, 1.0)


@clustering("higher", UNIT, checks={"beta": partial(options.finite, low=1e-6, high=1e6)})
def v_measure(c: Cells, *, beta: float = 1.0) -> pl.Expr:
    """The harmonic mean of homogeneity and completeness, the latter weighing `beta` times as much.

    With `beta=1` it equals `normalized_mutual_info`. Null if both sides have one cluster.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "cluster": [1, 1, 2, 3]})
    >>> round(df.select(pm.v_measure("y", "cluster")).item(), 6)
    0.8
    """
    return _shared_information(c, float(beta))
