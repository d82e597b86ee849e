"""How often `pm.check` alarms on healthy and decayed logs, beside fixed limits on point values, and what it costs."""

from __future__ import annotations

import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri

import plmetrics as pm
from benchmarks.command import COMMAND, process
from benchmarks.harness import print_table

SEGMENTS = 20
AUC = 0.8
FIXED_DROP, FIXED_INDEX = 0.05, 0.1
RULES = """
[data]
path = "log.parquet"
truth = "y"
score = "s"
by = ["g"]
time = "ts"
every = "1w"
[reference]
until = 2026-02-02
[[rule]]
metric = "roc_auc"
max_drop = 0.0
[[rule]]
metric = "stability_index"
columns = {columns}
max = {index}
"""


def make_log(
    sizes: np.ndarray, weeks: int, seed: int, *, drop: float = 0, shift: float = 0, features: int = 1
) -> pl.DataFrame:
    """Each segment has its size every week. In the last week, segment 0 loses AUC, or its `x0` moves."""
    rng = np.random.default_rng(seed)
    g = np.tile(np.arange(len(sizes)).repeat(sizes), weeks)
    week = np.arange(weeks).repeat(sizes.sum())
    hit, y = (g == 0) & (week == weeks - 1), rng.random(len(g)) < 0.2
    score = rng.normal(size=len(g)) + y * np.sqrt(2) * ndtri(AUC - drop * hit)
    ts = np.datetime64("2026-01-05", "us") + ((week + rng.random(len(g))) * 7 * 86_400e6).astype("timedelta64[us]")
    columns = {f"x{i}": rng.normal(size=len(g)) + shift * hit * (i == 0) for i in range(features)}
    return pl.DataFrame({"ts": ts, "g": g, "y": y.astype(np.int8), "s": 1 / (1 + np.exp(-score)), **columns})


def alarms(size: int, change: dict[str, float], seed: int) -> tuple[bool, bool]:
    """Whether each way alarms: anywhere if nothing changed, and otherwise for that change in that segment."""
    with tempfile.TemporaryDirectory() as name:
        rules = Path(name, "monitor.toml")
        rules.write_text(RULES.format(columns='["x0"]', index=0.0))
        make_log(np.full(SEGMENTS, size), 5, seed, **change).write_parquet(Path(name, "log.parquet"), compression="lz4")
        rows = pm.check(rules).findings
    if change:
        rows = rows.filter(segment="g = 0", metric="roc_auc" if "drop" in change else "stability_index")
    fixed = pl.when(metric="roc_auc").then(pl.col("drop") > FIXED_DROP).otherwise(pl.col("value") > FIXED_INDEX)
    return rows.select((pl.col("status") == "fail").any(), fixed.any()).row(0)


def simulation(rows: int) -> None:
    healthy, decayed = (400, 100) if rows >= 1_000_000 else (2, 1)
    changes = {
        "healthy: any alarm": {},
        **{f"AUC drop of {drop}": {"drop": drop} for drop in (0.02, 0.05, 0.1)},
        "a feature moves by 0.3 standard deviations": {"shift": 0.3},
    }
    weekly = (200, 1000, 5000)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:

        def line(title: str, change: dict[str, float]) -> list[str]:
            seeds = range(decayed if change else healthy)
            shares = [np.mean(list(pool.map(partial(alarms, n, change), seeds)), axis=0) for n in weekly]
            return [title, *(f"{ours:.1%} / {theirs:.1%}" for ours, theirs in shares)]

        header = ["`pm.check` / fixed limits", *(f"{n:,} rows a segment and week" for n in weekly)]
        print_table(header, (line(*item) for item in changes.items()))


CALLS = (
    "import datetime, polars as pl, plmetrics; log = pl.scan_parquet(sys.argv[1]); "
    "old = pl.col('ts') < datetime.date(2026, 2, 2); last = pl.col('ts') >= datetime.date(2026, 12, 28); "
    "rows = log.filter(old | last).with_columns(old=old); features = pl.selectors.starts_with('x'); "
    "[(rows.eval.binary('y', 's', metrics='roc_auc', ci=0.95, by=[*by, 'old']).collect(), "
    "rows.eval.stability(features, reference=pl.col('old'), by=by, time='old').collect()) for by in ([], ['g'])]"
)


def cost(rows: int) -> None:
    """The `eval` calls are the least that the rules need: the reference and the last week, overall and per segment."""
    with tempfile.TemporaryDirectory() as name:
        folder, features = Path(name), [f"x{i}" for i in range(20)]
        log = make_log(np.full(SEGMENTS, max(rows // 52 // SEGMENTS, 100)), 52, 0, features=len(features))
        (folder / "monitor.toml").write_text(RULES.format(columns=features, index=0.25))

        def line(title: str, frame: pl.DataFrame) -> list[object]:
            frame.write_parquet(folder / "log.parquet", compression="lz4")
            runs = [(COMMAND, "check", folder / "monitor.toml"), (CALLS, folder / "log.parquet")]
            turns = [[process(*run) for run in runs] for _ in range(3 if rows >= 1_000_000 else 1)]
            (ours, peak), (theirs, _) = (min(side) for side in zip(*turns, strict=True))
            return [title, ours, theirs, ours / theirs, peak]

        header = [
            f"{log.height:,} rows, 20 segments, 52 weeks, 20 features",
            "`plmetrics check`",
            "`eval` calls",
            "ratio",
            "peak MB",
        ]
        print_table(
            header, [line("in time order", log), line("shuffled", log.sample(fraction=1, shuffle=True, seed=0))]
        )
