"""What an interval is about: a formula over terms, and the rows and units that it was measured on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.registry import Call, Definition
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Rows, Term
from plmetrics.inference.settings import Uncertainty

T = TypeVar("T", bound=Term)

STANDARD_ERROR = pl.Struct(dict.fromkeys(("se", "df", "df_low", "df_high", "support", "low", "high"), pl.Float64))
"""What every method reports. `se` is NaN where there are too few rows, and `df` is infinite for a normal test.
`df_low` and `df_high` serve an interval's two ends, and are fewer on a side that scarce rows leave open.
`support` is the number of units that the value rests on. `low` and `high` are bounds of the method's own, or NaN."""


@dataclass(frozen=True, eq=False)
class Estimand:
    """One metric, or the difference of two models' metrics on the same rows.

    Under frequency weights its terms are unweighted, and each row is there `repeats` times. The terms are
    then the very ones that repeated rows would give.
    """

    definition: Definition
    formula: pl.Expr
    terms: Mapping[str, Term]
    rows: Rows
    repeats: pl.Expr | None
    cluster: pl.Expr | None
    paired: bool

    @classmethod
    def of(
        cls, data: Grouped, ledger: Ledger, definition: Definition, calls: Sequence[Call], settings: Uncertainty
    ) -> Estimand:
        """The metric of one call, or that of the second minus that of the first."""
        own, values, repeats = Ledger(bare=True), [], None
        for call in calls:
            columns = data.columns(call.given())
            if settings.frequency and "weight" in columns:
                repeats = columns.pop("weight").expr.cast(pl.Float64)
                kept = (repeats > 0) & columns["where"].expr if "where" in columns else repeats > 0
                columns["where"] = Column(kept, pl.Boolean(), "where")
            values.append(call.evaluate(columns, own))
        rows = Sample(definition.name, columns, own).rows
        cluster = None
        if settings.cluster is not None:
            column = data.column("cluster", settings.cluster)
            require_clusters(data, column, rows, ledger)
            cluster = column.expr
        formula = values[0] if len(values) == 1 else values[1] - values[0]
        read = set(formula.meta.root_names())
        # Of a term's several names the least is taken, so that the order of asking cannot matter.
        terms = {key: replace(term, name=min(own.askers[key])[1]) for key, term in own.terms.items() if key in read}
        return cls(definition, formula, terms, rows, repeats, cluster, len(values) > 1)

    def repeated(self, term: T) -> T:
        """The term with its rows repeated."""
        return term if self.repeats is None else replace(term, rows=Rows(term.rows.used, self.repeats))


def require_clusters(data: Grouped, cluster: Column, rows: Rows, ledger: Ledger) -> None:
    cure = "Give each such row a cluster of its own, or filter them out."
    ledger.refuse(rows.used & cluster.expr.is_null(), f"{data.table}: {cluster.title} has a null.", cure)
