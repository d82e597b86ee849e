"""Tables of other libraries as Polars frames."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import polars as pl

from plmetrics.core.errors import WrongType
from plmetrics.core.instants import with_periods


def as_frame(source: Any) -> pl.DataFrame | pl.LazyFrame:
    """Arrow numbers are shared, not copied. A dataset stays lazy, and a one-shot reader is drained now."""
    if isinstance(source, pl.LazyFrame):
        return source
    if isinstance(source, pl.DataFrame):
        return with_periods(source)
    if _is(source, "pandas", "DataFrame"):
        return _from_pandas(source)
    if _is(source, "pyarrow.dataset", "Dataset"):
        from plmetrics.core.arrow import needs_mending

        if needs_mending(source.schema):
            return _from_arrow(source.to_table()).lazy()
        return with_periods(pl.scan_pyarrow_dataset(source))
    if _is(source, "pyarrow.dataset", "Scanner"):
        source = source.to_table()
    elif _is(source, "pyarrow", "RecordBatchReader") or _is(source, "pyarrow", "RecordBatchFileReader"):
        source = source.read_all()
    if _is(source, "pyarrow", "Table") or _is(source, "pyarrow", "RecordBatch"):
        return _from_arrow(source)
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pl.Series):
        # A single column speaks the same protocol, and is refused below.
        with suppress(pl.exceptions.SchemaError):
            return with_periods(pl.DataFrame(source))
    raise WrongType(
        f"Expected a Polars or pandas frame, or an Arrow table, dataset or reader, not {type(source).__name__}.",
        "For a file, use pl.scan_parquet(path); for arrays, pl.DataFrame({'name': array}).",
    )


def _from_arrow(table: Any) -> pl.DataFrame:
    from plmetrics.core.arrow import mended

    frame = pl.from_arrow(mended(sys.modules["pyarrow"].table(table)), rechunk=False)
    assert isinstance(frame, pl.DataFrame)
    return with_periods(frame)


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, so that none can stop a job which does not read it. NaN means missing, so it becomes null."""
    import pyarrow as pa

    def converted(column: Any) -> Any:
        try:
            return pa.array(column.sparse.to_dense() if hasattr(column, "sparse") else column, from_pandas=True)
        except (pa.ArrowException, TypeError, ValueError, OverflowError):
            texts = [None if gone else str(value) for value, gone in zip(column, column.isna(), strict=True)]
            return pa.array(texts, pa.large_string())

    return _from_arrow(pa.table([converted(column) for _, column in frame.items()], list(map(str, frame.columns))))


def _is(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
