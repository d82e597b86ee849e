"""A sample of numeric predictions, as regression formulas see it."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from plmetrics.core.callback import Ordered
from plmetrics.core.sample import Sample
from plmetrics.kernels.groups import Array
from plmetrics.kernels.order_statistics import Quantile


def predicted_quantile(sample: Sample, role: str, share: float) -> pl.Expr:
    """An input that predicts this quantile, or in a trivial sample the quantile of what was observed."""
    observed = (sample.finite("y_true"),)
    return sample.prediction(
        sample.finite(role), lambda rows: rows.read(Ordered(rows.rows, Quantile(share), observed, name="quantile"))
    )


def pinball_loss(residual: pl.Expr, quantile: float) -> pl.Expr:
    return residual * pl.when(residual >= 0).then(quantile).otherwise(quantile - 1)


class Errors(Sample):
    """`observed`, `predicted` and `residual` are per-row Float64 expressions, checked to be finite.

    The trivial prediction is the mean of what was observed, or else the given `quantile` of it.
    """

    def __init__(self, sample: Sample, quantile: float | None = None) -> None:
        super().__init__(sample.metric, sample.columns, sample.ledger, trivial=sample.trivial)
        self.observed = self.finite("y_true")
        self._model = self.finite("y_pred")
        self._quantile = quantile

    @property
    def predicted(self) -> pl.Expr:
        if self._quantile is not None:
            return predicted_quantile(self, "y_pred", self._quantile)
        return self.prediction(self._model, lambda rows: rows.mean("observed", self.observed))

    @property
    def residual(self) -> pl.Expr:
        return self.observed - self.predicted

    def at_quantile(self, quantile: float) -> Errors:
        """The same errors, for a loss that this quantile minimises."""
        return Errors(self, quantile) if self.trivial else self

    @property
    def absolute(self) -> pl.Expr:
        """|residual|, whose trivial prediction is the median."""
        return self.at_quantile(0.5).residual.abs()

    def ordered(self, name: str, statistic: Callable[..., Array], *values: pl.Expr) -> pl.Expr:
        return self.read(Ordered(self.rows, statistic, values, name=name))
