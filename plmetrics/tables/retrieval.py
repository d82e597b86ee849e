"""The metrics of each query's ranking, averaged over the queries."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt
from plmetrics.core.groups import By
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import record
from plmetrics.core.registry import BUILT_IN
from plmetrics.kernels.groups import Array
from plmetrics.kernels.retrieval import Ranking
from plmetrics.metrics.base.queries import ask, check_k, query_weight
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Draft, Models, Output, Plan, per_model
from plmetrics.tables.summary import sizes
from plmetrics.tables.units import Units


def of_queries(data: Evaluation, specs: Sequence[spec.Metric]) -> bool:
    """Whether any of these metrics judges one query, so that the table's units are queries and a weight is theirs."""
    ranked = [metric for metric in specs if metric.definition.task == "retrieval"]
    with naming(data.table):
        for metric in ranked:
            if not data.per:
                cure = f"Name the column of queries, as in {opt(data.per_role, 'query')}."
                raise WrongValue(f"{metric.name} judges the items of one query.", cure)
            if "weight" in metric.options:
                raise WrongValue(f"{metric.name} has a weight of its own.", f"Give the table the {opt('weight')}.")
            if data.weight is not None and len(ranked) < len(specs):
                cause = f"{opt('weight')} weighs whole queries for {metric.name}, but rows for other metrics."
                raise WrongValue(cause, "Ask for them in two tables.")
    return bool(ranked)


def _zero(ranking: Ranking, k: int | None) -> Array:
    return ranking.retrieved * 0.0


def retrieval(
    data: Evaluation, relevance: IntoColumn, score: Models, query: By, k: int | Sequence[int | None] | None
) -> Plan:
    specs = data.specs((name for name, one in BUILT_IN.items() if one.task == "retrieval"), "retrieval")
    data.average_over("query", query)
    with naming(data.table):
        if not data.per:
            raise WrongValue(f"{arg('query')} must name a column.", "Each query's items are ranked apart.")
        if isinstance(score, list | tuple):
            raise WrongType(f"{arg('score')} must be one column.", "Several models are given as {'name': column, ...}.")
        depths = list(dict.fromkeys(map(check_k, options.listed("k", k) if isinstance(k, Iterable) else [k])))
    of_queries(data, specs)

    def draft(score: IntoColumn) -> Draft:
        ledger, shared = Ledger(), {"weight": data.weight, "zero_division": data.zero_division}
        calls = [[spec.call(metric, relevance, score, k=depth, **shared) for metric in specs] for depth in depths]
        values = [[data.evaluate(call, ledger) for call in row] for row in calls]
        sample = data.sample(ledger, relevance=relevance, weight=data.weight)
        counts, weight = dict(sizes(sample)[:2]), query_weight(sample)
        # Any formula is null for a query without a relevant item.
        first = calls[0][0]
        constant = replace(first, inputs={**first.inputs, "where": None}, formula=partial(ask, formula=_zero, k=1))
        unanswerable = (counts["n"] > 0) & data.evaluate(constant, ledger).is_null()

        def over_queries(terms: pl.LazyFrame) -> Output:
            units = Units(data, terms, counts["n"], weight)
            counted = {name: units.total(count) for name, count in counts.items()}
            counted |= {"n_queries": units.count(counts["n"] > 0), "n_no_relevant": units.count(unanswerable)}
            rows = []
            for depth, row in zip(depths, values, strict=True):
                columns = [*[("k", pl.lit(depth, pl.Int64))] * isinstance(k, Iterable), *counted.items()]
                for metric, value in zip(specs, row, strict=True):
                    columns += units.columns(metric.column, value, metric.definition)[:-1]
                rows.append(record({f"__mean{i}": value for i, (_, value) in enumerate(columns)}))
            table = units.gathered().with_columns(__rows=pl.concat_list(rows)).explode("__rows").unnest("__rows")
            return table, [(name, pl.col(f"__mean{i}")) for i, (name, _) in enumerate(columns)]

        return Draft(ledger, over_queries)

    return per_model(data, draft, score=score)
