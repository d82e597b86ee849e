"""Evidence that adds up over slices, and the budget of false alarms that pays for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

from plmetrics.core.time import slices_in
from plmetrics.monitor.rule import Rule, critical
from plmetrics.monitor.timeline import Timeline

WINDOWS = (1, 2, 4, 8, 16)
"""How many of the latest slices are judged together."""
_SUSPECT = 0.7
"""The share of the critical value that the slices' own evidence must reach before their rows are pooled."""
_RECOVERED = 3.0
"""By how many standard errors the latest slices must be better than those before, to clear them."""
_STEP = 1.1


def level_of(timeline: Timeline, rules: Sequence[Rule]) -> float:
    """Bonferroni's correction holds however the tests overlap, and gives each an interval that matches its verdict."""
    monitor, tests = timeline.monitor, 0
    span, every = monitor.false_alarms_per, monitor.every
    for rule in (rule for rule in rules if not rule.point):
        judged, segments = rule.slice_in(timeline), 0
        if timeline.latest and monitor.by and rule.by_segment and span:
            # Rounded up, so that a history of growing segments has few levels to judge at.
            segments = math.ceil(_STEP ** math.ceil(math.log(timeline.latest.seen, _STEP)))
        elif judged and monitor.by and rule.by_segment:
            segments = sum(n >= rule.min_rows for n in judged.sizes.values())
        tests += (1 + segments) * (len(rule.columns) or 1) * (len(WINDOWS) if span and rule.adds_up else 1)
    runs = slices_in("false_alarms_per", span, every) if span and every else 1
    # Closer to 1, the level would lose its digits.
    return 1 - max(monitor.false_alarms / max(tests, 1) / runs, 1e-14)


def suspect(leans: Sequence[float], level: float) -> set[int]:
    """The windows that are worth pooling, from each slice's lean beyond one limit, the latest first."""
    sums, bar = [0.0, *accumulate(leans)], _SUSPECT * critical(level)
    found = {k for k in WINDOWS[1:] if k < 2 * len(leans) and _stouffer(sums, min(k, len(leans))) > bar}
    if found:
        healthy = next((j for j in range(1, len(leans)) if _recovered(sums, j, bar)), math.inf)
        return {k for k in found if k <= healthy}
    return found


def _stouffer(sums: Sequence[float], count: int) -> float:
    return sums[count] / math.sqrt(count)


def _recovered(sums: Sequence[float], latest: int, bar: float) -> bool:
    """Whether the `latest` slices are clearly better than some just before, and nearer to the limit than to them."""
    now = sums[latest] / latest
    return _stouffer(sums, latest) < bar and any(
        (then := (sums[latest + count] - sums[latest]) / count) > 2 * max(now, 0)
        and then - now > _RECOVERED * math.sqrt(1 / latest + 1 / count)
        for count in range(1, len(sums) - latest)
    )
