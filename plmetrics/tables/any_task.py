"""A metric of any task on one model's column, for the tables that take them all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from plmetrics.core import options, spec
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.groups import Grouped
from plmetrics.core.labels import Default, Label, check_labels, check_pos_label
from plmetrics.core.registry import Call, Task
from plmetrics.core.spec import Metric
from plmetrics.inference.settings import Uncertainty
from plmetrics.metrics.base.predictions import Threshold

TASKS: Sequence[Task] = ("classification", "ranking", "probability", "regression", "clustering")


def required(data: Grouped, uncertainty: Uncertainty | None) -> Uncertainty:
    if uncertainty is None:
        raise WrongType(f"{data.table}: {arg('ci')} must be a number, not None.", "A test needs a level, such as 0.95.")
    return uncertainty


@dataclass(frozen=True, eq=False)
class Target:
    """What the models predict, and the options that their metrics share."""

    data: Grouped
    y_true: IntoColumn
    pos_label: Label | None
    labels: tuple[Label, ...] | None
    average: str | None
    lower_is_positive: bool
    weight: IntoColumn | None

    @classmethod
    def of(
        cls,
        data: Grouped,
        y_true: IntoColumn,
        pos_label: Label | None,
        labels: Iterable[Label] | None,
        average: str | None,
        lower_is_positive: bool,
        weight: IntoColumn | None,
    ) -> Target:
        with naming(data.table):
            options.one_of("average", average, (None, "macro", "micro", "weighted"))
            flipped = options.switch("lower_is_positive", lower_is_positive)
            return cls(data, y_true, check_pos_label(pos_label), check_labels(labels), average, flipped, weight)

    def call(self, metric: Metric, output: object, threshold: Threshold) -> Call:
        """To a count metric, a float column holds scores unless `labels` or `average` says that it holds classes."""
        takes, role = metric.definition.options, metric.definition.arguments[-1]
        if not isinstance(output, list | tuple):
            self.data.column(role, output)
        elif role != "y_score":
            raise WrongType(
                f"{self.data.table}: a list of columns is one model's class scores, which {metric.name} does not take.",
                "Pass one column of predictions.",
            )
        cut: Threshold | Default = threshold
        if "threshold" in takes and threshold is None:
            dtype = self.data.column("y_pred", output).dtype
            classes = self.labels or self.average or {"labels", "average", "matrix"} & set(metric.options)
            cut = Default.THRESHOLD if (dtype.is_float() or dtype.is_decimal()) and not classes else None
        if self.lower_is_positive and "lower_is_positive" not in takes:
            raise WrongValue(
                f"{self.data.table}: {opt('lower_is_positive', True)} does not apply to {metric.name}.",
                "Leave one out.",
            )
        shared = {"pos_label": self.pos_label, "labels": self.labels, "average": self.average, "weight": self.weight}
        return spec.call(metric, self.y_true, output, threshold=cut, lower_is_positive=self.lower_is_positive, **shared)
