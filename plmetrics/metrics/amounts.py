"""Errors of predicted counts and amounts, such as claims, which are skewed and often 0."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from plmetrics.core import options
from plmetrics.core.errors import WrongValue, arg
from plmetrics.core.registry import NON_NEGATIVE, SIGNED_UNIT, declared
from plmetrics.kernels.order_statistics import gini_ratio
from plmetrics.metrics.base.ranked import score_to_rank
from plmetrics.metrics.base.residuals import Errors
from plmetrics.metrics.regression import regression


@declared(domain={"y_true": "(-1, inf)", "y_pred": "(-1, inf)"}, known_as=("root_mean_squared_log_error",))
@regression("lower", NON_NEGATIVE)
def rmsle(e: Errors) -> pl.Expr:
    """Root mean squared logarithmic error: the RMSE of ln(1 + value). Values must be above −1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 3], "p": [3, 1]})
    >>> round(df.select(pm.rmsle("y", "p")).item(), 4)
    0.6931
    """
    return e.mean("squared_log_error", (e.observed.log1p() - e.predicted.log1p()) ** 2).sqrt()


def _power(option: str, value: object) -> float:
    if 0 < (power := float(options.finite(option, value))) < 1:
        cure = "Use 1 for Poisson, 2 for gamma, or a power between them for amounts that are often 0."
        raise WrongValue(f"{arg(option)} is {value!r}, but no Tweedie distribution has a power between 0 and 1.", cure)
    return power


def _tweedie_domain(chosen: Mapping[str, Any]) -> dict[str, str]:
    power = chosen["power"]
    observed = {} if power < 1 else {"y_true": "[0, inf)" if power < 2 else "(0, inf)"}
    return observed | ({"y_pred": "(0, inf)"} if power else {})


@declared(
    domain=_tweedie_domain,
    known_as=(
        "mean_tweedie_deviance",
        "mean_poisson_deviance power=1",
        "poisson_deviance power=1",
        "mean_gamma_deviance power=2",
        "gamma_deviance power=2",
    ),
)
@regression("lower", NON_NEGATIVE, checks={"power": _power})
def tweedie_deviance(e: Errors, *, power: float) -> pl.Expr:
    """The mean Tweedie deviance. `power` 0 is the squared error, 1 is Poisson's deviance and 2 is the gamma's.

    Predictions must be above 0 unless the power is 0. Observed values must be 0 or more from power 1, and above 0
    from power 2.

    Examples
    --------
    >>> df = pl.DataFrame({"claims": [0, 2], "p": [0.5, 2.0]})
    >>> df.select(pm.tweedie_deviance("claims", "p", power=1)).item()
    0.5
    """
    y, p = e.observed, e.predicted
    if power == 0:
        half = (y - p) ** 2 / 2
    elif power == 1:
        half = pl.when(y > 0).then(y * (y / p).log()).otherwise(0.0) - y + p
    elif power == 2:
        half = (p / y).log() + y / p - 1
    else:
        a, b = 1 - power, 2 - power
        half = y.clip(0) ** b / (a * b) - y * p**a / a + p**b / b
    # The parts cancel near a perfect prediction, and rounding can leave a little on either side of 0.
    return 2 * e.mean("half_deviance", pl.when(y == p).then(0.0).otherwise(half.clip(0)))


@regression("higher", SIGNED_UNIT)
def normalized_gini(e: Errors) -> pl.Expr:
    """The Gini index of the Lorenz curve in order of prediction, over that in order of the observed values.

    Tied predictions share one straight segment, so a constant gets 0. With exposure as `weight`, pass values per
    unit of exposure. Null for a constant target. It holds each group's rows.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 4], "p": [2, 1, 3]})
    >>> df.select(pm.normalized_gini("y", "p")).item()
    0.75
    """
    return e.ordered("gini_ratio", gini_ratio, e.observed, score_to_rank(e, "y_pred")).clip(-1.0, 1.0)
