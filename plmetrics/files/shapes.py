"""NDJSON lines that differ only in their values, cut up by Polars with one pattern.

Polars' own JSON reader respells numbers and overlooks repeated keys.
"""

from __future__ import annotations

import json
import re

import polars as pl

_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_VALUE = rf"{_STRING}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false|null|NaN|-?Infinity"
_TOKEN = re.compile(rf"(?P<colon>:\s*)(?:{_VALUE})|{_STRING}|.")
# Past these, the pattern is slower than parsing, or too big to compile.
_MOST_KEYS, _MOST_TOKENS = 100, 1000


def shaped_alike(lines: list[str], keys: list[str]) -> pl.DataFrame | None:
    """The lines as text columns, or None unless each is shaped like the first, a valid record with these keys."""
    tokens = list(_TOKEN.finditer(lines[0]))
    if not 0 < len(keys) <= _MOST_KEYS or len(tokens) > _MOST_TOKENS or any(token[0] == "[" for token in tokens):
        return None
    pattern = "".join(
        f"{pl.escape_regex(t['colon'])}({_VALUE})" if t["colon"] else pl.escape_regex(t[0]) for t in tokens
    )
    try:
        cells = pl.Series(lines).str.extract_groups(f"^{pattern}$").struct.unnest()
    except pl.exceptions.ComputeError:
        return None
    if cells.to_series().has_nulls():
        return None
    return pl.DataFrame([_unquoted(values).alias(key) for key, values in zip(keys, cells, strict=True)])


def _unquoted(values: pl.Series) -> pl.Series:
    text = values.replace("null", None).str.strip_chars('"')
    if len(escaped := values.str.contains("\\", literal=True).arg_true()):
        text = text.scatter(escaped, pl.Series(json.loads(f"[{','.join(values.gather(escaped))}]"), dtype=pl.String))
    return text
