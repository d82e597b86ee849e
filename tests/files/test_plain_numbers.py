"""Plainly spelled numbers are parsed by the scan itself, and give what any other spelling's path would."""

import random
import warnings

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import plmetrics as pm
from plmetrics.files import body
from plmetrics.files.problems import FileError

CELLS = {
    "bit": ["0", "1"],
    "zero": ["0"],
    "int": ["0", "7", "-12", "999999999999999999"],
    "float": ["0.1", "-0", "3", "1e-05", "2.5E+99", "0.30000000000000004", "123456789012345.678"],
    "grouped": ["1.234", "12.500"],
    "gaps": ["", "5", "0.5"],
    "text": ["a", "", '"b,;c"', " é ", '"say ""x"""'],
}
ODD = ["007", "2", "1.5", "1,5", "NA", "nan", "true", "", '""', '"1"', " 1", "+1", "9" * 19, "1e400", "x", '"a\nb"']


def outcome(path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return pm.scan(path).collect(), [str(one.message) for one in caught]
        except FileError as error:
            return pl.DataFrame(), [str(error)]


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 120))])
def test_both_paths_give_the_same_table_notes_and_errors(seed, tmp_path, monkeypatch):
    draw = random.Random(seed)
    names, mark, end = (
        draw.sample(sorted(CELLS), draw.randint(1, 4)),
        draw.choice(",,;\t|"),
        draw.choice(["\n", "\r\n"]),
    )
    rows = [[draw.choice(CELLS[name]) for name in names] for _ in range(700)]
    late = draw.randrange(600, 700)
    if seed % 4 == 1:
        rows[late][draw.randrange(len(names))] = draw.choice(ODD)
    elif seed % 4 == 2:
        rows[late] = draw.choice([names, [""] * len(names), [], rows[0][1:], [*rows[0], "1"], ["# a remark"]])
    path = tmp_path / "log.csv"
    path.write_bytes((end.join(map(mark.join, [names, *rows])) + end * (seed % 3 > 0)).encode())
    monkeypatch.setattr(body, "_BLOCK", 2000)
    table, said = outcome(path)
    monkeypatch.setattr(body, "plain_rows", lambda *_: None)
    expected, notes = outcome(path)
    assert said == notes
    assert_frame_equal(table, expected, check_exact=True)


def test_plain_numbers_are_pythons_and_need_no_callback(tmp_path):
    draw = random.Random(0)
    rows = [(i % 2, draw.random() * 10.0 ** draw.randint(-20, 9), draw.randint(-(10**17), 10**17)) for i in range(2000)]
    (path := tmp_path / "log.csv").write_text("y,p,n\n" + "".join(f"{y},{p!r},{n}\n" for y, p, n in rows))
    assert pm.scan(path).collect().rows() == rows
    assert "python_udf" not in pm.scan(path).explain()
    path.write_text(path.read_text() + "1,NA,3\n")
    assert "python_udf" in pm.scan(path).explain()
