"""A folder of states, one for each input file, that no crash can corrupt.

A state's name is a hash of all that it depends on, so one that exists is right. The manifest says what the last
finished run used, and what each file showed of its columns. Every file is written beside its place and then renamed.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from plmetrics.batch.runner import Progress
from plmetrics.batch.tasks import stamp
from plmetrics.core.errors import WrongValue
from plmetrics.core.saving import replacing
from plmetrics.files.agreeing import Evidence
from plmetrics.states import saved
from plmetrics.states.contents import Contents

MANIFEST = "_manifest.json"
VERSION = 2
_STATE = re.compile(r"(file|merged)-[0-9a-f]{32}\.parquet")
_DRAFT = re.compile(r"\.plmetrics-[0-9a-f]{16}\.tmp")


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


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def owns(self, path: str) -> bool:
        file = Path(path)
        return bool(_STATE.fullmatch(file.name) or file.name == MANIFEST) and file.parent.samefile(self.path)

    def manifest(self) -> Manifest:
        """An empty one if it is missing or damaged, which costs a look at each file and a merge."""
        try:
            found: dict[str, Any] = json.loads((self.path / MANIFEST).read_bytes())
            version = found["version"]
            if version <= VERSION:
                content = found["content"]
                return _parsed(content, version) if digest(content) == found["digest"] else Manifest()
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return Manifest()
        raise WrongValue(
            f"{self.path} has states of format version {version}, and this release reads up to {VERSION}.",
            "Upgrade plmetrics, or use another folder.",
        )

    def written(self, name: str) -> list[int]:
        return list(stamp(str(self.path / name)))

    def load(self, name: str) -> Contents | None:
        """None for a state that is missing or damaged."""
        try:
            return saved.from_bytes((self.path / name).read_bytes(), str(self.path / name))
        except (FileNotFoundError, saved.DamagedState):
            return None

    def save(self, name: str, content: bytes) -> None:
        try:
            with replacing(self.path / name) as file:
                file.write(content)
        except OSError as error:
            raise _unwritable(self.path, error) from None

    def commit(self, manifest: Manifest) -> None:
        """Record a finished run, then delete what it did not use."""
        content = _plain(manifest)
        record = {"format": "plmetrics.states", "version": VERSION, "digest": digest(content), "content": content}
        self.save(MANIFEST, json.dumps(record).encode())
        kept = {manifest.merged, *(entry.state for entry in manifest.files.values())}
        for name in os.listdir(self.path):  # noqa: PTH208
            if _STATE.fullmatch(name) and name not in kept:
                (self.path / name).unlink(missing_ok=True)


def _unwritable(path: Path, error: OSError) -> OSError:
    return OSError(
        f"States cannot be written to {path} ({error.strerror or error}). Free some space or check the path, and "
        "run again: the finished files' states are kept."
    )


@contextmanager
def locked(path: str | os.PathLike[str], progress: Progress) -> Iterator[Folder]:
    """A second run waits for the first. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    folder = Path(path).expanduser()
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress("Waiting for another run on the same states")
            lock.acquire()
    except OSError as error:
        raise _unwritable(folder, error) from None
    try:
        for draft in folder.iterdir():
            if _DRAFT.fullmatch(draft.name):
                draft.unlink()
        yield Folder(folder)
    finally:
        lock.release()
