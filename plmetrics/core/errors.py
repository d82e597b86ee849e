"""A sample of numeric predictions, as regression formulas see it."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from plmetrics.core.callback import Ordered
from plmetrics.core.sample import Sample
from plmetrics.kernels.segments import Array


class Errors(Sample):
    """`observed`, `predicted` and `residual` are per-row Float64 expressions, checked to be finite."""

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample.metric, sample.columns, sample.ledger)
        self.observed = self.finite("y_true")
        self.predicted = self.finite("y_pred")
        self.residual = self.observed - self.predicted

    def ordered(self, statistic: Callable[..., Array], *values: pl.Expr) -> pl.Expr:
        return self.read(Ordered(self.rows, statistic, values))
