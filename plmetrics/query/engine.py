"""Polars SQL, over tables that are registered under private names."""

from __future__ import annotations

import re

import polars as pl
from sqlglot import exp

from plmetrics.core.registry import REGISTRY, ROW_WISE, suggestion
from plmetrics.query.params import Params
from plmetrics.query.syntax import Node, SQLError, text_of

_COMMON = (
    *("avg", "count", "max", "median", "min", "quantile_cont", "stddev", "sum", "variance"),
    *("abs", "ceil", "coalesce", "floor", "greatest", "least", "nullif", "round", "sqrt"),
    *("concat", "date_part", "date_trunc", "length", "lower", "replace", "strftime", "substr", "upper"),
    *("dense_rank", "lag", "lead", "rank", "row_number"),
)


class Engine:
    def __init__(self, params: Params) -> None:
        self.params = params
        self._context = pl.SQLContext(allow_file_reads=False, allow_file_writes=False)
        self._count = 0

    def register(self, frame: pl.LazyFrame) -> str:
        self._count += 1
        self._context.register(name := f"__table{self._count}", frame)
        return name

    def everything(self, frame: pl.LazyFrame) -> exp.Select:
        return exp.select("*").from_(self.register(frame))

    def run(self, query: Node, *, reads_files: bool = False) -> pl.LazyFrame:
        context = pl.SQLContext(allow_file_reads=True, allow_file_writes=False) if reads_files else self._context
        try:
            return context.execute(text_of(self.params.bind(query.copy(), self.everything)), eager=False)
        except (pl.exceptions.SQLInterfaceError, pl.exceptions.SQLSyntaxError) as error:
            raise refusal(error) from None

    def expression(self, node: Node) -> pl.Expr:
        try:
            return pl.sql_expr(text_of(self.params.bind(node.copy(), self.everything)))
        except (pl.exceptions.SQLInterfaceError, pl.exceptions.SQLSyntaxError) as error:
            raise refusal(error) from None


def refusal(error: Exception) -> SQLError:
    if found := re.search(r"unsupported function '([^']+)'", str(error)):
        return SQLError(
            f"sql: there is no function {found[1]!r}.", suggestion(found[1], [*REGISTRY, *ROW_WISE, *_COMMON])
        )
    return SQLError(f"sql: {error}")
