"""The table of how a model treats groups of people."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plmetrics.tables.catalogue.entry import Frame, Rows, Table

if TYPE_CHECKING:
    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.labels import Label
    from plmetrics.core.spec import Metrics
    from plmetrics.inference.settings import Method, WeightKind
    from plmetrics.metrics.base.predictions import Threshold
    from plmetrics.tables.plans import Models


class Fairness(Rows[Frame]):
    @Table(
        "fairness.fairness",
        tasks=["binary"],
        roles={"group": "key"},
        merges=True,
        chart="fairness",
        index=["group", "metric"],
        columns=["metric", "value", "difference", "ratio", "is_reference"],
        example="--group segment --ci 0.95",
    )
    def fairness(
        self,
        y_true: IntoColumn,
        y_pred: Models,
        *,
        group: IntoColumn,
        reference_group: Label | None = None,
        threshold: Threshold = None,
        metrics: Metrics | None = None,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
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
    ) -> Frame:
        """Each group's metrics against a reference group's.

        A row for each group and metric: the group's column, then
        `metric n n_missing value difference ratio is_reference`. `difference` is the group's value minus the
        reference group's, and `ratio` the one over the other. With `ci`, each of the three has an interval.

        Parameters
        ----------
        y_true, y_pred
            What happened, and the predictions or scores.
        group
            The column of groups, such as sex. Null is a group of its own.
        reference_group
            The group to compare with. By default the largest of each segment and time slice, other than null.
        threshold
            For count metrics; 0.5 by default if the column is floats in [0, 1].
        metrics
            Metrics of any task. By default `selection_rate`, `recall`, `fpr` and `precision`.
        pos_label, lower_is_positive
            Passed to each metric that takes them.

        Examples
        --------
        >>> df = pl.DataFrame({"sex": ["f", "f", "m", "m", "m", "m"], "y": 1, "p": [1, 0, 1, 1, 1, 1]})
        >>> df.eval.fairness("y", "p", group="sex", metrics="recall").select("sex", "difference", "ratio").rows()
        [('f', -0.5, 0.5), ('m', 0.0, 1.0)]
        """
