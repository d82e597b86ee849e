"""The options that say how uncertainty is measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast, get_args

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn, as_expression
from plmetrics.core.errors import WrongValue, arg, opt
from plmetrics.core.plan import record

Method: TypeAlias = Literal["auto", "bootstrap", "delong"]
WeightKind: TypeAlias = Literal["sampling", "frequency"]

MAX_RESAMPLES = 1_000_000


@dataclass(frozen=True, eq=False)
class Uncertainty:
    level: float
    method: Method
    resamples: int
    seed: int
    frequency: bool
    cluster: IntoColumn | None

    @classmethod
    def asked(cls, given: dict[str, Any]) -> Uncertainty | None:
        """From a table's options, which it takes out of `given`. None without `ci`."""
        ci, cluster = given.pop("ci"), _one_key(given.pop("cluster"))
        settings = cls(
            0.5 if ci is None else check_level(ci),
            options.one_of("ci_method", given.pop("ci_method", "auto"), get_args(Method)),
            options.whole("resamples", given.pop("resamples"), 10, MAX_RESAMPLES),
            options.whole("seed", given.pop("seed")),
            options.one_of("weight_kind", given.pop("weight_kind"), get_args(WeightKind)) == "frequency",
            cluster,
        )
        if ci is None and (settings.method != "auto" or cluster is not None):
            cause = f"{opt('ci_method')} and {opt('cluster')} shape an interval, so they need a level"
            raise WrongValue(f"{cause}, such as {opt('ci', 0.95)}.")
        return None if ci is None else settings


def _one_key(cluster: Any) -> IntoColumn | None:
    """Several columns as one, which is null if any of them is."""
    if not isinstance(cluster, list | tuple):
        return cast("IntoColumn | None", cluster)
    if len(cluster) < 2:
        return next(iter(cluster), None)
    parts = [as_expression("cluster", column) for column in cluster]
    key = record({str(i): part for i, part in enumerate(parts)})
    return pl.when(part.is_not_null() for part in parts).then(key)


def check_level(ci: float) -> float:
    if not 0 < options.number("ci", ci) < 1:
        raise WrongValue(f"{arg('ci')} must be above 0 and below 1, such as 0.95, not {ci!r}.")
    return float(ci)
