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
    """`holds[i, b]` is whether `sql[i]` is true in bin b. `bin` gives each row of the column its bin."""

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
    # A Series whose name looks like a pattern cannot select itself.
    name, dtype, values = _identifier(values.name), values.dtype, values.alias("level")
    ordered = dtype.is_numeric() or dtype.is_temporal()
    sql, holds, place = _ranges(name, values) if ordered else _levels(name, values, min_rows)
    # The last bin is for nulls, which meet no other condition.
    bins, missing = holds.shape[1], f"{name} IS NULL"
    holds = np.pad(holds, (0, 1))
    holds[-1, -1] = True
    return Conditions([*sql, missing], holds, pl.when(pl.sql_expr(missing)).then(bins).otherwise(place).cast(pl.UInt8))


def _levels(name: str, values: pl.Series, min_rows: int) -> tuple[list[str], Array, pl.Expr]:
    """A bin for each common level, and one for all others."""
    counts = values.drop_nulls().cast(pl.String).value_counts().filter(pl.col("count") >= min_rows)
    levels = counts.sort("count", "level", descending=[True, False])["level"].head(MAX_LEVELS).to_list()
    written = [level.upper() if values.dtype == pl.Boolean else _quoted(level, "'") for level in levels]
    column = pl.sql_expr(name).cast(pl.String)
    place = column.cast(pl.Enum(levels), strict=False).to_physical().fill_null(len(levels))
    return [f"{name} = {level}" for level in written], np.eye(len(levels), len(levels) + 1, dtype=bool), place


def _ranges(name: str, values: pl.Series) -> tuple[list[str], Array, pl.Expr]:
    """A bin between each two cuts. NaN is above every number in SQL, and has a bin of its own there."""
    dtype, known = values.dtype, values.drop_nulls()
    if dtype.is_temporal():
        return _days(name, known)
    known = (known.filter(known.is_finite()) if dtype.is_float() else known).sort()
    codes = known.unique().sort().to_list() if dtype.is_integer() and known.n_unique() <= _FEW_VALUES else []
    cuts = [_constant(cut, dtype) for cut in _cuts(known, rounded=not codes)]
    nan = [f"{name} = CAST('NaN' AS DOUBLE)"] if dtype.is_float() and values.is_nan().any() else []
    sql, holds = _sides_of(name, cuts, len(nan))
    place = _count([*map(pl.sql_expr, [*sql[: len(cuts)], *nan])])
    if codes:
        # Each has a bin of its own, beside that of any other values that a reference has.
        equal = [f"{name} = {value}" for value in codes]
        own = np.arange(2 * len(codes)) == 2 * np.arange(len(codes))[:, None] + 1
        place = 2 * place + _count([*map(pl.sql_expr, equal)])
        return [*equal, *sql], np.vstack([own, holds.repeat(2, axis=1)]), place
    return [*sql, *nan], holds, place


def _days(name: str, known: pl.Series) -> tuple[list[str], Array, pl.Expr]:
    numbers = known.dt.date().to_physical().clip(*_DAYS).sort()
    days = [_EPOCH + timedelta(int(cut)) for cut in _cuts(numbers, rounded=False)]
    if getattr(known.dtype, "time_zone", None) not in (None, "UTC"):
        # A cast gives the day in UTC to `pl.sql_expr`, but the local day to `--where`.
        sql, holds = _sides_of(f"strftime({name}, '%Y-%m-%d')", [f"'{day}'" for day in days])
        return sql, holds, _count([pl.sql_expr(name).dt.date() > day for day in days])
    sql, holds = _sides_of(name if known.dtype == pl.Date else f"CAST({name} AS DATE)", [f"DATE '{d}'" for d in days])
    return sql, holds, _count([*map(pl.sql_expr, sql[: len(days)])])


def _sides_of(subject: str, cuts: Sequence[str], on_top: int = 0) -> tuple[list[str], Array]:
    """Above each cut, and then up to each. `holds` also has a row for each of the further bins `on_top`."""
    bins, steps = np.arange(len(cuts) + on_top + 1), np.arange(len(cuts))[:, None]
    holds = np.vstack([bins > steps, bins <= steps, bins == bins[len(cuts) + 1 :, None]])
    return [f"{subject} {sign} {cut}" for sign in (">", "<=") for cut in cuts], holds


def _count(met: Sequence[pl.Expr]) -> pl.Expr:
    return pl.sum_horizontal(pl.lit(0, pl.UInt8), *(one.cast(pl.UInt8) for one in met))


def _cuts(ordered: pl.Series, *, rounded: bool) -> list[Decimal]:
    distinct, cuts = ordered.filter(ordered.ne_missing(ordered.shift())), set()
    few = len(distinct) <= _FEW_VALUES
    for low, aim, high in [(v, v, v) for v in distinct[:-1]] if few else [_span(ordered, share) for share in _SHARES]:
        after = distinct.search_sorted(pl.Series([high], dtype=distinct.dtype), side="right")[0]
        if after == len(distinct):
            # The largest value is so common that the cut belongs below it.
            low, aim, after = distinct[-2], distinct[-2], -1
        ends = (_decimal(value, ordered.dtype) for value in (low, aim, distinct[after]))
        cuts.add(_roundest(*ends) if rounded else Decimal(aim))
    return sorted(cuts)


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
