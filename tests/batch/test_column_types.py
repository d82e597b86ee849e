"""A column has one type over several files, on every route and in any order of the files."""

import json
import random
import warnings
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import plmetrics as pm
from plmetrics.batch import tasks
from plmetrics.cli.evaluation import evaluate
from plmetrics.core.labels import is_text
from plmetrics.files.log import Log
from plmetrics.files.parts import SAMPLE_ROWS
from plmetrics.files.request import Request

LONG = 2**53
EVENING = datetime(2026, 4, 3, 23, 30)
IN_UTC = pl.Series([EVENING.replace(tzinfo=UTC)])
IN_TOKYO = pl.Series([EVENING.replace(tzinfo=ZoneInfo("Asia/Tokyo"))])


def late(usual, last):
    return [usual] * (SAMPLE_ROWS + 20) + [last]


# A list is text, for CSV, JSON or the names of folders. A Series is stored, in Parquet or Arrow.
BLANK = [[""], ["NA"], pl.Series([None])]
TRUTHS = [["yes", "no"], ["TRUE", "FALSE"], ["0", "1"], ["1.0", "0.0"], ["NO"], late("NO", "YES"), late("0", "2")]
TRUTHS += [late("true", "no"), late("", "1"), pl.Series([True, False]), pl.Series([0, 1], dtype=pl.Int8)]
WORDS = [["a", "NA"], ["007", "7"], pl.Series(["a", "1"]), pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"]))]
NUMBERS = [["0", "1", "2"], ["1", "46"], pl.Series([1, 46]), pl.Series([1.0, 0.0]), pl.Series([2], dtype=pl.UInt64)]
FRACTIONS = [["0.7", "0.25"], ["0,7"], ["0,700"], ["1,234"], ["70%"], late("1", "0.7"), late("0.7", "high")]
FRACTIONS += [pl.Series([0.7], dtype=pl.Float32), pl.Series([0.7, 0.1]), pl.Series([Decimal("0.70")])]
IDS = [[str(LONG), str(LONG + 1)], late("1", str(LONG + 1)), [str(2**64)], pl.Series([LONG, LONG + 1])]
TIMES = [["2026-04-03"], ["03.04.2026"], ["13.04.2026"], ["04.13.2026"], late("03.04.2026", "13.04.2026")]
TIMES += [
    ["2026-04-03 23:30"],
    ["2026-04-03T23:30+09:00"],
    ["2026-02-31"],
    pl.Series([EVENING.date()]),
    IN_UTC,
    IN_TOKYO,
]
TIMES += [pl.Series([EVENING], dtype=pl.Datetime(unit)) for unit in ("ms", "ns")] + [pl.Series(["2026-04-05"])]

COUNTED = {"y_true": "y", "y_score": "s", "metrics": ["recall"]}
ROLES = {
    "key": ("binary", {**COUNTED, "by": ["x"]}, {}, BLANK + TRUTHS + WORDS + NUMBERS + FRACTIONS[:4] + IDS + TIMES[:3]),
    "time key": ("binary", {**COUNTED, "by": ["x"]}, {}, BLANK + TIMES),
    "label": ("binary", {**COUNTED, "y_true": "x"}, {}, BLANK + TRUTHS + NUMBERS[2:4]),
    "class": ("confusion_matrix", {"y_true": "x", "y_pred": "x"}, {}, BLANK + TRUTHS + WORDS + NUMBERS),
    "score": (
        "binary",
        {**COUNTED, "y_score": "x", "threshold": 0.7},
        {"numbers": "x"},
        BLANK + FRACTIONS + TRUTHS[:3],
    ),
    "time": ("binary", {**COUNTED, "time": "x", "every": "1d"}, {"times": "x"}, BLANK + TIMES),
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folder, cells, form):
    """The files of one column x, beside a label and a score."""
    Path(folder).mkdir(parents=True)
    rows = pl.DataFrame({"x": cells}).with_columns(y=1, s=0.75)
    if form == "folders":
        for at, cell in enumerate(dict.fromkeys(cells)):
            rows.head(1).drop("x").write_parquet(f"{folder}/x={cell}/{at}.parquet", mkdir=True)
    elif form == "ndjson":
        Path(folder, "a.ndjson").write_text("".join(json.dumps(row) + "\n" for row in rows.to_dicts()))
    elif form in ("csv", "semicolons"):
        rows.write_csv(f"{folder}/a.csv", separator="," if form == "csv" else ";")
    else:
        getattr(rows, f"write_{form}")(f"{folder}/a.{form}")


def outcome(work):
    try:
        with warnings.catch_warnings(action="ignore"):
            table = work()
    except (ValueError, TypeError, pl.exceptions.InvalidOperationError):
        return "refused"
    return dict(table.schema), table.rows()


def by_route(role, files, **how):
    """The outcome of each route. The nightly one has met the files one by one, and then without the first."""
    table, options, read, _ = ROLES[role]
    folders, found = count(), {}

    def job(paths, **more):
        return outcome(lambda: pm.evaluate_files(paths, table, **options, **how, **more).table)

    def plain(paths):
        return outcome(lambda: evaluate(Log(tuple(paths)), Request(table, options)).table)

    for order, some in (("forwards", files), ("backwards", files[::-1])):
        paths = [f"{order}/{at}" for at in range(len(some))]
        for path, file in zip(paths, some, strict=True):
            write(path, *file)
        states = f"states{next(folders)}"
        for night in range(1, len(paths)):
            job(paths[:night], state_dir=states)
        found[order, "nightly"] = job(paths, state_dir=states)
        found[order, "plain"] = plain(paths)
        assert job(paths[1:], state_dir=states) == plain(paths[1:])
    found["scan"] = outcome(lambda: getattr(pm.scan(paths, **read).eval, table)(**options).collect())
    found["exact"], found["first night"] = job(paths), job(paths, state_dir="states")
    return found


def drawn(seed):
    chance = random.Random(seed)
    role = list(ROLES)[seed % len(ROLES)]
    columns = chance.choices(ROLES[role][3], k=chance.choice([2, 2, 3]))
    forms = {list: ["csv", "csv", "semicolons", "ndjson", "folders"], pl.Series: ["parquet", "ipc"]}
    return role, [(cells, chance.choice(forms[type(cells)])) for cells in columns]


def the_one(found):
    assert all(one == found["exact"] for one in found.values()), found
    return found["exact"]


KNOWN = [
    ("key", [["yes", "no"], ["0", "1", "2"]], [("0", 1), ("1", 1), ("2", 1), ("no", 1), ("yes", 1)]),
    ("key", [["NA"], ["1", "46"]], [(None, 1), (1, 1), (46, 1)]),
    ("key", [["NA"], pl.Series([1, 46])], [(None, 1), (1, 1), (46, 1)]),
    ("key", [["TRUE"], ["0", "1"]], [(False, 1), (True, 2)]),
    ("key", [["yes", "no"], ["1"]], [(False, 1), (True, 2)]),
    ("key", [["yes", "1"], ["0"]], [("0", 1), ("1", 1), ("yes", 1)]),
    ("label", [["yes", "no"], late("0", "1")], [(SAMPLE_ROWS + 23, 0)]),
    ("score", [["0.7", "0.25"], late("0.7", "70%")], [(SAMPLE_ROWS + 23, 0)]),
    ("score", [["0.7", "0.25"], late("0.7", "high")], None),
    ("key", [["a"], pl.Series([EVENING])], [("2026-04-03 23:30:00.000000", 1), ("a", 1)]),
    ("key", [["a", "0.5"], pl.Series([0.5])], [("0.5", 2), ("a", 1)]),
    ("key", [["a", "7"], pl.Series([7])], [("7", 2), ("a", 1)]),
    ("key", [["true", "maybe"], pl.Series([True])], [("maybe", 1), ("true", 2)]),
    ("key", [[str(LONG), str(LONG + 1)], ["0.5"]], None),
    ("key", [pl.Series([LONG, LONG + 1]), pl.Series([0.5])], None),
    ("time", [IN_UTC, IN_TOKYO], [(datetime(2026, 4, 3, tzinfo=UTC), 2)]),
    ("time", [IN_UTC, pl.Series([EVENING])], None),
    ("time", [["03.04.2026"], ["04.13.2026"]], [(date(2026, 3, 4), 1), (date(2026, 4, 13), 1)]),
]


def as_files(columns):
    return [(cells, "csv" if isinstance(cells, list) else "parquet") for cells in columns]


@pytest.mark.slow
@pytest.mark.parametrize(("role", "columns", "groups"), KNOWN)
def test_files_that_differ_give_these_groups_or_are_refused(role, columns, groups):
    found = the_one(by_route(role, as_files(columns)))
    assert (None if found == "refused" else [row[:2] for row in found[1]]) == groups


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.slow
def test_every_route_agrees(seed):
    role, files = drawn(seed)
    found = by_route(role, files)
    stored = [cells for cells, _ in files if isinstance(cells, pl.Series)]
    if role == "class" and found["exact"] == "refused" and any(not is_text(one.dtype) for one in stored):
        # Only a job knows that the column holds labels. pm.scan warns instead.
        del found["scan"]
    elif role == "key" and found["scan"] != found["exact"] != "refused" and found["exact"][0]["x"] == pl.String:
        # Likewise, only a job knows that it is a key, whose spelling is kept. pm.scan is told so.
        table, options, _, _ = ROLES[role]
        found["scan"] = outcome(lambda: getattr(pm.scan("backwards", text="x").eval, table)(**options).collect())
    the_one(found)


def test_stored_numbers_beside_words_get_a_warning_from_scan():
    write("logs/0", ["fraud"], "csv")
    write("logs/1", pl.Series([1]), "parquet")
    with pytest.warns(UserWarning, match="'x' is text in logs/0/a.csv"):
        assert pm.scan("logs").collect()["x"].to_list() == ["fraud", "1"]


@pytest.mark.slow
def test_dask_agrees(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    from plmetrics.batch.runner import local_cluster

    cases = [(role, as_files(columns)) for role, columns, _ in KNOWN] + [drawn(seed) for seed in range(3)]
    with local_cluster(1) as cluster, cluster.get_client() as client:
        for at, (role, files) in enumerate(cases):
            (tmp_path / str(at)).mkdir()
            monkeypatch.chdir(tmp_path / str(at))
            the_one(by_route(role, files, client=client))
        write("unclear", ["03.04.2026"], "csv")
        with pytest.raises(ValueError, match="line 2") as raised:
            pm.evaluate_files("unclear", "binary", **ROLES["time"][1], client=client)
    assert (raised.value.column, raised.value.option) == ("x", "date_order")


@pytest.mark.parametrize("state_dir", ["states", None])
def test_a_skipped_file_has_no_say(state_dir):
    write("logs/0", ["1", "46"], "csv")
    Path("logs/1.csv").write_text("x,y,s\na,1,high\n")
    found = pm.evaluate_files("logs", "binary", **ROLES["key"][1], state_dir=state_dir, skip_bad_files=True)
    assert (found.table["x"].to_list(), list(found.skipped), found.notes) == ([1, 46], ["logs/1.csv"], [])


def test_a_clash_is_no_reason_to_skip_a_file():
    write("logs/0", IDS[0], "csv")
    write("logs/1", ["0.5"], "csv")
    with pytest.raises(ValueError, match="would lose digits"):
        pm.evaluate_files("logs", "binary", **ROLES["key"][1], skip_bad_files=True)


@pytest.mark.parametrize("negative", ["no", "0"])
@pytest.mark.slow
def test_a_positive_label_may_be_a_word_that_no_file_has_yet(negative):
    options = {**COUNTED, "y_true": "x", "pos_label": "fraud"}
    for night, (cell, counts) in enumerate([(negative, (1, 0)), (negative, (2, 0)), ("fraud", (3, 1))]):
        write(f"logs/{night}", [cell], "csv")
        tables = [pm.evaluate_files("logs", "binary", **options, state_dir=one).table for one in (None, "states")]
        tables.append(evaluate(Log(("logs",)), Request("binary", options)).table)
        assert [table.select("n", "n_positive").row(0) for table in tables] == [counts] * 3


def test_a_late_word_among_scores_is_named_by_its_line():
    write("logs", late("0.7", "high"), "csv")
    with pytest.raises(ValueError, match=f"line {SAMPLE_ROWS + 22}, column 'x': 'high' is not a number"):
        pm.evaluate_files("logs", "binary", **ROLES["score"][1])


def test_a_condition_sees_the_agreed_type():
    write("logs/0", ["7"], "csv")
    write("logs/1", ["a"], "csv")
    assert pm.evaluate_files("logs", "binary", **COUNTED, where="x = '7'").table["n"].to_list() == [1]


def test_a_wider_file_is_the_only_one_opened(monkeypatch):
    write("logs/0", pl.Series([0, 1], dtype=pl.Int8), "parquet")
    write("logs/1", [""], "csv")
    pm.evaluate_files("logs", "binary", **ROLES["label"][1], state_dir="states")
    write("logs/2", ["1.0", "0.0"], "csv")
    opened, real = [], tasks.Opened
    monkeypatch.setattr(tasks, "Opened", lambda sources, *more: opened.extend(sources) or real(sources, *more))
    for _ in range(2):
        found = pm.evaluate_files("logs", "binary", **ROLES["label"][1], state_dir="states")
    assert [source.path for source in opened] == ["logs/2/a.csv"]
    assert found.table.select("n", "n_missing").row(0) == (4, 1)
