"""Rules on the mean of any column, such as a judge's score or a latency. They need no truth and no model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.registry import REGISTRY
from plmetrics.files.log import Log
from plmetrics.files.model import Model
from plmetrics.monitor.performance import Ceiling, Change, Drop, Floor, Performance, Side
from plmetrics.monitor.rule import Finding, Rule, groupings
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.sections import Section
from plmetrics.monitor.timeline import Window
from plmetrics.monitor.wording import short
from plmetrics.tables.catalogue import Task

_SHARED = ("weight", "weight_kind", "cluster", "per")


class OfValues(Performance):
    """It comes before a kind of performance rule among the bases, and judges each of its columns."""

    keys, needs_labels, heading = ("options", "columns", "better"), False, "Means"
    usable = "rows with a value"

    @classmethod
    def fits(cls, section: Section) -> bool:
        return True

    def read(self, section: Section) -> None:
        Rule.read(self, section)
        self.choose(section, ("value",), section.title)
        self.direction = section.choice("better", ("higher", "lower"), self.direction)
        if self.key == Drop.key and self.direction is None:
            cause = f"{section.title}: {self.key} must know which way {self.metric} is worse."
            raise WrongValue(cause, 'Add better = "higher" or better = "lower".')

    def of(self, column: str) -> Model:
        """A column in a model's place, with `eval.means` for its summary."""
        return Model(cast("Task", "means"), {**self.model.only(*_SHARED), "columns": [column]})

    def reading(self, log: Log) -> Log:
        for column in self.columns:
            log = self.of(column).request(metrics=[self.spec]).reading(log)
        return log

    @staticmethod
    def findings(scope: Scope, rules: Sequence[OfValues], judged: Sequence[Window]) -> Iterator[Finding]:  # type: ignore[override]
        def columns(own: Sequence[OfValues]) -> list[str]:
            return [name for rule in own for name in rule.reading(Log(())).columns]

        def earlier(rule: OfValues, column: str, by: Sequence[str]) -> Side:
            rows: pl.DataFrame = scope.once((rule, "rows"), partial(scope.held_reference, columns([rule])))
            return Side(scope, rows, by, [rule], rule.of(column))

        rows = scope.held(scope.timeline.rows_in(judged), columns(rules))
        for by in groupings(scope, rules, judged):
            for rule, column in ((one, name) for one in rules for name in one.columns):
                made = partial(earlier, rule, column, by)
                then = scope.once((rule, column, by, scope.level), made) if rule.needs_reference else None
                now = Side(scope, rows, by, [rule], rule.of(column))
                yield from rule.test(rule.blanks(scope, by, judged, column), now, then)

    @staticmethod
    def remarks(scope: Scope, found: Sequence[Finding]) -> Iterator[str]:
        yield from ()

    def measured(self, column: str | None) -> str:
        return self.metric + ("" if column is None else f" of {short(column)}")

    def subject(self, column: str | None) -> str:
        return f"the {self.measured(column)}"


_KINDS: dict[type[Rule], type[Rule]] = {
    kind: type(f"{kind.__name__}OfValues", (OfValues, kind), {}) for kind in (Drop, Change, Floor, Ceiling)
}


def for_values(family: Sequence[type[Rule]], metric: str) -> Sequence[type[Rule]]:
    """The kinds of rule on a metric or, if it reads one column and no truth, their forms for that."""
    if metric in REGISTRY and REGISTRY[metric].task == "value" and any(kind in _KINDS for kind in family):
        return list(_KINDS.values())
    return family
