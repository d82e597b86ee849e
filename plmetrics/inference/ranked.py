"""The variance of an AUC or an average precision, or of the difference of two on the same rows, in closed form."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from plmetrics.core.callback import Computed, as_array, numerically, sortable, weights
from plmetrics.core.ledger import Ledger
from plmetrics.inference.estimand import STANDARD_ERROR, Estimand
from plmetrics.kernels.groups import Array, Groups
from plmetrics.kernels.influence import SIZES, Influence, on_area, on_precision, variances
from plmetrics.kernels.ordering import ordinal
from plmetrics.kernels.ranking import Steps
from plmetrics.kernels.threads import in_batches
from plmetrics.metrics.base.ranked import Ranked, RankFormula, read_ranked

# A class that is few and rare cannot show its own variance. The allowance fades between each pair of figures.
_FEW, _RARE = (20, 100), (0.04, 0.1)


def _area_variance(c: Steps) -> Any:
    """DeLong's: the sample variance of each class's placements among the other, over that class's size."""
    gain, area = c.gain, (c.fp + c.fp_before) / (2 * c.each(c.negatives))
    missed = c.sum(gain * area) / c.positives
    of_positives = c.sum(gain * (area - c.each(missed)) ** 2) / c.positives
    # Each step raises the placement of the negatives after it, and by half that of those tied with it.
    before, middle, after = (tp / c.each(c.positives) for tp in (c.tp_before, c.tp_before + gain / 2, c.tp))
    raised = (c.each(c.negatives) - c.fp) * (after**2 - before**2) + (c.fp - c.fp_before) * (middle**2 - before**2)
    of_negatives = c.sum(raised) / c.negatives - (1 - missed) ** 2
    return of_positives / (c.positives - 1) + c.where(of_negatives > 1e-14, of_negatives, 0.0) / (c.negatives - 1)


def _precision_variance(c: Steps) -> Any:
    of_positive, of_negative = on_precision(c)
    # Each step changes the influence of all the negatives at or above it, by its own part of the running sum.
    own = c.gain / c.each(c.positives) * c.tp / (c.tp + c.fp) ** 2
    of_negatives = c.sum(c.fp * own * (-2 * of_negative - own))
    unbiased = c.where(c.negatives > 1, c.negatives / (c.negatives - 1), 1.0)
    return c.sum(c.gain * of_positive**2) * c.positives / (c.positives - 1) + of_negatives * unbiased


def _usual_for_area(area: Array) -> Array:
    """Somewhat below the variance of a placement where both classes' scores are normal, which is 1/12 at chance."""
    usual: Array = (4 * area * (1 - area)) ** 1.6 / 13
    return usual


class Form(NamedTuple):
    """A metric's closed form, on a scale from 0 to 1."""

    influence: Influence
    variance: RankFormula
    """The same for unweighted rows, from the sort that the value comes from."""
    usual: Callable[[Array], Array]
    """The variance of one row's contribution that is usual at this value."""
    classes: tuple[str, ...]
    """Those that it needs two of."""
    scarce: tuple[str, ...]
    """The sizes that limit how well it is known."""
    bias: float = 0.0
    """The size of class at which the plain variance is a third too small."""


_BOTH = ("positives", "negatives")
FORMS = {
    "delong": Form(on_area, _area_variance, _usual_for_area, _BOTH, _BOTH),
    "influence": Form(
        on_precision,
        _precision_variance,
        lambda value: 0.75 * value * (1 - value),
        ("positives",),
        ("outweighed",),
        6.0,
    ),
}


def applies(estimand: Estimand) -> bool:
    return estimand.definition.interval in FORMS and len(_rankings(estimand)) == len(estimand.terms)


def _rankings(estimand: Estimand) -> list[Ranked]:
    return [term for term in estimand.terms.values() if isinstance(term, Ranked)]


def standard_error(estimand: Estimand, ledger: Ledger, value: pl.Expr, *, plain: bool) -> pl.Expr:
    """With `plain`, nothing is allowed for scarce classes or uneven weights."""
    terms, form = _rankings(estimand), FORMS[str(estimand.definition.interval)]
    # A ranking's steps rescale their weights, so they cannot tell how many rows a frequency stands for.
    weighted = estimand.rows.weight is not None or estimand.repeats is not None
    if estimand.paired or estimand.cluster is not None or weighted:
        # A model that is compared with itself has one term.
        scores = [term.score for term in ([terms[0], terms[-1]] if estimand.paired else terms)]
        extras = estimand.repeats, estimand.cluster
        term = Influences(estimand.rows, terms[0].positive, scores, terms[0].descending, *extras, name="influences")
        (shared := ledger.shared(term)).influences.append(form.influence)
        found, last = ledger.read(term).struct, len(shared.influences) - 1
        given = {name: found.field(name) for name in SIZES} | {name: found.field(f"{name}{last}") for name in _PARTS}
    else:
        read = partial(read_ranked, ledger, replace(terms[0], formulas=[]))
        given = {"df": pl.lit(math.inf), "variance": read(form.variance), "lacking": pl.lit(0.0)}
        given |= {name: read(attrgetter(name)) for name in _BOTH}
        given["outweighed"] = given["positives"]
    low, high = estimand.definition.bounds

    def finish(given: dict[str, Array]) -> Sequence[Array]:
        variance, df = given["variance"], given["df"]
        classes = np.array([given[name] for name in form.classes])
        support, outer = classes.min(axis=0), df
        if not plain:
            sizes, variance = np.array([given[name] for name in form.scarce]), variance + given["lacking"]
            variance = variance * (1 + form.bias / (support + form.bias))
            few = sizes.min(axis=0)
            scarce = np.interp(few, _FEW, (1, 0)) * np.interp(
                few / (given["positives"] + given["negatives"]), _RARE, (1, 0)
            )
            if estimand.paired:
                outer = np.minimum(df, np.maximum(few - 1, 1) / scarce)
            else:
                usual = form.usual(given["value"]) * (np.maximum(classes * sizes, 1) ** -0.5).sum(axis=0)
                variance = np.where(variance > 0, variance + scarce * np.maximum(usual - variance, 0), variance)
        se, nothing = np.where(support >= 2, np.sqrt(variance) * (high - low), np.nan), np.full(len(df), np.nan)
        return se, df, outer, outer, support, nothing, nothing

    return numerically(finish, given | {"value": (value - low) / (high - low)}, list(STANDARD_ERROR.to_schema()))


_PARTS = ("variance", "lacking")


@dataclass(frozen=True, eq=False)
class Influences(Computed):
    """Variances from each row's own influence, which weights, clusters and pairs all need. Metrics share its sort."""

    positive: pl.Expr
    scores: Sequence[pl.Expr]
    descending: bool
    repeats: pl.Expr | None
    cluster: pl.Expr | None
    influences: list[Influence] = field(default_factory=list, compare=False)

    @property
    def result(self) -> pl.Struct:
        parts = [f"{name}{i}" for i in range(len(self.influences)) for name in _PARTS]
        return pl.Struct(dict.fromkeys((*SIZES, *parts), pl.Float64))

    def columns(self) -> dict[str, pl.Expr]:
        given = {"positive": self.positive, "repeats": self.repeats, "cluster": self.cluster}
        return {str(i): score for i, score in enumerate(self.scores)} | {
            k: v for k, v in given.items() if v is not None
        }

    def kernel(self, groups: Groups, columns: Mapping[str, pl.Series]) -> pl.Series:
        repeats = columns["repeats"].to_numpy() if "repeats" in columns else None
        cluster = None
        if "cluster" in columns:
            key = columns["cluster"]
            cluster = ordinal(sortable((key if key.dtype.is_integer() else key.rank("dense")).fill_null(0)))
        scores = [sortable(columns[str(i)]) for i in range(len(self.scores))]
        positive = as_array(columns["positive"].fill_null(False))
        run = partial(variances, descending=self.descending, influences=self.influences)
        found = in_batches(run, groups, positive, weights(columns), repeats, cluster, *scores)
        return pl.DataFrame(dict(zip(self.result.to_schema(), found, strict=True)), nan_to_null=True).to_struct()
