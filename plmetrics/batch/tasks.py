"""A job as plain data, and its tasks: to survey and to read a file, part of one, or a bundle of small ones."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from plmetrics.batch import exact
from plmetrics.batch.exact import Gathered
from plmetrics.batch.plugins import load
from plmetrics.batch.runner import Spill
from plmetrics.core.columns import UnknownColumnError, named
from plmetrics.core.errors import Message, Problem, WrongValue, marked
from plmetrics.core.plan import collect
from plmetrics.core.store import StoreError
from plmetrics.core.urls import is_url, real
from plmetrics.files.agreeing import Evidence, Reading
from plmetrics.files.columnar import READ_FAILURES
from plmetrics.files.finding import Source, changed, find, watching
from plmetrics.files.formats import head, signed_format
from plmetrics.files.lakes.versions import explained
from plmetrics.files.late_labels import LabelTable
from plmetrics.files.log import Log
from plmetrics.files.objects import fetch
from plmetrics.files.problems import ClashError, FileError
from plmetrics.files.request import Request
from plmetrics.files.scan import Opened
from plmetrics.files.scratch import title
from plmetrics.states import saved
from plmetrics.states.bundles import of_frames
from plmetrics.states.contents import Contents, accumulate, merge_all, needed
from plmetrics.states.gathering import CannotMerge
from plmetrics.states.specification import Specification

TASK_ROWS = 8_000_000
BUNDLE_ROWS = 2_000_000
_LARGE_BYTES = 32 << 20
Stamp = tuple[int, ...]
Span = tuple[int, int] | None
GONE: Stamp = (-1,)
T = TypeVar("T")


def stamp(path: str) -> Stamp:
    """What changes when a file does. Unlike its modification time, no program can set its change time."""
    if is_url(path):
        return ()
    try:
        found = Path(path).stat()
    except OSError:
        return GONE
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def stamp_of(source: Source) -> Stamp:
    """An object is read only in the version that was listed, so that stays its stamp."""
    return (source.fixed.mark,) if source.fixed else source.version or stamp(source.path)


def divided(sources: Sequence[Source]) -> list[Source]:
    """With a table's data files in its place where they say the same, so that each has its own task and state."""
    found = []
    for source in sources:
        with explained(source.path):
            pieces = source.fixed.pieces() if source.fixed else []
        found += sorted((Source(one.location, fixed=one) for one in pieces), key=lambda one: one.path) or [source]
    return found


@dataclass(frozen=True)
class Job:
    log: Log
    specification: Specification
    plugins: tuple[str, ...] = ()
    label_stamps: tuple[tuple[str, Stamp], ...] = ()

    def prepare(self) -> None:
        load(self.plugins)

    def labels(self) -> LabelTable | None:
        return _labels(self.log, self.label_stamps)

    def rows(self, frame: pl.LazyFrame, place: str) -> pl.LazyFrame:
        return self.log.rows(frame, self.labels(), place)

    def fitted(self, rows: pl.LazyFrame) -> Specification:
        """The specification with its labels in the types of these rows."""
        request = Request(self.specification.table, self.specification.arguments())
        return Specification.of(rows, request.table, (), request.fitted(rows.collect_schema()), exact=False)[0]


def label_stamps(log: Log) -> tuple[tuple[str, Stamp], ...]:
    sources = find(log.labels.source) if log.labels else []
    return tuple((real(source.path), stamp_of(source)) for source in sources)


@functools.lru_cache(maxsize=1)
def _labels(log: Log, stamps: object) -> LabelTable | None:
    table = log.label_table()
    if stamps != label_stamps(log):
        raise WrongValue("The label file changed during the run, or a worker sees another one.", "Run again.")
    return table


def _open(log: Log, source: Source, _: Stamp) -> Opened:
    if source.version is None:
        return Opened([source], log.reading)
    with ExitStack() as stack:
        copy = fetch(source.path, source.version)
        stack.callback(copy.unlink, missing_ok=True)
        opened = Opened([source], log.reading, copies={source.path: copy})
        # The bucket may be larger than this disk.
        weakref.finalize(opened, stack.pop_all().close)
    return opened


_many, _few = functools.lru_cache(maxsize=64)(_open), functools.lru_cache(maxsize=2)(_open)


def _opened(log: Log, source: Source, known: Stamp) -> Opened:
    """A night's few new files are fetched, checked or unpacked once, for both their survey and their reading."""
    return (_few if source.version and source.version.size > _LARGE_BYTES else _many)(log, source, known)


def forget() -> None:
    _labels.cache_clear()
    _many.cache_clear()
    _few.cache_clear()


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a task found. A bad file is a `problem`, not an exception, which Dask would retry."""

    value: Any = None
    problem: FileError | None = None
    notes: Sequence[str] = ()

    def __sizeof__(self) -> int:
        return int(self.value.__sizeof__())


def spans(source: Source) -> list[Span]:
    """A large Parquet file's rows, in runs of whole row groups."""
    import pyarrow.parquet as pq

    try:
        if is_url(source.path) or signed_format(head(Path(source.path), 8)) != "parquet":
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


def survey(job: Job, opened: Opened, _: str) -> list[dict[str, Evidence]]:
    return [opened.survey(job.log.needs)]


def read(
    job: Job, opened: Opened, place: str, agreed: Mapping[str, Reading], span: Span, ranked: bool, spill: Spill | None
) -> Gathered:
    """With `ranked`, the scores are kept as runs for exact values, and otherwise counted on the grid."""
    job.prepare()

    def gather(rows: pl.LazyFrame) -> Gathered:
        fitted = job.fitted(rows)
        return exact.gather(fitted, rows, spill) if ranked else Gathered(accumulate(fitted, rows))

    return _on_rows(job, opened, place, agreed, span, gather)


def _on_rows(
    job: Job, opened: Opened, place: str, agreed: Mapping[str, Reading], span: Span, work: Callable[[pl.LazyFrame], T]
) -> T:
    def on_rows(frame: pl.LazyFrame) -> T:
        found = work(job.rows(frame if span is None else frame.slice(*span), place))
        if labels and not (span and span[0]):
            # Only for its checks: most labels are for other files than this one, so its notes would mislead.
            labels.unmatched(frame, place)
        return found

    labels = job.labels()
    found = opened.run(on_rows, agreed)
    opened.notes += job.log.doubts(opened)
    return found


def survey_bundle(job: Job, files: Sequence[tuple[Source, Stamp]]) -> Outcome:
    return _together(survey, job, files, lambda found: [evidence for (evidence,) in found])


def read_bundle(
    job: Job, files: Sequence[tuple[Source, Stamp, Mapping[str, Reading]]], ranked: bool, spill: Spill | None
) -> Outcome:
    """As `read`, with one plan for all the files."""
    job.prepare()
    room = BUNDLE_ROWS

    def few(rows: pl.LazyFrame) -> pl.DataFrame:
        return collect(rows.select(map(named, job.log.columns)).head(room + 1))

    def load(job: Job, opened: Opened, place: str, agreed: Mapping[str, Reading]) -> pl.DataFrame:
        nonlocal room
        frame = _on_rows(job, opened, place, agreed, None, few)
        if (room := room - frame.height) < 0:
            raise FileError(f"{place} and the files before it have too many rows to be read together.")
        return frame

    def gather(frames: Sequence[pl.DataFrame]) -> Gathered:
        fitted = job.fitted(frames[0].lazy())
        if ranked:
            return exact.gather(fitted, pl.concat(frames, rechunk=True).lazy(), spill)
        whole, each = of_frames(fitted, frames)
        return Gathered(whole, saved=saved.each_to_bytes(each))

    return _together(load, job, files, gather)


def _together(
    task: Callable[..., object], job: Job, files: Sequence[tuple[Any, ...]], then: Callable[[list[Any]], object]
) -> Outcome:
    """Whatever goes wrong is a `problem`, after which each file has its own task, and so its own error."""
    try:
        outcomes = []
        for file in files:
            outcomes.append(outcome := attempt(task, job, *file))
            if outcome.problem:
                return outcome
        return Outcome(then([one.value for one in outcomes]), None, [note for one in outcomes for note in one.notes])
    except StoreError:
        raise
    except (ValueError, TypeError, *READ_FAILURES) as error:
        return Outcome(problem=FileError(str(error)))


def attempt(task: Callable[..., object], job: Job, source: Source, known: Stamp, *more: object) -> Outcome:
    """A task on a file that must still be the `known` one."""

    def moved() -> bool:
        # Dask may repeat this task long after its first result was accepted. A worker's copy has its own change time.
        return known == GONE or stamp_of(source)[:2] != known[:2]

    try:
        if not moved():
            with watching([source]):
                opened = _opened(job.log, source, stamp_of(source))
                outcome = Outcome(task(job, opened, title(source.path), *more), None, opened.notes)
            if not moved():
                return outcome
    except (ValueError, TypeError, *READ_FAILURES) as error:
        if not moved():
            if isinstance(error, FileError) and not isinstance(error, ClashError):
                return Outcome(problem=error.with_traceback(None))
            if isinstance(error, Problem) and not isinstance(error, UnknownColumnError | ClashError):
                error.cure = Message(f"{marked(error.cure)}\nThat was found in {title(source.path)}.".lstrip())
                error.spell(error.spelling)
            raise
    return Outcome(problem=changed(source.path))


def check(job: Job, source: Source) -> None:
    """Raise, before any work, what no column type can cure. Whatever else is wrong shows once the types are agreed."""
    try:
        rows = job.rows(_opened(job.log, source, stamp_of(source)).guess(), title(source.path))
        needed(job.fitted(rows), rows)
    except (ValueError, TypeError, *READ_FAILURES) as error:
        if isinstance(error, CannotMerge | UnknownColumnError | StoreError):
            raise


def summary(ranked: bool, *outcomes: Outcome) -> Outcome:
    """All that the driver needs of these outcomes: their samples of scores if `ranked`, and else their state."""
    if failed := next((outcome for outcome in outcomes if outcome.problem), None):
        return failed
    if ranked:
        return Outcome([one.value.samples for one in outcomes], None, outcomes[0].notes)
    return Outcome(replace(outcomes[0].value, state=state_of(*outcomes)), None, outcomes[0].notes)


def state_of(*outcomes: Outcome) -> Contents:
    return merge_all(_gathered(outcome).state for outcome in outcomes)


def runs_of(*outcomes: Outcome) -> exact.Runs:
    return exact.joined([_gathered(outcome).runs for outcome in outcomes])


def _gathered(outcome: Outcome) -> Gathered:
    """A task that was repeated for a lost worker may have found what the first attempt did not."""
    if outcome.problem:
        raise outcome.problem
    gathered: Gathered = outcome.value
    return gathered
