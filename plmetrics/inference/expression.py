"""A metric with its interval as one aggregate, which is computed just as a table's is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core.callback import per_group
from plmetrics.core.columns import Column
from plmetrics.core.errors import naming
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import collect
from plmetrics.core.registry import Call, Definition
from plmetrics.core.terms import Rows
from plmetrics.inference.choice import measure
from plmetrics.inference.settings import Uncertainty
from plmetrics.kernels.groups import Groups

_GROUP, _MARK = "__group", "__interval"


class _Inputs(Grouped):
    """Rows with a column for each role, which messages call by the user's own names."""

    def __init__(self, name: str, rows: pl.LazyFrame, by: str | None, given: Mapping[str, Column]) -> None:
        super().__init__(name, rows, by)
        self.given = given

    def column(self, role: str, source: object) -> Column:
        return replace(self.given[role], expr=pl.col(role))


def with_interval(definition: Definition, call: Call, options: dict[str, Any]) -> pl.Expr:
    """A struct of `value`, `low` and `high`, or without `ci`, the value alone."""
    with naming(call.name):
        settings = Uncertainty.asked(options)
    if settings is None:
        return call.expression()

    def build(given: Mapping[str, Column]) -> pl.Expr:
        given = {role: column for role, column in given.items() if role != _MARK}

        def table(rows: pl.LazyFrame, by: str | None = None) -> pl.LazyFrame:
            data, ledger = _Inputs(call.name, rows, by, given), Ledger()
            value = data.evaluate(call, ledger)
            ends = ledger.derive(measure(data, ledger, definition, [call], settings).interval(value))
            return data.finish(data.gather(ledger), [("found", pl.struct(value.alias("value"), ends.struct.unnest()))])

        empty = table(pl.LazyFrame(schema={role: column.dtype for role, column in given.items()}))

        def kernel(groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
            found = collect(table(pl.DataFrame({**columns, _GROUP: groups.ids()}).lazy(), _GROUP))["found"]
            if (filled := groups.lengths > 0).all():
                return found
            return found.append(collect(empty)["found"]).gather(np.where(filled, filled.cumsum() - 1, filled.sum()))

        inputs = {role: column.expr for role, column in given.items()}
        # Constants take their length from a column, or else from the frame.
        long = next((one for one in inputs.values() if not one.meta.is_scalar()), pl.int_range(pl.len()))
        return per_group(kernel, Rows(long.is_null() | long.is_not_null()), inputs, empty.collect_schema()["found"])

    more = {_MARK: pl.lit(_MARK)} | ({} if settings.cluster is None else {"cluster": settings.cluster})
    return replace(call, inputs={**call.inputs, **more}).typed(build)


def has_interval(value: pl.Expr) -> bool:
    """Whether `with_interval` made this very expression. A user's own struct may have the same fields."""
    return any(pl.lit(_MARK).meta.eq(part) for part in value.meta.undo_aliases().meta.pop())
