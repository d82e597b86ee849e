"""Writing a file so that it is either whole or untouched."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from plmetrics.core.errors import WrongValue
from plmetrics.core.temporary import note_draft


def refuse_folder(path: str | os.PathLike[str], example: str) -> None:
    target = Path(path).expanduser()
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise WrongValue(f"Cannot write {path}: it names a folder.", f"Name a file in it, such as {target / example}.")


def require_writable(path: str | os.PathLike[str]) -> None:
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
