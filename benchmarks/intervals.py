"""What an interval costs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import polars as pl
from rapidstats import Bootstrap

from benchmarks.harness import best_time, make_log, print_table, warm_time
from benchmarks.memory import peak_megabytes

COUNTED = ["accuracy", "precision", "recall", "f1", "mcc"]


def _default_job(rows: int, design: dict[str, Any]) -> Callable[[], object]:
    log = make_log(rows, 20).with_columns(customer=pl.int_range(rows) // 6)
    return partial(log.eval.binary, "y", "s", by="g", **design)


def _peak(rows: int, design: dict[str, Any]) -> float:
    _default_job(rows, design)()
    return peak_megabytes()


def _default_table(rows: int) -> None:
    """Memory is the peak of a fresh process that makes the rows and then the table."""

    def measured(design: dict[str, Any]) -> tuple[float, float]:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            peak = fresh.submit(_peak, rows, design).result()
        return warm_time(_default_job(rows, design)), peak

    def row(name: str, plain: dict[str, Any], more: dict[str, Any]) -> list[object]:
        (seconds, peak), (slower, higher) = measured(plain), measured({**plain, **more, "ci": 0.95})
        return [name, seconds, slower, slower / seconds, peak, higher, higher / peak]

    designs = ("plain", {}, {}), ("weighted", {"weight": "w"}, {}), ("clustered", {}, {"cluster": "customer"})
    header = [
        f"`eval.binary`, {rows:,} rows in 20 groups",
        "seconds",
        "with `ci`",
        "ratio",
        "peak MB",
        "with `ci`",
        "ratio",
    ]
    print_table(header, (row(*design) for design in designs))


def report(rows: int) -> None:
    log = make_log(rows).eval
    jobs = {
        "five count metrics": partial(log.binary, "y", "s", metrics=COUNTED),
        "the same, 100 groups": partial(log.binary, "y", "s", metrics=COUNTED, by="g"),
        "the same, weighted": partial(log.binary, "y", "s", metrics=COUNTED, by="g", weight="w"),
        "AUC": partial(log.binary, "y", "s", metrics="roc_auc"),
        "AUC, 100 groups": partial(log.binary, "y", "s", metrics="roc_auc", by="g"),
        "AUC, 100 groups, weighted": partial(log.binary, "y", "s", metrics="roc_auc", by="g", weight="w"),
        "MSE, RMSE, MAE, R², bias": partial(log.regression, "t", "s"),
        "MSE, RMSE, MAE, R², bias; 100 groups": partial(log.regression, "t", "s", by="g"),
    }
    times = ((name, warm_time(job), warm_time(partial(job, ci=0.95))) for name, job in jobs.items())
    print_table(["closed form", "values", "with `ci=0.95`", "ratio"], ([*row, row[2] / row[1]] for row in times))

    _default_table(rows // 10)

    small = make_log(rows // 100)
    ours = partial(small.eval.binary, "y", "s", metrics="roc_auc", ci=0.95, ci_method="bootstrap", resamples=1000)
    peers = {
        f"rapidstats, {draws}": partial(Bootstrap(1000, sampling_method=draws, seed=0).roc_auc, small["y"], small["s"])
        for draws in ("poisson", "multinomial")
    }
    bounds = np.array(ours().select("roc_auc_low", "roc_auc", "roc_auc_high").row(0))
    for peer in peers.values():
        # The two draw different resamples, so their bounds agree only to a part of the width.
        np.testing.assert_allclose(peer(), bounds, rtol=0, atol=0.2 * np.ptp(bounds))
    seconds = best_time(ours)
    results = [(name, best_time(peer, repeats=1)) for name, peer in peers.items()]
    header = [f"bootstrap of AUC, {small.height:,} rows by 1,000", "seconds", "ratio"]
    print_table(header, [("plmetrics", seconds, None), *((name, time, time / seconds) for name, time in results)])
