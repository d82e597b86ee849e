"""Each source through its format's reader, with names aligned and Hive partitions added."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from plmetrics.core.errors import col
from plmetrics.files import scratch
from plmetrics.files.columnar import PATH, Stored, inspect, read_stored, read_url
from plmetrics.files.delimited import read_delimited
from plmetrics.files.finding import Source, is_url
from plmetrics.files.formats import format_of, unpacked
from plmetrics.files.judging import kind_of
from plmetrics.files.kinds import Refused, Text
from plmetrics.files.options import ReadOptions, folded
from plmetrics.files.parts import Part, distinct, refuse_repeats, spellings
from plmetrics.files.problems import FileError, MissingFileError, shown
from plmetrics.files.records import read_records
from plmetrics.files.sheets import read_sheet


def open_parts(sources: Sequence[Source], options: ReadOptions, notes: list[str]) -> list[Part]:
    if not sources:
        raise MissingFileError("No file was given.", "Pass a path, a pattern or a folder.")
    partitions = _partition_columns(sources, options)
    opened = [_open(source, options, notes) for source in sources]

    def likeness(at: int) -> object:
        item = opened[at]
        return (item.form, item.schema, [key for key, _ in sources[at].partitions]) if isinstance(item, Stored) else at

    parts = []
    for _, run in itertools.groupby(range(len(sources)), likeness):
        members = list(run)
        files = [item for at in members if isinstance(item := opened[at], Stored)]
        keys = [key for key, _ in sources[members[0]].partitions]
        first = opened[members[0]]
        part = first if isinstance(first, Part) else read_stored(files, options, with_paths=bool(keys and files[1:]))
        own = set(map(folded, part.frame.collect_schema()))
        added = []
        for key in (key for key in keys if folded(key) not in own):
            values = partitions[key].gather(members)
            value = pl.lit(values[0], values.dtype)
            if files[1:]:
                value = pl.col(PATH).replace_strict([file.path for file in files], values, return_dtype=values.dtype)
            added.append(value.alias(key))
        parts.append(_changed(part, added, {}) if keys else part)
    names = spellings([part.frame.collect_schema().names() for part in parts])
    for part, renamed in zip(parts, names, strict=True):
        refuse_repeats(list(renamed.values()), part.name)
    return [_changed(p, [], {a: b for a, b in new.items() if a != b}) for p, new in zip(parts, names, strict=True)]


def _open(source: Source, options: ReadOptions, notes: list[str]) -> Part | Stored:
    if is_url(source.path):
        return read_url(source.path, options)
    name = scratch.title(source.path)
    try:
        path = unpacked(Path(source.path), name)
        form = options.input_format or format_of(path, name)
        if form in ("parquet", "ipc"):
            return inspect(path, name, form)
        if form == "xlsx":
            return read_sheet(path, name, options, notes)
        if form in ("json", "ndjson"):
            return read_records(path, name, form, options, notes)
        return read_delimited(path, name, "\t" if form == "tsv" else ",", options, notes)
    except FileNotFoundError:
        raise MissingFileError(f"{name} does not exist.", "Check the path.") from None
    except OSError as error:
        raise FileError(
            f"{name} cannot be read ({error.strerror}).",
            "Check its permissions, and the space in the temporary folder.",
        ) from None


def _changed(part: Part, added: list[pl.Expr], renamed: dict[str, str]) -> Part:
    if not added and not renamed and PATH not in part.frame.collect_schema():
        return part

    def change(frame: pl.LazyFrame) -> pl.LazyFrame:
        return frame.with_columns(added).drop(PATH, strict=False).rename(renamed)

    scan, former = part.with_floats, {new: old for old, new in renamed.items()}
    return dataclasses.replace(
        part,
        frame=change(part.frame),
        seen={renamed.get(name, name): values for name, values in part.seen.items()},
        last={renamed.get(name, name): cell for name, cell in part.last.items()},
        with_floats=(lambda floats: change(scan([former.get(n, n) for n in floats]))) if scan else None,
    )


def _partition_columns(sources: Sequence[Source], options: ReadOptions) -> dict[str, pl.Series]:
    """Each Hive key's value for each source, typed as a column of text would be."""
    columns = {}
    for key in dict.fromkeys(key for source in sources for key, _ in source.partitions):
        text = pl.Series([dict(source.partitions).get(key) for source in sources], dtype=pl.String)
        kind = kind_of(distinct(text.to_list()), key, ".", options)
        if isinstance(kind, Refused) and options.wanted(key):
            raise FileError(f"The folders named {col(key)}: {shown(kind.value)} {kind.problem}", kind.cure)
        columns[key] = text if isinstance(kind, Text | Refused) else kind.read(text)[0]
    return columns
