"""The NumPy kernels against the pure Polars route and the plain definitions, on awkward numbers."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import EXACT
from scipy import stats
from sklearn import metrics as sk
from support import ENGINES, assert_same, close, evaluate

import plmetrics as pm
from plmetrics.kernels import ordering, threads
from plmetrics.kernels.classes import class_counts
from plmetrics.kernels.groups import BATCH_ROWS, LONE_ROWS, Groups

RANKING = ["roc_auc", "average_precision"]


def neighbours(start, count, kind=np.float64):
    values = [kind(start)]
    while len(values) < count:
        values.append(np.nextafter(values[-1], kind(np.inf)))
    return values


def whole_range(kind):
    limits = np.finfo(kind)
    sizes = [0.0, limits.smallest_subnormal, limits.smallest_normal, *neighbours(1, 3, kind), limits.max, np.inf]
    return pl.Series(np.array([sign * size for size in sizes for sign in (1, -1)], dtype=kind))


POOLS = {
    "ties": pl.Series([0.25, 0.5, 0.75]),
    "constant": pl.Series([0.7]),
    "zeros": pl.Series([0.0, -0.0]),
    "zeros and small": pl.Series([0.0, -0.0, 5e-324, -5e-324]),
    "negative": pl.Series([-3.0, -1e-300, -0.0, -math.inf]),
    "infinities": pl.Series([math.inf, -math.inf, 0.5]),
    "one ulp apart": pl.Series(neighbours(0.5, 9)),
    "one ulp apart, among far values": pl.Series([*neighbours(0.5, 6), *neighbours(-3, 6), 1e300, -1e-30, 0.0]),
    "all of Float64": whole_range(np.float64),
    "all of Float32": whole_range(np.float32),
    "all of Float16": whole_range(np.float16),
    "Int8": pl.Series([-128, -1, 0, 127], dtype=pl.Int8),
    "Int64": pl.Series([-(2**63), -(2**63) + 1, 0, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1]),
    "UInt64": pl.Series([0, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
    "high UInt64": pl.Series([2**64 - 3, 2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
    "Int128": pl.Series([-(2**100), 2**100, 2**100 + 1], dtype=pl.Int128),
    "Decimal": pl.Series([Decimal("0.1"), Decimal("0.10000000000000000000001"), Decimal(-2)]),
    "Boolean": pl.Series([True, False]),
}


def draw(pool, sizes, seed=0):
    """Groups of scores from the pool. Each has weights on a scale of its own, and a size of 0 is all null."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1))
    rows = len(group)
    frame = pl.DataFrame(
        {
            "g": group,
            "y": rng.integers(0, 2, rows),
            "s": pool.gather(rng.integers(0, len(pool), rows)),
            "other": rng.integers(0, 5, rows),
            "w": rng.integers(1, 9, rows) * 2.0 ** rng.choice([-400, -60, 0, 60, 400], len(sizes))[group],
        }
    )
    return frame.with_columns(pl.when(pl.Series(np.array(sizes)[group] > 0)).then("s"))


def brute_force(name, rows, columns, weight):
    rows = rows.drop_nulls()
    weights = [Fraction(w) for w in rows[weight]] if weight else [Fraction(1)] * rows.height
    return EXACT[name](*(rows[column].to_list() for column in columns), weights) if rows.height else None


def grouped(frame, expr, engine="in-memory"):
    return dict(frame.lazy().group_by("g").agg(expr).collect(engine=engine).rows())


def each_group(frame, value):
    return {key: value(rows) for (key,), rows in frame.partition_by("g", as_dict=True).items()}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("pool", POOLS)
def test_both_routes_equal_the_definition(pool, weight):
    frame = draw(POOLS[pool], [0, 40, 1, 0, 2, 7, 25, 0])
    for name in RANKING:
        wanted = each_group(frame, lambda rows, name=name: brute_force(name, rows, "ys", weight))
        for kernel in ("numpy", "native"):
            assert_same(grouped(frame, getattr(pm, name)("y", "s", weight=weight, kernel=kernel)), wanted)
        # One group alone is sorted in another way.
        assert close(frame.filter(g=1).select(getattr(pm, name)("y", "s", weight=weight)).item(), wanted[1])


@pytest.mark.parametrize("pool", POOLS)
def test_lower_is_positive_reverses_the_order(pool):
    frame = draw(POOLS[pool], [30, 0, 9])
    areas = each_group(frame, lambda rows: brute_force("roc_auc", rows, "ys", None))
    wanted = {key: None if area is None else 1 - area for key, area in areas.items()}
    for kernel in ("numpy", "native"):
        assert_same(grouped(frame, pm.roc_auc("y", "s", lower_is_positive=True, kernel=kernel)), wanted)


@pytest.mark.parametrize("pool", POOLS)
def test_spearman_ranks_every_finite_number_exactly(pool):
    finite = POOLS[pool].filter(POOLS[pool].cast(pl.Float64).is_finite())
    frame = draw(finite, [0, 30, 1, 8])
    wanted = each_group(frame, lambda rows: brute_force("spearman", rows, ["s", "other"], "w"))
    assert_same(grouped(frame, pm.spearman("s", "other", weight="w")), wanted)


ROWS = st.tuples(st.integers(0, 2), st.integers(0, 1), st.floats(allow_nan=False), st.floats(1e-3, 1e3))


@pytest.mark.slow
@given(st.lists(ROWS, min_size=1, max_size=30), st.sampled_from([None, "w"]), st.sampled_from(RANKING))
def test_any_floats(rows, weight, name):
    frame = pl.DataFrame(rows, schema=["g", "y", "s", "w"], orient="row")
    wanted = each_group(frame, lambda rows: brute_force(name, rows, "ys", weight))
    for kernel in ("numpy", "native"):
        assert_same(grouped(frame, getattr(pm, name)("y", "s", weight=weight, kernel=kernel)), wanted)


@pytest.mark.parametrize("engine", ENGINES)
def test_many_chunks(engine):
    frame = draw(POOLS["ties"], [50, 0, 70, 3]).sample(fraction=1, shuffle=True, seed=0)
    pieces = pl.concat(frame.iter_slices(3), rechunk=False)
    assert pieces.n_chunks() > 40
    for name in [*RANKING, "spearman"]:
        wanted = each_group(frame, lambda rows, name=name: brute_force(name, rows, "ys", "w"))
        assert_same(grouped(pieces, getattr(pm, name)("y", "s", weight="w"), engine), wanted)


@pytest.fixture
def four_threads(monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "4")


def crowded_scores():
    """Far values leave no room for the low bits of the near ones, so packed keys collide."""
    rng = np.random.default_rng(0)
    return pl.Series(np.concatenate([0.5 + np.arange(3000) * 2.0**-53, rng.normal(size=3000), [-1e300, 1e300]]))


@pytest.mark.usefixtures("four_threads")
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.slow
def test_one_group_that_is_sorted_on_threads(weight):
    frame = draw(crowded_scores(), [4 * threads.PARALLEL_ROWS + 1])
    wanted = sk.roc_auc_score(frame["y"], frame["s"].rank("dense"), sample_weight=weight and frame[weight])
    assert close(frame.select(pm.roc_auc("y", "s", weight=weight)).item(), wanted)


@pytest.mark.usefixtures("four_threads")
@pytest.mark.parametrize("weight", [None, "w"])
def test_groups_that_cross_the_batch_limits(weight):
    large = [LONE_ROWS - 1, LONE_ROWS, 0, BATCH_ROWS + 1, 0, BATCH_ROWS, BATCH_ROWS - 1]
    sizes = [0, *large, *[0, 1, 90, 300] * 100, LONE_ROWS + 1, 0]
    assert sum(sizes) > threads.PARALLEL_ROWS
    frame = draw(crowded_scores(), sizes)
    for name in RANKING:
        numpy, native = (getattr(pm, name)("y", "s", weight=weight, kernel=k) for k in ("numpy", "native"))
        assert_same(grouped(frame, numpy), grouped(frame, native))


@pytest.mark.usefixtures("four_threads")
def test_order_statistics_that_cross_the_batch_limits():
    frame = draw(crowded_scores(), [0, LONE_ROWS, 0, threads.PARALLEL_ROWS, *[LONE_ROWS - 1, 30] * 10, 0])
    medians = grouped(frame, (pl.col("s") - pl.col("other")).abs().median())
    assert_same(grouped(frame, pm.median_absolute_error("s", "other")), medians)
    wanted = each_group(frame, lambda r: stats.spearmanr(r["s"], r["other"]).statistic if r.height > 1 else None)
    assert_same(grouped(frame, pm.spearman("s", "other")), wanted)


@given(st.lists(st.lists(st.integers(0, 5) | st.integers(2**63 - 6, 2**63 - 1), max_size=20), min_size=1, max_size=5))
def test_order_is_a_stable_sort_within_each_group(lists):
    groups = Groups.of_lengths(np.array([len(keys) for keys in lists]))
    keys = np.array([key for keys in lists for key in keys], dtype=np.uint64)
    assert ordering.order(keys, groups).tolist() == np.lexsort((keys, groups.ids())).tolist()


@pytest.mark.parametrize("classes", [3, 500])
def test_class_counts_keep_light_rows_beside_a_heavy_one(classes):
    rng = np.random.default_rng(0)
    groups = Groups.of_lengths(np.array([0, 12, 1, 12, 0, 12]))
    actual, predicted = rng.integers(0, 3, (2, groups.rows))
    weight = rng.random(groups.rows)
    weight[[0, 13]], actual[[0, 13]], predicted[[0, 13]] = 1e20, 0, [0, 1]
    listed, codes, counts = class_counts(groups, actual, predicted, weight, classes=classes, declared=0)
    assert listed.lengths.tolist() == [0, 3, len({actual[12], predicted[12]}), 3, 0, 3]
    for i, (group, code) in enumerate(zip(listed.ids(), codes, strict=True)):
        rows = groups.ids() == group
        wanted = EXACT["confusion_counts"](actual[rows] == code, predicted[rows] == code, weight[rows])
        assert close({cell: count[i] for cell, count in counts.items()}, wanted)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["r2", "pearson"])
@pytest.mark.parametrize(
    ("y", "w", "resolved"),
    [
        ([0.1, 1, 2, 3], [1e6, 1, 1, 1], True),
        ([1e9 + 0.5, 1e9 + 1, 1e9 + 2, 1e9 + 3], [0.1, 0.7, 0.3, 0.9], True),
        ([0.1, 1, 2, 3], [1e16, 1, 1, 1], False),
        ([1e9, 1, 2, 3], [1e-20, 1, 1, 1], False),
        ([1e15, 1e15 + 1, 1e15 + 2, 1e15 + 4], [0.1, 0.7, 0.3, 0.9], False),
        ([1e200, 1, 2, 3], [1, 1, 1, 1], False),
    ],
)
def test_a_variance_that_floats_cannot_hold_is_null_rather_than_wrong(name, engine, y, w, resolved):
    frame = pl.DataFrame({"y": y, "p": np.add(y, [0, 0.5, 0, -1]), "w": w}, strict=False)
    wanted = float(EXACT[name](*(list(map(Fraction, column)) for column in frame))) if resolved else None
    for context in ("select", "agg"):
        value = evaluate(frame, getattr(pm, name)("y", "p", weight="w"), context, engine)
        assert value == (pytest.approx(wanted, rel=1e-6) if resolved else None)


def test_weights_that_balance_in_decimal_balance():
    errors = {"y": [1, 2, 10], "w": [0.1, 0.2, 0.3]}
    assert evaluate(errors, pm.median_absolute_error("y", 0, weight="w")) == 6
    tenths = {"y": [1] * 20, "w": [0.1] * 20}
    for engine in ENGINES:
        assert evaluate(tenths, pm.residual_standard_error("y", 0, weight="w"), engine=engine) is None


@pytest.mark.parametrize("engine", ENGINES)
def test_rows_that_left_a_rolling_window_leave_no_dust(engine):
    rng = np.random.default_rng(0)
    busy = np.arange(2000) % 100 < 30
    frame = pl.LazyFrame({"t": range(2000), "flag": busy, "size": busy * rng.lognormal(0, 3, 2000), "y": 1})
    windows = frame.rolling("t", period="20i").agg(
        pm.precision("y", "flag", weight=pl.col("size") + 0.1),
        pm.wape("size", "y"),
        pm.rmse("size", 0),
        busy=pl.col("flag").any(),
    )
    assert windows.collect(engine=engine).filter(busy=False).drop("t", "busy").unique().rows() == [(None, None, 0)]
