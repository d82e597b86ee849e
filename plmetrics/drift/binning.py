"""The bin options, checked at the call and settled for each column."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

from plmetrics.core import options
from plmetrics.core.errors import WrongType, WrongValue, arg
from plmetrics.drift.scales import ORDERED, WORDS, Scale, constant

PerColumn: TypeAlias = Iterable[Any] | Mapping[str, Iterable[Any]] | None

DEFAULT_BINS = 10
DEFAULT_LEVELS = 50
MAX_BINS = 10_000
MAX_SPECIAL = 100


@dataclass(frozen=True)
class Binning:
    """How one column is to be binned. Without `edges`, they are the quantiles."""

    scale: Scale
    bins: int
    max_levels: int
    edges: tuple[float, ...] | None
    special: tuple[Any, ...]

    @property
    def asked(self) -> int:
        """The bins that the options ask for, with the one for missing. Levels are not known yet."""
        ranges = self.bins if self.edges is None else len(self.edges) + 1
        return ranges * (self.scale in ORDERED) + len(self.special) + 1


@dataclass(frozen=True, eq=False)
class BinOptions:
    """The options as the user gave them. None means left out."""

    bins: int | None
    edges: PerColumn
    special: PerColumn
    max_levels: int | None

    def settle(self, scales: Mapping[str, Scale]) -> dict[str, Binning]:
        bins = options.whole("bins", DEFAULT_BINS if self.bins is None else self.bins, 2, MAX_BINS)
        levels = options.whole("max_levels", DEFAULT_LEVELS if self.max_levels is None else self.max_levels, 1)
        scales = dict(scales)
        edges = _per_column("edges", self.edges, scales, MAX_BINS)
        special = _per_column("special", self.special, scales, MAX_SPECIAL)
        return {
            name: Binning(scale, bins, levels, _edges(edges.get(name), scale), _special(special.get(name, [])))
            for name, scale in scales.items()
        }


def _per_column(option: str, given: PerColumn, scales: dict[str, Scale], limit: int) -> dict[str, list[Any]]:
    """Each column's values. A plain list serves the columns of its type, and gives a Null column that type."""
    if given is None:
        return {}
    lists: list[tuple[list[str], Iterable[Any]]] = [(list(scales), given)]
    if isinstance(given, Mapping):
        for name in given:
            if name not in scales:
                raise WrongValue(
                    f"{arg(option)} names {name!r}, which is not among the columns.", options.nearest(name, scales)
                )
        lists = [([name], values) for name, values in given.items()]
    out: dict[str, list[Any]] = {}
    for names, values in lists:
        items = options.listed(option, values)
        if len(items) > limit:
            raise WrongValue(f"{arg(option)} lists {len(items):,} values, but the limit is {limit:,}.")
        for item in items:
            scale, value = constant(option, item)
            if isinstance(value, float) and math.isinf(value) and option == "edges":
                # The ends are open anyway.
                out.update({name: out.get(name, []) for name in names if scales[name] == "number"})
                continue
            fitting = [name for name in names if scales[name] in (scale, "null")]
            if not fitting:
                held = ", ".join(f"{name!r} holds {WORDS[scales[name]]}" for name in names[:5])
                raise WrongType(
                    f"{arg(option)} has {item!r}, which fits no column: {held}.", "Use the column's own type."
                )
            for name in fitting:
                scales[name] = scale
                out.setdefault(name, []).append(value)
    return out


def _edges(values: list[Any] | None, scale: Scale) -> tuple[float, ...] | None:
    if values is None:
        return None
    if scale not in ORDERED:
        raise WrongType(f"edges are for numbers and times, not for {WORDS[scale]}, where each level is a bin.")
    if any(low >= high for low, high in pairwise(values)):
        raise WrongValue("edges must ascend, with no value twice.", "Sort them and drop the repeats.")
    return tuple(values)


def _special(values: list[Any]) -> tuple[Any, ...]:
    if any(isinstance(value, float) and math.isinf(value) for value in values):
        raise WrongValue("special values must be finite. Infinities fall in the first and last bins.")
    return tuple(sorted(set(values)))
