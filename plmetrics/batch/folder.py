"""A folder of states, one for each input file, that no crash can corrupt.

A state's name is a hash of all that it depends on, so one that exists is right. The manifest only says what the last
finished run used. Every file is written beside its place and then renamed.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from plmetrics.batch.runner import Progress
from plmetrics.core.errors import WrongValue
from plmetrics.core.saving import replacing
from plmetrics.states import saved
from plmetrics.states.contents import Contents

MANIFEST = "_manifest.json"
VERSION = 1
_STATE = re.compile(r"(file|merged)-[0-9a-f]{32}\.parquet")
_DRAFT = re.compile(r"\.plmetrics-[0-9a-f]{16}\.tmp")


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Entry:
    """An input file: its stamp, its state, that state's own stamp, and its columns that are wider than Float32."""

    stamp: list[int]
    state: str
    written: list[int]
    wide: list[str]


@dataclass(frozen=True)
class Manifest:
    job: str = ""
    files: Mapping[str, Entry] = field(default_factory=dict)
    widened: list[str] = field(default_factory=list)
    text: Mapping[str, str] = field(default_factory=dict)
    """The columns that all files read as text, each with a file that calls for it."""

    @property
    def merged(self) -> str:
        return f"merged-{digest(sorted(entry.state for entry in self.files.values()))}.parquet"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def owns(self, path: str) -> bool:
        file = Path(path)
        return bool(_STATE.fullmatch(file.name) or file.name == MANIFEST) and file.parent.samefile(self.path)

    def manifest(self) -> Manifest:
        """An empty one if it is missing or damaged, which costs only a merge."""
        try:
            found: dict[str, Any] = json.loads((self.path / MANIFEST).read_bytes())
            version = found["version"]
            if version <= VERSION:
                content = found["content"]
                if digest(content) != found["digest"]:
                    return Manifest()
                return Manifest(**{**content, "files": {k: Entry(**v) for k, v in content["files"].items()}})
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return Manifest()
        raise WrongValue(
            f"{self.path} has states of format version {version}, and this release reads up to {VERSION}.",
            "Upgrade plmetrics, or use another folder.",
        )

    def written(self, name: str) -> list[int] | None:
        try:
            found = (self.path / name).stat()
        except FileNotFoundError:
            return None
        return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]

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
        content = asdict(manifest)
        record = {"format": "plmetrics.states", "version": VERSION, "digest": digest(content), "content": content}
        self.save(MANIFEST, json.dumps(record, indent=1).encode())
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
