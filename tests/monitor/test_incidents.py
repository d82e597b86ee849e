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
    folder, log = tmp_path_factory.mktemp("started"), lending()
    init(folder, log, *BY)
    return folder, log


@slow
@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_incident_after_init_is_named(incident, started):
    (folder, log), (change, words) = started, INCIDENTS[incident]
    save(folder, in_last_week(log, change))
    assert_named(check(folder), words)


@pytest.mark.parametrize(
    ("incidents", "columns"),
    [
        (["odds double", "segment vanishes", "new text", "nulls"], ["region", "channel", "amount"]),
        (["loaded twice", "new code", "cents to dollars", "no scores"], ["loan", "product", "amount"]),
        (["volume falls", "mix moves", "NaN scores"], ["region"]),
    ],
)
@pytest.mark.slow
def test_incidents_that_init_saw_in_a_small_csv_are_each_named(incidents, columns, tmp_path):
    log = with_ids(lending(weeks=3, size=2500, seed=1), "text")
    for name in incidents:
        log = in_last_week(log, INCIDENTS[name][0], seed=len(name))
    init(tmp_path, log.select("ts", "label", "score", *columns), *BY * ("region" in columns), name="log.csv")
    verdict = check(tmp_path)
    for name in incidents:
        assert_named(verdict, INCIDENTS[name][1])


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


@pytest.mark.slow
def test_labels_that_have_stopped_are_no_pass_and_no_delay_is_guessed(tmp_path):
    log = in_last_week(lending(weeks=5, size=600).select("ts", "label", "score"), some("label", None, U < 1))
    assert "--label-delay" in init(tmp_path, log)
    assert check(tmp_path).exit_code == 3


@slow
def test_a_week_without_rows_is_a_fall_in_volume(started):
    folder, log = started
    save(folder, log)
    assert_named(check(folder, as_of=monday(16) + timedelta(hours=2)), "volume has fallen: the slice has no rows")


@slow
def test_the_overall_finding_is_not_buried(tmp_path):
    log = lending(weeks=4, size=3000).select("ts", "label", "score", "amount", g=pl.col("loan") % 12)
    init(tmp_path, in_last_week(log, INCIDENTS["cents to dollars"][0]), "--by", "g")
    assert check(tmp_path).reasons[0].startswith("Overall, the stability index of amount")


@slow
def test_healthy_nights_are_quiet(tmp_path):
    log = lending(weeks=17, seed=3, growth=0.01).filter(pl.col("ts") > monday(0) + timedelta(days=5))
    nights = [monday(15) + timedelta(days=day, hours=2) for day in range(8)]
    log = log.select("ts", "label", "score", "region", "channel")
    init(tmp_path, log.filter(pl.col("ts") < nights[0]), *BY)
    for night in nights:
        cut = check(tmp_path, data=log.filter(pl.col("ts") < night))
        for verdict in cut, check(tmp_path, data=log, as_of=night):
            assert verdict.exit_code == 0, (night, verdict.reasons)


@slow
@pytest.mark.parametrize(("every", "weeks", "size", "days"), [("1d", 3, 12_000, 1), ("1mo", 80, 400, 30)])
def test_weekends_and_short_months_are_no_incident(every, weeks, size, days, tmp_path):
    log = lending(weeks=weeks, size=size, seed=4).select("ts", "label", "score", "channel")
    init(tmp_path, log, "--every", every)
    for back in range(1, 4):
        verdict = check(tmp_path, as_of=monday(weeks) - timedelta(days=back * days))
        assert verdict.exit_code == 0, verdict.reasons
