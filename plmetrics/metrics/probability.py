"""How good predicted probabilities are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Unpack

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.labels import Label, positive
from plmetrics.core.plan import bound, ratio
from plmetrics.core.registry import NON_NEGATIVE, UNIT, Call, Family, IntervalOptions, declared
from plmetrics.core.sample import NOT_LOGITS, Sample, outside_unit_interval
from plmetrics.metrics.base.class_counts import ClassCounts
from plmetrics.metrics.base.class_scores import ClassScores, Scoring


@dataclass(frozen=True, eq=False)
class Forecast:
    """Probabilities against what happened, as per-row expressions."""

    sample: Sample
    of_actual: pl.Expr
    """The probability given to the actual class."""
    squared_error: pl.Expr
    confidence: pl.Expr
    """The probability of the positive class or, among K classes, of the likeliest."""
    came_true: pl.Expr
    """Whether that class is the actual one."""
    classes: ClassScores | None = None


def _two_classes(sample: Sample, pos_label: Label | None) -> Forecast:
    happened = positive(sample, "y_true", pos_label)
    p = sample.prediction(
        sample.probability("y_score"), lambda rows: ratio(rows.sum("positives", among=happened), rows.total)
    )
    return Forecast(
        sample, pl.when(happened).then(p).otherwise(1 - p), (p - happened.cast(pl.Float64)) ** 2, p, happened
    )


def _many_classes(sample: Sample, classes: ClassScores) -> Forecast:
    given = classes.floats
    each = classes.each
    which = "" if classes.role == "y_score" else "or another class's column "
    outside = (each(given).min() < 0) | outside_unit_interval(each(given).max())
    sample.refuse(classes.role, outside, f"{which}has a value outside [0, 1]", NOT_LOGITS)
    # Wide enough for probabilities that were rounded to three decimals.
    excess = (each(given).sum() - 1).abs().replace(math.nan, 0.0) > (5e-4 * each(given).len()).clip(0.0, 0.02) + 1e-9
    cure = "Give every class a score, or divide each row by its sum."
    sample.refuse(classes.role, excess & ~outside, "has rows whose class probabilities do not sum to 1", cure)

    def base_rates(rows: Sample) -> pl.Expr:
        sizes = ClassCounts(rows.rows, classes.position, classes.position, pl.Int64(), tuple(range(classes.count)))
        rates = rows.ledger.read(sizes, "class_sizes").list.eval(bound("tp") / bound("tp").sum())
        return rates if classes.is_list else rates.list.to_array(classes.count)

    chances = sample.prediction(given, base_rates)
    of_actual = each(chances).get(classes.position, null_on_oob=True)
    squared_error = (each(each(chances).eval(pl.element() ** 2)).sum() - of_actual**2).clip(0.0) + (1 - of_actual) ** 2
    return Forecast(
        sample, of_actual, squared_error, each(chances).max(), each(chances).arg_max() == classes.position, classes
    )


def _probability(
    formula: Callable[[Forecast], pl.Expr],
    y_true: IntoColumn,
    y_score: IntoColumn | Sequence[IntoColumn],
    *,
    weight: IntoColumn | None = None,
    where: IntoColumn | None = None,
    pos_label: Label | None = None,
    labels: Iterable[Label] | None = None,
    **_: Unpack[IntervalOptions],
) -> Call:
    """Parameters
    ----------
    y_true, y_score
        Actual labels, and the probability of the positive class. For K classes, `y_score` is a list of
        K columns, or one List, Array or Struct column, and each row must sum to 1.
    pos_label
        The positive label. Needed for a single probability, unless labels are Boolean or 0 and 1.
    labels
        The class of each of K probabilities. By default their names for text labels, and 0 to K − 1 for
        integers.
    """
    scoring = Scoring.of(y_score, pos_label, labels)

    def value(sample: Sample) -> pl.Expr:
        classes = scoring.classes(sample)
        return formula(_many_classes(sample, classes) if classes else _two_classes(sample, scoring.pos_label))

    return Call({"y_true": y_true, "y_score": y_score, "weight": weight, "where": where}, value)


probability = Family("probability", _probability, y_score="[0, 1]")


@declared(known_as=("cross_entropy",))
@probability("lower", NON_NEGATIVE, checks={"eps": partial(options.number, low=0, high=0.5)})
def log_loss(f: Forecast, *, eps: float = 2**-52) -> pl.Expr:
    """The mean of −ln(the probability given to what happened), kept within `eps` of 0 and 1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "s": [0.5, 0.5]})
    >>> round(df.select(pm.log_loss("y", "s")).item(), 4)
    0.6931
    """
    return f.sample.mean("loss", -f.of_actual.clip(float(eps), 1.0 - eps).log())


@declared(two_class_bounds=UNIT, known_as=("brier_score_loss",))
@probability("lower", (0.0, 2.0))
def brier(f: Forecast) -> pl.Expr:
    """The mean of (probability − outcome)², which is at most 1. For K classes it is summed over them, up to 2.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "s": [1.0, 0.5]})
    >>> df.select(pm.brier("y", "s")).item()
    0.125
    """
    return f.sample.mean("squared_error", f.squared_error)
