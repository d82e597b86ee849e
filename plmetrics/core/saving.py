"""Writing a file or an object so that it is either whole or untouched, and reading it back."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from plmetrics.core import store
from plmetrics.core.errors import WrongValue
from plmetrics.core.temporary import note_draft
from plmetrics.core.urls import is_url, location


def load(path: str | os.PathLike[str], limit: int | None = None) -> bytes:
    """The content of a file or URL, or its first `limit` bytes."""
    if is_url(path := location(path)):
        return store.read(path, limit)
    with Path(path).expanduser().open("rb") as file:
        return file.read(limit)


def exists(path: str | os.PathLike[str]) -> bool:
    return store.version(path) is not None if is_url(path := location(path)) else Path(path).expanduser().exists()


def refuse_folder(path: str | os.PathLike[str], example: str) -> None:
    if is_url(path := location(path)):
        store.require(path, "write")
    is_folder = not store.split(path)[1] if is_url(path) else Path(path).expanduser().is_dir()
    if is_folder or path.endswith(("/", os.sep)):
        inside = f"{path.rstrip('/')}/{example}" if is_url(path) else Path(path).expanduser() / example
        raise WrongValue(f"Cannot write {path}: it names a folder.", f"Name a file in it, such as {inside}.")


def require_writable(path: str | os.PathLike[str]) -> None:
    if is_url(path := location(path)):
        # Only a write could show more: a job may have the right to write where it cannot read.
        store.require(path, "write")
        return
    target = Path(path).expanduser()
    folder = target.resolve().parent
    if not folder.is_dir():
        raise WrongValue(f"Cannot write {path}: there is no folder {folder}.", "Create it, or choose another path.")
    for place in (folder, target):
        if place.exists() and not os.access(place, os.W_OK):
            raise WrongValue(f"Cannot write {path}: {place} is read-only.", "Allow writing, or choose another path.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place once the block has ended without an error."""
    if is_url(path := location(path)):
        refuse_folder(path, "NAME")
        yield (buffer := io.BytesIO())
        store.write(path, buffer.getvalue())
        return
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".plmetrics-{os.urandom(8).hex()}.tmp")
    note_draft(draft)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
