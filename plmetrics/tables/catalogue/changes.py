"""The table that says why a metric changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from plmetrics.tables.catalogue.entry import ANY_TASK, Frame, Rows, Table

if TYPE_CHECKING:
    import polars as pl

    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.labels import Label
    from plmetrics.core.spec import Metric
    from plmetrics.drift.binning import PerColumn
    from plmetrics.inference.settings import WeightKind
    from plmetrics.metrics.base.predictions import Threshold
    from plmetrics.tables.comparison import Output


class Changes(Rows[Frame]):
    @Table(
        "explain_change.explain_change",
        tasks=ANY_TASK,
        chart="explain_change",
        index=["column", "level"],
        columns=["column", "mix", "within"],
        example="--columns segment,age --metric roc_auc --reference-where \"ts < '2026-01-12'\"",
        report=(),
    )
    def explain_change(
        self,
        y_true: IntoColumn,
        y_pred: Output,
        *,
        reference: pl.DataFrame | pl.LazyFrame | pl.Expr | Literal["first", "previous"],
        columns: IntoColumn | Sequence[IntoColumn],
        metric: str | Metric,
        threshold: Threshold = None,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        average: Literal["macro", "micro", "weighted"] | None = None,
        lower_is_positive: bool = False,
        per_level: bool = False,
        bins: int | None = None,
        edges: PerColumn = None,
        special: PerColumn = None,
        max_levels: int | None = None,
        ci: float | None = None,
        resamples: int = 200,
        seed: int = 0,
        weight_kind: WeightKind = "sampling",
        cluster: By = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """A metric's change, split into each column's shift in mix and the change within its levels.

        A row per group and column: `column reference value change mix within n n_reference unmatched`, where
        `mix + within = change`. The column whose `mix` explains most comes first. A level that only one side has
        counts as mix, and `unmatched` is the larger side's share in such levels. This describes a change, and does
        not prove its cause.

        Parameters
        ----------
        y_true, y_pred
            What happened, and the scores or predictions.
        reference
            Another frame, a condition that tells the reference rows from the rest, `"first"` or `"previous"`.
        columns
            The columns to examine, each on its own.
        metric
            A metric of any task that takes weights. Totals and `max_error` grow with the rows, and are refused.
        threshold, pos_label, labels, average, lower_is_positive
            As for `compare`.
        per_level
            Give each level a row: `column level reference value mix within n n_reference share share_reference`.
        bins, edges, special, max_levels
            As for `reference`, with the same defaults.

        Examples
        --------
        >>> old = pl.DataFrame({"g": ["a", "a", "a", "b"], "y": 1, "p": [1, 1, 1, 0]})
        >>> new = pl.DataFrame({"g": ["a", "b", "b", "b"], "y": 1, "p": [1, 0, 0, 0]})
        >>> table = new.eval.explain_change("y", "p", reference=old, columns="g", metric="accuracy")
        >>> table.select("change", "mix", "within").row(0)
        (-0.5, -0.5, 0.0)
        """
