"""A table for a terminal."""

from __future__ import annotations

import polars as pl
from rich import box
from rich.table import Table
from rich.text import Text


def table(frame: pl.DataFrame) -> Table:
    """Rounded and aligned. Every cell is `Text`, so that nothing in the data is read as markup."""
    out = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for name, dtype in frame.schema.items():
        out.add_column(Text(name), justify="right" if dtype.is_numeric() else "left")
    for row in frame.iter_rows():
        out.add_row(*(Text(_cell(value)) for value in row))
    return out


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
