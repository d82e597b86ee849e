"""A state as one Parquet file. docs/batch.md describes the format."""

from __future__ import annotations

import io
import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, get_args

import numpy as np
import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.terms import Adding
from plmetrics.states.contents import Contents, conformed
from plmetrics.states.parts import Part
from plmetrics.states.specification import Specification
from plmetrics.tables.catalogue import TABLES

KEY = "plmetrics.state"
VERSION = 2
_BLANK = "00000000"
_SMALL_BYTES = 1 << 18


class DamagedState(WrongValue):
    """Bytes that are not a whole state."""


def _marker(checksum: str) -> bytes:
    return f'"crc32": "{checksum}"'.encode()


def _checksum(content: memoryview, at: int) -> str:
    """Of the file with zeros in the checksum's own place. Parquet has none that Polars checks."""
    blank = _marker(_BLANK)
    return f"{zlib.crc32(content[at + len(blank) :], zlib.crc32(blank, zlib.crc32(content[:at]))):08x}"


@lru_cache(maxsize=1)
def _first_columns(*inputs: tuple[str, pl.DataType]) -> pl.DataFrame:
    return pl.DataFrame(schema={"part": pl.Int32, "inputs": pl.Struct(dict(inputs))})


def to_bytes(state: Contents) -> bytes:
    return each_to_bytes([state])[0]


def each_to_bytes(states: Sequence[Contents]) -> list[bytes]:
    """One query writes them all, since starting one costs as much as a small state does."""
    files = [io.BytesIO() for _ in states]
    pl.collect_all(list(map(_writing, states, files)))
    return list(map(_with_checksum, files))


def _writing(state: Contents, file: io.BytesIO) -> pl.LazyFrame:
    if not all(part.names for part in state.parts):
        # Naming a format 1 state's terms needs its metrics, and a user's own may not be defined here.
        with suppress(WrongValue):
            state = conformed(state)
    header = {
        # Terms that are still known by position alone must not pass for named ones.
        "version": VERSION if all(part.names for part in state.parts) else 1,
        "specification": json.loads(state.specification.to_json()),
        "parts": [
            {"of": part.need, "keys": part.keys, "terms": part.terms, "names": part.names, "columns": part.rows.columns}
            for part in state.parts
        ],
        "rows": state.rows,
        "missing": state.missing,
        "crc32": _BLANK,
    }
    frames = [_first_columns(*state.inputs.items())]
    for i, part in enumerate(state.parts):
        # Each expression would be a query, which costs more than writing a small state.
        frames.append(rows := part.rows.hstack([pl.Series("", np.full(part.rows.height, i, np.int32))]))
        rows.columns = [*(f"{i}.{name}" for name in part.rows.columns), "part"]
    table = pl.concat(frames, how="diagonal").lazy()
    return table.sink_parquet(file, metadata={KEY: json.dumps(header)}, compression="lz4", lazy=True)


def _with_checksum(file: io.BytesIO) -> bytes:
    content = bytearray(file.getbuffer())
    at = content.rindex(_marker(_BLANK))
    content[at : at + len(_marker(_BLANK))] = _marker(_checksum(memoryview(content), at))
    return bytes(content)


def from_bytes(content: bytes, name: str) -> Contents:
    damaged = DamagedState(
        f"{name} is damaged, or is not a state that plmetrics saved.", "Make it again from its rows."
    )
    try:
        header = json.loads(pl.read_parquet_metadata(io.BytesIO(content))[KEY])
        version = header["version"]
        newer = version > VERSION
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        ValueError,
        KeyError,
        TypeError,
        RecursionError,
    ):
        raise damaged from None
    if newer:
        raise WrongValue(
            f"{name} is a state of format version {version}, and this release reads up to {VERSION}.",
            "Upgrade plmetrics.",
        )
    at = content.rfind(_marker(str(header.get("crc32"))))
    if at < 0 or _checksum(memoryview(content), at) != header["crc32"]:
        raise damaged
    try:
        # Each part is null beside the others' rows, so only a small file is read whole.
        small = len(content) < _SMALL_BYTES
        return _contents(pl.read_parquet(content).lazy() if small else pl.scan_parquet(content), header)
    except (pl.exceptions.PolarsError, ValueError, KeyError, TypeError, AttributeError):
        raise damaged from None


def _contents(table: pl.LazyFrame, header: dict[str, Any]) -> Contents:
    specification = Specification(**header["specification"])
    ways = {how for part in header["parts"] for how in (part["terms"] or {}).values()}
    inputs = table.collect_schema()["inputs"]
    if not TABLES[specification.table].merges or not ways <= set(get_args(Adding)) or not isinstance(inputs, pl.Struct):
        raise ValueError
    parts = []
    for i, part in enumerate(header["parts"]):
        rows = table.filter(pl.col("part") == i).select(pl.col(f"{i}.{name}").alias(name) for name in part["columns"])
        names = {column: tuple(own) for column, own in part["names"].items()} if header["version"] > 1 else None
        parts.append(
            Part(rows.collect(engine="in-memory"), tuple(part["keys"]), part["terms"], part.get("of", ""), names)
        )
    return Contents(specification, pl.Schema(inputs.to_schema()), parts, int(header["rows"]), int(header["missing"]))
