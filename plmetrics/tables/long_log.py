"""A log with a row for each model and id, as one with a column for each model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn, named
from plmetrics.core.errors import FILTER, WrongType, WrongValue, arg, opt
from plmetrics.core.groups import By, Grouped
from plmetrics.core.plan import collect, raise_if
from plmetrics.tables.evaluation import Evaluation

_MODEL, _PAIRED = "__model", "__paired"


class LongLog:
    """It leaves `data` with a row for each id, which is that of the first of the `names` that has one."""

    def __init__(self, data: Evaluation, model: IntoColumn, id: By, baseline: object, challengers: Any) -> None:
        self.data, self._added = data, dict[str, pl.Expr]()
        self._rows = rows = Grouped(data.table, data.source)
        self._model = rows.column("model", model)
        self._ids = [rows.column("id", source) for _, source in rows.expand("id", id)]
        if not self._ids or self._model.dtype.is_nested():
            raise WrongValue(f"a long log needs {opt('model')}, a column of names, and {opt('id')} to pair rows on.")
        first = _name(baseline)
        if challengers is None:
            found = collect(rows.frame.select(self._model.expr.cast(pl.String).drop_nulls().unique().sort()))
            known = found.to_series().to_list()
            if known and first not in known:
                raise WrongValue(f"{self._model.title} has no model {first!r}.", options.nearest(first, known))
            challengers = [name for name in known if name != first]
        if isinstance(challengers, str | Mapping) or not isinstance(challengers, Iterable):
            challengers = [challengers]
        self.names = [first, *map(_name, challengers)]
        if first in self.names[1:]:
            raise WrongValue(f"{first!r} is both the baseline and a challenger.", "Name it once.")

    def column(self, role: str, source: Any, name: str) -> Any:
        """One model's own values of a column, or of each of several."""
        if isinstance(source, list | tuple):
            return [self.column(role, one, name) for one in source]
        if isinstance(source, Mapping):
            return {key: self.column(role, one, name) for key, one in source.items()}
        value = self._rows.column(role, source).expr
        wide = f"{source if isinstance(source, str) else f'{role} {len(self._added)}'} of {name}"
        wide = self._rows.private(wide)
        self._added[wide] = pl.when(pl.col(_MODEL) == name).then(value).first(ignore_nulls=True)
        return wide

    def pair(self) -> pl.Expr:
        """Pair the rows, once every `column` has been asked for. The result says if an id has all the models."""
        data, model, table = self.data, pl.col(_MODEL), self.data.table
        ids = {f"__id{i}": column.expr for i, column in enumerate(self._ids)}
        listed = " and ".join(column.title for column in self._ids)
        facts = {f"__rows{i}": (model == name).sum() for i, name in enumerate(self.names)}
        counts = [pl.col(name) for name in facts]
        checks = [
            raise_if(pl.any_horizontal(pl.col(list(ids)).is_null()), f"{table}: {listed} has a null.", f"{FILTER}."),
            raise_if(pl.col("__unnamed"), f"{table}: {self._model.title} has a null.", f"{FILTER}."),
        ]
        for name, count in zip(self.names, counts, strict=True):
            cure = f"Add what tells them apart, such as the sample's number, to {opt('id')}."
            checks.append(raise_if(count > 1, f"{table}: {listed} is repeated in the rows of {name!r}.", cure))
            cause = f"{table}: {self._model.title} has no model {name!r}."
            checks.append(raise_if(count.sum() == 0, cause, "Check its spelling and letter case."))
        if data.y_true is not None:
            truth = self._rows.column("y_true", data.y_true)
            data.y_true = data.y_true if isinstance(data.y_true, str) else self._rows.private("the truth")
            self._added[data.y_true] = truth.expr.first(ignore_nulls=True)
            facts["__truths"] = truth.expr.drop_nulls().n_unique()
            cause = f"{table}: {truth.title} differs between the models for one id."
            checks.append(raise_if(pl.col("__truths") > 1, cause, f"Check that {opt('id')} names the same case."))
        rows = self._rows.frame.with_columns(self._model.expr.cast(pl.String).alias(_MODEL), **ids)
        rows = rows.filter(model.is_in(self.names) | model.is_null())
        each = rows.group_by(list(ids)).agg(**self._added, **facts, __unnamed=model.is_null().any())
        first = pl.coalesce(pl.when(n > 0).then(pl.lit(name)) for name, n in zip(self.names, counts, strict=True))
        # One condition, so that no check can be skipped for another's sake.
        each = each.filter(pl.sum_horizontal(checks) == len(checks)).select(
            *ids, *map(named, self._added), first.alias(_MODEL), pl.all_horizontal(n > 0 for n in counts).alias(_PAIRED)
        )
        own = rows.select(*(named(name) for name in data.schema if name not in self._added), *ids, _MODEL)
        data.use(each.join(own, on=[*ids, _MODEL], how="left").drop(*ids, _MODEL))
        return pl.col(_PAIRED)


def _name(model: object) -> str:
    if isinstance(model, bool) or not isinstance(model, str | Integral):
        raise WrongType(
            f"in a long log, {arg('baseline')} and {arg('challengers')} are values of {opt('model')}, "
            f"not {type(model).__name__}.",
            f"The models' column goes in {opt('value')}.",
        )
    return str(model)
