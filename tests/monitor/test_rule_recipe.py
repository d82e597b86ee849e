"""The recipe for a kind of rule: one class, which then reaches every front end."""

import json
import runpy

import pytest
from commands import run
from monitors import make_log, write
from polars import col

import plmetrics as pm
from plmetrics.monitor.rule import KINDS

TOY = """
import polars as pl
from plmetrics.monitor.rule import Rule

class Variety(Rule):
    measure, key, keys = "distinct_values", "at_least", ("columns",)
    sign, point = -1, True

    def aggregate(self, column, scope):
        return pl.col(column).n_unique()
"""
RULE = 'metric = "distinct_values"\ncolumns = ["x"]\nat_least = 50'
SAID = "In g = a, the distinct values of x is 1.000, below the floor of 50."
LOG = make_log(size=100).with_columns(col("x") * ((col("g") != "a") | (col("week") < 5)))


@pytest.fixture
def plugin(tmp_path):
    before = dict(KINDS)
    (tmp_path / "toy.py").write_text(TOY)
    runpy.run_path(tmp_path / "toy.py")
    yield tmp_path / "toy.py"
    KINDS.clear()
    KINDS.update(before)


@pytest.mark.slow
def test_it_reaches_the_findings_json_and_the_report(plugin, tmp_path):
    verdict = pm.check(write(tmp_path, LOG, RULE, 'metric = "missing_share"\nmax = 0.1'), report=tmp_path / "r.html")
    assert (verdict.exit_code, verdict.reasons) == (1, [SAID])
    own = verdict.findings.filter(rule="distinct_values is at least 50")
    assert dict(own.select("segment", "value").rows()) == {"g = a": 1, "g = b": 100, "g = c": 100, None: 201}
    first = json.loads(verdict.to_json())["findings"][0]
    assert (first["metric"], first["segment"], first["limit"]) == ("distinct_values", {"g": "a"}, 50)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert SAID in page
    assert "<h3>Distinct values of x in g = a (failed)</h3><svg" in page


@pytest.mark.slow
def test_it_reaches_the_terminal(plugin, tmp_path):
    done = run("check", write(tmp_path, LOG, RULE), "--plugin", plugin)
    assert (done.returncode, f"- {SAID}" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (RULE.replace("at_least", "max"), "takes its limit as at_least, not max"),
        ('metric = "roc_auc"\nat_least = 0.5', "takes its limit as max_drop or min or max or max_change, not at_least"),
        (RULE.replace("at_least", "at_lest"), "Did you mean 'at_least'"),
        (RULE + "\nmin_per_class = 5", "does not apply to distinct_values"),
        (RULE.replace('"x"', '"xx"'), "no column 'xx'"),
    ],
)
def test_the_rule_file_knows_its_keys(rule, words, plugin, tmp_path):
    with pytest.raises(ValueError, match=words):
        pm.check(write(tmp_path, LOG, rule))


def test_without_its_class_it_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="unknown key 'at_least'"):
        pm.check(write(tmp_path, LOG, RULE))
