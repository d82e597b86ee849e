"""A small prediction log, and the ways to call any registered metric on it."""

import inspect
import math
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import plmetrics as pm
from plmetrics.core.options import interval
from plmetrics.core.registry import REGISTRY

ENGINES = ["in-memory", "streaming"]
CONTEXTS = ["select", "agg", "over"]
DATA = Path(__file__).parents[2] / "shared" / "data"


def public_data(name):
    """The path of a public data file. The test is skipped without it."""
    if not (DATA / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return DATA / name


def evaluate(data, expr, context="select", engine="in-memory"):
    """The expression's value over all of `data`, taken as one group."""
    frame = pl.DataFrame(data).with_columns(only_group=0).lazy()
    if context == "select":
        plan = frame.select(expr)
    elif context == "agg":
        plan = frame.group_by("only_group").agg(expr).drop("only_group")
    else:
        plan = frame.select(expr.over("only_group"))
    return plan.collect(engine=engine).to_series().to_list()[0]


def close(actual, expected):
    """Equal but for rounding. Null equals only null, and NaN equals nothing."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(close(actual[key], expected[key]) for key in actual)
    if actual is None or expected is None:
        return actual is expected
    return math.isclose(actual, expected, rel_tol=1e-10, abs_tol=1e-12)


def assert_same(actual, expected):
    """Two results, as mappings with the same keys. A failure lists the entries that differ."""
    assert actual and actual.keys() == expected.keys(), f"{list(actual)} against {list(expected)}"
    differences = {key: (actual[key], expected[key]) for key in actual if not close(actual[key], expected[key])}
    assert not differences, f"(actual, expected): {differences}"


GRADES = [1, 2, 3, 5]
CHANCES = ("p1", "p2", "p3", "p5")
ANIMALS = {1: "owl", 2: "cat", 3: "yak", 5: "dog"}


def _rows(rng, size):
    label, grade = rng.integers(0, 2, size), rng.choice(GRADES, size)
    observed = rng.integers(-20, 40, size) / 4 + 0.125
    # Sixteenths, so that class scores tie and sum to exactly 1.
    odds = (1 + 2 * (grade[:, None] == GRADES)) / 6
    chances = np.random.default_rng(size).multinomial(16, odds) / 16
    return pl.DataFrame(
        {
            "label": label,
            "guess": np.where(rng.random(size) < 0.7, label, 1 - label),
            "score": (rng.integers(1, 8, size) + 2 * label) / 10,
            "cut": rng.integers(3, 8, size) / 10,
            "grade": grade,
            "graded": np.where(rng.random(size) < 0.5, grade, rng.choice(GRADES, size)),
            "observed": observed,
            "predicted": observed + rng.integers(-6, 7, size) / 2,
            "amount": rng.integers(1, 100, size) / 2,
            "weight": rng.random(size) + 0.1,
            "repeats": rng.integers(1, 5, size),
            **dict(zip(CHANCES, chances.T, strict=True)),
        }
    )


def _usual(metric):
    """The log's columns that a metric usually reads, and the domain that it declares for each, if any."""
    columns = INPUTS[metric.task][: 1 if metric.own_predictions else None]
    return columns, [metric.spans(REQUIRED).get(role) for role in metric.arguments[: len(columns)]]


def _inside(value, span):
    """The values, moved into an interval with their ties. 0 becomes its closed end."""
    low, high, closed = interval("domain", span)
    if math.isinf(low):
        return value if math.isinf(high) else high - value.abs() - 0.125 * (closed in ("none", "left"))
    size = value.abs() + 0.125 * (closed in ("none", "right"))
    return low + (size if math.isinf(high) else (high - low) * size / (size + 1))


@cache
def log():
    """Two ordinary groups, then groups in which something is undefined. Each group has its own day."""
    rng = np.random.default_rng(0)
    groups = {
        "ordinary 1": _rows(rng, 60),
        "ordinary 2": _rows(rng, 41),
        "one row": _rows(rng, 1),
        "two rows": _rows(rng, 2),
        "five rows": _rows(rng, 5),
        "all negative": _rows(rng, 4).with_columns(label=0, guess=0, score=0.2, grade=2, graded=2, observed=0.0),
        "all positive": _rows(rng, 4).with_columns(label=1, grade=5, observed=0.7),
        "constant model": _rows(rng, 9).with_columns(guess=0, score=0.5, graded=1, predicted=0.7),
        "perfect": _rows(rng, 8).with_columns(guess="label", score="label", graded="grade", predicted="observed"),
        "all wrong": _rows(rng, 6).with_columns(guess=1 - pl.col("label"), score=1 - pl.col("label")),
    }
    parts = [
        rows.with_columns(group=pl.lit(name), day=date(2024, 1, 1) + timedelta(i))
        for i, (name, rows) in enumerate(groups.items())
    ]
    narrowed = {pair for metric in REGISTRY.values() for pair in zip(*_usual(metric), strict=True) if pair[1]}
    return pl.concat(parts, how="vertical_relaxed").with_columns(
        *(_inside(pl.col(name), span).alias(f"{name} in {span}") for name, span in sorted(narrowed)),
        least=pl.col("predicted") - pl.col("repeats") / 2,
        most=pl.col("predicted") + 1,
        animal=pl.col("grade").replace_strict(ANIMALS),
        sighted=pl.col("graded").replace_strict(ANIMALS),
        happened=pl.col("label") == 1,
        flagged=pl.col("guess") == 1,
        relevance=pl.col("label") * pl.col("grade") - pl.col("guess"),
    )


REFERENCE_SCORES, EDGES = [0.1, 0.2, 0.4, 0.5, 0.5, 0.6, 0.9], [0.3, 0.6]


@cache
def _reference():
    return pl.DataFrame({"score": REFERENCE_SCORES}).eval.reference("score", edges=EDGES)


@dataclass(frozen=True)
class Use:
    """One way to call a metric. `inputs` are columns of the log."""

    name: str
    inputs: tuple
    options: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.name}{self.inputs}{self.options}"

    def expr(self, **more):
        extra = [_reference()] if "reference" in REGISTRY[self.name].arguments else []
        if REGISTRY[self.name].task == "retrieval" and more.get("weight"):
            # A query has one weight for all its rows.
            more["weight"] = pl.col(more["weight"]).sign()
        return getattr(pm, self.name)(*self.inputs, *extra, **self.options, **more).alias(str(self))

    def needed(self):
        """The columns in which a null leaves a row out."""
        return self.columns()[:1] if REGISTRY[self.name].task == "retrieval" else self.columns()

    @property
    def in_table(self):
        """A table's truth and prediction. It needs one even if the metric's options name its own."""
        return (*self.inputs, "predicted")[:2]

    def columns(self):
        """Every column that it reads."""
        values = [
            *self.options.values(),
            *(v for o in self.options.values() if isinstance(o, dict) for v in o.values()),
        ]
        inputs = [name for given in self.inputs for name in (given if isinstance(given, tuple) else [given])]
        return [*inputs, *(value for value in values if isinstance(value, str) and value in log().columns)]


INPUTS = {
    "classification": ("label", "guess"),
    "ranking": ("label", "score"),
    "probability": ("label", "score"),
    "regression": ("observed", "predicted"),
    "clustering": ("grade", "graded"),
    "retrieval": ("relevance", "score"),
    "value": ("label",),
    "curve": ("score", "observed"),
    "drift": ("score",),
}
REQUIRED = {"k": 1, "beta": 2, "fpr": 0.25, "precision": 0.6, "share": 0.3}
REQUIRED |= {"power": 1.5, "level": 0.8, "scale": "amount", "lower": "least", "upper": "most"}
REQUIRED |= {"quantiles": {0.9: "most", 0.25: "least", 0.5: "predicted"}}
MONEY = {"tp": 10, "fp": -2.5, "fn": "amount", "tn": 0.5}
MATRIX = {(1, 1): 4, (2, 2): 3, (3, 5): -7, (5, 1): "amount", (2, 3): -0.5}
SETTINGS = {
    "beta": [0.5],
    "bins": [1, 4],
    "fpr": [0, 1],
    "precision": [0, 1],
    "share": [0.01, 1],
    "strategy": ["quantile", "uniform"],
    "fitted": [True],
    "ddof": [0, 4.5],
    "eps": [0.15],
    "half": [True],
    "power": [-1, 0, 1],
    "quantile": [0, 0.9],
    "zero_division": [0, 1],
}


def uses(name, thorough=False):
    """A use for each route through the metric, and with `thorough` for each setting too.

    They follow from its task, its domain and the names of its options, so a new metric needs nothing here.
    """
    definition = REGISTRY[name]
    takes = definition.options
    required = [o for o in takes if definition.signature.parameters[o].default is inspect.Parameter.empty]
    required += definition.own_predictions
    base = {o: MONEY[o] for o in takes if o in MONEY} | {o: REQUIRED[o] for o in required if o not in MONEY}
    usual = tuple(f"{name} in {span}" if span else name for name, span in zip(*_usual(definition), strict=True))
    grades, animals = ("grade", "graded"), ("animal", "sighted")
    ways, more = [(usual, {})], [(usual, {o: value}) for o in takes for value in SETTINGS.get(o, ())]
    if "threshold" in takes:
        ways += [(("label", "score"), {"threshold": "cut"})]
        more += [(("label", "score"), {"threshold": 0.5, "lower_is_positive": flip}) for flip in (False, True)]
        more += [(("happened", "flagged"), {}), (animals, {"pos_label": "cat"}), (usual, {"pos_label": 0})]
    elif "pos_label" in takes:
        more += [(("animal", "score"), {"pos_label": "cat"})]
    if "kernel" in takes:
        ways += [(usual, {"kernel": "native"})]
        more += [(usual, {"kernel": kernel, "lower_is_positive": True}) for kernel in ("numpy", "native")]
    if definition.task == "classification" and "average" in takes:
        ways += [(grades, {"average": "macro"})]
        more += [(("happened", "flagged"), {"average": "macro"})]
        more += [(("label", "score"), {"threshold": 0.5, "average": "weighted", "zero_division": 0})]
        for average in ("macro", "micro", "weighted"):
            more += [(animals, {"average": average}), (grades, {"average": average, "labels": [5, 1, 4]})]
            more += [(grades, {"average": average, "labels": [5, 1, 4], "zero_division": 1})]
    elif definition.task == "classification" and "labels" in takes:
        ways += [(grades, {})]
        more += [(animals, {"labels": ["yak", "elk", "cat", "owl", "dog"]})]
    if definition.task == "classification" and "beta" in takes:
        more += [(usual, {"beta": 0})]
    if definition.arguments[-1] == "y_score":
        ways += [(("grade", CHANCES), {"labels": GRADES})]
    if definition.task == "clustering":
        ways += [(("animal", "graded"), {})]
    if definition.task == "retrieval":
        ways += [(usual, {"k": 3})]
        other = {"ndcg": {"gain": "exponential"}, "precision_at_k": {"denominator": "retrieved"}}
        more += [
            (usual, {"k": k, **other.get(name, {"denominator": "capped"} if "denominator" in takes else {})})
            for k in (1, 7)
        ]
    if "strategy" in takes:
        other = "uniform" if definition.signature.parameters["strategy"].default == "quantile" else "quantile"
        ways += [(usual, {"strategy": other, "bins": 3})]
    if "multi_class" in takes:
        for kernel in ("numpy", "native"):
            kinds = [("weighted", "ovr"), ("micro", "ovr"), ("macro", "ovo"), ("weighted", "ovo")]
            options = [{"labels": GRADES, "average": a, "multi_class": m, "kernel": kernel} for a, m in kinds]
            more += [(("grade", CHANCES), o) for o in options]
    if "penalty" in takes:
        for penalty in ("linear", "quadratic"):
            ways += [(grades, {"penalty": penalty})]
            more += [(animals, {"penalty": penalty, "labels": ["yak", "elk", "cat", "owl", "dog"]})]
    found = [Use(name, inputs, base | options) for inputs, options in (ways + more if thorough else ways)]
    return [*found, Use(name, grades, {"matrix": MATRIX})] if "matrix" in takes else found
