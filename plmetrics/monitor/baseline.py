"""The slices and the reference period that `init` chooses for a log."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import Any

import polars as pl

from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.plan import collect
from plmetrics.core.time import check_duration
from plmetrics.monitor.clock import Clock

START = "__start"
REFERENCE_SLICES = 13
_SAMPLE_ROWS = 100_000
_FEWEST_SLICES = 4
_STRAY = 0.02
"""Slices at the log's start with less than this share of the usual rows are strays, such as test rows."""


@dataclass(frozen=True)
class Baseline:
    """The reference's `rows`, each with the `START` of its slice. `sizes` counts them by that start."""

    clock: Clock
    every: str
    start: Any
    until: Any
    rows: pl.LazyFrame
    sizes: dict[Any, int]

    @cached_property
    def whole(self) -> dict[Any, int]:
        """The sizes without the first slice, which a log seldom fills."""
        return dict(list(self.sizes.items())[len(self.sizes) > 1 :])

    @cached_property
    def sample(self) -> pl.DataFrame:
        """Rows from all over the reference."""
        step = math.ceil(sum(self.sizes.values()) / _SAMPLE_ROWS)
        return collect(thinned(self.rows, step))

    @property
    def has_gaps(self) -> bool:
        return _gaps(self.clock, self.every, [*self.sizes, self.until]) > 0

    def per_slice(self, *keys: pl.Expr, **values: pl.Expr) -> pl.DataFrame:
        """These aggregates, and the `__n` rows, of each whole slice."""
        rows = self.rows.filter(pl.col(START) >= self.clock.literal(min(self.whole)))
        return collect(rows.group_by(START, *keys).agg(__n=pl.len(), **values))


def thinned(rows: pl.LazyFrame, step: int) -> pl.LazyFrame:
    """About one row in `step`. A fixed stride could fall in with the order of the segments."""
    return rows.with_row_index("__row").filter(pl.col("__row").hash() % max(step, 1) == 0).drop("__row")


def choose(rows: pl.LazyFrame, time: str, every: str | None, label_delay: str | None, needed: float) -> Baseline:
    """Without `every`, slices are weeks, or longer until they have the `needed` rows, or days in a short log."""
    clock = Clock(time, rows.collect_schema())
    every = check_duration("every", every) if every else _length(rows, clock, needed)
    sizes = _sizes(rows, clock, every)
    if not sizes:
        raise WrongValue(f"Column {col(time)} is empty.", f"Name the column of times with {opt('time')}.")
    if len(sizes) < 2:
        raise WrongValue(
            f"The log has only one slice of {every}, and needs one before it as a reference.",
            f"Pass a shorter {opt('every')}.",
        )
    skipped = _too_small(list(sizes.values()), needed)
    starts = list(sizes)[skipped:]
    last = collect(rows.select(clock.expr.max())).item() + clock.tick
    due = last if label_delay is None else clock.moved(last, "label_delay", label_delay, -1)
    ends = [clock.moved(start, "every", every) for start in starts]
    ready = sum(end - due <= (end - start) / 100 for start, end in zip(starts, ends, strict=True))
    # A short log keeps a third of its slices to be judged, but days need a whole week.
    count = REFERENCE_SLICES if ready > REFERENCE_SLICES else max(round(ready * 2 / 3), 7 * (every == "1d"))
    count = max(min(count, ready - 1), 1)
    first, until = starts[0], starts[count]
    inside = rows.filter(clock.expr.is_between(clock.literal(first), clock.literal(until), closed="left"))
    kept = {start: sizes[start] for start in starts[:count]}
    return Baseline(
        clock, every, first if skipped else None, until, inside.with_columns(clock.start(every).alias(START)), kept
    )


def _too_small(sizes: Sequence[int], needed: float) -> int:
    """How many slices at the log's start are strays, or a pilot with too few rows, if a long log follows that."""
    pilot = next((i for i, n in enumerate(sizes) if n >= needed), 0)
    if len(sizes) - pilot > REFERENCE_SLICES + 1 and median(sizes[pilot:]) >= needed:
        return pilot
    return next(i for i, n in enumerate(sizes) if n >= _STRAY * median(sizes) or i == len(sizes) - 2)


def _sizes(rows: pl.LazyFrame, clock: Clock, every: str) -> dict[Any, int]:
    return dict(collect(rows.group_by(clock.start(every).alias(START)).len()).drop_nulls().sort(START).iter_rows())


def _gaps(clock: Clock, every: str, starts: Sequence[Any]) -> int:
    return sum(clock.moved(start, "every", every) < following for start, following in pairwise(starts))


def _length(rows: pl.LazyFrame, clock: Clock, needed: float) -> str:
    whole = clock.dtype.is_integer()
    lengths = [f"{10**power}i" for power in range(18)] if whole else ["1w", "1mo", "1q", "1y"]
    chosen = lengths[0]
    for every in lengths:
        sizes = _sizes(rows, clock, every)
        if len(sizes) < _FEWEST_SLICES:
            return "1d" if every == "1w" and len(sizes) < 3 else chosen
        chosen, inner = every, sorted(list(sizes.values())[1:-1])
        if inner[len(inner) // 4] >= needed and _gaps(clock, every, list(sizes)) <= max(len(sizes) // 10, 1):
            break
    return chosen
