"""What every rule is judged on."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.plan import collect
from plmetrics.monitor.config import Monitor, Rule
from plmetrics.monitor.findings import Finding
from plmetrics.monitor.timeline import Slice, Timeline, keys
from plmetrics.monitor.wording import Segment


@dataclass(frozen=True, eq=False)
class Scope:
    """`known` are the segments that a slice should have, and `level` is that of every interval."""

    monitor: Monitor
    timeline: Timeline
    reference: pl.LazyFrame | None
    known: Collection[Segment]
    level: float

    def groupings(self, rules: Sequence[Rule]) -> list[tuple[str, ...]]:
        """Overall, and then per segment if any of the rules asks for it."""
        return [(), self.monitor.by] if self.monitor.by and any(rule.by_segment for rule in rules) else [()]

    def held(self, rows: pl.LazyFrame, columns: Collection[str]) -> pl.DataFrame:
        """The segments and these columns, read once for all the tables that follow."""
        by, schema = self.monitor.by, rows.collect_schema()
        others = [named(name) for name in dict.fromkeys(columns) if name not in by and name in schema]
        return collect(rows.select(*keys(by, schema), *others))

    def blanks(
        self, rule: Rule, by: Sequence[str], judged: Slice, column: str | None = None
    ) -> Iterator[tuple[Segment, Finding]]:
        """A finding for each group, yet to be judged. Segments that have vanished have one too."""
        if not by:
            yield (), Finding(rule, None, judged.label, column)
        elif rule.by_segment:
            places = [self.monitor.by.index(name) for name in by]
            segments = {tuple(one[i] for i in places) for one in (*judged.sizes, *self.known)}
            for segment in sorted(segments, key=repr):
                yield segment, Finding(rule, dict(zip(by, segment, strict=True)), judged.label, column)


def private(by: Sequence[str]) -> list[pl.Expr]:
    """The keys under names that no table has."""
    return [named(name).alias(f"__by{i}") for i, name in enumerate(by)]


def by_segment(table: pl.DataFrame, count: int) -> dict[Segment, dict[str, Any]]:
    """The rows of a table, by its first `count` columns."""
    return {row[:count]: dict(zip(table.columns[count:], row[count:], strict=True)) for row in table.iter_rows()}
