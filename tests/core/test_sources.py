"""`pm.Eval` on other libraries' tables, and `df.eval` on Polars' own."""

import gc
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import plmetrics as pm
from plmetrics.core.sources import as_frame

COLUMNS = {"g": list("aaabbb"), "y": [1, 0, 1, 0, 1, None], "s": [0.9, 0.4, 0.4, 0.8, 0.6, 0.5], "unused": range(6)}
TABLE = pa.table({name: list(values) for name, values in COLUMNS.items()})
EXPECTED = [("a", 3, 0, 2, 0.5, 0.75), ("b", 2, 1, 1, 1.0, 0.0)]


def summary(evaluator):
    return evaluator.binary("y", "s", by="g", metrics=["recall", "roc_auc"])


def written(new, read):
    sink = pa.BufferOutputStream()
    with new(sink, TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=2)
    return read(sink.getvalue())


class Stream:
    """Any library's table that speaks the Arrow C interface."""

    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.__arrow_c_stream__(requested_schema)


EAGER = {
    "polars": lambda: pl.DataFrame(COLUMNS),
    "pandas, NaN as missing": lambda: pd.DataFrame(COLUMNS),
    "pandas, nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas, categorical and reindexed": lambda: pd.DataFrame(COLUMNS).astype({"g": "category"}).iloc[::-1],
    "pandas, Arrow-backed": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "table": lambda: TABLE,
    "table, chunked": lambda: pa.Table.from_batches(TABLE.to_batches(max_chunksize=4)),
    "table, dictionary": lambda: TABLE.set_column(0, "g", TABLE["g"].dictionary_encode()),
    "batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(max_chunksize=2),
    "stream reader": lambda: written(pa.ipc.new_stream, pa.ipc.open_stream),
    "file reader": lambda: written(pa.ipc.new_file, pa.ipc.open_file),
    "scanner": lambda: ds.dataset(TABLE).scanner(),
    "C stream": Stream,
}


@pytest.mark.parametrize("source", EAGER.values(), ids=EAGER)
def test_a_source_in_memory_gives_eager_tables_more_than_once(source):
    evaluator = pm.Eval(source())
    assert summary(evaluator).rows() == summary(evaluator).rows() == EXPECTED


def test_a_reader_is_drained_at_once():
    reader = TABLE.to_reader(max_chunksize=2)
    pm.Eval(reader)
    assert reader.read_all().num_rows == 0


def test_a_reader_with_no_batches_is_an_empty_frame():
    assert pm.Eval(pa.RecordBatchReader.from_batches(TABLE.schema, [])).binary("y", "s")["n"].item() == 0


def test_nan_in_arrow_is_wrong_input_and_not_missing():
    with pytest.raises(ValueError, match="has NaN"):
        pm.Eval(pa.table({"y": [1, 0], "s": [0.5, float("nan")]})).binary("y", "s")


@pytest.mark.parametrize("chunks", [1, 3])
def test_arrow_numbers_are_not_copied(chunks):
    buffers = [np.ones(1000) for _ in range(chunks)]
    table = pa.table({"s": pa.chunked_array([pa.array(buffer) for buffer in buffers])})
    shared = [chunk.to_numpy() for chunk in as_frame(table)["s"].get_chunks()]
    assert [np.shares_memory(*pair) for pair in zip(shared, buffers, strict=True)] == [True] * chunks
    evaluator = pm.Eval(table)
    buffers[-1][0] = 5.0
    assert evaluator.metrics(pl.col("s").max()).item() == 5.0


@pytest.fixture
def dataset(tmp_path):
    pq.write_to_dataset(TABLE, tmp_path, partition_cols=["g"])
    return ds.dataset(tmp_path, partitioning="hive")


def test_a_dataset_stays_lazy(dataset):
    plan = summary(pm.Eval(dataset))
    assert isinstance(plan, pl.LazyFrame)
    assert plan.collect().rows() == EXPECTED


def test_a_dataset_reads_only_the_columns_and_partitions_asked_for(dataset, tmp_path):
    for file in (tmp_path / "g=b").iterdir():
        file.write_bytes(b"not Parquet")
    plan = summary(pm.Eval(dataset))
    assert "PROJECT 3/4 COLUMNS" in plan.explain()
    assert plan.filter(pl.col("g") == "a").collect().rows() == EXPECTED[:1]
    with pytest.raises((pa.ArrowInvalid, pl.exceptions.PolarsError), match="Parquet"):
        plan.collect()


@pytest.mark.parametrize(
    "source",
    ["log.parquet", COLUMNS, np.zeros((2, 2)), pl.Series([1]), pd.Series([1]), pa.chunked_array([[1]]), None],
    ids=lambda s: type(s).__name__,
)
def test_what_is_not_a_table_is_refused_with_the_cure(source):
    with pytest.raises(TypeError, match=r"Expected a Polars or pandas frame.*pl\.scan_parquet"):
        pm.Eval(source)


def test_the_namespace_follows_a_frame_that_is_changed_in_place():
    df = pl.DataFrame(COLUMNS)
    assert isinstance(df.eval, pm.Eval)
    df.extend(df.clone())
    assert df.eval.metrics(pl.len()).item() == 12


def test_the_namespace_does_not_keep_a_frame_alive():
    df = pl.DataFrame(COLUMNS)
    summary(df.eval)
    alive = weakref.ref(df)
    gc.disable()
    try:
        del df
        assert alive() is None
    finally:
        gc.enable()
