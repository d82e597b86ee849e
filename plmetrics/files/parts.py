"""What each format's reader hands on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from plmetrics.core.errors import col
from plmetrics.files.column_types import ColumnType, Number
from plmetrics.files.options import folded
from plmetrics.files.plain import BIT, Spelling
from plmetrics.files.problems import FileError

SAMPLE_ROWS = 500
PATH = "__plmetrics_path"


@dataclass
class Part:
    """One file, or several of one schema, before its text is interpreted."""

    name: str
    frame: pl.LazyFrame
    # Values seen so far in each text column whose type is still to be worked out.
    seen: dict[str, list[str]]
    # The file and line of a row, counted from 0.
    place: Callable[[int], str]
    # The decimal mark that the format suggests, for when the values do not show it.
    decimal: str | None = "."
    # The same rows with these columns parsed by the scan itself, which is faster.
    parsing: Callable[[Mapping[str, pl.DataType]], pl.LazyFrame] | None = None
    # The columns in which every cell is known to be empty or a number that is spelled so.
    numbers: Mapping[str, Spelling] = field(default_factory=dict)
    # False when no cell can have spaces around it or be an empty string.
    padded: bool = True
    # Raises a FileError if a failed read was this part's fault.
    diagnose: Callable[[], None] | None = None
    # The cells of the last row, in formats where people add a total.
    last: dict[str, str] = field(default_factory=dict)
    # The files, in a format that stores types. With several in Hive folders, the column `PATH` says whose a row is.
    paths: Sequence[str] = ()
    # Each Hive key's value for each file.
    folders: dict[str, list[str | None]] = field(default_factory=dict)
    # The names that two columns have, each with where. Reading one is an error.
    repeated: dict[str, str] = field(default_factory=dict)

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        return {name: dtype for name, dtype in self.frame.collect_schema().items() if name != PATH}

    def is_proven(self, name: str, parsed: ColumnType | None) -> bool:
        """Whether every cell is known to fit this type as it stands. For None, whether all values have been seen."""
        spelling = self.numbers.get(name)
        if parsed is None:
            return spelling == BIT and {"0", "1"} <= set(self.seen[name])
        plain = isinstance(parsed, Number) and (parsed.whole or (parsed.mark == "." and not parsed.keyed))
        return plain and spelling is not None and spelling.dtype == parsed.dtype

    def place_of(self, name: str, value: str) -> str:
        """The file and line where a column first has this value."""
        if name not in self.seen:
            return self.name
        rows = self.frame.select(cell=column(name)).with_row_index()
        first = rows.filter(pl.col("cell").str.strip_chars() == value).head(1).collect(engine="streaming")
        return self.place(first["index"][0]) if first.height else self.name


def sampled(frame: pl.LazyFrame, columns: Sequence[str]) -> dict[str, list[str]]:
    rows = frame.select(map(column, columns)).head(SAMPLE_ROWS).collect() if columns else pl.DataFrame()
    return {values.name: distinct(values.to_list()) for values in rows}


def distinct(cells: Sequence[str | None]) -> list[str]:
    return [cell for cell in dict.fromkeys(cell.strip() for cell in cells if cell) if cell]


def column(name: str) -> pl.Expr:
    """The column of exactly this name, which Polars would otherwise take for a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        raise FileError(f"Polars takes the column name {col(name)} for a pattern.", "Rename it in the file.")
    return pl.col(name)


def named_twice(name: str, where: str) -> FileError:
    return FileError(f"{where}: two columns are named {col(name)}.", "Rename one.")


def spellings(names: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """For each file, its names as the first file to have them spells them. `p` beside `P` stays two columns."""
    clashing = {key for own in names for key, count in Counter(map(folded, own)).items() if count > 1}
    first: dict[str, str] = {}
    return [
        {n: n.strip() if folded(n) in clashing else first.setdefault(folded(n), n.strip()) for n in own}
        for own in names
    ]
