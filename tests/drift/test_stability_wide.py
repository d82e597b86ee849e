"""Many columns are fitted and counted together. Weights of 1 take each through a plan of its own, to compare with."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from plmetrics.drift import tallies

ROWS = 1500


def awkward(seed):
    rng = np.random.default_rng(seed)
    x, tenths = rng.normal(size=ROWS), rng.integers(0, 7, ROWS) / 10
    odd = np.where(rng.random(ROWS) < 0.3, rng.choice([np.nan, np.inf, -np.inf, -0.0], ROWS), x)
    return pl.DataFrame(
        {
            "plain": x,
            "text": rng.choice(["a", "b", "c"], ROWS),
            "odd": odd,
            "nulls": pl.Series(odd, nan_to_null=True),
            "twins": np.where(x > 0, tenths, tenths.astype("f4")),
            "tenths": tenths.astype("f4" if seed else "f8"),
            "narrow": tenths.astype("f8" if seed else "f4"),
            "zeros": np.where(x < 1.5, 0, rng.integers(1, 99, ROWS)),
            "constant": 1.0,
            "empty": np.full(ROWS, np.nan),
            "day": pl.Series(rng.integers(0, 40, ROWS)).cast(pl.Date),
            "code": rng.integers(-1, 20, ROWS),
            "g": pl.Series(rng.choice([0.0, 1.0, np.nan], ROWS), nan_to_null=True),
            "one": 1,
        }
    )


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("by", [None, pytest.param("g", marks=pytest.mark.slow)])
def test_columns_together_have_the_bins_of_each_alone(by, lazy, monkeypatch):
    monkeypatch.setattr(tallies, "_VALUES_HELD", ROWS * (20 if lazy else 3))
    then, now = awkward(0).drop("g"), awkward(1)
    given = {"columns": then.columns[:-1], "reference": then, "by": by, "special": {"code": [-1]}}
    # This frame has its rows in another order whenever it is read.
    shuffled = now.lazy().sort(pl.int_range(pl.len()).shuffle())
    together = (shuffled if lazy else now).eval.stability_bins(**given).lazy().collect()
    assert_frame_equal(together, now.eval.stability_bins(**given, weight="one"), rel_tol=1e-12, abs_tol=1e-14)


def test_wide_counts_are_numpys():
    rng = np.random.default_rng(0)
    values, week = rng.normal(size=(40, ROWS)), rng.integers(0, 5, ROWS)
    log = pl.DataFrame({f"x{i}": x for i, x in enumerate(values)} | {"week": week})
    table = log.eval.stability_bins(pl.exclude("week"), reference="first", time="week")
    edges = np.quantile(values[:, week == 0], np.arange(1, 10) / 10, axis=1).T
    places = [np.searchsorted(own, x) for own, x in zip(edges, values, strict=True)]
    expected = [np.bincount(place[week == w], minlength=10) for w in range(5) for place in places]
    assert table["n"].to_list() == np.concatenate(expected).tolist()
