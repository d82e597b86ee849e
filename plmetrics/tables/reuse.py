"""A table's plan, made once for a call and its columns' dtypes, and then run on any rows that have them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from plmetrics.core.registry import BUILT_IN, REGISTRY
from plmetrics.core.reuse import key_of, reused, texts
from plmetrics.tables.plans import Plan

if TYPE_CHECKING:
    from plmetrics.tables.catalogue.entry import Table


def reused_plan(table: Table, rows: pl.LazyFrame, options: Mapping[str, Any], inputs: Sequence[Any]) -> Plan | None:
    """None if the call is not plain data, or names a user's metric, whose formula may read what has since changed."""
    if (call := key_of((inputs, options))) is None:
        return None
    words = set(texts(call))
    if any(REGISTRY.get(word) is not BUILT_IN.get(word) for word in words):
        return None
    schema = rows.collect_schema()
    read = {name: dtype for name, dtype in schema.items() if name in words}
    if (dtypes := key_of(read)) is None:
        return None

    def build() -> Plan:
        # The plan outlives the call, so it must hold neither the rows nor a list that the caller can change.
        return table.plan(pl.LazyFrame(schema=dict.fromkeys(schema, pl.Null) | read), *deepcopy((options, *inputs)))

    plan = reused((table, call, dtypes, *schema), build)
    data = copy(plan.data)
    data.use(rows)
    return replace(plan, data=data)
