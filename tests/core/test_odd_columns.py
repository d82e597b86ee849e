"""A column that a job does not read never stops it, and one that it reads is right or is named."""

from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import plmetrics as pm
from plmetrics.core.sources import as_frame

ROWS = {"y": [1, 0, 1, 0], "p": [0.9, 0.2, 0.6, 0.7]}
PANDAS = {
    "mixed": ["A7", 12, None, 4.5],
    "objects": [object(), {}, [1], (2, "a")],
    "complex": [1j] * 4,
    "huge": [2**70, 1, 2, 3],
    "sparse": pd.arrays.SparseArray([1, 0, 0, 2]),
    "mixed levels": pd.Categorical(["a", 1, "a", 1]),
    "intervals": pd.cut([1, 2, 3, 4], 2),
    "offset": pd.to_datetime(["2024-01-01T00:00-03:30"] * 4),
}
ARROW = {
    "unknown zone": pa.array(range(4), pa.timestamp("us", "Mars/Olympus")),
    "nested offset": pa.array([[1]] * 4, pa.list_(pa.timestamp("us", "+05:30"))),
    "wide decimal": pa.array([Decimal(1)] * 4, pa.decimal256(50, 2)),
    "uuid": pa.array([b"a" * 16] * 4, pa.uuid()),
    "intervals": pa.array(pd.Series(pd.interval_range(0, 4))),
}


def auc(source):
    return pm.Eval(source).binary("y", "p").lazy().collect()["roc_auc"].item()


def routes(data, folder):
    pq.write_table(data, folder / "a.parquet")
    with pa.ipc.new_file(folder / "a.arrow", data.schema) as writer:
        writer.write_table(data)
    return [data, data.to_batches()[0], pm.scan(folder / "a.parquet"), pm.scan(folder / "a.arrow")]


@pytest.mark.parametrize("values", PANDAS.values(), ids=PANDAS)
@pytest.mark.parametrize("name", ["x", 0, ("a", 1)])
def test_an_odd_pandas_column(values, name):
    assert auc(pd.DataFrame({**ROWS, name: values})) == 0.75


@pytest.mark.parametrize("values", ARROW.values(), ids=ARROW)
def test_an_odd_arrow_column(values, tmp_path, capfd):
    data = pa.table({**ROWS, "x": values})
    assert {auc(source) for source in [*routes(data, tmp_path), ds.dataset(data)]} == {0.75}
    assert not capfd.readouterr().err


def test_a_repeated_name_stops_only_a_job_that_reads_it(tmp_path):
    data = pa.table([*ROWS.values(), [1, 1, 2, 2], list("abab")], names=["y", "p", "x", "x"])
    for source in [*routes(data, tmp_path), data.to_pandas()]:
        assert auc(source) == 0.75
        assert as_frame(source).lazy().collect()["x (2)"].to_list() == list("abab")
        with pytest.raises(ValueError, match=r"'x'.*x \("):
            pm.Eval(source).binary("y", "p", by="x")


def test_mixed_objects_are_text_and_none_has_no_type():
    frame = pd.DataFrame({"x": PANDAS["mixed"], "dead": [None] * 4, "rare": PANDAS["sparse"]})
    assert as_frame(frame).to_dict(as_series=False) == {
        "x": ["A7", "12", None, "4.5"],
        "dead": [None] * 4,
        "rare": [1, 0, 0, 2],
    }
    assert as_frame(frame)["dead"].dtype == pl.Null
    assert pm.Eval(frame).stability("x", reference=frame)["stability_index"].item() == 0
