"""Columns that are mostly one value, and values that passed through Float32."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from .routes import WHOLE_MOVE, frame, index, psi


def widened(values):
    return np.asarray(values, dtype=np.float32).astype(np.float64)


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ([920, 70, 10], [920, 10, 70]),
        ([92, 7, 1], [92, 1, 7]),
        ([10, 70, 920], [70, 10, 920]),
        ([10, 30, 920, 30, 10], [30, 10, 920, 10, 30]),
        ([460, 460, 70, 10], [460, 460, 10, 70]),
        ([9900, 90, 9, 1], [9900, 1, 9, 90]),
    ],
)
@pytest.mark.slow
def test_rare_codes_are_told_apart(before, now):
    current, old = (frame(np.repeat(np.arange(len(counts)), counts)) for counts in (now, before))
    assert index(current, old) == pytest.approx(psi(np.divide(now, sum(now)), np.divide(before, sum(before))))


@pytest.mark.parametrize("heavy", [[-50.0], [50.0], [0.0], [-50.0, 50.0], [-60.0, -50.0]], ids=str)
@pytest.mark.slow
def test_the_rest_of_a_tied_column_is_watched(heavy):
    random = np.random.default_rng(0)

    def rows(spread):
        return frame(np.append(np.repeat(heavy, 9200 // len(heavy)), random.normal(0, spread, 800)))

    old = rows(1)
    assert index(rows(1), old) < 0.01
    assert index(rows(0.05), old) > 0.25


def test_only_tied_segments_are_split_again():
    plain = np.random.default_rng(0).exponential(size=1000)
    tied, half = (np.where(np.arange(1000) < zeros, 0, plain) for zeros in (920, 500))
    log = pl.DataFrame({"g": np.repeat([0, 1, 2], 1000), "x": np.concatenate([plain, tied, half])})
    bins = log.eval.stability_bins("x", reference=log, by="g")
    for g, values in ((0, plain), (2, half)):
        edges = bins.filter(g=g)["upper"].unique().sort()[:-1]
        assert edges.to_numpy() == pytest.approx(np.unique(np.quantile(values, np.arange(1, 10) / 10)))
    assert bins.filter(g=1)["n"].to_list() == [0, 920, *[10] * 8]


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [[0.1, 0.2, 0.3], [-19.99], np.arange(1, 14) / 13, np.cumsum([0.1] * 35), [0.0] * 40 + [0.1, 0.7], [1e-30, 1e30]],
    ids=["rates", "constant", "fractions", "sums", "rare", "extreme"],
)
def test_a_trip_through_float32_is_not_drift(values):
    exact, wide = np.tile(values, 100), widened(np.tile(values, 100))
    mixed = np.append(exact, wide)
    for now, before in ((wide, exact), (exact, wide), (mixed, exact), (exact, mixed), (wide, mixed)):
        assert index(frame(now), frame(before)) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    "options", [{"edges": [0.1, 0.7]}, {"special": [-999.9, 0.1]}, {"edges": [0.1], "special": [0.1]}]
)
@pytest.mark.slow
def test_edges_and_special_values_survive_float32(options):
    exact = frame([-999.9, 0.05, 0.1, 0.1, 0.7, 0.8] * 20)
    wide = frame(widened(exact["x"]))
    assert index(wide, exact, **options) == index(exact, wide, **options) == 0
    counts = [side.eval.stability_bins("x", reference=side, **options)["n"].to_list() for side in (exact, wide)]
    assert counts[0] == counts[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "pair",
    [
        (2**24, 2**24 + 1),
        (2.0**24, 2.0**24 + 1),
        (10**15, 10**15 + 1),
        (0.1, 0.1 + 1e-12),
        (1.0, 1 + 1e-9),
        (1_000_000.25, 1_000_000.26),
        (datetime(2026, 1, 1), datetime(2026, 1, 1, microsecond=1)),
        (timedelta(seconds=100), timedelta(seconds=100, microseconds=1)),
    ],
    ids=str,
)
def test_close_values_stay_apart(pair):
    low, high = (frame([value] * 10) for value in pair)
    assert index(low, high) == index(high, low) == pytest.approx(WHOLE_MOVE)
    assert index(pl.concat([low, high, high, high]), pl.concat([low, high])) == pytest.approx(
        psi([0.25, 0.75], [0.5] * 2)
    )


def test_dense_values_fall_where_numpy_puts_them():
    old, new = np.random.default_rng(0).normal(52.5, 0.001, (2, 20_000))
    bins = frame(new).eval.stability_bins("x", reference=frame(old))
    assert bins["n"].to_list() == np.bincount(np.searchsorted(np.quantile(old, np.arange(1, 10) / 10), new)).tolist()
