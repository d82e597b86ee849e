"""Tables that group their rows in NumPy, against scikit-learn, with the size limits cut to a few rows."""

import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

from plmetrics.core import held
from plmetrics.kernels.scattering import Chunks, Codes

ROWS = 400
START = datetime(2024, 1, 1)
KEYS = {
    "small": pl.Series([0, 3, 9]),
    "a whole byte": pl.Series([0, 127, 128, 255], dtype=pl.UInt8),
    "a byte apart": pl.Series([0, 256, 512]),
    "all of Int8": pl.Series([-128, 0, 127], dtype=pl.Int8),
    "all of Int64": pl.Series([-(2**63), 0, 2**63 - 1]),
    "ends of UInt64": pl.Series([0, 2**64 - 1], dtype=pl.UInt64),
    "Int128": pl.Series([-(2**100), 0, 2**100], dtype=pl.Int128),
    "one": pl.Series([-7]),
    "null": pl.Series([None, 0, 5]),
    "only null": pl.Series([None], dtype=pl.Int32),
    "no type": pl.Series([None]),
    "Boolean": pl.Series([True, False, None]),
    "text": pl.Series(["a", "", None, "a much longer name than twelve bytes"]),
    "Categorical": pl.Series(["b", "a", None], dtype=pl.Categorical),
    "Enum": pl.Series(["c", "a"], dtype=pl.Enum(["c", "b", "a"])),
    "float": pl.Series([0.0, -0.0, 0.5, None]),
    "Decimal": pl.Series([Decimal("1.5"), Decimal("2.5")]),
    "dates": pl.Series([date(1969, 12, 31), date(1970, 1, 2)]),
    "weeks": pl.Series([START + timedelta(weeks=i) for i in (0, 1, 5)]).dt.replace_time_zone("Europe/Paris"),
    "list": pl.Series([[1], [1, 2], []]),
}


@pytest.fixture(autouse=True, params=[300, 2], ids=["few groups", "many groups"])
def _tiny_limits(monkeypatch, request):
    monkeypatch.setenv("POLARS_MAX_THREADS", "4")
    limits = {"PARALLEL_ROWS": 64, "FEW_GROUPS": request.param}
    for module in [module for name, module in sys.modules.items() if name.startswith("plmetrics.")]:
        for limit in limits.keys() & vars(module).keys():
            monkeypatch.setattr(module, limit, limits[limit])


def log(keys, *, chunk=ROWS, nulls=True, seed=0):
    """Skewed groups, with tied scores of both signs."""
    rng = np.random.default_rng(seed)
    shares = 0.3 ** np.arange(len(keys))
    rows = pl.DataFrame(
        {
            "g": keys.gather(rng.choice(len(keys), ROWS, p=shares / shares.sum())),
            "h": rng.integers(0, 2, ROWS),
            "y": rng.integers(0, 2, ROWS),
            "s": rng.choice([0.0, -0.0, 5e-324, -1.5, 0.5, 1e300, *rng.random(30)], ROWS),
            "w": rng.choice([0, 0.5, 1, 3], ROWS),
        }
    )
    if nulls:
        rows = rows.with_columns(pl.when(pl.Series(rng.random(ROWS) > 0.1)).then(name).alias(name) for name in "ysw")
    return pl.concat(rows.iter_slices(chunk), rechunk=False)


def check(rows, by=("g",), weight=None, engine="streaming"):
    metrics = ["recall", "roc_auc", "average_precision"]
    table = rows.lazy().eval.binary("y", "s", by=by, weight=weight, threshold=0.5, metrics=metrics)
    found = table.collect(engine=engine)
    assert found.schema == table.collect_schema()
    groups = rows.group_by(by).agg("y", "s", "w").sort(by)
    assert_frame_equal(found.select(by), groups.select(by))
    for got, lists in zip(found.to_dicts(), groups.select("y", "s", "w").rows(), strict=True):
        whole = [(y, s, w if weight else 1) for y, s, w in zip(*lists, strict=True)]
        known = [row for row in whole if None not in row]
        y, s, w = np.array([row for row in known if row[2]]).reshape(-1, 3).T
        assert (got["n"], got["n_missing"], got["n_positive"]) == (len(y), len(whole) - len(known), y.sum())
        wanted = dict.fromkeys(metrics)
        if y.any():
            wanted["recall"] = w[(y == 1) & (s >= 0.5)].sum() / w[y == 1].sum()
            wanted["average_precision"] = sk.average_precision_score(y, s, sample_weight=w)
            wanted["roc_auc"] = None if y.all() else sk.roc_auc_score(y, s, sample_weight=w)
        for name, value in wanted.items():
            assert got[name] == (None if value is None else pytest.approx(value, rel=1e-12)), name


def test_a_long_table_takes_this_route(monkeypatch):
    found, scattered = [], held._scattered
    monkeypatch.setattr(held, "_scattered", lambda *given: found.append(scattered(*given)) or found[-1])
    check(log(KEYS["text"]))
    assert [one.height for one in found] == [4]


@pytest.mark.parametrize("key", KEYS)
def test_keys_of_any_type(key):
    check(log(KEYS[key], nulls=len(key) % 2))


@pytest.mark.parametrize("key", ["text", "a whole byte", "float", "one"])
def test_two_keys(key):
    check(log(KEYS[key]), by=("g", "h"))


@pytest.mark.slow
@pytest.mark.parametrize("chunk", [3, 37, 100])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_chunks_and_weights(chunk, weight, engine):
    check(log(KEYS["null"], chunk=chunk, nulls=chunk != 37), weight=weight, engine=engine)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Int16, pl.Int128, pl.Decimal(9, 2)], ids=str)
def test_scores_of_other_types(dtype):
    rows = log(KEYS["small"], chunk=100).with_columns((pl.col("s").clip(-2, 2) * 8).floor().cast(dtype))
    found = rows.eval.binary("y", "s", by="g", metrics="roc_auc")["roc_auc"].to_list()
    parts = rows.drop_nulls(["y", "s"]).cast({"s": pl.Float64}).sort("g").partition_by("g")
    assert found == pytest.approx([sk.roc_auc_score(part["y"], part["s"]) for part in parts])


@pytest.mark.parametrize("among", [pl.col("g") == 3, pl.lit(True)], ids=["one group", "every group"])
def test_groups_without_a_row_to_use(among):
    check(log(KEYS["small"]).with_columns(s=pl.when(~among).then("s")))


def test_a_group_that_is_off_the_others_steps_and_comes_last():
    rows = log(pl.Series([0, 10**6, 2 * 10**6]))
    check(rows.with_columns(rows["g"].scatter(ROWS - 1, 10**6 + 1)))


def test_nan_raises_only_in_a_row_that_is_used():
    rows = log(KEYS["small"])
    check(rows.with_columns(s=pl.when(pl.col("y").is_null()).then(float("nan")).otherwise("s")))
    spoilt = rows.with_columns(s=pl.when(pl.col("g") == 9).then(float("nan")).otherwise("s"))
    with pytest.raises(ValueError, match="column 's' has NaN"):
        spoilt.eval.binary("y", "s", by="g", metrics="roc_auc")
    with pytest.raises(ValueError, match="labels other than 0 and 1"):
        rows.with_columns(pl.col("y") * 2).eval.binary("y", "s", by="g", metrics="roc_auc")


def test_medians_and_baselines():
    rows = log(KEYS["text"]).drop_nulls(["y", "s"])
    parts = rows.sort("g").partition_by("g")
    found = rows.eval.regression("y", "s", by="g", metrics="median_absolute_error")["median_absolute_error"]
    assert found.to_list() == pytest.approx([sk.median_absolute_error(part["y"], part["s"]) for part in parts])
    found = rows.eval.binary("y", "s", by="g", metrics="average_precision", baseline=True)["average_precision_baseline"]
    assert found.to_list() == pytest.approx([part["y"].mean() for part in parts])


def test_a_later_filter_on_a_metric_sees_the_finished_table():
    rows = log(KEYS["small"])
    whole, plan = (frame.eval.binary("y", "s", by="g", metrics="roc_auc") for frame in (rows, rows.lazy()))
    for condition in (pl.col("n") > 50, pl.col("g") > pl.col("g").mean(), pl.col("g") < pl.col("n"), pl.col("g") == 3):
        assert_frame_equal(plan.filter(condition).collect(), whole.filter(condition))


def test_rows_keep_their_order_within_a_group():
    codes = np.random.default_rng(0).integers(0, 7, ROWS).astype(np.uint8)
    column = Chunks(np.split(np.arange(ROWS), [0, 5, 5, 64, 200]))
    assert Codes(codes, 9).in_order([column])[0].tolist() == sorted(range(ROWS), key=codes.__getitem__)
