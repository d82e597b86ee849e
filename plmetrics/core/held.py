"""Gathering the terms that hold a group's rows, without the hash table and the lists that `group_by` would build."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from plmetrics.core.callback import Computed, as_array, is_wide, sortable
from plmetrics.core.terms import Fault, Sum, Term
from plmetrics.kernels.groups import Groups
from plmetrics.kernels.scattering import FEW_GROUPS, Chunks, Codes, narrowest
from plmetrics.kernels.threads import PARALLEL_ROWS

_TERMS = "__terms"


def can_scatter(term: Term) -> bool:
    return isinstance(term, Computed) and term.scatters


def ride_along(plain: Iterable[Term], held: Iterable[Term]) -> bool:
    """Whether these streaming terms only count rows, by columns that are in memory for the `held` ones anyway."""
    plain = list(plain)
    counting = all(isinstance(term, Fault) or (isinstance(term, Sum) and term.counts) for term in plain)
    return counting and _read(term.aggregate() for term in plain).keys() <= _read(t.aggregate() for t in held).keys()


def _read(values: Iterable[pl.Expr]) -> dict[str, None]:
    return dict.fromkeys(name for value in values for name in value.meta.root_names())


def gather_held(rows: pl.LazyFrame, keys: Sequence[str], terms: Mapping[str, Term]) -> pl.LazyFrame:
    """The same as `rows.group_by(keys).agg(terms)`, for terms that `can_scatter` or `ride_along`."""
    values = {name: term.aggregate() for name, term in terms.items()}
    rows = rows.select(pl.selectors.by_name(dict.fromkeys(keys) | _read(values.values())))
    packed = [*keys, pl.struct(pl.selectors.by_name(terms)).alias(_TERMS)]

    def gather(frame: pl.DataFrame) -> pl.DataFrame:
        found = _scattered(frame, keys, terms) if frame.height >= PARALLEL_ROWS else None
        return (frame.group_by(keys).agg(**values) if found is None else found).select(packed)

    # A later filter on a key goes on to the scan. One on a term stops at `unnest`.
    schema = rows.group_by(keys).agg(**values).select(packed).collect_schema()
    found = rows.map_batches(
        gather, schema=schema, predicate_pushdown=True, projection_pushdown=False, slice_pushdown=False
    )
    return found.unnest(_TERMS)


def _scattered(frame: pl.DataFrame, keys: Sequence[str], terms: Mapping[str, Term]) -> pl.DataFrame | None:
    """None for the rare input that is left to Polars: a key that is no plain value, or a row that fails a guard."""
    if not has_codes(frame.select(keys)):
        return None
    faults = {name: term for name, term in terms.items() if isinstance(term, Fault)}
    counts = {name: term.amount() for name, term in terms.items() if isinstance(term, Sum)}
    failed = {name: pl.any_horizontal(bad.any() for bad in fault.guards) for name, fault in faults.items()}
    marks = frame.with_columns(**counts, **failed)
    if any(marks[name].any() for name in faults):
        return None
    codes = codes_of(frame.select(keys))
    columns = [_computed(term, frame, codes).alias(name) for name, term in terms.items() if isinstance(term, Computed)]
    occurs = codes.sizes > 0
    found = frame.select(keys)[codes.a_row_of_each(occurs)]
    columns += [pl.Series(name, dtype=pl.UInt16).clear(found.height) for name in faults]
    columns += [pl.Series(name, _among(codes, marks[name]).sizes[occurs], pl.Int64) for name in counts]
    return found.hstack(columns)


def _among(codes: Codes, marked: pl.Series) -> Codes:
    return codes if marked.all() else Codes(pl.Series(codes.values).filter(marked).to_numpy(), codes.count)


def _computed(term: Computed, frame: pl.DataFrame, every: Codes) -> pl.Series:
    inputs = term.inputs()
    # Unlike `select`, this gives a constant a value in every row.
    flat = frame.with_columns(value.alias(f"{_TERMS} {role}") for role, value in inputs.items())
    columns = {role: flat[f"{_TERMS} {role}"] for role in inputs}
    if (codes := _among(every, used := columns.pop("used"))) is not every:
        columns = {role: column.filter(used) for role, column in columns.items()}
    flags = [role for role, column in columns.items() if column.dtype == pl.Boolean]
    fine, found = codes, {}
    if flags and 2 * codes.count < 256:
        # While the codes still fit a byte, it is cheaper to group by a label than to move it.
        fine = codes.by_flag(as_array(columns.pop(flags[0])))
        found[flags[0]] = pl.Series(np.tile(np.arange(2, dtype=np.uint8), codes.count).repeat(fine.sizes)) == 1
    found |= zip(columns, map(pl.Series, fine.in_order([*map(chunks_of, columns.values())])), strict=True)
    return term.kernel(Groups.of_lengths(codes.sizes[every.sizes > 0]), found)


def chunks_of(column: pl.Series) -> Chunks:
    if column.dtype == pl.Boolean:
        return Chunks([as_array(column)])
    long = len(column) >= column.n_chunks() * PARALLEL_ROWS // 8 and not is_wide(column.dtype)
    return Chunks([sortable(chunk) for chunk in (column.get_chunks() if long else [column])])


def has_codes(keys: pl.DataFrame) -> bool:
    return not any(dtype.is_nested() or dtype in (pl.Null, pl.Object) for dtype in keys.dtypes)


def codes_of(keys: Iterable[pl.Series]) -> Codes:
    codes, *others = map(_of_key, keys)
    for more in others:
        codes = codes.split(more)
        if codes.count > FEW_GROUPS:
            codes = _of_key(pl.Series(codes.values))
    return codes


def _of_key(key: pl.Series) -> Codes:
    if key.dtype == pl.String:
        key = key.cast(pl.Categorical(pl.Categories.random()))
    key = key.cast(pl.UInt8) if key.dtype == pl.Boolean else key.to_physical()
    if key.dtype.is_integer() and not is_wide(key.dtype) and key.null_count() < len(key):
        if key.has_nulls():
            return codes_of([key.fill_null(strategy="min"), key.is_null()])
        if codes := Codes.of_integers(chunks_of(key)):
            return codes
    rows = key.to_frame("key")
    levels = rows.unique().with_row_index()
    places = rows.join(levels, on="key", how="left", nulls_equal=True, maintain_order="left")["index"]
    return Codes(places.to_numpy().astype(narrowest(levels.height)), levels.height)
