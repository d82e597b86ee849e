"""What rules are judged on: a log, its reference, and the level of every interval."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.plan import collect
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.timeline import AT, Timeline, keys
from plmetrics.monitor.wording import Segment

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Scope:
    """Rules add `notes` that hold for any slice."""

    monitor: Monitor
    timeline: Timeline
    reference: pl.LazyFrame | None
    level: float
    notes: list[str]
    kept: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def schema(self) -> pl.Schema:
        return self.once("schema", self.timeline.rows.collect_schema)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What does not hang on the slice, such as a table of the reference, is made only once."""
        if key not in self.kept:
            self.kept[key] = make()
        return cast(T, self.kept[key])

    def held(self, rows: pl.LazyFrame, columns: Collection[str]) -> pl.DataFrame:
        """The segments and these columns, read once for all the tables that follow."""
        by, schema = self.monitor.by, rows.collect_schema()
        others = [named(name) for name in dict.fromkeys([*columns, AT]) if name not in by and name in schema]
        return collect(rows.select(*keys(by, schema), *others))

    def held_reference(self, columns: Collection[str]) -> pl.DataFrame:
        assert self.reference is not None
        return self.held(self.reference, columns)


def by_segment(table: pl.DataFrame, count: int) -> dict[Segment, dict[str, Any]]:
    """The rows of a table, by its first `count` columns."""
    return {row[:count]: dict(zip(table.columns[count:], row[count:], strict=True)) for row in table.iter_rows()}
