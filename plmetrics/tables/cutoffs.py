"""Count metrics at many thresholds: the cut-off table and the two curves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongValue, naming, opt
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import in_morsels
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric, Metrics, built_in
from plmetrics.core.terms import Outcome, Rows
from plmetrics.metrics.base.cutoff_counts import THRESHOLD, CutoffCounts
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Draft, Models, Plan, count_models, per_model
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
Thresholds: TypeAlias = tuple[float, ...] | None


def scored(data: Evaluation, ledger: Ledger, y_score: IntoColumn, among: pl.Expr | None = None) -> Sample:
    """The table's own rows, or those of them that are `among` some."""
    return Sample(data.table, _among(data.labelled(y_score=y_score).columns, among), ledger)


def formula(
    data: Evaluation, one: Metric, ledger: Ledger, y_score: IntoColumn, among: pl.Expr | None = None
) -> pl.Expr:
    """A count metric over the ledger's outcomes, whose threshold `moved` will move."""
    if own := {"threshold", "lower_is_positive"} & set(one.options):
        raise WrongValue(f"{data.table}: {one.name} cannot have its own {own.pop()}. The table sets it.")
    # `CutoffCounts` replaces each outcome's flag, so any threshold will do here.
    call = spec.call(one, data.y_true, y_score, threshold=0, pos_label=data.pos_label, weight=data.weight)
    columns = _among(data.columns(call.given()), among)
    with ledger.asking(one.column):
        ledger.values[one.column] = replace(call, name=data.table).evaluate(columns, ledger)
    return ledger.values[one.column]


def _among(columns: dict[str, Column], among: pl.Expr | None) -> dict[str, Column]:
    """A row without a score is left out of every metric, whatever `where` that has of its own."""
    score = columns["y_score"]
    return columns if among is None else columns | {"y_score": replace(score, expr=pl.when(among).then(score.expr))}


def moved(
    data: Evaluation,
    sample: Sample,
    score: Column,
    specs: Sequence[Metric],
    at: Thresholds,
    start: bool,
    models: int = 1,
) -> str:
    """The key of the `CutoffCounts` that takes the place of the ledger's outcomes."""
    ledger = sample.ledger
    outcomes = {name: term for name, term in ledger.terms.items() if isinstance(term, Outcome)}
    for name in outcomes:
        del ledger.terms[name]
    # A metric with its own weight may use a row that the table's weight leaves out.
    used = pl.any_horizontal(sample.rows.used, *(o.rows.used for o in outcomes.values()))
    rows = Rows(used) if any("weight" in one.options for one in specs) else sample.rows
    descending = not data.lower_is_positive
    key = ledger.key(CutoffCounts(rows, score, descending, outcomes, at, start, models, name="cutoff_counts"))
    if at is None:
        ledger.obstacle = "a row for every distinct score", f"List the cut-offs in {opt('thresholds')}."
    require_positives(sample, data.pos_label, specs)
    return key


def _at_cutoffs(data: Evaluation, y_score: Models, specs: Sequence[Metric], at: Thresholds, *, curve: bool) -> Plan:
    """Each metric's own formula, applied to the running sums. A `curve` starts where nothing is flagged."""
    models = count_models(y_score)

    def table(y_score: IntoColumn) -> Draft:
        sample = scored(data, ledger := Ledger(), y_score)
        columns = [(one.column, formula(data, one, ledger, y_score)) for one in specs]
        # On a curve, precision is undefined only at the start.
        columns = [(name, v.fill_null(1.0) if curve and name == "precision" else v) for name, v in columns]
        key = moved(data, sample, sample.score("y_score"), specs, at, curve, models)
        draft = Draft.of(ledger, [("threshold", pl.col(THRESHOLD)), *columns], key)
        return draft if at is not None else draft._replace(then=lambda frame, columns: (in_morsels(frame), columns))

    return per_model(data, table, y_score=y_score)


def check_thresholds(thresholds: Iterable[float] | float | None, descending: bool) -> Thresholds:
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


def cutoffs(data: Evaluation, y_score: Models, thresholds: Iterable[float] | float | None) -> Plan:
    specs = cutoff_metrics(data.metrics, "cutoffs")
    with naming("cutoffs"):
        given = check_thresholds(thresholds, not data.lower_is_positive)
    return _at_cutoffs(data, y_score, specs, given, curve=False)


def roc_curve(data: Evaluation, y_score: Models) -> Plan:
    return _at_cutoffs(data, y_score, [built_in("fpr"), built_in("tpr")], None, curve=True)


def pr_curve(data: Evaluation, y_score: Models) -> Plan:
    return _at_cutoffs(data, y_score, [built_in("recall"), built_in("precision")], None, curve=True)
