"""A metric and its options as plain data, for `metrics=`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

from plmetrics.core.errors import WrongType, WrongValue, naming, opt
from plmetrics.core.options import listed
from plmetrics.core.registry import BUILT_IN, REGISTRY, Call, Definition, Growth, Task, lookup


@dataclass(frozen=True)
class Metric:
    """What `pm.metric` returns."""

    name: str
    options: Mapping[str, Any]
    alias: str | None = None
    built_in: bool = field(default=False, repr=False)

    plain: ClassVar[bool] = True
    """Its fields say all there is to it, so they can be the key of a cache."""

    @property
    def definition(self) -> Definition:
        return BUILT_IN[self.name] if self.built_in else lookup(self.name)

    @property
    def grows(self) -> Growth:
        grows = self.definition.grows
        return grows(self.options) if callable(grows) else grows

    @property
    def further(self) -> dict[str, Any]:
        """What its options give for the metric's further columns."""
        return {name: self.options[name] for name in self.definition.columns if name in self.options}

    @property
    def column(self) -> str:
        """The name of its column in a table."""
        return self.alias or self.name


Metrics: TypeAlias = str | Metric | Iterable[str | Metric]


def metric(name: str, *, alias: str | None = None, **options: Any) -> Metric:
    """A metric with options, for the `metrics=` of a table.

    Parameters
    ----------
    name
        The metric's name.
    alias
        The name of its column, if not the metric's own.
    **options
        The metric's keywords. They override the table's, such as `weight` or `threshold`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0], "s": [0.9, 0.2, 0.1], "amount": [90, 10, 5]})
    >>> by_value = pm.metric("recall", weight="amount", alias="value_recall")
    >>> df.eval.binary("y", "s", metrics=["recall", by_value]).select("recall", "value_recall").row(0)
    (0.5, 0.9)
    """
    if not isinstance(name, str):
        raise WrongType(
            f"A metric is given by its name, such as 'roc_auc', not as {type(name).__name__}.",
            "Use pm.metric(name, ...) for options, or eval.metrics(...) for expressions.",
        )
    if not isinstance(alias, str | None):
        raise WrongType(f"{name}: alias must be text, not {alias!r}.")
    definition = lookup(name)
    definition.check_options(options)
    if inputs := [option for option in options if option in definition.arguments and option not in definition.columns]:
        raise WrongType(f"{name}: {inputs[0]} is given to the table, not to one of its metrics.")
    return Metric(name, options, alias)


def built_in(name: str, *, alias: str | None = None) -> Metric:
    """A table's own column, which a user's metric of the same name leaves alone."""
    return Metric(name, {}, alias, built_in=True)


def chosen(metrics: Metrics, tasks: Sequence[Task], table: str) -> list[Metric]:
    """The user's `metrics=`, each checked to belong in this table."""
    with naming(table):
        if isinstance(metrics, Mapping):
            raise WrongType(
                "metrics must be a list.", f"To name a metric's column, use pm.metric(name, {opt('alias')}...)."
            )
        several = isinstance(metrics, Iterable) and not isinstance(metrics, str)
        given: list[Any] = listed("metrics", metrics) if several else [metrics]  # type: ignore[arg-type]
        specs = [item if isinstance(item, Metric) else metric(item) for item in given]
    for spec in specs:
        if (task := spec.definition.task) not in tasks and set(tasks).isdisjoint(spec.definition.also):
            fitting = ", ".join(name for name, other in REGISTRY.items() if other.task in tasks)
            cure = "Did you mean 'roc_auc'?" if spec.name == "auc" and "ranking" in tasks else f"Choose from {fitting}."
            raise WrongValue(f"{table} cannot hold {spec.name}, a {task} metric.", cure)
    return specs


def require_model(specs: Iterable[Metric], table: str) -> None:
    """Among several models, refuse a metric whose options name its predictions: each would get the same value."""
    for one in specs:
        if own := [name for name in one.definition.own_predictions if name in one.options]:
            raise WrongValue(
                f"{table}: {one.name} has the same {' and '.join(own)} for every model.",
                "Evaluate one at a time, or give df.eval.compare each model as [lower, upper] or {level: column}.",
            )


def call(spec: Metric, *inputs: object, **shared: object) -> Call:
    """The metric on a table's inputs, with those of the table's options that it takes."""
    definition = spec.definition
    taken = {name: value for name, value in shared.items() if name in definition.options and value is not None}
    if own := definition.own_predictions:
        # Unless the options name them, they are the model: a list of its bounds, or a mapping of its quantiles.
        truth, model = inputs
        parts = list(model) if isinstance(model, list | tuple) else [model] * isinstance(model, Mapping)
        if parts and (len(parts) != len(own) or not spec.further.keys().isdisjoint(own)):
            raise WrongValue(f"{spec.name}: a model is its {' and '.join(own)}.", "Give just that, in one place.")
        inputs = truth, *parts
    return definition.call(*inputs, **{**taken, **spec.options})
