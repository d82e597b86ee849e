"""The slice search finds what was planted, stays quiet on noise, and writes SQL that selects the rows it counted."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from commands import call, table
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.core.registry import REGISTRY
from plmetrics.files.log import flagged
from plmetrics.tables.slices.conditions import conditions

PLANTED = "c0 = 'a' AND x0 > 0.8"
COLUMNS = pl.col(r"^[cx]\d$")


def make_log(rows=6000, each=2, *, weak=PLANTED, positives=0.3, seed=0):
    """Where `weak` holds, the score is noise and the error of `t` is three times as large."""
    rng = np.random.default_rng(seed)
    levels = {f"c{i}": rng.choice(list("abcde"), rows) for i in range(each)}
    log = pl.DataFrame(levels | {f"x{i}": rng.random(rows) for i in range(each)})
    bad, y = log.with_columns(bad=pl.sql_expr(weak))["bad"].to_numpy(), rng.random(rows) < positives
    s = 1 / (1 + np.exp(1.5 - 3 * np.where(bad, rng.random(rows) < positives, y) - rng.normal(size=rows)))
    t, heavy = s + rng.normal(size=rows) * (1 + 2 * bad), s + rng.pareto(1.5, rows)
    return log.with_columns(y=y, s=s, t=t, heavy=heavy, w=rng.uniform(0.5, 2, rows))


def find(log, metric="accuracy", truth="y", **options):
    return log.eval.find_slices(truth, "s", **{"columns": COLUMNS, "metric": metric, **options})


def both(log, condition):
    inside = pl.sql_expr(condition).fill_null(False)
    return log.filter(inside), log.filter(~inside)


ORACLES = {
    "accuracy": ("y", lambda y, s, **more: sk.accuracy_score(y, s >= 0.5, **more)),
    "log_loss": ("y", sk.log_loss),
    "roc_auc": ("y", sk.roc_auc_score),
    "mae": ("t", sk.mean_absolute_error),
}


@pytest.mark.slow
@pytest.mark.parametrize("metric", ORACLES)
def test_a_planted_slice_of_four_percent_among_twelve_columns_is_the_only_one(metric):
    assert find(make_log(80_000, 6), metric, ORACLES[metric][0])["slice"].to_list() == [PLANTED]


@pytest.mark.slow
@pytest.mark.parametrize("inverted", [False, True])
def test_a_broken_slice_comes_before_the_rows_that_are_only_harder(inverted):
    log, rng = make_log(20_000), np.random.default_rng(1)
    chance = 1 / (1 + np.exp(4 - 8 * log["x0" if inverted else "x1"].to_numpy()))
    broken = pl.Series(1 - chance if inverted else rng.permutation(chance))
    score = pl.when(pl.sql_expr(PLANTED)).then(broken).otherwise(pl.Series(chance))
    found = find(log.with_columns(y=rng.random(log.height) < chance, s=score), "log_loss")
    assert found["slice"][0] == PLANTED
    assert found["n"].max() > 5 * found["n"][0]
    assert found["p_adjusted"].is_sorted()


@pytest.mark.parametrize("metric", ORACLES)
def test_values_are_those_of_the_rows_that_the_condition_selects(metric):
    (truth, oracle), log = ORACLES[metric], make_log()
    log = log.with_columns(pl.when(pl.col("w") > 0.6).then(truth))
    row = find(log, metric, truth, weight="w").row(0, named=True)
    parts = both(log.drop_nulls(), row["slice"])
    value, rest = (oracle(part[truth], part["s"], sample_weight=part["w"]) for part in parts)
    assert (row["slice"], row["n"]) == (PLANTED, parts[0].height)
    assert [row["value"], row["rest"], row["delta"]] == pytest.approx([value, rest, value - rest], abs=1e-12)
    assert row["low"] < row["delta"] < row["high"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "truth"), [("median_absolute_error", "t"), ("ks", "y"), (pm.metric("f1", average="macro"), "y")]
)
def test_metrics_that_need_the_bootstrap(metric, truth):
    log = make_log(12_000)
    log = log if isinstance(metric, str) else log.with_columns(pl.col("s") >= 0.5)
    assert find(log, metric, truth)["slice"].to_list() == [PLANTED]


@pytest.mark.parametrize("shift", [1, -1])
def test_a_bias_of_either_sign_is_found(shift):
    log = make_log(weak="FALSE").with_columns(pl.col("t") + shift * (pl.col("c1") == "b"))
    assert find(log, "bias", "t")["slice"].to_list() == ["c1 = 'b'"]


def test_separate_slices_are_all_found_and_their_copies_are_not():
    log = make_log(12_000, weak="c0 = 'a' AND c1 = 'c' OR c0 = 'b' AND c1 = 'd' OR x1 <= 0.1").with_columns(
        c2="c0", x2="x1"
    )
    assert sorted(find(log)["slice"]) == ["c0 = 'a' AND c1 = 'c'", "c0 = 'b' AND c1 = 'd'", "x1 <= 0.1"]


def test_a_much_worse_slice_inside_a_large_one_is_kept():
    log = make_log(weak="FALSE")
    scale = 1 + (pl.col("x0") > 0.5) * 2 + pl.sql_expr(PLANTED) * 3
    log = log.with_columns(t=pl.col("s") + scale * pl.col("w"))
    assert sorted(find(log, "mae", "t")["slice"]) == [PLANTED, "x0 > 0.5"]


def test_a_metric_of_ones_own(monkeypatch):
    # This removes the name afterwards.
    monkeypatch.setitem(REGISTRY, "threat", None)
    del REGISTRY["threat"]

    @pm.define_metric(direction="higher", bounds=(0, 1))
    def threat(tp, fp, fn):
        return tp / (tp + fp + fn)

    log = make_log()
    inside = both(log, PLANTED)[0]
    wanted = sk.jaccard_score(inside["y"], inside["s"] >= 0.5)
    assert find(log, "threat").select("slice", "value").rows() == [(PLANTED, pytest.approx(wanted))]


@pytest.mark.slow
def test_depth_and_ranges():
    log = make_log(weak="x0 > 0.4 AND x0 <= 0.6")
    assert find(log)["slice"].to_list() == ["x0 > 0.4 AND x0 <= 0.6"]
    assert find(make_log(weak="c1 = 'e'"), depth=1)["slice"].to_list() == ["c1 = 'e'"]
    assert not find(log, depth=1)["slice"].str.contains("AND").any()


def test_order_and_laziness_do_not_matter():
    log = make_log().with_columns(pl.col("s").round(1))
    lazy = find(log.sample(fraction=1, shuffle=True, seed=1).lazy(), columns=["x1", "x0", "c1", "c0"])
    assert isinstance(lazy, pl.LazyFrame)
    assert_frame_equal(lazy.collect(), find(log), rel_tol=1e-9, abs_tol=0)


def test_each_group_has_its_own_search():
    parts = {None: make_log(3000, weak="c1 = 'b'"), "few": make_log(20), "fine": make_log(3000, weak="FALSE")}
    log = pl.concat(part.with_columns(g=pl.lit(name, pl.String), week=1) for name, part in parts.items())
    assert find(log, by="g", time="week").select("g", "week", "slice").rows() == [(None, 1, "c1 = 'b'")]
    assert find(log.clear(), by="g", time="week").schema == find(log.lazy(), by="g", time="week").collect_schema()


@pytest.mark.slow
def test_a_reference_cancels_what_was_always_weak():
    old, new = make_log(12_000, weak="c1 = 'b'", seed=1), make_log(12_000, weak=f"c1 = 'b' OR {PLANTED}")
    found = find(new, "roc_auc", reference=old)
    (row,), parts = found.to_dicts(), [*both(new, PLANTED), *both(old, PLANTED)]
    a, b, c, d = (sk.roc_auc_score(part["y"], part["s"]) for part in parts)
    assert (row["slice"], row["n"], row["n_reference"]) == (PLANTED, parts[0].height, parts[2].height)
    names = "value", "rest", "value_reference", "rest_reference", "delta"
    assert [row[name] for name in names] == pytest.approx([a, b, c, d, a - c - (b - d)], abs=1e-12)
    stacked = pl.concat([old.with_columns(old=True), new.with_columns(old=None)], how="vertical_relaxed")
    assert_frame_equal(find(stacked, "roc_auc", reference=pl.col("old")), found)
    # A slice has not fallen because another has improved.
    assert find(old, "roc_auc", reference=new).is_empty()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "truth", "positives"), [("accuracy", "y", 0.3), ("roc_auc", "y", 0.02), ("mae", "heavy", 0.3)]
)
def test_logs_with_no_weak_slice_seldom_return_one(metric, truth, positives):
    logs = (make_log(2000, weak="FALSE", positives=positives, seed=seed) for seed in range(20))
    assert sum(find(log, metric, truth).height > 0 for log in logs) <= 1


def test_a_reference_may_have_other_dtypes_and_lack_the_segments():
    old = make_log(3000, weak="FALSE", seed=1).cast({"y": pl.Int8, "s": pl.Float32, "c1": pl.Categorical})
    found = find(make_log(3000, weak="c1 = 'b'").with_columns(g=1), reference=old, by="g")
    assert found.select("g", "slice").rows() == [(1, "c1 = 'b'")]


STEPS = np.arange(200)
AWKWARD = {
    "select": pl.Series(["it's", 'a"b', "b\\", "", " x\n", "--", "%:p ?", None] * 25),
    'a "b" c': pl.Series(["01", "1", "NULL", None] * 50, dtype=pl.Categorical),
    "^e.*$": pl.Series(["x'", "é"] * 100, dtype=pl.Enum(["é", "unused", "x'"])),
    "*": pl.Series([True, False, None, True] * 50),
    "current_date": pl.Series([*(STEPS[:196] / 70), np.nan, np.inf, -np.inf, None], dtype=pl.Float32),
    "Tenths": pl.Series([0.1, 0.3, 1 / 3, -0.0, 0.0] * 40, dtype=pl.Float32),
    "a.b": pl.Series(10.0 ** (3 * STEPS - 300)),
    "order": pl.Series([-128, 0, 127, None] * 50, dtype=pl.Int8),
    "1st": pl.Series([2**64 - 1 - 7 * int(i) for i in STEPS], dtype=pl.UInt64),
    "capped": pl.Series(np.minimum(STEPS, 100) / 7),
    "price": pl.Series([Decimal(int(i)) / 4 for i in STEPS], dtype=pl.Decimal(10, 2)),
    "date": pl.Series([date(2026, 1, 1) + timedelta(int(i)) for i in STEPS]),
    "at": pl.Series([datetime(2026, 1, 1) + timedelta(hours=int(i)) for i in STEPS]).dt.replace_time_zone("Asia/Tokyo"),
    "utc": pl.Series([datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=7 * int(i)) for i in STEPS]),
    "naive": pl.Series([datetime(1969, 12, 30) + timedelta(hours=int(i)) for i in STEPS]),
    "empty": pl.Series([None] * 200),
    "unknown": pl.Series([None] * 200, dtype=pl.Float64),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_every_condition_selects_the_rows_of_its_bins(name):
    frame = pl.DataFrame({name: AWKWARD[name]})
    offered = conditions(frame.to_series(), 2)
    bins = frame.select(offered.bin).to_series().to_numpy()
    for i, (sql, holds) in enumerate(zip(offered.sql, offered.holds, strict=True)):
        assert frame.select(pl.sql_expr(sql).fill_null(False)).to_series().to_list() == holds[bins].tolist(), sql
        if len(offered.sql) < 12 or i % 5 == 0:
            kept = flagged(frame.lazy(), sql, "kept").collect()["kept"]
            assert kept.fill_null(False).to_list() == holds[bins].tolist(), sql


def test_cuts_are_round():
    income = pl.Series("income", np.random.default_rng(0).lognormal(10.4, 0.55, 50_000))
    cuts = [sql.split()[-1] for sql in conditions(income, 50).sql if ">" in sql]
    assert "52000" in cuts
    assert all(len(cut.rstrip("0")) <= 3 for cut in cuts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 3}, "depth must be from 1 to 2"),
        ({"metric": "sse"}, "grows with the rows"),
        ({"columns": []}, "columns is empty"),
        ({"columns": pl.col("x0") * 2}, "with_columns first"),
        ({"columns": "nested"}, "cannot be searched"),
        ({"reference": "first"}, "Pass the rows, or a condition"),
        ({"reference": pl.col("x0")}, "must be a condition"),
        ({"reference": make_log(10).with_columns(c0=1)}, "in the reference"),
        ({"reference": make_log(10).drop("y")}, "reference"),
        ({"truth": "c0", "pos_label": "z"}, "occurs nowhere"),
        ({"weight": pl.col("w") - 1}, "negative"),
    ],
)
def test_wrong_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        find(make_log(200).with_columns(nested=pl.concat_list("x0")), **options)


@pytest.mark.slow
def test_a_search_that_cannot_finish_is_refused(monkeypatch):
    wide = make_log(200).with_columns(**{f"z{i}": "x0" for i in range(3000)})
    with pytest.raises(ValueError, match="fewer columns"):
        find(wide.lazy(), columns=pl.all())
    with pytest.raises(ValueError, match="fewer groups"):
        find(make_log(20_000), by=pl.int_range(pl.len()) // 4, min_rows=2)
    monkeypatch.setenv("PLMETRICS_MAX_CELLS", "4e5")
    with pytest.raises(ValueError, match="pairs of bins"):
        find(wide.with_columns((pl.col("^z.$") * 30).cast(int)), columns=pl.col("^z.$"))


@pytest.mark.slow
def test_the_command_and_its_chart(tmp_path):
    new, old, chart = tmp_path / "new.csv", tmp_path / "old.csv", tmp_path / "slices.svg"
    for path, log in ((new, make_log()), (old, make_log(weak="FALSE", seed=1))):
        log.write_csv(path)
    model = "--truth", "y", "--score", "s"
    search = "find-slices", new, *model, "--columns", "c0,c1,x0", "--metric", "roc_auc"
    (row,) = table(*search).to_dicts()
    again = table("binary", new, *model, "--where", row["slice"])
    assert again.select("n", "roc_auc").row(0) == pytest.approx((row["n"], row["value"]))
    assert table(*search, "--reference", old, "--plot", chart)["slice"].to_list() == [PLANTED]
    assert "fell most" in chart.read_text()
    assert call(*search, "--where", "c0 <> 'a'", "--plot", chart).returncode == 0
    assert "Nothing to draw" in chart.read_text()


def test_the_chart_shows_a_long_condition_whole():
    long = "the_channel_that_the_order_came_through"
    found = find(make_log().rename({"c0": long}), columns=[long, "x0"])
    assert pm.plot.slices(found).data["name"].to_list() == [f"{long} = 'a' AND x0 > 0.8"]
