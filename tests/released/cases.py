"""The calls behind the fixtures. The generator and the tests read the same lists, so change none of the entries."""

from dataclasses import dataclass, field
from functools import cache

import polars as pl

import plmetrics as pm

from .stored import FIXTURES

m = pm.metric
CLASSES = ["cat", "dog", "owl"]
CLASS_SCORES = ["p_cat", "p_dog", "p_owl"]


@cache
def rows():
    return pl.read_parquet(FIXTURES / "rows.parquet")


def many_scores():
    """More distinct scores than a bounded state has cells. Whole-number arithmetic makes them the same everywhere."""
    i = pl.col("id")
    step = i * 7919 % 40_009
    return pl.select(id=pl.int_range(36_000)).with_columns(y=i * 104_729 % 40_013 < step, score=step / 65_536)


def define_own_metrics():
    """Every form that `define_metric` has. The root `conftest.py` forgets them after each test."""

    @pm.define_metric(direction="higher", bounds=(0, 1))
    def hit(tp, fp):
        return tp / (tp + fp)

    @pm.define_metric(direction="higher")
    def calm(tn):
        return tn

    @pm.define_metric("net_gain", direction="higher", version=3)
    def _(tn, fn, fp, tp, *, cost=2.0):
        return (tp - cost * fp) / (tp + fp + fn + tn)

    def huber_loss(y, p, *, delta):
        miss = (y - p).abs()
        return pl.when(miss <= delta).then(miss**2 / 2).otherwise(delta * (miss - delta / 2))

    @pm.define_metric(direction="lower", terms={"loss": huber_loss})
    def huber(loss, n, *, delta=1.0):
        return loss / n

    @pm.define_metric(direction=None, terms={"seen": lambda y, p: y, "said": lambda y, p: p}, task="regression")
    def overshoot(said, seen):
        return said / seen

    @pm.define_metric(direction="lower", terms={"miss": lambda y, p: (y - p).abs()}, task="probability", version=2)
    def mean_miss(n, miss):
        return miss / n

    # A user's name takes precedence over the built-in one.
    @pm.define_metric(direction="higher")
    def youden_j(tp, fn):
        return (tp - fn) / (tp + fn)


REFERENCES = {
    "plain": {"columns": ["score", "animal"], "bins": 4},
    "full": {
        "columns": ["score", "age", "animal", "city", "flag", "day"],
        "bins": 4,
        "edges": {"score": [0.2, 0.5, 0.8]},
        "special": {"age": [-999]},
        "max_levels": 3,
        "by": "shop",
        "weight": "w",
    },
}


def reference(name):
    return pm.Reference.load(FIXTURES / f"reference_{name}.json")


def drift(name, frozen):
    """What a reference says of the last rows."""
    later, given = rows().tail(200), REFERENCES[name]
    options = {"reference": frozen, "by": given.get("by"), "weight": given.get("weight")}
    tables = {
        table: getattr(later.eval, table)(given["columns"], **options) for table in ("stability", "stability_bins")
    }
    return tables if "by" in given else {**tables, "index": later.select(pm.stability_index("score", frozen))}


@dataclass(frozen=True)
class Case:
    """A state. `metrics` has names, or pairs of a name and options, as a user's own may not be defined yet."""

    name: str
    table: str
    inputs: tuple
    options: dict = field(default_factory=dict)
    exact: bool = False

    @property
    def path(self):
        return FIXTURES / "states" / f"{self.name}.parquet"

    @property
    def rollups(self):
        if "time" in self.options:
            return {"months": {"every": "1mo"}, "total": {"by": [], "time": False}}
        return {"total": {"by": []}} if "by" in self.options and self.options.get("reference") != "full" else {}

    def halves(self):
        """The rows of the stored state, and the others."""
        frame = many_scores() if self.name == "many_scores" else rows()
        return frame.filter(pl.col("id") % 5 < 3), frame.filter(pl.col("id") % 5 >= 3)

    def arguments(self):
        if self.name.startswith("own"):
            define_own_metrics()
        options = dict(self.options)
        if "metrics" in options:
            options["metrics"] = [one if isinstance(one, str) else m(one[0], **one[1]) for one in options["metrics"]]
        if "reference" in options:
            options["reference"] = reference(options["reference"])
        return options

    def state(self, frame):
        return frame.eval.state(self.table, *self.inputs, exact=self.exact, **self.arguments())

    def load(self):
        self.arguments()
        return pm.State.load(self.path)


def case(name, table, *inputs, exact=False, **options):
    return Case(name, table, inputs, options, exact)


def shuffled(metrics):
    return metrics[2::3][::-1] + metrics[0::3] + metrics[1::3][::-1]


AGREEMENT = ["accuracy", "error_rate", "balanced_accuracy", "mcc", "cohen_kappa"]
COUNTS = ["true_positives", "false_positives", "false_negatives", "true_negatives", "confusion_counts"]
RATES = [
    "precision",
    "recall",
    "specificity",
    "fpr",
    "fnr",
    "npv",
    "f1",
    "youden_j",
    ("fbeta", {"beta": 2}),
    "tpr",
    "tnr",
]
MONEY = [("profit", {"tp": 5, "fp": -1, "fn": -3, "tn": 0.5}), ("detection_cost", {"fp": 1, "fn": 4})]
PROBABILITY = ["log_loss", "brier", "calibration_error"]
RANKING = [
    "roc_auc",
    "gini",
    "average_precision",
    "pr_auc_trapezoid",
    "ks",
    ("recall_at_fpr", {"fpr": 0.2}),
    ("recall_at_precision", {"precision": 0.6}),
    ("lift_at", {"share": 0.25}),
]
CLUSTERING = ["adjusted_rand", "normalized_mutual_info", ("v_measure", {"beta": 2.0})]
ERRORS = [
    "mse",
    "rmse",
    "mae",
    "sse",
    "residual_standard_error",
    "max_error",
    "bias",
    "mape",
    "smape",
    "wape",
    ("pinball", {"quantile": 0.8}),
    "r2",
    "pearson",
]
BINARY = AGREEMENT + COUNTS + RATES + MONEY + PROBABILITY + RANKING
MULTICLASS = AGREEMENT + RATES + CLUSTERING
YS, LABELS, NUMBERS = ("y", "score"), ("animal", "guess"), ("amount", "forecast")
SLICES = {"by": "shop", "time": "day", "every": "1d"}
K_SCORES = {"y_score": CLASS_SCORES, "labels": CLASSES}
MATRIX = {(a, b): 3.0 if a == b else -1.0 - i for i, a in enumerate(CLASSES) for b in CLASSES}

STATES = [
    case("binary", "binary", *YS),
    case("binary_slices", "binary", *YS, metrics=["f1", "roc_auc"], **SLICES),
    case("binary_zoned_time", "binary", *YS, metrics=["recall"], time="ts", every="1d"),
    case("binary_all", "binary", *YS, metrics=BINARY, by="shop"),
    case("binary_all_reversed", "binary", *YS, metrics=BINARY[::-1], weight="w"),
    case("binary_all_shuffled", "binary", *YS, metrics=shuffled(BINARY), threshold=0.4, exact=True),
    case("binary_exact_weighted", "binary", *YS, metrics=RANKING[::-1], weight="w", by=["shop", "flag"], exact=True),
    case("binary_pos_label", "binary", "outcome", "score", pos_label="bad", metrics=["brier", "npv", "ks"], by="shop"),
    case("binary_predicted_labels", "binary", "outcome", y_pred="decision", pos_label="bad", weight="w"),
    case("binary_lower", "binary", "y", "points", threshold=500, lower_is_positive=True, metrics=["ks", "fpr", "gini"]),
    case("binary_threshold_column", "binary", *YS, threshold="rival", metrics=["fnr", "precision"]),
    case("binary_models", "binary", "y", {"old": "score", "new": "rival"}, by="shop"),
    case("binary_expression", "binary", "y", (pl.col("score") + pl.col("rival")) / 2, metrics=["roc_auc", "f1"]),
    case(
        "binary_metric_options",
        "binary",
        *YS,
        metrics=[
            ("recall", {"weight": "amount", "alias": "value_recall"}),
            ("precision", {"where": "flag", "threshold": 0.7}),
            "recall",
            ("f1", {"average": "macro"}),
            ("calibration_error", {"bins": 3}),
            ("log_loss", {"eps": 0.1}),
            ("roc_auc", {"where": "flag"}),
            "gini",
        ],
    ),
    case(
        "binary_money_columns",
        "binary",
        *YS,
        weight="w",
        metrics=[("detection_cost", {"fp": 2, "fn": "amount"}), ("profit", {"tp": "amount", "fp": -1})],
    ),
    case("many_scores", "binary", *YS, metrics=RANKING),
    case(
        "ci_binary",
        "binary",
        *YS,
        ci=0.95,
        metrics=["roc_auc", "accuracy", "precision", "f1", "mcc", "brier", "gini"],
        by="shop",
    ),
    case("ci_delong_exact", "binary", *YS, ci=0.9, metrics=["roc_auc"], exact=True),
    case("ci_weighted", "binary", *YS, ci=0.95, weight="w", metrics=["log_loss", "cohen_kappa", "recall", *MONEY]),
    case(
        "ci_frequency",
        "binary",
        *YS,
        ci=0.95,
        weight="times",
        weight_kind="frequency",
        metrics=["recall", "f1", "brier"],
    ),
    case("ci_cluster", "binary", *YS, ci=0.95, cluster="customer", metrics=["f1", "brier", "accuracy"], by="shop"),
    case("ci_models", "binary", "y", {"old": "score", "new": "rival"}, ci=0.95, metrics=["recall", "roc_auc"]),
    case("ci_multiclass", "multiclass", *LABELS, labels=CLASSES, ci=0.95, metrics=["error_rate", "accuracy"]),
    case("ci_per_class", "per_class", *LABELS, labels=CLASSES, ci=0.95),
    case("ci_regression", "regression", *NUMBERS, ci=0.95, metrics=["wape", "rmse", "mae", "bias"], by="shop"),
    case(
        "ci_regression_cluster", "regression", *NUMBERS, ci=0.9, cluster="customer", weight="w", metrics=["mse", "mape"]
    ),
    case("multiclass", "multiclass", *LABELS, by="shop"),
    case("multiclass_all", "multiclass", *LABELS, metrics=MULTICLASS),
    case(
        "multiclass_all_reversed",
        "multiclass",
        *LABELS,
        metrics=MULTICLASS[::-1],
        weight="w",
        average="weighted",
        by="shop",
    ),
    case(
        "multiclass_all_shuffled",
        "multiclass",
        *LABELS,
        metrics=shuffled(MULTICLASS),
        labels=CLASSES[::-1],
        average="micro",
        zero_division=0,
    ),
    case(
        "multiclass_grades",
        "multiclass",
        "grade",
        "graded",
        metrics=[("cohen_kappa", {"penalty": "quadratic"}), ("cohen_kappa", {"penalty": "linear", "alias": "linear"})],
    ),
    case("multiclass_money", "multiclass", *LABELS, metrics=[("profit", {"matrix": MATRIX})]),
    case(
        "multiclass_models",
        "multiclass",
        "animal",
        {"model": "guess", "oracle": "animal"},
        metrics=["f1", "adjusted_rand"],
    ),
    case("multiclass_scores", "multiclass", "animal", **K_SCORES, metrics=[*PROBABILITY, "f1", *RANKING], by="shop"),
    case(
        "multiclass_scores_exact",
        "multiclass",
        "animal",
        **K_SCORES,
        weight="w",
        exact=True,
        metrics=[
            ("roc_auc", {"multi_class": "ovo"}),
            ("average_precision", {"average": "micro"}),
            ("gini", {"average": "weighted"}),
            "log_loss",
        ],
    ),
    case("regression", "regression", *NUMBERS, **SLICES),
    case("regression_all", "regression", *NUMBERS, metrics=ERRORS),
    case("regression_all_reversed", "regression", *NUMBERS, metrics=ERRORS[::-1], weight="w", by="shop"),
    case("regression_all_shuffled", "regression", *NUMBERS, metrics=shuffled(ERRORS), by="flag"),
    case("regression_models", "regression", "amount", {"model": "forecast", "naive": "points"}),
    case("per_class", "per_class", *LABELS, by="shop"),
    case("per_class_weighted", "per_class", *LABELS, labels=CLASSES[::-1], weight="w", metrics=RATES[::-1]),
    case("confusion", "confusion_matrix", *LABELS, by="shop"),
    case("confusion_wide", "confusion_matrix", *LABELS, wide=True, normalize="actual", weight="w"),
    case("confusion_threshold", "confusion_matrix", "outcome", "score", threshold=0.4, pos_label="bad"),
    case("cutoffs", "cutoffs", *YS, thresholds=[0.25, 0.5, 0.75], by="shop"),
    case(
        "cutoffs_weighted",
        "cutoffs",
        "outcome",
        "points",
        pos_label="bad",
        lower_is_positive=True,
        thresholds=[600, 300],
        weight="w",
        metrics=["mcc", "npv", *MONEY],
    ),
    case(
        "cutoffs_money_columns",
        "cutoffs",
        *YS,
        thresholds=[0.3, 0.6],
        metrics=[("profit", {"tp": "amount", "fp": -1}), ("recall", {"weight": "amount"})],
    ),
    case("stability", "stability", ["score", "animal"], reference="plain", **SLICES),
    case("stability_full", "stability", REFERENCES["full"]["columns"], reference="full", by="shop", weight="w"),
    case("stability_frequency", "stability", "score", reference="plain", weight="times", weight_kind="frequency"),
    case("stability_bins", "stability_bins", ["score", "animal"], reference="plain", by="shop"),
    case("stability_bins_full", "stability_bins", ["age", "city"], reference="full", by="shop", weight="w"),
    case("own_hit", "binary", *YS, metrics=["hit"]),
    case("own_one_count", "binary", *YS, metrics=["calm"], weight="w"),
    case("own_count_option", "binary", *YS, metrics=[("net_gain", {"cost": 0.5})], by="shop"),
    case("own_built_in_name", "binary", *YS, metrics=["youden_j"]),
    case("own_probability", "binary", *YS, metrics=["mean_miss"]),
    case(
        "own_binary_mixed",
        "binary",
        *YS,
        metrics=["hit", "fnr", "mean_miss", "roc_auc", "net_gain", "brier"],
        weight="w",
        by="shop",
    ),
    case("own_ci", "binary", *YS, metrics=["recall", "hit", "mean_miss"], ci=0.95),
    case("own_multiclass", "multiclass", *LABELS, metrics=["hit", "accuracy", "net_gain"]),
    case("own_per_class", "per_class", *LABELS, metrics=["hit", "recall"]),
    case("own_cutoffs", "cutoffs", *YS, thresholds=[0.3, 0.6], metrics=["hit", "f1"]),
    case("own_terms", "regression", *NUMBERS, metrics=[("huber", {"delta": 2.0})]),
    case("own_two_terms", "regression", *NUMBERS, metrics=["overshoot"], weight="w"),
    case("own_regression_mixed", "regression", *NUMBERS, metrics=["mae", "overshoot", "r2", "huber"], by="shop"),
]

FOLDER_JOB = {"metrics": ["recall", "roc_auc", "brier"], "by": "shop", "weight": "w"}

RULES = {
    "binary": "2026-02-02",
    "late_labels": None,
    "multiclass": None,
    "regression": None,
    "stale": "2026-06-01",
}
"""Each rule file, with its `as_of`."""
