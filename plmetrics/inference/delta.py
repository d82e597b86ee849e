"""The delta method: a formula's variance from the sums of its terms' products, which stream and merge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from plmetrics.core.callback import numerically
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import record
from plmetrics.core.terms import Piece, Rows, Sum, Term
from plmetrics.inference.bounds import critical
from plmetrics.inference.estimand import STANDARD_ERROR, Estimand
from plmetrics.kernels.groups import Array

Pair = tuple[str, str]

# The step of the numerical derivative, in standard deviations of the term.
_STEP = 1e-3
# A variance below this share of the parts that cancel in it is rounding.
_DUST = 1e-13


def applies(estimand: Estimand) -> bool:
    return all(term.smooth for term in estimand.terms.values())


def standard_error(estimand: Estimand, ledger: Ledger, level: float) -> pl.Expr:
    def mean(rows: Rows, value: pl.Expr) -> pl.Expr:
        total, weight = (ledger.earlier.read(estimand.repeated(Sum(rows, v, name="mean"))) for v in (value, None))
        return ledger.constant(total / weight)

    sums = {name: found for name, term in estimand.terms.items() if (found := term.as_sum(mean)) is not None}
    keys = {name: ledger.key(estimand.repeated(sums.get(name, term))) for name, term in estimand.terms.items()}
    values = {name: ledger.refer(key) for name, key in keys.items()}
    pairs = list(combinations_with_replacement(sums, 2))
    if estimand.cluster is not None:
        repeated = {keys[name]: estimand.repeated(term) for name, term in sums.items()}
        gathered = ledger.read(ClusterProducts(estimand.rows, estimand.cluster, repeated, name="by_cluster"))
        products = {pair: gathered.struct.field(str(i)) for i, pair in enumerate(pairs)}
        units, support = gathered.struct.field("units"), gathered.struct.field("support")
        return Linear(estimand.formula, level, counted=False).standard_error(values, products, units, support)
    products = {
        (a, b): ledger.read(estimand.repeated(sums[a].times(sums[b])), product_name(sums[a].name, sums[b].name))
        for a, b in pairs
        if not sums[a].disjoint(sums[b])
    }
    units = ledger.read(estimand.repeated(Sum(Rows(estimand.rows.used), name="units")))
    counted = all(term.value is None for term in sums.values())
    typical = typical_weight(estimand.rows, ledger) if counted else None
    return Linear(estimand.formula, level, counted).standard_error(values, products, units, units, typical)


def product_name(first: str, second: str) -> str:
    return "*".join(sorted((first, second)))


def typical_weight(rows: Rows, ledger: Ledger) -> pl.Expr:
    if rows.weight is None:
        return pl.lit(1.0)
    total = Sum(rows)
    return ledger.read(total.times(total), "squared_weights") / ledger.read(total, "weights")


@dataclass(frozen=True, eq=False)
class ClusterProducts(Term):
    """The products of each pair of sums, taken cluster by cluster, with the number of clusters."""

    cluster: pl.Expr
    sums: dict[str, Sum]
    """By their keys in the ledger."""

    @property
    def keys(self) -> Mapping[str, pl.Expr]:
        return {"cluster": self.cluster}

    def pieces(self) -> Sequence[Piece]:
        read = pl.any_horizontal(term.amount() != 0 for term in self.sums.values())
        sums = [Piece(term.aggregate().cast(pl.Float64), name=term.name, of=[key]) for key, term in self.sums.items()]
        return [Piece(self.rows.used.any(), name="units"), Piece(read.any(), name="support"), *sums]

    def merge(self, pieces: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> pl.Expr:
        units, support, *sums = pieces
        products = {str(i): (a * b).sum() for i, (a, b) in enumerate(combinations_with_replacement(sums, 2))}
        return record({"units": units.sum(), "support": support.sum(), **products})


@dataclass(frozen=True, eq=False)
class Linear:
    """A formula over named sums. `counted` says that they are all counts of independent rows."""

    formula: pl.Expr
    level: float
    counted: bool

    def standard_error(
        self,
        values: Mapping[str, pl.Expr],
        products: Mapping[Pair, pl.Expr],
        units: pl.Expr,
        support: pl.Expr,
        typical: pl.Expr | None = None,
    ) -> pl.Expr:
        """`STANDARD_ERROR`, from each term's value and from the sum over units of each product that is not always 0."""
        pairs, names = list(products), list(values)
        sizes = {"units": units, "support": support, "typical": pl.lit(1.0) if typical is None else typical}
        inputs = {**values, **{f"product {i}": products[pair] for i, pair in enumerate(pairs)}, **sizes}

        def finish(given: dict[str, Array]) -> Sequence[Array]:
            sums = {pair: given[f"product {i}"] for i, pair in enumerate(pairs)}
            return self._finish({name: given[name] for name in names}, sums, *(given[name] for name in sizes))

        return numerically(finish, inputs, list(STANDARD_ERROR.to_schema()))

    def _at(self, values: Mapping[str, Array], changes: Sequence[tuple[str, Array]]) -> Array:
        """The formula with one term changed, as a row for each change."""
        columns = {
            name: np.concatenate([new if changed == name else value for changed, new in changes])
            for name, value in values.items()
        }
        results = pl.DataFrame(columns, nan_to_null=True).select(self.formula.cast(pl.Float64))
        return results.to_series().to_numpy().reshape(len(changes), -1)

    def _finish(
        self, values: Mapping[str, Array], products: Mapping[Pair, Array], units: Array, support: Array, typical: Array
    ) -> Sequence[Array]:
        steps = {a: _STEP * np.sqrt(square) for (a, b), square in products.items() if a == b}
        moves = [(name, values[name] + k * step) for name, step in steps.items() for k in (1, -1, 2, -2)]
        moved = self._at(values, moves).reshape(len(steps), 4, len(units))
        slopes = {
            name: np.where(step > 0, (8 * (up - down) - (far_up - far_down)) / (12 * step), 0.0)
            for (name, step), (up, down, far_up, far_down) in zip(steps.items(), moved, strict=True)
        }
        parts = np.array([(1 + (a != b)) * slopes[a] * slopes[b] * total for (a, b), total in products.items()])
        # The number of units is fixed, which narrows the interval of a total and leaves that of a rate alone.
        variance = parts.sum(axis=0) - np.sum([slope * values[n] for n, slope in slopes.items()], axis=0) ** 2 / units
        still = (variance <= _DUST * np.abs(parts).sum(axis=0)) | (variance <= (1e-11 * moved[0, 0]) ** 2)
        variance = np.where(still, 0.0, variance if self.counted else variance * units / (units - 1))
        low = high = np.full(len(units), np.nan)
        if self.counted and still.any():
            low, high = self._score_bounds(values, products, typical)
        # Squares that have left the range of floats say nothing about the error.
        sound = [(values[name] == 0) | ((step > 1e-140) & np.isfinite(step)) for name, step in steps.items()]
        se = np.where((units >= 2) & np.all(sound, axis=0), np.sqrt(variance), np.nan)
        df = np.full(len(units), np.inf) if self.counted else units - 1
        return se, df, support, low, high

    def _score_bounds(
        self, values: Mapping[str, Array], products: Mapping[Pair, Array], typical: Array
    ) -> tuple[Array, Array]:
        """Where counts show no variation: z² rows more in an empty cell, or the same share fewer in a full one.

        For a proportion, that is exactly Wilson's bound.
        """
        total = np.sum(list(values.values()), axis=0)
        weight = np.where(total > 0, np.sum([products[name, name] for name in values], axis=0) / total, typical)
        rows = critical(self.level, np.inf) ** 2 * weight
        changes = [
            (name, np.where(count > 0, count * (count / (count + rows)), rows)) for name, count in values.items()
        ]
        # The counts as they are give the other end, where a formula reads only one.
        results = self._at(values, [*changes, next(iter(values.items()))])
        return np.fmin.reduce(results), np.fmax.reduce(results)
