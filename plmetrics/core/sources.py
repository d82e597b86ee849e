"""Tables of other libraries as Polars frames."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import polars as pl

from plmetrics.core.errors import WrongType


def as_frame(source: Any) -> pl.DataFrame | pl.LazyFrame:
    """Arrow numbers are shared, not copied. A dataset stays lazy, and a one-shot reader is drained now."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source
    if _is(source, "pandas", "DataFrame"):
        # In pandas NaN means missing, so it becomes null.
        return pl.from_pandas(source)
    if _is(source, "pyarrow.dataset", "Dataset"):
        return pl.scan_pyarrow_dataset(source)
    if _is(source, "pyarrow.dataset", "Scanner"):
        source = source.to_table()
    elif _is(source, "pyarrow", "RecordBatchReader") or _is(source, "pyarrow", "RecordBatchFileReader"):
        source = source.read_all()
    if _is(source, "pyarrow", "Table") or _is(source, "pyarrow", "RecordBatch"):
        frame = pl.from_arrow(source, rechunk=False)
        assert isinstance(frame, pl.DataFrame)
        return frame
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pl.Series):
        # A single column speaks the same protocol, and is refused below.
        with suppress(pl.exceptions.SchemaError):
            return pl.DataFrame(source)
    raise WrongType(
        f"Expected a Polars or pandas frame, or an Arrow table, dataset or reader, not {type(source).__name__}.",
        "For a file, use pl.scan_parquet(path); for arrays, pl.DataFrame({'name': array}).",
    )


def _is(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
