"""A frame's columns as text for people."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from datetime import time
from functools import cached_property

import polars as pl
from rich.cells import cell_len

from plmetrics.present import rounding
from plmetrics.present.escaping import MISSING, encodable, literal, plain

_P_VALUES = ("p_value", "p_adjusted")
_CUTS = ("threshold", "low", "high")
_IDENTIFIER = re.compile(r"(.*_)?(id|year)", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """Cells that are safe to print. Only `text` may be folded; `right` is the side they line up on."""

    name: str
    cells: list[str]
    text: bool
    right: bool

    @cached_property
    def cell_width(self) -> int:
        return max(map(cell_len, self.cells), default=0)

    @property
    def width(self) -> int:
        return max(self.cell_width, cell_len(self.name))


def columns(frame: pl.DataFrame, keys: int, encoding: str) -> list[Column]:
    """One for each column of `frame`, except that the ends of an interval join their estimate."""
    ends = _intervals(frame, keys)
    joined = {name for pair in ends.values() for name in pair}
    out = []
    for place, series in enumerate(frame):
        if series.name in joined:
            continue
        dtype = series.dtype
        if series.name in ends:
            cells = rounding.intervals(series.to_list(), *(frame[end].to_list() for end in ends[series.name]))
        else:
            cells = [MISSING if cell is None else cell for cell in _cells(series, place < keys, encoding)]
        text = not (dtype.is_numeric() or dtype.is_temporal())
        out.append(Column(literal(series.name, encoding), cells, text, dtype.is_numeric() and series.name not in ends))
    return out


def _intervals(frame: pl.DataFrame, keys: int) -> dict[str, tuple[str, str]]:
    floats = [name for name, dtype in list(frame.schema.items())[keys:] if dtype.is_float()]
    free = set(floats)
    found = {}
    for name in floats:
        for ends in [(f"{name}_low", f"{name}_high"), *([("low", "high")] if name == "delta" else [])]:
            if free.issuperset((name, *ends)):
                found[name] = ends
                free -= {name, *ends}
    return found


def _cells(series: pl.Series, key: bool, encoding: str) -> list[str] | list[str | None]:
    dtype = series.dtype
    if dtype.is_temporal():
        return [cell and encodable(cell.replace("µ", "u"), encoding) for cell in _times(series).to_list()]
    values = series.to_list()
    key = key or _IDENTIFIER.fullmatch(series.name) is not None
    if dtype.is_float():
        if key or series.name in _CUTS:
            return rounding.distinct(values)
        return rounding.p_values(values) if series.name in _P_VALUES else rounding.measures(values)
    if dtype.is_numeric():
        spec = ("" if key else ",") + ("f" if dtype.is_decimal() else "d")
        return [None if value is None else format(value, spec) for value in values]
    return [None if value is None else _text(value, encoding) for value in values]


def _text(value: object, encoding: str) -> str:
    if isinstance(value, bool | list | dict):
        return encodable(plain(json.dumps(value, ensure_ascii=False, default=str)), encoding)
    return repr(value) if isinstance(value, bytes) else literal(str(value), encoding)


def _times(series: pl.Series) -> pl.Series:
    dtype = series.dtype
    if dtype == pl.Duration:
        return series.dt.to_string("polars")
    if dtype == pl.Date:
        return series.dt.to_string()
    clock = "%H:%M:%S%.f" if ((series.dt.second() != 0) | (series.dt.nanosecond() != 0)).any() else "%H:%M"
    if not isinstance(dtype, pl.Datetime):
        return series.dt.to_string(clock)
    days = series.dt.to_string("%Y-%m-%d")
    # Where clocks go back, a midnight or an hour comes twice, and only the offset tells them apart.
    if (series.dt.time() == time()).all() and days.n_unique() == series.n_unique():
        return days
    return series.dt.to_string(f"%Y-%m-%d {clock}{'%:z' if dtype.time_zone else ''}")
