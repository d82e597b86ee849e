"""Written results, read back with the standard library."""

import csv
import io
import json
import os
import stat
import sys
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plmetrics.files.writing import check_destination, dump, write

SMALL = pl.DataFrame({"g": ["é", None], "x": [0.1, 2.5]})
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def dumped(data, kind):
    stream = io.BytesIO()
    dump(pl.DataFrame(data), stream, kind)
    text = stream.getvalue().decode()
    if kind == "json":
        return json.loads(text, parse_constant=pytest.fail)
    return list(csv.reader(io.StringIO(text, newline="")))


def sheet(data, folder):
    """Rows of a written workbook: text as str, and everything else as float."""
    pytest.importorskip("xlsxwriter")
    write(pl.DataFrame(data), folder / "out.xlsx")
    with zipfile.ZipFile(folder / "out.xlsx") as book:
        texts = ["".join(item.itertext()) for item in ElementTree.fromstring(book.read("xl/sharedStrings.xml"))]
        page = ElementTree.fromstring(book.read("xl/worksheets/sheet1.xml"))
    assert page.find(".//{*}f") is None and page.find(".//{*}hyperlink") is None
    rows = page.iterfind(".//{*}row")
    return [[texts[int(c[0].text)] if c.get("t") == "s" else float(c[0].text) for c in row] for row in rows]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=10))
def test_floats_read_back_exactly(values):
    assert [row["x"] for row in dumped({"x": values}, "json")] == values
    assert [float(cell) for (cell,) in dumped({"x": values}, "csv")[1:]] == values


@pytest.mark.slow
@given(st.text(), st.text())
def test_json_keeps_any_text(name, text):
    assert dumped({name: [text]}, "json") == [{name: text}]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([float("inf"), float("-inf"), float("nan"), None], ["Infinity", "-Infinity", "NaN", None]),
        ([[float("inf"), None], [], None], [["Infinity", None], [], None]),
        ([[None, None], []], [[None, None], []]),
        ([[{"*": 1}, None], None], [[{"*": 1}, None], None]),
        ([{}, None], [{}, None]),
        (pl.Series([[1, 2]], dtype=pl.Array(pl.Int8, 2)), [[1, 2]]),
        (pl.Series(["a", None], dtype=pl.Categorical), ["a", None]),
        (pl.Series([{"a": 1.5}, None], dtype=pl.Map(pl.String, pl.Float64)), [[{"key": "a", "value": 1.5}], None]),
        (pl.Series(["a"]).ext.to(pl.Extension("tag", pl.String)), ["a"]),
        ([2**63 - 1], [2**63 - 1]),
        ([True, None], [True, None]),
        ([b"\xff"], ["ff"]),
        ([timedelta(minutes=90)], ["PT1H30M"]),
        ([datetime(2026, 1, 5, tzinfo=UTC)], ["2026-01-05T00:00:00.000000+00:00"]),
    ],
)
def test_json_values(values, expected):
    assert [row["x"] for row in dumped({"x": values}, "json")] == expected


@pytest.mark.parametrize("rows", [0, 50_001])
def test_empty_and_long_tables(rows):
    frame = pl.DataFrame({"*": range(rows)})
    assert dumped(frame, "json") == [{"*": i} for i in range(rows)]
    assert dumped(frame, "csv") == [["*"], *([str(i)] for i in range(rows))]


def test_csv_text_is_no_formula():
    risky, safe = ["=1+1", "+a", "-1+1", "@a", "\ta", "\ra", "-1\n"], ["-1", "+2.5e-3", "a=b"]
    rows = dumped(pl.DataFrame({"=a": risky + safe, "'=a": -1.5}).cast({"=a": pl.Categorical}), "csv")
    assert rows == [["'=a", "'=a"], *(["'" + text, "-1.5"] for text in risky), *([text, "-1.5"] for text in safe)]


def test_csv_nests_as_json():
    assert dumped({"a": [[1, 2], None], "b": [{"c": "d"}, None]}, "csv")[1:] == [["[1,2]", '{"c":"d"}'], ["", ""]]


def test_a_lone_missing_value_is_not_a_blank_line():
    assert dumped({"a": [1, None]}, "csv") == [["a"], ["1"], [""]]


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("CSV", pl.read_csv),
        ("tsv", lambda path: pl.read_csv(path, separator="\t")),
        ("json", pl.read_json),
        ("ndjson", pl.read_ndjson),
        ("jsonl", pl.read_ndjson),
        ("parquet", pl.read_parquet),
        ("arrow", pl.read_ipc),
    ],
)
def test_the_suffix_picks_the_format(tmp_path, suffix, read):
    write(SMALL, tmp_path / f"out.{suffix}")
    assert read(tmp_path / f"out.{suffix}").equals(SMALL)


def test_kind_overrides_the_suffix(tmp_path):
    write(SMALL, tmp_path / "out.txt", kind="json")
    assert json.loads((tmp_path / "out.txt").read_bytes()) == SMALL.to_dicts()


@pytest.mark.parametrize(("name", "cause"), [("a.txt", r"\.parquet"), ("no/a.csv", "no folder"), ("", "a folder")])
def test_bad_destinations(tmp_path, name, cause):
    with pytest.raises(ValueError, match=cause):
        check_destination(tmp_path / name)


def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(ValueError, match=r"\[excel\]"):
        check_destination(tmp_path / "a.xlsx")


def test_xlsx_text_stays_text(tmp_path):
    texts = ["=1+1", "{=1+1}", "https://example.com", "007", "<r><t>a</t></r>"]
    assert sheet({"=a": texts, "=A": texts}, tmp_path) == [["=a", "=A"], *([text, text] for text in texts)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.25, float("inf"), float("nan")], [0.25, "inf", "NaN"]),
        ([7, 2**53 + 1], [7, "9007199254740993"]),
        ([Decimal("0.1"), Decimal("0.12345678901234567")], [0.1, "0.12345678901234567"]),
        ([date(2000, 1, 1)], [36526]),
        ([datetime(2000, 1, 1, 12)], [36526.5]),
        ([date(1850, 1, 1)], ["1850-01-01"]),
        ([datetime(2026, 1, 5, tzinfo=UTC)], ["2026-01-05T00:00:00.000000+00:00"]),
        ([[1, 2]], ["[1,2]"]),
    ],
)
def test_xlsx_values(tmp_path, values, expected):
    assert [cell for (cell,) in sheet({"x": values}, tmp_path)[1:]] == expected


@pytest.mark.parametrize(("values", "limit"), [(["a" * 32_768], "32,767"), (range(1_048_576), "1,048,575")])
def test_a_refusal_leaves_the_old_file(tmp_path, values, limit):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(ValueError, match=limit):
        sheet({"x": values}, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix
def test_permissions_are_kept(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(0o600)
    write(SMALL, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix
def test_a_fifo_is_written_to(tmp_path):
    path = tmp_path / "out.csv"
    os.mkfifo(path)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(SMALL, path)
        assert reader.read().decode() == "g,x\né,0.1\n,2.5\n"
    assert path.is_fifo()


@posix
def test_a_redirected_descriptor_keeps_its_file(tmp_path):
    with (tmp_path / "log").open("ab", buffering=0) as log:
        log.write(b"before\n")
        write(pl.DataFrame({"a": [1]}), f"/dev/fd/{log.fileno()}", kind="csv")
    assert (tmp_path / "log").read_text() == "before\na\n1\n"


@posix
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_a_closed_pipe_surfaces(kind):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb", buffering=0) as stream, pytest.raises(BrokenPipeError):
        dump(SMALL, stream, kind)
