"""A year of weekly checks under `false_alarms_per = "1y"`: false alarms, delays, and the cost of a backtest."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri

import plmetrics as pm
from benchmarks.harness import print_table, warm_time
from plmetrics.files.log import Log
from plmetrics.monitor.starter import write_starter

SEGMENTS, ROWS, REFERENCE, YEAR = 20, 1000, 13, 52
AUC, PREVALENCE = 0.8, 0.2
START = date(2024, 1, 1)
HEALTHY_WEEKS, WATCHED_WEEKS = 16, 16
"""A change comes after enough healthy weeks to fill every window."""

FILES: dict[str, Mapping[str, Any] | None] = {
    "AUC, `max_drop = 0`": {"metric": "roc_auc", "max_drop": 0},
    "drift of one feature, `max = 0`": {"metric": "stability_index", "columns": ["x"], "max": 0},
    "the whole file from `init`": None,
}
CHANGES = ({"drop": 0.05},), ({"shift": 0.1},), ({"drop": 0.05}, {"shift": 0.7})


def make_log(weeks: int, seed: int, *, drop: float = 0, shift: float = 0) -> pl.DataFrame:
    """Calibrated scores. In the last weeks, segment 0 loses AUC, or its feature moves by some standard deviations."""
    rng, weeks = np.random.default_rng(seed), REFERENCE + weeks
    week, g = np.arange(weeks).repeat(SEGMENTS * ROWS), np.resize(np.arange(SEGMENTS), weeks * SEGMENTS * ROWS)
    hit, y = (g == 0) & (week >= REFERENCE + HEALTHY_WEEKS), rng.random(len(g)) < PREVALENCE
    apart = np.sqrt(2) * ndtri(np.where(hit, AUC - drop, AUC))
    score = expit(logit(PREVALENCE) + apart * (rng.normal(size=len(g)) + (y - 0.5) * apart))
    ts = np.datetime64(START, "us") + ((week + rng.random(len(g))) * 7 * 86_400e6).astype("timedelta64[us]")
    return pl.DataFrame({"ts": ts, "g": g, "y": y, "s": score, "x": rng.normal(size=len(g)) + shift * hit})


def rules_of(rule: Mapping[str, Any]) -> dict[str, Any]:
    data = {"truth": "y", "score": "s", "by": ["g"], "time": "ts", "every": "1w"}
    until = START + timedelta(weeks=REFERENCE)
    return {"false_alarms_per": "1y", "data": data, "reference": {"until": until}, "rule": [rule]}


def alarms(rule: Mapping[str, Any] | None, change: Mapping[str, float], seed: int) -> list[bool]:
    """Whether each week's verdict is other than a pass: of a healthy year, or from the change on."""
    log = make_log(HEALTHY_WEEKS + WATCHED_WEEKS if change else YEAR, seed, **change)
    with tempfile.TemporaryDirectory() as name:
        path, rules = Path(name, "log.parquet"), Path(name, "monitor.toml")
        if rule is None:
            log.write_parquet(path, compression="uncompressed")
            write_starter(Log((str(path),)), {"by": ["g"]}, rules)
        table = pm.backtest(rules if rule is None else rules_of(rule), data=log)
    return (table["exit_code"] != 0).to_list()[HEALTHY_WEEKS if change else 0 :]


def report(rows: int) -> None:
    lines = []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for (title, rule), changes in zip(FILES.items(), CHANGES, strict=True):
            count = (100 if rule else 40) if rows >= 1_000_000 else 1
            years = np.any(list(pool.map(partial(alarms, rule, {}), range(count))), axis=1)
            for change in changes:
                runs = np.array(list(pool.map(partial(alarms, rule, change), range(count, 2 * count))))
                delay = np.where(runs.any(axis=1), runs.argmax(axis=1) + 1, np.inf)
                ((kind, size),) = change.items()
                what = f"AUC drops by {size}" if kind == "drop" else f"the feature moves by {size} σ"
                caught = (f"{np.mean(delay <= weeks):.0%}" for weeks in (1, 4, 8, 16))
                lines.append([title, f"{years.sum()} of {count}", what, *caught, f"{np.median(delay):g}"])
    header = ["rules", "healthy years that alarm", "lasting change in one segment", "caught in 1 week", "4", "8", "16"]
    print_table([*header, "median weeks"], lines)


def cost(rows: int) -> None:
    """Both read a Parquet file, in one process."""
    with tempfile.TemporaryDirectory() as name:
        path, rules = Path(name, "log.parquet"), rules_of(next(iter(FILES.values())) or {})

        def line(title: str, drop: float) -> list[object]:
            make_log(YEAR if rows >= 1_000_000 else 2, 0, drop=drop).write_parquet(path)
            once, whole = (warm_time(partial(job, rules, data=path)) for job in (pm.check, pm.backtest))
            return [title, once, whole, whole / once]

        header = [f"{YEAR} weeks of {SEGMENTS * ROWS:,} rows", "`pm.check`", "`pm.backtest`", "ratio"]
        print_table(header, [line("healthy", 0), line("one segment decays", 0.05)])
