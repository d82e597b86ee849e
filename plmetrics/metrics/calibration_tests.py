"""Tests of whether probabilities are right. They read weights as frequencies."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from plmetrics.core import options
from plmetrics.core.callback import Computed, as_lists, numerically, weights
from plmetrics.core.plan import bound, record, undefined_as_null
from plmetrics.core.registry import ANY, NON_NEGATIVE, UNIT, declared
from plmetrics.kernels.binning import quantile_sums
from plmetrics.kernels.groups import Array, Groups
from plmetrics.metrics.base.unit_bins import Strategy
from plmetrics.metrics.calibration import BIN_CHECKS, uniform_members
from plmetrics.metrics.probability import Forecast, probability


@dataclass(frozen=True, eq=False)
class QuantileSums(Computed):
    """A list with the weighted sums of `values` in each filled quantile bin of `score`."""

    bins: int
    score: pl.Expr
    values: Mapping[str, pl.Expr]

    @property
    def result(self) -> pl.DataType:
        return pl.List(pl.Struct(dict.fromkeys(self.values, pl.Float64)))

    def columns(self) -> dict[str, pl.Expr]:
        return {"score": self.score, **self.values}

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        score, *values = (columns[name].to_numpy() for name in self.columns())
        lists, sums = quantile_sums(groups, weights(columns), score, values, self.bins)
        return as_lists(lists, dict(zip(self.values, sums, strict=True)))


def chi_square_tail(statistic: pl.Expr, df: pl.Expr) -> pl.Expr:
    def tail(given: dict[str, Array]) -> list[Array]:
        from scipy import special

        return [special.chdtrc(given["df"], given["statistic"])]

    return numerically(tail, {"statistic": statistic, "df": pl.when(df > 0).then(df)}, ["p"]).struct.field("p")


def misfit(gap: pl.Expr, hits: pl.Expr, misses: pl.Expr) -> pl.Expr:
    """A bin's part of the chi-square, from its expected hits and misses. Null if it was certain, and came true."""
    return undefined_as_null(gap / hits * (gap / misses) * (hits + misses))


def _misfits(f: Forecast, bins: int, strategy: Strategy) -> pl.Expr:
    """A list with the `misfit` of each bin that tests anything."""
    p = f.confidence
    values = {"gap": f.came_true.cast(pl.Float64) - p, "hits": p, "misses": 1 - p}
    if strategy == "quantile":
        sums = f.sample.read(QuantileSums(f.sample.rows, bins, p, values, name="bins"))
    else:
        sums = pl.concat_list(
            record({name: f.sample.sum(f"{name} {i}", value, among=member) for name, value in values.items()})
            for i, member in enumerate(uniform_members(f, bins))
        )
    return sums.list.eval(misfit(*map(bound, values))).list.drop_nulls()


def _z(f: Forecast) -> pl.Expr:
    p = f.confidence
    excess = f.sample.sum("excess", (f.came_true.cast(pl.Float64) - p) * (1 - 2 * p))
    return undefined_as_null(excess / f.sample.sum("variance", (1 - 2 * p) ** 2 * p * (1 - p)).sqrt())


@declared(grows="evidence")
@probability("zero", ANY)
def spiegelhalter_z(f: Forecast) -> pl.Expr:
    """Spiegelhalter's statistic: Σ (y − p)(1 − 2p) / √Σ (1 − 2p)² p (1 − p), standard normal if p is right.

    Above 0, the Brier score is worse than the probabilities themselves promise. Weights are frequencies.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "s": [0.2, 0.2, 0.2, 0.2]})
    >>> round(df.select(pm.spiegelhalter_z("y", "s")).item(), 4)
    1.5
    """
    return _z(f)


@declared(grows="evidence", interval="bootstrap")
@probability("higher", UNIT)
def spiegelhalter_p(f: Forecast) -> pl.Expr:
    """The two-sided p-value of `spiegelhalter_z`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "s": [0.2, 0.2, 0.2, 0.2]})
    >>> round(df.select(pm.spiegelhalter_p("y", "s")).item(), 4)
    0.1336
    """
    return chi_square_tail(_z(f) ** 2, pl.lit(1))


@declared(grows="evidence", interval="bootstrap")
@probability("lower", NON_NEGATIVE, checks=BIN_CHECKS)
def hosmer_lemeshow(f: Forecast, *, bins: int = 10, strategy: Strategy = "quantile") -> pl.Expr:
    """Hosmer and Lemeshow's statistic: Σ over bins of (observed − expected)² / (expected × (1 − mean probability)).

    The bins are those of `calibration_error`, but by default deciles. Weights are frequencies.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.2, 0.2, 0.5, 0.5]})
    >>> round(df.select(pm.hosmer_lemeshow("y", "s")).item(), 4)
    3.125
    """
    parts = _misfits(f, bins, strategy)
    return pl.when(parts.list.len() > 0).then(parts.list.sum())


@declared(grows="evidence", interval="bootstrap")
@probability("higher", UNIT, checks={**BIN_CHECKS, "fitted": options.switch})
def hosmer_lemeshow_p(f: Forecast, *, bins: int = 10, strategy: Strategy = "quantile", fitted: bool = False) -> pl.Expr:
    """The p-value of `hosmer_lemeshow`, with one degree of freedom for each bin that has rows.

    That is for a model that was not fitted on these rows. `fitted=True` takes off two, for one that was.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.2, 0.2, 0.5, 0.5]})
    >>> round(df.select(pm.hosmer_lemeshow_p("y", "s")).item(), 4)
    0.2096
    """
    parts = _misfits(f, bins, strategy)
    return chi_square_tail(parts.list.sum(), parts.list.len().cast(pl.Int64) - 2 * fitted)
