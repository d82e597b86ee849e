"""`long=True` holds the wide table's numbers, in columns that never change."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import plmetrics as pm

R = np.random.default_rng(0)
LOG = pl.DataFrame(
    {"g": ["a", "b"] * 60, "t": np.arange(120) // 30, "q": np.arange(120) % 10, "s": R.random(120), "u": R.random(120)}
).with_columns(y=(pl.col("s") + pl.col("u") > 1).cast(pl.Int64), p=(pl.col("s") > 0.5).cast(pl.Int64))
OWN = {"metric": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64, "n": pl.Int64}
SETS = pl.concat_list("y"), pl.concat_list("p")
WINDOWS = {"by": "g", "time": "t", "every": "1i", "period": "2i", "overall": True}
CASES = [
    ("binary", ("y", {"a": "s", "b": "u"}), {"metrics": "f1", "baseline": True, **WINDOWS}, "f1 f1_baseline"),
    ("multiclass", ("y", "p"), {"metrics": ["accuracy", "f1"], "ci": 0.9}, "accuracy f1"),
    ("regression", ("u", "s"), {"metrics": "mae", "per": "q", "ci": 0.9}, "mae mae_undefined"),
    ("means", (["s", "u"],), {"by": "g", "ci": 0.9}, "mean"),
    ("retrieval", ("y", "s"), {"query": "q", "k": [1, 3], "metrics": "ndcg"}, "ndcg"),
    ("multilabel", SETS, {}, "subset_accuracy hamming_loss jaccard precision recall f1"),
    ("multilabel", SETS, {"per_label": True, "metrics": "f1"}, "f1"),
    ("per_class", ("y", "p"), {"ci": 0.9, "metrics": "recall"}, "recall"),
    ("estimate", ("y", "s"), {"reference": LOG, "metrics": "accuracy", "ci": 0.9}, "accuracy"),
    ("regression", ("u", "s"), {"metrics": ["mae", pm.metric("mse", alias="mae_low")]}, "mae mae_low"),
]


@pytest.mark.parametrize(("table", "inputs", "options", "names"), CASES, ids=[case[0] for case in CASES])
def test_it_holds_the_wide_tables_numbers(table, inputs, options, names):
    wide = getattr(LOG.eval, table)(*inputs, **options)
    plan = getattr(LOG.lazy().eval, table)(*inputs, **options, long=True)
    size = "n" if "n" in wide.columns else "support"
    keys = wide.columns[: wide.columns.index(size)]
    schema = pl.Schema({**{key: wide.schema[key] for key in keys}, **OWN})
    prefix = "estimated_" * (table == "estimate")
    expected = [
        (
            *(row[key] for key in keys),
            prefix + name,
            row[name],
            *(row.get(name + end) if "ci" in options else None for end in ("_low", "_high")),
            row[size],
        )
        for row in wide.to_dicts()
        for name in names.split()
    ]
    assert plan.collect_schema() == schema
    assert_frame_equal(plan.collect(), pl.DataFrame(expected, schema, orient="row"))


def test_a_struct_has_a_row_for_each_field():
    rows = pl.DataFrame({"y": [1, 1, 1, 0], "s": [0.9, 0.8, 0.1, 0.2]})
    table = rows.eval.binary("y", "s", metrics="confusion_counts", long=True)
    counts = {"tp": 2, "fp": 0, "fn": 1, "tn": 1}
    assert dict(table.select("metric", "value").rows()) == {f"confusion_counts.{k}": v for k, v in counts.items()}


def test_no_groups_give_no_rows_and_guards_still_raise():
    assert LOG.clear().eval.binary("y", "s", by="g", long=True).shape == (0, 6)
    with pytest.raises(ValueError, match="NaN"):
        LOG.with_columns(s=float("nan")).eval.binary("y", "s", long=True)


@pytest.mark.parametrize("name", ["metric", "value", "low"])
def test_a_key_cannot_take_a_columns_name(name):
    with pytest.raises(ValueError, match=f"column '{name}' of its own.*Rename"):
        LOG.lazy().rename({"g": name}).eval.binary("y", "s", by=name, long=True)


def test_states_give_it_with_their_bounds():
    options = {"metrics": "roc_auc", "by": "g"}
    table = LOG.eval.state("binary", "y", "s", **options).finish(long=True)
    assert table["metric"].to_list() == ["roc_auc", "roc_auc_min", "roc_auc_max"] * 2
    exact = LOG.eval.state("binary", "y", "s", **options, exact=True, long=True).finish()
    assert_frame_equal(exact, LOG.eval.binary("y", "s", **options, long=True))


def test_both_shapes_share_a_state_folder(tmp_path):
    LOG.write_parquet(path := tmp_path / "log.parquet")
    job = (path, "regression", "u", "s")
    pm.evaluate_files(*job, by="g", state_dir=tmp_path / "states")
    again = pm.evaluate_files(*job, by="g", state_dir=tmp_path / "states", long=True)
    assert again.read == []
    for found in (again, pm.evaluate_files(*job, by="g", long=True)):
        assert_frame_equal(found.table, LOG.eval.regression("u", "s", by="g", long=True))
