"""Users' own metrics. They join the same families as the built-in ones, and so follow the same rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import polars as pl

from plmetrics.core import options
from plmetrics.core.errors import WrongType, WrongValue, arg, col, naming, opt
from plmetrics.core.plan import undefined_as_null
from plmetrics.core.registry import ANY, Bounds, Direction, Family, Growth, IntervalOptions, register
from plmetrics.core.sample import Sample
from plmetrics.metrics.base.class_counts import CELLS, Counts
from plmetrics.metrics.base.residuals import Errors
from plmetrics.metrics.probability import Forecast, probability
from plmetrics.metrics.rates import rate
from plmetrics.metrics.regression import regression

Formula = Callable[..., pl.Expr]


def define_metric(
    name: str | None = None,
    *,
    direction: Direction,
    bounds: Bounds = ANY,
    terms: Mapping[str, Formula] | None = None,
    task: Literal["regression", "probability"] | None = None,
    version: int = 1,
    total: bool | None = None,
    domain: Mapping[str, str] | None = None,
    columns: Sequence[str] | None = None,
) -> Callable[[Formula], Callable[..., pl.Expr]]:
    """A decorator that registers a formula as a metric, and returns its expression function.

    The formula's parameters are named after what it reads: any of `tp`, `fp`, `fn` and `tn`, or else of
    its `terms` and `n`. It receives them as Float64 expressions, already weighted and summed. Its
    keyword-only parameters become the metric's options. 0/0 gives null.

    Parameters
    ----------
    name
        The name for `metrics=` and for the output. By default, the formula's. It takes precedence over
        a built-in metric of the same name.
    direction
        Which is better: `"higher"`, `"lower"`, nearer `"zero"` or `"one"`, or None.
    bounds
        The least and the greatest value that it can have. They describe the metric, and are not checked.
    terms
        Functions of `(y_true, y_pred)` that give each row's term as an expression. `n` is the sum of the
        weights. A term may take the formula's options, as keyword-only parameters.
    task
        With `terms`: `"regression"` (the default) for any finite numbers, or `"probability"` for an outcome
        of 0 or 1 and its predicted probability.
    version
        Raise it whenever the formula or a term changes its meaning.
    total
        Whether it grows with the rows, as a count does, so that groups of different sizes cannot be compared.
        By default, whether the formula changes when all its sums double.
    domain
        With `terms`: the interval that an input must lie in, as in `{"y_pred": "(0, inf)"}`. Other values raise.
    columns
        With `terms`: the names of further numeric inputs, as in `["price"]`. Each becomes a required option that
        takes a column or a number, and a term receives it in a parameter of that name, after the first two.

    Examples
    --------
    >>> @pm.define_metric(direction="higher", bounds=(0, 1))
    ... def threat_score(tp, fp, fn):
    ...     return tp / (tp + fp + fn)
    >>> pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0]}).select(threat_score("y", "p")).item()
    0.5
    """
    with naming("define_metric"):
        if not isinstance(name, str | None):
            raise WrongType("call it first, as in @pm.define_metric(direction='higher').")
        options.one_of("direction", direction, ("higher", "lower", "zero", "one", None))
        options.one_of("task", task, (None, "regression", "probability"))
        options.whole("version", version, low=1)
        limits = [float(options.number("bounds", value)) for value in options.listed("bounds", bounds)]
        if len(limits) != 2 or limits[0] >= limits[1]:
            raise WrongValue(f"bounds must be (least, greatest), not {bounds!r}.")
        if terms is None and task is not None:
            raise WrongValue(f"{opt('task')} goes with {opt('terms')}. A formula over tp, fp, fn and tn needs neither.")
        if terms is not None and not (isinstance(terms, Mapping) and all(map(callable, terms.values()))):
            raise WrongType(f"terms must map each name to a function of (y_true, {arg('y_pred')}).")
        if terms is not None and "n" in terms:
            raise WrongValue("no term can be called 'n', which is the sum of the weights.", "Rename it.")

        options.one_of("total", total, (None, True, False))
        if domain is not None and (terms is None or not isinstance(domain, Mapping)):
            raise WrongType(f"{opt('domain')} maps inputs to intervals, and goes with {opt('terms')}.")
        further = [] if columns is None else _further(columns, terms)
        for role, span in (domain or {}).items():
            options.one_of("domain", role, ("y_true", "y_score" if task == "probability" else "y_pred", *further))
            options.interval("domain", span)

    def decorate(formula: Formula) -> Callable[..., pl.Expr]:
        title = getattr(formula, "__name__", "") if name is None else name
        family: Family[Any] = rate if terms is None else probability if task == "probability" else regression
        with naming("define_metric"):
            if not (title.isidentifier() and title.isascii()):
                raise WrongValue(
                    f"{title!r} cannot be a metric's name.", "Pass one of letters, digits and underscores."
                )
            reads, own = _parameters(formula, CELLS if terms is None else [*terms, "n"], family)
            if both := [parameter.name for parameter in own if parameter.name in further]:
                raise WrongType(f"the formula takes the column {both[0]!r}, but reads only sums.", "Use it in a term.")
        adapter = _over_counts(formula, reads) if terms is None else _over_terms(formula, reads, dict(terms), further)
        adapter.__dict__["__signature__"] = inspect.Signature(own)
        adapter.__name__, adapter.__module__ = title, formula.__module__
        adapter.__doc__ = formula.__doc__ or "A user's own metric."
        checks = {parameter.name: _plain for parameter in own}
        definition = family.define(adapter, direction, (limits[0], limits[1]), checks, further)
        grows: Any = partial(_growth, formula, reads, checks) if total is None else "a total" if total else None
        return register(replace(definition, version=version, grows=grows, domain={**(domain or {})}, reads=(*reads,)))

    return decorate


def _further(columns: Sequence[str], terms: Mapping[str, Formula] | None) -> list[str]:
    """The names of further columns, which tables must not take for their own options."""
    names = options.listed("columns", columns)
    shared = (p.name for family in (rate, probability) for p in family.shared)
    taken = {"alias", "name", *shared, *IntervalOptions.__annotations__}
    read = {name for term in (terms or {}).values() for name in _named_parameters(term)}
    for name in names:
        if not isinstance(name, str) or name not in read:
            cure = f"Add a parameter of that name to one of the {opt('terms')}, after its first two."
            raise WrongValue(f"{opt('columns')} has {name!r}, which no term takes.", cure)
        if name in taken:
            raise WrongValue(f"{name!r} is an option of other metrics.", "Give your column another name.")
    return list(dict.fromkeys(names))


def _named_parameters(term: Formula) -> list[str]:
    """Those after the actual and the predicted value."""
    parameters = inspect.signature(term).parameters.values()
    return [p.name for i, p in enumerate(parameters) if i > 1 or p.kind is p.KEYWORD_ONLY]


def _growth(formula: Formula, reads: list[str], own: Collection[str], chosen: Mapping[str, Any]) -> Growth:
    """For a metric that does not say whether it is a total."""
    sums = pl.DataFrame({name: [1e6 * (i + 2) ** 0.5, 2e6 * (i + 2) ** 0.5] for i, name in enumerate(reads)})
    given = {name: pl.col(name) for name in reads} | {name: chosen[name] for name in own if name in chosen}
    once, twice = sums.with_columns(formula(**given).alias("#"))["#"].fill_null(0)
    return "a total" if abs(twice - once) > 1e-3 * abs(once) else None


def _plain(option: str, value: object) -> object:
    if isinstance(value, pl.Expr | pl.Series):
        raise WrongType(f"{arg(option)} must be a plain value.", f"To count each row by a column, use {opt('weight')}.")
    return value


def _parameters(
    formula: Formula, known: Collection[str], family: Family[Any]
) -> tuple[list[str], list[inspect.Parameter]]:
    """The names that a formula reads, and its options."""
    parameters = inspect.signature(formula).parameters.values()
    own = [p for p in parameters if p.kind is p.KEYWORD_ONLY and p.name not in known]
    reads = [p.name for p in parameters if p not in own]
    for read in reads or ["nothing"]:
        if read not in known:
            raise WrongType(
                f"the formula reads {read!r}, but can read only {', '.join(known)}.",
                f"Rename the parameter, define it in {opt('terms')}, or put it after a * to make it an option.",
            )
    if taken := {p.name for p in own} & {"alias", "name", *(p.name for p in family.shared)}:
        raise WrongType(f"{taken.pop()!r} is an option of every such metric.", "Give yours another name.")
    return reads, own


def _apply(what: str, function: Formula, values: Mapping[str, pl.Expr], **chosen: object) -> pl.Expr:
    """`function` of the values, once it is seen to be arithmetic on them alone, element by element."""
    trial = function(**{name: pl.col(f"<{name}>") for name in values}, **chosen)
    if not isinstance(trial, pl.Expr):
        raise WrongType(f"{what} must return a Polars expression, not {type(trial).__name__}.")
    if "python_udf" in str(trial):
        raise WrongType(f"{what} calls Python or NumPy.", "Use Polars' own methods, such as x.sqrt() for np.sqrt(x).")
    # Anything else, such as `y - y.mean()`, would change with how the rows are batched.
    if not trial.meta.is_row_separable():
        raise WrongType(f"{what} must work element by element. It cannot aggregate, sort or shift.")
    if others := set(trial.meta.root_names()) - {f"<{name}>" for name in values}:
        raise WrongType(
            f"{what} reads the column {col(others.pop())}, but can use only its arguments.",
            f"To count each row by a column, use {opt('weight')}. To read one in a term, list it in {opt('columns')}.",
        )
    return function(**values, **chosen).cast(pl.Float64)


def _over_counts(formula: Formula, reads: list[str]) -> Formula:
    def adapter(c: Counts, **chosen: object) -> pl.Expr:
        value = _apply(
            f"{adapter.__name__}: the formula", formula, {cell: getattr(c, cell) for cell in reads}, **chosen
        )
        return pl.when(c.tp + c.fp + c.fn + c.tn > 0).then(value)

    return adapter


def _over_terms(formula: Formula, reads: list[str], terms: Mapping[str, Formula], further: list[str]) -> Formula:
    def adapter(given: Errors | Forecast, **chosen: object) -> pl.Expr:
        sample: Sample
        if isinstance(given, Errors):
            sample, role, inputs = given, "y_pred", (given.observed, given.predicted)
        elif given.classes:
            raise WrongType(f"{given.sample.metric}: its terms take one probability, not one for each class.")
        else:
            sample, role, inputs = given.sample, "y_score", (given.came_true.cast(pl.Float64), given.confidence)

        columns = {column: sample.finite(column) for column in further}

        def total(name: str) -> pl.Expr:
            wanted = {key: value for key, value in chosen.items() if key in inspect.signature(terms[name]).parameters}
            own = {column: value for column, value in columns.items() if column in _named_parameters(terms[name])}
            term = _apply(
                f"{sample.metric}: the term {name!r}",
                lambda y_true, y_pred, **more: terms[name](y_true, y_pred, **more, **wanted),
                {"y_true": inputs[0], "y_pred": inputs[1], **own},
            )
            valid = inputs[0].is_finite() & inputs[1].is_finite()
            cause = f"has a row for which the term {name!r} is NaN or null"
            sample.refuse(role, valid & term.is_nan().fill_null(True), cause, "Filter such rows out, or mend the term.")
            return sample.sum(f"{name}_sum", term)

        sums = {name: sample.total if name == "n" else total(name) for name in reads}
        value = _apply(f"{sample.metric}: the formula", formula, sums, **chosen)
        return sample.unless_empty(undefined_as_null(value))

    return adapter
