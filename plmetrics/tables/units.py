"""`per`: a metric of each unit, such as a series or a query, and then the mean over each group's units.

The units are further keys of the table's groups, so their terms are gathered and saved like any others. The
mean is a second, small table whose rows are the units, which makes them the observations of an interval or a test.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from plmetrics.core.errors import FILTER, WrongValue, opt
from plmetrics.core.groups import Grouped
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import raise_if, undefined_as_null
from plmetrics.core.registry import Call, Definition
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric
from plmetrics.core.terms import Rows, Sum
from plmetrics.inference.choice import StandardError, bound_columns, measure
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Columns, Draft, Output

UNDEFINED = "_undefined"
"""How the name ends of a column that counts the units without a value, or without `per`, the rows to blame."""


class Units:
    """A row for each unit of `terms`. Its methods take formulas over those terms, and give formulas over `gathered`.

    `n` is the number of a unit's rows that are used. With a `weight`, units no longer count equally.
    """

    def __init__(self, data: Evaluation, terms: pl.LazyFrame, n: pl.Expr, weight: pl.Expr | None = None) -> None:
        self.data, self.ledger, self.weight = data, Ledger(), weight
        ids, used = data.units[: len(data.per)], n > 0
        for key, (_, source) in zip(ids, data.per, strict=True):
            cause = f"{data.table}: {data.column(data.per_role, source).title} has a null."
            terms = terms.filter(raise_if(used & pl.col(key).is_null(), cause, f"{FILTER}, or fill it in."))
        self.named = pl.all_horizontal(pl.col(key).is_not_null() for key in ids)
        self.cluster = next(iter(data.units[len(ids) :]), None)
        if self.cluster:
            cause = f"{data.table}: a unit of {opt(data.per_role)} has rows in more than one {opt('cluster')}."
            parts = used.sum().over([*data.names, *ids])
            terms = terms.filter(raise_if(parts > 1, cause, "Each cluster must hold whole units."))
            self.named &= used | ((parts == 0) & pl.struct(*data.names, *ids).is_first_distinct())
        self.rows = Grouped(data.table, terms, list(data.names))

    def total(self, count: pl.Expr) -> pl.Expr:
        """The sum over the units, in the dtype that it has."""
        column = self.rows.column("count", count)
        return self.ledger.read(Sum(Rows(column.expr.is_not_null()), column.expr, name="total")).cast(column.dtype)

    def count(self, among: pl.Expr | bool = True) -> pl.Expr:
        return self.ledger.read(Sum(Rows(self.rows.column("units", self.named & among).expr), name="units"))

    def mean(self, value: pl.Expr, where: pl.Expr | None = None) -> pl.Expr:
        """Of the units that have a value."""
        return self.rows.evaluate(self._call(value, where), self.ledger)

    def error(self, definition: Definition, *values: pl.Expr, where: pl.Expr | None = None) -> StandardError:
        """Of the mean of one value, or of a second's less the first's."""
        settings = replace(self.data.testing, cluster=self.cluster)
        if settings.method == "delong":
            raise WrongValue(
                f"{self.data.table}: {opt('ci_method', 'delong')} is for rows, and this table averages units.",
                "Use 'auto' or 'bootstrap'.",
            )
        calls = [self._call(value, where) for value in values]
        return measure(self.rows, self.ledger, replace(definition, interval=None), calls, settings)

    def columns(self, name: str, value: pl.Expr, definition: Definition) -> Columns:
        """A metric's mean, any interval, and the number of units that it leaves out."""
        if self.rows.column(name, value).dtype.is_nested():
            cause = f"{self.data.table}: {name} is not one number, so it has no mean over {opt('per')}."
            raise WrongValue(cause, "List its parts instead.")
        found = [(name, mean := self.mean(value))]
        if self.data.uncertainty is not None:
            found += bound_columns(name, self.ledger.derive(self.error(definition, value).interval(mean)))
        return [*found, (name + UNDEFINED, self.count(value.is_null()))]

    def gathered(self) -> pl.LazyFrame:
        """A row for each group, in order and under the table's own keys. Ask for every formula first."""
        return self.data.ordered(self.rows.gather(self.ledger).rename(self.rows.names))

    def _call(self, value: pl.Expr, where: pl.Expr | None) -> Call:
        inputs = {"value": value.cast(pl.Float64), "weight": self.weight, "where": where}
        return Call(inputs, _mean, name=self.data.table)


def _mean(sample: Sample) -> pl.Expr:
    # Unlike a user's column, a metric may be infinite.
    return undefined_as_null(sample.mean("value", sample.columns["value"].expr))


def summarised(
    data: Evaluation,
    ledger: Ledger,
    counts: Columns,
    values: Columns,
    specs: Sequence[Metric],
    *,
    two_classes: bool = False,
) -> Draft:
    """A summary's row for each group. With `per`, the `counts`, of which the first is `n`, are summed over the
    units, and the `values` averaged. Those that are the columns of `specs` get their interval here."""
    draft = Draft.of(ledger, [*counts, *values])
    metrics = {metric.column: metric.definition for metric in specs}
    if two_classes:
        metrics = {name: replace(one, bounds=one.two_class_bounds or one.bounds) for name, one in metrics.items()}

    def over_units(terms: pl.LazyFrame, columns: Columns) -> Output:
        units = Units(data, terms, counts[0][1])
        found = [*((name, units.total(count)) for name, count in counts), ("n_units", units.count())]
        where = None
        for name, value in columns[len(counts) :]:
            if name in metrics:
                found += units.columns(name, value, metrics[name])
                where = value.is_not_null()
            else:
                # What follows a metric, such as its baseline, is of the same units.
                found.append((name, units.mean(value, where)))
        return units.gathered(), found

    return draft._replace(then=over_units) if data.per else draft
