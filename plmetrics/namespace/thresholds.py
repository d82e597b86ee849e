"""`df.eval` methods that move the threshold."""

from __future__ import annotations

from collections.abc import Iterable

from plmetrics.core.columns import IntoColumn
from plmetrics.core.groups import By, Every
from plmetrics.core.labels import Label
from plmetrics.core.spec import Metrics
from plmetrics.namespace.base import Base, Frame
from plmetrics.tables import cutoffs
from plmetrics.tables.models import Models


class Thresholds(Base[Frame]):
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
        data = self._grouped("cutoffs", by, time, every)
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
        data = self._grouped("roc_curve", by, time, every)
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
        data = self._grouped("pr_curve", by, time, every)
        scored = cutoffs.Scored(data, y_true, pos_label, lower_is_positive, weight)
        return self._result(cutoffs.pr_curve(scored, y_score))
