"""Tables with a row per group."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from plmetrics.tables.catalogue.entry import Frame, Rows, Table

if TYPE_CHECKING:
    import polars as pl

    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.labels import Label
    from plmetrics.core.spec import Metrics
    from plmetrics.inference.settings import Method, WeightKind
    from plmetrics.metrics.base.predictions import Threshold
    from plmetrics.tables.plans import ClassModels, Models


class Summaries(Rows[Frame]):
    @Table(
        "summary.binary",
        tasks=["binary"],
        merges=True,
        reusable=True,
        chart="overview",
        example="--by segment --time ts --every 1w --ci 0.95",
    )
    def binary(
        self,
        y_true: IntoColumn,
        y_score: Models | None = None,
        *,
        y_pred: Models | None = None,
        threshold: Threshold | Mapping[str, Threshold] = None,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        metrics: Metrics | None = None,
        baseline: bool = False,
        ci: float | None = None,
        ci_method: Method = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: WeightKind = "sampling",
        cluster: By = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        period: Every = None,
        overall: bool = False,
        per: By = None,
        long: bool = False,
    ) -> Frame:
        """Precision, recall, AUC and more for two classes.

        The columns are `n`, `n_missing`, `n_positive`, then one column per metric.

        Parameters
        ----------
        y_true, y_score
            Actual labels, and scores.
        y_pred
            Predicted labels, for the count metrics to use instead of a threshold.
        threshold
            A number or a per-row column. By default 0.5, and then scores must lie in [0, 1].
        pos_label
            The positive label. Needed unless labels are Boolean or 0 and 1.
        lower_is_positive
            Low scores mean the positive class.
        metrics
            Names, or `pm.metric(...)`. By default accuracy, precision, recall, F1 and MCC, and with
            scores also AUC and average precision.
        baseline
            Adds `NAME_baseline`: the metric of always predicting the group's majority class, or its base rate.
        long
            A row for each metric, with the same columns whatever the metrics: `metric`, `value`, `low`, `high` and `n`.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [1, 0, 1, None], "s": [0.9, 0.4, 0.4, 0.7]})
        >>> df.eval.binary("y", "s", metrics=["recall", "roc_auc"]).row(0, named=True)
        {'n': 3, 'n_missing': 1, 'n_positive': 2, 'recall': 0.5, 'roc_auc': 0.75}
        """

    @Table(
        "summary.multiclass", tasks=["multiclass"], merges=True, reusable=True, chart="overview", example="--by segment"
    )
    def multiclass(
        self,
        y_true: IntoColumn,
        y_pred: ClassModels | None = None,
        *,
        y_score: ClassModels | None = None,
        labels: Iterable[Label] | None = None,
        average: Literal["macro", "micro", "weighted"] = "macro",
        zero_division: float | None = None,
        metrics: Metrics | None = None,
        baseline: bool = False,
        ci: float | None = None,
        ci_method: Method = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: WeightKind = "sampling",
        cluster: By = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        period: Every = None,
        overall: bool = False,
        per: By = None,
        long: bool = False,
    ) -> Frame:
        """Accuracy, F1, kappa and more for any number of classes.

        The columns are `n`, `n_missing`, then one column per metric.

        Parameters
        ----------
        y_true, y_pred
            Actual and predicted labels.
        y_score
            A list with a column for each class, or one List, Array or Struct column. It may also stand in
            the place of `y_pred`. Without predicted labels, the class with the highest score is predicted.
        labels, average, zero_division
            Passed to each metric that takes them, as for `pm.precision`.
        metrics
            Names, or `pm.metric(...)`. By default accuracy, balanced accuracy, precision, recall, F1,
            MCC and kappa, and with scores also AUC and average precision.
        baseline
            Adds `NAME_baseline`: the metric of always predicting the group's majority class, or its base rates.

        Examples
        --------
        >>> df = pl.DataFrame({"y": ["a", "a", "b", "c"], "p": ["a", "b", "b", "c"]})
        >>> df.eval.multiclass("y", "p", metrics=["accuracy"]).row(0, named=True)
        {'n': 4, 'n_missing': 0, 'accuracy': 0.75}
        """

    @Table(
        "summary.regression", tasks=["regression"], merges=True, reusable=True, chart="overview", example="--by segment"
    )
    def regression(
        self,
        y_true: IntoColumn,
        y_pred: Models,
        *,
        metrics: Metrics | None = None,
        baseline: bool = False,
        ci: float | None = None,
        ci_method: Method = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: WeightKind = "sampling",
        cluster: By = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        period: Every = None,
        overall: bool = False,
        per: By = None,
        long: bool = False,
    ) -> Frame:
        """RMSE, MAE, R2 and more for numeric predictions.

        The columns are `n`, `n_missing`, `target_mean`, `target_std`, then one column per metric.
        `target_std` divides by N, so it is the RMSE of always predicting the mean.

        Parameters
        ----------
        y_true, y_pred
            Observed and predicted values.
        metrics
            Names, or `pm.metric(...)`. By default MSE, RMSE, MAE, R² and bias.
        baseline
            Adds `NAME_baseline`: the metric of always predicting the group's mean or, for absolute errors, median.

        Examples
        --------
        >>> pl.DataFrame({"y": [1, 5], "p": [2, 3]}).eval.regression("y", "p", metrics=["mae"]).row(0)
        (2, 0, 3.0, 2.0, 1.5)
        """

    @Table(
        "summary.means",
        roles={"columns": "number"},
        merges=True,
        reusable=True,
        chart="overview",
        index=["column"],
        example="--columns age,p --ci 0.95",
    )
    def means(
        self,
        columns: IntoColumn | Sequence[IntoColumn],
        *,
        metrics: Metrics | None = None,
        ci: float | None = None,
        ci_method: Method = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: WeightKind = "sampling",
        cluster: By = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
        period: Every = None,
        overall: bool = False,
        per: By = None,
        long: bool = False,
    ) -> Frame:
        """The mean of any columns, such as a judge's score or a latency.

        The columns are `column`, `n`, `n_missing`, then one column per metric.

        Parameters
        ----------
        columns
            Numbers or Booleans. Each has a row, and its nulls leave the others alone.
        metrics
            Names, or `pm.metric(...)`, of metrics that read one column, such as `pass_at_k`. By default the mean.

        Examples
        --------
        >>> pl.DataFrame({"grade": [4, 5, None], "ms": [80, 90, 130]}).eval.means(["grade", "ms"]).rows()
        [('grade', 2, 1, 4.5), ('ms', 3, 0, 100.0)]
        """

    @Table("summary.expressions")
    def metrics(
        self,
        *exprs: pl.Expr | Iterable[pl.Expr],
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        **named: pl.Expr | Every | bool,
    ) -> Frame:
        """Any aggregate expressions, per group and time slice.

        A metric with `ci` gives three columns. `period` and `overall` are taken as by the other summaries, unless
        they are expressions, which they then name.

        Examples
        --------
        >>> df = pl.DataFrame({"g": ["a", "a", "b"], "y": [1, 0, 1], "s": [0.9, 0.2, 0.4]})
        >>> df.eval.metrics(pm.roc_auc("y", "s"), rows=pl.len(), by="g").rows()
        [('a', 1.0, 2), ('b', None, 1)]
        """
