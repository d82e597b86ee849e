"""Batch jobs through the command, each in a process of its own. Ten files repeat, as hard links."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.command import COMMAND, process
from benchmarks.harness import make_log, print_table

FILES = 10
UNGROUPED = ("--metrics", "precision,recall,mcc,roc_auc")
BOUNDED = ("--by", "g", *UNGROUPED)
RANKS = ("--metrics", "roc_auc,average_precision,ks")


def jobs(root: Path, rows: int) -> Iterator[list[object]]:
    def measure(title: str, files: int, folder: str, *flags: object) -> list[object]:
        output = root / "table.parquet"
        seconds, peak = process(COMMAND, "binary", root / folder, "--truth", "y", "--score", "s", *flags, "-o", output)
        table = pl.read_parquet(output)
        if table["n"].sum() != files * rows:
            raise AssertionError(f"{title}: {table['n'].sum()} rows were counted")
        width = (table["roc_auc_max"] - table["roc_auc_min"]).max() if "roc_auc_max" in table.columns else None
        return [title, f"{files * rows:,}", seconds, peak, width]

    for folder in ("ten", "many", "skewed"):
        (root / folder).mkdir()
    for i in range(FILES):
        part = make_log(rows, seed=i).select("g", "y", "s")
        part.write_parquet(root / "ten" / f"{i}.parquet", compression="lz4")
        skewed = part.with_columns(pl.col("s").clip(lower_bound=0.35) ** 40)
        skewed.write_parquet(root / "skewed" / f"{i}.parquet", compression="lz4")
    many = 10 * FILES if rows >= 1_000_000 else FILES
    for i in range(many):
        os.link(root / "ten" / f"{i % FILES}.parquet", root / "many" / f"{i}.parquet")
    yield measure("states: counts and bounded AUC, 100 groups", FILES, "ten", *BOUNDED, "--state-dir", root / "a")
    yield measure("the same", many, "many", *BOUNDED, "--state-dir", root / "b")
    make_log(rows, seed=FILES).select("g", "y", "s").write_parquet(root / "many" / "new.parquet", compression="lz4")
    yield measure("the same, after adding one file", many + 1, "many", *BOUNDED, "--state-dir", root / "b")
    yield measure("exact AUC, AP and KS, distinct scores", FILES, "ten", *RANKS)
    yield measure("the same, skewed and half tied", FILES, "skewed", *RANKS)
    for workers in (1, 2):
        states = ("--state-dir", root / f"workers{workers}")
        yield measure(f"states, `--workers {workers}`", FILES, "ten", *BOUNDED, *states, "--workers", workers)
        yield measure(f"exact, `--workers {workers}`", FILES, "ten", *RANKS, "--workers", workers)
    size = max(file.stat().st_size for file in (root / "a").glob("file-*"))
    yield [f"one file's state takes {size / 1e6:.1f} MB", f"{rows:,}", None, None, None]


def report(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["job", "rows", "seconds", "peak MB", "widest AUC bounds"], jobs(Path(folder), rows))
