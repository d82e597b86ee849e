"""How often 95% intervals hold the true value, and how often `compare` rejects a true null.

Each replicate is a group. The true value is the metric on a population some thousands of times larger.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from benchmarks.harness import print_table

RESAMPLES = 400
DESIGNS = {"plain": {}, "weighted": {"weight": "w"}, "clustered": {"cluster": "customer"}}
TASKS = {
    "binary": (("y", "s"), ["precision", "f1", "mcc", "true_positives", "roc_auc", "average_precision", "log_loss"]),
    "multiclass": (("k", "k1"), ["accuracy", "balanced_accuracy", "adjusted_rand"]),
    "regression": (("t", "t1"), ["rmse", "mae", "r2", "pearson", "median_absolute_error"]),
}
PAIRS = {("y", "s", "s2"): ["roc_auc", "accuracy", "log_loss", "average_precision"], ("t", "t1", "t2"): ["mae", "r2"]}
TOTALS = ("true_positives",)


def draw(
    groups: int, size: int, seed: int, *, clustered: bool = False, shift: float = -0.8, heavy: bool = False
) -> pl.DataFrame:
    """Two equally good models of each task. If `clustered`, six rows share 40% of every variance."""
    rng, rows = np.random.default_rng(seed), groups * size

    def noise() -> np.ndarray:
        own = rng.normal(size=rows)
        return np.sqrt(0.6) * own + np.sqrt(0.4) * rng.normal(size=rows // 6).repeat(6) if clustered else own

    def error() -> np.ndarray:
        return 0.6 * (rng.standard_t(3, rows) if heavy else noise())

    signal = noise()
    first, second = signal + error(), signal + error()
    return pl.DataFrame(
        {
            "g": np.arange(rows) // size,
            "customer": np.arange(rows) // 6,
            "w": np.exp(0.3 * signal + 0.4 * rng.normal(size=rows)),
            "y": signal + noise() + shift > 0,
            "s": 1 / (1 + np.exp(-shift - first)),
            "s2": 1 / (1 + np.exp(-shift - second)),
            "k": np.digitize(signal, [-0.5, 0.7]),
            "k1": np.digitize(first, [-0.5, 0.7]),
            "t": signal,
            "t1": first,
            "t2": second,
        }
    )


def covered(sample: pl.DataFrame, population: pl.DataFrame, task: str, metric: str, design: dict[str, str]) -> str:
    inputs = TASKS[task][0]
    truth = getattr(population.eval, task)(*inputs, metrics=metric, weight=design.get("weight"))[metric].item()
    table = getattr(sample.eval, task)(*inputs, metrics=metric, by="g", ci=0.95, resamples=RESAMPLES, **design)
    if metric in TOTALS:
        truth *= sample.height / table.height / population.height
    return f"{((table[f'{metric}_low'] <= truth) & (truth <= table[f'{metric}_high'])).mean():.1%}"


def report(rows: int) -> None:
    replicates, population = max(rows // 10_000, 2), rows // 25 * 6
    samples = {name: draw(replicates, 600, 1, clustered=name == "clustered") for name in DESIGNS}
    everyone = draw(1, population, 2)
    print_table(
        [f"coverage, {replicates:,} samples of 600 rows", *DESIGNS],
        (
            [f"`{metric}`", *(covered(samples[name], everyone, task, metric, d) for name, d in DESIGNS.items())]
            for task, (_, metrics) in TASKS.items()
            for metric in metrics
        ),
    )

    def rejected(columns: tuple[str, ...], metric: str, name: str) -> str:
        table = samples[name].eval.compare(*columns, metrics=metric, by="g", resamples=RESAMPLES, **DESIGNS[name])
        return f"{(table['p_value'] < 0.05).mean():.1%} ({table['method'][0]})"

    print_table(
        ["true nulls rejected at 5%", *DESIGNS],
        (
            [f"`{metric}`", *(rejected(columns, metric, name) for name in DESIGNS)]
            for columns, metrics in PAIRS.items()
            for metric in metrics
        ),
    )
