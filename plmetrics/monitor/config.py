"""What a rule file says, as plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal, TypeAlias

from plmetrics.core.spec import Metric
from plmetrics.drift.reference import Reference
from plmetrics.files.log import Log
from plmetrics.files.request import Request

Task: TypeAlias = Literal["binary", "multiclass", "regression"]
Limit: TypeAlias = Literal["max_drop", "min", "max", "margin"]
Moment: TypeAlias = date | int

STABILITY, MISSING = "stability_index", "missing_share"
PREDICTED = "predicted class"
"""The name under which the predicted classes are watched like a column."""


@dataclass(frozen=True)
class Rule:
    """One limit. A performance rule has a `spec`, and the others have `columns`."""

    name: str
    metric: str
    kind: Limit
    limit: float
    spec: Metric | None = None
    columns: tuple[str, ...] = ()
    challenger: str | tuple[str, ...] | None = None
    point: bool = False
    min_rows: int = 100
    min_per_class: int = 10
    by_segment: bool = True
    require_segments: bool = False


@dataclass(frozen=True)
class Period:
    """The reference: rows of the log or of other `files`, from `start` and before `until`, and any saved bins."""

    start: Moment | None = None
    until: Moment | None = None
    files: tuple[str, ...] = ()
    bins: Mapping[str, Any] | None = None
    saved: Reference | None = None


@dataclass(frozen=True)
class Monitor:
    """`model` holds the arguments of the task's summary: the columns, and how scores become classes."""

    title: str
    log: Log
    task: Task
    model: Mapping[str, Any]
    by: tuple[str, ...]
    time: str | None
    every: str | None
    reference: Period | None
    rules: Sequence[Rule]
    label_delay: str | None = None
    max_age: str | None = None
    false_alarms: float = 0.05

    @property
    def outputs(self) -> list[str]:
        """The model's own columns."""
        return Request(self.task, {role: self.model.get(role) for role in ("y_score", "y_pred")}).inputs()

    def request(self) -> Request:
        """The summary of every metric that a performance rule names. Without such a rule, it reads no labels."""
        specs = [rule.spec for rule in self.rules if rule.spec]
        model = {name: value for name, value in self.model.items() if specs or name not in ("y_true", "cluster")}
        return Request(self.task, {**model, "metrics": specs, "by": list(self.by)})

    def challengers(self) -> list[str]:
        given = [rule.challenger for rule in self.rules if rule.challenger]
        return [name for one in given for name in ([one] if isinstance(one, str) else one)]

    def reading(self) -> Log:
        """The log, told of every column that the rules read."""
        watched = [name for rule in self.rules for name in rule.columns if name != PREDICTED]
        return self.request().reading(self.log).reads(*watched, *self.challengers(), time=self.time)

    def reference_reading(self) -> Log:
        """The same for the reference's own files, which need only what is compared."""
        assert self.reference is not None
        compared = [rule for rule in self.rules if rule.kind == "max_drop" or rule.metric == STABILITY]
        dated = self.reference.start is not None or self.reference.until is not None
        own = replace(self, rules=compared, time=self.time if dated else None)
        return replace(own, log=replace(self.log, source=self.reference.files, labels=None)).reading()
