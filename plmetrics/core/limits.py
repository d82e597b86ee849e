"""The limit on results and working arrays whose size is a product, such as groups × classes × classes."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from functools import partial

import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.plan import record, remember

VARIABLE = "PLMETRICS_MAX_CELLS"
MAX_CELLS = 400_000_000
"""Rows × columns. At 8 bytes each, that is 3.2 GB before any working copy."""
STEPS_PER_CELL = 250
"""Work that is repeated in little memory may take this many times more steps than there may be cells."""
LIFT = f"raise the limit with the environment variable {VARIABLE}"
FEWER_GROUPS = "Use fewer groups or longer time slices"


def max_cells() -> float:
    """The limit in force. It is read each time, so it can be changed after the import."""
    text = os.environ.get(VARIABLE, "").strip()
    try:
        if (limit := float(text or MAX_CELLS)) > 0:
            return limit
    except ValueError:
        pass
    raise WrongValue(f"{VARIABLE} is {text!r}, which is not a positive number.", "Set it to one such as 2e9, or inf.")


def lifted(limit: int) -> float:
    """A limit on something else, raised by as much as the one on cells is."""
    return limit * max(max_cells() / MAX_CELLS, 1)


def require_room(
    what: str, sizes: Mapping[str, int], cure: str = FEWER_GROUPS, *, columns: int = 1, given: int = 0
) -> None:
    """Refuse to build as many rows as the product of `sizes`, each of `columns` cells, if that is over the limit.

    `sizes` are keyed by what they count, in the plural. `cure` has no full stop. No more rows than the input has
    `given` are always allowed.
    """
    rows, limit = math.prod(map(int, sizes.values())), max_cells()
    if rows * columns <= limit or rows <= given:
        return
    raise _refusal(what, {**sizes, "columns": columns}, "cells", limit, cure)


def require_time(what: str, sizes: Mapping[str, int], cure: str) -> None:
    """The same for work that passes over the rows again and again."""
    if math.prod(map(int, sizes.values())) > (limit := max_cells() * STEPS_PER_CELL):
        raise _refusal(what, sizes, "steps", limit, cure)


def _refusal(what: str, sizes: Mapping[str, int], unit: str, limit: float, cure: str) -> WrongValue:
    factors = " × ".join(f"{size:,} {name}" for name, size in sizes.items() if size != 1)
    total = math.prod(map(int, sizes.values()))
    error = WrongValue(
        f"{what}: {factors} would take {total:,} {unit}, and the limit is {limit:,.0f}.", f"{cure}, or {LIFT}."
    )
    remember(error)
    return error


def has_room(
    what: str,
    sizes: Mapping[str, pl.Expr | int],
    cure: str = FEWER_GROUPS,
    *,
    columns: int = 1,
    given: pl.Expr | int = 0,
) -> pl.Expr:
    """`require_room` inside a plan: True, or its error. Sizes may be aggregates, such as `pl.len()`.

    Filter the small frame by it, before the join or `explode` that multiplies that frame.
    """
    values = {name: pl.lit(n) if isinstance(n, int) else n for name, n in {**sizes, "": given}.items()}
    packed = record({f"_{name}": value.cast(pl.Int64).fill_null(0) for name, value in values.items()})
    return packed.map_batches(partial(_checked, what, cure, columns), pl.Boolean, returns_scalar=True)


def _checked(what: str, cure: str, columns: int, packed: pl.Series) -> bool:
    for row in packed:
        sizes = {name[1:]: size for name, size in row.items()}
        given = sizes.pop("")
        require_room(what, sizes, cure, columns=columns, given=given)
    return True
