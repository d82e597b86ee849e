"""Proof that every line of a text file has the header's cells.

Polars pads a short line with nulls, overlooks a long one under projection, and can lose rows between stray quotes.
So it is only given files that pass this check, or copies mended until they do.
"""

from __future__ import annotations

import csv
import io
import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from plmetrics.core.errors import opt
from plmetrics.files import bits, limits, scratch
from plmetrics.files.problems import FileError

_BLOCK = 1 << 19
_LF, _CR, _QUOTE = b'\n\r"'


def long_line(name: str) -> FileError:
    return FileError(
        f"{name} has a line over the limit of {limits.LINE // limits.MB} MB.", f"Check {opt('input_format')}."
    )


@dataclass
class Body:
    """The lines below a header, which start at byte `start` and line `line`."""

    path: Path
    name: str
    start: int
    line: int
    separator: str
    width: int
    padded: bool = False

    def blocks(self, start: int, stop: int, scale: int = 1) -> Iterator[bytes]:
        """The whole lines that begin in this range of bytes."""
        with self.path.open("rb") as file:
            file.seek(start)
            if start > self.start:
                file.seek(start - 1)
                file.readline(limits.LINE)
            while (at := file.tell()) < stop:
                file.seek(min(at + scale * _BLOCK, stop) - 1)
                if len(file.readline(limits.LINE)) >= limits.LINE:
                    raise long_line(self.name)
                size = file.tell() - at
                file.seek(at)
                block = file.read(size)
                yield block if block.endswith(b"\n") else block + b"\n"
                if not block:
                    return

    def is_regular(self) -> bool:
        size = self.path.stat().st_size
        step = max(16 * _BLOCK, size // pl.thread_pool_size() + 1)
        starts = range(self.start, size, step)

        def check(start: int) -> bool:
            # With small blocks, the threads spend their time handing over the GIL.
            return all(map(self._regular, self.blocks(start, min(start + step, size), scale=4)))

        if len(starts) < 2:
            return all(map(check, starts))
        with ThreadPoolExecutor(len(starts)) as pool:
            return all(pool.map(check, starts))

    def _regular(self, block: bytes) -> bool:
        """Whether these lines are UTF-8, soundly quoted, not blank and of the right width."""
        data = np.frombuffer(block, np.uint8)
        if data.max() > 127:
            self.padded = True
            try:
                block.decode()
            except UnicodeDecodeError:
                return False
        if b"\0" in block or block.endswith(b"\x1a\n"):
            return False
        mark = ord(self.separator)
        breaks, marks = bits.of(data == _LF), bits.of(data == mark)
        quoted, spaced = b'"' in block, b" " in block or (mark != 9 and b"\t" in block)
        self.padded |= quoted or spaced
        returns = b"\r" in block
        if returns and (bits.following(bits.of(data == _CR)) & ~breaks).any():
            return False
        # What a blank row may start with.
        hollow = marks | bits.of(data <= 32) if spaced else marks
        if quoted:
            quotes = bits.of(data == _QUOTE)
            if np.bitwise_count(quotes).sum() % 2:
                return False
            inside = bits.between(quotes)
            edges = marks | breaks | quotes | (bits.of(data == _CR) if returns else breaks)
            opens, closes = quotes & inside, quotes & ~inside
            if (opens & ~bits.following(edges, first=True)).any() or (bits.following(closes) & ~edges).any():
                return False
            if returns and (breaks & inside).any():
                return False
            breaks, marks = breaks & ~inside, marks & ~inside
        if not bits.spaced_evenly(breaks, marks, self.width - 1):
            return False
        starts = bits.following(breaks, first=True)
        doubt = starts & hollow
        if quoted:
            doubt |= bits.following(starts & quotes) & (hollow | quotes)
        if self.width == 1 or not doubt.any():
            return True
        content = (data > 32) & (data != mark) & (data != _QUOTE)
        return bool(np.logical_or.reduceat(content, bits.places(starts, len(data))).all())

    def mended(self, notes: list[str]) -> Path:
        """A regular copy of a UTF-8 body with LF line ends, or else an error that names the line."""
        path, line, blank = scratch.new_file(), self.line, 0
        blocks = self.blocks(self.start, self.path.stat().st_size)
        with path.open("w", encoding="utf-8", newline="") as copy:
            writer = csv.writer(copy, delimiter=self.separator, lineterminator="\n")
            for block in blocks:
                if self._regular(block):
                    copy.write(block.decode())
                    line += block.count(b"\n")
                    continue
                for start, after, cells in self._records(block, blocks, line):
                    if self._is_row(cells):
                        writer.writerow(self._fitted(cells, start))
                    else:
                        blank += len(cells) >= self.width
                    line = after
        if blank:
            notes.append(f"{self.name}: left out {blank:,} row{'s' * (blank > 1)} with every cell empty.")
        self.padded = True
        return path

    def _is_row(self, cells: list[str]) -> bool:
        # With one column, a blank line is how a missing value is written.
        return self.width == 1 or bool("".join(cells).strip("\x1a \t"))

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        cells = cells or [""]
        if len(cells) < self.width or "".join(cells[self.width :]).strip():
            cure = "Complete or delete it; the file may be cut short"
            if len(cells) > self.width:
                cure = (
                    f"Put quotes around values that hold {self.separator!r}, or check {opt('separator')} and "
                    f"{opt('header_line')}"
                )
            raise FileError(
                f"{self.name}, line {line}: {len(cells)} cell{'s' * (len(cells) > 1)} where the header has "
                f"{self.width}.",
                f"{cure}.",
            )
        return cells[: self.width]

    def _records(self, block: bytes, more: Iterator[bytes], line: int) -> Iterator[tuple[int, int, list[str]]]:
        """Each record's first line, the line after it and its cells, until one ends where a block does."""
        waiting: deque[str] = deque()

        def feed() -> Iterator[str]:
            for lines in itertools.chain([block], more):
                if b"\0" in lines:
                    raise FileError(
                        f"{self.name} has zero bytes, so it is damaged or not text.", f"Check {opt('input_format')}."
                    )
                waiting.extend(io.StringIO(lines.decode("utf-8", "replace"), newline=None))
                while waiting:
                    yield waiting.popleft()

        reader = csv.reader(feed(), delimiter=self.separator, skipinitialspace=True, strict=True)
        start = line
        try:
            for cells in reader:
                yield start, line + reader.line_num, cells
                start = line + reader.line_num
                if not waiting:
                    return
        except csv.Error:
            raise FileError(
                f"{self.name}, line {start}: a quote is not closed where its cell ends.",
                "Close it, and double any quote inside it; the file may be cut short.",
            ) from None

    def line_of(self, row: int) -> int:
        """The line on which a row starts. Rows count from 0, and -1 is the last."""
        line = found = self.line
        blocks = self.blocks(self.start, self.path.stat().st_size)
        for block in blocks:
            count = block.count(b"\n")
            if row >= count and b'"' not in block and self._regular(block):
                row, line = row - count, line + count
                continue
            for start, after, cells in self._records(block, blocks, line):
                line = after
                if self._is_row(cells):
                    if row == 0:
                        return start
                    row, found = row - 1, start
        return found
