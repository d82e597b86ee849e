"""One row per group: the cut-off that optimises a count metric under constraints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.registry import NON_NEGATIVE, REGISTRY
from plmetrics.core.spec import Metric, Metrics
from plmetrics.core.terms import Rows, Sum, identity
from plmetrics.metrics.base.cutoff_counts import THRESHOLD
from plmetrics.tables.cutoff_search import AS_A_SHARE, CHOICE, Limit, Measure, Search
from plmetrics.tables.cutoffs import cutoff_metrics, formula, moved, scored
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Draft, Models, Output, Plan, per_model

ALERTS = "alerts"
_CHOICE = "__choice"


def best_cutoff(
    data: Evaluation,
    y_score: Models,
    metric: str | Metric,
    at_least: Mapping[str, float] | None,
    at_most: Mapping[str, float] | None,
    choose_on: IntoColumn | None,
    report_on: IntoColumn | None,
) -> Plan:
    with naming(data.table):
        if not isinstance(metric, str | Metric):
            raise WrongType(
                f"metric must be one name, such as 'f1', or one pm.metric(...), not {type(metric).__name__}. Further "
                f"columns go in {opt('metrics')}."
            )
        limits = [*_limits("at_most", at_most), *_limits("at_least", at_least)]
        if (choose_on is None) != (report_on is None):
            raise WrongValue(
                f"{opt('choose_on')} and {opt('report_on')} go together.", "Pass both, or filter the frame instead."
            )
    (goal,) = spec.chosen(metric, ("classification",), data.table)
    if goal.definition.direction is None:
        raise WrongValue(f"{data.table}: {goal.name} has no better or worse, so it cannot be optimised.")
    specs = _columns(data, goal, limits, data.metrics)
    choose = None if choose_on is None else _condition(data, "choose_on", choose_on)
    report = None if report_on is None else _condition(data, "report_on", report_on)

    def table(y_score: IntoColumn) -> Draft:
        """One pass sums the rows to choose on and those to report on, side by side.

        A score that only a reported row has ties with the stricter cut-off before it, so it never wins.
        """
        ledger = Ledger()

        def measured(some: Sequence[Metric], among: pl.Expr | None) -> dict[str, Measure]:
            each = {
                o.column: Measure(o.column, formula(data, o, ledger, y_score, among), o.definition.bounds, _is_total(o))
                for o in some
            }
            return {ALERTS: Measure(ALERTS, each["tp"].formula + each["fp"].formula, NON_NEGATIVE, True), **each}

        sample = scored(data, ledger, y_score, None if choose is None or report is None else choose | report)
        shown = measured(specs, report)
        needed = {"tp", "fp", "fn", goal.column, *(limit.name for limit in limits)}
        measures = measured([one for one in specs if one.column in needed], choose)
        rows = ledger.key(Sum(Rows(scored(data, ledger, y_score, choose).rows.used), name="n"))
        score = sample.score("y_score")
        if not score.dtype.is_float():
            # The threshold is a Float64, so scores that it cannot tell apart must stay on one side of it.
            score = Column(score.expr.cast(pl.Float64), pl.Float64(), score.title)
        counts = moved(data, sample, score, specs, None, True)
        mistakes = replace(measures[ALERTS], formula=measures["fp"].formula + measures["fn"].formula)
        search = Search(counts, rows, measures[goal.column], goal.definition.direction, mistakes, limits, measures)
        choice = pl.struct(*ledger.terms).map_batches(search, CHOICE, is_elementwise=True)
        position, reason = (pl.col(_CHOICE).struct.field(name) for name in ("position", "reason"))
        values = [(name, pl.when(reason.is_null()).then(measure.formula)) for name, measure in shown.items()]

        def finish(groups: pl.LazyFrame) -> Output:
            _require_numbers(data, groups.explode(counts).unnest(counts), list(measures.values()), limits)
            best = groups.with_columns(choice.alias(_CHOICE)).with_columns(pl.col(counts).list.get(position))
            return best.unnest(counts), [("threshold", pl.col(THRESHOLD)), *values, ("reason", reason)]

        return Draft(ledger, finish)

    return per_model(data, table, y_score=y_score)


def _limits(option: str, given: Mapping[str, float] | None) -> list[Limit]:
    if given is None:
        return []
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise WrongType(f"{arg(option)} must map names to numbers, such as {{'precision': 0.9}}, not {given!r}.")
    return [Limit(name, options.finite(f"{option}[{name!r}]", v), option == "at_least") for name, v in given.items()]


def _columns(data: Grouped, goal: Metric, limits: Sequence[Limit], metrics: Metrics | None) -> list[Metric]:
    """The fixed columns, the goal, the user's metrics, and those that only a constraint names."""
    more = [] if metrics is None else spec.chosen(metrics, ("classification",), data.table)
    specs = cutoff_metrics([goal, *(one for one in more if _key(one) != _key(goal))], data.table)
    data.check_names(["threshold", ALERTS, *(one.column for one in specs), "reason"])
    counted = [name for name, definition in REGISTRY.items() if definition.task == "classification"]
    for limit in limits:
        known = {ALERTS: None, **{one.column: one for one in specs}}
        if limit.name not in known:
            if limit.name not in counted:
                raise WrongValue(
                    f"{data.table}: a constraint names 'alerts', a count metric or an alias from {opt('metrics')}, "
                    f"and {limit.name!r} is none of them.",
                    options.nearest(limit.name, sorted({*known, *counted})),
                )
            known[limit.name] = spec.metric(limit.name)
            specs.append(spec.metric(limit.name))
        one = known[limit.name]
        if limit.name in counted and (one is None or (one.built_in and one.definition is not REGISTRY[limit.name])):
            raise WrongValue(
                f"{data.table}: {limit.name!r} is both your own metric and a column of this table.",
                f"To constrain yours, pass metrics=pm.metric({limit.name!r}, {opt('alias')}...) and name the alias.",
            )
        low, high = NON_NEGATIVE if one is None else one.definition.bounds
        # fpr <= 5, meant as a percentage, would hold everywhere in silence.
        with naming(data.table):
            options.number(f"the bound on {limit.name}", limit.bound, low, high)
    return specs


def _is_total(one: Metric) -> bool:
    """Of rows or weights. Money may be negative, and a fraction of it is nothing odd."""
    return bool(one.grows) and one.definition.bounds == NON_NEGATIVE


def _key(one: Metric) -> object:
    return one.name, one.column, {option: identity(value) for option, value in one.options.items()}


def _condition(data: Grouped, role: str, source: IntoColumn) -> pl.Expr:
    column = data.column(role, source)
    if column.dtype != pl.Boolean:
        raise WrongType(
            f"{data.table}: {column.title} must be Boolean, but is {column.dtype}.",
            "Pass a condition, such as pl.col('part') == 'validation'.",
        )
    return column.expr


def _require_numbers(data: Grouped, terms: pl.LazyFrame, measures: Sequence[Measure], limits: Sequence[Limit]) -> None:
    for name, dtype in terms.select(m.formula.alias(m.name) for m in measures).collect_schema().items():
        if not dtype.is_numeric():
            raise WrongType(f"{data.table}: {name} is not one number, so it cannot be optimised or constrained.")
        for limit in limits:
            if limit.name == name and limit.like_a_share and dtype.is_integer():
                raise WrongValue(
                    f"{data.table}: {opt('at_least' if limit.at_least else 'at_most')} has {limit}, but {name} is a "
                    "count of rows, not a share.",
                    f"Give a whole number. {AS_A_SHARE}",
                )
