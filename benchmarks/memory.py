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


def measure(name: str, folder: str) -> list[object]:
    child = subprocess.run(
        [sys.executable, "-m", __name__, name, folder], stdout=subprocess.PIPE, text=True, check=True
    )
    return [name, *map(float, child.stdout.split())]


def report(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), rows)
        print_table(
            [f"{rows:,} Parquet rows in 100 groups", "seconds", "peak MB"], (measure(name, folder) for name in JOBS)
        )


if __name__ == "__main__":
    start = time.perf_counter()
    JOBS[sys.argv[1]](Path(sys.argv[2])).collect()
    print(time.perf_counter() - start, peak_megabytes())
