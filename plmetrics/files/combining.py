"""The parts as one lazy frame, with each column read as the files have agreed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import polars as pl

from plmetrics.core.errors import col
from plmetrics.files.agreeing import Reading
from plmetrics.files.column_types import ColumnType, Number, Refused, Text, present
from plmetrics.files.options import ReadOptions
from plmetrics.files.parts import PATH, Part, column, named_twice
from plmetrics.files.problems import ClashError, FileError, shown


class Checks:
    """Python inside a plan. Polars hands on only the text of its error, so the error itself is kept in `raised`."""

    def __init__(self) -> None:
        self.raised: list[FileError] = []

    def mapped(self, source: pl.Expr, convert: Callable[[pl.Series], pl.Series], dtype: pl.DataType) -> pl.Expr:
        def run(values: pl.Series) -> pl.Series:
            try:
                return convert(values)
            except FileError as error:
                self.raised[:] = [error]
                raise

        return source.map_batches(run, dtype, is_elementwise=True)

    def failing(self, source: pl.Expr, dtype: pl.DataType, error: FileError) -> pl.Expr:
        """A column that raises when it is read, so that a query which leaves it alone still runs."""

        def fail(values: pl.Series) -> pl.Series:
            if len(values):
                raise type(error)(error.cause, error.cure)
            return pl.Series(dtype=dtype)

        return self.mapped(source, fail, dtype)


def combine(
    parts: Sequence[Part],
    readings: Sequence[Mapping[str, Reading]],
    options: ReadOptions,
    checks: Checks,
    settled: bool,
) -> pl.LazyFrame:
    """Until the types are `settled`, each is checked as the rows stream by."""
    frames = [_converted(part, own, options, checks, settled) for part, own in zip(parts, readings, strict=True)]
    if len(frames) == 1:
        return frames[0]
    first: dict[str, tuple[str, pl.DataType]] = {}
    for part, frame in zip(parts, frames, strict=True):
        for name, dtype in frame.collect_schema().items():
            first.setdefault(name, (part.name, dtype))

    def whole(part: Part, frame: pl.LazyFrame) -> pl.LazyFrame:
        lacking = {}
        for name in first.keys() - frame.collect_schema().keys():
            cause = f"{part.name} has no column {col(name)}, which {first[name][0]} has."
            error = FileError(cause, "Add the column, or leave that file out.")
            lacking[name] = checks.failing(pl.first(), first[name][1], error).alias(name)
        return frame.select(lacking[name] if name in lacking else column(name) for name in first)

    return pl.concat(map(whole, parts, frames))


def _converted(
    part: Part, readings: Mapping[str, Reading], options: ReadOptions, checks: Checks, settled: bool
) -> pl.LazyFrame:
    columns, native = {}, {}
    for name in [*part.schema, *part.folders]:
        _, parsed, own, dtype, clash = readings[name]
        clash = named_twice(name, part.repeated[name]) if name in part.repeated else clash
        if parsed is None and own == dtype and not clash:
            continue
        where = f"{part.name}, column {col(name)}"
        if clash or isinstance(parsed, Refused):
            # Before the types are settled the message is never shown, so the line is not looked for.
            error = clash or (
                refusal(part, name, parsed) if settled and isinstance(parsed, Refused) else FileError(where)
            )
            columns[name] = checks.failing(pl.first() if name in part.folders else column(name), dtype, error)
            continue
        cell = column(name)
        if parsed is not None and name in part.folders:
            text = pl.Series(part.folders[name], dtype=pl.String)
            values = text if isinstance(parsed, Text) else parsed.read(text)[0]
            cell = (
                pl.col(PATH).replace_strict(part.paths, values, return_dtype=own)
                if text[1:].len()
                else pl.lit(values[0], own)
            )
        elif isinstance(parsed, Text):
            if not settled and not options.wanted(name) and set(present(part.seen[name])) <= {Text.DOUBTFUL}:
                cell = checks.mapped(cell, functools.partial(_parse, parsed, where), own)
            cell = cell.str.strip_chars().replace("", None) if part.padded else cell
        elif parsed is not None and part.is_proven(name, parsed):
            native[name] = own
        elif not settled and part.parsing and _is_plain_float(parsed, part.seen[name]):
            native[name], cell = own, cell.fill_nan(None)
        elif parsed is not None:
            cell = checks.mapped(cell, functools.partial(_parse, parsed, where), own)
        if dtype.is_float() and (own.is_integer() or getattr(own, "scale", None) == 0):
            cell = checks.mapped(cell, functools.partial(_exactly, where), dtype)
        columns[name] = cell if own == dtype else cell.cast(dtype)
    frame = part.parsing(native) if part.parsing and native else part.frame
    frame = frame.with_columns(expr.alias(name) for name, expr in columns.items()) if columns else frame
    frame = frame.drop(PATH, strict=False) if part.paths[1:] else frame
    renamed = {name: one.name for name, one in readings.items() if name != one.name}
    return frame.rename(renamed) if renamed else frame


def refusal(part: Part, name: str, refused: Refused) -> FileError:
    return FileError(*refused.worded(part.place_of(name, refused.value), name))


def _is_plain_float(parsed: ColumnType | None, seen: list[str]) -> bool:
    plain = isinstance(parsed, Number) and parsed.mark == "." and not (parsed.whole or parsed.keyed)
    return plain and not pl.Series(seen, dtype=pl.String).cast(pl.Float64, strict=False).has_nulls()


def _parse(parsed: ColumnType, where: str, text: pl.Series) -> pl.Series:
    values, left = parsed.read(text)
    if len(left):
        raise FileError(
            f"{where}: {shown(left[0])} is not like the other values.", "If the file changed, open it again."
        )
    return values


def _exactly(where: str, integers: pl.Series) -> pl.Series:
    floats = integers.cast(pl.Float64)
    if floats.cast(integers.dtype, strict=False).ne_missing(integers).any():
        raise ClashError(
            f"{where}: its integers would lose digits beside the floats of other files.",
            "Write it as integers in every file.",
        )
    return floats
