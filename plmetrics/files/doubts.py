"""Notes on values that may have been read in the wrong sense, which only the user can tell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from plmetrics.core.columns import MISSING
from plmetrics.core.errors import FILTER, Message, col, opt
from plmetrics.files.column_types import ColumnType, Number
from plmetrics.files.problems import shown

_MARKS = sorted(MISSING - {"", "none", "NONE"})


class Marks(ColumnType):
    """Fits all text but the words for missing, and Weka's `1:?`."""

    def read(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        words = text.unique(maintain_order=True).str.strip_chars()
        return text, words.filter(words.is_in(_MARKS) | words.str.contains(r"^[0-9]+:\?$"))


def doubts(name: str, parsed: ColumnType | None, values: Sequence[str]) -> Iterator[str]:
    """`values` are the marks in a column of text, or the spellings in one of numbers."""
    keep = f"pass {opt('text', name)}"
    if not isinstance(parsed, Number):
        marks = ", ".join(map(shown, values[:5]))
        cure = f"{FILTER} if it means missing, or {keep} if it is a real value."
        yield Message(f"Column {col(name)} has {marks} among its text, which counts as a class like any other. {cure}")
        return
    cells = pl.DataFrame({"text": values}).with_columns(number=parsed.parse(pl.Series(values))).drop_nulls()
    # Scores are spelled in many ways, and so are whole numbers that passed through floats.
    if cells["number"].is_between(0, 1).all():
        return
    cells = cells.filter(~pl.col("text").str.contains(r"[.,]0*$"))
    if (alike := cells.filter(pl.col("number").is_duplicated()).sort("number")["text"]).len():
        cause = f"Column {col(name)} has {shown(alike[0])} and {shown(alike[1])}, which are read as one number."
        yield Message(f"{cause} If they are different keys, {keep}.")
