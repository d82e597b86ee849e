"""Why a metric has become worse, and where, from the columns that the rules watch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from plmetrics.core.errors import Problem
from plmetrics.files.log import Log
from plmetrics.monitor.charts import in_segment
from plmetrics.monitor.performance import Performance
from plmetrics.monitor.rule import Finding, Rule
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.timeline import AT
from plmetrics.monitor.wording import number, short
from plmetrics.namespace import Eval

MAX_ROWS = 500_000
"""Of each side. More are thinned, so that a diagnosis does not hold up the verdict."""
MAX_COLUMNS = 30
_NOTABLE = 0.1
"""The share of a change that a column's mix must explain to be named."""


@dataclass(frozen=True)
class Diagnosis:
    """Of one finding: the tables of `explain_change` and `find_slices`, or why there are none."""

    found: Finding
    columns: Sequence[str]
    changes: pl.DataFrame | None = None
    slices: pl.DataFrame | None = None
    problem: str = ""

    @property
    def sentences(self) -> list[str]:
        if self.changes is None or self.slices is None:
            return [f"No diagnosis could be made: {self.problem}"]
        return [*self._why(self.changes), *self._where(self.slices)]

    def _why(self, changes: pl.DataFrame) -> Iterator[str]:
        place, metric = f"In {self.found.place}" if self.found.place else "Overall", self.found.rule.metric
        for first in changes.filter(pl.col("mix").is_finite(), pl.col("change") != 0).head(1).iter_rows(named=True):
            change, part = f"the change of {number(first['change'])} in {metric}", first["mix"] / first["change"]
            if part < _NOTABLE:
                yield f"{place}, no shift in the mix of a watched column explains {change}."
            else:
                yield (
                    f"{place}, a shift in the mix of {short(first['column'])} explains {number(first['mix'])} of "
                    f"{change} ({part:.0%}), and {number(first['within'])} is within its levels."
                )

    def _where(self, slices: pl.DataFrame) -> Iterator[str]:
        if slices.is_empty():
            yield "No slice of the watched columns is confirmed to have worsened more than the rest."
        for row in slices.head(1).iter_rows(named=True):
            yield (
                f"It worsened most where {row['slice']}: {_moved(row, 'value')} in those {row['n']:,} rows, against "
                f"{_moved(row, 'rest')} in the rest."
            )


def diagnosed(scope: Scope, rules: Sequence[Rule], found: Sequence[Finding]) -> Diagnosis | None:
    """That of the worst failure of a measured metric, if there are reference rows and columns to look at."""
    worst = next((one for one in found if one.failed and _explicable(one.rule)), None)
    if worst is None or worst.window is None or scope.reference is None or not scope.monitor.diagnose:
        return None
    rule, known = worst.rule, scope.reference.collect_schema()
    assert isinstance(rule, Performance)
    inputs = rule.reading(Log(())).columns
    # The score is left out, as a narrow range of it says nothing of a cause.
    watched = [*scope.monitor.by, *(name for one in rules if one.watches for name in one.columns)]
    others = {*inputs, *(worst.segment or ()), scope.monitor.time}
    drifting = [one.column for one in found if one.broken]
    columns = [name for name in dict.fromkeys(watched) if name in known and name not in others]
    columns = sorted(columns, key=lambda name: name not in drifting)[:MAX_COLUMNS]
    if not columns or not set(inputs) <= set(known):
        return None
    now, then = (
        _thinned(scope.held(in_segment(rows, worst.segment), [*inputs, *columns]).drop(AT, strict=False))
        for rows in (scope.timeline.rows_in([worst.window]), scope.reference)
    )
    given: dict[str, Any] = {**rule.of_any_task(scope.monitor.model.fitted(scope.schema)), "metric": rule.spec}
    given |= {"reference": then, "columns": columns}
    try:
        return Diagnosis(worst, columns, Eval(now).explain_change(**given), Eval(now).find_slices(**given))
    except Problem as error:
        # The verdict stands without it.
        return Diagnosis(worst, columns, problem=str(error))


def _moved(row: Mapping[str, Any], name: str) -> str:
    return f"{number(row[f'{name}_reference'])} to {number(row[name])}"


def _explicable(rule: Rule) -> bool:
    if not isinstance(rule, Performance) or "per" in rule.model.options:
        return False
    return rule.of_champion and not (rule.estimated or rule.spec.grows)


def _thinned(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.gather_every(math.ceil(max(rows.height, 1) / MAX_ROWS))
