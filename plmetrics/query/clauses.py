"""A SELECT's clauses with every alias, ordinal and named window written out."""

from __future__ import annotations

import math
from collections.abc import Hashable
from contextlib import suppress
from itertools import chain, combinations, product

from sqlglot import exp

from plmetrics.query.functions import in_aggregate, is_aggregate, metric_name, row_wise_name
from plmetrics.query.names import Scope, exactly, is_bare, is_star, match
from plmetrics.query.syntax import Node, SQLError, column, meaning, own_nodes, text_of

MAX_GROUPING_SETS = 256
MAX_NODES = 20_000
"""In one expression, once its aliases are written out."""


def resolve_names(select: exp.Select, scope: Scope) -> None:
    """Spell each column exactly, and put an alias's expression in its place where SQL reads the name as that."""
    _inline_windows(select)
    aliases: dict[str, Node] = {}
    keys: set[Hashable] = set()

    def resolve(root: Node, alias_first: bool = False) -> None:
        for node in own_nodes(root):
            if not isinstance(node, exp.Column) or (isinstance(node.this, exp.Star) and not node.table):
                continue
            alias = match(node.this, aliases) if is_bare(node) else None
            if alias and scope.has(node) and (not alias_first or in_aggregate(node) or _is_among(node, keys, scope)):
                alias = None
            if alias is None:
                scope.resolve(node, aliases)
            else:
                node.replace(exp.Paren(this=aliases[alias].copy())).meta["from_alias"] = True
                if sum(1 for _ in (root.parent or root).walk()) > MAX_NODES:
                    raise SQLError("the aliases expand too far.", "Split the query into steps with WITH.")

    for join in select.args.get("joins") or ():
        if on := join.args.get("on"):
            resolve(on)
    for projection in list(select.expressions):
        resolve(projection)
        if isinstance(projection, exp.Alias):
            aliases.setdefault(projection.alias, projection.this)
    for clause in ("where", "group"):
        if select.args.get(clause):
            resolve(select.args[clause])
    group = select.args.get("group")
    with suppress(SQLError):  # The keys may not be known yet.
        keys.update(map(meaning, chain(*grouping_sets(group, [p.unalias() for p in select.expressions]))))
    # A column comes before an alias of the same name, unless grouping has put the column out of reach.
    grouped = bool(group) or any(map(is_aggregate, own_nodes(select)))
    for clause in ("having", "qualify"):
        if select.args.get(clause):
            resolve(select.args[clause], alias_first=grouped)
    outputs = [p.alias_or_name for p in select.expressions if isinstance(p, exp.Alias | exp.Column) and not is_star(p)]
    for key in list(distinct_on(select)):
        if is_bare(key) and (name := match(key.this, aliases)):
            key.replace(column(name)).meta["is_output"] = True
        else:
            resolve(key, alias_first=grouped)
    for ordered in select.args["order"].expressions if select.args.get("order") else ():
        ordered.set("this", _unbracketed(ordered.this))
        if is_bare(ordered.this) and (name := match(ordered.this.this, outputs)) is not None:
            ordered.set("this", column(name))
            ordered.this.meta["is_output"] = True
        elif not is_all(ordered.this):
            resolve(ordered, alias_first=grouped)


def distinct_on(select: exp.Select) -> list[Node]:
    on = select.args["distinct"].args.get("on") if select.args.get("distinct") else None
    return on.expressions if on else []


def _unbracketed(node: Node) -> Node:
    """An alias keeps its brackets, so that a constant is not taken for an ordinal."""
    while isinstance(node, exp.Paren) and not node.meta.get("from_alias"):
        node = node.this
    return node


def _is_among(node: Node, keys: set[Hashable], scope: Scope) -> bool:
    """Whether the column is a key, or part of an expression that is."""
    largest = max(map(_size, keys), default=0)
    part: Node | None = node
    while part is not None and not isinstance(part, exp.Query) and _size(meaning(part)) <= largest:
        own = part.copy()
        with suppress(SQLError):
            for inner in own_nodes(own):
                if isinstance(inner, exp.Column):
                    scope.resolve(inner)
            if meaning(own) in keys:
                return True
        part = part.parent
    return False


def _size(key: Hashable) -> int:
    return sum(map(_size, key)) if isinstance(key, tuple) else 1


def is_all(node: Node) -> bool:
    return is_bare(node) and not node.this.quoted and node.name.upper() == "ALL"


def _inline_windows(select: exp.Select) -> None:
    defined = {window.name: window for window in select.args.get("windows") or ()}
    select.set("windows", None)
    for node in [*defined.values(), *own_nodes(select)]:
        if isinstance(node, exp.Window) and (name := node.args.get("alias")):
            base = defined[exactly("window", name, defined)]
            node.set("alias", None)
            for part in ("partition_by", "order", "spec"):
                if not node.args.get(part) and (value := base.args.get(part)):
                    node.set(part, [item.copy() for item in value] if isinstance(value, list) else value.copy())


def output_name(projection: Node) -> str:
    """Its alias or, as in Polars, the name of the first thing that it reads. A metric gives its own name."""
    if isinstance(projection, exp.Alias):
        return projection.alias
    for node in own_nodes(projection):
        if name := metric_name(node) or row_wise_name(node):
            return name if name.lower() == node.name.lower() else node.name.lower()
        if isinstance(node, exp.Column | exp.Star):
            return "len" if isinstance(node, exp.Star) else node.name
    return "literal"


def at_position(node: Node, projections: list[Node], clause: str) -> int | None:
    """The projection that an ordinal stands for."""
    if not (isinstance(node, exp.Literal) and not node.is_string and node.name.isdecimal()):
        return None
    if not 1 <= int(node.name) <= len(projections):
        raise SQLError(f"{clause} {node.name} is not from 1 to {len(projections)}, the number of columns.")
    return int(node.name) - 1


def grouping_sets(group: exp.Group | None, projections: list[Node]) -> list[list[Node]]:
    """The keys of each grouping. A plain GROUP BY has one."""
    if group is None:
        return [[]]
    if group.args.get("totals"):
        raise SQLError("WITH TOTALS is not supported.", "Use ROLLUP.")
    if group.args.get("all") and not group.expressions:
        plain = [p for p in projections if not _spans_rows(p)]
        return [[p.copy() for p in plain if any(isinstance(node, exp.Column) for node in own_nodes(p))]]

    def keys(node: Node) -> list[Node]:
        node = _unbracketed(node)
        if isinstance(node, exp.Tuple):
            return [key for item in node.expressions for key in keys(item)]
        position = at_position(node, projections, "GROUP BY")
        return [(node if position is None else projections[position]).copy()]

    def sets(node: Node) -> list[list[Node]]:
        if isinstance(node, exp.GroupingSets):
            return [found for item in node.expressions for found in sets(item)]
        if not isinstance(node, exp.Rollup | exp.Cube):
            return [keys(node)]
        if not node.expressions:
            raise SQLError(f"WITH {node.key.upper()} is not supported.", f"Write GROUP BY {node.key.upper()} (a, b).")
        parts = [keys(item) for item in node.expressions]
        sizes = range(len(parts), -1, -1)
        if isinstance(node, exp.Rollup):
            return [list(chain(*parts[:size])) for size in sizes]
        _limit(2 ** len(parts))
        return [list(chain(*chosen)) for size in sizes for chosen in combinations(parts, size)]

    found: list[list[Node]] = [[]]
    for part in ("expressions", "grouping_sets", "rollup", "cube"):
        for element in map(sets, group.args.get(part) or ()):
            _limit(len(found) * len(element))
            found = [a + b for a, b in product(found, element)]
    for key in chain(*found):
        if _spans_rows(key):
            raise SQLError(f"GROUP BY cannot hold an aggregate or a window, but has {text_of(key)}.")
    return found


def count_sets(node: Node | None) -> int:
    """The number of grouping sets in a GROUP BY or a part of one, without listing them."""
    if isinstance(node, exp.Group):
        return math.prod(map(count_sets, node.iter_expressions()))
    if isinstance(node, exp.GroupingSets):
        return sum(map(count_sets, node.expressions))
    if isinstance(node, exp.Cube):
        return 1 << len(node.expressions)
    return len(node.expressions) + 1 if isinstance(node, exp.Rollup) else 1


def _spans_rows(root: Node) -> bool:
    return any(is_aggregate(node) or isinstance(node, exp.Window) for node in own_nodes(root))


def _limit(sets: int) -> None:
    if sets > MAX_GROUPING_SETS:
        raise SQLError(f"GROUP BY has over {MAX_GROUPING_SETS} grouping sets.", "List the ones that you need.")
