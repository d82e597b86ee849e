"""A fold or part that comes out empty is named, and no row is moved to fill it."""

import warnings

import polars as pl
import pytest
from commands import call

import plmetrics as pm

SITES = pl.DataFrame({"site": [i // 10 for i in range(50)], "y": [0, 1] * 25, "s": [i / 50 for i in range(50)]})
ROUTES = {
    "eager": lambda split: SITES.with_columns(split),
    "lazy": lambda split: SITES.lazy().with_columns(split).collect(),
    "filter": lambda split: SITES.lazy().filter(split == 0).collect(),
    "folds": lambda split: pm.folds(SITES, split),
    "cv": lambda split: pm.cv(SITES, split),
    "across_folds": lambda split: SITES.eval.across_folds(split).binary("y", "s"),
    "leakage": lambda split: SITES.eval.leakage(split, id="site"),
}


def warned(job, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = job(*arguments)
    return result, [str(one.message) for one in caught if one.category is UserWarning]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("role", ["id", "group"])
def test_five_sites_in_five_folds_warn_on_every_route(route, role):
    with pytest.warns(UserWarning, match=rf"only \d of the 5 folds have rows.* 5 {role}s"):
        ROUTES[route](pm.kfold(k=5, **{role: "site"}))


def test_kfold_warns_exactly_when_a_fold_is_empty_and_keeps_each_row_in_its_fold():
    many, outcomes = pl.DataFrame({"site": range(500)}), set()
    for seed in range(12):
        k = 2 + seed % 4
        split = pm.kfold(group="site", k=k, seed=seed)
        few, notes = warned(SITES.select, split)
        assert bool(notes) == (few["kfold"].n_unique() < k)
        assert few["kfold"].to_list() == many.select(split)["kfold"].gather(SITES["site"]).to_list()
        outcomes.add(bool(notes))
    assert outcomes == {True, False}


@pytest.mark.parametrize("options", [{}, {"stratify": "y"}])
def test_a_dealt_holdout_warns_of_an_empty_part(options):
    assert not warned(SITES.select, pm.holdout(**options))[1]
    assert not warned(SITES.clear().select, pm.holdout(**options))[1]
    for shares, empty in [
        ({"test": 0.001}, "test"),
        ({"validation": 0.001}, "validation"),
        ({"train": 0.001}, "train"),
    ]:
        with pytest.warns(UserWarning, match=f"there are no {empty} rows"):
            SITES.lazy().select(pm.holdout(**shares, **options)).collect()


@pytest.mark.parametrize("route", [pm.folds, pm.cv])
def test_pairs_name_the_empty_part_of_a_holdout_that_streams(route):
    with pytest.raises(ValueError, match="no test rows"):
        route(SITES, pm.holdout(group="site", test=1e-9))
    with pytest.warns(UserWarning, match="no test rows, so its validation rows are used"):
        route(SITES, pm.holdout(group="site", validation=0.5, test=1e-9))


def test_the_command_line_gives_a_note(tmp_path):
    SITES.write_csv(tmp_path / "a.csv")
    done = call("sql", "SELECT kfold(site, k => 5) AS fold FROM log", "a.csv", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Note: kfold: only") == 1
