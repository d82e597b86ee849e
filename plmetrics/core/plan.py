"""The few tricks, and the unstable Polars calls, that let a metric live inside a query plan."""

from __future__ import annotations

import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial

import polars as pl

from plmetrics.core.errors import Message, Problem, WrongValue, marked
from plmetrics.core.reuse import forget, key_of, reused

_MARK = "plmetrics found wrong input"
_REMEMBERED = 10_000
_RAISED = re.compile(re.escape(_MARK) + r': (.*?) *"[\],]', re.DOTALL)
_guards: OrderedDict[str, tuple[str, str]] = OrderedDict()
"""The cause and cure behind the latest guards' texts, since only text comes back from a plan."""
_plain = lru_cache(maxsize=256)(Message)


class InputError(WrongValue, pl.exceptions.InvalidOperationError):
    """Wrong values in the data. It is also the Polars error that a lazy plan raises for them."""


def with_dtypes(
    inputs: Sequence[pl.Expr], build: Callable[[list[tuple[pl.Expr, pl.DataType]]], pl.Expr], *, pure: bool = False
) -> pl.Expr:
    """The expression that `build` makes once the plan knows the dtypes. No Python is left in the plan.

    A `pure` one depends on nothing else, so what it makes is reused.
    """
    return pl.pipe_with_dtype(inputs, partial(_reused if pure else _built, build))


def _reused(build: Callable[..., pl.Expr], typed: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
    key = key_of(typed)
    return _built(build, typed) if key is None else reused((build, key), partial(_built, build, typed))


def _built(build: Callable[..., pl.Expr], typed: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
    try:
        return build(typed)
    except Problem as error:
        remember(error)
        raise


def remember(error: Problem) -> None:
    """Let `collect` restore an error that is raised inside Polars, which adds the plan to its text."""
    _remembered(marked(error.cause), marked(error.cure))


def aliased(values: Mapping[str, pl.Expr]) -> list[pl.Expr]:
    return [value.alias(name) for name, value in values.items()]


def record(values: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.struct(aliased(values))


def bound(name: str) -> pl.Expr:
    """A value given to `bind`, for use in its body."""
    return pl.element().struct.field(name)


def bind(values: Mapping[str, pl.Expr], body: pl.Expr) -> pl.Expr:
    """`body`, with each value computed once however often the body reads it.

    Polars shares only the outermost repeated subexpression, and `struct.with_fields` does not stream
    inside `agg`. A one-element list does both.
    """
    return pl.concat_list(record(values)).list.eval(body).list.first()


def raise_if(bad: pl.Expr, cause: str, cure: str) -> pl.Expr:
    """True where `bad` is not, and an error that carries `cause` and `cure` if it is anywhere.

    Polars has no raise expression, so this is a cast that fails. The result has to be used.
    """
    return raise_one_of(pl.when(bad).then(pl.lit(0, pl.UInt8)), [(cause, cure)])


def raise_one_of(position: pl.Expr, messages: Sequence[tuple[str, str]]) -> pl.Expr:
    """True where `position` is null, and otherwise an error with that cause and cure."""
    texts, seen = [], Counter[tuple[str, str]]()
    for one in messages:
        texts.append(f"{_MARK}: {_remembered(*one)}" + " " * seen[one])
        seen[one] += 1
    levels, codes = _levels(*texts)
    return position.cast(codes).cat.to(levels).cast(pl.String).cast(pl.Int8).is_null()


@lru_cache(maxsize=256)
def _levels(*texts: str) -> tuple[pl.Enum, pl.DataType]:
    """Polars prints the failed expression twice, but leaves out an Enum's levels. Those must all differ."""
    levels = pl.Enum(texts)
    return levels, pl.Series(dtype=levels).to_physical().dtype


def _remembered(cause: str, cure: str) -> str:
    message = _plain(f"{cause} {cure}".strip())
    _guards[message] = cause, cure
    _guards.move_to_end(message)
    if len(_guards) > _REMEMBERED:
        for _ in range(_REMEMBERED // 10):
            _guards.popitem(last=False)
        # A reused plan would not enter its messages again.
        forget()
    return message


def undefined_as_null(value: pl.Expr) -> pl.Expr:
    """Null in place of NaN. Unlike `fill_nan`, this evaluates `value` once, but takes 0.3 ms to start."""
    return value.replace(float("nan"), None)


def if_defined(value: pl.Expr) -> pl.Expr:
    """The same, for a value that is quicker to evaluate twice."""
    return pl.when(value.is_not_nan()).then(value)


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """The quotient, or null where the denominator is 0."""
    return pl.when(denominator != 0).then(numerator / denominator)


def in_morsels(frame: pl.LazyFrame) -> pl.LazyFrame:
    """The same rows, in pieces that fit the cache. An exploded list is otherwise one piece, on one thread."""
    return frame.map_batches(_unchanged, predicate_pushdown=True, projection_pushdown=True, slice_pushdown=True)


def _unchanged(frame: pl.DataFrame) -> pl.DataFrame:
    return frame


def collect(plan: pl.LazyFrame, *, small: bool = False) -> pl.DataFrame:
    """Run a plan, and report a failed guard by its own message rather than as a failed cast.

    On `small` data, starting the streaming engine takes longer than the work.
    """
    with guards_by_name():
        return plan.collect(engine="in-memory") if small else plan.collect()


def collect_all(plans: Sequence[pl.LazyFrame]) -> list[pl.DataFrame]:
    """The same for several plans, which read what they share once."""
    with guards_by_name():
        return pl.collect_all(plans)


@contextmanager
def guards_by_name() -> Iterator[None]:
    try:
        yield
    except (Problem, pl.exceptions.PolarsError) as error:
        # Polars makes a new error of one that `with_dtypes` met, from its text and the plan's.
        message, plan, _ = str(error).partition("\n\n")
        if isinstance(error, Problem) and plan and message in _guards:
            raise type(error)(*_guards[message]) from None
        if found := _RAISED.search(str(error)):
            raise InputError(*_guards.get(found[1], [found[1]])) from None
        raise


def bin_index(value: pl.Expr, edges: pl.Series, *, right_closed: bool) -> pl.Expr:
    """The number of strictly ascending `edges` below each value, or also equal to it if not `right_closed`.

    `search_sorted` gives the same, but holds the whole column and takes four times as long.
    """
    return value.bin_intervals(edges, labels=False, right_closed=right_closed)
