"""What an interval costs."""

from __future__ import annotations

from functools import partial

import numpy as np
from rapidstats import Bootstrap

from benchmarks.harness import best_time, make_log, print_table, warm_time

COUNTED = ["accuracy", "precision", "recall", "f1", "mcc"]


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
