"""The manual's examples run, print what the manual shows, and its generated page is current."""

import contextlib
import io
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import public_data

import plmetrics as pm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```(?:\s*```text\n(?P<shown>.*?)```)?|```console\n(?P<session>.*?)```"
    r"|```toml\n# (?P<name>\S+\.toml)\n(?P<file>.*?)```",
    re.DOTALL,
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)


def tidy(text):
    return "".join(line.rstrip() + "\n" for line in text.splitlines())


def transcript(session):
    """Each command of a session, with all that it prints."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "shell": True}
    env = {**os.environ, "PATH": path, "COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
    for line in COMMAND.findall(session):
        printed = subprocess.run(line, env=env, **options).stdout
        # A slow machine adds lines of progress.
        yield f"$ {line}" + tidy(re.sub(r"(?m)^.*, \d+ s\n", "", printed))


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name)
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    if "import mlflow" in page.read_text("utf-8"):
        for name, value in {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1"}.items():
            monkeypatch.setenv(name, value)
        pytest.importorskip("mlflow")
    if (census := 'read_parquet("census_employment.parquet")') in page.read_text("utf-8"):
        Path(name := census.split('"')[1]).symlink_to(public_data(name))

    def with_real_output(example):
        if example["session"]:
            return f"```console\n{''.join(transcript(example['session']))}```"
        if example["name"]:
            Path(example["name"]).write_text(example["file"], "utf-8")
            return example[0]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(example["code"], page.name, "exec"), names)
        if example["shown"] is None:
            return example[0]
        return example[0][: example.start("shown") - example.start()] + tidy(printed.getvalue()) + "```"

    text = page.read_text("utf-8")
    with pl.Config(tbl_width_chars=120):
        real = EXAMPLE.sub(with_real_output, text)
    if os.environ.get("PLMETRICS_UPDATE_SNAPSHOTS"):
        page.write_text(real, "utf-8")
    else:
        assert real == text


def test_metric_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "Run python docs/generate.py"


def test_table_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    assert generator["TABLES_PAGE"].read_text("utf-8") == generator["tables_page"](), "Run python docs/generate.py"


def test_docs_name_the_whole_api():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    methods = [name for name in dir(pm.Eval) if not name.startswith("_")]
    assert [name for name in (*pm.__all__, *methods) if not re.search(rf"[`.]{name}\b", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S))
    assert [target for target in targets if not (page.parent / target).exists()] == []
