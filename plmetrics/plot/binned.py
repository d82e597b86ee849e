"""Charts with a point or bar for every bin."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from plmetrics.core.errors import WrongValue, tab
from plmetrics.plot import figure, inputs, text
from plmetrics.plot.figure import SQUARE, Chart, Look, Panels, colours, draw, guide, layer, lines, number, tips
from plmetrics.plot.inputs import MAX_LINES, MAX_PANELS, MAX_POINTS, Groups, Source, Table, choose, drawable, finite

WIDE = (480, 280)
MANY_BINS = 50
_LARGEST = "with the most rows"


def _largest(source: Source, *needed: str, size: str = "n") -> Groups:
    return drawable(choose(source, MAX_LINES, pl.col(size).sum(), _LARGEST), *needed)


def _few(groups: Groups) -> bool:
    return groups.rows.height <= MANY_BINS * len(groups.names)


def calibration(
    table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None
) -> Chart:
    """The observed rate against the predicted probability, from `eval.calibration`. A dot's area shows its rows."""
    look = Look(title, width, height)
    rows = inputs.checked("calibration", table, "calibration")
    own = {name: name for name in ("n", "predicted_mean", "observed_rate")}
    ends = {end: f"observed_rate_{end}" for end in ("low", "high") if f"observed_rate_{end}" in rows.columns}
    keys = inputs.before(rows, *own)
    graded = keys[-1:] == ["grade"]
    keys = keys[:-1] if graded else keys[: keys.index("bin")] if "bin" in keys else keys
    groups = _largest(Source.of(rows, keys, **own, **ends), "predicted_mean", "observed_rate")
    # With rare positives, a full unit square would put every point in one corner.
    highest = max([0.0, *groups.rows["predicted_mean"], *groups.rows["observed_rate"]])
    top = min(1.0, 1.1 * highest) or 1.0
    x = number("predicted_mean", "Predicted probability", domain=[0, top])
    y = number("observed_rate", "Observed share of positives", domain=[0, top])
    tooltip = tips(name="Group", predicted_mean="Predicted", observed_rate="Observed", n="Rows")
    line, dots = lines(groups, x, y, tooltip, dots=_few(groups))
    area = {"field": "n", "type": "quantitative", "scale": {"range": [8, 160 if _few(groups) else 30]}, "legend": None}
    layers = [guide(x=0, y=0, x2=top, y2=top), line, replace(dots, encoding={**dots.encoding, "size": area})]
    notes = ["The dashed line is perfect calibration. Larger dots hold more rows.", *groups.notes]
    if ends:
        span = {"x": x, "y": {**y, "field": "low"}, "y2": {"field": "high"}, "color": figure.by_group(groups)}
        layers.insert(1, layer("rule", span, opacity=0.6, clip=True))
        notes.insert(1, "Upright lines are confidence intervals.")
    return draw(groups.rows, layers, "Calibration", notes, look, SQUARE)


def score_distribution(
    table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None
) -> Chart:
    """The share of each class in each bin of scores, from `eval.score_distribution`."""
    look, source = Look(title, width, height), inputs.read("score_distribution", table, "score_distribution")
    classes = {"Negatives": "share_of_negatives", "Positives": "share_of_positives"}
    low, high = finite("low"), finite("high")
    usual = (high - low).median().fill_null(1.0)
    ends = {"low": pl.coalesce(low, high - usual), "high": pl.coalesce(high, low + usual)}
    endless = (source.rows["low"].is_infinite() | source.rows["high"].is_infinite()).any()
    long = pl.concat(
        source.rows.select(*source.keys, "n", **ends, share=share, label=pl.lit(label))
        for label, share in classes.items()
    )
    groups = drawable(choose(replace(source, rows=long), MAX_PANELS, pl.col("n").sum(), _LARGEST), "low", "share")
    colour = colours("label", "Actual class", list(classes))
    bars = {
        "x": number("low", "Score"),
        "x2": {"field": "high"},
        "y": number("share", "Share of the class", format="~%", zero=True),
        "y2": {"datum": 0},
        "fill": colour,
        "stroke": colour,
        "tooltip": tips(label="Class", low="From", high="To", share="Share"),
    }
    layers = [layer("rect", bars, fillOpacity=0.45, strokeWidth=1)]
    panels, size = (Panels(groups.title), (250, 170)) if groups.title else (None, WIDE)
    notes = [*(["An end bin reaches infinity, and is drawn as wide as the others."] if endless else []), *groups.notes]
    return draw(groups.rows, layers, "Scores of each class", notes, look, size, panels)


def gains(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """The share of positives found against the share of rows taken, from `eval.gains`."""
    look = Look(title, width, height)
    groups = _largest(inputs.read("gains", table, "gains"), "cumulative_share", "cumulative_capture", size="rows")
    rows = groups.rows.select("name", x="cumulative_share", y="cumulative_capture")
    starts = rows.unique("name", maintain_order=True).with_columns(x=0.0, y=0.0)
    x = number("x", "Share of rows, best scores first", format="%", domain=[0, 1])
    y = number("y", "Share of positives found", format="%", domain=[0, 1])
    tooltip = tips(name="Group", x="Share of rows", y="Share of positives")
    layers = [guide(x=0, y=0, x2=1, y2=1), *lines(groups, x, y, tooltip, dots=_few(groups))]
    notes = ["The dashed line is chance.", *groups.notes]
    return draw(pl.concat([starts, rows]), layers, "Cumulative gains", notes, look, SQUARE)


def lift(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """Cumulative lift against the share of rows taken, from `eval.gains`."""
    look = Look(title, width, height)
    groups = _largest(inputs.read("lift", table, "gains"), "cumulative_share", "cumulative_lift", size="rows")
    rows = groups.rows.select("name", x="cumulative_share", y="cumulative_lift")
    x = number("x", "Share of rows, best scores first", format="%", domain=[0, 1])
    y = number("y", "Positives, as a multiple of chance", zero=True)
    layers = [guide(y=1), *lines(groups, x, y, tips(name="Group", x="Share of rows", y="Lift"), dots=_few(groups))]
    return draw(rows, layers, "Cumulative lift", ["The dashed line is chance.", *groups.notes], look, WIDE)


def _residual_bins(chart: str, table: Table) -> Source:
    rows = inputs.checked(chart, table, "residuals")
    keys = inputs.before(rows, "n")
    bins = ["level"] if keys[-1:] == ["level"] else ["bin", "low", "high"]
    if keys[-len(bins) :] != bins:
        raise WrongValue(f"plot.{chart} takes the table of {tab('residuals')}. This one has no bins or levels.")
    own = [*bins, "n", "observed_mean", "predicted_mean", "residual_mean", "residual_std"]
    return Source.of(rows, keys[: -len(bins)], **{name: name for name in own})


def _with_levels(source: Source, needed: list[str]) -> tuple[Groups, list[str]]:
    """The groups, in the levels that have the most rows, each with its `label`."""
    sizes = source.rows.group_by("level", maintain_order=True).agg(pl.col("n").sum())
    top = sizes.sort("n", descending=True, maintain_order=True).head(MAX_POINTS).select("level").sort("level")
    labels = text.names(top.iter_rows())
    top = top.with_columns(label=pl.Series(labels, dtype=pl.String))
    rows = source.rows.join(top, on="level", nulls_equal=True, maintain_order="left").drop("level")
    groups = _largest(replace(source, rows=rows), *needed)
    notes = [f"Showing the {top.height} of {sizes.height:,} levels {_LARGEST}."] if top.height < sizes.height else []
    return replace(groups, notes=[*groups.notes, *notes]), labels


def residuals(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """The mean residual and its spread in each bin or level, from `eval.residuals`."""
    look, source = Look(title, width, height), _residual_bins("residuals", table)
    mean, spread, axis = finite("residual_mean"), finite("residual_std"), "Observed minus predicted"
    values = {"y": mean, "low": mean - spread, "high": mean + spread}
    if "level" in source.rows.columns:
        groups, labels = _with_levels(source, ["residual_mean"])
        shared = {"y": figure.category("label", None, labels), "color": figure.by_group(groups)}
        shared["yOffset"] = {"field": "rank", "type": "ordinal"}
        tooltip = tips(name="Group", label="Level", y="Mean residual", n="Rows")
        layers = [
            guide(x=0),
            layer("rule", {**shared, "x": number("low", axis), "x2": {"field": "high"}}),
            layer("circle", {**shared, "x": number("y", axis), "tooltip": tooltip}, size=45, opacity=1),
        ]
        rows = groups.rows.select("name", "rank", "label", "n", **values)
        size = WIDE[0], max(60, len(labels) * (14 + 6 * len(groups.names)))
        notes = ["Means, and one standard deviation each way.", *groups.notes]
        return draw(rows, layers, "Residuals", notes, look, size)
    # The table does not say what was binned. If it was the prediction, each bin holds its own mean prediction.
    low, high, guess = pl.col("low"), pl.col("high"), pl.col("predicted_mean")
    slack = 1e-6 * guess.abs()
    of_predictions = source.rows.select(guess.is_between(low - slack, high + slack).all()).item()
    place = guess if of_predictions else pl.mean_horizontal(finite("low"), finite("high"))
    groups = _largest(replace(source, rows=source.rows.select(*source.keys, "n", x=place, **values)), "x", "y")
    x, y = number("x", "Predicted value" if of_predictions else "Feature, at the middle of each bin"), number("y", axis)
    marks = lines(groups, x, y, tips(name="Group", y="Mean residual", n="Rows"), dots=_few(groups))
    notes = ["Means of bins, in a band of one standard deviation each way.", *groups.notes]
    return draw(groups.rows, [*figure.bands(groups, x, y), guide(y=0), *marks], "Residuals", notes, look, WIDE)


def predicted(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """The mean observed and predicted value of each bin or level, from `eval.residuals`."""
    look, source = Look(title, width, height), _residual_bins("predicted", table)
    means, levels = ["predicted_mean", "observed_mean"], "level" in source.rows.columns
    groups = _with_levels(source, means)[0] if levels else _largest(source, *means)
    rows = groups.rows.select("name", "n", *(["label"] if levels else []), x=means[0], y=means[1])
    values = [*rows["x"], *rows["y"]] or [0.0]
    margin = (max(values) - min(values)) / 20 or abs(values[0]) / 20 or 1.0
    low, high = min(values) - margin, max(values) + margin
    x = number("x", "Predicted value", domain=[low, high], nice=False)
    y = number("y", "Observed value", domain=[low, high], nice=False)
    tooltip = tips(name="Group", **({"label": "Level"} if levels else {}), x="Predicted", y="Observed", n="Rows")
    line, dots = lines(groups, x, y, tooltip, dots=_few(groups))
    layers = [guide(x=low, y=low, x2=high, y2=high), *([] if levels else [line]), dots]
    notes = [f"Means of {'levels' if levels else 'bins'}. On the dashed line, the two agree.", *groups.notes]
    return draw(rows, layers, "Predicted and observed", notes, look, SQUARE)
