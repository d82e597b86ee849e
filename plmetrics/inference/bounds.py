"""From a value and its standard error to an interval or a p-value, as plain numbers."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from plmetrics.core.registry import Bounds
from plmetrics.kernels.groups import Array

Shape: TypeAlias = Literal["natural", "logit", "symmetric", "own"]

_ALLOWED_AT = 0.95


def critical(level: float, df: Array | float) -> Array:
    """Student's two-sided critical value. An infinite `df` gives the normal one."""
    from scipy import special

    found: Array = special.stdtrit(df, (1 + level) / 2)
    return found


def upper_tail(statistic: Array, df: Array) -> Array:
    from scipy import special

    found: Array = special.stdtr(df, -statistic)
    return found


def sign_test(wins: Array, losses: Array) -> Array:
    """The exact two-sided binomial test that the two are equally likely."""
    from scipy import special

    fewer, more = np.minimum(wins, losses), np.maximum(wins, losses)
    found: Array = np.where(more > fewer, np.minimum(2 * special.betainc(more, fewer + 1, 0.5), 1.0), 1.0)
    return found


def percentiles(values: Array, estimate: float, level: float, units: float) -> tuple[float, float]:
    """Bias-corrected percentiles, widened as Student's interval is for few units."""
    from scipy import special

    near = np.abs(values - estimate) <= 1e-12 * abs(estimate)
    below = (np.sum((values < estimate) & ~near) + near.sum() / 2 + 0.5) / (len(values) + 1)
    reach = float(critical(level, units - 1)) * math.sqrt(units / (units - 1))
    low, high = np.quantile(values, special.ndtr(2 * special.ndtri(below) + np.array([-reach, reach])))
    return float(low), float(high)


def wilson(share: Array, n: Array, reach: Array) -> tuple[Array, Array]:
    pull = reach**2 / n
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (centre - half) / (1 + pull), (centre + half) / (1 + pull)


def jeffreys(share: Array, n: Array, expected: Array, level: float) -> tuple[Array, Array, Array]:
    """Jeffreys' interval of a share of `n`, and the one-sided p-value for its being above `expected`."""
    from scipy import special

    hits, misses = n * share + 0.5, n * (1 - share) + 0.5
    low, high = (special.betaincinv(hits, misses, (1 + side * level) / 2) for side in (-1, 1))
    return np.minimum(low, share), np.maximum(high, share), special.betainc(hits, misses, expected.clip(0, 1))


def of_difference(a: Array, a_low: Array, a_high: Array, b: Array, b_low: Array, b_high: Array) -> tuple[Array, Array]:
    """The interval of a − b from those of two independent values. On Wilson's intervals, it is Newcombe's."""
    return a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)


def of_ratio(a: Array, a_low: Array, a_high: Array, b: Array, b_low: Array, b_high: Array) -> tuple[Array, Array]:
    """The same for a / b, after Donner and Zou: the ratios r for which the interval of a − r b holds 0."""

    def sizes(value: Array, low: Array, high: Array) -> Array:
        return np.where(value < 0, [-value, -high, -low], [value, low, high]) / np.abs(b)

    (top, least, most), (_, near, far) = sizes(a, a_low, a_high), sizes(b, b_low, b_high)

    def root(end: Array, other: Array) -> Array:
        found: Array = top + np.sqrt(np.maximum(top**2 - end * (2 * top - end) * other * (2 - other), 0))
        return found

    low = least * (2 * top - least) / root(least, np.where(least < 0, near, far))
    low = np.where((near < 0) | np.isinf(least), -np.inf, np.where((least == 0) | np.isinf(far) & (least > 0), 0, low))
    high = np.where((near > 0) & np.isfinite(most), root(most, near) / (near * (2 - near)), np.inf)
    low, high = np.minimum(low, top), np.maximum(high, top)
    flipped = (a < 0) != (b < 0)
    return np.where(flipped, -high, low), np.where(flipped, -low, high)


def interval(
    value: Array, error: dict[str, Array], level: float, bounds: Bounds, shape: Shape, *, never_empty: bool
) -> tuple[Array, Array]:
    """The bounds, which hold the value and stay in the metric's range.

    The `"natural"` shape is Wilson's in a range with two ends, log-normal in one with one end, and otherwise
    symmetric. With `never_empty`, a value that shows no variation gets a score-type bound.
    """
    # Fewer degrees of freedom on one side are an allowance. Far out in Student's tail it would swamp any change.
    se, usual = error["se"], min(level, _ALLOWED_AT)
    more = critical(usual, np.stack([error["df_low"], error["df_high"]])) - critical(usual, error["df"])
    reach = critical(level, error["df"]) + more
    least, most = bounds
    span = most - least
    share = (value - least) / span
    ends = value - reach[0] * se, value + reach[1] * se
    if shape == "own":
        ends = np.where(se > 0, error["low"], value), np.where(se > 0, error["high"], value)
    elif shape != "symmetric" and math.isfinite(span):
        if shape == "logit":
            stretch = np.exp(reach * se / (span * share * (1 - share)))
            shares = 1 / (1 + (1 - share) / share * stretch[0]), 1 / (1 + (1 - share) / share / stretch[1])
        else:
            lows, highs = wilson(share, share * (1 - share) * (span / se) ** 2, reach)
            shares = lows[0], highs[1]
        ends = _either((least + span * shares[0], least + span * shares[1]), ends, (share > 0) & (share < 1) & (se > 0))
    elif shape != "symmetric" and (math.isfinite(least) or math.isfinite(most)):
        end, side = (least, 1) if math.isfinite(least) else (most, -1)
        gap = value - end
        stretch = np.exp(side * reach * se / np.abs(gap))
        ends = _either((end + gap / stretch[0], end + gap * stretch[1]), ends, side * gap > 0)
    if never_empty:
        still = (se == 0) | (((value <= least) | (value >= most)) & (se < 1e-9 * min(span, 1)))
        if math.isfinite(span):
            shares = wilson(share, error["support"], critical(level, np.inf))
            ends = _either((least + span * shares[0], least + span * shares[1]), ends, still & (error["support"] > 0))
        ends = _either((error["low"], error["high"]), ends, still & (error["low"] < error["high"]))
        # An empty cell adds no variance, though it may fill.
        ends = np.fmin(ends[0], error["low"]), np.fmax(ends[1], error["high"])
    known = np.isfinite(value) & np.isfinite(se)
    low, high = np.minimum(np.maximum(ends[0], least), value), np.maximum(np.minimum(ends[1], most), value)
    return np.where(known, low, np.nan), np.where(known, high, np.nan)


def _either(first: tuple[Array, Array], second: tuple[Array, Array], condition: Array) -> tuple[Array, Array]:
    return np.where(condition, first[0], second[0]), np.where(condition, first[1], second[1])
