"""A command runs in a child process, so that it can be stopped at any instant and leave nothing behind.

Python handles no signal during a long call into Polars or NumPy, and cannot survive the SIGBUS that comes when a mapped
file is cut. The parent only waits, and then removes the child's temporary folder and unfinished outputs.
"""

import os
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from plmetrics.core import temporary


def supervise(failure: int) -> None:
    """Return in the child, or at once if there can be none. The parent ends as the child does, or with `failure`."""
    # A fork after Polars has started its threads would hang.
    if not hasattr(os, "fork") or "polars" in sys.modules or threading.active_count() > 1:
        return
    # Schedulers send the user's signals before a time limit.
    ends = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2
    stops = {one for one in ends if signal.getsignal(one) != signal.SIG_IGN}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    try:
        folder = Path(tempfile.mkdtemp(prefix=temporary.PREFIX))
        orphaned, alive = os.pipe()
        child = os.fork()
    except OSError:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return
    if not child:
        os.close(alive)
        # Ctrl-C reaches every process of the group, and is left to the parent.
        signal.pthread_sigmask(signal.SIG_SETMASK, {*before, signal.SIGINT})
        _work_in(folder, orphaned)
        return
    ended = _wait(child, stops, folder)
    if ended == -signal.SIGBUS:
        cause = "An input file was cut short or replaced while it was read."
        print(f"Error: {cause} Run again once it is complete.", file=sys.stderr, flush=True)
        ended = failure
    elif ended < 0 and ended != -signal.SIGINT:
        with suppress(OSError):
            signal.signal(-ended, signal.SIG_DFL)
        signal.raise_signal(-ended)
    os._exit(ended if ended >= 0 else 128 - ended)


def _work_in(folder: Path, orphaned: int) -> None:
    def follow_parent() -> None:
        os.read(orphaned, 1)
        temporary.remove(folder)
        os.kill(os.getpid(), signal.SIGKILL)

    tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
    temporary.supervised = folder
    # It would report that it has cleaned up after stopped workers.
    quiet = filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"])
    os.environ["PYTHONWARNINGS"] = ",".join(quiet)
    threading.Thread(target=follow_parent, daemon=True).start()


def _wait(child: int, stops: set[signal.Signals], folder: Path) -> int:
    """The child's exit code, or minus the signal that ended it."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    for one in stops:
        signal.signal(one, stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)
    with temporary.held(folder):
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return -received[0] if received else code
