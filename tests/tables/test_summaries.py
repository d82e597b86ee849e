"""The tables with one row per group: metrics, binary, multiclass and regression."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm
from plmetrics.core.registry import REGISTRY

# Values for the options that a metric cannot do without.
NEEDED = {"k": 1, "beta": 2.0, "fp": -1.5, "fn": -4.0, "quantile": 0.8, "fpr": 0.2, "precision": 0.6, "share": 0.25}
NEEDED |= {"power": 1.5, "level": 0.9, "scale": 2, "lower": "other", "upper": 10, "quantiles": {0.3: "other"}}


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(1)
    n = 240
    score, grade = rng.integers(1, 20, n) / 20, rng.integers(0, 3, n)
    frame = pl.DataFrame(
        {
            "segment": rng.choice(["north", "east", "south"], n),
            "label": (rng.random(n) < score).astype(int),
            "score": score,
            "other": rng.random(n),
            "grade": grade,
            "guess": np.where(rng.random(n) < 0.6, grade, rng.integers(0, 3, n)),
            "amount": 10 * score + rng.normal(5, 1, n),
            "w": rng.integers(0, 4, n) / 2,
        }
    )
    holes = {"label": 17, "score": 19, "grade": 23, "amount": 29, "w": 31}
    return frame.with_columns(pl.when(pl.int_range(n) % step > 0).then(name) for name, step in holes.items())


@pytest.fixture(scope="module")
def clean(log):
    return log.drop_nulls().filter(pl.col("w") > 0)


def registered(*tasks):
    return {name: d for name, d in REGISTRY.items() if d.task in tasks}


def options_for(definition, **offered):
    return {name: value for name, value in offered.items() if name in definition.signature.parameters}


def assert_equals_expressions(log, table, inputs, definitions, by, weight, **shared):
    specs = [pm.metric(name, **options_for(d, **NEEDED)) for name, d in definitions.items()]
    exprs = [
        getattr(pm, name)(*inputs[: 1 if d.own_predictions else 2], weight=weight, **options_for(d, **NEEDED, **shared))
        for name, d in definitions.items()
    ]
    got = getattr(log.eval, table)(*inputs, metrics=specs, by=by, weight=weight, **shared)
    expected = log.group_by(by).agg(exprs).sort(by) if by else log.select(exprs)
    assert len(definitions) > 5
    assert_frame_equal(got.select(expected.columns), expected, rel_tol=1e-10, abs_tol=1e-12)


@pytest.mark.parametrize(("by", "weight"), [(None, None), ("segment", None), (None, "w"), ("segment", "w")])
class TestEveryMetricEqualsItsExpression:
    def test_binary(self, log, by, weight):
        definitions = registered("classification", "ranking", "probability")
        assert_equals_expressions(log, "binary", ("label", "score"), definitions, by, weight, threshold=0.4)

    def test_multiclass(self, log, by, weight):
        definitions = {name: d for name, d in registered("classification").items() if "labels" in d.options}
        assert_equals_expressions(log, "multiclass", ("grade", "guess"), definitions, by, weight, average="weighted")

    def test_regression(self, log, by, weight):
        assert_equals_expressions(log, "regression", ("amount", "score"), registered("regression"), by, weight)


@pytest.mark.parametrize("weight", [None, "w"])
class TestDefaultsAgreeWithScikitLearn:
    def check(self, table, clean, weight, expected):
        assert table["segment"].to_list() == ["east", "north", "south"]
        for row in table.iter_rows(named=True):
            part = clean.filter(segment=row["segment"])
            wanted = expected(part, {"sample_weight": part[weight].to_numpy() if weight else None})
            assert {name: row[name] for name in wanted} == pytest.approx(wanted, rel=1e-10)

    def test_binary(self, clean, weight):
        def expected(part, w):
            y, s = part["label"].to_numpy(), part["score"].to_numpy()
            return {
                "accuracy": sk.accuracy_score(y, s >= 0.5, **w),
                "precision": sk.precision_score(y, s >= 0.5, **w),
                "recall": sk.recall_score(y, s >= 0.5, **w),
                "f1": sk.f1_score(y, s >= 0.5, **w),
                "mcc": sk.matthews_corrcoef(y, s >= 0.5, **w),
                "roc_auc": sk.roc_auc_score(y, s, **w),
                "average_precision": sk.average_precision_score(y, s, **w),
            }

        self.check(clean.eval.binary("label", "score", by="segment", weight=weight), clean, weight, expected)

    def test_multiclass(self, clean, weight):
        def expected(part, w):
            y, p = part["grade"].to_numpy(), part["guess"].to_numpy()
            return {
                "accuracy": sk.accuracy_score(y, p, **w),
                "balanced_accuracy": sk.balanced_accuracy_score(y, p, **w),
                "precision": sk.precision_score(y, p, average="macro", **w),
                "recall": sk.recall_score(y, p, average="macro", **w),
                "f1": sk.f1_score(y, p, average="macro", **w),
                "mcc": sk.matthews_corrcoef(y, p, **w),
                "cohen_kappa": sk.cohen_kappa_score(y, p, **w),
            }

        self.check(clean.eval.multiclass("grade", "guess", by="segment", weight=weight), clean, weight, expected)

    def test_regression(self, clean, weight):
        def expected(part, w):
            y, p = part["amount"].to_numpy(), part["score"].to_numpy()
            mean = np.average(y, weights=w["sample_weight"])
            return {
                "target_mean": mean,
                "target_std": np.average((y - mean) ** 2, weights=w["sample_weight"]) ** 0.5,
                "mse": sk.mean_squared_error(y, p, **w),
                "rmse": sk.root_mean_squared_error(y, p, **w),
                "mae": sk.mean_absolute_error(y, p, **w),
                "r2": sk.r2_score(y, p, **w),
                "bias": np.average(p - y, weights=w["sample_weight"]),
            }

        self.check(clean.eval.regression("amount", "score", by="segment", weight=weight), clean, weight, expected)


def test_the_textbook_matrix():
    cells = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 1, 0], "w": [200, 300, 100, 400]})
    names = ["accuracy", "precision", "recall", "f1", "cohen_kappa", "mcc"]
    got = cells.eval.binary("y", y_pred="p", weight="w", metrics=names).select(names).row(0)
    assert got == pytest.approx((0.6, 2 / 3, 0.4, 0.5, 0.2, 21**-0.5))


@pytest.mark.parametrize("table", ["binary", "multiclass", "regression"])
def test_sizes_count_rows_and_not_weights(table):
    df = pl.DataFrame({"y": [1, 1, 0, None, 1, 1, 1], "p": [1, 0, 0, 1, None, 1, 1], "w": [2.0, 0.5, 4, 1, 1, 0, None]})
    plain = getattr(df.eval, table)("y", "p")
    weighted = getattr(df.eval, table)("y", "p", weight="w")
    assert plain.select("n", "n_missing").row(0) == (5, 2)
    assert "weight_sum" not in plain.columns
    assert weighted.select("n", "n_missing", "weight_sum").row(0) == (3, 3, 6.5)
    if table == "binary":
        assert (plain["n_positive"].item(), weighted["n_positive"].item()) == (4, 2)


@pytest.mark.parametrize("table", ["binary", "multiclass", "regression"])
class TestNoData:
    df = pl.DataFrame({"g": ["a", "a", "b", "b", None], "y": [1, 0, None, None, 1], "p": [1, 0, 1, 0, 0]})

    def test_an_empty_frame_has_one_row_of_nulls(self, table):
        row = getattr(self.df.clear().eval, table)("y", "p").row(0, named=True)
        assert row == {name: 0 if name in ("n", "n_missing", "n_positive") else None for name in row}

    def test_an_empty_frame_has_no_groups_and_the_usual_schema(self, table):
        got = getattr(self.df.clear().eval, table)("y", "p", by="g")
        assert_frame_equal(got, getattr(self.df.eval, table)("y", "p", by="g").clear())

    def test_a_group_of_nulls_and_a_null_key_keep_their_rows(self, table):
        got = getattr(self.df.eval, table)("y", "p", by="g")
        assert got.select("g", "n", "n_missing").rows() == [(None, 1, 0), ("a", 2, 0), ("b", 0, 2)]
        assert set(got.drop("g", cs.matches("^n($|_)")).row(2)) == {None}

    def test_columns_of_the_null_dtype(self, table):
        got = getattr(pl.DataFrame({"y": [None], "p": [None]}).eval, table)("y", "p")
        assert got.select("n", "n_missing").row(0) == (0, 1)


class TestModels:
    @pytest.mark.parametrize(
        ("table", "y", "models"),
        [
            ("binary", "label", {"z": "score", "a": 1 - pl.col("other")}),
            ("multiclass", "grade", {"z": "guess", "a": "label"}),
            ("regression", "amount", {"z": "score", "a": "guess"}),
        ],
    )
    def test_each_model_gets_its_own_table_in_the_given_order(self, log, table, y, models):
        method = getattr(log.eval, table)
        got = method(y, models, by="segment", weight="w")
        assert got.select("segment", "model").rows() == [(s, m) for s in ("east", "north", "south") for m in "za"]
        assert got.columns[:3] == ["segment", "model", "n"]
        for name, column in models.items():
            assert_frame_equal(got.filter(model=name).drop("model"), method(y, column, by="segment", weight="w"))

    def test_each_model_may_have_a_threshold(self):
        df = pl.DataFrame({"y": [1, 1], "s": [0.3, 0.8]})
        got = df.eval.binary("y", {"a": "s", "b": "s"}, threshold={"b": 0.9, "a": 0.5}, metrics="recall")
        assert got.select("model", "recall").rows() == [("a", 0.5), ("b", 0.0)]


class TestMetricOptions:
    df = pl.DataFrame({"y": [1, 1, 1, 0], "s": [0.9, 0.5, 0.2, 0.6], "w": [1, 1, 2, 1], "amount": [70, 20, None, 5]})

    def test_they_override_the_table_for_that_metric_alone(self):
        metrics = [
            "recall",
            pm.metric("recall", weight="amount", threshold=0.8, alias="value"),
            pm.metric("recall", weight=None, alias="plain"),
            pm.metric("recall", where=pl.col("s") < 0.9, alias="hard"),
        ]
        got = self.df.eval.binary("y", "s", weight="w", metrics=metrics)
        assert got.row(0) == pytest.approx((4, 0, 3, 5.0, 2 / 4, 70 / 90, 2 / 3, 1 / 3))

    def test_a_metric_with_a_positive_class_is_not_averaged(self):
        df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
        got = df.eval.multiclass("y", "p", metrics=["recall", pm.metric("recall", pos_label="a", alias="of_a")])
        assert got.select("recall", "of_a").row(0) == (0.75, 0.5)

    def test_predicted_labels_serve_the_counts_and_scores_the_ranks(self):
        got = self.df.eval.binary("y", "s", y_pred=pl.col("w") == 2, metrics=["recall", "roc_auc", "precision"])
        assert got.row(0)[3:] == pytest.approx((1 / 3, 1 / 3, 1.0))

    def test_lower_is_positive_turns_counts_and_ranks(self):
        got = self.df.eval.binary("y", "s", lower_is_positive=True, metrics=["precision", "roc_auc"])
        assert got.row(0)[3:] == pytest.approx((1.0, 2 / 3))


class TestThreshold:
    logits = pl.DataFrame({"y": [1, 0, 1], "s": [2.0, 0.3, 0.1], "cut": [3.0, None, 0.0]})

    def test_the_default_flags_exactly_a_half(self):
        df = pl.DataFrame({"y": [1, 1], "s": [0.5, np.nextafter(0.5, 0)]})
        assert df.eval.binary("y", "s")["recall"].item() == 0.5

    def test_the_default_is_refused_outside_the_unit_interval(self):
        with pytest.raises(ValueError, match=r"'s' has scores outside \[0, 1\].*Pass threshold="):
            self.logits.eval.binary("y", "s")

    def test_rank_metrics_and_a_given_threshold_take_any_scale(self):
        assert self.logits.eval.binary("y", "s", metrics="roc_auc")["roc_auc"].item() == 0.5
        assert self.logits.eval.binary("y", "s", threshold=0)["precision"].item() == pytest.approx(2 / 3)

    def test_a_null_in_a_threshold_column_is_missing(self):
        got = self.logits.eval.binary("y", "s", threshold="cut", metrics="recall")
        assert got.row(0) == (2, 1, 2, 0.5)


class TestAbsentPositiveLabel:
    df = pl.DataFrame({"g": [1, 1, 2, 3], "y": ["fraud", "ok", "ok", "late"], "s": [0.9, 0.2, 0.1, 0.7]})

    @pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
    @pytest.mark.parametrize("by", [None, "g", "y"])
    def test_a_typo_is_refused_even_if_each_group_has_one_label(self, dtype, by):
        with pytest.raises(ValueError, match=r"binary: pos_label 'Fraud' occurs nowhere in y_true column 'y'"):
            self.df.cast({"y": dtype}).eval.binary("y", "s", pos_label="Fraud", by=by)

    def test_a_typo_in_one_metric_is_refused(self):
        with pytest.raises(ValueError, match="'Late' occurs nowhere"):
            self.df.eval.binary("y", "s", pos_label="fraud", metrics=pm.metric("recall", pos_label="Late"))

    def test_a_group_without_positives_is_no_typo(self):
        got = self.df.eval.binary("y", "s", pos_label="fraud", by="g")
        assert got.select("n_positive", "recall").rows() == [(1, 1.0), (0, None), (0, None)]

    def test_a_frame_of_one_label_is_no_typo(self):
        assert self.df.filter(y="ok").eval.binary("y", "s", pos_label="fraud")["accuracy"].item() == 1.0


class TestExpressionsAsColumns:
    def test_inputs_keys_and_weights(self, log):
        y, s, w = pl.col("grade") > 0, pl.col("score") ** 2, pl.col("w") + 1
        key = (pl.col("other") > 0.5).alias("high")
        got = log.eval.binary(y, s, weight=w, by=["segment", key])
        columns = log.with_columns(key, y=y, s=s, w=w)
        assert_frame_equal(got, columns.eval.binary("y", "s", weight="w", by=["segment", "high"]))

    def test_an_input_is_computed_before_grouping(self):
        df = pl.DataFrame({"g": [1, 2], "y": [0.0, 4.0]})
        assert df.eval.regression("y", pl.col("y").mean(), by="g")["bias"].to_list() == [2.0, -2.0]

    def test_selectors_as_keys(self):
        df = pl.DataFrame({"a": ["x", "x"], "b": ["q", "p"], "y": [1, 2]})
        assert df.eval.metrics(pl.col("y").sum(), by=cs.string()).rows() == [("x", "p", 2), ("x", "q", 1)]
        assert df.eval.metrics(pl.col("y").sum(), by=pl.concat_str(cs.string())).rows() == [("xp", 2), ("xq", 1)]

    def test_a_selector_matches_only_the_frames_own_columns(self):
        df = pl.DataFrame({"g": [7], "y": [10.0], "p": [1.0]})
        got = df.eval.regression(pl.col("y") * 2, pl.sum_horizontal(cs.numeric()), by="g")
        assert got["bias"].item() == 18 - 20
        got = df.eval.metrics(cs.float().sum(), by=(pl.col("y") / 2).alias("half"))
        assert got.to_dicts() == [{"half": 5.0, "y": 10.0, "p": 1.0}]

    @pytest.mark.parametrize("name", ["__key0", "__input0", "__term0", "__cell0", "__out0", "n", "*", "^a.*$", ""])
    def test_no_column_name_is_special(self, log, name):
        renamed = log.rename({"guess": name})
        y = pl.col("grade") + 0
        expected = log.eval.multiclass(y, "guess", by="segment")
        assert_frame_equal(renamed.eval.multiclass(y, name, by="segment"), expected)


class TestMetricsTable:
    def test_it_equals_a_sorted_group_by(self, log):
        exprs = [pm.roc_auc("label", "score", weight="w"), pm.mae("amount", "score")]
        got = log.eval.metrics(exprs[0], (e for e in exprs[1:]), rows=pl.len(), by="segment")
        assert_frame_equal(got, log.group_by("segment").agg(*exprs, rows=pl.len()).sort("segment"))

    def test_lists_and_structs_are_aggregates_too(self):
        df = pl.DataFrame({"y": [1, 0], "p": [1, 1]})
        got = df.eval.metrics(pm.confusion_counts("y", "p").struct.unnest(), pl.col("y").implode())
        assert got.to_dicts() == [{"tp": 1, "fp": 1, "fn": 0, "tn": 0, "y": [1, 0]}]


def binary(**options):
    return lambda e: e.binary(**{"y_true": "label", "y_score": "score", **options})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (binary(metrics=["roc_acu"]), ValueError, "binary: .*Did you mean 'roc_auc'"),
        (binary(y_score="scroe"), ValueError, "binary: y_score column 'scroe'.*Did you mean 'score'"),
        (binary(by="Segment"), ValueError, "by column 'Segment'.*Did you mean 'segment'"),
        (binary(weight=pl.col("amout") * 2), ValueError, "weight column 'amout'.*Did you mean 'amount'"),
        (lambda e: e.metrics(pm.mae("amount", "scroe")), ValueError, "metrics: .*Did you mean 'score'"),
        (lambda e: pm.metric("recall", treshold=1), TypeError, "recall: .*Did you mean 'threshold'"),
        (binary(metrics=["rmse"]), ValueError, "cannot hold rmse, a regression metric"),
        (binary(metrics=[]), ValueError, "binary: metrics is empty"),
        (binary(metrics={"r": "recall"}), TypeError, "alias="),
        (binary(metrics=[pm.recall("label", "guess")]), TypeError, "given by its name"),
        (binary(by=pl.col("segment").alias("n")), ValueError, "called 'n'. Rename the key"),
        (binary(by=pl.col("segment").alias("model"), y_score={"a": "score"}), ValueError, "called 'model'"),
        (binary(metrics=["f1", pm.metric("f1", threshold=0.2)]), ValueError, "called 'f1'.*alias"),
        (lambda e: e.metrics(pl.len(), pl.len()), ValueError, "called 'len'.*alias"),
        (binary(by={"segment", "grade"}), TypeError, "list of them, not set"),
        (binary(y_score=["score", "other"]), TypeError, "Several models are given as"),
        (binary(y_score=cs.float()), TypeError, "y_score must be one column"),
        (binary(y_score={}), ValueError, "several models"),
        (binary(y_score={"a": "score"}, threshold={"b": 0.5}), ValueError, "must name the same models"),
        (binary(y_score=None), TypeError, "pass y_score"),
        (binary(y_pred="label", threshold=0.5), ValueError, "Pass only one"),
        (binary(y_score=None, y_pred="label", metrics="roc_auc"), ValueError, "roc_auc needs scores"),
        (binary(y_score=None, y_pred="label", lower_is_positive=True), ValueError, "applies to scores"),
        (binary(lower_is_positive=True, metrics="brier"), ValueError, "brier needs the probability"),
        (binary(y_true="segment"), TypeError, "'segment' must be Boolean or 0/1.*pos_label="),
        (lambda e: e.multiclass("grade", "guess", average="mean", metrics="mcc"), ValueError, "average='mean'"),
        (lambda e: e.multiclass("grade", "guess", zero_division=2, metrics="mcc"), ValueError, "zero_division"),
        (lambda e: e.metrics("roc_auc"), TypeError, "pass one or more expressions"),
        (lambda e: e.metrics(pl.len(), weight=pl.col("w")), TypeError, "A weight goes inside each metric"),
        (lambda e: e.metrics(pm.residual("amount", "score"), by="segment"), TypeError, "a value for each row"),
    ],
)
def test_a_wrong_call_is_refused_before_any_row_is_read(log, call, error, message):
    with pytest.raises(error, match=message):
        call(log.lazy().eval)
