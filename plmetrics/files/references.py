"""Telling a saved reference from a file of rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from plmetrics.core.errors import WrongValue, tab
from plmetrics.drift.reference import Reference


def saved_reference(source: Sequence[str]) -> Reference | None:
    """The reference in this file, or None if it holds rows of data."""
    path = Path(source[0]).expanduser()
    if path.suffix == ".json" and not path.exists() and not re.search(r"[*?[]|://", source[0]):
        raise WrongValue(f"There is no reference {source[0]}.", f"Check the path, or make one with {tab('reference')}.")
    if len(source) > 1 or not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(4096).replace(b"\0", b"")
    return Reference.load(path) if re.search(rb'"format"\s*:\s*"plmetrics\.reference"', head) else None
