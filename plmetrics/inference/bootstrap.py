"""One bootstrap for every metric. It re-weights rows or clusters, never their sums."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from plmetrics.core import progress
from plmetrics.core.callback import Computed
from plmetrics.core.errors import opt
from plmetrics.core.ledger import Ledger
from plmetrics.core.limits import require_time
from plmetrics.core.terms import Rows
from plmetrics.inference.bounds import percentiles
from plmetrics.inference.estimand import STANDARD_ERROR, Estimand
from plmetrics.inference.reweighing import Layout, Reweighed
from plmetrics.inference.settings import Uncertainty
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.resampling import Draws
from plmetrics.kernels.uneven import unevenness

_FEWEST_ROWS = 50
"""A resample of a smaller group takes about as long as one of this many rows."""


def standard_error(estimand: Estimand, ledger: Ledger, settings: Uncertainty) -> pl.Expr:
    layout = Layout(estimand, estimand.cluster)
    return ledger.read(
        Resampled(Rows(estimand.rows.used), layout, settings.level, settings.resamples, settings.seed), "resampled"
    )


@dataclass(frozen=True, eq=False)
class Resampled(Computed):
    """`STANDARD_ERROR`, with the bias-corrected percentiles as its own bounds."""

    layout: Layout
    level: float
    resamples: int
    seed: int

    @property
    def result(self) -> pl.DataType:
        return STANDARD_ERROR

    def columns(self) -> dict[str, pl.Expr]:
        return self.layout.columns

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        samples = list(self.layout.samples(groups, columns))
        rows = sum(max(sample.table.height, _FEWEST_ROWS) for sample in samples)
        sizes = {f"rows (at least {_FEWEST_ROWS} for each group)": rows, "resamples": self.resamples}
        require_time("the bootstrap", sizes, f"Use fewer groups, lower {opt('resamples')}")
        with np.errstate(all="ignore"):
            found = [self._of_group(one, f"group {i:,} of {len(samples):,}") for i, one in enumerate(samples, 1)]
        return pl.DataFrame(found, schema=STANDARD_ERROR.to_schema(), orient="row").to_struct()

    def _of_group(self, sample: Reweighed, place: str) -> tuple[float, ...]:
        counts, unit = sample.counts, sample.units
        sizes = counts if unit is None else np.ones(unit.max(initial=-1) + 1)
        units, nothing = float(sizes.sum()), (np.nan,) * len(STANDARD_ERROR.fields)
        # Wrong weights are refused by a guard, but only after this has run.
        if not 2 <= units < 1e18 or (support := _support(sample)) < 1:
            return nothing
        draws = Draws(sizes, self.seed)

        def block(number: int, which: range) -> tuple[Array, Array]:
            """Scaling each resample back to the number of units keeps a total from varying with its size."""
            progress.report(
                f"Bootstrap of {self.layout.estimand.definition.name}: {place}, {which.start / self.resamples:.0%}"
            )
            drawn = draws.block(number, len(which))
            factor = units / drawn.sum(axis=1)
            if which.start == 0:
                drawn[0], factor[0] = sizes, 1.0
            return drawn if unit is None else drawn.take(unit, axis=1) * counts, np.nan_to_num(factor, posinf=0.0)

        # The first weighting is the data itself.
        values = sample.values(self.resamples + 1, block)
        estimate = float(values[0])
        defined = values[1:][np.isfinite(values[1:])]
        if not np.isfinite(estimate) or 2 * len(defined) < self.resamples:
            return nothing
        se = float(defined.std(ddof=1) * np.sqrt(units / (units - 1)))
        if np.ptp(defined) <= 1e-12 * np.abs(defined).max() + 1e-15 * self.layout.estimand.paired:
            return 0.0, *[units - 1] * 3, support, np.nan, np.nan
        units = min(units, _telling(sample))
        return se, *[units - 1] * 3, support, *percentiles(defined, estimate, self.level, units)


def _telling(sample: Reweighed) -> float:
    """How many rows the spread of the resamples rests on, if uneven weights make that a heavy few."""
    if "sampling" not in sample.table.columns:
        return np.inf
    weight, counts = sample.table["sampling"].to_numpy(), sample.counts
    weight = weight / weight.max()
    total, squares, fourth = (counts @ weight**power for power in (1, 2, 4))
    return float(2 + squares**2 / fourth / unevenness(counts.sum(), total, squares))


def _support(sample: Reweighed) -> float:
    """The units that the value rests on: those that add to a sum or, in a ranking, those of the rarest class."""
    counts, unit = sample.counts, sample.units
    terms = sample.layout.estimand.terms

    def size(rows: Array) -> float:
        return float(counts[rows].sum() if unit is None else len(np.unique(unit[rows])))

    def class_sizes(labels: pl.Series) -> Array:
        codes = labels.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        if unit is None:
            sizes = np.bincount(codes, counts)
        else:
            sizes = np.bincount(np.unique(np.stack([codes, unit]), axis=1)[0])
        present: Array = sizes[sizes > 0]
        return present

    adding = [rows for name, term in terms.items() if (rows := term.adds(sample.inputs(name))) is not None]
    if len(adding) == len(terms) > 1:
        return size(np.any(adding, axis=0))
    everyone = size(np.ones(len(counts), dtype=bool))
    return min(everyone, *(term.support(sample.inputs(name), class_sizes) for name, term in terms.items()))
