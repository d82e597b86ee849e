"""Lines over time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import polars as pl

from plmetrics.plot import figure, inputs, text
from plmetrics.plot.figure import Layer, Spec, category, number, tips
from plmetrics.plot.inputs import MAX_LINES, MAX_ROWS, Groups, Source, choose

SIZE = (560, 260)
MANY_SLICES = 60
_DAY = 86_400_000


@dataclass(frozen=True)
class Timeline:
    groups: Groups
    x: Spec
    slices: int

    def lines(self, y: Spec) -> list[Layer]:
        tooltip = tips(name="Group", when="Time", y="Value")
        return figure.lines(self.groups, self.x, y, tooltip, dots=self.slices <= MANY_SLICES)


def time_key(chart: str, source: Source, time: str | None) -> str | None:
    """The key that `time` names, or else the last one that holds dates."""
    if time is not None:
        inputs.pick(chart, "key", time, list(source.keys.values()))
        return next(key for key, name in source.keys.items() if name == time)
    return next((key for key in reversed(source.keys) if source.rows.schema[key] in (pl.Date, pl.Datetime)), None)


def _axis(times: pl.Series, title: str, width: int) -> tuple[pl.Series, Spec]:
    """Where each of the sorted times goes, and an axis whose ticks are at the starts of slices."""

    def ticks(places: pl.Series, pixels: int) -> list[object]:
        return places.gather_every(max(1, math.ceil(len(places) / max(2, width // pixels)))).to_list()

    if times.dtype in (pl.Date, pl.Datetime):
        # The wall clock, passed off as UTC, reads the same in every viewer's zone.
        places = (times.dt.replace_time_zone(None) if times.dtype == pl.Datetime else times).dt.epoch("ms")
        units = ((_DAY, ""), (60_000, " %H:%M"), (1_000, " %H:%M:%S"), (1, " %H:%M:%S.%L"))
        clock = next(form for unit, form in units if (places % unit == 0).all())
        x: Spec = number("x", title, format=f"%Y-%m-%d{clock}")
        x |= {"type": "temporal", "scale": {"type": "utc", "padding": 12}}
        x["axis"] |= {"values": ticks(places, 80 + 6 * len(clock)), "labelOverlap": "greedy", "labelFlush": False}
    elif times.dtype.is_numeric():
        places = times.cast(pl.Float64)
        x = number("x", title, format="d" if times.dtype.is_integer() else None, nice=False, padding=12)
        x["axis"] |= {"values": ticks(places, 50), "labelOverlap": "greedy"}
    else:
        places = pl.Series(text.names([time] for time in times), dtype=pl.String)
        x = category("x", title, places.to_list(), labelAngle=-45, values=ticks(places, 20))
    x["axis"].pop("tickCount", None)  # Vega would thin the ticks again.
    return places, x


def _extremes(groups: Groups) -> Groups:
    """Of each run of slices, those that bound the line and its band, and one that breaks it."""
    if groups.rows.height <= MAX_ROWS:
        return groups
    at = pl.int_range(pl.len())
    ends = [pl.col("y").arg_min(), pl.col("y").arg_max(), pl.col("y").is_null().arg_max()]
    ends += [pl.col("low").arg_min(), pl.col("high").arg_max()] if "low" in groups.rows.columns else []
    runs = MAX_ROWS // len(groups.names) // len(ends) - 1
    rows = groups.rows.with_columns(run=(at * runs // pl.len()).over("name"))
    kept = pl.any_horizontal(at == end for end in ends).over("name", "run") | (at == pl.len() - 1).over("name")
    note = "There are too many slices to draw, so each short stretch shows its highest and lowest."
    return replace(groups, rows=rows.filter(kept).drop("run"), notes=[*groups.notes, note])


def timeline(source: Source, key: str, badness: pl.Expr, why: str, width: int) -> Timeline:
    """A line of `y` for each group of the other keys. Of too many, those whose latest `badness` is highest."""
    placed = inputs.finite(key).is_not_null() if source.rows.schema[key].is_float() else pl.col(key).is_not_null()
    rows = source.rows.filter(placed)
    latest = badness.sort_by(key).drop_nulls().last()
    others = {other: name for other, name in source.keys.items() if other != key}
    groups = choose(Source(rows, others), MAX_LINES, latest, why, thinned=True)
    notes = list(groups.notes)
    if lost := source.rows.height - rows.height:
        notes.append(f"Rows left out for having no time: {lost:,}.")
    if undefined := groups.rows["y"].null_count():
        notes.append(f"Gaps are undefined or infinite values: {undefined:,}.")
    groups = _extremes(replace(groups, rows=groups.rows.sort(key, maintain_order=True), notes=notes))
    times = groups.rows[key].unique(maintain_order=True)
    zone = getattr(times.dtype, "time_zone", None)
    places, x = _axis(times, text.name(source.keys[key]) + (f" ({zone})" if zone else ""), width)
    when = pl.Series([text.name(time) for time in times], dtype=pl.String)
    rows = groups.rows.join(pl.DataFrame({key: times, "x": places, "when": when}), on=key, maintain_order="left")
    rows = rows.drop(key) if rows["y"].is_not_null().any() else rows.clear()
    return Timeline(replace(groups, rows=rows), x, len(times))
