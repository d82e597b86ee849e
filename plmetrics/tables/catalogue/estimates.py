"""Tables of rows that have no labels yet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from plmetrics.tables.catalogue.entry import Frame, Rows, Table

if TYPE_CHECKING:
    import polars as pl

    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.labels import Label
    from plmetrics.core.spec import Metrics
    from plmetrics.inference.settings import WeightKind
    from plmetrics.metrics.base.predictions import Threshold


class Estimates(Rows[Frame]):
    @Table(
        "estimate.estimate",
        tasks=["binary", "multiclass"],
        estimated=True,
        chart="estimate",
        example="--reference-where \"ts < '2026-01-12'\" --time ts --every 1w",
        report=(),
    )
    def estimate(
        self,
        y_true: IntoColumn,
        y_score: IntoColumn | Sequence[IntoColumn],
        *,
        reference: pl.DataFrame | pl.LazyFrame | pl.Expr,
        y_pred: IntoColumn | None = None,
        threshold: Threshold = None,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        labels: Iterable[Label] | None = None,
        average: Literal["macro", "micro", "weighted"] | None = None,
        metrics: Metrics | None = None,
        ci: float | None = None,
        weight_kind: WeightKind = "sampling",
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        long: bool = False,
    ) -> Frame:
        """Estimated metrics, for rows that have no labels yet.

        It assumes that a score means what it meant in the reference, so it is blind to a change in how outcomes
        follow from the inputs. The columns are `n`, then one column per metric.

        Parameters
        ----------
        y_true
            Actual labels. Only the reference needs them, and those of other rows are never read.
        y_score
            The score, or a score for each class as in `multiclass`.
        reference
            Rows with labels: another frame, or a condition that picks rows of this one. All segments share it.
        y_pred, threshold, pos_label, lower_is_positive, metrics
            As for `binary`.
        labels, average
            As for `multiclass`.
        ci
            A confidence level. The interval is for the value that labels would give: it allows for the outcomes'
            own noise and for the error of the calibration.
        long
            A row for each metric, as for `binary`. Its name starts with `estimated_`.

        Examples
        --------
        >>> old = pl.DataFrame({"s": [0.2] * 20 + [0.7] * 20, "y": [1] * 2 + [0] * 18 + [1] * 15 + [0] * 5})
        >>> pl.DataFrame({"s": [0.7, 0.7]}).eval.estimate("y", "s", reference=old, metrics="accuracy").row(0)
        (2, 0.75)
        """
