"""What every kind of rule has, and what it finds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.plan import collect
from plmetrics.core.registry import IDEAL, Direction
from plmetrics.files.log import Log
from plmetrics.files.model import Model
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.scope import Scope, by_segment
from plmetrics.monitor.sections import Section
from plmetrics.monitor.timeline import AT, Slice, Timeline, Window, private
from plmetrics.monitor.wording import Segment, counted, number, segment_name, short

T = TypeVar("T")
Status: TypeAlias = Literal["fail", "inconclusive", "warn", "not judged", "pass"]

KINDS: dict[tuple[str | None, str], type[Rule]] = {}
POWER = 0.8
_ROUNDING = 1e-12
_FURTHEST = 50.0


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def worse_upwards(self, direction: Direction) -> Estimate:
        """On a scale on which more is worse."""
        if direction == "higher":
            return Estimate(-self.value, -self.high, -self.low)
        if direction in IDEAL:
            value, low, high = (end - IDEAL[direction] for end in self)
            return Estimate(abs(value), max(low, -high, 0), max(-low, high))
        return self

    @property
    def reach(self) -> float:
        """Half the interval's width, without its skew."""
        return math.sqrt(max((self.value - self.low) * (self.high - self.value), 0))

    def lean(self, limit: float, level: float) -> float:
        """By about how many standard errors it is above the limit."""
        gap = self.value - limit
        noise = (self.value - self.low if gap > 0 else self.high - self.value) / critical(level)
        return gap / noise if abs(gap) < _FURTHEST * noise else math.copysign(_FURTHEST, gap) * bool(gap)

    def minus(self, other: Estimate) -> Estimate:
        """Of independent samples. Adding each side's own reach in quadrature keeps their intervals' skew (MOVER)."""
        gap = self.value - other.value
        if math.isinf(gap):
            return Estimate(gap, gap, gap)
        down = math.hypot(self.value - self.low, other.high - other.value)
        return Estimate(gap, gap - down, gap + math.hypot(self.high - self.value, other.value - other.low))


@dataclass(frozen=True)
class Finding:
    """`tested` is what the rule limits: the value, its drop from the reference, or the challenger's shortfall."""

    rule: Rule
    segment: Mapping[str, Any] | None = None
    window: Window | None = None
    column: str | None = None
    n: int = 0
    n_reference: int | None = None
    value: float | None = None
    interval: tuple[float, float] | None = None
    reference: float | None = None
    tested: Estimate | None = None
    status: Status = "not judged"
    reason: str = ""
    detectable: float | None = None
    bins: Sequence[Mapping[str, Any]] = ()
    leans: Sequence[float] = ()
    """Its `Estimate.lean` beyond each side that the rule limits."""
    since: str | None = None
    """The first slice of the run in which it has been broken."""
    repeated: bool = False
    """Whether the verdict of an earlier slice had it already."""

    @property
    def slice(self) -> str | None:
        return self.window.slices[-1].label if self.window else None

    @property
    def slices(self) -> int:
        """How many slices its rows come from."""
        return len(self.window.slices) if self.window else 0

    @property
    def new(self) -> bool | None:
        return self.since == self.slice and not self.repeated if self.broken else None

    @property
    def check(self) -> tuple[Rule, str | None, Segment]:
        """What stays the same from slice to slice."""
        return self.rule, self.column, self.key

    def unjudged(self, reason: str) -> Finding:
        return replace(self, status="not judged", reason=reason)

    def judged(self, tested: Estimate, level: float) -> Finding:
        rule = self.rule
        bad = tested.worse_upwards("higher" if rule.sign < 0 else None)
        bad = Estimate(bad.value, bad.value, bad.value) if rule.point else bad
        if math.isnan(bad.low) or math.isnan(bad.high):
            return self.unjudged("its noise cannot be measured on these rows")
        size = max(abs(rule.limit), abs(self.value or 0) if math.isfinite(self.value or 0) else 0)
        status = rule.status(bad, rule.sign * rule.limit + _ROUNDING * size)
        detectable = rule.limit + rule.sign * rule.reach(bad) * (1 + critical(2 * POWER - 1) / critical(level))
        return replace(
            self,
            tested=tested,
            status="warn" if rule.warn and status != "pass" else status,
            detectable=detectable if math.isfinite(detectable) else None,
            leans=self.leans or (bad.lean(rule.sign * rule.limit, level),),
        )

    @property
    def key(self) -> Segment:
        return tuple((self.segment or {}).values())

    @property
    def excess(self) -> float:
        """How far beyond its limit, for putting the worst first."""
        return -math.inf if self.tested is None else (self.tested.value - self.rule.limit) * self.rule.sign

    @property
    def blocks(self) -> bool:
        """Whether this keeps the verdict from being a pass, short of failing it."""
        needed = self.segment is None or self.rule.require_segments
        return self.status == "inconclusive" or (self.status == "not judged" and needed and not self.rule.warn)

    @property
    def place(self) -> str | None:
        return None if self.segment is None else segment_name(list(self.segment), self.key)

    @property
    def failed(self) -> bool:
        return self.status == "fail"

    @property
    def broken(self) -> bool:
        """Whether it fails, or would if its rule did not only warn."""
        return self.status in ("fail", "warn")

    @property
    def message(self) -> str:
        rule, place = self.rule, f"In {self.place}" if self.place else "Overall"
        if self.tested is None or self.value is None:
            return f"{place}, {rule.subject(self.column)} is not judged: {self.reason}."
        if self.window and self.slices > 1:
            place += f", over the {self.slices} slices from {self.window.slices[0].label}"
        value, low, high = self.tested
        span = f" ({number(low)} to {number(high)})" * (not rule.point and math.isfinite(value))
        return f"{place}, {rule.sentence(self, number(self.value), number(value) + span)}"


class Rule:
    """One limit. A subclass that sets `key` is a kind of rule, which rule files can use from then on.

    By default it limits an `aggregate` of the latest slice, overall and per segment, and the report draws that over
    time. Kinds that share their `findings` are judged together.
    """

    measure: ClassVar[str | None] = None
    """What `metric` says in the file. None stands for any metric of a model's performance."""
    key: ClassVar[str]
    """The key that holds its limit."""
    keys: ClassVar[tuple[str, ...]] = ()
    """Its other keys, beyond those of every rule. With "columns", it is judged on each of them."""
    sign: ClassVar[int] = 1
    """1 if more is worse, and -1 for a floor."""
    of_queries = False
    """Whether it judges the ranking of each query, whose truth is a grade of relevance and not a class."""
    needs_labels: ClassVar[bool] = False
    needs_reference: ClassVar[bool] = False
    tests_gap: ClassVar[bool] = False
    """Whether it limits how much worse the value is than another, which the findings give as `drop`."""
    estimated: ClassVar[bool] = False
    """Whether its values are estimated without labels, rather than measured."""
    watches: ClassVar[bool] = True
    """Whether any columns that it has are features, in which to look for why a metric has failed."""
    heading: ClassVar[str] = ""
    """The title of its charts in the report."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """Where its limit may lie."""
    point: bool = False
    """Whether it allows for no noise, unless the file says otherwise."""
    adds_up: bool = False
    """Whether the rows of several slices can be judged together, where the budget is for a span of time."""
    of_nothing: ClassVar[float | None] = None
    """Its value in a group without rows, if it has one. It then needs no `min_rows`."""

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "key") and vars(cls).keys() & {"measure", "key"}:
            KINDS[cls.measure, cls.key] = cls

    def __init__(self, section: Section, model: Model) -> None:
        self.metric: str = section.get("metric", str)
        self.model, self.columns = model, section.names("columns")
        self.read(section)
        self.limit = section.number(self.key, *self.bounds)
        self.name: str = section.get("name", str, default=self.title())
        self.point = section.get("point", bool, default=self.point)
        self.adds_up = self.adds_up and not self.point
        self.warn: bool = section.get("warn", bool, default=False)
        self.min_rows = max(section.count("min_rows", 100), 1) if self.of_nothing is None else 0
        self.by_segment: bool = section.get("by_segment", bool, default=True)
        self.require_segments: bool = section.get("require_segments", bool, default=False)

    @classmethod
    def fits(cls, section: Section) -> bool:
        """Whether this rule of the file, which names its measure, may have its kind of limit."""
        return True

    def read(self, section: Section) -> None:
        """Take its own `keys` from the file."""
        if "columns" in self.keys:
            self.columns = self.columns if "columns" in section else tuple(self.model.outputs)
            if not self.columns:
                cure = "List its columns, or name the score in [data]."
                raise WrongValue(f"{section.title} has nothing to watch.", cure)

    def check(self, monitor: Monitor) -> None:
        """Refuse a file that lacks what it needs."""
        if self.needs_reference and monitor.reference is None:
            raise WrongValue(f"the rule {self.name!r} needs a [reference], with until = 2026-02-02 or a path.")
        if self.require_segments and not (monitor.by and self.by_segment):
            raise WrongValue(f"the rule {self.name!r} has require_segments, but no segments.", "Add by to [data].")

    def reading(self, log: Log) -> Log:
        """The log, told of the columns that it reads."""
        return log.reads(*self.columns)

    def reading_reference(self, log: Log) -> Log:
        """The same for the rows of the reference."""
        return self.reading(log)

    def slice_in(self, timeline: Timeline) -> Slice | None:
        return timeline.mature if self.needs_labels else timeline.latest

    def aggregate(self, column: Any, scope: Scope) -> pl.Expr:
        """Its value in a group of rows."""
        raise NotImplementedError

    def estimate(self, value: float, n: int, level: float) -> Estimate:
        """That value with its interval. By default it is exact."""
        return Estimate(value, value, value)

    @staticmethod
    def findings(scope: Scope, rules: Sequence[Any], judged: Sequence[Window]) -> Iterator[Finding]:
        """One for each rule, column, window and group. With no window, a wrong rule should still be an error."""
        rows, checks = scope.timeline.rows_in(judged), [(one, name) for one in rules for name in one.columns or [None]]
        values = {str(i): rule.aggregate(column, scope) for i, (rule, column) in enumerate(checks)}
        for by in groupings(scope, rules, judged):
            sums = rows.group_by(AT, *private(by, scope.schema)).agg(n=pl.len(), **values)
            table = by_segment(collect(sums), len(by) + 1)
            for i, (rule, column) in enumerate(checks):
                for key, blank in rule.blanks(scope, by, judged, column):
                    row = table.get(key, {})
                    found = replace(blank, n=row.get("n", 0), value=row.get(str(i), rule.of_nothing))
                    if (reason := rule.too_few(found.n)) or found.value is None:
                        yield found.unjudged(reason or "it is undefined on the rows of the slice")
                    else:
                        tested = rule.estimate(found.value, found.n, scope.level)
                        yield replace(found, interval=tested[1:]).judged(tested, scope.level)

    @staticmethod
    def remarks(scope: Scope, found: Sequence[Finding]) -> Iterator[str]:
        """Notes on the findings of the slice that is judged."""
        yield from ()

    def blanks(
        self, scope: Scope, by: Sequence[str], judged: Sequence[Window], column: str | None
    ) -> Iterator[tuple[Segment, Finding]]:
        """A finding yet to be judged for each window and group, after its key. Vanished segments have one too."""
        places = [scope.monitor.by.index(name) for name in by]
        for at, window in enumerate(judged if self.by_segment or not by else ()):
            last = window.slices[-1]
            if window.group is None and by:
                segments = {tuple(one[i] for i in places) for one in (*last.sizes, *last.before, *scope.timeline.known)}
            else:
                segments = {tuple((window.group or {}).values())}
            for segment in sorted(segments, key=repr):
                yield (at, *segment), Finding(self, dict(zip(by, segment, strict=True)) or None, window, column)

    def too_few(self, n: int, what: str = "rows", where: str = "the slice") -> str | None:
        """Why these rows are below its minimum, if they are."""
        return f"{where} has {counted(n, what)}, and needs {self.min_rows:,}" if n < self.min_rows else None

    def status(self, bad: Estimate, limit: float) -> Status:
        """It is broken if the whole interval is beyond the limit. Both are on a scale on which more is worse."""
        return "fail" if bad.low > limit else "pass"

    def reach(self, bad: Estimate) -> float:
        """How far noise carries the value. Near 0 an interval has no reach downwards, so the wider side stands in."""
        return max(bad.value - bad.low, bad.high - bad.value)

    def title(self) -> str:
        """Its name, unless the file gives one."""
        return f"{self.metric} is at {'least' if self.sign < 0 else 'most'} {self.limit:g}"

    def measured(self, column: str | None) -> str:
        """What it judges, in a table or a title."""
        return self.metric.replace("_", " ") + ("" if column is None else f" of {short(column)}")

    def subject(self, column: str | None) -> str:
        """The same in a sentence."""
        return f"the {self.measured(column)}"

    def sentence(self, found: Finding, value: str, tested: str) -> str:
        """A finding that was judged. `tested` comes with its interval."""
        side, bound = ("below", "floor") if self.sign < 0 else ("above", "limit")
        verdict = side if found.broken else "within" if found.excess <= 0 else "within noise of"
        return f"{self.subject(found.column)} is {tested}, {verdict} the {bound} of {self.limit:g}."

    def limits(self, found: Finding) -> list[float]:
        """Where a chart of the finding over time draws its limit."""
        return [self.limit]


@cache
def critical(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def grouped(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    """The items that share a key, in the order in which they come."""
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def groupings(scope: Scope, rules: Sequence[Rule], judged: Sequence[Window]) -> list[tuple[str, ...]]:
    """Overall, and then per segment if any of the rules asks for it. Windows of one group have only its columns."""
    if judged and judged[0].group is not None:
        return [tuple(judged[0].group)]
    return [(), scope.monitor.by] if scope.monitor.by and any(rule.by_segment for rule in rules) else [()]
