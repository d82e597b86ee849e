"""Numbers as programs write them, which Polars' CSV reader parses to the values that `column_types` would give.

One pattern then proves the shape of a file's lines and the types of these columns, in a single pass.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

# The pattern's states must fit the cache of Polars' regex engine, beyond which it is far slower.
_WIDEST = 200


class Spelling(NamedTuple):
    pattern: str
    dtype: pl.DataType


BIT = Spelling("[01]", pl.Int64())
_INTEGER = Spelling("0|-?[1-9][0-9]{0,17}", pl.Int64())
_DECIMAL = Spelling(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?", pl.Float64())


class PlainRows(NamedTuple):
    """`pattern` matches lines that are all rows, with the `numbers` spelled so."""

    pattern: str
    numbers: dict[str, Spelling]


def plain_rows(names: Sequence[str], top: Sequence[Sequence[str]], separator: str) -> PlainRows | None:
    """What the top rows promise of the rest, if a number in each tells it from a blank line, a comment or a header."""
    if len(names) > _WIDEST or separator not in ",;|\t" or any(len(cells) != len(names) for cells in top):
        return None
    if any(re.fullmatch(_DECIMAL.pattern, name) for name in names):
        return None
    mark, numbers, patterns, anchored = f"\\x{ord(separator):02x}", {}, [], False
    for at, name in enumerate(names):
        cells = {row[at] for row in top}
        filled = cells - {""}
        fits = (
            one for one in (BIT, _INTEGER, _DECIMAL) if filled and all(map(re.compile(one.pattern).fullmatch, filled))
        )
        if spelling := next(fits, None):
            anchor = not anchored and cells == filled
            patterns.append(f"(?:{spelling.pattern})" + "?" * (not anchor))
            numbers[name], anchored = spelling, anchored or anchor
        else:
            patterns.append(rf'(?:[^"\r\n{mark}]*|"(?:[^"\r\n]|"")*")')
    return PlainRows(rf"\A(?:{mark.join(patterns)}(?:\r?\n|\z))*\z", numbers) if anchored else None
