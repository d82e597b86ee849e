"""Naming the terms of a format 1 state, which saved them by position: in the order that release 0.1.0 asked for them.

That order is frozen here, so formulas are free to change theirs. A user's formula is read in the order of its
parameters as they are defined now, since the file says nothing of them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import polars as pl

from plmetrics.core.ledger import Ledger
from plmetrics.core.registry import BUILT_IN
from plmetrics.core.spec import Metric, built_in
from plmetrics.core.terms import identity
from plmetrics.inference.delta import product_name
from plmetrics.states.gathering import SCORES, Wanted
from plmetrics.states.parts import Part
from plmetrics.tables.plans import Plan, Sums

_ALL, _MIRRORED = "tp fp fn tn", {"tp": "tn", "fp": "fn", "fn": "fp", "tn": "tp"}
_SPREAD = "max_{0} min_{0} spread_{0} unweighted_{0} n_{0} absolute_{0} weighted_{0} weight_{0}".format
_MONEY = f"{_ALL} tp_value fp_value fn_value tn_value total"

# The counts that each rate read of one class.
_RATES = {
    **dict.fromkeys(("recall", "tpr", "balanced_accuracy"), "tp fn"),
    **dict.fromkeys(("specificity", "tnr"), "tn fp"),
    **{"precision": "tp fp", "fpr": "fp tn", "fnr": "fn tp", "npv": "tn fn"},
    **{"f1": "tp fp fn", "fbeta": "tp fn fp", "youden_j": "tp fn fp tn"},
}
# The same for sums over the classes, a sum at a time.
_PRODUCTS = {"mcc": ["tp fn tn fp"], "cohen_kappa": ["tp fn tn", "tp tn fp fn"]}
_ORDERS = {
    "accuracy": "tp tn fp fn right wrong",
    "error_rate": "fp fn tp tn wrong right",
    "profit": _MONEY,
    "detection_cost": _MONEY,
    "residual_standard_error": "total squared_error",
    "r2": f"squared_error {_SPREAD('observed')}",
    "pearson": f"{_SPREAD('observed')} {_SPREAD('predicted')} comoment",
}
# Every other metric asked for those of these that it needs.
_USUAL = (
    f"{_ALL} squared_error absolute_error absolute_observed max_absolute_error overshoot relative_error loss gap "
    "ranked positives negatives contingency total"
)
# Each table's own terms, before and after its metrics'.
_TABLES = {
    "binary": ("", "n_positive n n_missing total"),
    "multiclass": ("n n_missing total", ""),
    "regression": ("", f"{_SPREAD('target')} total n n_missing target"),
    "per_class": ("squared_class_counts units squared_weights weights class_counts total", ""),
    "cutoffs": ("", ""),
}
_CUTOFFS = {"tp": "true_positives", "fp": "false_positives", "fn": "false_negatives", "tn": "true_negatives"}
_LABEL_CHECK = "seen_in_y_true seen_in_y_pred min_label max_label"


_Asked: TypeAlias = tuple[str, Hashable, Mapping[str, str]]
"""A term's key in the ledger, what made two terms one column, and a name for each field, or for "" if it has none."""
_Layout: TypeAlias = dict[Hashable, dict[str, list[str]]]
"""A part's columns in order, each with the names of its fields."""


def named(parts: Sequence[Part], plan: Plan, wanted: Sequence[Wanted], given: Mapping[str, Any]) -> list[Part]:
    """The parts with their names. One that is not as release 0.1.0 would have saved it raises a ValueError."""
    layouts = [(of, one) for of, need in plan.needs.items() for one in _layouts(need, plan.data.table, given)]
    cells = {(one.need, name): one.sums.cells for one in wanted for own in one.sums.names.values() for name in own}
    found = []
    for part, (of, layout) in zip(parts, layouts, strict=True):
        rows, terms, names = part.rows, {}, {}
        for (column, how), fields in zip((part.terms or {SCORES: "sum"}).items(), layout.values(), strict=True):
            for field, own in fields.items():
                names[column + field], terms[column + field] = tuple(own), how
                rows = rows.with_columns(pl.col(column).struct.field(field).alias(column + field)) if field else rows
        keys = part.keys
        if part.terms is not None:
            keys = (*keys[: len(plan.data.keys)], *cells[of, next(iter(names.values()))[0]])
        found.append(Part(rows.rename(dict(zip(part.keys, keys, strict=True))), keys, part.terms and terms, of, names))
    return found


def _layouts(need: Ledger | Sums, table: str, given: Mapping[str, Any]) -> list[_Layout]:
    if isinstance(need, Sums):
        order = f"count {_LABEL_CHECK} n weight squares".split()
        columns = sorted(need.names.values(), key=lambda names: order.index(names[0].rpartition(".")[2]))
        return [{i: {"": list(names)} for i, names in enumerate(columns)}]
    passes: dict[Hashable, _Layout] = {None: {}}
    rankings: dict[Hashable, _Layout] = {}
    amounts: list[int] = []
    for key, same, fields in _asked(need, table, given):
        if (term := need.terms.get(key)) is None:
            # A cut-off table moved this outcome into its one column, where an amount served both sides of a cut-off.
            term = next(term for term in need.terms.values() if term.name == "cutoff_counts")
            amounts.append(next(i for i, piece in enumerate(term.pieces()) if key in piece.of))
            same, fields = 0, {str([*dict.fromkeys(amounts)].index(amounts[-1])): f"cutoff_counts/{fields['']}"}
        if term.streams or term.keys:
            layout = passes.setdefault(identity(term.keys or None), {})
        else:
            layout = rankings.setdefault(key, {})
        for field, name in fields.items():
            layout.setdefault(same, {}).setdefault(field, []).append(name)
    passes[None]["rows"] = {"": ["rows"]}
    return [*passes.values(), *rankings.values()]


def _asked(ledger: Ledger, table: str, given: Mapping[str, Any]) -> Iterator[_Asked]:
    owned: dict[str, dict[str, str]] = defaultdict(dict)
    for key, askers in ledger.askers.items():
        for owner, name in askers if ledger.terms.get(key) is not ledger.fault and key not in ledger.unsaved else ():
            if (owner, name) not in ledger.refinements:
                owned[owner][name] = key

    def of(owner: str, names: Iterable[str]) -> Iterator[_Asked]:
        own = owned[owner]
        return ((own[name], own[name], {"": f"{owner}.{name}" if owner else name}) for name in names if name in own)

    listed = {one.column: one for one in given.get("metrics", ())}
    metrics = [listed.get(column) or built_in(_CUTOFFS.get(column, column), alias=column) for column in ledger.values]
    before, after = (names.split() for names in _TABLES[table])
    yield from of("", before)
    for metric in metrics:
        weighted = metric.options.get("weight", given.get("weight")) is not None
        yield from of(metric.column, _order(metric, table, given, owned[metric.column], weighted))
        own = owned[owner := f"{metric.column}.interval"]
        weighted &= given.get("weight_kind") != "frequency"
        sums = [name for name in _order(metric, table, given, owned[metric.column], weighted) if name in own]
        yield from of(owner, sums)
        if "by_cluster" in own:
            fields = {name: f"{owner}.by_cluster/{name}" for name in ("units", "support")}
            fields |= {str(i): f"by_cluster/{owner}.{name}" for i, name in enumerate(sums)}
            yield own["by_cluster"], (identity(ledger.terms[own["by_cluster"]].rows), *map(own.get, sums)), fields
        for a, b in combinations_with_replacement(dict.fromkeys(sums), 2):
            for key, same, names in of(owner, [product_name(a, b)]):
                # The product of two counts, or of two other sums, was another column in the other order.
                alike = len({not weighted and ledger.terms[own[name]].value is None for name in (a, b)}) == 1  # type: ignore[attr-defined]
                yield key, (own[a], own[b]) if a != b and alike else same, names
        yield from of(owner, ["units", "squared_weights", "weights"])
    yield from of("", after)
    for owner in [owner for owner in owned if owner.startswith("pos_label=")]:
        yield from of(owner, _LABEL_CHECK.split())


def _order(metric: Metric, table: str, given: Mapping[str, Any], own: Collection[str], weighted: bool) -> list[str]:
    """The metric's `own` names. A name may be a word and numbers, as a bin's is: those came first, by their numbers."""
    if metric.definition is BUILT_IN["profit"] and "matrix" in metric.options:
        # The matrix gave the order of its cells, and those worth a fixed amount came first.
        return sorted(own, key=lambda name: (name == "total", name.endswith(("_value", "]"))))
    words = _words(metric, table, given, weighted).split()
    return sorted(own, key=lambda name: ([*map(float, name.split()[1:]), math.inf], words.index(name.split()[0])))


def _words(metric: Metric, table: str, given: Mapping[str, Any], weighted: bool) -> str:
    definition, options = metric.definition, metric.options
    name = definition.name if definition.version is None else ""
    if not name and definition.task != "classification":
        return " ".join(["total" if read == "n" else f"{read}_sum" for read in definition.reads] + ["total"])
    if name and name not in _RATES | _PRODUCTS:
        return _ORDERS.get(name, _USUAL)
    rate = _RATES.get(name) or " ".join([*definition.reads, _ALL])
    many = table == "multiclass"
    average = options.get("average", given.get("average", "macro") if many and "pos_label" not in options else "binary")
    average = "macro" if name == "balanced_accuracy" else average
    labels = options.get("labels", given.get("labels") if many else None)
    if name in _PRODUCTS:
        sums = [_ALL] if weighted else _PRODUCTS[name]
    else:
        sums = {"binary": [], "micro": rate.split(), "macro": [f"{rate} tp fn"], "weighted": [f"tp fn {rate}"]}[average]
    if not sums:
        cells = rate.split()
    elif labels is None:
        cells = ["tn", "fn", "fp", "tp"]
    else:
        positive = options.get("pos_label", given.get("pos_label"))
        sides = sorted({label == (1 if positive is None else positive) for label in labels})
        cells = [cell if side else _MIRRORED[cell] for one in sums for side in sides for cell in one.split()]
    return " ".join([*cells, "class_counts", "penalty", "total", "grade_counts"])
