"""Awkward inputs beside the plain one, and how time grows with the rows."""

from __future__ import annotations

import math
import subprocess
import sys
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

import plmetrics as pm
from benchmarks.harness import make_log, print_table, warm_time
from plmetrics.core.reuse import forget

RATES = ["precision", "recall", "f1", "accuracy"]


def times(log: pl.DataFrame, **options: object) -> list[float]:
    auc = pm.roc_auc("y", "s", **options)
    jobs: list[Callable[[], object]] = [
        lambda: log.select(auc),
        lambda: log.lazy().group_by("g").agg(auc).collect(),
        lambda: log.eval.binary("y", "s", metrics=RATES, by="g", **options),
    ]
    return [warm_time(job, repeats=2) for job in jobs]


def awkward(rows: int) -> Iterator[list[object]]:
    log, s = make_log(rows), pl.col("s")
    text = pl.col("y").replace_strict({0: "genuine", 1: "fraud"}), pl.format("segment {}", "g").alias("g")
    yield ["plain", *times(log)]
    yield ["heavy ties: 100 scores", *times(log.with_columns(s.round(2)))]
    yield ["Float32", *times(log.with_columns(s.cast(pl.Float32)))]
    yield ["sorted by score", *times(log.sort("s"))]
    yield ["0.1% positives", *times(make_log(rows, positives=0.001))]
    yield ["String labels and group keys", *times(log.with_columns(text), pos_label="fraud")]
    yield ["10% null scores", *times(log.with_columns(pl.when(pl.col("w") > 0.65).then(s)))]
    yield ["1,000 chunks", *times(pl.concat(log.iter_slices(max(rows // 1000, 1)), rechunk=False))]
    yield [f"{rows // 10:,} groups", *times(make_log(rows, rows // 10))]


def others(rows: int) -> Iterator[list[object]]:
    log, small, rng = make_log(rows), make_log(1000), np.random.default_rng(0)
    actual = rng.integers(0, 1000, rows)
    classes = pl.DataFrame({"y": actual, "p": np.where(rng.random(rows) < 0.7, actual, rng.integers(0, 1000, rows))})
    rates = [getattr(pm, name)("y", "s", threshold=0.5) for name in RATES]
    jobs = {
        '`pm.roc_auc(kernel="native")`': lambda: log.select(pm.roc_auc("y", "s", kernel="native")),
        "macro `pm.f1`, 1,000 classes": lambda: classes.select(pm.f1("y", "p", average="macro")),
        "`eval.multiclass`, 1,000 classes": lambda: classes.eval.multiclass("y", "p"),
        "four rates as separate expressions": lambda: log.lazy().select(rates).collect(),
        "the same, 100 groups": lambda: log.lazy().group_by("g").agg(rates).collect(),
        "the same, in an eager `group_by`": lambda: log.group_by("g").agg(rates),
    }
    yield from ([name, warm_time(job, repeats=2)] for name, job in jobs.items())
    yield ["`eval.binary` on 1,000 rows", warm_time(lambda: small.eval.binary("y", "s"), repeats=20)]
    yield ["the same, when its plan is not cached", warm_time(lambda: (forget(), small.eval.binary("y", "s")), 20)]
    for name, code in (
        ("`import plmetrics`, after Polars and NumPy", "pass"),
        ("and its first use", "plmetrics.roc_auc"),
    ):
        script = f"import time, polars, numpy; t = time.time(); import plmetrics; {code}; print(time.time() - t)"
        yield [name, min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))]


def growth(rows: int) -> Iterator[list[object]]:
    for size in (rows // 10, rows, rows * 10):
        yield [
            f"{size:,}",
            *times(make_log(size).select("g", "y", "s")),
            size * math.log(size) / (rows * math.log(rows)),
        ]


def report(rows: int) -> None:
    jobs = ["AUC", "AUC by group", "`eval.binary`, four rates by group"]
    print_table(["input", *jobs], awkward(rows))
    print_table(["job", "seconds"], others(rows))
    print_table(["rows", *jobs, "n log n, relative"], growth(rows))
