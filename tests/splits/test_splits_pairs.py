"""Windows of time, (train, test) pairs and results across folds, held to scikit-learn."""

import pickle
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import plmetrics as pm


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=240)
    s = 1 / (1 + np.exp(-x))
    frame = pl.DataFrame({"id": range(240), "x": x, "s": s, "y": (rng.random(240) < s).astype(int)})
    return frame.with_columns(g=pl.col("id") % 2, site=(pl.col("id") % 3).cast(pl.String), fold=pm.kfold("id", k=4))


def listed(pairs):
    return [(list(train), list(test)) for train, test in pairs]


def ids(pairs):
    return listed((train.collect()["id"], test.collect()["id"]) for train, test in pairs)


@pytest.mark.parametrize(("gap", "window"), [(0, None), (3, None), (3, 10)])
@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Float64, pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Europe/Paris")])
def test_windows_equal_time_series_split(gap, window, dtype):
    expected = listed(model_selection.TimeSeriesSplit(3, test_size=8, gap=gap, max_train_size=window).split(range(50)))
    frame, cuts = pl.DataFrame({"id": range(50)}), [26, 34, 42]
    if dtype.is_numeric():
        frame = frame.with_columns(t=pl.col("id").cast(dtype))
    else:
        # The clocks change on 31 March.
        days = pl.date_range(date(2024, 3, 6), date(2024, 4, 24), eager=True)
        times = days if dtype == pl.Date else days.cast(pl.Datetime(dtype.time_unit))
        frame = frame.with_columns(t=times if dtype == pl.Date else times.dt.replace_time_zone(dtype.time_zone))
        cuts, gap, window = days.gather(cuts), timedelta(gap), window and f"{window}d"
    split = pm.out_of_time("t", cut=cuts, gap=gap, window=window)
    assert ids(pm.folds(frame, split)) == listed(pm.cv(frame, split).split()) == expected


def test_a_horizon_and_a_cut_in_another_zone():
    hours = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 1, 1, 3), "1h", time_zone="Europe/Paris", eager=True)
    for cut in (datetime(2024, 1, 1, tzinfo=UTC), "2024-01-01 01:00"):
        parts = pl.DataFrame({"t": hours}).select(pm.out_of_time("t", cut=cut, horizon="2h"))
        assert parts["out_of_time"].to_list() == ["train", "test", "test", None]


@pytest.mark.parametrize("split", ["fold", "site", pm.leave_one_out(group=["site", "g"]), pm.kfold(stratify="y")])
def test_pairs_equal_leave_one_group_out(data, split):
    groups = data.select(split).to_series().rank("dense")
    expected = listed(model_selection.LeaveOneGroupOut().split(data, groups=groups))
    assert ids(pm.folds(data.lazy(), split)) == listed(pm.cv(data, split).split(data)) == expected


def test_a_later_filter_does_not_change_the_split(data):
    for train, _ in pm.folds(data.lazy(), pm.holdout(stratify="y")):
        assert train.filter(g=1).collect().equals(train.collect().filter(g=1))


def test_three_parts_need_a_choice(data):
    frame = data.with_columns(part=pm.holdout("id", validation=0.2).cast(pl.String))
    with pytest.raises(ValueError, match="test='validation' to tune"):
        pm.cv(frame, "part")
    for held in ("validation", "test"):
        expected = listed([(frame.filter(part="train")["id"], frame.filter(part=held)["id"])])
        assert ids(pm.folds(frame, "part", test=held)) == expected


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (pm.out_of_time("id", cut=1000), "has no test rows"),
        (pm.out_of_time("id", cut=[0, 5]), "window at 0 has no train rows"),
        (pl.col("fold").shift(), "has a null"),
        (pl.col("fold") * 0, "fewer than two folds"),
        (pl.col("site").replace({"0": "train", "1": "test"}), "has the part '2'"),
        (pm.kfold(group="site"), r"^kfold: there are more folds \(5\) than groups"),
        ("fld", "Did you mean 'fold'"),
    ],
)
@pytest.mark.parametrize("function", [pm.folds, pm.cv])
def test_bad_splits_are_refused_at_the_call(data, function, split, message):
    with pytest.raises(ValueError, match=message):
        function(data, split)


def test_scikit_learn_takes_clones_and_pickles_it(data):
    x, y, model = data.select("x").to_numpy(), data["y"].to_numpy(), LogisticRegression()
    expected = model_selection.cross_val_score(model, x, y, cv=model_selection.PredefinedSplit(data["fold"]))
    cv = pm.cv(data, pm.kfold("id", k=4))
    assert model_selection.cross_val_score(model, x, y, cv=cv).tolist() == expected.tolist()
    search = pickle.loads(pickle.dumps(clone(model_selection.GridSearchCV(model, {"C": [1.0]}, cv=cv))))
    assert search.fit(x, y).best_score_ == pytest.approx(expected.mean())
    with pytest.raises(ValueError, match="X has 100 rows, but the split was made on 240"):
        model_selection.cross_val_score(model, x[:100], y[:100], cv=cv)


def spread(rows, score):
    each = [score(fold) for fold in rows.partition_by("fold")]
    return pytest.approx((len(each), np.mean(each), np.std(each, ddof=1), min(each), max(each), score(rows)))


def test_across_folds_by_group_and_model(data):
    frame = data.with_columns(g=pl.when(g=1).then(1), t=1 - pl.col("s"))
    table = frame.eval.across_folds("fold").binary("y", {"b": "s", "a": "t"}, metrics=["roc_auc", "brier"], by="g")
    assert table.columns == ["g", "model", "metric", "n", "n_missing", "n_folds", "mean", "std", "min", "max", "pooled"]
    assert table["model"].to_list() == ["b", "b", "a", "a"] * 2
    for g, model, metric, n, _, *found in table.rows():
        rows, column = frame.filter(pl.col("g").eq_missing(g)), {"b": "s", "a": "t"}[model]
        score = {"roc_auc": metrics.roc_auc_score, "brier": metrics.brier_score_loss}[metric]
        assert (n, tuple(found)) == (120, spread(rows, lambda f, s=score, c=column: s(f["y"], f[c])))


def test_across_folds_for_every_summary(data):
    across = data.lazy().eval.across_folds("fold")
    mae = spread(data, lambda f: metrics.mean_absolute_error(f["y"], f["s"], sample_weight=f["id"]))
    assert across.regression("y", "s", metrics=["mae"], weight="id").collect().row(0)[3:] == mae
    assert across.metrics(pm.mae("y", "s", weight="id")).collect().row(0)[1:] == mae
    f1 = spread(data, lambda f: metrics.f1_score(f["y"], f["g"], average="macro"))
    assert across.multiclass("y", "g", metrics=["f1"]).collect().row(0)[3:] == f1
    sliced = across.regression("y", "s", metrics=["mae"], time="id", every="120i").collect()
    assert sliced.row(1)[4:] == spread(data.tail(120), lambda f: metrics.mean_absolute_error(f["y"], f["s"]))


def test_leave_one_out_has_only_a_pooled_auc(data):
    row = data.eval.across_folds(pm.leave_one_out()).binary("y", "s", metrics=["roc_auc"]).row(0, named=True)
    assert (row["n_folds"], row["mean"]) == (0, None)
    assert row["pooled"] == pytest.approx(metrics.roc_auc_score(data["y"], data["s"]))


@pytest.mark.parametrize(
    ("fold", "message"),
    [
        (pl.col("fold").shift(), "has a null"),
        (pm.holdout("id"), "training rows would be scored"),
        (pm.holdout("id").cast(pl.String), "has training rows"),
    ],
)
def test_across_folds_refuses(data, fold, message):
    with pytest.raises((ValueError, TypeError), match=message):
        data.eval.across_folds(fold).binary("y", "s")
