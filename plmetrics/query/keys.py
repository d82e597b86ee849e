"""The columns that a query uses only to tell rows apart."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from plmetrics.query.dialects.rules import rules_of
from plmetrics.query.dialects.spelling import read
from plmetrics.query.syntax import Node, SQLError
from plmetrics.query.table_calls import table_called

_BINNED = ("columns", "feature", "time")


def keys_of(query: str, dialect: str | None = None) -> list[str]:
    """The columns that it groups, partitions, joins or counts by, or matches with text, and never takes for numbers."""
    tree = read(query, rules_of(dialect))
    names = {key.name.casefold() for node in tree.walk() for key in _keys(node) if _is_name(key)}
    renamed = [node for node in tree.find_all(exp.Alias) if _is_name(node.this)]
    for node in renamed:
        names |= {node.this.name.casefold()} if node.alias.casefold() in names else set()
    numbers = {column.name.casefold() for column in tree.find_all(exp.Column) if _is_operand(column)}
    numbers |= {node.this.name.casefold() for node in renamed if node.alias.casefold() in numbers}
    return sorted(names - numbers)


def keys_of_condition(condition: str) -> list[str]:
    """Wrong SQL is reported as it is used."""
    try:
        return keys_of(f"SELECT ({condition}\n)")
    except SQLError:
        return []


def _is_name(node: Node) -> bool:
    return isinstance(node, exp.Column | exp.Identifier)


def _is_count(node: Node | None) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() == "count"


def _keys(node: Node) -> Iterator[Node]:
    yield from node.args.get("partition_by") or () if isinstance(node, exp.Window) else ()
    if isinstance(node, exp.Distinct) and _is_count(node.parent):
        yield from node.expressions
    if isinstance(node, exp.EQ | exp.NEQ | exp.In) and any(one.is_string for one in node.iter_expressions()):
        yield from node.iter_expressions()
    if isinstance(node, exp.Table) and (table := table_called(node.this)):
        for one in node.this.find_all(exp.Kwarg):
            # `columns` and `feature` are binned if they hold numbers.
            if table.roles.get(option := one.this.name.lower()) == "key" and option not in _BINNED:
                value = one.expression
                items = value.expressions if isinstance(value, exp.Array | exp.Tuple) else [value]
                yield from (exp.to_identifier(item.name) if item.is_string else item for item in items)
    if isinstance(node, exp.Join):
        yield from node.args.get("using") or ()
        yield from (side for equal in node.find_all(exp.EQ) for side in (equal.left, equal.right))
    if isinstance(node, exp.Select):
        selected, group = [one.unalias() for one in node.expressions], node.args.get("group")
        yield from selected if node.args.get("distinct") or (group and group.args.get("all")) else ()
        for key in group.find_all(exp.Column, exp.Literal) if group else ():
            yield from selected[int(key.name) - 1 :][:1] if key.is_int and key.parent is group else [key]


def _is_operand(column: exp.Column) -> bool:
    user = column.parent
    if isinstance(user, exp.EQ | exp.NEQ | exp.In):
        return any(one.is_number for one in user.iter_expressions())
    if isinstance(user, exp.Is | exp.Ordered | exp.Kwarg | exp.Array) or _is_count(user):
        return False
    return isinstance(user, exp.Func | exp.Binary | exp.Between | exp.Unary)
