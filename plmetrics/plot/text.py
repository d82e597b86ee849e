"""Users' text made safe for a chart."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, time

from plmetrics.present.escaping import plain

MAX_LENGTH = 40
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
    """A key's value. Long text keeps both its ends, as names often differ only in the last part."""
    if value is None:
        return "(missing)"
    if isinstance(value, datetime):
        value = value.date() if value.time() == time() else str(value.replace(tzinfo=None)).removesuffix(":00")
    text = plain(str(value)) or "(empty)"
    half = MAX_LENGTH // 2
    return text if len(text) <= MAX_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def name(*values: object) -> str:
    return safe(" · ".join(map(spelled, values)))


def names(rows: Iterable[Sequence[object]]) -> list[str]:
    """A name for each row of keys. No two are alike, since a chart would merge them."""
    found: dict[str, None] = {}
    for row in rows:
        text = first = name(*row)
        copy = 1
        while text in found:
            copy += 1
            text = f"{first} ({copy})"
        found[text] = None
    return list(found)
