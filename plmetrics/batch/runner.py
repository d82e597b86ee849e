"""Where a job's tasks run: here, one after another, or on Dask."""

from __future__ import annotations

import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from plmetrics.core import options, temporary
from plmetrics.core.errors import WrongType, WrongValue, arg, opt
from plmetrics.core.urls import without_secrets

T = TypeVar("T")
Handle: TypeAlias = Any
"""A task's result, which may lie on a worker. As an argument of another task, it stands for that result."""
Progress: TypeAlias = Callable[[str], None]

MAX_WORKERS = 1024


@dataclass
class Spill:
    """A folder for scores, once the `room` for so many in memory is used up."""

    folder: str
    room: int = 0

    def __fspath__(self) -> str:
        return self.folder


class Runner:
    """Runs each task at once, so a handle is the result itself. Only a runner in this process has a `spill`."""

    def __init__(self, spill: Spill | None) -> None:
        self.spill = spill
        self.size: Callable[[Handle], int] | None = sys.getsizeof

    def width(self) -> int:
        """How many tasks can run at a time."""
        return 1

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return function(*arguments)

    def get(self, handle: Handle) -> Any:
        return handle

    def completed(self, started: Iterable[tuple[Handle, T]]) -> Iterator[tuple[Any, T]]:
        """Each handle's result as it arrives, with its tag."""
        return iter(started)


def _version_check() -> Callable[[], str | None]:
    """A function that says how a worker's releases differ from this process's.

    It is nested so that it travels whole, and runs on a worker with any release of plmetrics, or none.
    """

    def releases() -> dict[str, str]:
        from importlib import import_module, util

        return {n: import_module(n).__version__ if util.find_spec(n) else "missing" for n in ("plmetrics", "polars")}

    def difference() -> str | None:
        other = [f"{n} is {found} there and {own[n]} here" for n, found in releases().items() if found != own[n]]
        return ", and ".join(other) or None

    own = releases()
    return difference


def _unlike(worker: str, difference: str) -> WrongValue:
    return WrongValue(f"{worker} runs other code: {difference}.", "Install the same versions, and restart the workers.")


def _checked(difference: Callable[[], str | None], function: Callable[..., T], *arguments: Any) -> T:
    """A worker may join after the others were checked."""
    if found := difference():
        raise _unlike("A worker that joined during the run", found)
    return function(*arguments)


class _Dask(Runner):
    def __init__(self, client: Any) -> None:
        super().__init__(None)
        self.client, self.size = client, None
        self._difference, self._width, self._asked = _version_check(), 1, -float("inf")
        for worker, found in client.run(self._difference).items():
            if found:
                raise _unlike(f"The worker at {worker}", found)

    def width(self) -> int:
        # Workers come and go, but asking for each file would cost more than a small file does.
        if time.monotonic() - self._asked > 1:
            self._width, self._asked = max(int(sum(self.client.nthreads().values())), 1), time.monotonic()
        return self._width

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        # A file may have changed since an earlier job on this cluster, so no result is ever reused.
        key = f"{function.__name__}-{uuid.uuid4().hex}"
        return self.client.submit(_checked, self._difference, function, *arguments, key=key, retries=2)

    def get(self, handle: Handle) -> Any:
        from distributed import KilledWorker

        try:
            return handle.result()
        except KilledWorker:
            raise OSError(
                "Several workers died on the same task, most likely for lack of memory. Use fewer workers, or "
                "give each more memory."
            ) from None

    def completed(self, started: Iterable[tuple[Handle, T]]) -> Iterator[tuple[Any, T]]:
        from distributed import as_completed

        waiting, tags, arrivals = iter(started), dict[object, T](), as_completed(loop=self.client.loop)
        # Starting only so far ahead lets finished states merge before they fill the workers.
        while True:
            for _ in range(4 * self.width() - len(tags)):
                if (item := next(waiting, None)) is not None:
                    tags[item[0].key] = item[1]
                    arrivals.add(item[0])
            if not tags:
                return
            handle = next(arrivals)
            yield self.get(handle), tags.pop(handle.key)


@contextmanager
def here() -> Iterator[Runner]:
    with temporary.held(folder := Path(tempfile.mkdtemp(prefix=temporary.PREFIX))):
        yield Runner(Spill(str(folder)))


def check_cluster(workers: int | None, client: Any) -> None:
    if workers is not None and client is not None:
        raise WrongValue(f"{opt('workers')} starts a cluster, so it cannot go with one of your own.", "Leave one out.")
    if workers is not None:
        options.whole("workers", workers, 1, MAX_WORKERS)
    if workers is not None or client is not None:
        try:
            from distributed import Client
        except ImportError:
            raise ImportError('Workers need Dask. In the checkout, run: pip install ".[dask]"') from None
        if not isinstance(client, Client | str | None):
            raise WrongType(
                f"{arg('client')} must be a Dask Client or a scheduler's address, not {type(client).__name__}."
            )


@contextmanager
def running(workers: int | None, client: Any, notes: Progress) -> Iterator[Runner]:
    """A new local cluster, or the user's own by its client or address, or else this process."""
    with ExitStack() as stack:
        if workers is None and client is None:
            yield stack.enter_context(here())
            return
        from distributed import Client

        if workers is not None:
            client = stack.enter_context(local_cluster(workers))
            notes(f"The cluster's dashboard is at {client.dashboard_link}")
        if not isinstance(client, Client):
            try:
                client = stack.enter_context(Client(client, set_as_default=False, timeout="15s"))
            except OSError:
                place = without_secrets(client)
                raise OSError(f"No Dask scheduler answers at {place}. Check its address, and that it runs.") from None
        yield _Dask(client)


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """By default, Dask's dashboards would listen on every interface, and each worker would use every core."""
    import logging
    from unittest.mock import patch

    import dask
    from distributed import LocalCluster

    from plmetrics.kernels.threads import thread_count

    settings = {
        "distributed.nanny.pre-spawn-environ.POLARS_MAX_THREADS": max(thread_count() // workers, 1),
        "distributed.worker.multiprocessing-method": "spawn",
    }
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    # The nannies set their workers' variables in this process.
    with patch.dict(os.environ), dask.config.set(settings):
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            silence_logs=logging.CRITICAL,
            # Ctrl-C reaches every process. This one closes the workers, which would each print a traceback.
            preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
            **loopback,
        )
        with cluster:
            yield cluster
