"""The p-value and the expected index of stability: against SciPy, and on simulated healthy data."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import plmetrics  # noqa: F401

GROUPS = 600
SPLIT_AGAIN = ["zeros", "middle", "two heavy", "codes"]
CHANCE = ["p_value", "expected_index"]
DRAWS = {
    "normal": lambda r, n: {"x": r.normal(size=n)},
    "flag": lambda r, n: {"x": r.random(n) < 0.01},
    "zipf": lambda r, n: {"x": pl.Series(r.zipf(1.5, n)).cast(pl.String)},
    "rare": lambda r, n: {"x": pl.Series(r.integers(400, size=n)).cast(pl.String)},
    "zeros": lambda r, n: {"x": r.exponential(size=n) * (r.random(n) < 0.08)},
    "middle": lambda r, n: {"x": r.normal(size=n) * (r.random(n) < 0.08)},
    "two heavy": lambda r, n: {"x": np.where(r.random(n) < 0.08, r.normal(size=n), r.integers(2, size=n))},
    "codes": lambda r, n: {"x": r.choice(4, n, p=[0.92, 0.05, 0.02, 0.01])},
    "many": lambda r, n: {"x": pl.Series(r.integers(1500, size=n)).cast(pl.String)},
    "ids": lambda r, n: {"x": pl.Series(r.integers(2**60, size=n)).cast(pl.String)},
    "weighted": lambda r, n: {"x": r.normal(size=n), "w": r.lognormal(size=n)},
    "tied": lambda r, n: {"x": (x := r.normal(size=n)), "w": np.where(x < -1, 20.0, 1.0)},
}


def sample(random, kind, n):
    return pl.DataFrame({"g": np.repeat(np.arange(GROUPS), n), **DRAWS[kind](random, n * GROUPS)})


def healthy(kind, n, n_reference):
    random = np.random.default_rng(0)
    new, old = sample(random, kind, n), sample(random, kind, n_reference)
    return new.eval.stability("x", reference=old, by="g", weight="w" if "w" in new.columns else None)


def repeated(counts):
    return pl.DataFrame({"x": np.repeat(list("abcdef")[: len(counts)], counts)})


@pytest.mark.parametrize("table", [[[30, 50], [400, 380]], [[25, 60, 41, 90], [300, 410, 380, 950]]])
def test_well_filled_bins_agree_with_scipy(table):
    found = repeated(table[0]).eval.stability("x", reference=repeated(table[1]))
    assert found.columns[-3:] == ["band", *CHANCE]
    assert found["p_value"].item() == pytest.approx(stats.chi2_contingency(table, correction=False).pvalue, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "n", "n_reference"),
    [
        *(("normal", *sizes) for sizes in [(50, 50), (50, 1000), (1000, 50), (15, 1000)]),
        ("flag", 30, 1000),
        *((kind, n, 1000) for kind in ("zipf", "rare", "weighted", "tied") for n in (50, 500)),
        *((kind, *sizes) for kind in [*SPLIT_AGAIN, "many", "ids"] for sizes in [(50, 1000), (1000, 200), (500, 2000)]),
    ],
)
def test_healthy_data_is_rarely_flagged(kind, n, n_reference):
    p = healthy(kind, n, n_reference)["p_value"]
    assert p.null_count() == 0
    assert (p < 0.05).sum() <= stats.binom.ppf(0.995, GROUPS, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "n"), [("normal", 50), ("normal", 500), ("weighted", 500), ("tied", 500)])
def test_the_expected_index_is_the_mean_of_healthy_data(kind, n):
    table = healthy(kind, n, 1000)
    assert table["expected_index"].mean() == pytest.approx(table["stability_index"].mean(), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SPLIT_AGAIN)
@pytest.mark.parametrize("sizes", [(100, 1000), (1000, 1000), (1000, 200)], ids=str)
def test_the_expected_index_holds_where_ties_are_split_again(kind, sizes):
    table = healthy(kind, *sizes)
    assert table["expected_index"].mean() == pytest.approx(table["stability_index"].mean(), rel=0.2)


@pytest.mark.parametrize("bins", [10, 100])
def test_a_shift_in_a_small_slice_is_found(bins):
    random = np.random.default_rng(0)
    new = sample(random, "normal", 50).with_columns(pl.col("x") + 1)
    table = new.eval.stability("x", reference=pl.DataFrame({"x": random.normal(size=5000)}), by="g", bins=bins)
    assert (table["p_value"] < 0.05).mean() > 0.95


def test_a_few_rows_of_a_new_level_get_a_binomial_test():
    found = repeated([47, 3]).eval.stability("x", reference=repeated([5000]))["p_value"].item()
    assert found == pytest.approx(2 * stats.binom.sf(2, 3, 50 / 5050))


def test_a_surge_in_one_of_many_even_levels_is_found():
    old = pl.DataFrame({"x": [f"{i:03}" for i in range(100)] * 20})
    new = pl.concat([old.head(200), pl.DataFrame({"x": ["007"] * 40})])
    assert new.eval.stability("x", reference=old)["p_value"].item() < 1e-6


@pytest.mark.slow
def test_what_weights_mean():
    new, old = (pl.DataFrame({"x": list("abcde"), "w": w}) for w in ([30, 12, 1, 2, 9], [50, 70, 3, 0, 20]))
    found = new.eval.stability("x", reference=old, weight="w", weight_kind="frequency")
    assert_frame_equal(found[CHANCE], repeated(new["w"]).eval.stability("x", reference=repeated(old["w"]))[CHANCE])
    random = np.random.default_rng(0)
    new, old = sample(random, "weighted", 60), sample(random, "weighted", 90)
    plain, scaled = (
        new.with_columns(pl.col("w") * k).eval.stability("x", reference=old, by="g", weight="w") for k in (1, 100)
    )
    assert_frame_equal(plain[CHANCE], scaled[CHANCE])
    with pytest.raises(ValueError, match="weight_kind"):
        new.lazy().eval.stability("x", reference=old, weight_kind="count")


@pytest.mark.slow
def test_rows_on_both_sides_do_not_look_like_drift():
    log = sample(np.random.default_rng(0), "normal", 200).with_columns(t=pl.int_range(pl.len()) % 4)
    first = log.eval.stability("x", reference="first", by="g", time="t").filter(t=0)
    assert first["p_value"].to_list() == pytest.approx([1] * GROUPS)
    inside = log.eval.stability("x", reference=pl.col("t") < 3, by="g", time="t").filter(t=0)
    assert (inside["p_value"] < 0.05).mean() < 0.05


def test_null_where_the_index_is():
    log = pl.DataFrame({"t": [1, 2, 3], "x": 1.0, "w": [1, 1, 0]})
    table = log.eval.stability("x", reference="previous", time="t", weight="w")
    assert table.select("stability_index", *CHANCE).rows() == [(None,) * 3, (0, 1, 0), (None,) * 3]
    for new, old in ((log.clear(), log), (log, log.clear()), (log.clear(), log.clear())):
        assert new.eval.stability("x", reference=old).select(CHANCE).rows() == [(None, None)]
