"""Numbers rounded for reading."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from plmetrics.present.escaping import MISSING

Number = float | None

_RATE_DECIMALS = 3
_ALL_DIGITS = 17
_HUGE = 1e15


def measures(values: Sequence[Number]) -> list[str]:
    """A column of measurements, with the same decimals throughout unless their sizes are far apart."""
    sizes = _sizes(values)
    if max(sizes, default=0) > 1 and all(size == int(size) for size in sizes):
        return [_rounded(value, 0) for value in values]
    shared = _shared_decimals(sizes)
    return [_rounded(value, shared) for value in values]


def intervals(values: Sequence[Number], lows: Sequence[Number], highs: Sequence[Number]) -> list[str]:
    """`value [low, high]`, with enough digits to tell the two ends apart."""
    shared = _shared_decimals(_sizes(values))
    return [_interval(*row, shared) for row in zip(values, lows, highs, strict=True)]


def p_values(values: Sequence[Number]) -> list[str]:
    """Three decimals, or two significant digits below 0.001."""
    return [
        f"{value:.2g}" if value is not None and value < 0.001 else _rounded(value, _RATE_DECIMALS) for value in values
    ]


def distinct(values: Sequence[Number]) -> list[str]:
    """Keys and thresholds: six significant digits, or as many as keep them apart from each other and from 1."""
    apart = {value for value in values if value is not None and math.isfinite(value)} | {1.0}
    digits = next(n for n in range(6, _ALL_DIGITS + 1) if len({float(_key(x, n)) for x in apart}) == len(apart))
    return [MISSING if value is None else _key(value, digits) for value in values]


def _key(value: float, digits: int) -> str:
    if 10**digits <= abs(value) < _HUGE:
        return f"{value:.0f}"
    return min(f"{value:.{digits}g}", repr(value), key=len)


def _sizes(values: Iterable[Number]) -> list[float]:
    return [abs(value) for value in values if value and math.isfinite(value)]


def _decimals(size: float) -> int:
    return _RATE_DECIMALS - sum(size >= step for step in (10, 100, 10_000))


def _shared_decimals(sizes: list[float]) -> int | None:
    """None where each value is better off with its own."""
    if not sizes:
        return _RATE_DECIMALS
    if max(sizes) >= 1e6 or max(sizes) < 1e-4:
        return None
    if max(sizes) < 0.01:
        return 2 - math.floor(math.log10(max(sizes)))
    return _decimals(min(sizes))


def _rounded(value: Number, decimals: int | None, extra: int = 0) -> str:
    if value is None:
        return MISSING
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    size = abs(value)
    if size == 0:
        return f"{0:.{decimals or 0}f}"
    if size >= _HUGE or (decimals is None and size < 0.01):
        return f"{value:.{2 + extra}e}"
    decimals = (_decimals(size) if decimals is None else decimals) + extra
    if round(size, decimals) == 0:
        return f"{value:.{1 + extra}g}" if size >= 1e-4 else f"{value:.{1 + extra}e}"
    while size < 1 and round(size, decimals) == 1:
        decimals += 1
    return f"{value:,.{decimals}f}"


def _interval(value: Number, low: Number, high: Number, decimals: int | None) -> str:
    if low is None and high is None:
        return _rounded(value, decimals)
    extra = 0
    # Ends that differ only by rounding error are one number.
    if low is not None and high is not None and not math.isclose(low, high, rel_tol=1e-14):
        while extra < _ALL_DIGITS and _rounded(low, decimals, extra) == _rounded(high, decimals, extra):
            extra += 1
    return "{} [{}, {}]".format(*(_rounded(number, decimals, extra) for number in (value, low, high)))
