"""The routes for long inputs against the plain definitions, with the size limits cut to a few rows."""

import math
import sys
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from core.test_plans import RANKED, needed
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import EXACT
from support import assert_same, close
from tables.test_gains import by_hand
from test_kernels import POOLS, draw, whole_range

import plmetrics as pm
from plmetrics.core.callback import as_array
from plmetrics.kernels import ordering, threads
from plmetrics.kernels.groups import Groups
from plmetrics.kernels.running import running_totals

LIMITS = {"PARALLEL_ROWS": 8, "BATCH_ROWS": 16, "LONE_ROWS": 12}
FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SCORES = {
    **{name: POOLS[name] for name in ("ties", "constant", "zeros and small", "negative")},
    **{name: POOLS[name] for name in ("one ulp apart, among far values", "all of Float64", "all of Float32", "UInt64")},
    "distinct": pl.Series(np.random.default_rng(0).normal(size=100_000)),
    "some ties": pl.Series(np.arange(50) / 50),
    "63 bits": pl.Series([0, 1, 2**62, 2**63 - 2, 2**63 - 1]),
}
# A group of size 0 has only a null score.
SHAPES = {"one long group": [70], "batches": [0, 3, 1, 0, 7, 11, 2, 5, 0, 30, 0, 12, 4, 6, 0]}


@pytest.fixture(autouse=True)
def _tiny_limits(monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "4")
    for module in [module for name, module in sys.modules.items() if name.startswith("plmetrics.")]:
        for limit in LIMITS.keys() & vars(module).keys():
            monkeypatch.setattr(module, limit, LIMITS[limit])


def test_the_limits_take_effect():
    keys = np.arange(20, dtype=np.uint64)
    assert ordering.in_order(keys, Groups.one(20), lambda part, *_: part.rows) == [8, 8, 4]
    assert [part.rows for _, part in Groups.of_lengths(np.array([8, 8, 2, 12, 1])).batches()] == [16, 2, 12, 1]
    assert threads.thread_count() == 4


@pytest.mark.parametrize("top", [2**20, 2**53, 0x7FF0 << 48, (0x7FF0 << 48) + 9, 2**63 + 9, 2**64])
@pytest.mark.parametrize("size", [0, 9, 5000])
def test_keys_keep_every_bit_where_floats_would_be_subnormal_nan_or_negative(top, size):
    rng = np.random.default_rng(size)
    keys = rng.integers(0, top, size, dtype=np.uint64)
    keys[::2] = top - 1 - rng.integers(0, 12, len(keys[::2]), dtype=np.uint64)
    expected = sorted(keys.tolist())
    ordering.sort(keys)
    assert keys.tolist() == expected


def awkward(dtype, rng):
    """The edges of the type, and random bit patterns beside their neighbours."""
    if dtype == "bool":
        return np.array([False, True])
    bits = np.frombuffer(rng.bytes(6 * np.dtype(dtype).itemsize), f"u{np.dtype(dtype).itemsize}")
    near = np.concatenate([bits, bits + 1]).view(dtype)
    if dtype in FLOATS:
        return np.concatenate([whole_range(np.dtype(dtype).type).to_numpy(), near[~np.isnan(near)]])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [low, low + 1, max(low, -1), 0, 1, high // 2, high // 2 + 1, high - 1, high]
    return np.concatenate([np.array(edges, dtype=dtype), near])


def dense_ranks(values, descending=False):
    levels = sorted(set(values), reverse=descending)
    return [levels.index(value) for value in values]


@pytest.mark.slow
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "bool"])
def test_keys_sort_and_tie_as_the_values_do_and_give_them_back(dtype, descending):
    rng = np.random.default_rng(0)
    for _ in range(10):
        pool = awkward(dtype, rng)
        for signs in (pool, pool[pool > 0], pool[pool >= 0], pool[pool <= 0], pool[pool < 0], pool[pool == 0]):
            few = rng.permutation(signs)[: rng.choice([1, 2, 3, 30])]
            values = rng.choice(few, rng.choice([3, 7, 20]) if len(few) else 0)
            ordinal = ordering.Ordinal(values, descending=descending)
            keys = ordinal.keys()
            assert dense_ranks(keys.tolist()) == dense_ranks(values.tolist(), descending), values
            assert max(keys.tolist(), default=0).bit_length() <= ordinal.bits <= 63, values
            assert ordinal.values(keys).dtype == values.dtype
            assert ordinal.values(keys).tolist() == values.tolist()
            flags = rng.random((min(64 - ordinal.bits, 2), len(values))) < 0.5
            wanted = keys.tolist()
            for flag in flags.tolist():
                wanted = [2 * key + bit for key, bit in zip(wanted, flag, strict=True)]
            assert ordinal.keys(*flags).tolist() == wanted


# Keys far apart push the low bits out of the packed key, so that near ones collide.
KEYS = st.builds(
    int.__add__, st.sampled_from([0, 2**40, 2**62, 2**63, 2**64 - 300]), st.sampled_from([0, 1, 2, 5, 299])
)
GROUP = st.integers(0, 45).flatmap(lambda size: st.lists(KEYS, min_size=size, max_size=size))


@settings(max_examples=60)
@given(st.lists(GROUP, min_size=1, max_size=1) | st.lists(GROUP | st.just([]), max_size=4))
@pytest.mark.slow
def test_in_order_is_a_stable_sort_that_marks_ties_and_never_parts_them(lists):
    groups = Groups.of_lengths(np.array([len(keys) for keys in lists], dtype=int))
    pairs = [(group, key) for group, keys in enumerate(lists) for key in keys]
    keys = np.array([key for _, key in pairs], dtype=np.uint64)
    rows = sorted(range(len(pairs)), key=pairs.__getitem__)
    parts = ordering.in_order(keys, groups, lambda part, rows, fresh: (part.rows, rows.tolist(), fresh.tolist()))
    assert all(size == len(rows) for size, rows, _ in parts)
    assert [row for part in parts for row in part[1]] == rows == ordering.order(keys, groups).tolist()
    fresh = [i == 0 or pairs[row] != pairs[rows[i - 1]] for i, row in enumerate(rows)]
    assert [mark for part in parts for mark in part[2]] == fresh
    assert keys.tolist() == [key for _, key in pairs]


@pytest.mark.parametrize("cores", ["1", "2", "3", "8"])
def test_sort_on_any_number_of_cores(monkeypatch, cores):
    monkeypatch.setenv("POLARS_MAX_THREADS", cores)
    for rows in (0, 1, 15, 16, 17, 65, 3001):
        keys = np.random.default_rng(rows).integers(0, 500, rows, dtype=np.uint64)
        wanted = sorted(keys.tolist())
        ordering.sort(keys)
        assert keys.tolist() == wanted


def log(pool, shape, weight, lower):
    """Shuffled rows, and each group's (label, score, exact weight). A stretch of scores may be of one class."""
    seed = [list(SCORES).index(pool), len(SHAPES[shape]), bool(weight), lower]
    rng = np.random.default_rng(seed)
    frame = draw(SCORES[pool], SHAPES[shape], seed)
    place = (frame["s"].rank("dense").fill_null(0).to_numpy() + rng.integers(12)) // rng.choice([1, 12])
    rate = rng.permutation([0, 1, 0.2, 0.5, 0.8])[place % 5]
    frame = frame.with_columns(y=(rng.random(frame.height) < rate).astype(int))
    groups = {g: [] for g in frame["g"]}
    for g, y, s, w in frame.drop_nulls().select("g", "y", "s", "w").rows():
        groups[g].append((y, s, Fraction(w if weight else 1)))
    return frame.sample(fraction=1, shuffle=True, seed=0), groups


def every_log(test):
    for name, values in {"pool": SCORES, "shape": SHAPES, "weight": [None, "w"]}.items():
        test = pytest.mark.parametrize(name, values)(test)
    return test


def assert_rows(table, wanted):
    assert table.height == len(wanted)
    for got, row in zip(table.select(*wanted[0]).rows(named=True), wanted, strict=True):
        assert_same(got, row)
        # Scores are copied, not computed, so one ulp matters.
        for name in row.keys() & {"threshold", "min_score", "max_score"}:
            assert repr(got[name]) == repr(None if row[name] is None else float(row[name]) + 0.0)


@pytest.mark.slow
@every_log
def test_rank_metrics(pool, shape, weight):
    def exact(name, rows, sign):
        columns = zip(*((y, sign * s, w) for y, s, w in rows), strict=True)
        return EXACT[name](*columns, **needed(name)) if rows else None

    for lower in (False, True):
        frame, groups = log(pool, shape, weight, lower)
        metrics = [pm.metric(name, **needed(name)) for name in RANKED]
        table = frame.eval.binary("y", "s", metrics=metrics, by="g", weight=weight, lower_is_positive=lower)
        wanted = [[exact(name, rows, -1 if lower else 1) for name in RANKED] for rows in groups.values()]
        names = [metric.column for metric in metrics]
        assert_rows(table, [dict(zip(names, values, strict=True)) for values in wanted])


def counts_at(rows, threshold, lower):
    cells = dict.fromkeys(["tp", "fp", "fn", "tn"], 0)
    for y, s, w in rows:
        flagged = threshold is not None and (s <= threshold if lower else s >= threshold)
        cells[[["tn", "fn"], ["fp", "tp"]][flagged][y]] += w
    return cells


def share(part, rest):
    return part / (part + rest) if part + rest else None


@pytest.mark.slow
@every_log
def test_tables_of_thresholds(pool, shape, weight):
    # The direction alternates, so each shape and weight meets both over the pools.
    lower = (list(SCORES).index(pool) + list(SHAPES).index(shape) + bool(weight)) % 2 == 1
    frame, groups = log(pool, shape, weight, lower)
    options = {"by": "g", "weight": weight, "lower_is_positive": lower}
    cutoffs, roc, pr = [], [], []
    for g, rows in groups.items():
        for score in [None, *sorted({s for _, s, _ in rows}, reverse=not lower)]:
            c = counts_at(rows, score, lower)
            key = {"g": g, "threshold": (-math.inf if lower else math.inf) if score is None else score}
            cutoffs += [] if score is None else [key | c]
            roc.append(key | {"fpr": share(c["fp"], c["tn"]), "tpr": share(c["tp"], c["fn"])})
            pr.append(key | {"recall": roc[-1]["tpr"], "precision": 1 if score is None else share(c["tp"], c["fp"])})
    table = frame.eval.cutoffs("y", "s", **options)
    assert_rows(table, cutoffs)
    # These sums are exact in floats, and the lightest would pass for 0 under a tolerance.
    assert table.select("tp", "fp", "fn", "tn").rows() == [tuple(row.values())[2:] for row in cutoffs]
    assert_rows(frame.eval.roc_curve("y", "s", **options), roc)
    assert_rows(frame.eval.pr_curve("y", "s", **options), pr)
    gains = [{"g": g, **row} for g, rows in groups.items() for row in by_hand(rows, 3, lower)]
    assert_rows(frame.eval.gains("y", "s", bins=3, **options), gains)


@pytest.mark.parametrize("start", [False, True])
@pytest.mark.parametrize("kinds", ["b", "bbb", "bf"])
@pytest.mark.parametrize("lengths", [[], [0], [1], [7], [25], [0, 9, 0, 10, 1]], ids=str)
def test_running_totals_of_counts_and_signed_amounts(lengths, kinds, start):
    rng = np.random.default_rng(0)
    groups = Groups.of_lengths(np.array(lengths, dtype=int))
    sides = [(i, flagged) for i in range(len(kinds)) for flagged in (True, False)]
    for pool in ("ties", "distinct", "63 bits", "all of Float32"):
        score = rng.choice(SCORES[pool].to_numpy(), groups.rows)
        amounts = [rng.random(groups.rows) < 0.5 if k == "b" else rng.integers(-9, 9, groups.rows) / 4 for k in kinds]
        for descending in (False, True):
            sizes, wanted = [], []
            for group in range(len(groups)):
                mine = groups.ids() == group
                cuts = [None] * start + sorted(set(score[mine].tolist()), reverse=descending)
                sizes.append(len(cuts))
                for cut in cuts:
                    over = False if cut is None else score >= cut if descending else score <= cut
                    threshold = (math.inf if descending else -math.inf) if cut is None else float(cut)
                    wanted.append([threshold, *(amounts[i][mine & (over == side)].sum() for i, side in sides)])
            got, *columns = running_totals(groups, score, *amounts, sides=sides, descending=descending, start=start)
            assert got.tolist() == sizes
            assert np.column_stack(columns).tolist() == wanted
            assert [c.dtype.kind for c in columns[1:]] == ["i" if kinds[i] == "b" else "f" for i, _ in sides]


@pytest.mark.parametrize("lower", [False, True])
def test_light_pieces_are_not_lost_beside_a_heavy_one(lower):
    rows = [(i % 2, i, Fraction(1e30 if i in (20, 21) else 0.1)) for i in range(42)]
    frame = pl.DataFrame([(y, s, float(w)) for y, s, w in rows], schema=["y", "s", "w"], orient="row")
    table = frame.eval.cutoffs("y", "s", weight="w", lower_is_positive=lower)
    assert table.height == 42
    for row in table.select("threshold", "tp", "fp", "fn", "tn").rows(named=True):
        wanted = counts_at(rows, row.pop("threshold"), lower)
        assert close(row, wanted)


@pytest.mark.parametrize("chunk", [1, 7, 8, 100])
def test_booleans_are_unpacked_from_any_slice_of_any_chunks(chunk):
    flags = (np.random.default_rng(0).random(100) < 0.5).tolist()
    column = pl.concat([pl.Series(flags).slice(i, chunk) for i in range(0, 100, chunk)], rechunk=False)
    assert column.n_chunks() == math.ceil(100 / chunk)
    for offset in (0, 1, 7, 8, 9, 63, 65):
        for length in (0, 7, 8, 9, 33, 100):
            unpacked = as_array(column.slice(offset, length))
            assert unpacked.dtype == bool
            assert unpacked.tolist() == flags[offset : offset + length]
