"""`per`: the mean of each unit's metric, with the units as the observations."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from commands import table
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk

import plmetrics as pm

rng, N = np.random.default_rng(0), 400
LOG = pl.DataFrame(
    {
        "unit": rng.integers(0, 24, N),
        "g": rng.choice(["a", "b"], N),
        "day": [date(2026, 1, 1) + timedelta(int(i)) for i in rng.integers(0, 3, N)],
        "label": rng.integers(0, 2, N),
        "s": rng.random(N),
        "w": rng.random(N) + 0.1,
        **{name: rng.normal(size=N) for name in ("y", "old", "new")},
    }
).with_columns(label=pl.col("label") * (pl.col("unit") > 1), store=pl.col("unit") // 3)


def each(function, *columns, rows=LOG):
    return np.array([function(*(one[name] for name in columns)) for one in rows.sort("unit").partition_by("unit")])


def test_weights_apply_within_units_and_overall_takes_whole_units():
    found = LOG.eval.regression("y", "old", metrics="rmse", weight="w", per="unit", by="g", overall=True)
    for row in found.to_dicts():
        rows = LOG if row["overall"] else LOG.filter(g=row["g"])
        own = each(lambda y, p, w: sk.root_mean_squared_error(y, p, sample_weight=w), "y", "old", "w", rows=rows)
        assert (row["n"], row["n_units"], row["rmse"]) == (rows.height, len(own), pytest.approx(own.mean()))


def test_a_period_takes_each_unit_over_all_its_slices():
    found = LOG.eval.regression("y", "old", metrics="mae", per="unit", time="day", every="1d", period="3d")
    assert found["mae"][-1] == pytest.approx(each(sk.mean_absolute_error, "y", "old").mean())


def test_units_without_a_value_are_left_out_and_counted():
    row = LOG.eval.binary("label", "s", metrics="roc_auc", per="unit", baseline=True).row(0, named=True)
    own = each(sk.roc_auc_score, "label", "s", rows=LOG.filter(pl.col("unit") > 1))
    assert (row["n_units"], row["roc_auc_undefined"], row["roc_auc_baseline"]) == (24, 2, 0.5)
    assert row["roc_auc"] == pytest.approx(own.mean())


def test_the_interval_is_students_over_the_units():
    own = each(lambda y, p: (p - y).mean(), "y", "old")
    row = LOG.eval.regression("y", "old", metrics="bias", per="unit", ci=0.9).row(0, named=True)
    assert row["bias_high"] - row["bias_low"] == pytest.approx(2 * stats.t.ppf(0.95, 23) * stats.sem(own))


@pytest.mark.parametrize("cluster", [None, "store"])
def test_compare_is_the_paired_t_test_of_units_or_their_clusters(cluster):
    old, new = (each(sk.root_mean_squared_error, "y", name) for name in ("old", "new"))
    old, new = (one.reshape(-1, 3 if cluster else 1).mean(axis=1) for one in (old, new))
    row = LOG.eval.compare("y", "old", "new", metrics="rmse", per="unit", cluster=cluster).row(0, named=True)
    test = stats.ttest_rel(new, old)
    assert [row[c] for c in ("p_value", "low", "high")] == pytest.approx([test.pvalue, *test.confidence_interval()])
    assert (row["n"], row["n_units"], row["n_undefined"]) == (N, 24, 0)


@pytest.mark.slow
def test_states_merge_units_that_span_their_parts():
    options = {"metrics": ["roc_auc", "f1"], "per": "unit", "by": "g", "ci": 0.9, "overall": True}
    parts = [part.eval.state("binary", "label", {"m": "s"}, **options) for part in LOG.iter_slices(250)]
    whole, merged = LOG.eval.binary("label", {"m": "s"}, **options), pm.State.merge(*parts).finish()
    assert_frame_equal(merged.select(whole.columns), whole)
    rolled = pm.State.merge(*parts).rollup(by=[]).finish()
    assert rolled["f1"].item() == pytest.approx(whole.filter("overall")["f1"].item())


def test_the_command(tmp_path):
    LOG.write_parquet(path := tmp_path / "log.parquet")
    found = table("regression", path, "--truth", "y", "--pred", "old", "--per", "unit")
    assert found["rmse"].item() == pytest.approx(each(sk.root_mean_squared_error, "y", "old").mean())


def test_no_rows_are_no_units():
    row = LOG.clear().eval.regression("y", "old", metrics="mae", per="unit", ci=0.9).row(0, named=True)
    assert (row["n"], row["n_units"], row["mae"]) == (0, 0, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": pl.col("unit").replace(3, None)}, "unit.* has a null"),
        ({"per": "unit", "cluster": "g", "ci": 0.9}, "more than one cluster"),
        ({"per": "unit", "metrics": "confusion_counts"}, "not one number"),
        ({"per": "unit", "metrics": "roc_auc", "ci": 0.9, "ci_method": "delong"}, "averages units"),
        ({"per": "units"}, "per column 'units' is not in the data"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        LOG.eval.binary("label", "s", **options)
