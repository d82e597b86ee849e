"""Users' text made safe for a terminal."""

from __future__ import annotations

import unicodedata

MISSING = "-"


def plain(text: str) -> str:
    r"""`text` on one line, with control codes, bidi overrides and other unprintable characters spelled out.

    >>> print(plain("a\x1b[31m\n"))
    a\x1b[31m\n
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def literal(text: str, encoding: str) -> str:
    """`text` as it is, or quoted and escaped where it could pass for another value or `encoding` cannot carry it."""
    if not unicodedata.is_normalized("NFC", text):
        encoding = "ascii"  # It would look the same as its composed form.
    if text not in ("", MISSING) and text[0] != '"' and text == text.strip() == encodable(plain(text), encoding):
        return text
    return '"' + encodable(plain(text.replace("\\", "\\\\").replace('"', '\\"')), encoding) + '"'


def encodable(text: str, encoding: str) -> str:
    """`text` with escapes for the characters that `encoding` lacks."""
    return text.encode(encoding, "backslashreplace").decode(encoding)
