"""Sending files to their tasks, and keeping account of what comes back."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from plmetrics.batch import tasks
from plmetrics.batch.runner import Handle, Progress, Runner
from plmetrics.batch.tasks import Job, Summary
from plmetrics.core.errors import marked, opt
from plmetrics.core.labels import is_text
from plmetrics.files.finding import Source, is_url
from plmetrics.files.names import label_in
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
    _worded: dict[str, str | Callable[[str], str]] = field(default_factory=dict)

    def admit(self, inputs: pl.Schema, origin: str | Callable[[str], str]) -> None:
        """Raise `Restart` if these dtypes and the earlier ones would have been read as another, together.

        `origin` is their file, or finds the one in which a column is text.
        """
        job = self.job
        for name, dtype in inputs.items():
            met = self._dtypes.setdefault(name, set())
            if dtype != pl.Null or name in self._typed_by_text:
                met.add(dtype)
            if is_text(dtype) and not isinstance(self._worded.get(name), str):
                self._worded[name] = origin
            if pl.Float32() in met and len(met - {pl.Null()}) > 1 and name not in job.widened:
                raise Restart(replace(job, widened=tuple(sorted((*job.widened, name)))))
            if len(set(map(is_text, met))) > 1 and name not in dict(job.text) and not job.log.reading.wanted(name):
                found = self._worded[name]
                path = found if isinstance(found, str) else found(name)
                raise Restart(replace(job, text=tuple(sorted((*job.text, (name, path))))))

    @cached_property
    def _typed_by_text(self) -> list[str]:
        """The truth column, if a label such as "yes" or "1" means another thing while it is empty than as text."""
        options = self.job.specification.options
        labels = [label for label in (options.get("pos_label"), *options.get("labels", ())) if label is not None]
        differ = any(label_in(pl.Null(), label) != label_in(pl.String(), label) for label in labels)
        return [options["y_true"]] if differ else []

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
            given = self.job, sent, stamps[source.path]
            outcomes = [runner.submit(tasks.read, *given, span, ranked, runner.spill) for span in spans]
            return runner.submit(tasks.summary, *outcomes), (source, outcomes)

        self.progress(f"Read 0 of {len(sources):,} files")
        for count, (summary, (source, outcomes)) in enumerate(runner.completed(map(start, sources)), 1):
            problem = summary.problem
            if problem is None and tasks.stamp(source.path) != stamps[source.path]:
                problem = tasks.changed(source.path)
            if problem is not None and not self.skip_bad_files:
                skipping = f"To go on without such files, pass {opt('skip_bad_files', True)}."
                raise FileError(problem.cause, f"{marked(problem.cure)}\n{skipping}".lstrip())
            if problem is None:
                self.admit(summary.inputs, source.path if is_url(source.path) else os.path.realpath(source.path))
                self.read.append(source.path)
                self.notes += summary.notes
                yield Done(source, summary, outcomes)
            else:
                self.skipped[source.path] = problem.message
            self.progress(f"Read {count:,} of {len(sources):,} files")

    def require_any(self, count: int) -> None:
        if not count:
            raise FileError(f"None of the files can be read. {marked(next(iter(self.skipped.values())))}")
