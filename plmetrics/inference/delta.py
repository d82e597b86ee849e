"""The delta method: a formula's variance from the sums of its terms' products, which stream and merge."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from plmetrics.core.callback import numerically
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import record
from plmetrics.core.terms import Events, Extreme, Piece, Rows, Sum, Term, identity
from plmetrics.inference.bounds import critical
from plmetrics.inference.estimand import STANDARD_ERROR, Estimand
from plmetrics.kernels.groups import Array
from plmetrics.kernels.uneven import lacking, unevenness

Pair = tuple[str, str]

# The step of the numerical derivative, in standard deviations of the term.
_STEP = 1e-3
# A variance below this share of the parts that cancel in it is rounding.
_DUST = 1e-13
# The degrees of freedom that are left if one row is all of a variance.
_TAIL = 0.7
# A cell is nearly empty up to the first number of rows, and not at all from the second.
_FEW = (5, 10)


def _mapped(change: Callable[[Any], Any], nested: Any) -> Any:
    """The same mappings and sequences, with each item changed."""
    if isinstance(nested, Mapping):
        return {key: _mapped(change, item) for key, item in nested.items()}
    return [_mapped(change, item) for item in nested] if isinstance(nested, Sequence) else change(nested)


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
    classes = _classes(sums, values, estimand.rows, ledger) if estimand.rows.weight is not None else []
    events = [name for name, term in sums.items() if isinstance(term, Events)]
    amounts = [] if estimand.paired else [name for name, term in sums.items() if term.value is not None]
    if estimand.cluster is not None:
        repeated = {keys[name]: estimand.repeated(term) for name, term in sums.items()}
        gathered = ledger.read(ClusterProducts(estimand.rows, estimand.cluster, repeated, name="by_cluster"))
        products = {pair: gathered.struct.field(str(i)) for i, pair in enumerate(pairs)}
        units, support = gathered.struct.field("units"), gathered.struct.field("support")
        largest = {name: gathered.struct.field(f"largest {i}") for i, name in enumerate(sums) if name in amounts}
        linear = Linear(estimand.formula, level, counted=False, classes=classes, largest=largest, events=events)
        return linear.standard_error(
            values, products, units, support, typical_weight(estimand.rows, ledger) if events else None
        )
    products = {
        (a, b): ledger.read(estimand.repeated(sums[a].times(sums[b])), product_name(sums[a].name, sums[b].name))
        for a, b in pairs
        if not sums[a].disjoint(sums[b])
    }
    units = ledger.read(estimand.repeated(Sum(Rows(estimand.rows.used), name="units")))
    counted = all(term.value is None for term in sums.values())
    typical = typical_weight(estimand.rows, ledger) if counted or events else None
    largest = {
        name: ledger.refinement(
            Extreme(Rows(estimand.rows.used), _unsigned(sums[name].amount()), True), f"largest_{sums[name].name}"
        )
        for name in amounts
    }
    # McNemar's test reads the discordant counts from the plain variance.
    padded = estimand.paired and counted and estimand.definition.interval != "mcnemar"
    linear = Linear(estimand.formula, level, counted, classes, largest, padded, events)
    return linear.standard_error(values, products, units, units, typical)


def _unsigned(amount: pl.Expr) -> pl.Expr:
    """Infinity for a negative amount, since a sum of both signs has no one side that large amounts would push it to."""
    return pl.when(amount >= 0).then(amount).otherwise(math.inf)


class Weights(NamedTuple):
    """The sums of one class of weighted rows. `seen` has Σ w²ab for each pair of terms, and `spread` has Σ wab."""

    seen: Mapping[Pair, pl.Expr]
    spread: Mapping[Pair, pl.Expr]
    sizes: Sequence[pl.Expr]
    """The number of rows, Σ w and Σ w²."""


def _classes(sums: Mapping[str, Sum], values: Mapping[str, pl.Expr], rows: Rows, ledger: Ledger) -> list[Weights]:
    """Positives and negatives are apart where the terms allow, because they are often sampled at different rates."""
    apart, members, found = all(term.sided for term in sums.values()), defaultdict(list), []
    for name, term in sums.items():
        members[identity(term.rows) if apart else None].append(name)
    for names in members.values():
        own, seen, spread = sums[names[0]].rows if apart else rows, {}, {}
        for a, b in combinations_with_replacement(names, 2):
            if not sums[a].disjoint(sums[b]):
                name = product_name(sums[a].name, sums[b].name)
                seen[a, b] = ledger.refinement(sums[a].times(sums[b]), f"{name} by row")
                once = replace(sums[a], rows=Rows(sums[a].rows.used)).times(sums[b])
                spread[a, b] = (
                    values[a] if a == b and sums[a].value is None else ledger.refinement(once, f"{name} once")
                )
        total, first = Sum(own), min(sums[name].name for name in names)
        sizes = {"rows": Sum(Rows(own.used), pl.lit(1.0)), "weights": total, "squares": total.times(total)}
        found.append(Weights(seen, spread, [ledger.refinement(t, f"{n} beside {first}") for n, t in sizes.items()]))
    return found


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
        amounts = [i for i, term in enumerate(self.sums.values()) if term.value is not None]
        largest = {f"largest {i}": _unsigned(sums[i]).max() for i in amounts}
        return record({"units": units.sum(), "support": support.sum(), **products, **largest})


@dataclass(frozen=True, eq=False)
class Linear:
    """A formula over named sums. `counted` says that they are all counts of independent rows."""

    formula: pl.Expr
    level: float
    counted: bool
    classes: Sequence[Weights] = ()
    largest: Mapping[str, pl.Expr] = field(default_factory=dict)
    """The most that one unit adds to each sum of amounts."""
    padded: bool = False
    """Whether to allow for nearly empty cells in the variance, as a difference has no range to shape its interval."""
    events: Sequence[str] = ()

    def standard_error(
        self,
        values: Mapping[str, pl.Expr],
        products: Mapping[Pair, pl.Expr],
        units: pl.Expr,
        support: pl.Expr,
        typical: pl.Expr | None = None,
    ) -> pl.Expr:
        """`STANDARD_ERROR`, from each term's value and from the sum over units of each product that is not always 0."""
        sizes = units, support, pl.lit(1.0) if typical is None else typical
        inputs: list[pl.Expr] = []

        def place(column: pl.Expr) -> int:
            inputs.append(column)
            return len(inputs) - 1

        places = _mapped(place, (values, products, *sizes, self.classes, self.largest))
        return numerically(
            lambda given: self._finish(*_mapped(lambda i: given[str(i)], places)),
            {str(i): column for i, column in enumerate(inputs)},
            list(STANDARD_ERROR.to_schema()),
        )

    def _at(self, values: Mapping[str, Array], changes: Sequence[tuple[str, Array]]) -> Array:
        """The formula with one term changed, as a row for each change."""
        columns = {
            name: np.concatenate([new if changed == name else value for changed, new in changes])
            for name, value in values.items()
        }
        results = pl.DataFrame(columns, nan_to_null=True).select(self.formula.cast(pl.Float64))
        return results.to_series().to_numpy().reshape(len(changes), -1)

    def _finish(
        self,
        values: Mapping[str, Array],
        products: Mapping[Pair, Array],
        units: Array,
        support: Array,
        typical: Array,
        classes: Sequence[Any],
        largest: Mapping[str, Array],
    ) -> Sequence[Array]:
        steps = {a: _STEP * np.sqrt(square) for (a, b), square in products.items() if a == b}
        moves = [(name, values[name] + k * step) for name, step in steps.items() for k in (1, -1, 2, -2)]
        moved = self._at(values, moves).reshape(len(steps), 4, len(units))
        slopes = {
            name: np.where(step > 0, (8 * (up - down) - (far_up - far_down)) / (12 * step), 0.0)
            for (name, step), (up, down, far_up, far_down) in zip(steps.items(), moved, strict=True)
        }

        def weighed(products: Mapping[Pair, Array]) -> Array:
            return np.array([(1 + (a != b)) * slopes[a] * slopes[b] * total for (a, b), total in products.items()])

        parts = weighed(products)
        # The number of units is fixed, which narrows the interval of a total and leaves that of a rate alone.
        variance = parts.sum(axis=0) - np.sum([slope * values[n] for n, slope in slopes.items()], axis=0) ** 2 / units
        still = (variance <= _DUST * np.abs(parts).sum(axis=0)) | (variance <= (1e-11 * moved[0, 0]) ** 2)
        variance = variance if self.counted else variance * units / (units - 1)
        more = sum(lacking(weighed(seen).sum(0), weighed(spread).sum(0), *sizes) for seen, spread, sizes in classes)
        variance = np.where(still, 0.0, variance + more)
        if self.padded:
            variance += np.maximum(self._padding(values, products, typical) - more, 0)
        low = high = np.full(len(units), np.nan)
        if self.counted and (still.any() or not np.all(list(values.values()))):
            low, high = self._score_bounds(values, products, typical, still)
        for name in self.events:
            # As for a count of 0: z² rows more.
            ends = self._at(values, [(name, k * critical(self.level, np.inf) ** 2 * typical) for k in (0, 1)])
            low, high = np.where(values[name] == 0, np.sort(ends, axis=0), (low, high))
        # Squares that have left the range of floats say nothing about the error.
        sound = [(values[name] == 0) | ((step > 1e-140) & np.isfinite(step)) for name, step in steps.items()]
        se = np.where((units >= 2) & np.all(sound, axis=0), np.sqrt(variance), np.nan)
        df = np.full(len(units), np.inf) if self.counted else units - 1
        ends = np.stack([df, df])
        # Uneven weights are allowed for above, so amounts must be uneven beyond them.
        even = np.fmin(
            units, sum(weight / squares * weight for _, _, (_, weight, squares) in classes) if classes else units
        )
        for name, most in largest.items():
            total, squares, slope = values[name], products[name, name], slopes[name]
            # The largest amount's share of the variance, which is less where other terms add to it or cancel it.
            part = slope**2 * (squares - total**2 / units) / variance
            share = most**2 / squares * np.minimum(part, part**-0.5)
            open_side = np.stack([slope < 0, slope > 0]) & np.isfinite(most)
            ends = np.fmin(ends, np.where(open_side, _TAIL / (unevenness(even, total, squares) * share), np.inf))
        return se, df, *np.maximum(ends, np.minimum(df, 2)), support, low, high

    def _padding(self, values: Mapping[str, Array], products: Mapping[Pair, Array], typical: Array) -> Array:
        """The variance of part of a row more in each cell, in the manner of Agresti and Min."""
        row = {name: np.where(count > 0, products[name, name] / count, typical) for name, count in values.items()}
        changes = [(name, count + row[name]) for name, count in values.items()]
        *moved, still = self._at(values, [*changes, next(iter(values.items()))])
        fewest = np.min([count / row[name] for name, count in values.items()], axis=0)
        padding: Array = np.interp(fewest, _FEW, (0.6, 0)) * np.nansum((moved - still) ** 2, axis=0)
        return padding

    def _score_bounds(
        self, values: Mapping[str, Array], products: Mapping[Pair, Array], typical: Array, still: Array
    ) -> tuple[Array, Array]:
        """z² rows more in an empty cell, or where counts show no variation, the same share fewer in a full one.

        For a proportion, that is exactly Wilson's bound.
        """
        total = np.sum(list(values.values()), axis=0)
        weight = np.where(total > 0, np.sum([products[name, name] for name in values], axis=0) / total, typical)
        rows = critical(self.level, np.inf) ** 2 * weight
        changes = [
            (name, np.where(count > 0, count * (count / (count + rows * still)), rows))
            for name, count in values.items()
        ]
        # The counts as they are give the other end, where a formula reads only one.
        results = self._at(values, [*changes, next(iter(values.items()))])
        return np.fmin.reduce(results), np.fmax.reduce(results)
