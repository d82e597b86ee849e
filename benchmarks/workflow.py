"""What the tables built on a cut-off table cost, beside that table."""

from __future__ import annotations

import polars as pl

import plmetrics as pm
from benchmarks.harness import make_log, print_table, warm_time


def report(rows: int) -> None:
    log = make_log(rows).eval
    profit, chosen = pm.metric("profit", tp="w", fp=-0.5), pl.col("t") > pl.col("s")
    jobs = {
        "`cutoffs`": lambda: log.cutoffs("y", "s", by="g"),
        "`best_cutoff`: F1": lambda: log.best_cutoff("y", "s", "f1", by="g"),
        "`best_cutoff`: recall, two constraints": lambda: log.best_cutoff(
            "y", "s", "recall", at_least={"precision": 0.5}, at_most={"fpr": 0.05}, by="g"
        ),
        "`best_cutoff`: per-row profit": lambda: log.best_cutoff("y", "s", profit, by="g"),
        "`best_cutoff`: chosen on half, reported on half": lambda: log.best_cutoff(
            "y", "s", "f1", choose_on=chosen, report_on=~chosen, by="g"
        ),
        "`gains`": lambda: log.gains("y", "s", by="g"),
    }
    times = {name: warm_time(run) for name, run in jobs.items()}
    print_table(
        ["100 groups", "seconds", "times `cutoffs`"], [(n, t, t / times["`cutoffs`"]) for n, t in times.items()]
    )
