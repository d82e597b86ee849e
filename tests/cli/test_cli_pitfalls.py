"""Commands that could give a plausible wrong answer. Expected values are counted from the four rows."""

from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from commands import refusal, run, table

from plmetrics.files.late_labels import LateLabels
from plmetrics.files.log import Log

SCORED = ("--truth", "y", "--score", "p")
LOG = """\
id,y,p,VIP,Order Date,code,word
1,yes,0.9,yes,2026-01-01,007,fraud
2,no,0.8,no,2026-01-02,008,ok
3,yes,0.3,no,2026-01-09,010,N/A
4,no,0.1,no,2026-01-10,011,yes
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)


def kept(where):
    return Log(("log.csv",), where=where).run(lambda rows: rows.collect()["id"].to_list(), [])


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("vip = 'yes'", [1]),
        ("'Yes' <> VIP", [2, 3, 4]),
        ("vip IN ('no') AND id < '4'", [2, 3]),
        ("\"order date\" BETWEEN '2026-01-02' AND '2026-01-09'", [2, 3]),
        ("word = 'yes' OR code = '007'", [1, 4]),
    ],
)
def test_a_condition_is_read_as_its_columns_were(where, ids):
    assert kept(where) == ids


@pytest.mark.parametrize(
    ("where", "cure"),
    [
        ('"Order Date" >= 2026-01-05', "in quotes"),
        ("\"Order Date\" >= '1/5/2026'", "year first"),
        ("code > 9", "holds text"),
        ("vip = 'maybe'", "yes or no"),
        ("Order Date > '2026-01-05'", "double quotes"),
    ],
)
def test_a_condition_that_cannot_mean_what_it_says_is_refused(where, cure):
    with pytest.raises(ValueError, match=cure):
        kept(where)


def test_a_query_is_fitted_too_unless_it_redefines_the_name():
    query = "SELECT recall(y, p, threshold => :cut) AS r, count(*) AS n FROM log WHERE vip <> 'yes'"
    assert table("sql", query, "log.csv", "--param", "cut=0.2").row(0) == (1, 3)
    query = "SELECT count(*) FROM (SELECT word AS vip FROM log) t WHERE vip = 'ok'"
    assert table("sql", query, "log.csv").item() == 1


def joined(ids, late, labels=(1, 0), **options):
    pl.DataFrame({"id": ids}).write_parquet("log.parquet")
    pl.DataFrame({"id": late, "y": labels}).write_parquet("late.parquet")
    notes = []
    log = Log(("log.parquet",), labels=LateLabels(("late.parquet",), ("id",), "y", **options))
    return log.run(lambda rows: rows.sort("id").collect()["y"].to_list(), notes), " ".join(notes)


DAYS = pl.Series([datetime(2026, 1, 1), datetime(2026, 1, 2)])
UTC = DAYS.dt.replace_time_zone("UTC")


@pytest.mark.parametrize(
    ("ids", "late"),
    [(DAYS, DAYS.dt.date()), (DAYS.dt.cast_time_unit("ns"), DAYS), (UTC, UTC.dt.convert_time_zone("Asia/Tokyo"))],
)
def test_times_as_ids_match_by_value(ids, late):
    assert joined(ids, late) == ([1, 0], "")


@pytest.mark.parametrize(
    ("ids", "late", "cause"),
    [
        (["007", "100"], [7, 100], "'007' in log.parquet but '7'"),
        (["ab", "cd"], ["AB", "CD"], "'(ab|cd)' in log.parquet"),
        ([2**60, 2**60 + 1], [2.0**60, 1.0], "late.parquet holds 'id' as floats"),
        (DAYS, UTC, "time zone"),
    ],
)
def test_ids_that_would_lose_their_labels_are_refused(ids, late, cause):
    with pytest.raises(ValueError, match=cause):
        joined(ids, late)


def test_a_label_file_that_cannot_show_the_positives_says_so():
    with pytest.raises(ValueError, match="but it has 'fraud'"):
        joined([1, 2], [1], ["fraud"], unlabelled="negative", pos_label="Fraud")
    assert "no positive" in joined([1, 2], [1], [0], unlabelled="negative")[1]
    assert "no labels" in joined([1, 2], [1], [None])[1]
    assert "one class" in joined(["a", "b"], ["a", "B"])[1]


@pytest.mark.slow
def test_labels_that_count_as_negative_are_listed():
    done = run("binary", "log.csv", "--truth", "word", "--score", "p", "--pos-label", "fraud")
    assert "'N/A', 'ok', 'yes'" in done.stderr


@pytest.mark.slow
def test_rows_without_any_label_get_a_note():
    Path("log.csv").write_text("y,p\n,0.2\n,0.4\n")
    assert "Every row lacks y or p" in run("binary", "log.csv", *SCORED).stderr


def test_the_cure_for_labels_of_two_types_works():
    command = ("multiclass", "log.csv", "--truth", "word", "--pred", "y", "--metrics", "accuracy")
    assert "--text y" in refusal(*command)
    assert table(*command, "--text", "y")["accuracy"][0] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("binary", "bare.csv", *SCORED), "bare.csv has column names but no rows"),
        (("confusion", "log.csv", *SCORED, "--where", "p > 2"), "No row of log.csv meets --where"),
        (("stability", "bare.csv", "--columns", "p", "--reference", "log.csv"), "no rows"),
        (("stability", "log.csv", "--reference", "lost.json"), "lost.json"),
        (("binary", "l*.csv", *SCORED, "-o", "log.csv"), "also an input"),
        (("binary", "log.csv", *SCORED, "--format", "csv", "-o", "out.xlsx"), "promises xlsx"),
        (("binary", "log.csv", "--truth", "word", "--score", "p"), "use `plmetrics multiclass`"),
        (("confusion", "log.csv", "--truth", "word", "--score", "p"), "--pos-label"),
        (("binary", "log.csv", *SCORED, "--metrics", "fbeta"), "'fbeta(beta=...)'"),
        (("binary", "log.csv", "--truth", "word", "--score", "p", "--labels", "ids.csv", "--on", "id",
          "--unlabelled", "negative"), "holds text in log.csv"),
        (("sql", "SELECT FROM WHERE"), "at 'WHERE'"),
    ],
)  # fmt: skip
def test_refusals(arguments, words):
    Path("bare.csv").write_text("y,p\n")
    Path("ids.csv").write_text("id\n1\n")
    assert words in refusal(*arguments)
    assert Path("log.csv").read_text() == LOG


def test_an_empty_column_may_be_compared_with_a_number():
    Path("log.csv").write_text("id,amount\n1,\n2,\n")
    assert kept("amount > 5 OR id = 2") == [2]
