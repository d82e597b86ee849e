"""The command beside a program that makes the same library call on Polars' own scan, as whole processes."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import make_log, print_table

PEAK = (
    "import atexit, re, sys; "
    "peak = lambda: re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]; "
    "atexit.register(lambda: print(peak(), file=sys.stderr)); "
)
COMMAND = "from plmetrics.cli import main; main()"
LIBRARY = (
    "import polars as pl, plmetrics; path, names = sys.argv[1:]; "
    "log = getattr(pl, 'scan_' + path.rpartition('.')[2])(path); "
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
        turns = [(process(COMMAND, "binary", path, *flags), process(LIBRARY, path, names)) for _ in range(repeats)]
        (ours, peak), (theirs, _) = (min(side) for side in zip(*turns, strict=True))
        return [f"{path.suffix[1:]}: {names}", ours, theirs, ours / theirs, peak]

    with tempfile.TemporaryDirectory() as folder:
        log, paths = make_log(rows), [Path(folder, "log.parquet"), Path(folder, "log.csv")]
        log.write_parquet(paths[0])
        log.write_csv(paths[1])
        jobs = [(path, names) for path in paths for names in ("precision,recall,f1", "roc_auc")]
        print_table(
            [f"{rows:,} rows, 100 groups", "command", "program", "ratio", "peak MB"], (measure(*j) for j in jobs)
        )
    print(f"\n`plmetrics binary --help`: {min(process(COMMAND, 'binary', '--help')[0] for _ in range(repeats)):.2f} s")
