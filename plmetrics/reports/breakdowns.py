"""A one-off evaluation by segment, by class and over time. Every group is measured, and the worst are shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.plan import collect
from plmetrics.core.registry import Direction, badness
from plmetrics.core.spec import Metric
from plmetrics.files.model import Model
from plmetrics.monitor import charts
from plmetrics.monitor.charts import SEGMENTS, SLICE, Chart, Recent, one_metric
from plmetrics.monitor.timeline import private
from plmetrics.monitor.wording import counted, listing, number, segment_name, share, short
from plmetrics.namespace import Eval
from plmetrics.present.page import Block, Table
from plmetrics.reports.saving import figure

_RANKING_LEVEL = 0.95
"""Groups are ranked by their intervals, also on a page that shows none."""


def worst_first(table: pl.DataFrame, metric: str, direction: Direction) -> pl.DataFrame:
    """First the groups whose whole interval is worse than the median group, by its better end. Then the others, by
    their distance from the median in units of their own noise. So a few unlucky rows do not come first.
    """
    value = badness(pl.col(metric), direction)
    ends = [badness(pl.col(name), direction) for name in (f"{metric}_low", f"{metric}_high") if name in table.columns]
    gap = value - value.median()
    noise = value - pl.min_horizontal(ends) if ends else pl.lit(0.0)
    key = pl.when(gap > noise).then(gap - noise).otherwise((gap / noise - 1).fill_nan(-1))
    if ends:
        key = pl.when(ends[0].is_not_null()).then(key)
    return table.sort(key, value, descending=True, nulls_last=True, maintain_order=True)


@dataclass(frozen=True)
class Breakdowns:
    """`count` is that of the `rows`. Each method gives the blocks of a section, and sentences for the summary."""

    rows: pl.LazyFrame
    model: Model
    level: float | None
    count: int

    def _shown(self, table: pl.DataFrame) -> pl.DataFrame:
        return table if self.level else table.drop(pl.selectors.ends_with("_low", "_high"))

    def _caption(self, table: pl.DataFrame, metric: str) -> str:
        return f"At {self.level * 100:g}% confidence." if self.level and f"{metric}_low" in table.columns else ""

    def _estimate(self, row: Mapping[str, Any], metric: str) -> str:
        ends = [row.get(f"{metric}_{end}") for end in ("low", "high")]
        span = " ({} to {})".format(*(number(end or 0) for end in ends)) if self.level and None not in ends else ""
        return number(row[metric]) + span

    def segments(self, spec: Metric, by: Sequence[str]) -> tuple[list[Block], list[str]]:
        own, name, direction = [f"__by{i}" for i in range(len(by))], spec.name, spec.definition.direction
        keyed = self.rows.with_columns(private(by, self.rows.collect_schema()))
        every = charts.summary(self.model, keyed, [spec], self.level or _RANKING_LEVEL, self.count, by=own)
        every = worst_first(every, name, direction)
        known, top, what = every.drop_nulls(name), every.head(SEGMENTS), ", ".join(map(short, by))

        def place(row: Mapping[str, Any]) -> str:
            return f"{segment_name(by, tuple(row[key] for key in own))} ({counted(row['n'], 'rows')})"

        lines = []
        if known.height > 1:
            plainly = known.sort(badness(pl.col(name), direction), descending=True, maintain_order=True)
            worst, *ends = known.row(0, named=True), *(plainly.row(i, named=True) for i in (0, -1))
            span = " to ".join(f"{number(row[name])} in {place(row)}" for row in ends)
            lines.append(f"Across {known.height:,} segments, {name} runs from {span}.")
            if worst != ends[0]:
                lines.insert(
                    0, f"Allowing for noise, {name} is worst in {place(worst)}: {self._estimate(worst, name)}."
                )
        undefined = every.height - known.height
        lines += [f"{name} is undefined in {undefined:,} of the {every.height:,} segments."] if undefined else []
        labelled = top.with_columns(segment=charts.segment_labels(top[own].rows()))
        drawn = self._shown(one_metric(labelled, name, name, "segment")).drop_nulls(name)
        some = f"These are the worst {SEGMENTS} of {every.height:,} segments" if every.height > SEGMENTS else ""
        blocks: list[Block] = [f"Split by {what}. {some or 'The worst come first'}, allowing for their noise."]
        if drawn.height:
            chart = charts.segments_chart(drawn, name, self._caption(drawn, name), by)
            blocks.append([figure(chart.weighted(self.model))])
        sizes = {"n": "rows", "weight_sum": "sum of weights"}
        table = self._shown(
            top.select(pl.selectors.by_name(*sizes, name, f"{name}_low", f"{name}_high", require_all=False))
        )
        names = pl.Series("segment", charts.distinct([segment_name(by, key) for key in top[own].rows()]))
        return [*blocks, Table(table.rename(sizes, strict=False).insert_column(0, names))], lines

    def classes(self) -> tuple[list[Block], list[str]]:
        given, predicted = self.model.options, self.model.predicted(self.rows, labelled=True)
        truth, weighted = given["y_true"], "weight" in given
        options = self.model.only("labels", "weight")
        every = collect(Eval(self.rows).per_class(truth, predicted, ci=self.level or _RANKING_LEVEL, **options))
        every = worst_first(every, "f1", "higher")

        def amount(size: float) -> str:
            return f"a weight of {number(size)}" if weighted else counted(int(size), "rows")

        lines, actual = [], every.filter(pl.col("support") > 0)
        if actual.height > 1 and (worst := actual.row(0, named=True))["f1"] < 1:
            lines.append(
                f"Allowing for noise, the worst class is {segment_name([truth], (worst['label'],))}, with "
                f"{amount(worst['support'])}: its F1 is {self._estimate(worst, 'f1')}, and its recall "
                f"{share(worst['recall'])}."
            )
        if missed := actual.filter(pl.col("recall") == 0)["label"].to_list():
            lines.append(f"Never predicted correctly: {short(truth)} = {listing([short(one) for one in missed])}.")
        size = named(given["weight"]).cast(pl.Float64).sum() if weighted else pl.len()
        pairs = self.rows.group_by(__actual=named(truth), __predicted=predicted).agg(__size=size).drop_nulls()
        ranked = collect(pairs.sort("__size", "__actual", "__predicted", descending=[True, False, False]))
        # Labels are compared by value, whatever the dtypes of the two columns.
        ranked = ranked.with_columns((pl.selectors.float() - pl.selectors.last()).cast(pl.Int64, strict=False))
        if pair := next((row for row in ranked.iter_rows() if row[0] != row[1] and row[2]), None):
            whole = sum(row[2] for row in ranked.iter_rows() if row[0] == pair[0])
            lines.append(
                f"The most confused pair is {segment_name([truth], pair[:1])} predicted as {short(pair[1])}: "
                f"{amount(pair[2])}, or {share(pair[2] / whole)} of that class."
            )
        table = self._shown(every).rename({"label": "class", "support": "sum of weights" if weighted else "rows"})
        return [
            "Each class against the rest. The worst by F1 come first, allowing for their noise.",
            Table(table, "They rank better than these."),
        ], lines

    def over_time(self, spec: Metric, recent: Recent) -> list[Block]:
        name = spec.name
        table = charts.summary(self.model, recent.rows, [spec], self.level, self.count, time=recent.start)
        table = one_metric(table, name, name, SLICE)
        if not table[name].is_finite().any():
            return [f"{name} is undefined in every slice."]
        chart = Chart(f"{name} over time", self._caption(table, name), "over_time", table, name, time=SLICE)
        return [recent.note, [figure(chart.weighted(self.model).timed(recent))]]
