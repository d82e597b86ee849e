"""Many columns are fitted and counted together. Weights of 1 take each through a plan of its own, to compare with."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import plmetrics as pm
from plmetrics.drift import fitting, sorted_runs, tallies
from plmetrics.kernels import threads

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


@pytest.mark.slow
def test_wide_states_merge_whatever_groups_their_parts_have(monkeypatch):
    monkeypatch.setattr(tallies, "_COMPARISONS_A_PASS", 100)
    rng = np.random.default_rng(0)
    names = [f"x{i}" for i in range(40)]
    log = pl.DataFrame({name: rng.normal(size=ROWS) for name in names} | {"g": rng.integers(0, 5, ROWS)})
    given = {"reference": log.head(500).eval.reference(names), "by": "g"}
    parts = log.filter(pl.col("g") == 0), log.filter(pl.col("g") > 0)
    merged = pm.State.merge(*(part.eval.state("stability", names, **given) for part in parts))
    table = log.eval.stability(names, **given)
    assert_frame_equal(merged.finish(), table, rel_tol=1e-12)
    assert_frame_equal(log.lazy().eval.stability(names, **given).collect(), table, rel_tol=1e-12)


@pytest.mark.parametrize("distinct", [3, 10**9])
def test_values_at_ranks_are_those_of_a_whole_sort(distinct):
    rng = np.random.default_rng(0)
    sizes = [0, 1, 127, 128, 3000, 2049]
    runs = [np.sort(rng.integers(0, distinct, size) * rng.choice([-1.0, 0.01, 1.0])) for size in sizes]
    whole = np.sort(np.concatenate(runs))
    ranks = rng.permutation(len(whole))
    assert sorted_runs.at_ranks(runs, ranks).tolist() == whole[ranks].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("bins", [2, 10])
@pytest.mark.parametrize("sample", [7, ROWS])
def test_sorted_runs_give_the_reference_of_a_whole_sort(bins, sample, monkeypatch):
    x, coarse = pl.col("plain"), pl.col("plain").round(1) + 0.01
    rows = awkward(0).with_columns(
        single=x.cast(pl.Float32),
        coarse=coarse,
        mixed=pl.when(pl.col("code") > 5).then(coarse).otherwise(coarse.cast(pl.Float32)),
        capped=x.clip(upper_bound=1.1),
        rising=x.sort(),
        tails=pl.when(x.abs() > 2).then(x * np.inf).when(x.abs() > 0.1).then(x),
    )
    whole = rows.eval.reference(rows.columns, bins=bins)
    taken = []

    def cut_in_runs(*arguments):
        taken.append(sorted_runs.cut_in_runs(*arguments))
        return taken[-1]

    monkeypatch.setattr(fitting, "cut_in_runs", cut_in_runs)
    monkeypatch.setattr(fitting, "_LONG", 1)
    monkeypatch.setattr(tallies, "_VALUES_HELD", 1)
    monkeypatch.setattr(threads, "PARALLEL_ROWS", 400)
    monkeypatch.setattr(sorted_runs, "_SAMPLE", sample)
    monkeypatch.setattr(sorted_runs, "_STEP", 8)
    assert rows.eval.reference(rows.columns, bins=bins) == whole
    assert {found is None for found in taken} == {False, True}
