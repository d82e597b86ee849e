"""Columns with many levels: replaced ones are drift, and a long tail is not."""

import json

import numpy as np
import polars as pl
import pytest

import plmetrics as pm

from .routes import frame, index, psi


def levels(codes):
    return frame(codes).cast(pl.String)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("rows", "replaced"), [(3000, 1), (15_000, 1), (15_000, 0.3)])
@pytest.mark.slow
def test_replaced_levels_are_drift(rows, replaced, weight):
    random = np.random.default_rng(0)
    before, now = random.integers(1500, size=(2, rows))
    sides = (levels(codes) for codes in (now + 1500 * (now < 1500 * replaced), before))
    assert index(*(side.with_columns(w=random.uniform(1, 3, rows)) for side in sides), weight) > 1


@pytest.mark.slow
def test_the_index_of_new_levels():
    before = np.repeat(np.arange(1500), 4)
    current = levels(np.where(np.arange(6000) % 4, before, before + 1500))
    expected = psi([0.75], [1]) + psi([0.25], [1e-4])
    assert index(current, levels(before)) == pytest.approx(expected)
    bins = current.eval.stability_bins("x", reference=levels(before))
    assert bins.select("bin", "n", "n_reference").rows()[-2:] == [("other", 4350, 5800), ("new", 1500, 0)]


@pytest.mark.parametrize(
    "draw",
    [
        lambda r: r.integers(1500, size=6000),
        lambda r: r.zipf(1.2, 6000),
        lambda r: r.integers(2**60, size=6000),
        lambda r: r.integers(2**60, size=200),
    ],
    ids=["even", "long tail", "ids", "few ids"],
)
@pytest.mark.slow
def test_healthy_columns_have_no_new_bin(draw):
    random = np.random.default_rng(0)
    old = levels(draw(random))
    for current in (levels(draw(random)), old):
        assert index(current, old) < 0.1
        assert "new" not in current.eval.stability_bins("x", reference=old)["kind"]


def test_each_segment_remembers_its_own_levels():
    codes = np.repeat(np.arange(3000), 3)
    old = levels(codes).with_columns(g=codes // 1000)
    current = old.with_columns(pl.col("g").replace({0: 1, 1: 0}))
    for reference in (old, pm.Reference.from_json(old.eval.reference("x", by="g").to_json())):
        table = current.eval.stability("x", reference=reference, by="g")
        assert table["band"].to_list() == ["act", "act", "ok"]
        assert (table["p_value"] < 1e-9).to_list() == [True, True, False]


@pytest.mark.slow
def test_what_is_remembered_is_bounded():
    codes = np.repeat(np.arange(100_000), 2)
    reference = levels(codes).eval.reference("x")
    assert len(json.loads(reference.to_json())["columns"][0]["bins"][0][-3]["levels"]) == 20_000
    bands = [levels(now).eval.stability("x", reference=reference)["band"].item() for now in (codes, -1 - codes)]
    assert bands == ["ok", "act"]
    assert len(levels(np.arange(100_000)).eval.reference("x").to_json()) < 1000
