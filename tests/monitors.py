"""Logs with a known decay, and rule files for them."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri

import plmetrics as pm

DATA = 'path = "log.parquet"\ntruth = "y"\nscore = "s"\nby = ["g"]\ntime = "ts"\nevery = "1w"'
AUC_RULE = 'metric = "roc_auc"\nmax_drop = 0.0'


def make_log(weeks=6, size=600, seed=0, drop=0.0, week=None, segments=("a", "b", "c")):
    """Weeks from Monday 2026-01-05, with an AUC of 0.85. In the last week, or in `week`, segment a loses `drop`."""
    rng = np.random.default_rng(seed)
    n = weeks * size * len(segments)
    g, w, y = np.resize(segments, n), np.arange(weeks).repeat(n // weeks), rng.random(n) < 0.3
    hit = (g == segments[0]) & (w == (weeks - 1 if week is None else week))
    z = rng.normal(size=n) + (y - 0.5) * np.sqrt(2) * ndtri(0.85 - drop * hit)
    ts = np.datetime64("2026-01-05", "us") + ((w + rng.random(n)) * 7 * 86_400e6).astype("timedelta64[us]")
    return pl.DataFrame(
        {"ts": ts, "week": w, "g": g, "y": y.astype(int), "s": 1 / (1 + np.exp(-z)), "x": rng.normal(size=n)}
    )


def write(folder, log, *rules, data="", reference="until = 2026-02-02", base=DATA):
    log.write_parquet(Path(folder, "log.parquet"))
    sections = [f"[data]\n{base}\n{data}", *([f"[reference]\n{reference}"] if reference else [])]
    path = Path(folder, "monitor.toml")
    path.write_text("\n".join([*sections, *(f"[[rule]]\n{rule}" for rule in rules or [AUC_RULE])]))
    return path


def verdict(folder, log, *rules, as_of=None, **sections):
    return pm.check(write(folder, log, *rules, **sections), as_of=as_of)
