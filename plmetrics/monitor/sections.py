"""Reading one table of a TOML file, so that no key is ever passed over."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Mapping
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.options import nearest
from plmetrics.core.time import check_duration

_MAX_DEPTH = 16
_KINDS = {str: "text in quotes", bool: "true or false", int: "a whole number", float: "a number", dict: "a table"}


class Section:
    """`homes` says where the keys of other sections belong."""

    def __init__(self, title: str, values: object, known: Collection[str], homes: Mapping[str, str]) -> None:
        if not isinstance(values, dict):
            raise WrongValue(f"{title} must be a table of keys, not {str(values)[:40]!r}.")
        self.title, self.values = title, values
        for key in values:
            if key not in known:
                cure = f"It belongs in {homes[key]}." if key in homes else nearest(key, known)
                raise WrongValue(f"{title} has the unknown key {key!r}.", cure)

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def wrong(self, key: str, wanted: str) -> ValueError:
        return WrongValue(f"{self.title}: {key} must be {wanted}, not {self.values[key]!r}.")

    def refuse(self, key: str, metric: str) -> None:
        if key in self:
            cure = "Remove it, or give it a rule of its own."
            raise WrongValue(f"{self.title}: {key} does not apply to {metric}.", cure)

    def get(self, key: str, *kinds: type, default: Any = None) -> Any:
        value = self.values.get(key, default)
        if key in self and not (type(value) in kinds or (type(value) is int and float in kinds)):
            raise self.wrong(key, " or ".join(_KINDS[kind] for kind in kinds))
        return value

    def number(self, key: str, low: float, high: float, default: float | None = None) -> float:
        value = self.get(key, float, default=default)
        if not (low <= value <= high and abs(value) <= sys.float_info.max):
            raise self.wrong(
                key,
                f"a number from {low:g} to {high:g}" if high < 1e300 else "a finite number" if low < 0 else "0 or more",
            )
        return float(value)

    def count(self, key: str, default: int) -> int:
        if (value := int(self.get(key, int, default=default))) < 0:
            raise self.wrong(key, "0 or more")
        return value

    def choice(self, key: str, allowed: Collection[str], default: str | None = None) -> Any:
        if (value := self.get(key, str, default=default)) is not None and value not in allowed:
            raise WrongValue(f"{self.title}: {key} cannot be {value!r}.", nearest(value, allowed))
        return value

    def names(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key, [])
        listed = value if isinstance(value, list) else [value]
        if not all(isinstance(name, str) and name for name in listed):
            raise self.wrong(key, "a name in quotes, or a list of them")
        return tuple(dict.fromkeys(listed))

    def duration(self, key: str) -> str | None:
        text = self.get(key, str)
        return None if text is None else check_duration(key, text)

    def moment(self, key: str) -> date | int | None:
        try:
            return None if key not in self else as_moment(self.values[key])
        except ValueError:
            raise self.wrong(key, "a date such as 2026-02-02") from None


def as_document(value: Any, key: str = "", depth: int = 0) -> Any:
    """A copy of Python's values in the types that TOML gives. A key whose value is None is absent."""
    if depth > _MAX_DEPTH:
        raise WrongValue("its lists and tables are nested too deeply.", "Does one hold itself?")
    if isinstance(value, Mapping):
        return {str(k): as_document(one, str(k), depth + 1) for k, one in value.items() if one is not None}
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, list | tuple | range | np.ndarray | pl.Series):
        return [as_document(one, key, depth + 1) for one in value]
    if isinstance(value, np.datetime64 | np.timedelta64) and np.datetime_data(value.dtype)[0] == "ns":
        # Nanoseconds would become a plain number.
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic):
        # A float32 of 0.7 means 0.7.
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    if isinstance(value, timedelta):
        return check_duration(key, value)
    return str.__str__(os.fspath(value)) if isinstance(value, str | os.PathLike) else value


def given_moment(option: str, value: object) -> date | int | None:
    try:
        return None if value is None else as_moment(value)
    except ValueError:
        raise WrongValue(
            f"{opt(option)} takes a date or time such as 2026-03-02 or 2026-03-02T08:00, not {value!r}."
        ) from None


def as_moment(value: object) -> date | int:
    """A date, a date and time, or a whole number, also from its text."""
    if isinstance(value, str):
        text = value.strip()
        if text.lstrip("-").isdigit():
            return int(text)
        return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    if isinstance(value, date) or type(value) is int:
        return value
    raise ValueError(value)
