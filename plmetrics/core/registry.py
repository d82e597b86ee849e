"""The one list of metrics, and the decorators that add to it."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher, get_close_matches
from functools import cache, cached_property, partial
from importlib import import_module
from typing import (
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    TypeAlias,
    TypedDict,
    TypeVar,
    get_type_hints,
    overload,
)

import polars as pl

from plmetrics.core.callback import Computed
from plmetrics.core.columns import Column, IntoColumn, as_expression, one_by_one, title
from plmetrics.core.errors import WrongType, WrongValue, naming, phrase
from plmetrics.core.ledger import Ledger
from plmetrics.core.options import nearest
from plmetrics.core.plan import bind, bound, with_dtypes
from plmetrics.core.reuse import key_of, reused
from plmetrics.core.sample import Sample

P = ParamSpec("P")
V = TypeVar("V", bound=Any)

Task: TypeAlias = Literal[
    "classification", "ranking", "probability", "regression", "clustering", "retrieval", "value", "curve", "drift"
]
Direction: TypeAlias = Literal["higher", "lower", "zero", "one"] | None
Interval: TypeAlias = Literal["delong", "influence", "mcnemar", "bootstrap"] | None
Growth: TypeAlias = Literal["a total", "an extreme", "evidence"] | None
Bounds: TypeAlias = tuple[float, float]
Check: TypeAlias = Callable[[str, Any], Any]

# What a family's docstring says of an option, unless it has words of its own.
_USUAL_OPTIONS = {
    "weight, where": "Each row's weight, and a condition that picks the rows.",
    "threshold": "A number or a per-row column. Positive means `score >= threshold`.",
    "pos_label": "The positive label. Needed unless labels are Boolean or 0 and 1.",
    "lower_is_positive": "Low scores mean the positive class, so positive means `score <= threshold`.",
}

IDEAL: Mapping[Direction, float] = {"zero": 0.0, "one": 1.0}
"""The best value, for the directions in which both more and less are worse."""


class IntervalOptions(TypedDict, total=False):
    """What every metric's function also takes. A builder names them for type checkers, and never gets them."""

    ci: float | None
    ci_method: Literal["auto", "bootstrap", "delong"]
    resamples: int
    seed: int
    weight_kind: Literal["sampling", "frequency"]
    cluster: IntoColumn | Sequence[IntoColumn] | None


_INTERVAL = IntervalOptions(ci=None, ci_method="auto", resamples=1000, seed=0, weight_kind="sampling", cluster=None)
_TYPES = get_type_hints(IntervalOptions)
BOUNDS = {"value": "", "low": "_low", "high": "_high"}
"""The fields of a metric with its interval, and how the names of their columns end."""
_INTERVAL_DOC = """ci
    A confidence level, such as 0.95. The result is then a struct of `value`, `low` and `high`.
ci_method, resamples, seed, weight_kind, cluster
    How the interval is computed, as for the tables of `pm.Eval`."""

UNIT: Bounds = (0.0, 1.0)
SIGNED_UNIT: Bounds = (-1.0, 1.0)
NON_NEGATIVE: Bounds = (0.0, math.inf)
ANY: Bounds = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Call:
    """A metric with its options checked: its inputs by role, and its formula over a sample of them."""

    inputs: Mapping[str, object]
    formula: Callable[[Sample], pl.Expr]
    keep_nulls: bool = False
    name: str = ""
    domain: Mapping[str, str] = field(default_factory=dict)
    nullable: tuple[str, ...] = ()
    """The inputs in which a null has a meaning, and does not leave the row out."""

    def given(self) -> dict[str, object]:
        optional = {"weight", "where", "threshold"}
        return one_by_one({role: c for role, c in self.inputs.items() if c is not None or role not in optional})

    def evaluate(self, columns: Mapping[str, Column], ledger: Ledger, *, trivial: bool = False) -> pl.Expr:
        """The formula, reading its terms from `ledger`. With `trivial`, a constant stands in for the model."""
        sample = Sample(self.name, columns, ledger, keep_nulls=self.keep_nulls, nullable=self.nullable, trivial=trivial)
        for role, span in self.domain.items():
            sample.confine(role, span)
        return self.formula(sample)

    def expression(self, *, pure: bool = False) -> pl.Expr:
        """The metric as an aggregate. It is `pure` if nothing that its formula reads can change."""

        def build(columns: Mapping[str, Column]) -> pl.Expr:
            ledger = Ledger(bound)
            if all(column.expr.meta.is_scalar() for column in columns.values()):
                # With no column to take their length from, constants would count as a single row.
                every_row = pl.int_range(pl.len()) >= 0
                columns = {role: replace(c, expr=pl.when(every_row).then(c.expr)) for role, c in columns.items()}
            value = self.evaluate(columns, ledger)
            # On a few thousand rows, Polars takes longer over a guard and a formula than a kernel does over the rows.
            match [term for term in ledger.terms.values() if term is not ledger.fault]:
                case [Computed() as term] if not ledger.doubts and (alone := term.alone(value, ledger)) is not None:
                    return alone
            return bind(
                {name: term.in_any_context() for name, term in ledger.terms.items()},
                pl.when(ledger.sound(), *ledger.doubts).then(value),
            )

        return self.typed(build, pure=pure)

    def per_row(self) -> pl.Expr:
        """A formula that reads no terms, as a row-wise expression with the same guards."""

        def build(columns: Mapping[str, Column]) -> pl.Expr:
            ledger: Ledger = Ledger(lambda _: ledger.fault.of_row())
            # An input may be a whole metric, as in roc_grade(roc_auc(...)), and must not run twice.
            if all(column.expr.meta.is_column() for column in columns.values()):
                value = self.evaluate(columns, ledger)
                return pl.when(ledger.sound()).then(value)
            value = self.evaluate({role: replace(c, expr=bound(role)) for role, c in columns.items()}, ledger)
            return bind({role: c.expr for role, c in columns.items()}, pl.when(ledger.sound()).then(value))

        return self.typed(build)

    def typed(self, build: Callable[[Mapping[str, Column]], pl.Expr], *, pure: bool = False) -> pl.Expr:
        """The expression that `build` makes of the inputs, once their dtypes are known."""
        given = self.given()
        with naming(self.name):
            inputs = [as_expression(role, column) for role, column in given.items()]

        def resolve(typed: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
            pairs = zip(given.items(), typed, strict=True)
            return build({role: Column(*pair, title(role, source)) for (role, source), pair in pairs})

        return with_dtypes(inputs, resolve, pure=pure).alias(self.name)


@dataclass(frozen=True, eq=False)
class Definition:
    """All that is known of a metric. `direction` says which way is better."""

    name: str
    task: Task
    direction: Direction
    bounds: Bounds
    build: Callable[..., Call] = field(repr=False)
    signature: inspect.Signature = field(repr=False)
    doc: str = field(repr=False)
    module: str = field(repr=False)
    version: int | None = None
    """None for a built-in metric."""
    interval: Interval = None
    """Its own method of inference, where its terms alone would suggest another. `"bootstrap"` is for a formula
    that is not smooth, `"delong"` for the AUC, stretched to the metric's range, and `"influence"` for average
    precision."""
    two_class_bounds: Bounds | None = None
    """A narrower range that holds for a single score, or for a Boolean value."""
    grows: Growth | Callable[[Mapping[str, Any]], Growth] = None
    """Whether it grows with the rows, so that groups of different sizes cannot be compared. It may hang on options."""
    domain: Mapping[str, str] | Callable[[Mapping[str, Any]], Mapping[str, str]] = field(default_factory=dict)
    """The interval that a numeric input must lie in, such as `"(0, inf)"`, where its family would take more. It may
    hang on options."""
    columns: tuple[str, ...] = ()
    """Its parameters that take further numeric columns. In a table, they are among the metric's own options."""
    family_domain: Mapping[str, str] = field(default_factory=dict)
    """The same for all its family, which checks that itself."""
    confused_with: tuple[str, ...] = ()
    """Names that are used for it, but also for something else. They are suggested, and never accepted."""
    known_as: tuple[str, ...] = ()
    """Its other names in scikit-learn and the field, without any `_score`. An error points from them to this one.
    A setting that makes it so follows a space."""
    also: tuple[Task, ...] = ()
    """Further tasks whose tables can hold it."""
    undefined: Callable[[Sample], pl.Expr] | None = field(default=None, repr=False)
    """A count of the rows that each make the metric null, which a summary shows beside it."""
    reads: tuple[str, ...] = ()
    """The parameters of a user's formula, in order."""

    @cached_property
    def options(self) -> list[str]:
        return [p.name for p in self.signature.parameters.values() if p.kind is p.KEYWORD_ONLY]

    @cached_property
    def arguments(self) -> list[str]:
        return [name for name in self.signature.parameters if name not in self.options]

    @cached_property
    def own_predictions(self) -> list[str]:
        """The further columns that stand in the place of one prediction, as an interval's bounds do."""
        return [name for name in self.arguments if name in self.columns]

    def spans(self, options: Mapping[str, Any]) -> Mapping[str, str]:
        """The `domain` under these options."""
        return self.domain(options) if callable(self.domain) else self.domain

    def check_options(self, names: Mapping[str, object]) -> None:
        for name in names:
            if name not in self.signature.parameters:
                raise WrongType(f"{self.name}: there is no option {name!r}.", nearest(name, self.options))

    def call(self, *arguments: object, **options: object) -> Call:
        self.check_options(options)
        with naming(self.name):
            for name in [*self.options, *(name for name in self.arguments[len(arguments) :] if name in self.columns)]:
                if name not in options and self.signature.parameters[name].default is inspect.Parameter.empty:
                    cure = phrase("metric_option", f"Pass {name}=.", metric=self.name, option=name)
                    raise WrongType(f"missing a required argument: {name!r}.", cure)
            self.signature.bind(*arguments, **options)
            return replace(self.build(*arguments, **options), name=self.name, domain=self.spans(options))

    @cached_property
    def full_signature(self) -> inspect.Signature:
        """With the options of an interval. A user's own option of such a name keeps its meaning."""
        more = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=_TYPES[name], default=default)
            for name, default in _INTERVAL.items()
            if name not in self.signature.parameters
        ]
        return inspect.Signature([*self.signature.parameters.values(), *more], return_annotation="pl.Expr")

    def expression(self, *arguments: object, **options: object) -> pl.Expr:
        """The metric as an aggregate, with its interval if the options ask for one."""
        asked = {name: options.pop(name) for name in _INTERVAL if name in options and name not in self.options}
        # A user's formula may read a variable that has changed since the last call.
        if not asked and self.version is None and (key := key_of((arguments, options))) is not None:
            return reused(
                (self, key), lambda: self.call(*deepcopy(arguments), **deepcopy(options)).expression(pure=True)
            )
        call = self.call(*arguments, **options)
        if not asked:
            return call.expression()
        # Intervals stand on this layer, and only a call that asks for one needs them.
        with_interval: Callable[..., pl.Expr] = import_module("plmetrics.inference.expression").with_interval
        return with_interval(self, call, {**_INTERVAL, **asked})

    def function(self) -> Callable[..., pl.Expr]:
        """The public function: the metric as a Polars expression."""

        def metric(*arguments: object, **options: object) -> pl.Expr:
            return self.expression(*arguments, **options)

        metric.__name__ = metric.__qualname__ = self.name
        metric.__doc__, metric.__module__ = _with_parameters(self.doc, _INTERVAL_DOC, "\n"), self.module
        metric.__dict__["__signature__"] = self.full_signature
        return metric


REGISTRY: dict[str, Definition] = {}
"""Every metric by name. A user's own takes the place of a built-in one, so a later release cannot displace it."""
BUILT_IN: dict[str, Definition] = {}
ROW_WISE: dict[str, Callable[..., pl.Expr]] = {}
STATISTICS: dict[str, Callable[..., pl.Expr]] = {}


def badness(value: V, direction: Direction) -> V:
    """A metric's values on a scale on which more is worse."""
    found: V = abs(value - IDEAL[direction]) if direction in IDEAL else value if direction == "lower" else -value
    return found


def rowwise(function: Callable[P, pl.Expr]) -> Callable[P, pl.Expr]:
    """Register a function that gives a value for each row, not for each group."""
    ROW_WISE[function.__name__] = function
    return function


def statistic(function: Callable[P, pl.Expr]) -> Callable[P, pl.Expr]:
    """Register an aggregate that judges no model, and so has no weights, interval or table. It takes `where`."""
    STATISTICS[function.__name__] = function
    return function


def lookup(name: str) -> Definition:
    if name not in REGISTRY:
        raise WrongValue(f"There is no metric {name!r}.", suggestion(name, REGISTRY))
    return REGISTRY[name]


@cache
def other_names() -> dict[str, tuple[str, dict[str, float]]]:
    """scikit-learn's names and the usual short forms, each with its metric and the options that the name fixes."""
    found: dict[str, tuple[str, dict[str, float]]] = {}
    for one in BUILT_IN.values():
        # Without this test, `auc_score(y, s)` would be the area under any curve.
        if {"y_true", "relevance"} & one.signature.parameters.keys():
            found[f"{one.name}_score"] = one.name, {}
        for name, *fixed in map(str.split, one.known_as):
            found[name] = one.name, {option: float(value) for option, value in (pair.split("=") for pair in fixed)}
    return found


def suggestion(name: str, known: Iterable[str]) -> str:
    """The metric that goes by this name elsewhere, or that it misspells. One that merely sounds alike would mislead."""
    names = list(known)
    found = re.fullmatch(r"(?:neg_)?(.*?)(?:_score)?(?:_(ovr|ovo))?(?:_(macro|micro|weighted))?", name.casefold(), re.S)
    assert found
    offered = [one for one in BUILT_IN.values() if one.name in names]
    others = [(one.name, *other.split()) for one in offered for other in (*one.known_as, *one.confused_with)]
    ours = {other: [own, *given] for own, other, *given in others} | {one.casefold(): [one] for one in names}
    if close := [one for one in get_close_matches(found[1], ours, cutoff=0.6) if _misspells(found[1], one)]:
        pairs = ("multi_class", found[2]), ("average", found[3])
        own, *given = ours[close[0]]
        settings = " and ".join([*given, *(f"{option}={value!r}" for option, value in pairs if value)])
        return f"Did you mean {own!r}{settings and ', with '}{settings}?"
    return nearest("", names)


def _misspells(name: str, other: str) -> bool:
    def alike(a: str, b: str) -> float:
        return SequenceMatcher(None, a, b).ratio() * (abs(len(a) - len(b)) < 2)

    if len(name) < 4 and other[1:] == name:
        return False  # A letter before an abbreviation makes another metric, as with DCG and NDCG.
    words = name.split("_"), other.split("_")
    return alike(*map("".join, words)) > 0.94 or (len(words[0]) == len(words[1]) and min(map(alike, *words)) > 0.65)


def register(definition: Definition) -> Callable[..., pl.Expr]:
    REGISTRY[definition.name] = definition
    if definition.version is None:
        BUILT_IN[definition.name] = definition
    return definition.function()


def _own(build: Callable[..., Call]) -> inspect.Signature:
    """A builder's signature without the `IntervalOptions`."""
    signature = inspect.signature(build)
    return signature.replace(parameters=[p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD])


def define(task: Task, direction: Direction, bounds: Bounds) -> Callable[[Callable[P, Call]], Callable[P, pl.Expr]]:
    """Register a metric whose signature is its own."""

    def decorate(build: Callable[P, Call]) -> Callable[P, pl.Expr]:
        described = _own(build), inspect.getdoc(build) or "", build.__module__
        return register(Definition(build.__name__, task, direction, bounds, build, *described))

    return decorate


def declared(**facts: Any) -> Callable[[Callable[P, pl.Expr]], Callable[P, pl.Expr]]:
    """Set further fields of a metric's `Definition`, such as `interval`, `grows`, `domain` or `known_as`."""
    return lambda metric: register(replace(REGISTRY[metric.__name__], **facts))


def alias(metric: Callable[P, pl.Expr], name: str) -> Callable[P, pl.Expr]:
    """Register a second name, which is also the name of its output."""
    original = REGISTRY[metric.__name__]
    return register(
        replace(original, name=name, known_as=(), confused_with=(), doc=f"Another name for `{original.name}`.")
    )


class Family(Generic[P]):
    """Metrics that share a signature and differ in a formula.

    `build(formula, *inputs, **options)` checks the shared options. A formula's keyword-only parameters
    are the metric's own further options, each with a check, and its `columns` are options that name further inputs,
    which it reads from the sample by role. `domain` is the interval of each numeric input.
    """

    def __init__(self, task: Task, build: Callable[Concatenate[Callable[[Any], Any], P], Call], **domain: str) -> None:
        self.task: Task = task
        self.domain = domain
        self.build: Callable[..., Call] = build
        self.shared = list(_own(build).parameters.values())[1:]
        self.doc = inspect.getdoc(build) or ""
        for names, text in _USUAL_OPTIONS.items():
            if names.partition(",")[0] in (p.name for p in self.shared) and f"\n{names}\n" not in self.doc:
                self.doc += f"\n{names}\n    {text}"

    @overload
    def __call__(
        self, direction: Direction, bounds: Bounds
    ) -> Callable[[Callable[..., Any]], Callable[P, pl.Expr]]: ...

    @overload
    def __call__(
        self, direction: Direction, bounds: Bounds, *, checks: Mapping[str, Check] = ..., columns: Sequence[str] = ...
    ) -> Callable[[Callable[..., Any]], Callable[..., pl.Expr]]: ...

    def __call__(
        self,
        direction: Direction,
        bounds: Bounds,
        *,
        checks: Mapping[str, Check] | None = None,
        columns: Sequence[str] = (),
    ) -> Callable[[Callable[..., Any]], Callable[..., pl.Expr]]:
        return lambda formula: register(self.define(formula, direction, bounds, checks or {}, columns))

    def define(
        self,
        formula: Callable[..., Any],
        direction: Direction,
        bounds: Bounds,
        checks: Mapping[str, Check],
        columns: Sequence[str] = (),
    ) -> Definition:
        own = [inspect.signature(formula).parameters[name] for name in checks]

        def build(*arguments: object, **options: object) -> Call:
            chosen = {p.name: checks[p.name](p.name, options.pop(p.name, p.default)) for p in own}
            further = {name: options.pop(name) for name in columns}
            call = self.build(partial(formula, **chosen), *arguments, **options)
            return replace(call, inputs={**call.inputs, **further})

        more = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation="IntoColumn") for name in columns]
        signature = inspect.Signature(sorted(more + own + self.shared, key=lambda p: p.kind))
        doc = _with_parameters(inspect.getdoc(formula) or "", self.doc)
        described = signature, doc, formula.__module__
        facts: dict[str, Any] = {"family_domain": self.domain, "columns": (*columns,)}
        return Definition(formula.__name__, self.task, direction, bounds, build, *described, **facts)


def _with_parameters(doc: str, shared: str, gap: str = "\n\n") -> str:
    heading = "Examples\n--------"
    text, found, examples = doc.partition(heading)
    return f"{text.rstrip()}{gap}{shared}\n\n{found}{examples}".rstrip()
