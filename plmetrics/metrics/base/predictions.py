"""Actual against predicted classes: what the options `threshold`, `pos_label` and `labels` mean."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TypeAlias

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongValue, arg, opt
from plmetrics.core.labels import (
    Default,
    Label,
    alike,
    check_labels,
    check_pos_label,
    positive,
    refuse_unlisted,
)
from plmetrics.core.plan import bound, ratio
from plmetrics.core.registry import Call
from plmetrics.core.sample import Sample, outside_unit_interval
from plmetrics.core.terms import Outcome, Rows
from plmetrics.metrics.base.class_counts import CELLS, EACH_CLASS, ClassCounts, Counts

Threshold: TypeAlias = float | IntoColumn | None


def is_flagged(score: Column, threshold: pl.Expr, lower_is_positive: bool = False) -> pl.Expr:
    """`score >= threshold`. A Float32 score of 0.7 must meet 0.7, so the threshold takes its dtype."""
    if score.dtype.is_float():
        threshold = threshold.cast(score.dtype)
    return score.expr <= threshold if lower_is_positive else score.expr >= threshold


@dataclass(frozen=True, eq=False)
class Decision:
    """The checked options that turn `y_true` and `y_pred` into classes."""

    threshold: float | Default | IntoColumn | None
    pos_label: Label | None
    labels: tuple[Label, ...] | None
    lower_is_positive: bool
    binary: bool

    @classmethod
    def of(
        cls,
        threshold: Threshold | Default,
        pos_label: Label | Default | None,
        lower_is_positive: bool,
        labels: Iterable[Label] | None = None,
        *,
        binary: bool = False,
    ) -> Decision:
        if not isinstance(threshold, str | pl.Expr | Default | None):
            threshold = options.number("threshold", threshold)
        if options.switch("lower_is_positive", lower_is_positive) and threshold is None:
            raise WrongValue(f"{opt('lower_is_positive')} applies to scores, so it needs {opt('threshold')}.")
        binary = binary or threshold is not None or pos_label is not None
        return cls(threshold, check_pos_label(pos_label), check_labels(labels), lower_is_positive, binary)

    def inputs(self, y_true: object, y_pred: object) -> dict[str, object]:
        per_row = self.threshold if isinstance(self.threshold, str | pl.Expr) else None
        return {
            "y_true": y_true,
            "y_pred" if self.threshold is None else "y_score": y_pred,
            "threshold": per_row,
        }

    def call(self, formula: Callable[[Predictions], pl.Expr], y_true: object, y_pred: object, **more: object) -> Call:
        return Call({**self.inputs(y_true, y_pred), **more}, lambda sample: formula(Predictions(sample, self)))


class Predictions:
    """A sample of actual and predicted classes.

    Two classes are summed natively as four counts. More are gathered as a list with a row per class.
    A formula written with `over_classes` serves both.
    """

    def __init__(self, sample: Sample, decision: Decision) -> None:
        self.sample = sample
        self.decision = decision
        boolean = all(sample.columns[r].dtype == pl.Boolean for r in ("y_true", "y_pred") if r in sample.columns)
        self.binary = decision.binary or (boolean and decision.labels is None)

    @cached_property
    def positive(self) -> pl.Expr:
        return positive(self.sample, "y_true", self.decision.pos_label)

    @cached_property
    def flagged(self) -> pl.Expr:
        def majority(rows: Sample) -> pl.Expr:
            # Rounding in sums of weights must not decide a tie.
            return rows.sum("positives", among=self.positive) > rows.sum("negatives", among=~self.positive) * (
                1 + 1e-12
            )

        return self.sample.prediction(self._flagged(), majority)

    def _flagged(self) -> pl.Expr:
        sample, threshold = self.sample, self.decision.threshold
        if threshold is None:
            return positive(sample, "y_pred", self.decision.pos_label)
        score = sample.score("y_score")
        if isinstance(threshold, Default):
            cause = "has scores outside [0, 1], where the default threshold of 0.5 means nothing"
            cure = f"Pass {opt('threshold')}, or ask only for rank metrics such as roc_auc."
            sample.refuse("y_score", outside_unit_interval(score.expr), cause, cure)
            threshold = 0.5
        cut = sample.score("threshold").expr if "threshold" in sample.columns else pl.lit(threshold)
        return is_flagged(score, cut, self.decision.lower_is_positive)

    def outcome(self, cell: str, value: pl.Expr | None = None) -> pl.Expr:
        """The count of a cell (`"tp"`, say), or the sum of `value` over its rows."""
        actual, flagged = CELLS[cell]
        rows = self.sample.rows.among(self.positive if actual else ~self.positive)
        name = cell if value is None else f"{cell}_value"
        return self.sample.read(Outcome(rows, value, flag=self.flagged, flagged=flagged, actual=actual, name=name))

    @cached_property
    def counts(self) -> Counts:
        """The positive class against the negative."""
        return Counts(cache(self.outcome))

    @cached_property
    def pair(self) -> list[Column]:
        """The actual and the predicted label, in one dtype."""
        actual, predicted = alike(self.sample, self.decision.labels)

        def majority(rows: Sample) -> pl.Expr:
            sizes = rows.read(ClassCounts(rows.rows, actual.expr, actual.expr, actual.dtype, name="class_sizes"))
            return sizes.list.agg(
                bound("label").sort_by(bound("tp").round_sig_figs(12), descending=True, maintain_order=True).first()
            )

        return [actual, replace(predicted, expr=self.sample.prediction(predicted.expr, majority))]

    @property
    def right(self) -> pl.Expr:
        """The weight of the rows that are predicted correctly."""
        if self.binary:
            return self.counts.tp + self.counts.tn
        return self.sample.sum("right", among=self.pair[0].expr == self.pair[1].expr)

    @property
    def wrong(self) -> pl.Expr:
        if self.binary:
            return self.counts.fp + self.counts.fn
        return self.sample.sum("wrong", among=self.pair[0].expr != self.pair[1].expr)

    @property
    def wrong_share(self) -> pl.Expr:
        """The share of the decisions that are wrong. A row with one label is one decision."""
        return ratio(self.wrong, self.right + self.wrong)

    def sides(self, label: pl.Expr) -> list[pl.Expr]:
        """Whether each row has this class, and whether it is predicted to."""
        return [column.expr == label for column in self.pair]

    def counted(self, rows: Rows) -> ClassCounts:
        actual, predicted = self.pair
        return ClassCounts(rows, actual.expr, predicted.expr, actual.dtype, self.decision.labels)

    def class_list(self) -> pl.Expr:
        return self.sample.ledger.read(self.counted(self.sample.rows), "class_counts")

    @property
    def pooled(self) -> Counts:
        """The counts of all classes, added up."""
        return Counts(lambda cell: self.over_classes(lambda c: c.cell(cell)))

    @property
    def of_row(self) -> Counts:
        """Each row's own counts, which only a set of labels has."""
        raise self.sample.wrong_dtype("y_true", f"a list of labels for {opt('average', 'samples')}", "Use 'micro'.")

    def over_classes(self, value: Callable[[Counts], pl.Expr]) -> pl.Expr:
        """The sum over the classes of `value` of each one's counts. Nulls add nothing."""
        if not self.binary:
            return self.class_list().list.eval(value(EACH_CLASS)).list.sum()
        if self.decision.labels is not None:
            return pl.sum_horizontal(value(counts) for counts in self._listed_classes(self.decision.labels))
        # As with any other labels, a class that the group lacks takes no part.
        both = self.counts.mirrored(), self.counts
        return pl.sum_horizontal(pl.when(c.tp + c.fp + c.fn > 0).then(value(c)) for c in both)

    def _listed_classes(self, labels: Sequence[Label]) -> Sequence[Counts]:
        pos_label = self.decision.pos_label
        alike(self.sample, labels, roles=("y_true",))
        if pos_label is None and not set(labels) <= {0, 1}:
            raise WrongValue(
                f"{self.sample.metric}: {opt('threshold')} makes the two classes 0 and 1, but {opt('labels')} has "
                f"{list(labels)!r}.",
                f"Name the positive class with {opt('pos_label')}.",
            )
        listed = {label == (1 if pos_label is None else pos_label) for label in labels}
        return [self.counts if is_positive else self.counts.mirrored() for is_positive in sorted(listed)]

    def refuse_unlisted(self) -> None:
        """For a metric of the whole matrix, `labels` must cover the data."""
        labels, pos_label = self.decision.labels, self.decision.pos_label
        if labels is not None:
            if pos_label is not None and pos_label not in labels:
                raise WrongValue(
                    f"{self.sample.metric}: {arg('pos_label')} {pos_label!r} is not in {opt('labels', list(labels))}.",
                    "Add it, or correct its spelling.",
                )
            roles = ("y_true", "y_pred") if self.decision.threshold is None else ("y_true",)
            refuse_unlisted(self.sample, labels, roles=roles)
