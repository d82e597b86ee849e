"""Tables with a row per class or cell."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from plmetrics.tables.catalogue.entry import Frame, Rows, Shown, Table

if TYPE_CHECKING:
    from plmetrics.core.columns import IntoColumn
    from plmetrics.core.groups import By, Every
    from plmetrics.core.labels import Label
    from plmetrics.core.spec import Metrics
    from plmetrics.inference.settings import Method, WeightKind
    from plmetrics.metrics.base.predictions import Threshold
    from plmetrics.tables.confusion import Normalize
    from plmetrics.tables.plans import ClassModels, Models


class Classes(Rows[Frame]):
    @Table(
        "per_class.per_class",
        known_as=["classification_report", "precision_recall_fscore_support"],
        tasks=["multiclass"],
        merges=True,
        chart="overview",
        index=["label"],
        report=(),
    )
    def per_class(
        self,
        y_true: IntoColumn,
        y_pred: ClassModels,
        *,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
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
        long: bool = False,
    ) -> Frame:
        """Each class against the rest.

        The columns are `label`, `support`, then one column per metric.

        Parameters
        ----------
        y_true, y_pred
            Actual and predicted labels. `y_pred` may be a List, Array or Struct of class scores, whose
            largest is taken.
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

    @Table(
        "confusion.confusion_matrix",
        tasks=["binary", "multiclass"],
        merges=True,
        chart="confusion",
        index=["actual", "predicted"],
        columns=["actual", "predicted", "count"],
        report=[Shown(5, "Confusion matrix", "Actual against predicted class.", of_class_pairs=True)],
        example="--threshold 0.3",
    )
    def confusion_matrix(
        self,
        y_true: IntoColumn,
        y_pred: ClassModels,
        *,
        labels: Iterable[Label] | None = None,
        normalize: Normalize = None,
        wide: bool = False,
        threshold: Threshold = None,
        pos_label: Label | None = None,
        lower_is_positive: bool = False,
        by: By = None,
        time: IntoColumn | None = None,
        every: Every = None,
        weight: IntoColumn | None = None,
    ) -> Frame:
        """Every cell of the confusion matrix, empty ones included.

        The columns are `actual`, `predicted` and `count`.

        Parameters
        ----------
        y_true, y_pred
            Actual and predicted labels. With `threshold`, `y_pred` holds scores. Of a List, Array or Struct of
            class scores, the largest is taken.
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

    @Table(
        "multilabel.multilabel",
        known_as=["multilabel_confusion_matrix"],
        tasks=["multiclass"],
        merges=True,
        chart="overview",
        index=["label"],
        report=(),
        example="--truth tags --pred tagged --average micro",
    )
    def multilabel(
        self,
        y_true: IntoColumn,
        y_pred: Models,
        *,
        labels: Iterable[Label] | None = None,
        average: Literal["macro", "micro", "weighted", "samples"] = "macro",
        per_label: bool = False,
        zero_division: float | None = None,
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
        long: bool = False,
    ) -> Frame:
        """Subset accuracy, Hamming loss, F1 and more for a set of labels in each row.

        The columns are `n`, `n_missing`, then one column per metric.

        Parameters
        ----------
        y_true, y_pred
            Lists of actual and predicted labels, or JSON text of such lists. An empty list has no labels, a
            repeated label counts once, and a null list, or one that holds a null, leaves its row out.
        labels
            Every label. By default, those in each group.
        average
            A rate's mean over labels (macro), that mean by their sizes (weighted), the rate of the summed
            counts (micro), or the mean of each row's own rate (samples).
        per_label
            One row per label, with `label` and `support` in place of `n` and `n_missing`.
        metrics
            Any rates, `accuracy` and `hamming_loss`. By default `subset_accuracy`, which is `accuracy`, Hamming
            loss, Jaccard, precision, recall and F1.

        Examples
        --------
        >>> df = pl.DataFrame({"y": [["a", "b"], ["b"]], "p": [["a"], ["b"]]})
        >>> df.eval.multilabel("y", "p").select("subset_accuracy", "hamming_loss", "recall").row(0)
        (0.5, 0.25, 0.75)
        """
