"""Charts of stability."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from plmetrics.plot import figure, inputs, text
from plmetrics.plot.figure import COLOURS, Chart, Layer, Look, Panels, Spec, draw, guide, layer, number, tips
from plmetrics.plot.inputs import MAX_PANELS, MAX_POINTS, Table, choose, finite
from plmetrics.plot.timeline import SIZE, time_key, timeline

MONITOR, ACT = 0.1, 0.25
MAX_BINS = 25
_RANGE = re.compile(r"\([-+.\deinf]+, [-+.\deinf]+[)\]]")
_DECIMAL = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")
_BANDS = f"Yellow, from {MONITOR}: monitor. Red, above {ACT}: act."


def _banded(channel: str, values: pl.Series, limits: Sequence[float]) -> tuple[Spec, list[Layer], str]:
    """The index's axis, the limits or else the usual bands across it, and a note on them."""
    layers, notes = figure.limit_lines(channel, limits)
    top = 1.08 * max([1.1 * max(limits or [ACT]), *values.drop_nulls()]) or ACT
    for low, high, colour in () if limits else ((MONITOR, ACT, "#f0c419"), (ACT, top, "#d55e00")):
        ends = {channel: {"datum": low, "type": "quantitative"}, f"{channel}2": {"datum": high}}
        layers += [Layer({"type": "rect", "color": colour, "opacity": 0.12}, ends, once=True), guide(**{channel: low})]
    return number("y", "Stability index", domain=[0, top], nice=False), layers, notes[0] if limits else _BANDS


def stability(
    table: Table,
    *,
    time: str | None = None,
    limits: Sequence[float] = (),
    title: str | None = None,
    width: int | None = None,
    height: int | None = None,
) -> Chart:
    """The index of `eval.stability` over time, or as bars if there is no time, on the bands at 0.1 and 0.25.

    `time` names the key that holds time, by default the last one of dates. A key of numbers or text must be named.
    `limits` are values to mark with red lines, in place of the bands.
    """
    look, source = Look(title, width, height), inputs.read("stability", table, "stability", keyed=1)
    source = replace(source, rows=source.rows.select(*source.keys, y=finite("stability_index")))
    if key := time_key("stability", source, time):
        line = timeline(source, key, pl.col("y"), "whose latest index is highest", look.size(*SIZE)[0])
        y, bands, note = _banded("y", line.groups.rows["y"], limits)
        notes = [note, *line.groups.notes]
        return draw(line.groups.rows, [*bands, *line.lines(y)], "Stability over time", notes, look, SIZE)
    groups = choose(source, MAX_POINTS, pl.col("y").max(), "with the highest index", ranked=True)
    (x, bands, note), y = _banded("x", groups.rows["y"], limits), figure.row_names(groups)
    bars = {"x": {**x, "stack": None}, "y": y, "tooltip": tips(name="Group", y="Index")}
    layers = [*bands, layer("bar", bars, color=COLOURS[0], height={"band": 0.7})]
    return figure.listed(groups, layers, y, "Stability", note, look)


def _bin_names(bins: list[str | None]) -> pl.Series:
    """The ends of ranges in as few digits as keep them all apart."""
    names = ["(no reference)" if name is None else name for name in bins]
    ends = {end for name in names if _RANGE.fullmatch(name) for end in _DECIMAL.findall(name)}
    for digits in range(3, 18):
        short = {end: f"{float(end):.{max(digits, end.lstrip('-').index('.'))}g}" for end in ends}
        if len(set(short.values())) == len(ends):
            break
    rounded = [_DECIMAL.sub(lambda end: short[end[0]], name) if _RANGE.fullmatch(name) else name for name in names]
    return pl.Series(text.names([name] for name in rounded))


def stability_bins(
    table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None
) -> Chart:
    """Each bin's share of the reference and of the rows, from `eval.stability_bins`. The most moved come first."""
    look, source = Look(title, width, height), inputs.read("stability_bins", table, "stability_bins", keyed=1)
    moved = pl.col("contribution")
    groups = choose(source, MAX_PANELS, moved.sum(), "with the highest index", ranked=True, thinned=True)
    bins = groups.rows.filter(moved.fill_null(0).rank("ordinal", descending=True).over("name") <= MAX_BINS)
    notes = list(groups.notes)
    if bins.height < groups.rows.height:
        notes.append(f"Showing the {MAX_BINS} bins of a panel that moved most.")
    sides = {"Reference": "share_reference", "Current": "share"}
    parts = [
        part.select("name", "rank", y=finite(share), side=pl.lit(side)).with_columns(
            label=_bin_names(part["bin"].to_list())
        )
        for part in bins.partition_by("name")
        for side, share in sides.items()
    ]
    bars = {
        "x": number("y", "Share of rows", format="~%", zero=True) | {"stack": None},
        "y": figure.category("label", None, None),
        "color": figure.colours("side", None, list(sides), ["#b0b0b0", COLOURS[0]]),
        "tooltip": tips(name="Group", label="Bin", y="Share"),
    }
    size = 360 if len(groups.names) == 1 else 220, figure.ROW_PIXELS * max([3, *(part.height for part in parts)])
    rows = pl.concat(parts) if parts else bins
    panels = Panels(groups.title if len(source.keys) > 1 else None, own=["y"])
    # Vega-Lite cannot offset bars within an axis that each panel scales for itself.
    thick = min(9.0, 0.4 * look.size(*size)[1] * figure.ROW_PIXELS / size[1])
    shift = {"expr": f"datum.side == 'Current' ? {thick / 2} : {-thick / 2}"}
    return draw(rows, [layer("bar", bars, size=thick, yOffset=shift)], "Share of each bin", notes, look, size, panels)
