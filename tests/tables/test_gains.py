"""`eval.gains`, against overlaps of intervals in exact arithmetic."""

from datetime import date
from decimal import Decimal
from fractions import Fraction
from math import inf

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plmetrics as pm


def by_hand(rows, bins, lower):
    """Each tie is a stretch of the total weight, and gives each bin the part that it overlaps."""
    rows = [row for row in rows if row[2]]
    total, everyone = sum(w for _, _, w in rows), sum(y * w for y, _, w in rows)
    found = 0
    for i in range(bins):
        start, positives, scores = 0, 0, []
        for score in sorted({s for _, s, _ in rows}, reverse=not lower):
            size = sum(w for _, s, w in rows if s == score)
            overlap = min(start + size, total * (i + 1) / bins) - max(start, total * i / bins)
            if overlap > 0:
                positives += sum(y * w for y, s, w in rows if s == score) * overlap / size
                scores.append(score)
            start += size
        found += positives
        share = Fraction(i + 1, bins)
        yield {
            "bin": i + 1,
            "min_score": min(scores, default=None),
            "max_score": max(scores, default=None),
            "rows": total / bins,
            "positives": positives,
            "positive_rate": positives * bins / total if total else None,
            "lift": positives * bins / everyone if everyone else None,
            "cumulative_share": share,
            "cumulative_capture": found / everyone if everyone else None,
            "cumulative_lift": found / everyone / share if everyone else None,
        }


ROW = st.tuples(
    st.integers(0, 1),
    st.sampled_from([-inf, -1.5, 0.0, 0.1, 0.2, 0.3, 0.7, inf]),
    st.integers(0, 3).map(lambda n: Fraction(n, 10)),
    st.integers(0, 2),
)


@settings(max_examples=150)
@given(st.lists(ROW, min_size=1, max_size=30), st.sampled_from([1, 2, 3, 10]), st.booleans(), st.booleans())
@pytest.mark.slow
def test_equals_sharing_by_hand(rows, bins, weighted, lower):
    df = pl.DataFrame([(y, s, float(w), g) for y, s, w, g in rows], schema=["y", "s", "w", "g"], orient="row")
    table = df.eval.gains("y", "s", bins=bins, by="g", weight="w" if weighted else None, lower_is_positive=lower)
    expected = [
        {"g": group, **row}
        for group in sorted({row[3] for row in rows})
        for row in by_hand([(y, s, w if weighted else Fraction(1)) for y, s, w, g in rows if g == group], bins, lower)
    ]
    for found, row in zip(table.to_dicts(), expected, strict=True):
        assert found == pytest.approx({name: None if v is None else float(v) for name, v in row.items()}, abs=1e-12)


def test_deciles_of_distinct_scores_are_exact_counts():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 21_030)
    df = pl.DataFrame({"y": y, "s": rng.normal(y), "g": np.arange(len(y)) % 3})
    ordered = df.sort("g", "s", descending=[False, True])
    labels, scores = (ordered[name].to_numpy().reshape(30, -1) for name in ("y", "s"))
    table = df.eval.gains("y", "s", by="g")
    assert table["positives"].to_list() == labels.sum(axis=1).tolist()
    assert table.select("max_score", "min_score").rows() == list(zip(scores[:, 0], scores[:, -1], strict=True))


def test_cumulative_lift_is_lift_at():
    rng = np.random.default_rng(1)
    df = pl.DataFrame({"y": rng.integers(0, 2, 200), "s": rng.integers(0, 9, 200), "w": rng.random(200)})
    for share, lift in df.eval.gains("y", "s", weight="w").select("cumulative_share", "cumulative_lift").rows():
        assert lift == pytest.approx(df.select(pm.lift_at("y", "s", share=share, weight="w")).item())


@pytest.mark.parametrize("dtype", [pl.Float32, pl.UInt8, pl.Int64, pl.Int128, pl.Decimal(10, 2)])
def test_edges_are_in_the_units_of_the_score(dtype):
    df = pl.DataFrame({"y": [1, 0, 0, 0], "s": pl.Series([90, 70, 40, 20]).cast(dtype)})
    assert df.eval.gains("y", "s", bins=2).select("min_score", "max_score", "lift").rows() == [(70, 90, 2), (20, 40, 0)]


def test_decimals_keep_every_digit():
    df = pl.DataFrame({"y": [1, 0], "s": [Decimal("0.30000000000000000001"), Decimal("0.3")]})
    assert df.eval.gains("y", "s", bins=2)["positives"].to_list() == [1, 0]


def test_no_rows():
    df = pl.DataFrame(schema={"y": pl.Int64, "s": pl.Float64})
    assert df.eval.gains("y", "s", bins=2).select("bin", "rows", "lift").rows() == [(1, 0, None), (2, 0, None)]
    assert df.eval.gains("y", "s", by="y").height == 0


def test_models_slices_and_labels_in_a_lazy_plan():
    df = pl.LazyFrame({"y": ["bad", "ok", None], "s": [0.9, 0.1, 0.5], "day": date(2024, 1, 3)})
    plan = df.eval.gains("y", {"a": "s", "b": -pl.col("s")}, bins=2, pos_label="bad", time="day", every="1mo")
    for engine in ("streaming", "in-memory"):
        table = plan.collect(engine=engine)
        assert table["day"].unique().to_list() == [date(2024, 1, 1)]
        assert table.select("model", "bin", "lift").rows() == [("a", 1, 2), ("a", 2, 0), ("b", 1, 0), ("b", 2, 2)]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bins": 0}, ValueError, "gains: bins must be from 1 to 1000"),
        ({"bins": 2.5}, TypeError, "whole number"),
        ({"pos_label": 2}, ValueError, "occurs nowhere"),
        ({"weight": -pl.col("s")}, ValueError, "negative"),
    ],
)
def test_wrong_input_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        pl.DataFrame({"y": [1, 0], "s": [0.9, 0.1]}).eval.gains("y", "s", **options)
