"""A job as plain data, and the task that reads one file or some of its row groups."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from plmetrics.batch import exact
from plmetrics.batch.exact import Gathered
from plmetrics.batch.plugins import load
from plmetrics.core.columns import UnknownColumnError, named
from plmetrics.core.errors import Message, Problem, WrongValue, col, marked, opt
from plmetrics.core.labels import is_text
from plmetrics.files.columnar import READ_FAILURES
from plmetrics.files.finding import Source, find, is_url
from plmetrics.files.formats import head
from plmetrics.files.late_labels import LabelTable
from plmetrics.files.log import Log
from plmetrics.files.names import spelled
from plmetrics.files.problems import FileError
from plmetrics.files.request import Request
from plmetrics.files.scan import open_files
from plmetrics.kernels.groups import Array
from plmetrics.states.contents import Contents, accumulate, merge_all, needed
from plmetrics.states.specification import Specification

T = TypeVar("T")

TASK_ROWS = 8_000_000
Stamp = tuple[int, ...]
Span = tuple[int, int] | None
GONE: Stamp = (-1,)


def stamp(path: str) -> Stamp:
    """What changes when a file does. Unlike its modification time, no program can set its change time."""
    if is_url(path):
        return ()
    try:
        found = Path(path).stat()
    except OSError:
        return GONE
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def changed(path: str) -> FileError:
    if stamp(path) == GONE:
        return FileError(
            f"{path} is gone, or cannot be reached.", "Check that it is still there, and that every worker sees it."
        )
    return FileError(f"{path} changed during the run.", "Run again once it is complete.")


@dataclass(frozen=True)
class Job:
    """`widened` and `text` make each file's columns what they would be if all files were read as one."""

    log: Log
    specification: Specification
    plugins: tuple[str, ...] = ()
    label_stamps: tuple[tuple[str, Stamp], ...] = ()
    widened: tuple[str, ...] = ()
    text: tuple[tuple[str, str], ...] = ()
    """Each column, with a file in which it is text."""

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
        raise WrongValue("The label file changed during the run, or a worker sees another one.", "Run again.")
    return table


def forget_labels() -> None:
    _labels.cache_clear()


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a task found. A bad file is a `problem`, not an exception, which Dask would retry."""

    gathered: Gathered | None = None
    problem: FileError | None = None
    notes: Sequence[str] = ()
    wide: Sequence[str] = ()
    """The numeric columns that the file itself does not hold as Float32."""

    def __sizeof__(self) -> int:
        return self.gathered.__sizeof__() if self.gathered else 0


@dataclass(frozen=True, eq=False)
class Summary:
    """All that the driver needs of a file's outcomes."""

    problem: FileError | None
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


def read(job: Job, source: Source, known: Stamp, span: Span, ranked: bool, spill: str | None) -> Outcome:
    """With `ranked`, the scores are kept as runs for exact values, and otherwise counted on the grid."""
    job.prepare()
    notes = list[str]()

    def on_rows(specification: Specification, rows: pl.LazyFrame, timeless: bool) -> Outcome:
        read = rows.collect_schema()
        wide = [name for name, dtype in read.items() if dtype.is_numeric() and dtype != pl.Float32]
        rows = rows.with_columns(named(name).cast(pl.Float64) for name in job.widened if read[name] == pl.Float32)
        gathered = exact.gather(specification, rows, spill) if ranked else Gathered(accumulate(specification, rows))
        if timeless:
            gathered = replace(gathered, state=_without_times(gathered.state))
        return Outcome(gathered, None, notes, wide)

    def moved() -> bool:
        # Dask may repeat this task long after its first result was accepted. A worker's copy has its own change time.
        return known == GONE or stamp(source.path)[:2] != known[:2]

    try:
        if not moved():
            _refuse_labels_as_text(job, source)
            outcome = _on_file(job, source, span, on_rows, notes)
            if not moved():
                return outcome
    except (ValueError, TypeError, *READ_FAILURES) as error:
        if not moved():
            if isinstance(error, FileError):
                return Outcome(problem=error.with_traceback(None))
            if isinstance(error, Problem) and not isinstance(error, UnknownColumnError):
                error.cure = Message(f"{marked(error.cure)}\nThat was found in {source.path}.".lstrip())
                error.spell(error.spelling)
            raise
    return Outcome(problem=changed(source.path))


def check(job: Job, source: Source) -> None:
    """Raise what the specification alone would raise on this file."""
    _on_file(job, source, None, lambda *_: None, [])


def _on_file(
    job: Job, source: Source, span: Span, work: Callable[[Specification, pl.LazyFrame, bool], T], notes: list[str]
) -> T:
    """`work` of the specification that fits the file, the columns that it needs, and whether it has no times."""
    labels, request = job.labels(), Request(job.specification.table, job.specification.arguments())

    def on_rows(rows: pl.LazyFrame) -> T:
        schema = rows.collect_schema()
        given = request.fitted(schema)
        if labels is None and _needs_words(given, schema) and not _is_typed(source):
            raise _Worded
        if timeless := _is_timeless(given, rows):
            rows = rows.with_columns(named(given["time"]).cast(stand_in(given["every"])))
        specification, _ = Specification.of(rows, request.table, (), given, exact=False)
        return work(specification, needed(specification, rows), timeless)

    def with_text(*more: str) -> T:
        reading = replace(job.log.reading, text=(*job.log.reading.text, *dict(job.text), *more))
        return replace(job.log, reading=reading).run_on([source], labels, on_rows, notes, span=span)

    try:
        return with_text()
    except _Worded:
        return with_text(request.options["y_true"])


class _Worded(Exception):
    """A file's labels all look like numbers or yes and no, but the job names one that only text can hold."""


def _needs_words(given: Mapping[str, Any], schema: pl.Schema) -> bool:
    dtype = schema.get(given.get("y_true", ""), pl.Null())
    binary = given.get("y_pred") is None or given.get("threshold") is not None
    return binary and dtype != pl.Null and not is_text(dtype) and isinstance(given.get("pos_label"), str)


def _is_typed(source: Source) -> bool:
    return is_url(source.path) or head(Path(source.path), 4) in (b"PAR1", b"ARRO")


def _is_timeless(given: Mapping[str, Any], rows: pl.LazyFrame) -> bool:
    """A time column with no value has no dtype of its own. In a file of text, it is read as Date."""
    if given.get("every") is None or given.get("time") is None:
        return False
    times = rows.select(named(given["time"]))
    return times.collect_schema().dtypes()[0] in (pl.Null, pl.Date) and times.drop_nulls().head(1).collect().is_empty()


def stand_in(every: str) -> pl.DataType:
    return pl.Int64() if every.endswith("i") else pl.Datetime("us")


def _without_times(state: Contents) -> Contents:
    """With a time column of dtype Null, which merges with any other."""
    options = state.specification.options
    at = len(options.get("by", ()))
    parts = [replace(part, rows=part.rows.with_columns(pl.lit(None).alias(part.keys[at]))) for part in state.parts]
    return replace(state, inputs=pl.Schema({**state.inputs, options["time"]: pl.Null()}), parts=parts)


def _refuse_labels_as_text(job: Job, source: Source) -> None:
    """A stored 1 or true has no spelling of its own, so as text it would match no label of the other files."""
    labels = Request(job.specification.table, job.specification.arguments()).inputs() if job.text else []
    for name, path in job.text:
        if name in labels and not is_url(source.path) and _is_typed(source):
            schema = open_files([source], job.log.reading).frame.collect_schema()
            dtype = schema.get(spelled(name, schema) or name, pl.Null())
            if dtype != pl.Null and not is_text(dtype):
                raise WrongValue(
                    f"Column {col(name)} is {dtype} in {source.path} but text in {path}.",
                    f"Write it one way, or if the labels are spelled alike, pass {opt('text', name)}.",
                )


def summary(*outcomes: Outcome) -> Summary:
    found = [outcome.gathered for outcome in outcomes if outcome.gathered]
    if len(found) < len(outcomes):
        return Summary(next(outcome.problem for outcome in outcomes if outcome.problem))
    return Summary(None, outcomes[0].notes, outcomes[0].wide, found[0].state.inputs, [one.samples for one in found])


def state_of(*outcomes: Outcome) -> Contents:
    return merge_all(_gathered(outcome).state for outcome in outcomes)


def runs_of(outcome: Outcome) -> exact.Runs:
    return _gathered(outcome).runs


def _gathered(outcome: Outcome) -> Gathered:
    """A task that was repeated for a lost worker may have found what the first attempt did not."""
    if outcome.gathered is None:
        assert outcome.problem
        raise outcome.problem
    return outcome.gathered
