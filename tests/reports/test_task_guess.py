"""The guess of the task looks at both columns, and an error that may come of it names the option."""

import polars as pl
import pytest
from commands import call, refusal

import plmetrics as pm
from plmetrics.files.model import task_of


@pytest.mark.slow
def test_two_classes_occur_and_three_are_predicted(tmp_path):
    (tmp_path / "a.csv").write_text("y,g\n0,0\n1,1\n1,2\n0,0\n1,1\n0,2\n")
    done = call("report", "a.csv", "--truth", "y", "--pred", "g", "--output", "a.html", cwd=tmp_path)
    assert "taken to be multiclass" in done.stderr
    assert "The class is right for 66.7% of rows" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    ("truth", "role", "output", "task"),
    [
        (list("abab"), "y_pred", list("abcb"), "multiclass"),
        (list("abab"), "y_score", list("abcb"), "multiclass"),
        ([2, 2, 2, 2], "y_pred", [0.0, 1.0, 2.0, None], "multiclass"),
        ([0, 1, 0, 1], "y_score", [0, 1, 2, 3], "binary"),
        ([0, 1, 0, 1], "y_pred", [0.0, 1.0, None, float("nan")], "binary"),
        ([0, 1, 0, 1], "y_pred", [-1, 1, -1, 1], "binary"),
    ],
)
def test_the_guess(truth, role, output, task):
    assert task_of(pl.LazyFrame({"y": truth, "g": output}), {"y_true": "y", role: "g"})[0] == task


@pytest.mark.parametrize(
    ("truth", "pred"),
    [([0, 1, 0, 1], [0, 2, 0, 2]), ([10, 20, 10, 20], [11.5, 19.0, 9.5, 22.0]), (list("abab"), list("acac"))],
)
def test_an_error_after_a_guess_names_the_option(truth, pred, tmp_path):
    rows = pl.DataFrame({"y": truth, "g": pred})
    with pytest.raises((ValueError, TypeError), match=r"If the task is not binary, set task=\.$"):
        pm.report(rows, tmp_path / "a.html", truth="y", pred="g")
    with pytest.raises((ValueError, TypeError), match=r"^(?!.*If the task)"):
        pm.report(rows, tmp_path / "a.html", truth="y", pred="g", task="binary")
    rows.write_csv(tmp_path / "a.csv")
    assert "--task" in refusal("report", "a.csv", "--truth", "y", "--pred", "g", "--output", "a.html", cwd=tmp_path)


@pytest.mark.slow
def test_classes_that_were_read_as_scores_name_the_option(tmp_path):
    (tmp_path / "a.csv").write_text("y,g\noak,oak\nelm,elm\noak,ash\n")
    command = "report", "a.csv", "--truth", "y", "--output", "a.html", "--score"
    assert refusal(*command, "g", cwd=tmp_path).count("--task") == 1
    assert "--task" not in refusal(*command, "absent", cwd=tmp_path)
    assert call(*command, "g", "--task", "multiclass", cwd=tmp_path).returncode == 0


def test_init_names_the_option_too(tmp_path):
    (tmp_path / "a.csv").write_text("day,label,score\n2024-01-01,10,11.5\n2024-02-01,20,19.5\n2024-03-01,10,9.5\n")
    assert "--task" in refusal("init", "a.csv", cwd=tmp_path)
