"""Rules on the log's own health: its volume, repeated rows, missing values and new levels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from plmetrics.core.columns import named, nan_as_null
from plmetrics.core.errors import WrongValue
from plmetrics.core.options import nearest
from plmetrics.core.plan import collect
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.rule import Estimate, Finding, Rule, grouped
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.sections import Section
from plmetrics.monitor.timeline import AT, Slice, Timeline, Window
from plmetrics.monitor.wording import Segment, counted, short

LEVELS_SHOWN = 3


def missing_share(name: str, schema: pl.Schema) -> pl.Expr:
    return (nan_as_null(name, schema).null_count() / pl.len()).fill_nan(None)


def repeated_share(key: pl.Expr) -> pl.Expr:
    """Of rows whose key an earlier row has. A missing key repeats none."""
    return ((key.count() - key.drop_nulls().n_unique()) / pl.len()).fill_nan(None)


def whole_row(schema: pl.Schema) -> pl.Expr:
    return pl.struct(map(named, schema)).hash()


def segment_text(segment: Segment) -> str:
    """As a rule file lists it."""
    return ", ".join("(missing)" if value is None else str(value) for value in segment)


class Volume(Rule):
    """A plain limit on the rows of a slice, or of the listed segments."""

    keys, of_nothing = ("segments",), 0
    heading, bounds, point = "Volume", (0, math.inf), True

    def read(self, section: Section) -> None:
        if not isinstance(listed := section.values.get("segments", []), list) or not all(
            type(s) is str for s in listed
        ):
            raise section.wrong("segments", "a list of segments, each in quotes")
        self.segments = frozenset(listed) if "segments" in section else None

    def check(self, monitor: Monitor) -> None:
        super().check(monitor)
        if self.segments is not None and not (monitor.by and self.by_segment):
            raise WrongValue(f"the rule {self.name!r} lists segments, but judges none.", "Add by to [data].")

    def slice_in(self, timeline: Timeline) -> Slice | None:
        return timeline.current

    def aggregate(self, column: None, scope: Scope) -> pl.Expr:
        return pl.len()

    def blanks(
        self, scope: Scope, by: Sequence[str], judged: Sequence[Window], column: str | None
    ) -> Iterator[tuple[Segment, Finding]]:
        if by and self.segments:
            known = scope.once("segments", lambda: _known_segments(scope))
            for name in sorted(self.segments - known):
                cause = f"The rule {self.name!r} lists the segment {name!r}, which the log has never had."
                raise WrongValue(cause, nearest(name, known))
        for key, blank in super().blanks(scope, by, judged, column):
            # An empty slice is one finding, and not one for each segment.
            listed = by and judged[key[0]].slices[0].n and segment_text(blank.key) in (self.segments or ())
            if self.segments is None or listed:
                yield key, blank

    def title(self) -> str:
        return f"rows are at {'least' if self.sign < 0 else 'most'} {self.limit:,.0f}"

    def measured(self, column: str | None) -> str:
        return "number of rows"

    def sentence(self, found: Finding, value: str, tested: str) -> str:
        rows, bound = counted(found.n, "rows"), f"the {'floor' if self.sign < 0 else 'limit'} of {self.limit:,.0f}"
        if not found.broken:
            return f"the slice has {rows}, within {bound}."
        if found.segment and not found.n:
            return "the slice has no rows: the segment has vanished."
        moved, side = ("fallen", "below") if self.sign < 0 else ("risen", "above")
        return f"the volume has {moved}: the slice has {rows}, {side} {bound}."


def _known_segments(scope: Scope) -> set[str]:
    timeline = scope.timeline
    return set(map(segment_text, set(timeline.known).union(*(one.sizes for one in timeline.begun))))


class FewestRows(Volume):
    measure, key, sign = "rows", "min", -1


class MostRows(Volume):
    measure, key = "rows", "max"


class RepeatedShare(Rule):
    """Ids occur more than once in a slice. Without columns, whole rows do."""

    measure, key, keys = "repeated_share", "max", ("columns",)
    watches = False
    heading, bounds, point = "Repeated rows", (0, 1), True

    def read(self, section: Section) -> None:
        """The scores are no ids, so it has no default columns."""

    def aggregate(self, column: str | None, scope: Scope) -> pl.Expr:
        return repeated_share(whole_row(scope.schema) if column is None else nan_as_null(column, scope.schema))

    def sentence(self, found: Finding, value: str, tested: str) -> str:
        cause = " These rows are duplicates, and may have been loaded twice."
        return super().sentence(found, value, tested) + cause * found.broken


class Share(Rule):
    """Too many rows are of some kind, beyond noise."""

    keys, bounds = ("columns",), (0, 1)

    def estimate(self, value: float, n: int, level: float) -> Estimate:
        """Clopper and Pearson's bounds, since a normal tail is far too thin for a few rows."""
        from scipy import special

        k, tail = round(value * n), (1 - level) / 2
        low = float(special.betaincinv(k, n - k + 1, tail)) if k else 0.0
        return Estimate(value, low, float(special.betaincinv(k + 1, n - k, 1 - tail)) if k < n else 1.0)


class MissingShare(Share):
    """Too much of a column is null or NaN."""

    measure, key, heading = "missing_share", "max", "Missing values"

    def aggregate(self, column: str, scope: Scope) -> pl.Expr:
        return missing_share(column, scope.schema)


class NewLevelShare(Share):
    """Too much of a column has levels that no row of the reference has."""

    measure, key, heading, needs_reference = "new_level_share", "max", "New levels", True

    def check(self, monitor: Monitor) -> None:
        super().check(monitor)
        if monitor.reference and monitor.reference.saved and monitor.reference.until is None:
            raise WrongValue(
                f"the rule {self.name!r} needs reference rows, and a saved reference has only bins.", "Add until."
            )

    def aggregate(self, column: str, scope: Scope) -> pl.Expr:
        return (_new_levels(column, scope).count() / pl.len()).fill_nan(None)

    @staticmethod
    def findings(scope: Scope, rules: Sequence[Any], judged: Sequence[Window]) -> Iterator[Finding]:
        """An overall one that is broken has the commonest new levels as its bins."""
        for own in grouped(
            Rule.findings(scope, rules, judged), lambda one: (one.column, one.broken and not one.segment)
        ):
            if own[0].segment or not own[0].broken:
                yield from own
                continue
            rows = scope.timeline.rows_in([one.window for one in own if one.window])
            counts = rows.group_by(AT, level=_new_levels(str(own[0].column), scope)).len().drop_nulls()
            table = collect(counts).sort("len", "level", descending=[True, False])
            for at, one in enumerate(own):
                top = table.filter(pl.col(AT) == at).head(LEVELS_SHOWN).iter_rows()
                bins = [
                    {"bin": level, "share_reference": 0.0, "share": n / one.n, "contribution": None}
                    for _, level, n in top
                ]
                yield replace(one, bins=bins)

    def subject(self, column: str | None) -> str:
        return f"the share of {short(column)} in new levels"

    def sentence(self, found: Finding, value: str, tested: str) -> str:
        levels = "; ".join(f"{short(one['bin'])}, with {one['share']:.1%}" for one in found.bins)
        return super().sentence(found, value, tested) + f" Unseen in the reference: {levels}." * bool(levels)


def _new_levels(name: str, scope: Scope) -> pl.Expr:
    """The column, with null for the levels that the reference has."""
    reference = scope.reference
    assert reference is not None
    schemas = scope.schema, reference.collect_schema()
    if nested := [schema[name] for schema in schemas if schema[name].is_nested()]:
        raise WrongValue(
            f"new_level_share cannot watch {name!r}, which holds {nested[0]}.", "It needs one value a row."
        )
    # Each file is typed on its own, so a code may be 1 in one and 1.0 in the other.
    mixed = schemas[0][name] != schemas[1][name] and all(schema[name].is_numeric() for schema in schemas)
    now, then = (nan_as_null(name, schema) for schema in schemas)
    now, then = ((side.cast(pl.Float64) if mixed else side).cast(pl.String) for side in (now, then))
    known: Any = scope.once(("levels", name), lambda: collect(reference.select(then).unique()).to_series().implode())
    return pl.when(~now.is_in(known)).then(now)
