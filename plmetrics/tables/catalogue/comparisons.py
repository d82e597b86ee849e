"""Tables that test a difference."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from plmetrics.tables.catalogue.entry import ANY_TASK, Frame, Rows, Table

if TYPE_CHECKING:
    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.labels import Label
    from plmetrics.core.spec import Metric, Metrics
    from plmetrics.inference.multiple import Adjustment
    from plmetrics.inference.settings import Method, WeightKind
    from plmetrics.metrics.base.predictions import Threshold
    from plmetrics.tables.comparison import Output


class Comparisons(Rows[Frame]):
    @Table(
        "comparison.compare",
        tasks=ANY_TASK,
        roles={
            "baseline": "prediction",
            "challengers": "prediction",
            "value": "prediction",
            "model": "key",
            "id": "key",
        },
        unless={"baseline": "model", "challengers": "model"},
        chart="overview",
        index=["metric"],
        example="--baseline old",
    )
    def compare(
        self,
        y_true: IntoColumn | None,
        baseline: Output,
        challengers: IntoColumn | Sequence[IntoColumn] | Mapping[str, Output] | None,
        *,
        metrics: Metrics = "roc_auc",
        threshold: Threshold | Mapping[str, Threshold] = None,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        average: Literal["macro", "micro", "weighted"] | None = None,
        lower_is_positive: bool = False,
        p_adjust: Adjustment = "holm",
        ci: float = 0.95,
        ci_method: Method = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: WeightKind = "sampling",
        cluster: By = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        per: By = None,
        value: Output | None = None,
        model: IntoColumn | None = None,
        id: By = None,
    ) -> Frame:
        """Whether challengers differ from a baseline on the same rows.

        The columns are `model metric baseline value delta low high p_value p_adjusted method n n_missing`.
        `delta` is the challenger's value minus the baseline's, and the p-value is two-sided. A row that is
        missing for one model is left out for all. A difference that shows no variation from row to row has
        null bounds and, but for McNemar's test, a null p-value, unless it is 0: then the p-value is 1.

        Parameters
        ----------
        y_true, baseline
            What happened, and the baseline's scores or predictions. For `mean` and `pass_at_k`, `y_true` is None.
        challengers
            A column, a list of columns that are named after themselves, or `{"name": column, ...}`.
        metrics
            Metrics of any task.
        threshold
            For count metrics; 0.5 by default if the columns are floats in [0, 1]. A mapping gives one to each
            challenger and to `"baseline"`.
        pos_label, labels, average, lower_is_positive
            Passed to each metric that takes them.
        p_adjust
            The correction over the whole table: `"holm"`, `"bh"` (Benjamini-Hochberg) or None.
        value
            In a long log, which has a row for each model and case: the column of scores, predictions or values.
        model
            In a long log, the column that names each row's model. The baseline and the challengers are then its
            values. If `challengers` is None, that column is read at once to find all the others.
        id
            In a long log, the columns to pair rows on. `n_unpaired` counts the ids that some model lacks.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [1, 0] * 4, "old": [1, 1, 0, 1, 0, 1, 0, 0], "new": [1, 0] * 4})
        >>> df.eval.compare("y", "old", "new", metrics="accuracy").select("delta", "p_value", "method").row(0)
        (0.75, 0.03125, 'mcnemar')
        """

    @Table("worst_segments.worst_segments", tasks=ANY_TASK, chart="overview", example="--by segment")
    def worst_segments(
        self,
        y_true: IntoColumn,
        y_pred: Output,
        *,
        by: By,
        metric: str | Metric = "roc_auc",
        threshold: Threshold = None,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        average: Literal["macro", "micro", "weighted"] | None = None,
        lower_is_positive: bool = False,
        p_adjust: Adjustment = "holm",
        ci: float = 0.95,
        ci_method: Method = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: WeightKind = "sampling",
        cluster: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Each segment against the rest, surest shortfall first.

        The rest are all other rows of the segment's time slice.
        The columns are `n n_missing metric value rest delta low high p_value p_adjusted worse`. `delta` is the
        segment's value minus the rest's, and the p-value is for its being worse. `worse` is whether
        `p_adjusted` is below 1 − `ci`.

        Parameters
        ----------
        y_true, y_pred
            What happened, and the scores or predictions.
        by
            The columns whose values are the segments.
        metric
            A metric of any task. Totals and `max_error` grow with the rows, and are refused.
        threshold, pos_label, labels, average, lower_is_positive, p_adjust
            As for `compare`.

        Examples
        --------
        >>> df = pl.DataFrame({"g": ["a"] * 200 + ["b"] * 200 + ["c"] * 2, "y": 1})
        >>> df = df.with_columns(p=pl.Series([1] * 190 + [0] * 70 + [1] * 141 + [0]))
        >>> df.eval.worst_segments("y", "p", by="g", metric="accuracy").select("g", "value", "worse").rows()
        [('b', 0.7, True), ('c', 0.5, False), ('a', 0.95, False)]
        """
