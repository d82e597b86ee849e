"""The distances that `stability` offers beside its index: one on bins, and the others exact on the rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.drift.precision import without_twins
from plmetrics.kernels.groups import Array, Groups

# Shares that differ by less are the same share, summed in another order.
_ROUNDING = 1e-12


def jensen_shannon(share: pl.Expr, reference: pl.Expr) -> pl.Expr:
    """The root of the Jensen-Shannon divergence in bits, from a group's bins. It runs from 0 to 1."""
    tilt = (share - reference) / (share + reference)
    a, b = (pl.when(p > 0).then(p * t.log1p()).otherwise(0.0) for p, t in ((share, tilt), (reference, -tilt)))
    # Beside a far larger share the tilt rounds to -1, and a part that is really 0 to minus infinity.
    parts = a.replace(-math.inf, 0.0) + b.replace(-math.inf, 0.0)
    return (parts.sum() / math.log(4)).clip(0, 1).sqrt()


class Distribution(NamedTuple):
    """One side's distinct `values` in order, each with its share, and its part of the variance of a mean."""

    values: Array
    shares: Array
    squares: Array
    n: int

    @classmethod
    def of(cls, values: Array, weight: Array | None, *, frequency: bool) -> Distribution:
        if weight is None or not len(values):
            distinct, counts = np.unique(values, return_counts=True)
            return cls(distinct, counts / len(values), counts / len(values) / len(values), len(values))
        distinct, place = np.unique(values, return_inverse=True)
        share = weight / weight.sum()
        squares = share / weight.sum() if frequency else share * share
        return cls(distinct, np.bincount(place, share), np.bincount(place, squares), len(values))


class Distance(NamedTuple):
    """Noise adds at most `bias` on average, and has tails no heavier than a normal's of this `scale`.

    `relative` is the standard error of the logarithm of what the value was divided by.
    """

    value: float
    bias: float
    scale: float
    unit: float = 1.0
    relative: float = 0.0

    @property
    def normed(self) -> float:
        return self._in_units(self.value)

    def _in_units(self, value: float) -> float:
        return value / self.unit if self.unit else math.inf if value > 0 else 0.0

    def bounds(self, tail: float) -> tuple[float, float]:
        """Each fails with a chance of at most `tail`. By the triangle inequality they hold at any true distance."""
        z = math.sqrt(2 * math.log(2 / tail))
        reach, factor = self.bias + z * self.scale, math.exp(z * self.relative)
        return self._in_units(max(self.value - reach, 0.0)) / factor, self._in_units(self.value + reach) * factor


@dataclass(frozen=True, eq=False)
class Pair:
    """Two distributions on the `values` of both. Arrays have a row for the current side, then the reference."""

    values: Array
    shares: Array
    squares: Array

    @classmethod
    def of(cls, now: Distribution, then: Distribution, *, twins: bool) -> Pair:
        """With `twins`, a value that passed through Float32 is the same as its original."""
        both = np.concatenate([now.values, then.values])
        order = np.argsort(both, kind="stable")
        values = without_twins(Groups.one(len(both)), both[order]) if twins else both[order]
        first, place = np.append(True, values[1:] != values[:-1]), np.empty(len(both), np.intp)
        place[order] = np.cumsum(first) - 1
        sides, size = list(zip(np.split(place, [len(now.values)]), (now, then), strict=True)), int(first.sum())
        shares = np.stack([np.bincount(at, side.shares, size) for at, side in sides])
        return cls(values[first], shares, np.stack([np.bincount(at, side.squares, size) for at, side in sides]))

    @cached_property
    def below(self) -> Array:
        """The cumulative shares between each value and the next."""
        return np.cumsum(self.shares, axis=1)[:, :-1].clip(max=1)

    @cached_property
    def gaps(self) -> Array:
        gaps = np.abs(self.below[0] - self.below[1])
        return np.where(gaps > _ROUNDING, gaps, 0.0)

    @cached_property
    def inverse_sizes(self) -> Array:
        sizes: Array = self.squares.sum(axis=1, keepdims=True)
        return sizes

    @cached_property
    def pooled(self) -> Array:
        """The shares if nothing moved. A small sample lacks the tails, and so looks more certain than it is."""
        pooled: Array = (self.shares / self.inverse_sizes).sum(axis=0) / (1 / self.inverse_sizes).sum()
        return pooled

    @cached_property
    def variances(self) -> Array:
        """Of each side's cumulative shares, given the weights on either side of each value."""
        left, pooled = np.cumsum(self.squares, axis=1)[:, :-1], np.cumsum(self.pooled)[:-1]
        own = left * (1 - self.below) ** 2 + (self.inverse_sizes - left) * self.below**2
        variances: Array = np.maximum(own, pooled * (1 - pooled) * self.inverse_sizes).clip(min=0)
        return variances


def kolmogorov_smirnov(pair: Pair) -> Distance:
    """The largest gap between the cumulative shares. Its noise is that of Dvoretzky, Kiefer and Wolfowitz's bound."""
    variance = np.maximum(pair.variances.max(axis=1, initial=0), pair.inverse_sizes[:, 0] / 4).sum()
    return Distance(float(pair.gaps.max(initial=0)), 0.0, math.sqrt(variance))


def wasserstein(pair: Pair) -> Distance:
    """The area between the cumulative shares. Its noise varies no more than the difference of the means does."""
    widths, apart = np.diff(pair.values), pair.gaps > 0
    own = (pair.squares * (pair.values - (pair.shares * pair.values).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
    pooled = (pair.pooled * (pair.values - (pair.pooled * pair.values).sum()) ** 2).sum() * pair.inverse_sizes[:, 0]
    bias = (widths * np.sqrt(2 / np.pi * pair.variances.sum(axis=0))).sum()
    return Distance(
        float((widths[apart] * pair.gaps[apart]).sum()), float(bias), math.sqrt(np.maximum(own, pooled).sum())
    )


def wasserstein_normed(pair: Pair) -> Distance:
    """That area in standard deviations of the reference."""
    own = pair.shares[1] > 0
    values, shares, squares = pair.values[own] - pair.values[own][0], pair.shares[1, own], pair.squares[1, own]
    deviations = (values - (shares * values).sum()) ** 2
    variance = float((shares * deviations).sum())
    relative = math.sqrt((squares * (deviations / variance - 1) ** 2).sum()) / 2 if variance else 0.0
    return wasserstein(pair)._replace(unit=math.sqrt(variance), relative=relative)


ON_BINS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {jensen_shannon.__name__: jensen_shannon}
ON_ROWS: dict[str, Callable[[Pair], Distance]] = {
    one.__name__: one for one in (kolmogorov_smirnov, wasserstein, wasserstein_normed)
}


def check_measures(given: str | Iterable[str] | None) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else options.listed("measures", given)
    return list(dict.fromkeys(options.one_of("measures", name, (*ON_BINS, *ON_ROWS)) for name in names))
