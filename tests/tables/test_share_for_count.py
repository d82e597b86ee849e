"""A share given where `best_cutoff` means a count."""

import polars as pl
import pytest
from commands import call, refusal

import plmetrics as pm

ROWS = pl.DataFrame({"y": [1, 0, 1, 0, 1, 0, 0, 1], "s": [0.9, 0.2, 0.6, 0.7, 0.8, 0.1, 0.4, 0.3], "w": range(1, 9)})
COUNTS = ["alerts", "tp", "fp", "fn", "tn", "false_positives", "true_negatives"]


@pytest.mark.parametrize("option", ["at_most", "at_least"])
@pytest.mark.parametrize("name", COUNTS)
def test_a_share_of_a_count_is_refused_or_with_weights_named(option, name):
    with pytest.raises(ValueError, match=f"{option}.*{name} is a count of rows, not a share"):
        ROWS.lazy().eval.best_cutoff("y", "s", "recall", **{option: {name: 0.2}})
    with pytest.warns(UserWarning, match=f"{name} .= 0.2 bounds a total, not a share"):
        ROWS.eval.best_cutoff("y", "s", "recall", weight="w", **{option: {name: 0.2}})


@pytest.mark.parametrize(("weight", "bound", "threshold"), [(0.1, 0.2, 0.8), (0.125, 0.1, None), (0.25, 0.5, 0.8)])
@pytest.mark.filterwarnings("error::UserWarning")
def test_sums_of_small_weights_stay_usable(weight, bound, threshold):
    best = ROWS.with_columns(w=weight).eval.best_cutoff("y", "s", "recall", weight="w", at_most={"alerts": bound})
    assert best["threshold"][0] == threshold if threshold else best["alerts"][0] == 0


def test_whole_bounds_rates_and_aliases():
    assert ROWS.eval.best_cutoff("y", "s", "recall", at_most={"fp": 0, "fpr": 0.2})["threshold"][0] == 0.8
    with pytest.raises(ValueError, match="misses is a count"):
        ROWS.eval.best_cutoff(
            "y", "s", "f1", metrics=pm.metric("false_negatives", alias="misses"), at_most={"misses": 0.1}
        )


def test_on_the_command_line(tmp_path):
    ROWS.write_csv(tmp_path / "a.csv")
    command = (
        "best-cutoff",
        tmp_path / "a.csv",
        "--truth",
        "y",
        "--score",
        "s",
        "--metric",
        "f1",
        "--at-most",
        "alerts=0.2",
    )
    assert "--at-most has alerts <= 0.2" in refusal(*command)
    assert "Note: best_cutoff: alerts <= 0.2 bounds a total" in call(*command, "--weight", "w").stderr
