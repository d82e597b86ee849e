"""How well one query's items are ranked, by trec_eval's conventions. `eval.retrieval` averages over queries."""

from __future__ import annotations

from functools import partial

import numpy as np

from plmetrics.core.options import one_of
from plmetrics.core.registry import UNIT, declared
from plmetrics.kernels.groups import Array
from plmetrics.kernels.retrieval import Ranking
from plmetrics.metrics.base.queries import retrieval

_OF_RELEVANT = {"denominator": partial(one_of, allowed=("relevant", "capped"))}


def _relevant(r: Ranking, k: int | None, denominator: str) -> Array:
    return np.minimum(r.relevant, k) if k and denominator == "capped" else r.relevant


@retrieval("higher", UNIT, checks={"gain": partial(one_of, allowed=("linear", "exponential"))})
def ndcg(r: Ranking, k: int | None, *, gain: str = "linear") -> Array:
    """Σ gain / log₂(rank + 1) over the top k, as a share of the same for the ideal ranking.

    The gain is the relevance, or with `gain="exponential"` 2^relevance − 1. Relevance below 0 gains nothing.

    Examples
    --------
    >>> items = pl.DataFrame({"relevance": [0, 0, 2], "score": [0.9, 0.5, 0.1]})
    >>> items.select(pm.ndcg("relevance", "score")).item()
    0.5
    """
    ideal, best = r.ideal
    top = ideal.groups.max(best)

    def gains(relevance: Array, top: Array) -> Array:
        # In units of the query's largest, so that nothing overflows.
        return relevance / top if gain == "linear" else np.exp2(relevance - top) * -np.expm1(-np.log(2) * relevance)

    found = r.sum(r.expected(gains(r.relevance, r.groups.each(top))) / np.log2(r.rank + 1), k)
    return np.divide(found, ideal.sum(gains(best, ideal.groups.each(top)) / np.log2(ideal.rank + 1), k))


@declared(known_as=("recip_rank",), confused_with=("mrr", "mean_reciprocal_rank"))
@retrieval("higher", UNIT)
def reciprocal_rank(r: Ranking, k: int | None) -> Array:
    """1 / the rank of the first relevant item, or 0 if none is in the top k. Its mean over queries is MRR.

    Examples
    --------
    >>> items = pl.DataFrame({"relevance": [1, 0, 1], "score": [0.5, 0.9, 0.1]})
    >>> items.select(pm.reciprocal_rank("relevance", "score")).item()
    0.5
    """
    return r.sum(r.first_hit / r.rank, k)


@retrieval("higher", UNIT, checks={"denominator": partial(one_of, allowed=("k", "retrieved"))})
def precision_at_k(r: Ranking, k: int | None, *, denominator: str = "k") -> Array:
    """The relevant items in the top k, divided by k.

    `denominator="retrieved"` divides by the number retrieved where that is less, as does `k=None`.

    Examples
    --------
    >>> items = pl.DataFrame({"relevance": [1, 0, 1], "score": [0.9, 0.5, 0.5]})
    >>> items.select(pm.precision_at_k("relevance", "score", k=2)).item()
    0.75
    """
    return np.divide(r.sum(r.hit, k), k if k and denominator == "k" else np.clip(r.retrieved, 1, k))


@retrieval("higher", UNIT, checks=_OF_RELEVANT)
def recall_at_k(r: Ranking, k: int | None, *, denominator: str = "relevant") -> Array:
    """The share of all relevant items that are in the top k.

    `denominator="capped"` divides by k where there are more relevant items than that.

    Examples
    --------
    >>> items = pl.DataFrame({"relevance": [1, 0, 1], "score": [0.9, 0.5, None]})
    >>> items.select(pm.recall_at_k("relevance", "score", k=10)).item()
    0.5
    """
    return np.divide(r.sum(r.hit, k), _relevant(r, k, denominator))


@declared(known_as=("success_at_k",), confused_with=("hit_rate",))
@retrieval("higher", UNIT)
def hit_rate_at_k(r: Ranking, k: int | None) -> Array:
    """1 if a relevant item is in the top k, and otherwise 0.

    Examples
    --------
    >>> items = pl.DataFrame({"relevance": [0, 1, 0], "score": [0.9, 0.5, 0.1]})
    >>> items.select(pm.hit_rate_at_k("relevance", "score", k=2)).item()
    1.0
    """
    # The chances add up to 1 only roughly where a hit is certain.
    return np.where(r.sum(r.surely_hit, k) > 0, 1.0, r.sum(r.first_hit, k))


@declared(confused_with=("map", "map_at_k", "mean_average_precision"))
@retrieval("higher", UNIT, checks=_OF_RELEVANT)
def average_precision_at_k(r: Ranking, k: int | None, *, denominator: str = "relevant") -> Array:
    """The sum of the precisions at each relevant item in the top k, divided by all relevant items. Its mean is MAP.

    `denominator="capped"` divides by k where there are more relevant items than that.

    Examples
    --------
    >>> items = pl.DataFrame({"relevance": [1, 0, 1], "score": [0.5, 0.9, 0.1]})
    >>> items.select(pm.average_precision_at_k("relevance", "score", k=2)).item()
    0.25
    """
    return np.divide(r.sum(r.hit * r.hits_so_far / r.rank, k), _relevant(r, k, denominator))
