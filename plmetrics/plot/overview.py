"""The chart that the catalogue gives a table, which may be all the metrics of a summary in one picture."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

import plmetrics.plot
from plmetrics.core.errors import WrongValue
from plmetrics.plot import figure, text
from plmetrics.plot.curves import is_rate
from plmetrics.plot.figure import COLOURS, ROW_PIXELS, Chart, Look, category, draw, layer, number
from plmetrics.plot.inputs import OVERVIEW, finite
from plmetrics.plot.summaries import over_time, segments
from plmetrics.tables.catalogue import Table
from plmetrics.tables.units import UNDEFINED

if TYPE_CHECKING:
    import altair as alt

MAX_CHARTS = 12
_FACTS = (
    "n",
    "support",
    "n_missing",
    "n_positive",
    "n_queries",
    "n_no_relevant",
    "weight_sum",
    "n_units",
    "target_mean",
    "target_std",
)
_PARTS = ("low", "high", "baseline")


def chart_of(entry: Table, table: pl.DataFrame, keys: int, time: str | None) -> alt.TopLevelMixin:
    """The first `keys` columns identify a row, and one of them may be `time`."""
    if entry.chart == OVERVIEW:
        return _overview(table, entry.columns or _metrics(table, keys), keys, time)
    chart: Callable[..., Chart] = getattr(plmetrics.plot, str(entry.chart))
    return chart(table, time=time) if "time" in inspect.signature(chart).parameters else chart(table)


def _metrics(table: pl.DataFrame, keys: int) -> list[str]:
    own = table.columns[keys:]
    beside = {*_FACTS, *(f"{name}_{part}" for name in own for part in _PARTS), *(name + UNDEFINED for name in own)}
    return [name for name in own if name not in beside and table.schema[name].is_numeric()]


def _bars(row: pl.DataFrame, metrics: Sequence[str], title: str, **scale: Any) -> Chart:
    def value(name: str) -> float | None:
        return row[name].cast(pl.Float64).item() if name in row.columns else None

    ends = {"y": "", **{part: f"_{part}" for part in _PARTS}}
    rows = pl.DataFrame(
        [pl.Series(part, [value(name + suffix) for name in metrics], pl.Float64) for part, suffix in ends.items()]
    ).select(map(finite, ends))
    names = text.names([name] for name in metrics)
    rows = rows.with_columns(name=pl.Series(names), label=figure.written(rows["y"]))
    x, y = number("y", None, zero=True, **scale), category("name", None, names, minExtent=110)
    layers = [layer("bar", {"x": {**x, "stack": None}, "y": y}, color=COLOURS[0], height={"band": 0.7})]
    notes = []
    if rows["low"].count():
        layers.append(layer("rule", {"x": {**x, "field": "low"}, "x2": {"field": "high"}, "y": y}, strokeWidth=1.5))
        notes.append("Lines are confidence intervals.")
    if rows["baseline"].count():
        place = {"x": {**x, "field": "baseline"}, "y": y}
        layers.append(layer("tick", place, color=COLOURS[1], thickness=3, opacity=1))
        notes.append("Orange marks a model that knows nothing.")
    layers.append(figure.beside(y))
    return draw(rows, layers, title, [" ".join(notes)], Look(None, None, None), (400, ROW_PIXELS * len(names)))


def _overview(table: pl.DataFrame, values: Sequence[str], keys: int, time: str | None) -> alt.ConcatChart:
    """A chart for each metric of a summary or comparison: over time, by segment, or as bars if it has no keys."""
    import altair as alt

    compared = {"metric", "delta", "p_adjusted"} <= set(table.columns)
    every = table["metric"].unique(maintain_order=True).to_list() if compared else values
    if not (every or compared):
        raise WrongValue("None of these metrics is a number, so there is nothing to draw.", "Ask for one that is.")
    metrics, columns = every[:MAX_CHARTS] or ["metric"], 2
    if time is not None:
        charts = [over_time(table, name, time=time, width=420, height=180) for name in metrics]
    elif keys:
        charts = [segments(table, name, width=300) for name in metrics]
    else:
        rates = [name for name in metrics if is_rate(name, table[name])]
        charts = [_bars(table, rates, "Metrics", domainMax=1)] if rates else []
        charts += [_bars(table, [name], text.name(name)) for name in metrics if name not in rates]
        columns = 1
    grid = alt.ConcatChart(concat=charts, columns=columns, spacing=28, resolve={"scale": {"color": "independent"}})
    if len(every) > MAX_CHARTS:
        grid.title = f"The first {MAX_CHARTS} of {len(every)} metrics"
    return grid
