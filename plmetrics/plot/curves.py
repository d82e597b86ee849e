"""Charts with a point for every threshold, thinned to fewer points that draw the same line."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.registry import REGISTRY
from plmetrics.kernels.groups import Array
from plmetrics.plot import figure, inputs, text
from plmetrics.plot.figure import SQUARE, Chart, Layer, Look, Panels, Spec, by_group, draw, guide, layer, number, tips
from plmetrics.plot.inputs import MAX_LINES, MAX_ROWS, Groups, Source, Table, choose, drawable, finite

FEW_POINTS = 25
_LARGEST = "with the most thresholds"
_RATES = "Rates"

STRIP = 0.5
TOLERANCE = 0.25
"""In pixels. With the width of a strip, it bounds how far the thinned line strays."""


def _outline(x: Array, y: Array, strip: float) -> Array:
    """The first, last, lowest and highest point in each upright strip. `x` must not decrease."""
    if len(x) < 3:
        return np.arange(len(x))
    edges = np.unique([0, *np.searchsorted(x, np.arange(x[0], x[-1] + strip, strip)), len(x)])
    return np.unique([(a, a + y[a:b].argmin(), a + y[a:b].argmax(), b - 1) for a, b in pairwise(edges)])


def _corners(x: Array, y: Array, limit: int) -> tuple[Array, float]:
    """At most `limit` points by Douglas-Peucker, and how far the farthest other point is from their line."""
    points = x + 1j * y
    kept, spans = {0, len(x) - 1}, list[tuple[float, int, int, int]]()

    def add(a: int, b: int) -> None:
        if b - a > 1:
            inner, chord = points[a + 1 : b] - points[a], points[b] - points[a]
            along = np.clip((inner / chord).real, 0, 1) if chord else 0
            distance = np.abs(inner - along * chord)
            heapq.heappush(spans, (-float(distance.max()), a, a + 1 + int(distance.argmax()), b))

    add(0, len(x) - 1)
    while spans and -spans[0][0] > TOLERANCE and len(kept) < limit:
        _, a, corner, b = heapq.heappop(spans)
        kept.add(corner)
        add(a, corner)
        add(corner, b)
    return np.array(sorted(kept)), -spans[0][0] if spans else 0.0


def thin(
    x: Array, y: Array, pixel: tuple[float, float], limit: int, *, steps: bool = False
) -> tuple[Array, Array, float]:
    """The line in at most `limit` points, and a bound in pixels on how far it strays.

    `pixel` is a pixel's size on each axis. With `steps`, each y holds from the x before it.
    """
    kept = _outline(x, y, STRIP * pixel[0])
    x, y = x[kept], y[kept]
    if steps:
        x, y = np.repeat(x, 2)[:-1], np.repeat(y, 2)[1:]
    kept, error = _corners(x / pixel[0], y / pixel[1], limit)
    return x[kept], y[kept], error + STRIP


@dataclass
class _Thinner:
    """Shares a chart's rows among the lines still to come."""

    lines: int
    rows: int = MAX_ROWS
    error: float = 0.0

    def line(self, points: pl.DataFrame, pixel: tuple[float, float], *, steps: bool = False) -> pl.DataFrame:
        dots = not steps and points.height <= FEW_POINTS
        if not dots:
            limit = self.rows // self.lines
            x, y, error = thin(points["x"].to_numpy(), points["y"].to_numpy(), pixel, limit, steps=steps)
            points, self.error = pl.DataFrame({"x": x, "y": y}), max(self.error, error)
        self.lines, self.rows = self.lines - 1, self.rows - points.height
        return points.select("x", "y", dot=pl.lit(float(dots or points.height == 1))).with_row_index("step")

    def notes(self) -> list[str]:
        return [f"Lines are simplified, to within {math.ceil(self.error)} pixels."] if self.error > 1 else []


def _marks(shared: Spec, tooltip: list[Spec]) -> list[Layer]:
    """A line through each point in turn. A long line's points are invisible, and only carry the tooltip."""
    seen = {"field": "dot", "type": "quantitative", "scale": None}
    return [
        layer("line", {**shared, "order": {"field": "step", "type": "quantitative"}}, strokeJoin="round"),
        layer("circle", {**shared, "opacity": seen, "tooltip": tooltip}, size=30),
    ]


def _unit_curves(source: Source, x: str, y: str, look: Look, *, steps: bool) -> Groups:
    points = replace(source, rows=source.rows.select(*source.keys, x=finite(x), y=finite(y)))
    groups = drawable(choose(points, MAX_LINES, pl.len(), _LARGEST, thinned=True), "x", "y")
    width, height = look.size(*SQUARE)
    parts = groups.rows.partition_by("name", as_dict=True)
    thinner, drawn = _Thinner(len(parts)), []
    for (name,), part in parts.items():
        if not (part["x"].is_sorted() and (steps or part["y"].is_sorted())):
            part = part.sort("x", "y", descending=[False, steps])
        drawn.append(thinner.line(part, (1 / width, 1 / height), steps=steps).with_columns(name=pl.lit(name)))
    return replace(groups, rows=pl.concat(drawn) if drawn else groups.rows, notes=[*groups.notes, *thinner.notes()])


def roc(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """ROC curves, from `eval.roc_curve`."""
    look = Look(title, width, height)
    groups = _unit_curves(inputs.read("roc", table, "roc_curve"), "fpr", "tpr", look, steps=False)
    x, y = number("x", "False positive rate", domain=[0, 1]), number("y", "True positive rate", domain=[0, 1])
    tooltip = tips(name="Group", x="False positive rate", y="True positive rate")
    layers = [guide(x=0, y=0, x2=1, y2=1), *_marks({"x": x, "y": y, "color": by_group(groups)}, tooltip)]
    return draw(groups.rows, layers, "ROC curve", ["The dashed line is chance.", *groups.notes], look, SQUARE)


def pr(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """Precision against recall, from `eval.pr_curve`. It is drawn in steps, so its area is the average precision."""
    look = Look(title, width, height)
    groups = _unit_curves(inputs.read("pr", table, "pr_curve"), "recall", "precision", look, steps=True)
    x, y = number("x", "Recall", domain=[0, 1]), number("y", "Precision", domain=[0, 1])
    layers = _marks({"x": x, "y": y, "color": by_group(groups)}, tips(name="Group", x="Recall", y="Precision"))
    return draw(groups.rows, layers, "Precision against recall", groups.notes, look, SQUARE)


def _span(values: pl.Series) -> float:
    low, high = values.min(), values.max()
    return high - low if isinstance(low, float) and isinstance(high, float) and high > low else 1.0


def is_rate(name: str, values: pl.Series) -> bool:
    bounded = name not in REGISTRY or REGISTRY[name].bounds[1] <= 1
    return bounded and name not in ("tp", "fp", "fn", "tn") and bool((values.abs() <= 1).all())


def cutoffs(
    table: Table,
    metrics: str | Sequence[str] | None = None,
    *,
    title: str | None = None,
    width: int | None = None,
    height: int | None = None,
) -> Chart:
    """Metrics against the threshold, from `eval.cutoffs`.

    `metrics` names up to 10 of its columns, by default all after the four counts. Rates share a panel, and anything
    else, such as profit, has its own. With segments or models, every metric has a panel.
    """
    look, rows = Look(title, width, height), inputs.checked("cutoffs", table, "cutoffs")
    own = [name for name in rows.columns[rows.columns.index("threshold") + 1 :] if rows.schema[name].is_numeric()]
    named = metrics if isinstance(metrics, list | tuple) else [metrics]
    asked = own[own.index("tn") + 1 :] if metrics is None else named
    chosen = list(dict.fromkeys(inputs.pick("cutoffs", "metric", name, own) for name in asked))
    if not chosen or (metrics is not None and len(chosen) > MAX_LINES):
        raise WrongValue(
            f"plot.cutoffs draws from 1 to {MAX_LINES} metrics, not {len(chosen)}.", "Name them in metrics."
        )
    notes = [f"Showing the last {MAX_LINES} of {len(chosen)} metrics."] if len(chosen) > MAX_LINES else []
    columns = {f"y{i}": name for i, name in enumerate(chosen[-MAX_LINES:])}
    source = Source.of(rows, inputs.before(rows, "threshold"), x="threshold", **columns)
    groups = drawable(choose(source, MAX_LINES, pl.len(), _LARGEST, thinned=True), "x")
    shown = groups.rows.with_columns(map(finite, ["x", *columns]))
    labels = text.names([name] for name in columns.values())
    size = (260, 180) if groups.title else (480, 220)
    across, up = look.size(*size)
    parts = {name: part.sort("x") for (name,), part in shown.partition_by("name", as_dict=True).items()}
    thinner, drawn, pixel = _Thinner(len(parts) * len(columns)), [], _span(shown["x"]) / across
    for i, ((column, metric), label) in enumerate(zip(columns.items(), labels, strict=True)):
        shared = not groups.title and is_rate(metric, shown[column])
        panel, place = (_RATES, -1) if shared else (label, i)
        about = {"label": pl.lit(label), "panel": pl.lit(panel), "place": pl.lit(place)}
        scale = pixel, _span(shown[column]) / up
        if shown.height and shown[column].null_count() == shown.height:
            notes.append(f"{label} is undefined at every threshold.")
        for name, part in parts.items():
            line = thinner.line(part.select("x", y=column).drop_nulls(), scale)
            drawn.append(line.with_columns(name=pl.lit(name), **about))
    colour = by_group(groups) if groups.title else figure.colours("label", None, labels)
    encoding = {"x": number("x", "Threshold"), "y": number("y", None), "color": colour}
    layers = _marks(encoding, tips(name="Group", label="Metric", x="Threshold", y="Value"))
    panels = Panels(None, 3 if groups.title else 1, own=["y"], by="panel", order="place")
    notes += [*groups.notes, *thinner.notes()]
    return draw(pl.concat(drawn) if drawn else shown, layers, "Metrics at each threshold", notes, look, size, panels)
