"""The slice search beside SliceLine, and how often it finds a slice in a log that has none."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import plmetrics as pm
from benchmarks.harness import print_table

PLANTED = (pl.col("c0") == "a") & (pl.col("x0") > 0.8)
NO_WEAK_SLICE = [
    ("accuracy", "y", 0.3),
    ("roc_auc", "y", 0.3),
    ("roc_auc", "y", 0.01),
    ("recall", "y", 0.01),
    ("log_loss", "y", 0.01),
    ("mae", "heavy", 0.3),
    ("bias", "heavy", 0.3),
]
"""A metric, its truth and the share of positives."""


def make_log(rows: int, columns: int, *, positives: float = 0.3, weak: bool = True, seed: int = 0) -> pl.DataFrame:
    """Five levels in each `c`, uniform numbers in each `x`, a score `s`, labels `y`, and amounts `t` and `heavy`.

    If `weak`, the score is noise in the `PLANTED` 4% of the rows, and the error of `t` is twice as large.
    """
    rng, levels = np.random.default_rng(seed), pl.Series(list("abcde"))
    log = pl.DataFrame(
        {f"c{i}": levels.gather(rng.integers(0, 5, rows)) for i in range(columns // 2)}
        | {f"x{i}": rng.random(rows) for i in range(columns - columns // 2)}
    )
    bad, y = log.select(PLANTED).to_series().to_numpy() & weak, rng.random(rows) < positives
    seen = np.where(bad, rng.random(rows) < positives, y)
    s = 1 / (1 + np.exp(1 - 2 * seen - rng.normal(size=rows)))
    t, heavy = s + rng.normal(size=rows) * (1 + bad), s + rng.pareto(1.5, rows)
    return log.with_columns(y=y, s=s, t=t, heavy=heavy)


def _ours(log: pl.DataFrame, truth: str, metric: str, **more: Any) -> list[str]:
    found = pm.Eval(log).find_slices(truth, "s", columns=pl.col(r"^[cx]\d+$"), metric=metric, **more)
    return found["slice"].to_list()


def _sliceline(log: pl.DataFrame) -> list[str]:
    """It takes levels only, so each number is cut into fifths. It tests nothing, and returns its top slices."""
    from sliceline.slicefinder import Slicefinder

    codes = log.select(pl.col(r"^c\d+$").rank("dense"), (pl.col(r"^x\d+$") * 5).floor()).cast(pl.Int64)
    errors = log.select((pl.col("t") - pl.col("s")).abs()).to_series().to_numpy()
    # With a lower alpha, no slice as small as the planted one has a positive score.
    finder = Slicefinder(alpha=0.99, k=1, max_l=2, min_sup=50, verbose=False).fit(codes.to_numpy(), errors)
    named = (zip(codes.columns, one, strict=True) for one in finder.top_slices_)
    return [" AND ".join(f"{name} in bin {code}" for name, code in one if code is not None) for one in named]


def _timed(name: str, rows: int, run: Callable[[pl.DataFrame], list[str]]) -> list[object]:
    run(make_log(2000, 4))
    log = make_log(rows, 20)
    start = time.perf_counter()
    found = run(log)
    return [name, f"{rows:,}", time.perf_counter() - start, found[0] if found else None]


def report(rows: int) -> None:
    timing(rows)
    simulation(max(rows // 100_000, 10))


def timing(rows: int) -> None:
    """The search takes a tenth of `rows`. Beside the peer, it takes a hundredth."""
    large, small = rows // 10, rows // 100
    before = make_log(large, 20, weak=False, seed=1)
    jobs: list[tuple[str, int, Callable[[pl.DataFrame], list[str]]]] = [
        ("MAE", large, lambda log: _ours(log, "t", "mae")),
        ("AUC", large, lambda log: _ours(log, "y", "roc_auc")),
        ("AUC, with a reference", large, lambda log: _ours(log, "y", "roc_auc", reference=before.head(log.height))),
        ("MAE", small, lambda log: _ours(log, "t", "mae")),
        ("MAE, sliceline", small, _sliceline),
    ]
    print_table(["20 columns, depth 2", "rows", "seconds", "first slice"], (_timed(*job) for job in jobs))


def simulation(logs: int) -> None:
    def false_discoveries(metric: str, truth: str, positives: float) -> list[object]:
        def log(seed: int) -> pl.DataFrame:
            return make_log(6000, 6, positives=positives, weak=False, seed=seed)

        alone = sum(bool(_ours(log(seed), truth, metric)) for seed in range(logs))
        fell = sum(bool(_ours(log(seed), truth, metric, reference=log(logs + seed))) for seed in range(logs))
        return [metric, "Pareto errors" if truth == "heavy" else f"{positives:.0%} positives", alone, fell]

    header = [f"{logs} logs with no weak slice", "data", "return any", "with a reference"]
    print_table(header, (false_discoveries(*case) for case in NO_WEAK_SLICE))
