"""Charts as data, and the tables behind them, which stay cheap however long the log is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from plmetrics.core.columns import named, nan_as_null
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import collect
from plmetrics.core.spec import Metric
from plmetrics.files.model import Model
from plmetrics.inference.bootstrap import Resampled
from plmetrics.monitor.clock import Clock
from plmetrics.monitor.wording import short
from plmetrics.namespace import Eval
from plmetrics.tables.catalogue import TABLES

BOOTSTRAP_ROWS = 50_000
HISTORY_SLICES = 104
HISTORY_ROWS = 12_000_000
SEGMENTS = 25
SLICE = "slice"
RESAMPLES = 400
"""At a corrected level the bootstrap serves for its standard error, which needs few."""


class Chart:
    """`name` is the function of `pm.plot` that draws it, and takes the rest."""

    def __init__(self, title: str, caption: str, name: str, table: pl.DataFrame, *arguments: Any, **options: Any):
        self.title, self.caption, self.name, self.table, self.arguments = title, caption, name, table, arguments
        self.options = {"width": 290, "height": 200, **options}


def segments_chart(table: pl.DataFrame, metric: str, caption: str) -> Chart:
    """Narrower than the others, as names and values stand on either side."""
    size = {"width": 250, "height": max(200, 16 * table.height)}
    return Chart(f"{metric} by segment", caption, "segments", table, metric, **size)


def segment_labels(segments: Sequence[Any]) -> pl.Series:
    """Names that were shortened, or that spell null, may have become equal. A chart would merge them."""
    names = [", ".join(map(short, values)) for values in segments]
    return pl.Series([f"#{i + 1} {name}" if names.count(name) > 1 else name for i, name in enumerate(names)])


@dataclass(frozen=True)
class Recent:
    """The `rows` of the latest `count` slices out of `total`. `start` is that of each row's slice."""

    rows: pl.LazyFrame
    start: pl.Expr
    count: int
    total: int

    @classmethod
    def of(cls, rows: pl.LazyFrame, clock: Clock, every: str | None) -> Recent:
        start = clock.start(every).alias(SLICE)
        counted = rows.group_by(start).agg(n=pl.len().cast(pl.Int64), first=clock.expr.min())
        found = collect(counted).drop_nulls(SLICE).sort(SLICE, descending=True)
        count = min(max(int((found["n"].cum_sum() <= HISTORY_ROWS).sum()), 2), HISTORY_SLICES, found.height)
        kept = rows.filter(clock.expr >= clock.literal(found["first"][count - 1])) if count else rows.clear()
        return cls(kept, start, count, found.height)

    @property
    def note(self) -> str:
        return f"Charts over time show the latest {self.count:,} of {self.total:,} slices." * (self.count < self.total)


def summary(
    model: Model, rows: pl.LazyFrame, specs: Sequence[Metric], level: float | None, count: int, **groups: Any
) -> pl.DataFrame:
    """If the `count` of rows is large, a metric that would need the bootstrap gets no interval."""
    table = getattr(Eval(rows), model.task)
    banded = [spec for spec in specs if level is not None and (count <= BOOTSTRAP_ROWS or _closed(model, rows, spec))]
    others = [spec for spec in specs if spec not in banded]
    found = []
    if banded:
        found.append(collect(table(**model.options, metrics=banded, ci=level, resamples=RESAMPLES, **groups)))
    if others:
        point = {name: value for name, value in model.options.items() if name not in ("cluster", "weight_kind")}
        found.append(collect(table(**point, metrics=others, **groups)))
    # Both are sorted by the same groups.
    return found[0].with_columns(found[-1].select(spec.column for spec in others))


def _closed(model: Model, rows: pl.LazyFrame, spec: Metric) -> bool:
    """Whether the metric's interval has a closed form."""
    (ledger,) = TABLES[model.task].plan(rows, {**model.options, "metrics": [spec], "ci": 0.95}).needs.values()
    assert isinstance(ledger, Ledger)
    return "cluster" not in model.options and Resampled not in map(type, ledger.terms.values())


def in_segment(rows: pl.LazyFrame, segment: Mapping[str, Any] | None) -> pl.LazyFrame:
    schema = rows.collect_schema()
    for name, value in (segment or {}).items():
        key = nan_as_null(name, schema)
        if isinstance(value, str):
            rows = rows.filter(key.cast(pl.String) == value)
        else:
            rows = rows.filter(key.is_null() if value is None else key == pl.lit(value, schema[name]))
    return rows


def one_metric(table: pl.DataFrame, column: str, name: str, *keys: str) -> pl.DataFrame:
    """The keys and one metric with any interval, under the metric's `name`."""
    ends = {f"{column}{end}": f"{name}{end}" for end in ("", "_low", "_high") if f"{column}{end}" in table.columns}
    return table.select(*keys, "n", *(named(old).alias(new) for old, new in ends.items()))
