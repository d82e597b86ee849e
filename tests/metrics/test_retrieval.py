"""One query's metrics, against every order of its ties, scikit-learn and trec_eval."""

import math

import numpy as np
import polars as pl
import pytest
from retrieval_oracles import EXACT, OF_ONE_ORDER, over_all_orders
from sklearn.metrics import ndcg_score
from support import assert_same, evaluate, public_data

import plmetrics as pm

OTHERS = {
    "ndcg": {"gain": "exponential"},
    "precision_at_k": {"denominator": "retrieved"},
    "recall_at_k": {"denominator": "capped"},
    "average_precision_at_k": {"denominator": "capped"},
}


def by_query(rows, *values):
    return rows.group_by("q").agg(*values).sort("q").drop("q")


@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in OF_ONE_ORDER), *OTHERS.items()])
def test_ties_give_the_mean_over_all_their_orders(name, options):
    rng, depths = np.random.default_rng(0), (1, 2, 3, 5, 9, None)
    q = np.repeat(np.arange(40), rng.integers(1, 8, 40))
    score = pl.Series(rng.choice([-math.inf, -0.0, 0.0, 2.5, math.nan], len(q)), nan_to_null=True)
    rows = pl.DataFrame({"q": q, "rel": rng.choice([-1, 0, 0, 1, 3], len(q)), "s": score})
    found = by_query(rows, *(getattr(pm, name)("rel", "s", k=k, **options).alias(str(k)) for k in depths))
    for row, query in zip(found.to_dicts(), rows.partition_by("q"), strict=True):
        lists = query["rel"].to_list(), query["s"].to_list()
        assert_same(row, {str(k): over_all_orders(name, *lists, k, **options) for k in depths})


@pytest.mark.parametrize("k", [1, 10, None])
def test_ndcg_of_many_queries_with_ties_is_scikit_learns(k):
    rng = np.random.default_rng(1)
    relevance, score = rng.integers(0, 4, (200, 30)), rng.integers(0, 12, (200, 30))
    rows = pl.DataFrame({"q": np.repeat(np.arange(200), 30), "rel": relevance.ravel(), "s": score.ravel()})
    found = by_query(rows, pm.ndcg("rel", "s", k=k))["ndcg"].mean()
    assert found == pytest.approx(ndcg_score(relevance, score, k=k), rel=1e-12)


@pytest.mark.parametrize(
    ("name", "k", "published"),
    [
        ("average_precision_at_k", None, 0.1785),
        ("reciprocal_rank", None, 0.4064),
        ("precision_at_k", 10, 0.3000),
        ("recall_at_k", 100, 0.4980),
        ("hit_rate_at_k", 10, 0.6667),
        ("ndcg", None, 0.4021),
        ("ndcg", 10, 0.3016),
        ("average_precision_at_k", 10, 0.0259),
    ],
)
def test_trec_evals_published_values(name, k, published):
    run = pl.read_csv(public_data("trec_run.csv"), schema_overrides={"score": pl.Float64})
    for rows in (run, run.sample(fraction=1, shuffle=True, seed=0)):
        table = rows.eval.retrieval("relevance", "score", query="query", k=k)
        assert table[name].item() == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Int128, pl.Float32, pl.Decimal(9, 2), pl.Boolean], ids=str)
@pytest.mark.parametrize("name", EXACT)
def test_any_numbers_will_do(name, dtype):
    data = {"rel": [1, 0, 1, 1, 0], "s": [1, 1, 0, None, 0]}
    found = evaluate(pl.DataFrame(data).cast(dtype), getattr(pm, name)("rel", "s", k=3))
    assert found == pytest.approx(float(over_all_orders(name, *data.values(), 3)))


@pytest.mark.parametrize("name", EXACT)
def test_nothing_retrieved_is_0_and_nothing_relevant_is_null(name):
    metric = getattr(pm, name)
    assert evaluate({"rel": [1, 0], "s": [None, None]}, metric("rel", "s", k=1)) == 0
    assert evaluate({"rel": [0, -1], "s": [1, 2]}, metric("rel", "s")) is None
    assert evaluate({"rel": [0, -1], "s": [1, 2]}, metric("rel", "s", zero_division=1)) == 1


def test_huge_scores_rank_exactly_and_huge_gains_do_not_overflow():
    rows = {"rel": [0, 0, 5000], "s": [2**62 + 2, 2**62 + 1, 2**62]}
    assert evaluate(rows, pm.ndcg("rel", "s", gain="exponential")) == 0.5
    assert evaluate(rows, pm.ndcg(pl.col("rel") * 3e304, "s", k=10**12)) == 0.5


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pm.ndcg("rel", "s", k=0), "k must be at least 1"),
        (lambda: pm.ndcg("rel", "s", k=2.5), "k must be a whole number"),
        (lambda: pm.ndcg("rel", "s", gain="square"), "gain"),
        (lambda: pm.ndcg("rel", "s", weight="s"), "column 's' differs within a query"),
        (lambda: pm.ndcg("far", "s"), "column 'far' has an infinite value"),
        (lambda: pm.ndcg("text", "s"), "column 'text' must be numeric"),
        (lambda: pm.ndcg("rel", "s", ci=0.95), "no interval.*retrieval"),
    ],
)
def test_bad_input(make, words):
    rows = pl.DataFrame({"rel": [1, 0], "s": [1, 2], "far": [math.inf, 0], "text": ["a", "b"]})
    with pytest.raises((ValueError, TypeError), match=words):
        rows.eval.metrics(make())
