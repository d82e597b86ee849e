"""Peak memory of whole processes that scan Parquet. Each job runs in a process of its own."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

import plmetrics as pm
from benchmarks.harness import make_log, print_table

FILES = 10
FEATURES = 200


def _log(folder: Path) -> pl.LazyFrame:
    return pl.scan_parquet(folder / "log-*.parquet")


JOBS: dict[str, Callable[[Path], pl.LazyFrame]] = {
    "`eval.binary`: weighted precision, MCC, log loss": lambda folder: _log(folder).eval.binary(
        "y", "s", metrics=["precision", "mcc", "log_loss"], weight="w", by="g"
    ),
    "`eval.regression`: weighted RMSE, R², Pearson": lambda folder: _log(folder).eval.regression(
        "t", "s", metrics=["rmse", "r2", "pearson"], weight="w", by="g"
    ),
    "`eval.cutoffs` at 100 thresholds": lambda folder: _log(folder).eval.cutoffs(
        "y", "s", thresholds=np.arange(100) / 100, by="g"
    ),
    "`eval.stability` against a saved reference": lambda folder: _log(folder).eval.stability(
        "s", reference=pm.Reference.load(folder / "reference.json"), by="g"
    ),
    "`pm.holdout` by id, and the size of each part": lambda folder: (
        _log(folder).group_by(pm.holdout("id", validation=0.1, test=0.2)).len()
    ),
    f"`eval.stability` of {FEATURES} columns by a hundredth of the rows, over 52 weeks": lambda folder: pl.scan_parquet(
        folder / "wide.parquet"
    ).eval.stability(pl.exclude("ts"), reference=pl.col("ts") < date(2026, 3, 2), time="ts", every="1w"),
}


CLASSES = 1_000
TOP_K: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "expression": lambda rows: rows.select(pm.top_k_accuracy("y", "p", k=5)),
    "`eval.multiclass`": lambda rows: rows.eval.multiclass("y", "p", metrics=pm.metric("top_k_accuracy", k=5)),
}


def top_k(way: str, kind: str, size: int) -> tuple[float, ...]:
    """Seconds, the MB of a frame of Float32 scores, and the peak of the process that holds it."""
    rng = np.random.default_rng(0)
    scores = pl.Series(rng.random((size, CLASSES), np.float32))
    rows = pl.DataFrame({"y": rng.integers(0, CLASSES, size), "p": scores.arr.to_list() if kind == "List" else scores})
    start = time.perf_counter()
    TOP_K[way](rows)
    return time.perf_counter() - start, rows.estimated_size() / 1e6, peak_megabytes()


def report_top_k(rows: int) -> None:
    print_table(
        [f"top-5 accuracy of {rows:,} rows by {CLASSES:,} classes", "column", "seconds", "input MB", "peak MB"],
        ([way, kind, *measure(way, kind, str(rows))[1:]] for way in TOP_K for kind in ("Array", "List")),
    )


def write(folder: Path, rows: int) -> None:
    size = rows // FILES
    for i in range(FILES):
        part = make_log(size, seed=i).with_columns(id=np.arange(size) + i * size)
        part.write_parquet(folder / f"log-{i}.parquet", compression="lz4")
    part.eval.reference("s").save(folder / "reference.json")
    rng = np.random.default_rng(0)
    wide = pl.DataFrame({f"x{i}": rng.normal(size=rows // 100) for i in range(FEATURES)})
    wide.with_columns(ts=np.datetime64("2026-01-05") + rng.integers(0, 364, wide.height)).write_parquet(
        folder / "wide.parquet"
    )


def peak_megabytes() -> float:
    # `getrusage` would report the parent's peak, which a child inherits.
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 / 1e6


def measure(name: str, *arguments: str) -> list[object]:
    child = subprocess.run(
        [sys.executable, "-m", __name__, name, *arguments], stdout=subprocess.PIPE, text=True, check=True
    )
    return [name, *map(float, child.stdout.split())]


def report(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), rows)
        print_table(
            [f"{rows:,} Parquet rows in 100 groups", "seconds", "peak MB"], (measure(name, folder) for name in JOBS)
        )


if __name__ == "__main__" and sys.argv[1] in TOP_K:
    print(*top_k(sys.argv[1], sys.argv[2], int(sys.argv[3])))
elif __name__ == "__main__":
    start = time.perf_counter()
    JOBS[sys.argv[1]](Path(sys.argv[2])).collect()
    print(time.perf_counter() - start, peak_megabytes())
