"""The exact metric in parts of the rows, and the test of a slice against the rest."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import collect
from plmetrics.core.registry import Call, Definition, badness
from plmetrics.inference import bounds
from plmetrics.inference.choice import measure
from plmetrics.inference.estimand import Estimand
from plmetrics.inference.settings import Uncertainty
from plmetrics.kernels.groups import Array

_LEVEL = 0.95
_RESAMPLES, _RESAMPLED_ROWS = 100, 10_000
_ROWS_AT_ONCE = 2_000_000
_SIGNS = np.array([1, -1, -1, 1])
"""Of the slice and the rest, and then of both in the reference."""


class Test(NamedTuple):
    """The evidence that a slice is worse, and the standard error of its `delta`."""

    z: float
    p: float
    se: float
    df: float


def contrast(values: Array) -> float:
    """The slice minus the rest, less the same in the reference."""
    return float(_SIGNS[: len(values)] @ values)


class Judge:
    """A metric on frames that hold its inputs, each under the name of its role. Their rows are in random order."""

    def __init__(self, table: str, definition: Definition, call: Call, schema: pl.Schema, seed: int) -> None:
        self.direction = definition.direction
        call = replace(call, inputs={role: role for role in schema})
        self._data = data = Grouped(table, pl.LazyFrame(schema={**schema, "part": pl.Int32}), "part")
        settings = Uncertainty(_LEVEL, "auto", _RESAMPLES, seed, False, None)
        self.estimand = Estimand.of(data, Ledger(), definition, [call], settings)
        plain, ledger = Ledger(), Ledger()
        self._plain = plain, [data.evaluate(call, plain)]
        value, error = data.evaluate(call, ledger), measure(data, ledger, definition, [call], settings)
        ends = ledger.derive(error.interval(value)).struct
        self._measured = ledger, [value, error.fields["se"], error.fields["df"], ends.field("low"), ends.field("high")]
        self._resampled = error.method == "bootstrap"
        # What looks like a mistake in a whole log is ordinary in a slice.
        plain.doubts.clear()
        ledger.doubts.clear()

    def _gather(self, parts: Sequence[tuple[pl.DataFrame, Array]], ledger: Ledger, columns: list[pl.Expr]) -> Array:
        """The columns for each frame's chosen rows."""
        data, found = copy(self._data), np.full((len(parts), len(columns)), np.nan)
        (key,), step = data.keys, max(_ROWS_AT_ONCE // max(rows.height for rows, _ in parts), 1)
        for first in range(0, len(parts), step):
            batch = enumerate(parts[first : first + step], first)
            data.frame = pl.concat(
                rows.filter(kept).with_columns(pl.lit(i).alias(key)) for i, (rows, kept) in batch
            ).lazy()
            values = {str(i): column.cast(pl.Float64) for i, column in enumerate(columns)}
            table = collect(data.gather(ledger).select(key, **values))
            found[table[key].to_numpy()] = table.drop(key).to_numpy()
        return found

    def values(self, sides: Sequence[pl.DataFrame], inside: Sequence[Array]) -> Array:
        """The metric in the slice and in the rest, on each side."""
        parts = [(rows, kept) for rows, own in zip(sides, inside, strict=True) for kept in (own, ~own)]
        return self._gather(parts, *self._plain)[:, 0]

    def spreads(self, sides: Sequence[pl.DataFrame]) -> Array:
        """The standard error that one row would have, for each part of a test."""
        parts = [(rows, np.arange(rows.height) < (_RESAMPLED_ROWS if self._resampled else np.inf)) for rows in sides]
        return np.repeat(self._gather(parts, *self._measured)[:, 1] * np.sqrt([own.sum() for _, own in parts]), 2)

    def tests(
        self, sides: Sequence[pl.DataFrame], slices: Sequence[Sequence[Array]], among: Sequence[Array], spreads: Array
    ) -> list[Test]:
        """Each slice against the rest, `among` some rows of each side."""
        parts = []
        for inside in slices:
            own = [kept & used for one, used in zip(inside, among, strict=True) for kept in (one, ~one)]
            if self._resampled:
                # Such a metric may be biased in a small sample. In samples of one size, the bias cancels.
                size = min(_RESAMPLED_ROWS, *(kept.sum() for kept in own))
                own = [kept & (kept.cumsum() <= size) for kept in own]
            parts += [(sides[i // 2], kept) for i, kept in enumerate(own)]
        floors = spreads / np.sqrt([kept.sum() for _, kept in parts]).reshape(len(slices), -1)
        found = self._gather(parts, *self._measured).reshape(*floors.shape, -1)
        return [self._test(floor, *own.T) for floor, own in zip(floors, found, strict=True)]

    def _test(self, floor: Array, value: Array, se: Array, df: Array, low: Array, high: Array) -> Test:
        """A part can look certain by luck, so its error is at least that of as many usual rows."""
        bad, signs = badness(value, self.direction), _SIGNS[: len(value)]
        # Of its interval, the end that would shrink the shortfall counts.
        upward = signs * (badness(high, self.direction) - badness(low, self.direction)) < 0
        reach = np.where(upward, high - value, value - low) / bounds.critical(_LEVEL, df)
        errors, fewest = np.maximum(se, np.fmax(reach, floor)), df.min()
        error = np.hypot.reduce(errors)
        z = contrast(bad) / error
        if len(value) > 2:
            # The slice must itself have fallen. It is not enough that the rest improved.
            z = np.minimum(z, (bad[0] - bad[2]) / np.hypot(errors[0], errors[2]))
        # A shortfall that is only rounding has an error that is only rounding too.
        if not (np.isfinite(z) and contrast(bad) > 1e-9 * np.abs(value).max()):
            return Test(0.0, 1.0, error, fewest)
        return Test(z, min(2 * float(bounds.upper_tail(z, fewest)), 1.0), error, fewest)
