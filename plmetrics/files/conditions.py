"""SQL as people type it, fitted to the columns that their files were read into."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

import polars as pl
from sqlglot import exp

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue, col, opt
from plmetrics.core.labels import is_text
from plmetrics.files.names import label_in, spelled
from plmetrics.query.dialects.rules import rules_of
from plmetrics.query.dialects.spelling import read
from plmetrics.query.syntax import Node, SQLError, parse, text_of

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.CurrentTime)


def fitted(query: str, frames: Collection[pl.LazyFrame], dialect: str | None = None) -> str:
    """The query with names as the files spell them, and constants of the type of the column they are compared with.

    Polars would take an unquoted date for a subtraction, and find no 'yes' in a column that was read as Boolean.
    A query in a dialect is only checked, since it cannot be written back.
    """
    dtypes: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for name, dtype in frame.collect_schema().items():
            dtypes.setdefault(name, set()).add(dtype)
    tree = read(query, rules := rules_of(dialect))
    before = tree.copy()
    # A name that the query defines may hide a column of another type.
    own = {node.alias.casefold() for node in tree.find_all(exp.Alias)}
    own |= {name.name.casefold() for node in tree.find_all(exp.TableAlias) for name in node.columns}

    def source(column: Node) -> str | None:
        is_read = isinstance(column, exp.Column) and column.name.casefold() not in own
        return spelled(column.name, dtypes) if is_read else None

    for column in tree.find_all(exp.Column):
        if (found := source(column)) and found != column.name and (column.this.quoted or found != found.strip()):
            column.set("this", exp.to_identifier(found, quoted=True))
    for side, value in list(_compared(tree)):
        if (found := source(side.unnest())) and len(dtypes[found]) == 1:
            _fit(value.unnest(), found, next(iter(dtypes[found])), frames)
    return query if rules or text_of(tree) == text_of(before) else text_of(tree)


def refuse_beyond_its_row(condition: str, *, lasting: bool) -> None:
    """Each file is filtered alone, and a `lasting` state only once. Wrong SQL is reported as it is used."""
    try:
        tree = parse(f"SELECT ({condition}\n)")
    except SQLError:
        return
    for node in tree.walk():
        if node is not tree and isinstance(node, exp.Select | exp.Window | exp.AggFunc):
            raise WrongValue(
                f"{opt('where')} is applied to each file alone, so it cannot read other rows, as {text_of(node)} does.",
                "Write that value out.",
            )
        if lasting and (isinstance(node, _CLOCKS) or (isinstance(node, exp.Anonymous) and node.name.lower() == "now")):
            raise WrongValue(f"{opt('where')} reads the clock, so saved states would go stale.", "Write the date out.")


def _compared(tree: Node) -> Iterator[tuple[Node, Node]]:
    for node in tree.walk():
        if isinstance(node, _COMPARISONS):
            yield from ((node.left, node.right), (node.right, node.left))
        elif isinstance(node, exp.Between):
            yield from ((node.this, node.args[end]) for end in ("low", "high"))
        elif isinstance(node, exp.In):
            yield from ((node.this, value) for value in node.expressions)


def _is_arithmetic(value: Node) -> bool:
    return all(isinstance(node, exp.Sub | exp.Div | exp.Neg) or node.is_number for node in value.walk())


def _has_values(name: str, frames: Collection[pl.LazyFrame]) -> bool:
    """An empty column is read as text, whatever it was meant to hold."""
    holding = (frame for frame in frames if name in frame.collect_schema())
    return any(frame.select(named(name)).drop_nulls().head(1).collect().height for frame in holding)


def _fit(value: Node, name: str, dtype: pl.DataType, frames: Collection[pl.LazyFrame]) -> None:
    dated = isinstance(dtype, pl.Date | pl.Datetime)
    if dated and (_is_arithmetic(value) or (value.is_string and not re.match(r"\d{4}-\d\d?-\d", value.name))):
        raise SQLError(f"column {col(name)} holds dates.", "Write a date in quotes and year first, as '2026-01-31'.")
    if is_text(dtype) and _is_arithmetic(value) and _has_values(name, frames):
        raise SQLError(
            f"column {col(name)} holds text, not numbers.",
            "Put the value in single quotes, as the file spells it.",
        )
    if value.is_string and (dtype == pl.Boolean or dtype.is_numeric()):
        meant = label_in(dtype, value.name)
        if isinstance(meant, str):
            holds = "yes or no" if dtype == pl.Boolean else "numbers"
            raise SQLError(f"column {col(name)} holds {holds}, so it is never {meant!r}.", "Correct the value.")
        value.replace(exp.convert(meant))
