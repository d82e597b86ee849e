"""Tables as plain JSON, and their comparison with today's."""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path
from unittest import mock

import pytest

from plmetrics.cli import main

FIXTURES = Path(__file__).with_name("fixtures")


@cache
def expected(name):
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


def plain(table):
    """Each column's dtype and values."""
    columns = {column.name: [str(column.dtype), column.to_list()] for column in table}
    return json.loads(json.dumps(columns, default=str))


def assert_same(now, then, place="the result"):
    """Equal but for rounding, and for keys that were added at the end of a mapping."""
    if isinstance(then, dict):
        assert list(now)[: len(then)] == list(then), place
        for key, value in then.items():
            assert_same(now[key], value, f"{place}: {key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for i, pair in enumerate(zip(now, then, strict=True)):
            assert_same(*pair, f"{place}[{i}]")
    elif isinstance(then, float):
        assert now == then or now == pytest.approx(then, rel=1e-8, abs=1e-11, nan_ok=True), place
    else:
        assert (type(now), now) == (type(then), then), place


def assert_table(table, then):
    assert_same(plain(table), then)


def command(*arguments):
    """The exit code and the standard output of `plmetrics ARGUMENTS`."""
    out = TextIOWrapper(BytesIO(), encoding="utf-8", write_through=True)
    with (
        mock.patch.object(sys, "argv", ["plmetrics", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(StringIO()),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return stop.value.code, out.buffer.getvalue().decode()
