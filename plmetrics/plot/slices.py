"""The chart of the slices that a search confirmed."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from plmetrics.plot import figure, inputs
from plmetrics.plot.figure import COLOURS, Chart, Look, guide, layer, number, tips
from plmetrics.plot.inputs import MAX_POINTS, Table, choose, finite


def slices(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """Each slice of `eval.find_slices` against the rest, with its interval, in the table's order."""
    look, source = Look(title, width, height), inputs.read("slices", table, "find_slices", keyed=1)
    rows = source.rows.with_columns(map(finite, ("low", "high")), y=finite("delta"))
    groups = choose(replace(source, rows=rows), MAX_POINTS, pl.col("y").abs().max(), "that differ most", cut=False)
    fell = "value_reference" in table.collect_schema()
    label = "Change in the slice minus change in the rest" if fell else "Slice minus the rest"
    x, y = number("y", label, padding=10), figure.row_names(groups)
    ends = {"x": {**x, "field": "low"}, "x2": {"field": "high"}, "y": y}
    points = {"x": x, "y": y, "tooltip": tips(name="Slice", value="Value", rest="Rest", low="From", high="To")}
    layers = [
        guide(x=0),
        layer("rule", ends, color=COLOURS[0], strokeWidth=2),
        layer("circle", points, color=COLOURS[0], size=60, opacity=1),
    ]
    heading = "Where the model fell most" if fell else "Where the model is worst"
    note = "Most significant first. Lines are confidence intervals."
    return figure.listed(groups, layers, y, heading, note, look)
