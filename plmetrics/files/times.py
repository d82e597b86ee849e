"""Dates and times, in the spellings that people and spreadsheets use."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from plmetrics.core.errors import opt
from plmetrics.core.instants import shown_in, zone_name
from plmetrics.files.column_types import ColumnType, Number, Refused
from plmetrics.files.options import ReadOptions

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
# {a} and {b} stand for day and month, in an order still to be settled.
_DATES = [
    (re.compile(pattern, re.ASCII), form)
    for pattern, form in (
        (r"\d{4}([-/.])\d\d?\1\d\d?", r"%Y\1%m\1%d"),
        (r"\d\d?([-/.])\d\d?\1\d{4}", r"{a}\1{b}\1%Y"),
        (r"\d\d?(/)\d\d?/\d\d(?!\d)", r"{a}/{b}/%y"),
        (r"\d\d([-.])\d\d\1\d\d(?!\d)", r"{a}\1{b}\1%y"),
        (rf"\d\d?([- /]?){_MONTH}(,?[- /]?)\d{{4}}", r"%d\1%B\2%Y"),
        (rf"\d\d?([- /]){_MONTH}\1\d\d(?!\d)", r"%d\1%B\1%y"),
        (rf"{_MONTH} \d\d?(,?) \d{{4}}", r"%B %d\1 %Y"),
        (r"\d{8}(?=T)", "%Y%m%d"),
    )
]
_CLOCK = re.compile(
    r"(?P<gap>T|,? +)\d\d?(?P<colon>:?)\d\d(?P<seconds>(?P=colon)\d\d(?P<part>\.\d+)?)?(?P<half> ?[AaPp][Mm])?"
    r"(?:(?P<space> ?)(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[-+]\d\d(?::?\d\d)?)))?",
    re.ASCII,
)
_UTC = ("Z", "UTC", "GMT")


def _format(value: str) -> str | None:
    for pattern, form in _DATES:
        if date := pattern.match(value):
            day = date.expand(form)
            if date.end() == len(value):
                return day
            if not (clock := _CLOCK.fullmatch(value, date.end())):
                return None
            half, colon = clock["half"], clock["colon"]
            time = f"{clock['gap']}{'%I' if half else '%H'}{colon}%M"
            time += (f"{colon}%S" if clock["seconds"] else "") + ("%.f" if clock["part"] else "")
            time += half[:-2] + "%p" if half else ""
            return day + time + (clock["space"] or "") + ("%#z" if clock["offset"] else clock["utc"] or "")
    return None


def _has_offset(form: str) -> bool:
    return form.endswith(("%#z", *_UTC))


@dataclass(frozen=True)
class Time(ColumnType):
    formats: tuple[str, ...]
    # Set where some values have an offset.
    zone: str | None

    @property
    def dtype(self) -> pl.DataType:
        return (
            pl.Datetime("us", self.zone and zone_name(self.zone)) if any("%M" in f for f in self.formats) else pl.Date()
        )

    def quick(self, text: pl.Series) -> pl.Series | None:
        values = self.parse(text)
        return values if values.null_count() == text.null_count() else None

    def parse(self, text: pl.Series) -> pl.Series:
        values = text.clear(len(text)).cast(self.dtype)
        for form in self.formats:
            times = text.str.to_datetime(form, time_unit="us", strict=False, cache="%M" not in form)
            # %Y also takes a year of two digits.
            if (early := times.cast(pl.Int64) < -30_000_000_000_000_000).any():
                times = times.scatter(early.arg_true(), None)
            if self.zone and (form.endswith(_UTC) or times.dtype != pl.Datetime("us")):
                times = shown_in(times, self.zone)
            elif self.zone:
                times = times.dt.replace_time_zone(zone_name(self.zone), ambiguous="null", non_existent="null")
            times = times.cast(self.dtype)
            values = times if values.null_count() == len(values) else values.zip_with(values.is_not_null(), times)
            if values.null_count() == text.null_count():
                break
        return values


def time_type(values: Sequence[str], options: ReadOptions) -> ColumnType | None:
    """None if these are not spelled as times."""
    if all(re.fullmatch(r"\d{9,13}(\.\d+)?", value) for value in values) and "." in "".join(values):
        return Number(".", False)  # Seconds since 1970, with a fraction.
    examples: dict[str, str] = {}
    for value in values:
        if (form := _format(value)) is None:
            return None
        examples.setdefault(form, value)
    zone = None
    if any(map(_has_offset, examples)):
        zone = options.time_zone or "UTC"
        if not options.time_zone and (local := [v for form, v in examples.items() if not _has_offset(form)]):
            cure = f"Pass its zone, such as {opt('time_zone', 'UTC')}."
            return Refused(local[0], "has no offset, while other times have one.", cure, pl.Datetime("us", zone))
    orders = {"dmy": {"a": "%d", "b": "%m"}, "mdy": {"a": "%m", "b": "%d"}}
    readings = {
        order: Time(tuple(form.format(**fields) for form in examples), zone)
        for order, fields in orders.items()
        if options.date_order in (None, order)
    }
    text = pl.Series(values, dtype=pl.String)
    misfits = {reading: reading.read(text)[1] for reading in dict.fromkeys(readings.values())}
    fitting = [reading for reading, left in misfits.items() if left.is_empty()]
    if not fitting:
        reading = min(misfits, key=lambda reading: len(misfits[reading]))
        cure = f"Correct it, or check {opt('date_order')}" + (f" and {opt('time_zone')}." if options.time_zone else ".")
        return Refused(misfits[reading][0], "is not a real time, or not in the order of the rest.", cure, reading.dtype)
    if len(fitting) == 1:
        return fitting[0]
    unclear = next(value for form, value in examples.items() if "{a}" in form)
    cure = f"Pass {opt('date_order', 'dmy')} or {opt('date_order', 'mdy')}."
    return Refused(unclear, "may have the day or the month first.", cure, fitting[0].dtype, tuple(fitting))


def not_time(values: Sequence[str]) -> Refused:
    odd = [value for value in values if _format(value) is None]
    value = next((value for value in odd if not value.isdigit()), odd[0])
    return Refused(value, "is not a date or time.", "Write it as 2026-04-13 or 2026-04-13 09:30:00.", pl.Datetime("us"))
