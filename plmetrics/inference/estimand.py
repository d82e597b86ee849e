"""What an interval is about: a formula over terms, and the rows and units that it was measured on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from plmetrics.core.columns import Column
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.registry import Call, Definition
from plmetrics.core.sample import Sample
from plmetrics.core.terms import Extreme, Rows, Sum, Term
from plmetrics.inference.settings import Uncertainty

STANDARD_ERROR = pl.Struct(dict.fromkeys(("se", "df", "support", "low", "high"), pl.Float64))
"""What every method reports. `se` is NaN where there are too few rows, and `df` is infinite for a normal test.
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
            cure = "Give each such row a cluster of its own, or filter them out."
            ledger.refuse(rows.used & column.expr.is_null(), f"{data.table}: {column.title} has a null.", cure)
            cluster = column.expr
        formula = values[0] if len(values) == 1 else values[1] - values[0]
        read = set(formula.meta.root_names())
        terms = {name: term for name, term in own.terms.items() if name in read}
        return cls(definition, formula, terms, rows, repeats, cluster, len(values) > 1)

    def growth(self) -> str | None:
        """What the metric is if it grows with the rows: a total, which doubles with them, or an extreme."""
        if not all(isinstance(term, Sum | Extreme) for term in self.terms.values()):
            return None
        sums = {name: [1e6 * (i + 2) ** 0.5, 2e6 * (i + 2) ** 0.5] for i, name in enumerate(self.terms)}
        once, twice = pl.DataFrame(sums).select(self.formula).to_series().fill_null(0)
        if abs(twice - once) <= 1e-3 * abs(once):
            return None
        return "a total" if all(isinstance(term, Sum) for term in self.terms.values()) else "an extreme"

    def repeated(self, term: Term) -> Term:
        """The term with its rows repeated."""
        return term if self.repeats is None else replace(term, rows=Rows(term.rows.used, self.repeats))
