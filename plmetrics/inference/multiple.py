"""Correcting p-values for the number of tests in a table."""

from __future__ import annotations

from typing import Literal, TypeAlias

import polars as pl

from plmetrics.core import options

Adjustment: TypeAlias = Literal["holm", "bh"] | None


def adjusted(p: pl.Expr, method: Adjustment) -> pl.Expr:
    """Holm's or Benjamini and Hochberg's correction. A null is not a test."""
    if options.one_of("p_adjust", method, ("holm", "bh", None)) is None:
        return p
    ordered = p.sort(nulls_last=True)
    tests, rank = p.count().cast(pl.Float64), pl.int_range(1, pl.len() + 1)
    steps = (
        (ordered * (tests - rank + 1)).cum_max() if method == "holm" else (ordered * tests / rank).cum_min(reverse=True)
    )
    return steps.clip(upper_bound=1.0).gather(p.rank("ordinal") - 1)
