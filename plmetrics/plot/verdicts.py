"""A monitor's verdicts over time."""

from __future__ import annotations

import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.plan import collect
from plmetrics.plot.figure import COLOURS, GREY, Chart, Look, colours, draw, layer, number, tips
from plmetrics.plot.inputs import Source, Table, columns_of
from plmetrics.plot.timeline import SIZE, timeline

_COLOURS = {"pass": COLOURS[0], "degraded": COLOURS[2], "not enough data": COLOURS[1]}


def backtest(table: Table, *, title: str | None = None, width: int | None = None, height: int | None = None) -> Chart:
    """The verdict at the end of each slice, and how many checks failed, from `pm.backtest`."""
    look, columns = Look(title, width, height), columns_of("backtest", table, "pm.backtest")
    if lacking := [name for name in ("as_of", "status", "failed") if name not in columns]:
        raise WrongValue(f"plot.backtest takes the table of pm.backtest. This one has no column {lacking[0]!r}.")
    rows = collect(table.lazy())
    source = Source.of(rows, ["as_of"], y="failed", label="status")
    line = timeline(source, "key0", pl.col("y"), "", look.size(*SIZE)[0])
    y = number("y", "Checks that failed", format="d", domain=[0, max(rows["failed"].to_list(), default=0) or 1])
    y["axis"]["tickMinStep"] = 1
    places, verdict = {"x": line.x, "y": y}, colours("label", "Verdict", list(_COLOURS), list(_COLOURS.values()))
    dots = {**places, "color": verdict, "tooltip": tips(when="As of", label="Verdict", y="Checks that failed")}
    layers = [layer("line", places, color=GREY, strokeWidth=1, opacity=0.4), layer("circle", dots, size=50, opacity=1)]
    tally = ", ".join(f"{status} in {count:,}" for status in _COLOURS if (count := (rows["status"] == status).sum()))
    notes = [f"Of {rows.height:,} slices: {tally}.", *line.groups.notes]
    return draw(line.groups.rows, layers, "What the rules would have said", notes, look, SIZE)
