"""What `init` chooses, and what it says of it."""

import shutil
import tomllib
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import refusal
from incidents import check, init, lending, monday, save
from monitors import make_log, verdict
from support import public_data

slow = pytest.mark.slow
LOG = lending(weeks=6, size=500)
BARE = LOG.select("ts", "label", "score")
TS, SCORE = pl.col("ts"), pl.col("score")


def written(folder):
    return tomllib.loads((folder / "monitor.toml").read_text(encoding="utf-8"))


def metrics(folder):
    return {rule["metric"] for rule in written(folder)["rule"]}


@pytest.mark.slow
def test_it_says_which_columns_it_watches_and_why_not_the_others(tmp_path):
    rng, n = np.random.default_rng(0), LOG.height
    waiting = monday(5) < TS
    odd = {
        "an id": {"orderId": pl.col("product"), "token": "t" + pl.col("loan").cast(str)},
        "a date or time": {
            "born": pl.lit(date(1980, 1, 1)),
            "epoch": TS.dt.epoch("ms"),
            "year": TS.dt.year(),
            "opened": TS.dt.strftime("%Y%m%d").cast(int),
        },
        "rises or falls with time": {"total": pl.col("amount").cum_sum()},
        "free text": {"note": "rang about " + pl.col("loan").cast(str)},
        "empty in the reference": {"spare": pl.lit(None, pl.Float64)},
        "arrives with the label": {"loss": pl.when(~waiting).then(pl.Series(rng.random(n)))},
        "already moves within the reference": {
            "offer": pl.when(monday(2) > TS).then(pl.lit("a")).otherwise(pl.lit("b"))
        },
    }
    log = LOG.with_columns(**{name: column for columns in odd.values() for name, column in columns.items()})
    log = log.with_columns(label=pl.when(~waiting).then("label"), spend_last_month=rng.integers(0, 500, n))
    said = init(tmp_path, log, "--by", "region")
    comments = " ".join((tmp_path / "monitor.toml").read_text().replace("#", "").split())
    features = ["score", "amount", "income", "channel", "product", "shop", "owner", "spend_last_month"]
    drifting = [rule["columns"] for rule in written(tmp_path)["rule"] if rule["metric"] == "stability_index"]
    assert {name for names in drifting for name in names} == {"region", *features}
    for text in said, comments:
        assert "Watching 'score', 'region', 'amount'" in text
        for reason, columns in odd.items():
            sentence = text.partition(f"({reason}): ")[2].partition(".")[0]
            assert all(repr(name) in sentence for name in columns), (reason, text)


@pytest.mark.slow
@pytest.mark.parametrize(("weeks", "until"), [(2, 9 / 7), (3, 2), (8, 5), (14, 13), (30, 13)])
def test_the_reference_has_up_to_13_slices_and_leaves_some_to_judge(weeks, until, tmp_path):
    init(tmp_path, lending(weeks=weeks, size=400).select(BARE.columns))
    rules = written(tmp_path)
    assert rules["reference"] == {"until": monday(until).date()}
    assert rules["false_alarms_per"] == "1y"
    assert not {"label_delay", "max_age"} & rules["data"].keys()


@pytest.mark.slow
def test_slices_are_long_enough_to_be_judged_and_stray_rows_are_no_reference(tmp_path):
    log = lending(weeks=40, size=80).select(BARE.columns)
    init(tmp_path, pl.concat([log.head(1).with_columns(ts=datetime(1970, 1, 1)), log]))
    assert (written(tmp_path)["data"]["every"], written(tmp_path)["reference"]["from"]) == ("1mo", date(2026, 1, 1))
    assert check(tmp_path).exit_code == 0


CLASSES = (3 * SCORE).cast(int).clip(0, 1) + pl.col("label")
NOISE = pl.Series(np.random.default_rng(0).normal(size=LOG.height))


@slow
@pytest.mark.parametrize(
    ("columns", "flags", "has"),
    [
        ({"score": SCORE * 1000}, (), {"roc_auc", "prevalence"}),
        ({"score": 1 - SCORE}, (), {"roc_auc", "prevalence"}),
        ({"score": -SCORE}, ("--lower-is-positive", "--where", "product < 4"), {"roc_auc", "prevalence"}),
        ({"ts": (TS - monday(0)).dt.total_days() // 7}, ("--time", "ts"), {"observed_expected"}),
        ({"ts": TS.dt.epoch("s")}, ("--time", "ts", "--every", "1w"), {"observed_expected"}),
        ({"ts": TS.dt.replace_time_zone("Asia/Tokyo")}, ("--by", "owner,product"), {"observed_expected"}),
        ({"ts": TS.dt.date()}, ("--weight", "product", "--label-delay", "1w"), {"observed_expected"}),
        ({"label": CLASSES, "score": (3 * SCORE).cast(int)}, ("--by", "region"), {"accuracy"}),
        ({"label": pl.when(SCORE > 0.9).then(3).otherwise(CLASSES), "score": CLASSES}, (), {"accuracy"}),
        ({"label": SCORE * (NOISE / 4).exp()}, ("--by", "region"), {"mae", "observed_expected"}),
        ({"label": SCORE + NOISE}, (), {"mae", "bias"}),
    ],
)
def test_the_file_runs_as_written(columns, flags, has, tmp_path):
    name = "log.csv" if "--by" in flags or "--time" in flags else "log.parquet"
    init(tmp_path, LOG.with_columns(**columns).drop("shop", "income", "channel"), *flags, name=name)
    assert has <= metrics(tmp_path)
    assert ("observed_expected" in metrics(tmp_path)) == ("observed_expected" in has)
    assert "threshold" not in written(tmp_path)["data"]
    found = check(tmp_path)
    assert found.exit_code == 0, found.reasons


def test_a_direction_that_the_reference_belies_is_refused(tmp_path):
    save(tmp_path, BARE)
    assert "worse than chance" in refusal("init", "log.parquet", "--lower-is-positive", cwd=tmp_path)
    assert not (tmp_path / "monitor.toml").exists()


@pytest.mark.slow
def test_labels_in_a_file_of_their_own(tmp_path):
    save(tmp_path, LOG.filter(label=1).select("loan"), "bad.csv")
    init(tmp_path, LOG.select("loan", "ts", "score"), "--labels", "bad.csv", "--on", "loan", "--unlabelled", "negative")
    assert check(tmp_path).exit_code == 0


@slow
def test_names_stay_text_in_the_file(tmp_path):
    name = 'a\n[[rule]] "\\ \x1b'
    init(tmp_path, BARE.with_columns(LOG["amount"].alias(name), g=pl.lit(name)), "--by", "g")
    assert name in check(tmp_path).findings["column"]


@slow
def test_a_file_that_init_wrote_keeps_loading(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "starter.toml", tmp_path / "monitor.toml")
    save(tmp_path, LOG)
    found = check(tmp_path)
    assert (found.exit_code, set(found.findings["metric"])) == (0, metrics(tmp_path))


def test_the_shares_and_rows_are_those_counted_by_hand(tmp_path):
    log = make_log().with_row_index("id").with_columns(code=pl.lit(1))
    again = log.tail(200).with_columns(code=pl.Series([2] * 50 + [None] * 150, dtype=pl.Int32))
    rules = [
        'metric = "rows"\nmin = 2001',
        'metric = "repeated_share"\ncolumns = ["id"]\nmax = 0.1',
        'metric = "new_level_share"\ncolumns = ["code"]\nmax = 0',
    ]
    found = verdict(tmp_path, pl.concat([log, again]), *(f"{rule}\nby_segment = false" for rule in rules)).findings
    assert found.sort("metric").select("value", "status").rows() == [(0.025, "fail"), (0.1, "pass"), (2000, "fail")]


def test_a_listed_segment_must_exist(tmp_path):
    with pytest.raises(ValueError, match="lists the segment 'd'"):
        verdict(tmp_path, make_log(), 'metric = "rows"\nmin = 1\nsegments = ["a", "d"]')


@slow
def test_a_few_games_a_year_are_judged_by_the_year(tmp_path):
    flags = "--truth", "result1", "--score", "elo_prob1", "--where", "result1 != 0.5"
    init(tmp_path, pl.read_csv(public_data("nfl_elo.csv"), infer_schema_length=None), *flags, name="log.csv")
    assert (written(tmp_path)["data"]["every"], written(tmp_path)["reference"]["from"]) == ("1y", date(1961, 1, 1))
    found = check(tmp_path, as_of=date(2000, 12, 31) + timedelta(days=1)).findings
    assert set(found["slice"]) == {"2000-01-01"}
    assert "not judged" not in found["status"]
