"""Text files as other programs write them give the right numbers on every route, or name what is in doubt."""

import csv
import io
import json
import random
import warnings
from pathlib import Path

import polars as pl
import pytest
from commands import table as printed

import plmetrics as pm
from plmetrics.cli.evaluation import evaluate, queried
from plmetrics.files import body, limits
from plmetrics.files.log import Log
from plmetrics.files.problems import FileError
from plmetrics.files.request import Request

# 13 of the 16 pairs are in order.
ROWS = list(zip([1, 0, 1, 0, 1, 0, 0, 1], [0.9, 0.2, 0.6, 0.7, 0.8, 0.1, 0.4, 0.3], strict=True))
PLAIN = [f"{y},{p}" for y, p in ROWS]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def scanned(path, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        return pm.scan(path, **options), [str(one.message) for one in caught]


def sql(query, **paths):
    return queried(query, {name: Log((path,)) for name, path in paths.items()}, {}, {}, False)


def routes(path, table, **options):
    """The table and the notes of a command and of a batch job."""
    found = evaluate(Log((path,)), Request(table, options)), pm.evaluate_files(path, table, **options)
    return [(one.table, " ".join(one.notes)) for one in found]


@pytest.mark.parametrize(
    "lines",
    [
        ['"y" "p"', *(f'"{i}" {y} {p}' for i, (y, p) in enumerate(ROWS, 1))],
        ['"y"\t"p"', *(f'"row {i}"\t{y}\t{p}' for i, (y, p) in enumerate(ROWS))],
        ["y\tp", *(f"{i}\t{y}\t{p}" for i, (y, p) in enumerate(ROWS, 1))],
        ["y p", *(f"{i} {y} {p}" for i, (y, p) in enumerate(ROWS, 1))],
        ["# model: forest, seed: 3", "# hold-out set", "y,p", *PLAIN],
        [*["# a; b; c; d"] * 40, "#seed=3,k=2", "#", "y,p", *PLAIN, "# end of file"],
        ["y,p", "# fold 1", *PLAIN[:4], "# fold 2, seed 3", "#a,b,c", '# the "rest', *PLAIN[4:]],
        ["#id,y,p", *(f"#{i},{row}" for i, row in enumerate(PLAIN))],
        ["colour,y,p", *(f"#ff00a{i},{row}" for i, row in enumerate(PLAIN))],
        ["id,visits,y,visits,p", *(f"{i},3,{y},3,{p}" for i, (y, p) in enumerate(ROWS))],
        [f'{{"a": 1, "y": {y}, "a": 2, "p": {p}}}' for y, p in ROWS],
        ['"y","p"', *PLAIN[:4], '\ufeff"y","p"', *PLAIN[4:], "Y,P"],
    ],
)
@pytest.mark.slow
def test_the_rows_are_found(lines):
    path = write("a.txt", *lines)
    tables = [table for table, _ in routes(path, "binary", y_true="y", y_score="p")]
    tables += [scanned(path)[0].eval.binary("y", "p").collect()]
    tables += [sql("SELECT roc_auc(y, p) AS roc_auc, count(*) AS n FROM log", log=path).table]
    assert [table.select("n", "roc_auc").row(0) for table in tables] == [(8, pytest.approx(0.8125))] * 4


@pytest.mark.parametrize("seed", range(30))
def test_joined_parts_give_their_rows(monkeypatch, seed):
    monkeypatch.setattr(body, "_BLOCK", 200)
    pick = random.Random(seed).choice
    rows = [(pick(["oak", 'a "b"', "x,y", "two\n\nlines", "truth"]), pick(["oak", "elm"]), i) for i in range(60)]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator=pick(["\n", "\r\n"]), quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    for at in range(0, 60, 20):
        out.write(pick(["", "\ufeff"]))
        writer.writerows([["truth", "guess", "n"], *rows[at : at + 20]])
        out.write(pick(["", "\n", "# next part\n"]))
    Path("a.csv").write_bytes(out.getvalue().encode())
    frame, notes = scanned("a.csv")
    assert frame.collect().rows() == rows
    assert "a.csv: left out 2 repeats of the header." in notes


@pytest.mark.parametrize(
    ("name", "cells", "doubted"),
    [
        ("x", ["1", "2", "X", "3"], False),
        ("grade", ["1", "2", "GRADE", "Grade"], False),
        ("x", ["1", "2", "x", "3"], True),
        ("a", ["a", "b", "c", "A"], True),
        ("fraud", ["fine"] * 600 + ["fraud"], True),
        ("fraud", ["fraud"], True),
    ],
)
@pytest.mark.parametrize("line", ["{}", '"{}"', "{},"])
def test_a_lone_column_keeps_values_like_its_name(name, cells, doubted, line):
    frame, notes = scanned(write("a.csv", *map(line.format, [name, *cells * 3])))
    assert frame.collect()[name].to_list() == cells * 3
    assert ["kept as a value" in note for note in notes] == [True] * doubted


def test_a_lone_name_among_numbers_is_a_header():
    frame, notes = scanned(write("a.csv", "score", "0.5", "NA", "score", "0.25"))
    assert frame.collect()["score"].to_list() == [0.5, None, 0.25]
    assert notes == ["a.csv: left out 1 repeat of the header."]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["% run 1", "@RELATION run", "@ATTRIBUTE p NUMERIC", "@DATA", "0.5"], "ARFF"),
        (["a,b", "x,y", "b,a", "y,x"], "line 3: the header comes again, in another order"),
        (["y,p", "1,0,5", "2,0,7", "3,0,1"], "line 2"),
        (["p,y,p", "1,2,3"], "two columns are named 'p'"),
    ],
)
def test_what_cannot_be_read_is_named(lines, message):
    with pytest.raises(FileError, match=message):
        pm.scan(write("a.txt", *lines)).collect()


@pytest.mark.slow
@pytest.mark.parametrize("mark", ["NA", "?", "\\N", "NULL", "1:?", "nan"])
@pytest.mark.parametrize("row", ["{},oak", "oak,{}"])
def test_a_mark_among_labels_is_named_and_kept(mark, row):
    path = write("a.csv", "y,g", *["oak,oak", "elm,elm"] * 300, row.format(mark))
    found = routes(path, "multiclass", y_true="y", y_pred="g")
    notes = [*(notes for _, notes in found), *scanned(path)[1], *sql("SELECT accuracy(y, g) FROM log", log=path).notes]
    assert [repr(mark) in note for note in notes] == [True] * 4
    assert [table["n"][0] for table, _ in found] == [601] * 2
    assert scanned(path, text=["y", "g"])[1] == []


def test_a_key_called_na_is_a_segment_and_json_nan_is_missing():
    path = write("a.jsonl", *(json.dumps({"k": "NA", "y": y, "g": "oak"}) for y in ("oak", float("nan"), "elm")))
    for table, notes in routes(path, "multiclass", y_true="y", y_pred="g", by=["k"]):
        assert (table.select("k", "n", "accuracy").rows(), notes) == ([("NA", 2, 0.5)], "")


@pytest.mark.slow
@pytest.mark.parametrize("keys", [("1.1", "1.10"), ("1000", "1e3"), ("01", "1"), ("0.1", "0.10")])
@pytest.mark.parametrize("form", ["csv", "files", "folders", "strings"])
def test_keys_keep_their_spelling(keys, form):
    cells = [keys[0]] * 600 + [keys[1]]
    if form == "csv":
        write("log/a.csv", "v,y,p", *(f"{key},1,0.50" for key in cells))
    elif form == "strings":
        write("log/a.jsonl", *(f'{{"v": "{key}", "y": 1, "p": 0.50}}' for key in cells))
    for at, key in enumerate(keys if form in ("files", "folders") else ()):
        name, cell = ("v", f"{at}.csv") if form == "files" else ("other", f"v={key}/a.csv")
        write(f"log/{cell}", f"{name},y,p", *[f"{key},1,0.5"] * cells.count(key))
    tables = [table for table, _ in routes("log", "binary", y_true="y", y_score="p", by=["v"], metrics=["recall"])]
    for group in ("v", "1", "k", "ALL"):
        tables.append(sql(f"SELECT v AS k, count(p + 1) AS n FROM log GROUP BY {group}", log="log").table)
    for table in tables:
        assert dict(zip(table.to_series(), table["n"], strict=True)) == {keys[0]: 600, keys[1]: 1}


def test_scan_warns_of_keys_that_merge_but_not_of_scores():
    rows = [("1.1", "0.5")] * 600 + [("1.10", "0.50")]
    frame, notes = scanned(write("a.jsonl", *(f'{{"v": {v}, "p": {p}}}' for v, p in rows)))
    assert frame.collect_schema()["p"] == pl.Float64
    assert ["'1.1' and '1.10'" in note and "text='v'" in note for note in notes] == [True]
    assert sql("SELECT p, sum(p) FROM log GROUP BY p", log="a.jsonl").table.rows() == [(0.5, 300.5)]


def test_late_labels_find_their_ids():
    write("log.csv", "id,p", "1.1,0.9", "1.10,0.2", "1.2,0.1")
    write("late.csv", "id,y", "1.1,1", "1.2,0")
    table = pm.evaluate_files("log.csv", "binary", "y", "p", label_file="late.csv", on="id").table
    assert table.select("n", "n_positive").row(0) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_a_list_holds_class_probabilities(form):
    rows = [{"y": y, "probs": [round(1 - p, 1), p]} for y, p in ROWS]
    lines = map(json.dumps, rows) if form == "jsonl" else ["y,probs", *(f'{r["y"]},"{r["probs"]}"' for r in rows)]
    path = write(f"a.{form}", *lines)
    assert pm.scan(path).collect().to_dicts() == rows
    for table, _ in routes(path, "multiclass", y_true="y", y_score="probs", labels=[0, 1]):
        assert table["roc_auc"][0] == pytest.approx(0.8125)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("word", ["€", "ÅÄÖ", "“x”", "São Paulo", "±½°", "é"])
def test_a_tiny_file_keeps_its_letters(encoding, word):
    Path("a.csv").write_bytes(f"y,g\n1,{word}\n".encode(encoding))
    assert scanned("a.csv")[0].collect().rows() == [(1, word)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("shift", range(4))
def test_late_letters_are_kept_wherever_a_block_ends(monkeypatch, encoding, shift):
    monkeypatch.setattr(limits, "MB", 64)
    words = ["a" * (1 + shift), *["charset=cp1252"] * 50, *["€é" if encoding == "cp1252" else "€😀é"] * 50]
    Path("a.csv").write_bytes("".join(f"{word}\n" for word in ["g", *words]).encode(encoding))
    assert scanned("a.csv")[0].collect()["g"].to_list() == words


@pytest.mark.parametrize("rows", [3, 400_000])
def test_zero_bytes_in_plain_text_are_damage(rows):
    Path("a.csv").write_bytes(b"y,score\n" + b"1,0.5\n" * rows + b"\0" * 4096)
    with pytest.raises(FileError, match="has zero bytes"):
        pm.scan("a.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "n"), [("v = '1.10'", 1), ("v IN ('1.1', '2')", 5), ("v <> '1.1'", 4), ("v = 1.1", 3)]
)
def test_a_key_that_is_matched_with_text_keeps_its_spelling(condition, n, tmp_path):
    (path := tmp_path / "log.csv").write_text("v,y,p\n1.10,1,0.9\n" + "1.1,0,0.2\n" * 2 + "2,1,0.7\n" * 3)
    flags = "--truth", "y", "--score", "p", "--where", condition
    assert printed("binary", path, *flags)["n"].item() == n
    assert printed("binary", path, *flags, "--state-dir", tmp_path / "states")["n"].item() == n
    assert printed("sql", f"SELECT count(*) AS n FROM log WHERE {condition}", path)["n"].item() == n
