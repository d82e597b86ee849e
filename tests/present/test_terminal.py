"""Tables for people: they fit, lose nothing, and print text as text."""

import io
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import plmetrics  # noqa: F401
from plmetrics.present.escaping import plain
from plmetrics.present.terminal import show


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def ordinary_environment(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


def shown(data, stream=None, **options):
    stream = stream or io.StringIO()
    show(pl.DataFrame(data), stream, **options)
    return stream.getvalue()


def cells(data, **options):
    return [line.strip() for line in shown(data, **options).splitlines()[2:]]


def widest(text):
    return max(map(cell_len, text.splitlines()))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("rate", [0.8124, 1.0, 0.0, None], ["0.812", "1.000", "0.000", "-"]),
        ("rate", [0.9996, -0.999996, 0.0004, 2e-7], ["0.9996", "-0.999996", "0.0004", "2.0e-07"]),
        ("rmse", [1234567890.12, 0.25, 1.234e-7, 3e20], ["1,234,567,890", "0.250", "1.23e-07", "3.00e+20"]),
        ("mae", [0.00123456, 0.005], ["0.00123", "0.00500"]),
        ("lift", [float("inf"), float("nan")], ["inf", "NaN"]),
        ("p_value", [0.04321, 0.00049, 1.23e-40], ["0.043", "0.00049", "1.2e-40"]),
        ("threshold", [0.5, 0.50000001, 0.99999999], ["0.5", "0.50000001", "0.99999999"]),
        ("n", [1234567, 3], ["1,234,567", "3"]),
        ("tp", [1200.0, 3.0], ["1,200", "3"]),
        ("user_id", [1234567], ["1234567"]),
        ("price", [Decimal("1234.50")], ["1,234.50"]),
        ("ts", [datetime(2026, 1, 5)], ["2026-01-05"]),
        ("ts", [datetime(2026, 1, 5, 6, tzinfo=UTC)], ["2026-01-05 06:00+00:00"]),
        ("ts", [datetime(2026, 1, 5, 0, 0, 0, 5)], ["2026-01-05 00:00:00.000005"]),
        ("wait", [timedelta(minutes=90)], ["1h 30m"]),
        ("raw", [b"\x1b"], [r"b'\x1b'"]),
        ("nested", [{"a": [date(2026, 1, 5)]}], ['{"a": ["2026-01-05"]}']),
        ("text", ["-", None, "", "a ", "a\n", "a\\n"], ['"-"', "-", '""', '"a "', r'"a\n"', r"a\n"]),
    ],
)
def test_cells(name, values, expected):
    assert cells({name: values}) == expected


def test_integer_keys_have_no_separators():
    assert cells({"season": [2026], "n": [2026]}, keys=1) == ["2026  2,026"]


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=8, unique=True))
def test_float_keys_stay_distinct(values):
    assert len(set(cells({"k": values}, keys=1))) == len(values)


@given(st.lists(st.text('ab -"\\\n\u202e', max_size=25), min_size=2, max_size=2, unique=True))
def test_folded_keys_stay_distinct(values):
    first, second = (shown({"k": [value, "x" * 40] * 4, "n": 1}, keys=1, width=14) for value in values)
    assert first != second
    assert widest(first) <= 14


def test_intervals_take_one_cell():
    assert cells({"auc": [0.8124], "auc_low": [0.801], "auc_high": [0.8229]}) == ["0.812 [0.801, 0.823]"]
    assert cells({"delta": [0.1], "low": [-0.1], "high": [0.3]}) == ["0.100 [-0.100, 0.300]"]
    assert cells({"a": [0.8122], "a_low": [0.8121], "a_high": [0.8123]}) == ["0.8122 [0.8121, 0.8123]"]


@pytest.mark.parametrize("width", [30, 50, 80, 300])
@pytest.mark.parametrize("groups", [1, 2, 9])
def test_a_summary_fits_with_every_number(width, groups):
    rng = np.random.default_rng(0)
    score = rng.random(900)
    log = pl.DataFrame({"y": score > rng.random(900), "p": score, "g": np.arange(900) % groups})
    result = log.eval.binary("y", "p", by="g", ci=0.95)
    text = shown(result, keys=1, width=width)
    assert widest(text) <= width
    for name in ("accuracy", "precision", "recall", "f1", "mcc", "roc_auc", "average_precision"):
        for row in result.select(name, f"{name}_low", f"{name}_high").rows():
            assert "{:.3f} [{:.3f}, {:.3f}]".format(*row) in text


def test_stacked_tables_repeat_the_keys():
    frame = pl.DataFrame({"k": list("abcdefgh"), **{f"class_{i}": range(i * 8, i * 8 + 8) for i in range(30)}})
    text = shown(frame, keys=1)
    tables = [part.splitlines() for part in text.split("\n\n")]
    assert widest(text) <= 80
    assert [name for lines in tables for name in lines[0].split()[1:]] == frame.columns[1:]
    assert all([line[0] for line in lines[2:]] == list("abcdefgh") for lines in tables)


def test_long_text_wraps_whole():
    words = [f"word{i}" for i in range(40)] + ["日本語"] * 20
    text = shown({"name": list("abcdefgh"), "about": " ".join(words)}, keys=1)
    assert widest(text) <= 80
    assert re.findall(r"word\d+|日本語", text) == words * 8


def test_columns_variable_sets_the_width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert 30 < widest(shown({"about": ["some words " * 20 + "end"] * 8})) <= 40


def test_long_and_empty_tables_come_with_a_note():
    stream = io.StringIO()
    (note,) = show(pl.DataFrame({"k": range(5000)}), stream, keys=1)
    assert "5,000" in note and "--format csv" in note
    assert stream.getvalue().split()[2:] == [*map(str, range(20)), "...", *map(str, range(4980, 5000))]
    assert show(pl.DataFrame({"k": range(1000)}), stream) == []
    assert show(pl.DataFrame(schema={"k": pl.Datetime, "x": pl.Float64}), stream) == ["The result has no rows."]


def test_text_is_never_markup_or_control():
    odd = "[red]:smile:\x1b[2J\x9b\u202e\r"
    text = shown({odd: [odd], "nested": [[odd]]}, width=200)
    assert text.count("[red]:smile:") == 3
    assert text.replace("\n", "").isprintable()
    assert plain(odd) == r"[red]:smile:\x1b[2J\x9b\u202e\r"


def test_styling_needs_a_terminal_and_no_objection(monkeypatch):
    assert "\x1b[1m" in shown({"a": [1]}, Terminal())
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in shown({"a": [1]}, Terminal())


@pytest.mark.parametrize(("encoding", "expected"), [("ascii", r"\xe9\u65e5"), ("cp1252", r"é\u65e5")])
def test_narrow_encodings(encoding, expected):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    show(pl.DataFrame({"é日": ["é日"], "wait": [timedelta(microseconds=5)]}), stream)
    assert stream.buffer.getvalue().decode(encoding).count(expected) == 2


def test_a_closed_pipe_propagates():
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        shown({"a": [1]}, Closed())
