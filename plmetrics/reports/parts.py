"""What both kinds of report share: the file, the charts, and metrics whose intervals stay cheap."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from plmetrics.core.columns import Column, named, nan_as_null
from plmetrics.core.errors import WrongValue
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import collect
from plmetrics.core.saving import replacing
from plmetrics.core.spec import Metric
from plmetrics.core.time import slice_start
from plmetrics.files.finding import is_url
from plmetrics.files.writing import check_destination, refuse_overwriting
from plmetrics.inference.choice import measure
from plmetrics.inference.settings import Uncertainty
from plmetrics.monitor.config import Task
from plmetrics.monitor.timeline import Clock
from plmetrics.namespace import Eval
from plmetrics.present.page import Figure, Page, render
from plmetrics.tables.any_task import Target

BOOTSTRAP_ROWS = 50_000
HISTORY_SLICES = 104
HISTORY_ROWS = 12_000_000
SEGMENTS = 25
SLICE = "slice"
_RESAMPLES = 400
_WIDTH, _HEIGHT = 290, 200
_OTHER_FORMATS = (".csv", ".tsv", ".json", ".ndjson", ".parquet", ".arrow", ".xlsx", ".toml", ".pdf", ".png", ".svg")


def prepare(path: str | os.PathLike[str], inputs: Sequence[str]) -> None:
    """Refuse now what would fail once the work is done."""
    from plmetrics.plot import saving

    saving.require()
    target = Path(path).expanduser()
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise WrongValue(f"Cannot write {path}: it names a folder.", "Name a file in it, such as report.html.")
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


def figure(title: str, caption: str, chart: str, table: pl.DataFrame, *arguments: Any, **options: Any) -> Figure:
    """`chart` names a function of `pm.plot`."""

    def draw() -> tuple[str, str]:
        import altair as alt

        from plmetrics import plot
        from plmetrics.plot import saving

        drawn = getattr(plot, chart)(table, *arguments, **{"width": _WIDTH, "height": _HEIGHT, **options})
        # The page sets the title and the notes as text, which wraps on a narrow screen.
        notes, drawn.title = drawn.title.subtitle, alt.Undefined
        drawn = drawn.configure_legend(orient="bottom", offset=6)
        return saving.svg(drawn), " ".join(notes) if isinstance(notes, list) else ""

    return Figure(title, caption, draw)


def segments_size(count: int) -> dict[str, int]:
    """Narrower than the others, as names and values stand on either side."""
    return {"width": 250, "height": max(_HEIGHT, 16 * count)}


def distinct(names: Sequence[str]) -> list[str]:
    """Names that were shortened, or that spell null, may have become equal. A chart would merge them."""
    return [f"#{i + 1} {name}" if names.count(name) > 1 else name for i, name in enumerate(names)]


@dataclass(frozen=True)
class Recent:
    """The `rows` of the latest `count` slices out of `total`. `start` is that of each row's slice."""

    rows: pl.LazyFrame
    start: pl.Expr
    count: int
    total: int

    @classmethod
    def of(cls, rows: pl.LazyFrame, clock: Clock, every: str | None) -> Recent:
        start = clock.expr
        if every is not None:
            start = slice_start(Column(start, clock.dtype, f"the time column {clock.name!r}"), every)
        counted = rows.group_by(start.alias(SLICE)).agg(n=pl.len().cast(pl.Int64), first=clock.expr.min())
        found = collect(counted).drop_nulls(SLICE).sort(SLICE, descending=True)
        count = min(max(int((found["n"].cum_sum() <= HISTORY_ROWS).sum()), 2), HISTORY_SLICES, found.height)
        kept = rows.filter(clock.expr >= clock.literal(found["first"][count - 1])) if count else rows.clear()
        return cls(kept, start.alias(SLICE), count, found.height)

    @property
    def note(self) -> str:
        return f"Charts over time show the latest {self.count:,} of {self.total:,} slices." * (self.count < self.total)


@dataclass(frozen=True)
class Model:
    """`options` are the arguments of the task's summary."""

    task: Task
    options: Mapping[str, Any]

    def only(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def summary(
        self, rows: pl.LazyFrame, specs: Sequence[Metric], level: float | None, small: bool, **groups: Any
    ) -> pl.DataFrame:
        """Unless the rows are `small`, a metric that would need the bootstrap gets no interval."""
        table = getattr(Eval(rows), self.task)
        banded = [spec for spec in specs if level is not None and (small or self._closed(rows, spec))]
        others = [spec for spec in specs if spec not in banded]
        found = []
        if banded:
            found.append(collect(table(**self.options, metrics=banded, ci=level, resamples=_RESAMPLES, **groups)))
        if others:
            point = {name: value for name, value in self.options.items() if name not in ("cluster", "weight_kind")}
            found.append(collect(table(**point, metrics=others, **groups)))
        # Both are sorted by the same groups.
        return found[0].with_columns(found[-1].select(spec.column for spec in others))

    def _closed(self, rows: pl.LazyFrame, spec: Metric) -> bool:
        """Whether the metric's interval has a closed form. Any fault is left for the summary to name."""
        if "cluster" in self.options:
            return False
        given, data = self.options, Grouped("report", rows.clear())
        scored = spec.definition.arguments[-1] == "y_score"
        output = given.get("y_score" if scored or "y_pred" not in given else "y_pred")
        average = None
        if self.task == "multiclass":
            average = None if "pos_label" in spec.options else given.get("average", "macro")
            output = output if scored else given["y_true"]
        try:
            target = Target.of(data, given["y_true"], given.get("pos_label"), given.get("labels"), average, False, None)
            call = replace(target, weight=given.get("weight")).call(spec, output, None)
            settings = Uncertainty.of(0.95, "auto", _RESAMPLES, 0, "sampling", None)
            return measure(data, Ledger(), spec.definition, [call], settings).method != "bootstrap"
        except (ValueError, TypeError):
            return False


def in_segment(rows: pl.LazyFrame, segment: Mapping[str, Any] | None) -> pl.LazyFrame:
    schema = rows.collect_schema()
    for name, value in (segment or {}).items():
        key = nan_as_null(name, schema)
        if isinstance(value, str):
            rows = rows.filter(key.cast(pl.String) == value)
        else:
            rows = rows.filter(key.is_null() if value is None else key == pl.lit(value, schema[name]))
    return rows


def one_metric(table: pl.DataFrame, column: str, name: str, *keys: str) -> pl.DataFrame:
    """The keys and one metric with any interval, under the metric's `name`."""
    ends = {f"{column}{end}": f"{name}{end}" for end in ("", "_low", "_high") if f"{column}{end}" in table.columns}
    return table.select(*keys, "n", *(named(old).alias(new) for old, new in ends.items()))
