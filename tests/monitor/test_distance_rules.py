"""Rules on the Jensen-Shannon, Kolmogorov-Smirnov and Wasserstein distances."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from commands import call, table
from monitors import make_log
from polars import col
from scipy import stats

import plmetrics as pm
from plmetrics.drift.distances import ON_BINS, ON_ROWS, Distribution, Pair

MEASURES = [*ON_BINS, *ON_ROWS]
every_measure = pytest.mark.parametrize("measure", MEASURES)
UNTIL = date(2026, 1, 5) + timedelta(weeks=4)
HEALTHY = make_log(12, 400, seed=3)


def moved(by, weeks):
    return HEALTHY.with_columns(x=col("x") + by * ((col("g") == "a") & col("week").is_in(weeks)))


def rules(measure, data=(), **rule):
    data = {"truth": "y", "score": "s", "by": "g", "time": "ts", "every": "1w", **dict(data)}
    listed = [{"metric": measure, "columns": "x", "max": 0, **rule}]
    return {"false_alarms_per": "1y", "data": data, "reference": {"until": UNTIL}, "rule": listed}


@pytest.mark.slow
@every_measure
def test_a_move_fails_with_the_value_of_the_table(measure):
    log = moved(1, [11]).with_columns(w=1 + (col("x") > 0), x=pl.when(col("s") > 0.1).then("x"))
    verdict = pm.check(rules(measure, {"weight": "w"}, max=0.05), data=log)
    first = verdict.findings.row(0, named=True)
    assert (verdict.exit_code, first["segment"]) == (1, "g = a")
    own = log.filter(g="a")
    expected = own.filter(week=11).eval.stability(
        "x", reference=own.filter(col("week") < 4), weight="w", measures=measure
    )
    assert first["value"] == pytest.approx(expected[measure].item())


@every_measure
@pytest.mark.slow
def test_noise_passes_unless_the_rule_judges_the_point(measure):
    assert pm.check(rules(measure), data=HEALTHY).exit_code == 0
    assert pm.check(rules(measure, point=True, max=0.001), data=HEALTHY).exit_code == 1
    assert pm.check(rules(measure, point=True, max=0.5), data=HEALTHY).exit_code == 0


@pytest.mark.slow
@every_measure
def test_a_small_move_adds_up_and_a_backtest_sees_it(measure):
    log = moved(0.28, range(6, 12))
    first = pm.check(rules(measure), data=log).findings.row(0, named=True)
    assert (first["status"], first["segment"], first["slices"] > 1) == ("fail", "g = a", True)
    codes = pm.backtest(rules(measure), data=log)["exit_code"].to_list()
    assert (codes[:2], codes[-1]) == ([0, 0], 1)


@pytest.mark.slow
def test_the_page_draws_each_distance(tmp_path):
    spec = rules("stability_index")
    spec["rule"] += [rules(measure)["rule"][0] for measure in MEASURES]
    pm.check(spec, data=moved(1, [11]), report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    for words in ("Jensen-Shannon distance", "Kolmogorov-Smirnov distance", "Wasserstein distance (normed)"):
        assert f"{words} of x in g = a (failed)" in page


@pytest.mark.slow
def test_what_cannot_be_measured_never_passes(tmp_path):
    for value in (None, float("inf")):
        log = HEALTHY.with_columns(x=pl.when(col("week") < 11).then("x").otherwise(value))
        assert pm.check(rules("wasserstein"), data=log).exit_code != 0
    with pytest.raises(TypeError, match="needs numbers or times"):
        pm.check(rules("kolmogorov_smirnov", columns="g"), data=HEALTHY)
    HEALTHY.filter(col("week") < 4).eval.reference("x").save(tmp_path / "saved.json")
    saved = {"reference": {"path": str(tmp_path / "saved.json")}}
    assert pm.check(rules("jensen_shannon") | saved, data=moved(2, [11])).exit_code == 1
    with pytest.raises(ValueError, match="has only bins"):
        pm.check(rules("wasserstein") | saved, data=HEALTHY)


@pytest.mark.slow
def test_the_command_takes_measures(tmp_path):
    HEALTHY.write_parquet(path := tmp_path / "log.parquet")
    flags = [str(path), "--columns", "x", "--reference-where", "week < 4", "--measures", "wasserstein,jensen_shannon"]
    found = table("stability", *flags)
    assert found.columns[-2:] == ["wasserstein", "jensen_shannon"]
    expected = stats.wasserstein_distance(HEALTHY["x"], HEALTHY.filter(col("week") < 4)["x"])
    assert found["wasserstein"].item() == pytest.approx(expected)
    assert call("stability", *flags, "--per-bin").returncode == 2


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0.1, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_bounds_keep_their_level_on_skewed_and_weighted_values(spread, weighted):
    rng, alarms = np.random.default_rng(0), dict.fromkeys(ON_ROWS, 0)
    for _ in range(500):
        sides = [rng.lognormal(0, spread, n) for n in (100, 600)]
        pair = Pair.of(*(Distribution.of(x, x**0.5 if weighted else None, frequency=False) for x in sides), twins=False)
        for name, measure in ON_ROWS.items():
            alarms[name] += measure(pair).bounds(0.02)[0] > 0
    assert max(alarms.values()) <= 0.02 * 500
