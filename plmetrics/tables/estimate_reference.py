"""The labelled rows that an estimate learns from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.groups import Grouped
from plmetrics.core.labels import Label, positive
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import collect
from plmetrics.core.sample import Sample
from plmetrics.core.sources import as_frame
from plmetrics.drift.reference import Reference
from plmetrics.inference.calibration import Isotonic
from plmetrics.kernels.groups import Array
from plmetrics.metrics.base.class_scores import Scoring
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.two_classes import require_positives

FEWEST_LABELS, FEWEST_OF_A_CLASS = 30, 5
_CLEARLY = 3.3
"""Standard errors by which scores must run against the outcomes to be refused."""
_MORE = "Take a longer reference, or wait for its labels."


class TooFewLabels(WrongValue):
    """The reference cannot show what the scores mean."""


@dataclass(frozen=True)
class Calibration:
    """A curve for each score, and the label of each class. Of two classes, the negative one is first."""

    curves: Sequence[Isotonic]
    labels: pl.Series


class Labelled:
    """The reference's rows that have a label and a score. Only `fit` reads them."""

    def __init__(self, data: Evaluation, reference: Any, y_score: Any) -> None:
        self.table, self.falling = data.table, data.lower_is_positive
        condition = reference if isinstance(reference, pl.Expr) else None
        with naming(data.table):
            if reference is None or isinstance(reference, str | Reference):
                raise WrongType(
                    f"{arg('reference')} must hold rows with labels.",
                    "Give those rows, or a condition that picks them.",
                )
            rows = data.own_columns() if condition is not None else as_frame(reference).lazy()
            scoring = Scoring.of(y_score, data.pos_label, data.labels)
        side, ledger = Grouped(data.table, rows), Ledger()
        if condition is not None and side.column("reference", condition).dtype != pl.Boolean:
            raise WrongType(f"{data.table}: {arg('reference')} must be a condition.", "Compare it with a value.")
        sample = side.sample(ledger, y_true=data.y_true, y_score=y_score, weight=data.weight, where=condition)
        classes = scoring.classes(sample)
        if classes is not None and not classes.counted:
            first = side.frame.filter(sample.rows.used).select(classes.stored.list.len()).head(1)
            count = max([2, *collect(first).to_series()])
            classes = Scoring.of(y_score, None, range(count)).classes(sample)
        self.classes = None if classes is None else classes.labels
        if classes is None:
            place, truth = positive(sample, "y_true", data.pos_label), sample.columns["y_true"]
            require_positives(sample, data.pos_label)
            self.dtype, label = truth.dtype, truth.expr
        else:
            place, self.dtype, label = classes.position, classes.labels.dtype, pl.lit(None)
        sample.count("n")
        weight = pl.lit(1.0) if sample.rows.weight is None else sample.rows.weight
        own = {"place": place.cast(pl.Int64), "label": label, "scores": self.scores(sample), "weight": weight}
        self._rows, self._guards = side.frame.filter(sample.rows.used).select(**own), side.gather(ledger)

    @property
    def labels(self) -> list[Label] | None:
        return None if self.classes is None else self.classes.to_list()

    def scores(self, sample: Sample) -> pl.Expr:
        """A sample's scores as one Array, in which more is always likelier."""
        with naming(self.table):
            classes = Scoring(None, None if self.labels is None else tuple(self.labels), None, False).classes(sample)
        if classes is not None:
            return classes.scores.cast(pl.Array(pl.Float64, classes.count))
        return pl.concat_arr(sample.score("y_score").expr.cast(pl.Float64) * (-1 if self.falling else 1))

    def fit(self, *, frequency: bool) -> Calibration:
        collect(self._guards)
        rows = collect(self._rows)
        place, weight = rows["place"].to_numpy(), rows["weight"].to_numpy()
        self._require_enough(np.bincount(place, weight if frequency else None, minlength=2))
        scores = rows["scores"].to_numpy()
        if (labels := self.classes) is None:
            self._require_rising(rows)
            commonest = rows.group_by("place").agg(pl.col("label").mode().sort().first())
            labels = commonest.sort("place")["label"]
        places = [1] if self.classes is None else range(len(labels))
        pairs = zip(scores.T, places, strict=True)
        return Calibration([Isotonic.fit(s, place == k, weight, frequency=frequency) for s, k in pairs], labels)

    def _require_enough(self, sizes: Array) -> None:
        total, second = int(sizes.sum()), int(np.sort(sizes)[-2])
        if total and not second:
            cause = "only one class, so it cannot show what the scores mean"
        elif total < FEWEST_LABELS:
            cause = f"too few rows with a label and a score: {total}, where {FEWEST_LABELS} are needed"
        elif second < FEWEST_OF_A_CLASS:
            cause = f"too few labels of a second class: {second}, where {FEWEST_OF_A_CLASS} are needed"
        else:
            return
        raise TooFewLabels(f"{self.table}: the reference has {cause}.", _MORE)

    def _require_rising(self, rows: pl.DataFrame) -> None:
        """A rising curve through falling rates is flat, and would pass any model off as a coin."""
        agreement = rows.select(pl.corr(pl.col("scores").arr.first().rank(), "place")).item()
        if agreement * rows.height**0.5 < -_CLEARLY:
            turn = "Remove" if self.falling else "If a low score means a positive, set"
            raise WrongValue(
                f"{self.table}: in the reference, the scores are clearly worse than chance.",
                f"{turn} {opt('lower_is_positive', True)}, or check {opt('pos_label')}.",
            )
