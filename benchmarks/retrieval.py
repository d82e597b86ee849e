"""NDCG@10 over queries of 100 items, beside each peer that is installed."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import polars as pl

import plmetrics as pm
from benchmarks.harness import best_time, print_table

ITEMS, K = 100, 10
Run = Callable[[], float]


def make_run(queries: int) -> pl.DataFrame:
    """Grades 0 to 3, with a relevant item in each query. Scores do not tie even as Float32, which trec_eval uses."""
    rng = np.random.default_rng(0)
    grade = rng.choice(4, (queries, ITEMS), p=[0.8, 0.1, 0.06, 0.04])
    grade[:, 0] = np.maximum(grade[:, 0], 1)
    score = (rng.normal(size=grade.shape) + grade / 2).argsort().argsort() + rng.random(grade.shape) / 2
    query, item = np.indices(grade.shape).reshape(2, -1)
    return pl.DataFrame({"query": query, "item": item, "relevance": grade.ravel(), "score": score.ravel()})


def _mean(log: pl.DataFrame, value: pl.Expr) -> Run:
    return lambda: log.lazy().group_by("query").agg(value=value).select(pl.mean("value")).collect().item()


def _dcg(grades: pl.Expr) -> pl.Expr:
    return (grades / (grades.cum_count() + 1).log(2)).sum()


def _sorted(log: pl.DataFrame) -> Run:
    grade = pl.col("relevance")
    return _mean(log, _dcg(grade.sort_by("score", descending=True).head(K)) / _dcg(grade.sort(descending=True).head(K)))


def _polars_ds(log: pl.DataFrame) -> Run:
    import polars_ds

    return _mean(log, polars_ds.query_ndcg_score("relevance", "score", k=K, ignore_ties=True))


def _nested(log: pl.DataFrame) -> list[dict[str, dict[str, float]]]:
    """The judgments and the run as the dictionaries that two peers take. Making them is not timed."""
    names = [str(item) for item in range(ITEMS)]
    parts = (log.filter(pl.col("relevance") > 0), "relevance"), (log, "score")
    return [
        {
            str(query): {names[item]: value for item, value in zip(items, values, strict=True)}
            for query, items, values in rows.group_by("query").agg("item", column).iter_rows()
        }
        for rows, column in parts
    ]


def _pytrec_eval(log: pl.DataFrame) -> Run:
    import pytrec_eval

    judgments, run = _nested(log)
    judge = pytrec_eval.RelevanceEvaluator(judgments, {f"ndcg_cut.{K}"})
    return lambda: float(np.mean([one[f"ndcg_cut_{K}"] for one in judge.evaluate(run).values()]))


def _ranx(log: pl.DataFrame) -> Run:
    import ranx

    judgments, run = _nested(log)
    ready = ranx.Qrels(judgments), ranx.Run(run)
    return lambda: float(ranx.evaluate(*ready, f"ndcg@{K}"))


PEERS = {"polars": _sorted, "polars_ds": _polars_ds, "pytrec_eval": _pytrec_eval, "ranx": _ranx}


def _times(log: pl.DataFrame, peer: Run) -> list[float]:
    def ours() -> float:
        return pm.Eval(log).retrieval("relevance", "score", query="query", k=K, metrics="ndcg")["ndcg"].item()

    np.testing.assert_allclose(ours(), peer(), rtol=1e-9)
    # Taking turns keeps a drift in the machine's speed out of the ratio.
    own, theirs = np.min([[best_time(ours, 3), best_time(peer, 3)] for _ in range(2)], axis=0).tolist()
    return [own, theirs, theirs / own]


def report(rows: int) -> None:
    log = make_run(max(rows // ITEMS, 1))
    shuffled = log.sample(fraction=1, shuffle=True, seed=0)
    jobs = [(name, log, make) for name, make in PEERS.items() if find_spec(name)]
    jobs.insert(1, ("polars, rows shuffled", shuffled, _sorted))
    header = [f"NDCG@{K}, {log.height // ITEMS:,} queries", "plmetrics", "peer", "ratio"]
    print_table(header, ([name, *_times(data, make(data))] for name, data, make in jobs))
    if absent := [name for name in PEERS if not find_spec(name)]:
        print(f"\nNot installed, and skipped: {', '.join(absent)}.")
