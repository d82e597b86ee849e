"""CSV, TSV and their relatives."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from plmetrics.core.errors import opt
from plmetrics.files import layout, limits
from plmetrics.files.body import Body
from plmetrics.files.formats import as_utf8
from plmetrics.files.options import ReadOptions
from plmetrics.files.parts import SAMPLE_ROWS, Part, column
from plmetrics.files.problems import FileError, long_line


def _top(path: Path, name: str, count: int) -> list[bytes]:
    lines: list[bytes] = []
    with path.open("rb") as file:
        while len(lines) < count and file.tell() < limits.LINE and (line := file.readline(limits.LINE)):
            if len(line) >= limits.LINE:
                raise long_line(name)
            lines += line.splitlines(keepends=True)
    return lines


def read_delimited(path: Path, name: str, usual: str, options: ReadOptions, notes: list[str]) -> Part:
    """Every column as text. A regular UTF-8 file is scanned where it lies, and any other through a copy."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE))
    path, first = as_utf8(path, name, options.encoding, notes), options.header_line or 1
    lines = _top(path, name, first + SAMPLE_ROWS)
    text, separator = b"".join(lines).decode("utf-8-sig"), options.separator
    if "\0" in text:
        cure = f"Check {opt('input_format')} and {opt('encoding')}."
        raise FileError(f"{name} has zero bytes, so it is damaged or not text.", cure)
    if declared := re.match(r'"?sep=([ -~\t])"?[,;\t]*(?=\r?\n)', text, re.IGNORECASE):
        separator, text = separator or declared[1], text[declared.end() :]
    # Titles are not parsed, as they may hold a stray quote.
    text = "\n" * (first - 1) + "".join(text.split("\n", first - 1)[first - 1 :])
    try:
        separator = separator or layout.separator_of(text, usual, first)
        rows = layout.with_row_names(layout.first_rows(text, separator, first + SAMPLE_ROWS), text)
    except csv.Error:
        raise long_line(name) from None
    line, cells = layout.find_header(rows if text.strip() or first == 1 else [(0, ["-"])], name, options, notes)
    below = [row for row in rows if row[0] > line]
    if not below and text.count('"') % 2:
        raise FileError(f"{name}, line {line}: a quote is not closed.", f"Close it, or pass {opt('header_line')}.")
    # Empty names at the end may or may not have cells under them.
    widest = max((len(row) for _, row in below), default=0)
    while len(cells) > widest and not cells[-1]:
        cells = cells[:-1]
    table, skip = layout.Table(cells, below), below[0][0] - 1 if below else len(lines)
    body = Body(path, name, sum(map(len, lines[:skip])), skip + 1, separator, table)
    last = _last_row(body, options, notes)
    if (path := body.checked()) != body.path:
        skip = 0
    notes += table.notes(name, body.left_out)

    def scan(types: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        schema = {n: types.get(n, pl.String()) for n in table.names}
        if not below or not path.stat().st_size:
            return pl.LazyFrame(schema=schema)
        return pl.scan_csv(
            path.absolute(), has_header=False, skip_lines=skip, separator=separator, schema=schema, glob=False
        )

    part = table.part(name, line, scan({}), last, lambda row: f"{name}, line {body.line_of(row)}")
    part.parsing = lambda types: scan(types).select(map(column, part.seen))
    return replace(part, decimal="." if separator in ", " else None, padded=body.padded, numbers=body.numbers)


def _last_row(body: Body, options: ReadOptions, notes: list[str]) -> list[str]:
    """Refuse a totals row, and note a last value that looks cut off."""
    with body.path.open("rb") as file:
        file.seek(max(body.start, body.path.stat().st_size - 4096))
        tail = file.read().decode("utf-8", "replace")
    text = next((line for line in reversed(tail.split("\n")) if line.strip(f' \r"{body.separator}')), None)
    if text is None or text.count('"') % 2:
        return []
    if body.table.filler(last := layout.first_rows(text, body.separator)[0][1], body.name):
        return []
    if problem := body.table.footer(last, options):
        raise problem.within(f"{body.name}, line {body.line_of(-1)}")
    lengths = [len(cells[-1]) for _, cells in body.table.top[:-1] if cells]
    if lengths and tail.endswith(text) and len(last[-1]) < min(lengths):
        notes.append(f"{body.name} stops without a line end, on a short value. Check that it was not cut off.")
    return last
