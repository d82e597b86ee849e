"""Coverage and width of 95% intervals under uneven weights, rare positives and heavy tails.

Each replicate is a group. The true value is the metric on a large population, or exact where tails are heavy.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import plmetrics as pm
from benchmarks.coverage import draw
from benchmarks.harness import print_table

INPUTS = {"binary": ("y", "s", "rival"), "regression": ("t", "t1", "rival_t")}
METRICS = {
    **dict.fromkeys(("recall", "precision", "roc_auc", "average_precision", "log_loss"), "binary"),
    **dict.fromkeys(("mae", "rmse"), "regression"),
}
RIVAL = 1.5
"""The second model's errors, as a multiple of the first's."""


@dataclass(frozen=True)
class Case:
    size: int = 600
    weights: Callable[[np.random.Generator, int], np.ndarray] | None = None
    """They have nothing to do with the outcome, so the true value is the unweighted one."""
    options: Mapping[str, Any] = field(default_factory=dict)

    def rows(self, groups: int, size: int, seed: int) -> pl.DataFrame:
        rows, signal = draw(groups, size, seed, **self.options), pl.col("t")
        rival = signal + RIVAL * (pl.col("t2") - signal)
        rows = rows.with_columns(rival_t=rival, rival=1 / (1 + (-self.options.get("shift", -0.8) - rival).exp()))
        return rows.with_columns(w=self.weights(np.random.default_rng(seed + 7), rows.height)) if self.weights else rows

    def truth(self, population: int) -> dict[str, tuple[float, float]]:
        """Each metric of the two models."""
        rows = self.rows(1, population, 2)
        found = {
            metric: tuple(
                getattr(rows.eval, task)(INPUTS[task][0], model, metrics=metric)[metric].item()
                for model in INPUTS[task][1:]
            )
            for metric, task in METRICS.items()
        }
        return found | ({"rmse": (0.6 * 3**0.5, RIVAL * 0.6 * 3**0.5)} if self.options.get("heavy") else {})


CASES = {
    "ordinary": Case(),
    "24 rows": Case(24),
    "1% of rows weigh 100": Case(weights=lambda rng, n: np.where(rng.random(n) < 0.01, 100.0, 1.0)),
    "2% of rows weigh 60": Case(weights=lambda rng, n: np.where(rng.random(n) < 0.02, 60.0, 1.0)),
    "log-normal weights, σ = 2": Case(weights=lambda rng, n: rng.lognormal(0, 2, n)),
    "1% positives": Case(options={"shift": -3.3}),
    "1% positives, 3,000 rows": Case(3000, options={"shift": -3.3}),
    "t(3) errors": Case(options={"heavy": True}),
    "clustered, `cluster=` left out": Case(options={"clustered": True}),
}


def coverage(case: Case, replicates: int, population: int) -> dict[str, dict[str, tuple[float, float]]]:
    """For each table and metric: the share of defined intervals that hold the truth, and their mean width."""
    rows, weight, truth = case.rows(replicates, case.size, 1), case.weights and "w", case.truth(population)
    # Three segments of each slice are alike, so each differs from the rest by 0.
    sliced = rows.with_columns(day=(pl.col("g") // 3).cast(pl.Date), segment=pl.col("g") % 3).eval
    found: dict[str, dict[str, tuple[float, float]]] = {}
    for metric, task in METRICS.items():
        inputs, (first, second), shared = INPUTS[task], truth[metric], {"weight": weight, "ci": 0.95}
        alone = getattr(rows.eval, task)(*inputs[:2], metrics=metric, by="g", **shared)
        slices = {"by": "segment", "time": "day", "every": "1d"}
        tables = {
            "`ci=`": (alone.select(low=f"{metric}_low", high=f"{metric}_high"), first),
            "`compare`": (rows.eval.compare(*inputs, metrics=metric, by="g", **shared), second - first),
            "`worst_segments`": (sliced.worst_segments(*inputs[:2], metric=metric, **slices, **shared), 0.0),
        }
        for name, (table, true) in tables.items():
            low, high = table["low"], table["high"]
            found.setdefault(name, {})[metric] = ((low <= true) & (true <= high)).mean(), (high - low).mean()
    return found


def floor_alarms(runs: int, population: int, false_alarms: float = 0.05) -> int:
    """How often a floor on R² alarms on a log of log-normal amounts that just meets it."""

    def amounts(size: int, seed: int) -> pl.DataFrame:
        return draw(1, size, seed).select(y=pl.col("t").exp(), p=(0.8 * pl.col("t1")).exp(), day=pl.date(2024, 1, 1))

    floor, alarms = amounts(population, 0).select(pm.r2("y", "p")).item(), 0
    with tempfile.TemporaryDirectory() as name:
        rules = Path(name, "rules.toml")
        data = 'path = "log.parquet"\ntask = "regression"\ntruth = "y"\npred = "p"\ntime = "day"\nevery = "1d"'
        rules.write_text(f'false_alarms = {false_alarms}\n[data]\n{data}\n[[rule]]\nmetric = "r2"\nmin = {floor}\n')
        for seed in range(1, runs + 1):
            amounts(600, seed).write_parquet(Path(name, "log.parquet"))
            (status,) = pm.check(rules, as_of="2024-01-02").findings["status"]
            alarms += status != "pass"
    return alarms


def report(rows: int) -> None:
    replicates, population = max(rows // 10_000, 3), rows // 25 * 6
    found = {name: coverage(case, replicates, population) for name, case in CASES.items()}
    for table in found["ordinary"]:
        print_table(
            [f"{table}, {replicates:,} samples", *(f"`{metric}`" for metric in METRICS)],
            (
                [name, *(f"{held:.1%} ({width:.2f})" for held, width in one[table].values())]
                for name, one in found.items()
            ),
        )
    runs = max(replicates // 5, 2)
    print(f"\nA floor on R² alarms in {floor_alarms(runs, population)} of {runs} healthy runs, at a budget of 5%.")
