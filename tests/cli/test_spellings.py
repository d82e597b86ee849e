"""One fault reads rightly in Python, in SQL and on the command line."""

import pickle
import subprocess
import sys

import polars as pl
import pytest
from commands import call, refusal

import plmetrics as pm
from plmetrics.cli import messages
from plmetrics.core.errors import Problem
from plmetrics.query.syntax import SQLSyntaxError

LOG = pl.DataFrame(
    {
        "y": [1, 0, 1],
        "s": [0.9, 0.2, 0.4],
        "word": ["a", "b", "a"],
        "gap": [0.9, float("nan"), 0.4],
        "threshold=": [0.9, float("nan"), 0.4],
        "y_true": [0.9, float("nan"), 0.4],
    }
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_parquet("log.parquet")


@pytest.fixture
def failed(monkeypatch):
    """Runs a command, and gives its error and its message."""
    errors, why = [], messages.why
    monkeypatch.setattr(messages, "why", lambda error: errors.append(error) or why(error))

    def run(*arguments):
        message = refusal(*arguments)
        return errors[-1], message

    return run


def raised(work):
    with pytest.raises(Problem) as caught:
        work()
    return caught.value


def test_a_fault_in_a_columns_type(failed):
    python = raised(lambda: LOG.eval.binary("word", "s", metrics="roc_auc"))
    query = raised(lambda: pm.sql("SELECT roc_auc(word, s) FROM log", log=LOG))
    command, message = failed("binary", "log.parquet", "--truth", "word", "--score", "s", "--metrics", "roc_auc")
    assert [(error.column, error.option) for error in (python, query, command)] == [("word", "pos_label")] * 3
    assert "with pos_label=;" in str(python)
    assert "with pos_label => ...;" in str(query)
    assert "with --pos-label;" in message
    assert failed("sql", "SELECT roc_auc(word, s) FROM log", "log.parquet")[1] == f"Error: {query}\n"


@pytest.mark.parametrize("name", ["gap", "threshold=", "y_true"])
def test_a_fault_in_the_values_keeps_the_users_name(name, failed):
    python = raised(lambda: LOG.eval.binary("y", name, metrics="roc_auc"))
    query, in_sql = failed("sql", f'SELECT roc_auc(y, "{name}") FROM log', "log.parquet")
    command, in_flags = failed("binary", "log.parquet", "--truth", "y", "--score", name, "--metrics", "roc_auc")
    assert [(error.column, error.option) for error in (python, query, command)] == [(name, "y_score")] * 3
    assert all(repr(name) in message for message in (str(python), in_sql, in_flags))
    assert str(python).endswith("Use fill_nan(None) to leave those rows out.")
    assert in_sql.endswith("Use NULLIF(column, 'NaN'::DOUBLE) to leave those rows out.\n")
    assert in_flags.endswith("Pass --nan-as-missing to leave those rows out.\n")


def test_the_cure_for_nan_in_sql_works():
    assert pm.sql("SELECT brier(y, NULLIF(gap, 'NaN'::DOUBLE)) FROM log", log=LOG).collect().item() == pytest.approx(
        (0.1**2 + 0.6**2) / 2
    )


def test_an_option_of_sql_itself_is_spelled_by_its_caller(failed):
    query = "SELECT * FROM read_parquet('log.parquet')"
    assert str(raised(lambda: pm.sql(query))).endswith("pass allow_file_reads=True.")
    assert failed("sql", query)[1].endswith("pass --allow-file-reads.\n")
    assert failed("sql", "SELECT :x")[1].endswith("Pass it in --param.\n")


def test_an_unknown_column_in_sql_has_its_fields():
    error = raised(lambda: pm.sql("SELECT wrod FROM log", log=LOG))
    assert (error.column, error.cure) == ("wrod", "Did you mean 'word'?")


def test_a_syntax_error_has_its_position(failed):
    error = pickle.loads(pickle.dumps(raised(lambda: pm.sql("SELECT 1,\n  2, 'open"))))
    assert (type(error), error.line, error.offset) == (SQLSyntaxError, 2, 6)
    assert str(error).splitlines()[1:3] == ["  2, 'open", "     ^"]
    expected = 'Error: sql: syntax error at line 2, column 6, at "\'open". This is never closed.\n'
    assert failed("sql", "SELECT 1,\n  2, 'open")[1] == expected


def test_a_note_names_a_flag_and_keeps_the_users_labels():
    LOG.with_columns(word=pl.Series(["a", "where=", "y_true"])).write_parquet("log.parquet")
    done = call("binary", "log.parquet", "--truth", "word", "--score", "s", "--pos-label", "a")
    assert done.stderr.endswith("negative: 'where=', 'y_true'. To leave some out, use --where.\n")


@pytest.mark.parametrize(
    "imports",
    [
        "import plmetrics; assert 'polars' not in sys.modules; import polars",
        "import polars, plmetrics",
        "import plmetrics, importlib.util; importlib.util.find_spec('polars'); import polars.selectors",
    ],
)
@pytest.mark.slow
def test_df_eval_needs_no_order_of_imports_and_no_argv(imports):
    script = (
        f"import sys; del sys.argv; {imports}; print(polars.DataFrame({{'x': [1]}}).eval.metrics(polars.len()).item())"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "1\n"
