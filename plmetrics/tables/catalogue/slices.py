"""The search for where a model is worst."""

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
    from plmetrics.metrics.base.predictions import Threshold
    from plmetrics.tables.comparison import Output


class Slices(Rows[Frame]):
    @Table(
        "slices.table.find_slices",
        tasks=ANY_TASK,
        chart="slices",
        index=["slice"],
        columns=["slice", "value", "rest", "delta", "low", "high"],
        example="--columns segment,age --metric log_loss",
        report=(),
    )
    def find_slices(
        self,
        y_true: IntoColumn,
        y_pred: Output,
        *,
        columns: IntoColumn | Sequence[IntoColumn],
        metric: str | Metric,
        threshold: Threshold = None,
        reference: pl.DataFrame | pl.LazyFrame | pl.Expr | None = None,
        depth: int = 2,
        min_rows: int = 50,
        max_slices: int = 10,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        average: Literal["macro", "micro", "weighted"] | None = None,
        lower_is_positive: bool = False,
        ci: float = 0.95,
        seed: int = 0,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Conditions under which the model is worse, or has fallen most.

        Half the rows are searched, and the other half must confirm what is found. There is a row for each
        confirmed slice, surest shortfall first: `slice n value rest delta low high p_adjusted`. `slice` is a
        condition in SQL, `value` is the metric in it, `rest` is the metric on the other rows, and `delta` is
        `value` minus `rest`. A reference adds `n_reference value_reference rest_reference`, and `delta` is then
        the change in the slice minus the change in the rest.

        Parameters
        ----------
        y_true, y_pred
            What happened, and the scores or predictions.
        columns
            The columns to search, by name or selector. A selector leaves out the metric's own inputs.
        metric
            A metric of any task. Totals and `max_error` grow with the rows, and are refused.
        threshold, pos_label, labels, average, lower_is_positive
            As for `compare`.
        reference
            Another frame, or a condition that picks rows of this one. The search is then for where the metric fell.
        depth
            The most conditions in a slice: 1 or 2.
        min_rows
            The fewest rows in a slice, and outside it.
        max_slices
            The most slices that are tested in each group.
        ci
            The level of `low` and `high`. A slice is confirmed if `p_adjusted` is below 1 − `ci`.
        seed
            Chooses the half that is searched.

        Examples
        --------
        >>> df = pl.DataFrame({"channel": ["web", "shop", "app", "phone"] * 200, "y": 1})
        >>> df = df.with_columns(p=(pl.col("channel") != "web").cast(pl.Int64))
        >>> df.eval.find_slices("y", "p", columns="channel", metric="accuracy").select("slice", "n", "delta").rows()
        [("channel = 'web'", 200, -1.0)]
        """
