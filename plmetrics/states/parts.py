"""The tables that a state is made of, and how each adds up. Nothing here knows a metric."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from plmetrics.core.callback import as_array
from plmetrics.core.errors import WrongValue
from plmetrics.core.held import chunks_of, codes_of, has_codes
from plmetrics.core.terms import Adding, add_up
from plmetrics.kernels import grid
from plmetrics.kernels.groups import Groups
from plmetrics.kernels.scattering import Chunks, Codes
from plmetrics.kernels.threads import PARALLEL_ROWS, in_batches

GRID = {"score": pl.Float64, "tied": pl.Boolean, "shift": pl.UInt8, "positive": pl.Float64, "negative": pl.Float64}


@dataclass(frozen=True, eq=False)
class Part:
    """Rows that add up where they share `keys`, each term in its own way. Without `terms`, it is a score grid.

    `need` is the model or the columns that it is of, and `names` say what each column is. Format 1 has neither.
    """

    rows: pl.DataFrame
    keys: tuple[str, ...]
    terms: Mapping[str, Adding] | None
    need: str = ""
    names: Mapping[str, tuple[str, ...]] | None = None

    def layout(self) -> tuple[object, ...]:
        return self.keys, self.terms and list(self.terms.items()), self.need, self.names

    def compacted(self, *, exact: bool) -> Part:
        if self.terms is None:
            return replace(self, rows=gridded(self.rows, self.keys, exact=exact))
        sums = [add_up(how, pl.col(name), self.rows.schema[name]).alias(name) for name, how in self.terms.items()]
        rows = self.rows.lazy()
        return replace(self, rows=(rows.group_by(self.keys).agg(sums) if self.keys else rows.select(sums)).collect())


def merged(parts: Sequence[Part], *, exact: bool) -> Part:
    frames = [part.rows for part in parts]
    # Two Enums have no common dtype of their own.
    enums = {(name, dtype) for rows in frames for name, dtype in rows.schema.items() if isinstance(dtype, pl.Enum)}
    if unlike := {name: pl.String for name, dtype in enums if any(rows.schema[name] != dtype for rows in frames)}:
        frames = [rows.cast(pl.Schema(unlike)) for rows in frames]
    rows = pl.concat(frames, how="vertical_relaxed")
    for key in (own[name] for own in frames for name in parts[0].keys if rows.schema[name].is_float()):
        if key.dtype.is_integer() and not key.cast(pl.Float64).cast(key.dtype, strict=False).equals(key):
            cause = (
                "These states cannot be merged: a key is floats in one, and in the other integers that floats round."
            )
            raise WrongValue(cause, "Write it as integers in both.")
    return replace(parts[0], rows=rows).compacted(exact=exact)


def in_groups(rows: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, Groups, pl.DataFrame]:
    """Each group's keys, and the other columns with each group's rows together and in their order."""
    if not keys:
        return pl.DataFrame(height=1), Groups.one(rows.height), rows
    if rows.height >= PARALLEL_ROWS and has_codes(own := rows.select(keys)):
        codes = codes_of(own)
        occurs = codes.sizes > 0
        return (
            own[codes.a_row_of_each(occurs)],
            Groups.of_lengths(codes.sizes[occurs]),
            in_order(rows.drop(keys), codes),
        )
    lists = rows.group_by(keys).agg(pl.all())
    columns = lists.drop(keys)
    groups = Groups.of_lengths(columns.to_series().list.len().to_numpy())
    return lists.select(keys), groups, columns.select(pl.all().explode(empty_as_null=False))


def in_order(rows: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    """The rows in the order of their codes. NumPy moves plain numbers faster than Polars gathers them."""
    plain = [one for one in rows if one.dtype in (pl.Float64, pl.Int64, pl.UInt8, pl.Boolean) and not one.has_nulls()]
    others = rows.drop(one.name for one in plain)
    moved = codes.in_order([*map(chunks_of, plain), *([Chunks([np.arange(rows.height)])] if others.width else [])])
    columns = others[moved.pop()].to_dict() if others.width else {}
    columns |= {one.name: pl.Series(one.name, values) for one, values in zip(plain, moved, strict=True)}
    return pl.DataFrame([columns[name] for name in rows.columns])


def gridded(rows: pl.DataFrame, keys: Sequence[str], *, exact: bool) -> pl.DataFrame:
    """The cells of rows that have a `score` and a signed `weight`, or of other cells."""
    if rows.is_empty():
        return pl.DataFrame(schema={**rows.select(keys).schema, **GRID})
    kernel, names = (grid.of_rows, ["score", "weight"]) if "weight" in rows.columns else (grid.of_cells, list(GRID))
    found, groups, flat = in_groups(rows, keys)
    lengths, *columns = in_batches(partial(kernel, exact=exact), groups, *(as_array(flat[name]) for name in names))
    cells = pl.DataFrame(dict(zip(GRID, columns, strict=True)), schema=GRID)
    return found[Groups.of_lengths(lengths).ids()].hstack(cells) if keys else cells
