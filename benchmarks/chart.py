"""The chart of speed ratios in the docs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import altair as alt


def draw(path: Path, ratios: Sequence[tuple[str, float, float]]) -> None:
    """A bar for each job's ratio, on a log scale, with a tick at its floor."""
    rows = [{"job": job, "ratio": ratio, "floor": floor, "level": 1} for job, ratio, floor in ratios]
    base = alt.Chart(alt.Data(values=rows)).encode(
        y=alt.Y("job:N", sort=None, title=None, axis=alt.Axis(labelLimit=400))
    )
    axis = alt.Axis(values=[1, 2, 5, 10, 20, 50], title="times as fast as the fastest peer (the tick is the floor)")
    bars = base.mark_bar(color="#4c78a8").encode(
        x=alt.X("ratio:Q", scale=alt.Scale(type="log"), axis=axis), x2="level:Q"
    )
    ticks = base.mark_tick(color="#e45756", thickness=2).encode(x="floor:Q")
    labels = base.mark_text(align="left", dx=12).encode(x="ratio:Q", text=alt.Text("ratio:Q", format=".1f"))
    (bars + ticks + labels).properties(width=420, background="white").save(path)
