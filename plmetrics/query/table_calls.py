"""The catalogue's tables as table functions: `FROM cutoffs(log, y, s, by => g)`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import polars as pl
from sqlglot import exp

from plmetrics.core import spec
from plmetrics.core.columns import named
from plmetrics.core.errors import arg
from plmetrics.core.registry import REGISTRY, other_names
from plmetrics.drift.reference import Reference
from plmetrics.query.clauses import output_name
from plmetrics.query.engine import Engine
from plmetrics.query.functions import NOT_CONSTANT, Calls, is_aggregate, matched, refuse_nesting
from plmetrics.query.names import UnknownName, exactly, is_bare, is_star, match
from plmetrics.query.stages import aggregate
from plmetrics.query.sums import widen_sums
from plmetrics.query.syntax import Node, SQLError, own_nodes, quoted, text_of
from plmetrics.tables.catalogue import TABLES, Table

_UNITS = {
    "year": "y",
    "quarter": "q",
    "month": "mo",
    "week": "w",
    "day": "d",
    "hour": "h",
    "minute": "m",
    "second": "s",
}


def table_called(node: Node) -> Table | None:
    return TABLES.get(node.name.lower()) if isinstance(node, exp.Anonymous) else None


class TableCall:
    """`run(query)` plans a query over the `tables` in scope, and `run(item, rows)` adds a column to the rows."""

    def __init__(
        self,
        table: Table,
        engine: Engine,
        references: Mapping[str, Reference],
        tables: Collection[str],
        run: Callable[..., pl.LazyFrame],
    ) -> None:
        self.table, self.engine, self.references, self.tables, self.run = table, engine, references, tables, run
        self.calls = Calls(engine.params, references, lambda node: named(self._held(node)))
        self.columns: list[str] = []
        self.computed: dict[str, Node] = {}

    def plan(self, call: Node) -> pl.LazyFrame:
        if not call.expressions or (rows := self._frame(call.expressions[0])) is None:
            raise SQLError(
                f"the first argument of {self.table.name} must be a table, a CTE or a subquery.",
                f"Write {self.table.name}(log, ...), with no quotes around the name.",
            )
        self.columns = rows.collect_schema().names()
        arguments = call.expressions[1:]
        self._unqualify(call.expressions[0], arguments)
        expressions: list[pl.Expr] = []
        if self.table.command == "sql":
            arguments, expressions = self._aggregates(arguments, rows)
        given = matched(self.table.name, arguments, self._parameters())
        options = {name: self._option(name, node) for name, node in given.items()}
        options |= {n: self._extended(one, strict=False) for n, one in options.items() if isinstance(one, pl.LazyFrame)}
        return self.table.plan(self._extended(rows, strict=True), options, *expressions).at_once()

    def _unqualify(self, table: Node, arguments: list[Node]) -> None:
        """In `binary(log, log.y, log.s)`, the columns are those of the first argument."""
        for node in (node for argument in arguments for node in own_nodes(argument)):
            owner = node.args.get("table") if isinstance(node, exp.Column) and len(node.parts) == 2 else None
            if owner and is_bare(table) and match(owner, [table.name]) and not match(owner, self.columns):
                node.set("table", None)

    def _parameters(self) -> dict[str, inspect.Parameter]:
        every = self.table.signature.parameters
        known = {name: one for name, one in every.items() if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
        if len(known) < len(every):
            # Python takes a summary's windows among the named expressions.
            known |= {name: TABLES["binary"].signature.parameters[name] for name in ("period", "overall")}
        return known

    def _frame(self, node: Node) -> pl.LazyFrame | None:
        if isinstance(node, exp.Query):
            return self.run(node)
        node = node.unnest()
        return self.run(exp.select("*").from_(exp.Table(this=node.this))) if is_bare(node) else None

    def _aggregates(self, arguments: list[Node], rows: pl.LazyFrame) -> tuple[list[Node], list[pl.Expr]]:
        """The options, and the other arguments as named aggregates."""
        options: list[Node] = []
        expressions = []
        for node in arguments:
            if isinstance(node, exp.Kwarg):
                if not is_aggregate(node.expression):
                    options.append(node)
                    continue
                node = exp.Alias(this=node.expression, alias=quoted(node.this.name))
            if not is_aggregate(value := node.unalias()):
                raise SQLError(
                    f"{self.table.name} takes calls of metrics and aggregates, not {text_of(value)}.",
                    "Do any arithmetic in the select list.",
                )
            refuse_nesting(value)
            name, holder = output_name(node), exp.Paren(this=value.copy())
            for one in filter(is_bare, own_nodes(holder)):
                one.set("this", quoted(exactly("column", one.this, self.columns)))
            widen_sums(holder, self.engine.everything(rows), self.engine, whole=True)
            expressions.append(aggregate(holder.this.pop(), self.engine, self.calls, self._held).alias(name))
        return options, expressions

    def _option(self, name: str, node: Node) -> Any:
        annotation = str(self._parameters()[name].annotation)
        if name == "reference":
            return self._reference(node)
        if "Metric" in annotation and self.calls.constant(node) is not None:
            return self._each(node, self._metric)
        if name not in self.table.roles:
            return self._each(node, lambda item: self._setting(name, item))
        if annotation == "Any" and self._is_table(node):
            return self._frame(node)
        found = self._each(node, lambda item: self._source(item, numbers="Threshold" in annotation))
        if annotation.startswith("Models") and isinstance(found, list):
            models = {one if isinstance(one, str) else one.meta.output_name(): one for one in found}
            if len(models) < len(found):
                raise SQLError(f"{self.table.name}: two models have one name.", "Write {old: a, new: b}.")
            return models
        return found

    def _each(self, node: Node, read: Callable[[Node], Any]) -> Any:
        """Lists and `{name: value}` keep their shape."""
        if isinstance(node, exp.Paren):
            return self._each(node.this, read)
        if isinstance(node, exp.Array | exp.Tuple):
            return [self._each(item, read) for item in node.expressions]
        if isinstance(node, exp.Struct) and all(isinstance(pair, exp.PropertyEQ) for pair in node.expressions):
            pairs = {pair.this.name: self._each(pair.expression, read) for pair in node.expressions}
            if len(pairs) < len(node.expressions):
                raise SQLError(f"{text_of(node)} has a name twice.")
            return pairs
        return read(node)

    def _setting(self, name: str, node: Node) -> Any:
        if isinstance(node, exp.Interval) and (unit := _UNITS.get(node.text("unit").lower().removesuffix("s"))):
            return node.name + unit
        if (value := self.calls.constant(node)) is not NOT_CONSTANT:
            return value
        if node.find(exp.Column, exp.Query) or is_star(node):
            raise SQLError(
                f"{self.table.name}: {arg(name)} takes a constant, not {text_of(node)}.", "Text goes in single quotes."
            )
        return self.run(exp.select(node.copy())).collect().item()

    def _source(self, node: Node, *, numbers: bool) -> Any:
        """A column by its name, in quotes or not, or any scalar expression."""
        value = self.calls.constant(node)
        if value is None or isinstance(value, str | list | tuple) or (numbers and value is not NOT_CONSTANT):
            return value
        held = self._held(node.unalias(), node.alias)
        return named(held).alias(node.alias) if node.alias not in ("", held) else held

    def _metric(self, node: Node) -> Any:
        """A name, or a call with options alone: `recall(weight => amount) AS by_value`."""
        call = node.unalias()
        value = call.name if is_bare(call) or isinstance(call, exp.Anonymous) else self.calls.constant(call)
        if value is NOT_CONSTANT or any(not isinstance(one, exp.Kwarg) for one in call.expressions):
            raise SQLError(
                f"{self.table.name} takes a metric's name and options, not {text_of(call)}.",
                "Write 'recall', or recall(threshold => 0.4) AS name.",
            )
        if not isinstance(value, str):
            return value
        typed = value if value in REGISTRY else value.lower()
        name, options = (typed, {}) if typed in REGISTRY else other_names().get(typed, (typed, {}))
        for one in call.expressions:
            if (option := one.this.name.lower()) in options:
                raise SQLError(f"{typed} is given {arg(option)} twice.")
            options = {**options, option: self._each(one.expression, lambda item: self._source(item, numbers=True))}
        given: dict[str, Any] = {"alias": node.alias or (None if typed == name else typed), **options}
        return spec.metric(name, **given)

    def _is_table(self, node: Node) -> bool:
        return isinstance(node, exp.Query) or (is_bare(node) and not match(node.this, self.columns))

    def _reference(self, node: Node) -> Any:
        if (value := self.calls.constant(node)) is not NOT_CONSTANT:
            return self.references.get(value, value) if isinstance(value, str) else value
        if is_bare(node) and match(node.this, self.tables) and match(node.this, self.columns):
            raise SQLError(
                f"{arg('reference')} could be the table or the column {node.name!r}.",
                f"Write (SELECT * FROM {node.name}), or {node.name} = TRUE.",
            )
        if self._is_table(node):
            return self._frame(node)
        return named(self._held(node)).alias(output_name(node))

    def _held(self, node: Node, wanted: str = "") -> str:
        """The name of the column that holds the expression."""
        if is_bare(node):
            return exactly("column", node.this, self.columns)
        if is_star(node) or any(map(is_aggregate, own_nodes(node))):
            raise SQLError(f"{self.table.name} takes a value for each row, not {text_of(node)}.", "Use a subquery.")
        name = (wanted or text_of(node).replace('"', "")[:60]).lstrip("^*")
        while name in self.columns or name in self.computed:
            name += "_"
        self.computed[name] = node.copy()
        return name

    def _extended(self, rows: pl.LazyFrame, *, strict: bool) -> pl.LazyFrame:
        """With the computed columns. A second table gets those that it can, since it need not have every key."""
        for name, node in self.computed.items():
            try:
                rows = self.run(exp.Alias(this=node.copy(), alias=quoted(name)), rows)
            except UnknownName:
                if strict:
                    raise
        return rows
