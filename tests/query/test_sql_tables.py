"""Table functions, and the other names of metrics."""

import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.core.registry import other_names
from plmetrics.tables.catalogue import TABLES

rng = np.random.default_rng(0)
T = pl.DataFrame(
    {
        "id": np.arange(400),
        "g": rng.choice(["a", "B"], 400),
        "ts": np.datetime64("2026-01-05", "us") + rng.integers(0, 14, 400).astype("timedelta64[D]"),
        "s": (s := rng.uniform(0.01, 0.99, 400)),
        "s2": rng.uniform(0.01, 0.99, 400),
        "y": (rng.uniform(size=400) < s).astype(int),
        "p": (s > 0.5).astype(int),
    }
).with_columns(ys=pl.concat_list("y"), ps=pl.concat_list("p"))
OLD, EARLY, E = T.head(200), pl.col("id") < 200, T.eval
WEEKS = {"time": "ts", "every": "1w"}
CALLS = {
    "binary(t, y, s, by => [g], time => ts, every => '1w')": lambda: E.binary("y", "s", by="g", **WEEKS),
    "BINARY(T, Y, [s, s2], metrics := ['f1', brier])": lambda: E.binary(
        "y", {"s": "s", "s2": "s2"}, metrics=["f1", "brier"]
    ),
    "binary(t, y, s, metrics => [recall(threshold => 0.2, weight => s2) AS r, roc_auc_score])": lambda: E.binary(
        "y",
        "s",
        metrics=[
            pm.metric("recall", threshold=0.2, weight="s2", alias="r"),
            pm.metric("roc_auc", alias="roc_auc_score"),
        ],
    ),
    "binary(t, y = 1, 1 - s, by => [lower(g) AS k], threshold => 0.3)": lambda: E.binary(
        "y", 1 - pl.col("s"), by=pl.col("g").str.to_lowercase().alias("k"), threshold=0.3
    ),
    "binary(t, t.y, 1 - T.s, by => t.g)": lambda: E.binary("y", 1 - pl.col("s"), by="g"),
    "multiclass(t, y, p, labels => [0, 1])": lambda: E.multiclass("y", "p", labels=[0, 1]),
    "regression(t, 's', s2, time => ts, every => INTERVAL '1 week')": lambda: E.regression("s", "s2", **WEEKS),
    "means(t, [s, s2], ci => 0.9)": lambda: E.means(["s", "s2"], ci=0.9),
    "metrics(t, roc_auc(y, s) AS auc, top => max(s), by => g)": lambda: E.metrics(
        auc=pm.roc_auc("y", "s"), top=pl.max("s"), by="g"
    ),
    "per_class(t, y, p)": lambda: E.per_class("y", "p"),
    "confusion_matrix(t, y, p, normalize => NULL)": lambda: E.confusion_matrix("y", "p"),
    "multilabel(t, ys, ps)": lambda: E.multilabel("ys", "ps"),
    "cutoffs((SELECT * FROM t WHERE id < 200), y, s, thresholds => [0.2, 0.5])": lambda: OLD.eval.cutoffs(
        "y", "s", thresholds=[0.2, 0.5]
    ),
    "roc_curve(reference, y, s)": lambda: OLD.eval.roc_curve("y", "s"),
    "pr_curve(binary, y, s)": lambda: OLD.eval.pr_curve("y", "s"),
    "best_cutoff(t, y, s, recall, at_least => {precision: 0.7})": lambda: E.best_cutoff(
        "y", "s", "recall", at_least={"precision": 0.7}
    ),
    "gains(early, y, s, bins => 2 + 2)": lambda: OLD.eval.gains("y", "s", bins=4),
    "calibration(t, y, s, bins => :bins)": lambda: E.calibration("y", "s", bins=3),
    "score_distribution(t, y, s)": lambda: E.score_distribution("y", "s"),
    "residuals(t, s, s2, feature => g)": lambda: E.residuals("s", "s2", feature="g"),
    "leakage(t, reference, id => id)": lambda: E.leakage(OLD, id="id"),
    "compare(t, y, s, [s2])": lambda: E.compare("y", "s", ["s2"]),
    "worst_segments(t, y, s, by => g)": lambda: E.worst_segments("y", "s", by="g"),
    "stability(t, [s, g], reference => reference)": lambda: E.stability(["s", "g"], reference=OLD),
    "stability(t, s * 2 AS d, reference => early)": lambda: E.stability((pl.col("s") * 2).alias("d"), reference=OLD),
    "stability(t, s, reference => 'saved')": lambda: E.stability("s", reference=OLD),
    "stability(t, s, reference => ts < DATE '2026-01-12')": lambda: E.stability(
        "s", reference=pl.col("ts") < datetime(2026, 1, 12)
    ),
    "stability_bins(t, s, reference => 'first', time => ts, every => '1w')": lambda: E.stability_bins(
        "s", reference="first", **WEEKS
    ),
    "explain_change(t, y, s, reference => id < 200, columns => g, metric => brier)": lambda: E.explain_change(
        "y", "s", reference=EARLY, columns="g", metric="brier"
    ),
    "estimate(t, y, s, reference => (SELECT * FROM early))": lambda: E.estimate("y", "s", reference=OLD),
    "find_slices(t, y, s, columns => [g], metric => 'brier')": lambda: E.find_slices(
        "y", "s", columns=["g"], metric="brier"
    ),
    "fairness(t, y, p, group => g)": lambda: E.fairness("y", "p", group="g"),
    "retrieval(t, y, s, query => ts, k => [1, 5])": lambda: E.retrieval("y", "s", query="ts", k=[1, 5]),
}


def run(query, **more):
    return pm.sql(query, t=T, reference=OLD, binary=OLD, **more).collect()


def test_every_table_is_tried():
    assert {call.split("(")[0].lower() for call in CALLS} == set(TABLES)


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_a_table_function_gives_the_table(call):
    query = f"WITH early AS (SELECT * FROM t WHERE id < 200) SELECT * FROM {call}"
    assert_frame_equal(run(query, params={"bins": 3}, references={"saved": OLD.eval.reference("s")}), CALLS[call]())


@pytest.mark.parametrize("dialect", [None, "duckdb", "postgres", "spark", "bigquery", "snowflake"])
def test_in_joins_and_subqueries(dialect):
    fpr, tpr, _ = sk.roc_curve(T["y"], T["s"], drop_intermediate=False)
    found = run("SELECT max(tpr) FROM cutoffs(t, y, s) WHERE fpr = 0", dialect=dialect)
    assert found.item() == pytest.approx(tpr[fpr == 0].max())
    query = """
        WITH m AS (SELECT * FROM binary(t, y, s, by => g, metrics => 'roc_auc'))
        SELECT m.roc_auc, r.mae FROM m JOIN regression(t, y, s, by := g) AS r ON m.g = r.g
        WHERE m.g IN (SELECT g FROM gains(t, y, s, by => g) WHERE g = 'a')
    """
    a = T.filter(g="a")
    expected = sk.roc_auc_score(a["y"], a["s"]), sk.mean_absolute_error(a["y"], a["s"])
    assert run(query, dialect=dialect).row(0) == pytest.approx(expected)


def test_a_computed_split_does_not_hide_duplicates():
    rows = pl.DataFrame({"x": [1, 2, 1, 2]})
    split = "CASE WHEN row_number() OVER () < 3 THEN 'train' ELSE 'test' END"
    expected = rows.with_columns(part=pl.Series(["train", "train", "test", "test"])).eval.leakage("part")
    assert_frame_equal(pm.sql(f"SELECT * FROM leakage(t, {split})", t=rows).collect(), expected)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM cutofs(t, y, s)", "mean 'cutoffs'"),
        ("SELECT * FROM cutoffs('t', y, s)", "first argument"),
        ("SELECT * FROM cutoffs(y, s)", "no table 'y'"),
        ("SELECT * FROM cutoffs(t, y)", "needs y_score"),
        ("SELECT * FROM cutoffs(t, y, ss)", "no column 'ss'"),
        ("SELECT * FROM cutoffs(t, y, max(s))", "for each row"),
        ("SELECT * FROM gains(t, y, s, bin => 3)", "mean 'bins'"),
        ("SELECT * FROM gains(t, y, s, bins => id)", "constant"),
        ("SELECT * FROM binary(t, y, s, metrics => [brier(y, s2)])", "name and options"),
        ("SELECT * FROM cutoffs(t, y, s, by = g)", "as in by => value"),
        ("SELECT f1_score(y, p, average = 'macro') FROM t", "as in average => value"),
        ("SELECT cutoffs(y, s) FROM t", "gives a table"),
        ("SELECT mrr(y, s) FROM t", "mean 'reciprocal_rank'"),
        ("SELECT pr_auc(y, s) FROM t", "mean 'average_precision'"),
        ("SELECT auc_score(y, s) FROM t", "no function"),
        ("SELECT neg_log_loss(y, s) FROM t", "mean 'log_loss'"),
        ("SELECT mean_gamma_deviance(s, s2, power => 1) FROM t", "no option 'power'"),
    ],
)
def test_refusals(query, message):
    with pytest.raises(ValueError, match=message):
        run(query)


NEEDS = {"fbeta_score": {"beta": 2}, "mean_tweedie_deviance": {"power": 1.5}}


@pytest.mark.parametrize("name", sorted(set(other_names()) & set(dir(sk)) - {"top_k_accuracy_score"}))
def test_scikit_learns_names_give_its_values(name):
    scored = name in ("roc_auc_score", "average_precision_score", "brier_score_loss", "ndcg_score")
    columns = ("y", "s") if scored else ("s", "s2") if "mean" in name or name == "r2_score" else ("y", "p")
    inputs = [[T[one].to_list()] if name == "ndcg_score" else T[one] for one in columns]
    options = NEEDS.get(name, {})
    written = "".join(f", {option} := {value}" for option, value in options.items())
    found = run(f"SELECT {name}({', '.join(columns)}{written}) FROM t")
    assert found[name].item() == pytest.approx(getattr(sk, name)(*inputs, **options))


def test_short_forms():
    found = run("SELECT brier_score(y, s, sample_weight := s2), AUROC(y, s, ci => 0.9) FROM t")
    assert found.columns == ["brier_score", "auroc", "auroc_low", "auroc_high"]
    assert found["brier_score"].item() == pytest.approx(sk.brier_score_loss(T["y"], T["s"], sample_weight=T["s2"]))


@pytest.mark.slow
def test_the_command(tmp_path):
    (path := tmp_path / "log.csv").write_text("g,y,s\n01,1,0.9\n01,0,0.2\n1,1,0.1\n1,0,0.7\n")
    query = "SELECT g, roc_auc, 7 / 2 AS h FROM binary(log, y, s, by => g) ORDER BY g"
    command = [sys.executable, "-m", "plmetrics", "sql", query, path, "--dialect", "postgres", "--format", "csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["g,roc_auc,h", "01,1.0,3", "1,0.0,3"], done.stderr


@pytest.mark.parametrize(
    ("dialect", "call"),
    [
        ("spark", "cutoffs(TABLE(t), y, s)"),
        ("snowflake", "TABLE(cutoffs(t, y, s))"),
    ],
)
def test_each_dialects_keyword_table(dialect, call):
    assert_frame_equal(run(f"SELECT c.* FROM {call} AS c", dialect=dialect), E.cutoffs("y", "s"))
