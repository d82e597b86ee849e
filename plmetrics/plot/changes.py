"""The chart of why a metric changed."""

from __future__ import annotations

import polars as pl

from plmetrics.plot import figure, inputs
from plmetrics.plot.figure import COLOURS, ROW_PIXELS, Chart, Look, draw, guide, layer, number, tips
from plmetrics.plot.inputs import MAX_POINTS, Source, Table, choose, finite

_PARTS = {"mix": "Shift in mix", "within": "Change within levels"}


def explain_change(
    table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None
) -> Chart:
    """A pair of bars for each column or level of `eval.explain_change`: its `mix` and its `within`."""
    look, rows = Look(title, width, height), inputs.checked("explain_change", table, "explain_change")
    keys = [*inputs.before(rows, "column"), "column"]
    keys += ["level"] * ("level" in rows.columns and "level" not in keys)
    bounded = {f"{part}_{end}" for part in _PARTS for end in ("low", "high")} <= set(rows.columns)
    ends = {"y": "", **({"low": "_low", "high": "_high"} if bounded else {})}
    source = Source.of(rows, keys, **{part + end: part + end for part in _PARTS for end in ends.values()})
    groups = choose(source, MAX_POINTS, finite("mix").abs().max(), "with the largest shift in mix")
    bars = pl.concat(
        groups.rows.select("name", "rank", **{name: finite(part + end) for name, end in ends.items()}).with_columns(
            label=pl.lit(words)
        )
        for part, words in _PARTS.items()
    )
    x, y = number("y", "Part of the change", zero=True) | {"stack": None}, figure.row_names(groups)
    colour = figure.colours("label", None, list(_PARTS.values()), [COLOURS[0], "#b0b0b0"])
    size = 400, 1.5 * ROW_PIXELS * max(len(groups.names), 2)
    place = {"y": y, "yOffset": {"field": "label", "type": "nominal", "scale": {"domain": list(_PARTS.values())}}}
    layers = [layer("bar", {"x": x, **place, "color": colour, "tooltip": tips(name="Row", label="Part", y="Change")})]
    if bounded:
        layers.append(layer("rule", {"x": {**x, "field": "low"}, "x2": {"field": "high"}, **place}))
    notes = ["It describes the change, and does not prove a cause.", *["Lines are confidence intervals."] * bounded]
    title = "Mix or performance"
    return draw(bars, [*layers, guide(x=0)], title, [*notes, *groups.notes], look, (size[0], round(size[1])))
