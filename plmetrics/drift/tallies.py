"""Counting the bins of many columns in NumPy, where a plan for each would cost more than its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.plan import collect
from plmetrics.drift.bins import BIN_COUNTS, SEGMENT, Profile, stacked
from plmetrics.drift.counting import COLUMNS_A_PASS, FEW_BINS
from plmetrics.drift.ruler import Ruler
from plmetrics.drift.scales import ORDERED, float_bits, measure
from plmetrics.kernels.groups import Array
from plmetrics.kernels.threads import in_pieces

Pairs: TypeAlias = Sequence[tuple[Column, Profile]]

_VALUES_HELD = 1 << 22
_MOST_GROUPS = 2_000
_COMPARISONS_A_PASS = 16_000
# For fewer columns, numbering the groups or counting the rows takes longer than it saves.
_FEWEST_COLUMNS = 4


def read(frame: pl.LazyFrame, values: Sequence[pl.Expr], *, in_memory: bool) -> Iterator[list[Array]]:
    """Float64 columns, with NaN for null, as many at a time as take little memory."""
    start, room, most = 0, 1, len(values) if in_memory else COLUMNS_A_PASS
    held: list[Array] = []
    while some := values[start : start + min(room - len(held), most)]:
        found = collect(frame.select(value.alias(str(i)) for i, value in enumerate(some)))
        held += [column.to_numpy() for column in found]
        start, room = start + len(some), max(_VALUES_HELD // (found.height + 1), 1)
        del found
        if len(held) >= room or start == len(values):
            yield held
            held = []


@dataclass(frozen=True, eq=False)
class Tally:
    """The unweighted rows of a frame, which all meet the same segment of a reference."""

    frame: pl.LazyFrame
    keys: Sequence[str]
    room: int | None = None
    """For a frame that is not in memory, how many of its columns may be."""

    @classmethod
    def of(cls, frame: pl.LazyFrame, keys: Sequence[str], columns: int, *, in_memory: bool) -> Tally | None:
        """None where a plan does better, or the rows have to stream."""
        if columns < _FEWEST_COLUMNS and (keys or not in_memory):
            return None
        room = None
        if not in_memory:
            rows = collect(frame.head(_VALUES_HELD // COLUMNS_A_PASS + 1).select(pl.len())).item()
            if (room := _VALUES_HELD // max(rows, 1)) < COLUMNS_A_PASS:
                return None
        tally = cls(frame, keys, room)
        return tally if 0 < tally.size <= _MOST_GROUPS else None

    @cached_property
    def _groups(self) -> tuple[pl.DataFrame, Array]:
        """The distinct keys, and each row's position among them."""
        found = collect(self.frame.select(self.keys).with_row_index("row").group_by(self.keys).agg("row"))
        rows = found["row"].explode(empty_as_null=False).to_numpy()
        group = np.empty(len(rows), np.int32)
        group[rows] = np.repeat(np.arange(found.height, dtype=np.int32), found["row"].list.len().to_numpy())
        return found.drop("row"), group

    @property
    def size(self) -> int:
        return self._groups[0].height if self.keys else 1

    @property
    def width(self) -> int:
        """How many columns to finish at once."""
        width = max(_COMPARISONS_A_PASS // self.size, COLUMNS_A_PASS)
        return min(width, self.room or width)

    def counts(self, columns: Pairs, planned: Callable[[Pairs], pl.LazyFrame]) -> pl.LazyFrame:
        """What `bin_counts` gives. Levels, special values and many bins are left to it, as `planned`."""
        alike: dict[object, list[int]] = {}
        for i, (column, profile) in enumerate(columns):
            few = profile.scale in ORDERED and 0 < profile.bins.height <= FEW_BINS
            plain = few and "special" not in profile.bins["kind"].to_list()
            alike.setdefault((profile.scale, profile.bits, float_bits(column.dtype)) if plain else None, []).append(i)
        rest = alike.pop(None, [])
        parts = [self._alike(positions, [columns[i] for i in positions]) for positions in alike.values()]
        for start in range(0, len(rest), COLUMNS_A_PASS):
            some = rest[start : start + COLUMNS_A_PASS]
            position = pl.col("column").replace_strict(dict(enumerate(some)), return_dtype=pl.Int64)
            parts.append(collect(planned([columns[i] for i in some]).with_columns(position)))
        return pl.concat(parts).lazy()

    def _alike(self, positions: list[int], columns: Pairs) -> pl.DataFrame:
        if self.room is not None:
            # A lazy frame may give its rows in another order each time, so keys and values are read together.
            values = {f"x{i}": column.expr for i, (column, _) in enumerate(columns)}
            held = Tally(collect(self.frame.select(*self.keys, **values)).lazy(), self.keys)
            own = [
                (replace(column, expr=pl.col(x)), profile) for x, (column, profile) in zip(values, columns, strict=True)
            ]
            return held._alike(positions, own)
        column, first = columns[0]
        # With a segment for each column, one ruler serves them all.
        bins = stacked([profile for _, profile in columns])
        ruler = Ruler(Profile(first.scale, first.bits, bins.with_columns(pl.col("column").alias(SEGMENT))), column)
        batches = read(self.frame, [measure(column, first.scale, first.bits) for column, _ in columns], in_memory=True)
        arrays = (values for batch in batches for values in batch)
        found = np.concatenate([self._count(*pair) for pair in zip(arrays, ruler.tops(), strict=True)])
        piece, group = np.nonzero(found)
        row, n = ruler.bins[piece], found[piece, group]
        counts = pl.DataFrame(
            {
                SEGMENT: np.zeros(len(n), np.int64),
                "column": np.array(positions, np.int64)[ruler.segment[row]],
                "bin": bins["bin"].to_numpy()[row],
                "level": pl.repeat(None, len(n), dtype=pl.String, eager=True),
                **{name: pl.Series(n).cast(dtype) for name, dtype in BIN_COUNTS.items()},
            }
        )
        return self._groups[0][group].hstack(counts) if self.keys else counts

    def _count(self, values: Array, tops: Array) -> Array:
        """The rows of each stretch up to one of `tops`, and then of missing, by group."""
        group, size, ends = self._groups[1] if self.keys else None, self.size, tops.tolist()

        def count(rows: slice) -> Array:
            some = values[rows]
            if group is None:
                return np.diff([0, *(np.count_nonzero(some <= end) for end in ends), len(some)])
            piece = np.full(len(some), len(ends), np.uint8)
            for end in ends:
                piece -= (some <= end).view(np.uint8)
            return np.bincount(piece.astype(np.intp) * size + group[rows], minlength=(len(ends) + 1) * size)

        total: Array = sum(in_pieces(count, len(values)), np.zeros(1, np.int64))
        return total.reshape(-1, size)
