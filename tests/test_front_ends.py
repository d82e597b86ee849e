"""The main job on a real log gives scikit-learn's numbers from Python, SQL, the command line and a batch job."""

import polars as pl
import pytest
from commands import run, table
from sklearn.metrics import roc_auc_score
from support import public_data

import plmetrics as pm


@pytest.mark.slow
def test_auc_by_decade_is_the_same_everywhere():
    path, decided = public_data("nfl_elo.csv"), "result1 <> 0.5"
    games = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None).filter(pl.col("result1") != 0.5)
    decades = games.with_columns(decade=pl.col("date").dt.year() // 10).sort("decade").partition_by("decade")
    wanted = [roc_auc_score(one["result1"], one["elo_prob1"]) for one in decades]

    options = {"time": "date", "every": "10y", "metrics": "roc_auc"}
    query = f"SELECT EXTRACT(YEAR FROM date) // 10 AS d, roc_auc(result1, elo_prob1) FROM t WHERE {decided} GROUP BY 1"
    flags = ["--truth", "result1", "--score", "elo_prob1", "--time", "date", "--every", "10y", "--metrics", "roc_auc"]
    found = [
        pm.scan(path).filter(pl.sql_expr(decided)).eval.binary("result1", "elo_prob1", **options).collect(),
        pm.sql(f"{query} ORDER BY 1", t=pm.scan(path)).collect(),
        table("binary", path, *flags, "--where", decided, by=run),
        pm.evaluate_files(path, "binary", "result1", "elo_prob1", where=decided, **options).table,
    ]
    assert [one["roc_auc"].to_list() for one in found] == [pytest.approx(wanted, abs=1e-12)] * 4
