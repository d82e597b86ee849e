"""A century of real forecasts, from a Parquet scan. `pytest -s` prints the tables."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import plmetrics as pm

CSV = Path(__file__).resolve().parents[3] / "shared" / "data" / "nfl_elo.csv"
pytestmark = pytest.mark.skipif(not CSV.is_file(), reason="the public data sets in ../shared/data are absent")

YEAR = pl.col("date").dt.year()
DECIDED = pl.col("result1") != 0.5


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    path = tmp_path_factory.mktemp("nfl") / "games.parquet"
    pl.read_csv(CSV, schema_overrides={"date": pl.Date, "result1": pl.Float64}).write_parquet(path)
    return pl.scan_parquet(path)


def show(title, plan):
    table = plan.collect()
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, float_precision=4, tbl_hide_dataframe_shape=True):
        print(f"\n{title}\n{table}")
    return table


def arrays(games):
    return games.select("result1", "elo_prob1").collect().to_numpy().T


def test_draws_are_refused_as_labels(games):
    assert games.filter(~DECIDED).select(pl.len()).collect().item() == 316
    message = r"'result1' has a value that is not a whole number.*Filter those rows out \(a draw coded as 0\.5"
    with pytest.raises(pl.exceptions.PolarsError, match=message):
        games.eval.binary("result1", "elo_prob1").collect()
    with pytest.raises(pl.exceptions.PolarsError, match=message):
        games.select(pm.brier("result1", "elo_prob1")).collect()
    with pytest.raises(ValueError, match=message) as refusal:
        games.collect().eval.binary("result1", "elo_prob1", metrics="roc_auc")
    print(f"\nWith the draws\n{refusal.value}")


def test_all_decided_games(games):
    plan = games.filter(DECIDED).eval.binary("result1", "elo_prob1", metrics=["roc_auc", "brier"])
    row = show("All decided games", plan).row(0, named=True)
    assert (row["n"], row["n_missing"]) == (16_494, 0)
    assert (row["roc_auc"], row["brier"]) == pytest.approx((0.7092858041, 0.2117049602), abs=5e-11, rel=0)


@pytest.mark.slow
def test_by_playoff_and_decade(games):
    decided, metrics = games.filter(DECIDED), ["roc_auc", "brier", "precision", "recall"]
    plan = decided.eval.binary("result1", "elo_prob1", by="playoff", time="date", every="10y", metrics=metrics)
    table = show("By playoff and decade", plan)
    assert table["n"].sum() == 16_494
    for row in table.iter_rows(named=True):
        y, s = arrays(decided.filter(row["date"].year == YEAR // 10 * 10, playoff=row["playoff"]))
        expected = [sk.roc_auc_score(y, s), sk.brier_score_loss(y, s)]
        expected += [sk.precision_score(y, s >= 0.5), sk.recall_score(y, s >= 0.5)]
        assert row["n"] == len(y)
        assert [row[name] for name in metrics] == pytest.approx(expected, rel=1e-12)


def test_cutoffs(games):
    cuts = [0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2]
    table = show("Cut-offs", games.filter(DECIDED).eval.cutoffs("result1", "elo_prob1", thresholds=cuts))
    y, s = arrays(games.filter(DECIDED))
    expected = [(cut, *sk.confusion_matrix(y, s >= cut).ravel()) for cut in cuts]
    assert table.select("threshold", "tn", "fp", "fn", "tp").rows() == expected


def test_yearly_stability_against_the_years_before_1970(games):
    plan = games.eval.stability("elo_prob1", reference=YEAR < 1970, time="date", every="1y")
    table = show("Yearly stability against the years before 1970", plan)
    year, score = games.select(YEAR, "elo_prob1").collect().to_numpy().T
    early = score[year < 1970]
    edges = np.quantile(early, np.arange(1, 10) / 10)

    def shares(values):
        counts = np.bincount(np.searchsorted(edges, values), minlength=10)
        return np.where(counts > 0, counts / len(values), 1e-4)

    assert table["date"].dt.year().to_list() == sorted(set(year))
    for row in table.iter_rows(named=True):
        current = score[year == row["date"].year]
        a, b = shares(current), shares(early)
        index = np.sum((a - b) * np.log(a / b))
        assert (row["n"], row["n_reference"]) == (len(current), len(early))
        assert row["stability_index"] == pytest.approx(index, rel=1e-10)
        assert row["band"] == ("ok" if index < 0.1 else "monitor" if index <= 0.25 else "act")
