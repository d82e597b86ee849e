"""What the tables with a row per bin share: placing each row, and gathering the terms bin by bin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.callback import sortable, weights
from plmetrics.core.errors import naming
from plmetrics.core.groups import Grouped, checked
from plmetrics.core.plan import bin_index, record
from plmetrics.core.sample import Sample
from plmetrics.kernels.binning import as_stored, quantile_bins, uniform_bins
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ordering import order, ordinal
from plmetrics.kernels.threads import in_batches
from plmetrics.metrics.base.unit_bins import Strategy, check_strategy, stored_bits, unit_edges
from plmetrics.tables.plans import Output

MAX_BINS = 1_000
BIN = "__bin"
_PLACE = {"bin": pl.Int64(), "low": pl.Float64(), "high": pl.Float64()}


@dataclass(frozen=True, eq=False)
class Binned:
    """A frame and its bin options. Each method gives a row per group and filled bin, and the columns that name it.

    They gather the sample's ledger, so every other term must have been asked for by then.
    """

    data: Grouped
    bins: int
    strategy: Strategy

    @classmethod
    def of(cls, data: Grouped, bins: int, strategy: Strategy) -> Binned:
        with naming(data.table):
            return cls(data, options.whole("bins", bins, 1, MAX_BINS), check_strategy("strategy", strategy))

    def levels(self, sample: Sample, value: pl.Expr, name: str = "level") -> Output:
        """A bin for each distinct value."""
        return self._gather(self._used(sample), sample, value), [(name, pl.col(BIN))]

    def probabilities(self, sample: Sample, role: str) -> Output:
        """Equal-width edges are known in advance here, which lets the plan stream."""
        if self.strategy == "quantile":
            return self.numbers(sample, role)
        return self.between(sample, role, unit_edges(self.bins))

    def between(self, sample: Sample, role: str, edges: Array) -> Output:
        """Right-closed bins of probabilities. The `edges` ascend from 0 to 1."""
        # Edges that a narrow float cannot tell apart leave empty bins between them.
        inner, first = np.unique(as_stored(edges[1:], stored_bits(sample.columns[role].dtype)), return_index=True)
        place = bin_index(sample.probability(role), pl.Series(inner), right_closed=True).cast(pl.Int64)
        if len(inner) < len(edges) - 1:
            place = place.replace(dict(enumerate(first.tolist())))
        shown = dict(enumerate(edges.tolist()))
        low, high = ((pl.col(BIN) + i).replace_strict(shown, default=None, return_dtype=pl.Float64) for i in (0, 1))
        return self._gather(self._used(sample), sample, place), [("bin", pl.col(BIN)), ("low", low), ("high", high)]

    def numbers(self, sample: Sample, role: str, *, prefer_unit: bool = False) -> Output:
        """Bins fitted to each group. With `prefer_unit`, equal-width bins of values within [0, 1] span all of it."""
        bins, bits = self.bins, stored_bits(sample.columns[role].dtype)
        value = sample.score(role).expr.cast(pl.Float64)

        def quantile(groups: Groups, weight: Array | None, values: Array) -> list[Array]:
            return [quantile_bins(groups, weight, values, bins)]

        def uniform(groups: Groups, _: Array | None, values: Array) -> list[Array]:
            return uniform_bins(groups, values, bins, bits, prefer_unit=prefer_unit)

        if self.strategy == "quantile":
            frame, (place,) = self._placed(sample, sample.exact(role), quantile, ["bin"])
            low = high = value
        else:
            frame, (place, low, high) = self._placed(sample, value, uniform, list(_PLACE))
        ends = [("low", _plain_zero(sample.min("low", low))), ("high", _plain_zero(sample.max("high", high)))]
        return self._gather(frame, sample, place), [("bin", pl.col(BIN)), *ends]

    def _used(self, sample: Sample) -> pl.LazyFrame:
        return self.data.frame.filter(sample.rows.used)

    def _placed(
        self, sample: Sample, value: pl.Expr, kernel: Callable[..., list[Array]], fields: Sequence[str]
    ) -> tuple[pl.LazyFrame, list[pl.Expr]]:
        """The used rows, with what `kernel(groups, weight, values)` gives for each. One call sees all groups."""

        def call(records: pl.Series) -> pl.Series:
            columns = records.struct.unnest().to_dict()
            weight, values = weights(columns), sortable(columns["value"])
            groups = Groups(np.array([0, len(records)]))
            if "group" not in columns or not len(records):
                results = in_batches(kernel, groups, weight, values)
            else:
                group = columns["group"].to_numpy()
                rows = order(ordinal(group), groups)
                weight = None if weight is None else weight.take(rows)
                results = in_batches(kernel, groups.runs(group.take(rows)), weight, values.take(rows))
                for result in results:
                    result[rows] = result.copy()
            return pl.DataFrame(dict(zip(fields, results, strict=True))).to_struct()

        name = "__place"
        while name in self.data.schema:
            name += "_"
        frame, inputs = self._used(sample), {"value": value}
        if sample.rows.weight is not None:
            inputs["weight"] = sample.rows.weight
        if self.data.keys:
            frame, inputs["group"] = frame.with_row_index(name), self.data.within(pl.col(name).min())
        placed = record(inputs).map_batches(call, pl.Struct({field: _PLACE[field] for field in fields}))
        return frame.with_columns(placed.alias(name)), [pl.col(name).struct.field(field) for field in fields]

    def _gather(self, frame: pl.LazyFrame, sample: Sample, place: pl.Expr) -> pl.LazyFrame:
        terms = self.data.reduce(frame, sample.ledger.aggregates(), **{BIN: place})
        return checked(terms, sample.ledger).sort(*self.data.keys, BIN).filter(*sample.ledger.checks or [pl.lit(True)])


def _plain_zero(value: pl.Expr) -> pl.Expr:
    """0.0 for the tie of -0.0 and 0.0, whichever came first."""
    return pl.when(value == 0).then(0.0).otherwise(value)
