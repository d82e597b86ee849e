"""Parquet and Arrow IPC, and URLs, which are left to Polars."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from plmetrics.core.errors import col, opt
from plmetrics.core.labels import is_text
from plmetrics.files import scratch
from plmetrics.files.formats import head, named_format
from plmetrics.files.options import ReadOptions
from plmetrics.files.parts import PATH, Part, column, sampled
from plmetrics.files.problems import FileError, damaged, gist

READ_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_TITLES = {"parquet": "Parquet", "ipc": "Arrow IPC"}


class Stored(NamedTuple):
    path: str
    name: str
    form: str
    schema: tuple[tuple[str, pl.DataType], ...]


def _scan(paths: list[str], form: str, *, with_paths: bool = False) -> pl.LazyFrame:
    scan = pl.scan_parquet if form == "parquet" else pl.scan_ipc
    return scan(paths, glob=False, hive_partitioning=False, include_file_paths=PATH if with_paths else None)


def inspect(path: Path, name: str, form: str) -> Stored:
    try:
        if form == "ipc" and head(path, 4) == b"\xff\xff\xff\xff":
            stream, path = path, scratch.new_file()
            with stream.open("rb") as file:
                pl.read_ipc_stream(file).write_ipc(path)
        where = str(path.absolute())
        return Stored(where, name, form, tuple(_scan([where], form).collect_schema().items()))
    except READ_FAILURES as error:
        raise damaged(name, _TITLES[form], error) from None


def read_stored(files: Sequence[Stored], options: ReadOptions, *, with_paths: bool) -> Part:
    """One scan of files that share a schema."""
    form = files[0].form

    def place(row: int) -> str:
        for file in files:
            if row < (height := _scan([file.path], form).select(pl.len()).collect().item()):
                break
            row -= height
        return f"{file.name}, row {row + 1}"

    def diagnose() -> None:
        for file in files:
            try:
                for _ in _scan([file.path], form).collect_batches(engine="streaming"):
                    pass
            except READ_FAILURES as error:
                raise damaged(file.name, _TITLES[form], error) from None

    paths = [file.path for file in files]
    frame = _scan(paths, form, with_paths=with_paths)
    try:
        frame, seen = typed(frame, files[0].name, options)
    except READ_FAILURES:
        diagnose()
        raise
    return Part(files[0].name, frame, seen, place, diagnose=diagnose, paths=paths)


def typed(frame: pl.LazyFrame, file: str, options: ReadOptions) -> tuple[pl.LazyFrame, dict[str, list[str]]]:
    """Stored types stand, except where the options ask for another. Those columns go on as text."""
    loose = []
    for name, dtype in frame.collect_schema().items():
        wanted = options.wanted(name)
        worded = is_text(dtype)
        if wanted == "text" and not worded and not dtype.is_nested():
            frame = frame.with_columns(column(name).cast(pl.String))
        elif wanted in ("numbers", "times") and worded:
            frame = frame.with_columns(column(name).cast(pl.String))
            loose.append(name)
        elif wanted == "numbers" and dtype.is_temporal():
            raise FileError(f"{file}: column {col(name)} holds times, not numbers.", "Choose another column.")
    return frame, sampled(frame, loose)


def read_url(url: str, options: ReadOptions) -> Part:
    name = scratch.title(url)
    form = options.input_format or named_format(name) or "parquet"
    if form in ("json", "xlsx"):
        raise FileError(f"{name}: {form} is not read from a URL.", "Download the file first.")
    try:
        if form in ("csv", "tsv"):
            separator = options.separator or ("\t" if form == "tsv" else ",")
            skip = (options.header_line or 1) - 1
            frame = pl.scan_csv(url, separator=separator, skip_lines=skip, infer_schema=False)
            seen, decimal = sampled(frame, frame.collect_schema().names()), "." if separator == "," else None
        else:
            scan = pl.scan_parquet if form == "parquet" else pl.scan_ipc
            frame = pl.scan_ndjson(url, infer_schema_length=None) if form == "ndjson" else scan(url)
            (frame, seen), decimal = typed(frame, name, options), "."
    except READ_FAILURES as error:
        cause = gist(OSError(str(error).replace(url, name)))
        raise FileError(
            f"{name} cannot be read ({cause}).", f"Check the address, access and {opt('input_format')}."
        ) from None
    return Part(name, frame, seen, lambda row: f"{name}, row {row + 1}", decimal)
