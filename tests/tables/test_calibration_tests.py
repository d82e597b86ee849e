"""Calibration by grade and on given edges, and its tests."""

import numpy as np
import polars as pl
import pytest
from commands import run, table
from polars.testing import assert_frame_equal
from statsmodels.stats.diagnostic_gen import test_chisquare_binning as chisquare_binning
from statsmodels.stats.proportion import proportion_confint
from support import ENGINES, log, public_data

import plmetrics as pm

TESTED = ["observed_rate_low", "observed_rate_high", "p_value"]


@pytest.mark.slow
def test_jeffreys_p_values_are_melioras():
    flags = ["--truth", "default_flag", "--score", "predicted_pd", "--grade", "ratings", "--ci", "0.95"]
    found = table("calibration", public_data("pd_grades.csv"), *flags, by=run)
    wanted = {"A": 0.01995857, "B": 0.84955196, "C": 0.59864873}
    assert dict(found.select("grade", "p_value").rows()) == pytest.approx(wanted, abs=1e-8)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_interval_is_jeffreys(engine):
    found = log().lazy().eval.calibration("label", "score", grade="animal", ci=0.9).collect(engine=engine)
    wanted = proportion_confint(found["n_positive"].to_numpy(), found["n"].to_numpy(), 0.1, "jeffreys")
    np.testing.assert_allclose(found[TESTED[:2]].to_numpy().T, wanted)


def test_columns_come_only_when_asked_and_hold_a_rate_of_0():
    rows = pl.DataFrame({"y": [0, 0, 1], "s": [0.1, 0.1, 0.9]})
    found = rows.eval.calibration("y", "s", ci=0.9)
    assert found.columns == [*rows.eval.calibration("y", "s").columns, *TESTED]
    assert (found["observed_rate_low"][0], found["observed_rate_high"][1]) == (0, 1)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("edges", [[0.1, 0.3], [0, 0.1, 0.3, 1], np.array([0, 0.1, 0.3])])
def test_edges_are_right_closed_and_reach_both_ends(edges, dtype):
    rows = pl.DataFrame({"y": 1, "s": pl.Series([0, 0.1, 0.2, 0.3, 0.31, 1], dtype=dtype)})
    found = rows.eval.calibration("y", "s", edges=edges).select("bin", "low", "high", "n")
    assert found.rows() == [(0, 0, 0.1, 2), (1, 0.1, 0.3, 2), (2, 0.3, 1, 2)]


def test_a_row_without_a_grade_is_shown():
    rows = pl.DataFrame({"y": [0, 1, 1], "s": 0.5, "g": ["A", None, None]})
    assert rows.eval.calibration("y", "s", grade="g").select("grade", "n").rows() == [(None, 2), ("A", 1)]


def test_frequencies_repeat_rows_and_sampling_weights_have_no_scale():
    def tested(rows, **options):
        return rows.eval.calibration("label", "score", bins=3, ci=0.9, **options)[TESTED]

    repeated = log().select(pl.all().gather(pl.int_range(pl.len()).repeat_by("repeats").explode(empty_as_null=False)))
    assert_frame_equal(tested(log(), weight="repeats", weight_kind="frequency"), tested(repeated))
    assert_frame_equal(tested(log(), weight=pl.lit(1000.0)), tested(log()))


def test_thinned_negatives_leave_the_positives_their_evidence():
    def p_value(negatives, **options):
        rows = pl.DataFrame({"y": [1] * 130 + [0] * negatives, "s": 0.001})
        return rows.eval.calibration("y", "s", ci=0.95, **options)["p_value"].item()

    assert p_value(100_000) < p_value(2_000, weight=50 - 49 * pl.col("y")) < 0.005


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edges": [0.5, 0.2]}, "must ascend"),
        ({"edges": [5, 20]}, "from 0 to 1"),
        ({"edges": [0.5], "grade": "grade"}, "each decide"),
        ({"grade": "grade", "bins": 4}, "each decide"),
        ({"ci": 95}, "below 1"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        log().eval.calibration("label", "score", **options)


@pytest.mark.parametrize(("fitted", "df"), [(False, 10), (True, 8)])
def test_hosmer_lemeshow_is_statsmodels(fitted, df):
    rng = np.random.default_rng(0)
    p = rng.random(500)
    y = rng.random(500) < p**1.2
    wanted = chisquare_binning(np.c_[y, ~y].astype(int), np.c_[p, 1 - p], sort_var=p, bins=10, df=df)
    found = pl.DataFrame({"y": y, "p": p}).select(
        pm.hosmer_lemeshow("y", "p"), pm.hosmer_lemeshow_p("y", "p", fitted=fitted)
    )
    assert found.row(0) == pytest.approx((wanted.statistic, wanted.pvalue))


def test_true_probabilities_are_rejected_at_the_tests_level():
    rng = np.random.default_rng(1)
    p = rng.uniform(0.05, 0.6, 300_000)
    rows = pl.DataFrame({"y": rng.random(len(p)) < p, "p": p, "run": np.arange(len(p)) // 300})
    found = rows.eval.binary("y", "p", by="run", metrics=["spiegelhalter_p", "hosmer_lemeshow_p"])
    assert found.select((pl.selectors.ends_with("_p") < 0.05).mean()).row(0) == pytest.approx((0.05, 0.05), abs=0.02)


@pytest.mark.parametrize(("positives", "exit_code"), [(100, 0), (125, 1)])
def test_a_rule_takes_a_p_value_as_it_is(positives, exit_code):
    rows = pl.DataFrame({"y": np.arange(1000) < positives, "s": 0.1})
    rules = {"data": {"truth": "y", "score": "s"}, "rule": [{"metric": "spiegelhalter_p", "min": 0.05}]}
    assert pm.check(rules, data=rows).exit_code == exit_code
