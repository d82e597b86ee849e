"""JSON and NDJSON."""

from __future__ import annotations

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from plmetrics.files import limits, scratch
from plmetrics.files.formats import as_utf8
from plmetrics.files.options import ReadOptions
from plmetrics.files.parts import Part, sampled
from plmetrics.files.problems import FileError, empty, long_line

T = TypeVar("T")
_BATCH = 50_000
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_VALUE = rf"{_STRING}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false|null|NaN|-?Infinity"
_TOKEN = re.compile(rf"(?P<colon>:\s*)(?:{_VALUE})|{_STRING}|.")
# Past these, the pattern is slower than parsing, or too big to compile.
_MOST_KEYS, _MOST_TOKENS = 100, 1000


def read_records(path: Path, name: str, form: str, options: ReadOptions, notes: list[str]) -> Part:
    """Values go on as the text they were written in, so that no digit is lost and mixed columns are seen."""
    path, twice = as_utf8(path, name, options.encoding, notes), dict[str, str]()
    if lined := form == "ndjson" or _is_lined(path):
        tables = (_lined_table(batch, name, twice) for batch in _batched(_lines(path, name)))
    elif path.stat().st_size > limits.JSON:
        raise FileError(f"{name} is over the limit of {limits.JSON // limits.MB} MB for JSON.", "Save it as NDJSON.")
    else:
        rows = _rows(_parse(path.read_text("utf-8-sig"), name, 1), name)
        records = (_record(row, f"{name}, record {at}", twice) for at, row in enumerate(rows, 1))
        tables = (_table(batch, name) for batch in _batched(records))
    batches = []
    try:
        for table in tables:
            table.write_ipc(copy := scratch.new_file())
            batches.append(pl.scan_ipc(copy, glob=False))
    except UnicodeError:
        raise FileError(f"{name} has a \\u escape that is half a character.", "Correct it.") from None
    if not batches:
        raise empty(name)
    frame = pl.concat(batches, how="diagonal")

    def place(row: int) -> str:
        if lined:
            return f"{name}, line {next(itertools.islice(_lines(path, name), row, None))[0]}"
        return f"{name}, record {row + 1}"

    return Part(name, frame, sampled(frame, frame.collect_schema().names()), place, repeated=twice)


def _batched(items: Iterator[T]) -> Iterator[list[T]]:
    while batch := list(itertools.islice(items, _BATCH)):
        yield batch


def _table(records: list[dict[str, str | None]], name: str) -> pl.DataFrame:
    keys = dict.fromkeys(itertools.chain.from_iterable(records))
    if not keys:
        raise FileError(f"{name} has records without any field.", "Check the job that wrote it.")
    return pl.DataFrame([pl.Series(key, [row.get(key) for row in records], pl.String) for key in keys])


def _lined_table(lines: list[tuple[int, str]], name: str, twice: dict[str, str]) -> pl.DataFrame:
    records = (_record(_parse(text, name, line), f"{name}, line {line}", twice) for line, text in lines)
    first = next(records)
    table = None if twice else _shaped_alike([text for _, text in lines], list(first))
    return _table([first, *records], name) if table is None else table


def _is_lined(path: Path) -> bool:
    """Whether the first line is a whole object and another follows."""
    with path.open(encoding="utf-8-sig") as file:
        lines = filter(None, (line.strip() for line in iter(lambda: file.readline(limits.LINE), "")))
        first, second = next(lines, ""), next(lines, "")
    return first.startswith("{") and first.endswith("}") and second.startswith("{")


def _lines(path: Path, name: str) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig") as file:
        for line, text in enumerate(iter(lambda: file.readline(limits.LINE), ""), 1):
            if len(text) >= limits.LINE:
                raise long_line(name)
            if text.strip():
                yield line, text.rstrip().removeprefix("\ufeff")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key that comes twice has `...` for its value."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields |= {key: ... for key, count in Counter(key for key, _ in pairs).items() if count > 1}
    return fields


class _Digits(str):
    """A number as it was written."""


_DECODER = json.JSONDecoder(parse_int=_Digits, parse_float=_Digits, parse_constant=_Digits, object_pairs_hook=_object)


def _too_deep(where: str) -> FileError:
    return FileError(f"{where} is nested over the limit of {limits.JSON_DEPTH} levels.", "Flatten the records.")


def _parse(text: str, name: str, line: int) -> Any:
    if not text.strip():
        raise empty(name)
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise FileError(
            f"{name}, line {line + error.lineno - 1}: not valid JSON ({error.msg}).",
            "Correct it; the file may be cut short.",
        ) from None
    except RecursionError:
        raise _too_deep(name) from None


def _rows(document: Any, name: str) -> list[Any]:
    """Records from a list, an object that wraps one list of them, or an object of columns."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        values = list(document.values())
        lists = [value for value in values if isinstance(value, list)]
        tables = [value for value in lists if value and isinstance(value[0], dict)]
        if len(tables) == 1:
            return tables[0]
        if not tables and len(lists) == len(values) and len(set(map(len, lists))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
        if values and all(isinstance(value, dict) for value in values):
            # pandas writes {column: {index: value}}, or the reverse; the side with numbers for keys is the index.
            if all(key.isdigit() for key in document):
                return values
            if all(value.keys() == values[0].keys() for value in values) and all(map(str.isdigit, values[0])):
                return [{key: cells[index] for key, cells in document.items()} for index in values[0]]
        elif not lists:
            return [document]
    raise FileError(f"{name} is not a table.", 'Write it as a list of records: [{"label": 1, "p": 0.8}, ...].')


def _record(row: Any, where: str, twice: dict[str, str], outer: str = "", depth: int = 1) -> dict[str, str | None]:
    """Flat text cells. A nested object gives columns named `outer.inner`, and a list stays JSON text."""
    if not isinstance(row, dict):
        raise FileError(f"{where} is not an object.", 'Write each record as {"label": 1, "p": 0.8}.')
    if depth > limits.JSON_DEPTH:
        raise _too_deep(where)
    cells: dict[str, str | None] = {}
    for inner, value in row.items():
        key = outer + inner
        if isinstance(value, dict):
            more = _record(value, where, twice, f"{key}.", depth + 1)
        elif value is None or value is ... or (isinstance(value, _Digits) and value == "NaN"):
            more = {key: None}
        else:
            more = {key: value if isinstance(value, str) else _written(value, where, depth + 1)}
        for name in more if value is ... else more.keys() & cells.keys():
            twice.setdefault(name, where)
        cells |= more
    return cells


def _written(value: Any, where: str, depth: int) -> str:
    if isinstance(value, list | dict) and depth > limits.JSON_DEPTH:
        raise _too_deep(where)
    if isinstance(value, list):
        return f"[{', '.join(_written(item, where, depth + 1) for item in value)}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)}: {_written(v, where, depth + 1)}" for k, v in value.items()) + "}"
    return value if isinstance(value, _Digits) else json.dumps(value, ensure_ascii=False, default=str)


def _shaped_alike(lines: list[str], keys: list[str]) -> pl.DataFrame | None:
    """The lines as text columns, or None unless each is shaped like the first, a valid record with these keys.

    One pattern cuts them all up. Polars' own JSON reader respells numbers and overlooks repeated keys.
    """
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
    text = values.replace(["null", "NaN"], None).str.strip_chars('"')
    if len(escaped := values.str.contains("\\", literal=True).arg_true()):
        text = text.scatter(escaped, pl.Series(json.loads(f"[{','.join(values.gather(escaped))}]"), dtype=pl.String))
    return text
