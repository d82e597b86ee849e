"""The term behind rank metrics: one sort, shared by every formula that reads it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import polars as pl

from plmetrics.core.callback import Computed, as_array, sortable, weights
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import bound, record, undefined_as_null
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Sum
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.ranking import Steps, near_one, steps
from plmetrics.kernels.threads import in_batches

Route: TypeAlias = Literal["auto", "numpy", "native"]
RankFormula: TypeAlias = Callable[[Steps], Any]


@dataclass(frozen=True, eq=False)
class Ranked(Computed):
    """A struct with the value of each formula. Two identical callbacks would sort twice."""

    positive: pl.Expr
    score: pl.Expr
    descending: bool
    native: bool
    formulas: list[RankFormula] = field(default_factory=list, compare=False)
    pooled: tuple[tuple[pl.Expr, pl.Expr], ...] = ()
    """Further pairs of `positive` and `score` that each row adds to the ranking, on the native route."""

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

        positive = as_array(columns["positive"].fill_null(False))
        values = in_batches(finish, groups, sortable(columns["score"]), positive, weights(columns))
        return pl.DataFrame({str(i): value for i, value in enumerate(values)}).to_struct()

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


def score_to_rank(sample: Sample, role: str = "y_score") -> pl.Expr:
    """The scores. The trivial ones all tie."""
    score = sample.exact(role)
    return pl.lit(0.0) if sample.trivial else score


def read_ranked(ledger: Ledger, term: Ranked, formula: RankFormula) -> pl.Expr:
    """The formula's value, from the sort that the ledger already has for these rows, if any."""
    shared = ledger.shared(term)
    shared.formulas.append(formula)
    return undefined_as_null(ledger.read(shared).struct.field(str(len(shared.formulas) - 1)))
