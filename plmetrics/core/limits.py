"""The limit on results and working arrays whose size is a product, such as groups × classes × classes."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from functools import partial

import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.plan import record

VARIABLE = "PLMETRICS_MAX_CELLS"
MAX_CELLS = 400_000_000
"""Rows × columns. At 8 bytes each, that is 3.2 GB before any working copy."""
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
    factors = " × ".join(f"{size:,} {name}" for name, size in {**sizes, "columns": columns}.items() if size != 1)
    raise WrongValue(
        f"{what}: {factors} would take {rows * columns:,} cells, and the limit is {limit:,.0f}.",
        f"{cure}, or raise the limit with the environment variable {VARIABLE}.",
    )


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
