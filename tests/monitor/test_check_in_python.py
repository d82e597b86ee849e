"""`pm.check` on a mapping and a frame says what it says on the same rules and rows in files."""

import copy
import tomllib
from datetime import date, timedelta
from pathlib import Path
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import plmetrics as pm
from tests.monitors import AUC_RULE, make_log, write

LOG = make_log(size=200, drop=0.3).with_row_index("id")
DATA = {"truth": "y", "score": "s", "by": ["g"], "time": "ts", "every": "1w"}
RULES = {"data": DATA, "reference": {"until": "2026-02-02"}, "rule": [{"metric": "roc_auc", "max_drop": 0.0}]}


def assert_same(found, wanted):
    assert (found.status, wanted.status) == ("degraded", "degraded")
    assert_frame_equal(found.findings, wanted.findings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("log", "data"),
    [
        (LOG, "where = \"g <> 'c'\""),
        (LOG.drop("y"), 'labels = "late.csv"\non = "id"\nunlabelled = "negative"'),
        (LOG.with_columns(s=pl.when(pl.col("id") % 50 > 0).then("s").otherwise(np.nan)), "nan_as_missing = true"),
        (LOG.with_columns(pl.col("ts").dt.replace_time_zone("UTC")), 'time_zone = "America/Lima"'),
        (LOG.with_columns(pl.col("ts").dt.epoch("ms")), 'epoch = "ms"'),
        (LOG.with_columns(pl.col("ts").dt.to_string("%d/%m/%Y %H:%M")), 'date_order = "dmy"'),
        (LOG.rename(str.upper), ""),
    ],
)
def test_a_frame_is_read_as_its_file_is(tmp_path, monkeypatch, log, data):
    monkeypatch.chdir(tmp_path)
    LOG.filter(y=1).select("id").write_csv("late.csv")
    path = write(tmp_path, log, data=data)
    wanted = pm.check(path)
    Path("log.parquet").unlink()
    assert_same(pm.check(tomllib.loads(path.read_text()), data=log), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("given", [LOG.lazy(), LOG.to_arrow(), "log.parquet", [Path("log.parquet")]])
def test_data_replaces_the_path_of_a_file_in_another_folder(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    Path("other").mkdir()
    wanted = pm.check(write(".", LOG))
    assert_same(pm.check(write("other", make_log(size=10)), data=given), wanted)


def test_a_reference_in_other_files_is_not_the_frame(tmp_path):
    LOG.filter(pl.col("week") < 4).write_parquet(tmp_path / "old.parquet")
    rules = RULES | {"reference": {"path": tmp_path / "old.parquet"}}
    assert_same(pm.check(rules, data=LOG.filter(pl.col("week") >= 4)), pm.check(RULES, data=LOG))


@pytest.mark.slow
@pytest.mark.parametrize("until", [date(2026, 2, 2), np.datetime64("2026-02-02"), np.datetime64("2026-02-02", "ns")])
def test_a_mapping_takes_pythons_values_and_is_left_as_it_was(tmp_path, until):
    wanted = pm.check(write(tmp_path, LOG, AUC_RULE.replace("0.0", "0.01")))
    data = DATA | {"path": tmp_path / "log.parquet", "by": ("g",), "weight": None, "every": timedelta(days=7)}
    rule = {"metric": np.str_("roc_auc"), "max_drop": np.float32(0.01), "min_rows": np.int64(100), "point": np.False_}
    rules = {"title": None, "data": data, "reference": {"until": until}, "rule": (rule,)}
    before = copy.deepcopy(rules)
    assert_same(pm.check(MappingProxyType(rules)), wanted)
    assert rules == before


@pytest.mark.parametrize(
    ("rules", "data", "error", "said"),
    [
        (RULES, None, ValueError, r"\[data\] needs the log"),
        (RULES | {"data": DATA | {"truht": "y"}}, LOG, ValueError, "unknown key 'truht'"),
        (RULES | {7: 1}, LOG, ValueError, "unknown key '7'"),
        (RULES | {"rule": [{"metric": "roc_auc", "min": None}]}, LOG, ValueError, "has none"),
        (RULES, LOG.drop("s"), ValueError, "the frame has no column 's'"),
        (RULES, LOG.with_columns(ts=pl.lit("soon")), ValueError, "the frame, row 1, column 'ts'"),
        (RULES, LOG.clear(), ValueError, "reference is empty"),
        *((RULES, odd, TypeError, "data must be a frame, a path") for odd in (7, [], {"y": [1]}, [LOG], LOG["y"])),
        (LOG, None, TypeError, "not DataFrame"),
    ],
)
def test_mistakes_are_named(rules, data, error, said):
    with pytest.raises(error, match=said):
        pm.check(rules, data=data)


@pytest.mark.slow
def test_a_frame_has_a_report(tmp_path):
    verdict = pm.check(RULES | {"title": "Card fraud"}, data=LOG, report=tmp_path / "page.html")
    assert verdict.status == "degraded"
    assert "Card fraud" in (tmp_path / "page.html").read_text()
