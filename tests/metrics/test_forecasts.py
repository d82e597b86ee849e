"""Scaled errors, intervals and quantiles, beyond the laws that every metric obeys."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from commands import refusal, table
from polars.testing import assert_frame_equal
from scipy import stats
from support import CONTEXTS, ENGINES, evaluate
from utilsforecast import losses

import plmetrics as pm

QUANTILES = {0.1: "p-lo-80", 0.5: "p", 0.9: "p-hi-80"}
BOUNDS = {"lower": "p-lo-80", "upper": "p-hi-80"}


def series():
    rng, ids, days = np.random.default_rng(0), np.arange(12).repeat(40), np.tile(np.arange(40), 12)
    y = rng.poisson(3 + 5 * ids).astype(float)
    p = y + rng.normal(0, 2, len(y))
    columns = {"unique_id": ids, "ds": [date(2026, 1, 5) + timedelta(int(d)) for d in days], "y": y, "p": p}
    rows = pl.DataFrame({**columns, "p-lo-80": p - 2, "p-hi-80": p + 3})
    past = pl.col("ds") < date(2026, 2, 2)
    scales = {f"s{k}": pm.naive_scale("y", season=7, order_by="ds", power=k, where=past) for k in (1, 2)}
    scaled = rows.sample(fraction=1, shuffle=True, seed=0).with_columns(
        **{name: scale.over("unique_id") for name, scale in scales.items()}
    )
    return rows.filter(past), scaled.filter(~past)


PAST, FUTURE = series()
METRICS = [
    pm.metric("mase", scale="s1"),
    pm.metric("rmsse", scale="s2"),
    pm.metric("interval_coverage", **BOUNDS),
    pm.metric("interval_score", level=0.8, **BOUNDS),
    pm.metric("weighted_interval_score", quantiles=QUANTILES),
]
NAMES = [metric.name for metric in METRICS]


def test_each_series_agrees_with_utilsforecast():
    ours = FUTURE.eval.regression("y", "p", metrics=METRICS, by="unique_id")
    theirs = [
        losses.mase(FUTURE, ["p"], 7, PAST),
        losses.rmsse(FUTURE, ["p"], 7, PAST),
        losses.coverage(FUTURE, ["p"], 80),
        losses.winkler_score(FUTURE, ["p"], 80),
        losses.mqloss(FUTURE, {"p": [*QUANTILES.values()]}, np.array([*QUANTILES])).with_columns(pl.col("p") * 2),
    ]
    for name, one in zip(NAMES, theirs, strict=True):
        assert ours[name].to_list() == pytest.approx(one.sort("unique_id")["p"].to_list(), rel=1e-12), name


def test_the_weighted_interval_score_that_yardstick_publishes():
    rows = pl.DataFrame({"y": [3.3, 7.1], "a": [1, 8], "b": [2, 9], "c": [3, 10], "d": [4, 11]})
    score = pm.weighted_interval_score("y", {0.2: "a", 0.4: "b", 0.6: "c", 0.8: "d"})
    assert rows.select(score).item() == pytest.approx(1.275)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("context", CONTEXTS)
def test_naive_scale_keeps_a_nulls_place(context, engine):
    rows = {"y": pl.Series([9, None, 1, 4, 2], dtype=pl.UInt8), "t": [5, 4, 3, 2, 1]}
    cases = [({}, 2.5), ({"season": 2}, 4.5), ({"power": 2}, 6.5), ({"season": 5}, None), ({"season": 99}, None)]
    for options, wanted in cases:
        for order_by in (None, "t"):
            assert evaluate(rows, pm.naive_scale("y", order_by=order_by, **options), context, engine) == wanted
    assert evaluate(rows, pm.naive_scale("y", order_by="t", where=pl.col("t") > 9), context, engine) is None


def test_naive_scale_in_sql():
    query = (
        "SELECT unique_id, naive_scale(y, season => 7, order_by => ds) FILTER (WHERE y >= 0) AS s1 FROM t GROUP BY 1"
    )
    found = pm.sql(query, t=PAST.reverse()).collect()
    assert_frame_equal(found, FUTURE.select("unique_id", "s1").unique(), check_row_order=False)
    windows = pm.sql("SELECT naive_scale(y, season => 7, order_by => ds) OVER (PARTITION BY unique_id) FROM t", t=PAST)
    assert set(windows.collect().to_series()) == set(found["s1"])


@pytest.mark.parametrize(
    ("expr", "column"),
    [
        (pm.naive_scale("y", order_by="ds"), "ds"),
        (pm.naive_scale("y", order_by=pl.when(pl.col("y") > 9).then("ds")), "ds"),
        (pm.naive_scale(pl.col("y") / 0), "y"),
        (pm.mase("y", "p", scale=-pl.col("s1")), "s1"),
        (pm.interval_coverage("y", "p-hi-80", "p-lo-80"), "p-hi-80"),
        (pm.interval_score("y", "p-hi-80", "p", level=0.5), "p-hi-80"),
        (pm.weighted_interval_score("y", {0.9: "p-lo-80", 0.5: "p"}), "p"),
    ],
)
def test_wrong_values_name_their_column(expr, column):
    with pytest.raises(ValueError) as caught:
        FUTURE.eval.metrics(expr)
    assert caught.value.column == column


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: pm.naive_scale("y", season=0), "season"),
        (lambda: pm.naive_scale("y", power=0), "power"),
        (lambda: pm.mase("y", "p"), "Pass scale="),
        (lambda: pm.interval_score("y", "a", "b", level=90), "0.9"),
        (lambda: pm.weighted_interval_score("y", {10: "a"}), "between 0 and 1"),
        (lambda: pm.weighted_interval_score("y", ["a"]), "map levels"),
        (lambda: pm.weighted_interval_score("y", {0.5: "a", "0.5": "b"}), "twice"),
        (lambda: FUTURE.eval.regression("y", "p", metrics="interval_coverage"), "Pass lower="),
        (lambda: FUTURE.eval.regression("y", {"a": "p", "b": "s1"}, metrics=METRICS), "for every model"),
        (lambda: FUTURE.eval.compare("y", "p", "s1", metrics=METRICS), "for every model"),
        (lambda: FUTURE.eval.compare("y", ["p"], {"b": ["s1"]}, metrics="interval_coverage"), "lower and upper"),
    ],
)
def test_wrong_options_are_refused(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def test_a_zero_scale_gives_null_and_a_null_one_is_a_missing_row():
    rows = pl.DataFrame({"g": [1, 1, 2, 2, 3], "y": [1, 5, 2, 3, 4], "p": 2, "s": [2, 2, 0, 0, None]})
    metrics = [pm.metric(name, scale="s") for name in ("mase", "rmsse")]
    found = rows.eval.regression("y", "p", metrics=metrics, by="g", ci=0.9)
    assert found.select("n", "n_missing", "mase").rows() == [(2, 0, 1), (2, 0, None), (0, 1, None)]
    assert found["rmsse"].is_null().to_list() == found["mase_low"].is_null().to_list() == [False, True, True]
    assert found["mase_undefined"].to_list() == found["rmsse_undefined"].to_list() == [0, 2, 0]
    assert rows.select(pm.mase("y", "p", scale="s")).item() is None
    assert rows.select(pm.mase("y", "p", scale="s", where=pl.col("s") > 0)).item() == 1


def test_intervals_and_quantiles_of_two_models_are_compared():
    rows = FUTURE.with_columns(low=pl.col("p") - 1, high=pl.col("p") + 1)
    old, new = [*BOUNDS.values()], ["low", "high"]
    metrics = ["interval_coverage", pm.metric("interval_score", level=0.8)]
    coverage, score = rows.eval.compare("y", old, {"new": new}, metrics=metrics).to_dicts()
    before, after = (rows.select(pl.col("y").is_between(*bounds)).to_series() for bounds in (old, new))
    assert (coverage["baseline"], coverage["value"]) == pytest.approx((before.mean(), after.mean()))
    assert coverage["p_value"] == pytest.approx(stats.binomtest(0, (before & ~after).sum()).pvalue, rel=1e-6, abs=0)
    old, new = (dict(zip((0.1, 0.9), bounds, strict=True)) for bounds in (old, new))
    (quantiles,) = rows.eval.compare("y", old, {"new": new}, metrics="weighted_interval_score").to_dicts()
    # For one central interval, the weighted score is the interval score times the share of one tail.
    for column in ("baseline", "value", "low", "high"):
        assert quantiles[column] == pytest.approx(score[column] * 0.1, rel=1e-6)


@pytest.mark.slow
def test_files_commands_and_rules_read_the_further_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FUTURE.write_csv("log.csv")
    wanted = pytest.approx(FUTURE.eval.regression("y", "p", metrics=METRICS).select(NAMES).row(0))
    bounds = "lower='p-lo-80', upper='p-hi-80'"
    listed = f"mase(scale=s1),rmsse(scale=s2),interval_coverage({bounds}),interval_score({bounds}, level=0.8),"
    listed += "weighted_interval_score(quantiles={0.1: 'p-lo-80', 0.5: p, 0.9: 'p-hi-80'})"
    command = ["regression", "log.csv", "--truth", "y", "--pred", "p", "--metrics"]
    assert table(*command, listed).select(NAMES).row(0) == wanted
    for _ in ("saved", "loaded"):
        found = pm.evaluate_files("log.csv", "regression", "y", "p", metrics=METRICS, state_dir="states")
        assert found.table.select(NAMES).row(0) == wanted
    rules = [{"metric": one.name, "options": dict(one.options), "max": 0.01} for one in METRICS]
    rules[-1]["options"] = {"quantiles": {str(level): column for level, column in QUANTILES.items()}}
    verdict = pm.check({"data": {"path": "log.csv", "truth": "y", "pred": "p", "task": "regression"}, "rule": rules})
    assert tuple(verdict.findings["value"]) == wanted
    assert set(verdict.findings["status"]) == {"fail"}
    FUTURE.with_columns(s1=pl.lit("none yet")).write_csv("log.csv")
    assert "'s1'" in refusal(*command, listed)


def test_per_series_a_zero_scale_is_left_out_and_counted():
    flat = pl.col("unique_id") == 0
    rows = FUTURE.with_columns(pl.when(flat).then(0).otherwise(name).alias(name) for name in ("s1", "s2"))
    found = rows.eval.regression("y", "p", metrics=METRICS, per="unique_id", by="ds", ci=0.95).row(0, named=True)
    first = FUTURE.filter(~flat, ds=found["ds"])
    for name, loss in (("mase", losses.mase), ("rmsse", losses.rmsse)):
        assert found[name] == pytest.approx(loss(first, ["p"], 7, PAST)["p"].mean())
        assert found[f"{name}_low"] < found[name] < found[f"{name}_high"]
    assert [found["n_units"], *(found[f"{name}_undefined"] for name in NAMES)] == [12, 1, 1, 0, 0, 0]
