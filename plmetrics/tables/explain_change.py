"""Why a metric changed: hold both periods' rows, bin each column, and split the change in every group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from plmetrics.core import options, spec
from plmetrics.core.columns import Column
from plmetrics.core.errors import WrongType, WrongValue, arg, naming, opt, phrase
from plmetrics.core.groups import By, Grouped
from plmetrics.core.labels import is_text
from plmetrics.core.ledger import Ledger
from plmetrics.core.limits import require_time
from plmetrics.core.plan import collect, collect_all
from plmetrics.core.sample import Sample
from plmetrics.core.spec import Metric
from plmetrics.drift import segment_keys
from plmetrics.drift.binning import BinOptions
from plmetrics.drift.bins import SEGMENT
from plmetrics.drift.fitting import fit, with_segments
from plmetrics.drift.levels import bin_codes, level_codes
from plmetrics.drift.reference import Reference
from plmetrics.drift.scales import ORDERED
from plmetrics.inference.decomposition import PARTS, Periods
from plmetrics.inference.estimand import Estimand, require_clusters
from plmetrics.inference.reweighing import Layout, Reweighed
from plmetrics.kernels.groups import Array
from plmetrics.metrics.base.predictions import Threshold
from plmetrics.tables.evaluation import TASKS, Evaluation
from plmetrics.tables.sides import Side, source_of
from plmetrics.tables.stability_finish import labelled
from plmetrics.tables.two_classes import require_positives

_COLUMNS = ("column", "reference", "value", "change", "mix", "within", "n", "n_reference", "unmatched")
_LEVELS = ("column", "level", "reference", "value", "mix", "within", "n", "n_reference", "share", "share_reference")
_DTYPES = {"column": pl.String(), "level": pl.String(), "n": pl.Int64(), "n_reference": pl.Int64()}
_ROW, _CLUSTER = "__row", "cluster"


def explain_change(data: Evaluation, **given: Any) -> pl.LazyFrame:
    change = Change(data, **given)
    table = change.run().lazy() if data.eager else pl.defer(change.run, schema=change.schema)
    return data.finish(table, [(name, pl.col(name)) for name in change.outputs])


def _chosen(table: str, metric: str | Metric) -> Metric:
    if isinstance(metric, list | tuple):
        raise WrongType(f"{table}: metric takes one metric, not a list.", "Make one call for each.")
    (chosen,) = spec.chosen([metric], TASKS, table)
    if chosen.grows:
        raise WrongValue(
            f"{table}: {chosen.name} is {chosen.grows}, which changes with the number of rows as well as their mix.",
            "Use a rate or a mean.",
        )
    if "weight" not in chosen.definition.options:
        raise WrongValue(f"{table}: {chosen.name} takes no weights, so it has no value at another mix.", "Use another.")
    return chosen


class Change:
    """All that can be checked without reading data is checked at once."""

    def __init__(
        self,
        data: Evaluation,
        y_pred: object,
        reference: Any,
        columns: By,
        metric: str | Metric,
        threshold: Threshold,
        per_level: bool,
        **bins: Any,
    ) -> None:
        self.data, self.metric, self.settings = data, _chosen(data.table, metric), data.uncertainty
        if isinstance(reference, Reference):
            raise WrongType(
                f"{data.table}: {phrase('reference', 'a pm.Reference')} holds only bins, and no labels or predictions.",
                f"Give the reference's rows as {opt('reference')}.",
            )
        self.call = data.call(self.metric, y_pred, threshold)
        cluster = self.settings and self.settings.cluster
        roles = self.call.given() | ({} if cluster is None else {_CLUSTER: cluster})
        now, self.side = data.columns(roles), Side(data, columns, data.weight)
        self.source = source = source_of(self.side, reference, data.weight)
        then = source.side.data.columns(roles)
        if source.side is not self.side:
            self.source = replace(source, rows=source.side.data.frame)
        picked = data.column("reference", reference).expr if isinstance(reference, pl.Expr) else None
        self.current = data.frame if picked is None else data.frame.filter(~picked.fill_null(False))
        with naming(data.table):
            self.per_level = options.switch("per_level", per_level)
            self.binnings = source.meet(self.side, BinOptions(**bins))
            cut = "threshold" in self.metric.definition.options
            self.inputs = {role: common_input(role, then[role], now[role], cut=cut) for role in roles}
        self.read = [{role: own[role].expr.cast(self.inputs[role].dtype) for role in roles} for own in (then, now)]
        self.checks, self.layout = self._checks(), self._layout()
        own = _LEVELS if self.per_level else _COLUMNS
        ends = [f"{part}_{end}" for part in PARTS if part in own and self.settings for end in ("low", "high")]
        self.outputs = {name: _DTYPES.get(name, pl.Float64()) for name in (*own, *ends)}
        self.schema = pl.Schema({**self.side.key_dtypes(data.keys), **self.outputs})
        data.check_names(self.outputs)

    def _own_inputs(self) -> dict[str, Column]:
        return {role: column for role, column in self.inputs.items() if role != _CLUSTER}

    def _checks(self) -> Ledger:
        """The metric's guards, to be run on the rows of both periods."""
        ledger, inputs = Ledger(), self._own_inputs()
        value, sample = self.call.evaluate(inputs, ledger), Sample(self.data.table, inputs, ledger)
        require_positives(sample, self.data.pos_label, [self.metric])
        if _CLUSTER in self.inputs:
            require_clusters(self.data, self.inputs[_CLUSTER], sample.rows, ledger)
        blank = pl.LazyFrame(schema={role: column.dtype for role, column in self.inputs.items()})
        if Grouped(self.data.table, blank).gather(ledger).select(value).collect_schema().dtypes()[0].is_nested():
            raise WrongValue(f"{self.data.table}: {self.metric.name} is not one number.", "Choose one of its parts.")
        return ledger

    def _layout(self) -> Layout:
        ledger, inputs = Ledger(bare=True), self._own_inputs()
        formula, rows = self.call.evaluate(inputs, ledger), Sample(self.data.table, inputs, ledger).rows
        terms = {name: term for name, term in ledger.terms.items() if name in formula.meta.root_names()}
        unit = self.inputs[_CLUSTER].expr if _CLUSTER in self.inputs else None
        return Layout(Estimand(self.metric.definition, formula, terms, rows, None, None, False), unit)

    def run(self) -> pl.DataFrame:
        keys, source = self.data.keys, self.source
        sides = zip((source.rows, self.current), (source.side, self.side), (source.own, keys), self.read, strict=True)
        then, now = collect_all(
            [rows.select(*own, *side.weights.source, *_numbered(side), **inputs) for rows, side, own, inputs in sides]
        )
        segments = source.segments()
        served = segment_keys.matched(source.served(segments), self.side.key_dtypes(source.keys))
        then, now = (collect(with_segments(rows.lazy(), known)) for rows, known in ((then, segments), (now, served)))
        then = then.filter(pl.col(SEGMENT).is_not_null())
        both = pl.concat([rows.select(*self.inputs) for rows in (then, now)])
        collect(Grouped(self.data.table, both.lazy()).gather(self.checks))
        used = self.layout.estimand.rows.used
        table = both.select(**self.layout.columns, __used=used)
        coded = [self._coded(i, name, then, now, segments) for i, name in enumerate(self.binnings)]
        places = pl.col(_ROW).filter("__used")
        then, now = (
            rows.with_columns(
                pl.int_range(start, start + rows.height).alias(_ROW), table["__used"].slice(start, rows.height)
            )
            for rows, start in ((then, 0), (now, then.height))
        )
        earlier = then.group_by(SEGMENT).agg(places)
        before = dict(zip(earlier[SEGMENT], earlier[_ROW], strict=True))
        if keys:
            groups = self.data.ordered(now.lazy().group_by(keys).agg(pl.first(SEGMENT), places)).collect()
        else:
            groups = now.select(pl.lit(0).alias(SEGMENT), places.implode())
        pairs = [
            (before.get(segment, own.clear()), own) for segment, own in zip(groups[SEGMENT], groups[_ROW], strict=True)
        ]
        rows = sum(len(old) + len(new) for old, new in pairs)
        found = [list(self._group(table, coded, old.to_numpy(), new.to_numpy(), rows)) for old, new in pairs]
        values = pl.DataFrame([row for own in found for row in own], schema=self.outputs)
        owners = np.repeat(np.arange(len(found)), np.array(list(map(len, found)), dtype=np.intp))
        return pl.DataFrame([*(groups[key].gather(owners) for key in keys), *values.fill_nan(None)])

    def _coded(
        self, position: int, name: str, then: pl.DataFrame, now: pl.DataFrame, segments: pl.DataFrame
    ) -> tuple[Array, Sequence[str]]:
        """The level of each row of both periods, as a position among their names."""
        if not segments.height:
            return np.zeros(then.height + now.height, np.int32), [""]
        x, other = f"__x{position}", self.source.side
        old, new = (replace(side.columns[name], expr=pl.col(x)) for side in (other, self.side))
        profile = fit(then.lazy().drop(SEGMENT), segments, old, other.weights.carried(), self.binnings[name])
        if profile.scale not in ORDERED:
            texts = pl.concat([rows.select(SEGMENT, pl.col(x).cast(pl.String)) for rows in (then, now)])
            return level_codes(texts, new, profile)
        codes = np.concatenate([bin_codes(then, old, profile), bin_codes(now, new, profile)])
        return codes, collect(labelled(profile, 0))["label"].to_list()

    def _group(
        self, table: pl.DataFrame, coded: Sequence[tuple[Array, Sequence[str]]], old: Array, new: Array, in_all: int
    ) -> Iterator[dict[str, Any]]:
        """One group's rows of the result. `old` and `new` are positions in `table`."""
        rows, later = np.concatenate([old, new]), np.repeat([False, True], [len(old), len(new)])
        counts = {"n": len(new), "n_reference": len(old)}
        if not len(rows):
            yield from ({"column": name, **counts} for name in self.binnings)
            return
        if self.settings:
            # One fixed order, so that the order the rows came in cannot change the resamples.
            order = table[rows].with_columns(pl.Series(f"x{i}", codes[rows]) for i, (codes, _) in enumerate(coded))
            rows = rows[order.select(pl.arg_sort_by(pl.Series(later), *order.columns)).to_series().to_numpy()]
        own, cells, present = table[rows], [], []
        for codes, names in coded:
            seen = np.bincount(found := codes.take(rows), minlength=len(names)) > 0
            present.append([names[i] for i in np.flatnonzero(seen).tolist()])
            cells.append((np.cumsum(seen, dtype=np.int32) - 1).take(found) + later * np.int32(seen.sum()))
        weight = own["sampling"].to_numpy() if "sampling" in own.columns else np.ones(len(rows))
        periods = Periods(Reweighed(self.layout, own), weight, later, cells, list(map(len, present)), self.per_level)
        sizes = {"rows": in_all, "weightings": periods.weightings * (self.settings.resamples if self.settings else 1)}
        require_time(self.data.table, sizes, f"Use fewer columns, groups or {opt('resamples')}")
        with np.errstate(all="ignore"):
            yield from self._split(periods, present, counts)

    def _split(
        self, periods: Periods, levels: Sequence[Sequence[str]], counts: Mapping[str, int]
    ) -> Iterator[dict[str, Any]]:
        ends, parts = periods.split()
        reaches, compared = None, all(counts.values())
        ends = np.where([counts["n_reference"], counts["n"]], ends[:, 0], np.nan)
        if self.settings and compared:
            table = periods.sample.table
            units = table["unit"].rank("dense").to_numpy() - 1 if "unit" in table.columns else None
            reaches = list(periods.reaches(self.settings, units))
        # What explains the change has its sign. Rounding lets equal columns keep their order.
        sign = np.sign(ends[1] - ends[0])
        told = [np.round(own[1, :, 0] * sign if sign else np.abs(own[1, :, 0]), 14) for own in parts]
        names = list(self.binnings)
        for i in np.argsort([-own.sum() for own in told], kind="stable").tolist():
            mix = periods.mix(i, periods.weight)
            found: dict[str, Any] = dict(zip(PARTS, parts[i][:, :, 0], strict=True))
            for part, reach in zip(PARTS, reaches[i], strict=True) if reaches else ():
                found |= {f"{part}_low": found[part] - reach, f"{part}_high": found[part] + reach}
            if not compared:
                yield {"column": names[i], "reference": ends[0], "value": ends[1], **counts}
            elif self.per_level:
                sizes = periods.mix(i, None).weights
                pairs = {("reference", "value"): np.where(sizes, periods.of_levels(i), np.nan)}
                pairs |= {("n_reference", "n"): sizes, ("share_reference", "share"): mix.shares}
                found |= {name: own for pair, both in pairs.items() for name, own in zip(pair, both, strict=True)}
                for at, level in enumerate(levels[i]):
                    yield {"column": names[i], "level": level, **{name: own[at].item() for name, own in found.items()}}
            else:
                whole = {"column": names[i], "reference": ends[0], "value": ends[1], "unmatched": mix.unmatched}
                yield {**whole, **counts, **{name: own.item() for name, own in found.items()}}


def _numbered(side: Side) -> list[pl.Expr]:
    return [column.expr.alias(f"__x{i}") for i, column in enumerate(side.columns.values())]


def common_input(role: str, then: Column, now: Column, *, cut: bool) -> Column:
    """An input under its role's name, in a dtype that holds both periods' values."""
    dtypes = [column.dtype for column in (then, now) if column.dtype != pl.Null] or [now.dtype]
    if dtypes[0] == dtypes[-1]:
        dtype = dtypes[0]
    elif all(map(is_text, dtypes)):
        dtype = pl.String()
    elif any(map(is_text, dtypes)) or dtypes[0].is_nested() != dtypes[1].is_nested():
        raise WrongType(
            f"{now.title} is {now.dtype}, but is {then.dtype} in the {arg('reference')}.",
            "Cast one to the other's type.",
        )
    elif cut and role != "weight" and set(dtypes) == {pl.Float32(), pl.Float64()}:
        # Widening would move a score that equals the threshold off it.
        dtype = pl.Float32()
    else:
        dtype = pl.concat([pl.DataFrame(schema={"x": one}) for one in dtypes], how="vertical_relaxed").dtypes[0]
    return Column(pl.col(role), dtype, now.title)
