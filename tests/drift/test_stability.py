"""Stability: published values, dtypes, periods, wrong input and the shape of the plan."""

import json
import math
import re
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import plmetrics as pm

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data in ../shared/data is absent")

# Shares of (1/4, 3/4) against (1/2, 1/2).
QUARTER = math.log(3) / 4


def frame(values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


def index(current, old, **options):
    """The index, which a frame, a saved reference and the expression must agree on."""
    saved = pm.Reference.from_json(old.eval.reference("x", **options).to_json())
    value = current.eval.stability("x", reference=old, **options)["stability_index"].item()
    others = [
        current.eval.stability("x", reference=saved)["stability_index"].item(),
        current.select(pm.stability_index("x", saved)).item(),
    ]
    if current.height:
        others.append(current.eval.stability("x", reference=saved, by=pl.lit(1))["stability_index"].item())
    assert others == [None if value is None else pytest.approx(value, abs=1e-12)] * len(others)
    return value


@pytest.mark.slow
@needs_data
def test_reported_cases():
    document = json.loads((DATA / "cases.json").read_text())
    cases = [c for c in document if c["metric"] == "stability_index"]
    assert cases
    for case in cases:
        sides = (case["columns"][name] for name in ("current", "reference"))
        current, old = (frame(s["values"] * s.get("repeat", 1), getattr(pl, s["dtype"])) for s in sides)
        options = dict(case["options"])
        assert options.pop("epsilon", 1e-4) == 1e-4
        expected = None if case["expected"] is None else pytest.approx(case["expected"], rel=case["rtol"])
        assert index(current, old, **options) == expected, case["id"]


@needs_data
def test_published_score_bands():
    bands = pl.read_csv(DATA / "psi_optbinning_heloc.csv").with_row_index("x")
    old, new = (bands.select("x", w=count) for count in ("reference_count", "current_count"))
    options = {"reference": old, "weight": "w", "edges": range(9)}
    assert new.eval.stability("x", **options)["stability_index"].item() == pytest.approx(0.004776, abs=5e-7)
    parts = new.eval.stability_bins("x", **options)["contribution"].to_list()
    assert parts == pytest.approx(bands["published_contribution"].to_list(), abs=5e-7)


NUMBERS = [pl.Int8, pl.UInt64, pl.Int128, pl.Float16, pl.Float32, pl.Float64, pl.Decimal(10, 2), pl.Decimal(38, 20)]
TEXT = [pl.String, pl.Categorical, pl.Enum(["b", "unused", "a"])]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_numbers_meet_by_value(dtype):
    current, old = frame([1, 3, 4, 9]), frame([1, 2, 3, 4])
    assert index(current.cast(dtype), old, bins=2) == pytest.approx(QUARTER)
    assert index(current, old.cast(dtype), bins=2) == pytest.approx(QUARTER)


@pytest.mark.parametrize("old", TEXT, ids=str)
@pytest.mark.parametrize("new", TEXT, ids=str)
def test_text_meets_by_value(old, new):
    assert index(frame(list("abbb"), new), frame(list("ab"), old)) == pytest.approx(QUARTER)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "label"),
    [
        (lambda k: date(2026, 1, k), "(-inf, 2026-01-02]"),
        (lambda k: datetime(2026, 1, 1, k), "(-inf, 2026-01-01 02:00:00]"),
        (lambda k: datetime(2026, 1, 1, k, tzinfo=UTC), "(-inf, 2026-01-01 02:00:00 UTC]"),
        (lambda k: timedelta(hours=k), "(-inf, 2h]"),
        (lambda k: time(k), "(-inf, 02:00:00]"),
    ],
)
def test_times_are_binned_like_numbers(make, label):
    current, old = frame([make(k) for k in (2, 3, 4, 9)]), frame([make(k) for k in (1, 2, 3, 4)])
    assert index(current, old, bins=2) == pytest.approx(QUARTER)
    assert index(current, old, edges=[make(2)]) == pytest.approx(QUARTER)
    assert current.eval.stability_bins("x", reference=old, edges=[make(2)])["bin"][0] == label


@pytest.mark.parametrize("dtype", [pl.Datetime("ms"), pl.Datetime("ns")])
def test_dates_meet_datetimes_of_any_unit(dtype):
    days = frame([date(2026, 1, 1)] * 3 + [date(2026, 1, 2)])
    assert index(days.cast(dtype), days) == 0


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"edges": [0.1, 0.3]}, {"special": [0.1]}])
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Decimal(10, 2), pl.Decimal(38, 25)], ids=str)
def test_a_change_of_precision_is_not_drift(dtype, options):
    text = frame(["0.1"] * 8 + ["0.3"] * 8 + ["0.7"] * 8)
    wide, other = text.cast(pl.Float64), text.cast(dtype)
    assert index(other, wide, **options) == index(wide, other, **options) == 0


def test_edges_that_round_to_one_float32():
    edges = [1.0, 1 + 1e-12, 1 + 2e-12]
    assert index(frame([1, 2, 2, 2], pl.Float32), frame([1.0, 2.0]), edges=edges) == pytest.approx(QUARTER)


@pytest.mark.parametrize("pair", [(1.0, math.nextafter(1, 2)), (-1.7e308, 1.7e308), (False, True)])
def test_two_values_stay_apart(pair):
    low, high = pair
    assert index(frame([low, high, high, high]), frame([low, high] * 10)) == pytest.approx(QUARTER)


@pytest.mark.slow
def test_columns_with_only_nulls():
    whole_move = 2 * (1 - 1e-4) * math.log(1e4)
    for values, dtype in (([1.0, 2.0], pl.Float64), (["a"], pl.String), ([True], pl.Boolean)):
        for nulls in (frame([None]), frame([None], dtype)):
            assert index(frame(values), nulls) == pytest.approx(whole_move)
            assert index(nulls, frame(values[:1])) == pytest.approx(whole_move)
            assert index(nulls, frame([None])) == 0


def test_ids_are_not_drift():
    assert index(frame([f"new{i}" for i in range(5000)]), frame([f"old{i}" for i in range(5000)]), max_levels=5) < 0.01


def test_bins_are_labelled_and_ordered():
    old = pl.DataFrame({"x": [-9, 0, 0, 0, 0, 4, 8, None], "c": list("bbbaaacc")})
    new = pl.DataFrame({"x": [0, 9], "c": ["ab", None]})
    table = new.eval.stability_bins(["x", "c"], reference=old, bins=5, special=[-9])
    assert table.select("bin", "kind", "n", "n_reference").rows() == [
        ("(-inf, 0)", "range", 0, 0),
        ("0", "point", 1, 4),
        ("(0, 4]", "range", 0, 1),
        ("(4, inf)", "range", 1, 1),
        ("-9", "special", 0, 1),
        ("missing", "missing", 0, 1),
        ("a", "level", 0, 3),
        ("ab", "level", 1, 0),
        ("b", "level", 0, 3),
        ("c", "level", 0, 2),
        ("missing", "missing", 1, 0),
    ]


def test_epsilon_replaces_only_zero_shares():
    expected = 0.5 * math.log(2) + (0.01 - 0.5) * math.log(0.01 / 0.5)
    saved = frame(["a", "b"]).eval.reference("x")
    assert frame(["a"]).select(pm.stability_index("x", saved, epsilon=0.01)).item() == pytest.approx(expected)
    table = frame(["a"]).eval.stability("x", reference=saved, epsilon=0.01)
    assert table["stability_index"].item() == pytest.approx(expected)


def test_bands():
    values = frame([0.0, 0.0999, 0.1, 0.25, 0.2501, None])
    bands = values.select(pm.stability_band("x"))["stability_band"].to_list()
    assert bands == ["ok", "ok", "monitor", "monitor", "act", None]
    for bad, cause in ((-0.1, "negative"), (math.nan, "NaN")):
        with pytest.raises(pl.exceptions.PolarsError, match=cause):
            frame([bad]).select(pm.stability_band("x"))


@pytest.mark.parametrize(
    ("zone", "start", "every", "step"),
    [
        ("Europe/Berlin", datetime(2026, 3, 27), "1d", "1h"),
        ("Europe/Berlin", datetime(2026, 10, 24, 22), "1h", "10m"),
        ("America/Sao_Paulo", datetime(2018, 11, 2), "1d", "1h"),
        ("America/New_York", datetime(2026, 2, 23), "7d", "1d"),
        (None, datetime(2024, 1, 1), "1mo", "1d"),
    ],
)
def test_previous_is_the_slice_just_before(zone, start, every, step):
    stamps = pl.datetime_range(start, start + timedelta(days=200), step, time_zone=zone, eager=True).head(160)
    log = pl.DataFrame({"ts": stamps, "x": 1}).reverse()
    table = log.eval.stability("x", reference="previous", time="ts", every=every)
    assert table.height > 4
    assert table["n_reference"].to_list() == [0, *table["n"][:-1]]


@pytest.mark.parametrize(
    ("times", "every"), [([date(2026, m, 9) for m in (1, 2, 4, 5)], "1mo"), ([0, 11, 30, 49], "10i")]
)
def test_previous_is_null_after_a_gap(times, every):
    table = pl.DataFrame({"t": times, "x": 1}).eval.stability("x", reference="previous", time="t", every=every)
    assert table["stability_index"].to_list() == [None, 0, None, 0]


def test_a_reference_frame_with_some_of_the_keys():
    old = pl.DataFrame({"g": ["a", None, None, "gone"], "x": 1})
    new = pl.DataFrame({"h": [1, 2, 1, 1], "g": pl.Series(["a", "a", "b", None], dtype=pl.Enum(["a", "b"])), "x": 1})
    for reference in (old, old.eval.reference("x", by="g")):
        table = new.eval.stability("x", reference=reference, by=["h", "g"])
        assert table.select("h", "g", "n_reference").rows() == [(1, None, 2), (1, "a", 1), (1, "b", 0), (2, "a", 1)]


def test_computed_keys_and_columns_are_computed_in_the_reference_too():
    old = pl.DataFrame({"age": [20, 20, 50], "x": [1, 2, 3]})
    table = old.eval.stability((pl.col("x") * 2).alias("twice"), reference=old, by=(pl.col("age") > 30).alias("older"))
    assert table.select("older", "column", "n_reference", "stability_index").rows() == [
        (False, "twice", 2, 0),
        (True, "twice", 1, 0),
    ]


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float32, pl.Decimal(5, 1)], ids=str)
def test_a_key_that_the_frame_cannot_hold_matches_nothing(dtype):
    old = pl.DataFrame({"g": [1.0, 1.0, 2.000000001, 1e300], "x": 1})
    new = pl.DataFrame({"g": pl.Series([None, 1, 2]).cast(dtype), "x": 1})
    assert new.eval.stability("x", reference=old, by="g")["n_reference"].to_list() == [0, 2, 0]


@pytest.mark.slow
@pytest.mark.parametrize("saved", [False, True])
def test_many_columns_keep_their_order(saved):
    random = np.random.default_rng(0)
    log = pl.DataFrame({"g": [1, 0] * 20, **{f"x{i}": random.random(40) for i in range(35, 0, -1)}})
    reference = log.head(20).eval.reference(pl.exclude("g"), by="g") if saved else log.head(20)
    table = log.lazy().eval.stability(pl.exclude("g"), reference=reference, by="g").collect()
    singles = pl.concat(log.eval.stability(name, reference=reference, by="g") for name in log.columns[1:])
    assert_frame_equal(table, singles.sort("g", maintain_order=True))


@pytest.mark.parametrize("key", ["kind", "level", "weight", "cell", "variable", "value", "following"])
def test_users_names_do_not_collide(key):
    log = pl.DataFrame({key: [1, 1, 2, 2, 2, 2], "^a$": list("ababbb"), "n": 1})
    table = log.eval.stability(["^a$", "n"], reference="previous", time=key, weight="n")
    assert table["stability_index"].to_list() == [None, None, pytest.approx(QUARTER), 0]


LOG = pl.DataFrame({"g": ["a", "b"], "x": [1.0, 2.0], "c": ["p", "q"], "w": [1.0, -1.0], "l": [[1], [2]]})
SAVED = LOG.eval.reference("x")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("xx", {}, "Did you mean 'x'"),
        ([], {}, "columns is empty"),
        (["x", "x"], {}, "'x' twice"),
        ("l", {}, "has no bins"),
        ("x", {"bins": 1}, "bins must be from 2"),
        ("x", {"epsilon": 0}, "above 0"),
        ("x", {"edges": [2, 1]}, "must ascend"),
        ("x", {"edges": {"y": [1]}}, "not among the columns"),
        ("c", {"edges": [1]}, "fits no column"),
        ("c", {"edges": ["a"]}, "not for text"),
        ("x", {"special": [math.inf]}, "must be finite"),
        ("x", {"reference": "last"}, "not 'first' or 'previous'"),
        ("x", {"reference": "first"}, "needs time="),
        ("x", {"reference": pl.col("x")}, "must be Boolean"),
        ("x", {"reference": [1, 2]}, "must be a pm.Reference"),
        ("x", {"reference": LOG.drop("x")}, "in the reference frame: the column 'x'"),
        ("x", {"reference": LOG.drop("w"), "weight": "w"}, "no weight column 'w'"),
        ("x", {"reference": LOG.with_columns(x="c")}, "its reference holds text"),
        ("x", {"reference": LOG.with_columns(g="x"), "by": "g"}, "no segment can match"),
        ("x", {"reference": SAVED, "bins": 10}, "bins are frozen"),
        ("c", {"reference": SAVED}, "reference has no column 'c'"),
        ("x", {"reference": LOG.eval.reference("x", by="g")}, "Add 'g' to by="),
        ("x", {"by": pl.col("g").alias("band")}, "two output columns"),
    ],
)
def test_wrong_calls_are_refused_before_any_work(columns, options, message):
    with pytest.raises((ValueError, TypeError), match=f"^stability.*{message}|^stability, {message}"):
        LOG.lazy().eval.stability(columns, **{"reference": LOG, **options})


def test_the_expression_refuses_a_reference_that_it_cannot_use():
    for reference, message in ((LOG, "must be a pm.Reference"), (LOG.eval.reference("x", by="g"), "has segments")):
        with pytest.raises((ValueError, TypeError), match=message):
            pm.stability_index("x", reference)
    with pytest.raises(ValueError, match="no column 'w'"):
        pm.stability_index("w", SAVED)
    assert LOG.select(pm.stability_index(pl.col("w").alias("x"), SAVED)).item() > 0


@pytest.mark.parametrize("reference", [SAVED, LOG.head(1), pl.col("x") < 2], ids=["saved", "frame", "predicate"])
def test_negative_weights_raise(reference):
    with pytest.raises(ValueError, match="weight column 'w' has a negative value"):
        LOG.eval.stability("x", reference=reference, weight="w")
    with pytest.raises((ValueError, pl.exceptions.PolarsError), match="weight column 'w' has a negative value"):
        LOG.lazy().eval.stability("x", reference=reference, weight="w").select("column").collect()
    with pytest.raises(ValueError, match="weight column 'w' has a negative value"):
        LOG.head(1).eval.stability("x", reference=LOG, weight="w")


@pytest.mark.parametrize("kind", ["saved", "frame", "predicate", "first", "previous"])
def test_reading_is_lazy_and_pushed_down(kind):
    log = pl.DataFrame({"g": [1, 1, 2], "t": [1, 2, 2], "x": 1.0, "keep": [True, True, False], "unused": 0})
    reads = []

    def read(columns, predicate, *_):
        reads.append((columns, predicate))
        yield log.filter(predicate).select(columns)

    scan = register_io_source(read, schema=log.schema).filter("keep")
    reference = {"saved": log.eval.reference("x", by="g"), "frame": scan, "predicate": pl.col("t") == 1}.get(kind, kind)
    plan = scan.eval.stability("x", reference=reference, by="g", time="t")
    schema = plan.collect_schema()
    assert not reads
    table = plan.collect()
    assert (table.schema, table["n"].sum()) == (schema, 2)
    assert all("unused" not in columns and "keep" in predicate.meta.root_names() for columns, predicate in reads)
    assert kind != "saved" or len(reads) == 1


def nodes_over_rows(plan):
    """The physical plan's nodes from the Parquet scan up to the first aggregation."""
    graph = plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    labels = dict(re.findall(r'^(\d+) \[label="(.*)', graph, re.MULTILINE))
    edges = re.findall(r"^(\d+) -> (\d+)", graph, re.MULTILINE)
    pending, seen = [node for node, label in labels.items() if "parquet" in label], []
    assert len(pending) == 1
    while pending:
        seen.append(labels[node := pending.pop()])
        if not seen[-1].startswith(("group-by", "reduce")):
            pending += [to for source, to in edges if source == node]
    return seen


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("own", [None, "g"])
def test_a_saved_reference_streams(tmp_path, own, weight):
    LOG.write_parquet(path := tmp_path / "log.parquet")
    scan = pl.scan_parquet(path).filter(pl.col("w") > 0)
    reference = LOG.eval.reference(["x", "c"], by=own, special=[-9])
    plans = [scan.eval.stability(columns, reference=reference, by="g", weight=weight) for columns in ("x", ["x", "c"])]
    plans.append(scan.group_by("g").agg(pm.stability_index("x", SAVED, weight=weight)))
    plans.append(scan.select(pm.stability_index("x", SAVED, weight=weight)))
    plans.append(scan.eval.stability("x", reference=SAVED, weight=weight))
    for plan in plans:
        text = plan.explain()
        assert "SELECTION" in text
        assert "PROJECT */5" not in text
        nodes = nodes_over_rows(plan)
        assert any(node.startswith(("group-by", "reduce")) for node in nodes)
        assert not [node for node in nodes if "in-memory" in node or "columnar" in node]


def test_the_expression_in_time_windows():
    log = pl.DataFrame({"t": range(8), "x": [1, 3, 4, 9] * 2, "c": list("abbb") * 2})
    saved = pl.DataFrame({"x": [1, 2, 3, 4], "c": list("aabb")}).eval.reference(["x", "c"], bins=2)
    values = {name: pm.stability_index(name, saved) for name in ("x", "c")}
    for windows in (log.group_by_dynamic("t", every="4i"), log.rolling("t", period="4i")):
        assert windows.agg(**values).row(-1)[1:] == pytest.approx((QUARTER, QUARTER))
