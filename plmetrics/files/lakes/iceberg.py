"""Iceberg tables, read without their catalogue."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from plmetrics.core.table_logs import ICEBERG_LOG
from plmetrics.files.lakes.versions import Fixed, data_file, mark_of, require
from plmetrics.files.problems import FileError
from plmetrics.files.scratch import title

if TYPE_CHECKING:
    from pyiceberg.io import FileIO
    from pyiceberg.table import Table

# Catalogues write 00007-UUID.metadata.json. A table without one has v7.metadata.json.
METADATA = re.compile(r"(?:v(\d+)|(\d+)-[0-9a-f-]{36})(?:\.gz)?\.metadata\.json(?:\.gz)?")
_NAME_IT = "Name the metadata file that the table's catalogue gives as current."


def at(location: str, *, guessed: bool = False) -> Version:
    return Version(location, mark_of(_table(location).metadata.model_dump_json()), guessed)


def current(folder: str, names: Sequence[str]) -> Version:
    """The version with the highest number among these metadata files, unless another may be the current one."""
    numbers = {f"{folder}/{ICEBERG_LOG}/{name}": int(m[1] or m[2]) for name in names if (m := METADATA.fullmatch(name))}
    counts, newest = Counter(numbers.values()), max(numbers, key=numbers.__getitem__)
    # A commit that lost a race repeats a number, and a table that is dropped and made again starts from 0.
    rivals = [path for path, n in numbers.items() if path != newest and (counts[n] > 1 or n + 1 not in counts)]
    written = _table(newest).metadata.last_updated_ms if rivals else 0
    for path in rivals:
        if numbers[path] == numbers[newest] or _table(path).metadata.last_updated_ms > written:
            raise FileError(f"Either {title(newest)} or {title(path)} may be the table's current version.", _NAME_IT)
    return at(newest, guessed=not newest.rpartition("/")[2].startswith("v"))


def _io(location: str) -> FileIO:
    """Without a region, PyIceberg would ask Amazon for it, whatever the endpoint."""
    require("pyiceberg", "iceberg", location)
    from pyiceberg.io.pyarrow import PyArrowFileIO

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or (endpoint and "us-east-1")
    return PyArrowFileIO({key: value for key, value in (("s3.endpoint", endpoint), ("s3.region", region)) if value})


def _table(location: str) -> Table:
    """`StaticTable.from_metadata` would let the table's own properties name a class to import, and an endpoint."""
    io = _io(location)
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.serializers import FromInputFile
    from pyiceberg.table import StaticTable

    metadata = FromInputFile.table_metadata(io.new_input(location))
    return StaticTable(("table", location), metadata, location, io, NoopCatalog("none"))


@dataclass(frozen=True)
class Version(Fixed):
    guessed: bool

    def scan(self) -> pl.LazyFrame:
        return pl.scan_iceberg(_table(self.location))

    def notes(self) -> list[str]:
        doubt = "Only its catalogue knows whether that commit succeeded. To be sure, name the file."
        return [f"{title(self.location)} was read, as the table's newest metadata file. {doubt}"] * self.guessed

    def pieces(self) -> list[Fixed]:
        table = _table(self.location)
        from pyiceberg.manifest import FileFormat
        from pyiceberg.transforms import IdentityTransform

        fields = table.schema().fields
        # Nested fields have ids of their own, and files from before Iceberg have none.
        plain = all(getattr(f.field_type, "element_type", f.field_type).is_primitive for f in fields)
        if not plain or table.name_mapping() or any(f.initial_default is not None for f in fields):
            return []
        try:
            tasks = list(table.scan().plan_files())
        except (ValueError, NotImplementedError):
            return []
        if any(task.delete_files or task.file.file_format != FileFormat.PARQUET for task in tasks):
            return []
        schema = pl.scan_iceberg(table).collect_schema()
        columns = tuple((f.field_id, f.name, schema[f.name]) for f in fields)
        shared, specs, found = mark_of(str(table.metadata.table_uuid), columns), table.specs(), list[Fixed]()
        for file in (task.file for task in tasks):
            keys = enumerate(specs[file.spec_id].fields)
            own = tuple((f.source_id, file.partition[i]) for i, f in keys if isinstance(f.transform, IdentityTransform))
            mark = mark_of(shared, file.file_path, file.file_size_in_bytes, file.record_count, own)
            found.append(DataFile(file.file_path.removeprefix("file://").removeprefix("file:"), mark, columns, own))
        return found


@dataclass(frozen=True)
class DataFile(Fixed):
    """Columns are found by id, since one may have been renamed, or dropped and added again."""

    columns: tuple[tuple[int, str, pl.DataType], ...]
    partition: tuple[tuple[int, Any], ...]

    def scan(self) -> pl.LazyFrame:
        import pyarrow.parquet as pq

        with _io(self.location).new_input(self.location).open() as file:
            names = {int((one.metadata or {}).get(b"PARQUET:field_id", -1)): one.name for one in pq.read_schema(file)}
        if -1 in names:
            raise FileError(
                f"{title(self.location)} has columns without Iceberg's ids.", "Give the table a name mapping."
            )
        return data_file(
            self.location,
            {name: dtype for _, name, dtype in self.columns},
            {name: names.get(number) for number, name, _ in self.columns},
            {name: dict(self.partition).get(number) for number, name, _ in self.columns},
        )
