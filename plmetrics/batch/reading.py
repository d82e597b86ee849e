"""Sending files to their tasks, and keeping account of what comes back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from plmetrics.batch import tasks
from plmetrics.batch.runner import Handle, Progress, Runner
from plmetrics.batch.tasks import Job, Summary
from plmetrics.core.labels import is_text
from plmetrics.files.finding import Source, is_url
from plmetrics.files.problems import FileError


class Restart(Exception):
    """The files turn out to differ in a column, so all must read it as `job` now says."""

    def __init__(self, job: Job) -> None:
        self.job = job


@dataclass(frozen=True, eq=False)
class Done:
    source: Source
    summary: Summary
    outcomes: Sequence[Handle]


@dataclass
class Reading:
    """One attempt at a job."""

    job: Job
    skip_bad_files: bool
    progress: Progress
    read: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _dtypes: dict[str, set[pl.DataType]] = field(default_factory=dict)

    def admit(self, inputs: pl.Schema) -> None:
        """Raise `Restart` if these dtypes and the earlier ones would have been read as another, together."""
        job = self.job
        for name, dtype in inputs.items():
            met = self._dtypes.setdefault(name, set())
            met |= {dtype} - {pl.Null()}
            if pl.Float32() in met and len(met) > 1 and name not in job.widened:
                raise Restart(replace(job, widened=tuple(sorted((*job.widened, name)))))
            if len(set(map(is_text, met))) > 1 and name not in job.text and not job.log.reading.wanted(name):
                raise Restart(replace(job, text=tuple(sorted((*job.text, name)))))

    def each(
        self, runner: Runner, sources: Sequence[Source], stamps: dict[str, tasks.Stamp], *, ranked: bool
    ) -> Iterator[Done]:
        """The good files as they finish."""
        remote = runner.spill is None

        def start(source: Source) -> tuple[Handle, tuple[Source, list[Handle]]]:
            # A worker has another working folder.
            sent = (
                replace(source, path=str(Path(source.path).absolute()))
                if remote and not is_url(source.path)
                else source
            )
            spans = tasks.spans(source) if remote else [None]
            outcomes = [runner.submit(tasks.read, self.job, sent, span, ranked, runner.spill) for span in spans]
            return runner.submit(tasks.summary, *outcomes), (source, outcomes)

        self.progress(f"Read 0 of {len(sources):,} files")
        for count, (summary, (source, outcomes)) in enumerate(runner.completed(map(start, sources)), 1):
            problem = summary.problem
            if problem is None and tasks.stamp(source.path) != stamps[source.path]:
                problem = f"{source.path} changed while it was read. Run again once it is complete."
            if problem is not None and not self.skip_bad_files:
                raise FileError(
                    f"{' '.join(problem.splitlines())}\nTo go on without such files, pass skip_bad_files=True."
                )
            if problem is None:
                self.admit(summary.inputs)
                self.read.append(source.path)
                self.notes += summary.notes
                yield Done(source, summary, outcomes)
            else:
                self.skipped[source.path] = " ".join(problem.splitlines())
            self.progress(f"Read {count:,} of {len(sources):,} files")

    def require_any(self, count: int) -> None:
        if not count:
            raise FileError(f"None of the files can be read. {next(iter(self.skipped.values()))}")
