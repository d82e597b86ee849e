"""Stability tables: find each group's reference, count the rows in its bins, then finish."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import IntoColumn
from plmetrics.core.errors import WrongValue, naming, opt, phrase, tab
from plmetrics.core.groups import By, Grouped
from plmetrics.core.labels import is_text
from plmetrics.core.limits import require_room
from plmetrics.core.plan import collect
from plmetrics.core.terms import Adding
from plmetrics.drift import segment_keys
from plmetrics.drift.binning import Binning, BinOptions
from plmetrics.drift.bins import BIN_CELLS, BIN_COUNTS, BINS, FEWER_BINS, SEGMENT, Baseline, Profile, check_epsilon
from plmetrics.drift.counting import COLUMNS_A_PASS, bin_counts
from plmetrics.drift.distances import ON_ROWS, check_measures
from plmetrics.drift.fitting import with_segments
from plmetrics.drift.reference import Reference, baseline_of
from plmetrics.drift.scales import ORDERED
from plmetrics.drift.tallies import Tally
from plmetrics.inference.settings import WeightKind
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Gathered, Plan, Sums
from plmetrics.tables.row_distances import distance_table, needs_rows, require_order
from plmetrics.tables.sides import Side, Source, source_of
from plmetrics.tables.stability_finish import Finish

Against: TypeAlias = Reference | pl.DataFrame | pl.LazyFrame | pl.Expr | Literal["first", "previous"]
Table: TypeAlias = Callable[[Finish, pl.LazyFrame], pl.LazyFrame]


def reference(data: Grouped, columns: By, weight: IntoColumn | None, given: BinOptions) -> Reference:
    side = Side(data, columns, weight)
    dtypes = side.key_dtypes(data.keys)
    with naming(data.table):
        binnings = given.settle(side.scales)
        for key, dtype in dtypes.items():
            segment_keys.describe(data.names[key], pl.String() if is_text(dtype) else dtype)
    data.check_names([])
    rows = data.frame.with_columns(pl.col(key).cast(pl.String) for key, dtype in dtypes.items() if is_text(dtype))
    source = Source(side, rows, data.keys, data.keys)
    segments = source.segments()
    _require_room(data.table, segments.height, binnings)
    profiles = source.profiles(segments, binnings)
    if not all(profile.bins["squares"].is_finite().all() for profile in profiles.values()):
        raise WrongValue("reference: the weights are too large to square.", "Divide them all by a constant.")
    return Reference(Baseline(tuple(data.names.values()), segments, profiles, weight is not None))


def stability(data: Evaluation, **options: Any) -> Plan:
    return Comparison(data, **options).plan(Finish.summary)


def stability_bins(data: Evaluation, **options: Any) -> Plan:
    return Comparison(data, **options).plan(Finish.bins)


class Comparison:
    """A frame against any kind of reference. All that can be checked without reading data is checked here."""

    def __init__(self, data: Evaluation, columns: By, reference: Any, epsilon: float, **more: Any) -> None:
        weight, weight_kind = data.weight, more.pop("weight_kind", "sampling")
        measures = more.pop("measures", None)
        self.data, given = data, BinOptions(**more)
        self.side = side = Side(data, columns, weight)
        self.source = (
            None if isinstance(reference, Reference) else source_of(side, reference, weight, in_memory=data.direct)
        )
        with naming(data.table):
            self.epsilon = check_epsilon(epsilon)
            self.frequency = options.one_of("weight_kind", weight_kind, get_args(WeightKind)) == "frequency"
            self.measures = check_measures(measures)
            self.on_rows = [name for name in self.measures if name in ON_ROWS]
            if self.source is None:
                if self.on_rows:
                    raise WrongValue(*needs_rows(self.on_rows[0]))
                baseline = baseline_of(reference)
                self.frozen = _frozen(side, baseline, given)
                self.keys, self.segments = _saved_keys(data, baseline), baseline.segments
                side.check_keys(self.keys, self.segments.dtypes[:-1])
            else:
                self.binnings, self.keys = self.source.meet(side, given), self.source.keys
                if self.on_rows:
                    require_order(self.on_rows[0], self.binnings)

    def plan(self, table: Table) -> Plan:
        """Quantiles need the reference's rows first, so that work is deferred, unless the table is eager."""
        data, schema = self.data, self._schema(table)
        outputs = [name for name in schema if name not in data.keys]
        data.check_names(outputs)
        frozen = list(self._passes()) if self.source is None and not data.direct else []

        def finish(gathered: Sequence[Gathered]) -> pl.LazyFrame:
            known = [(profiles, one.frame) for (profiles, _), one in zip(frozen, gathered, strict=True)]

            def run() -> pl.DataFrame:
                parts = [collect(table(self._finish(profiles), counts)) for profiles, counts in known or self._passes()]
                whole = pl.concat(parts).sort(data.keys, maintain_order=True) if data.keys else pl.concat(parts)
                if self.source is None or not self.on_rows:
                    return whole
                exact = distance_table(self.side, self.source, self.binnings, self.on_rows)
                on = [*data.keys, "column"]
                whole = whole.drop(self.on_rows).join(exact, on=on, how="left", nulls_equal=True, maintain_order="left")
                return whole.select(*schema)

            if len(known) == 1:
                result = table(self._finish(known[0][0]), known[0][1])
            else:
                result = run().lazy() if data.eager else pl.defer(run, schema=schema)
            return data.finish(result, [(name, pl.col(name)) for name in outputs])

        adding: dict[str, Adding] = dict.fromkeys(BIN_COUNTS, "sum")
        cells, names = (SEGMENT, "column", "bin", "level"), {name: [name] for name in BIN_COUNTS}
        return Plan(data, {repr(list(own)): Sums(counts, cells, adding, names) for own, counts in frozen}, finish)

    def _schema(self, table: Table) -> pl.Schema:
        blank = {"": Profile("number", 64, pl.DataFrame(schema=BINS))}
        counted = {
            "column": pl.Int64(),
            "bin": pl.Int64(),
            **{n: d for n, d in BINS.items() if n not in ("kind", "value")},
        }
        counts = pl.LazyFrame(schema={**self.side.key_dtypes(self.data.keys), **counted})
        return table(self._finish(blank), counts).collect_schema()

    def _finish(self, profiles: Mapping[str, Profile]) -> Finish:
        data, weighted, columns = self.data, bool(self.side.weights.source), len(self.side.columns)
        return Finish(data.table, data.keys, profiles, columns, self.epsilon, weighted, self.frequency, self.measures)

    def _passes(self) -> Iterator[tuple[dict[str, Profile], pl.LazyFrame]]:
        """The profiles and bin counts of each few columns. Only for a plan with saved bins does this read no rows."""
        side, source = self.side, self.source
        segments = self.segments if source is None else source.segments()
        if source is not None:
            _require_room(self.data.table, segments.height, self.binnings)
        served = segment_keys.matched(
            segments if source is None else source.served(segments), side.key_dtypes(self.keys)
        )
        lone = served.shape == (1, 1)
        rows = self.data.frame if lone else with_segments(self.data.frame, served)
        names = list(side.columns)
        scales = [(self.frozen if source is None else self.binnings)[name].scale for name in names]
        ordered, direct = sum(scale in ORDERED for scale in scales), self.data.direct
        # States store the sums of each pass under its columns' names, so their passes cannot depend on the rows.
        plain = lone and not side.weights.source and (direct or source is not None)
        tally = Tally.of(rows, self.data.keys, ordered, in_memory=direct) if plain else None
        # Narrower passes leave room for the reference's rows.
        streamed = COLUMNS_A_PASS if source is None or direct else COLUMNS_A_PASS // 2
        width = streamed if tally is None else tally.width
        for start in range(0, len(names), width):
            some = names[start : start + width]
            if source is None:
                profiles = {name: self.frozen[name] for name in some}
            else:
                profiles = source.profiles(segments, {name: self.binnings[name] for name in some})
            pairs = [(side.columns[name], profile) for name, profile in profiles.items()]
            planned = partial(bin_counts, rows, self.data.keys, weights=side.weights, lone=lone)
            yield profiles, planned(pairs) if tally is None else tally.counts(pairs, planned)


def _require_room(table: str, segments: int, binnings: Mapping[str, Binning]) -> None:
    sizes = {"segments": segments, "bins": sum(binning.asked for binning in binnings.values())}
    require_room(table, sizes, FEWER_BINS, columns=BIN_CELLS)


def _frozen(side: Side, baseline: Baseline, given: BinOptions) -> dict[str, Profile]:
    if passed := [name for name, value in vars(given).items() if value is not None]:
        raise WrongValue(
            f"{opt(passed[0])} cannot be used with {phrase('reference', 'a pm.Reference')}, whose bins are frozen.",
            f"Leave it out, or pass it to {tab('reference')}.",
        )
    profiles = {name: baseline.profile(name).facing(column) for name, column in side.columns.items()}
    for name, profile in profiles.items():
        side.face(name, profile.scale)
    return {name: profile.meeting(name, side.columns[name]) for name, profile in profiles.items()}


def _saved_keys(data: Grouped, baseline: Baseline) -> list[str]:
    keys = {name: key for key, name in data.names.items()}
    if absent := [name for name in baseline.by if name not in keys]:
        raise WrongValue(
            f"the reference has bins for each {absent[0]!r}, which cannot be pooled.",
            f"Add {absent[0]!r} to {opt('by')}, or use a reference made without it.",
        )
    return [keys[name] for name in baseline.by]
