"""Errors of a numeric prediction. Throughout, e is the residual: observed minus predicted."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.plan import ratio, undefined_as_null
from plmetrics.core.registry import ANY, NON_NEGATIVE, SIGNED_UNIT, Call, Family, IntervalOptions, declared, rowwise
from plmetrics.kernels.order_statistics import median, rank_correlation
from plmetrics.metrics.base.ranked import score_to_rank
from plmetrics.metrics.base.residuals import Errors, pinball_loss


def _regression(
    formula: Callable[[Errors], pl.Expr],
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
        Observed and predicted values, which must be finite. e is observed minus predicted.
    """
    inputs = {"y_true": y_true, "y_pred": y_pred, "weight": weight, "where": where}
    # Finite inputs can still overflow to inf − inf or inf / inf.
    return Call(inputs, lambda sample: undefined_as_null(formula(Errors(sample))))


regression = Family("regression", _regression, y_true="(-inf, inf)", y_pred="(-inf, inf)")


def _relative(e: Errors, size: pl.Expr) -> pl.Expr:
    return pl.when(e.absolute == 0).then(0.0).otherwise(e.absolute / size)


@declared(known_as=("mean_squared_error",))
@regression("lower", NON_NEGATIVE)
def mse(e: Errors) -> pl.Expr:
    """Mean squared error: Σe² / N.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.mse("y", "p")).item()
    2.5
    """
    return e.mean("squared_error", e.residual**2)


@declared(known_as=("root_mean_squared_error",))
@regression("lower", NON_NEGATIVE)
def rmse(e: Errors) -> pl.Expr:
    """Root mean squared error: √(Σe² / N).

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 9], "p": [2, 2]})
    >>> df.select(pm.rmse("y", "p")).item()
    5.0
    """
    return e.mean("squared_error", e.residual**2).sqrt()


@declared(known_as=("mean_absolute_error",))
@regression("lower", NON_NEGATIVE)
def mae(e: Errors) -> pl.Expr:
    """Mean absolute error: Σ|e| / N.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.mae("y", "p")).item()
    1.5
    """
    return e.mean("absolute_error", e.absolute)


@declared(grows="a total")
@regression("lower", NON_NEGATIVE, checks={"half": options.switch})
def sse(e: Errors, *, half: bool = False) -> pl.Expr:
    """Sum of squared errors: Σe², or the textbook's ½Σe² with `half=True`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.sse("y", "p", half=True)).item()
    2.5
    """
    return e.unless_empty(e.sum("squared_error", e.residual**2) / (2 if half else 1))


@regression("lower", NON_NEGATIVE, checks={"ddof": partial(options.finite, low=0)})
def residual_standard_error(e: Errors, *, ddof: float = 2) -> pl.Expr:
    """√(Σe² / (N − ddof)). Weights are read as frequencies. Null unless N exceeds `ddof`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3, 4, 0], "p": [0, 0, 0]})
    >>> df.select(pm.residual_standard_error("y", "p")).item()
    5.0
    """
    # Twenty weights of 0.1 make 2, although their floats add up to a little more.
    return pl.when(e.total > ddof * (1 + 1e-12)).then((e.sum("squared_error", e.residual**2) / (e.total - ddof)).sqrt())


@regression("lower", NON_NEGATIVE)
def median_absolute_error(e: Errors) -> pl.Expr:
    """The median of |e|. It holds each group's rows in memory.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 9], "p": [2, 2, 3]})
    >>> df.select(pm.median_absolute_error("y", "p")).item()
    1.0
    """
    return e.ordered("median", median, e.absolute)


@regression("lower", NON_NEGATIVE)
def median_squared_error(e: Errors) -> pl.Expr:
    """The median of e². It holds each group's rows in memory.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.median_squared_error("y", "p")).item()
    2.5
    """
    return e.ordered("median", median, e.absolute**2)


@declared(interval="bootstrap", grows="an extreme")
@regression("lower", NON_NEGATIVE)
def max_error(e: Errors) -> pl.Expr:
    """The largest |e|.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.max_error("y", "p")).item()
    2.0
    """
    return e.max("absolute_error", e.absolute)


@regression("zero", ANY)
def bias(e: Errors) -> pl.Expr:
    """The mean of predicted minus observed. It is positive for a model that overshoots.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.bias("y", "p")).item()
    -0.5
    """
    return e.mean("overshoot", -e.residual)


@declared(known_as=("mean_absolute_percentage_error",))
@regression("lower", NON_NEGATIVE)
def mape(e: Errors) -> pl.Expr:
    """The mean of |e| / |observed|, as a fraction. A zero target gives inf, or 0 if it is hit exactly.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 4], "p": [2, 2]})
    >>> df.select(pm.mape("y", "p")).item()
    0.75
    """
    return e.mean("relative_error", _relative(e, e.observed.abs()))


@regression("lower", (0.0, 2.0))
def smape(e: Errors) -> pl.Expr:
    """The mean of 2|e| / (|observed| + |predicted|), from 0 to 2. A row of two zeros adds 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 4], "p": [3, 4]})
    >>> df.select(pm.smape("y", "p")).item()
    0.5
    """
    return 2 * e.mean("relative_error", _relative(e, e.observed.abs() + e.at_quantile(0.5).predicted.abs()))


@regression("lower", NON_NEGATIVE)
def wape(e: Errors) -> pl.Expr:
    """Σ|e| / Σ|observed|, as a fraction. Null if every target is 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.wape("y", "p")).item()
    0.5
    """
    return ratio(e.sum("absolute_error", e.absolute), e.sum("absolute_observed", e.observed.abs()))


@declared(known_as=("mean_pinball_loss",))
@regression("lower", NON_NEGATIVE, checks={"quantile": options.share})
def pinball(e: Errors, *, quantile: float = 0.5) -> pl.Expr:
    """Quantile loss: the mean of q·e where the model undershoots, and of (q − 1)·e where it overshoots.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.pinball("y", "p", quantile=0.75)).item()
    0.875
    """
    return e.mean("loss", pinball_loss(e.at_quantile(quantile).residual, quantile))


@declared(known_as=("r_squared",))
@regression("higher", (-math.inf, 1.0))
def r2(e: Errors) -> pl.Expr:
    """1 − Σe² / Σ(observed − its mean)². Null for a constant target.

    With weights it is also null if rounding would leave under four digits of the target's variance. That
    takes weights some 10¹² times apart, or a target 10¹² times larger than its own range.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p": [2, 3]})
    >>> df.select(pm.r2("y", "p")).item()
    0.375
    """
    return 1 - ratio(e.sum("squared_error", e.residual**2), e.spread("observed", e.observed))


@regression("higher", SIGNED_UNIT)
def pearson(e: Errors) -> pl.Expr:
    """Pearson's correlation of observed and predicted. Null if either is constant, in the same sense as `r2`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 3], "p": [1, 4, 1]})
    >>> df.select(pm.pearson("y", "p")).item()
    0.0
    """
    scale = e.spread("observed", e.observed).sqrt() * e.spread("predicted", e.predicted).sqrt()
    return ratio(e.comoment("comoment", e.observed, e.predicted), scale).clip(-1.0, 1.0)


@regression("higher", SIGNED_UNIT)
def spearman(e: Errors) -> pl.Expr:
    """Pearson's correlation of the mid-ranks. Null if either is constant. It holds each group's rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 3], "p": [10, 90, 20]})
    >>> df.select(pm.spearman("y", "p")).item()
    0.5
    """
    return e.ordered("rank_correlation", rank_correlation, e.exact("y_true"), score_to_rank(e, "y_pred")).clip(
        -1.0, 1.0
    )


@rowwise
def residual(y_true: IntoColumn, y_pred: IntoColumn) -> pl.Expr:
    """Each row's observed minus predicted value, as Float64. Null if either is null.

    Examples
    --------
    >>> pl.DataFrame({"y": [1, 5], "p": [2, 3]}).select(pm.residual("y", "p")).to_series().to_list()
    [-1.0, 2.0]
    """
    call = Call({"y_true": y_true, "y_pred": y_pred}, lambda sample: Errors(sample).residual, name="residual")
    return call.per_row()
