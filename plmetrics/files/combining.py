"""The parts as one lazy frame, with their text converted."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import polars as pl

from plmetrics.core.errors import Message, col, opt
from plmetrics.files.judging import is_provisional, place_of
from plmetrics.files.kinds import Kind, Number, Refused, Text
from plmetrics.files.options import ReadOptions
from plmetrics.files.parts import Part, column
from plmetrics.files.problems import FileError, shown


def refusal(parts: Sequence[Part], name: str, kind: Refused) -> FileError:
    place = place_of(parts, name, kind.value)
    return FileError(f"{place}, column {col(name)}: {shown(kind.value)} {kind.problem}", kind.cure)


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
                raise FileError(error.cause, error.cure)
            return pl.Series(dtype=dtype)

        return self.mapped(source, fail, dtype)


def _convert(kind: Kind, where: str, text: pl.Series) -> pl.Series:
    values, left = kind.read(text)
    if len(left):
        raise FileError(
            f"{where}: {shown(left[0])} is not like the other values.", "If the file changed, open it again."
        )
    return text if isinstance(kind, Text) else values


def _converted(
    part: Part,
    own: dict[str, Kind],
    options: ReadOptions,
    explain: Callable[[str, Refused], FileError],
    checks: Checks,
    *,
    settled: bool,
) -> pl.LazyFrame:
    columns, floats = {}, []
    for name, kind in own.items():
        cell = column(name)
        convert = functools.partial(_convert, kind, f"{part.name}, column {col(name)}")
        if isinstance(kind, Refused):
            columns[name] = checks.failing(cell, kind.dtype, explain(name, kind))
        elif isinstance(kind, Text):
            if not settled and is_provisional(part, name, options):
                cell = checks.mapped(cell, convert, pl.String())
            columns[name] = cell.str.strip_chars().replace("", None) if part.padded else cell
        elif not settled and part.with_floats and _is_plain_float(kind, part.seen[name]):
            floats.append(name)
            columns[name] = cell.fill_nan(None)
        else:
            columns[name] = checks.mapped(cell, convert, kind.dtype)
    frame = part.with_floats(floats) if part.with_floats and floats else part.frame
    return frame.with_columns(expr.alias(name) for name, expr in columns.items())


def _is_plain_float(kind: Kind, seen: list[str]) -> bool:
    plain = isinstance(kind, Number) and kind.mark == "." and not kind.whole
    return plain and not pl.Series(seen, dtype=pl.String).cast(pl.Float64, strict=False).has_nulls()


def combine(
    parts: Sequence[Part],
    judged: Sequence[dict[str, Kind]],
    options: ReadOptions,
    notes: list[str],
    checks: Checks,
    *,
    settled: bool,
) -> pl.LazyFrame:
    @functools.cache
    def explain(name: str, kind: Refused) -> FileError:
        # Before the kinds are settled the message is never shown, so the line is not looked for.
        return refusal(parts, name, kind) if settled else FileError(name)

    frames = [
        _converted(p, own, options, explain, checks, settled=settled) for p, own in zip(parts, judged, strict=True)
    ]
    if len(frames) == 1:
        return frames[0]
    schemas = [frame.collect_schema() for frame in frames]
    columns: list[list[pl.Expr]] = [[] for _ in frames]
    for name in dict.fromkeys(name for schema in schemas for name in schema):
        holders: dict[pl.DataType, str] = {}
        for part, schema in zip(parts, schemas, strict=True):
            if name in schema:
                holders.setdefault(schema[name], part.name)
        dtypes = [dtype for dtype in holders if dtype != pl.Null] or [pl.Null()]
        common = _common(dtypes, options)
        if common == pl.Float64 and pl.Float32() in holders:
            notes.append(
                Message(
                    f"Column {col(name)} is Float32 in {holders[pl.Float32()]} and was widened to Float64. "
                    "Scores that were equal in the two widths may no longer tie."
                )
            )
        for part, schema, own in zip(parts, schemas, columns, strict=True):
            if name not in schema:
                error = FileError(
                    f"{part.name} has no column {col(name)}, which {holders[next(iter(holders))]} has.",
                    "Add the column, or leave that file out.",
                )
                value = checks.failing(pl.first(), common or dtypes[0], error)
            elif common is None:
                found = " but ".join(f"{dtype} in {holders[dtype]}" for dtype in dtypes[:3])
                error = FileError(f"Column {col(name)} is {found}.", f"Write it one way, or pass {opt('text', name)}.")
                value = checks.failing(column(name), dtypes[0], error)
            else:
                value = _widened(name, schema[name], common, part.name, checks)
            own.append(value.alias(name))
    return pl.concat([frame.select(own) for frame, own in zip(frames, columns, strict=True)])


def _widened(name: str, dtype: pl.DataType, common: pl.DataType, file: str, checks: Checks) -> pl.Expr:
    if not (dtype.is_integer() and common.is_float()):
        return column(name).cast(common)

    def exactly(values: pl.Series) -> pl.Series:
        floats = values.cast(common)
        if floats.cast(dtype, strict=False).ne_missing(values).any():
            raise FileError(
                f"{file}, column {col(name)}: its integers would lose digits beside the floats of other files.",
                "Write it as integers in every file.",
            )
        return floats

    return checks.mapped(column(name), exactly, common)


def _common(dtypes: Sequence[pl.DataType], options: ReadOptions) -> pl.DataType | None:
    """The type that holds all of these without a change of meaning."""
    if len(dtypes) == 1:
        return dtypes[0]
    if all(isinstance(dtype, pl.String | pl.Categorical | pl.Enum) for dtype in dtypes):
        return pl.String()
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in dtypes):
        if any(dtype.is_float() or dtype.is_decimal() for dtype in dtypes):
            return pl.Float64()
        return pl.concat([pl.DataFrame(schema={"x": dtype}) for dtype in dtypes], how="vertical_relaxed")["x"].dtype
    if all(isinstance(dtype, pl.Date | pl.Datetime) for dtype in dtypes):
        zones = {getattr(dtype, "time_zone", None) for dtype in dtypes}
        if len(zones) == 1:
            return pl.Datetime("us", zones.pop())
        return None if None in zones else pl.Datetime("us", options.time_zone or "UTC")
    return None
