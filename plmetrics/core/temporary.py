"""Temporary folders that do not outlive their process for long, even if it is killed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PREFIX = "plmetrics-runs-"
supervised: Path | None = None
"""The folder that a parent process removes when this one ends."""


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Remove a folder after the block, and first those that killed processes left beside it, which may be gigabytes."""
    from filelock import FileLock

    for mark in folder.parent.glob(f"{PREFIX}*/locked"):
        other = mark.parent
        # A living process holds its folder's lock.
        with suppress(OSError):
            if not other.is_symlink() and (not hasattr(os, "getuid") or other.stat().st_uid == os.getuid()):
                with FileLock(other / "lock", blocking=False):
                    mark.unlink()
                shutil.rmtree(other)
    with ExitStack() as stack:
        stack.callback(remove, folder)
        # A full disk is for the first real write to report.
        with suppress(OSError):
            stack.enter_context(FileLock(folder / "lock"))
            (folder / "locked").touch()
            stack.callback((folder / "locked").unlink, missing_ok=True)
        yield


def note_draft(draft: Path) -> None:
    """Have an unfinished output removed with the supervised folder."""
    if supervised is not None:
        with suppress(OSError):
            (supervised / f"draft{draft.name}").symlink_to(draft)


def remove(folder: Path) -> None:
    for link in folder.glob("draft.*"):
        with suppress(OSError):
            link.readlink().unlink()
    shutil.rmtree(folder, ignore_errors=True)
