"""Gathering many small groups, such as queries, whose rows usually lie together, so that none has to be hashed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from plmetrics.core.callback import Computed, on_used_rows
from plmetrics.core.terms import Term
from plmetrics.kernels.groups import Groups

_RUN = "__run"
# Groups that are scattered usually show that in their first rows.
_GLANCE = 1 << 14


def gather_runs(rows: pl.LazyFrame, keys: Sequence[str], terms: Mapping[str, Term]) -> pl.LazyFrame:
    """The same as `rows.group_by(keys).agg(terms)`."""
    values = {name: term.aggregate() for name, term in terms.items()}
    computed = {name: term for name, term in terms.items() if isinstance(term, Computed)}
    others = {name: value for name, value in values.items() if name not in computed}
    schema = rows.group_by(keys).agg(**values).collect_schema()

    def gather(frame: pl.DataFrame) -> pl.DataFrame:
        groups = _runs(frame, keys) if frame.height and _runs(frame.head(_GLANCE), keys) else None
        if groups is None:
            return frame.group_by(keys).agg(**values)
        found = frame.select(keys)[groups.starts]
        if others:
            run = pl.Series(_RUN, np.repeat(np.arange(len(groups), dtype=np.uint32), groups.lengths)).set_sorted()
            found = found.hstack(frame.with_columns(run).group_by(_RUN, maintain_order=True).agg(**others))
        for name, term in computed.items():
            found = found.with_columns(on_used_rows(term.kernel, groups, frame.select(**term.inputs())).alias(name))
        return found.select(schema.names())

    read = dict.fromkeys([*keys, *(name for value in values.values() for name in value.meta.root_names())])
    return rows.select(pl.selectors.by_name(read)).map_batches(
        gather, schema=schema, predicate_pushdown=False, projection_pushdown=False, slice_pushdown=False
    )


def _runs(frame: pl.DataFrame, keys: Sequence[str]) -> Groups | None:
    """The stretches of equal keys, if each is a whole group."""
    fresh = pl.any_horizontal(pl.col(key).slice(1).ne_missing(pl.col(key).head(frame.height - 1)) for key in keys)
    starts = np.append(0, frame.select(fresh.arg_true()).to_series().to_numpy().astype(np.int64) + 1)
    return Groups(np.append(starts, frame.height)) if frame.select(keys)[starts].n_unique() == len(starts) else None
