"""Metrics of one column, which need no truth: a judge's score, a latency, a cost, or whether a sample passed."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.plan import ratio, undefined_as_null
from plmetrics.core.registry import ANY, UNIT, Call, IntervalOptions, declared, define
from plmetrics.core.sample import Sample

MAX_K = 1_000_000


def _outcomes(sample: Sample, passed: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The weight that passed, and all of it. Counting each side gives a bound even where every row is alike."""
    yes, no = sample.sum("passed", among=passed), sample.sum("failed", among=~passed)
    return yes, yes + no


@declared(domain={"value": "(-inf, inf)"}, two_class_bounds=UNIT)
@define("value", None, ANY)
def mean(
    value: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """The mean of any number, such as a judge's score, a latency or a cost. Of a Boolean, the share that is true.

    Parameters
    ----------
    value
        Finite numbers, or Booleans.
    weight, where
        Each row's weight, and a condition that picks the rows.

    Examples
    --------
    >>> pl.DataFrame({"grade": [4, 5, None, 3]}).select(pm.mean("grade")).item()
    4.0
    """

    def formula(sample: Sample) -> pl.Expr:
        if (column := sample.columns["value"]).dtype == pl.Boolean:
            return ratio(*_outcomes(sample, column.expr))
        return undefined_as_null(sample.mean("value", sample.finite("value")))

    return Call({"value": value, "weight": weight, "where": where}, formula)


@define("value", "higher", UNIT)
def pass_at_k(
    correct: IntoColumn,
    *,
    k: int,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """The chance that any of k samples is correct, from one question's n samples of which c are: 1 − C(n − c, k) /
    C(n, k). Null if n is below k. A table averages it over questions with `per`.

    Parameters
    ----------
    correct
        Whether each sample is correct, as Booleans or 0 and 1.
    k
        The number of tries.
    weight, where
        How many samples each row stands for, and a condition that picks the rows.

    Examples
    --------
    >>> round(pl.DataFrame({"ok": [1, 0, 0, 0]}).select(pm.pass_at_k("ok", k=2)).item(), 6)
    0.5
    """
    k = options.whole("k", k, 1, MAX_K)

    def formula(sample: Sample) -> pl.Expr:
        value = sample.finite("correct")
        cure = "Pass whether each sample is correct, for example a score compared with its pass mark."
        sample.refuse("correct", (value != 0) & (value != 1), "has a value other than 0 and 1", cure)
        c, n = _outcomes(sample, value == 1)
        # The product of 1 − c / (n − i) in logarithms, which neither overflows nor loses a small result's digits.
        tries = pl.int_ranges(0, (n >= k).cast(pl.Int64) * k).cast(pl.List(pl.Float64))
        logs = (c / (n - tries)).list.eval((-pl.element().clip(upper_bound=1)).log1p()).list.sum()
        half = (logs / 2).tanh().abs()
        return pl.when(n >= k).then(2 * half / (1 + half))

    return Call({"correct": correct, "weight": weight, "where": where}, formula)
