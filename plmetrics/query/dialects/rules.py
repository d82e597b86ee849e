"""Where the engines differ, and the tools that both translations share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Literal

from sqlglot import exp

from plmetrics.core import options
from plmetrics.query.syntax import Node, SQLError, parse

MAX_NODES = 20_000
Rounding = Literal["even", "away", "cut"]


@dataclass(frozen=True)
class Rules:
    name: str
    float_to_integer: Rounding = "away"
    round_float: Rounding = "away"
    decimal: tuple[int, int] | None = None
    """The precision and scale of a plain DECIMAL."""
    integer_division: bool = False
    """If so, it also matters which functions of integers give another type."""
    infinite_quotients: bool = False
    wide_numbers: bool = False
    """Every integer and float type has 64 bits."""
    float_literals: bool = False
    skips_nulls: tuple[str, ...] = ()
    log: str | None = None
    """What LOG of one argument is."""
    sunday: int = 0
    """Its number as a day of the week."""
    weeks_from_sunday: bool = False
    unit_last: bool = False
    whole_seconds: bool = True
    truncation_keeps_dates: bool = False
    intervals_keep_dates: bool = False
    dates_subtract: bool = True
    utc_only: bool = False
    zoned_timestamp: bool = False
    """A plain TIMESTAMP is an instant."""
    like_escapes: bool = True


_EXTREMES = ("greatest", "least")
DIALECTS = {
    rules.name: rules
    for rules in (
        Rules(
            "duckdb",
            float_to_integer="even",
            decimal=(18, 3),
            infinite_quotients=True,
            skips_nulls=(*_EXTREMES, "concat"),
            log="log10",
            like_escapes=False,
        ),
        Rules(
            "postgres",
            float_to_integer="even",
            round_float="even",
            integer_division=True,
            skips_nulls=(*_EXTREMES, "concat"),
            log="log10",
            whole_seconds=False,
        ),
        Rules(
            "spark",
            float_to_integer="cut",
            decimal=(10, 0),
            skips_nulls=_EXTREMES,
            log="ln",
            sunday=1,
            whole_seconds=False,
            intervals_keep_dates=True,
            dates_subtract=False,
            zoned_timestamp=True,
        ),
        Rules(
            "bigquery",
            decimal=(38, 9),
            wide_numbers=True,
            float_literals=True,
            log="ln",
            sunday=1,
            weeks_from_sunday=True,
            unit_last=True,
            truncation_keeps_dates=True,
            dates_subtract=False,
            utc_only=True,
            zoned_timestamp=True,
        ),
        Rules(
            "snowflake",
            decimal=(38, 0),
            wide_numbers=True,
            truncation_keeps_dates=True,
            intervals_keep_dates=True,
            like_escapes=False,
        ),
    )
}


def rules_of(dialect: str | None) -> Rules | None:
    name = dialect.lower() if isinstance(dialect, str) else dialect
    name = {"postgresql": "postgres", "polars": None}.get(name, name) if isinstance(name, str) else name
    return None if name is None else DIALECTS[options.one_of("dialect", name, tuple(DIALECTS))]


def refused(rules: Rules, what: str, cure: str = "") -> SQLError:
    cure = cure or "Write it another way, or leave the dialect out to use Polars' own SQL."
    return SQLError(f"{what} cannot keep the meaning that it has in {rules.name}.", cure)


@cache
def _template(text: str) -> Node:
    found: Node = parse(f"SELECT {text}").expressions[0]
    return found


def written(text: str, **parts: Node) -> Node:
    """An expression in Polars' SQL, with a part in the place of each `:name`."""
    root = exp.Paren(this=_template(text).copy())
    for place in list(root.find_all(exp.Placeholder)):
        part = parts[place.name].copy()
        place.replace(exp.Paren(this=part) if isinstance(part, exp.Binary | exp.Unary | exp.Predicate) else part)
    if sum(1 for _ in root.walk()) > MAX_NODES:
        raise SQLError("the translation of an expression grows too large.", "Split it into steps with WITH.")
    return root if isinstance(root.this, exp.Binary) else root.this.pop()
