"""Rules on a metric's estimate, which judge the latest slice before its labels arrive."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from plmetrics.core.errors import WrongValue
from plmetrics.core.spec import Metric
from plmetrics.files.log import Log
from plmetrics.files.model import Model
from plmetrics.inference.outcomes import Noise
from plmetrics.monitor.monitor import Monitor
from plmetrics.monitor.performance import Ceiling, Change, Drop, Floor, Performance, Side
from plmetrics.monitor.rule import Finding, Rule, groupings
from plmetrics.monitor.scope import Scope, by_segment
from plmetrics.monitor.sections import Section
from plmetrics.monitor.timeline import AT, Window, private
from plmetrics.tables.estimate import Estimator
from plmetrics.tables.estimate_reference import Calibration, TooFewLabels
from plmetrics.tables.evaluation import Evaluation

BLIND = "An estimate reads only the scores, so it is blind to a change in how outcomes follow from the inputs."


def options_of(model: Model) -> dict[str, Any]:
    """The model's arguments to `eval.estimate`. One column of class scores stands as a model's prediction."""
    given = dict(model.options)
    if model.task == "multiclass" and "y_score" not in given:
        given["y_score"] = given.pop("y_pred")
    return given


def as_in_reference(scope: Scope) -> Model:
    """The model with its labels typed as the reference has them, since the log need have none."""
    assert scope.reference is not None
    return scope.monitor.model.fitted(scope.reference.collect_schema())


def obstacle(model: Model, schema: pl.Schema | None = None) -> str | None:
    """What a model lacks for an estimate, if anything. Only a `schema` tells class scores from a predicted class."""
    if model.task == "regression":
        return "a binary or multiclass task"
    for key in model.only("cluster", "per"):
        return f"independent rows, so no {key}"
    score = options_of(model).get("y_score")
    plain = model.task == "multiclass" and schema and isinstance(score, str) and not schema[score].is_nested()
    return "the model's scores" if score is None or plain else None


def estimator(model: Model, rows: pl.DataFrame, reference: Any, metrics: Sequence[Metric], by: Any) -> Estimator:
    given: dict[str, Any] = options_of(model) | {"metrics": metrics, "by": by, "time": None, "every": None}
    return Estimator(Evaluation("estimate", rows.lazy(), given, eager=True), reference, **given)


class Estimated(Performance):
    """It comes before a kind of performance rule among the bases, and gives it estimates in place of measurements."""

    estimated, needs_labels, needs_reference = True, False, True

    def read(self, section: Section) -> None:
        super().read(section)
        if lacking := obstacle(self.model):
            raise WrongValue(f"{section.title}: an estimate needs {lacking}.", "Remove estimated.")

    def check(self, monitor: Monitor) -> None:
        super().check(monitor)
        if monitor.reference and monitor.reference.saved and monitor.reference.until is None:
            cause = f"the rule {self.name!r} learns from the reference's labels, and a saved reference has only bins."
            raise WrongValue(cause, "Add until.")

    def reading(self, log: Log) -> Log:
        return self.model.request(metrics=[self.spec]).unlabelled().reading(log)

    def reading_reference(self, log: Log) -> Log:
        return super().reading(log)

    @staticmethod
    def findings(scope: Scope, rules: Sequence[Performance], judged: Sequence[Window]) -> Iterator[Finding]:
        model = as_in_reference(scope)
        if lacking := obstacle(model, scope.schema):
            raise WrongValue(f"The rule {rules[0].name!r} needs {lacking}.", "Name them with score in [data].")
        columns = tuple(name for rule in rules for name in rule.reading_reference(Log(())).columns)
        rows = scope.held(scope.timeline.rows_in(judged), columns)
        earlier = scope.once(("labelled", columns), partial(scope.held_reference, columns))
        fitted = scope.once("calibration", partial(_calibration, model, earlier, rules))
        for by in groupings(scope, rules, judged):
            blanks = {rule: rule.blanks(scope, by, judged, None) for rule in rules}
            if isinstance(fitted, str):
                yield from (blank.unjudged(fitted) for own in blanks.values() for _, blank in own)
                continue
            side = partial(Estimates, scope, by, earlier, fitted)
            now = side(rows, rules, Noise.LABELS | Noise.ROWS)
            for rule in rules:
                # Against the reference's own estimate, in which a segment's standing miscalibration cancels.
                before = partial(side, earlier, [rule], Noise.ROWS)
                then = scope.once((rule, by, scope.level), before) if rule.tests_gap else None
                yield from rule.test(blanks[rule], now, then)

    @staticmethod
    def remarks(scope: Scope, found: Sequence[Finding]) -> Iterator[str]:
        yield BLIND

    def lacks(self, n: int, classes: Counter[str] | None, what: str = "", where: str = "the slice") -> str | None:
        return self.too_few(n, "rows with a score", where)

    def title(self) -> str:
        return f"estimated {super().title()}"

    def measured(self, column: str | None) -> str:
        return f"estimated {self.metric}"

    def subject(self, column: str | None) -> str:
        return f"the estimated {self.metric}"


def _calibration(model: Model, reference: pl.DataFrame, rules: Sequence[Performance]) -> Calibration | str:
    """Or why there is none."""
    try:
        return estimator(model, reference, reference, [rules[0].spec], None).calibrate()
    except TooFewLabels as error:
        return str(error.cause).partition(": ")[2].rstrip(".")


class Estimates(Side):
    """The rules' estimates on the slice or on the reference, per group."""

    def __init__(
        self,
        scope: Scope,
        by: Sequence[str],
        reference: pl.DataFrame,
        fitted: Calibration,
        rows: pl.DataFrame,
        rules: Sequence[Performance],
        noise: Noise,
    ) -> None:
        self.scope, self.rows, self.model, self.classes = scope, rows, as_in_reference(scope), {}
        self.keys = [pl.col(AT)] * (AT in rows.schema) + private(by, rows.schema)
        self.names = {rule: f"m{i}" for i, rule in enumerate(rules)}
        metrics = [replace(rule.spec, alias=self.names[rule]) for rule in rules]
        table = estimator(self.model, rows, reference, metrics, self.keys).table(fitted, scope.level, noise)
        self.table = by_segment(table, len(self.keys))


_KINDS: dict[type[Rule], type[Rule]] = {
    kind: type(f"Estimated{kind.__name__}", (Estimated, kind), {}) for kind in (Drop, Change, Floor, Ceiling)
}


def as_asked(kind: type[Rule], section: Section) -> type[Rule]:
    """The kind of rule or, with `estimated = true`, its form that needs no labels."""
    if not section.get("estimated", bool, default=False):
        return kind
    if kind not in _KINDS:
        raise WrongValue(f"{section.title}: a rule with {kind.key} needs labels.", "Remove estimated.")
    return _KINDS[kind]
