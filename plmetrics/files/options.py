"""The options that settle how a file is read."""

from __future__ import annotations

import codecs
from dataclasses import dataclass

from plmetrics.core.errors import WrongType, WrongValue, col, opt
from plmetrics.core.instants import PER_SECOND, is_zone, offset_of

FORMATS = ("parquet", "ipc", "csv", "tsv", "ndjson", "json", "xlsx")


def folded(name: str) -> str:
    """A column name as it is compared."""
    return name.strip().casefold()


@dataclass(frozen=True)
class ReadOptions:
    """Plain data. `scan` describes each field."""

    input_format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    date_order: str | None = None
    time_zone: str | None = None
    sheet: str | None = None
    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    times: tuple[str, ...] = ()
    # The unit of a job's time column, if that holds numbers since 1970.
    epoch: str | None = None
    # Not an option: the columns that a job groups or joins by.
    keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        allowed = {
            "input_format": FORMATS,
            "decimal": (".", ","),
            "date_order": ("dmy", "mdy"),
            "epoch": (*PER_SECOND,),
        }
        for option, choices in allowed.items():
            if (value := getattr(self, option)) not in (None, *choices):
                raise WrongValue(f"{opt(option)} takes one of {', '.join(map(repr, choices))}, not {value!r}.")
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise WrongValue(
                f"{opt('separator')} takes one ASCII character, not {mark!r}.", f"Pass {opt('separator', ';')}, say."
            )
        if self.header_line is not None and (type(self.header_line) is not int or self.header_line < 1):
            raise WrongValue(f"{opt('header_line')} takes a line number from 1 up, not {self.header_line!r}.")
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise WrongValue(
                    f"{self.encoding!r} is not an encoding.", f"Pass {opt('encoding', 'cp1252')}, say."
                ) from None
        if self.time_zone is not None and not is_zone(self.time_zone) and offset_of(self.time_zone) is None:
            raise WrongValue(f"{self.time_zone!r} is not a zone.", f"Pass {opt('time_zone', 'Europe/Paris')}, say.")
        for option in ("text", "numbers", "times"):
            value = getattr(self, option)
            names = (value,) if isinstance(value, str) else tuple(value)
            if not all(isinstance(name, str) for name in names):
                raise WrongType(f"{opt(option)} takes column names, not {value!r}.")
            object.__setattr__(self, option, names)
        for name in self.text:
            if folded(name) in map(folded, self.numbers + self.times):
                raise WrongValue(f"Column {col(name)} must hold numbers or times.", f"Leave it out of {opt('text')}.")

    def is_key(self, column: str) -> bool:
        return folded(column) in map(folded, self.keys) and not self.wanted(column)

    def wanted(self, column: str) -> str | None:
        """Which of "text", "numbers" and "times" lists the column."""
        key = folded(column)
        return next((o for o in ("text", "numbers", "times") if key in map(folded, getattr(self, o))), None)
