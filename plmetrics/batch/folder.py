"""A folder of states, one for each input file, that no crash can corrupt, and the run that brings it up to date.

A state's name is a hash of all that it depends on, so one that exists is right. The manifest says what the last
finished run used, and what each file showed of its columns. Every file is written whole or not at all.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from plmetrics.batch.dispatch import Dispatch, Plan
from plmetrics.batch.places import Place
from plmetrics.batch.plugins import checksums
from plmetrics.batch.tasks import GONE, Job, Stamp
from plmetrics.core.dtypes import widens
from plmetrics.core.errors import WrongValue
from plmetrics.core.instants import is_far
from plmetrics.core.labels import is_text
from plmetrics.core.store import StoreError
from plmetrics.core.urls import real
from plmetrics.files.agreeing import Evidence, Reading, agree
from plmetrics.files.column_types import Text, respelled
from plmetrics.files.finding import Source
from plmetrics.files.names import label_in
from plmetrics.files.options import folded
from plmetrics.metrics.base.class_names import numbered
from plmetrics.states import saved
from plmetrics.states.contents import Contents, Tree, merge

MANIFEST = "_manifest.json"
VERSION = 2
_STATE = re.compile(r"(file|merged)-[0-9a-f]{32}\.parquet")
READER = "0.1.0"
"""Change this when a correction makes the same files give another state. Every job then reads its files again."""

# What release 0.1.0 hashed of a log. Any later field counts only where it is set, so that it discards no state.
_FIRST_FIELDS = frozenset(
    {"source", "reading", "columns", "where", "labels", "nan_as_missing"}
    | {"input_format", "separator", "decimal", "encoding", "header_line", "date_order", "time_zone", "sheet"}
    | {"text", "numbers", "times", "on", "truth", "unlabelled", "task", "pos_label"}
)


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


Used: TypeAlias = tuple[pl.DataType, str]
"""The dtype in which a column was read, and the date order or decimal mark that it took from other files."""


class Entry(NamedTuple):
    """An input file: its state, that state's stamp, and what the state's name hashes of the column types."""

    state: str
    written: list[int]
    types: Sequence[Any]
    # Format 1 lacks these.
    columns: Mapping[str, Evidence] | None = None
    used: Mapping[str, Used] = {}


@dataclass(frozen=True)
class Manifest:
    job: str = ""
    files: Mapping[str, Entry] = field(default_factory=dict)

    @property
    def merged(self) -> str:
        return f"merged-{digest(sorted(entry.state for entry in self.files.values()))}.parquet"


def _plain(manifest: Manifest) -> dict[str, Any]:
    """A dtype is given by its place among the columns of an empty Arrow stream."""
    dtypes: dict[pl.DataType | None, int] = {}

    def numbered(columns: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
        return {
            name: [dtype and dtypes.setdefault(dtype, len(dtypes)), *rest] for name, (dtype, *rest) in columns.items()
        }

    files = {
        path: {**entry._asdict(), "columns": numbered(entry.columns or {}), "used": numbered(entry.used)}
        for path, entry in manifest.files.items()
    }
    stream = pl.DataFrame([pl.Series(str(at), dtype=dtype) for dtype, at in dtypes.items()]).write_ipc_stream(None)
    return {"job": manifest.job, "files": files, "dtypes": base64.b64encode(stream.getvalue()).decode()}


def _parsed(content: Mapping[str, Any], version: int) -> Manifest:
    if version == 1:
        types = content["widened"], sorted(content["text"])
        return Manifest(
            content["job"], {k: Entry(v["state"], v["written"], types) for k, v in content["files"].items()}
        )
    dtypes = pl.read_ipc_stream(io.BytesIO(base64.b64decode(content["dtypes"]))).dtypes
    files = {}
    for path, entry in content["files"].items():
        columns = {
            k: Evidence(None if at is None else dtypes[at], *rest) for k, (at, *rest) in entry["columns"].items()
        }
        used = {name: (dtypes[at], borrowed) for name, (at, borrowed) in entry["used"].items()}
        files[path] = Entry(**{**entry, "columns": columns, "used": used})
    return Manifest(content["job"], files)


class Folder(NamedTuple):
    place: Place

    def owns(self, path: str) -> bool:
        name = Path(path).name
        return bool(_STATE.fullmatch(name) or name == MANIFEST) and self.place.holds(path)

    def manifest(self) -> Manifest:
        """An empty one if it is missing or damaged, which costs a look at each file and a merge."""
        try:
            found: dict[str, Any] = json.loads(self.place.read(MANIFEST))
            version = found["version"]
            if version <= VERSION:
                content = found["content"]
                return _parsed(content, version) if digest(content) == found["digest"] else Manifest()
        except StoreError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return Manifest()
        raise WrongValue(
            f"{self.place.path} has states of format version {version}, and this release reads up to {VERSION}.",
            "Upgrade plmetrics, or use another folder.",
        )

    def written(self, name: str) -> list[int]:
        return list(self.place.stamp(name))

    def load(self, name: str) -> Contents | None:
        """None for a state that is missing or damaged."""
        try:
            return saved.from_bytes(self.place.read(name), f"{self.place.path}/{name}")
        except (FileNotFoundError, saved.DamagedState):
            return None

    def commit(self, manifest: Manifest) -> None:
        """Record a finished run, then delete what it did not use."""
        content = _plain(manifest)
        record = {"format": "plmetrics.states", "version": VERSION, "digest": digest(content), "content": content}
        self.place.write(MANIFEST, json.dumps(record).encode())
        kept = {manifest.merged, *(entry.state for entry in manifest.files.values())}
        self.place.delete([name for name in self.place.names() if _STATE.fullmatch(name) and name not in kept])


def identity(job: Job) -> str:
    """All that a file's state depends on but the files. The pattern that found them does not matter."""
    log = replace(
        job.log, source=(), inputs=(), calendar=False, labels=job.log.labels and replace(job.log.labels, source=())
    )
    # The specification names the keys, and each state's name hashes their types.
    log = replace(log, reading=replace(log.reading, keys=()))
    unset = None, (), False, ""
    fields = asdict(log, dict_factory=lambda pairs: {k: v for k, v in pairs if k in _FIRST_FIELDS or v not in unset})
    # Release 0.1.0 left stored times in their own zones, and compared them wrongly with far dates and SQL's dates.
    dated = is_far((log.where or "").split("'")) or re.search(r"(?i)date\s*'|(::|\bas\s)\s*date", log.where or "")
    reader = f"{READER}, times corrected" if log.reading.time_zone or dated else READER
    # It also matched class scores by position, whatever their names said.
    reader += ", classes by name" * _classes_by_name(job.specification.arguments())
    return digest((reader, checksums(job.plugins)), fields, job.specification.to_json(), job.label_stamps)


def _classes_by_name(options: Mapping[str, Any]) -> bool:
    given = [options.get(role) for role in ("y_score", "y_pred")]
    models = [one for listed in given for one in (listed.values() if isinstance(listed, Mapping) else [listed])]
    lists = [
        names for names in models if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    ]
    spelt = [found for names in lists if (found := numbered(names))]
    return options.get("labels") is None and any(classes != [*range(len(classes))] for classes, _ in spelt)


def update(dispatch: Dispatch, folder: Folder, last: Manifest) -> Contents:
    """The state of all the files. No cluster starts unless there is a file to open."""
    base = identity(dispatch.job)
    kept = _unchanged(dispatch, base, last)
    dispatch.evidence |= {source: entry.columns for source, entry in kept.items() if entry.columns is not None}
    for plan in dispatch.plans():
        whole, last = _follow(plan, dispatch, folder, base, last)
    return whole


def _unchanged(dispatch: Dispatch, base: str, last: Manifest) -> dict[Source, Entry]:
    found = {}
    for source, now in dispatch.stamps.items() if last.job == base else ():
        entry = last.files.get(path := real(source.path))
        if entry and entry.state == _name(digest(base, *entry.types), path, source, now):
            found[source] = entry
    return found


def _name(job: str, path: str, source: Source, known: Stamp) -> str:
    return f"file-{digest(job, path, source.partitions, known)}.parquet"


def _follow(plan: Plan, dispatch: Dispatch, folder: Folder, base: str, last: Manifest) -> tuple[Contents, Manifest]:
    job, tree, wanted, kept = dispatch.job, Tree(merge), dict[Source, Entry](), _unchanged(dispatch, base, last)

    def fresh(source: Source) -> Entry:
        columns, readings = dispatch.evidence[source], plan[source]
        used = {name: _use(columns[name], reading) for name, reading in readings.items()}
        types = [digest({name: [*map(str, used[name]), bool(one.clash)] for name, one in readings.items()})]
        state = _name(digest(base, *types), real(source.path), source, dispatch.stamps[source])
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
            if folder.place.stamp(entry.state) != GONE:
                dispatch.notes.append(f"The state of {source.path} was damaged, and is rebuilt.")
            pending[source], wanted[source] = plan[source], fresh(source)
    for bundle, _, found in dispatch.each(pending, ranked=False) if pending else ():
        for source, content in zip(bundle, found.saved or [saved.to_bytes(found.state)], strict=True):
            folder.place.write(wanted[source].state, content)
        tree.add(found.state)
    dispatch.stop_at_bad_file()
    good = {real(source.path): entry for source, entry in wanted.items() if source not in dispatch.bad}
    manifest = Manifest(
        base, {path: entry._replace(written=folder.written(entry.state)) for path, entry in good.items()}
    )
    whole = tree.root()
    if not covered or manifest.merged != last.merged:
        folder.place.write(manifest.merged, saved.to_bytes(whole))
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
    is_input = folded(name) in job.log.classes
    if then == pl.Null:
        # A label such as "yes" or "1" means another thing in an empty column than in one of text.
        options = job.specification.options
        labels = [label for label in (options.get("pos_label"), *options.get("labels", ())) if label is not None]
        return not is_input or all(label_in(then, label) == label_in(now, label) for label in labels)
    # Keys that were apart may meet as floats, or in a coarser unit of time.
    return bool(is_input or job.log.reading.wanted(name)) or not (now.is_float() or now.is_temporal())


def _migrated(entry: Entry, columns: Mapping[str, Evidence], job: Job, folder: Folder) -> Entry | None:
    """Format 1 read each file alone, but for the columns that it widened to Float64 or kept as text."""
    if (state := folder.load(entry.state)) is None:
        return None
    worded = {folded(name) for name, dtype in state.inputs.items() if is_text(dtype)}
    # In a text file, be it the log or its labels, it took a repeated header or JSON's NaN for a value.
    if any(one.dtype is None and not one.pooled for one in columns.values()) or (job.log.labels and worded):
        return None
    widened, text = (set(map(folded, names)) for names in entry.types)
    text |= worded
    used: dict[str, Used] = {}
    for name, alone in agree([("", columns)], job.log.reading, {}, [])[0].items():
        if is_text(alone.dtype) and any(re.search(respelled(None), value) for value in columns[name].values):
            # It read the key 1.10 as 1.1.
            return None
        # It widened a column only after the condition had read it.
        is_wide = folded(name) in widened and alone.dtype == pl.Float32 and not job.log.filters_by(name)
        wider = pl.Float64() if is_wide else alone.dtype
        used[name] = pl.String() if folded(name) in text and not is_text(wider) else wider, ""
    return entry._replace(columns=columns, used=used)
