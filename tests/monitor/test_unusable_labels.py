"""Labels that have stopped, and a reference that ranks backwards."""

from datetime import date

import polars as pl
import pytest
from monitors import make_log, verdict
from polars import col

LOG, LAST = make_log(), col("week") == 5
WEEKEND = col("ts").dt.weekday() > 5


def without(condition):
    return LOG.with_columns(y=pl.when(~condition).then("y"))


@pytest.mark.parametrize(
    ("condition", "where"),
    [
        (LAST & WEEKEND, "arriving:"),
        (LAST & (pl.int_range(pl.len()) % 7 > 0), "arriving:"),
        (LAST & (col("g") == "b"), "arriving in g = b:"),
        ((col("week") > 2) & (col("g") == "b"), "arriving in g = b:"),
    ],
)
def test_labels_that_stop_cannot_pass(condition, where, tmp_path):
    found = verdict(tmp_path, without(condition), reference="until = 2026-01-19")
    assert (found.exit_code, f"Labels have stopped {where}" in found.reasons[-1]) == (3, True)


@pytest.mark.parametrize("condition", [WEEKEND, col("x") > -0.5, col("g") == "b", LAST & (col("x") > 0.5)])
def test_labels_that_are_as_scarce_as_usual_have_not_stopped(condition, tmp_path):
    assert verdict(tmp_path, without(condition)).exit_code == 0


def test_labels_within_their_delay_have_not_stopped(tmp_path):
    assert verdict(tmp_path, without(LAST), data='label_delay = "1w"').exit_code == 0
    assert verdict(tmp_path, without(col("ts") > date(2026, 2, 6)), data='label_delay = "1w"').exit_code == 3


@pytest.mark.parametrize(("until", "code"), [(date(2027, 1, 1), 0), (date(2026, 2, 12), 3)])
def test_positives_that_stop_are_not_taken_for_negatives(until, code, tmp_path):
    log = LOG.with_row_index("id")
    log.filter(col("y") == 1, col("ts") < until).select("id").write_csv(tmp_path / "frauds.csv")
    data, rule = 'labels = "frauds.csv"\non = "id"\nunlabelled = "negative"', 'metric = "precision"\nmax_drop = 0'
    assert verdict(tmp_path, log.drop("y"), rule, data=data).exit_code == code


@pytest.mark.parametrize("rule", ['metric = "roc_auc"\nmax_drop = 0', 'metric = "ks"\nmin = 0.1'])
def test_a_reference_that_ranks_backwards_is_refused(rule, tmp_path):
    points = LOG.with_columns(s=pl.when(LAST).then("x").otherwise(700 - 300 * col("s")))
    with pytest.raises(ValueError, match=r"clearly worse than chance.* 0\.1\d\d.*set lower_is_positive = true"):
        verdict(tmp_path, points, rule)
    with pytest.raises(ValueError, match="Remove lower_is_positive = true"):
        verdict(tmp_path, LOG, rule, data="lower_is_positive = true")


@pytest.mark.slow
def test_with_its_direction_noise_is_a_drop_and_a_reference_at_chance_is_no_error(tmp_path):
    points = LOG.with_columns(s=pl.when(LAST).then("x").otherwise(700 - 300 * col("s")))
    assert verdict(tmp_path, points, data="lower_is_positive = true").exit_code == 1
    assert [verdict(tmp_path, LOG.with_columns(s=sign * col("x"))).exit_code for sign in (1, -1)] == [0, 0]
