"""The term behind rank metrics: one sort, shared by every formula that reads it."""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
import polars as pl

from plmetrics.core.callback import Computed, as_array, per_group, sortable, weights
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import bound, if_defined, record
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Inputs, Reweigh, Sum
from plmetrics.kernels import resampling
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ranking import Steps, near_one, steps
from plmetrics.kernels.threads import in_batches

Route: TypeAlias = Literal["auto", "numpy", "native"]
RankFormula: TypeAlias = Callable[[Steps], Any]


RANKING = "ranking"
"""A further key of a state's scores: which of the rankings of K classes a row is in."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking(Computed, ABC):
    """Formulas over the rows in score order. A state holds the scores' counts on a grid, in place of pieces."""

    descending: bool
    formulas: list[RankFormula] = field(default_factory=list, compare=False)

    own_keys: ClassVar[tuple[str, ...]] = ()
    sizes: ClassVar[tuple[str, ...]] = ()
    """The totals that its value holds beside the formulas'."""

    @property
    def merges(self) -> bool:
        return True

    def two_class_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows with this term's `columns`, as rows with its `own_keys`, a `score` and `positive`."""
        return rows

    def too_long(self, rows: pl.LazyFrame) -> pl.Expr | None:
        """Which scores a Float64 would round, if their dtype allows any."""
        return None


@dataclass(frozen=True, eq=False)
class Ranked(Ranking):
    """A struct with the value of each formula. Two identical callbacks would sort twice."""

    positive: pl.Expr
    score: pl.Expr
    native: bool
    pooled: tuple[tuple[pl.Expr, pl.Expr], ...] = ()
    """Further pairs of `positive` and `score` that each row adds to the ranking, on the native route."""

    threadsafe = True

    @property
    def merges(self) -> bool:
        return not self.pooled

    @property
    def scatters(self) -> bool:
        return not self.native

    def too_long(self, rows: pl.LazyFrame) -> pl.Expr | None:
        if (dtype := rows.select(self.score).collect_schema().dtypes()[0]).is_float():
            return None
        return self.score.to_physical().cast(pl.Float64).abs() >= (1e15 if dtype.is_decimal() else 2.0**53)

    def columns(self) -> dict[str, pl.Expr]:
        return {"score": self.score, "positive": self.positive}

    @property
    def result(self) -> pl.DataType:
        return pl.Struct({str(i): pl.Float64 for i in range(len(self.formulas))})

    def aggregate(self) -> pl.Expr:
        return self._natively() if self.native else super().aggregate()

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        def finish(part: Groups, score: Array, positive: Array, weight: Array | None) -> list[Array]:
            weight = None if weight is None else near_one(part, weight)
            curve = steps(part, score, positive, weight, descending=self.descending)
            return [formula(curve) for formula in self.formulas]

        positive = as_array(columns["positive"])
        values = in_batches(finish, groups, sortable(columns["score"]), positive, weights(columns))
        return pl.DataFrame([pl.Series(str(i), value) for i, value in enumerate(values)]).to_struct()

    def alone(self, value: pl.Expr, ledger: Ledger) -> pl.Expr | None:
        def kernel(groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
            return pl.Series(self.kernel(groups, columns).struct.unnest().to_series().to_numpy(), nan_to_null=True)

        if self.native or not value.meta.eq(_field(ledger.read(self), 0)):
            return None
        return per_group(kernel, self.rows, self.columns(), pl.Float64(), ledger)

    def reweighed(self, inputs: Inputs) -> Reweigh:
        used, weight = as_array(inputs["used"]), weights(inputs)
        weight = weight if used.all() else used * (1.0 if weight is None else weight)
        positive = as_array(inputs["positive"])
        ranking = resampling.Ranking(sortable(inputs["score"]), positive, weight, descending=self.descending)

        def finished(times: Array) -> Array:
            curve = ranking.steps(times)
            return np.column_stack([formula(curve) for formula in self.formulas])

        return finished

    def support(self, inputs: Inputs, class_sizes: Callable[[pl.Series], Array]) -> float:
        return float(class_sizes(inputs["positive"]).min())

    def _natively(self) -> pl.Expr:
        def listed(positive: pl.Expr, score: pl.Expr) -> pl.Expr:
            tp, fp = (Sum(self.rows.among(side)).amount() for side in (positive, ~positive))
            return pl.struct(score=score, tp=tp, fp=fp).filter(self.rows.used).implode()

        rows = listed(self.positive, self.score)
        if self.pooled:
            rows = rows.list.concat([listed(*pair) for pair in self.pooled])
        ordered = rows.list.eval(pl.element().sort_by(bound("score"), descending=self.descending))
        # As in `near_one`: a power of two rounds nothing, and keeps products of weights in range.
        unit = 1.0 if self.rows.weight is None else 2.0 ** ((bound("tp") + bound("fp")).max().log(2).floor())
        totals = pl.struct((bound(name).cast(pl.Float64) / unit).cum_sum() for name in ("tp", "fp"))
        curve = ordered.list.eval(totals.filter(bound("score").ne_missing(bound("score").shift(-1))))
        values = {str(i): formula(_ExpressionSteps()) for i, formula in enumerate(self.formulas)}
        return curve.list.agg(record(values)).first()


class _ExpressionSteps:
    """`Steps` as expressions over a list of running totals."""

    def __init__(self) -> None:
        self.tp, self.fp = bound("tp"), bound("fp")
        self.tp_before, self.fp_before = (total.shift(1, fill_value=0.0) for total in (self.tp, self.fp))
        self.gain = self.tp - self.tp_before
        self.positives, self.negatives = self.max(self.tp), self.max(self.fp)

    def sum(self, per_step: pl.Expr) -> pl.Expr:
        return per_step.sum()

    def max(self, per_step: pl.Expr) -> pl.Expr:
        return per_step.max().fill_null(0.0)

    def each(self, per_group: pl.Expr) -> pl.Expr:
        return per_group

    def where(self, condition: pl.Expr, then: Any, otherwise: Any) -> pl.Expr:
        return pl.when(condition).then(then).otherwise(otherwise)

    def onwards(self, per_step: pl.Expr) -> pl.Expr:
        return per_step.cum_sum(reverse=True)


def score_to_rank(sample: Sample, role: str = "y_score") -> pl.Expr:
    """The scores. The trivial ones all tie."""
    score = sample.exact(role)
    return pl.lit(0.0) if sample.trivial else score


def read_ranked(ledger: Ledger, term: Ranked, formula: RankFormula) -> pl.Expr:
    """The formula's value, from the sort that the ledger already has for these rows, if any."""
    shared = ledger.shared(term)
    shared.formulas.append(formula)
    return _field(ledger.read(shared, term.name), len(shared.formulas) - 1)


def _field(results: pl.Expr, formula: int) -> pl.Expr:
    return if_defined(results.struct.field(str(formula)))
