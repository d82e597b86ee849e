"""A failed check says why and where."""

import json
from datetime import date

import polars as pl
import pytest
from monitors import make_log
from polars import col
from sklearn.metrics import roc_auc_score

import plmetrics as pm

LAST = col("week") == 5
BROKEN = make_log(size=1500).with_columns(kind=pl.when(pl.int_range(pl.len()) % 4 == 0).then(pl.lit("it's")))
BROKEN = BROKEN.with_columns(s=pl.when(LAST & (col("kind") == "it's")).then(1 - col("s")).otherwise("s"))


def check(log, metric="roc_auc", columns=("s", "x", "kind"), **top):
    watching = {"metric": "stability_index", "columns": columns, "max": 5}
    rules = {
        "data": {"truth": "y", "score": "s", "time": "ts", "every": "1w"},
        "reference": {"until": date(2026, 2, 2)},
        "rule": [{"metric": metric, "max_drop": 0}, watching],
    }
    return pm.check(rules | top, data=log)


def test_a_broken_slice_is_named_and_no_mix_is_blamed():
    verdict = check(BROKEN)
    why, where = verdict.diagnosis
    assert why.startswith("Overall, no shift in the mix of a watched column explains the change of -0.")
    inside = BROKEN.filter(LAST, kind="it's")
    assert where.startswith("It worsened most where kind = 'it''s': 0.8")
    assert f"to {roc_auc_score(inside['y'], inside['s']):.3f} in those {inside.height:,} rows" in where
    assert json.loads(verdict.to_json())["diagnosis"] == verdict.diagnosis


def test_a_change_of_mix_is_named():
    hard = pl.int_range(pl.len()) % 10 < pl.when(LAST).then(6).otherwise(1)
    log = make_log(size=1500).with_columns(kind=hard, s=pl.when(hard).then(1 - col("s")).otherwise("s"))
    why, _ = check(log, "accuracy").diagnosis
    assert "a shift in the mix of kind explains" in why
    assert 85 <= int(why.partition("(")[2].partition("%")[0]) <= 115


@pytest.mark.parametrize("options", [{"diagnose": False}, {"columns": ["s"]}])
def test_it_can_be_left_out_and_never_looks_at_the_score(options):
    verdict = check(BROKEN, **options)
    assert (verdict.exit_code, verdict.diagnosis) == (1, [])
