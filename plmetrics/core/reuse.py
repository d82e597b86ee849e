"""A small cache of expressions and plans, which take longer to build than to run on a few thousand rows.

It holds no rows and no results, and serves only calls whose arguments are plain data.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import fields
from datetime import timedelta
from typing import Any, TypeVar, cast

import polars as pl

T = TypeVar("T")

ENTRIES = 256
_LONGEST = 256
"""The most items of a list, or levels of an Enum, that a key may hold."""

_built: OrderedDict[Hashable, object] = OrderedDict()
_lock = threading.Lock()


class _NotPlainError(Exception):
    pass


def key_of(value: object) -> Hashable | None:
    """A key that is equal only for values that mean the same, or None if `value` is not plain data."""
    try:
        return _frozen(value)
    except (_NotPlainError, RecursionError):
        return None


def _frozen(value: Any) -> Hashable:
    # Types are exact, since a subclass may behave differently, and are part of the key, since 1 == True == 1.0.
    kind: Any = type(value)
    if kind is str:
        return cast(str, value)
    if value is None or kind in (bool, int, timedelta):
        return kind, value
    if kind is float:
        return kind, value.hex()
    if kind in (tuple, list, dict) and len(value) <= _LONGEST:
        return kind, *map(_frozen, value.items() if kind is dict else value)
    if kind is pl.Expr and value.meta.is_column():
        return kind, value.meta.output_name()
    if kind is pl.Enum and len(value.categories) <= _LONGEST:
        return kind, *value.categories
    if isinstance(value, pl.DataType) and (
        value.is_numeric() or value.is_temporal() or kind in (pl.Boolean, pl.String, pl.Categorical)
    ):
        return kind, value
    if getattr(kind, "plain", None) is True:
        return kind, *(_frozen(getattr(value, one.name)) for one in fields(kind))
    raise _NotPlainError


def texts(key: Hashable) -> Iterator[str]:
    """Every string in a key, which includes the names of the columns and metrics that it refers to."""
    for part in key if isinstance(key, tuple) else ():
        if isinstance(part, str):
            yield part
        elif isinstance(part, tuple):
            yield from texts(part)


def reused(key: Hashable, build: Callable[[], T]) -> T:
    """What `build` gave for this key, if that is among the latest. Errors are not kept, so they are raised again."""
    with _lock:
        if key in _built:
            _built.move_to_end(key)
            return cast(T, _built[key])
    value = build()
    with _lock:
        _built[key] = value
        if len(_built) > ENTRIES:
            _built.popitem(last=False)
    return value


def forget() -> None:
    with _lock:
        _built.clear()
