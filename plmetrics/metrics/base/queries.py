"""What the metrics of one query's ranking share: their inputs, and one sort for all of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.callback import Computed, as_array, sortable
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongValue, arg, opt, tab
from plmetrics.core.registry import Call, Family
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Rows
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.retrieval import Ranking
from plmetrics.kernels.threads import in_batches
from plmetrics.metrics.base.averages import check_average

Formula: TypeAlias = Callable[[Ranking, int | None], Array]
# Most of the work is on the top of each query, so a batch can be larger than usual.
_BATCH = 1 << 17


@dataclass(frozen=True, eq=False)
class Retrieved(Computed):
    """A struct of every formula that was `asked` of a query's ranking, each at its k. Null without a relevant item."""

    relevance: pl.Expr
    score: pl.Expr
    asked: list[tuple[Formula, int | None]] = field(default_factory=list, compare=False)

    in_runs = True

    @property
    def result(self) -> pl.Struct:
        return pl.Struct({str(i): pl.Float64 for i in range(len(self.asked))})

    def columns(self) -> dict[str, pl.Expr]:
        return {"relevance": self.relevance, "score": self.score}

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        depths, score = [k for _, k in self.asked], columns["score"]
        depth = None if None in depths else max(filter(None, depths))

        def judge(queries: Groups, relevance: Array, score: Array, scored: Array | None) -> list[Array]:
            ranking = Ranking(queries, relevance, score, scored, depth)
            defined = queries.max(relevance > 0)
            # Rounding may leave a perfect ranking just above 1.
            return [np.where(defined, np.minimum(formula(ranking, k), 1.0), np.nan) for formula, k in self.asked]

        scored = as_array(score.is_not_null()) if score.has_nulls() else None
        score = score if scored is None else score.fill_null(strategy="zero")
        found = in_batches(judge, groups, columns["relevance"].to_numpy(), sortable(score), scored, size=_BATCH)
        return pl.DataFrame(found, self.result.to_schema(), orient="col", nan_to_null=True).to_struct()

    def per_row(self) -> dict[str, pl.Expr]:
        raise WrongValue(
            "The items of one query are not a sample, so its ranking has no interval.",
            f"For one over queries, use {tab('retrieval')}, or {tab('compare')} with {opt('per')}.",
        )


def check_k(k: int | None) -> int | None:
    if k is not None and options.whole("k", k, -(2**63), 2**53) < 1:
        raise WrongValue(f"{arg('k')} must be at least 1, not {k!r}.", "It is the number of top places that count.")
    return None if k is None else int(k)


def query_weight(sample: Sample) -> pl.Expr | None:
    """The weight that a query's rows share, if they have one."""
    if (weight := sample.rows.weight) is None:
        return None
    largest = sample.max("weight", weight)
    cure = "Give all of a query's rows its weight."
    sample.doubt("weight", largest > sample.min("weight", weight), "differs within a query", cure)
    return largest


def ask(sample: Sample, formula: Formula, k: int | None) -> pl.Expr:
    """A formula of the query's ranking, from the sort that it shares with all others."""
    sample.finite("relevance")
    inputs = sample.numeric("relevance").expr, sample.exact("score")
    term = sample.ledger.shared(Retrieved(Rows(sample.rows.used), *inputs, name="ranking"))
    term.asked.append((formula, k))
    return sample.read(term).struct.field(str(len(term.asked) - 1))


def _retrieval(
    formula: Callable[..., Array],
    relevance: IntoColumn,
    score: IntoColumn,
    *,
    k: int | None = None,
    zero_division: float | None = None,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
) -> Call:
    """Parameters
    ----------
    relevance, score
        One query's items. Relevance above 0 is relevant. The highest score comes first, a null score means "not
        retrieved", and tied scores give the mean over their orders.
    k
        How many of the top places count. By default the whole list.
    zero_division
        0 or 1: the value of a query with no relevant item, which is otherwise null.
    weight, where
        The query's weight in a mean over queries, which must be the same on all its rows, and a condition that picks
        the rows.
    """
    k = check_k(k)
    check_average("binary", zero_division)

    def judged(sample: Sample) -> pl.Expr:
        query_weight(sample)
        value = ask(sample, formula, k)
        return value if zero_division is None else sample.unless_empty(value.fill_null(float(zero_division)))

    return Call({"relevance": relevance, "score": score, "weight": weight, "where": where}, judged, nullable=("score",))


retrieval = Family("retrieval", _retrieval)
