"""Groups that overlap: the row over all segments, and trailing periods of time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.time import is_on_the_clock, look_back, slice_start


@dataclass(frozen=True)
class Windows:
    """Rows are first put in groups that do not overlap. These are the names of their keys, and what to make of them."""

    segments: Sequence[str]
    overall: str | None
    time: str | None
    every: str | None
    period: str | None

    def spread(self, parts: pl.LazyFrame, groups: pl.LazyFrame | None = None) -> pl.LazyFrame:
        """Each row, or sum of rows, once for each group that covers it. `groups` has every key, if `parts` does not."""
        if self.period is None or self.time is None or parts.collect_schema()[self.time] == pl.Null:
            return self._with_overall(parts)
        keys = [*self.segments, *filter(None, [self.overall]), self.time]
        groups = self._with_overall((parts if groups is None else groups).select(keys).unique()).unique()
        time, every = Column(pl.col(self.time), groups.collect_schema()[self.time], "time"), str(self.every)
        start = time.expr if is_on_the_clock(every) else slice_start(time, every)
        # A segment has a row for the slices in which it has data, as it does without a period.
        shown = groups.select(*keys[:-1], __covering=start)
        covers = groups.join(self._covers(groups.select(self.time).unique(), start), on=self.time, nulls_equal=True)
        covers = covers.join(shown, on=[*keys[:-1], "__covering"], how="semi", nulls_equal=True)
        spread = self._with_overall(parts).join(covers, on=keys, nulls_equal=True, maintain_order="left")
        return spread.with_columns(pl.col("__covering").alias(self.time)).drop("__covering")

    def _with_overall(self, parts: pl.LazyFrame) -> pl.LazyFrame:
        if self.overall is None:
            return parts
        schema = parts.collect_schema()
        blank = [pl.lit(None, schema[key]).alias(key) for key in self.segments]
        everyone = parts.with_columns(*blank, pl.lit(True).alias(self.overall))
        return pl.concat([everyone, parts]) if self.segments else everyone

    def _covers(self, times: pl.LazyFrame, start: pl.Expr) -> pl.LazyFrame:
        """Each distinct time, with the start of every slice whose period covers it. A null covers only itself."""
        every, period, time = str(self.every), str(self.period), pl.col(str(self.time))
        if every.endswith("i"):
            plain, end = time, start + int(every[:-1])
            first = end - int(period[:-1])
        elif is_on_the_clock(every):
            plain = time.dt.epoch("us")
            first, end = plain - look_back(every, period), plain + 1
        else:
            # Dates are without the gaps and repeats that a zone's clocks have.
            plain, end = time.dt.date(), start.dt.date().dt.offset_by(every)
            first = end.dt.offset_by(f"-{period}")
        known = times.drop_nulls().sort(time)
        spans = known.select(__covering=start, __first=plain.search_sorted(first), __end=plain.search_sorted(end))
        places = spans.unique().select("__covering", __place=pl.int_ranges("__first", "__end", dtype=pl.Int64))
        numbered = known.with_columns(__place=pl.int_range(pl.len(), dtype=pl.Int64))
        found = places.explode("__place").join(numbered, on="__place").select(time, "__covering")
        return pl.concat([found, times.filter(time.is_null()).with_columns(__covering=time)])
