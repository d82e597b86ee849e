"""Which method measures a metric's standard error, and the columns that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, cast

import numpy as np
import polars as pl

from plmetrics.core.callback import numerically
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.registry import Bounds, Call, Definition
from plmetrics.inference import bootstrap, bounds, delta, ranked
from plmetrics.inference.estimand import STANDARD_ERROR, Estimand
from plmetrics.inference.settings import Uncertainty
from plmetrics.kernels.groups import Array

Name = Literal["delta", "delong", "influence", "bootstrap"]


@dataclass(frozen=True, eq=False)
class StandardError:
    """A `STANDARD_ERROR` column, and how it was measured."""

    column: pl.Expr
    method: Name
    settings: Uncertainty
    limits: Bounds
    """The metric's range."""

    @property
    def fields(self) -> dict[str, pl.Expr]:
        return {field.name: self.column.struct.field(field.name) for field in STANDARD_ERROR.fields}

    def interval(self, value: pl.Expr) -> pl.Expr:
        """A struct of `low` and `high`."""
        auto, level = self.settings.method == "auto", self.settings.level
        shapes: dict[Name, bounds.Shape] = {
            "delta": "natural",
            "bootstrap": "own",
            "influence": "logit",
            "delong": "logit" if auto else "symmetric",
        }

        def compute(given: dict[str, Array]) -> Sequence[Array]:
            ends = partial(bounds.interval, given["value"], given, level, self.limits, never_empty=auto)
            low, high = ends(shapes[self.method])
            if self.method == "bootstrap" and level > 0.99 and self.settings.resamples * (1 - level) < 4:
                # No percentile reaches beyond the most extreme resample, so the standard error extends the tails.
                further = ends("natural")
                return np.minimum(low, further[0]), np.maximum(high, further[1])
            return low, high

        return numerically(compute, {"value": value, **self.fields}, ("low", "high"))


def require_number(table: str, name: str, formula: pl.Expr) -> None:
    """`formula` reads plain sums."""
    terms = pl.LazyFrame(schema=dict.fromkeys(formula.meta.root_names(), pl.Float64))
    if terms.select(formula).collect_schema().dtypes()[0].is_nested():
        raise WrongValue(f"{table}: {name} is not one number, so it has no interval.", "List its parts instead.")


def measure(
    data: Grouped, ledger: Ledger, definition: Definition, calls: Sequence[Call], settings: Uncertainty
) -> StandardError:
    """The standard error of one call's metric, or of the second's minus the first's, as terms of `ledger`."""
    estimand = Estimand.of(data, ledger, definition, calls, settings)
    score, own = map(data.columns(calls[0].given()).get, ("y_score", "value"))
    single = (score is not None and not score.dtype.is_nested()) or (own is not None and own.dtype == pl.Boolean)
    limits = (definition.two_class_bounds if single else None) or definition.bounds
    if delta.applies(estimand):
        require_number(data.table, definition.name, estimand.formula)
    if any(getattr(term, "pooled", ()) for term in estimand.terms.values()):
        raise WrongValue(
            f"{data.table}: a micro-averaged {definition.name} has an interval only with {opt('kernel', 'numpy')}."
        )
    if ranked.applies(estimand) and settings.method in ("auto", definition.interval):
        value = pl.lit(0.0) if estimand.paired else data.evaluate(calls[0], ledger)
        error = ranked.standard_error(estimand, ledger, value, plain=settings.method != "auto")
        return StandardError(ledger.derive(error), cast(Name, definition.interval), settings, limits)
    if settings.method == "delong":
        raise WrongValue(
            f"{data.table}: {opt('ci_method', 'delong')} is for a two-class roc_auc or gini, not for "
            f"{definition.name}.",
            f"Use 'auto', or list only those in {opt('metrics')}.",
        )
    if settings.method == "auto" and definition.interval != "bootstrap" and delta.applies(estimand):
        return StandardError(
            ledger.derive(delta.standard_error(estimand, ledger, settings.level)), "delta", settings, limits
        )
    return StandardError(bootstrap.standard_error(estimand, ledger, settings), "bootstrap", settings, limits)


def bound_columns(name: str, interval: pl.Expr) -> list[tuple[str, pl.Expr]]:
    return [(f"{name}_{end}", interval.struct.field(end)) for end in ("low", "high")]
