"""Keeping a result from replacing a file that it was made from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from plmetrics.core.errors import WrongValue
from plmetrics.files.finding import find


def refuse_overwriting(path: str, inputs: Sequence[str]) -> None:
    target = Path(path).expanduser()
    if target.is_file() and any(file.is_file() and file.samefile(target) for one in inputs for file in _local(one)):
        raise WrongValue(f"{path} is also an input, which the result would replace.", "Write to another file.")


def _local(source: str) -> list[Path]:
    """The files of this machine that a path, folder or pattern stands for."""
    path = Path(source).expanduser()
    if path.is_dir() or (not path.exists() and "://" not in source and re.search(r"[*?[]", source)):
        return [Path(found.path) for found in find([source])]
    return [path]
