"""The chance of each class at each score, as a labelled reference shows it, and how well that is known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plmetrics.kernels.groups import Array

_PRIOR = 0.5
"""Jeffreys' rows of each class, for a block in which the reference has seen only one."""
_FARTHEST = 1e300


@dataclass(frozen=True)
class Isotonic:
    """One class's rate in each block of scores. Blocks begin and end at the `knots`, and straight lines join them."""

    knots: Array
    rates: Array
    sizes: Array
    """The effective rows of each block."""

    @classmethod
    def fit(cls, score: Array, hit: Array, weight: Array, *, frequency: bool) -> Isotonic:
        from scipy.optimize import isotonic_regression

        distinct, place = np.unique(np.clip(score, -_FARTHEST, _FARTHEST), return_inverse=True)
        weight = weight if frequency else np.maximum(weight / weight.max(), 1e-150)
        total, hits, squares = (np.bincount(place, part) for part in (weight, weight * hit, weight**2))
        found = isotonic_regression(hits / total, weights=total)
        first, last = found.blocks[:-1], found.blocks[1:] - 1
        sizes = found.weights if frequency else found.weights**2 / np.add.reduceat(squares, first)
        return cls(np.column_stack([distinct[first], distinct[last]]).ravel(), found.x[first].clip(0, 1), sizes)

    def at(self, score: Array, rates: Array) -> Array:
        """The chance at each score, given the blocks' rates along the last axis."""
        place = np.interp(np.nan_to_num(score), self.knots, np.arange(len(self.rates)).repeat(2))
        block = place.astype(np.intp)
        below, above = rates.take(block, axis=-1), rates.take(block + 1, axis=-1, mode="clip")
        chance: Array = below + (above - below) * (place - block)
        return chance

    def plausible(self, count: int, rng: np.random.Generator) -> Array:
        """Rates that the reference's labels leave possible, as a row for each draw."""
        prior = _PRIOR * ((self.rates == 0) | (self.rates == 1))
        hits, misses = self.sizes * self.rates + prior, self.sizes * (1 - self.rates) + prior
        return rng.beta(hits, misses, (count, len(self.rates)))


def chances(curves: Sequence[Isotonic], scores: Array, rates: Sequence[Array] | None = None) -> Array:
    """Each row's chance of each class, along the last axis. One curve is for the second of two classes."""
    rates = rates or [curve.rates for curve in curves]
    each = [curve.at(score, own) for curve, score, own in zip(curves, scores.T, rates, strict=True)]
    if len(curves) == 1:
        return np.stack([1 - each[0], each[0]], axis=-1)
    found = np.stack(each, axis=-1)
    found[~found.any(axis=-1)] = 1.0
    shares: Array = found / found.sum(axis=-1, keepdims=True)
    return shares
