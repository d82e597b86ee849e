"""`NAME_baseline` equals the metric's definition on a constant that is worked out here."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from oracles import EXACT, expected
from support import CHANCES, GRADES, assert_same, log, uses

import plmetrics as pm
from plmetrics.core.registry import REGISTRY
from plmetrics.tables.evaluation import TASKS

ABSOLUTE = ("mae", "median_absolute_error", "median_squared_error", "max_error", "mape", "smape", "wape", "pinball")
ABSOLUTE += ("mase", "weighted_interval_score")


def majority(values):
    sizes = Counter(values.tolist())
    return min(label for label, size in sizes.items() if size == max(sizes.values()))


def trivial(use, rows, weight):
    """The rows, with a constant in each column that holds a model's output."""
    name = use.name
    times = rows[weight] if weight else 1
    label, grade, observed = (np.repeat(rows[column], times) for column in ("label", "grade", "observed"))
    narrowed = {c: np.repeat(rows[c], times).mean() for c in rows.columns if c.startswith("observed in")}
    low, high = (0.1, 0.9) if name == "interval_score" else (0.25, 0.9)
    least, most = np.quantile(observed, [low, high], method="averaged_inverted_cdf")
    return rows.with_columns(
        least=least,
        most=most,
        **{c: narrowed[use.inputs[0]] for c in use.inputs[1:] if use.inputs[0] in narrowed},
        guess=majority(label),
        score=label.mean(),
        graded=majority(grade),
        predicted=np.median(observed) if name in ABSOLUTE else observed.mean(),
        **{column: (grade == g).mean() for column, g in zip(CHANCES, GRADES, strict=True)},
    )


def summary(use, **options):
    metric = pm.metric(use.name, alias="value", **{k: v for k, v in use.options.items() if k != "labels"})
    shared = {"metrics": [metric], "baseline": True, "by": "group", **options}
    if use.inputs[0].startswith("observed"):
        return log().eval.regression(*use.in_table, **shared)
    if use.inputs == ("label", "guess"):
        return log().eval.binary("label", y_pred="guess", **shared)
    if use.inputs[0] == "label":
        return log().eval.binary(*use.inputs, **shared)
    return log().eval.multiclass(*use.inputs, labels=use.options.get("labels"), **shared)


@pytest.mark.parametrize("name", [name for name, metric in REGISTRY.items() if metric.task in TASKS])
@pytest.mark.parametrize("weight", [None, "repeats"])
@pytest.mark.slow
def test_baseline_is_the_metric_of_the_trivial_predictor(name, weight):
    groups = {key: rows for (key,), rows in log().partition_by("group", as_dict=True).items()}
    for use in uses(name):
        if "threshold" not in use.options:
            table = summary(use, weight=weight)
            model = {key: expected(EXACT, use, rows, weight) for key, rows in groups.items()}
            plain = {key: expected(EXACT, use, trivial(use, rows, weight), weight) for key, rows in groups.items()}
            assert_same(dict(table.select("group", "value").rows()), model)
            plain = dict.fromkeys(groups) if name == "interval_coverage" else plain
            assert_same(dict(table.select("group", "value_baseline").rows()), plain)


def test_high_accuracy_on_a_rare_class_is_no_better_than_the_baseline():
    df = pl.DataFrame({"y": ["fraud"] + ["fine"] * 99, "s": [0.2] * 100})
    table = df.eval.binary("y", "s", pos_label="fraud", metrics=["accuracy", "average_precision"], baseline=True)
    assert table.drop("n", "n_missing", "n_positive").row(0, named=True) == {
        "accuracy": 0.99,
        "accuracy_baseline": 0.99,
        "average_precision": 0.01,
        "average_precision_baseline": 0.01,
    }


def test_the_baseline_uses_the_metrics_own_rows_in_null_and_empty_groups():
    df = pl.DataFrame({"g": [None, None, None, "b"], "y": [1.0, 3.0, 100.0, 5.0], "p": [0.0, 0.0, None, None]})
    table = df.lazy().eval.regression("y", "p", by="g", metrics=["mse", "mae"], baseline=True).collect()
    assert table.select("g", "mse_baseline", "mae_baseline").rows() == [(None, 1.0, 1.0), ("b", None, None)]
    assert df.clear().eval.regression("y", "p", metrics="mse", baseline=True)["mse_baseline"].to_list() == [None]


@pytest.mark.parametrize("quantile", [0, 0.25, 0.9, 1])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_no_constant_beats_the_baseline_of_pinball(quantile, weight):
    rows, metric = log().head(60), pm.metric("pinball", quantile=quantile)
    ours = rows.eval.regression("observed", "predicted", metrics=metric, baseline=True, weight=weight)
    misses = rows["observed"].to_numpy() - rows["observed"].to_numpy()[:, None]
    losses = np.average(np.maximum(quantile * misses, (quantile - 1) * misses), 1, weight and rows[weight])
    assert ours["pinball_baseline"].item() == pytest.approx(losses.min(), abs=1e-12)
