"""What a rule file says of its log and its reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from plmetrics.drift.reference import Reference
from plmetrics.files.log import Log
from plmetrics.files.model import Model
from plmetrics.monitor.clock import Moment


@dataclass(frozen=True)
class Period:
    """The reference: rows of the log or of other `files`, from `start` and before `until`, and any saved bins."""

    start: Moment | None
    until: Moment | None
    files: tuple[str, ...]
    bins: Mapping[str, Any]
    saved: Reference | None

    @property
    def dated(self) -> bool:
        return self.start is not None or self.until is not None


@dataclass(frozen=True)
class Monitor:
    """All of a rule file but its rules."""

    title: str
    log: Log
    model: Model
    by: tuple[str, ...]
    time: str | None
    every: str | None
    reference: Period | None
    label_delay: str | None
    max_age: str | None
    false_alarms: float
    false_alarms_per: str | None = None
    """The span that the budget covers. With one, only complete slices are judged, and their evidence adds up."""
    diagnose: bool = True
