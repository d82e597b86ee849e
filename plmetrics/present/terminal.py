"""A table for a terminal, fitted into its width with nothing cut off."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import TextIO

import polars as pl
from rich.cells import cell_len, chop_cells
from rich.style import Style

from plmetrics.present.cells import Column, columns
from plmetrics.present.escaping import encodable

MAX_ROWS = 1_000
END_ROWS = 20
DEFAULT_WIDTH = 80
_GAP = "  "
_INDENT = " "
_FEW_ROWS = 6
# Text is folded to this width before a table is split, and keys further if they leave no room.
_COMFORTABLE = 28
_CRAMPED = 10
_SINGLE_SPACE = re.compile(r"(?<=\S) (?=\S)")


@dataclass(frozen=True)
class Block:
    """Lines to print: a heading, which may be empty, and what is under it."""

    head: list[str]
    body: list[str]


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
    lines = _render(_blocks(shown, keys, width or _width(stream)), rule, _styled(stream))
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


def _blocks(columns: list[Column], keys: int, width: int) -> list[Block]:
    """One table if it fits, else a few rows on their side, else stacked tables that each repeat the keys."""
    height = len(columns[0].cells)
    if _span(column.width for column in columns) <= width:
        return [_table(columns, [column.width for column in columns])]
    if 0 < height <= _FEW_ROWS:
        turned = _turned(columns, range(height))
        if height == 1 or _span(column.width for column in turned) <= width:
            return [_sideways(columns, range(height), keys, width)]
    for key_limit, limit in ((_COMFORTABLE, _COMFORTABLE), (_CRAMPED, _COMFORTABLE), (_CRAMPED, _CRAMPED)):
        least = [_least(column, key_limit if place < keys else limit) for place, column in enumerate(columns)]
        if _span([*least[:keys], max(least[keys:], default=0)]) <= width:
            return [
                _fitted([columns[i] for i in part], [least[i] for i in part], width)
                for part in _split(least, keys, width)
            ]
    if height == 0:
        return [Block([line for column in columns for line in _fold(column.name, width)], [])]
    return [_sideways(columns, range(row, row + 1), keys, width) for row in range(height)]


def _span(widths: Iterable[int]) -> int:
    return sum(width + len(_GAP) for width in widths) - len(_GAP)


def _least(column: Column, limit: int) -> int:
    return max(min(column.width, limit), 0 if column.text else column.cell_width)


def _split(least: list[int], keys: int, width: int) -> list[list[int]]:
    parts = [list(range(keys))]
    for place in range(keys, len(least)):
        if _span(least[i] for i in (*parts[-1], place)) > width:
            parts.append(list(range(keys)))
        parts[-1].append(place)
    return parts


def _fitted(columns: list[Column], widths: list[int], width: int) -> Block:
    """Spare room goes first to the columns that need least of it to stay unfolded."""
    for place in sorted(range(len(columns)), key=lambda i: columns[i].width - widths[i]):
        widths[place] = min(columns[place].width, widths[place] + width - _span(widths))
    return _table(columns, widths)


def _table(columns: list[Column], widths: list[int]) -> Block:
    right = [column.right for column in columns]
    rows = zip(*(column.cells for column in columns), strict=True)
    head = list(_lines((column.name for column in columns), widths, right))
    return Block(head, [line for row in rows for line in _lines(row, widths, right)])


def _turned(columns: list[Column], rows: range) -> list[Column]:
    names = Column("", [column.name for column in columns], text=True, right=False)
    return [names, *(Column("", [column.cells[row] for column in columns], text=True, right=False) for row in rows)]


def _sideways(columns: list[Column], rows: range, keys: int, width: int) -> Block:
    turned = _turned(columns, rows)
    widths = [column.width for column in turned]
    if _span(widths) > width:
        # A number is never folded: in a terminal too narrow for it, its line runs over.
        whole = max((cell_len(column.cells[rows[0]]) for column in columns if not column.text), default=0)
        room = width - len(_GAP)
        widths[0] = min(widths[0], max(_CRAMPED // 2, min(room - whole, max(room // 2, room - widths[1]))))
        widths[1] = max(room - widths[0], whole, _CRAMPED // 2)
    right = [False] * len(turned)
    lines = [list(_lines(row, widths, right)) for row in zip(*(column.cells for column in turned), strict=True)]
    return Block([line for row in lines[:keys] for line in row], [line for row in lines[keys:] for line in row])


def _lines(cells: Iterable[str], widths: list[int], right: list[bool]) -> Iterator[str]:
    folded = (_fold(cell, width) for cell, width in zip(cells, widths, strict=True))
    for pieces in zip_longest(*folded, fillvalue=""):
        yield _GAP.join(map(_pad, pieces, widths, right)).rstrip()


def _pad(text: str, width: int, right: bool) -> str:
    space = " " * (width - cell_len(text))
    return space + text if right else text + space


def _fold(text: str, width: int) -> list[str]:
    """Later lines are indented. A break stands for one space, unless a backslash marks it as inside a word."""
    if cell_len(text) <= width:
        return [text]
    room = max(width - len(_INDENT), 3)
    lines: list[str] = []
    for word in _SINGLE_SPACE.split(text):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= room:
            lines[-1] += " " + word
        elif cell_len(word) <= room:
            lines.append(word)
        else:
            *pieces, last = chop_cells(word, room - 1)
            lines += [*(piece + "\\" for piece in pieces), last]
    return [lines[0], *(_INDENT + line for line in lines[1:])]
