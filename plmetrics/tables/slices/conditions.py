"""The conditions that a column offers, in SQL, and the bins that its rows are counted in."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core.labels import is_text
from plmetrics.kernels.groups import Array

MAX_LEVELS = 100
_FEW_VALUES = 32
"""Up to this many distinct numbers, there is a cut after each."""
_SHARES = (0.01, 0.02, *(i / 20 for i in range(1, 20)), 0.98, 0.99)
_EPOCH = date(1970, 1, 1)
_DAYS = ((date.min - _EPOCH).days, (date.max - _EPOCH).days)
_WIDE = Context(prec=60)


@dataclass(frozen=True, eq=False)
class Conditions:
    """`holds[i, b]` is whether `sql[i]` is true in bin b. `bin` reads the column, and is itself built of that SQL."""

    sql: Sequence[str]
    holds: Array
    bin: pl.Expr


def kind_of(dtype: pl.DataType) -> str | None:
    """What a column's conditions compare it with, or None if it cannot be searched."""
    kinds = {
        "text": is_text(dtype),
        "Booleans": dtype == pl.Boolean,
        "numbers": dtype.is_numeric(),
        "dates": isinstance(dtype, pl.Date | pl.Datetime),
        "nothing": dtype == pl.Null,
    }
    return next((kind for kind, fits in kinds.items() if fits), None)


def conditions(values: pl.Series, min_rows: int) -> Conditions:
    name, dtype = _identifier(values.name), values.dtype
    ordered = dtype.is_numeric() or dtype.is_temporal()
    sql, holds, place = _ranges(name, values) if ordered else _levels(name, values, min_rows)
    # The last bin is for nulls, which meet no other condition.
    bins, missing = holds.shape[1], f"{name} IS NULL"
    holds = np.pad(holds, (0, 1))
    holds[-1, -1] = True
    return Conditions([*sql, missing], holds, pl.when(pl.sql_expr(missing)).then(bins).otherwise(place).cast(pl.UInt8))


def _levels(name: str, values: pl.Series, min_rows: int) -> tuple[list[str], Array, pl.Expr]:
    """A bin for each common level, and one for all others."""
    counts = values.drop_nulls().cast(pl.String).alias("level").value_counts().filter(pl.col("count") >= min_rows)
    levels = counts.sort("count", "level", descending=[True, False])["level"].head(MAX_LEVELS).to_list()
    written = [level.upper() if values.dtype == pl.Boolean else _quoted(level, "'") for level in levels]
    column = pl.sql_expr(name).cast(pl.String)
    place = column.cast(pl.Enum(levels), strict=False).to_physical().fill_null(len(levels))
    return [f"{name} = {level}" for level in written], np.eye(len(levels), len(levels) + 1, dtype=bool), place


def _ranges(name: str, values: pl.Series) -> tuple[list[str], Array, pl.Expr]:
    """A bin between each two cuts. NaN is above every number in SQL, and has a bin of its own there."""
    dtype, known = values.dtype, values.drop_nulls()
    if dtype.is_temporal():
        name = name if dtype == pl.Date else f"CAST({name} AS DATE)"
        known = known.cast(pl.Date).to_physical().clip(*_DAYS)
    known = (known.filter(known.is_finite()) if dtype.is_float() else known).sort()
    distinct = known.filter(known.ne_missing(known.shift()))
    few = len(distinct) <= _FEW_VALUES
    if few:
        spans = [(value, value, value) for value in distinct]
    else:
        spans = [_span(known, share) for share in _SHARES]
    cuts = set()
    for low, aim, high in spans:
        after = distinct.search_sorted(pl.Series([high], dtype=distinct.dtype), side="right")[0]
        if after < len(distinct):
            exact = dtype.is_temporal() or (few and dtype.is_integer())
            cuts.add(Decimal(aim) if exact else _roundest(*(_decimal(v, dtype) for v in (low, aim, distinct[after]))))
        elif (before := distinct.search_sorted(pl.Series([high], dtype=distinct.dtype))[0]) and not few:
            # The largest value is so common that the cut belongs below it.
            ends = [_decimal(distinct[i], dtype) for i in (before - 1, before - 1, before)]
            cuts.add(ends[0] if dtype.is_temporal() else _roundest(*ends))
    written = [_constant(cut, dtype) for cut in sorted(cuts)]
    above = [f"{name} > {cut}" for cut in written]
    nan = [f"{name} = CAST('NaN' AS DOUBLE)"] if dtype.is_float() and values.is_nan().any() else []
    bins, steps = np.arange(len(above) + len(nan) + 1), np.arange(len(above))[:, None]
    sql = [*above, *(f"{name} <= {cut}" for cut in written), *nan]
    holds = [bins > steps, bins <= steps, *[bins[None] == bins[-1]] * len(nan)]
    place = pl.sum_horizontal(pl.lit(0, pl.UInt8), *(pl.sql_expr(one).cast(pl.UInt8) for one in (*above, *nan)))
    if few and dtype.is_integer():
        # Whole numbers may be codes. Other values, which a reference may have, go in one more bin for each gap.
        equal = [f"{name} = {value}" for value in distinct]
        place = 2 * place + pl.any_horizontal(False, *map(pl.sql_expr, equal)).cast(pl.UInt8)
        own = np.arange(2 * len(bins)) == 2 * np.arange(len(equal))[:, None] + 1
        return [*equal, *sql], np.vstack([own, np.vstack(holds).repeat(2, axis=1)]), place
    return sql, np.vstack(holds), place


def _span(ordered: pl.Series, share: float) -> tuple[Any, Any, Any]:
    """A quantile, between the values that a cut may move to for a rounder number: about as far as chance moves it."""
    chance = 3 * math.sqrt(share * (1 - share) / len(ordered))
    play = min(max(chance, 0.004), 0.024, min(share, 1 - share) / 2)
    low, aim, high = (ordered[int((share + k * play) * len(ordered))] for k in (-1, 0, 1))
    return low, aim, high


def _decimal(value: Any, dtype: pl.DataType) -> Decimal:
    """The shortest digits that give the value back in its own dtype."""
    return Decimal(str(np.float32(value) if dtype == pl.Float32 else value))


def _roundest(low: Decimal, aim: Decimal, beyond: Decimal) -> Decimal:
    """The number with the fewest digits from `low` up to, but without, `beyond`. Of two, that nearer to `aim`."""
    if low <= 0 < beyond:
        return Decimal(0)
    first = max(abs(low), abs(beyond)).adjusted()
    for place in range(first, first - 40, -1):
        near = (aim.quantize(Decimal(1).scaleb(place), way, _WIDE) for way in (ROUND_FLOOR, ROUND_CEILING))
        if fitting := [cut for cut in near if low <= cut < beyond]:
            return min(fitting, key=lambda cut: abs(cut - aim))
    return aim


def _constant(cut: Decimal, dtype: pl.DataType) -> str:
    if dtype.is_temporal():
        return f"DATE '{_EPOCH + timedelta(int(cut))}'"
    plain = not dtype.is_float() or not cut or -7 < math.log10(abs(cut)) < 15
    return format(cut.normalize(_WIDE), "f" if plain else "e")


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


@lru_cache(maxsize=1024)
def _identifier(name: str) -> str:
    """The name, in quotes unless both Polars and the parser behind `--where` take it for a column anywhere."""
    import sqlglot

    if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.upper() not in sqlglot.Tokenizer.KEYWORDS:
        probe = f"{name} > 0 AND {name} IS NULL"
        try:
            ours = [column.name for column in sqlglot.condition(probe).find_all(sqlglot.exp.Column)]
            if ours == pl.sql_expr(probe).meta.root_names() == [name, name]:
                return name
        except (sqlglot.errors.SqlglotError, pl.exceptions.PolarsError):
            pass
    return _quoted(name, '"')
