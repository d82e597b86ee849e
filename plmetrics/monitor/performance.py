"""Rules on a metric: its drop from the reference, a floor or ceiling, and a challenger's margin."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, TypeAlias

import polars as pl

from plmetrics.core import spec
from plmetrics.core.columns import named
from plmetrics.core.errors import WrongValue, opt
from plmetrics.core.registry import IDEAL, REGISTRY, badness
from plmetrics.files.log import Log
from plmetrics.files.model import Model
from plmetrics.metrics.base.class_scores import likeliest
from plmetrics.monitor import charts as drawing
from plmetrics.monitor.charts import RESAMPLES
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.rule import Estimate, Finding, Rule, Status, groupings
from plmetrics.monitor.scope import Scope, by_segment
from plmetrics.monitor.sections import Section
from plmetrics.monitor.timeline import AT, Window, private
from plmetrics.monitor.wording import Segment, counted, number, short
from plmetrics.namespace import Eval
from plmetrics.tables.units import UNDEFINED

Blanks: TypeAlias = Iterable[tuple[Segment, Finding]]

_MOSTLY_LABELLED = 0.9
_UNDEFINED = "it is undefined on the rows of the slice"
_TASKS: dict[str, Any] = {
    "binary": ("classification", "ranking", "probability", "retrieval"),
    "multiclass": ("classification", "ranking", "probability", "clustering"),
    "regression": ("regression", "retrieval"),
}


class Performance(Rule):
    """A limit on any metric of the model, in the latest slice whose labels are due."""

    keys: ClassVar[tuple[str, ...]] = ("options", "min_per_class", "challenger", "estimated")
    needs_labels, usable = True, "labelled rows with a prediction"
    of_champion: ClassVar[bool] = True
    """Whether it judges the model's own summary."""
    gap: ClassVar[str]
    """If it tests a gap, what that is called."""

    @classmethod
    def fits(cls, section: Section) -> bool:
        return cls.of_champion != bool(section.names("challenger"))

    def read(self, section: Section) -> None:
        task = self.model.task
        if "y_true" not in self.model.options or not self.model.outputs:
            raise WrongValue(f"{section.title} ({self.metric}) needs truth, and score or pred, in [data].")
        self.choose(section, _TASKS[task], f"{section.title}: a {task} task")

    def choose(self, section: Section, tasks: Sequence[Any], where: str) -> None:
        """Take its metric, which must be of these tasks."""
        given = spec.metric(self.metric, **section.get("options", dict, default={}))
        (self.spec,) = spec.chosen([given], tasks, where)
        self.of_queries = self.spec.definition.task == "retrieval"
        if self.of_queries and "per" not in self.model.options:
            cure = f"Name the column of queries with {opt('per')}."
            raise WrongValue(f"{section.title}: {self.metric} judges the items of one query.", cure)
        for name, usual in {"pos_label": None, "lower_is_positive": False}.items():
            if self.of_queries and self.model.options.get(name, usual) is not usual:
                cure = "It takes relevance above 0 as relevant, and the highest score first."
                raise WrongValue(f"{section.title}: {opt(name)} does not apply to {self.metric}.", cure)
        low, high = self.spec.definition.bounds
        self.bounds, self.direction = (0, high - low) if self.tests_gap else (low, high), self.spec.definition.direction
        self.min_per_class = section.count("min_per_class", 10)
        self.adds_up = self.of_champion and not self.spec.grows
        # A test has allowed for noise already, and an interval around it would do so twice.
        self.point = self.point or self.spec.grows == "evidence"

    def reading(self, log: Log) -> Log:
        return self.model.request(metrics=[self.spec]).reading(log)

    @staticmethod
    def findings(scope: Scope, rules: Sequence[Performance], judged: Sequence[Window]) -> Iterator[Finding]:
        columns = [name for rule in rules for name in rule.reading(Log(())).columns]
        compared = [rule for rule in rules if rule.needs_reference]
        rows, earlier = (
            scope.held(scope.timeline.rows_in(judged), columns),
            cache(partial(scope.held_reference, columns)),
        )

        @cache
        def made(by: tuple[str, ...]) -> Side:
            return Side(scope, earlier(), by, compared)

        for by in groupings(scope, rules, judged):
            now = Side(scope, rows, by, [rule for rule in rules if rule.of_champion])
            for rule in rules:
                then = scope.once((rule, by, scope.level), partial(made, by)) if rule.needs_reference else None
                yield from rule.test(rule.blanks(scope, by, judged, None), now, then)

    @staticmethod
    def remarks(scope: Scope, found: Sequence[Finding]) -> Iterator[str]:
        if (judged := scope.timeline.mature) is None:
            return
        # The labels that come first are seldom a fair sample.
        if 0 < (used := max(one.n for one in found)) < _MOSTLY_LABELLED * judged.n:
            yield (
                f"Performance is judged on {used:,} of the slice's {judged.n:,} rows. The others lack a label or a "
                "prediction. If their labels are yet to come, set label_delay."
            )
        if judged is not scope.timeline.latest:
            yield f"Labels take {scope.monitor.label_delay}, so performance is judged as of {judged.label}."

    def test(self, blanks: Blanks, now: Side, then: Side | None) -> Iterator[Finding]:
        """Judge each group, from the slice and the reference."""
        for key, blank in blanks:
            found, value = now.filled(blank, key)
            if (reason := self.lacks(found.n, now.classes.get(key))) or value is None:
                yield found.unjudged(reason or _UNDEFINED)
            else:
                yield found.judged(value, now.scope.level)

    def lacks(self, n: int, classes: Counter[str] | None, what: str = "", where: str = "the slice") -> str | None:
        """Why these rows, or those of their rarest class, are below its minimum, if they are."""
        if (reason := self.too_few(n, what or self.usable, where)) or not classes or self.of_queries:
            return reason
        least, name = min((count, name) for name, count in classes.items())
        needed = self.min_per_class
        return f"{where} has {counted(least, name)}, and needs {needed:,} of each class" if least < needed else None

    def of_any_task(self, model: Model, schema: pl.Schema) -> dict[str, Any]:
        """The model's options for a table that takes a metric of any task, with its one output as `y_pred`."""
        given = dict(model.options)
        score, pred = given.pop("y_score", None), given.pop("y_pred", None)
        if model.task == "multiclass":
            given.setdefault("average", "macro")
        if self.spec.definition.arguments[-1].endswith("score"):
            return given | {"y_pred": score or pred}
        return given | {"y_pred": _predicted(model, pred or score, schema)}

    def reach(self, bad: Estimate) -> float:
        return bad.value - bad.low

    def measured(self, column: str | None) -> str:
        return self.metric

    def subject(self, column: str | None) -> str:
        return self.metric


class Drop(Performance):
    """The metric is worse than in the reference."""

    key, gap, needs_reference, tests_gap = "max_drop", "drop", True, True

    @classmethod
    def fits(cls, section: Section) -> bool:
        return super().fits(section) and bool(REGISTRY[section.get("metric", str)].direction)

    def check(self, monitor: Monitor) -> None:
        super().check(monitor)
        if kind := self.spec.grows:
            cause = f"{self.metric} is {kind}, which grows with the rows, so {self.key} cannot apply."
            raise WrongValue(cause, "Use min or max.")
        if monitor.reference and monitor.reference.saved and monitor.reference.until is None:
            raise WrongValue(
                f"the rule {self.name!r} needs reference rows, and a saved reference has only bins.", "Add until."
            )

    def test(self, blanks: Blanks, now: Side, then: Side | None) -> Iterator[Finding]:
        assert then is not None
        for key, blank in blanks:
            (found, value), (before, reference) = now.filled(blank, key), then.filled(blank, blank.key)
            found = replace(found, n_reference=before.n, reference=before.value)
            own, earlier = now.classes.get(key), then.classes.get(blank.key)
            # A class that only the reference has counts as none in the slice.
            own = own and Counter({**dict.fromkeys(earlier or (), 0), **own})
            reason = self.lacks(found.n, own) or self.lacks(before.n, earlier, where="the reference")
            if reason or value is None:
                yield found.unjudged(reason or _UNDEFINED)
            elif reference is None or math.isinf(reference.value):
                yield found.unjudged(f"it is {'infinite' if reference else 'undefined'} on the rows of the reference")
            else:
                ratio = then.size(self, blank.key) / now.size(self, key)
                value = _widened(value, reference, ratio) if math.isfinite(value.value) else value
                yield self.compared(found, value, reference, now.scope.level)

    def compared(self, found: Finding, value: Estimate, reference: Estimate, level: float) -> Finding:
        return found.judged(value.worse_upwards(self.direction).minus(reference.worse_upwards(self.direction)), level)

    def title(self) -> str:
        return f"{self.metric} worsens by at most {self.limit:g}"

    def sentence(self, found: Finding, value: str, tested: str) -> str:
        change = f"{self.subject(found.column)} went from {number(found.reference or 0)} to {value}"
        if found.broken:
            return f"{change}: {self.way(found)} by {tested}, where {self.limit:g} is allowed."
        seen = f" A {self.gap} of {number(found.detectable or 0)} would likely have shown."
        seen *= not self.point and found.detectable is not None
        return f"{change}, which is within the {'limit' if found.excess <= 0 else 'noise'}.{seen}"

    def way(self, found: Finding) -> str:
        return "worse"

    def limits(self, found: Finding) -> list[float]:
        if found.reference is None:
            return []
        worst = badness(found.reference, self.direction) + self.limit
        if self.direction in IDEAL:
            return [IDEAL[self.direction] - worst, IDEAL[self.direction] + worst]
        return [worst if self.direction == "lower" else -worst]


class Floor(Performance):
    key, sign = "min", -1


class Ceiling(Performance):
    key = "max"


class Change(Drop):
    """The metric has moved from the reference, either way."""

    key, gap = "max_change", "change"

    @classmethod
    def fits(cls, section: Section) -> bool:
        return Performance.fits(section)

    def compared(self, found: Finding, value: Estimate, reference: Estimate, level: float) -> Finding:
        ways = value.minus(reference), reference.minus(value)
        return replace(found, leans=[way.lean(self.limit, level) for way in ways]).judged(max(ways), level)

    def title(self) -> str:
        return f"{self.metric} changes by at most {self.limit:g}"

    def way(self, found: Finding) -> str:
        return "up" if (found.value or 0) > (found.reference or 0) else "down"

    def limits(self, found: Finding) -> list[float]:
        return [] if found.reference is None else [found.reference - self.limit, found.reference + self.limit]


class Challenger(Performance):
    """A second model is worse than the first. To pass, it must be shown not to be."""

    key, gap, tests_gap, of_champion = "margin", "shortfall", True, False

    def read(self, section: Section) -> None:
        super().read(section)
        self.challenger = list(section.names("challenger"))
        if self.direction not in ("higher", "lower"):
            raise WrongValue(
                f"{section.title}: a challenger needs a metric that is better if higher or lower, unlike {self.metric}."
            )

    def reading(self, log: Log) -> Log:
        return super().reading(log).reads(*self.challenger)

    def comparison(self, model: Model, rows: Any, level: float, **groups: Any) -> Any:
        """The table of `eval.compare`."""
        schema = rows.collect_schema()
        given = self.of_any_task(model, schema)
        given["baseline"] = given.pop("y_pred")
        own = self.challenger if self.challenger[1:] else self.challenger[0]
        scored = self.spec.definition.arguments[-1] == "y_score"
        given["challengers"] = {"challenger": own if scored else _predicted(model, own, schema)}
        return Eval(rows).compare(**given, **groups, metrics=self.spec, ci=level, resamples=RESAMPLES, p_adjust=None)

    def test(self, blanks: Blanks, now: Side, then: Side | None) -> Iterator[Finding]:
        if set(self.challenger) <= {*self.model.outputs, now.model.options.get("y_pred")}:
            now.scope.notes.append("The challenger is the champion's own column, so it cannot be worse.")
        level = now.scope.level
        table = self.comparison(now.model, now.rows, level, by=now.keys)
        pairs, classes = by_segment(table, len(now.keys)), _classes(now.model, now.rows, now.keys, self.challenger)
        for key, blank in blanks:
            row = pairs.get(key, {})
            found = replace(blank, n=row.get("n", 0), value=row.get("value"), reference=row.get("baseline"))
            gain = _estimate(row, "delta", "low", "high")
            reason = self.lacks(found.n, classes.get(key), "labelled rows with both models' predictions")
            if reason or gain is None:
                yield found.unjudged(reason or _UNDEFINED)
            else:
                yield found.judged(gain.worse_upwards(self.direction), level)

    def status(self, bad: Estimate, limit: float) -> Status:
        return "fail" if bad.low > limit else "inconclusive" if bad.high > limit else "pass"

    def title(self) -> str:
        return f"{self.metric} of the challenger is no worse by over {self.limit:g}"

    def measured(self, column: str | None) -> str:
        return f"{self.metric} of the challenger"

    def sentence(self, found: Finding, value: str, tested: str) -> str:
        ends = {"fail": "is worse than", "pass": "is no worse than", "inconclusive": "is not shown to be as good as"}
        end = ends["inconclusive" if found.status == "warn" else found.status]
        return (
            f"the challenger {end} the champion: {self.metric} is {value} against "
            f"{number(found.reference or 0)}, a shortfall of {tested} with a margin of {self.limit:g}."
        )

    def limits(self, found: Finding) -> list[float]:
        """Of the challenger's value less the champion's."""
        return [0.0 - self.limit if self.direction == "higher" else self.limit]


class Side:
    """The rules' metrics on the slice or on the reference, per group."""

    def __init__(
        self,
        scope: Scope,
        rows: pl.DataFrame,
        by: Sequence[str],
        rules: Sequence[Performance],
        model: Model | None = None,
    ) -> None:
        self.scope, self.rows = scope, rows
        self.keys = [pl.col(AT)] * (AT in rows.schema) + private(by, rows.schema)
        self.model, self.table = model or scope.monitor.model.fitted(rows.schema), {}
        self.names: dict[Rule, str] = {rule: f"m{i}" for i, rule in enumerate(rules)}
        if rules:
            metrics = [replace(rule.spec, alias=self.names[rule]) for rule in rules]
            table = drawing.summary(self.model, rows.lazy(), metrics, scope.level, 0, by=self.keys)
            self.table = by_segment(table, len(self.keys))
        self.classes = _classes(self.model, rows, self.keys) if rules else {}

    def size(self, rule: Rule, key: Segment) -> int:
        """The observations behind a value: its units with `per`, and otherwise its rows."""
        row = self.table[key]
        return int(row["n_units"] - row[self.names[rule] + UNDEFINED] if "per" in self.model.options else row["n"])

    def filled(self, blank: Finding, key: Segment) -> tuple[Finding, Estimate | None]:
        """The finding with this side's rows and value, and that value."""
        name, row = self.names[blank.rule], self.table.get(key, {})
        value = _estimate(row, name, f"{name}_low", f"{name}_high")
        n = row.get(name + drawing.OWN_ROWS, row.get("n", 0))
        return replace(blank, n=n, value=row.get(name), interval=value[1:] if value else None), value


def _predicted(model: Model, output: Any, schema: pl.Schema) -> Any:
    """Scores for each class predict the likeliest, as in the summary."""
    if model.task == "multiclass" and (isinstance(output, list) or schema[output].is_nested()):
        return likeliest(model.options["y_true"], output, model.options.get("labels"), model.options.get("weight"))
    return output


def _estimate(row: Mapping[str, Any], *names: str) -> Estimate | None:
    value, low, high = map(row.get, names)
    if value is None:
        return None
    # An infinite loss is beyond any noise.
    unknown = value if math.isinf(value) else math.nan
    return Estimate(value, unknown if low is None else low, unknown if high is None else high)


def _classes(
    model: Model, rows: pl.DataFrame, keys: Sequence[pl.Expr], others: Sequence[str] = ()
) -> Mapping[Segment, Counter[str]]:
    """The number of usable rows of each class. With sampling weights it is Kish's effective number."""
    if model.task not in ("binary", "multiclass"):
        return {}
    given = model.options
    used = rows.filter(named(name).is_not_null() for name in (*model.request().inputs(), *others))
    used = used.filter(named(given["weight"]) != 0) if "weight" in given else used
    counts: dict[Segment, Counter[str]] = defaultdict(Counter)
    size, kind = pl.len(), ""
    if "weight" in given and given.get("weight_kind") != "frequency":
        weight = named(given["weight"]).cast(pl.Float64)
        weight = weight / weight.max()
        size, kind = (weight.sum() ** 2 / (weight**2).sum()).round().cast(pl.Int64), "effective "
    classes = used.group_by(*keys, named(given["y_true"]).alias("__label")).agg(__n=size)
    for *segment, label, n in classes.iter_rows():
        found = counts[tuple(segment)]
        if model.task == "binary":
            positive = label == given.get("pos_label", 1)
            found.update({f"{kind}positives": n * positive, f"{kind}negatives": n * (not positive)})
        else:
            found[f"{kind}rows of class {short(int(label) if isinstance(label, float) else label)}"] += n
    return counts


def _widened(value: Estimate, reference: Estimate, ratio: float) -> Estimate:
    """Where a few rows decide a metric, one more of them skews a slice's interval, and one fewer shrinks it.

    So it reaches at least as far as it would without skew, and as the reference's would with the slice's rows.
    """
    reach = max(value.reach, reference.reach * math.sqrt(ratio))
    return Estimate(value.value, min(value.low, value.value - reach), max(value.high, value.value + reach))
