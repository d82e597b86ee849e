"""The tables that a state is made of, and how each adds up. Nothing here knows a metric."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plmetrics.core.callback import as_array
from plmetrics.core.terms import Adding, add_up
from plmetrics.kernels.grid import gathered
from plmetrics.kernels.segments import Array, Segments
from plmetrics.kernels.threads import in_batches

GRID = {"score": pl.Float64, "tied": pl.Boolean, "shift": pl.UInt8, "positive": pl.Float64, "negative": pl.Float64}


@dataclass(frozen=True, eq=False)
class Part:
    """Rows that add up where they share `keys`, each term in its own way. Without `terms`, it is a score grid."""

    rows: pl.DataFrame
    keys: tuple[str, ...]
    terms: Mapping[str, Adding] | None

    def layout(self) -> tuple[object, ...]:
        return self.keys, self.terms and list(self.terms.items())

    def compacted(self, *, exact: bool) -> Part:
        if self.terms is None:
            return replace(self, rows=_regridded(self.rows, self.keys, exact))
        sums = [add_up(how, pl.col(name), self.rows.schema[name]).alias(name) for name, how in self.terms.items()]
        rows = self.rows.lazy()
        return replace(self, rows=(rows.group_by(self.keys).agg(sums) if self.keys else rows.select(sums)).collect())


def merged(parts: Sequence[Part], *, exact: bool) -> Part:
    return replace(parts[0], rows=pl.concat([part.rows for part in parts], how="vertical_relaxed")).compacted(
        exact=exact
    )


def in_groups(rows: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, Segments, Array]:
    """Each group's keys, and the row numbers that put its rows together, in their order."""
    if not keys:
        return pl.DataFrame(height=1), Segments.one(rows.height), np.arange(rows.height)
    # Cells arrive in long runs of one group, so the runs are grouped and not the rows.
    fresh = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys) | (pl.col("__row") == 0)
    runs = rows.select(keys).with_row_index("__row").filter(fresh)
    lengths = np.diff(runs["__row"].to_numpy(), append=rows.height).astype(np.int64)
    lists = runs.with_row_index("__run").group_by(keys).agg("__run")
    order = lists["__run"].explode(empty_as_null=False).to_numpy()
    per_group, taken = Segments.of_lengths(lists["__run"].list.len().to_numpy()), Segments.of_lengths(lengths[order])
    if runs.height < rows.height:
        order = np.arange(rows.height) + (runs["__row"].to_numpy()[order] - taken.offsets[:-1]).repeat(taken.lengths)
    return lists.select(keys), Segments(taken.offsets[per_group.offsets]), order


def _regridded(rows: pl.DataFrame, keys: Sequence[str], exact: bool) -> pl.DataFrame:
    if rows.is_empty():
        return rows
    found, groups, order = in_groups(rows, keys)
    given = [as_array(rows[name]) for name in GRID]

    def kernel(part: Segments, own: Array) -> Sequence[Array]:
        return gathered(part, *(column.take(own) for column in given), exact=exact)

    lengths, *columns = in_batches(kernel, groups, order)
    cells = pl.DataFrame(dict(zip(GRID, columns, strict=True)), schema=GRID)
    return found[Segments.of_lengths(lengths).ids()].hstack(cells) if keys else cells
