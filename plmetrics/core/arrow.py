"""Arrow columns that Polars would refuse or panic at, changed into ones that it takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from plmetrics.core.instants import is_zone, offset_of, zone_name

_FOREIGN = (pa.Decimal256Type, pa.RunEndEncodedType, pa.UnionType, pa.ListViewType, pa.LargeListViewType)


def needs_mending(schema: pa.Schema) -> bool:
    return len(set(schema.names)) < len(schema) or any(map(_is_odd, schema.types))


def mended(table: pa.Table, *, in_utc: bool = False) -> pa.Table:
    """`in_utc` is for times that will be shown in another zone than their own."""
    if not needs_mending(table.schema):
        return table
    columns = [_mended(column, in_utc) if _is_odd(column.type) else column for column in table.columns]
    fields = zip(table.schema, told_apart(table.column_names), columns, strict=True)
    return pa.table(columns, pa.schema(field.with_name(name).with_type(one.type) for field, name, one in fields))


def told_apart(names: Sequence[str]) -> list[str]:
    """A repeated `x` becomes `x (1)` and `x (2)`, so that neither is read as `x`."""
    counts, met = Counter(names), Counter[str]()

    def numbered(name: str) -> str:
        met[name] += 1
        return numbered(name) if (new := f"{name} ({met[name]})") in counts else new

    return [name if counts[name] == 1 else numbered(name) for name in names]


def _is_odd(dtype: pa.DataType) -> bool:
    if isinstance(dtype, pa.TimestampType):
        return dtype.tz is not None and not is_zone(dtype.tz)
    if isinstance(dtype, pa.DictionaryType):
        return _is_odd(dtype.value_type)
    if isinstance(dtype, pa.BaseExtensionType):
        return _is_odd(dtype.storage_type)
    return isinstance(dtype, _FOREIGN) or any(_is_odd(dtype.field(i).type) for i in range(dtype.num_fields))


def _mended(column: pa.ChunkedArray, in_utc: bool) -> pa.ChunkedArray:
    import pyarrow.compute as pc

    dtype = column.type
    if isinstance(dtype, pa.DictionaryType):
        return _mended(column.cast(dtype.value_type), in_utc)
    if isinstance(dtype, pa.RunEndEncodedType):
        column = pc.run_end_decode(column)
        return _mended(column, in_utc) if _is_odd(column.type) else column
    if isinstance(dtype, pa.Decimal256Type):
        return column.cast(pa.float64())
    if isinstance(dtype, pa.TimestampType):
        plain, offset = column.cast(pa.timestamp(dtype.unit)), offset_of(dtype.tz)
        if name := "UTC" if in_utc else zone_name(dtype.tz):
            return column.cast(pa.timestamp(dtype.unit, name))
        if offset is None:
            # No day can be told in an unknown zone, so its instants become text, as a CSV file would hold them.
            return pc.binary_join_element_wise(plain.cast(pa.string()), "Z", "")
        return pc.add(plain, pa.scalar(offset, pa.duration(dtype.unit)))
    return pa.chunked_array([[None if value is None else str(value) for value in column.to_pylist()]], pa.string())
