"""`overall=` and `period=`, against a loop that filters each group's rows."""

import json
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from commands import call, refusal
from polars.testing import assert_frame_equal

import plmetrics as pm
from plmetrics.batch import exact

RNG, N = np.random.default_rng(5), 600
SIGNAL = RNG.normal(size=N)
LOG = pl.DataFrame(
    {
        "shop": pl.Series(RNG.choice(["a", "b", "-"], N, p=[0.8, 0.05, 0.15])).replace("-", None),
        "day": [date(2024, 1, 3) + timedelta(int(i)) for i in RNG.integers(0, 45, N)],
        "y": SIGNAL + RNG.normal(size=N) > 0,
        "s": (1 / (1 + np.exp(-SIGNAL))).round(2),
        "t": SIGNAL + RNG.normal(size=N),
        "k": RNG.integers(0, 3, N),
        "guess": RNG.integers(0, 3, N),
        "w": RNG.uniform(0.5, 2, N),
        "customer": RNG.integers(0, 90, N),
    }
)
SLICES = {"by": "shop", "time": "day", "every": "1w"}
MERGING = [
    ("binary", ("y", "s"), {"ci": 0.9, "metrics": ["recall", "roc_auc", "average_precision", "brier"]}),
    ("binary", ("y", "s"), {"ci": 0.9, "metrics": ["f1", "log_loss"], "cluster": ["customer", "k"], "weight": "w"}),
    ("multiclass", ("k", "guess"), {"metrics": ["f1", "adjusted_rand"], "weight": "w"}),
    ("regression", ("t", "s"), {"metrics": ["r2", "max_error", "rmse"], "weight": "w"}),
]
OTHERS = [
    ("regression", ("t", "s"), {"ci": 0.9, "metrics": ["r2", "median_absolute_error"], "resamples": 20}),
    ("binary", ("y", "s"), {"baseline": True, "metrics": ["accuracy"]}),
    ("metrics", (pm.roc_auc("y", "s", ci=0.9), pl.col("t").first()), {}),
]


def looped(table, inputs, options, days):
    """A small table for each slice of each segment, and of all of them."""
    found, start = [], pl.col("day").dt.truncate("1w")
    for overall, shop in [(True, None), (False, None), (False, "a"), (False, "b")]:
        own = LOG if overall else LOG.filter(pl.col("shop").eq_missing(shop))
        for monday in own.select(start.unique().sort()).to_series():
            end = monday + timedelta(7)
            rows = own.filter(pl.col("day") >= end - timedelta(days), pl.col("day") < end)
            keys = pl.lit(shop, pl.String).alias("shop"), pl.lit(monday).alias("day"), pl.lit(overall).alias("overall")
            found.append(getattr(rows.eval, table)(*inputs, **options).select(*keys, pl.all()))
    return pl.concat(found)


@pytest.mark.parametrize(("table", "inputs", "options"), MERGING + OTHERS)
@pytest.mark.slow
def test_each_row_is_the_table_of_its_own_rows(table, inputs, options):
    days = 21 if table == "binary" else 10
    found = getattr(LOG.lazy().eval, table)(*inputs, **options, **SLICES, period=f"{days}d", overall=True)
    assert_frame_equal(found.collect(), looped(table, inputs, options, days), rel_tol=1e-7)


@pytest.mark.parametrize("windows", [{"overall": True}, {"period": "17d"}, {"period": "4w", "overall": True}], ids=str)
@pytest.mark.parametrize(("table", "inputs", "options"), MERGING)
@pytest.mark.slow
def test_states_and_jobs_give_the_same(table, inputs, options, windows, tmp_path, monkeypatch):
    monkeypatch.setattr(exact, "RANGE_ROWS", 200)
    options = options | SLICES | windows
    whole = getattr(LOG.eval, table)(*inputs, **options)
    for i, part in enumerate(LOG.iter_slices(400)):
        part.eval.state(table, *inputs, exact=True, **options).save(tmp_path / f"{i}.state")
        part.write_parquet(tmp_path / f"{i}.parquet")
    merged = pm.State.merge(*map(pm.State.load, tmp_path.glob("*.state")))
    assert_frame_equal(merged.finish(), whole, rel_tol=1e-7)
    assert_frame_equal(pm.evaluate_files(tmp_path / "*.parquet", table, *inputs, **options).table, whole, rel_tol=1e-7)


def test_a_state_rolls_up_with_its_windows():
    options = {"metrics": ["recall"], "by": ["shop", "k"], "time": "day", "period": "4w", "overall": True}
    state = LOG.eval.state("binary", "y", "s", every="1d", **options)
    table = LOG.eval.binary("y", "s", every="1w", **{**options, "by": "shop"})
    assert_frame_equal(state.rollup(by="shop", every="1w").finish(), table)
    assert state.rollup(by=[], time=False).finish().select("overall", "n").rows() == [(True, N)]


HOURS = pl.datetime_range(datetime(2018, 11, 1), datetime(2018, 11, 8), "12h", eager=True, time_zone="UTC")


@pytest.mark.parametrize(
    ("times", "every", "period", "counts"),
    [
        ([0, 9, 10, 35, None], "10i", "25i", [1, 2, 3, 1]),
        ([date(2024, 1, 31), date(2024, 2, 29), date(2024, 4, 1)], "1mo", "1q", [1, 2, 2]),
        ([date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 1)], "1d", "1mo", [1, 1, 2]),
        (HOURS[:4], "12h", "1d", [1, 2, 2, 2]),
        # The 4th has no midnight there.
        (HOURS.dt.convert_time_zone("America/Sao_Paulo")[1:], "1d", "2d", [2, 4, 4, 4, 4, 4, 4]),
        (pl.Series([None, None]), "1d", "2d", [2]),
        (pl.Series([], dtype=pl.Date), "1d", "2d", []),
    ],
)
def test_periods_on_every_kind_of_time(times, every, period, counts):
    rows = pl.DataFrame({"t": times}).with_columns(y=pl.lit(1.0))
    assert rows.eval.regression("y", "y", metrics="mae", time="t", every=every, period=period)["n"].to_list() == counts


@pytest.mark.parametrize("eve", [datetime(2024, 3, 30), datetime(2024, 10, 26)], ids=["spring", "autumn"])
@pytest.mark.parametrize(("hours", "slices"), [(1, 3), (2, 1), (2, 2), (6, 1), (6, 4), (24, 2)])
def test_a_period_is_whole_slices_where_the_clocks_change(eve, hours, slices):
    times = pl.datetime_range(eve, eve + timedelta(3), "1h", eager=True, time_zone="Europe/Berlin")
    table = pl.DataFrame({"t": times}).eval.metrics
    options = {"time": "t", "every": f"{hours}h"}
    added = table(pl.len(), **options)["len"].rolling_sum(slices, min_samples=1)
    assert table(pl.len(), **options, period=f"{hours * slices}h")["len"].to_list() == added.to_list()


def test_trailing_counts_add_up_sums_and_copy_no_rows():
    plan = LOG.lazy().eval.binary("y", "s", metrics="recall", **SLICES, period="28d").explain(optimized=False)
    assert all("AGGREGATE" in above.rpartition("JOIN")[2] for above in plan.split("DF [")[:-1])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({**SLICES, "period": "3d"}, "shorter than a slice"),
        ({**SLICES, "period": "5h"}, "shorter than a slice"),
        ({**SLICES, "period": "500h"}, "same unit"),
        ({**SLICES, "period": "4i"}, "same unit"),
        ({**SLICES, "period": "soon"}, "not a positive duration"),
        ({"time": "day", "period": "28d"}, "needs"),
        ({"by": pl.col("shop").alias("overall"), "overall": True}, "called 'overall'"),
        ({"overall": "yes"}, "True or False"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        LOG.eval.binary("y", "s", **options)


def test_an_expression_may_still_be_called_overall():
    assert LOG.eval.metrics(overall=pl.len(), period=pl.col("k").max()).row(0, named=True) == {
        "overall": N,
        "period": 2,
    }


@pytest.mark.slow
def test_the_command_takes_both_and_several_clusters(tmp_path):
    LOG.write_csv(path := tmp_path / "log.csv")
    flags = [
        path,
        *[
            "--truth",
            "y",
            "--score",
            "s",
            "--metrics",
            "recall",
            "--by",
            "shop",
            "--time",
            "day",
            "--every",
            "1w",
            "--overall",
        ],
    ]
    more = ["--period", "28d", "--ci", "0.9", "--cluster", "customer,k"]
    done = call("binary", *flags, *more, "--format", "json", "--plot", tmp_path / "a.svg")
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    key = pl.col("customer") * 3 + pl.col("k")
    table = LOG.eval.binary("y", "s", metrics="recall", **SLICES, overall=True, period="28d", ci=0.9, cluster=key)
    assert [row["recall_low"] for row in printed] == pytest.approx(table["recall_low"].to_list())
    assert ">overall<" in (tmp_path / "a.svg").read_text()
    assert "--period" in refusal("binary", *flags, "--period", "1d")
