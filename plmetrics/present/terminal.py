"""A table for a terminal."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TextIO

import polars as pl
from rich.cells import cell_len
from rich.style import Style

from plmetrics.present.cells import columns
from plmetrics.present.escaping import encodable, plain
from plmetrics.present.layout import Block, blocks

__all__ = ["plain", "show"]

MAX_ROWS = 1_000
END_ROWS = 20
DEFAULT_WIDTH = 80


def show(frame: pl.DataFrame, stream: TextIO, *, keys: int = 0, width: int | None = None) -> list[str]:
    """Print `frame`, rounded and fitted to `width`, and return notes on what was left out.

    The first `keys` columns identify a row. `width` defaults to `COLUMNS`, then the terminal's, then 80.
    A closed pipe raises `BrokenPipeError`.
    """
    notes = [] if frame.height else ["The result has no rows."]
    if not frame.width:
        return notes
    encoding = getattr(stream, "encoding", None) or "utf-8"
    keys = min(keys, frame.width)
    if frame.height > MAX_ROWS:
        notes.append(
            f"Showing the first and last {END_ROWS} of {frame.height:,} rows. Use --format csv or --output for all."
        )
        shown = [
            replace(column, cells=[*column.cells[:END_ROWS], "...", *column.cells[END_ROWS:]])
            for column in columns(pl.concat([frame.head(END_ROWS), frame.tail(END_ROWS)]), keys, encoding)
        ]
    else:
        shown = columns(frame, keys, encoding)
    rule = "─" if encodable("─", encoding) == "─" else "-"
    lines = _render(blocks(shown, keys, width or _width(stream)), rule, _styled(stream))
    stream.writelines(f"{line}\n" for line in lines)
    stream.flush()
    return notes


def _width(stream: TextIO) -> int:
    with suppress(KeyError, ValueError):
        if (asked := int(os.environ["COLUMNS"])) > 0:
            return asked
    with suppress(OSError, ValueError):
        return os.get_terminal_size(stream.fileno()).columns or DEFAULT_WIDTH
    return DEFAULT_WIDTH


def _styled(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _render(parts: list[Block], rule: str, styled: bool) -> Iterator[str]:
    bold, dim = (Style(bold=True).render, Style(dim=True).render) if styled else (str, str)
    for place, part in enumerate(parts):
        yield from [""] if place else []
        yield from map(bold, part.head)
        if part.head:
            yield dim(rule * max(map(cell_len, part.head + part.body)))
        yield from part.body
