"""Forecast errors of many series, beside utilsforecast on the same Polars frames."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import numpy as np
import polars as pl
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import plmetrics as pm
from benchmarks.harness import best_time, print_table

HORIZON, SEASON = 28, 7


def make_series(series: int, days: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Daily sales in order of series and day: `days` of history, and the days that were forecast."""
    rng, length = np.random.default_rng(0), days + HORIZON
    level = rng.gamma(2, 10, series).repeat(length) + 5
    day = np.tile(np.arange(length), series)
    rows = pl.DataFrame({"id": np.arange(series).repeat(length), "day": day, "y": rng.poisson(level), "p": level})
    rows = rows.select(
        pl.col("y").cast(pl.Float64),
        "p",
        unique_id=pl.format("item_{}", pl.col("id").cast(pl.String).str.zfill(6)),
        ds=(pl.col("day") + 20_000).cast(pl.Date),
        **{"p-lo-80": pl.col("p") * 0.7, "p-hi-80": pl.col("p") * 1.3},
    )
    return rows.filter(day < days).select("unique_id", "ds", "y"), rows.filter(day >= days)


def report(rows: int) -> None:
    series = max(rows * 3 // 1000, 10)
    past, future = make_series(series, 300)
    bounds = {"lower": "p-lo-80", "upper": "p-hi-80"}

    def ours(*metrics: object, **powers: int) -> pl.DataFrame:
        frame = future.lazy()
        if powers:
            scales = {name: pm.naive_scale("y", season=SEASON, order_by="ds", power=k) for name, k in powers.items()}
            frame = frame.join(past.lazy().group_by("unique_id").agg(**scales), on="unique_id")
        table = frame.eval.regression("y", "p", metrics=metrics, by="unique_id").collect()
        return table.select(pl.selectors.float())[:, -len(metrics) :]

    def seasonal(loss: Callable[..., pl.DataFrame]) -> Callable[..., pl.DataFrame]:
        return partial(loss, seasonality=SEASON)

    def theirs(*metrics: Callable[..., pl.DataFrame], **options: object) -> pl.DataFrame:
        return evaluate(future, list(metrics), models=["p"], **options)

    mase, rmsse = pm.metric("mase", scale="s1"), pm.metric("rmsse", scale="s2")
    intervals = pm.metric("interval_coverage", **bounds), pm.metric("interval_score", level=0.8, **bounds)
    jobs = {
        "MASE, with its scales": (lambda: ours(mase, s1=1), lambda: theirs(seasonal(losses.mase), train_df=past)),
        "MASE and RMSSE, with their scales": (
            lambda: ours(mase, rmsse, s1=1, s2=2),
            lambda: theirs(seasonal(losses.mase), seasonal(losses.rmsse), train_df=past),
        ),
        "MAE, RMSE, WAPE and bias": (
            lambda: ours("mae", "rmse", "wape", "bias"),
            lambda: theirs(losses.mae, losses.rmse, losses.wape, losses.bias),
        ),
        "coverage and interval score": (
            lambda: ours(*intervals),
            lambda: theirs(losses.coverage, losses.winkler_score, level=[80]),
        ),
    }

    def measure(name: str) -> list[object]:
        own, peer = jobs[name]
        wide = peer().pivot("metric", index="unique_id", values="p").sort("unique_id").drop("unique_id")
        np.testing.assert_allclose(own(), wide, rtol=1e-9, atol=1e-12)
        # Taking turns keeps a drift in the machine's speed out of the ratio.
        fast, slow = np.min([[best_time(run, repeats=1) for run in (own, peer)] for _ in range(5)], axis=0).tolist()
        return [name, fast, slow, slow / fast]

    print_table(
        [f"{series:,} series", "plmetrics", f"utilsforecast {version('utilsforecast')}", "ratio"], map(measure, jobs)
    )
