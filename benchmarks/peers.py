"""plmetrics beside other libraries. Every answer is checked against ours before anything is timed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import polars_ds as pds
from rapidstats import metrics as rapid
from sklearn import metrics as sk

import plmetrics as pm
from benchmarks.harness import best_time, make_log, print_table

PEERS = ("rapidstats", "polars-ds", "scikit-learn")
Run = Callable[[], Any]


@dataclass(frozen=True)
class Job:
    name: str
    ours: Run
    peers: dict[str, Run]


def numbers(answer: Any) -> np.ndarray:
    """Any library's answer as a flat array, in group order."""
    if isinstance(answer, pl.DataFrame):
        answer = answer.sort("g").drop("g") if "g" in answer.columns else answer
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


def grouped_auc(name: str, on: Idioms) -> Job:
    return Job(
        name,
        on.group_by(pm.roc_auc("y", "s")),
        {
            "rapidstats": on.loop(lambda d: rapid.roc_auc(d["y"], d["s"]), "y", "s"),
            "polars-ds": on.group_by(pds.query_roc_auc("y", "s")),
            "scikit-learn": on.apply(lambda d: sk.roc_auc_score(d["y"], d["s"]), "y", "s"),
        },
    )


def jobs(rows: int) -> Iterator[Job]:
    on = Idioms(make_log(rows))
    y, s = on.log["y"], on.log["s"]
    yield Job(
        "`pm.roc_auc`",
        on.select(pm.roc_auc("y", "s")),
        {
            "rapidstats": lambda: rapid.roc_auc(y, s),
            "polars-ds": on.select(pds.query_roc_auc("y", "s")),
            "scikit-learn": lambda: sk.roc_auc_score(y.to_numpy(), s.to_numpy()),
        },
    )
    yield grouped_auc("`pm.roc_auc`, 100 groups", on)


def measure(job: Job) -> list[object]:
    expected = numbers(job.ours())
    ours = best_time(job.ours)
    times = {}
    for peer, run in job.peers.items():
        np.testing.assert_allclose(numbers(run()), expected, rtol=1e-9, atol=1e-12, err_msg=f"{job.name}: {peer}")
        times[peer] = best_time(run)
    return [job.name, ours, *(times.get(peer) for peer in PEERS), min(times.values()) / ours]


def report(rows: int) -> None:
    print_table(["job", "plmetrics", *PEERS, "ratio"], map(measure, jobs(rows)))
