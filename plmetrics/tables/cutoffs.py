"""Count metrics at many thresholds: the cut-off table and the two curves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongValue, naming, opt
from plmetrics.core.groups import Grouped
from plmetrics.core.labels import Label, check_pos_label
from plmetrics.core.ledger import Ledger
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric, Metrics, built_in
from plmetrics.core.terms import Outcome, Rows
from plmetrics.metrics.base.cutoff_counts import THRESHOLD, CutoffCounts
from plmetrics.tables.plans import Columns, Draft, Models, Plan, per_model
from plmetrics.tables.two_classes import require_positives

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

    def checked(self) -> tuple[Label | None, bool]:
        """The positive label, and whether the strictest cut-off is the highest."""
        with naming(self.data.table):
            return check_pos_label(self.pos_label), not options.switch("lower_is_positive", self.lower_is_positive)

    def sample(self, ledger: Ledger, y_score: IntoColumn, among: pl.Expr | None = None) -> Sample:
        """The table's own rows, or those of them that are `among` some."""
        inputs = {"y_true": self.y_true, "y_score": y_score} | ({} if self.weight is None else {"weight": self.weight})
        return Sample(self.data.table, self._columns(inputs, among), ledger)

    def formula(self, one: Metric, ledger: Ledger, y_score: IntoColumn, among: pl.Expr | None = None) -> pl.Expr:
        """A count metric over the ledger's outcomes, whose threshold `counts` will move."""
        table = self.data.table
        if moved := {"threshold", "lower_is_positive"} & set(one.options):
            raise WrongValue(f"{table}: {one.name} cannot have its own {moved.pop()}. The table sets it.")
        # `CutoffCounts` replaces each outcome's flag, so any threshold will do here.
        call = spec.call(one, self.y_true, y_score, threshold=0, pos_label=self.checked()[0], weight=self.weight)
        with ledger.asking(one.column):
            ledger.values[one.column] = replace(call, name=table).evaluate(self._columns(call.given(), among), ledger)
        return ledger.values[one.column]

    def _columns(self, inputs: Mapping[str, object], among: pl.Expr | None) -> dict[str, Column]:
        columns = self.data.columns(inputs)
        if among is not None:
            # A row without a score is left out of every metric, whatever `where` that has of its own.
            columns["y_score"] = replace(columns["y_score"], expr=pl.when(among).then(columns["y_score"].expr))
        return columns

    def counts(
        self,
        sample: Sample,
        score: Column,
        specs: Sequence[Metric],
        thresholds: tuple[float, ...] | None = None,
        *,
        start: bool = False,
    ) -> str:
        """The key of the `CutoffCounts` that takes the place of the ledger's outcomes."""
        ledger = sample.ledger
        label, descending = self.checked()
        outcomes = {name: term for name, term in ledger.terms.items() if isinstance(term, Outcome)}
        for name in outcomes:
            del ledger.terms[name]
        # A metric with its own weight may use a row that the table's weight leaves out.
        used = pl.any_horizontal(sample.rows.used, *(o.rows.used for o in outcomes.values()))
        own_weights = any("weight" in one.options for one in specs)
        rows = Rows(used) if own_weights else sample.rows
        key = ledger.key(CutoffCounts(rows, score, descending, outcomes, thresholds, start, name="cutoff_counts"))
        if thresholds is None:
            ledger.obstacle = "a row for every distinct score", f"List the cut-offs in {opt('thresholds')}."
        require_positives(sample, label, specs)
        return key

    def at_cutoffs(
        self,
        y_score: IntoColumn,
        specs: Sequence[Metric],
        thresholds: tuple[float, ...] | None = None,
        *,
        start: bool = False,
    ) -> tuple[Ledger, Columns, str]:
        """Each metric's own formula, to apply to the running sums that the named term lists."""
        ledger = Ledger()
        sample = self.sample(ledger, y_score)
        columns = [(one.column, self.formula(one, ledger, y_score)) for one in specs]
        key = self.counts(sample, sample.score("y_score"), specs, thresholds, start=start)
        return ledger, [("threshold", pl.col(THRESHOLD)), *columns], key


def check_thresholds(thresholds: Iterable[float] | float | None, descending: bool) -> tuple[float, ...] | None:
    if thresholds is None:
        return None
    given = options.listed("thresholds", thresholds) if isinstance(thresholds, Iterable) else [thresholds]
    return tuple(sorted({options.number("thresholds", value) for value in given}, reverse=descending))


def cutoff_metrics(metrics: Metrics | None, table: str) -> list[Metric]:
    """The counts and rates that every cut-off table starts with, then the user's."""
    always = [built_in(name, alias=column) for column, name in ALWAYS.items()]
    more = spec.chosen(map(built_in, DEFAULT) if metrics is None else metrics, ("classification",), table)
    fixed = {one.column: one.definition for one in always}
    return always + [one for one in more if one.options or fixed.get(one.column) is not one.definition]


def cutoffs(
    data: Grouped, y_score: Models, thresholds: Iterable[float] | float | None, metrics: Metrics | None, **shared: Any
) -> Plan:
    scored = Scored(data, **shared)
    specs = cutoff_metrics(metrics, "cutoffs")
    with naming("cutoffs"):
        given = check_thresholds(thresholds, not scored.lower_is_positive)
    return per_model(scored.data, lambda y_score: Draft.of(*scored.at_cutoffs(y_score, specs, given)), y_score=y_score)


def roc_curve(data: Grouped, y_score: Models, **shared: Any) -> Plan:
    return _curve(Scored(data, **shared), y_score, "fpr", "tpr", lambda tpr: tpr)


def pr_curve(data: Grouped, y_score: Models, **shared: Any) -> Plan:
    # Precision is undefined only at the start, where nothing is flagged.
    return _curve(Scored(data, **shared), y_score, "recall", "precision", lambda precision: precision.fill_null(1.0))


def _curve(scored: Scored, y_score: Models, x: str, y: str, height: Callable[[pl.Expr], pl.Expr]) -> Plan:
    def table(y_score: IntoColumn) -> Draft:
        ledger, (threshold, across, (_, up)), key = scored.at_cutoffs(y_score, [built_in(x), built_in(y)], start=True)
        return Draft.of(ledger, [threshold, across, (y, height(up))], key)

    return per_model(scored.data, table, y_score=y_score)
