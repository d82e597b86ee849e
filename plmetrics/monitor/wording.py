"""Numbers, times and segments as they stand in a sentence."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Collection, Sequence
from datetime import datetime, time
from typing import Any, TypeAlias

Segment: TypeAlias = tuple[Any, ...]

_LISTED = 10
_LONGEST = 120
_UNITS = {
    "s": "second",
    "m": "minute",
    "h": "hour",
    "d": "day",
    "w": "week",
    "mo": "month",
    "q": "quarter",
    "y": "year",
}
_RANGE = re.compile(r"\(({0}), ({0})[])]".format(r"-?(?:inf|\d+(?:\.\d+)?(?:e[-+]?\d+)?)"))


def number(value: float) -> str:
    size, value = abs(value), value or 0.0
    return f"{value:,.0f}" if 1000 <= size < 1e15 else f"{value:.3f}" if 0.01 <= size < 10 else f"{value:.3g}"


def counted(n: int, what: str) -> str:
    return "1 " + re.sub(r"(row|tive)s\b", r"\1", what, count=1) if n == 1 else f"{f'{n:,}' if n else 'no'} {what}"


def instant(value: Any) -> str:
    if not isinstance(value, datetime):
        return str(value)
    return value.date().isoformat() if value.time() == time() else value.isoformat(" ", "seconds")


def share(value: float) -> str:
    """Never 0% or 100% by rounding."""
    return next((text for n in range(1, 14) if 0 < float((text := f"{value:.{n}%}")[:-1]) < 100), f"{value:.0%}")


def length(duration: str) -> str:
    """A duration in words, where it has one unit.

    >>> length("1w"), length("3mo"), length("10i"), length("1d12h")
    ('1 week', '3 months', '10', '1d12h')
    """
    count, unit = duration.rstrip("dhimoqswy"), duration.lstrip("0123456789")
    return f"{count} {_UNITS[unit]}{'s' * (count != '1')}" if unit in _UNITS else duration.removesuffix("i")


def spans(duration: str) -> str:
    """What a budget is a share of.

    >>> spans("1y"), spans("6mo")
    ('years', 'spans of 6 months')
    """
    words = length(duration)
    return f"{words[2:]}s" if words.startswith("1 ") else f"spans of {words}"


def short(value: object) -> str:
    """Very long text keeps its ends, and a checksum that tells it from text that differs in between."""
    text = "(missing)" if value is None else str(value)
    if len(text) <= _LONGEST:
        return text
    return f"{text[:50]}...{text[-50:]} #{zlib.crc32(text.encode(errors='replace')):08x}"


def listing(names: Sequence[str], separator: str = ", ") -> str:
    return separator.join([*names[:_LISTED], *([f"and {len(names) - _LISTED:,} more"] if names[_LISTED:] else [])])


def toml(value: object) -> str:
    """JSON's strings, numbers and lists are also TOML's."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def bin_name(label: str) -> str:
    """A range of numbers with no more digits than tell its ends apart."""
    if label == "(-inf, inf)":
        return "any number"
    if found := _RANGE.fullmatch(label):
        ends = float(found[1]), float(found[2])
        for digits in range(4, 18):
            low, high = (f"{end:,.0f}" if 10**digits <= abs(end) < 1e15 else f"{end:.{digits}g}" for end in ends)
            if low != high:
                return f"up to {high}" if "inf" in low else f"above {low}" if "inf" in high else f"{low} to {high}"
    return short(label)


def segment_name(by: Sequence[str], segment: Segment) -> str:
    return ", ".join(f"{name} = {short(value)}" for name, value in zip(by, segment, strict=True))


def some(by: Sequence[str], segments: Collection[Segment]) -> str:
    return listing(sorted(segment_name(by, segment) for segment in segments), "; ")
