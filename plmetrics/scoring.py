"""`pm.scorer`: a metric in the form that scikit-learn's searches call."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import polars as pl

from plmetrics.core import spec
from plmetrics.core.errors import WrongType, WrongValue, naming, opt
from plmetrics.core.options import one_of
from plmetrics.core.plan import collect
from plmetrics.core.registry import BUILT_IN, Definition, badness

Response: TypeAlias = Literal["predict", "predict_proba", "decision_function"]


def scorer(metric: str | spec.Metric, /, *, response_method: Response | None = None, **options: Any) -> Scorer:
    """A metric for the `scoring=` of scikit-learn, in which higher is always better.

    A metric for which lower is better is negated. One that is best at zero or one gives minus its distance from
    that. An undefined value is NaN.

    Parameters
    ----------
    metric
        A name, or `pm.metric(...)`.
    response_method
        The estimator's method to call. By default `predict`, but `predict_proba` for a probability metric or a
        `threshold`. A rank metric prefers `decision_function` for two classes, and `predict_proba` for more.
    **options
        The metric's keywords, such as `pos_label`, `average` or `threshold`.

    Examples
    --------
    >>> pm.scorer("fbeta", beta=2)
    scorer('fbeta', beta=2)
    """
    given = metric if isinstance(metric, spec.Metric) else spec.metric(metric)
    definition, options = given.definition, {**given.options, **spec.metric(given.name, **options).options}
    with naming("scorer"):
        one_of("response_method", response_method, (None, *get_args(Response)))
        if definition.direction is None:
            raise WrongValue(f"no value of {given.name} is better than another.", "Choose a metric with a direction.")
        if definition.arguments not in (["y_true", "y_pred"], ["y_true", "y_score"]):
            cause = f"{given.name} reads {' and '.join(definition.arguments)}, not a truth and one model's output."
            raise WrongValue(cause, "Predict first, and then use a table.")
    for role in definition.call("y_true", "output", **options).given().keys() - definition.arguments:
        if isinstance(options.get(role), str | pl.Expr):
            cure = "Pass a number, and give weights to scikit-learn as sample_weight."
            raise WrongType(f"scorer: {opt(role)} names a column, and a scorer sees none.", cure)
    return Scorer(definition, options, response_method)


@dataclass(repr=False, eq=False)
class Scorer:
    """`make_scorer` would hide the estimator's classes, which a fold that lacks one of them cannot tell."""

    definition: Definition
    options: dict[str, Any]
    response_method: Response | None
    _request: dict[str, bool | str | None] = field(default_factory=lambda: {"sample_weight": None})

    def __call__(self, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None) -> float:
        with naming("scorer"):
            output, options = self._response(estimator, X)
            columns = {"y_true": _column("y_true", y_true), "output": output}
            if sample_weight is not None:
                columns["sample_weight"], options["weight"] = _column("sample_weight", sample_weight), "sample_weight"
        return -badness(self._value(columns, options), self.definition.direction)

    def _value(self, columns: dict[str, pl.Series], options: dict[str, Any]) -> float:
        value = self.definition.expression("y_true", "output", **options)
        found = collect(pl.LazyFrame(columns).select(value)).item()
        return math.nan if found is None else float(found)

    def _method(self, estimator: Any, classes: list[Any]) -> Response:
        task, cut = self.definition.task, self.options.get("threshold") is not None
        methods: list[Response] = ["predict"]
        if self.response_method:
            methods = [self.response_method]
        elif task == "ranking":
            methods = ["decision_function", "predict_proba"]
            methods = methods[::-1] if len(classes) > 2 else methods if classes else [*methods, "predict"]
        elif classes and (cut or (task != "classification" and "pos_label" in self.definition.options)):
            methods = ["predict_proba"]
        for method in methods:
            if hasattr(estimator, method):
                return method
        raise WrongType(
            f"{self.definition.name} needs {' or '.join(methods)}, which {type(estimator).__name__} lacks.",
            f"Use an estimator that has it, or name another method in {opt('response_method')}.",
        )

    def _response(self, estimator: Any, X: Any) -> tuple[pl.Series, dict[str, Any]]:
        """The estimator's output, and the options that say what it is."""
        classes, options = np.asarray(getattr(estimator, "classes_", [])).tolist(), dict(self.options)
        if classes and options.get("lower_is_positive"):
            cause = f"a classifier's scores rise with their class, so {opt('lower_is_positive')} does not apply."
            raise WrongValue(cause, f"Name the class in {opt('pos_label')}.")
        positive = options.get("pos_label")
        if classes and positive is not None and positive not in classes:
            raise WrongValue(f"{opt('pos_label', positive)} is not one of the estimator's classes, {classes}.")
        method = self._method(estimator, classes)
        output = np.asarray(getattr(estimator, method)(X))
        if method == "predict" or not classes:
            return _column(method, output), options
        if output.ndim == 1:
            output = np.column_stack([-output, output])
        if output.shape[1:] != (len(classes),):
            raise WrongValue(f"{method} does not give one score for each class.", "Use a method that does.")
        if positive is None and len(classes) > 2:
            if "labels" not in self.definition.options or self.definition.arguments[1] != "y_score":
                raise self._no_positive(classes)
            labels = list(options.get("labels") or classes)
            if set(labels) != set(classes):
                raise WrongValue(f"{opt('labels')} are not the estimator's classes, {classes}.", "Leave them out.")
            return pl.Series(output[:, [classes.index(label) for label in labels]]), options | {"labels": labels}
        if positive is None:
            if not set(classes) <= {0, 1} and not self._symmetric():
                raise self._no_positive(classes)
            positive = classes[-1]
        if "pos_label" in self.definition.options:
            options["pos_label"] = positive
        return pl.Series(output[:, classes.index(positive)]), options

    def _no_positive(self, classes: list[Any]) -> WrongValue:
        cause = f"{self.definition.name} needs to know which of {classes} is positive."
        return WrongValue(cause, f"Pass {opt('pos_label')}.")

    def _symmetric(self) -> bool:
        """Whether either class may be the positive one, as for AUC, tried on rows in which the classes differ."""
        if self.options.get("threshold") is not None:
            return False
        random = np.random.default_rng(0)
        score = random.beta(1, 2, 500)
        truth = random.random(500) < score
        options = {name: value for name, value in self.options.items() if name != "labels"}
        sides = ({"y_true": pl.Series(y), "output": pl.Series(s)} for y, s in ((truth, score), (~truth, 1 - score)))
        return math.isclose(*(badness(self._value(side, options), self.definition.direction) for side in sides))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Under scikit-learn's metadata routing, whether the scorer gets the weights, or under which name."""
        self._request = {"sample_weight": sample_weight}
        return self

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=repr(self))
        for name, alias in self._request.items():
            request.score.add_request(param=name, alias=alias)
        return request

    def _accept_sample_weight(self) -> bool:
        """A search with several scorers asks this of each."""
        return True

    def __getstate__(self) -> dict[str, Any]:
        if self.definition.version is None:
            return {**vars(self), "definition": self.definition.name}
        from joblib import wrap_non_picklable_objects

        # A worker has not run the script that defined a user's metric, so the formula travels.
        return {**vars(self), "definition": wrap_non_picklable_objects(self.definition, keep_wrapper=False)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import plmetrics.metrics  # noqa: F401  (a worker starts with no metrics)

        found = state["definition"]
        vars(self).update(state, definition=BUILT_IN[found] if isinstance(found, str) else found)

    def __repr__(self) -> str:
        given = self.options | ({"response_method": self.response_method} if self.response_method else {})
        return f"scorer({', '.join([repr(self.definition.name), *(f'{k}={v!r}' for k, v in given.items())])})"


def _column(name: str, values: Any) -> pl.Series:
    array = np.asarray(values)
    if array.shape[1:] not in ((), (1,)):
        raise WrongValue(f"{name} has several values in a row.", "A scorer takes one target.")
    return pl.Series(array.ravel().tolist() if array.dtype == object else array.ravel())
