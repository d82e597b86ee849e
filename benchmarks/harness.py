"""Data, timing and printing, shared by the benchmarks."""

from __future__ import annotations

import gc
import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl


def make_log(rows: int, groups: int = 100, *, positives: float = 0.2, seed: int = 0) -> pl.DataFrame:
    """Int8 labels `y`, distinct Float64 scores `s`, weights `w`, a target `t`, and groups `g` in random order."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < positives
    s = 1 / (1 + np.exp(0.8 - 1.2 * y - rng.normal(size=rows)))
    return pl.DataFrame(
        {
            "g": rng.integers(0, groups, rows),
            "y": y.astype(np.int8),
            "s": s,
            "w": rng.uniform(0.5, 2, rows),
            "t": s + rng.normal(0, 0.1, rows),
        }
    )


def best_time(run: Callable[[], object], repeats: int = 5, budget: float = 3.0) -> float:
    """The least of several runs, in seconds. Call `run` once before, to warm it up."""
    times: list[float] = []
    while len(times) < repeats and (len(times) < 1 or sum(times) < budget):
        gc.collect()
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def warm_time(run: Callable[[], object], repeats: int = 3) -> float:
    run()
    return best_time(run, repeats, budget=2.0)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Sequence[Any]]:
    """Print a Markdown table as its rows arrive, and return them."""
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    printed = []
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)
        printed.append(row)
    return printed


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")
    return "" if value is None else str(value)


def machine(*packages: str) -> str:
    cpu = Path("/proc/cpuinfo")
    names = [line for line in cpu.read_text().splitlines() if line.startswith("model name")] if cpu.exists() else []
    processor = names[0].split(":")[1].strip() if names else platform.processor()
    versions = ", ".join(f"{name} {version(name)}" for name in ("polars", "numpy", *packages))
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"
