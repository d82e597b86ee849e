"""Calibration, score distributions and residuals, against scikit-learn and exact arithmetic."""

import math
from collections import defaultdict
from datetime import date
from decimal import Decimal
from fractions import Fraction
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.calibration import calibration_curve
from support import ENGINES, public_data

import plmetrics as pm

TABLES = ["calibration", "score_distribution", "residuals"]
every_table = pytest.mark.parametrize("table", TABLES)
every_strategy = pytest.mark.parametrize("strategy", ["uniform", "quantile"])

ROWS = st.lists(
    st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 1), st.integers(0, 20), st.integers(0, 4)),
    min_size=1,
    max_size=40,
)


def log(n=600):
    rng = np.random.default_rng(0)
    s = rng.random(n).round(2)
    days = [date(2024, 1, 1 + day) for day in rng.integers(0, 14, n)]
    columns = {"g": rng.integers(0, 3, n), "y": rng.random(n) < s**2, "s": s, "w": rng.integers(0, 4, n), "day": days}
    return pl.DataFrame(columns)


def run(frame, table, score="s", **options):
    return getattr(frame.eval, table)("y", score, **options)


def exact_bins(rows, bins, strategy, span=None):
    """{(group, bin): [(y, value, weight), ...]} in fractions, where a row's value is in twentieths."""
    out = defaultdict(list)
    for g, y, s, w in rows:
        if not w:
            continue
        peers = [(other, weight) for group, _, other, weight in rows if group == g and weight]
        low, high = span or (min(peers)[0], max(peers)[0])
        if strategy == "quantile":
            place = bins * sum(weight for other, weight in peers if other < s) // sum(weight for _, weight in peers)
        else:
            place = sum(s > low + Fraction(k * (high - low), bins) for k in range(1, bins))
        out[g, place].append((y, Fraction(s, 20), w))
    return out


def mean(members, value):
    return sum(w * value(y, s) for y, s, w in members) / Fraction(sum(w for *_, w in members))


def by_bin(table, *columns):
    return {(row["g"], row["bin"]): [row[column] for column in columns] for row in table.to_dicts()}


def frame_of(rows):
    schema = {"g": pl.String, "y": pl.Int64, "twentieths": pl.Int64, "w": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row").with_columns(s=pl.Series([row[2] / 20 for row in rows]))


@pytest.mark.slow
@every_strategy
@given(rows=ROWS, bins=st.integers(1, 12), scale=st.sampled_from([1, 0.1, 1 / 3, 1e-200, 7e150]))
def test_calibration_and_its_error_equal_exact_arithmetic(strategy, rows, bins, scale):
    frame, cells = frame_of(rows), exact_bins(rows, bins, strategy, (0, 20))
    options = {"bins": bins, "strategy": strategy, "weight": pl.col("w") * scale}
    table = by_bin(run(frame, "calibration", by="g", **options), "n", "predicted_mean", "observed_rate")
    assert table == {
        key: pytest.approx([len(m), mean(m, lambda y, s: s), mean(m, lambda y, s: y)]) for key, m in cells.items()
    }
    for g, error in frame.group_by("g").agg(pm.calibration_error("y", "s", **options)).rows():
        own = [members for (group, _), members in cells.items() if group == g]
        gaps = sum(abs(sum(w * (y - s) for y, s, w in members)) for members in own)
        assert error == (pytest.approx(gaps / sum(w for m in own for *_, w in m)) if own else None)


@pytest.mark.slow
@every_strategy
@given(rows=ROWS, bins=st.integers(1, 12))
def test_residuals_equal_exact_arithmetic(strategy, rows, bins):
    def wanted(members):
        centre = mean(members, lambda y, s: y - s)
        spread = math.sqrt(mean(members, lambda y, s: (y - s - centre) ** 2))
        return [len(members), mean(members, lambda y, s: y), mean(members, lambda y, s: s), centre, spread]

    table = run(frame_of(rows), "residuals", feature="twentieths", bins=bins, strategy=strategy, by="g", weight="w")
    got = by_bin(table, "n", "observed_mean", "predicted_mean", "residual_mean", "residual_std")
    assert got == {key: pytest.approx(wanted(m)) for key, m in exact_bins(rows, bins, strategy).items()}


@pytest.mark.slow
@every_strategy
@given(rows=ROWS, bins=st.integers(1, 12))
def test_score_distribution_equals_exact_arithmetic(strategy, rows, bins):
    def share(g, members, label):
        total = sum(w for group, y, _, w in rows if (group, y) == (g, label))
        return sum(w for y, _, w in members if y == label) / total if total else None

    score = pl.col("twentieths") * 30 - 900
    table = run(frame_of(rows), "score_distribution", score, bins=bins, strategy=strategy, by="g", weight="w")
    assert by_bin(table, "n", "n_positive", "share_of_positives", "share_of_negatives") == {
        (g, place): pytest.approx([len(m), sum(y for y, *_ in m), share(g, m, 1), share(g, m, 0)])
        for (g, place), m in exact_bins(rows, bins, strategy).items()
    }


@every_strategy
def test_calibration_agrees_with_scikit_learn(strategy):
    frame = log().with_columns(s=np.random.default_rng(1).beta(2, 5, 600))
    observed, predicted = calibration_curve(frame["y"], frame["s"], n_bins=10, strategy=strategy)
    table = run(frame, "calibration", strategy=strategy)
    assert table["observed_rate"].to_list() == pytest.approx(observed)
    assert table["predicted_mean"].to_list() == pytest.approx(predicted)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Float16, pl.Decimal(4, 2)])
def test_a_score_on_an_edge_is_in_the_bin_below(dtype):
    scores = pl.Series([Decimal(k) / 20 for k in range(21)]).cast(pl.String).cast(pl.Float64).cast(dtype)
    frame = pl.DataFrame({"y": [0] + [1, 0] * 10, "s": scores})
    for table in ("calibration", "score_distribution"):
        wanted = [(k / 10, (k + 1) / 10, 2 + (k == 0)) for k in range(10)]
        assert run(frame, table).select("low", "high", "n").rows() == wanted
    error = sum(abs(1 - (4 * k + 3) / 20) for k in range(10)) / 21
    assert frame.select(pm.calibration_error("y", "s")).item() == pytest.approx(error, abs=1e-3)


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 1e-7])
def test_rounding_in_many_equal_weights_moves_no_row(weight):
    frame = pl.DataFrame({"y": 0, "s": np.linspace(0, 1, 200_000), "w": weight})
    assert run(frame, "calibration", strategy="quantile", weight="w")["n"].to_list() == [20_000] * 10


@every_table
@every_strategy
class TestEveryTable:
    def test_a_whole_weight_equals_repeats_in_any_order(self, table, strategy):
        repeated = log().filter(pl.col("w") > 0).with_columns(pl.col("w").repeat_by("w")).explode("w")
        plain = run(repeated.sample(fraction=1, shuffle=True, seed=1), table, strategy=strategy, by="g")
        weighted = run(log(), table, strategy=strategy, by="g", weight="w")
        assert weighted["weight_sum"].to_list() == plain["n"].to_list()
        assert_frame_equal(*(t.select(pl.exclude("^n(_.*)?$", "weight_sum")) for t in (weighted, plain)))

    @pytest.mark.parametrize("engine", ENGINES)
    def test_each_group_slice_and_model_equals_its_own_table(self, table, strategy, engine):
        models = {"z": "s", "a": pl.col("s") ** 2}
        plan = run(log().lazy(), table, models, strategy=strategy, by="g", time="day", every="1w")
        whole = plan.collect(engine=engine)
        assert plan.collect_schema() == whole.schema
        parts = whole.partition_by("g", "day", "model", as_dict=True, include_key=False)
        assert list(parts) == [(g, date(2024, 1, d), m) for g in range(3) for d in (1, 8) for m in models]
        for (g, week, model), part in parts.items():
            rows = log().filter(pl.col("g") == g, pl.col("day").dt.truncate("1w") == week)
            assert_frame_equal(part, run(rows, table, models[model], strategy=strategy))

    def test_a_later_filter_changes_no_bin(self, table, strategy):
        plan, keep = run(log().lazy(), table, strategy=strategy, by="g"), (pl.col("bin") > 6) & (pl.col("g") == 1)
        assert_frame_equal(plan.filter(keep).collect(), plan.collect().filter(keep))

    def test_nulls_and_zero_weights_are_left_out_before_any_check(self, table, strategy):
        bad = log().with_columns(s=math.nan)
        extra = [bad.with_columns(w=0), bad.with_columns(w=None), bad.with_columns(y=None), bad.with_columns(s=None)]
        padded = pl.concat([*extra, log()], how="vertical_relaxed")
        assert_frame_equal(*(run(frame, table, strategy=strategy, weight="w") for frame in (padded, log())))

    @pytest.mark.parametrize("by", [None, "g"])
    def test_no_rows_give_no_bins(self, table, strategy, by):
        options = {"strategy": strategy, "by": by, "weight": "w"}
        for empty in (log().clear(), log().with_columns(s=None)):
            assert_frame_equal(run(empty, table, **options), run(log(), table, **options).clear())

    @pytest.mark.parametrize(
        ("column", "value", "message"),
        [("s", math.nan, "'s' has NaN"), ("w", -1, "negative"), ("w", math.inf, "infinite"), ("w", math.nan, "NaN")],
    )
    def test_wrong_values_raise_whatever_is_selected(self, table, strategy, column, value, message):
        frame = pl.concat([log(), log(1).with_columns(w=1).with_columns(**{column: value})], how="vertical_relaxed")
        with pytest.raises(pl.exceptions.PolarsError, match=f"{table}: .*{message}"):
            run(frame.lazy(), table, strategy=strategy, by="g", weight="w").select("bin").collect()

    def test_nothing_is_read_while_the_plan_is_built(self, table, strategy):
        reads = []
        source = pl.defer(lambda: reads.append(1) or log(), schema=log().schema)
        plan = run(source, table, strategy=strategy, by="g")
        assert not reads
        assert plan.collect()["n"].sum() == 600
        assert reads == [1]


def test_equal_width_calibration_streams(tmp_path):
    log().write_parquet(tmp_path / "log.parquet")
    scan = pl.scan_parquet(tmp_path / "log.parquet")
    for plan in (run(scan, "calibration", by="g", weight="w"), scan.group_by("g").agg(pm.calibration_error("y", "s"))):
        assert "in-memory-map" not in plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)


@pytest.mark.parametrize(
    ("scores", "wanted"),
    [
        ([-math.inf, -2, 0, 2, math.inf], [(-math.inf, 0, 3), (0, math.inf, 2)]),
        ([-math.inf, math.inf], [(-math.inf, 0.5, 1), (0.5, math.inf, 1)]),
        ([7, 7], [(7, 7, 2)]),
        ([-1.7e308, 1, 1.7e308], [(-1.7e308, 0, 1), (0, 1.7e308, 2)]),
    ],
)
def test_scores_on_any_scale(scores, wanted):
    frame = pl.DataFrame({"y": 1, "s": pl.Series(scores, dtype=pl.Float64)})
    table = run(frame, "score_distribution", bins=2)
    assert table.select("low", "high", "n").rows() == wanted
    assert table["share_of_negatives"].is_null().all()


def test_quantile_bins_keep_ties_whole_and_show_the_values_they_hold():
    frame = pl.DataFrame({"y": 1, "s": [0.0, -0.0, -0.0, 0.0, 0.0, 3.0, 4.0, math.inf]})
    table = run(frame, "score_distribution", bins=4, strategy="quantile").select("bin", "low", "high", "n")
    assert repr(table.rows()) == "[(0, 0.0, 0.0, 5), (2, 3.0, 3.0, 1), (3, 4.0, inf, 2)]"


@pytest.mark.parametrize(
    ("dtype", "order"), [(pl.String, "ab"), (pl.Categorical, "ab"), (pl.Enum(["b", "c", "a"]), "ba")]
)
def test_residuals_by_level(dtype, order):
    frame = pl.DataFrame({"y": [1, 5, 2, 9], "s": [0, 2, 4, 0], "x": pl.Series(["b", "b", "a", None], dtype=dtype)})
    wanted = {"a": (1, 2.0, 4.0, -2.0, 0.0), "b": (2, 3.0, 1.0, 2.0, 1.0)}
    assert run(frame, "residuals", feature="x").rows() == [(level, *wanted[level]) for level in order]


def test_residuals_tell_the_anscombe_sets_apart():
    frame = pl.read_csv(public_data("anscombe.csv"))
    assert frame.group_by("set").agg(pm.r2("y", "fitted"))["r2"].round(2).to_list() == [0.67] * 4
    table = frame.eval.residuals("y", "fitted", bins=3, by="set")
    noise, curve, outlier, lever = table.partition_by("set")
    assert noise["residual_mean"].abs().max() < 0.5
    assert curve["residual_mean"].sign().to_list() == [-1, 1, -1]
    assert outlier["residual_std"][2] > 10 * outlier["residual_std"][:2].max()
    assert lever["n"].to_list() == [10, 1]
    for a, b in combinations((noise, curve, outlier), 2):
        assert np.abs((a - b).select("residual_mean", "residual_std").to_numpy()).max() > 0.5


@pytest.mark.parametrize("table", TABLES[:2])
def test_pos_label_names_the_class_and_a_typo_is_refused(table):
    text = log().with_columns(y=pl.when("y").then(pl.lit("spam")).otherwise(pl.lit("ham")))
    assert_frame_equal(run(text, table, pos_label="spam"), run(log(), table))
    with pytest.raises(ValueError, match="'Spam' occurs nowhere"):
        run(text, table, pos_label="Spam")
    with pytest.raises(TypeError, match="pos_label="):
        run(text, table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("calibration", {"bins": 0}, "bins must be from 1 to 1000"),
        ("residuals", {"bins": 1001}, "bins must be from 1 to 1000"),
        ("score_distribution", {"bins": 2.5}, "whole number"),
        ("calibration", {"strategy": "equal"}, "'uniform', 'quantile'"),
        ("calibration", {"score": pl.col("s") * 100}, r"outside \[0, 1\]"),
        ("calibration", {"score": pl.col("s") * 100, "strategy": "quantile"}, r"outside \[0, 1\]"),
        ("calibration", {"by": pl.col("g").alias("bin")}, "two output columns"),
        ("residuals", {"score": 1 / (pl.col("s") * 0)}, "infinite"),
        ("residuals", {"feature": "day"}, "time= and every="),
        ("residuals", {"feature": ["g", "w"]}, "one column"),
        ("residuals", {"feature": "dey"}, "Did you mean 'day'"),
    ],
)
def test_bad_input_names_the_cause(table, options, message):
    with pytest.raises((TypeError, ValueError), match=f"{table}: .*{message}"):
        run(log(), table, **options)


def test_calibration_error_refuses_too_many_bins_at_the_call():
    with pytest.raises(ValueError, match="calibration_error: bins must be from 1 to 100,"):
        pm.calibration_error("y", "s", bins=101)
