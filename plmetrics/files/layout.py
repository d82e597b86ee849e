"""Where the table lies in a sheet or text file: its separator, header and last row."""

from __future__ import annotations

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import polars as pl

from plmetrics.core.errors import opt
from plmetrics.files.column_types import ColumnType, Number, present
from plmetrics.files.options import ReadOptions
from plmetrics.files.parts import SAMPLE_ROWS, Part, column, sampled
from plmetrics.files.problems import FileError, empty, shown

# The line on which a row starts, and its stripped cells.
Row: TypeAlias = tuple[int, list[str]]

_VALUE = re.compile(r"[-+]?[.,]?\d[\d.,:/ TZ+%e-]*")
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt(summe|ergebnis)?|totaal|totale|total général|average|mean)\s*:?"
    r"|(grand )?total[ :(].*",
    re.IGNORECASE,
)
# Among fewer values, a sum may be chance.
_FEWEST = 4
# Not #12 or #N/A.
_COMMENT = re.compile(r"#(?!\d|[A-Z/0]+[!?]?$)")
BLANK = "row{} with every cell empty"
_REPEAT = "repeat{} of the header"


def first_rows(text: str, separator: str, count: int = SAMPLE_ROWS) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    for cells in reader:
        rows.append((line, [cell.strip() for cell in cells]))
        line = reader.line_num + 1
        if len(rows) >= count:
            break
    return rows


def separator_of(text: str, usual: str, start: int) -> str:
    """The separator that gives most rows the same number of cells, two or more."""
    # Comments have no say, unless nearly every line starts like one.
    text = bare if len((bare := re.sub(r"(?m)^#.*", "", text)).strip().splitlines()) > 1 else text

    def agreement(separator: str) -> tuple[int, int]:
        if separator not in text:
            return 0, 0
        rows = first_rows(text, separator, start + 100)
        widths = Counter(len(cells) for line, cells in rows if line >= start and any(cells))
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        # On a tie a comma loses, as commas also occur inside numbers and names.
        return (count, 0 if separator == "," else width) if width > 1 else (0, 0)

    # R's write.table puts spaces between names, which are quoted or stand over numbered rows.
    spaced = re.match(r'\s*("[^"]*"( "[^"]*")+|[\w.]+( [\w.]+)+(?=\r?\n1 \S+ .*\n2 ))\r?\n', text)
    return " " if spaced else max(dict.fromkeys(usual + ",\t;|"), key=agreement)


def _is_remark(cells: Sequence[str]) -> bool:
    """A comment in words, unlike the header `# y,p` that NumPy writes."""
    return bool(cells and re.match(r"#+ \S+ |#+\S+: |##", cells[0]))


def with_row_names(rows: list[Row], text: str) -> list[Row]:
    """R leaves the name of its first column out. That column holds the rows' numbers, or their names in quotes."""
    found = [row for row in rows if any(row[1]) and not row[1][0].startswith("#")]
    below = [cells for _, cells in found[1:20]]
    if below and all(len(cells) == len(found[0][1]) + 1 for cells in below) and any(cells[-1] for cells in below):
        keys = [cells[0] for cells in below]
        quoted = re.match(r'(#.*\n|\s)*".*"\r?\n"', text) and len(set(keys)) == len(keys)
        if quoted or ("," not in text and keys[2:] and keys == [str(at + 1) for at in range(len(keys))]):
            found[0][1].insert(0, "")
    return rows


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def find_header(rows: Sequence[Row], name: str, options: ReadOptions, notes: list[str]) -> Row:
    """The header row. Rows above it are titles, and a note says that they were left out."""
    rows = [row for row in rows if any(row[1])]
    if not rows:
        raise empty(name)
    if options.header_line is not None:
        for row in rows:
            if row[0] == options.header_line:
                return row
        raise FileError(f"{name} has no column names on line {options.header_line}.", f"Check {opt('header_line')}.")
    counts = sorted(_filled(cells) for _, cells in rows if not _is_remark(cells) or cells is rows[-1][1])
    width = counts[len(counts) * 3 // 4]
    at = 0
    while at + 1 < len(rows) and _is_title(rows[at], rows[at + 1 : at + 30], width):
        at += 1
    line, cells = rows[at]
    if _is_data(cells, [later for _, later in rows[at + 1 :]]):
        raise FileError(
            f"{name}, line {line}: this looks like data, not column names.",
            f"Add a header, or pass {opt('header_line')} to say where it is, or {opt('separator')} if the columns are "
            "split wrongly.",
        )
    if at:
        notes.append(f"{name}: the header is on line {line}, and the text above it was left out.")
    return line, cells


def _is_names(cells: Sequence[str], width: int) -> bool:
    return _filled(cells) >= width - (not cells[0]) and sum(bool(_VALUE.fullmatch(c)) for c in cells) == 0


def _is_title(row: Row, below: Sequence[Row], width: int) -> bool:
    line, cells = row
    if _filled(cells) == 1 and cells[0] and width > 1:
        return True
    if cells[0].startswith("#") and cells[0] != "#":
        after = next((later for _, later in below if not later[0].startswith("#")), None)
        # A header may start with # too, but then no other names follow it.
        if after is None:
            return _is_remark(cells)
        over_values = present(after[1:]) and sum(any(map(_VALUE.fullmatch, r)) for _, r in below) * 2 >= len(below)
        if _is_names(after, width) and (_is_remark(cells) or len(cells) != len(after) or over_values):
            return True
    if _filled(cells) < width and not _is_names(cells, width):
        # Few cells, or cells that a fuller row of names follows.
        if _filled(cells) * 2 < width:
            return True
        for _, later in below:
            if _filled(later) >= width:
                return _is_names(later, width) and any(_VALUE.fullmatch(c) for _, r in below for c in r)
        return False
    # A title as wide as the table: other names follow it, and under those a column of values.
    body = [later for _, later in below]
    for at, later in enumerate(body[:5]):
        if _is_names(later, width) and len(body) > at + 1 and (width > 1 or below[at][0] > line + at + 1):
            under = zip(*body[at + 1 :], strict=False)
            values = [all(_VALUE.fullmatch(cell) for cell in cells_under) for cells_under in under]
            spaced = below[at][0] > line + at + 1 or cells[0].endswith(":") or len(cells) != len(later)
            return any(values) and spaced and len(set(later)) == len(later)
    return False


def _is_data(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    values = [at for at, cell in enumerate(cells) if _VALUE.fullmatch(cell)]
    if len(values) == _filled(cells) or any(re.fullmatch(r"-?\d*[.,]\d+", cells[at]) for at in values):
        return True
    # Whole numbers can name classes, but not in a row whose every cell comes again below it.
    return bool(values) and all(any(row[at : at + 1] == [cell] for row in below) for at, cell in enumerate(cells))


class Table:
    """A header, and the rows at the top of the table under it."""

    def __init__(self, header: Sequence[str], top: Sequence[Row]) -> None:
        self.header, self.top = header, top
        self.words = [cell.lower() for cell in header if cell]
        names = [cell or f"column_{at}" for at, cell in enumerate(header, 1)]
        # A name's later columns, each with that name.
        self.copies = {f"__copy_{at}": name for at, name in enumerate(names) if names.index(name) < at}
        self.names = [f"__copy_{at}" if f"__copy_{at}" in self.copies else name for at, name in enumerate(names)]
        self._hashed = sum(bool(cells) and cells[0].startswith("#") for _, cells in top) * 2 > len(top)
        self._numbered = any(cells and _VALUE.fullmatch(cells[0]) for _, cells in top[:3])
        # A lone name is told from a value only among numbers or times, and even there one letter may be a code.
        others = present([cell for _, cells in top for cell in cells if cell.lstrip("\ufeff") not in header])
        self._may_be_value = len("".join(header)) == 1 or not others or not all(map(_VALUE.fullmatch, others))
        self._kept_name = False

    def filler(self, cells: Sequence[str], place: str) -> str | None:
        """What a line is, if it is no row."""
        # With one column, a blank line is how a missing value is written.
        if not (text := "".join(cells).strip("\x1a \t").lower()):
            return BLANK if len(self.header) > 1 else None
        if text[0] == "#" and not self._hashed and _COMMENT.match(cells[0]):
            in_words = (self._numbered or _is_remark(cells)) and not any(map(_VALUE.fullmatch, cells))
            if len(cells) != len(self.header) or in_words:
                return "comment{} starting with #"
        if self.words[0] not in text:
            return None
        words = list(filter(None, (cell.strip('\ufeff" \t') for cell in cells)))
        if len(self.words) == 1:
            is_name = len(words) == 1 and words[0] in self.header
            self._kept_name |= is_name and self._may_be_value
            return _REPEAT if is_name and not self._may_be_value else None
        if (words := [word.lower() for word in words]) == self.words:
            return _REPEAT
        if sorted(words) == sorted(self.words):
            raise FileError(f"{place}: the header comes again, in another order.", "Pass the parts as separate files.")
        return None

    def footer(self, last: Sequence[str], options: ReadOptions) -> FileError | None:
        """What is wrong with a last row that is a total or a remark."""
        at = next((at for at, cell in enumerate(last[: len(self.names)]) if cell), None)
        if at is None or options.wanted(self.names[at]) == "text":
            return None
        others = [cells for _, cells in self.top if any(cells) and len(cells) > at]
        if others and others[-1][: len(last)] == list(last):
            others.pop()
        if not others or any(cells[at] == last[at] for cells in others):
            return None
        remark = _filled(last) == 1 and " " in last[at] and all(_filled(c) > 1 and " " not in c[at] for c in others)
        if not (remark or _TOTAL.fullmatch(last[at])):
            return None
        return FileError(
            f"{shown(last[at])} looks like a total or a footer, not data.",
            f"Delete that row, or pass {opt('text', self.names[at])} to keep it.",
        )

    def part(self, name: str, line: int, rows: pl.LazyFrame, last: Sequence[str], place: Callable[[int], str]) -> Part:
        """The rows under the header on `line`, without a name's later columns and those with no name or value."""
        seen = sampled(rows, self.names)
        unnamed = [n for n, cell in zip(self.names, self.header, strict=True) if not cell and not seen[n]]
        if unnamed:
            used = rows.select((column(n).str.strip_chars() != "").any() for n in unnamed).collect(engine="streaming")
            unnamed = [n for n in unnamed if not used[n].item()]
        seen = {n: values for n, values in seen.items() if n not in unnamed and n not in self.copies}
        cells = dict(zip(self.names, last, strict=False))
        repeated = dict.fromkeys(self.copies.values(), f"{name}, line {line}")
        return Part(name, rows.select(map(column, seen)), seen, place, last=cells, repeated=repeated)

    def notes(self, name: str, fillers: Mapping[str, int]) -> list[str]:
        """What became of the lines that `filler` was asked about, given a count of each kind."""
        kept = f"{name}: a row that is just the column's name was kept as a value. Delete it if it repeats the header."
        left_out = [f"{name}: left out {n:,} {kind.format('s' * (n > 1))}." for kind, n in fillers.items() if n]
        return left_out + [kept] * self._kept_name


def refuse_bare_total(part: Part, own: Mapping[str, ColumnType | None]) -> None:
    """Refuse a last row that adds up the others, with no word to say so.

    The file is read through only if that row is all numbers, and larger ones than those at its top.
    """
    filled = {name: cell for name, cell in part.last.items() if cell and name in own}
    types = {name: one for name in filled if isinstance(one := own[name], Number)}
    if not filled or len(types) < len(filled):
        return
    # A sum or mean may have decimals that its column lacks.
    types = {name: Number(one.mark or part.decimal, whole=False) for name, one in types.items()}

    def numbers(name: str, text: pl.Series) -> pl.Series:
        return types[name].read(text)[0]

    last = {name: numbers(name, pl.Series([cell]))[0] for name, cell in filled.items()}
    if None in last.values():
        return
    large = [(numbers(n, pl.Series(part.seen[n], dtype=pl.String)).abs() <= abs(v)).all() for n, v in last.items()]
    unnamed = not next(iter(part.last.values()))
    if not (any(large) if unnamed else all(large) and len(large) > 1):
        return
    sums, counts, nonzero, rows = {n: -v for n, v in last.items()}, dict.fromkeys(last, -1), dict.fromkeys(last, -1), 0
    for batch in part.frame.select(map(column, last)).collect_batches(engine="streaming"):
        rows += batch.height
        for name in last:
            values = numbers(name, batch[name])
            sums[name] += values.sum()
            counts[name] += values.count()
            nonzero[name] += int((values != 0).sum())

    def is_last(name: str, value: float) -> bool:
        # As rounded in the file.
        decimals = len(filled[name].partition(types[name].mark or ".")[2])
        return math.isclose(last[name], value, rel_tol=1e-9, abs_tol=0.5 * 10.0**-decimals)

    added = [name for name in last if nonzero[name] >= _FEWEST and last[name] and is_last(name, sums[name])]
    rest = all(is_last(name, sums[name]) or is_last(name, sums[name] / max(counts[name], 1)) for name in last)
    if rest and len(added) >= (1 if unnamed else 2):
        raise FileError(
            f"{part.place(rows - 1)}: this last row is the sum of those above, so it looks like a total.",
            "Delete it, or move it up if it is data.",
        )
