"""The rows below the header of a text file.

Polars pads a short line with nulls, overlooks a long one under projection, and can lose rows between stray quotes.
So it is only given files of plain rows, those in which pyarrow finds no fault, or copies of the rows that Python's
`csv` reads.
"""

from __future__ import annotations

import csv
import io
import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from plmetrics.core.errors import opt
from plmetrics.files import layout, limits, scratch
from plmetrics.files.plain import Spelling, plain_rows
from plmetrics.files.problems import FileError, long_line

_BLOCK = 2 * limits.MB


@dataclass
class Body:
    """The lines of a UTF-8 file from byte `start`, which is on line `line`."""

    path: Path
    name: str
    start: int
    line: int
    separator: str
    table: layout.Table
    # Whether a cell may have spaces around it or be an empty string.
    padded: bool = False
    left_out: Counter[str] = field(default_factory=Counter)
    # The columns that are proven to hold nothing but plainly spelled numbers.
    numbers: dict[str, Spelling] = field(default_factory=dict)

    def _blocks(self) -> Iterator[bytes]:
        padding = b'" ' if self.separator == "\t" else b'" \t'
        with self.path.open("rb") as file:
            file.seek(self.start)
            while block := file.read(min(_BLOCK, limits.LINE)):
                if len(rest := file.readline(limits.LINE)) >= limits.LINE - len(block) + block.rfind(b"\n"):
                    raise long_line(self.name)
                block += rest
                self.padded = self.padded or not block.isascii() or any(map(block.__contains__, padding))
                if b"\0" in block:
                    raise FileError(
                        f"{self.name} has zero bytes, so it is damaged or not text.", f"Check {opt('input_format')}."
                    )
                yield block

    def _holds(self, test: Callable[[bytes], bool]) -> bool:
        """Whether every block passes. Polars and pyarrow let go of the GIL, and only a few blocks are held at once."""
        blocks, threads = self._blocks(), min(pl.thread_pool_size(), 8)
        with ThreadPoolExecutor(threads) as pool:
            waiting = deque(pool.submit(test, block) for block in itertools.islice(blocks, threads + 1))
            while waiting and waiting[0].result():
                waiting.popleft()
                waiting.extend(pool.submit(test, block) for block in itertools.islice(blocks, 1))
        return not waiting

    def _is_sound(self, block: bytes) -> bool:
        """Whether these lines are all rows, soundly quoted and of the right width."""
        from pyarrow import ArrowInvalid, py_buffer
        from pyarrow import csv as arrow

        mark, quoted = f"\\x{ord(self.separator):02x}", b'"' in block
        text = pl.Series([b"\n" + block]).cast(pl.String)
        # Each pattern starts with fixed bytes, which makes the search fast.
        edge, hollow = rf'[\n\r "\ufeff{mark}]', rf'[ \t\r"\x1a{mark}]'
        odd = [r"\r[^\n]"] * (b"\r" in block)
        odd += [rf"\n(?:#|\n|{hollow}{hollow}*(?:\n|\z))" if self.table.header[1:] else r"\n#"]
        # The start of a short name is found several times faster than the whole cell.
        if text.str.contains(start := f"{edge}(?i:{pl.escape_regex(self.table.words[0])})").item():
            odd += [rf"{start}(?:{edge}|\z)"]
        if any(text.str.contains(pattern).item() for pattern in odd):
            return False
        # pyarrow lets a quote that is left open swallow the rest of the file.
        cell = rf'(?:[^"\n{mark}]*|"(?:[^"\r]|"")*"\r?)'
        if quoted and not text.str.contains(rf"\A(?:{cell}[\n{mark}])*{cell}\z").item():
            return False
        try:
            arrow.read_csv(
                py_buffer(block),
                arrow.ReadOptions(column_names=self.table.names, block_size=_BLOCK // 4),
                arrow.ParseOptions(delimiter=self.separator, newlines_in_values=quoted),
                arrow.ConvertOptions(include_columns=[""], include_missing_columns=True),
            )
        except ArrowInvalid:
            return False
        return True

    def checked(self) -> Path:
        """The file itself, or else a copy of its rows, or else an error that names the line."""
        plain = plain_rows(self.table.names, [cells for _, cells in self.table.top], self.separator)
        if plain and self._holds(lambda block: pl.Series([block]).cast(pl.String).str.contains(plain.pattern).item()):
            self.numbers = plain.numbers
            return self.path
        if self._holds(self._is_sound):
            return self.path
        path, self.padded = scratch.new_file(), True
        with path.open("w", encoding="utf-8", newline="") as copy:
            writer = csv.writer(copy, delimiter=self.separator, lineterminator="\n")
            for line, piece in self._pieces(self._is_sound):
                if isinstance(piece, bytes):
                    copy.write(piece.decode())
                elif kind := self.table.filler(piece, f"{self.name}, line {line}"):
                    self.left_out[kind] += kind != layout.BLANK or len(piece) >= len(self.table.header)
                else:
                    writer.writerow(self._fitted(piece or [""], line))
        return path

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        width = len(self.table.header)
        if len(cells) < width or "".join(cells[width:]).strip():
            cause = f"{len(cells)} cell{'s' * (len(cells) > 1)} where the header has {width}."
            cure = f"Put quotes around values that hold {self.separator!r}, or check {opt('separator')} and "
            short = "Complete or delete it; the file may be cut short."
            raise FileError(
                f"{self.name}, line {line}: {cause}", short if len(cells) < width else f"{cure}{opt('header_line')}."
            )
        return cells[:width]

    def _pieces(self, whole: Callable[[bytes], bool]) -> Iterator[tuple[int, bytes | list[str]]]:
        """The blocks that may stay `whole`, and the cells of each record in the others, each with its first line."""
        line, blocks, waiting = self.line, self._blocks(), deque[str]()

        def take(block: bytes) -> bool:
            waiting.extend(io.StringIO(block.decode(), newline=None))
            return bool(waiting)

        def feed() -> Iterator[str]:
            # A quoted cell may go on in the next block.
            while waiting or take(next(blocks, b"")):
                yield waiting.popleft()

        reader = csv.reader(feed(), delimiter=self.separator, skipinitialspace=True, strict=True)
        for block in blocks:
            if whole(block):
                yield line, block
                line += block.count(b"\n")
                continue
            take(block)
            while waiting:
                before = reader.line_num
                try:
                    yield line, next(reader)
                except csv.Error:
                    cause = f"{self.name}, line {line}: a quote is not closed where its cell ends."
                    cure = "Close it, and double any quote inside it; the file may be cut short."
                    raise FileError(cause, cure) from None
                line += reader.line_num - before

    def line_of(self, row: int) -> int:
        """The line on which a row starts. Rows count from 0, and -1 is the last."""
        found = self.line

        def is_above(block: bytes) -> bool:
            return row >= block.count(b"\n") and b'"' not in block and self._is_sound(block)

        for line, piece in self._pieces(is_above):
            if isinstance(piece, bytes):
                row -= piece.count(b"\n")
            elif not self.table.filler(piece, self.name):
                row, found = row - 1, line
                if row == -1:
                    break
        return found
