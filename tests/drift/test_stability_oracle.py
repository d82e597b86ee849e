"""Every kind of reference and every route, against a plain implementation of the rules."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plmetrics as pm

SCHEMA = {"g": pl.String, "t": pl.Int64, "x": pl.Float64, "c": pl.String, "w": pl.Float64}


def missing(value):
    return value is None or value != value


def quantiles(values, bins):
    edges = []
    for k in range(1, bins if values else 0):
        place = Fraction(k * (len(values) - 1), bins)
        low, high = values[math.floor(place)], values[math.ceil(place)]
        edges.append(float(low + (high - low) * (place % 1)))
    return edges, {edge for edge in edges if edges.count(edge) > 1 or edge == values[-1]}


def split_again(values, edges, points, bins):
    seen = set()
    while points - seen:
        seen, filled = set(points), {}
        for v in values:
            filled.setdefault((v in points, sum(edge < v for edge in edges)), []).append(v)
        mixed = [rows for rows in filled.values() if len(set(rows)) > 1 and len(filled) < bins / 2]
        for rows in mixed:
            share = math.ceil(Fraction((bins - len(filled) + len(mixed)) * len(rows), sum(map(len, mixed))))
            most = max(len(rows) // 10, len(rows) - len(set(rows)) + 1, 2 if len(mixed) == 1 else 1)
            more, found = quantiles(rows, min(max(share, 2), most))
            edges, points = edges | set(more), points | found
    return edges, points


def number_bins(reference, bins, edges, special):
    values = [Fraction(v) for v, _ in reference if not missing(v) and math.isfinite(v) and v not in special]
    values, points = sorted(values), set()
    if edges is None:
        edges, points = quantiles(values, bins)
        edges, points = split_again(values, set(edges), points, bins)
    edges = np.unique(list(edges))
    return lambda v: ("own", v) if v in special or v in points else int(np.sum(edges < v))


def level_bins(current, reference, max_levels, special):
    weights, rows = Counter(), Counter()
    for value, weight in reference:
        if value is not None and value not in special:
            weights[value] += weight
            rows[value] += 1
    if len(weights) <= max_levels:
        return [lambda v: ("own", v)] * 2
    kept = sorted(weights, key=lambda level: (-weights[level], level))[:max_levels]
    single = {level for level in rows if rows[level] == weights[level] == 1}
    kept = {*(set(kept) - single if 2 * len(single) > rows.total() else kept), *special, None}
    finds = [
        lambda v, least=least: ("own", v) if v in kept else "other" if rows[v] >= least else "new" for least in (1, 2)
    ]
    angles, variance = [], 0
    for side, find, factor in zip((current, reference), finds, (1, 3), strict=True):
        total = sum(w for _, w in side)
        angles.append(2 * math.asin(math.sqrt(sum(w for v, w in side if find(v) == "new") / total)))
        variance += factor * sum(w * w for _, w in side) / total**2
    if any(finds[1](level) == "other" for level in rows) and angles[0] - angles[1] > 4 * math.sqrt(variance):
        return finds
    return [lambda v: ("own", v) if v in kept else "other"] * 2


def plain_index(current, reference, column, options):
    if not current or not reference:
        return None
    special = options["special"] or []
    if column == "x":
        finds = [number_bins(reference, options["bins"], options["edges"], special)] * 2
    else:
        finds = level_bins(current, reference, options["max_levels"], special)
    shares = []
    for side, find in zip((current, reference), finds, strict=True):
        weights = Counter()
        for value, weight in side:
            weights["missing" if missing(value) else find(value)] += weight
        shares.append({key: weight / weights.total() for key, weight in weights.items()})
    a, b = (np.array([side.get(key, 1e-4) for key in {**shares[0], **shares[1]}]) for side in shares)
    return float(np.sum((a - b) * np.log(a / b)))


def pairs(rows, column, weight):
    return [(row[column], row["w"] if weight else 1) for row in rows if not weight or row["w"]]


def reference_rows(kind, key, rows, other, weight):
    own = [row for row in rows if "g" not in key or row["g"] == key["g"]]
    if kind in ("saved", "frame"):
        return [row for row in other if "g" not in key or row["g"] == key["g"]]
    if kind in ("saved whole", "frame without key"):
        return other
    if kind == "predicate":
        return [row for row in own if row["t"] is not None and row["t"] < 2]
    if kind == "first":
        chosen = min((r["t"] for r in own if r["t"] is not None and (not weight or r["w"])), default=None)
    else:
        earlier = [r["t"] for r in rows if None not in (r["t"], key["t"]) and r["t"] < key["t"]]
        chosen = max(earlier, default=None)
    return [row for row in own if chosen is not None and row["t"] == chosen]


@st.composite
def logs(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    size = draw(st.sampled_from([40, 150, 8, 1, 0]))
    numbers = [None, math.nan, math.inf, -math.inf, -0.0, 0.0, -9.0, *[1.0] * draw(st.integers(0, 30))]
    numbers += (random.integers(-40, 40, draw(st.integers(0, 30))) / 4).tolist()
    pools = {
        "g": ["a", "b", None, "c"][: draw(st.integers(1, 4))],
        "t": [0, 1, 2, 5, None],
        "x": numbers,
        "c": [None, "other", "missing", "", "p", "q", "r"][: draw(st.integers(1, 7))],
        "w": [1.0, 2.0, 0.25, 0.0, None],
    }
    return [{name: pool[random.integers(len(pool))] for name, pool in pools.items()} for _ in range(size)]


OPTIONS = st.fixed_dictionaries(
    {
        "bins": st.sampled_from([10, 2, 3, 7, 60]),
        "edges": st.sampled_from([None, None, None, [-1, 0, 1.0]]),
        "special": st.sampled_from([None, [-9, 0.0, "p"]]),
        "max_levels": st.sampled_from([50, 1, 3]),
    }
)
KINDS = ["saved", "saved whole", "frame", "frame without key", "predicate", "first", "previous"]


def close(expected):
    return None if expected is None else pytest.approx(expected, rel=1e-10, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@given(logs(), logs(), OPTIONS, st.sampled_from(["g", None]), st.booleans(), st.sampled_from([None, "w"]))
def test_tables_follow_the_rules(kind, rows, other, options, by, sliced, weight):
    frame, old = pl.DataFrame(rows, schema=SCHEMA), pl.DataFrame(other, schema=SCHEMA)
    time = "t" if sliced or kind in ("first", "previous") else None
    passed = options
    if kind.startswith("saved"):
        made = old.eval.reference(["x", "c"], by=by if kind == "saved" else None, weight=weight, **options)
        reference, passed = pm.Reference.from_json(made.to_json()), {}
        assert reference == made
    else:
        choices = {"frame": old, "frame without key": old.drop("g").lazy(), "predicate": pl.col("t") < 2}
        reference = choices.get(kind, kind)
    call = {"reference": reference, "by": by, "time": time, "weight": weight, **passed}
    table = frame.eval.stability(["x", "c"], **call)
    bins = frame.lazy().eval.stability_bins(["x", "c"], **call).collect(engine="in-memory")

    keys = [key for key in (by, time) if key]
    groups = frame.select(keys).unique().sort(keys).to_dicts() if keys else [{}]
    assert table.select(*keys, "column").to_dicts() == [{**key, "column": c} for key in groups for c in "xc"]
    for found in table.to_dicts():
        key, column = {name: found[name] for name in keys}, found["column"]
        current = pairs([row for row in rows if key.items() <= row.items()], column, weight)
        base = pairs(reference_rows(kind, key, rows, other, weight), column, weight)
        expected = plain_index(current, base, column, options)
        assert (found["n"], found["n_reference"]) == (len(current), len(base))
        assert found["stability_index"] == close(expected)
        own = [row for row in bins.to_dicts() if {**key, "column": column}.items() <= row.items()]
        assert sum(row["n"] for row in own) == len(current)
        parts = [row["contribution"] for row in own]
        assert set(parts) == {None} if expected is None else sum(parts) == close(expected)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@given(logs(), logs(), OPTIONS, st.sampled_from([None, "w"]))
def test_expression_follows_the_rules(engine, rows, other, options, weight):
    frame = pl.LazyFrame(rows, schema=SCHEMA)
    reference = pl.DataFrame(other, schema=SCHEMA).eval.reference(["x", "c"], weight=weight, **options)
    values = {c: pm.stability_index(c, reference, weight=weight, where=pl.col("t") > 0) for c in "xc"}
    kept = [row for row in rows if row["t"]]
    plans = [frame.select(**values), frame.group_by("g").agg(**values)]
    plans.append(frame.select("g", **{c: value.over("g") for c, value in values.items()}).unique("g"))
    for found in (row for plan in plans for row in plan.collect(engine=engine).to_dicts()):
        own = [row for row in kept if "g" not in found or row["g"] == found["g"]]
        for c in "xc":
            assert found[c] == close(plain_index(pairs(own, c, weight), pairs(other, c, weight), c, options))


@given(logs(), logs(), OPTIONS)
@pytest.mark.slow
def test_counting_by_comparison_follows_the_rules(rows, other, options):
    options = {**options, "special": options["special"] and [-9, 0.0]}
    old = pl.DataFrame(other, schema=SCHEMA)
    table = pl.DataFrame(rows, schema=SCHEMA).eval.stability(["x", pl.col("x").alias("y")], reference=old, **options)
    expected = plain_index(pairs(rows, "x", None), pairs(other, "x", None), "x", options)
    assert table["stability_index"].to_list() == [close(expected)] * 2


def test_edges_are_numpys_quantiles_and_the_data_is_left_alone():
    values = np.random.default_rng(0).normal(size=300_001)
    frame = pl.DataFrame({"x": values.copy()})
    bins = frame.eval.stability_bins("x", reference=frame, bins=7)
    assert bins["upper"][:-1].to_numpy() == pytest.approx(np.quantile(values, np.arange(1, 7) / 7), rel=1e-12)
    assert np.array_equal(frame["x"].to_numpy(), values)
