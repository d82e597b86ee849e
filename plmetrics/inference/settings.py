"""The options that say how uncertainty is measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongValue, arg, opt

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
    def of(
        cls,
        ci: float,
        ci_method: Method,
        resamples: int,
        seed: int,
        weight_kind: WeightKind,
        cluster: IntoColumn | None,
    ) -> Uncertainty:
        if not 0 < options.number("ci", ci) < 1:
            raise WrongValue(f"{arg('ci')} must be above 0 and below 1, such as 0.95, not {ci!r}.")
        return cls(
            float(ci),
            options.one_of("ci_method", ci_method, get_args(Method)),
            options.whole("resamples", resamples, 10, MAX_RESAMPLES),
            options.whole("seed", seed),
            options.one_of("weight_kind", weight_kind, get_args(WeightKind)) == "frequency",
            cluster,
        )

    @classmethod
    def if_asked(
        cls,
        ci: float | None,
        ci_method: Method,
        resamples: int,
        seed: int,
        weight_kind: WeightKind,
        cluster: IntoColumn | None,
    ) -> Uncertainty | None:
        settings = cls.of(0.5 if ci is None else ci, ci_method, resamples, seed, weight_kind, cluster)
        if ci is None and (ci_method != "auto" or cluster is not None):
            raise WrongValue(
                f"{opt('ci_method')} and {opt('cluster')} shape an interval, so they need a level, such as "
                f"{opt('ci', 0.95)}."
            )
        return None if ci is None else settings
