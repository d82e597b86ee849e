"""Any metric under new weights for its rows. The bootstrap is built on this, and so is leaving a segment out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from plmetrics.core.terms import identity
from plmetrics.inference.estimand import Estimand
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.threads import PARALLEL_ROWS, parallel_map

# The formula is applied to this many weightings at a time, which bounds the memory of their terms.
_BATCH = 2048


class Layout:
    """The distinct columns that an estimand's terms need, with each row's `unit` if rows come in units."""

    def __init__(self, estimand: Estimand, unit: pl.Expr | None) -> None:
        self.estimand = estimand
        self.columns = {} if unit is None else {"unit": unit}
        self.roles: dict[str, dict[str, str]] = {}
        names: dict[Hashable, str] = {}
        for name, term in estimand.terms.items():
            wanted = term.per_row()
            self.roles[name] = {role: names.setdefault(identity(e), str(len(names))) for role, e in wanted.items()}
            self.columns |= {self.roles[name][role]: expr for role, expr in wanted.items()}
        if estimand.rows.weight is not None:
            self.columns["sampling"] = estimand.rows.mask(estimand.rows.weight)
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
        terms = {name: term.reweighed(self.inputs(name)) for name, term in estimand.terms.items()}
        size = min(max(PARALLEL_ROWS // rows, 1), _BATCH)

        def run(number: int) -> dict[str, Array | pl.Series]:
            times, factor = block(number, range(number * size, min((number + 1) * size, total)))
            found = {name: reweigh(times) for name, reweigh in terms.items()}
            return {n: v * factor if estimand.terms[n].additive else v for n, v in found.items()}

        # A kernel that calls Polars finds its own work to share out.
        threaded = all(term.threadsafe for term in estimand.terms.values())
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
