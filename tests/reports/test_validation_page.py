"""The validation form of a report, as its reader sees it."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from commands import run
from pages import reported, words
from scipy import stats
from sklearn.metrics import roc_auc_score

import plmetrics as pm

pytestmark = pytest.mark.usefixtures("drawn")


def loans(n=600):
    """Grade C defaults twice as often as predicted, and incomes jump in the second half-year."""
    rng = np.random.default_rng(0)
    rating, late = rng.integers(0, 3, n), np.arange(n) >= n // 2
    return pl.DataFrame(
        {
            "y": (rng.random(n) < np.array([0.02, 0.1, 0.6])[rating]).astype(int),
            "pd": np.array([0.05, 0.15, 0.3])[rating],
            "rating": np.array(list("ABC"))[rating],
            "sex": np.where(rng.random(n) < 0.2 + 0.15 * rating, "f", "m"),
            "income": rng.normal(size=n) + 2 * late,
            "day": [date(2025, 8 if one else 2, 3) for one in late],
        }
    )


def validated(folder, rows, **options):
    return reported(folder, rows, **{"score": "pd", "form": "validation", **options})


@pytest.mark.slow
def test_the_page_has_all_four_parts_and_can_be_filed(tmp_path):
    (rows := loans()).write_csv(tmp_path / "loans.csv")
    flags = "--form validation --truth y --score pd --grade rating --group sex --threshold 0.2 --columns income"
    done = run(
        "report", tmp_path / "loans.csv", *flags.split(), "--time", "day", "--every", "6mo", "-o", tmp_path / "v.html"
    )
    assert done.returncode == 0, done.stderr
    text, c = words(tmp_path / "v.html"), rows.filter(rating="C")
    assert f"AUC {roc_auc_score(rows['y'], rows['pd']):.3f}" in text
    assert "too low in 1 of 3 grades: C." in text and "3 degrees of freedom" in text
    assert f"{stats.beta.cdf(0.3, c['y'].sum() + 0.5, c.height - c['y'].sum() + 0.5):.2g} too low" in text
    assert "of income, which is in the band 'act'" in text and "Against sex = m" in text
    assert "from 2025-02-03 to 2025-08-03" in text and "threshold = 0.2" in text and "grade = rating" in text
    assert f"plmetrics {pm.__version__}" in text and str(tmp_path) not in text


@pytest.mark.slow
def test_what_is_not_assessed_is_said(tmp_path):
    text = validated(tmp_path, loans(60).with_columns(pd=700 - 100 * pl.col("pd")), lower_is_positive=True)
    assert all(f"{part} is not assessed" in text for part in ("Calibration", "Stability", "Fairness"))


@pytest.mark.slow
def test_a_threshold_that_selects_nobody_is_no_sign_of_fairness(tmp_path):
    text = validated(tmp_path, loans(60), group="sex")
    assert "Fairness is not assessed: no row is selected by the threshold 0.5" in text


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["frame", "file", "saved", "condition"])
def test_every_kind_of_reference_gives_the_tables_index(tmp_path, kind):
    rows = loans(200)
    early, late = rows.partition_by("day", maintain_order=True)
    rows.write_csv(tmp_path / "all.csv")
    early.eval.reference(["pd", "income"]).save(tmp_path / "saved.json")
    source, options = {
        "frame": (late, {"reference": early}),
        "file": (late, {"reference": tmp_path / "all.csv", "reference_where": "day < '2025-06-01'"}),
        "saved": (late, {"reference": tmp_path / "saved.json"}),
        "condition": (rows, {"reference_where": "day < '2025-06-01'"}),
    }[kind]
    index = late.eval.stability("income", reference=early)["stability_index"].item()
    assert f"income 100 100 {index:.3f} act" in validated(tmp_path, source, columns="income", **options)


@pytest.mark.slow
def test_weights_leave_out_the_tests_that_count_rows(tmp_path):
    text = validated(tmp_path, loans(60).with_columns(w=1000.0), weight="w", edges=[0.1, 0.2])
    assert "weights leave them out" in text and "degrees of freedom" not in text and "edges = 0.1, 0.2" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "evaluation", "grade": "rating"}, "is for a validation"),
        ({"task": "regression"}, "binary task"),
        ({"reference_group": "f"}, "exactly one column"),
        ({"grade": "ratings"}, "Did you mean 'rating'"),
    ],
)
def test_wrong_options_are_named(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        validated(tmp_path, loans(60), **options)
