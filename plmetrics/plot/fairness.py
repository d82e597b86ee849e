"""The chart of each group against the reference group."""

from __future__ import annotations

import polars as pl

from plmetrics.plot import figure, inputs, text
from plmetrics.plot.figure import COLOURS, ROW_PIXELS, Chart, Look, Panels, draw, guide, layer, number, tips
from plmetrics.plot.inputs import MAX_PANELS, MAX_POINTS, Source, Table, choose, finite


def fairness(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """Each group's difference from the reference group in `eval.fairness`, with a panel for each metric."""
    look, rows = Look(title, width, height), inputs.checked("fairness", table, "fairness")
    ends = {end: f"difference_{end}" for end in ("low", "high") if f"difference_{end}" in rows.columns}
    own = {"y": "difference", "label": "metric", "value": "value", "ratio": "ratio", "base": "is_reference", **ends}
    source = Source.of(rows, inputs.before(rows, "metric"), **own)
    groups = choose(source, MAX_POINTS, finite("y").abs().max(), "that differ most")
    every = rows["metric"].unique(maintain_order=True).to_list()
    metrics = every[:MAX_PANELS]
    shown = groups.rows.filter(pl.col("label").is_in(metrics)).with_columns(
        *map(finite, ("y", "ratio", "value", *ends)),
        label=pl.col("label").replace(metrics, text.names([name] for name in metrics)),
        panel=pl.col("label").replace_strict(metrics, range(len(metrics)), default=None, return_dtype=pl.Int64),
    )
    x, y = number("y", "Group minus the reference", zero=True, padding=10), figure.row_names(groups)
    colour = {"condition": {"test": "datum.base", "value": figure.GREY}, "value": COLOURS[0]}
    tooltip = tips(name="Group", label="Metric", value="Value", y="Difference", ratio="Ratio")
    layers = [guide(x=0), layer("circle", {"x": x, "y": y, "color": colour, "tooltip": tooltip}, size=60, opacity=1)]
    if ends:
        span = {"x": {**x, "field": "low"}, "x2": {"field": "high"}, "y": y}
        layers.insert(1, layer("rule", span, color=COLOURS[0], strokeWidth=2))
    notes = ["Grey marks the reference group." + " Lines are confidence intervals." * bool(ends), *groups.notes]
    notes += [f"The first {MAX_PANELS} of {len(every)} metrics."] * (len(every) > MAX_PANELS)
    notes += [f"Points left out as undefined or infinite: {lost:,}."] if (lost := shown["y"].null_count()) else []
    size, panels = (260, ROW_PIXELS * max(2, len(groups.names))), Panels(None, 2, by="label", order="panel")
    return draw(shown, layers, "Differences between groups", notes, look, size, panels)
