"""Any metric under new weights for its rows. The bootstrap is built on this, and so is leaving a segment out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from plmetrics.core.callback import Computed, as_array, sortable, weights
from plmetrics.core.terms import Comoment, Extreme, Rows, Sum, Term, identity
from plmetrics.inference.estimand import Estimand
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.resampling import Ranking
from plmetrics.kernels.threads import PARALLEL_ROWS, parallel_map
from plmetrics.metrics.base.ranked import Ranked

Reweigh = Callable[[Array], Array | pl.Series]
"""From how often each row counts, as a row for each weighting, to the term's value under each."""

# The formula is applied to this many weightings at a time, which bounds the memory of their terms.
_BATCH = 2048


def _per_row(term: Term) -> dict[str, pl.Expr]:
    """What a term needs of each row. Rows that it does not use are blank, so that they can be merged."""
    rows = term.rows
    if isinstance(term, Sum):
        # The weight stays apart: rounding would let its scale decide which products tie, and so the rows' order.
        weight = {} if rows.weight is None else {"weight": rows.mask(rows.weight)}
        return {"amount": replace(term, rows=Rows(rows.used)).amount(), **weight}
    if isinstance(term, Extreme):
        return {"value": rows.mask(term.value)}
    if isinstance(term, Comoment):
        return {"weight": Sum(rows).amount(), "x": rows.mask(term.x), "y": rows.mask(term.y)}
    assert isinstance(term, Computed)
    return {"used": rows.used, **term.columns(), **({} if rows.weight is None else {"weight": rows.weight})}


class Layout:
    """The distinct columns that an estimand's terms need, with each row's `unit` if rows come in units."""

    def __init__(self, estimand: Estimand, unit: pl.Expr | None) -> None:
        self.estimand = estimand
        self.columns = {} if unit is None else {"unit": unit}
        self.roles: dict[str, dict[str, str]] = {}
        names: dict[Hashable, str] = {}
        for name, term in estimand.terms.items():
            wanted = _per_row(term)
            self.roles[name] = {role: names.setdefault(identity(e), str(len(names))) for role, e in wanted.items()}
            self.columns |= {self.roles[name][role]: expr for role, expr in wanted.items()}
        if estimand.repeats is not None:
            self.columns["repeats"] = estimand.repeats

    def samples(self, groups: Groups, columns: Mapping[str, pl.Series]) -> Iterator[Reweighed]:
        """Each group's distinct rows in one fixed order, so that the order they came in cannot matter."""
        keys = ["group", *(name for name in self.columns if name != "repeats")]
        count = pl.col("repeats").sum() if "repeats" in columns else pl.len().cast(pl.Float64)
        table = pl.DataFrame({**columns, "group": groups.ids()}).group_by(keys).agg(count=count).sort(keys)
        offsets = np.searchsorted(table["group"].to_numpy(), np.arange(len(groups) + 1)).tolist()
        for start, end in pairwise(offsets):
            yield Reweighed(self, table.slice(start, end - start))


@dataclass(frozen=True, eq=False)
class Reweighed:
    """One group's distinct rows."""

    layout: Layout
    table: pl.DataFrame

    @property
    def counts(self) -> Array:
        return self.table["count"].to_numpy()

    @property
    def units(self) -> Array | None:
        """Each row's unit, numbered from 0 in ascending order."""
        return self.table["unit"].rle_id().to_numpy().astype(np.intp) if "unit" in self.table.columns else None

    def inputs(self, name: str) -> dict[str, pl.Series]:
        return {role: self.table[column] for role, column in self.layout.roles[name].items()}

    def values(self, total: int, block: Callable[[int, range], tuple[Array, Array]]) -> Array:
        """The formula under `total` weightings, with NaN where it is undefined.

        `block(number, which)` gives how often each row counts in those weightings, and a factor for their sums.
        """
        estimand, rows = self.layout.estimand, self.table.height
        terms = {name: _prepare(term, self.inputs(name)) for name, term in estimand.terms.items()}
        size = min(max(PARALLEL_ROWS // rows, 1), _BATCH)

        def run(number: int) -> dict[str, Array | pl.Series]:
            times, factor = block(number, range(number * size, min((number + 1) * size, total)))
            found = {name: reweigh(times) for name, reweigh in terms.items()}
            return {n: v * factor if isinstance(estimand.terms[n], Sum | Comoment) else v for n, v in found.items()}

        # A kernel may call Polars, which a worker thread must not. It then finds its own work to share out.
        threaded = all(isinstance(t, Ranked) or not isinstance(t, Computed) for t in estimand.terms.values())
        values, blocks, step = [], range(-(-total // size)), _BATCH // size
        for first in blocks[::step]:
            parts = parallel_map(run, blocks[first : first + step], rows=rows * total * threaded)
            table = pl.DataFrame({name: _joined([part[name] for part in parts]) for name in terms})
            values.append(table.select(estimand.formula.cast(pl.Float64)).to_series().to_numpy())
        return np.concatenate(values)


def _joined(parts: Sequence[Array | pl.Series]) -> pl.Series:
    """A term's values from all blocks. A matrix has a column for each field of a struct."""
    if isinstance(parts[0], pl.Series):
        return pl.concat(pl.Series(part) for part in parts)
    values = np.concatenate(parts)
    if values.ndim == 1:
        return pl.Series(values, nan_to_null=True)
    return pl.DataFrame(values, schema=list(map(str, range(values.shape[1]))), orient="row").to_struct()


def _sums(times: Array, amount: Array) -> Array:
    # A matrix product could round differently with the number of threads.
    sums: Array = np.einsum("bn,n->b", times, amount)
    return sums


def _prepare(term: Term, inputs: Mapping[str, pl.Series]) -> Reweigh:
    def number(role: str, blank: float = 0.0) -> Array:
        return inputs[role].cast(pl.Float64).fill_null(blank).to_numpy()

    if isinstance(term, Sum):
        amount = number("amount") * (number("weight") if "weight" in inputs else 1.0)
        return lambda times: _sums(times, amount)
    if isinstance(term, Extreme):
        sign = 1 if term.largest else -1
        value = sign * number("value", np.nan)
        return lambda times: sign * np.fmax.reduce(np.where(times > 0, value, np.nan), axis=1)
    if isinstance(term, Comoment):
        w = number("weight")
        x, y = (v - (w * v).sum() / w.sum() for v in (number("x"), number("y")))
        wx, wy, wxy = w * x, w * y, w * x * y
        return lambda times: _sums(times, wxy) - _sums(times, wx) * (_sums(times, wy) / _sums(times, w))
    assert isinstance(term, Computed)
    return _prepare_computed(term, inputs)


def _prepare_computed(term: Computed, inputs: Mapping[str, pl.Series]) -> Reweigh:
    used, weight = as_array(inputs["used"]), weights(inputs)
    if isinstance(term, Ranked):
        weight = weight if used.all() else used * (1.0 if weight is None else weight)
        positive = as_array(inputs["positive"].fill_null(False))
        ranking = Ranking(sortable(inputs["score"]), positive, weight, descending=term.descending)

        def finished(times: Array) -> Array:
            curve = ranking.steps(times)
            return np.column_stack([formula(curve) for formula in term.formulas])

        return finished

    def reweigh(times: Array) -> pl.Series:
        """Each weighting becomes a group of the rows that it counts, for the term's own kernel."""
        which, rows = np.nonzero(times * used)
        counted = times[which, rows] * (1.0 if weight is None else weight[rows])
        columns = {role: column.gather(rows) for role, column in inputs.items()} | {"weight": pl.Series(counted)}
        return term.kernel(Groups(np.searchsorted(which, np.arange(len(times) + 1))), columns)

    return reweigh
