"""`pm.Verdict`, of findings that have the worst first."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import polars as pl

from plmetrics.core.errors import WrongType
from plmetrics.monitor.rule import Finding, Status

_NUMBERS = ("value", "low", "high", "reference", "drop", "drop_low", "drop_high", "limit", "detectable")
_BIN = pl.Struct({"bin": pl.String, **dict.fromkeys(("share_reference", "share", "contribution"), pl.Float64)})
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("status", "rule", "metric", "column", "segment", "slice"), pl.String),
    **dict.fromkeys(_NUMBERS, pl.Float64),
    **dict.fromkeys(("n", "n_reference"), pl.Int64),
    "message": pl.String,
    "bins": pl.List(_BIN),
    "since": pl.String,
    "new": pl.Boolean,
    "slices": pl.Int64,
    "estimated": pl.Boolean,
}


class Judgement(NamedTuple):
    """`doubts` of the log, and labels that have `stopped`, keep the findings from being a pass."""

    found: list[Finding]
    doubts: list[str]
    stopped: list[str]
    level: float


class Verdict:
    """What `pm.check` returns. It has no truth value: read its `status` or `exit_code`."""

    def __init__(self, judgement: Judgement, notes: Sequence[str], diagnosis: Sequence[str] = (), /) -> None:
        found, doubts, stopped, level = judgement
        self._found, self._notes, self._level = found, list(dict.fromkeys(notes)), level
        self._diagnosis = list(diagnosis)
        self._failed = [one.message for one in found if one.failed]
        judged = {one.rule for one in found if one.status != "not judged" or one.blocks}
        idle = {one.rule.name: None for one in found if one.rule not in judged and not one.rule.warn}
        self._doubts = [
            *doubts,
            *(one.message for one in found if one.blocks),
            *stopped,
            *(f"The rule {name!r} could be judged in no segment." for name in idle),
        ]

    @property
    def status(self) -> Literal["pass", "degraded", "not enough data"]:
        """Degraded outranks not enough data."""
        return "degraded" if self._failed else "not enough data" if self._doubts else "pass"

    @property
    def exit_code(self) -> int:
        """0 for a pass, 1 if degraded, and 3 for not enough data."""
        return {"pass": 0, "degraded": 1, "not enough data": 3}[self.status]

    @property
    def summary(self) -> str:
        """The verdict in a sentence."""
        counts = {status: sum(one.status == status for one in self._found) for status in get_args(Status)}
        words = {
            "fail": "failed",
            "warn": "warned",
            "pass": "passed",
            "inconclusive": "inconclusive",
            "not judged": "not judged",
        }
        tally = ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if counts[status])
        slices = sorted({one.slice for one in self._found if one.slice is not None})
        when = f" on the slice{'s' * (len(slices) > 1)} from {' and '.join(slices)}" if slices else ""
        return f"{self.status.capitalize()}. Checks{when}: {tally}."

    @property
    def reasons(self) -> list[str]:
        """Why it is not a pass, with the failures first."""
        return [*self._failed, *self._doubts]

    @property
    def warnings(self) -> list[str]:
        """What is broken among the rules that only warn."""
        return [one.message for one in self._found if one.status == "warn"]

    @property
    def diagnosis(self) -> list[str]:
        """Why the worst failure of a metric came about, and where. It describes, and proves no cause."""
        return list(self._diagnosis)

    @property
    def notes(self) -> list[str]:
        """What else there is to know, such as a partial slice, or segments that are new or have vanished."""
        return list(self._notes)

    @property
    def findings(self) -> pl.DataFrame:
        """A row for each rule, column and segment, worst first. `segment` is null for the overall one."""
        return pl.DataFrame([{**_row(one), "segment": one.place} for one in self._found], schema=_SCHEMA)

    def to_json(self) -> str:
        """All of the above as strict JSON. There, a finding's `segment` maps each key to its value."""
        about = {name: getattr(self, name) for name in ("status", "exit_code", "summary", "reasons", "notes")}
        whole = {**about, "level": self._level, "findings": [_row(one) for one in self._found]}
        whole |= {"warnings": self.warnings, "diagnosis": self.diagnosis}
        return json.dumps(_strict(whole), indent=1, default=str, allow_nan=False) + "\n"

    def __bool__(self) -> bool:
        raise WrongType("A verdict has three outcomes.", "Compare its status with 'pass', or use its exit_code.")

    def __repr__(self) -> str:
        return f"Verdict({self.summary!r})"


def _row(one: Finding) -> dict[str, Any]:
    drop = one.tested if one.tested and one.rule.tests_gap else (None,) * 3
    numbers = (one.value, *(one.interval or (None, None)), one.reference, *drop, one.rule.limit, one.detectable)
    return {
        "status": one.status,
        "rule": one.rule.name,
        "metric": one.rule.metric,
        "column": one.column,
        "segment": one.segment,
        "slice": one.slice,
        **{name: None if x is None or math.isnan(x) else float(x) for name, x in zip(_NUMBERS, numbers, strict=True)},
        "n": one.n,
        "n_reference": one.n_reference,
        "message": one.message,
        "bins": list(one.bins),
        "since": one.since,
        "new": one.new,
        "slices": one.slices,
        "estimated": one.rule.estimated,
    }


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
