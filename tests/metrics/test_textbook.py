"""Two examples that are small enough to work out on paper."""

import math

import polars as pl
import pytest

import plmetrics as pm

SCORED = pl.DataFrame(
    {"y": [1, 1, 1, 0, 1, 0, 1, 0, 0, 0], "s": [0.9, 0.85, 0.8, 0.7, 0.65, 0.6, 0.5, 0.4, 0.35, 0.3]},
)
CUTOFFS = [0.75, 0.68, 0.63, 0.55, 0.45, 0.38, 0.32, 0.25]
RATES = {"fpr": [0, 0.2, 0.2, 0.4, 0.4, 0.6, 0.8, 1], "tpr": [0.6, 0.6, 0.8, 0.8, 1, 1, 1, 1]}


@pytest.mark.parametrize("name", RATES)
def test_rates_at_each_cutoff(name):
    rates = SCORED.select(getattr(pm, name)("y", "s", threshold=cut).alias(str(cut)) for cut in CUTOFFS)
    assert list(rates.row(0)) == RATES[name]
    assert SCORED.eval.cutoffs("y", "s", thresholds=CUTOFFS)[name].to_list() == RATES[name]


@pytest.mark.parametrize("kernel", ["numpy", "native"])
def test_auc_and_grade(kernel):
    area = pm.roc_auc("y", "s", kernel=kernel)
    assert SCORED.select(area, pm.roc_grade(area)).row(0) == (0.88, "B")


def test_auc_is_the_area_under_the_roc_curve():
    assert SCORED.eval.roc_curve("y", "s").select(pm.auc("fpr", "tpr")).item() == pytest.approx(0.88, rel=1e-14)


@pytest.mark.parametrize("weight", [None, "rows"])
def test_rates_of_a_confusion_matrix(weight):
    cells = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 1, 0], "rows": [200, 300, 100, 400]})
    frame = cells if weight else cells[[i for i, rows in enumerate(cells["rows"]) for _ in range(rows)]]
    wanted = {
        "accuracy": 0.6,
        "precision": 2 / 3,
        "recall": 0.4,
        "f1": 0.5,
        "cohen_kappa": 0.2,
        "mcc": 1 / math.sqrt(21),
    }
    result = frame.select(getattr(pm, name)("y", "p", weight=weight) for name in wanted)
    assert result.row(0, named=True) == pytest.approx(wanted, rel=1e-14)
    counts = frame.select(pm.confusion_counts("y", "p", weight=weight)).item()
    assert counts == {"tp": 200, "fp": 100, "fn": 300, "tn": 400}


def test_each_grade_starts_at_its_floor():
    areas = [1.0, 0.9, 0.899, 0.8, 0.7, 0.6, 0.5, 0.499, 0.0, None]
    grades = [*"AABBCDF", "worse than random", "worse than random", None]
    for dtype in (pl.Float64, pl.Float32):
        frame = pl.DataFrame({"auc": pl.Series(areas, dtype=dtype)})
        assert frame.select(pm.roc_grade("auc")).to_series().to_list() == grades
