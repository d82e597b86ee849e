"""A table being made: its frame and groups, and the options that many tables share, checked once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import one_by_one
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.groups import By, Grouped
from plmetrics.core.labels import Default, check_labels, check_pos_label
from plmetrics.core.ledger import Ledger
from plmetrics.core.registry import Call, Task
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric
from plmetrics.inference.settings import Uncertainty
from plmetrics.metrics.base.averages import check_average
from plmetrics.metrics.base.class_scores import Scoring, likeliest
from plmetrics.metrics.base.predictions import Threshold

TASKS: Sequence[Task] = ("classification", "ranking", "probability", "regression", "clustering")
_WINDOWS = ("period", "overall")


class Evaluation(Grouped):
    """It takes the shared options out of `given`. Those that a table does not have are None."""

    def __init__(
        self, table: str, rows: pl.LazyFrame, given: dict[str, Any], *, eager: bool, direct: bool = False
    ) -> None:
        # Among named expressions, one may have the name of an option.
        named = given.get("named", {})
        given |= {n: named.pop(n) for n in _WINDOWS if n in named and not isinstance(named[n], pl.Expr)}
        windows = {name: given.pop(name) for name in _WINDOWS if name in given}
        super().__init__(
            table, rows, *(given.pop(key) for key in ("by", "time", "every") if "every" in given), **windows
        )
        self.eager = eager
        """Whether the table is wanted now, so that it may read the rows to learn its own columns."""
        self.direct = direct
        """Whether the rows are in memory and only the finished table is wanted. A state also wants its sums."""
        self.y_true, self.weight, self.metrics = (given.pop(name, None) for name in ("y_true", "weight", "metrics"))
        self.measured: set[str] = set()
        """The columns of the metrics that `specs` has given."""
        with naming(table):
            self.long = options.switch("long", given.pop("long", False))
            self.pos_label = check_pos_label(given.pop("pos_label", None))
            self.labels = check_labels(given.pop("labels", None))
            self.average = options.one_of(
                "average", given.pop("average", None), (None, "macro", "micro", "weighted", "samples")
            )
            self.lower_is_positive = options.switch("lower_is_positive", given.pop("lower_is_positive", False))
            self.zero_division = given.pop("zero_division", None)
            check_average("binary", self.zero_division)
            if (cluster := given.get("cluster")) is not None:
                given["cluster"] = [source for _, source in self.expand("cluster", cluster)]
                if not given["cluster"] and isinstance(cluster, pl.Expr):
                    raise WrongValue(f"{arg('cluster')} is a selector that matches no column.", "Name its columns.")
            self.uncertainty = Uncertainty.asked(given) if "resamples" in given else None
        self.average_over("per", given.pop("per", None))

    def average_over(self, role: str, per: By) -> None:
        """Gather every term for each unit. `per` are the columns that tell the units apart, given as `role`."""
        with naming(self.table):
            self.per, self.per_role = self.expand(role, per), role
            if not self.per and isinstance(per, pl.Expr):
                raise WrongValue(f"{arg(role)} is a selector that matches no column.", "Name its columns.")
        for _, source in self.per:
            self.split(role, source)
        if self.per and self.uncertainty and self.uncertainty.cluster is not None:
            self.split("cluster", self.uncertainty.cluster)

    @property
    def testing(self) -> Uncertainty:
        """The same, for a table that cannot do without."""
        if self.uncertainty is None:
            raise WrongType(f"{self.table}: {arg('ci')} must be a number, not None.", "Pass a level, such as 0.95.")
        return self.uncertainty

    def specs(self, default: Iterable[str | Metric], *tasks: Task) -> list[Metric]:
        """The user's `metrics`, which must be of these tasks, or else the built-in ones of these names."""
        usual = (spec.built_in(one) if isinstance(one, str) else one for one in default)
        found = spec.chosen(usual if self.metrics is None else self.metrics, tasks, self.table)
        self.measured.update(one.column for one in found)
        return found

    def labelled(self, ledger: Ledger | None = None, **inputs: object) -> Sample:
        """The rows that have a truth, a weight and these inputs."""
        weight = {} if self.weight is None else {"weight": self.weight}
        columns = self.columns(one_by_one({"y_true": self.y_true, **inputs, **weight}))
        return Sample(self.table, columns, ledger or Ledger())

    def has_class_scores(self, output: object) -> bool:
        """Whether a model has several columns of scores, or a nested one. Beside a list of labels, that is one too."""
        several = isinstance(output, list | tuple) or self.column("y_pred", output).dtype.is_nested()
        return several and not self.column("y_true", self.y_true).dtype.is_nested()

    def _of_likeliest(self, metric: Metric, scores: object) -> Call:
        call = self.call(metric, likeliest(self.y_true, scores, self.labels, self.weight, self.table), None)

        scoring = Scoring.of(scores, None, self.labels)

        def formula(sample: Sample) -> pl.Expr:
            # Some checks need all the rows, such as that the columns are classes and not models.
            scoring.classes(sample)
            return call.formula(sample)

        return replace(call, inputs={**call.inputs, "y_score": scores}, formula=formula)

    def call(self, metric: Metric, output: object, threshold: Threshold) -> Call:
        """A metric of any task on one model's column.

        To a count metric, a float column holds scores unless `labels` or `average` says that it holds classes.
        """
        if metric.definition.own_predictions:
            return spec.call(metric, self.y_true, output, weight=self.weight)
        takes, role = metric.definition.options, metric.definition.arguments[-1]
        truth = [] if metric.definition.task == "value" else [self.y_true]
        if truth and self.y_true is None:
            cure = f"For a column that needs none, such as a judge's score, use {opt('metrics', 'mean')}."
            raise WrongType(f"{self.table}: {metric.name} needs {arg('y_true')}.", cure)
        if not isinstance(output, list | tuple):
            self.column(role, output)
        if "threshold" in takes and threshold is None and self.has_class_scores(output):
            return self._of_likeliest(metric, output)
        if isinstance(output, list | tuple) and role != "y_score":
            raise WrongType(
                f"{self.table}: a list of columns is one model's class scores, which {metric.name} does not take.",
                "Pass one column of predictions.",
            )
        cut: Threshold | Default = threshold
        if "threshold" in takes and threshold is None:
            dtype = self.column("y_pred", output).dtype
            classes = self.labels or self.average or {"labels", "average", "matrix"} & set(metric.options)
            cut = Default.THRESHOLD if (dtype.is_float() or dtype.is_decimal()) and not classes else None
        if self.lower_is_positive and "lower_is_positive" not in takes:
            raise WrongValue(
                f"{self.table}: {opt('lower_is_positive', True)} does not apply to {metric.name}.",
                "Leave one out.",
            )
        shared = {"pos_label": self.pos_label, "labels": self.labels, "average": self.average, "weight": self.weight}
        return spec.call(metric, *truth, output, threshold=cut, lower_is_positive=self.lower_is_positive, **shared)
