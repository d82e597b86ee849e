"""An error carries its cause, cure, column and option, and a failed guard prints little beside them."""

import ast
import pickle
from pathlib import Path

import polars as pl
import pytest

import plmetrics as pm
from plmetrics.core.errors import Spelling, WrongValue, col, opt

ROWS = pl.DataFrame({"g": [1, 1, 2], "y": [1, 0, 1], "s": [0.1, float("nan"), 0.3], "t": ["a", "b", "a"]})


@pytest.mark.parametrize(
    ("call", "column", "option", "cure"),
    [
        (lambda e: e.binary("y", "s"), "s", "y_score", "Use fill_nan(None) to leave those rows out."),
        (lambda e: e.binary("y", "S"), "S", "y_score", "Did you mean 's'?"),
        (lambda e: e.binary("t", "g"), "t", "pos_label", "Name the positive class with pos_label="),
        (lambda e: e.binary("y", "g", metrics="f1"), "g", "threshold", "Pass threshold="),
        (lambda e: e.binary("y", "s", ci_method="exact"), None, "ci_method", "Use one of"),
        (lambda e: e.state("regression", "y", "g", metrics="spearman"), None, "metrics", "Leave it out of metrics="),
    ],
)
def test_an_error_has_its_fields_also_once_pickled(call, column, option, cure):
    with pytest.raises((ValueError, TypeError)) as caught:
        call(ROWS.eval)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.column, error.option) == (column, option)
        assert error.cure.startswith(cure)
        assert str(error) == f"{error.cause} {error.cure}"


def test_a_front_end_words_options_and_leaves_users_text_alone():
    class Shouting(Spelling):
        def option(self, name, value):
            return name.upper()

    error = WrongValue(f"{col('every=')} has every= and {{x}} and \0.", f"Pass {opt('every')}.").spell(Shouting())
    assert str(error) == "'every=' has every= and {x} and \0. Pass EVERY."


@pytest.mark.slow
def test_no_message_with_a_mention_is_raised_as_a_plain_error():
    for path in Path(pm.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("ValueError", "TypeError", "OSError"):
                inner = {ast.unparse(call.func) for call in ast.walk(node) if isinstance(call, ast.Call)}
                assert not inner & {"opt", "arg", "col", "tab", "phrase", "marked"}, f"{path}:{node.lineno}"


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_failed_guard_starts_with_its_cause_and_prints_no_other_message(engine):
    rows = ROWS.lazy()
    for plan, longest in ((rows.eval.binary("y", "s", by="g"), 500), (rows.select(pm.roc_auc("y", "s")), 1300)):
        with pytest.raises(pl.exceptions.InvalidOperationError) as caught:
            plan.collect(engine=engine)
        text = str(caught.value)
        assert "column 's' has NaN" in text.splitlines()[0]
        assert text.count("plmetrics") == 1
        assert len(text) < longest
