"""The distances that are exact on rows: each group's values beside its reference's, one column at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from plmetrics.core.errors import WrongType, col
from plmetrics.core.plan import collect
from plmetrics.drift import segment_keys
from plmetrics.drift.binning import Binning
from plmetrics.drift.bins import SEGMENT
from plmetrics.drift.counting import WEIGHT
from plmetrics.drift.distances import ON_BINS, ON_ROWS, Distance, Distribution, Pair
from plmetrics.drift.fitting import find_segments, with_segments
from plmetrics.drift.scales import ORDERED, WORDS, float_bits, measure
from plmetrics.tables.sides import Side, Source


class Compared(NamedTuple):
    """One group and column. The counts are of rows with a value, and there are no `distances` if one is 0."""

    n: int
    n_reference: int
    distances: Mapping[str, Distance]


def needs_rows(name: str) -> tuple[str, str]:
    """The cause and cure of asking a saved reference for what only rows can give."""
    cause = f"{name} is computed on the reference's rows, and a saved reference or a state has only bins."
    return cause, f"Compare with the rows themselves, or use {' or '.join(ON_BINS)}."


def require_order(name: str, binnings: Mapping[str, Binning]) -> None:
    """Refuse if none of these columns has an order."""
    if not any(binning.scale in (*ORDERED, "null") for binning in binnings.values()):
        column, binning = next(iter(binnings.items()))
        cause = f"{name} needs numbers or times, but {col(column)} holds {WORDS[binning.scale]}."
        raise WrongType(cause, f"Use {' or '.join(ON_BINS)}.")


def compare(
    side: Side, source: Source, binnings: Mapping[str, Binning], measures: Sequence[str], *, frequency: bool = False
) -> Iterator[tuple[str, pl.DataFrame, list[Compared]]]:
    """Each ordered column's name, the keys of the groups that have values, and what was found in those."""
    keys, segments = side.data.keys, source.segments()
    if side.weights.source:
        # This runs the guards on the weights.
        find_segments(side.data.frame, [], side.weights)
    served = segment_keys.matched(source.served(segments), side.key_dtypes(source.keys))
    for name, binning in binnings.items():
        if binning.scale not in ORDERED:
            continue
        bits = min(float_bits(one.columns[name].dtype) for one in (side, source.side))
        now, then = (
            _listed(with_segments(rows, known), own, measure(own.columns[name], binning.scale, bits), by)
            for rows, known, own, by in (
                (side.data.frame, served, side, keys),
                (source.rows, segments, source.side, []),
            )
        )
        twins = binning.scale == "number" and bits == 64
        yield name, now.select(keys), list(_each(now, then, measures, twins=twins, frequency=frequency))


def _listed(rows: pl.LazyFrame, side: Side, value: pl.Expr, keys: Sequence[str]) -> pl.DataFrame:
    """Each group's values and weights as lists."""
    rows = rows.select(*keys, SEGMENT, *side.weights.source, x=value).filter(pl.col("x").is_not_nan())
    if side.weights.source:
        rows = rows.filter(side.weights.used).with_columns(pl.col(WEIGHT).cast(pl.Float64))
    return collect(rows.group_by(*keys, SEGMENT).agg("x", *side.weights.names).sort(SEGMENT))


def _each(
    now: pl.DataFrame, then: pl.DataFrame, measures: Sequence[str], *, twins: bool, frequency: bool
) -> Iterator[Compared]:
    places = {segment: i for i, segment in enumerate(then[SEGMENT]) if segment is not None}

    def of(lists: pl.DataFrame, i: int) -> Distribution:
        weight = lists[WEIGHT][i].to_numpy() if WEIGHT in lists.columns else None
        return Distribution.of(lists["x"][i].to_numpy(), weight, frequency=frequency)

    reference = lru_cache(1)(lambda segment: of(then, places[segment]))
    for i, segment in enumerate(now[SEGMENT]):
        if segment not in places:
            yield Compared(len(now["x"][i]), 0, {})
            continue
        with np.errstate(all="ignore"):
            own, earlier = of(now, i), reference(segment)
            pair = Pair.of(own, earlier, twins=twins)
            distances = {name: ON_ROWS[name](pair) for name in measures}
        yield Compared(own.n, earlier.n, distances)


def distance_table(
    side: Side, source: Source, binnings: Mapping[str, Binning], measures: Sequence[str]
) -> pl.DataFrame:
    """The keys, `column`, and each measure."""
    own: dict[str, Any] = {"column": pl.String(), **dict.fromkeys(measures, pl.Float64())}
    parts = [pl.DataFrame(schema={**side.key_dtypes(side.data.keys), **own})]
    for name, keys, found in compare(side, source, binnings, measures):
        rows = [{"column": name, **{m: distance.normed for m, distance in one.distances.items()}} for one in found]
        parts.append(pl.DataFrame([*keys, *pl.DataFrame(rows, schema=own).fill_nan(None)]))
    return pl.concat(parts)
