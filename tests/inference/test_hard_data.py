"""Average precision's closed form against a jackknife, and intervals where a few rows decide."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score
from statsmodels.stats.proportion import proportion_confint

import plmetrics as pm
from benchmarks import hard_cases
from plmetrics.batch import exact


def scored(n=480, digits=9):
    rng = np.random.default_rng(3)
    signal = rng.normal(size=n) + rng.normal(size=n // 4).repeat(4)
    return pl.DataFrame(
        {
            "y": signal + rng.normal(size=n) > 0,
            "a": (signal + rng.normal(size=n)).round(digits),
            "b": (signal + 1.5 * rng.normal(size=n)).round(digits),
            "w": rng.uniform(0.5, 2, n),
            "customer": np.arange(n) // 4,
            "g": rng.integers(0, 3, n),
        }
    )


@pytest.mark.parametrize("digits", [9, 0])
@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"cluster": "customer", "weight": "w"}], ids=str)
@pytest.mark.slow
def test_average_precision_has_the_standard_error_of_a_jackknife(design, digits):
    df = scored(240, digits)
    y, a, b = (df[name].to_numpy() for name in "yab")
    w = df["w"].to_numpy() if "weight" in design else np.ones(len(df))
    unit = df["customer"].to_numpy() if "cluster" in design else np.arange(len(df))
    values = np.array(
        [[average_precision_score(y, s, sample_weight=w * (unit != left)) for s in (a, b)] for left in set(unit)]
    )
    alone, paired = (np.sqrt((len(v) - 1) * v.var()) for v in (values[:, 0], values[:, 1] - values[:, 0]))
    low, value, high = (
        df.eval.binary("y", "a", metrics="average_precision", ci=0.95, **design)
        .select("average_precision_low", "average_precision", "average_precision_high")
        .row(0)
    )
    stretch = np.log(high / (1 - high) * (1 - low) / low)
    assert stretch * value * (1 - value) / (2 * 1.96) == pytest.approx(alone, rel=0.08)
    row = df.eval.compare("y", "a", "b", metrics="average_precision", **design).row(0, named=True)
    assert row["method"] == "influence"
    assert (row["high"] - row["low"]) / (2 * 1.96) == pytest.approx(paired, rel=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("digits", [9, 0])
def test_every_route_gives_average_precision_the_same_interval(digits, tmp_path, monkeypatch):
    df, options = scored(digits=digits), {"metrics": ["average_precision", "roc_auc"], "by": "g", "ci": 0.9}
    table = df.eval.binary("y", "a", **options)
    df.write_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(exact, "RANGE_ROWS", 25)
    native = {**options, "metrics": [pm.metric(name, kernel="native") for name in options["metrics"]]}
    for other in (
        df.with_columns(one=1.0).eval.binary("y", "a", weight="one", **options),
        df.eval.binary("y", "a", **native),
        df.eval.state("binary", "y", "a", exact=True, **options).finish(),
        pm.evaluate_files(tmp_path / "log.parquet", "binary", "y", "a", **options).table,
    ):
        assert_frame_equal(other.select(table.columns), table, rel_tol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("cluster", [None, "customer"])
def test_uneven_weights_give_one_interval_whole_merged_and_at_any_scale(cluster):
    df = scored().with_columns(w=np.random.default_rng(0).lognormal(0, 2, 480), p=1 / (1 + (-pl.col("a")).exp()))
    options = {"metrics": ["recall", "mcc", "log_loss"], "weight": "w", "ci": 0.95, "cluster": cluster}
    table = df.eval.binary("y", "p", **options)
    merged = pm.State.merge(*(part.eval.state("binary", "y", "p", **options) for part in df.partition_by("g")))
    assert_frame_equal(merged.finish(), table, rel_tol=1e-7)
    scaled = df.with_columns(pl.col("w") * 1e60).eval.binary("y", "p", **options)
    assert_frame_equal(scaled.drop("weight_sum"), table.drop("weight_sum"), rel_tol=1e-7)


def test_recall_is_no_surer_than_its_effective_rows_allow():
    """Both heavy positives happen to be hits, so the weighted misses alone show little variance."""
    df = pl.DataFrame({"y": 1, "p": [1] * 102 + [0] * 100, "w": [100.0] * 2 + [1.0] * 200})
    size = df["w"].sum() ** 2 / (df["w"] ** 2).sum()
    for table in (
        df.eval.binary("y", y_pred="p", weight="w", metrics="recall", ci=0.95),
        df.eval.per_class("y", "p", weight="w", metrics="recall", ci=0.95).tail(1),
    ):
        found = table.select("recall_low", "recall_high").row(0)
        assert found == pytest.approx(proportion_confint(0.75 * size, size, 0.05, "wilson"))


HARD = ["1% of rows weigh 100", "2% of rows weigh 60", "log-normal weights, σ = 2", "1% positives", "t(3) errors"]


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD)
def test_intervals_cover_on_hard_data(name):
    for table, found in hard_cases.coverage(hard_cases.CASES[name], 1500, 1_200_000).items():
        least = 0.90 if name == "t(3) errors" else 0.92
        assert min(held for held, _ in found.values()) >= least, (table, found)
        assert table != "`ci=`" or max(held for held, _ in found.values()) <= 0.995, found


@pytest.mark.slow
def test_a_floor_on_r2_keeps_its_budget_on_skewed_amounts():
    assert hard_cases.floor_alarms(100, 2_400_000) <= 5
