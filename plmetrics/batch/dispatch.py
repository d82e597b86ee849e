"""Sending files to their tasks, and keeping account of what comes back."""

from __future__ import annotations

import math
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
Bundle: TypeAlias = tuple[Source, ...]

BUNDLE_FILES = 100
BUNDLE_BYTES = 4 << 20
_TASKS_A_THREAD = 8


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
            for bundle, found in self._good("Checked", new, self._survey):
                self.evidence |= dict(zip(bundle, found, strict=True))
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

    def _survey(self, bundle: Bundle) -> Handle:
        files = list(map(self._sent, bundle))
        if files[1:]:
            return self.runner().submit(tasks.survey_bundle, self.job, files)
        return self.runner().submit(tasks.attempt, tasks.survey, self.job, *files[0])

    def each(self, plan: Plan, *, ranked: bool) -> Iterator[tuple[Bundle, list[Handle], Any]]:
        """The good files as they finish, alone or in bundles, with their tasks' outcomes and the summary of those."""
        held: dict[Bundle, list[Handle]] = {}

        def start(bundle: Bundle) -> Handle:
            runner, files = self.runner(), [(*self._sent(source), plan[source]) for source in bundle]
            if files[1:]:
                held[bundle] = [runner.submit(tasks.read_bundle, self.job, files, ranked, runner.spill)]
            else:
                held[bundle] = [
                    runner.submit(tasks.attempt, tasks.read, self.job, *files[0], span, ranked, runner.spill)
                    for span in (tasks.spans(bundle[0]) if runner.spill is None else [None])
                ]
            return runner.submit(tasks.summary, ranked, *held[bundle])

        for bundle, summary in self._good("Read", list(plan), start, self.stop_at_bad_file):
            self.read.update(bundle)
            yield bundle, held.pop(bundle), summary

    def _sent(self, source: Source) -> tuple[Source, Stamp]:
        stamp = self.stamps[source]
        if self.runner().spill is None and not is_url(source.path):
            # A worker has another working folder.
            source = replace(source, path=str(Path(source.path).absolute()))
        return source, stamp

    def size(self, source: Source) -> float:
        """A file's bytes, with which its stamp starts. They are not known for a web address or a table."""
        return self.stamps[source][0] if self.stamps[source] and not source.fixed else math.inf

    def _bundles(self, sources: Sequence[Source]) -> Iterator[Bundle]:
        """Small files share a task, as long as every thread still gets several."""
        most = min(BUNDLE_FILES, len(sources) // (_TASKS_A_THREAD * self.runner().width()))
        bundle, total = list[Source](), 0.0
        for source in sources:
            size = self.size(source)
            if bundle and (len(bundle) >= most or total + size > BUNDLE_BYTES):
                yield tuple(bundle)
                bundle, total = [], 0
            bundle.append(source)
            total += size
        if bundle:
            yield tuple(bundle)

    def _good(
        self,
        verb: str,
        sources: Sequence[Source],
        start: Callable[[Bundle], Handle],
        on_bad: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[Bundle, Any]]:
        runner, count = self.runner(), 0

        def finished(bundles: Iterable[Bundle]) -> Iterator[tuple[Bundle, Any]]:
            nonlocal count
            for outcome, bundle in runner.completed((start(bundle), bundle) for bundle in bundles):
                moved = (changed(one.path) for one in bundle if tasks.stamp_of(one) != self.stamps[one])
                problem = outcome.problem or next(moved, None)
                if problem and bundle[1:]:
                    yield from finished((source,) for source in bundle)
                    continue
                if problem:
                    self.bad[bundle[0]] = problem
                    on_bad()
                else:
                    self.notes += outcome.notes
                    yield bundle, outcome.value
                count += len(bundle)
                self.progress(f"{verb} {count:,} of {len(sources):,} files")

        self.progress(f"{verb} 0 of {len(sources):,} files")
        return finished(self._bundles(sources))

    def stop_at_bad_file(self) -> None:
        problems: Sequence[FileError] = [self.bad[source] for source in self.stamps if source in self.bad]
        if problems and not self.skip_bad_files:
            skipping = f"To go on without such files, pass {opt('skip_bad_files', True)}."
            raise FileError(problems[0].cause, f"{marked(problems[0].cure)}\n{skipping}".lstrip())
        if len(problems) == len(self.stamps):
            raise FileError(f"None of the files can be read. {marked(problems[0].cause)}", problems[0].cure)
