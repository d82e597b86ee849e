"""Means and pass@k in tables and rules, and `compare` of a long log."""

import math
from datetime import date, timedelta
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from commands import table
from polars.testing import assert_frame_equal
from scipy import stats

import plmetrics as pm

rng, N = np.random.default_rng(0), 120
WIDE = pl.DataFrame(
    {
        "id": range(N),
        "question": np.arange(N) // 4,
        "g": ["a", "b"] * (N // 2),
        "y": rng.integers(0, 2, N),
        **{name: rng.normal(size=N) for name in ("old", "new", "newer")},
    }
)
LONG = WIDE.unpivot(["old", "new", "newer"], index=["id", "question", "g", "y"], variable_name="model")
LONG = LONG.sample(fraction=1, shuffle=True, seed=0)
AS_LONG = {"value": "value", "model": "model", "id": "id"}


@pytest.mark.parametrize(("cluster", "size"), [(None, 1), ("question", 4)])
def test_a_mean_has_students_interval_and_paired_test(cluster, size):
    old, new = (WIDE[name].to_numpy().reshape(-1, size).mean(axis=1) for name in ("old", "new"))
    found = WIDE.eval.means(["old", "new"], ci=0.95, cluster=cluster)
    assert found.select("mean_low", "mean_high").rows() == [
        pytest.approx(tuple(stats.ttest_1samp(one, 0).confidence_interval())) for one in (old, new)
    ]
    paired = WIDE.eval.compare(None, "old", "new", metrics="mean", cluster=cluster)
    assert paired["p_value"].item() == pytest.approx(stats.ttest_rel(new, old).pvalue)


@pytest.mark.parametrize("passed", [0, 3, 20])
def test_the_mean_of_booleans_has_wilsons_interval(passed):
    found = pl.DataFrame({"ok": np.arange(20) < passed}).eval.means("ok", ci=0.95).select("mean_low", "mean_high")
    assert found.row(0) == pytest.approx(tuple(stats.binomtest(passed, 20).proportion_ci(method="wilson")), abs=1e-9)


def test_means_merge_and_are_in_sql():
    parts = [part.eval.state("means", ["old", "new"], by="g", ci=0.9) for part in WIDE.iter_slices(70)]
    assert_frame_equal(pm.State.merge(*parts).finish(), WIDE.eval.means(["old", "new"], by="g", ci=0.9))
    found = pm.sql("SELECT mean(old) AS a, pass_at_k(y, k => 1) AS b FROM t", t=WIDE).lazy().collect()
    assert found.row(0) == pytest.approx((WIDE["old"].mean(), WIDE["y"].mean()))


@pytest.mark.parametrize(
    ("n", "c", "k"), [(5, 0, 2), (5, 5, 5), (5, 3, 3), (10, 3, 4), (200, 1, 100), (10**4, 7, 5000), (10**12, 1, 3)]
)
def test_pass_at_k_is_exact(n, c, k):
    found = pl.DataFrame({"ok": [True, False], "n": [c, n - c]}).select(pm.pass_at_k("ok", k=k, weight="n")).item()
    assert found == pytest.approx(float(1 - Fraction(math.comb(n - c, k), math.comb(n, k))), rel=1e-12, abs=0)


def test_pass_at_k_leaves_out_and_counts_questions_with_too_few_samples(tmp_path):
    log = pl.DataFrame({"q": list("aaaabbc"), "ok": [True, False, False, False, False, True, True]})
    log.write_csv(path := tmp_path / "log.csv")
    for found in (
        log.eval.means("ok", metrics=pm.metric("pass_at_k", k=2), per="q"),
        table("means", path, "--columns", "ok", "--metrics", "pass_at_k(k=2)", "--per", "q"),
    ):
        assert found.row(0)[1:] == (7, 0, 3, pytest.approx(0.75), 1)
    with pytest.raises(ValueError, match="'old' has a value other than 0 and 1"):
        WIDE.eval.means("old", metrics=pm.metric("pass_at_k", k=1))
    with pytest.raises(ValueError, match="k must be"):
        pm.pass_at_k("ok", k=0)


@pytest.mark.parametrize("options", [{"by": "g"}, {"per": "question"}])
def test_a_long_log_gives_the_wide_ones_table_and_counts_what_did_not_pair(options):
    gone = ((pl.col("id") < 4) & (pl.col("model") == "old")) | ((pl.col("id") == 9) & (pl.col("model") == "new"))
    options |= {"metrics": ["roc_auc", "mean"]}
    found = LONG.filter(~gone).eval.compare("y", "old", None, **AS_LONG, **options)
    wanted = WIDE.with_columns(old=pl.when(~pl.col("id").is_in([0, 1, 2, 3, 9])).then("old"))
    wanted = wanted.eval.compare("y", "old", ["new", "newer"], **options)
    assert_frame_equal(found.drop("n_missing").rename({"n_unpaired": "n_missing"}), wanted)
    assert found["n_missing"].sum() == 0


def test_each_model_of_a_long_log_keeps_its_own_threshold():
    log = LONG.with_columns(cut=(pl.col("model") == "new") * 0.5)
    found = log.eval.compare("y", "old", "new", **AS_LONG, metrics="f1", threshold="cut")
    wanted = WIDE.eval.compare("y", "old", "new", metrics="f1", threshold={"baseline": 0, "new": 0.5})
    assert_frame_equal(found.drop("n_unpaired"), wanted)


def test_the_command_takes_a_long_log(tmp_path):
    LONG.write_csv(path := tmp_path / "log.csv")
    flags = [
        "--truth",
        "none",
        "--score",
        "value",
        "--model",
        "model",
        "--id",
        "id",
        "--baseline",
        "old",
        "--metrics",
        "mean",
    ]
    found = table("compare", path, *flags)
    assert found["p_value"].to_list() == [
        pytest.approx(stats.ttest_rel(WIDE[name], WIDE["old"]).pvalue) for name in ("new", "newer")
    ]


@pytest.mark.parametrize(
    ("log", "challenger", "message"),
    [
        (pl.concat([LONG, LONG.filter(model="new").head(1)]), "new", "'id' is repeated in the rows of 'new'"),
        (LONG.with_columns(y=pl.col("model") == "new"), "new", "'y' differs between the models"),
        (LONG.with_columns(pl.col("id").replace(3, None)), "new", "'id' has a null"),
        (LONG.with_columns(pl.col("model").replace("newer", None)), "new", "'model' has a null"),
        (LONG, "New", "has no model 'New'"),
        (LONG, "old", "both the baseline and a challenger"),
    ],
)
def test_a_long_log_that_cannot_be_paired(log, challenger, message):
    with pytest.raises(ValueError, match=message):
        log.eval.compare("y", "old", challenger, **AS_LONG)


DAYS = pl.concat(
    WIDE.select("question", "g", day=date(2026, 1, 1) + timedelta(i), ms=pl.col("old") + 10 + 3 * (i == 2))
    for i in range(3)
)


def check(rule, **data):
    data = {"time": "day", "every": "1d", **data}
    rules = {
        "data": data,
        "reference": {"until": date(2026, 1, 3)},
        "rule": [{"metric": "mean", "columns": "ms", **rule}],
    }
    return pm.check(rules, data=DAYS)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ({"max": 12}, 1),
        ({"min": 12}, 0),
        ({"min": 14}, 1),
        ({"max_change": 1}, 1),
        ({"max_change": 4}, 0),
        ({"max_drop": 1, "better": "lower"}, 1),
        ({"max_drop": 1, "better": "higher"}, 0),
        ({"max": 20, "min_rows": 500}, 3),
    ],
)
def test_rules_on_a_mean_need_no_truth_or_score(rule, code):
    assert check(rule).exit_code == code


def test_a_rule_takes_units_as_its_observations():
    (row,) = check({"max": 12}, per="question").findings.to_dicts()
    own = WIDE["old"].to_numpy().reshape(-1, 4).mean(axis=1) + 13
    assert row["value"] == pytest.approx(own.mean())
    assert check({"max_drop": 1, "better": "lower"}, per="question").exit_code == 1


def test_a_drop_needs_a_direction():
    with pytest.raises(ValueError, match='Add better = "higher"'):
        check({"max_drop": 1})
