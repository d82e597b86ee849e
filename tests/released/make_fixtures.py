"""Write the fixtures. Run it only with the released commit, a3850e2, as they record what that commit did.

With that commit checked out in RELEASE and installed, from the `tests` folder:

    PYTHONPATH=RELEASE python -m released.make_fixtures

A failing test is never a reason to run it with later code. The rule files in `fixtures/rules` are its inputs.
"""

import json
import shutil
import tempfile
from contextlib import chdir
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import plmetrics as pm

from . import cases, surface
from .stored import FIXTURES, assert_table, command, plain


def parser():
    """That release builds it with Typer."""
    import typer

    with mock.patch.object(typer.main, "get_command", wraps=typer.main.get_command) as built:
        command("--version")
    return typer.main.get_command(*built.call_args_list[0].args)


def write(name, content):
    """A line for each entry."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def make_rows(n=400):
    rng = np.random.default_rng(2026)
    y, animal, amount = rng.random(n) < 0.4, rng.integers(0, 3, n), rng.gamma(4, 5, n).round(2)
    score, rival = (1 / (1 + np.exp(0.7 - 1.4 * y - rng.normal(size=n))) for _ in range(2))
    odds = np.exp(rng.normal(size=(n, 3)) + 1.2 * np.eye(3)[animal])
    shares = (odds / odds.sum(axis=1, keepdims=True) * 62).astype(int) + np.array([1, 1, 0])
    shares[:, 2] = 64 - shares[:, :2].sum(axis=1)
    frame = pl.DataFrame(
        {
            "id": np.arange(n),
            "day": [date(2026, 1, 30) + timedelta(int(k)) for k in rng.integers(0, 4, n)],
            "shop": rng.choice(["north", "süd"], n),
            "city": rng.choice(list("abcdef"), n, p=[0.35, 0.25, 0.2, 0.1, 0.05, 0.05]),
            "customer": rng.integers(0, 40, n),
            "flag": rng.random(n) < 0.6,
            "age": np.where(rng.random(n) < 0.1, -999, rng.integers(18, 80, n)),
            "w": rng.uniform(0.2, 3, n).round(2),
            "times": rng.integers(0, 4, n),
            "y": y.astype(np.int8),
            "outcome": np.where(y, "bad", "good"),
            "decision": np.where(rival > 0.5, "bad", "good"),
            "score": score.round(2),
            "rival": rival.round(2),
            "points": (1000 * (1 - score)).astype(int) // 10 * 10,
            "animal": np.array(cases.CLASSES)[animal],
            "guess": np.array(cases.CLASSES)[odds.argmax(axis=1)],
            "grade": animal * 2,
            "graded": odds.argmax(axis=1) + rng.integers(0, 3, n),
            **dict(zip(cases.CLASS_SCORES, shares.T / 64, strict=True)),
            "amount": amount,
            "forecast": (amount + rng.normal(0.5, 4, n)).round(2),
        }
    )
    gaps = {"y": 37, "score": 41, "age": 11, "city": 29, "guess": 43, "forecast": 47}
    return frame.with_columns(
        *(pl.when(pl.col("id") % step != 5).then(name) for name, step in gaps.items()),
        ts=(pl.col("day").cast(pl.Datetime) + pl.duration(hours=pl.col("id") % 24)).dt.replace_time_zone(
            "Europe/Paris"
        ),
    )


def references():
    tables = {}
    for name, options in cases.REFERENCES.items():
        cases.rows().head(250).eval.reference(**options).save(FIXTURES / f"reference_{name}.json")
        tables[name] = {table: plain(found) for table, found in cases.drift(name, cases.reference(name)).items()}
    write("references", tables)


def states():
    shutil.rmtree(FIXTURES / "states", ignore_errors=True)
    (FIXTURES / "states").mkdir()
    tables = {"polars": pl.__version__}
    for case in cases.STATES:
        first, second = case.halves()
        case.state(first).save(case.path)
        state, everything = case.load(), pl.concat([first, second])
        whole = state.merge(case.state(second)).finish()
        if case.name != "many_scores":
            direct = getattr(everything.eval, case.table)(*case.inputs, **case.arguments())
            assert_table(whole.select(direct.columns), plain(direct))
        rolled = {name: plain(state.rollup(**how).finish()) for name, how in case.rollups.items()}
        tables[case.name] = {"finished": plain(state.finish()), "merged": plain(whole), **rolled}
    write("states", tables)


def folder():
    """The manifest records real paths, so the job runs in a temporary folder."""
    shutil.rmtree(FIXTURES / "folder", ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="plmetrics-") as place, chdir(place):
        Path("logs").mkdir()
        for i, part in enumerate(cases.rows().select("y", "score", "shop", "w").iter_slices(150)):
            part.write_parquet(f"logs/{i}.parquet")
        result = pm.evaluate_files("logs", "binary", "y", "score", state_dir="states", **cases.FOLDER_JOB)
        shutil.copytree(place, FIXTURES / "folder", ignore=shutil.ignore_patterns(".lock"))
    write("folder", plain(result.table))


def verdicts():
    rows, place = cases.rows(), FIXTURES / "rules"
    log = rows.select("id", pl.col("ts").dt.strftime("%d/%m/%Y %H:%M"), "shop", "customer", "score")
    text = "Exported scores\n" + log.write_csv(separator=";", decimal_comma=True)
    (place / "log.txt").write_bytes(text.encode("cp1252"))
    rows.filter(y=1).select("id", "y").write_csv(place / "positives.csv")
    rows.select("amount", "forecast").head(60).write_excel(place / "book.xlsx", worksheet="log")
    found = {}
    with chdir(place):
        for name, as_of in cases.RULES.items():
            verdict = pm.check(f"{name}.toml", as_of=as_of)
            found[name] = {"findings": plain(verdict.findings), "json": json.loads(verdict.to_json())}
    write("verdicts", found)


def public_surface():
    write("signatures", surface.signatures())
    write("commands", surface.commands(parser()))
    write("columns", {name: surface.columns(call()) for name, call in surface.TABLES.items()})
    write("outputs", {name: surface.output(name) for name in surface.OUTPUTS})
    write("sql", surface.sql_calls())
    write("errors", {name: surface.catchable(surface.raised(name)) for name in surface.ERRORS})


if __name__ == "__main__":
    make_rows().write_parquet(FIXTURES / "rows.parquet")
    references()
    public_surface()
    folder()
    verdicts()
    states()
