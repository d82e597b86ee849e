import gzip
import json
import random

import polars as pl
import pytest

from plmetrics.core.columns import UnknownColumnError
from plmetrics.core.errors import WrongValue, opt
from plmetrics.files import body, limits, records
from plmetrics.files.finding import find
from plmetrics.files.log import Log
from plmetrics.files.options import ReadOptions
from plmetrics.files.problems import FileError
from plmetrics.files.scan import Opened, scan

TABLE = pl.DataFrame({"y": [0, 1] * 50, "p": [i / 128 for i in range(100)]})


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def workbook(path, rows):
    pytest.importorskip("fastexcel")
    with pytest.importorskip("xlsxwriter").Workbook(path) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows, 1):
            for at, cell in enumerate(cells, 2):
                if str(cell).startswith("#"):
                    sheet.write_formula(row, at, "=1/0", None, cell)
                else:
                    sheet.write(row, at, cell)
    return path


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
def test_arrow_files_and_streams_whole_and_cut(tmp_path, write):
    getattr(TABLE, write)(path := tmp_path / "data")
    assert scan(path).collect().equals(TABLE)
    (cut := tmp_path / "cut").write_bytes(path.read_bytes()[:-300])
    with pytest.raises(FileError, match="cut is cut short"):
        scan(cut)


@pytest.mark.slow
def test_many_parquet_files_are_one_scan_and_a_damaged_one_is_named(tmp_path):
    TABLE.write_parquet(tmp_path / "0.parquet")
    content = (tmp_path / "0.parquet").read_bytes()
    for at in range(1, 1000):
        (tmp_path / f"{at}.parquet").write_bytes(content)
    frame = scan(tmp_path)
    assert frame.explain().count("SCAN") == 1
    assert frame.select(pl.col("y").sum()).collect().item() == 50_000
    (tmp_path / "17.parquet").write_bytes(content[:4] + b"\xff" * 60 + content[64:])
    with pytest.raises(FileError, match=r"\b17\.parquet is cut short, damaged"):
        Opened(find(tmp_path), ReadOptions()).run(lambda rows: rows.collect())


def test_limits_of_what_is_read_whole(tmp_path, monkeypatch):
    for limit in ("JSON", "XLSX", "GZIP_FLOOR"):
        monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(FileError, match=r"limit.*Save it as NDJSON"):
        scan(written(tmp_path / "a.json", TABLE.write_json()))
    assert scan(written(tmp_path / "lined.json", TABLE.write_ndjson())).collect().equals(TABLE)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"0\n" * 1_000_000))
    with pytest.raises(FileError, match="expands over 500 times"):
        scan(tmp_path / "a.gz")
    with pytest.raises(FileError, match=r"limit.*Save it as CSV"):
        scan(workbook(tmp_path / "a.xlsx", [["p"], [1]]))


@pytest.mark.parametrize("late", ["#DIV/0!", "#REF!", "high"])
def test_an_error_or_word_late_in_a_sheet_is_no_number(tmp_path, late):
    path = workbook(tmp_path / "a.xlsx", [["y", "p"], *[[1, 0.5]] * 1200, [0, late], [1, 0.5]])
    with pytest.raises(FileError, match=f"row 1203, column 'p': '{late}' is not a number"):
        scan(path, numbers="p")


def test_not_available_in_a_sheet_is_missing(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["y", "p"], [1, 0.5], [0, "#N/A"]])
    assert scan(path).collect().rows() == [(1, 0.5), (0, None)]


@pytest.mark.parametrize("keyed", [True, False])
def test_a_total_without_a_label(tmp_path, keyed):
    def rows(last):
        table = [["id", "y", "p"], *([f"k{i}", 2, 0.5] for i in range(1000)), ["", *last]]
        return [row[not keyed :] for row in table]

    def text(last):
        return written(tmp_path / "a.csv", "".join(",".join(map(str, row)) + "\n" for row in rows(last)))

    with pytest.raises(FileError, match="line 1002: this last row is the sum"):
        scan(text([2000, 500]))
    assert scan(text([2000, 501])).collect().height == 1001
    with pytest.raises(FileError, match="row 1003: this last row is the sum"):
        scan(workbook(tmp_path / "a.xlsx", rows([2000, 500])))


def test_ndjson_keeps_every_spelling(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_BATCH", 4)
    words = ["null", None, "", 'say "a": 1', "Côte\\", '"', "x\ny"] * 3
    content = "".join(f'{{"a:": 1.50, "in": {{"w": {json.dumps(word)}, "t": true}}}}\n' for word in words)
    content += '{"in": {"t": false, "w": "z"}, "a:": 1e2}\n'
    table = scan(written(tmp_path / "a.ndjson", content), text=["a:", "in.w"]).collect()
    assert table.columns == ["a:", "in.w", "in.t"]
    assert table.rows() == [*(("1.50", word or None, True) for word in words), ("1e2", "z", False)]


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"p": 1, "p": 2}', "two columns"), ('{"p": 01}', "not valid JSON"), (r'{"p": "\ud800"}', "half a character")],
)
def test_a_bad_line_among_like_ones(tmp_path, line, message):
    with pytest.raises(FileError, match=message):
        scan(written(tmp_path / "a.ndjson", '{"p": 1}\n' * 9 + line)).collect()


@pytest.mark.parametrize("seed", range(30))
def test_a_short_line_is_found_beside_a_long_one(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(body, "_BLOCK", 700)
    chance = random.Random(seed)
    cells = ["1", "x" * 70, '"a,""b"'][: 1 + seed % 3]
    widths, at = [3] * 200, chance.randrange(5, 190)
    widths[at : at + 2] = chance.choice([[2, 4], [4, 2]])
    text = "".join(",".join(chance.choices(cells, k=width)) + "\n" for width in widths)
    with pytest.raises(FileError, match=f"line {at + 2}: {widths[at]} cells"):
        scan(written(tmp_path / "a.csv", "a,b,c\n" + text))


@pytest.mark.parametrize(
    "error", [UnknownColumnError("no column 'q'; try 'p'"), WrongValue(f"{opt('ci')} is at most 1.")]
)
def test_a_mistake_that_no_type_explains_costs_no_pass(tmp_path, monkeypatch, error):
    def job(_):
        raise error

    monkeypatch.delattr(Opened, "_settle")
    with pytest.raises(type(error)) as raised:
        Opened(find(written(tmp_path / "a.csv", TABLE.write_csv())), ReadOptions()).run(job)
    assert raised.value is error


def test_a_refusal_of_a_guessed_type_is_tried_again(tmp_path):
    def job(rows):
        if not rows.collect_schema()["p"].is_float():
            raise TypeError("Column 'p' must hold floats.")
        return rows.collect()["p"].sum()

    path = written(tmp_path / "a.csv", "y,p\n" + "1,0\n" * 1000 + "1,0.5\n")
    assert Opened(find(path), ReadOptions()).run(job) == 0.5


def test_an_unknown_column_in_a_condition_costs_no_pass(tmp_path, monkeypatch):
    monkeypatch.delattr(Opened, "_settle")
    log = Log((str(written(tmp_path / "a.csv", TABLE.write_csv())),), where="q > 1")
    with pytest.raises(ValueError, match="'q'"):
        log.run(lambda rows: rows.collect(), [])
