"""`df.eval`: each method checks nothing and computes nothing, and hands over to a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Generic, Literal, TypeVar, cast, overload

import polars as pl

from plmetrics.core.columns import IntoColumn
from plmetrics.core.frame import By, Every, Grouped
from plmetrics.core.labels import Label
from plmetrics.core.plan import collect
from plmetrics.core.predictions import Threshold
from plmetrics.core.sources import as_frame
from plmetrics.core.spec import Metrics
from plmetrics.tables import confusion, cutoffs, summary
from plmetrics.tables.models import Models

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


class Eval(Generic[Frame]):
    """Evaluation tables of a frame. `df.eval` is the same object, in a form that type checkers cannot see.

    An eager frame gives eager tables, and a lazy one gives lazy plans. Every table takes these options:

    by
        Columns or expressions to group by. They start the result, which is sorted by them.
    time, every
        A time column, and the length of its slices, such as `"1w"`. Without `every`, each distinct
        value is a slice.
    weight
        Each row's weight.

    In place of a column of scores or predictions, `{"name": column, ...}` evaluates several models and
    adds a `model` column.

    Parameters
    ----------
    frame
        A Polars or pandas frame, or a pyarrow table, dataset or reader. A dataset gives lazy plans.
    """

    @overload
    def __init__(self: Eval[pl.DataFrame], frame: pl.DataFrame) -> None: ...

    @overload
    def __init__(self: Eval[pl.LazyFrame], frame: pl.LazyFrame) -> None: ...

    @overload
    def __init__(self: Eval[Any], frame: Any) -> None: ...

    def __init__(self, frame: Any) -> None:
        source = as_frame(frame)
        self._eager = isinstance(source, pl.DataFrame)
        # Even for a DataFrame: the streaming engine groups several times faster.
        self._frame = source.lazy()

    def _result(self, plan: pl.LazyFrame) -> Frame:
        return cast(Frame, collect(plan) if self._eager else plan)

    def metrics(
        self,
        *exprs: pl.Expr | Iterable[pl.Expr],
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        **named: pl.Expr,
    ) -> Frame:
        """Any aggregate expressions, per group and time slice.

        Examples
        --------
        >>> df = pl.DataFrame({"g": ["a", "a", "b"], "y": [1, 0, 1], "s": [0.9, 0.2, 0.4]})
        >>> df.eval.metrics(pm.roc_auc("y", "s"), rows=pl.len(), by="g").rows()
        [('a', 1.0, 2), ('b', None, 1)]
        """
        return self._result(summary.expressions(Grouped("metrics", self._frame, by, time, every), exprs, named))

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
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """A two-class summary: `n`, `n_missing`, `n_positive`, then one column per metric.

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

        Examples
        --------
        >>> df = pl.DataFrame({"y": [1, 0, 1, None], "s": [0.9, 0.4, 0.4, 0.7]})
        >>> df.eval.binary("y", "s", metrics=["recall", "roc_auc"]).row(0, named=True)
        {'n': 3, 'n_missing': 1, 'n_positive': 2, 'recall': 0.5, 'roc_auc': 0.75}
        """
        plan = summary.binary(
            Grouped("binary", self._frame, by, time, every),
            y_true,
            y_score,
            y_pred=y_pred,
            threshold=threshold,
            pos_label=pos_label,
            lower_is_positive=lower_is_positive,
            metrics=metrics,
            weight=weight,
        )
        return self._result(plan)

    def multiclass(
        self,
        y_true: IntoColumn,
        y_pred: Models,
        *,
        labels: Iterable[Label] | None = None,
        average: Literal["macro", "micro", "weighted"] = "macro",
        zero_division: float | None = None,
        metrics: Metrics | None = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """A summary for any number of classes: `n`, `n_missing`, then one column per metric.

        Parameters
        ----------
        y_true, y_pred
            Actual and predicted labels.
        labels, average, zero_division
            Passed to each metric that takes them, as for `pm.precision`.
        metrics
            Names, or `pm.metric(...)`. By default accuracy, balanced accuracy, precision, recall, F1,
            MCC and kappa.

        Examples
        --------
        >>> df = pl.DataFrame({"y": ["a", "a", "b", "c"], "p": ["a", "b", "b", "c"]})
        >>> df.eval.multiclass("y", "p", metrics=["accuracy"]).row(0, named=True)
        {'n': 4, 'n_missing': 0, 'accuracy': 0.75}
        """
        plan = summary.multiclass(
            Grouped("multiclass", self._frame, by, time, every),
            y_true,
            y_pred,
            labels=labels,
            average=average,
            zero_division=zero_division,
            metrics=metrics,
            weight=weight,
        )
        return self._result(plan)

    def regression(
        self,
        y_true: IntoColumn,
        y_pred: Models,
        *,
        metrics: Metrics | None = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """A regression summary: `n`, `n_missing`, `target_mean`, `target_std`, then one column per metric.

        `target_std` divides by N, so it is the RMSE of always predicting the mean.

        Parameters
        ----------
        y_true, y_pred
            Observed and predicted values.
        metrics
            Names, or `pm.metric(...)`. By default MSE, RMSE, MAE, R² and bias.

        Examples
        --------
        >>> pl.DataFrame({"y": [1, 5], "p": [2, 3]}).eval.regression("y", "p", metrics=["mae"]).row(0)
        (2, 0, 3.0, 2.0, 1.5)
        """
        data = Grouped("regression", self._frame, by, time, every)
        return self._result(summary.regression(data, y_true, y_pred, metrics=metrics, weight=weight))

    def per_class(
        self,
        y_true: IntoColumn,
        y_pred: Models,
        *,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
        metrics: Metrics | None = None,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Each class against the rest: `label`, `support`, then one column per metric.

        Parameters
        ----------
        y_true, y_pred
            Actual and predicted labels.
        labels
            The classes to list, in order. By default, those in each group.
        zero_division
            0 or 1, to use where a rate is undefined.
        metrics
            Any count metrics. By default precision, recall and F1.

        Examples
        --------
        >>> df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
        >>> df.eval.per_class("y", "p", metrics=["precision", "recall"]).rows()
        [('a', 2, 1.0, 0.5), ('b', 1, 0.5, 1.0)]
        """
        data = Grouped("per_class", self._frame, by, time, every)
        plan = confusion.per_class(
            data, y_true, y_pred, labels=labels, metrics=metrics, zero_division=zero_division, weight=weight
        )
        return self._result(plan)

    def confusion_matrix(
        self,
        y_true: IntoColumn,
        y_pred: Models,
        *,
        labels: Iterable[Label] | None = None,
        normalize: confusion.Normalize = None,
        wide: bool = False,
        threshold: Threshold = None,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Every cell of the confusion matrix, empty ones included: `actual`, `predicted`, `count`.

        Parameters
        ----------
        y_true, y_pred
            Actual and predicted labels. With `threshold`, `y_pred` holds scores.
        labels
            Every class, in order. By default, those in the whole frame.
        normalize
            `"actual"`, `"predicted"` or `"all"` makes `count` a share of that total.
        wide
            One row per actual class and one column per predicted class. A lazy frame needs `labels`.
        threshold, pos_label, lower_is_positive
            Make two classes. With a `pos_label` and no `labels`, they are shown as true and false.

        Examples
        --------
        >>> df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
        >>> df.eval.confusion_matrix("y", "p", wide=True).to_dicts()
        [{'actual': 'a', 'a': 1, 'b': 1}, {'actual': 'b', 'a': 0, 'b': 1}]
        """
        plan = confusion.confusion_matrix(
            Grouped("confusion_matrix", self._frame, by, time, every),
            y_true,
            y_pred,
            labels=labels,
            normalize=normalize,
            threshold=threshold,
            pos_label=pos_label,
            lower_is_positive=lower_is_positive,
            wide=wide,
            weight=weight,
            eager=self._eager,
        )
        return self._result(plan)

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
        """A row per threshold, strictest first: `threshold tp fp fn tn tpr fpr precision`, then `metrics`.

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
        data = Grouped("cutoffs", self._frame, by, time, every)
        scored = cutoffs.Scored(data, y_true, pos_label, lower_is_positive, weight)
        return self._result(cutoffs.cutoffs(scored, y_score, thresholds, metrics))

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
        """`threshold`, `fpr` and `tpr` at every distinct score, after a start at an infinite threshold.

        Examples
        --------
        >>> pl.DataFrame({"y": [1, 0], "s": [0.9, 0.6]}).eval.roc_curve("y", "s").rows()
        [(inf, 0.0, 0.0), (0.9, 0.0, 1.0), (0.6, 1.0, 1.0)]
        """
        data = Grouped("roc_curve", self._frame, by, time, every)
        scored = cutoffs.Scored(data, y_true, pos_label, lower_is_positive, weight)
        return self._result(cutoffs.roc_curve(scored, y_score))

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
        """`threshold`, `recall` and `precision` at every distinct score, after a start with precision 1.

        Examples
        --------
        >>> pl.DataFrame({"y": [1, 0], "s": [0.9, 0.6]}).eval.pr_curve("y", "s").rows()
        [(inf, 0.0, 1.0), (0.9, 1.0, 1.0), (0.6, 1.0, 0.5)]
        """
        data = Grouped("pr_curve", self._frame, by, time, every)
        scored = cutoffs.Scored(data, y_true, pos_label, lower_is_positive, weight)
        return self._result(cutoffs.pr_curve(scored, y_score))


def install() -> None:
    """Add `eval` to Polars' frames.

    Polars' own registration caches the namespace on the frame. That would go stale after `extend` or
    any other change in place, and the reference cycle would keep a large frame alive.
    """
    for frame_type in (pl.DataFrame, pl.LazyFrame):
        frame_type.eval = property(Eval, doc=Eval.__doc__)  # type: ignore[union-attr]
