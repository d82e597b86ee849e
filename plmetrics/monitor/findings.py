"""One rule on one segment: the numbers, and what follows from them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, TypeAlias

from plmetrics.monitor.config import MISSING, STABILITY, Rule
from plmetrics.monitor.wording import bin_name, number, segment_name, short

Status: TypeAlias = Literal["fail", "inconclusive", "not judged", "pass"]
POWER = 0.8
_ROUNDING = 1e-12


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def worse_upwards(self, direction: str | None) -> Estimate:
        """On a scale on which more is worse."""
        if direction == "higher":
            return Estimate(-self.value, -self.high, -self.low)
        if direction == "zero":
            return Estimate(abs(self.value), max(self.low, -self.high, 0), max(-self.low, self.high))
        return self

    @property
    def reach(self) -> float:
        """Half the interval's width, without its skew."""
        return math.sqrt(max((self.value - self.low) * (self.high - self.value), 0))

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
    segment: Mapping[str, Any] | None
    slice: str | None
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
    bins: Sequence[Mapping[str, Any]] = field(default_factory=list)

    def unjudged(self, reason: str) -> Finding:
        return replace(self, status="not judged", reason=reason)

    def judged(self, tested: Estimate, level: float) -> Finding:
        """Broken means that the whole interval is beyond the limit. A challenger must also clear it to pass."""
        rule = self.rule
        floor = rule.kind == "min"
        bad, limit = (tested.worse_upwards("higher"), -rule.limit) if floor else (tested, rule.limit)
        bad = Estimate(bad.value, bad.value, bad.value) if rule.point else bad
        if math.isnan(bad.low) or math.isnan(bad.high):
            return self.unjudged("its noise cannot be measured on these rows")
        edge = limit + _ROUNDING * max(abs(limit), abs(self.value or 0) if math.isfinite(self.value or 0) else 0)
        status: Status = (
            "fail" if bad.low > edge else "inconclusive" if rule.kind == "margin" and bad.high > edge else "pass"
        )
        normal = NormalDist()
        # A stability index near 0 has no reach downwards, so the wider side stands in for it.
        reach = max(bad.value - bad.low, bad.high - bad.value) if rule.spec is None else bad.value - bad.low
        margin = reach * (1 + normal.inv_cdf(POWER) / normal.inv_cdf((1 + level) / 2))
        detectable = rule.limit - margin if floor else rule.limit + margin
        return replace(self, tested=tested, status=status, detectable=detectable if math.isfinite(detectable) else None)

    @property
    def excess(self) -> float:
        """How far beyond its limit, for putting the worst first."""
        if self.tested is None:
            return -math.inf
        return (self.tested.value - self.rule.limit) * (-1 if self.rule.kind == "min" else 1)

    @property
    def blocks(self) -> bool:
        """Whether this keeps the verdict from being a pass, short of failing it."""
        needed = self.segment is None or self.rule.require_segments
        return self.status == "inconclusive" or (self.status == "not judged" and needed)

    @property
    def place(self) -> str:
        return (
            "Overall"
            if self.segment is None
            else f"In {segment_name(list(self.segment), tuple(self.segment.values()))}"
        )

    @property
    def message(self) -> str:
        rule = self.rule
        subject = {STABILITY: "the stability index of ", MISSING: "the missing share of "}.get(rule.metric, rule.metric)
        subject += "" if self.column is None else short(self.column)
        if self.tested is None or self.value is None:
            return f"{self.place}, {subject} is not judged: {self.reason}."
        value, limit, (_, low, high) = number(self.value), f"{rule.limit:g}", self.tested
        span = "" if rule.point else f" ({number(low)} to {number(high)})"
        span = span if math.isfinite(self.tested.value) else ""
        gap = f"{number(self.tested.value)}{span}"
        if rule.kind == "margin":
            ends = {
                "fail": "is worse than",
                "pass": "is no worse than",
                "inconclusive": "is not shown to be as good as",
            }
            return (
                f"{self.place}, the challenger {ends[self.status]} the champion: {subject} is {value} against "
                f"{number(self.reference or 0)}, a shortfall of {gap} with a margin of {limit}."
            )
        if rule.kind == "max_drop":
            change = f"{subject} went from {number(self.reference or 0)} to {value}"
            if self.status == "fail":
                return f"{self.place}, {change}: worse by {gap}, where {limit} is allowed."
            seen = (
                ""
                if rule.point or self.detectable is None
                else f" A drop of {number(self.detectable)} would likely have shown."
            )
            return f"{self.place}, {change}, which is within the {'limit' if self.excess <= 0 else 'noise'}.{seen}"
        side, bound = ("below", "floor") if rule.kind == "min" else ("above", "limit")
        verdict = side if self.status == "fail" else "within" if self.excess <= 0 else "within noise of"
        moved = "; ".join(
            f"{bin_name(one['bin'])}, from {one['share_reference']:.1%} to {one['share']:.1%}" for one in self.bins
        )
        return f"{self.place}, {subject} is {value}{span}, {verdict} the {bound} of {limit}." + (
            f" The bins that moved most: {moved}." if moved and self.status == "fail" else ""
        )


def too_few(rule: Rule, n: int, rarest: tuple[str, int] | None, what: str, where: str) -> str | None:
    """Why these rows are below the rule's minimum, if they are."""
    if n < rule.min_rows:
        return f"{where} has {_count(n, what)}, and needs {rule.min_rows:,}"
    if rarest is not None and rarest[1] < rule.min_per_class:
        return f"{where} has {_count(rarest[1], rarest[0])}, and needs {rule.min_per_class:,} of each class"
    return None


def _count(n: int, what: str) -> str:
    return "1 " + re.sub(r"(row|tive)s\b", r"\1", what, count=1) if n == 1 else f"{f'{n:,}' if n else 'no'} {what}"
