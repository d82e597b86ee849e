import csv
import gzip
import io
import pickle
import random
from datetime import UTC, date, datetime

import polars as pl
import pytest

from plmetrics.files import limits
from plmetrics.files.finding import find
from plmetrics.files.options import ReadOptions
from plmetrics.files.problems import FileError
from plmetrics.files.scan import Opened, scan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(params=["scan", "run"])
def read(request, tmp_path):
    def read(content=None, columns="*", **options):
        if content is not None:
            (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        if request.param == "scan":
            return scan(tmp_path, **options).select(columns).collect()
        return Opened(find(tmp_path), ReadOptions(**options)).run(lambda frame: frame.select(columns).collect())

    return read


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_any_dialect_gives_the_same_table(read, seed):
    pick = random.Random(seed).choice
    words = ["NA", "Côte", 'a "b"', "x,y;z", "two\nlines"]
    rows = [
        (f"{i:03}", pick(words), i % 2 == 0, pick([0.125, 0.5, None]), i * 1234, date(2026, 4, i)) for i in range(1, 20)
    ]
    names = ["id", "place", "label", "p", "n", "day"]
    separator, mark, end = pick(",;\t|"), pick(".,"), pick(["\n", "\r\n", "\r"])
    truth, missing = pick([("no", "yes"), ("FALSE", "TRUE")]), pick(["", "NA", "NULL"])
    group, extra = pick(["", " ", "." if mark == "," else ","]), pick([[], ["", ""]])
    day = pick(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y"])
    out = io.StringIO()
    out.write(pick(["", f"sep={separator}\n"]))
    writer = csv.writer(out, delimiter=separator, lineterminator="\n", quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerows(pick([[], [["Report"], []], [["Report", *[""] * 5, *extra]]]))
    writer.writerow([pick(["{}", " {} "]).format(name) for name in names] + extra)
    blank = pick([[], [], [[]], [[""] * 6]])
    for key, place, label, p, n, when in rows:
        score = missing if p is None else pick([str(p), f"{p * 100}%"]).replace(".", mark)
        writer.writerow([key, place, truth[label], score, f"{n:,}".replace(",", group), when.strftime(day), *extra])
        writer.writerows(blank)
    content = out.getvalue().replace("\n", end).encode(pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    table = read(pick([bytes, gzip.compress])(content))
    assert (table.columns, table.rows()) == (names, rows)


@pytest.mark.parametrize(
    ("usual", "late", "first", "last"),
    [
        ("1", "0.5", 1.0, 0.5),
        ("1", "007", "1", "007"),
        ("1", "NA", 1, None),
        ("0", "TRUE", False, True),
        ("true", "0.0", True, False),
        ("0", "no", "0", "no"),
        ("NA", "1", None, 1),
        ("", "0.5", None, 0.5),
        ("0.5", '"1,234.5"', 0.5, 1234.5),
        ("1", "9223372036854775807", 1, 2**63 - 1),
        ("1", "9223372036854775808", "1", "9223372036854775808"),
        ("03/04/2026", "13/04/2026", date(2026, 4, 3), date(2026, 4, 13)),
        ("2026-04-03T09:00Z", "2026-04-03 09:00:00+02:00", *(datetime(2026, 4, 3, h, tzinfo=UTC) for h in (9, 7))),
    ],
)
def test_a_late_value_decides_the_type(read, usual, late, first, last):
    values = read("k,x\n" + f"a,{usual}\n" * 3000 + f"a,{late}\n")["x"]
    assert (values[0], values[-1], type(values[-1])) == (first, last, type(last))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n3\n4,5,6\n", "line 3: 1 cell"),
        ("a,b\n1,2\n4,5,6\n", "line 3: 3 cells"),
        ('a,b\n1,2\n3,"x\n4,5\n', "line 3: a quote"),
        ("a,a\n1,2\n", "two columns"),
        ("1,0.5\n0,0.2\n", "looks like data"),
        ("a,b\nx,2\ny,3\nTotal,5\n", "line 4: 'Total'"),
        ("a;b\n1;1.234\n", "line 2.*decimal="),
        ("a;p\n1;0,5\n2;0,5\n3;0.5\n", "line 4.*another decimal mark"),
        ('a,b\n1,"1,234"\n', "line 2.*decimal="),
        ("a,b\n1,03/04/2026\n", "date_order='dmy'"),
        ("a,b\n1,2026-04-03 09:00Z\n1,2026-04-03 09:00\n", "line 3.*time_zone="),
        ('T\n\na,p\n"x\ny",0.5\n\nz,high\n', "line 7, column 'p': 'high'"),
        ('{"p": 1}\n\n{"p": "high"}\n', "line 3, column 'p'"),
        ('{"p": 1}\n{"p": ', "line 2: not valid JSON"),
        ("[" + '{"a":' * 70 + "1" + "}" * 70 + "]", "64 levels"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-5], "cut short"),
        (b"PAR1\x15 cut", "cut short"),
    ],
)
def test_bad_input_is_named(read, content, message):
    with pytest.raises(FileError, match=f"(?s)data.*{message}"):
        read(content, numbers=("P",))


def test_a_long_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "LINE", 100)
    with pytest.raises(FileError, match="over the limit"):
        read("a\n" + "x" * 200)


def test_stray_quotes_lose_no_row_and_an_unread_column_stops_nothing(read):
    assert read('a,b,c\n1,5" x,03/04/2026\n2,y,\n3,6" z,\n', "a")["a"].to_list() == [1, 2, 3]


def test_hive_folders_of_unlike_files(read, tmp_path):
    for day in (1, 2, 3, 4):
        (folder := tmp_path / f"day={day}").mkdir()
        (folder / "_SUCCESS").touch()
        if day < 3:
            pl.DataFrame({"p": pl.Series([0.5], dtype=pl.Float32), "y": [1]}).write_parquet(folder / "a.parquet")
    (tmp_path / "day=3/a.csv").write_text("Y; P;more\n0;0,25;x\n")
    (tmp_path / "day=4/a.json").write_text('[{"y": 1, "p": 0.75}]')
    assert read(columns=["p", "y", "day"]).rows() == [(0.5, 1, 1), (0.5, 1, 2), (0.25, 0, 3), (0.75, 1, 4)]
    with pytest.raises(FileError, match="has no column 'more'"):
        read()
    with pytest.warns(UserWarning, match="widened"):
        scan(tmp_path)


def test_a_sheet_keeps_its_digits_and_row_numbers(read, tmp_path):
    pytest.importorskip("fastexcel")
    with pytest.importorskip("xlsxwriter").Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["Report"], ["id", "c", "p"], ["007", "NA", 0.1234567890123], ["8", "DE", "NA"]], 1):
            sheet.write_row(at, 0, row)
    assert read().rows() == [("007", "NA", 0.1234567890123), ("8", "DE", None)]
    with pytest.raises(FileError, match="row 5, column 'c'"):
        read(numbers=("c",))


def test_finding(tmp_path, monkeypatch):
    for name in ("a[1].csv", "a1.csv"):
        (tmp_path / name).write_text("x\n1\n")
    assert [source.path for source in find(tmp_path / "a[1].csv")] == [str(tmp_path / "a[1].csv")]
    assert len(find([tmp_path / "*.csv", tmp_path])) == 2
    with pytest.raises(FileNotFoundError, match="No file matches"):
        find(tmp_path / "*.parquet")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"x\n1\n")))
    assert scan("-").collect().rows() == [(1,)]
    pl.DataFrame({"x": [2]}).write_parquet(tmp_path / "b.parquet")
    assert scan((tmp_path / "b.parquet").as_uri()).collect().rows() == [(2,)]


@pytest.mark.parametrize(
    ("content", "column", "option"),
    [
        ("a,b\n1,03/04/2026\n", "b", "date_order"),
        ("a;b\n1;1.234\n", "b", "decimal"),
        ("a,b\n1,2026-04-03 09:00Z\n1,2026-04-03 09:00\n", "b", "time_zone"),
        ("a,b\nx,2\ny,3\nTotal,5\n", None, "text"),
        ('{"p": 1, "p": 2}\n{"p": 1}\n', "p", None),
    ],
)
def test_an_error_keeps_its_fields_through_a_plan_and_a_pickle(tmp_path, content, column, option):
    (tmp_path / "data").write_text(content)
    with pytest.raises(FileError) as raised:
        Opened(find(tmp_path), ReadOptions()).run(lambda frame: frame.collect())
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.column, error.option, str(error)) == (column, option, f"{error.cause} {error.cure}")
