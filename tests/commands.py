"""Running the installed command."""

import io
import os
import subprocess
import sys
from pathlib import Path

import polars as pl

COMMAND = str(Path(sys.executable).with_name("plmetrics"))


def run(*arguments, cwd=None, env=None, **options):
    environment = {key: value for key, value in os.environ.items() if key != "COLUMNS"} | (env or {})
    return subprocess.run(
        [COMMAND, *map(str, arguments)], cwd=cwd, env=environment, capture_output=True, encoding="utf-8", **options
    )


def table(*arguments, **options):
    done = run(*arguments, "--format", "json", **options)
    assert done.returncode == 0, done.stderr
    return pl.read_json(io.StringIO(done.stdout), infer_schema_length=None)


def refusal(*arguments, **options):
    """The message of a command that fails as it should."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert len(done.stderr.splitlines()) in (1, 2), done.stderr
    assert "fault in plmetrics" not in done.stderr
    return done.stderr
