"""Closed-form intervals against independent formulas, and what every interval refuses."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special, stats
from statsmodels.stats.proportion import proportion_confint
from support import CHANCES, GRADES, log

import plmetrics as pm

Z = stats.norm.ppf(0.975)


def ends(table, name, row=0):
    return table[f"{name}_low"][row], table[f"{name}_high"][row]


def near(pair):
    return pytest.approx(tuple(pair), rel=1e-7, abs=1e-9)


def wilson(hits, n, level=0.95):
    return near(proportion_confint(hits, n, 1 - level, "wilson"))


@pytest.mark.parametrize(("hits", "n"), [(5, 5), (0, 5), (1, 2), (7, 20), (999, 1000)])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_a_proportion_has_wilsons_interval(hits, n, level):
    df = pl.DataFrame({"y": [1] * n + [0] * 3, "p": [1] * hits + [0] * (n - hits) + [0, 0, 1]})
    table = df.eval.binary("y", y_pred="p", metrics=["recall", "fnr", "precision", "accuracy"], ci=level)
    assert ends(table, "recall") == wilson(hits, n, level)
    assert ends(table, "fnr") == wilson(n - hits, n, level)
    assert ends(table, "accuracy") == wilson(hits + 2, n + 3, level)
    assert ends(table, "precision") == wilson(hits, hits + 1, level)
    assert ends(df.eval.per_class("y", "p", metrics="recall", ci=level), "recall", 1) == wilson(hits, n, level)
    grades = pl.DataFrame({"y": np.arange(n) % 3, "p": (np.arange(n) + (np.arange(n) >= hits)) % 3})
    assert ends(grades.eval.multiclass("y", "p", metrics="accuracy", ci=level), "accuracy") == wilson(hits, n, level)


def test_each_class_of_each_group_has_wilsons_interval():
    table = log().head(101).eval.per_class("animal", "sighted", by="group", metrics=["precision", "recall"], ci=0.95)
    assert table.height == 8
    for i, (group, label) in enumerate(table.select("group", "label").rows()):
        rows = log().filter(group=group)
        actual, said = rows["animal"] == label, rows["sighted"] == label
        assert ends(table, "recall", i) == wilson((actual & said).sum(), actual.sum())
        assert ends(table, "precision", i) == wilson((actual & said).sum(), said.sum())


@pytest.mark.parametrize("route", [{"weight": "weight"}, {"cluster": "repeats"}, {"ci_method": "bootstrap"}])
def test_a_class_has_the_interval_of_that_class_against_the_rest(route):
    rows, options = log().head(101), {"metrics": ["recall", "f1"], "ci": 0.95, "resamples": 50, **route}
    each = rows.eval.per_class("animal", "sighted", **options).filter(label="owl")
    one = rows.eval.binary(pl.col("animal") == "owl", y_pred=pl.col("sighted") == "owl", **options)
    for name in options["metrics"]:
        assert ends(each, name) == near(ends(one, name))


@pytest.mark.parametrize("route", [{}, {"ci_method": "bootstrap"}, {"cluster": "grade"}, {"weight_kind": "frequency"}])
def test_a_metrics_own_where_equals_filtering(route):
    names, options = ["f1", "roc_auc", "ks", "brier"], {"ci": 0.95, "resamples": 20, "weight": "repeats", **route}
    kept = pl.when(pl.col("graded") != 5).then(pl.col("amount") > 10)
    found = log().eval.binary("label", "score", metrics=[pm.metric(name, where=kept) for name in names], **options)
    wanted = log().filter(kept).eval.binary("label", "score", metrics=names, **options)
    for name in names:
        assert ends(found, name) == near(ends(wanted, name))


def test_a_perfect_average_over_classes_rests_on_the_rare_class():
    df = pl.DataFrame({"y": [1] * 3 + [0] * 97}).with_columns(a=1.0 - pl.col("y"), b=1.0 * pl.col("y"))
    table = df.eval.multiclass("y", ["a", "b"], labels=[0, 1], metrics=["recall", "roc_auc"], ci=0.95, resamples=50)
    # The mean of two proportions has the variance of one on this many rows.
    n = 4 / (1 / 3 + 1 / 97)
    assert ends(table, "recall") == wilson(n, n)
    assert ends(table, "roc_auc") == wilson(3, 3)


@pytest.mark.parametrize("scale", [1e-200, 1e190])
@pytest.mark.parametrize("cluster", [None, "grade"])
def test_weights_whose_squares_leave_the_range_of_floats_give_no_closed_form(scale, cluster):
    options = {"weight": pl.col("weight") * scale, "cluster": cluster, "ci": 0.95}
    table = log().eval.binary("label", "score", metrics=["f1", "brier"], **options)
    assert ends(table, "f1") == ends(table, "brier") == (None, None)


def test_a_count_of_none_or_all_has_some_width():
    df = pl.DataFrame({"y": [1] * 50, "p": [1] * 50})
    table = df.eval.binary("y", y_pred="p", metrics=["false_negatives", "true_positives"], ci=0.95)
    assert ends(table, "true_positives") == near(50 * np.array(proportion_confint(50, 50, method="wilson")))
    # The score bound of a Poisson count of 0.
    assert ends(table, "false_negatives") == near((0, Z**2))


def delong(y, score):
    gaps = score[y == 1][:, None] - score[y == 0]
    wins = (np.sign(gaps) + 1) / 2
    return wins.mean(), np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))


@pytest.mark.parametrize("route", [{}, {"weight": pl.lit(2.5)}, {"weight": "repeats", "weight_kind": "frequency"}])
@pytest.mark.parametrize("kernel", ["numpy", "native"])
@pytest.mark.parametrize("flip", [False, True])
def test_delong_equals_the_sum_over_all_pairs(route, kernel, flip):
    rng = np.random.default_rng(1)
    y = rng.integers(0, 2, 150)
    tied = np.where(np.arange(150) < 100, (rng.normal(size=150) + y).round(), rng.normal(size=150) + 3 * y)
    df = pl.DataFrame({"g": np.arange(150) // 50, "y": y, "s": tied, "repeats": rng.integers(1, 4, 150)})
    metrics = [pm.metric(name, kernel=kernel) for name in ("roc_auc", "gini")]
    shared = {"metrics": metrics, "by": "g", "ci": 0.95, "lower_is_positive": flip, **route}
    plain, logit = (df.eval.binary("y", "s", ci_method=method, **shared) for method in ("delong", "auto"))
    for g in range(3):
        rows = df.filter(g=g)
        times = rows["repeats"] if "weight_kind" in route else 1
        auc, se = delong(np.repeat(rows["y"].to_numpy(), times), np.repeat(rows["s"].to_numpy(), times) * (-1) ** flip)
        reach = np.array([-Z, Z]) * se
        stretched = special.expit(special.logit(auc) + reach / (auc * (1 - auc)))
        for table, wanted in (plain, np.clip(auc + reach, 0, 1)), (logit, stretched):
            assert ends(table, "roc_auc", g) == near(wanted)
            assert ends(table, "gini", g) == near(2 * wanted - 1)


def test_a_mean_has_students_interval_and_a_total_is_n_times_it():
    rows = log().head(60)
    error = (rows["predicted"] - rows["observed"]).to_numpy()
    table = rows.eval.regression("observed", "predicted", metrics=["bias", "mse", "rmse", "sse"], ci=0.9)
    assert ends(table, "bias") == near(stats.ttest_1samp(error, 0).confidence_interval(0.9))
    squares = error**2
    wanted = squares.mean() * np.exp(stats.t.ppf([0.05, 0.95], 59) * stats.sem(squares) / squares.mean())
    assert ends(table, "mse") == near(wanted)
    assert ends(table, "rmse") == near(np.sqrt(wanted))
    assert ends(table, "sse") == near(60 * wanted)


@pytest.mark.parametrize("cluster", [None, "c"])
@pytest.mark.slow
def test_a_weighted_mean_has_the_sandwich_interval(cluster):
    import statsmodels.api as sm

    rows = log().head(60).with_columns(c=pl.int_range(60) // 4)
    model = sm.WLS((rows["predicted"] - rows["observed"]).to_numpy(), np.ones(60), rows["weight"].to_numpy())
    kind = {"cov_type": "cluster", "cov_kwds": {"groups": rows["c"].to_numpy()}} if cluster else {"cov_type": "HC1"}
    table = rows.eval.regression("observed", "predicted", metrics="bias", weight="weight", cluster=cluster, ci=0.95)
    assert ends(table, "bias") == near(model.fit(use_t=True, **kind).conf_int()[0])


@pytest.mark.parametrize("offset", [0, 1e6])
def test_r2_has_the_interval_of_its_influence_function(offset):
    rows = log().head(60)
    y, p = rows["observed"].to_numpy(), rows["predicted"].to_numpy()
    errors, spread = (y - p) ** 2, (y - y.mean()) ** 2
    share = errors.sum() / spread.sum()
    se = stats.sem((errors - share * spread) / spread.mean())
    table = pl.DataFrame({"y": y + offset, "p": p + offset}).eval.regression("y", "p", metrics="r2", ci=0.95)
    assert ends(table, "r2") == near(1 - share * np.exp(stats.t.ppf([0.975, 0.025], 59) * se / share))


ROUTES = [{}, {"weight": "w"}, {"weight": "k", "weight_kind": "frequency"}, {"cluster": "c"}]


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("right", [True, False])
def test_a_model_that_is_always_right_or_wrong_never_has_zero_width(route, right):
    i = np.arange(12)
    df = pl.DataFrame({"y": i % 2, "g": i % 3, "w": 0.1 + i / 7, "k": 1 + i % 4, "c": i // 2})
    df = df.with_columns(s=(pl.col("y") == right) * 0.6 + i / 40, h=(pl.col("g") + (not right)) % 3)
    tables = [
        df.eval.binary("y", "s", ci=0.95, resamples=50, **route),
        df.eval.multiclass("g", "h", ci=0.95, resamples=50, **route),
        df.eval.per_class("g", "h", ci=0.95, resamples=50, **route),
    ]
    for table in tables:
        names = [name.removesuffix("_low") for name in table.columns if name.endswith("_low")]
        widths = {name: (table[f"{name}_high"] - table[f"{name}_low"]).fill_null(0).min() for name in names}
        assert widths and min(widths.values()) > (0.01 if right else 1e-9), widths


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_models_slices_and_baselines_each_equal_their_own_call(method):
    rows, options = log().head(101), {"ci": 0.9, "ci_method": method, "resamples": 20}
    table = rows.eval.binary("label", {"a": "score", "b": "cut"}, time="day", every="1d", baseline=True, **options)
    assert table.height == 4
    assert not [name for name in table.columns if name.endswith(("baseline_low", "baseline_high"))]
    for row in table.iter_slices(1):
        score = {"a": "score", "b": "cut"}[row["model"].item()]
        alone = rows.filter(day=row["day"].item()).eval.binary("label", score, **options)
        assert_frame_equal(row.select(alone.columns), alone)
    classes = rows.eval.per_class("grade", {"a": "graded"}, time="day", every="1d", **options).tail(4)
    alone = rows.tail(41).eval.per_class("grade", "graded", **options)
    assert_frame_equal(classes.select(alone.columns), alone)


TABLES = {
    "binary": lambda df, **o: df.eval.binary("label", "score", **o),
    "multiclass": lambda df, **o: df.eval.multiclass("grade", CHANCES, labels=GRADES, **o),
    "regression": lambda df, **o: df.eval.regression("observed", "predicted", **o),
    "per_class": lambda df, **o: df.eval.per_class("grade", "graded", **o),
}
every_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


@every_table
@pytest.mark.parametrize(
    ("options", "named"),
    [
        *(({"ci": level}, "ci") for level in (0, 1, 95, -0.5, float("nan"), True, "0.95")),
        ({"ci": 0.95, "ci_method": "wald"}, "ci_method"),
        ({"ci": 0.95, "ci_method": "delong"}, "delong"),
        ({"ci": 0.95, "resamples": 0}, "resamples"),
        ({"ci": 0.95, "resamples": 10**9}, "resamples"),
        ({"ci": 0.95, "seed": -1}, "seed"),
        ({"ci": 0.95, "seed": 0.5}, "seed"),
        ({"ci": 0.95, "weight_kind": "survey"}, "weight_kind"),
        ({"ci": 0.95, "cluster": "nowhere"}, "nowhere"),
        ({"cluster": "day"}, "need a level"),
        ({"ci_method": "bootstrap"}, "need a level"),
    ],
)
def test_bad_options_are_refused_at_the_call(table, options, named):
    with pytest.raises((ValueError, TypeError, pl.exceptions.ColumnNotFoundError), match=named):
        table(log().lazy(), **options)


def test_a_metric_of_several_numbers_is_refused():
    with pytest.raises(ValueError, match="not one number"):
        log().lazy().eval.binary("label", "score", metrics="confusion_counts", ci=0.95)


def spoiled(column, value):
    return log().head(30).with_columns(pl.when(pl.int_range(30) == 7).then(value).otherwise(column).alias(column))


WAYS = [{}, {"ci_method": "bootstrap"}, {"weight_kind": "frequency"}, {"cluster": "repeats"}]


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        *((table, "weight", -50.0) for table in ("binary", "multiclass", "per_class")),
        ("binary", "weight", np.inf),
        ("binary", "label", 2),
        ("multiclass", "grade", 4),
        ("regression", "predicted", np.inf),
    ],
)
@pytest.mark.slow
def test_a_wrong_value_raises_as_it_does_without_an_interval(table, column, value):
    rows = spoiled(column, value)
    with pytest.raises(ValueError, match=column) as plain:
        TABLES[table](rows, weight="weight")
    for way in WAYS:
        with pytest.raises(ValueError, match=column) as found:
            TABLES[table](rows, weight="weight", ci=0.95, resamples=10, **way)
        assert str(found.value).split(": ", 1)[1] == str(plain.value).split(": ", 1)[1]


@every_table
def test_a_null_cluster_is_refused(table):
    with pytest.raises(ValueError, match="has a null"):
        table(spoiled("repeats", None), ci=0.95, resamples=10, cluster="repeats")


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("route", [{}, {"weight": "weight"}, {"weight": "repeats", "weight_kind": "frequency"}])
def test_intervals_of_counts_stream(tmp_path, by, route):
    log().write_parquet(tmp_path / "log.parquet")
    plan = pl.scan_parquet(tmp_path / "log.parquet").eval.binary("label", y_pred="guess", by=by, ci=0.95, **route)
    graph = plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    assert "in-memory-map" not in graph
    assert "implode" not in graph
    assert_frame_equal(plan.collect(engine="streaming"), plan.collect(engine="in-memory"))


def test_a_two_class_brier_interval_stays_below_one():
    df = pl.DataFrame({"y": [1, 1, 0], "s": [0.0, 0.05, 0.6]})
    value, high = df.eval.binary("y", "s", metrics="brier", ci=0.95).select("brier", "brier_high").row(0)
    assert value < high <= 1
