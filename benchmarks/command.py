"""The command beside a program that makes the same library call, as whole processes."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import best_time, make_log, print_table

PEAK = (
    "import atexit, re, sys; "
    "peak = lambda: re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]; "
    "atexit.register(lambda: print(peak(), file=sys.stderr)); "
)
COMMAND = "from plmetrics.cli import main; main()"
LIBRARY = (
    "import polars as pl, plmetrics; path, names, reader = sys.argv[1:]; "
    "log = (getattr(pl, reader, None) or plmetrics.scan)(path); "
    "print(log.eval.binary('y', 's', by='g', metrics=names.split(',')).collect().write_csv())"
)


def process(code: str, *arguments: object) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", PEAK + code, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6


def report(rows: int) -> None:
    repeats = 5 if rows >= 1_000_000 else 1

    def measure(path: Path, names: str) -> list[object]:
        flags = ("--truth", "y", "--score", "s", "--by", "g", "--metrics", names, "--format", "csv")
        runs = [
            (COMMAND, "binary", path, *flags),
            *((LIBRARY, path, names, scan) for scan in ("scan", f"scan_{path.suffix[1:]}")),
        ]
        turns = [[process(*run) for run in runs] for _ in range(repeats)]
        (ours, peak), *others = (min(side) for side in zip(*turns, strict=True))
        return [f"{path.suffix[1:]}: {names}", ours, peak, *(ours / seconds for seconds, _ in others)]

    with tempfile.TemporaryDirectory() as folder:
        log, paths = make_log(rows), [Path(folder, "log.parquet"), Path(folder, "log.csv")]
        log.write_parquet(paths[0])
        log.write_csv(paths[1])
        jobs = [(path, names) for path in paths for names in ("precision,recall,f1", "roc_auc")]
        print_table(
            [
                f"{rows:,} rows, 100 groups",
                "seconds",
                "peak MB",
                "times a program on `pm.scan`",
                "times one on Polars' scan",
            ],
            (measure(*j) for j in jobs),
        )
    asking = [sys.executable, "-m", "plmetrics", "binary", "--help"]
    print(f"\n`--help`: {best_time(lambda: subprocess.run(asking, capture_output=True, check=True)):.2f} s")
