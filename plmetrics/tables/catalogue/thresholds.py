"""Tables that move the threshold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from plmetrics.tables.catalogue.entry import Frame, Rows, Shown, Table

if TYPE_CHECKING:
    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.labels import Label
    from plmetrics.core.spec import Metric, Metrics
    from plmetrics.tables.plans import Models


class Thresholds(Rows[Frame]):
    @Table(
        "cutoffs.cutoffs",
        known_as=["det_curve", "confusion_matrix_at_thresholds"],
        tasks=["binary"],
        merges=True,
        chart="cutoffs",
        index=["threshold"],
        columns=["threshold", "tp", "fp", "fn", "tn"],
        report=[
            # Curves on a few hundred thresholds stand in for `roc_curve` and `pr_curve`, which have a row a score.
            Shown(
                1,
                "ROC curve",
                "Nearer the top left is better. The diagonal is guessing.",
                "roc",
                start={"fpr": 0.0, "tpr": 0.0},
            ),
            Shown(
                2,
                "Precision against recall",
                "Nearer the top right is better.",
                "pr",
                start={"recall": 0.0, "precision": 1.0},
            ),
            Shown(
                3,
                "Metrics by threshold",
                "What each choice of threshold would give.",
                arguments=[["precision", "recall", "f1"]],
            ),
        ],
        report_options={"metrics": ["recall", "f1"]},
        example="--thresholds 0.25,0.5,0.75",
    )
    def cutoffs(
        self,
        y_true: IntoColumn,
        y_score: Models,
        *,
        thresholds: Iterable[float] | float | None = None,
        metrics: Metrics | None = None,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Counts and rates at each threshold, strictest first.

        The columns are `threshold tp fp fn tn tpr fpr precision`, then `metrics`.

        Parameters
        ----------
        y_true, y_score
            Actual labels, and scores.
        thresholds
            The cut-offs, which lets the plan stream. By default, every distinct score of the group.
        metrics
            Any further count metrics, profit included. By default F1 and accuracy.
        pos_label, lower_is_positive
            As for `binary`.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.6, 0.4]})
        >>> df.eval.cutoffs("y", "s", thresholds=[0.25, 0.75]).select("threshold", "tp", "fp").rows()
        [(0.75, 1, 0), (0.25, 2, 1)]
        """

    @Table(
        "cutoffs.roc_curve",
        tasks=["binary"],
        chart="roc",
        index=["threshold"],
        columns=["threshold", "fpr", "tpr"],
        report=(),
    )
    def roc_curve(
        self,
        y_true: IntoColumn,
        y_score: Models,
        *,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """The ROC curve.

        It has `threshold`, `fpr` and `tpr` at every distinct score, after a start at an infinite threshold.

        Examples
        --------
        >>> pl.DataFrame({"y": [1, 0], "s": [0.9, 0.6]}).eval.roc_curve("y", "s").rows()
        [(inf, 0.0, 0.0), (0.9, 0.0, 1.0), (0.6, 1.0, 1.0)]
        """

    @Table(
        "cutoffs.pr_curve",
        known_as=["precision_recall_curve"],
        tasks=["binary"],
        chart="pr",
        index=["threshold"],
        columns=["threshold", "recall", "precision"],
        report=(),
    )
    def pr_curve(
        self,
        y_true: IntoColumn,
        y_score: Models,
        *,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """The precision-recall curve.

        It has `threshold`, `recall` and `precision` at every distinct score, after a start with precision 1.

        Examples
        --------
        >>> pl.DataFrame({"y": [1, 0], "s": [0.9, 0.6]}).eval.pr_curve("y", "s").rows()
        [(inf, 0.0, 1.0), (0.9, 1.0, 1.0), (0.6, 1.0, 0.5)]
        """

    @Table(
        "best_cutoff.best_cutoff",
        tasks=["binary"],
        roles={"choose_on": "condition", "report_on": "condition"},
        example="--metric recall --at-least precision=0.7",
    )
    def best_cutoff(
        self,
        y_true: IntoColumn,
        y_score: Models,
        metric: str | Metric,
        *,
        at_least: Mapping[str, float] | None = None,
        at_most: Mapping[str, float] | None = None,
        choose_on: IntoColumn | None = None,
        report_on: IntoColumn | None = None,
        metrics: Metrics | None = None,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Each group's best threshold for a metric.

        The columns are `threshold alerts tp fp fn tn tpr fpr precision`, the metrics, and `reason`.
        The candidates are the group's distinct scores, and an infinite threshold, which flags no finite
        score. Of those that tie but for rounding, the one with the fewest mistakes (FP + FN) wins, and
        then the strictest. Where none qualifies, the row is null but for `reason`.

        Parameters
        ----------
        y_true, y_score
            Actual labels, and scores.
        metric
            The count metric to optimise, such as `"f1"` or `pm.metric("profit", ...)`. It is maximised or
            minimised, whichever is better for it.
        at_least, at_most
            Constraints: a bound for each name. A name is a count metric, an alias from `metrics`, or
            `"alerts"`: the rows flagged, or their weight. An undefined value meets no constraint.
        choose_on
            A condition for the rows on which the threshold is chosen, and the constraints are met.
        report_on
            A condition for the rows that the other columns describe. Give both or neither.
        metrics
            Further count metrics to report.
        pos_label, lower_is_positive
            As for `binary`.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [1, 1, 0, 1], "s": [0.9, 0.7, 0.6, 0.4]})
        >>> best = df.eval.best_cutoff("y", "s", "recall", at_least={"precision": 0.9})
        >>> best.select("threshold", "alerts", "precision").row(0)
        (0.7, 2, 1.0)
        """

    @Table(
        "gains.gains",
        tasks=["binary"],
        chart="gains",
        index=["bin"],
        columns=["bin", "rows", "cumulative_share", "cumulative_capture", "cumulative_lift"],
        report=[
            Shown(7, "Gains", "The share of positives found by taking the most positive scores first."),
            Shown(8, "Lift", "How many times more positives that finds than picking rows at random.", "lift"),
        ],
        report_options={"bins": 20},
    )
    def gains(
        self,
        y_true: IntoColumn,
        y_score: Models,
        *,
        bins: int = 10,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Lift and capture in equal shares of the rows, best first.

        The columns are `bin min_score max_score rows positives positive_rate lift cumulative_share
        cumulative_capture cumulative_lift`. A row or a tie that spans an edge is shared in proportion,
        so `rows` and `positives` may be fractions. With a weight, they are sums of it.

        Parameters
        ----------
        y_true, y_score
            Actual labels, and scores.
        bins
            The number of shares, at most 1,000.
        pos_label, lower_is_positive
            As for `binary`.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [1, 1, 0, 0], "s": [0.9, 0.6, 0.6, 0.1]})
        >>> df.eval.gains("y", "s", bins=2).select("bin", "positives", "lift", "cumulative_capture").rows()
        [(1, 1.5, 1.5, 0.75), (2, 0.5, 0.5, 1.0)]
        """
