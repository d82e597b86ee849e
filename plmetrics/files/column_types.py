"""What a column of text holds, judged from some of its values.

A type also tells which values it does not fit. Adding those to the values seen and judging again ends at the type of
the whole column.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import polars as pl

from plmetrics.core.columns import MISSING
from plmetrics.core.errors import Message, col, opt
from plmetrics.files.options import ReadOptions
from plmetrics.files.problems import shown

TRUTH = {"true": True, "false": False, "yes": True, "no": False}
# A column may mix these, as when two systems write to one log. Beside digits, "no" may be a category.
BITS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_SPACES = " '\u00a0\u202f\u2009’"


def _number(mark: str) -> str:
    group, point = ("[,]", "[.]") if mark == "." else ("[.]", "[,]")
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{3}})+|(?:[{_SPACES}][0-9]{{3}})+){lakhs})"
    digits = f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)"
    return f"^[-+−]?(?:{digits}(?:[eE][-+]?[0-9]+|[{_SPACES}]?%)?|(?i:inf|infinity))$"


def respelled(mark: str | None) -> str:
    """What a key such as 1.10 or 1e3 would lose as a number. Programs write whole keys as 1.0 and 1e+05."""
    return f"[{mark or '.'}][0-9]*[1-9]0+$|[0-9][eE][0-9]"


_NUMBER = {mark: re.compile(_number(mark)) for mark in ".,"}
_CODE = r"^-?0[0-9]"
_ITEM = r"\s*(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3})?|null)\s*"
_LIST = rf"^\[(?:{_ITEM}(?:,{_ITEM})*)?\]$"
_LONG = r"^[-+]?[0-9]{16,}$"


@dataclass(frozen=True)
class ColumnType:
    """The base fits nothing but empty cells."""

    @property
    def dtype(self) -> pl.DataType:
        return pl.Null()

    def parse(self, text: pl.Series) -> pl.Series:
        """Stripped text as values, null where it does not fit."""
        return text.clear(len(text)).cast(self.dtype)

    def quick(self, text: pl.Series) -> pl.Series | None:
        """The values, if all are in the plainest spelling."""
        return None

    def read(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The values, and the stripped text that does not fit."""
        if (values := self.quick(text)) is not None:
            return values, text.clear()
        text = text.str.strip_chars()
        values = self.parse(text)
        left = text.filter(values.is_null()).drop_nulls()
        return values, left.filter(~left.is_in([""] if type(self) is ColumnType else list(MISSING)))


@dataclass(frozen=True)
class Missing(ColumnType):
    """Nothing but empty cells and words for missing."""


@dataclass(frozen=True)
class Text(ColumnType):
    # Alone, this is more likely Norway.
    DOUBTFUL: ClassVar[str] = "NO"
    dtype = pl.String()

    def read(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The text, and what a column that has shown nothing but NA or NO may hold besides."""
        left = Missing().read(text)[1]
        return text, left.filter(left != self.DOUBTFUL)


@dataclass(frozen=True)
class Truth(ColumnType):
    digits: bool = False
    dtype = pl.Boolean()

    def parse(self, text: pl.Series) -> pl.Series:
        words = BITS if self.digits else TRUTH
        return text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)


@dataclass(frozen=True)
class Number(ColumnType):
    # None where nothing has shown the decimal mark, so that only bare digits fit.
    mark: str | None
    whole: bool
    # Whether 007 and very long digits are numbers rather than keys.
    forced: bool = False
    # Whether the column holds keys, so that 1.10 does not fit.
    keyed: bool = field(default=False, repr=False)

    @property
    def dtype(self) -> pl.DataType:
        return pl.Int64() if self.whole else pl.Float64()

    def quick(self, text: pl.Series) -> pl.Series | None:
        if not self.whole and (self.keyed or self.mark != "."):
            return None
        if self.whole and len(text) and text[0] in ("0", "1"):
            # Labels: two comparisons cost far less than parsing.
            ones = text == "1"
            if (ones | (text == "0")).all():
                return ones.cast(self.dtype)
        values = text.cast(self.dtype, strict=False)
        if values.null_count() != text.null_count():
            return None
        if not self.whole:
            return values.fill_nan(None)
        lengths = text.str.len_bytes()
        if (lengths > 1).any() and ((text.str.starts_with("0") & (lengths > 1)) | text.str.starts_with("-0")).any():
            return None
        return values

    def parse(self, text: pl.Series) -> pl.Series:
        cell = pl.first()
        fits = cell.str.contains(_number(self.mark or "."))
        if self.mark is None:
            fits &= ~cell.str.contains("[.,]")
        if self.whole and not self.forced:
            fits &= ~cell.str.contains(_CODE)
        if self.keyed:
            fits &= ~cell.str.contains(respelled(self.mark))
        drop = [*_SPACES, "." if self.mark == "," else ","]
        plain = cell.str.replace_many({**dict.fromkeys(drop, ""), "−": "-", "%": "e-2"})
        if self.mark == ",":
            plain = plain.str.replace(",", ".", literal=True)
        return text.to_frame().select(pl.when(fits).then(plain.cast(self.dtype, strict=False))).to_series()


@dataclass(frozen=True)
class Numbers(ColumnType):
    """A JSON list of numbers, such as a probability for each class."""

    dtype = pl.List(pl.Float64)

    def parse(self, text: pl.Series) -> pl.Series:
        return text.set(~text.str.contains(_LIST).fill_null(False), None).str.json_decode(self.dtype)


@dataclass(frozen=True)
class Refused(ColumnType):
    """A column that cannot be read because of `value`. Reading it is an error; leaving it alone is not."""

    value: str
    problem: str
    cure: str
    shape: pl.DataType
    # For an ambiguous column, the readings: a value that one of them does not fit may settle it.
    readings: tuple[ColumnType, ...] = ()

    def __post_init__(self) -> None:
        # Unlike marked text, a Message can go to a worker.
        object.__setattr__(self, "cure", Message(self.cure))

    def worded(self, place: str, name: str) -> tuple[str, str]:
        return f"{place}, column {col(name)}: {shown(self.value)} {self.problem}", self.cure

    @property
    def dtype(self) -> pl.DataType:
        return self.shape

    def read(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        return self.parse(text), pl.concat([text.clear(), *(one.read(text)[1] for one in self.readings)])


def present(values: Sequence[str]) -> list[str]:
    return [value for value in values if value not in MISSING]


def truth_type(values: Sequence[str]) -> Truth | None:
    words = {value.lower() for value in values}
    if words <= TRUTH.keys() and set(values) != {Text.DOUBTFUL}:
        return Truth()
    return Truth(digits=True) if words <= BITS.keys() and words & TRUTH.keys() else None


def list_type(values: Sequence[str]) -> Numbers | None:
    """Empty lists alone do not say what they would hold."""
    return Numbers() if all(re.match(_LIST, value) for value in values) and set(values) != {"[]"} else None


def may_be_truth(values: Sequence[str]) -> list[bool]:
    """Whether these values would be Boolean beside yes, and whether they would beside true and 1."""
    return [truth_type([*values, *others]) is not None for others in (["yes"], ["true", "1"])]


def marks_of(values: Sequence[str]) -> list[str]:
    """The decimal marks under which every value is a number."""
    return [mark for mark, pattern in _NUMBER.items() if all(map(pattern.match, values))]


def number_type(
    values: Sequence[str], hint: str | None, options: ReadOptions, *, forced: bool, keyed: bool
) -> ColumnType | None:
    """None if these are not numbers. `hint` is the decimal mark that the rest of the file shows."""
    marks = marks_of(values)
    if options.decimal:
        if marks and options.decimal not in marks:
            return not_number(values, options)
        marks = [mark for mark in marks if mark == options.decimal]
    if not marks:
        return None
    mark = marks[0] if len(marks) == 1 else hint
    if mark is None and (unclear := next((v for v in values if "." in v or "," in v), None)):
        cure = f"Pass {opt('decimal', '.')} for a decimal point or {opt('decimal', ',')} for a decimal comma."
        problem = "may have a decimal mark or a thousands separator."
        return Refused(unclear, problem, cure, pl.Float64(), (Number(".", False), Number(",", False)))
    if keyed and any(re.search(respelled(mark), value) for value in values):
        return Text()
    fraction = re.compile(f"[{mark or ''}%eEiI]")
    whole = not any(map(fraction.search, values))
    fits = not whole or all(len(v) < 19 or _is_int64(v) for v in values)
    if not forced:
        if not fits or any(re.match(_CODE, v) and (whole or "%" not in v) for v in values):
            return Text()
        # Long keys beside a float would lose digits.
        if not whole and any(re.match(_LONG, v) and not _is_exact(v) for v in values):
            return Text()
    return Number(mark, whole and fits, forced, keyed)


def _is_int64(value: str) -> bool:
    digits = re.sub("[^0-9]", "", value)
    return len(digits) < 20 and int(digits) < 2**63 + (value[0] in "-−")


def _is_exact(value: str) -> bool:
    return len(value) < 300 and int(value) == float(value)


def not_number(values: Sequence[str], options: ReadOptions) -> Refused:
    """The first value that is no number under the mark that fits most, or else for longest."""
    misfits = ([v for v in values if not _NUMBER[mark].match(v)] for mark in options.decimal or ".,")
    value = min(misfits, key=lambda odd: (len(odd), -values.index(odd[0]) if odd else 0))[0]
    if marks_of([value]):
        cure = f"Correct it, or check {opt('decimal')}."
        return Refused(value, "has another decimal mark than the rest.", cure, pl.Float64())
    return Refused(value, "is not a number.", "Correct it, or leave the cell empty if it is missing.", pl.Float64())
