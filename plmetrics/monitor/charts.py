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
from plmetrics.monitor.wording import length, short
from plmetrics.namespace import Eval
from plmetrics.tables.catalogue import TABLES
from plmetrics.tables.units import UNDEFINED

BOOTSTRAP_ROWS = 50_000
OWN_ROWS = "_n"
"""How the name ends of a metric's count of rows, where it also uses those without a score."""
HISTORY_SLICES = 104
HISTORY_ROWS = 12_000_000
SEGMENTS = 25
SLICE = "slice"
RESAMPLES = 400
"""At a corrected level the bootstrap serves for its standard error, which needs few."""
_AVERAGES = {"macro": "each counted equally", "weighted": "each counted by its size", "micro": "all pooled"}


class Chart:
    """`name` is the function of `pm.plot` that draws it, and takes the rest."""

    def __init__(self, title: str, caption: str, name: str, table: pl.DataFrame, *arguments: Any, **options: Any):
        self.title, self.caption, self.name, self.table, self.arguments = title, caption, name, table, arguments
        self.options = {"width": 290, "height": 200, **options}
        self.axes: dict[str, str] = {}
        """Other words for those that an axis title starts with."""

    def timed(self, recent: Recent | None) -> Chart:
        """With the time column and the slices' length on its axis."""
        self.axes |= {SLICE: recent.title} if recent else {}
        return self

    def weighted(self, model: Model) -> Chart:
        """Saying so if the model has weights."""
        if "weight" in model.options:
            self.axes["Share of rows"] = "Share of weight"
            self.caption = f"Weighted by {short(model.options['weight'])}. {self.caption}"
        return self


def segments_chart(table: pl.DataFrame, metric: str, caption: str, by: Sequence[str], **options: Any) -> Chart:
    """In the table's order. It is narrower than the others, as names and values stand on either side."""
    what = ", ".join(map(short, by))
    chart = Chart(
        f"{metric} by {what}", caption, "segments", table, metric, sort=False, width=230, height=None, **options
    )
    chart.axes["segment"] = what
    return chart


def segment_labels(segments: Sequence[Any]) -> pl.Series:
    """Whole, since a chart shortens names so that they stay apart."""
    return pl.Series(distinct([", ".join(short(None) if one is None else str(one) for one in key) for key in segments]))


def distinct(names: Sequence[str]) -> list[str]:
    """A null and the text that spells it have the same name."""
    return [f"#{i + 1} {name}" if names.count(name) > 1 else name for i, name in enumerate(names)]


def average_of(model: Model, spec: Metric) -> str | None:
    """How the metric is averaged over the classes, if it is."""
    if model.task != "multiclass" or "average" not in spec.definition.options or "pos_label" in spec.options:
        return None
    return str(spec.options.get("average") or model.options.get("average", "macro"))


def meaning(model: Model, spec: Metric) -> str:
    """The first paragraph of the metric's docstring, and any average."""
    words = " ".join(spec.definition.doc.split("\n\n")[0].split()).replace("`", "")
    average = average_of(model, spec)
    return f"The {average} average over the classes, {_AVERAGES[average]}. For one class: {words}" if average else words


@dataclass(frozen=True)
class Recent:
    """The `rows` and `starts` of the latest slices out of `total`. `start` is that of each row's slice."""

    rows: pl.LazyFrame
    start: pl.Expr
    starts: pl.Series
    total: int
    title: str
    """Of an axis of these slices."""

    @classmethod
    def of(cls, rows: pl.LazyFrame, clock: Clock, every: str | None) -> Recent:
        start = clock.start(every).alias(SLICE)
        counted = rows.group_by(start).agg(n=pl.len().cast(pl.Int64), first=clock.expr.min())
        found = collect(counted).drop_nulls(SLICE).sort(SLICE, descending=True)
        count = min(max(int((found["n"].cum_sum() <= HISTORY_ROWS).sum()), 2), HISTORY_SLICES, found.height)
        kept = rows.filter(clock.expr >= clock.literal(found["first"][count - 1])) if count else rows.clear()
        title = short(clock.name) + (f", slices of {length(every)}" if every else "")
        return cls(kept, start, found[SLICE].head(count), found.height, title)

    @property
    def count(self) -> int:
        return len(self.starts)

    @property
    def note(self) -> str:
        return f"Charts over time show the latest {self.count:,} of {self.total:,} slices." * (self.count < self.total)


def summary(
    model: Model, rows: pl.LazyFrame, specs: Sequence[Metric], level: float | None, count: int, **groups: Any
) -> pl.DataFrame:
    """If the `count` of rows is large, a metric that would need the bootstrap gets no interval."""
    if ranked := [spec for spec in specs if spec.definition.task == "retrieval"]:
        means = _over_queries(model, rows, ranked, level, **groups)
        rest = [spec for spec in specs if spec not in ranked]
        shared = summary(model, rows, rest, level, count, **groups) if rest else means.with_columns(n_units="n_queries")
        own = {}
        for spec in ranked:
            skipped = pl.col("n_no_relevant") * (spec.options.get("zero_division") is None)
            own[spec.column + UNDEFINED] = pl.col("n_units") - pl.col("n_queries") + skipped
            own[spec.column + OWN_ROWS] = pl.lit(means["n"])
        return shared.with_columns(means.drop(shared.columns, strict=False)).with_columns(**own)
    table = getattr(Eval(rows), model.task)
    banded = [spec for spec in specs if level is not None and is_quick(model, rows, spec, count)]
    others = [spec for spec in specs if spec not in banded]
    found = []
    if banded:
        found.append(collect(table(**model.options, metrics=banded, ci=level, resamples=RESAMPLES, **groups)))
    if others:
        point = {name: value for name, value in model.options.items() if name not in ("cluster", "weight_kind")}
        found.append(collect(table(**point, metrics=others, **groups)))
    # Both are sorted by the same groups.
    return found[0].with_columns(found[-1].select(pl.exclude(found[0].columns)))


def _over_queries(
    model: Model, rows: pl.LazyFrame, specs: Sequence[Metric], level: float | None, **groups: Any
) -> pl.DataFrame:
    given = model.only("weight") | ({} if level is None else model.only("cluster", "weight_kind"))
    given |= {"query": model.options["per"], "k": None, "ci": level, **groups}
    return collect(Eval(rows).retrieval(model.options["y_true"], model.outputs[0], metrics=specs, **given))


def is_quick(model: Model, rows: pl.LazyFrame, spec: Metric, count: int) -> bool:
    """Whether the rows are few enough for the bootstrap, or the metric's interval has a closed form."""
    if count <= BOOTSTRAP_ROWS or spec.definition.task == "retrieval":
        return True
    (ledger,) = TABLES[model.task].plan(rows, {**model.options, "metrics": [spec], "ci": 0.95}).needs.values()
    assert isinstance(ledger, Ledger)
    return Resampled not in map(type, ledger.terms.values())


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
