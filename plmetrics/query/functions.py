"""Recognising calls in a query, and turning a metric's call into its expression."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import polars as pl
from sqlglot import exp

import plmetrics.metrics
import plmetrics.splits  # noqa: F401  (these two fill the registry)
from plmetrics.core.errors import arg
from plmetrics.core.options import nearest
from plmetrics.core.registry import REGISTRY, ROW_WISE, STATISTICS, other_names
from plmetrics.drift.reference import Reference
from plmetrics.query.engine import require_function
from plmetrics.query.names import is_bare, unknown
from plmetrics.query.params import Params
from plmetrics.query.syntax import Node, SQLError, column, own_nodes, text_of

WRAPPERS = exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls
_MODIFIERS = exp.Distinct, exp.Order, exp.Limit, exp.Star, exp.IgnoreNulls, exp.RespectNulls
NOT_CONSTANT = object()


def _find(node: Node, known: Mapping[str, object]) -> str | None:
    if not isinstance(node, exp.Anonymous):
        return None
    return node.name if node.name in known else next((n for n in known if n.lower() == node.name.lower()), None)


def metric_name(node: Node) -> str | None:
    if not isinstance(node, exp.Anonymous):
        return None
    return _find(node, REGISTRY) or _find(node, STATISTICS) or other_names().get(node.name.lower(), (None,))[0]


def row_wise_name(node: Node) -> str | None:
    return None if metric_name(node) else _find(node, ROW_WISE)


def is_ours(node: Node) -> bool:
    return bool(metric_name(node) or row_wise_name(node))


def is_grouping(node: Node) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.upper() in ("GROUPING", "GROUPING_ID")


def called(node: Node) -> Node:
    """The call inside FILTER and its like."""
    while isinstance(node, WRAPPERS):
        node = node.this
    return node


def has_interval(node: Node) -> bool:
    """Whether it is a metric's whole call with a `ci`, which gives a struct."""
    node = node.unnest()
    call = called(node.this if isinstance(node, exp.Window) else node)
    if (name := metric_name(call) or "") not in REGISTRY or "ci" in REGISTRY[name].options:
        return False
    options = [one for one in call.expressions if isinstance(one, exp.Kwarg) and one.this.name.lower() == "ci"]
    return any(not isinstance(one.expression, exp.Null) for one in options)


def is_aggregate(node: Node) -> bool:
    """A whole call that reduces a group. One with OVER does not."""
    if isinstance(node.parent, (exp.Window, *WRAPPERS)) and node.arg_key == "this":
        return False
    call = called(node)
    if not isinstance(call, exp.Anonymous) or not call.expressions:
        return False
    if metric_name(call) or isinstance(node, exp.WithinGroup):
        return True
    if row_wise_name(call) or is_grouping(call):
        return False
    rest = []
    for argument in call.expressions[1:]:
        while isinstance(argument, exp.Order | exp.Limit | exp.Paren):
            argument = argument.this
        rest.append(text_of(argument) if isinstance(argument, exp.Literal) else None)
    # A setting such as a quantile or a separator may be a parameter, and Polars takes only a literal for it.
    others = ("x", "0.5", "','") if None in rest else ("x",)
    trials = ([column("x"), *(exp.var(given or other) for given in rest)] for other in others)
    return any(_reduces(call.name, text_of(exp.Anonymous(this=call.this, expressions=trial))) for trial in trials)


@cache
def _reduces(name: str, call: str) -> bool:
    """Polars knows which of its functions aggregate, so there is no list of them here."""
    try:
        return pl.sql_expr(call).meta.is_scalar()
    except pl.exceptions.PolarsError:
        require_function(name)
        return False


def in_aggregate(node: Node) -> bool:
    parent = node.parent
    while parent is not None and not isinstance(parent, exp.Query):
        if is_aggregate(parent):
            return True
        parent = parent.parent
    return False


def refuse_nesting(root: Node) -> None:
    for node in own_nodes(root):
        if metric_name(node) or is_aggregate(node):
            for inner in own_nodes(node):
                nested = metric_name(inner) or (is_aggregate(inner) and is_aggregate(node))
                if nested and inner is not node and inner is not called(node):
                    raise SQLError(
                        f"nested metrics and aggregates are not supported: {called(inner).name} is inside "
                        f"{called(node).name}.",
                        "Compute the inner one in a subquery.",
                    )


def _refuse_text(name: str, inputs: Iterable[tuple[str, object]]) -> None:
    for role, source in inputs:
        if role.startswith("matrix") and isinstance(source, str | pl.Expr):
            raise SQLError(f"{name}: a column in {arg(role)} is not supported.", "Use a number.")
        if isinstance(source, str):
            raise SQLError(f"{name}: {arg(role)} is the text {source!r}.", "For a column, leave out the single quotes.")


def _name_it(argument: Node) -> str:
    if isinstance(argument, exp.EQ) and is_bare(argument.left):
        return f"Name an option with =>, as in {argument.left.name} => value."
    return "Name any other argument, as in weight => w."


def refuse_equals(call: Node) -> None:
    """Python and DuckDB's table functions name an option with `=`, which here is a comparison."""
    if definition := REGISTRY.get(metric_name(call) or ""):
        for one in call.expressions[len(definition.arguments) :]:
            if isinstance(one, exp.EQ) and is_bare(one.left) and one.left.name.lower() in definition.options:
                raise SQLError(f"{call.name} takes ({', '.join(definition.arguments)}).", _name_it(one))


def matched(name: str, arguments: list[Node], parameters: Mapping[str, inspect.Parameter]) -> dict[str, Node]:
    """Each argument under the name of its parameter."""
    inputs = [p.name for p in parameters.values() if p.kind is not p.KEYWORD_ONLY]
    spellings = {p.lower(): p for p in parameters} | ({"sample_weight": "weight"} if "weight" in parameters else {})
    given: dict[str, Node] = {}
    for position, argument in enumerate(arguments):
        if isinstance(argument, _MODIFIERS):
            raise SQLError(f"{name} does not support {argument.key.upper()} among its arguments.")
        if isinstance(argument, exp.Kwarg):
            if (option := spellings.get(argument.this.name.lower())) is None:
                raise SQLError(f"{name} has no option {argument.this.name!r}.", nearest(argument.this.name, parameters))
            argument = argument.expression
        elif position < len(inputs) and list(given) == inputs[:position]:
            option = inputs[position]
        else:
            raise SQLError(f"{name} takes ({', '.join(inputs)}).", _name_it(argument))
        if option in given:
            raise SQLError(f"{name} is given {arg(option)} twice.")
        given[option] = argument
    if absent := [p.name for p in parameters.values() if p.default is p.empty and p.name not in given]:
        raise SQLError(f"{name} needs {arg(absent[0])}, as in {absent[0]} => value.")
    return given


class Calls:
    """Builds our functions' expressions. `evaluate` gives any scalar SQL expression as a column."""

    def __init__(
        self, params: Params, references: Mapping[str, Reference], evaluate: Callable[[Node], pl.Expr]
    ) -> None:
        self.params, self.references, self.evaluate = params, references, evaluate

    def row_wise(self, node: Node, name: str) -> pl.Expr:
        function = ROW_WISE[name]
        return function(**self._arguments(node, name, inspect.signature(function)))

    def metric(self, node: Node) -> pl.Expr:
        """From a call, with its FILTER if it has one."""
        conditions = []
        while isinstance(node, WRAPPERS):
            if not isinstance(node, exp.Filter):
                raise SQLError(f"{text_of(node)} is not supported. A metric takes only FILTER and OVER.")
            conditions.append(self.evaluate(node.expression.this))
            node = node.this
        definition = REGISTRY.get(name := metric_name(node) or "")
        signature = definition.full_signature if definition else inspect.signature(STATISTICS[name])
        given = self._arguments(node, name, signature)
        if conditions:
            conditions += [given["where"]] if given.get("where") is not None else []
            given["where"] = pl.all_horizontal(conditions) if len(conditions) > 1 else conditions[0]
        if definition is None:
            _refuse_text(name, given.items())
            return STATISTICS[name](**given)
        call = definition.call(
            **{name: value for name, value in given.items() if name in definition.signature.parameters}
        )
        cluster = given.get("cluster")
        clusters = [("cluster", key) for key in (cluster if isinstance(cluster, list) else [cluster])]
        _refuse_text(name, [*call.given().items(), *clusters])
        return definition.expression(**given)

    def _arguments(self, node: Node, name: str, signature: inspect.Signature) -> dict[str, Any]:
        parameters = signature.parameters
        fixed = {} if node.name.lower() == name.lower() else other_names()[node.name.lower()][1]
        free = {option: one for option, one in parameters.items() if option not in fixed}
        given: dict[str, Any] = dict(fixed)
        for option, argument in matched(node.name.lower() if fixed else name, node.expressions, free).items():
            if "Columns" in str((one := parameters[option]).annotation):
                given[option] = self._columns(argument, name, option)
            else:
                given[option] = self._value(argument, option, is_input=one.kind is not one.KEYWORD_ONLY)
        return given

    def _columns(self, node: Node, name: str, option: str) -> list[pl.Expr]:
        items = node.expressions if isinstance(node, exp.Array) else [node]
        if any(self.constant(item) is not NOT_CONSTANT for item in items):
            raise SQLError(f"{name}: {arg(option)} takes columns, not a constant.", "Leave out any single quotes.")
        return [self.evaluate(item) for item in items]

    def _value(self, node: Node, option: str, *, is_input: bool) -> Any:
        constant = self.constant(node)
        if option == "reference":
            if isinstance(constant, str) and constant in self.references:
                return self.references[constant]
            raise unknown("reference", constant if isinstance(constant, str) else text_of(node), self.references)
        if isinstance(node, exp.Struct) and is_input and all(isinstance(e, exp.PropertyEQ) for e in node.expressions):
            return {pair.this.name: self.evaluate(pair.expression) for pair in node.expressions}
        # None would switch these off, but in SQL a null leaves the row out.
        per_row = is_input or (option in ("weight", "where") and isinstance(node, exp.Null))
        if constant is not NOT_CONSTANT and not per_row:
            return constant
        if isinstance(node, exp.Array | exp.Tuple) and option in ("y_score", "cluster"):
            return [self.evaluate(item) for item in node.expressions]
        return self.evaluate(node)

    def constant(self, node: Node) -> Any:
        """A literal as a Python value. Polars SQL would make 0.5 a Decimal."""
        if isinstance(node, exp.Placeholder):
            return self.params.values[node.name]
        if isinstance(node, exp.Literal):
            return node.name if node.is_string else int(node.name) if node.name.isdecimal() else float(node.name)
        if isinstance(node, exp.Boolean | exp.Null):
            return node.to_py()
        if isinstance(node, exp.Array | exp.Tuple):
            items = [self.constant(item) for item in node.expressions]
            return NOT_CONSTANT if any(item is NOT_CONSTANT for item in items) else items
        inner = self.constant(node.this) if isinstance(node, exp.Paren | exp.Neg) else NOT_CONSTANT
        if isinstance(node, exp.Neg):
            return -inner if isinstance(inner, int | float) else NOT_CONSTANT
        return inner
