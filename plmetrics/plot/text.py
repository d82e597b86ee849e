"""Users' text made safe for a chart."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from itertools import pairwise, starmap, zip_longest

from plmetrics.present.escaping import plain

MAX_LENGTH = 40
_MAX_PLACES = 4
JOINER = "\u2060"
"""Invisible. Altair writes a chart's JSON into a script element unescaped, so this breaks up what would end it."""

_MARKUP = re.compile(r"<(?=/script|!--)", re.IGNORECASE)
# Vega keeps groups in plain JavaScript objects, where these keys are taken.
_TAKEN = re.compile(
    r"__\w+__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf", re.ASCII
)


def safe(text: str) -> str:
    text = _MARKUP.sub(f"<{JOINER}", plain(text))
    return text + JOINER if _TAKEN.fullmatch(text) else text


def spelled(value: object) -> str:
    if value is None:
        return "(missing)"
    if isinstance(value, datetime):
        value = value.date() if value.time() == time() else str(value.replace(tzinfo=None)).removesuffix(":00")
    return plain(str(value)) or "(empty)"


def _cut(text: str, places: Sequence[int]) -> str:
    """Both ends of long text, and what stands at these places."""
    if len(text) <= MAX_LENGTH:
        return text
    size = max(4, MAX_LENGTH // (len(places) + 2) - 1)
    starts = [0, *(place - size // 3 for place in places), len(text) - size]
    kept = sorted({i for start in starts for i in range(max(start, 0), min(start + size, len(text)))})
    return "".join("…" * (i - before > 1) + text[i] for before, i in zip([0, *kept], kept, strict=False))


def _shared(one: str, other: str) -> int:
    return next(i for i, (a, b) in enumerate(zip_longest(one, other)) if a != b)


def shortened(texts: Iterable[str]) -> dict[str, str]:
    """A short form of each text. Those that would look alike also keep where they differ from the most similar."""
    places: dict[str, list[int]] = {text: [] for text in sorted(texts)}
    for _ in range(_MAX_PLACES):
        alike: dict[str, list[str]] = {}
        for text, own in places.items():
            alike.setdefault(_cut(text, own), []).append(text)
        for group in (group for group in alike.values() if len(group) > 1):
            shared = [0, *starmap(_shared, pairwise(group)), 0]
            for text, neighbours in zip(group, pairwise(shared), strict=True):
                places[text].append(max(neighbours))
    return {text: _cut(text, own) for text, own in places.items()}


def name(*values: object) -> str:
    return names([values])[0]


def names(rows: Iterable[Sequence[object]], *, cut: bool = True) -> list[str]:
    """A name for each row of keys. No two are alike, since a chart would merge them."""
    whole = [[spelled(value) for value in row] for row in rows]
    short = shortened(text for row in whole for text in row)
    found: dict[str, None] = {}
    for row in whole:
        text = first = safe(" · ".join(short[part] if cut else part for part in row))
        copy = 1
        while text in found:
            copy += 1
            text = f"{first} ({copy})"
        found[text] = None
    return list(found)
