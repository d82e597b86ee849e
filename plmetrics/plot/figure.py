"""The parts that charts share, and their assembly.

Users' text goes into data, scale domains and the titles of axes and legends. Vega-Lite writes a field's name, a
channel's own title and a list given as `sort` into expressions, so it never goes there.
"""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from plmetrics.core.errors import WrongType, WrongValue
from plmetrics.plot import text
from plmetrics.plot.inputs import MAX_ROWS, Groups

if TYPE_CHECKING:
    import altair as alt

Chart: TypeAlias = "alt.LayerChart | alt.FacetChart"
Spec: TypeAlias = dict[str, Any]

# Petroff's ten colours, which stay apart under the common colour blindnesses.
COLOURS = ["#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2", "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"]
GREY = "#555555"
MIN_PIXELS, MAX_PIXELS = 50, 4_000
LABEL_PIXELS = 420
ROW_PIXELS = 22
LETTER_PIXELS = 6
LINE_PIXELS = 13
SQUARE = (340, 340)
_FONTS: Spec = {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "titleLimit": LABEL_PIXELS}


@dataclass(frozen=True)
class Look:
    """What the caller asked for."""

    title: str | None
    width: int | None
    height: int | None

    def __post_init__(self) -> None:
        if not isinstance(self.title, str | None):
            raise WrongType(f"title must be text, not {type(self.title).__name__}.")
        for name, value in (("width", self.width), ("height", self.height)):
            if value is not None and not (isinstance(value, int) and MIN_PIXELS <= value <= MAX_PIXELS):
                raise WrongValue(f"{name} must be whole pixels from {MIN_PIXELS} to {MAX_PIXELS:,}, not {value!r}.")

    def size(self, width: int, height: int) -> tuple[int, int]:
        return self.width or width, self.height or height


@dataclass(frozen=True)
class Layer:
    mark: Spec
    encoding: Spec
    once: bool = False
    """Drawn once in a panel, not once for each row."""


@dataclass(frozen=True)
class Panels:
    """A panel for each `name` among the rows, in the order of their `rank`."""

    title: str | None
    columns: int = 3
    own: Sequence[str] = ()
    """The axes that each panel scales for itself."""
    by: str = "name"
    order: str = "rank"


def layer(mark: str, encoding: Spec, **style: Any) -> Layer:
    return Layer({"type": mark, **style}, encoding)


def number(column: str, title: str | None, *, format: str | None = None, **scale: Any) -> Spec:
    # Left to choose the digits, Vega labels a lone value of 0.6 as 1.
    axis = {"title": title, "tickCount": 5, "grid": True, "gridColor": "#eee", "format": format or ",.12~g", **_FONTS}
    axis["labelSeparation"] = 4
    return {"field": column, "type": "quantitative", "axis": axis, "scale": {"zero": False, **scale}}


def category(column: str, title: str | None, names: Sequence[str] | None, **axis: Any) -> Spec:
    """An axis of names. Without `names`, they come in the order of the rows."""
    order = {"sort": None} if names is None else {"scale": {"domain": list(names)}}
    axis = {"title": title, "labelLimit": LABEL_PIXELS, **_FONTS, **axis}
    return {"field": column, "type": "nominal", "axis": axis, **order}


def row_names(groups: Groups) -> Spec:
    """Groups down the side, under their title: Vega would put an upright one across long names."""
    above = {"titleAngle": 0, "titleAlign": "right", "titleBaseline": "bottom", "titleX": -7, "titleY": -2}
    return category("name", groups.title, groups.names, **above)


def beside(y: Spec) -> Layer:
    """Each row's `label`, at the right edge."""
    place = {"x": {"value": "width"}, "y": y, "text": {"field": "label", "type": "nominal"}}
    return layer("text", place, color=GREY, align="left", dx=8)


def listed(groups: Groups, layers: Sequence[Layer], y: Spec, title: str, note: str, look: Look) -> Chart:
    """A row for each group, with its value written beside it."""
    rows = groups.rows.with_columns(label=written(groups.rows["y"]))
    width, pitch, layers = look.width or 400, ROW_PIXELS, [*layers, beside(y)]
    if max(map(len, groups.names), default=0) * LETTER_PIXELS > width / 2:
        # Beside their rows, long names would push the values off a narrow screen. So they go above them.
        folded = {name: textwrap.wrap(name, max(text.MAX_LENGTH, width // LETTER_PIXELS)) for name in groups.names}
        tall = LINE_PIXELS * max(map(len, folded.values()))
        rows = rows.with_columns(above=pl.Series(["\n".join(folded[name]) for name in rows["name"]], dtype=pl.String))
        y["axis"] |= {"labels": False, "ticks": False, "titleAlign": "left", "titleX": 0, "titleY": -tall}
        words = {"x": {"value": 4}, "y": y, "text": {"field": "above", "type": "nominal"}}
        layers.append(layer("text", words, align="left", baseline="top", dy=-tall - 5, lineBreak="\n"))
        pitch += tall
    return draw(rows, layers, title, [note, *groups.notes], look, (width, pitch * max(2, len(groups.names))))


def written(values: pl.Series) -> pl.Series:
    words = ["undefined" if x is None else f"{x:,.0f}" if 1e3 <= abs(x) < 1e12 else f"{x:#.3g}" for x in values]
    return pl.Series([word.removesuffix(".") for word in words], dtype=pl.String)


def colours(column: str, title: str | None, names: Sequence[str], palette: Sequence[str] = COLOURS) -> Spec:
    legend = {"title": title, "labelLimit": LABEL_PIXELS, "symbolOpacity": 1, **_FONTS}
    scale = {"domain": list(names), "range": list(palette[: len(names)])}
    return {"field": column, "type": "nominal", "scale": scale, "legend": legend}


def by_group(groups: Groups) -> Spec:
    return colours("name", groups.title, groups.names) if groups.title and groups.names else {"value": COLOURS[0]}


def tips(**titles: str) -> list[Spec]:
    """A tooltip with these columns, under titles of our own."""
    words, numbers = {"type": "nominal"}, {"type": "quantitative", "format": ",.4~r"}
    kinds = {"name": words, "label": words, "when": words, "n": {**numbers, "format": ","}}
    return [{"field": column, "title": title, **kinds.get(column, numbers)} for column, title in titles.items()]


def guide(**ends: float) -> Layer:
    """A dashed line at `x` or `y`, or from there to `x2` and `y2`."""
    places = {name: {"datum": at, **({} if "2" in name else {"type": "quantitative"})} for name, at in ends.items()}
    return Layer({"type": "rule", "color": GREY, "strokeDash": [4, 4]}, places, once=True)


def limit_lines(channel: str, limits: Sequence[float]) -> tuple[list[Layer], list[str]]:
    """A solid red line at each limit, and a note on them."""
    if not all(isinstance(limit, Real) and math.isfinite(limit) for limit in limits):
        raise WrongValue(f"limits must be finite numbers, not {limits!r}.")
    mark = {"type": "rule", "color": COLOURS[2], "strokeWidth": 1.5}
    layers = [replace(guide(**{channel: float(limit)}), mark=mark) for limit in limits]
    lead = "The red lines are the limits" if len(limits) > 1 else "The red line is the limit"
    values = (f"{limit:,.0f}" if abs(limit) >= 1e3 else f"{limit:.4g}" for limit in map(float, limits))
    return layers, [f"{lead}, {' and '.join(values)}."] if limits else []


def retitle_axes(chart: Chart, words: Mapping[str, str]) -> None:
    """Replace the words that an axis title starts with."""
    for part in getattr(chart, "spec", chart).layer:
        for channel in ("x", "y"):
            spec = part.encoding[channel]
            title = spec.get("axis", {}).get("title") if isinstance(spec, dict) else None
            if old := next((old for old in words if re.match(rf"{old}\b", title or "")), None):
                new = text.name(words[old]) + str(title).removeprefix(old)
                part.encoding[channel] = {**spec, "axis": {**spec["axis"], "title": new}}


def lines(groups: Groups, x: Spec, y: Spec, tooltip: list[Spec], *, dots: bool = True) -> list[Layer]:
    shared = {"x": x, "y": y, "color": by_group(groups)}
    points = layer("circle", {**shared, "tooltip": tooltip}, size=30 if dots else 8, opacity=1)
    return [layer("line", shared, strokeWidth=2 if dots else 1.25, strokeJoin="round"), points]


def bands(groups: Groups, x: Spec, y: Spec) -> list[Layer]:
    """From `low` to `high`. An area has no width at a lone point, so each point has a stroke too."""
    ends = {"x": x, "y": {**y, "field": "low"}, "y2": {"field": "high"}, "color": by_group(groups)}
    return [layer("area", ends, opacity=0.16 if len(groups.names) < 4 else 0.08), layer("rule", ends, opacity=0.2)]


def draw(
    rows: pl.DataFrame,
    layers: Sequence[Layer],
    title: str,
    notes: Sequence[str],
    look: Look,
    size: tuple[int, int],
    panels: Panels | None = None,
) -> Chart:
    import altair as alt

    if rows.height > MAX_ROWS:
        raise WrongValue(f"One group has {rows.height:,} rows, and a chart takes {MAX_ROWS:,}.", "Use fewer bins.")
    width, height = look.size(*size)
    if rows.is_empty():
        words = {"text": {"value": "Nothing to draw"}, "x": {"value": width / 2}, "y": {"value": height / 2}}
        rows, layers, panels = pl.DataFrame({"x": [0]}), [layer("text", words, color=GREY, fontSize=13)], None
        notes = ["The table has no rows, or no defined values."]
    parts = []
    for one in layers:
        # A mark's spoken description is an expression, and would multiply the size of an SVG.
        part = alt.Chart(mark=alt.MarkDef(aria=False, **one.mark), encoding=alt.FacetedEncoding(**one.encoding))
        parts.append(part.transform_sample(1) if one.once else part)
    count = rows[panels.by].n_unique() if panels else 1
    across = min(panels.columns, 2 if count == 4 else count) if panels else 1
    wrapped = [line for note in notes for line in textwrap.wrap(note, max(70, across * width // 5))]
    heading = alt.TitleParams(
        title if look.title is None else text.safe(look.title),
        subtitle=wrapped or alt.Undefined,
        anchor="start",
        fontSize=14,
        subtitleColor=GREY,
        subtitleFontSize=11,
        offset=10,
    )
    data = rows.with_columns(pl.selectors.enum().cast(pl.String))
    chart = alt.LayerChart(data=data, layer=parts, width=width, height=height)
    if panels is None:
        return chart.properties(title=heading)
    header = alt.Header(title=panels.title, labelFontWeight="bold", labelLimit=width, labelPadding=4, **_FONTS)
    order = alt.EncodingSortField(panels.order, op="min")
    grid = chart.facet(alt.Facet(f"{panels.by}:N", header=header, sort=order), columns=across, title=heading)
    own: Spec = dict.fromkeys(panels.own, "independent")
    # A shared axis would also stand under the empty places of the last row.
    resolved: alt.FacetChart = grid.resolve_scale(**own).resolve_axis(x="independent")
    return resolved
