"""Metrics without labels: each row counts once for each class, by its chance of it, in the usual summary."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, get_args

import numpy as np
import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import named
from plmetrics.core.errors import Problem, WrongValue, naming, opt
from plmetrics.core.ledger import Ledger
from plmetrics.core.plan import collect, remember
from plmetrics.core.registry import BOUNDS
from plmetrics.core.spec import Metric
from plmetrics.inference import outcomes
from plmetrics.inference.calibration import chances
from plmetrics.inference.outcomes import Noise
from plmetrics.inference.settings import WeightKind, check_level
from plmetrics.tables import summary
from plmetrics.tables.estimate_reference import Calibration, Labelled
from plmetrics.tables.evaluation import Evaluation

_TRUTH, _SHARE, _SCORES, _USED, _GROUP, _DRAW = (f"__{n}" for n in ("truth", "share", "scores", "used", "at", "draw"))
_ROWS_A_PASS = 2_000_000


def estimate(data: Evaluation, reference: Any, ci: float | None, **given: Any) -> pl.LazyFrame:
    """The calibration needs the reference's rows first, so the work is deferred, unless the table is eager."""
    with naming(data.table):
        level = None if ci is None else check_level(ci)
    job = Estimator(data, reference, **given)
    schema = job.schema(level)
    outputs = [(name, named(name)) for name in schema if name not in data.keys]
    data.check_names(name for name, _ in outputs)

    def run() -> pl.DataFrame:
        try:
            return job.table(job.calibrate(), level)
        except Problem as error:
            remember(error)
            raise

    return data.finish(run().lazy() if data.eager else pl.defer(run, schema=schema), outputs)


class Estimator:
    """All that can be checked without reading rows is checked here."""

    def __init__(
        self,
        data: Evaluation,
        reference: Any,
        y_score: Any,
        y_pred: Any = None,
        threshold: Any = None,
        weight_kind: WeightKind = "sampling",
    ) -> None:
        self.data, self.reference, self._read = data, Labelled(data, reference, y_score), dict[str, None]()
        self.binary = self.reference.classes is None
        with naming(data.table):
            self.frequency = options.one_of("weight_kind", weight_kind, get_args(WeightKind)) == "frequency"
            if self.binary and data.average:
                raise WrongValue(f"{opt('average')} needs a score for each class.", "Leave it out.")
            if not self.binary and (threshold is not None or data.lower_is_positive):
                cause = f"{opt('threshold')} and {opt('lower_is_positive')} are for a single score."
                raise WrongValue(cause, "Leave them out.")
        self._ledger, self._apart = Ledger(), list[pl.Expr]()
        per_row = threshold if isinstance(threshold, str | pl.Expr) else None
        sample = data.sample(self._ledger, y_score=y_score, y_pred=y_pred, threshold=per_row, weight=data.weight)
        self._n, self._own = sample.count("n"), {_SCORES: self.reference.scores(sample), _USED: sample.rows.used}
        several = isinstance(y_score, list | tuple)
        self.y_score: Any = (
            [self._name("y_score", one) for one in y_score] if several else self._name("y_score", y_score)
        )
        self.y_pred = None if y_pred is None else self._name("y_pred", y_pred)
        self.weight = None if data.weight is None else self._name("weight", data.weight)
        self.threshold = threshold if per_row is None else self._name("threshold", per_row)
        if self.y_pred is not None:
            self._apart.append(named(self.y_pred))
        elif self.binary:
            self._split_at(0.5 if threshold is None else self.threshold)
        if self.binary:
            specs = data.specs(summary.BINARY_COUNTED + summary.BINARY_RANKED, *summary.BINARY_TASKS)
        else:
            specs = data.specs(summary.MULTICLASS + summary.MULTICLASS_SCORED, *summary.BINARY_TASKS, "clustering")
        self.specs = [self._shared_out(one) for one in specs]
        data.check_names(["n", *(one.column for one in specs)])

    def _name(self, role: str, source: object) -> str:
        """The column that holds an input. An expression is computed before any row is copied."""
        name = self.data.column(role, source).expr.meta.output_name()
        self._read[name] = None
        return name

    def _split_at(self, threshold: Any) -> None:
        if self.binary and isinstance(threshold, str | int | float):
            cut = named(threshold) if isinstance(threshold, str) else threshold
            self._apart.append(named(str(self.y_score)).cast(pl.Float64) >= cut)

    def _shared_out(self, metric: Metric) -> Metric:
        """The metric on rows that each count by their `_SHARE`."""
        own = dict(metric.options)
        for option, value in metric.options.items():
            names_column = isinstance(value, str) and value in self.data.schema and option != "pos_label"
            if names_column or isinstance(value, pl.Expr):
                own[option] = name = self._name(option, value)
                numeric = self.data.column(option, value).dtype.is_numeric()
                self._apart.append(outcomes.magnitude(named(name)) if numeric else named(name))
        self._split_at(own.get("threshold"))
        weight = own.get("weight", self.weight)
        if weight is not None:
            weight = self._name("weight", weight) if weight not in self._read else weight
        own["weight"] = pl.col(_SHARE) * (1.0 if weight is None else named(weight).cast(pl.Float64))
        return replace(metric, options=own)

    def _summary(self, rows: pl.LazyFrame, keys: list[str]) -> pl.LazyFrame:
        """The metrics of rows that have a `_TRUTH` and a `_SHARE`, in key order."""
        data, given = self.data, dict[str, Any](by=keys, time=None, every=None, y_true=_TRUTH)
        given |= {"metrics": self.specs, "pos_label": data.pos_label, "lower_is_positive": data.lower_is_positive}
        if self.binary:
            plan = summary.binary(
                Evaluation(data.table, rows, given, eager=False), self.y_score, self.y_pred, self.threshold, False
            )
        else:
            given |= {"labels": self.reference.labels, "average": data.average or "macro"}
            plan = summary.multiclass(
                Evaluation(data.table, rows, given, eager=False), self.y_pred, self.y_score, False
            )
        return plan.at_once().select(*keys, *(named(one.column) for one in self.specs))

    def _rows(self) -> pl.LazyFrame:
        return self.data.frame.select(*self.data.keys, *map(named, self._read), **self._own)

    def schema(self, level: float | None) -> pl.Schema:
        blank = pl.LazyFrame(schema={**self._rows().collect_schema(), _TRUTH: self.reference.dtype, _SHARE: pl.Float64})
        found = self._summary(blank, self.data.keys).collect_schema()
        schema = {**{key: found[key] for key in self.data.keys}, "n": pl.Int64()}
        for name in (one.column for one in self.specs):
            if level is not None and found[name].is_nested():
                raise WrongValue(
                    f"{self.data.table}: {name} is not one number, so it has no interval.", "List its parts instead."
                )
            schema |= {name + end: found[name] for end in ([""] if level is None else BOUNDS.values())}
        self.data.check_names(one.column + end for one in self.specs for end in BOUNDS.values() if level or not end)
        return pl.Schema(schema)

    def calibrate(self) -> Calibration:
        return self.reference.fit(frequency=self.frequency)

    def table(self, fitted: Calibration, level: float | None, noise: Noise = Noise.LABELS) -> pl.DataFrame:
        """The keys under their private names, `n`, and the metrics."""
        keys = self.data.keys
        sizes = collect(self.data.gather(self._ledger).select(*keys, n=self._n))
        rows = collect(self._rows())
        shares = chances(fitted.curves, rows[_SCORES].to_numpy())
        copies = (
            rows.drop(_SCORES)
            .lazy()
            .with_columns(
                pl.lit(fitted.labels.slice(k, 1)).first().alias(_TRUTH),
                pl.when(_USED).then(pl.Series(share)).alias(_SHARE),
            )
            for k, share in enumerate(shares.T)
        )
        table = sizes.hstack(collect(self._summary(pl.concat(copies), keys)).drop(keys))
        if level is None:
            return table
        rows = rows.filter(_USED)
        numbered = sizes.select(*keys, pl.int_range(pl.len()).alias(_GROUP))
        rows = rows.join(numbered, on=keys, nulls_equal=True) if keys else rows.with_columns(pl.lit(0).alias(_GROUP))
        drawn = self._drawn(rows, fitted, noise, table.height)
        for i, metric in enumerate(self.specs):
            name, definition = metric.column, metric.definition
            limits = (definition.two_class_bounds if self.binary else None) or definition.bounds
            ends = outcomes.interval(table[name].cast(pl.Float64).to_numpy(), drawn[i], level, limits)
            for end, values in zip(("high", "low"), reversed(ends), strict=True):
                table.insert_column(
                    table.get_column_index(name) + 1, pl.Series(f"{name}_{end}", values, nan_to_null=True)
                )
        return table

    def _drawn(self, rows: pl.DataFrame, fitted: Calibration, noise: Noise, groups: int) -> np.ndarray[Any, Any]:
        """By metric, group and draw, its value on simulated outcomes. The first draw has the expected ones."""
        scores, classes = pl.col(_SCORES).arr, len(fitted.labels)
        apart = self._apart if self.binary else [*self._apart, scores.arg_max()]
        ties = [named(name) for name in self._read if not rows.schema[name].is_nested()]
        order = [scores.first()] if self.binary else [scores.max(), *(scores.get(k) for k in range(classes))]
        cells = outcomes.cells(rows, _GROUP, apart, [*order, *ties], self.weight, classes, frequency=self.frequency)
        simulation = outcomes.Simulation(fitted.curves, noise)
        found = np.full((len(self.specs), groups, outcomes.DRAWS + 1), np.nan)
        size = (outcomes.DRAWS + 1) * classes
        batch = (pl.int_range(pl.len()) * size // _ROWS_A_PASS).min().over(_GROUP)
        for part in cells.with_columns(__batch=batch).partition_by("__batch"):
            each = part.partition_by(_GROUP)
            shares = np.concatenate([simulation.counts(one, one[_SCORES].to_numpy()) for one in each], axis=1)
            draw, cell, label = np.nonzero(shares)
            copies = part.select(_GROUP, *map(named, self._read))[cell].with_columns(
                pl.Series(_DRAW, draw),
                fitted.labels.gather(label).alias(_TRUTH),
                pl.Series(_SHARE, shares[draw, cell, label]),
            )
            table = collect(self._summary(copies.lazy(), [_GROUP, _DRAW]))
            values = table.drop(_GROUP, _DRAW).cast(pl.Float64).to_numpy()
            found[:, table[_GROUP].to_numpy(), table[_DRAW].to_numpy()] = values.T
        return found
