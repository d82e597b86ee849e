"""Running the installed command, or its entry point in this process, which saves a second of start-up."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

from plmetrics.cli import main

COMMAND = str(Path(sys.executable).with_name("plmetrics"))


def unmarked(done):
    """A mention that reaches the output unspelled has a NUL, which a terminal's text shows escaped."""
    printed = done.stdout + done.stderr
    assert "\0" not in printed, printed
    assert not re.search(r"\\(x00|u0000)[0-9a-f]{16}", printed), printed
    return done


def run(*arguments, cwd=None, env=None, **options):
    environment = {key: value for key, value in os.environ.items() if key != "COLUMNS"} | (env or {})
    command = [COMMAND, *map(str, arguments)]
    return unmarked(subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8", **options))


def call(*arguments, cwd="."):
    streams = {name: io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for name in ("stdout", "stderr")}
    argv = ["plmetrics", *map(str, arguments)]
    with contextlib.chdir(cwd), mock.patch.multiple(sys, argv=argv, **streams), pytest.raises(SystemExit) as stop:
        main()
    printed = (stream.buffer.getvalue().decode() for stream in streams.values())
    return unmarked(subprocess.CompletedProcess(argv, stop.value.code, *printed))


def table(*arguments, by=call, **options):
    done = by(*arguments, "--format", "json", **options)
    assert done.returncode == 0, done.stderr
    return pl.read_json(io.StringIO(done.stdout), infer_schema_length=None)


def refusal(*arguments, by=call, **options):
    """The message of a command that fails as it should."""
    done = by(*arguments, **options)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert len(done.stderr.splitlines()) in (1, 2), done.stderr
    assert "fault in plmetrics" not in done.stderr
    return done.stderr
