"""How good predicted probabilities are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import Label, check_pos_label, positive
from plmetrics.core.registry import NON_NEGATIVE, UNIT, Call, Family
from plmetrics.core.sample import Sample


@dataclass(frozen=True, eq=False)
class Forecast:
    """Probabilities against what happened, as per-row expressions."""

    sample: Sample
    of_actual: pl.Expr
    """The probability given to the actual class."""
    squared_error: pl.Expr
    confidence: pl.Expr
    """The probability of the positive class or, among K classes, of the likeliest."""
    came_true: pl.Expr
    """Whether that class is the actual one."""


def _probability(
    formula: Callable[[Forecast], pl.Expr],
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    pos_label: Label | None = None,
) -> Call:
    """Parameters
    ----------
    y_true, y_score
        Actual labels, and the probability of the positive class.
    weight, where
        Each row's weight, and a condition that picks the rows.
    pos_label
        The positive label. Needed unless labels are Boolean or 0 and 1.
    """
    label = check_pos_label(pos_label)

    def value(sample: Sample) -> pl.Expr:
        happened, p = positive(sample, "y_true", label), sample.probability("y_score")
        of_actual = pl.when(happened).then(p).otherwise(1 - p)
        return formula(Forecast(sample, of_actual, (p - happened.cast(pl.Float64)) ** 2, p, happened))

    return Call({"y_true": y_true, "y_score": y_score, "weight": weight, "where": where}, value)


probability = Family("probability", _probability)


@probability("lower", NON_NEGATIVE, checks={"eps": partial(options.number, low=0, high=0.5)})
def log_loss(f: Forecast, *, eps: float = 2**-52) -> pl.Expr:
    """The mean of −ln(the probability given to what happened), kept within `eps` of 0 and 1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "s": [0.5, 0.5]})
    >>> round(df.select(pm.log_loss("y", "s")).item(), 4)
    0.6931
    """
    return f.sample.mean(-f.of_actual.clip(float(eps), 1.0 - eps).log())


@probability("lower", UNIT)
def brier(f: Forecast) -> pl.Expr:
    """The mean of (probability − outcome)².

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "s": [1.0, 0.5]})
    >>> df.select(pm.brier("y", "s")).item()
    0.125
    """
    return f.sample.mean(f.squared_error)
