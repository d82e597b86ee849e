"""Temporary copies, which lazy plans may read until the process ends."""

from __future__ import annotations

import functools
import os
import tempfile
import threading
from pathlib import Path

from plmetrics.core.urls import without_secrets
from plmetrics.files.problems import printable

STDIN = "standard input"
_LOCK = threading.Lock()


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="plmetrics-", ignore_cleanup_errors=True)


def new_file(prefix: str = "copy") -> Path:
    # Two threads would each make a folder, and the one that is not cached would vanish.
    with _LOCK:
        folder = _folder()
    handle, name = tempfile.mkstemp(prefix=prefix, dir=folder.name)
    os.close(handle)
    return Path(name)


def title(path: str) -> str:
    """What messages call a file."""
    if Path(path).name.startswith(STDIN):
        return STDIN
    return without_secrets(path.partition("?")[0]) if "://" in path else printable(path)
