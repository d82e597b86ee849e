"""A run that reads only the files whose states are not yet in the folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, replace

import polars as pl

from plmetrics.batch import tasks
from plmetrics.batch.dispatch import Dispatch, Plan
from plmetrics.batch.folder import Entry, Folder, Manifest, Used, digest
from plmetrics.batch.plugins import checksums
from plmetrics.batch.tasks import Job
from plmetrics.core.dtypes import widens
from plmetrics.core.labels import is_text
from plmetrics.files.agreeing import Evidence, Reading, agree
from plmetrics.files.column_types import Text
from plmetrics.files.finding import Source
from plmetrics.files.names import label_in
from plmetrics.files.options import folded
from plmetrics.states import saved
from plmetrics.states.contents import Contents, Tree, merge

READER = "0.1.0"
"""Change this when a correction makes the same files give another state. Every job then reads its files again."""

# What release 0.1.0 hashed of a log. Any later field counts only where it is set, so that it discards no state.
_FIRST_FIELDS = frozenset(
    {"source", "reading", "columns", "where", "labels", "nan_as_missing"}
    | {"input_format", "separator", "decimal", "encoding", "header_line", "date_order", "time_zone", "sheet"}
    | {"text", "numbers", "times", "on", "truth", "unlabelled", "task", "pos_label"}
)


def identity(job: Job) -> str:
    """All that a file's state depends on but the files. The pattern that found them does not matter."""
    log = replace(job.log, source=(), inputs=(), labels=job.log.labels and replace(job.log.labels, source=()))
    unset = None, (), False
    fields = asdict(log, dict_factory=lambda pairs: {k: v for k, v in pairs if k in _FIRST_FIELDS or v not in unset})
    return digest((READER, checksums(job.plugins)), fields, job.specification.to_json(), job.label_stamps)


def update(dispatch: Dispatch, folder: Folder, last: Manifest) -> Contents:
    """The state of all the files. No cluster starts unless there is a file to open."""
    base = identity(dispatch.job)
    for source, entry in _unchanged(dispatch, base, last).items():
        if entry.columns is not None:
            dispatch.evidence[source] = entry.columns
    for plan in dispatch.plans():
        whole, last = _follow(plan, dispatch, folder, base, last)
    return whole


def _unchanged(dispatch: Dispatch, base: str, last: Manifest) -> dict[Source, Entry]:
    found = {}
    for source, stamp in dispatch.stamps.items() if last.job == base else ():
        entry = last.files.get(real := os.path.realpath(source.path))
        if entry and entry.state == _name(digest(base, *entry.types), real, source, stamp):
            found[source] = entry
    return found


def _name(job: str, real: str, source: Source, stamp: tasks.Stamp) -> str:
    return f"file-{digest(job, real, source.partitions, stamp)}.parquet"


def _follow(plan: Plan, dispatch: Dispatch, folder: Folder, base: str, last: Manifest) -> tuple[Contents, Manifest]:
    job, tree, wanted, kept = dispatch.job, Tree(merge), dict[Source, Entry](), _unchanged(dispatch, base, last)

    def fresh(source: Source) -> Entry:
        columns, readings = dispatch.evidence[source], plan[source]
        used = {name: _use(columns[name], reading) for name, reading in readings.items()}
        types = [digest({name: [*map(str, used[name]), bool(one.clash)] for name, one in readings.items()})]
        state = _name(digest(base, *types), os.path.realpath(source.path), source, dispatch.stamps[source])
        return Entry(state, [], types, columns, used)

    for source, readings in plan.items():
        columns, entry = dispatch.evidence[source], kept.get(source)
        if entry and entry.columns is None:
            entry = _migrated(entry, columns, job, folder)
        if not entry or not all(_serves(entry.used[n], n, columns[n], readings[n], job) for n in readings):
            entry = fresh(source)
        wanted[source] = entry
    earlier, covered = {entry.state: entry.written for entry in last.files.values()}, set[str]()
    # If any state was touched since it was written, all are read and so checked.
    if (
        earlier
        and earlier.keys() <= {entry.state for entry in wanted.values()}
        and all(folder.written(name) == written for name, written in earlier.items())
        and (cached := folder.load(last.merged))
    ):
        tree.add(cached)
        covered = set(earlier)
    pending = {}
    for count, (source, entry) in enumerate(wanted.items()):
        if entry.state not in covered:
            dispatch.progress(f"Merged {count:,} of {len(wanted):,} states")
            if state := folder.load(entry.state):
                tree.add(state)
                continue
            if (folder.path / entry.state).exists():
                dispatch.notes.append(f"The state of {source.path} was damaged, and is rebuilt.")
            pending[source], wanted[source] = plan[source], fresh(source)
    for source, outcomes, _ in dispatch.each(pending, ranked=False) if pending else ():
        state = dispatch.runner().get(dispatch.runner().submit(tasks.state_of, *outcomes))
        folder.save(wanted[source].state, saved.to_bytes(state))
        tree.add(state)
    dispatch.stop_at_bad_file()
    good = {os.path.realpath(source.path): entry for source, entry in wanted.items() if source not in dispatch.bad}
    manifest = Manifest(
        base, {path: entry._replace(written=folder.written(entry.state)) for path, entry in good.items()}
    )
    whole = tree.root()
    if not covered or manifest.merged != last.merged:
        folder.save(manifest.merged, saved.to_bytes(whole))
    folder.commit(manifest)
    return whole, manifest


def _use(found: Evidence, reading: Reading) -> Used:
    return reading.dtype, repr(reading.type) if found.unclear and reading.type != Text() else ""


def _serves(used: Used, name: str, found: Evidence, reading: Reading, job: Job) -> bool:
    """Whether a state that was made with a column in this way, once merged, is what `reading` would give."""
    (then, borrowed), (now, borrows) = used, _use(found, reading)
    if reading.clash or borrowed != borrows:
        return False
    if then == now:
        return True
    if then.is_float() or job.log.filters_by(name) or not widens(then, now):
        return False
    if then not in (pl.Null, pl.Date) and not widens(reading.own, then):
        # Digits were read as Booleans, beside a file that has gone.
        return False
    if then == pl.Null:
        # A label such as "yes" or "1" means another thing in an empty column than in one of text.
        options = job.specification.options
        labels = [label for label in (options.get("pos_label"), *options.get("labels", ())) if label is not None]
        return not job.log.is_input(name) or all(label_in(then, label) == label_in(now, label) for label in labels)
    # Keys that were apart may meet as floats, or in a coarser unit of time.
    return bool(job.log.is_input(name) or job.log.reading.wanted(name)) or not (now.is_float() or now.is_temporal())


def _migrated(entry: Entry, columns: Mapping[str, Evidence], job: Job, folder: Folder) -> Entry | None:
    """Format 1 read each file alone, but for the columns that it widened to Float64 or kept as text."""
    if (state := folder.load(entry.state)) is None:
        return None
    widened, text = (set(map(folded, names)) for names in entry.types)
    if job.log.labels is None:
        text |= {folded(name) for name, dtype in state.inputs.items() if is_text(dtype)}
    used: dict[str, Used] = {}
    for name, alone in agree([("", columns)], job.log.reading, (), [])[0].items():
        wider = pl.Float64() if folded(name) in widened and alone.dtype == pl.Float32 else alone.dtype
        used[name] = pl.String() if folded(name) in text and not is_text(wider) else wider, ""
    return entry._replace(columns=columns, used=used)
