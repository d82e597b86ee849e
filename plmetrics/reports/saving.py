"""From a page and its charts to a file that can be passed around."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from plmetrics.core.errors import WrongValue
from plmetrics.core.saving import refuse_folder, replacing
from plmetrics.core.urls import is_url, location
from plmetrics.files.log import Log
from plmetrics.files.writing import check_destination, refuse_overwriting
from plmetrics.monitor.charts import Chart
from plmetrics.present.page import Figure, Page, render

_OTHER_FORMATS = (".csv", ".tsv", ".json", ".ndjson", ".parquet", ".arrow", ".xlsx", ".toml", ".pdf", ".png", ".svg")


def paths_of(log: Log) -> list[str]:
    return [*log.source, *(log.labels.source if log.labels else ())]


def prepare(path: str | os.PathLike[str], inputs: Sequence[str]) -> None:
    """Refuse now what would fail once the work is done."""
    from plmetrics.plot import saving

    saving.require()
    refuse_folder(path, "report.html")
    target = Path(location(path)).expanduser()
    refuse_overwriting(os.fspath(path), inputs)
    if target.suffix.lower() in _OTHER_FORMATS or (target.exists() and not target.is_file()):
        raise WrongValue(f"Cannot write {path}: a report is an HTML file.", "Give it a name such as report.html.")
    check_destination(path, kind="csv")  # Any text format: only the folder is in question.


def save(page: Page, path: str | os.PathLike[str]) -> None:
    content = render(page)
    with replacing(path) as file:
        file.write(content)


def without_folders(notes: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """A report is passed around, so it names files without their folders, hosts or signed queries."""
    folders = set()
    for one in (one for one in inputs if not is_url(one)):
        given = Path(re.split(r"[*?[]", one)[0] + "x")
        forms = (given, given.expanduser(), given.expanduser().absolute(), given.expanduser().resolve())
        folders |= {f"{form.parent}{os.sep}" for form in forms if form.parent.name}
        folders |= {f"{form.parent.parent}{os.sep}" for form in forms if form.name == "x" and form.parent.parent.name}
    cleaned = [re.sub(r"\b\w+://[^\s?]*/([^\s?/]*)(\?\S*)?", r"\1", note) for note in notes]
    for folder in sorted(folders, key=len, reverse=True):
        cleaned = [note.replace(folder, "") for note in cleaned]
    return cleaned


def figure(chart: Chart) -> Figure:
    def draw() -> tuple[str, str]:
        import altair as alt

        from plmetrics import plot
        from plmetrics.plot import saving
        from plmetrics.plot.figure import retitle_axes

        drawn = getattr(plot, chart.name)(chart.table, *chart.arguments, **chart.options)
        retitle_axes(drawn, chart.axes)
        # The page sets the title and the notes as text, which wraps on a narrow screen.
        notes, drawn.title = drawn.title.subtitle, alt.Undefined
        drawn = drawn.configure_legend(orient="bottom", offset=6)
        return saving.svg(drawn), " ".join(notes) if isinstance(notes, list) else ""

    return Figure(chart.title, chart.caption, draw)
