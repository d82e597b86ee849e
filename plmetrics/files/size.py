"""Roughly how many rows some files hold, without reading them."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import polars as pl

from plmetrics.files.finding import Source, is_url
from plmetrics.files.formats import head

_SMALL_BYTES = 1 << 18
_BYTES_A_ROW = 16


def rough_rows(sources: Iterable[Source]) -> int:
    """A file that cannot be read counts as empty. Its reader will say what is wrong."""
    rows = 0
    for path in (Path(source.path) for source in sources if not is_url(source.path)):
        with suppress(OSError, pl.exceptions.PolarsError):
            size = path.stat().st_size
            start = head(path, 1 << 16) if size > _SMALL_BYTES else b"\0"
            if start.startswith(b"PAR1"):
                rows += pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
            else:
                rows += size // _BYTES_A_ROW if b"\0" in start else size * start.count(b"\n") // len(start)
    return rows
