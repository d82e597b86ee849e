"""A made-up prediction log in which one segment decays, and the story that its monitor tells."""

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
DECAY_WEEK, LABEL_WEEKS = 5, 2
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
label_delay = "{LABEL_WEEKS}w"

[reference]
until = {(START + timedelta(weeks=HEALTHY_WEEKS)).date()}

[[rule]]
metric = "roc_auc"
max_drop = 0.02

[[rule]]
metric = "roc_auc"
max_drop = 0.02
estimated = true
warn = true

[[rule]]
metric = "stability_index"
columns = ["score", "customer", "system", "amount"]
max = 0.1
warn = true
"""


def make_log(rows: int, seed: int) -> pl.DataFrame:
    """Calibrated scores. In one segment, a campaign brings new customers, and large orders on Android lose an input."""
    rng = np.random.default_rng(seed)
    week, segment = np.sort(rng.uniform(0, WEEKS, rows)), rng.choice(SEGMENTS, rows)
    system, amount = rng.choice(["android", "ios", "other"], rows, p=[0.5, 0.4, 0.1]), rng.lognormal(4, 0.8, rows)
    decayed = (segment == DECAYING) & (week >= DECAY_WEEK)
    new = rng.random(rows) < np.where(decayed, 0.4 + 0.15 * (week - DECAY_WEEK), 0.1)
    signal = np.select([decayed & (system == "android") & (amount > 50), new], [0.2, 0.9], 2.2)
    score = 1 / (1 + np.exp(1.5 - signal * rng.normal(size=rows)))
    return pl.DataFrame(
        {
            "ts": np.datetime64(START, "us") + (week * 7 * 86_400e6).astype("timedelta64[us]"),
            "segment": segment,
            "label": (rng.random(rows) < score).astype(np.int8),
            "score": score,
            "customer": np.where(new, "new", "known"),
            "system": system,
            "amount": amount.round(2),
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
        early, late = (START + timedelta(weeks=weeks) for weeks in (WEEKS - 1, WEEKS))
        table, warned = weekly(path), check(rules, as_of=early)
        verdict = check(rules, as_of=late, report=None if lacking else report)
    except OSError as error:
        raise WrongValue(f"Cannot write in {folder}: {error.strerror or error}.", "Pass another --folder.") from None
    with to_stdout():
        print(plain(f"Wrote {rows:,} predictions to {path}."))
        print(f"Stability compares each week's scores with the segment's first {HEALTHY_WEEKS} weeks.\n")
        show(table, sys.stdout, keys=2)
        _say(f"Labels take {LABEL_WEEKS} weeks. On {early:%Y-%m-%d}, the rules in {rules} say:")
        _say(" ".join([warned.summary, *warned.warnings[:1]]))
        _say(f"On {late:%Y-%m-%d}, more labels are in:")
        print()
        show_verdict(verdict, sys.stdout)
        _say(f"No report. {lacking}" if lacking else f"Wrote {report}. Open it in a browser.")


def _say(text: str) -> None:
    print("\n" + textwrap.fill(plain(text), 80, break_long_words=False, break_on_hyphens=False))
