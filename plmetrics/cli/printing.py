"""Results to stdout or a file; notes and progress to stderr."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from plmetrics.batch.runner import Progress
from plmetrics.cli.evaluation import Answer
from plmetrics.cli.flags import Output
from plmetrics.cli.messages import in_flags, say
from plmetrics.core.errors import WrongValue
from plmetrics.core.progress import LISTENERS
from plmetrics.core.saving import replacing
from plmetrics.core.urls import real
from plmetrics.files import writing
from plmetrics.present import markdown
from plmetrics.present.terminal import show

QUIET_SECONDS = 5
LOG_EVERY_SECONDS = 30


@contextmanager
def progress() -> Iterator[Progress]:
    """Once a job has run for a while, show what it last reported: in place on a terminal, and otherwise seldom."""
    start, done, live = time.monotonic(), threading.Event(), sys.stderr.isatty()
    stage = ["Working"]

    def tick() -> None:
        wait: float = QUIET_SECONDS
        with suppress(OSError):
            while not done.wait(wait):
                line = f"{stage[0]}, {time.monotonic() - start:.0f} s"
                print(f"\r{line:<60}" if live else line, end="" if live else "\n", file=sys.stderr, flush=True)
                wait = 0.5 if live else LOG_EVERY_SECONDS
            if live and wait != QUIET_SECONDS:
                print(f"\r{'':<60}\r", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    LISTENERS.append(partial(stage.__setitem__, 0))
    try:
        # The dashboard's address must outlast the next step.
        yield lambda text: say(text) if "://" in text else stage.__setitem__(0, text)
    finally:
        LISTENERS.pop()
        done.set()
        thread.join()


@contextmanager
def to_stdout() -> Iterator[None]:
    """A reader that has seen enough, such as `head`, is no error."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def tell(notes: Sequence[str]) -> None:
    for note in notes:
        say(f"Note: {in_flags(note)}")


def deliver(
    job: Callable[[Progress], Answer],
    output: Output,
    inputs: Sequence[str] = (),
    plot: str | None = None,
    chart: Callable[[Answer], Any] = lambda _: None,
    shaped: Callable[[Answer], Answer] = lambda answer: answer,
) -> None:
    """Check where the result goes, then run the job and send it there. Its `chart` goes to the file `plot`."""
    kind = output.kind
    if output.output is not None:
        writing.check_destination(output.output, kind=kind)
        writing.refuse_overwriting(output.output, inputs)
    if plot is not None:
        from plmetrics.plot import saving

        saving.check_destination(plot)
        writing.refuse_overwriting(plot, inputs)
        if output.output and real(output.output) == real(plot):
            raise WrongValue(f"{plot} cannot hold both the table and its chart.", "Give them a file each.")
    with progress() as report:
        answer = job(report)
        # It is drawn before anything is written and saved last, so that a failure leaves both files as they were.
        drawn = b"" if plot is None else saving.picture(chart(answer), plot)
    answer = shaped(answer)
    notes = list(answer.notes)
    if output.output is not None and kind == "markdown":
        writing.write_text(markdown.table(answer.table, answer.keys), output.output)
    elif output.output is not None:
        writing.write(answer.table, output.output, kind=kind)
    if output.output is None or output.format == "table":
        with to_stdout():
            if output.format in (None, "table"):
                notes += show(answer.table, sys.stdout, keys=answer.keys)
            elif kind == "markdown":
                writing.dump_text(markdown.table(answer.table, answer.keys), sys.stdout.buffer)
            else:
                writing.dump(answer.table, sys.stdout.buffer, "csv" if kind == "csv" else "json")
    if plot is not None:
        with replacing(plot) as file:
            file.write(drawn)
    tell(notes)
