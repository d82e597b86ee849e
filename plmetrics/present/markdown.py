"""GitHub's Markdown, in which users' text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

import polars as pl

from plmetrics.present.cells import columns
from plmetrics.present.escaping import plain

_WORD = re.compile(r"([\w@#:/.+%=?~-]+)")
# Sites find mentions, references, addresses and emoji in the rendered text, so only a code span stops them.
_LIVE = re.compile(r"@|#\w|//|\.[^\W\d_]{2}|www\.|gh-\d|:[a-z+-]", re.IGNORECASE)
# An underscore within a word is no mark.
_MARK = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_OPENING = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[#+=/-]))")


def escaped(text: str, limit: int | None = None) -> str:
    r"""`text` on one line, to be shown as it is. Beyond `limit` characters, its middle is left out.

    >>> print(escaped("*a* | @team"))
    \*a\* \| `@team`
    """
    written = "".join(
        f"`{part}`" if _LIVE.search(part) else _MARK.sub(r"\\\g<0>", html.escape(part, quote=False))
        for part in _parts(plain(text))
    )
    if limit is None or len(written) <= limit:
        return written
    kept = len(text) * limit // len(written) * 9 // 20
    return escaped(f"{text[:kept]}…{text[len(text) - kept :]}", limit)


def _parts(text: str) -> list[str]:
    """Words, without the full stop or colon that ends them, and what lies between."""
    return [part for run in _WORD.split(text) for word in [run.rstrip(".:?")] for part in (word, run[len(word) :])]


def line(text: str, limit: int | None = None) -> str:
    """The same for the start of a line, where more characters are marks."""
    return _OPENING.sub(r"\1\\", escaped(text, limit).strip())


def table(frame: pl.DataFrame, keys: int = 0, limit: int | None = None) -> str:
    """Every row, rounded as for a terminal. The first `keys` columns identify a row, and `limit` bounds each cell."""
    shown = columns(frame, keys, "utf-8")
    if not shown:
        return ""
    head, *body = zip(*([escaped(cell, limit) for cell in (one.name, *one.cells)] for one in shown), strict=True)
    rows: list[Sequence[str]] = [head, ["--:" if one.right else "---" for one in shown], *body]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
