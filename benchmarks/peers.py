"""plmetrics beside other libraries. Every answer is checked against ours before anything is timed."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import polars as pl
import polars_ds as pds
from rapidstats import drift
from rapidstats import metrics as rapid
from sklearn import metrics as sk

import plmetrics as pm
from benchmarks.chart import draw
from benchmarks.harness import best_time, make_log, print_table

PEERS = ("rapidstats", "polars-ds", "scikit-learn")
Run = Callable[[], Any]


@dataclass(frozen=True)
class Job:
    name: str
    floor: float
    """The ratio to reach."""
    ours: Run
    peers: dict[str, Run]
    read: Callable[[Any], Any] = lambda answer: answer
    """Picks the part of an answer to compare. It is not timed."""


def numbers(answer: Any) -> np.ndarray:
    """Any library's answer as a flat array, in group order."""
    if isinstance(answer, pl.DataFrame):
        answer = answer.sort("g").drop("g") if "g" in answer.columns else answer
        answer = answer.drop("n", "n_missing", "n_positive", strict=False)
    return np.asarray(answer, dtype=float).ravel()


class Idioms:
    """Each library's best way to group, on data that is already in its own format."""

    def __init__(self, log: pl.DataFrame) -> None:
        self.log = log
        self.pandas = log.to_pandas()

    def select(self, *exprs: pl.Expr) -> Run:
        return lambda: self.log.select(exprs)

    def group_by(self, *exprs: pl.Expr) -> Run:
        return lambda: self.log.lazy().group_by("g").agg(exprs).collect()

    def loop(self, metric: Callable[[pl.DataFrame], Any], *columns: str) -> Run:
        def run() -> list[Any]:
            parts = self.log.select("g", *columns).partition_by("g", as_dict=True)
            return [metric(parts[key]) for key in sorted(parts)]

        return run

    def apply(self, metric: Callable[[Any], Any], *columns: str) -> Run:
        return lambda: self.pandas.groupby("g")[list(columns)].apply(metric).tolist()


def grouped_auc(name: str, floor: float, on: Idioms) -> Job:
    return Job(
        name,
        floor,
        on.group_by(pm.roc_auc("y", "s")),
        {
            "rapidstats": on.loop(lambda d: rapid.roc_auc(d["y"], d["s"]), "y", "s"),
            "polars-ds": on.group_by(pds.query_roc_auc("y", "s")),
            "scikit-learn": on.apply(lambda d: sk.roc_auc_score(d["y"], d["s"]), "y", "s"),
        },
    )


def rank_jobs(on: Idioms) -> Iterator[Job]:
    log = on.log
    y, s, w = log["y"], log["s"], log["w"]
    arrays = y.to_numpy(), s.to_numpy()
    yield Job(
        "`pm.roc_auc`",
        4,
        on.select(pm.roc_auc("y", "s")),
        {
            "rapidstats": lambda: rapid.roc_auc(y, s),
            "polars-ds": on.select(pds.query_roc_auc("y", "s")),
            "scikit-learn": lambda: sk.roc_auc_score(*arrays),
        },
    )
    yield grouped_auc("`pm.roc_auc`, 100 groups", 3, on)
    rows, groups = log.height // 5, max(log.height // 500, 1)
    yield grouped_auc(f"`pm.roc_auc`, {rows:,} rows in {groups:,} groups", 20, Idioms(make_log(rows, groups)))
    yield Job(
        "weighted `pm.roc_auc`",
        1.5,
        on.select(pm.roc_auc("y", "s", weight="w")),
        {
            "rapidstats": lambda: rapid.roc_auc(y, s, w),
            "scikit-learn": lambda: sk.roc_auc_score(*arrays, sample_weight=w.to_numpy()),
        },
    )
    yield Job(
        "`pm.average_precision`",
        3,
        on.select(pm.average_precision("y", "s")),
        {
            "rapidstats": lambda: rapid.average_precision(y, s),
            "polars-ds": on.select(pds.query_binary_metrics("y", "s").struct.field("avg_precision")),
            "scikit-learn": lambda: sk.average_precision_score(*arrays),
        },
    )
    yield Job(
        "`eval.roc_curve`",
        3,
        lambda: log.eval.roc_curve("y", "s"),
        {
            "polars-ds": on.select(pds.query_tpr_fpr("y", "s").struct.unnest()),
            "scikit-learn": lambda: pl.DataFrame(
                sk.roc_curve(*arrays, drop_intermediate=False), ["fpr", "tpr", "threshold"], orient="col"
            ),
        },
        # The libraries differ in the order of the points, and in whether there is one for flagging nothing.
        lambda curve: curve.filter(pl.col("threshold").is_finite()).sort("threshold").select("threshold", "fpr", "tpr"),
    )


def summary_jobs(on: Idioms) -> Iterator[Job]:
    log = on.log
    y, s = log["y"], log["s"]

    def rapid_rates(y: pl.Series, s: pl.Series) -> list[float]:
        matrix = rapid.confusion_matrix(y, s >= 0.5)
        return [matrix.precision, matrix.tpr, matrix.fbeta, matrix.acc]

    def sk_rates(y: Any, s: Any) -> list[float]:
        (tn, fp), (fn, tp) = sk.confusion_matrix(y, s >= 0.5)
        return [tp / (tp + fp), tp / (tp + fn), 2 * tp / (2 * tp + fp + fn), (tp + tn) / len(y)]

    def five(rates: Any, area: Any, auc: Any) -> Callable[[Any], list[float]]:
        return lambda d: [*rates(d["y"], d["s"])[:3], area(d["y"], d["s"]), auc(d["y"], d["s"])]

    yield Job(
        "`eval.binary`: precision, recall, F1, AP, AUC; 100 groups",
        2.5,
        lambda: log.eval.binary(
            "y", "s", by="g", metrics=["precision", "recall", "f1", "average_precision", "roc_auc"]
        ),
        {
            "rapidstats": on.loop(five(rapid_rates, rapid.average_precision, rapid.roc_auc), "y", "s"),
            "polars-ds": lambda: on.group_by(pds.query_binary_metrics("y", "s").alias("all"))().unnest("all"),
            "scikit-learn": on.apply(five(sk_rates, sk.average_precision_score, sk.roc_auc_score), "y", "s"),
        },
    )
    matrix = pds.query_confusion_matrix("y", "s", all_metrics=True).alias("all")
    yield Job(
        "`eval.binary`: precision, recall, F1, accuracy",
        4,
        lambda: log.eval.binary("y", "s", metrics=["precision", "recall", "f1", "accuracy"]),
        {
            "rapidstats": lambda: rapid_rates(y, s),
            "polars-ds": lambda: (
                log.lazy().select(matrix).collect().unnest("all").select("precision", "tpr", "f1", "acc")
            ),
            "scikit-learn": lambda: sk_rates(y.to_numpy(), s.to_numpy()),
        },
    )
    errors = sk.mean_squared_error, sk.mean_absolute_error, sk.r2_score
    yield Job(
        "`pm.mse`, `pm.mae`, `pm.r2`; 100 groups",
        5,
        on.group_by(pm.mse("t", "s"), pm.mae("t", "s"), pm.r2("t", "s")),
        {
            "polars-ds": on.group_by(
                pds.query_l2("t", "s").alias("mse"),
                pds.query_l1("t", "s").alias("mae"),
                pds.query_r2("t", "s").alias("r2"),
            ),
            "scikit-learn": on.apply(lambda d: [error(d["t"], d["s"]) for error in errors], "t", "s"),
        },
    )
    reference = make_log(log.height, positives=0.3, seed=1).select("s")

    def rapid_stability() -> float:
        # Its own bins are of equal width, so it needs the deciles to give the same index.
        deciles = reference["s"].quantile([k / 10 for k in range(1, 10)], "linear")
        return drift.psi(reference["s"], s, bins=[-1.0, *deciles, 2.0])

    yield Job(
        "`eval.stability`, 10 bins, a reference frame as long",
        2,
        lambda: log.eval.stability("s", reference=reference).select("stability_index"),
        {"rapidstats": rapid_stability},
    )


def measure(job: Job) -> list[Any]:
    expected = numbers(job.read(job.ours()))
    ours = best_time(job.ours, repeats=7)
    times = {}
    for peer, run in job.peers.items():
        start = time.perf_counter()
        answer = run()
        first = time.perf_counter() - start
        answer = numbers(job.read(answer))
        np.testing.assert_allclose(answer, expected, rtol=1e-9, atol=1e-12, err_msg=f"{job.name}: {peer}")
        # A loop over groups that runs this long has warmed itself up.
        times[peer] = first if first > 15 else best_time(run)
    return [job.name, ours, *(times.get(peer) for peer in PEERS), min(times.values()) / ours, f"{job.floor:g}"]


def report(rows: int, chart: Path | None = None) -> None:
    on = Idioms(make_log(rows))
    results = print_table(
        ["job", "plmetrics", *PEERS, "ratio", "floor"], map(measure, chain(rank_jobs(on), summary_jobs(on)))
    )
    scores = on.log["s"].to_numpy()
    sort = best_time(lambda: np.sort(scores))
    print(f"\nGeometric mean of the ratios: {geometric_mean(result[-2] for result in results):.1f}.")
    print(f"A bare `np.sort` of the scores takes {sort:.3f} s, so AUC takes {results[0][1] / sort:.2f} times that.")
    if chart is not None:
        draw(chart, [(name.replace("`", ""), ratio, float(floor)) for name, *_, ratio, floor in results])
