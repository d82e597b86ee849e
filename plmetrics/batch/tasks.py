"""A job as plain data, and the task that reads one file or some of its row groups."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from plmetrics.batch import exact
from plmetrics.batch.exact import Gathered
from plmetrics.batch.plugins import load
from plmetrics.core.columns import named
from plmetrics.files.finding import Source, find, is_url
from plmetrics.files.formats import head
from plmetrics.files.problems import FileError
from plmetrics.kernels.segments import Array
from plmetrics.logs.late_labels import LabelTable
from plmetrics.logs.log import Log
from plmetrics.logs.request import Request
from plmetrics.states.contents import Contents, accumulate, merge_all, needed
from plmetrics.states.specification import Specification

TASK_ROWS = 8_000_000
Stamp = tuple[int, ...]
Span = tuple[int, int] | None


def stamp(path: str) -> Stamp:
    """What changes when a file does. Unlike its modification time, no program can set its change time."""
    if is_url(path):
        return ()
    try:
        found = Path(path).stat()
    except OSError as error:
        raise FileError(f"{path} cannot be read ({error.strerror}). Check that it is still there.") from None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


@dataclass(frozen=True)
class Job:
    """`widened` and `text` make each file's columns what they would be if all files were read as one."""

    log: Log
    specification: Specification
    plugins: tuple[str, ...] = ()
    label_stamps: tuple[tuple[str, Stamp], ...] = ()
    widened: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    def prepare(self) -> None:
        load(self.plugins)

    def labels(self) -> LabelTable | None:
        return _labels(self.log, self.label_stamps)


def label_stamps(log: Log) -> tuple[tuple[str, Stamp], ...]:
    sources = find(log.labels.source) if log.labels else []
    return tuple((os.path.realpath(source.path), stamp(source.path)) for source in sources)


@functools.lru_cache(maxsize=1)
def _labels(log: Log, stamps: object) -> LabelTable | None:
    table = log.label_table()
    if stamps != label_stamps(log):
        raise ValueError("The label file changed during the run, or a worker sees another one. Run again.")
    return table


def forget_labels() -> None:
    _labels.cache_clear()


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a task found. A bad file is a `problem`, not an exception, which Dask would retry."""

    gathered: Gathered | None = None
    problem: str | None = None
    notes: Sequence[str] = ()
    wide: Sequence[str] = ()
    """The numeric columns that the file itself does not hold as Float32."""

    def __sizeof__(self) -> int:
        return self.gathered.__sizeof__() if self.gathered else 0


@dataclass(frozen=True, eq=False)
class Summary:
    """All that the driver needs of a file's outcomes."""

    problem: str | None
    notes: Sequence[str] = ()
    wide: Sequence[str] = ()
    inputs: pl.Schema = field(default_factory=pl.Schema)
    samples: Sequence[Sequence[Array]] = ()


def spans(source: Source) -> list[Span]:
    """A large Parquet file's rows, in runs of whole row groups."""
    import pyarrow.parquet as pq

    try:
        if is_url(source.path) or head(Path(source.path), 4) != b"PAR1":
            return [None]
        footer = pq.read_metadata(source.path)
    except (OSError, ValueError):
        return [None]  # The task will name what is wrong.
    found: list[Span] = []
    start = end = 0
    for i in range(footer.num_row_groups):
        end += footer.row_group(i).num_rows
        if end - start >= TASK_ROWS or i == footer.num_row_groups - 1:
            found.append((start, end - start))
            start = end
    return found if len(found) > 1 else [None]


def read(job: Job, source: Source, span: Span, ranked: bool, spill: str | None) -> Outcome:
    """With `ranked`, the scores are kept as runs for exact values, and otherwise counted on the grid."""
    job.prepare()
    labels, notes = job.labels(), list[str]()
    request = Request(job.specification.table, job.specification.arguments())
    log = replace(job.log, reading=replace(job.log.reading, text=(*job.log.reading.text, *job.text)))

    def on_rows(rows: pl.LazyFrame) -> Outcome:
        schema = rows.collect_schema()
        specification, _ = Specification.of(rows, request.table, (), request.fitted(schema), exact=False)
        rows = needed(specification, rows)
        read = rows.collect_schema()
        wide = [name for name, dtype in read.items() if dtype.is_numeric() and dtype != pl.Float32]
        rows = rows.with_columns(named(name).cast(pl.Float64) for name in job.widened if read[name] == pl.Float32)
        gathered = exact.gather(specification, rows, spill) if ranked else Gathered(accumulate(specification, rows))
        return Outcome(gathered, None, notes, wide)

    try:
        return log.run_on([source], labels, on_rows, notes, span=span)
    except FileError as error:
        return Outcome(problem=str(error))
    except (ValueError, TypeError) as error:
        if source.path not in str(error):
            error.args = (f"{error}\nThat was found in {source.path}.",)
        raise


def summary(*outcomes: Outcome) -> Summary:
    found = [outcome.gathered for outcome in outcomes if outcome.gathered]
    if len(found) < len(outcomes):
        return Summary(next(outcome.problem for outcome in outcomes if outcome.problem))
    return Summary(None, outcomes[0].notes, outcomes[0].wide, found[0].state.inputs, [one.samples for one in found])


def state_of(*outcomes: Outcome) -> Contents:
    return merge_all(outcome.gathered.state for outcome in outcomes if outcome.gathered)


def runs_of(outcome: Outcome) -> exact.Runs:
    return outcome.gathered.runs if outcome.gathered else ()
