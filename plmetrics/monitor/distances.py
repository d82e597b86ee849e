"""The rules on drift that compare the rows themselves."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.groups import Grouped
from plmetrics.drift import distances
from plmetrics.drift.binning import BinOptions
from plmetrics.monitor.drift import COLUMNS_A_PASS, StabilityIndex
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.rule import Estimate, Finding, groupings
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.timeline import AT, Window, private
from plmetrics.monitor.wording import Segment, short
from plmetrics.tables.row_distances import Compared, compare, needs_rows, require_order
from plmetrics.tables.sides import Side, source_of


class RowDistance(StabilityIndex):
    """A column of numbers or times has moved from the reference. Its missing values are left out."""

    keys = ("columns",)

    def check(self, monitor: Monitor) -> None:
        if monitor.reference is not None and monitor.reference.saved is not None:
            raise WrongValue(*needs_rows(self.metric))
        super().check(monitor)

    @staticmethod
    def findings(scope: Scope, rules: Sequence[StabilityIndex], judged: Sequence[Window]) -> Iterator[Finding]:
        columns = list(dict.fromkeys(name for rule in rules for name in rule.columns))
        rows, weight = scope.timeline.rows_in(judged), scope.monitor.model.only("weight").values()
        for start in range(0, len(columns), COLUMNS_A_PASS):
            some = columns[start : start + COLUMNS_A_PASS]
            now, then = scope.held(rows, [*some, *weight]), scope.held_reference([*some, *weight])
            for by in groupings(scope, rules, judged):
                for column in some:
                    own = [rule for rule in rules if column in rule.columns and (rule.by_segment or not by)]
                    found = _compared(scope, now, then, by, column, [rule.metric for rule in own]) if own else {}
                    for rule in own:
                        for (at, *segment), blank in rule.blanks(scope, by, judged, column):
                            yield _judged(blank, found.get((*segment, at), Compared(0, 0, {})), scope.level)

    def measured(self, column: str | None) -> str:
        return f"{self.heading} of {short(column)}"


class KolmogorovSmirnov(RowDistance):
    measure, heading, bounds = distances.kolmogorov_smirnov.__name__, "Kolmogorov-Smirnov distance", (0, 1)


class Wasserstein(RowDistance):
    measure, heading = distances.wasserstein.__name__, "Wasserstein distance"


class NormedWasserstein(RowDistance):
    measure, heading = distances.wasserstein_normed.__name__, "Wasserstein distance (normed)"


def _compared(
    scope: Scope, now: pl.DataFrame, then: pl.DataFrame, by: Sequence[str], column: str, measures: Sequence[str]
) -> dict[Segment, Compared]:
    """By segment and window."""
    given = scope.monitor.model.options
    side = Side(Grouped(measures[0], now.lazy(), private(by, now.schema), AT), [column], given.get("weight"))
    source = source_of(side, then, given.get("weight"))
    binnings = source.meet(side, BinOptions(None, None, None, None))
    if now.height:
        require_order(measures[0], binnings)
    found = compare(side, source, binnings, measures, frequency=given.get("weight_kind") == "frequency")
    return {key: one for _, keys, own in found for key, one in zip(keys.iter_rows(), own, strict=True)}


def _judged(blank: Finding, compared: Compared, level: float) -> Finding:
    rule, what = blank.rule, "rows with a value"
    distance = compared.distances.get(rule.metric)
    value = None if distance is None or math.isnan(distance.normed) else distance.normed
    found = replace(blank, n=compared.n, n_reference=compared.n_reference, value=value)
    if reason := rule.too_few(compared.n, what) or rule.too_few(compared.n_reference, what, "the reference"):
        return found.unjudged(reason)
    if distance is None or value is None or not (rule.point or math.isfinite(distance.bias + distance.scale)):
        return found.unjudged("it has infinite values")
    low, high = (value, value) if rule.point else distance.bounds((1 - level) / 2)
    high = min(high, rule.bounds[1])
    gap = distance.value - rule.limit * distance.unit
    lean = gap / distance.scale if distance.scale else 0.0
    return replace(found, interval=(low, high), leans=[lean]).judged(Estimate(value, low, high), level)
