"""Numbers, times and segments as they stand in a sentence."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, time
from typing import Any, TypeAlias

Segment: TypeAlias = tuple[Any, ...]

_LISTED = 10
_LONGEST = 80


def number(value: float) -> str:
    size = abs(value)
    return f"{value:,.0f}" if 1000 <= size < 1e15 else f"{value:.3f}" if 0.01 <= size < 10 else f"{value:.3g}"


def instant(value: Any) -> str:
    if not isinstance(value, datetime):
        return str(value)
    return value.date().isoformat() if value.time() == time() else value.isoformat(" ", "seconds")


def short(value: object) -> str:
    text = "(missing)" if value is None else str(value)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."


def segment_name(by: Sequence[str], segment: Segment) -> str:
    return ", ".join(f"{name} = {short(value)}" for name, value in zip(by, segment, strict=True))


def some(by: Sequence[str], segments: Collection[Segment]) -> str:
    names = sorted(segment_name(by, segment) for segment in segments)
    return "; ".join(names[:_LISTED]) + (f"; and {len(names) - _LISTED:,} more" if names[_LISTED:] else "")
