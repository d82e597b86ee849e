"""Charts of one metric of a summary or a comparison."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.plan import collect
from plmetrics.core.registry import IDEAL, REGISTRY, Direction, badness
from plmetrics.plot import figure, inputs, text
from plmetrics.plot.figure import COLOURS, Chart, Look, draw, guide, layer, number, tips
from plmetrics.plot.inputs import MAX_POINTS, Source, Table, choose, finite
from plmetrics.plot.timeline import SIZE, time_key, timeline

_METHODS = "eval.binary, eval.multiclass, eval.regression or eval.compare"


@dataclass(frozen=True)
class _Measure:
    """A metric as `y`, with `low` and `high` if it has an interval."""

    source: Source
    label: str
    direction: Direction
    difference: bool

    @property
    def banded(self) -> bool:
        return "low" in self.source.rows.columns

    @property
    def badness(self) -> pl.Expr:
        return badness(pl.col("y"), self.direction)

    @property
    def worst(self) -> str:
        """Which way is better is not known for an alias."""
        return "worst" if self.direction else "lowest"


def _keys(rows: pl.DataFrame, metric: str) -> list[str]:
    leading = inputs.before(rows, metric)
    if counts := [name for name in ("n", "support") if name in [*leading, metric]]:
        return inputs.before(rows, counts[0])
    # A table of eval.metrics has no counts, and its values may come in any order.
    values = [name for name in leading if rows.schema[name].is_float() or name in REGISTRY]
    return inputs.before(rows, metric, *values)


def _overall_as_segment(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that `overall=True` adds have no segment, so they get a name in its place."""
    if rows.schema.get("overall") != pl.Boolean or not (marked := rows.filter("overall")).height:
        return rows
    blank = [name for name in inputs.before(rows, "overall") if not marked[name].count()]
    if not blank:
        return rows
    names = [
        pl.when("overall").then(pl.lit("overall")).otherwise(named(key).cast(pl.String)).alias(key) for key in blank
    ]
    return rows.with_columns(names).drop("overall")


def _measure(chart: str, table: Table, metric: str) -> _Measure:
    columns = inputs.columns_of(chart, table, _METHODS)
    if (kind := inputs.kind_of(columns)) and not ("reason" in columns or kind == "stability"):
        raise WrongValue(f"plot.{chart} takes the table of {_METHODS}. This one is from eval.{kind}.")
    rows = _overall_as_segment(collect(table.lazy()))
    columns = rows.columns
    if {"k", "n_no_relevant"} <= set(columns) and rows["k"].has_nulls():
        rows = rows.with_columns(pl.col("k").cast(pl.String).fill_null("all"))
    difference = {"metric", "delta", "low", "high"} <= set(columns)
    if difference:
        if rows.height:
            inputs.pick(chart, "metric", metric, rows["metric"].unique(maintain_order=True).to_list())
        rows = rows.filter(rows["metric"] == metric)
        keys, own = inputs.before(rows, "metric", *{"n"} & set(columns)), {"y": "delta", "low": "low", "high": "high"}
    else:
        inputs.pick(chart, "metric", metric, [name for name in columns if rows.schema[name].is_numeric()])
        keys, own = inputs.before(rows, "threshold") if kind == "cutoffs" else _keys(rows, metric), {"y": metric}
        if {f"{metric}_low", f"{metric}_high"} <= set(columns):
            own |= {"low": f"{metric}_low", "high": f"{metric}_high"}
    source = Source.of(rows, keys, **own)
    if (source.rows.select(list(source.keys)).n_unique() if keys else 1) < rows.height:
        raise WrongValue(f"plot.{chart} takes the table of {_METHODS}. This one has several rows for the same keys.")
    direction = REGISTRY[metric].direction if metric in REGISTRY else "lower" if kind == "stability" else None
    label = text.name(metric)
    if difference:
        label += ", difference from the " + ("rest" if "rest" in columns else "baseline")
        direction = None if direction in IDEAL else direction
    return _Measure(replace(source, rows=source.rows.with_columns(map(finite, own))), label, direction, difference)


def over_time(
    table: Table,
    metric: str,
    *,
    time: str | None = None,
    reference: float | None = None,
    limits: Sequence[float] = (),
    title: str | None = None,
    width: int | None = None,
    height: int | None = None,
) -> Chart:
    """One metric of a summary over time, in its interval if it has one. Of `eval.compare`, its difference.

    `time` names the key that holds time: by default the last one of dates, or else the last one of numbers.
    `reference` is a value to mark with a dashed line, and `limits` are values to mark with red ones.
    """
    look = Look(title, width, height)
    if reference is not None and not (isinstance(reference, Real) and math.isfinite(reference)):
        raise WrongValue(f"plot.over_time: reference must be a finite number, not {reference!r}.")
    measure = _measure("over_time", table, metric)
    source = measure.source
    numeric = (key for key in reversed(source.keys) if source.rows.schema[key].is_numeric())
    key = time_key("over_time", source, time) or next(numeric, None)
    if key is None:
        raise WrongValue(
            "plot.over_time: no key holds dates or numbers.",
            f"Make the table with {opt('time')}, as in eval.binary(..., {opt('time', 'ts')}, {opt('every', '1w')}), "
            f"or name a key of text with {opt('time')}.",
        )
    line = timeline(source, key, measure.badness, f"whose latest value is {measure.worst}", look.size(*SIZE)[0])
    y, layers, notes = number("y", measure.label), [], []
    if measure.banded:
        layers += figure.bands(line.groups, line.x, y)
        notes.append("Bands are confidence intervals.")
    if reference is not None:
        layers.append(guide(y=float(reference)))
        notes.append(f"The dashed line is the reference, {float(reference):,.4g}.")
    elif measure.difference:
        layers.append(guide(y=0))
    red, said = figure.limit_lines("y", limits)
    notes, heading = (
        [" ".join([*notes, *said]), *line.groups.notes],
        f"{measure.label}{',' * measure.difference} over time",
    )
    return draw(line.groups.rows, [*layers, *red, *line.lines(y)], heading, notes, look, SIZE)


def segments(
    table: Table,
    metric: str,
    *,
    sort: bool = True,
    limits: Sequence[float] = (),
    title: str | None = None,
    width: int | None = None,
    height: int | None = None,
) -> Chart:
    """One metric of a summary in each segment or model, worst first, with its interval if it has one.

    Of `eval.compare` and `eval.worst_segments`, it draws the metric's difference. `sort=False` keeps the table's order.
    `limits` are values to mark with red lines.
    """
    look, measure = Look(title, width, height), _measure("segments", table, metric)
    groups = choose(measure.source, MAX_POINTS, measure.badness.first(), f"that are {measure.worst}", ranked=sort)
    x, y = number("y", measure.label, padding=10), figure.row_names(groups)
    y["axis"] |= {"grid": True, "gridColor": "#f0f0f0"}
    layers, notes = figure.limit_lines("x", limits)
    layers += [guide(x=0)] if measure.difference else []
    notes += [f"{measure.worst.capitalize()} first."] if sort and len(groups.names) > 1 else []
    tooltip = tips(name="Group", y="Value", **({"low": "From", "high": "To"} if measure.banded else {}))
    if measure.banded:
        ends = {"x": {**x, "field": "low"}, "x2": {"field": "high"}, "y": y}
        layers.append(layer("rule", ends, color=COLOURS[0], strokeWidth=2))
        notes.append("Lines are confidence intervals.")
    layers.append(layer("circle", {"x": x, "y": y, "tooltip": tooltip}, color=COLOURS[0], size=60, opacity=1))
    heading = f"{measure.label}{',' * measure.difference} by {groups.title}" if groups.title else measure.label
    return figure.listed(groups, layers, y, heading, " ".join(notes), look)
