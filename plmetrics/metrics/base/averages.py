"""A per-class rate for the positive class, or averaged over all classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

import polars as pl

from plmetrics.core import options
from plmetrics.core.errors import WrongValue
from plmetrics.core.plan import if_defined, ratio
from plmetrics.metrics.base.class_counts import Counts
from plmetrics.metrics.base.predictions import Predictions

Average: TypeAlias = Literal["binary", "macro", "micro", "weighted", "samples"]
Rate: TypeAlias = Callable[[Counts], pl.Expr]


def check_average(average: Average, zero_division: float | None) -> None:
    options.one_of("average", average, get_args(Average))
    if zero_division is not None and (isinstance(zero_division, str) or zero_division not in (0, 1)):
        raise WrongValue(f"zero_division must be 0 or 1, or None to keep nulls, not {zero_division!r}.")


def class_rate(rate: Rate, counts: Counts, zero_division: float | None) -> pl.Expr:
    value = if_defined(rate(counts))
    return value if zero_division is None else value.fill_null(float(zero_division))


def averaged(rate: Rate, p: Predictions, average: Average, zero_division: float | None = None) -> pl.Expr:
    """The rate of the positive class, of all classes pooled, or the mean of each class's or row's own."""
    if average == "binary":
        p.refuse_unlisted()
        value = class_rate(rate, p.counts, zero_division)
        return value if zero_division is None else p.sample.unless_empty(value)
    if average == "micro":
        return p.sample.unless_empty(class_rate(rate, p.pooled, zero_division))

    def say(c: Counts) -> pl.Expr:
        if average == "weighted":
            return c.tp + c.fn
        # An undefined rate counts as 0 if the class has rows, so never predicting it cannot help.
        return (class_rate(rate, c, zero_division).is_not_null() | (c.tp + c.fn > 0)).cast(pl.Float64)

    if average == "samples":
        rates = class_rate(rate, p.of_row, zero_division).fill_null(0.0)
        return ratio(p.sample.sum("row_rates", rates), p.sample.sum("rated_rows", say(p.of_row)))
    total = p.over_classes(lambda c: say(c) * class_rate(rate, c, zero_division))
    mean = ratio(total, p.over_classes(say))
    if average == "weighted" and zero_division is not None and p.decision.labels is not None:
        # If no listed class has rows, scikit-learn weighs them alike.
        mean = mean.fill_null(averaged(rate, p, "macro", zero_division))
    return p.sample.unless_empty(mean)
