"""Parquet and Arrow IPC, and URLs, which are left to Polars."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from plmetrics.core.errors import col, opt
from plmetrics.core.instants import NANOSECOND_YEARS, shown_in, with_periods
from plmetrics.core.labels import is_text
from plmetrics.core.urls import STORES, scheme, without_secrets
from plmetrics.files import scratch
from plmetrics.files.formats import head, named_format
from plmetrics.files.lakes.versions import Fixed, explained
from plmetrics.files.options import ReadOptions
from plmetrics.files.parts import PATH, Part, column, sampled
from plmetrics.files.problems import FileError, damaged, gist

READ_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
FRAME = "the frame"
_TITLES = {"parquet": "Parquet", "ipc": "Arrow IPC"}


class Stored(NamedTuple):
    path: str
    name: str
    form: str
    schema: tuple[tuple[str, pl.DataType], ...]


def _scan(files: Sequence[Stored], *, with_paths: bool = False) -> pl.LazyFrame:
    """Stating the schema is what lets INT96 times be read as microseconds."""
    first = files[0]
    scan = partial(pl.scan_parquet, schema=dict(first.schema) or None) if first.form == "parquet" else pl.scan_ipc
    # Given a path, Polars maps an Arrow file into memory, and dies of SIGBUS if it is cut.
    paths = [
        Path(file.path).as_uri() if file.form == "ipc" and file.path.isprintable() else file.path for file in files
    ]
    return scan(paths, glob=False, hive_partitioning=False, include_file_paths=PATH if with_paths else None)


def inspect(path: Path, name: str, form: str, options: ReadOptions) -> Stored:
    """A stream, or a file with a column that Polars cannot take, is read through a copy."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from plmetrics.core.arrow import mended, needs_mending

    title, int96 = _TITLES[form], []
    try:
        with pa.OSFile(os.fsencode(path)) as source:
            streamed = form == "ipc" and head(path, 4) == b"\xff\xff\xff\xff"
            try:
                if form == "parquet":
                    file = pq.ParquetFile(source, coerce_int96_timestamp_unit="us")
                    schema, batches = file.schema_arrow, file.iter_batches
                    int96 = [column.path for column in file.schema if column.physical_type == "INT96"]
                else:
                    file = pa.ipc.open_stream(source) if streamed else pa.ipc.open_file(source)
                    schema, batches = file.schema, lambda: file.read_all().to_batches()
            except (pa.ArrowException, OSError):
                schema = pa.schema([])  # Polars reads some types that pyarrow does not, and names any damage.
            if needs_mending(schema):
                mend = partial(mended, in_utc=options.time_zone is not None)
                path, form, int96 = scratch.new_file(), "parquet", []
                with pq.ParquetWriter(path, mend(pa.Table.from_batches([], schema)).schema) as copy:
                    for batch in batches():
                        copy.write_table(mend(pa.table(batch)))
            elif streamed:
                with path.open("rb") as stream:
                    pl.read_ipc_stream(stream).write_ipc(path := scratch.new_file())
        found = Stored(str(path.resolve()), name, form, ())
        types = _scan([found]).collect_schema()
        # Polars reads INT96 as nanoseconds, in which Spark's 9999-12-31 does not fit.
        if wide := {one: pl.Datetime("us") for one in int96 if types.get(one) == pl.Datetime("ns", None)}:
            wider = found._replace(schema=tuple((types | wide).items()))
            far = [~column(one).dt.year().is_between(NANOSECOND_YEARS[0], NANOSECOND_YEARS[-1]) for one in wide]
            if _scan([wider]).select(pl.any_horizontal(far).any()).collect().item():
                return wider
        return found._replace(schema=tuple(types.items()))
    except (*READ_FAILURES, pa.ArrowException) as error:
        raise damaged(name, title, error) from None


def read_stored(files: Sequence[Stored], options: ReadOptions, *, with_paths: bool) -> Part:
    """One scan of files that share a schema."""
    form = files[0].form

    def place(row: int) -> str:
        for file in files:
            if row < (height := _scan([file]).select(pl.len()).collect().item()):
                break
            row -= height
        return f"{file.name}, row {row + 1}"

    def diagnose() -> None:
        for file in files:
            try:
                for _ in _scan([file]).collect_batches(engine="streaming"):
                    pass
            except READ_FAILURES as error:
                raise damaged(file.name, _TITLES[form], error) from None

    frame = _scan(files, with_paths=with_paths)
    try:
        frame, seen = typed(frame, files[0].name, options)
    except READ_FAILURES:
        diagnose()
        raise
    return Part(files[0].name, frame, seen, place, diagnose=diagnose, paths=[file.path for file in files])


def typed(frame: pl.LazyFrame, file: str, options: ReadOptions) -> tuple[pl.LazyFrame, dict[str, list[str]]]:
    """Stored types stand, except where the options ask for another. Those columns go on as text."""
    loose, frame = [], with_periods(frame)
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
        elif options.time_zone and getattr(dtype, "time_zone", None):
            frame = frame.with_columns(shown_in(column(name), options.time_zone))
    return frame, sampled(frame, loose)


def read_frame(frame: pl.LazyFrame, options: ReadOptions) -> Part:
    """Rows in memory, read as the same rows in a Parquet file would be."""
    return Part(FRAME, *typed(frame, FRAME, options), lambda row: f"{FRAME}, row {row + 1}")


def read_fixed(rows: Fixed, name: str, options: ReadOptions) -> Part:
    """A version of a Delta or Iceberg table, or one of its data files."""

    def diagnose() -> None:
        with explained(name):
            for _ in stored.collect_batches(engine="streaming"):
                pass

    with explained(name):
        frame, seen = typed(stored := rows.scan(), name, options)
    return Part(name, frame, seen, lambda row: f"{name}, row {row + 1}", diagnose=diagnose, paths=[name])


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
        cause = gist(OSError(without_secrets(str(error).replace(url, name))))
        cure = f"Check the address, access and {opt('input_format')}."
        if scheme(url) in STORES:
            cure += ' For a folder, run pip install ".[cloud]" in the checkout.'
        raise FileError(f"{name} cannot be read ({cause}).", cure) from None
    return Part(name, frame, seen, lambda row: f"{name}, row {row + 1}", decimal)
