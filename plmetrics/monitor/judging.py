"""A monitor's rules, judged on its log: now, and as they were at the end of each earlier slice."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import TypeAlias, get_args

from plmetrics.monitor import labels
from plmetrics.monitor.clock import Moment
from plmetrics.monitor.evidence import WINDOWS, level_of, suspect
from plmetrics.monitor.opening import overlap
from plmetrics.monitor.rule import Finding, Rule, Status, grouped
from plmetrics.monitor.scope import Scope
from plmetrics.monitor.timeline import Slice, Timeline, Window
from plmetrics.monitor.verdict import Judgement
from plmetrics.monitor.wording import Segment

Check: TypeAlias = tuple[Rule, str | None, Segment]
Findings: TypeAlias = dict[Check, Finding]
Asked: TypeAlias = tuple[Slice, float]
"""A slice, and the level to judge it at."""

ROWS_A_PASS = 4_000_000
_FEW_SEGMENTS = 3
_ORDER = get_args(Status)


class Family:
    """Rules that are judged together. Each slice is judged once, and many slices in one pass over the log."""

    def __init__(self, scope: Scope, rules: Sequence[Rule]) -> None:
        self.scope, self.rules = scope, rules
        self.adds_up = scope.monitor.false_alarms_per is not None and any(rule.adds_up for rule in rules)
        self._places = {one: i for i, one in enumerate(scope.timeline.begun)}
        self._alone: dict[Asked, Findings] = {}
        self._added: dict[Asked, Findings] = {}

    def at(self, moments: Sequence[Scope]) -> list[Findings]:
        """Its findings at each moment, which are none if it had no slice to judge."""
        slices = [self.rules[0].slice_in(scope.timeline) for scope in moments]
        asked = [
            [
                (one, scope.level)
                for one in (*(scope.timeline.also_due if self.rules[0].needs_labels else ()), last)
                if one
            ]
            for last, scope in zip(slices, moments, strict=True)
        ]
        fresh = [key for key in dict.fromkeys(chain(*asked)) if key not in self._added]
        for own in grouped(fresh, lambda key: key[1]):
            self._judge([one for one, _ in own], own[0][1])
        if not self._added:
            # With no rows, a wrong rule is still an error.
            list(self.rules[0].findings(self.scope, self.rules, []))
        return [reduce(_merged, (self._added[key] for key in keys)) if keys else {} for keys in asked]

    def _judge(self, slices: Sequence[Slice], level: float) -> None:
        needed = {one: None for last in slices for one in self._latest(last) if (one, level) not in self._alone}
        self._alone.update({(one, level): {} for one in needed})
        for found in self._findings(self.rules, [Window([one]) for one in needed], level):
            assert found.window is not None
            self._alone[found.window.slices[0], level][found.check] = found
        self._added.update({(one, level): dict(self._alone[one, level]) for one in slices})
        if self.adds_up:
            self._add_up(slices, level)

    def _latest(self, last: Slice, count: int = WINDOWS[-1]) -> Sequence[Slice]:
        if not self.adds_up:
            return [last]
        end = self._places[last] + 1
        return self.scope.timeline.begun[max(end - count, 0) : end]

    def _add_up(self, slices: Sequence[Slice], level: float) -> None:
        """A check that passes on its slice takes the finding of the shortest window in which it is broken."""
        open_: list[tuple[Slice, Finding, set[int]]] = []
        for last in slices:
            history = [self._alone[one, level] for one in reversed(self._latest(last))]
            for check, found in history[0].items():
                if found.rule.adds_up and found.status == "pass":
                    leans = [one[check].leans if check in one else () for one in history]
                    sides = ([one[side] if one else 0.0 for one in leans] for side in range(len(found.leans)))
                    if counts := set[int]().union(*(suspect(side, level) for side in sides)):
                        open_.append((last, found, counts))
        for count in WINDOWS[1:]:
            due = [(last, one) for last, one, counts in open_ if count in counts]
            due = [(last, one) for last, one in due if not self._added[last, level][one.check].broken]
            for own in grouped(due, lambda pair: (pair[1].rule, pair[1].column, pair[1].segment is None)):
                rule, column, _ = own[0][1].check
                narrow = copy.copy(rule) if column else rule
                narrow.columns = (column,) if column else rule.columns
                windows = [Window(self._latest(last, count), one.segment or {}) for last, one in own]
                for found in self._findings([narrow], windows, level):
                    if found.broken and found.window:
                        self._added[found.window.slices[-1], level][rule, column, found.key] = replace(found, rule=rule)

    def _findings(self, rules: Sequence[Rule], windows: Sequence[Window], level: float) -> Iterator[Finding]:
        scope = replace(self.scope, level=level)
        for some in _passes(windows):
            yield from rules[0].findings(scope, rules, some)


def _merged(earlier: Findings, later: Findings) -> Findings:
    """Of two slices that are judged for the first time, so that the earlier one's faults are not passed over."""
    failing = {check for check, one in later.items() if one.broken}
    return later | {check: one for check, one in earlier.items() if one.broken or (one.blocks and check not in failing)}


def _passes(windows: Iterable[Window]) -> Iterator[list[Window]]:
    """A few windows at a time, so that memory does not grow with the log."""
    some, rows = list[Window](), 0
    for window in windows:
        key = tuple((window.group or {}).values())
        size = sum(one.sizes.get(key) or one.n for one in window.slices)
        if some and rows + size > ROWS_A_PASS:
            yield some
            some, rows = [], 0
        some.append(window)
        rows += size
    yield from [some] if some else []


class Judge:
    """The findings of a monitor at any moment up to that of its `scope`."""

    def __init__(self, scope: Scope, rules: Sequence[Rule]) -> None:
        labels.refuse_backwards(scope, rules)
        self.scope, self.rules = scope, rules
        kinds = grouped(rules, lambda rule: (rule.findings, rule.needs_labels, type(rule).slice_in))
        self.families = [Family(scope, family) for family in kinds]
        self._past: dict[Moment, Scope] = {}

    def at(self, timeline: Timeline) -> Scope:
        return replace(self.scope, timeline=timeline, level=level_of(timeline, self.rules))

    def then(self, place: int, as_of: Moment) -> Scope:
        """The moment at which a slice ended."""
        if as_of not in self._past:
            self._past[as_of] = self.at(self.scope.timeline.then(place, as_of))
        return self._past[as_of]

    def judge(self, moments: Sequence[Scope]) -> Iterator[Judgement]:
        """The findings, worst first, at the moments of slices that follow each other."""
        place = {rule: i for i, rule in enumerate(self.rules)}
        dated = [self._dated(family, moments) for family in self.families]
        for scope, *own in zip(moments, *dated, strict=True):
            found = [
                one for family, some in zip(self.families, own, strict=True) for one in some or _idle(scope, family)
            ]
            found, stopped = _with_labels(scope, found)
            found.sort(key=lambda one: (_ORDER.index(one.status), not one.blocks, place[one.rule], -one.excess))
            found = _unburied(found)
            doubt = " ".join(filter(None, [scope.timeline.stale, overlap(scope, self.rules)]))
            yield Judgement(found, [doubt] * bool(doubt), stopped, scope.level)

    def remarks(self, found: Sequence[Finding]) -> list[str]:
        """Notes on the findings of the present."""
        own = ((family.rules, [one for one in found if one.rule in family.rules]) for family in self.families)
        return [note for rules, some in own for note in rules[0].remarks(self.scope, some)]

    def _dated(self, family: Family, moments: Sequence[Scope]) -> Iterator[list[Finding]]:
        """Its findings, each with the first slice of its run. A slice that could not be judged does not end a run."""
        history, since = family.at(moments), dict[Check, str | None]()
        if history:
            broken = {check for found in history for check, one in found.items() if one.broken}
            open_ = {check for check in broken if check not in history[0] or _goes_on(history[0][check])}
            since = self._runs(family, open_, moments[0].timeline.earlier() if open_ else [])
        known, current = set[Check](), None
        for scope, found in zip(moments, history, strict=True):
            # After an empty slice, or a short month, the same rows are judged again.
            if scope.monitor.false_alarms_per and (last := scope.timeline.current) and last.start != current:
                known, current = set(since), last.start
            since = {check: start for check, start in since.items() if check not in found or _goes_on(found[check])}
            since = {check: one.slice for check, one in found.items() if one.broken} | since
            yield [
                replace(one, since=since[check], repeated=check in known) if one.broken else one
                for check, one in found.items()
            ]

    def _runs(
        self, family: Family, open_: set[Check], earlier: Sequence[tuple[int, Moment]]
    ) -> dict[Check, str | None]:
        """Look back over the `earlier` moments, ever further, for where the runs of these checks began."""
        since, step, end = dict[Check, str | None](), 2, len(earlier)
        while open_ and end > 0:
            start = max(end - step, 0)
            for found in reversed(family.at([self.then(*moment) for moment in earlier[start:end]])):
                open_ = {check for check in open_ if check not in found or _goes_on(found[check])}
                since |= {check: found[check].slice for check in open_ if check in found and found[check].broken}
            end, step = start, 16 * step
        return since


def _unburied(found: list[Finding]) -> list[Finding]:
    """Where a check fails in many segments, the overall failures come before them all."""
    failed = grouped((one for one in found if one.failed and one.segment), lambda one: (one.rule, one.column))
    if all(len(segments) <= _FEW_SEGMENTS for segments in failed):
        return found
    return sorted(found, key=lambda one: not one.failed or one.segment is not None)


def _goes_on(found: Finding) -> bool:
    return found.broken or found.status == "not judged"


def _idle(scope: Scope, family: Family) -> list[Finding]:
    """The findings of rules that have no slice to judge."""
    timeline = scope.timeline
    if family.rules[0].slice_in(timeline):
        return []
    reason = f"the log has no {'complete slice' if timeline.begun else 'rows'} to judge after the reference"
    if timeline.latest:
        reason = f"no slice is older than the label delay of {scope.monitor.label_delay}"
    return [Finding(rule, column=name, reason=reason) for rule in family.rules for name in rule.columns or [None]]


def _with_labels(scope: Scope, found: list[Finding]) -> tuple[list[Finding], list[str]]:
    """The findings that still hold if labels have stopped, and where they have."""
    judged, own = scope.timeline.mature, [one for one in found if one.rule.needs_labels and not one.rule.warn]
    assumed = labels.assumes_negatives(scope)
    if not (judged and own and scope.timeline.clock):
        return found, []
    if not assumed and any(one.n == judged.n and one.slices == 1 for one in own):
        return found, []
    stopped = labels.stopped(scope, judged, by_segment=any(one.segment for one in own))
    if assumed:
        # Positives that are missing would be taken for negatives.
        spoiled = {one.check for one in own if () in stopped or one.key in stopped}
        found = [
            Finding(one.rule, one.segment, one.window, one.column, one.n).unjudged("its labels have stopped")
            if one.check in spoiled
            else one
            for one in found
        ]
    return found, list(stopped.values())
