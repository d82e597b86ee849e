"""The recipes of docs/architecture.md, applied to a copy of the package, reach every front end with no other edit."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import plmetrics as pm

ROOT = Path(__file__).parent.parent
STEP = re.compile(r"```py\n# (plmetrics/\S+)\n(.*?)```", re.DOTALL)

START = """
import json, math, runpy, sys
from datetime import date
from pathlib import Path
import polars as pl, plmetrics as pm, pytest
from commands import call, refusal, table

df = pl.DataFrame({"y": [1, 0, 1, 0] * 50, "s": [0.9, 0.6, 0.4, 0.2] * 50, "a": [1.0, 2, 4, 8] * 50})
df = df.with_columns(f=pl.col("a") * pl.Series([2, 2, 8, 8] * 50), day=date(2026, 1, 1))
df.write_parquet("log.parquet")
Path("rules.toml").write_text('[data]\\npath = "log.parquet"\\ntask = "regression"\\ntruth = "a"\\npred = "f"\\n')

def check(rule):
    Path("one.toml").write_text(Path("rules.toml").read_text() + "[[rule]]\\n" + rule)
    return pm.check("one.toml", report="report.html")

def reference():
    runpy.run_path("../docs/generate.py", run_name="__main__")
    return "".join(page.read_text("utf-8") for page in Path("../docs").glob("*.md") if page.name != "architecture.md")
"""

METRIC = """
state = df.head(3).eval.state("regression", "a", "f", metrics="log_bias")
found = [
    df.select(pm.log_bias("a", "f")).item(),
    df.eval.regression("a", "f", metrics="log_bias", ci=0.95)["log_bias"].item(),
    df.eval.compare("a", "a", "f", metrics="log_bias")["delta"].item(),
    pm.sql("SELECT log_bias(a, f) FROM df", df=df).lazy().collect().item(),
    state.merge(df.tail(-3).eval.state("regression", "a", "f", metrics="log_bias")).finish()["log_bias"].item(),
    pm.evaluate_files("log.parquet", "regression", "a", "f", metrics="log_bias", state_dir="s").table["log_bias"][0],
    table("regression", "log.parquet", "--truth", "a", "--pred", "f", "--metrics", "log_bias")["log_bias"].item(),
    check('metric = "log_bias"\\nmax = 0.1').findings["value"].item(),
]
assert found == pytest.approx([math.log(4)] * 8), found
refused = refusal(*"regression log.parquet --truth y --pred f --metrics log_bias".split())
assert "'y' has a value outside (0, inf)" in refused
assert "`log_bias(y_true, y_pred)`" in reference()

# The law tests' data follows its domain.
from support import log, uses
assert log().select(uses("log_bias")[0].expr()).item() is not None
"""

TABLE = """
state = df.head(3).eval.state("workload", "y", "s", floor=0.3)
flags = "workload log.parquet --truth y --score s --floor 0.3".split()
found = [
    df.eval.workload("y", "s", floor=0.3),
    pm.Eval(df.lazy()).workload("y", {"m": "s"}, floor=0.3, by="day").collect(),
    state.merge(df.tail(-3).eval.state("workload", "y", "s", floor=0.3)).finish(),
    pm.evaluate_files("log.parquet", "workload", "y", "s", floor=0.3).table,
    table(*flags, "--plot", "chart.svg"),
    table(*flags, "--state-dir", "states"),
]
assert [one["reviewed"].item() for one in found] == [150] * 6, found
assert "reviewed" in Path("chart.svg").read_text()
assert "The lowest score that is reviewed" in " ".join(call("workload", "--help").stdout.split())
assert "How many rows would be reviewed" in reference()
"""

RULE = """
verdict = check('metric = "distinct_values"\\ncolumns = ["s"]\\nat_least = 5')
assert (verdict.exit_code, verdict.findings["value"].item()) == (1, 4)
assert json.loads(verdict.to_json())["findings"][0]["metric"] == "distinct_values"
assert verdict.reasons[0] in Path("report.html").read_text("utf-8")
assert "below the floor of 5" in " ".join(call("check", "one.toml").stdout.split())
"""


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    root = tmp_path_factory.mktemp("recipes")
    shutil.copytree(Path(pm.__file__).parent, root / "plmetrics")
    shutil.copytree(ROOT / "docs", root / "docs")
    for name, code in STEP.findall((ROOT / "docs" / "architecture.md").read_text("utf-8")):
        with (root / name).open("a", encoding="utf-8") as file:
            file.write(f"\n{code}")
    return root


@pytest.mark.slow
@pytest.mark.parametrize("script", [METRIC, TABLE, RULE], ids=["metric", "table", "rule"])
def test_a_toy_reaches_every_front_end(script, copy, request):
    (folder := copy / request.node.callspec.id).mkdir()
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(copy), str(ROOT / "tests")])}
    done = subprocess.run([sys.executable, "-c", START + script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
