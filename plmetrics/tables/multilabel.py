"""The summary of a model that gives each row a set of labels."""

from __future__ import annotations

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import naming, tab
from plmetrics.core.ledger import Ledger
from plmetrics.core.registry import Call
from plmetrics.core.sample import Sample
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.per_class import of_each_class
from plmetrics.tables.plans import Draft, Models, Plan, per_model
from plmetrics.tables.summary import metric_columns, sizes
from plmetrics.tables.units import summarised

RATES = ("jaccard", "precision", "recall", "f1")
_ITEM = r'\s*(?:"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"|null)\s*'
_TEXTS = rf"^\s*\[(?:\s*|{_ITEM}(?:,{_ITEM})*)\]\s*$"


def multilabel(data: Evaluation, y_pred: Models, per_label: bool) -> Plan:
    with naming(data.table):
        options.one_of("average", data.average, ("macro", "micro", "weighted", "samples"))
        options.switch("per_label", per_label)
    data.y_true = _decoded(data, "y_true", data.y_true)
    if per_label:
        return of_each_class(data, y_pred, RATES, lambda column: _decoded(data, "y_pred", column))
    specs = data.specs((spec.built_in("accuracy", alias="subset_accuracy"), "hamming_loss", *RATES), "classification")
    shared = {name: getattr(data, name) for name in ("weight", "labels", "average", "zero_division")}

    def table(y_pred: IntoColumn) -> Draft:
        ledger, y_pred = Ledger(), _decoded(data, "y_pred", y_pred)
        counted = sizes(data.labelled(ledger, y_pred=y_pred))
        values = metric_columns(data, ledger, specs, lambda m: spec.call(m, data.y_true, y_pred, **shared), False)
        return summarised(data, ledger, counted, values, specs)

    return per_model(data, table, y_pred=y_pred)


def _decoded(data: Evaluation, role: str, source: IntoColumn) -> IntoColumn:
    """A column of lists. A text file holds them as JSON."""
    dtype = data.column(role, source).dtype
    if isinstance(dtype, pl.List | pl.Array):
        return source
    if dtype != pl.String:
        cure = f"For one label a row, use {tab('multiclass')}."
        raise data.sample(Ledger(), **{role: source}).wrong_dtype(role, "a list of labels", cure)

    def decode(sample: Sample) -> pl.Expr:
        text = sample.columns[role].expr
        cure = 'Write each as ["a", "b"], or make a List column with str.split.'
        sample.refuse(role, ~text.str.contains(_TEXTS), "has text that is no JSON list of labels", cure)
        return pl.when(text.str.contains(_TEXTS)).then(text).str.json_decode(pl.List(pl.String))

    return Call({role: source}, decode, name=data.table).per_row()
