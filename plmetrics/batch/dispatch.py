"""Sending files to their tasks, and keeping account of what comes back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from plmetrics.batch import tasks
from plmetrics.batch.runner import Handle, Progress, Runner
from plmetrics.batch.tasks import Job, Stamp
from plmetrics.core.errors import marked, opt
from plmetrics.core.urls import is_url
from plmetrics.files.agreeing import Evidence, Reading, agree
from plmetrics.files.finding import Source, changed
from plmetrics.files.problems import FileError
from plmetrics.files.scratch import title

Plan: TypeAlias = Mapping[Source, Mapping[str, Reading]]


@dataclass
class Dispatch:
    """One run of a job. `runner` starts its runner, or gives the one that it has started."""

    job: Job
    stamps: Mapping[Source, Stamp]
    runner: Callable[[], Runner]
    skip_bad_files: bool
    progress: Progress
    evidence: dict[Source, Mapping[str, Evidence]] = field(default_factory=dict)
    read: set[Source] = field(default_factory=set)
    bad: dict[Source, FileError] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def plans(self) -> Iterator[Plan]:
        """How to read each good file. There is a second plan only if a file that shaped the first proves bad."""
        if new := [source for source in self.stamps if source not in self.evidence]:
            surveys = ((self._submit(tasks.survey, source), source) for source in new)
            self.evidence |= {source: found for found, source in self._good("Checked", len(new), surveys)}
        plan, notes = self._agreed()
        while True:
            last = plan
            yield plan
            if self.bad.keys() & plan.keys():
                plan, notes = self._agreed()
            if plan is last or all(last[source] == readings for source, readings in plan.items()):
                break
        self.notes += notes

    def _agreed(self) -> tuple[Plan, list[str]]:
        good, notes = [source for source in self.stamps if source not in self.bad], list[str]()
        files = [(title(source.path), self.evidence[source]) for source in good]
        return dict(zip(good, agree(files, self.job.log.reading, self.job.log.classes, notes), strict=True)), notes

    def each(self, plan: Plan, *, ranked: bool) -> Iterator[tuple[Source, list[Handle], Any]]:
        """The good files as they finish, each with its tasks' outcomes and the summary of those."""
        held: dict[Source, list[Handle]] = {}

        def start(source: Source) -> tuple[Handle, Source]:
            runner = self.runner()
            spans = tasks.spans(source) if runner.spill is None else [None]
            held[source] = [
                self._submit(tasks.read, source, plan[source], span, ranked, runner.spill) for span in spans
            ]
            return runner.submit(tasks.summary, ranked, *held[source]), source

        for summary, source in self._good("Read", len(plan), map(start, plan), self.stop_at_bad_file):
            self.read.add(source)
            yield source, held.pop(source), summary

    def _submit(self, task: Callable[..., object], source: Source, *more: object) -> Handle:
        runner, stamp = self.runner(), self.stamps[source]
        if runner.spill is None and not is_url(source.path):
            # A worker has another working folder.
            source = replace(source, path=str(Path(source.path).absolute()))
        return runner.submit(tasks.attempt, task, self.job, source, stamp, *more)

    def _good(
        self, verb: str, total: int, started: Iterable[tuple[Handle, Source]], on_bad: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Any, Source]]:
        runner = self.runner()
        self.progress(f"{verb} 0 of {total:,} files")
        for count, (outcome, source) in enumerate(runner.completed(started), 1):
            moved = tasks.stamp_of(source) != self.stamps[source]
            if problem := outcome.problem or (changed(source.path) if moved else None):
                self.bad[source] = problem
                on_bad()
            else:
                self.notes += outcome.notes
                yield outcome.value, source
            self.progress(f"{verb} {count:,} of {total:,} files")

    def stop_at_bad_file(self) -> None:
        problems: Sequence[FileError] = [self.bad[source] for source in self.stamps if source in self.bad]
        if problems and not self.skip_bad_files:
            skipping = f"To go on without such files, pass {opt('skip_bad_files', True)}."
            raise FileError(problems[0].cause, f"{marked(problems[0].cure)}\n{skipping}".lstrip())
        if len(problems) == len(self.stamps):
            raise FileError(f"None of the files can be read. {marked(problems[0].cause)}", problems[0].cure)
