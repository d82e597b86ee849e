"""Forecasts of time series: errors on each series' own scale, and the quality of intervals and quantiles."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.callback import Ordered
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, naming
from plmetrics.core.plan import ratio, undefined_as_null
from plmetrics.core.registry import NON_NEGATIVE, UNIT, Call, IntervalOptions, declared, define, statistic
from plmetrics.core.sample import Sample
from plmetrics.kernels.order_statistics import REPEATED, LaggedChange
from plmetrics.metrics.base.residuals import Errors, pinball_loss, predicted_quantile
from plmetrics.metrics.regression import regression


def _scaled(e: Errors, name: str, error: pl.Expr) -> pl.Expr:
    scale = e.finite("scale")
    mean = e.mean(name, pl.when(scale > 0).then(error / scale).otherwise(0.0))
    return pl.when(e.min("scale", scale) > 0).then(mean)


def _unscaled(sample: Sample) -> pl.Expr:
    return sample.count("zero_scale", sample.finite("scale") == 0)


@declared(domain={"scale": "[0, inf)"}, undefined=_unscaled, known_as=("mean_absolute_scaled_error",))
@regression("lower", NON_NEGATIVE, columns=["scale"])
def mase(e: Errors) -> pl.Expr:
    """Mean absolute scaled error: the mean of |e| / scale. Null if any scale is 0.

    `scale` is a number or a column, usually the `naive_scale` of each series' history.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3], "scale": [2, 2]})
    >>> df.select(pm.mase("y", "p", scale="scale")).item()
    0.75
    """
    return _scaled(e, "scaled_absolute_error", e.absolute)


@declared(domain={"scale": "[0, inf)"}, undefined=_unscaled, known_as=("root_mean_squared_scaled_error",))
@regression("lower", NON_NEGATIVE, columns=["scale"])
def rmsse(e: Errors) -> pl.Expr:
    """Root mean squared scaled error: the root of the mean of e² / scale. Null if any scale is 0.

    `scale` is in squared units, as `naive_scale` gives it with `power=2`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 9], "p": [2, 2], "scale": [4, 4]})
    >>> df.select(pm.rmsse("y", "p", scale="scale")).item()
    2.5
    """
    return _scaled(e, "scaled_squared_error", e.residual**2).sqrt()


@statistic
def naive_scale(
    y: IntoColumn,
    *,
    season: int = 1,
    order_by: IntoColumn | None = None,
    power: float = 1,
    where: IntoColumn | None = None,
) -> pl.Expr:
    """The error of repeating a series' value of `season` rows before: the mean of |change| to the `power`.

    A null keeps its place, and the changes to and from it are left out. Null if no change is left.

    Parameters
    ----------
    y
        One series' history, with a row for every period. Use it in `group_by(series).agg` or with `over`.
    season
        The rows in a season, such as 7 for daily values with a weekly pattern.
    order_by
        A time or a number, which must not repeat or be null. By default, the rows are taken in their order.
    power
        1 for `mase`, and 2 for `rmsse`.
    where
        A condition that picks the rows of the history.

    Examples
    --------
    >>> df = pl.DataFrame({"day": [3, 1, 2], "y": [4, 1, 5]})
    >>> df.select(pm.naive_scale("y", order_by="day")).item()
    2.5
    """
    with naming("naive_scale"):
        change = LaggedChange(options.whole("season", season, 1, 2**31), options.finite("power", power))
        if change.power <= 0:
            raise WrongValue(f"{arg('power')} must be above 0, not {power!r}.", "Use 1 for mase, and 2 for rmsse.")

    def value(sample: Sample) -> pl.Expr:
        columns = [sample.finite("y").fill_null(math.nan)]
        if order_by is None:
            return sample.read(Ordered(sample.rows, change, (*columns,), name="change"))
        time = sample.columns["order_by"]
        if not (time.dtype.is_temporal() or time.dtype.is_numeric() or time.dtype == pl.Null):
            raise sample.wrong_dtype("order_by", "a time or a number", "Parse it first, as with str.to_datetime().")
        sample.refuse("order_by", time.expr.is_null(), "has a null", "Give each row its time.")
        columns.append(time.expr.to_physical() if time.dtype.is_temporal() else sample.exact("order_by"))
        scale = sample.read(Ordered(sample.rows, change, (*columns,), name="change"))
        cure = "Group by series, and keep one row for each period."
        sample.doubt("order_by", scale == REPEATED, "has the same value twice in one series", cure)
        return scale

    inputs = {"y": y, "where": where} | ({} if order_by is None else {"order_by": order_by})
    return Call(inputs, value, keep_nulls=True, name="naive_scale").expression()


def _ascending(sample: Sample, shares: Mapping[str, float]) -> list[pl.Expr]:
    """The predicted quantiles in these roles, which must not cross."""
    found = [predicted_quantile(sample, role, share) for role, share in shares.items()]
    for low, high in pairwise(shares):
        cause = f"has a value above that of {sample.columns[high].title}"
        cure = "Check that the columns are not swapped. If the model's bounds cross, sort them within each row."
        sample.refuse(low, sample.finite(low) > sample.finite(high), cause, cure)
    return found


def _open_share(option: str, value: object) -> float:
    if not 0 < (share := options.finite(option, value)) < 1:
        raise WrongValue(f"{arg(option)} must lie between 0 and 1, not {value!r}.", "Write 90% as 0.9.")
    return share


@declared(columns=("lower", "upper"), interval="mcnemar")
@define("regression", "higher", UNIT)
def interval_coverage(
    y_true: IntoColumn,
    lower: IntoColumn,
    upper: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """The share of observed values from `lower` to `upper`, both included.

    It should be near the intervals' level. Wider intervals always cover more, which `interval_score` charges for.

    Parameters
    ----------
    y_true, lower, upper
        Observed values, and the bounds of their prediction intervals. All must be finite.
    weight, where
        Each row's weight, and a condition that picks the rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "low": [1, 2], "high": [3, 4]})
    >>> df.select(pm.interval_coverage("y", "low", "high")).item()
    0.5
    """

    def value(sample: Sample) -> pl.Expr:
        if sample.trivial:
            # Without a level, no constant interval is the natural one.
            return pl.lit(None, pl.Float64)
        y, (low, high) = sample.finite("y_true"), _ascending(sample, {"lower": 0, "upper": 1})
        return ratio(sample.sum("covered", among=y.is_between(low, high)), sample.total)

    return Call({"y_true": y_true, "lower": lower, "upper": upper, "weight": weight, "where": where}, value)


@declared(columns=("lower", "upper"), known_as=("winkler",))
@define("regression", "lower", NON_NEGATIVE)
def interval_score(
    y_true: IntoColumn,
    lower: IntoColumn,
    upper: IntoColumn,
    *,
    level: float,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """Winkler's score: the mean of an interval's width, plus 2 / (1 − level) times the distance by which it misses.

    Parameters
    ----------
    y_true, lower, upper
        Observed values, and the bounds of their central prediction intervals. All must be finite.
    level
        The share that the intervals are meant to cover, such as 0.9.
    weight, where
        Each row's weight, and a condition that picks the rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "low": [1, 2], "high": [3, 4]})
    >>> df.select(pm.interval_score("y", "low", "high", level=0.5)).item()
    4.0
    """
    tail = (1 - _open_share("level", level)) / 2

    def value(sample: Sample) -> pl.Expr:
        y, (low, high) = sample.finite("y_true"), _ascending(sample, {"lower": tail, "upper": 1 - tail})
        return undefined_as_null(sample.mean("score", high - low + ((low - y).clip(0) + (y - high).clip(0)) / tail))

    return Call({"y_true": y_true, "lower": lower, "upper": upper, "weight": weight, "where": where}, value)


def _by_level(quantiles: object) -> dict[float, IntoColumn]:
    if not isinstance(quantiles, Mapping) or not quantiles:
        raise WrongType(f"{arg('quantiles')} must map levels to columns.", "Write it as {0.1: column, 0.9: column}.")
    found = {}
    for level, column in quantiles.items():
        # The keys of a rule file are text.
        with suppress(ValueError):
            level = float(level) if isinstance(level, str) else level
        found[_open_share("a level of quantiles", level)] = column
    if len(found) < len(quantiles):
        raise WrongValue(f"{arg('quantiles')} has a level twice.", "Give each level one column.")
    return {level: found[level] for level in sorted(found)}


@declared(columns=("quantiles",), known_as=("wis",))
@define("regression", "lower", NON_NEGATIVE)
def weighted_interval_score(
    y_true: IntoColumn,
    quantiles: Mapping[float, IntoColumn],
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """Twice the mean `pinball` loss of several quantiles. It approaches the CRPS, and is the MAE for a median alone.

    Parameters
    ----------
    y_true
        Observed values.
    quantiles
        The column of each level, as in `{0.1: "p10", 0.5: "p50", 0.9: "p90"}`. They must not cross.
    weight, where
        Each row's weight, and a condition that picks the rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "low": [1, 2], "high": [3, 4]})
    >>> df.select(pm.weighted_interval_score("y", {0.25: "low", 0.75: "high"})).item()
    1.0
    """
    columns = _by_level(quantiles)
    shares = {f"quantiles[{level}]": level for level in columns}

    def value(sample: Sample) -> pl.Expr:
        y, predicted = sample.finite("y_true"), _ascending(sample, shares)
        losses = [pinball_loss(y - one, level) for one, level in zip(predicted, columns, strict=True)]
        return undefined_as_null(2 * sample.mean("loss", pl.sum_horizontal(losses)) / len(losses))

    inputs = {role: columns[level] for role, level in shares.items()}
    return Call({"y_true": y_true, **inputs, "weight": weight, "where": where}, value)
