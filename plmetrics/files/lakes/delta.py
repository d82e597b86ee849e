"""Delta tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import polars as pl

from plmetrics.files.lakes.versions import Fixed, data_file, mark_of, require
from plmetrics.files.problems import FileError
from plmetrics.files.scratch import title

if TYPE_CHECKING:
    from deltalake import DeltaTable


def current(location: str) -> Version:
    table = _table(location, None)
    return Version(location, _mark(table), table.version())


def _table(location: str, version: int | None) -> DeltaTable:
    require("deltalake", "delta", location)
    from deltalake import DeltaTable

    return DeltaTable(location, version=version)


def _mark(table: DeltaTable) -> int:
    """A table that is made again, or put back from a copy, uses the same version numbers for other rows."""
    return mark_of(
        table.metadata().id, table.version(), table.schema().to_json(), sorted(table.file_uris()), _dead(table)
    )


def _dead(table: DeltaTable) -> list[tuple[str, int]]:
    """The files with rows that are marked as deleted, each with a hash of which."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return []
    return sorted(
        (path, mark_of((~kept).arg_true().to_list()))
        for batch in table.deletion_vectors()
        for path, kept in zip(*pl.DataFrame(batch)["filepath", "selection_vector"], strict=True)
    )


@dataclass(frozen=True)
class Version(Fixed):
    number: int

    def _opened(self) -> DeltaTable:
        table = _table(self.location, self.number)
        if _mark(table) != self.mark:
            raise FileError(f"{title(self.location)} was replaced during the run.", "Run again.")
        return table

    def scan(self) -> pl.LazyFrame:
        return pl.scan_delta(self._opened())

    def pieces(self) -> list[Fixed]:
        table = self._opened()
        schema, protocol = tuple(pl.scan_delta(table).collect_schema().items()), table.protocol()
        features = set(protocol.reader_features or ()) - {"timestampNtz", "deletionVectors"}
        if protocol.min_reader_version == 2 or features or _dead(table) or not (paths := table.file_uris()):
            return []
        keys, added = table.metadata().partition_columns, pl.DataFrame(table.get_add_actions(flatten=True))
        if not all(path.endswith(unquote(own)) for path, own in zip(paths, added["path"], strict=True)):
            return []
        values = [added[f"partition.{key}"].cast(dict(schema)[key]).to_list() for key in keys]
        shared, found = mark_of(table.metadata().id, schema), list[Fixed]()
        for path, size, time, *own in zip(paths, added["size_bytes"], added["modification_time"], *values, strict=True):
            constants = tuple(zip(keys, own, strict=True))
            found.append(DataFile(path, mark_of(shared, path, size, time, constants), schema, constants))
        return found


@dataclass(frozen=True)
class DataFile(Fixed):
    schema: tuple[tuple[str, pl.DataType], ...]
    partition: tuple[tuple[str, Any], ...]

    def scan(self) -> pl.LazyFrame:
        constants = dict(self.partition)
        stored = {name: name for name, _ in self.schema if name not in constants}
        return data_file(self.location, dict(self.schema), stored, constants)
