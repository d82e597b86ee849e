"""Rows of a table that can never change: one version of it, or one of its data files."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import polars as pl

from plmetrics.core.errors import Problem
from plmetrics.core.store import StoreError
from plmetrics.core.urls import without_secrets
from plmetrics.files.problems import FileError, gist
from plmetrics.files.scratch import title


@dataclass(frozen=True)
class Fixed(ABC):
    """Plain data. `mark` is a hash of all that the rows depend on."""

    location: str
    mark: int

    @abstractmethod
    def scan(self) -> pl.LazyFrame: ...

    def pieces(self) -> list[Fixed]:
        """Data files that together hold exactly these rows, or none if that is not certain."""
        return []

    def notes(self) -> list[str]:
        return []


def mark_of(*facts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(facts).encode()).digest()[:16])


def data_file(
    location: str, schema: Mapping[str, pl.DataType], stored: Mapping[str, str | None], constants: Mapping[str, Any]
) -> pl.LazyFrame:
    """A Parquet file in the table's `schema`. A column is `stored` under a name, or else a constant or null."""
    # In nanoseconds, Spark's INT96 times would overflow.
    own = {name: dtype for column, dtype in schema.items() if (name := stored.get(column))}
    wider = pl.ScanCastOptions(
        integer_cast="upcast",
        float_cast=["upcast", "downcast"],
        datetime_cast=["nanosecond-downcast", "convert-timezone"],
        missing_struct_fields="insert",
        extra_struct_fields="ignore",
        categorical_to_string="allow",
    )
    frame = pl.scan_parquet(
        location,
        glob=False,
        hive_partitioning=False,
        schema=own,
        missing_columns="insert",
        extra_columns="ignore",
        cast_options=wider,
    ).rename({name: column for column, name in stored.items() if name})
    rest = [
        pl.lit(constants.get(name)).cast(dtype).alias(name) for name, dtype in schema.items() if not stored.get(name)
    ]
    return frame.with_columns(rest).select(pl.selectors.by_name(list(schema)))


def require(module: str, extra: str, location: str) -> None:
    if find_spec(module) is None:
        raise FileError(
            f"{title(location)} is a table that needs the {extra} extra.",
            f'Run pip install ".[{extra}]" in the checkout.',
        )


@contextmanager
def explained(location: str) -> Iterator[None]:
    """The formats' libraries raise errors of many unrelated classes."""
    try:
        yield
    except (Problem, StoreError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        raise FileError(
            f"{title(location)} cannot be read as a table ({gist(OSError(without_secrets(str(error))))}).",
            "Check access to it, and that its log and data files are whole and where they were written.",
        ) from None
