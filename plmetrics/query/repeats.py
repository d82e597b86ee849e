"""Polars writes an operand of NULLIF, BETWEEN and many others out several times, so nesting them multiplies."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import Any

import polars as pl
from sqlglot import exp

from plmetrics.core.limits import LIFT, lifted
from plmetrics.query.syntax import Node, SQLError, column, text_of

MAX_REPEATS = 50_000
"""The terms that repeating may add to a query. Polars takes a few seconds to plan them."""
_FEW = 1_000


def tractable(root: Node) -> Node:
    """The query with any long chain of NULLIF written flat, or an error if it repeats too much even so."""
    if _repeats(root) <= _FEW:
        return root
    for node in list(root.dfs()):
        if (inner := _nulled(node)) and _nulled(inner):
            node.expressions[0].replace(_flat(inner))
    if (repeats := _repeats(root)) > (limit := lifted(MAX_REPEATS)):
        raise SQLError(
            f"nested calls repeat their operands, which adds {repeats:,} terms, and the limit is {limit:,.0f}.",
            f"Split the expression into steps with WITH, or {LIFT}.",
        )
    return root


def _nulled(node: Node) -> Node | None:
    """The first operand, if this is a NULLIF."""
    if isinstance(node, exp.Anonymous) and node.name.upper() == "NULLIF" and len(node.expressions) == 2:
        first: Node = node.expressions[0]
        while isinstance(first, exp.Paren):
            first = first.this
        return first
    return None


def _flat(node: Node) -> Node:
    """NULLIF(NULLIF(x, a), b) as CASE x WHEN b THEN NULL WHEN a THEN NULL ELSE x END."""
    branches = []
    while inner := _nulled(node):
        branches.append(exp.If(this=node.expressions.pop(), true=exp.Null()))
        node = inner
    return exp.Case(this=node.copy(), ifs=branches, default=node)


def _repeats(root: Node) -> int:
    """How many more terms Polars makes of the tree than it has."""
    sizes: dict[int, int] = {}
    for node in reversed(list(root.bfs())):
        sizes[id(node)] = 1 + sum(sizes[id(child)] for child in node.iter_expressions())
        if _is_operand(node) and not isinstance(node, exp.Binary | exp.Unary | exp.Column | exp.Query):
            operands: list[Node] = []
            outline = _outline(node, operands)
            if not all(isinstance(operand, exp.Column) for operand in operands):
                uses = _uses(text_of(outline))
                sizes[id(node)] += sum(max(uses[str(i)] - 1, 0) * sizes[id(one)] for i, one in enumerate(operands))
    return sizes[id(root)] - len(sizes)


def _is_operand(node: Node) -> bool:
    """A value of its own, unlike a constant, a branch of CASE, or the call before OVER."""
    if isinstance(node, exp.Literal | exp.Null | exp.Boolean) or (isinstance(node, exp.Neg) and node.this.is_number):
        return False
    if isinstance(node.parent, exp.Window | exp.Filter | exp.WithinGroup) and node.arg_key == "this":
        return False
    return isinstance(node, exp.Condition | exp.Subquery | exp.Filter | exp.WithinGroup) and node.arg_key != "ifs"


def _outline(node: Node, operands: list[Node]) -> Node:
    """A copy with a numbered column for each operand, which is added to `operands`."""

    def part(value: Any) -> Any:
        if isinstance(value, list):
            return [part(item) for item in value]
        if not isinstance(value, Node):
            return value
        if not _is_operand(value):
            return _outline(value, operands)
        operands.append(value)
        return column(str(len(operands) - 1))

    return type(node)(**{name: part(value) for name, value in node.args.items()})


@lru_cache(maxsize=1024)
def _uses(text: str) -> Counter[str]:
    """Polars knows which of its functions repeat an operand, so there is no list of them here."""
    try:
        return Counter(pl.sql_expr(text).meta.root_names())
    except pl.exceptions.PolarsError:
        return Counter()
