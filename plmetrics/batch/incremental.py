"""A run that reads only the files whose states are not yet in the folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from importlib.metadata import version

from plmetrics.batch import tasks
from plmetrics.batch.dispatch import Reading
from plmetrics.batch.folder import Entry, Folder, Manifest, digest
from plmetrics.batch.plugins import checksums
from plmetrics.batch.runner import Runner
from plmetrics.batch.tasks import Job, Stamp
from plmetrics.core.labels import is_text
from plmetrics.files.finding import Source
from plmetrics.states import saved
from plmetrics.states.contents import Contents, Tree, merge


def identity(job: Job) -> str:
    """All that a file's state depends on but the file. The pattern that found it does not matter."""
    log = replace(job.log, source=(), labels=job.log.labels and replace(job.log.labels, source=()))
    code = version("plmetrics"), checksums(job.plugins)
    return digest(code, asdict(log), job.specification.to_json(), job.label_stamps)


def resumed(job: Job, last: Manifest, stamps: dict[str, Stamp]) -> Job:
    """The job with what the last run learnt of its columns, as far as the files that called for it are still there."""
    if last.job != identity(job):
        return job
    current = {os.path.realpath(path): list(stamp) for path, stamp in stamps.items()}
    same = {path: entry for path, entry in last.files.items() if current.get(path) == entry.stamp}
    wide = {name for entry in same.values() for name in entry.wide}
    text = tuple((name, path) for name, path in last.text.items() if path in same)
    return replace(job, widened=tuple(name for name in last.widened if name in wide), text=text)


def update(
    reading: Reading,
    folder: Folder,
    last: Manifest,
    sources: Sequence[Source],
    stamps: dict[str, Stamp],
    start: Callable[[], AbstractContextManager[Runner]],
) -> Contents:
    """The state of all the sources. No cluster starts unless there is a file to read."""
    job, tree = reading.job, Tree(merge)
    base = identity(job)
    real = {source: os.path.realpath(source.path) for source in sources}
    shared = digest(base, job.widened, sorted(dict(job.text)))
    names = {one: f"file-{digest(shared, real[one], one.partitions, stamps[one.path])}.parquet" for one in sources}
    earlier = {entry.state: entry for entry in last.files.values()}
    covered = set[str]()
    if (
        earlier
        and earlier.keys() <= set(names.values())
        and _intact(folder, earlier)
        and (cached := folder.load(last.merged))
    ):
        # A column that is text in the total may be empty in any one of its files.
        reading.admit(cached.inputs, lambda name: _with_text(folder, last, name))
        tree.add(cached)
        covered = set(earlier)
    entries, pending = {}, []

    def enter(source: Source, wide: Sequence[str]) -> None:
        name = names[source]
        entries[real[source]] = Entry(list(stamps[source.path]), name, folder.written(name) or [], list(wide))

    for count, source in enumerate(sources):
        name = names[source]
        if name not in covered:
            reading.progress(f"Merged {count:,} of {len(sources):,} states")
            if (state := folder.load(name)) is None:
                if folder.written(name):
                    reading.notes.append(f"The state of {source.path} was damaged, and is rebuilt.")
                pending.append(source)
                continue
            reading.admit(state.inputs, real[source])
            tree.add(state)
        enter(source, earlier[name].wide if name in earlier else [])
    if pending:
        with start() as runner:
            for done in reading.each(runner, pending, stamps, ranked=False):
                state = runner.get(runner.submit(tasks.state_of, *done.outcomes))
                folder.save(names[done.source], saved.to_bytes(state))
                enter(done.source, done.summary.wide)
                tree.add(state)
    reading.require_any(len(entries))
    manifest, whole = Manifest(base, entries, list(job.widened), dict(job.text)), tree.root()
    if not covered or manifest.merged != last.merged:
        folder.save(manifest.merged, saved.to_bytes(whole))
    folder.commit(manifest)
    return whole


def _with_text(folder: Folder, last: Manifest, name: str) -> str:
    states = ((path, folder.load(entry.state)) for path, entry in last.files.items())
    return next((path for path, state in states if state and is_text(state.inputs[name])), "")


def _intact(folder: Folder, entries: dict[str, Entry]) -> bool:
    """Whether no state was touched since it was written. If one was, all are read and so checked."""
    return all(folder.written(name) == entry.written for name, entry in entries.items())
