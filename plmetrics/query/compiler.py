"""A query as one lazy plan: its tables, CTEs and subqueries, from the inside out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from plmetrics.core.errors import arg, opt
from plmetrics.core.limits import LIFT, lifted
from plmetrics.core.registry import BOUNDS
from plmetrics.core.table_logs import table_reached
from plmetrics.drift.reference import Reference
from plmetrics.query.clauses import MAX_GROUPING_SETS, count_sets, is_all, output_name, resolve_names
from plmetrics.query.engine import Engine
from plmetrics.query.functions import has_interval, in_aggregate, is_ours, refuse_equals
from plmetrics.query.names import Scope, UnknownName, exactly, is_bare, match, resolve_star, unknown
from plmetrics.query.stages import Stages
from plmetrics.query.sums import widen_sums
from plmetrics.query.syntax import TOO_DEEP, Node, SQLError, own_nodes, quoted, text_of
from plmetrics.query.table_calls import TableCall, table_called
from plmetrics.tables.catalogue import TABLES

MAX_SELECTS = 100
"""Counting a CTE once for each use, since the plan holds it that often."""
MAX_COPIES = 2_500
"""The same, counting a SELECT and all that it reads once for each of its grouping sets."""


@dataclass(frozen=True, eq=False)
class _Table:
    frame: pl.LazyFrame
    selects: int = 0
    copies: int = 0


Tables = Mapping[str, _Table]
_LAST = ("order", "limit", "offset")
_SPELLING = {"sample": "TABLESAMPLE", "pivots": "PIVOT", "locks": "FOR UPDATE", "db": "a schema", "joins": "JOIN"}


class Compiler:
    def __init__(self, engine: Engine, references: Mapping[str, Reference], allow_file_reads: bool) -> None:
        self.engine, self.references, self.allow_file_reads = engine, references, allow_file_reads
        self.selects = self.copies = 0

    def plan(self, query: Node, frames: Mapping[str, pl.LazyFrame]) -> pl.LazyFrame:
        try:
            plan = self.query(query, {name: _Table(frame) for name, frame in frames.items()})
        except RecursionError:
            raise SQLError(*TOO_DEEP) from None
        plan.collect_schema()
        return plan

    def query(self, node: Node, tables: Tables) -> pl.LazyFrame:
        tables = self._with(node, tables)
        if isinstance(node, exp.Select):
            self._prepare(node, tables, None)
            ours = any(map(is_ours, own_nodes(node)))
            return Stages(self.engine, self.references).run(node) if ours else self.engine.run(node)
        if not isinstance(node, exp.SetOperation | exp.Subquery | exp.Values):
            raise SQLError(f"{text_of(node)} is not supported as a table.")
        if isinstance(node, exp.Values):
            first = self.engine.run(exp.Values(expressions=node.expressions))
        else:
            first = self.query(node.this, tables)
        if not isinstance(node, exp.SetOperation):
            _refuse_others(node, "expressions", *_LAST)
            rest = {clause: node.args.get(clause) for clause in _LAST}
            if not any(rest.values()):
                return first
            node = exp.Select(**{**self.engine.everything(first).args, **rest})
        else:
            node.set("this", self.engine.everything(first))
            node.set("expression", self.engine.everything(self.query(node.expression, tables)))
        for ordered in node.args["order"].expressions if node.args.get("order") else ():
            for name in own_nodes(ordered):
                if is_ours(name):
                    raise SQLError(f"{name.name} cannot order a union.", "Select it, and order by its name.")
                if is_bare(name) and not is_all(name):
                    name.set("this", quoted(exactly("column", name.this, first.collect_schema().names())))
        return self.engine.run(node)

    def _with(self, node: Node, tables: Tables) -> Tables:
        if not (ctes := node.args.get("with_")):
            return tables
        if ctes.args.get("recursive"):
            raise SQLError("WITH RECURSIVE is not supported.")
        node.set("with_", None)
        for cte in ctes.expressions:
            selects, copies = self.selects, self.copies
            frame = _renamed(self.query(cte.this, tables), cte)
            hidden = match(cte.args["alias"].this, tables)
            tables = {name: table for name, table in tables.items() if name != hidden}
            tables[cte.alias] = _Table(frame, self.selects - selects, self.copies - copies)
            self.selects, self.copies = selects, copies
        return tables

    def _count(self, selects: int) -> None:
        self.selects += selects
        if self.selects > MAX_SELECTS:
            raise SQLError(f"the query has over {MAX_SELECTS} SELECTs, counting each use of a CTE.", "Split it up.")

    def _prepare(self, select: exp.Select, tables: Tables, outer: Scope | None) -> None:
        """Point the SELECT's sources at registered frames, and spell its names exactly."""
        self._count(1)
        before = self.copies
        select.set("expressions", [part for one in select.expressions for part in _with_bounds(one)])
        _refuse_intervals_as_numbers(select)
        if select.args.get("laterals"):
            raise SQLError("LATERAL is not supported.")
        if select.args.get("sample"):
            raise SQLError("TABLESAMPLE is not supported.")
        joins = select.args.get("joins") or []
        sources: dict[str, Sequence[str]] = {}
        merged: set[str] = set()
        for holder in [select.args["from_"], *joins] if select.args.get("from_") else []:
            alias, frame = self._source(holder.this, tables)
            if alias in sources:
                raise SQLError(f"two tables are called {alias!r}.", "Give one another name with AS.")
            columns = frame.collect_schema().names()
            holder.set("this", exp.table_(self.engine.register(frame), alias=quoted(alias)))
            for name in holder.args.get("using") or ():
                identifier = name if isinstance(name, exp.Identifier) else name.this
                found = exactly("column", identifier, columns)
                identifier.replace(quoted(found))
                merged.add(found)
            if holder.text("method").upper() == "NATURAL" or holder.text("kind").upper() in ("SEMI", "ANTI"):
                merged.update(name for name in columns if any(name in others for others in sources.values()))
            sources[alias] = columns
        scope = Scope(sources, merged, outer)
        stars = [node for node in own_nodes(select) if isinstance(node, exp.Star)]
        if renamed := [name for star in stars for name in resolve_star(star, scope)]:
            scope = Scope(sources, merged, Scope({"": renamed}, renamed, outer))
        for inner in own_nodes(select)[1:]:
            if isinstance(inner, exp.Query):
                self._subquery(inner, tables, scope)
        if not any(map(is_ours, own_nodes(select))):
            _keep_order_aliases(select, scope, translated=bool(self.engine.rules))
        for node in own_nodes(select):
            refuse_equals(node)
        resolve_names(select, scope)
        widen_sums(select, select, self.engine)
        self._copy(select, before)

    def _copy(self, select: exp.Select, before: int) -> None:
        """Count what was added since `before`, and the SELECT itself, once for each grouping set."""
        sets = count_sets(select.args.get("group"))
        self.copies = before + (self.copies - before + 1) * sets
        # With a metric, too many sets have a refusal of their own.
        refused = sets > MAX_GROUPING_SETS and any(map(is_ours, own_nodes(select)))
        if self.copies > (limit := lifted(MAX_COPIES)) and not refused:
            raise SQLError(
                f"its grouping sets would make {self.copies:,} SELECTs of the query, and the limit is {limit:,.0f}.",
                f"List the sets that you need, run the inner query first, or {LIFT}.",
            )

    def _subquery(self, node: Node, tables: Tables, scope: Scope) -> None:
        """A plain one stays in the text, where it may read the outer query's columns."""
        inner = node.this if isinstance(node, exp.Subquery) else node
        if isinstance(inner, exp.Select) and not any(map(is_ours, own_nodes(inner))):
            self._prepare(inner, self._with(inner, tables), scope)
        else:
            try:
                inner.replace(self.engine.everything(self.query(inner.copy(), tables)))
            except UnknownName as error:
                if error.name not in (*scope.sources, *scope.columns):
                    raise
                raise SQLError(
                    f"a subquery with a metric or a union cannot read {error.name!r} from the outer query.",
                    "Group it, and join the result.",
                ) from None

    def _source(self, node: Node, tables: Tables) -> tuple[str, pl.LazyFrame]:
        if isinstance(node, exp.Table):
            _refuse_others(node)
        name = f"__source{self.selects}_{id(node)}"
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            name = exactly("table", node.this, tables)
            self._count(tables[name].selects)
            self.copies += tables[name].copies
            frame = tables[name].frame
        elif isinstance(node, exp.Table) and (table := table_called(node.this)):
            name = table.name

            def run(query: Node, rows: pl.LazyFrame | None = None) -> pl.LazyFrame:
                if rows is None:
                    return self.query(query, tables)
                return self.query(exp.select("*", query).from_("__rows"), {**tables, "__rows": _Table(rows)})

            frame = TableCall(table, self.engine, self.references, tables, run).plan(node.this)
        elif isinstance(node, exp.Table):
            if not (called := node.this.name.lower()).startswith("read_") and not self.allow_file_reads:
                raise unknown("table function", called, TABLES)
            if not self.allow_file_reads:
                raise SQLError(
                    f"{text_of(node.this)} would read a file, which is off.",
                    f"Pass the data as a table, or pass {opt('allow_file_reads', True)}.",
                )
            if called == "read_parquet":
                _refuse_data_files(node.this, self.engine.params.values)
            frame = self.engine.run(exp.select("*").from_(exp.Table(this=node.this.copy())), reads_files=True)
        else:
            frame = self.query(node, tables)
        return node.alias or name, _renamed(frame, node)


def _refuse_data_files(call: Node, params: Mapping[str, object]) -> None:
    for node in call.find_all(exp.Literal, exp.Placeholder):
        path = node.name if isinstance(node, exp.Literal) else params[node.name]
        if isinstance(path, str) and (found := table_reached(path, set())):
            raise SQLError(
                f"{call.name} reaches the {found[0]} table {found[1]}, whose files include deleted rows.",
                "Read the table's own folder with pm.scan, and pass that as a table.",
            )


def _with_bounds(projection: Node) -> list[Node]:
    """A metric with an interval as three outputs, which the later clauses can then name."""
    if not has_interval(call := projection.unalias()):
        return [projection]
    name = output_name(projection)
    fields = {end: exp.Dot(this=exp.Paren(this=call.copy()), expression=exp.Var(this=end)) for end in BOUNDS}
    return [exp.Alias(this=field, alias=quoted(name + BOUNDS[end])) for end, field in fields.items()]


def _refuse_intervals_as_numbers(select: exp.Select) -> None:
    for node in select.find_all(exp.Func, exp.Binary, exp.Between, exp.In, exp.Neg):
        operands = [] if isinstance(node, exp.Dot) else node.iter_expressions()
        if any(has_interval(operand) for operand in operands):
            raise SQLError(
                f"a metric with {arg('ci')} is three columns, so it cannot be part of an expression.",
                "Select it on its own AS m, and use m, m_low and m_high in HAVING, ORDER BY or an outer query.",
            )


def _refuse_others(node: Node, *handled: str) -> None:
    """A table is rebuilt from its parts, so any part that is not handled would be lost."""
    for part, value in node.args.items():
        if value and part not in ("this", "alias", *handled):
            raise SQLError(f"{_SPELLING.get(part, part.upper())} is not supported in {text_of(node)}.")


def _keep_order_aliases(select: exp.Select, scope: Scope, *, translated: bool) -> None:
    """In ORDER BY, Polars reads an alias that hides a column as the alias. Written out, it would be applied twice."""
    aliases = [projection.alias for projection in select.expressions if isinstance(projection, exp.Alias)]
    for node in own_nodes(select.args["order"]) if select.args.get("order") else ():
        name = match(node.this, aliases) if is_bare(node) and not in_aggregate(node) else None
        if name is not None and name in scope.columns:
            if translated and not isinstance(node.parent, exp.Ordered):
                raise SQLError(
                    f"in ORDER BY, {name!r} could be the alias or the column.", "Give the alias another name."
                )
            node.replace(quoted(name))


def _renamed(frame: pl.LazyFrame, node: Node) -> pl.LazyFrame:
    """The columns under the names of `AS t (a, b)`, if there are any."""
    if not (names := node.alias_column_names):
        return frame
    old = frame.collect_schema().names()
    if len(names) > len(old):
        raise SQLError(f"{node.alias!r} is given {len(names)} column names, but has {len(old)} columns.")
    return frame.rename(dict(zip(old, names, strict=False)))
