"""Whether probabilities mean what they say."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import polars as pl

from plmetrics.core import options
from plmetrics.core.callback import Ordered
from plmetrics.core.plan import ratio
from plmetrics.core.registry import UNIT, Check, declared
from plmetrics.kernels.binning import quantile_gap
from plmetrics.kernels.groups import Array, Groups
from plmetrics.metrics.base.unit_bins import Strategy, check_strategy, stored_bits, unit_edges
from plmetrics.metrics.probability import Forecast, probability

# Each equal-width bin is a term of its own, and a plan with 1,000 of them takes seconds on any data.
MAX_BINS = 100
BIN_CHECKS: dict[str, Check] = {"bins": partial(options.whole, low=1, high=MAX_BINS), "strategy": check_strategy}


@dataclass(frozen=True)
class _QuantileGap:
    """Unlike a `partial`, this equals another with the same bins, so the ledger gathers it once."""

    bins: int

    def __call__(self, groups: Groups, weight: Array | None, confidence: Array, gap: Array) -> Array:
        return quantile_gap(groups, weight, confidence, gap, bins=self.bins)


def uniform_members(f: Forecast, bins: int) -> list[pl.Expr]:
    """For each equal-width bin, whether a row is in it."""
    scores = [column.dtype for role, column in f.sample.columns.items() if role not in ("y_true", "weight")]
    edges = [-math.inf, *unit_edges(bins, stored_bits(*scores))[1:].tolist()]
    return [f.confidence.is_between(low, high, closed="right") for low, high in pairwise(edges)]


@declared(interval="bootstrap")
@probability("lower", UNIT, checks=BIN_CHECKS)
def calibration_error(f: Forecast, *, bins: int = 10, strategy: Strategy = "uniform") -> pl.Expr:
    """The expected calibration error: Σ over bins of the bin's share × |observed rate − mean probability|.

    There are at most 100 `bins`. With `strategy="uniform"` they are right-closed, with edges k / bins.
    With `"quantile"` they hold equal weight as far as ties allow, and each group's rows are held in memory.
    `eval.calibration` shows the bins.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 1, 0], "s": [0.25, 0.25, 0.5, 0.5]})
    >>> df.select(pm.calibration_error("y", "s")).item()
    0.125
    """
    sample, p = f.sample, f.confidence
    gap = f.came_true.cast(pl.Float64) - p
    if strategy == "quantile":
        error = sample.read(Ordered(sample.rows, _QuantileGap(bins), (p, gap), name="gap"))
    else:
        net = [sample.sum(f"gap {i}", gap, among=member) for i, member in enumerate(uniform_members(f, bins))]
        error = ratio(pl.sum_horizontal(part.abs() for part in net), sample.total)
    return error.clip(upper_bound=1.0)
