"""Running NumPy work on several cores. NumPy frees the GIL, so threads are enough."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from plmetrics.kernels.groups import Array, Groups

T = TypeVar("T")
R = TypeVar("R")

# Below this, starting threads costs more than it saves.
PARALLEL_ROWS = 1 << 17

_worker = threading.local()


def thread_count() -> int:
    """The cores to use. Follows Polars' own limit, and is 1 inside a worker."""
    if getattr(_worker, "busy", False):
        return 1
    limit = os.environ.get("POLARS_MAX_THREADS", "")
    if limit.isdigit():
        return max(int(limit), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(function: Callable[[T], R], items: Sequence[T], *, rows: int) -> list[R]:
    """`function` of each item, on threads if the `rows` of work repay them.

    NumPy's warnings are off: 0/0 is how a formula says "undefined". `function` must not call Polars, whose
    own threads may all be waiting in callbacks for this very work.
    """

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            return function(item)

    threads = min(thread_count(), len(items)) if rows >= PARALLEL_ROWS else 1
    if threads < 2:
        return [quietly(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    # A pool per call leaves no thread behind for a later fork to trip over.
    with ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "busy", True)) as pool:
        return list(pool.map(quietly, items))


def pieces(rows: int) -> list[slice]:
    """Slices that fit the processor's cache. There is always one."""
    return [slice(start, min(start + PARALLEL_ROWS, rows)) for start in range(0, max(rows, 1), PARALLEL_ROWS)]


def in_pieces(function: Callable[[slice], R], rows: int) -> list[R]:
    return parallel_map(function, pieces(rows), rows=rows)


def in_batches(
    kernel: Callable[..., Sequence[Array]], groups: Groups, *columns: Array | None, size: int | None = None
) -> list[Array]:
    """`kernel(groups, *columns)`, computed on batches of groups, with each of its outputs joined up."""

    def run(batch: tuple[slice, Groups]) -> Sequence[Array]:
        rows, part = batch
        return kernel(part, *(None if column is None else column[rows] for column in columns))

    results = parallel_map(run, list(groups.batches(size)), rows=groups.rows)
    if len(results) == 1:
        return list(results[0])
    return parallel_map(np.concatenate, list(zip(*results, strict=True)), rows=sum(r[-1].size for r in results))
