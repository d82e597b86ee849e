"""A job under `dask scheduler` on loopback: on one and two workers with states in a bucket, and on many small files.

The bucket is on moto's S3 server, so this needs the integration extra.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl

from benchmarks.batch import BOUNDED, RANKS, UNGROUPED
from benchmarks.command import COMMAND, process
from benchmarks.harness import make_log, print_table

FILES = 20
SMALL_ROWS = 1000


@contextmanager
def cluster(workers: int) -> Iterator[Any]:
    """A client of a scheduler and of workers with one thread each."""
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--preload", "plmetrics.batch.tasks"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port", str(port)], *[worker] * workers):
            command = [sys.executable, "-m", "dask", *role, *private]
            started = subprocess.Popen(command, env=os.environ | {"POLARS_MAX_THREADS": "1"}, stderr=subprocess.DEVNULL)
            stack.enter_context(started)
            stack.callback(started.terminate)
        client = stack.enter_context(Client(address, timeout="60s"))
        client.wait_for_workers(workers, timeout=120)
        yield client


def measure(client: Any, logs: Path, rows: int, *flags: object) -> list[float]:
    """Seconds, the client's peak megabytes, and the most tasks that the scheduler held."""
    output, done, counts = logs.with_suffix(".parquet"), threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.2):
            counts.append(client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))

    (watcher := threading.Thread(target=watch)).start()
    try:
        job = ("binary", logs, "--truth", "y", "--score", "s", *flags)
        seconds, peak = process(COMMAND, *job, "--scheduler", client.scheduler.address, "-o", output)
    finally:
        done.set()
        watcher.join()
    if (counted := pl.read_parquet(output)["n"].sum()) != rows:
        raise AssertionError(f"{counted} of {rows} rows were counted")
    return [seconds, peak, max(counts)]


def write(logs: Path, files: int, rows: int) -> Path:
    logs.mkdir()
    for i in range(files):
        make_log(rows, seed=i).select("g", "y", "s").write_parquet(logs / f"{i}.parquet", compression="lz4")
    return logs


def report(rows: int) -> None:
    from tests.stores import SETTINGS, Server

    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, others | SETTINGS, clear=True):
        logs, server, found = write(Path(folder, "logs"), FILES, rows), Server(), []
        with server.process:
            os.environ.update(server.environment)
            server.client.create_bucket(Bucket="lake")
            for (groups, flags), workers in product(((1, UNGROUPED), (100, BOUNDED)), (1, 2)):
                with cluster(workers) as client:
                    states = ("--state-dir", f"s3://lake/states{len(found)}")
                    found.append([groups, workers, *measure(client, logs, FILES * rows, *flags, *states)])
    print_table([f"groups in {FILES * rows:,} rows", "workers", "seconds", "client's peak MB", "most tasks"], found)


def report_files(rows: int) -> None:
    files, found = max(rows // SMALL_ROWS, 1), []
    with tempfile.TemporaryDirectory() as folder, cluster(2) as client:
        logs = write(Path(folder, "logs"), files, SMALL_ROWS)
        for title, flags in (("states", (*UNGROUPED, "--state-dir", Path(folder, "states"))), ("exact", RANKS)):
            seconds, *rest = measure(client, logs, files * SMALL_ROWS, *flags)
            found.append([title, f"{files:,}", 1000 * seconds / files, *rest])
    print_table(["job", "files", "ms a file", "client's peak MB", "most tasks"], found)
