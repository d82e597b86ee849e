"""A SELECT that calls our functions, run clause by clause on one flat frame."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain

import polars as pl
from sqlglot import exp

from plmetrics.core.columns import named
from plmetrics.core.errors import col
from plmetrics.drift.reference import Reference
from plmetrics.query import clauses
from plmetrics.query.engine import Engine, Pending
from plmetrics.query.functions import (
    WRAPPERS,
    Calls,
    called,
    is_aggregate,
    is_grouping,
    is_ours,
    metric_name,
    refuse_nesting,
    row_wise_name,
)
from plmetrics.query.names import is_star
from plmetrics.query.syntax import Node, SQLError, column, meaning, own_nodes, quoted, text_of

_LATER = ("group", "having", "qualify", "order", "distinct")
_KNOWN = {"expressions", "from_", "joins", "where", "limit", "offset", *_LATER}
_INSIDE_AGGREGATE = (exp.Distinct, exp.Order, exp.Ordered, exp.Limit, exp.Where, *WRAPPERS)


def _rewrite(root: Node, replacement: Callable[[Node], Node | None]) -> Node:
    """A copy of `root` with the outermost nodes for which there is a replacement replaced."""
    holder = exp.Paren(this=root.copy())
    pending = [holder.this]
    while pending:
        node = pending.pop()
        if (new := replacement(node)) is not None:
            node.replace(new)
        elif not isinstance(node, exp.Query):
            pending += node.iter_expressions(reverse=True)
    result: Node = holder.this.pop()
    return result


def _is_bound(node: Node) -> bool:
    """Whether it is a field of a metric's interval. No query's own text has a keyword after a dot."""
    return isinstance(node, exp.Dot) and isinstance(node.expression, exp.Var)


def _refuse_correlation(query: Node) -> None:
    own = {table.alias for table in query.find_all(exp.Table)}
    for node in query.find_all(exp.Column):
        if node.table and not node.args.get("db") and node.table not in own and node.this.args.get("quoted"):
            raise SQLError(
                f"a subquery that reads the outer column {text_of(node)} is not supported beside a metric.",
                "Use a JOIN.",
            )


def aggregate(node: Node, engine: Engine, calls: Calls, held: Callable[[Node], str]) -> pl.Expr:
    """A metric's or an aggregate's call. `held` names the column that holds an operand."""
    if metric_name(called(node)):
        return calls.metric(node)

    def operand(inner: Node) -> Node | None:
        wrapped = isinstance(inner.parent, (exp.Paren, *WRAPPERS)) and inner.arg_key == "this"
        if inner.parent is None or wrapped or isinstance(inner, (exp.Star, *_INSIDE_AGGREGATE)):
            return None
        # A constant is a setting, such as a quantile, unless it is the very thing to aggregate.
        constant = not any(isinstance(n, exp.Column) for n in own_nodes(inner))
        position = inner.parent.index if isinstance(inner.parent, exp.Order) else inner.index
        is_setting = position or isinstance(inner.parent, exp.Limit) or inner.find_ancestor(exp.WithinGroup)
        return inner.copy() if constant and is_setting else column(held(inner))

    value = engine.expression(_rewrite(node, operand))
    if not value.meta.is_scalar():
        raise SQLError(f"{text_of(node)} is not one value for each group.", "Make its settings constants.")
    return value


class Stages:
    """FROM and WHERE, then GROUP BY, HAVING, windows, QUALIFY and the rest.

    Polars SQL evaluates every ordinary expression, as a column that is added to `rows`.
    """

    def __init__(self, engine: Engine, references: Mapping[str, Reference]) -> None:
        self.engine = engine
        self.calls = Calls(engine.params, references, lambda node: named(self._column(node)))
        self.rows = Pending(engine, pl.LazyFrame({"__one": [1]}))
        self._taken: set[str] = set()
        self._known: dict[Hashable, str] = {}

    def run(self, select: exp.Select) -> pl.LazyFrame:
        if other := [clause for clause, value in select.args.items() if value and clause not in _KNOWN]:
            raise SQLError(f"{other[0].upper()} is not supported beside a metric.", "Put it in a subquery.")
        for node in chain(*map(own_nodes, select.args.get("joins") or ())):
            if is_ours(node):
                raise SQLError(f"{node.name} is not supported in a JOIN condition.", "Compute it in a subquery.")
        refuse_nesting(select)
        names = self._flatten(select)
        if duplicate := next((name for i, name in enumerate(names) if name in names[:i]), None):
            raise SQLError(f"two output columns would be called {duplicate!r}.", "Name one of them with AS.")
        self._filter(select, "where")
        outputs = [p.unalias() for p in select.expressions]
        later = [select.args[clause] for clause in _LATER[1:] if select.args.get(clause)]
        reduces = any(map(is_aggregate, chain(*map(own_nodes, [*outputs, *later]))))
        if reduces or select.args.get("group"):
            self._group(select, clauses.grouping_sets(select.args.get("group"), outputs))
        self._filter(select, "having")
        self._everywhere(select, lambda node: self._window(node) if isinstance(node, exp.Window) else None)
        self._filter(select, "qualify")
        return self._finish(select, names)

    def _fresh(self, wanted: str) -> str:
        """A name for a new column. Messages show it, so it is as near to the user's own words as can be."""
        name = f"({wanted})" if wanted == "*" or wanted.startswith("^") else wanted
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _everywhere(self, select: exp.Select, replacement: Callable[[Node], Node | None], *more: str) -> None:
        select.set("expressions", [_rewrite(projection, replacement) for projection in select.expressions])
        for clause in (*more, *_LATER):
            if select.args.get(clause):
                select.set(clause, _rewrite(select.args[clause], replacement))

    def _flatten(self, select: exp.Select) -> list[str]:
        """Run FROM, and refer to its columns by plain names from here on. Gives the outputs' names."""
        source = exp.Select(**{part: select.copy().args.get(part) for part in ("from_", "joins")})
        where = select.args.get("where")
        if where and source.args.get("from_") and not any(map(is_ours, own_nodes(where))):
            source.set("where", where.pop())
        elif where and (node := next((n for n in own_nodes(where) if metric_name(n)), None)):
            raise SQLError(f"{node.name} cannot be in WHERE.", "Use HAVING, or QUALIFY if it has OVER.")
        stars, names = [], []
        outputs: list[Node] = []
        for projection in select.expressions:
            if is_star(projection):
                found = self.engine.run(source.select(projection.copy())).collect_schema().names()
                if source.args.get("joins") or projection.find(exp.Alias):
                    stars.append(projection.copy())
                    self._taken.update(found)
                    outputs += [exp.Var(this=name) for name in found]
                else:
                    # Spelt as any other mention of the column is, so that GROUP BY knows them for one.
                    table = source.args["from_"].this.alias
                    outputs += [exp.Column(this=quoted(name), table=quoted(table)) for name in found]
                names += found
            else:
                outputs.append(projection.unalias())
                names.append(clauses.output_name(projection))
        for node in outputs:
            node.meta["from_star"] = isinstance(node, exp.Var)
        select.set("expressions", outputs)
        self._order_by_position(select, names)
        read: dict[str, exp.Alias] = {}

        def flat(node: Node) -> Node | None:
            if isinstance(node, exp.Var) and node.meta.get("from_star"):
                return column(node.name)
            if isinstance(node, exp.Query):
                _refuse_correlation(node)
            if not isinstance(node, exp.Column):
                return None
            if is_star(node):
                raise SQLError(f"{text_of(node)} is not supported inside an expression.", "Use * or a column.")
            if (text := text_of(node)) not in read:
                read[text] = exp.alias_(node.copy(), self._fresh(node.name), quoted=True)  # type: ignore[assignment]
            return column(read[text].alias)

        self._everywhere(select, flat, "where")
        if source.args.get("from_"):
            self.rows = Pending(self.engine, self.engine.run(source.select(*([*stars, *read.values()] or ["*"]))))
        return names

    def _order_by_position(self, select: exp.Select, names: Sequence[str]) -> None:
        """Turn output names and ALL into ordinals, which no later rewriting can confuse with a column."""
        for key in list(clauses.distinct_on(select)):
            if key.meta.get("is_output"):
                key.replace(exp.Literal.number(names.index(key.name) + 1))
        order = select.args.get("order")
        for ordered in list(order.expressions) if order else ():
            if clauses.is_all(ordered.this):
                every = [ordered.copy() for _ in names]
                for i, copy in enumerate(every):
                    copy.set("this", exp.Literal.number(i + 1))
                order.set("expressions", every)  # type: ignore[union-attr]
            elif ordered.this.meta.get("is_output"):
                ordered.set("this", exp.Literal.number(names.index(ordered.this.name) + 1))

    def _column(self, node: Node) -> str:
        """The name of a column of `rows` that holds the expression."""
        node = node.unnest() if isinstance(node, exp.Paren) else node
        if isinstance(node, exp.Column):
            return node.name
        if (key := meaning(node)) not in self._known:
            name = self._fresh(text_of(node).replace('"', "")[:60])
            function = row_wise_name(node)
            if _is_bound(node):
                self.rows.add(name, named(self._column(node.this)).struct.field(node.expression.name))
            else:
                self.rows.add(name, self.calls.row_wise(node, function) if function else self._plain(node))
            self._known[key] = name
        return self._known[key]

    def _plain(self, node: Node) -> Node:
        """The expression with our row-wise functions as columns, so that Polars SQL can read it."""
        return _rewrite(
            node, lambda inner: column(self._column(inner)) if row_wise_name(inner) or _is_bound(inner) else None
        )

    def _filter(self, select: exp.Select, clause: str) -> None:
        if condition := select.args.get(clause):
            plain = self._plain(condition.this)
            self.rows = Pending(self.engine, self.engine.run(self.engine.everything(self.rows.frame()).where(plain)))
            select.set(clause, None)

    def _group(self, select: exp.Select, sets: Sequence[Sequence[Node]]) -> None:
        select.set("group", None)
        keys = {meaning(node): self._column(node) for node in chain(*sets)}
        values: dict[str, pl.Expr] = {}
        found: dict[Hashable, str] = {}
        groupings: dict[str, list[str]] = {}

        def grouped(node: Node) -> Node | None:
            if isinstance(node, exp.Literal | exp.Identifier | exp.Ordered | exp.Order):
                return None
            if (key := meaning(node)) in keys:
                return column(keys[key])
            if is_aggregate(node):
                if key not in found:
                    found[key] = self._fresh(called(node).name.lower())
                    values[found[key]] = aggregate(node, self.engine, self.calls, self._column)
                return column(found[key])
            if is_grouping(node):
                if not all(meaning(argument) in keys for argument in node.expressions):
                    raise SQLError("GROUPING takes only expressions that are in GROUP BY.")
                groupings[name := self._fresh("grouping")] = [keys[meaning(argument)] for argument in node.expressions]
                return column(name)
            if isinstance(node, exp.Column):
                raise SQLError(f"{col(node.name)} is not in GROUP BY.", "Add it there, or put it in an aggregate.")
            return None

        self._everywhere(select, grouped)
        for projection in list(select.expressions):
            # Elsewhere a literal may be an ordinal or a setting.
            if isinstance(projection, exp.Literal) and meaning(projection) in keys:
                projection.replace(column(keys[meaning(projection)]))
        frame = self.rows.frame()
        schema, every = frame.collect_schema(), list(dict.fromkeys(keys.values()))
        aggregates = [value.alias(name) for name, value in values.items()] or [pl.len().alias(self._fresh("len"))]
        parts = []
        for nodes in sets:
            # Each subtotal is computed from its own rows.
            own = list(dict.fromkeys(keys[meaning(node)] for node in nodes))
            part = frame.group_by(map(named, own)).agg(aggregates) if own else frame.select(aggregates)
            absent = [pl.lit(None, schema[name]).alias(name) for name in every if name not in own]
            for name, asked in groupings.items():
                bits = sum((key not in own) << i for i, key in enumerate(reversed(asked)))
                absent.append(pl.lit(bits, pl.Int64).alias(name))
            parts.append(part.with_columns(absent) if absent else part)
        self.rows = Pending(self.engine, parts[0] if len(parts) == 1 else pl.concat(parts, how="diagonal"))
        self._known.clear()

    def _window(self, node: exp.Window) -> Node:
        if not (name := metric_name(called(node.this))):
            return column(self._column(node))
        if node.args.get("spec") or node.args.get("order"):
            what = "a window frame" if node.args.get("spec") else "ORDER BY, which implies a window frame,"
            raise SQLError(f"{what} is not supported for {name}.", "Use OVER (PARTITION BY ...) alone.")
        if (key := meaning(node)) not in self._known:
            value = self.calls.metric(node.this)
            partition = [named(self._column(part)) for part in node.args.get("partition_by") or ()]
            self._known[key] = self._fresh(name)
            self.rows.add(self._known[key], value.over(partition) if partition else value)
        return column(self._known[key])

    def _finish(self, select: exp.Select, names: Sequence[str]) -> pl.LazyFrame:
        held = [self._column(projection) for projection in select.expressions]
        ordered = [item.this for item in select.args["order"].expressions] if select.args.get("order") else []
        for clause, keys in (("ORDER BY", ordered), ("DISTINCT ON", list(clauses.distinct_on(select)))):
            for key in keys:
                position = clauses.at_position(key, select.expressions, clause)
                key.replace(column(self._column(key) if position is None else held[position]))
        last = self.engine.everything(self.rows.frame()).select(*map(column, dict.fromkeys(held)), append=False)
        for clause in ("distinct", "order", "limit", "offset"):
            last.set(clause, select.args.get(clause))
        return self.engine.run(last).select(named(source).alias(name) for source, name in zip(held, names, strict=True))
