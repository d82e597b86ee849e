"""The confusion matrix as a heat map."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from plmetrics.plot import inputs, text
from plmetrics.plot.figure import Chart, Look, Panels, Spec, category, draw, layer, tips
from plmetrics.plot.inputs import MAX_PANELS, Table, choose, finite

MAX_CLASSES = 20
LETTER_PIXELS = 7


def _written(count: float | None, shares: bool) -> str:
    if count is None:
        return "–"
    if shares:
        return "0" if count == 0 else "<0.1%" if count < 0.0005 else f"{count:.1%}"
    return f"{count:,.0f}" if count >= 100 or count.is_integer() else f"{count:.3g}"


def _are_shares(rows: pl.DataFrame, keys: list[str]) -> bool:
    """Whether the cells sum to 1 in one of the ways that `normalize` offers. Weighted counts are floats too."""
    if not rows.schema["count"].is_float():
        return False
    total = pl.col("count").sum()
    sums = [total.over(over) if over else total for over in (keys, [*keys, "actual"], [*keys, "predicted"])]
    return any(rows.select((((one - 1).abs() < 1e-9) | (one == 0)).all()).item() for one in sums)


def confusion(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """A heat map of `eval.confusion_matrix`, with actual classes down and predicted ones across."""
    look, source = Look(title, width, height), inputs.read("confusion", table, "confusion_matrix")
    shares = _are_shares(source.rows, list(source.keys))
    # Shaded by its counts, a rare class would be blank whether it is right or wrong.
    shade = pl.col("count") if shares else pl.col("count") / pl.col("count").sum().over(*source.keys, "actual")
    cells = source.rows.with_columns(finite("count")).with_columns(shade=shade.fill_nan(0).fill_null(0))
    wrong = pl.when(pl.col("actual").ne_missing(pl.col("predicted"))).then("count").otherwise(0).alias("wrong")
    sides = pl.concat(cells.select(wrong, value=side) for side in ("actual", "predicted"))
    every = sides.group_by("value", maintain_order=True).agg(pl.col("wrong").sum()).with_row_index()
    classes = every.sort("wrong", descending=True, maintain_order=True).head(MAX_CLASSES).sort("index")
    labels = text.names(classes.select("value").iter_rows())
    for side, name in (("actual", "down"), ("predicted", "across")):
        named = pl.DataFrame({side: classes["value"], name: pl.Series(labels, dtype=pl.String)})
        cells = cells.join(named, on=side, nulls_equal=True, maintain_order="left")
    groups = choose(replace(source, rows=cells), MAX_PANELS, wrong.sum(), "with the most errors")
    written = [_written(count, shares) for count in groups.rows["count"]]
    shade = (pl.col("shade") / (pl.col("shade").max().over("name") if shares else 1)).fill_nan(0)
    rows = groups.rows.select("name", "rank", "down", "across", shade=shade, label=pl.Series(written, dtype=pl.String))
    rows = rows.with_columns(ink=pl.when(pl.col("shade") > 0.6).then(pl.lit("white")).otherwise(pl.lit("black")))

    count = max(1, len(labels))
    cell = max((160 if groups.title else 240) // count, 10 + LETTER_PIXELS * max(map(len, written), default=0), 28)
    size = cell * count, min(cell, max(28, 240 // count)) * count
    longest = max(map(len, labels), default=0)
    fits = LETTER_PIXELS * longest <= look.size(*size)[0] / count
    # The viewer's font may be wider than the one that the labels were measured in.
    room = {"maxExtent": 500, "titlePadding": max(4, longest)}
    place = {
        "x": category("across", "Predicted class", labels, labelAngle=0 if fits else -45, **room),
        "y": category("down", "Actual class", labels, **room),
    }
    blues: Spec = {"field": "shade", "type": "quantitative", "legend": None}
    blues |= {"scale": {"domain": [0, 1], "range": ["#f3f8fd", "#0b4a8f"], "interpolate": "lab"}}
    ink = {"field": "ink", "type": "nominal", "scale": None}
    layers = [
        layer("rect", {**place, "fill": blues, "tooltip": tips(name="Group", label="Value")}, stroke="white"),
        layer("text", {**place, "text": {"field": "label", "type": "nominal"}, "color": ink}, fontSize=11),
    ]
    scale = "Each panel is shaded on its own scale." * (len(groups.names) > 1)
    notes = [scale if shares else "Shading is the share of each actual class.", *groups.notes]
    if classes.height < every.height:
        notes.append(f"Showing the {classes.height} of {every.height:,} classes with the most errors.")
    panels = Panels(groups.title, max(1, min(3, 900 // look.size(*size)[0]))) if groups.title else None
    return draw(rows, layers, "Confusion matrix", notes, look, size, panels)
