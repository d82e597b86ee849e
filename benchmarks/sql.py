"""A query beside the same expression written by hand, and beside the window query that DuckDB needs for AUC."""

from __future__ import annotations

import duckdb
import numpy as np
import polars as pl

import plmetrics as pm
from benchmarks.harness import best_time, make_log, print_table

# Mid-ranks, so that ties count half.
WINDOW_AUC = """
    SELECT g, (sum(place) FILTER (WHERE y = 1) - sum(y) * (sum(y) + 1) / 2) / (sum(y) * (count(*) - sum(y))) AS auc
    FROM (
        SELECT g, y, rank() OVER (PARTITION BY g ORDER BY s) + (count(*) OVER (PARTITION BY g, s) - 1) / 2 AS place
        FROM log
    ) GROUP BY g ORDER BY g
"""


def report(rows: int) -> None:
    log = make_log(rows)
    duck = duckdb.connect()
    duck.register("given", log.select("g", "y", "s").to_arrow())
    duck.execute("CREATE TABLE log AS FROM given")
    groups = log.lazy().group_by("g")
    rates = [pm.precision("y", "s", threshold=0.4, weight="w"), pm.brier("y", "s"), pl.len()]
    jobs = {
        "AUC": ("roc_auc(y, s)", groups.agg(pm.roc_auc("y", "s")), lambda: duck.sql(WINDOW_AUC).pl()),
        "weighted precision, Brier, count": (
            "precision(y, s, threshold => 0.4, weight => w), brier(y, s), count(*)",
            groups.agg(rates),
            None,
        ),
    }

    def measure(name: str) -> list[object]:
        calls, plan, peer = jobs[name]
        runs = [
            lambda: pm.sql(f"SELECT g, {calls} FROM log GROUP BY g ORDER BY g", log=log).collect(),
            plan.sort("g").collect,
        ]
        for other in filter(None, (runs[1], peer)):
            np.testing.assert_allclose(other().cast(pl.Float64), runs[0]().cast(pl.Float64), rtol=1e-9)
        # Taking turns keeps a drift in the machine's speed out of the ratio.
        query, by_hand = np.min([[best_time(run, repeats=1) for run in runs] for _ in range(25)], axis=0).tolist()
        return [name, query, by_hand, query / by_hand, peer and best_time(peer)]

    print_table(["100 groups", "`pm.sql`", "by hand", "ratio", "DuckDB window query"], map(measure, jobs))
