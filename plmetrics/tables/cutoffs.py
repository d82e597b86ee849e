"""Count metrics at many thresholds: the cut-off table and the two curves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import IntoColumn
from plmetrics.core.frame import Grouped
from plmetrics.core.labels import Label, check_pos_label
from plmetrics.core.ledger import Ledger
from plmetrics.core.registry import naming
from plmetrics.core.spec import Metric, Metrics, metric
from plmetrics.core.sweep import THRESHOLD, Sweep
from plmetrics.core.terms import Outcome, Rows
from plmetrics.tables.models import Models, Table, per_model
from plmetrics.tables.two_classes import gather_two_classes

ALWAYS = {
    "tp": "true_positives",
    "fp": "false_positives",
    "fn": "false_negatives",
    "tn": "true_negatives",
    "tpr": "tpr",
    "fpr": "fpr",
    "precision": "precision",
}
DEFAULT = ("f1", "accuracy")


@dataclass(frozen=True, eq=False)
class Scored:
    """The inputs that every table of thresholds has, apart from the scores."""

    data: Grouped
    y_true: IntoColumn
    pos_label: Label | None
    lower_is_positive: bool
    weight: IntoColumn | None

    def sweep(
        self,
        y_score: IntoColumn,
        specs: Sequence[Metric],
        thresholds: tuple[float, ...] | None = None,
        *,
        start: bool = False,
    ) -> Table:
        """A row per group and cut-off, with each metric's own formula applied to the running sums."""
        data, ledger = self.data, Ledger()
        with naming(data.table):
            label = check_pos_label(self.pos_label)
            descending = not options.switch("lower_is_positive", self.lower_is_positive)
        sample = data.sample(ledger, y_true=self.y_true, y_score=y_score, weight=self.weight)
        columns = [("threshold", pl.col(THRESHOLD))]
        for one in specs:
            if moved := {"threshold", "lower_is_positive"} & set(one.options):
                raise ValueError(f"{data.table}: {one.name} cannot have its own {moved.pop()}. The table sets it.")
            # The sweep replaces each outcome's flag, so any threshold will do here.
            call = spec.call(one, self.y_true, y_score, threshold=0, pos_label=label, weight=self.weight)
            columns.append((one.column, data.evaluate(replace(call, name=data.table), ledger)))
        outcomes = {name: term for name, term in ledger.terms.items() if isinstance(term, Outcome)}
        for name in outcomes:
            del ledger.terms[name]
        # A metric with its own weight may use a row that the table's weight leaves out.
        used = pl.any_horizontal(sample.rows.used, *(o.rows.used for o in outcomes.values()))
        own_weights = any("weight" in one.options for one in specs)
        rows = Rows(used) if own_weights else sample.rows
        score = sample.score("y_score")
        sweep = Sweep(rows, score, descending, tuple(outcomes), tuple(outcomes.values()), thresholds, start)
        name = ledger.name(sweep)
        return gather_two_classes(data, sample, label, specs).explode(name).unnest(name), columns


def check_thresholds(thresholds: Iterable[float] | float | None, descending: bool) -> tuple[float, ...] | None:
    if thresholds is None:
        return None
    given = options.listed("thresholds", thresholds) if isinstance(thresholds, Iterable) else [thresholds]
    return tuple(sorted({options.number("thresholds", value) for value in given}, reverse=descending))


def cutoff_metrics(metrics: Metrics | None, table: str) -> list[Metric]:
    """The counts and rates that every cut-off table starts with, then the user's."""
    always = [metric(name, alias=column) for column, name in ALWAYS.items()]
    more = spec.chosen(DEFAULT if metrics is None else metrics, ("classification",), table)
    return always + [one for one in more if one.options or ALWAYS.get(one.column) != one.name]


def cutoffs(
    scored: Scored, y_score: Models, thresholds: Iterable[float] | float | None, metrics: Metrics | None
) -> pl.LazyFrame:
    specs = cutoff_metrics(metrics, "cutoffs")
    with naming("cutoffs"):
        given = check_thresholds(thresholds, not scored.lower_is_positive)
    return per_model(scored.data, lambda y_score: scored.sweep(y_score, specs, given), y_score=y_score)


def roc_curve(scored: Scored, y_score: Models) -> pl.LazyFrame:
    return _curve(scored, y_score, "fpr", "tpr", lambda tpr: tpr)


def pr_curve(scored: Scored, y_score: Models) -> pl.LazyFrame:
    # Precision is undefined only at the start, where nothing is flagged.
    return _curve(scored, y_score, "recall", "precision", lambda precision: precision.fill_null(1.0))


def _curve(scored: Scored, y_score: Models, x: str, y: str, height: Callable[[pl.Expr], pl.Expr]) -> pl.LazyFrame:
    def table(y_score: IntoColumn) -> Table:
        frame, (threshold, across, (_, up)) = scored.sweep(y_score, [metric(x), metric(y)], start=True)
        return frame, [threshold, across, (y, height(up))]

    return per_model(scored.data, table, y_score=y_score)
