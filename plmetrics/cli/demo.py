"""A made-up prediction log in which one segment decays, evaluated from Parquet."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.saving import replacing
from plmetrics.monitor.verdict import Verdict
from plmetrics.namespace import Eval
from plmetrics.reports.check import check

SEGMENTS = ("mobile", "store", "web")
DECAYING = "mobile"
START = datetime(2026, 1, 5)
WEEKS = 8
HEALTHY_WEEKS = 4
RULES = f"""\
# Written by `plmetrics demo`. Run it with: plmetrics check monitor.toml --report report.html
title = "Demo monitor"

[data]
path = "log.parquet"
task = "binary"
truth = "label"
score = "score"
by = ["segment"]
time = "ts"
every = "1w"

[reference]
until = {(START + timedelta(weeks=HEALTHY_WEEKS)).date()}

[[rule]]
metric = "roc_auc"
max_drop = 0.02

[[rule]]
metric = "stability_index"
max = 0.1
"""


@dataclass(frozen=True)
class Demo:
    path: Path
    rows: int
    weekly: pl.DataFrame


def make_log(rows: int, seed: int) -> pl.DataFrame:
    """Labels and calibrated scores. After the healthy weeks, one segment's scores rise and lose their signal."""
    rng = np.random.default_rng(seed)
    week = np.sort(rng.uniform(0, WEEKS, rows))
    segment = rng.choice(SEGMENTS, rows)
    decay = (segment == DECAYING) * np.clip((week - HEALTHY_WEEKS) / (WEEKS - HEALTHY_WEEKS), 0, 1)
    risk, noise = rng.normal(size=(2, rows))
    label = rng.random(rows) < 1 / (1 + np.exp(1.5 - 2 * risk))
    seen = np.sqrt(1 - 0.8 * decay) * risk + np.sqrt(0.8 * decay) * noise + 0.8 * decay
    return pl.DataFrame(
        {
            "ts": np.datetime64(START, "us") + (week * 7 * 86_400e6).astype("timedelta64[us]"),
            "segment": segment,
            "label": label.astype(np.int8),
            "score": 1 / (1 + np.exp(1.5 - 2 * seen)),
        }
    )


def run(folder: Path, *, rows: int, seed: int) -> Demo:
    """Write the log, scan it, and give each segment's weekly metrics and score stability."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "log.parquet"
    with replacing(path) as draft:
        make_log(rows, seed).write_parquet(draft)
    log = Eval(pl.scan_parquet(path, glob=False))
    quality = log.binary(
        "label", "score", metrics=["roc_auc", "precision", "recall"], by="segment", time="ts", every="1w"
    )
    healthy = pl.col("ts") < START + timedelta(weeks=HEALTHY_WEEKS)
    drift = log.stability("score", reference=healthy, by="segment", time="ts", every="1w")
    weekly = quality.join(drift, on=["segment", "ts"], maintain_order="left").select(
        "segment",
        pl.col("ts").dt.date().alias("week"),
        "n",
        "roc_auc",
        "precision",
        "recall",
        "stability_index",
        "band",
    )
    return Demo(path, rows, weekly.collect())


@dataclass(frozen=True)
class Checked:
    """Without the `plot` extra there is no `report`, and `lacking` says how to install it."""

    rules: Path
    verdict: Verdict
    report: Path | None
    lacking: str = ""


def refuse_other_rules(folder: Path) -> None:
    rules = folder / "monitor.toml"
    if rules.is_file() and rules.read_bytes() != RULES.encode():
        raise WrongValue(f"{rules} already exists, and may hold rules of yours.", "Pass another --folder.")


def monitor(folder: Path) -> Checked:
    """Write rules for the log in `folder`, and check them."""
    rules, report = folder / "monitor.toml", folder / "report.html"
    with replacing(rules) as draft:
        draft.write(RULES.encode())
    try:
        from plmetrics.plot import saving

        saving.require()
    except ImportError as error:
        return Checked(rules, check(rules), None, str(error))
    return Checked(rules, check(rules, report=report), report)
