"""Results written for other programs: whole, at full precision, and with text kept as text."""

from __future__ import annotations

import io
import json
import math
import os
import stat
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, Literal

import polars as pl

from plmetrics.core import store
from plmetrics.core.errors import WrongValue, col
from plmetrics.core.labels import is_text
from plmetrics.core.saving import refuse_folder, replacing, require_writable
from plmetrics.core.urls import is_url, location
from plmetrics.files.finding import find, is_pattern
from plmetrics.files.objects import is_stored

SHEET_ROWS = 1_048_575
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767

_SHEET_DIGITS = 15
_BATCH_ROWS = 50_000
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def check_destination(path: str | os.PathLike[str], *, kind: str | None = None) -> None:
    """Raise `ValueError` if `write` could not write to `path`. With a `kind`, any suffix but a binary one will do."""
    target = Path(location(path)).expanduser()
    refuse_folder(path, "result.csv")
    chosen = _kind(target, kind)
    if chosen not in _WRITERS and kind != "markdown":
        suffixes = ", ".join(f".{name}" for name in _WRITERS)
        raise WrongValue(f"Cannot tell which format to write to {path}.", f"End its name with one of {suffixes}.")
    if (named := _kind(target, None)) in ("parquet", "arrow", "xlsx") and named != chosen:
        raise WrongValue(
            f"Cannot write {chosen} to {path}, whose name promises {named}.", f"End its name with .{chosen}."
        )
    if chosen == "xlsx" and find_spec("xlsxwriter") is None:
        raise WrongValue(f"Writing {path} needs xlsxwriter.", 'Run pip install ".[excel]" in the checkout.')
    if not _is_stream(target):
        require_writable(path)


def write(frame: pl.DataFrame, path: str | os.PathLike[str], *, kind: str | None = None) -> None:
    """Write `frame` in the format that `kind`, or else the suffix, names. A failure leaves an existing file as it was.

    CSV, TSV and JSON follow the rules of `dump`. A device or a pipe is written to directly.

    In xlsx, text is always text, and floats keep 16 digits. What a sheet cannot hold as a number or a date is
    written as text: infinities, NaN, integers and decimals of more than 15 digits, durations, times of day, and
    datetimes that have a zone, are finer than a millisecond or come before March 1900. A table or cell too large for
    a sheet raises `ValueError`.
    """
    check_destination(path, kind=kind)
    _save(path, partial(_WRITERS[_kind(Path(path), kind)], frame))


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    """Write `text` as UTF-8, with the same care as `write`."""
    _save(path, partial(dump_text, text))


def _save(path: str | os.PathLike[str], writer: Callable[[BinaryIO], None]) -> None:
    target = Path(location(path)).expanduser()
    if _is_stream(target):
        # Appending keeps what a shell's `>>` left behind /dev/stdout.
        with target.open("ab") as stream:
            writer(stream)
        return
    with replacing(path) as file:
        if not is_url(location(path)) and target.exists():
            Path(file.name).chmod(stat.S_IMODE(target.stat().st_mode))
        writer(file)


def dump(frame: pl.DataFrame, stream: BinaryIO, kind: Literal["csv", "json"]) -> None:
    """Write `frame` to `stream` as UTF-8. A closed pipe raises `BrokenPipeError`.

    Floats read back exactly, times and durations are ISO 8601, and bytes are hexadecimal.

    JSON is one array of objects. It has no infinity or NaN, so they become the strings "Infinity", "-Infinity"
    and "NaN"; null always means a missing value.

    In CSV, a missing value is an empty cell, and lists and structs are JSON text. Text and headers that begin with
    `=`, `+`, `-`, `@`, a tab or a carriage return get a leading apostrophe, so that a spreadsheet does not run them,
    unless the text is just a number.
    """
    _WRITERS[kind](frame, stream)
    stream.flush()


def dump_text(text: str, stream: BinaryIO) -> None:
    _send(stream, text.encode())
    stream.flush()


def _kind(target: Path, kind: str | None) -> str:
    return kind or target.suffix.lower().removeprefix(".")


def _is_stream(target: Path) -> bool:
    # These names lead to a regular file when the shell redirects to one.
    if str(target) in ("/dev/stdout", "/dev/stderr") or str(target.parent) in ("/dev/fd", "/proc/self/fd"):
        return True
    return target.exists() and not target.is_file()


def _send(stream: BinaryIO, data: bytes) -> None:
    """Polars' own writers hide a closed pipe in other errors, and an unbuffered stream may take only a part."""
    rest = memoryview(data)
    while rest:
        rest = rest[stream.write(rest) :]


def _numbered(frame: pl.DataFrame) -> pl.DataFrame:
    """Expressions would read a name such as `*` or `^a$` as a pattern."""
    return pl.DataFrame([series.alias(str(place)) for place, series in enumerate(frame)])


def _as_text(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_nested() or isinstance(dtype, pl.BaseExtension):
        return pl.when(value.is_not_null()).then(_as_json(value, dtype))
    if dtype.is_temporal():
        return value.dt.to_string("iso:strict" if dtype == pl.Datetime else "iso")
    if dtype == pl.Binary:
        return value.bin.encode("hex")
    # The shortest spelling of a Float32 is another number to a reader of doubles.
    return (value.cast(pl.Float64) if dtype.is_float() else value).cast(pl.String)


def _as_json(value: pl.Expr, dtype: Any) -> pl.Expr:
    """Polars' own JSON turns infinities and NaN into null."""
    text: pl.Expr
    if isinstance(dtype, pl.BaseExtension):
        text = _as_json(value.ext.storage(), dtype.ext_storage())
    elif isinstance(dtype, pl.Map):
        text = _as_json(value.map.entries(), pl.List(pl.Struct({"key": dtype.key, "value": dtype.value})))
    elif isinstance(dtype, pl.Struct):
        fields = value.struct.rename_fields([str(place) for place in range(len(dtype.fields))])
        members = {f.name: _as_json(fields.struct.field(str(i)), f.dtype) for i, f in enumerate(dtype.fields)}
        text = pl.when(value.is_not_null()).then(_object(members))
    elif isinstance(dtype, pl.List | pl.Array):
        items = (value.arr.to_list() if isinstance(dtype, pl.Array) else value).list
        text = pl.lit("[") + items.eval(_as_json(pl.element(), dtype.inner)).list.join(",") + pl.lit("]")
    elif dtype.is_float():
        text = _as_text(value, dtype).replace({"inf": '"Infinity"', "-inf": '"-Infinity"', "NaN": '"NaN"'})
    elif dtype.is_numeric() or dtype == pl.Boolean:
        text = _as_text(value, dtype)
    else:
        encoded = pl.struct(v=_as_text(value, dtype)).struct.json_encode()
        text = encoded.str.strip_prefix('{"v":').str.strip_suffix("}")
    return text.fill_null("null")


def _object(members: dict[str, pl.Expr]) -> pl.Expr:
    parts = [pl.lit("{")]
    for place, (name, value) in enumerate(members.items()):
        parts += [pl.lit(("," if place else "") + json.dumps(name, ensure_ascii=False) + ":"), value]
    return pl.concat_str(*parts, pl.lit("}"))


def _json(frame: pl.DataFrame, stream: BinaryIO, *, array: bool) -> None:
    row = _object({name: _as_json(pl.nth(i), dtype) for i, (name, dtype) in enumerate(frame.schema.items())})
    opening, between, closing = ("[\n", ",\n", "\n]\n") if array else ("", "\n", "\n")
    for place, batch in enumerate(_numbered(frame).iter_slices(_BATCH_ROWS)):
        _send(stream, ((between if place else opening) + between.join(batch.select(row).to_series())).encode())
    if frame.height or array:
        _send(stream, (closing if frame.height else "[]\n").encode())


def _defused(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).then(pl.lit("'") + text).otherwise(text)


def _delimited(frame: pl.DataFrame, stream: BinaryIO, *, separator: str) -> None:
    if not frame.width:
        return

    # Readers skip a blank line, which is what a lone missing value would be.
    missing = '""' if frame.width == 1 else ""

    def send(rows: pl.DataFrame) -> None:
        cells = []
        for name, dtype in rows.schema.items():
            text = _as_text(pl.col(name), dtype)
            cells.append((_defused(text) if is_text(dtype) else text).alias(name))
        _send(
            stream, rows.select(cells).write_csv(separator=separator, include_header=False, null_value=missing).encode()
        )

    send(pl.DataFrame({str(place): [name] for place, name in enumerate(frame.columns)}))
    for batch in _numbered(frame).iter_slices(_BATCH_ROWS):
        send(batch)


def _buffered(method: Callable[[pl.DataFrame, BinaryIO], object], frame: pl.DataFrame, stream: BinaryIO) -> None:
    buffer = io.BytesIO()
    method(frame, buffer)
    _send(stream, buffer.getvalue())


def _workbook(frame: pl.DataFrame, stream: BinaryIO) -> None:
    if frame.height > SHEET_ROWS or frame.width > SHEET_COLUMNS:
        raise WrongValue(
            f"The result has {frame.height:,} rows and {frame.width:,} columns, and an xlsx sheet holds at most "
            f"{SHEET_ROWS:,} and {SHEET_COLUMNS:,}.",
            "Write .csv or .parquet instead.",
        )
    book = import_module("xlsxwriter").Workbook(stream, {"in_memory": True, "use_zip64": True})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    day, moment = (book.add_format({"num_format": style}) for style in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))
    for column, series in enumerate(frame):
        sheet.set_column(column, column, min(max(len(series.name) + 2, 20 if series.dtype.is_temporal() else 12), 60))
        for row, value in enumerate([series.name, *_sheet_values(series.alias("value"))]):
            if isinstance(value, str):
                _write_text(sheet, row, column, value, series.name)
            elif isinstance(value, bool):
                sheet.write_boolean(row, column, value)
            elif isinstance(value, date):
                sheet.write_datetime(row, column, value, day if series.dtype == pl.Date else moment)
            elif value is not None:
                sheet.write_number(row, column, value)
    book.close()


def _write_text(sheet: Any, row: int, column: int, text: str, name: str) -> None:
    # Excel counts UTF-16 units.
    if len(text.encode("utf-16-le")) > 2 * CELL_CHARACTERS:
        raise WrongValue(
            f"Column {col(name[:60])} has text of more than {CELL_CHARACTERS:,} characters, which an xlsx cell cannot "
            "hold.",
            "Write .csv or .parquet instead.",
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # xlsxwriter would copy such a string into the file as its own XML.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _sheet_values(series: pl.Series) -> list[Any]:
    dtype = series.dtype
    if dtype == pl.Boolean or _fits_calendar(series):
        return series.to_list()
    texts = series.to_frame().select(_as_text(pl.col(series.name), dtype)).to_series().to_list()
    if not dtype.is_numeric():
        return texts
    return [value if value is None or _fits_number(value) else text for value, text in zip(series, texts, strict=True)]


def _fits_number(value: float | Decimal) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return abs(value) < 10**_SHEET_DIGITS and Decimal(f"{float(value):.{_SHEET_DIGITS}g}") == value


def _fits_calendar(series: pl.Series) -> bool:
    dtype = series.dtype
    if isinstance(dtype, pl.Datetime):
        if dtype.time_zone or (series.dt.nanosecond() % 1_000_000 != 0).any():
            return False
    elif dtype != pl.Date:
        return False
    return series.cast(pl.Date).is_between(date(1900, 3, 1), date.max).all()


_WRITERS: dict[str, Callable[[pl.DataFrame, BinaryIO], None]] = {
    "csv": partial(_delimited, separator=","),
    "tsv": partial(_delimited, separator="\t"),
    "json": partial(_json, array=True),
    "ndjson": partial(_json, array=False),
    "jsonl": partial(_json, array=False),
    "parquet": partial(_buffered, pl.DataFrame.write_parquet),
    "arrow": partial(_buffered, pl.DataFrame.write_ipc),
    "xlsx": partial(_buffered, _workbook),
}


def refuse_overwriting(path: str, inputs: Sequence[str]) -> None:
    """Keep a result from replacing a file that it was made from."""
    if is_url(path := location(path)):
        near = [one for one in inputs if is_stored(one) and store.split(one)[0] == store.split(path)[0]]
        is_input = bool(near) and "/".join(store.split(path)) in {found.path for found in find(near)}
    else:
        target = Path(path).expanduser()
        files = (file for one in inputs for file in _local(location(one)))
        is_input = target.is_file() and any(file.is_file() and file.samefile(target) for file in files)
    if is_input:
        raise WrongValue(f"{path} is also an input, which the result would replace.", "Write to another file.")


def _local(source: str) -> list[Path]:
    """The files of this machine that a path, folder or pattern stands for."""
    path = Path(source).expanduser()
    if path.is_dir() or (not path.exists() and is_pattern(source)):
        return [Path(found.path) for found in find([source])]
    return [path]
