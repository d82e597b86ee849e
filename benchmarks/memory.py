"""Peak memory of whole processes that scan Parquet. Each job runs in a process of its own."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import plmetrics as pm
from benchmarks.harness import make_log, print_table

FILES = 10


def _log(folder: Path) -> pl.LazyFrame:
    return pl.scan_parquet(folder / "log-*.parquet")


JOBS: dict[str, Callable[[Path], pl.LazyFrame]] = {
    "`pm.holdout` by id, and the size of each part": lambda folder: (
        _log(folder).group_by(pm.holdout("id", validation=0.1, test=0.2)).len()
    ),
}


def write(folder: Path, rows: int) -> None:
    for i in range(FILES):
        size = rows // FILES
        part = make_log(size, seed=i).with_columns(id=np.arange(size) + i * size)
        part.write_parquet(folder / f"log-{i}.parquet")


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
        print_table([f"{rows:,} Parquet rows", "seconds", "peak MB"], (measure(name, folder) for name in JOBS))


if __name__ == "__main__":
    start = time.perf_counter()
    JOBS[sys.argv[1]](Path(sys.argv[2])).collect()
    print(time.perf_counter() - start, peak_megabytes())
