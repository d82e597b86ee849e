"""Where a state folder's files are: on a disk, under a lock, or in an object store, which has none.

A store needs none. A state's name says what it holds, so two runs can only write the same state under it, and each run
adds up the states of its own listing. A state that another run deletes is rebuilt from its file.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from plmetrics.batch.runner import Progress
from plmetrics.batch.tasks import GONE, Stamp, stamp
from plmetrics.core import store
from plmetrics.core.saving import replacing
from plmetrics.core.urls import is_url, location

_DRAFT = re.compile(r"\.plmetrics-[0-9a-f]{16}\.tmp")


class Disk:
    def __init__(self, path: Path) -> None:
        self.path = path

    def holds(self, path: str) -> bool:
        return not is_url(path) and Path(path).parent.samefile(self.path)

    def names(self) -> list[str]:
        return os.listdir(self.path)  # noqa: PTH208

    def stamp(self, name: str) -> Stamp:
        return stamp(str(self.path / name))

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        try:
            with replacing(self.path / name) as file:
                file.write(content)
        except OSError as error:
            raise _unwritable(self.path, error) from None

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)


class Bucket:
    """It is listed once, before the log is. So a run never deletes the state of a file that came after its listing."""

    def __init__(self, url: str) -> None:
        store.require(url, "keep states in")
        self.path = "/".join(store.split(url)).rstrip("/")
        self._known = store.listing(self.path)

    def holds(self, path: str) -> bool:
        return path.rpartition("/")[0] == self.path

    def names(self) -> list[str]:
        return list(self._known)

    def stamp(self, name: str) -> Stamp:
        return self._known.get(name, GONE)

    def read(self, name: str) -> bytes:
        if name not in self._known:
            raise FileNotFoundError(name)
        try:
            return store.read(f"{self.path}/{name}")
        except FileNotFoundError:
            del self._known[name]
            raise

    def write(self, name: str, content: bytes) -> None:
        self._known[name] = store.write(f"{self.path}/{name}", content)

    def delete(self, names: Sequence[str]) -> None:
        if names:
            store.delete(self.path, names)
        for name in names:
            del self._known[name]


Place: TypeAlias = Disk | Bucket


def _unwritable(path: Path, error: OSError) -> OSError:
    return OSError(
        f"States cannot be written to {path} ({error.strerror or error}). Free some space or check the path, and "
        "run again: the finished files' states are kept."
    )


@contextmanager
def entered(path: str | os.PathLike[str], progress: Progress) -> Iterator[Place]:
    """On a disk, a second run waits for the first. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    if is_url(path := location(path)):
        yield Bucket(path)
        return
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
        yield Disk(folder)
    finally:
        lock.release()
