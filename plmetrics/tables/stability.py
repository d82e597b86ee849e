"""Stability tables: find each group's reference, count the rows in its bins, then finish."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from plmetrics.core import options
from plmetrics.core.columns import Column, IntoColumn
from plmetrics.core.errors import WrongType, WrongValue, col, naming, opt, phrase, tab
from plmetrics.core.groups import By, Grouped
from plmetrics.core.labels import is_text
from plmetrics.core.limits import require_room
from plmetrics.core.plan import collect
from plmetrics.core.sources import as_frame
from plmetrics.core.terms import Adding
from plmetrics.core.time import slice_start
from plmetrics.drift import segment_keys
from plmetrics.drift.binning import Binning, BinOptions
from plmetrics.drift.bins import BIN_CELLS, BIN_COUNTS, BINS, FEWER_BINS, SEGMENT, Baseline, Profile, check_epsilon
from plmetrics.drift.counting import Weights, bin_counts
from plmetrics.drift.fitting import find_segments, fit, number_segments, with_segments
from plmetrics.drift.reference import Reference, baseline_of
from plmetrics.drift.scales import Scale, clashes, column_scale, common_scale, has_value, untyped
from plmetrics.inference.settings import WeightKind
from plmetrics.tables.evaluation import Evaluation
from plmetrics.tables.plans import Gathered, Plan, Sums
from plmetrics.tables.stability_finish import Finish

Against: TypeAlias = Reference | pl.DataFrame | pl.LazyFrame | pl.Expr | Literal["first", "previous"]
Table: TypeAlias = Callable[[Finish, pl.LazyFrame], pl.LazyFrame]

# A scan holds several row groups of every column that it reads, so wide frames are read in passes.
COLUMNS_A_PASS = 16


class Side:
    """The columns and weights of one side of a comparison."""

    def __init__(self, data: Grouped, columns: By, weight: IntoColumn | None) -> None:
        self.data = data
        with naming(data.table):
            self.sources = dict(listed := data.expand("columns", columns))
            if not listed:
                raise WrongValue("columns is empty.", "Name at least one column.")
            if len(self.sources) < len(listed):
                twice = next(name for i, (name, _) in enumerate(listed) if name in dict(listed[:i]))
                raise WrongValue(f"columns lists {twice!r} twice.", "Drop one, or give it another name with alias.")
        self.columns = {name: data.column("the", source) for name, source in self.sources.items()}
        self.weights = Weights(data.table, None if weight is None else data.column("weight", weight))
        with naming(data.table):
            self.scales = {name: column_scale(column) for name, column in self.columns.items()}

    def face(self, name: str, scale: Scale) -> None:
        """Let a column with no values give up a type that clashes with `scale`. Only a clash reads any rows."""
        column = self.columns[name]
        if clashes(self.scales[name], scale):
            first = self.data.frame.select(found=has_value(column)).filter("found").head(1)
            if collect(first).is_empty():
                self.columns[name], self.scales[name] = untyped(column), "null"

    def key_dtypes(self, keys: list[str]) -> dict[str, pl.DataType]:
        schema = self.data.frame.collect_schema()
        return {key: schema[key] for key in keys}

    def check_keys(self, keys: list[str], theirs: Sequence[pl.DataType]) -> None:
        for (key, dtype), other in zip(self.key_dtypes(keys).items(), theirs, strict=True):
            segment_keys.check_match(self.data.names[key], other, dtype)


@dataclass(frozen=True, eq=False)
class Source:
    """Reference rows that are yet to be read. Its keys `own` meet the current frame's `keys`."""

    side: Side
    rows: pl.LazyFrame
    own: list[str]
    keys: list[str]
    period: str | None = None

    def meet(self, current: Side, given: BinOptions) -> dict[str, Binning]:
        """How each column is binned, once the two sides' columns and keys are known to fit each other."""
        scales = {}
        for name in current.columns:
            self.side.face(name, current.scales[name])
            current.face(name, self.side.scales[name])
            scales[name] = common_scale(name, current.columns[name], self.side.scales[name])
        binnings = given.settle(scales)
        current.check_keys(self.keys, list(self.side.key_dtypes(self.own).values())[: len(self.keys)])
        return binnings

    def segments(self) -> pl.DataFrame:
        found = find_segments(self.rows, self.own, self.side.weights)
        if self.period is not None:
            *by, time = self.own
            found = found.drop_nulls(time)
            if self.period == "first":
                found = found.unique(by, keep="first", maintain_order=True) if by else found.head(1)
        return number_segments(found)

    def served(self, segments: pl.DataFrame) -> pl.DataFrame:
        """The segments, under the keys of the groups that they are the reference for."""
        if self.period is None:
            return segments
        time = self.own[-1]
        if self.period == "first":
            return segments.drop(time)
        slices = collect(self.rows.select(time).drop_nulls().unique().sort(time))
        before = pl.col(time).shift()
        if every := self.side.data.every:
            # The slice that holds the last instant before this one, however long a month or a day is.
            dtype = slices.schema[time]
            before = slice_start(Column((pl.col(time).to_physical() - 1).cast(dtype), dtype, "time"), every)
        following = slices.select(before.alias(time), following=time)
        return segments.join(following, on=time).with_columns(pl.col("following").alias(time)).drop("following")

    def profile(self, name: str, segments: pl.DataFrame, binning: Binning) -> Profile:
        return fit(self.rows, segments, self.side.columns[name], self.side.weights, binning)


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
    profiles = {name: source.profile(name, segments, binning) for name, binning in binnings.items()}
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
        self.data, given = data, BinOptions(**more)
        self.side = side = Side(data, columns, weight)
        self.source = None if isinstance(reference, Reference) else source_of(side, reference, weight)
        with naming(data.table):
            self.epsilon = check_epsilon(epsilon)
            self.frequency = options.one_of("weight_kind", weight_kind, get_args(WeightKind)) == "frequency"
            if self.source is None:
                baseline = baseline_of(reference)
                self.frozen = _frozen(side, baseline, given)
                self.keys, self.segments = _saved_keys(data, baseline), baseline.segments
                side.check_keys(self.keys, self.segments.dtypes[:-1])
            else:
                self.binnings, self.keys = self.source.meet(side, given), self.source.keys

    def plan(self, table: Table) -> Plan:
        """Quantiles need the reference's rows first, so that work is deferred, unless the table is eager."""
        data, schema = self.data, self._schema(table)
        outputs = [name for name in schema if name not in data.keys]
        data.check_names(outputs)
        frozen = list(self._passes()) if self.source is None else []

        def finish(gathered: Sequence[Gathered]) -> pl.LazyFrame:
            known = [(profiles, one.frame) for (profiles, _), one in zip(frozen, gathered, strict=True)]

            def run() -> pl.DataFrame:
                parts = [collect(table(self._finish(profiles), counts)) for profiles, counts in known or self._passes()]
                return pl.concat(parts).sort(data.keys, maintain_order=True) if data.keys else pl.concat(parts)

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
        return Finish(data.table, data.keys, profiles, columns, self.epsilon, weighted, self.frequency)

    def _passes(self) -> Iterator[tuple[dict[str, Profile], pl.LazyFrame]]:
        """The profiles and bin counts of each few columns. Unless the reference is a saved one, this reads it."""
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
        for start in range(0, len(names), COLUMNS_A_PASS):
            profiles = {
                name: self.frozen[name] if source is None else source.profile(name, segments, self.binnings[name])
                for name in names[start : start + COLUMNS_A_PASS]
            }
            pairs = [(side.columns[name], profile) for name, profile in profiles.items()]
            yield profiles, bin_counts(rows, self.data.keys, pairs, side.weights, lone=lone)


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


def source_of(side: Side, against: Any, weight: IntoColumn | None) -> Source:
    data = side.data
    if isinstance(against, str):
        if against not in ("first", "previous"):
            raise WrongValue(
                f"{data.table}: {opt('reference', against)} is not 'first' or 'previous'.",
                "For a file, pass pm.Reference.load(path) or pl.scan_parquet(path), and for a Boolean column, "
                "pl.col(name).",
            )
        if data.time is None:
            raise WrongValue(f"{data.table}: {opt('reference', against)} needs {opt('time')}, the column to slice.")
        return Source(side, data.frame, data.keys, data.segments if against == "first" else data.keys, against)
    if isinstance(against, pl.Expr):
        period = data.column("reference", against)
        if period.dtype != pl.Boolean:
            raise WrongType(
                f"{data.table}: {period.title} must be Boolean, but is {period.dtype}.",
                "Pass a condition that picks the reference rows, such as pl.col('ts') < launch.",
            )
        return Source(side, data.frame.filter(period.expr), data.segments, data.segments)
    return _other_frame(side, against, weight)


def _other_frame(side: Side, against: Any, weight: IntoColumn | None) -> Source:
    data = side.data
    try:
        frame = as_frame(against).lazy()
    except TypeError:
        raise WrongType(
            f"{data.table}: reference must be a pm.Reference, a frame, a condition on this frame, 'first' or "
            f"'previous', not {type(against).__name__}."
        ) from None
    known = frame.collect_schema()

    def there(name: str, source: object) -> IntoColumn | None:
        """The source if the frame has what it reads, or else the frame's own column of that name."""
        if isinstance(source, pl.Expr) and all(root in known for root in source.meta.root_names()):
            return source
        return name if name in known else None

    shared = {
        key: found for key, pair in zip(data.segments, data.by, strict=True) if (found := there(*pair)) is not None
    }
    columns = [source if (found := there(name, source)) is None else found for name, source in side.sources.items()]
    needs = [weight] if isinstance(weight, str) else weight.meta.root_names() if isinstance(weight, pl.Expr) else []
    if absent := [name for name in needs if name not in known]:
        raise WrongValue(
            f"{data.table}: the reference frame has no weight column {col(absent[0])}.",
            "Add it, or for an unweighted reference pass reference=frame.eval.reference(columns).",
        )
    other = Side(Grouped(f"{data.table}, in the reference frame", frame, list(shared.values())), columns, weight)
    return Source(other, other.data.frame, other.data.keys, list(shared))
