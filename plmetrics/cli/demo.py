"""A made-up prediction log in which one segment decays, evaluated from Parquet."""

from __future__ import annotations

import sys
import textwrap
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from plmetrics.cli.printing import to_stdout
from plmetrics.core.errors import WrongValue
from plmetrics.core.saving import replacing
from plmetrics.namespace import Eval
from plmetrics.plot import saving
from plmetrics.present.escaping import plain
from plmetrics.present.terminal import show
from plmetrics.present.verdicts import show_verdict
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


def weekly(path: Path) -> pl.DataFrame:
    """Each segment's weekly metrics and score stability."""
    log = Eval(pl.scan_parquet(path, glob=False))
    quality = log.binary(
        "label", "score", metrics=["roc_auc", "precision", "recall"], by="segment", time="ts", every="1w"
    )
    healthy = pl.col("ts") < START + timedelta(weeks=HEALTHY_WEEKS)
    drift = log.stability("score", reference=healthy, by="segment", time="ts", every="1w")
    both = quality.join(drift, on=["segment", "ts"], maintain_order="left").with_columns(week=pl.col("ts").dt.date())
    return both.select("segment", "week", "n", "roc_auc", "precision", "recall", "stability_index", "band").collect()


def show_demo(folder: Path, rows: int, seed: int) -> None:
    """Write a log and its rules in `folder`, check them, and print each step."""
    path, rules, report = folder / "log.parquet", folder / "monitor.toml", folder / "report.html"
    try:
        saving.require()
        lacking = None
    except ImportError as error:
        lacking = error
    try:
        if rules.is_file() and rules.read_bytes() != RULES.encode():
            raise WrongValue(f"{rules} already exists, and may hold rules of yours.", "Pass another --folder.")
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            make_log(rows, seed).write_parquet(draft)
        with replacing(rules) as draft:
            draft.write(RULES.encode())
        table, verdict = weekly(path), check(rules, report=None if lacking else report)
    except OSError as error:
        raise WrongValue(f"Cannot write in {folder}: {error.strerror or error}.", "Pass another --folder.") from None
    with to_stdout():
        print(plain(f"Wrote {rows:,} predictions to {path}."))
        print(f"Stability compares each week's scores with the segment's first {HEALTHY_WEEKS} weeks.\n")
        show(table, sys.stdout, keys=2)
        _say(f"Checked the latest week by the rules in {rules}.")
        show_verdict(verdict, sys.stdout)
        _say(f"No report. {lacking}" if lacking else f"Wrote {report}. Open it in a browser.")


def _say(text: str) -> None:
    print("\n" + textwrap.fill(plain(text), 80, break_long_words=False, break_on_hyphens=False))
