"""The rules on drift that read bins. They need no labels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, ClassVar

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue, col
from plmetrics.core.options import nearest
from plmetrics.core.plan import collect
from plmetrics.drift.distances import ON_BINS, ON_ROWS, jensen_shannon
from plmetrics.drift.reference import Reference
from plmetrics.files.log import Log
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.rule import Estimate, Finding, Rule, groupings
from plmetrics.monitor.scope import Scope, by_segment
from plmetrics.monitor.sections import Section
from plmetrics.monitor.timeline import AT, Window, private
from plmetrics.monitor.wording import Segment, bin_name, short
from plmetrics.namespace import Eval
from plmetrics.tables.catalogue import TABLES
from plmetrics.tables.plans import Gathered, Sums

PREDICTED = "predicted class"
"""The name under which the predicted classes are watched like a column."""
COLUMNS_A_PASS = 8
BINS_SHOWN = 3


class StabilityIndex(Rule):
    """A column has moved from the reference."""

    measure, key = "stability_index", "max"
    keys: ClassVar[tuple[str, ...]] = ("columns", "predicted_class")
    needs_reference, adds_up, bounds = True, True, (0, math.inf)
    heading = "Stability"

    @property
    def measures(self) -> list[str]:
        """What it asks of the table `stability`, beyond the index."""
        return [self.metric] * (self.metric in ON_BINS | ON_ROWS)

    def read(self, section: Section) -> None:
        if self.model.task == "regression":
            section.refuse("predicted_class", self.metric)
        if section.get("predicted_class", bool) and self.model.outputs:
            self.columns += (PREDICTED,)
        else:
            super().read(section)

    def check(self, monitor: Monitor) -> None:
        """Saved bins can judge only the groups that they were made for."""
        super().check(monitor)
        if monitor.reference is None or (saved := monitor.reference.saved) is None:
            return
        if self.require_segments and (absent := [name for name in monitor.by if name not in saved.by]):
            raise WrongValue(
                f"the rule {self.name!r} has require_segments, but the saved reference has no bins for each "
                f"{col(absent[0])}.",
                "Save it again, grouped by that.",
            )
        if saved.by and not self.by_segment:
            raise WrongValue(
                f"the rule {self.name!r} has by_segment = false, but the saved reference has bins only for each "
                f"{col(saved.by[0])}.",
                "Save it again without groups.",
            )
        if not saved.n:
            raise WrongValue("The saved reference is empty.", "Make it again from some rows.")
        if absent := [name for name in saved.by if name not in monitor.by]:
            raise WrongValue(f"The saved reference has bins for each {col(absent[0])}.", "Add that to by in [data].")

    def reading(self, log: Log) -> Log:
        return log.reads(*(name for name in self.columns if name != PREDICTED))

    @staticmethod
    def findings(scope: Scope, rules: Sequence[StabilityIndex], judged: Sequence[Window]) -> Iterator[Finding]:
        monitor, period = scope.monitor, scope.monitor.reference
        assert period is not None
        if (saved := period.saved) and monitor.by:
            groups = f"for each {' and '.join(saved.by)}" if saved.by else "for all rows together"
            scope.notes.append(f"The saved reference has bins {groups}, so stability is judged only so.")
        if not judged:
            return
        columns = list(dict.fromkeys(name for rule in rules for name in rule.columns))
        scope.once("bins", lambda: _check_bin_options(period.bins, columns))
        rows = watched(monitor, scope.timeline.rows_in(judged), columns)
        weight, measures = monitor.model.only("weight").values(), [name for rule in rules for name in rule.measures]

        @lru_cache(1)
        def earlier(*some: str) -> pl.DataFrame:
            assert scope.reference is not None
            return scope.held(watched(monitor, scope.reference, some), [*some, *weight])

        def fitted(some: Sequence[str], by: Sequence[str]) -> Reference:
            return fitted_bins(monitor, earlier(*some), some, by)

        for start in range(0, len(columns), COLUMNS_A_PASS):
            some = columns[start : start + COLUMNS_A_PASS]
            now = scope.held(rows, [*some, *weight])
            for by in [tuple(saved.by)] if saved else groupings(scope, rules, judged):
                frozen = saved or scope.once(("bins", by, *some), partial(fitted, some, by))
                indices, bins = _tables(now, some, frozen, by, monitor, measures)
                for rule, column in [(one, name) for one in rules for name in one.columns if name in some]:
                    for (at, *segment), blank in rule.blanks(scope, by, judged, column):
                        key = (*segment, at, column)
                        yield rule.test(blank, indices.get(key, {}), bins.get(key, ()), scope.level)

    def test(self, blank: Finding, row: Mapping[str, Any], bins: Sequence[Mapping[str, Any]], level: float) -> Finding:
        n, earlier, value = row.get("n", 0), row.get("n_reference", 0), row.get(self.metric)
        found = replace(blank, n=n, n_reference=earlier, value=value)
        if (reason := self.too_few(n) or self.too_few(earlier, where="the reference")) or value is None or not bins:
            return found.unjudged(reason or "its rows have no weight")
        if len(bins) == 1 and bins[0]["bin"] == "missing":
            return found.unjudged("it is missing in every row of both the slice and the reference")
        index = self.as_index(value)
        low, high = map(self.from_index, _index_bounds(index, row["expected_index"], len(bins) - 1, level))
        low, high = min(low, value), max(high, value)
        # In thin bins the index has a heavier tail than that, so the test of any change at all must agree.
        low = low if (row["p_value"] or 0) < (1 - level) / 2 else 0.0
        moved = sorted((one for one in bins if one["contribution"]), key=lambda one: -one["contribution"])[:BINS_SHOWN]
        lean = _index_lean(index, row["expected_index"], len(bins) - 1, self.as_index(self.limit))
        return replace(found, interval=(low, high), bins=moved, leans=[lean]).judged(Estimate(value, low, high), level)

    def as_index(self, value: float) -> float:
        """The value on a scale on which it has the noise of the index."""
        return value

    def from_index(self, index: float) -> float:
        return index

    def title(self) -> str:
        return f"{self.metric}{' of the predicted classes' * (self.columns == (PREDICTED,))} is at most {self.limit:g}"

    def sentence(self, found: Finding, value: str, tested: str) -> str:
        moved = "; ".join(
            f"{bin_name(one['bin'])}, from {one['share_reference']:.1%} to {one['share']:.1%}" for one in found.bins
        )
        more = f" The bins that moved most: {moved}." if moved and found.broken else ""
        return super().sentence(found, value, tested) + more


class JensenShannon(StabilityIndex):
    """For small moves the index is 8 ln 2 times its square. For larger ones that square is the steadier."""

    measure, heading, bounds = jensen_shannon.__name__, "Jensen-Shannon distance", (0, 1)

    def as_index(self, value: float) -> float:
        return 8 * math.log(2) * value**2

    def from_index(self, index: float) -> float:
        return min(math.sqrt(index / self.as_index(1)), 1.0)

    def measured(self, column: str | None) -> str:
        return f"{self.heading} of {short(column)}"


def watched(monitor: Monitor, rows: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
    """The rows with the column `PREDICTED`, if it is among these."""
    if PREDICTED not in columns:
        return rows
    return rows.with_columns(monitor.model.predicted(rows, labelled=False).cast(pl.String).alias(PREDICTED))


def _check_bin_options(given: Mapping[str, Any], columns: Sequence[str]) -> None:
    for key, value in given.items():
        for name in value.keys() - set(columns) if isinstance(value, dict) else ():
            raise WrongValue(
                f"[reference]: {key} names {col(name)}, which no stability rule watches.", nearest(name, columns)
            )


def fitted_bins(monitor: Monitor, rows: Any, columns: Sequence[str], by: Sequence[str]) -> Reference:
    """The bins of these columns in the reference's rows."""
    assert monitor.reference is not None
    given: dict[str, Any] = {**monitor.reference.bins, **monitor.model.only("weight")}
    for key, value in given.items():
        if isinstance(value, dict):
            given[key] = {name: own for name, own in value.items() if name in columns} or None
    return Eval(rows).reference(columns, by=private(by, rows.collect_schema()), **given)


def _tables(
    rows: pl.DataFrame,
    columns: Sequence[str],
    frozen: Reference,
    by: Sequence[str],
    monitor: Monitor,
    measures: Sequence[str],
) -> tuple[Mapping[Segment, Any], Mapping[Segment, Any]]:
    """The index, and the bins, by segment, window and column."""
    groups = [named(name).alias(own) for name, own in zip(by, frozen.by, strict=True)]
    shared = {"columns": columns, "reference": frozen, "by": groups, "time": AT, **monitor.model.only("weight")}
    index = TABLES["stability"].plan(
        rows.lazy(), {**shared, **monitor.model.only("weight_kind"), "measures": measures or None}
    )
    # Both tables are finished from the same bin counts.
    counts = [Gathered(collect(need.plan).lazy()) for need in index.needs.values() if isinstance(need, Sums)]
    table = TABLES["stability_bins"].plan(rows.lazy(), shared).finish(counts)
    table = table.filter((pl.col("n") > 0) | (pl.col("n_reference") > 0))
    bins = pl.struct("bin", "share_reference", "share", "contribution")
    listed = collect(table.group_by(*map(named, frozen.by), AT, "column").agg(__bins=bins))
    return by_segment(collect(index.finish(counts)), len(by) + 2), {row[:-1]: row[-1] for row in listed.iter_rows()}


def _index_lean(index: float, expected: float | None, df: int, limit: float) -> float:
    """As `Estimate.lean`, from the root of the index, which is nearly normal."""
    if not df or not expected:
        return 0.0
    unit = expected / df
    variance = (expected + 2 * limit) / (expected + limit) / 2
    return (math.sqrt(index / unit) - math.sqrt(df + limit / unit - variance)) / math.sqrt(variance)


def _index_bounds(index: float, expected: float | None, df: int, level: float) -> tuple[float, float]:
    """The index is a scaled noncentral chi-square, whose mean is `expected` if nothing moved."""
    from scipy import special

    if not df or not expected:
        return index, index
    unit, tail = expected / df, (1 - level) / 2
    seen = index / unit
    if seen > 1e4:
        reach = -2 * special.ndtri(tail) * math.sqrt(seen)
        low, high = seen - df - reach, seen - df + reach
    else:
        low, high = (special.chndtrinc(seen, df, p) if special.chdtr(df, seen) > p else 0.0 for p in (1 - tail, tail))
    return min(max(float(low) * unit, 0.0), index), max(float(high) * unit, index)
