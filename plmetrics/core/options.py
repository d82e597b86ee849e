"""Checks of options, made at the call. Each returns the value to use."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

import numpy as np

from plmetrics.core.errors import WrongType, WrongValue, arg, opt

T = TypeVar("T")


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, or lists them if none is near."""
    from difflib import get_close_matches

    names = list(known)
    folded = {other.casefold(): other for other in names}
    if close := get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from {', '.join(map(repr, names[:60]))}{', ...' if len(names) > 60 else ''}."


def one_of(option: str, value: T, allowed: Collection[object]) -> T:
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in allowed):
        given = opt(option, value) if isinstance(value, str) else f"{arg(option)}={value!r}"
        raise WrongValue(f"{given} is not allowed.", f"Use one of {', '.join(map(repr, allowed))}.")
    return value


def switch(option: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise WrongType(f"{arg(option)} must be True or False, not {value!r}.")
    return bool(value)


def number(option: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A real number from `low` to `high`. Whole types stay whole, so that large ones stay exact."""
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise WrongType(f"{arg(option)} must be a number, not {value!r}.")
    try:
        plain = int(value) if isinstance(value, Integral) and abs(int(value)) < 2**64 else float(value)
    except OverflowError:
        raise WrongValue(f"{arg(option)} is too large for a Float64.", "Use a smaller number.") from None
    if not low <= plain <= high:
        limits = "a number" if math.isinf(low) and math.isinf(high) else f"from {low:g} to {high:g}"
        raise WrongValue(f"{arg(option)} must be {limits}, not {value!r}.")
    return plain


def finite(option: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    plain = number(option, value, low, high)
    if math.isinf(plain):
        raise WrongValue(f"{arg(option)} must be finite, not {value!r}.")
    return plain


def share(option: str, value: object) -> float:
    return float(number(option, value, 0, 1))


def whole(option: str, value: object, low: int = 0, high: float = math.inf) -> int:
    if not isinstance(value, Integral):
        raise WrongType(f"{arg(option)} must be a whole number, not {value!r}.")
    return int(number(option, value, low, high))


def interval(option: str, text: object) -> tuple[float, float, Literal["none", "left", "right", "both"]]:
    """The ends of an interval such as "[0, inf)", and which of them belong to it."""
    end = r"\s*([-+]?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?))\s*"
    found = re.fullmatch(rf"([\[(]){end},{end}([\])])", text) if isinstance(text, str) else None
    if not found or float(found[2]) >= float(found[3]):
        raise WrongValue(
            f"{arg(option)} has {text!r}, which is not an interval.", "Write it as '[0, 1]' or '(0, inf)'."
        )
    closed: dict[str, Any] = {"()": "none", "[)": "left", "(]": "right", "[]": "both"}
    return float(found[2]), float(found[3]), closed[found[1] + found[4]]


def listed(option: str, values: Iterable[T]) -> list[T]:
    """A non-empty list. Text and sets are refused: one is not a list, and the other has no order."""
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise WrongType(f"{arg(option)} must be a list, not {values!r}.")
    items = list(values)
    if not items:
        raise WrongValue(f"{arg(option)} is empty.", "List at least one value, or leave the option out.")
    return items
