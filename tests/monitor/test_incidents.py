"""What `init` writes catches what goes wrong, and is quiet on healthy nights."""

import re
from datetime import timedelta

import polars as pl
import pytest
from incidents import INCIDENTS, U, check, in_last_week, init, lending, monday, odds, save, some, with_ids

slow = pytest.mark.slow
BY = ("--by", "region")


def assert_named(verdict, words):
    assert verdict.exit_code == 1
    assert any(re.search(words, reason) for reason in verdict.reasons), verdict.reasons


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("started"), lending(weeks=6, size=4000)
    init(folder, log, *BY)
    return folder, log


@pytest.mark.parametrize("incident", [name for name in INCIDENTS if name != "more nulls"])
def test_an_incident_after_init_is_named(incident, started):
    (folder, log), (change, words) = started, INCIDENTS[incident]
    save(folder, in_last_week(log, change))
    assert_named(check(folder), words)


@slow
@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_incident_that_init_saw_is_named(incident, tmp_path):
    change, words = INCIDENTS[incident]
    init(tmp_path, in_last_week(with_ids(lending(seed=1), "text"), change), *BY, name="log.csv")
    assert_named(check(tmp_path), words)


@slow
@pytest.mark.parametrize("kind", ["uuid", "shuffled", None])
def test_rows_loaded_twice_whatever_their_ids(kind, tmp_path):
    change, words = INCIDENTS["loaded twice"]
    said = init(tmp_path, in_last_week(with_ids(lending(weeks=5, size=600), kind), change))
    assert ("Watching 'loan' for repeats" in said) == bool(kind)
    assert_named(check(tmp_path), words)


@slow
def test_more_nulls_where_there_were_many(tmp_path):
    log = lending(size=12_000).select("ts", "label", "score", x=pl.when(pl.col("customer_id") % 10 > 2).then("amount"))
    init(tmp_path, log)
    assert check(tmp_path).exit_code == 0
    save(tmp_path, in_last_week(log, some("x", None)))
    assert_named(check(tmp_path), "missing share of x")


@slow
def test_credit_points_are_turned_round_and_still_watched(tmp_path):
    log = lending(weeks=6).select("ts", "label", "score")
    points = (600 - 40 * (pl.col("score") / (1 - pl.col("score"))).log()).cast(int)
    assert "low scores are taken to be positive" in init(tmp_path, log.with_columns(score=points))
    assert check(tmp_path).exit_code == 0
    save(tmp_path, in_last_week(log, odds(2)).with_columns(score=points))
    assert_named(check(tmp_path), "prevalence")
    noise = in_last_week(log, lambda week: week.with_columns(pl.col("score").shuffle(seed=0)))
    save(tmp_path, noise.with_columns(score=points))
    assert_named(check(tmp_path), "roc_auc")


def test_labels_that_have_stopped_are_no_pass_and_no_delay_is_guessed(tmp_path):
    log = in_last_week(lending(weeks=5, size=600).select("ts", "label", "score"), some("label", None, U < 1))
    assert "--label-delay" in init(tmp_path, log)
    assert check(tmp_path).exit_code == 3


def test_a_week_without_rows_is_a_fall_in_volume(started):
    folder, log = started
    save(folder, log)
    assert_named(check(folder, as_of=monday(7) + timedelta(hours=2)), "volume has fallen: the slice has no rows")


def test_the_overall_finding_is_not_buried(tmp_path):
    log = lending(weeks=4, size=3000).select("ts", "label", "score", "amount", g=pl.col("loan") % 12)
    init(tmp_path, in_last_week(log, INCIDENTS["cents to dollars"][0]), "--by", "g")
    assert check(tmp_path).reasons[0].startswith("Overall, the stability index of amount")


@slow
@pytest.mark.parametrize("flags", [BY, ()])
def test_healthy_nights_are_quiet(flags, tmp_path):
    log = lending(weeks=17, seed=3, growth=0.01).filter(pl.col("ts") > monday(0) + timedelta(days=5))
    nights = [monday(15) + timedelta(days=day, hours=2) for day in range(8)]
    init(tmp_path, log.filter(pl.col("ts") < nights[0]), *flags)
    for night in nights:
        save(tmp_path, log if night.day % 2 == bool(flags) else log.filter(pl.col("ts") < night))
        verdict = check(tmp_path, as_of=night if night.day % 2 == bool(flags) else None)
        assert verdict.exit_code == 0, (night, verdict.reasons)


@slow
@pytest.mark.parametrize(("every", "weeks", "size", "days"), [("1d", 3, 12_000, 1), ("1mo", 70, 400, 30)])
def test_weekends_and_short_months_are_no_incident(every, weeks, size, days, tmp_path):
    init(tmp_path, lending(weeks=weeks, size=size, seed=4), *BY, "--every", every)
    for back in range(7 if every == "1d" else 3):
        verdict = check(tmp_path, as_of=monday(weeks) - timedelta(days=back * days))
        assert verdict.exit_code == 0, verdict.reasons
