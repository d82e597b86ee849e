"""Whole jobs, each beside a baseline that is timed in turns with it."""

from __future__ import annotations

import gc
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import polars_ds as pds
from rapidstats import metrics as rapid

import plmetrics as pm
from benchmarks.harness import make_log, print_table


@dataclass(frozen=True)
class Job:
    name: str
    ours: Callable[[], object]
    baseline: Callable[[], object]
    at_most: float
    """The target for our time divided by the baseline's."""
    calls: int = 1
    """How many calls make one turn, for a job too short to time alone."""


def auc_jobs(rows: int, folder: Path) -> Iterator[Job]:
    log = make_log(rows)
    scores = log["s"].to_numpy()
    yield Job(
        f"AUC of {rows:,} rows in 100 groups, in `eval.binary`, against `np.sort`",
        lambda: log.eval.binary("y", "s", by="g", metrics=["roc_auc"]),
        lambda: np.sort(scores),
        1.5,
    )
    small = make_log(1000)
    yield Job(
        "AUC of 1,000 rows, expression built and run, against rapidstats",
        lambda: small.select(pm.roc_auc("y", "s")),
        lambda: rapid.roc_auc(small["y"], small["s"]),
        1.2,
        calls=50,
    )
    yield Job(
        "`eval.binary` of 1,000 rows, against polars-ds",
        lambda: small.eval.binary("y", "s"),
        lambda: small.select(pds.query_binary_metrics("y", "s")),
        4,
        calls=20,
    )


def file_jobs(rows: int, folder: Path) -> Iterator[Job]:
    def summed(frame: pl.LazyFrame) -> object:
        return frame.group_by("g").agg(pl.sum("y", "s")).collect()

    def evaluated(logs: Path, *, states: bool) -> object:
        with TemporaryDirectory(dir=folder) as new:
            options = {"metrics": ["precision", "roc_auc"], "by": "g", "state_dir": new if states else None}
            return pm.evaluate_files(logs, "binary", "y", "s", **options)

    def python(*arguments: object) -> object:
        return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)

    log, large, small = make_log(2 * rows).select("y", "s", "g"), folder / "large", folder / "small"
    for i, part in enumerate(log.iter_slices(rows // 2)):
        part.write_parquet(large / f"{i}.parquet", mkdir=True)
    for i, part in enumerate(log.head(rows // 100).iter_slices(1000)):
        part.write_parquet(small / f"{i}.parquet", mkdir=True)
    log.head(rows // 2).write_csv(text := folder / "log.csv")
    del log, part
    name = f"Precision and AUC in 100 groups, {2 * rows:,} Parquet rows in 4 files"
    for how, states, at_most in (("into a new state folder", True, 5), ("exact", False, 6)):
        yield Job(
            f"{name}, {how}, against a grouped sum",
            lambda states=states: evaluated(large, states=states),
            lambda: summed(pl.scan_parquet(large)),
            at_most,
        )
    files = len(list(small.iterdir()))
    yield Job(
        f"The same of {files:,} files of 1,000 rows, into a new state folder, against 10 ms a file",
        lambda: evaluated(small, states=True),
        lambda: time.sleep(0.01 * files),
        1,
    )
    yield Job(
        f"`pm.scan` of a CSV of {rows // 2:,} rows and a grouped sum, against `pl.scan_csv`",
        lambda: summed(pm.scan(text)),
        lambda: summed(pl.scan_csv(text)),
        3,
    )
    yield Job(
        "`plmetrics binary` on 1,000 rows of Parquet, against importing Polars and NumPy",
        lambda: python("-m", "plmetrics", "binary", small / "0.parquet", "--truth", "y", "--score", "s"),
        lambda: python("-c", "import polars, numpy"),
        1.5,
    )


def _features(columns: int, rows: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    return pl.DataFrame({f"x{i}": rng.normal(size=rows) for i in range(columns)})


def _decile_counts(then: np.ndarray, *sides: tuple[np.ndarray, np.ndarray | None]) -> None:
    """Each side is its values and their groups."""
    edges = np.quantile(then, np.arange(1, 10) / 10)
    for values, group in sides:
        place = np.zeros(len(values), np.uint8)
        for edge in edges:
            place += values > edge
        np.bincount(place if group is None else group * 10 + place)


def _weekly_drift(columns: int, rows: int) -> Job:
    week = np.random.default_rng(0).integers(0, 52, rows)
    features, early = _features(columns, rows, 1), week < 8
    log = features.with_columns(ts=pl.Series(np.datetime64("2026-01-05") + 7 * week))
    return Job(
        f"Drift of {columns:,} columns by {rows:,} rows, over 52 weeks, against a NumPy loop",
        lambda: log.eval.stability(features.columns, reference=pl.col("ts") < date(2026, 3, 2), time="ts", every="1w"),
        lambda: [_decile_counts(x[early], (x, week)) for x in map(pl.Series.to_numpy, features)],
        4,
    )


def drift_jobs(rows: int, folder: Path) -> Iterator[Job]:
    for columns in (500, 5000):
        yield _weekly_drift(columns, max(rows // 500, 100))
    then = _features(200, rows // 10, 1)
    # Views of the same columns in another order halve the memory.
    now = pl.DataFrame(dict(zip(then.columns, then.get_columns()[::-1], strict=True)))
    pairs = [(a.to_numpy(), b.to_numpy()) for a, b in zip(then, now, strict=True)]
    yield Job(
        f"Drift of 200 columns by {then.height:,} rows, against a NumPy loop",
        lambda: now.eval.stability(now.columns, reference=then),
        lambda: [_decile_counts(a, (a, None), (b, None)) for a, b in pairs],
        1,
    )


# Each takes the usual number of rows, and an empty folder that lasts while its jobs run.
SOURCES: list[Callable[[int, Path], Iterator[Job]]] = [
    auc_jobs,
    file_jobs,
    drift_jobs,
]


def _turn(run: Callable[[], object], calls: int) -> float:
    gc.collect()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def measure(job: Job, turns: int = 7, budget: float = 20.0) -> list[object]:
    """The least time of each side after a first call. Taking turns lets a busy machine slow both alike."""
    job.ours(), job.baseline()
    times: list[tuple[float, float]] = []
    while len(times) < turns and sum(map(sum, times)) * job.calls < budget:
        times.append((_turn(job.ours, job.calls), _turn(job.baseline, job.calls)))
    ours, baseline = map(min, zip(*times, strict=True))
    return [job.name, ours, baseline, ours / baseline, f"{job.at_most:g}"]


def jobs(rows: int) -> Iterator[Job]:
    for source in SOURCES:
        with TemporaryDirectory() as folder:
            yield from source(rows, Path(folder))


def report(rows: int) -> None:
    print_table(["job", "ours", "baseline", "ratio", "at most"], map(measure, jobs(rows)))
