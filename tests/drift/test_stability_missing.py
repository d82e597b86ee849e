"""A column with no values on one side, and codes whose type was guessed differently on the two."""

import math
from datetime import date

import pandas as pd
import polars as pl
import pytest
from released.stored import command

import plmetrics as pm

from .routes import WHOLE_MOVE, frame, index

DEAD = {
    **{str(dtype): frame([None] * 40, dtype) for dtype in (pl.Null, pl.String, pl.Boolean, pl.Date, pl.Int64)},
    "NaN": frame([math.nan, None] * 20),
    "NA": frame(["NA"] * 40),
    "words": frame(["null", "", None, "N/A"] * 10, pl.Categorical),
}
LIVE = {"number": 1.5, "text": "a", "boolean": True, "date": date(2026, 1, 1)}


@pytest.mark.slow
@pytest.mark.parametrize("live", LIVE)
@pytest.mark.parametrize("dead", DEAD)
def test_a_column_with_no_values_is_drift(dead, live):
    values = frame([LIVE[live]] * 40)
    for found in (index(DEAD[dead], values), index(values, DEAD[dead])):
        # Against text, each word is a level.
        assert found > 10 if (dead, live) == ("words", "text") else found == pytest.approx(WHOLE_MOVE)


def test_a_pandas_column_of_none_is_drift():
    live, dead = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0] * 25}), pd.DataFrame({"x": [None] * 100})
    for now, before in ((dead, live), (live, dead)):
        assert pm.Eval(now).stability("x", reference=before)["band"][0] == "act"


def test_one_value_makes_a_clash_an_error():
    text, numbers = frame(["NA"] * 99 + ["X"]), frame([1, 2])
    for now, before in ((text, numbers), (numbers, text)):
        saved = before.eval.reference("x")
        for reference in (before, saved):
            with pytest.raises(TypeError, match=r"its reference holds.*text='x'"):
                now.eval.stability("x", reference=reference)
        with pytest.raises(TypeError, match=r"its reference holds.*text='x'"):
            now.select(pm.stability_index("x", saved))


def write(path, values):
    path.write_text("id,x\n" + "".join(f"{i},{value}\n" for i, value in enumerate(values)))
    return path


@pytest.mark.parametrize("mark", ["NA", ""])
@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.slow
def test_a_dead_feed_in_files(tmp_path, mark, swapped):
    sides = [[mark] * 200, [0, 1, 2, 3, 4] * 40]
    now, old = (write(tmp_path / name, sides[i - swapped]) for i, name in enumerate(["now.csv", "old.csv"]))
    pm.scan(old).eval.reference("x").save(saved := tmp_path / "old.json")
    for reference, more in ((old, []), (saved, []), (saved, ["--state-dir", tmp_path / "states"])):
        code, out = command("stability", now, "--reference", reference, "--columns", "x", "--format", "csv", *more)
        assert (code, pl.read_csv(out.encode())["band"].item()) == (0, "act")
    for reference in (old, saved):
        rule = '[[rule]]\nmetric = "stability_index"\ncolumns = ["x"]\nmax = 0.25\n'
        (rules := tmp_path / "rules.toml").write_text(
            f'[data]\npath = "now.csv"\n[reference]\npath = "{reference.name}"\n{rule}'
        )
        assert pm.check(rules).exit_code == 1
    query = "SELECT stability_index(x, reference => 'old') AS psi FROM log"
    found = pm.sql(query, log=pm.scan(now), references={"old": pm.Reference.load(saved)})
    assert found.lazy().collect().item() > 10


def test_codes_that_are_text_on_one_side(tmp_path):
    old, now = write(tmp_path / "old.csv", "12X3" * 25), write(tmp_path / "now.csv", "1233" * 25)
    call = "stability", now, "--reference", old, "--columns", "x", "--format", "csv"
    assert command(*call)[0] == 2
    expected = 0.25 * math.log(2) + (0.25 - 1e-4) * math.log(2500)
    assert pl.read_csv(command(*call, "--text", "x")[1].encode())["stability_index"].item() == pytest.approx(expected)
