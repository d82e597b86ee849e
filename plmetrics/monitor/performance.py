"""Rules on a metric: its drop from the reference, a floor or ceiling, and a challenger's margin."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue
from plmetrics.files.request import Request
from plmetrics.monitor.config import Monitor, Rule
from plmetrics.monitor.findings import Estimate, Finding, too_few
from plmetrics.monitor.scope import Scope, by_segment, private
from plmetrics.monitor.wording import Segment, short
from plmetrics.namespace import Eval
from plmetrics.tables.catalogue.entry import names_in

_USABLE = "labelled rows with a prediction"
RESAMPLES = 400
"""At a corrected level the bootstrap serves for its standard error, which needs few."""


def findings(scope: Scope, rules: Sequence[Rule]) -> Iterator[Finding]:
    monitor, judged = scope.monitor, scope.timeline.mature
    columns = [*monitor.request().columns(), *monitor.challengers()]
    drops = [rule for rule in rules if rule.kind == "max_drop"]
    for rule in drops:
        _refuse_totals(rule, scope.timeline.rows)
    # With no slice to judge, the tables still run on no rows, so that a wrong rule is an error.
    rows = scope.held(scope.timeline.rows_of(judged) if judged else scope.timeline.rows.clear(), columns)
    earlier = scope.held(scope.reference, columns) if drops and scope.reference is not None else None
    for by in scope.groupings(rules):
        now = _Side(scope, rows, by, [rule for rule in rules if rule.kind != "margin"])
        then = None if earlier is None else _Side(scope, earlier, by, drops)
        for rule in rules:
            pairs = _compared(scope, rows, by, rule) if rule.challenger else {}
            classes = _classes(monitor, rows, by, rule) if rule.challenger else now.classes
            for segment, blank in scope.blanks(rule, by, judged) if judged else ():
                if rule.challenger:
                    yield _challenged(blank, pairs.get(segment), classes.get(segment), scope.level)
                else:
                    yield _limited(blank, segment, now, then if rule.kind == "max_drop" else None, scope.level)
    if judged is None:
        reason = (
            f"no slice is older than the label delay of {monitor.label_delay}" if scope.timeline.latest else NO_SLICE
        )
        yield from (Finding(rule, None, None).unjudged(reason) for rule in rules)


NO_SLICE = "the log has no rows to judge after the reference"


def _model(monitor: Monitor, rows: pl.DataFrame) -> dict[str, Any]:
    return Request(monitor.task, monitor.model).fitted(rows.schema)


class _Side:
    """The metrics of the slice or of the reference, per group."""

    def __init__(self, scope: Scope, rows: pl.DataFrame, by: Sequence[str], rules: Sequence[Rule]) -> None:
        self.rules, self.table = list(rules), {}
        if rules:
            metrics = [replace(rule.spec, alias=f"m{i}") for i, rule in enumerate(rules) if rule.spec]
            summary = getattr(Eval(rows), scope.monitor.task)
            found = summary(
                **_model(scope.monitor, rows), metrics=metrics, by=private(by), ci=scope.level, resamples=RESAMPLES
            )
            self.table = by_segment(found, len(by))
        self.classes = _classes(scope.monitor, rows, by) if rules else {}

    def n(self, segment: Segment) -> int:
        return int(self.table.get(segment, {}).get("n", 0))

    def estimate(self, segment: Segment, rule: Rule) -> Estimate | None:
        name, row = f"m{self.rules.index(rule)}", self.table.get(segment, {})
        return _estimate(row.get(name), row.get(f"{name}_low"), row.get(f"{name}_high"))


def _estimate(value: float | None, low: float | None, high: float | None) -> Estimate | None:
    if value is None:
        return None
    # An infinite loss is beyond any noise.
    unknown = value if math.isinf(value) else math.nan
    return Estimate(value, unknown if low is None else low, unknown if high is None else high)


def _classes(
    monitor: Monitor, rows: pl.DataFrame, by: Sequence[str], rule: Rule | None = None
) -> Mapping[Segment, Counter[str]]:
    """The number of usable rows of each class. With sampling weights it is Kish's effective number."""
    if monitor.task == "regression":
        return {}
    model = _model(monitor, rows)
    needed = [*Request(monitor.task, model).inputs(), *names_in(rule and rule.challenger)]
    used = rows.drop_nulls([named(name) for name in needed])  # type: ignore[misc]
    used = used.filter(named(model["weight"]) != 0) if "weight" in model else used
    counts: dict[Segment, Counter[str]] = defaultdict(Counter)
    size, kind = pl.len(), ""
    if "weight" in model and model.get("weight_kind") != "frequency":
        weight = named(model["weight"]).cast(pl.Float64)
        weight = weight / weight.max()
        size, kind = (weight.sum() ** 2 / (weight**2).sum()).round().cast(pl.Int64), "effective "
    classes = used.group_by(*private(by), named(model["y_true"]).alias("__label")).agg(__n=size)
    for *segment, label, n in classes.iter_rows():
        found = counts[tuple(segment)]
        if monitor.task == "binary":
            positive = label == model.get("pos_label", 1)
            found.update({f"{kind}positives": n * positive, f"{kind}negatives": n * (not positive)})
        else:
            found[f"{kind}rows of class {short(int(label) if isinstance(label, float) else label)}"] += n
    return counts


def _rarest(own: Counter[str] | None, other: Counter[str] | None = None) -> tuple[str, int] | None:
    """A class that only the other side has counts as none here."""
    return (
        min(((name, own[name]) for name in sorted({*own, *(other or ())})), key=lambda pair: pair[1]) if own else None
    )


def _limited(blank: Finding, segment: Segment, now: _Side, then: _Side | None, level: float) -> Finding:
    rule = blank.rule
    assert rule.spec is not None
    value, reference = now.estimate(segment, rule), then.estimate(segment, rule) if then else None
    found = replace(
        blank,
        n=now.n(segment),
        n_reference=then.n(segment) if then else None,
        reference=reference.value if reference else None,
    )
    found = found if value is None else replace(found, value=value.value, interval=(value.low, value.high))
    classes, earlier = now.classes.get(segment), then.classes.get(segment) if then else None
    reason = too_few(rule, found.n, _rarest(classes, earlier), _USABLE, "the slice")
    if then is not None:
        reason = reason or too_few(rule, then.n(segment), _rarest(earlier), _USABLE, "the reference")
    if reason or value is None or (then is not None and reference is None):
        return found.unjudged(
            reason or f"it is undefined on the rows of {'the slice' if value is None else 'the reference'}"
        )
    if reference is None:
        return found.judged(value, level)
    if math.isinf(reference.value):
        return found.unjudged("it is infinite on the rows of the reference")
    if found.n_reference and math.isfinite(value.value):
        value = _widened(value, reference, found.n_reference / found.n)
    direction = rule.spec.definition.direction
    return found.judged(value.worse_upwards(direction).minus(reference.worse_upwards(direction)), level)


def _widened(value: Estimate, reference: Estimate, ratio: float) -> Estimate:
    """Where a few rows decide a metric, one more of them skews a slice's interval, and one fewer shrinks it.

    So it reaches at least as far as it would without skew, and as the reference's would with the slice's rows.
    """
    reach = max(value.reach, reference.reach * math.sqrt(ratio))
    return Estimate(value.value, min(value.low, value.value - reach), max(value.high, value.value + reach))


def _compared(scope: Scope, rows: pl.DataFrame, by: Sequence[str], rule: Rule) -> dict[Segment, dict[str, Any]]:
    assert rule.spec is not None and rule.challenger is not None
    model = _model(scope.monitor, rows)
    score, pred = model.pop("y_score", None), model.pop("y_pred", None)
    champion = (score or pred) if rule.spec.definition.arguments[-1] == "y_score" else (pred or score)
    if scope.monitor.task == "multiclass":
        model.setdefault("average", "macro")
    challenger = {"challenger": rule.challenger if isinstance(rule.challenger, str) else list(rule.challenger)}
    settings: dict[str, Any] = {"metrics": rule.spec, "ci": scope.level, "resamples": RESAMPLES, "p_adjust": None}
    return by_segment(
        Eval(rows).compare(baseline=champion, challengers=challenger, by=private(by), **settings, **model), len(by)
    )


def _challenged(blank: Finding, row: Mapping[str, Any] | None, classes: Counter[str] | None, level: float) -> Finding:
    assert blank.rule.spec is not None
    row = row or {}
    found = replace(blank, n=row.get("n", 0), value=row.get("value"), reference=row.get("baseline"))
    gain = _estimate(row.get("delta"), row.get("low"), row.get("high"))
    reason = too_few(blank.rule, found.n, _rarest(classes), "labelled rows with both models' predictions", "the slice")
    if reason or gain is None:
        return found.unjudged(reason or "it is undefined on the rows of the slice")
    return found.judged(gain.worse_upwards(blank.rule.spec.definition.direction), level)


def _refuse_totals(rule: Rule, rows: pl.LazyFrame) -> None:
    """A slice and a reference differ in size, so a total would always differ too."""
    assert rule.spec is not None
    if kind := rule.spec.grows:
        raise WrongValue(
            f"{rule.metric} is {kind}, which grows with the rows, so max_drop cannot apply.", "Use min or max."
        )
