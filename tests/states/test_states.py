"""Any split of the rows, merged in any order, gives the table of the whole."""

import random
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from sklearn import metrics as sk
from support import CHANCES, GRADES, log, uses

import plmetrics as pm
from plmetrics.core.registry import REGISTRY
from plmetrics.kernels import grid
from plmetrics.states import bundles, contents, saved
from plmetrics.states.specification import Specification

NEED_ROWS = {"median_absolute_error", "median_squared_error", "spearman", "normalized_gini"}
IN_SUMMARIES = [name for name, metric in REGISTRY.items() if metric.task not in ("retrieval", "curve", "drift")]
RANKED = [use for name, metric in REGISTRY.items() if metric.task == "ranking" for use in uses(name, True)]
FIXTURES = Path(__file__).parents[1] / "fixtures"


def needs_rows(use):
    usual = getattr(REGISTRY[use.name].signature.parameters.get("strategy"), "default", None)
    return use.name in NEED_ROWS or use.options.get("strategy", usual) == "quantile"


def split_state(rows, *arguments, seed=0, parts=4, **options):
    rng = random.Random(seed)
    part = pl.Series([rng.randrange(parts) for _ in range(rows.height)])
    states = [
        piece.eval.state(*arguments, **options)
        for piece in (*(rows.filter(part == i) for i in range(parts)), rows.clear())
    ]
    while len(states) > 1:
        rng.shuffle(states)
        states.append(states.pop().merge(states.pop()))
    return states[0]


def same(state, table, **tolerance):
    assert_frame_equal(state.finish(), table, **{"rel_tol": 1e-9, "abs_tol": 1e-12, **tolerance})


def summary_of(use):
    """The table that holds this use of a metric, and its arguments."""
    task, (truth, output), options = REGISTRY[use.name].task, use.in_table, dict(use.options)
    chosen = {"metrics": [pm.metric(use.name, **options)]}
    if task == "value":
        return ("means", truth), chosen
    if task == "regression":
        return ("regression", truth, output), chosen
    if isinstance(output, tuple):
        return ("multiclass", truth), {"y_score": list(output), "labels": GRADES, **chosen}
    if task == "clustering" or truth == "grade" or (truth == "animal" and "pos_label" not in options):
        return ("multiclass", truth, output), chosen
    role = "y_score" if output == "score" else "y_pred"
    return ("binary", truth), {role: output, "pos_label": options.get("pos_label"), **chosen}


@pytest.mark.parametrize("name", IN_SUMMARIES)
@pytest.mark.slow
def test_every_metric_merges_or_says_that_it_cannot(name):
    for i, use in enumerate(uses(name)):
        (table, *inputs), options = summary_of(use)
        options |= {"by": "group", "weight": "weight" if i % 2 == 0 else None}
        if needs_rows(use):
            unread = pl.defer(lambda: pytest.fail("rows were read"), schema=log().schema)
            with pytest.raises(ValueError, match=f"{name} needs all the rows"):
                unread.eval.state(table, *inputs, **options)
        else:
            whole = getattr(log().eval, table)(*inputs, **options)
            same(split_state(log(), table, *inputs, seed=i, parts=3, exact=True, **options), whole)


def reference(**options):
    return log().head(80).eval.reference(["score", "animal"], **options)


TABLES = [
    ("binary", ("label", {"a": "score", "b": "cut"}), {"metrics": ["f1", "mcc", "brier", "roc_auc"], "ci": 0.9}),
    ("binary", ("animal", "score"), {"pos_label": "cat", "lower_is_positive": True, "weight": "weight"}),
    (
        "binary",
        ("label", "score"),
        {"metrics": ["recall", "log_loss"], "ci": 0.95, "cluster": "grade", "weight": "amount"},
    ),
    ("binary", (pl.col("grade") > 2, 1 - pl.col("score")), {"threshold": "cut"}),
    ("multiclass", ("grade", list(CHANCES)), {"labels": GRADES}),
    ("regression", ("observed", "predicted"), {"metrics": ["rmse", "bias"], "ci": 0.95, "weight": "weight"}),
    ("per_class", ("animal", "sighted"), {"ci": 0.95, "weight": "weight"}),
    ("confusion_matrix", ("animal", "sighted"), {"normalize": "actual", "weight": "weight"}),
    ("confusion_matrix", ("grade", "graded"), {"wide": True}),
    ("confusion_matrix", ("animal", "score"), {"threshold": 0.5, "pos_label": "cat"}),
    (
        "cutoffs",
        ("label", "score"),
        {"thresholds": np.array([0.2, 0.5, np.inf]), "metrics": pm.metric("profit", tp="amount", fp=-1)},
    ),
    ("stability", (["score", "animal"],), {"reference": reference(), "weight": "weight"}),
    ("stability_bins", (pl.col("score", "animal"),), {"reference": reference()}),
]


@pytest.mark.parametrize(
    "keys", [{}, {"by": pl.col("repeats") > 2, "time": "day", "every": "1w"}], ids=["whole", "keys"]
)
@pytest.mark.parametrize(("table", "inputs", "options"), TABLES, ids=[one[0] for one in TABLES])
@pytest.mark.slow
def test_every_table_merges_and_survives_a_file(table, inputs, options, keys, tmp_path):
    rows = log().with_columns(pl.when(pl.int_range(pl.len()) % 11 > 0).then(pl.col("score", "animal")).name.keep())
    split_state(rows, table, *inputs, exact=True, parts=2, **options, **keys).save(tmp_path / "state.parquet")
    same(pm.State.load(tmp_path / "state.parquet"), getattr(rows.eval, table)(*inputs, **options, **keys), rel_tol=1e-7)
    empty = rows.clear().eval.state(table, *inputs, exact=True, **options, **keys)
    same(empty, getattr(rows.clear().eval, table)(*inputs, **options, **keys))


@pytest.mark.parametrize("keys", [{}, {"by": "group", "time": "day", "every": "1w"}], ids=["whole", "keys"])
@pytest.mark.parametrize(
    ("table", "inputs", "options"),
    [
        *TABLES,
        ("binary", ("label", "score"), {"overall": True, "by": "animal"}),
        ("means", ("observed",), {}),
        ("fairness", ("label", "score"), {"group": "animal"}),
        ("stability", ("score",), {"reference": log().eval.reference("score", by="group"), "by": "group"}),
    ],
)
@pytest.mark.slow
def test_frames_that_share_a_plan_get_their_own_states(table, inputs, options, keys):
    specification, computed = Specification.of(log().lazy(), table, inputs, keys | options, exact=False)
    rows = log().with_columns(**computed).with_row_index("__frame")
    blank = rows.head(9).with_columns(pl.when(False).then(pl.col("score", "animal", "graded", "observed")).name.keep())
    frames = [rows.head(60), rows.clear(), blank, rows.clear(), rows.slice(60)]
    whole, each = bundles.of_frames(specification, frames)
    each = [saved.from_bytes(content, "") for content in saved.each_to_bytes(each)]
    for found, frame in zip([whole, *each], [pl.concat(frames), *frames], strict=True):
        alone = contents.accumulate(specification, frame.lazy())
        assert (found.rows, found.missing, found.inputs) == (alone.rows, alone.missing, alone.inputs)
        for part, expected in zip(found.parts, alone.parts, strict=True):
            assert part.layout() == expected.layout()
            assert part.rows.schema == expected.rows.schema
        same(pm.State(found), contents.finish(alone), rel_tol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, "w"])
def test_values_near_a_billion_keep_their_variance(weight):
    rng = np.random.default_rng(0)
    y, noise, w = rng.integers(-512, 512, 3000) / 256, rng.integers(-256, 256, 3000) / 256, rng.integers(1, 5, 3000)
    rows = pl.DataFrame({"y": y + 1e9, "p": y + noise + 1e9, "w": w})
    found = split_state(rows, "regression", "y", "p", metrics=["r2", "pearson"], weight=weight, parts=9).finish()
    repeats = w if weight else 1
    y, p = y.repeat(repeats), (y + noise).repeat(repeats)
    expected = y.std(), sk.r2_score(y, p), np.corrcoef(y, p)[0, 1]
    assert found.select("target_std", "r2", "pearson").row(0) == pytest.approx(expected, rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("cells", [2, 5, 40])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_bounds_hold_on_a_grid_that_is_far_too_coarse(cells, weight, monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", cells)
    monkeypatch.setattr(grid, "_MORE_CELLS", cells)
    monkeypatch.setattr(grid, "_CROWDED", 0.4)
    monkeypatch.setattr(grid, "LANDMARKS", np.array([0.5]))
    rng = np.random.default_rng(cells)
    rows = pl.concat([log().with_columns(group=pl.col("group") + str(i)) for i in range(12)])
    rows = rows.with_columns(pl.col("score") + rng.normal(0, 0.2, rows.height) * (rng.random(rows.height) < 0.7))
    for inputs in {use.inputs for use in RANKED} - {("animal", "score")}:
        chosen = [use for use in RANKED if use.inputs == inputs and use.options.get("kernel") != "native"]
        (table, *columns), options = summary_of(chosen[0])
        metrics = [pm.metric(use.name, alias=f"m{i}", **use.options) for i, use in enumerate(chosen)]
        options |= {"metrics": metrics, "by": "group", "weight": weight}
        found = split_state(rows, table, *columns, parts=2, **options).finish()
        whole = getattr(rows.eval, table)(*columns, **options)
        for i, use in enumerate(chosen):
            low, high, true = found[f"m{i}_min"], found[f"m{i}_max"], whole[f"m{i}"]
            assert low.is_null().equals(true.is_null()) and high.is_null().equals(true.is_null()), use
            assert ((low <= true + 1e-11) & (true <= high + 1e-11)).all(), use
        assert cells > 5 or (found["m0_max"] > found["m0_min"]).any()


SHAPES = {
    "uniform": lambda z: 1 / (1 + np.exp(-z)),
    "rounded": lambda z: np.round(1 / (1 + np.exp(-z)), 1),
    "near 0": lambda z: np.exp(3 * z - 40),
    "near 1": lambda z: 1 - np.exp(-2 * z - 18),
    "both ends": lambda z: 1 / (1 + np.exp(-8 * z)),
    "narrow": lambda z: 0.3 + 1e-7 * z,
    "narrow at a half": lambda z: 0.5 + 1e-9 * z,
    "clipped": lambda z: (1 / (1 + np.exp(-z))).clip(0.2, 0.9),
    "partly rounded": lambda z: np.where(np.arange(len(z)) % 2, np.round(p := 1 / (1 + np.exp(-z)), 1), p),
    "with a default": lambda z: np.where(np.arange(len(z)) % 3, 1 / (1 + np.exp(-z)), 0.3).astype(np.float32),
    "logits": lambda z: 5 * z,
    "credit": lambda z: 650 + 40 * z,
    "whole": lambda z: (1e5 * z).astype(np.int64),
    "infinite": lambda z: np.where(np.abs(z) > 2, np.inf * z, z),
    "Float32": lambda z: (1 / (1 + np.exp(-z))).astype(np.float32),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_auc_bounds_are_under_a_thousandth_apart_in_any_order(shape):
    rng = np.random.default_rng(1)
    y = rng.random(120_000) < 0.2
    rows = pl.DataFrame({"y": y, "s": SHAPES[shape](y + rng.normal(size=len(y)))})
    found = rows.eval.state("binary", "y", "s", metrics="roc_auc").finish()
    true = sk.roc_auc_score(y, rows["s"].rank())
    low, high = found.select("roc_auc_min", "roc_auc_max").row(0)
    assert low - 1e-12 <= true <= high + 1e-12
    assert high - low < 1e-3
    same(split_state(rows, "binary", "y", "s", metrics="roc_auc"), found, rel_tol=1e-13)


PILES = {
    "clipped": lambda z, u: expit(3 * z - 8).clip(3e-4, 1 - 3e-4),
    "above a floor": lambda z, u: 3e-4 + 0.999 * expit(6 * z - 22),
    "under a ceiling": lambda z, u: 0.9993 * expit(6 * z + 15),
    "one leaf": lambda z, u: np.where(u < 0.2, 0.00137, expit(2 * z - 5)).astype(np.float32),
    "a band": lambda z, u: np.where(u < 0.8, 1e-4 + 1e-8 * z, expit(3 * z)),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", PILES)
def test_auc_bounds_stay_close_where_scores_pile_up(shape, monkeypatch):
    rng = np.random.default_rng(2)
    y = rng.random(150_000) < 0.02
    rows = pl.DataFrame({"y": y, "s": PILES[shape](1.5 * y + rng.normal(size=len(y)), rng.random(len(y)))})
    true = {"roc_auc": sk.roc_auc_score(y, rows["s"]), "average_precision": sk.average_precision_score(y, rows["s"])}

    def state(part):
        return part.eval.state("binary", "y", "s", metrics=list(true))

    def gap(*states):
        found = pm.State.merge(*states).finish().row(0, named=True)
        assert all(found[f"{name}_min"] - 1e-12 <= true[name] <= found[f"{name}_max"] + 1e-12 for name in true)
        return found["roc_auc_max"] - found["roc_auc_min"]

    parts = [state(part) for part in rows.iter_slices(50_000)]
    assert max(gap(state(rows)), gap(*parts), gap(*parts[::-1])) < 0.002
    # Release 0.1.0 divided no cell.
    with monkeypatch.context() as patch:
        patch.setattr(grid, "WIDE_BOUNDS", np.inf)
        before, old = gap(state(rows)), state(rows.head(50_000))
    assert gap(old, *parts[1:]) <= before + 1e-12
    assert before > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_small_pile_is_divided_before_its_positives_come(weight):
    rng = np.random.default_rng(3)
    rows = pl.DataFrame({"u": rng.random(120_000), "z": rng.normal(size=120_000), "w": rng.lognormal(size=120_000)})
    rows = rows.with_row_index().with_columns(
        g=pl.col("index") % 2,
        y=(pl.col("u") < 0.005) & (pl.col("index") >= 60_000),
        s=pl.when(pl.col("u") < 0.015).then(0.9993 + 1e-12 * pl.col("z")).otherwise(expit(rows["z"] - 3)),
    )
    days = [
        day.eval.state("binary", "y", "s", by="g", weight=weight, metrics="roc_auc") for day in rows.iter_slices(60_000)
    ]
    for g, low, high in pm.State.merge(*days).finish().select("g", "roc_auc_min", "roc_auc_max").rows():
        own = rows.filter(g=g)
        true = sk.roc_auc_score(own["y"], own["s"], sample_weight=weight and own[weight])
        assert low - 1e-12 <= true <= high + 1e-12
        assert high - low < 0.002


@pytest.mark.slow
@pytest.mark.parametrize(
    "key",
    [
        pl.col("k"),
        pl.when(pl.col("k") > 0).then(pl.col("k").cast(pl.String)),
        (pl.col("k") - 1) * 0.0 / (pl.col("k") - 2),
        pl.col("k").cast(pl.Date),
        pl.struct("k"),
        pl.lit(None),
    ],
    ids=str,
)
def test_many_rows_are_grouped_by_keys_of_any_type(key):
    rng = np.random.default_rng(4)
    y, k = rng.random(300_000) < 0.3, rng.integers(0, 4, 300_000)
    rows = pl.DataFrame({"y": y, "k": k, "s": expit(k * y + rng.normal(size=len(y))), "h": k % 2 == 0})
    rows = rows.with_columns(k=key)
    options = {"by": ["k", "h"], "metrics": "roc_auc", "exact": True}
    found = pm.State.merge(*(half.eval.state("binary", "y", "s", **options) for half in rows.iter_slices(150_000)))
    expected = [sk.roc_auc_score(own["y"], own["s"]) for own in rows.sort("k", "h").partition_by("k", "h")]
    assert found.finish()["roc_auc"].to_list() == pytest.approx(expected, rel=1e-12)


def test_a_long_frame_is_read_in_chunks(monkeypatch):
    monkeypatch.setattr(contents, "CHUNK_ROWS", 30)
    rows = log().with_columns(pl.col("group").cast(pl.Categorical))
    same(
        rows.lazy().eval.state("binary", "label", "score", by="group", exact=True),
        log().eval.binary("label", "score", by="group"),
    )


@pytest.mark.slow
def test_rolling_up_equals_evaluating_the_larger_groups():
    hours = pl.datetime_range(datetime(2018, 10, 20), datetime(2018, 12, 5), "7h", time_zone="UTC", eager=True)
    rows = log().with_columns(ts=hours.head(log().height).dt.convert_time_zone("America/Sao_Paulo"))
    arguments = {"y_true": "label", "y_score": "score", "weight": "weight"}
    state = rows.eval.state("binary", by=["animal", "guess"], time="ts", every="1d", exact=True, **arguments)
    same(state.rollup(by="guess", every="1mo"), rows.eval.binary(by="guess", time="ts", every="1mo", **arguments))
    total = state.rollup(by=[], time=False)
    same(total, rows.eval.binary(**arguments))
    same(
        total.merge(rows.eval.state("binary", exact=True, **arguments)),
        pl.concat([rows, rows]).eval.binary(**arguments),
    )
    with pytest.raises(ValueError, match="cannot be split"):
        state.rollup(every="1w").rollup(every="1mo")
    with pytest.raises(ValueError, match="Did you mean 'animal'"):
        state.rollup(by="animl")


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"threshold": 0.3}, "threshold is the default in one and 0.3"),
        ({"metrics": ["f1"]}, "metrics is"),
        ({"by": "animal"}, "by is"),
        ({"exact": True}, "exact is"),
        ({"y_score": "cut"}, "y_score is 'score' in one and 'cut'"),
    ],
)
def test_unlike_states_name_their_difference(other, words):
    given = {"y_true": "label", "y_score": "score"}
    with pytest.raises(ValueError, match=words):
        log().eval.state("binary", **given).merge(log().eval.state("binary", **given | other))


def test_columns_may_differ_in_width_but_not_in_kind():
    def state(rows):
        return rows.eval.state("binary", "label", "score", by="grade", exact=True)

    narrow = log().with_columns(pl.col("label").cast(pl.Boolean), pl.col("grade").cast(pl.UInt8))
    unlabelled = log().with_columns(label=None)
    whole = pl.concat([log(), log(), unlabelled], how="vertical_relaxed").eval.binary("label", "score", by="grade")
    same(state(unlabelled).merge(state(narrow), state(log())), whole)
    with pytest.raises(ValueError, match="'grade' is Int64 in one and String"):
        state(log()).merge(state(log().with_columns(pl.col("grade").cast(pl.String))))


def test_guards_run_as_rows_are_read_and_a_label_typo_on_the_whole():
    with pytest.raises(ValueError, match="has NaN"):
        log().with_columns(score=float("nan")).eval.state("binary", "label", "score")
    with pytest.raises(ValueError, match="15 digits"):
        log().with_columns(score=2**60 + pl.col("grade")).eval.state("binary", "label", "score", metrics="ks")
    rest, cats = (
        log().filter(rows).eval.state("binary", "animal", "score", pos_label="cat")
        for rows in (pl.col("grade") != 2, pl.col("grade") == 2)
    )
    assert rest.merge(cats).finish()["n"][0] == log().height
    with pytest.raises(ValueError, match="occurs nowhere"):
        rest.finish()


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("binary", "label", "score"), {"ci": 0.95, "metrics": "ks"}, "interval of ks"),
        (("binary", "label", "score"), {"baseline": True}, "baseline of accuracy"),
        (("per_class", "grade", "graded"), {"ci": 0.9, "ci_method": "bootstrap"}, "bootstrap"),
        (("cutoffs", "label", "score"), {}, "thresholds="),
        (("stability", "score"), {"reference": "first", "time": "day"}, "saved reference"),
        (("roc_curve", "label", "score"), {}, "no mergeable table"),
        (("binary", "label", "score"), {"wieght": "w"}, "Did you mean 'weight'"),
    ],
)
def test_what_cannot_merge_is_named(arguments, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        log().eval.state(*arguments, **options)


def test_an_own_metric_carries_its_version():
    def state(version):
        pm.define_metric("hits", direction="higher", version=version)(lambda tp: tp * version)
        return log().eval.state("binary", "label", "score", metrics="hits")

    first, second = state(1), state(2)
    with pytest.raises(ValueError, match=r"hits\(version=1\)"):
        first.merge(second)
    with pytest.raises(ValueError, match="version 1 of the metric 'hits'"):
        first.finish()
    assert second.finish()["hits"][0] == 2 * log().filter(pl.col("score") >= 0.5, label=1).height


def test_a_damaged_foreign_or_newer_file_is_refused(tmp_path):
    path = tmp_path / "state.parquet"
    log().eval.state("binary", "label", "score").save(path)
    good = path.read_bytes()
    assert pl.read_parquet(path).height
    for at in range(5, len(good) - 1, len(good) // 40):
        path.write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            pm.State.load(path)
    path.write_bytes(good.replace(b'{"version": 2,', b'{"version": 3,'))
    with pytest.raises(ValueError, match="Upgrade"):
        pm.State.load(path)
    log().write_parquet(path)
    with pytest.raises(ValueError, match="not a state"):
        pm.State.load(path)


def stored_rows():
    """Made without a random generator, whose stream could change."""
    i = pl.int_range(90, eager=True)
    return pl.DataFrame(
        {
            "g": i % 2,
            "day": [date(2026, 1, 1) + timedelta(k % 9) for k in i],
            "y": i * i % 7 % 2,
            "s": i * 37 % 101 / 101,
        }
    ).with_columns(
        w=1.0 + i % 3, a=i % 3, b=i * i % 5 % 3, t=i % 11 / 4, **{f"p{k}": (i + k) % 3 / 3 for k in range(3)}
    )


def stored_tables():
    def all_of(*tasks):
        names = [name for name in IN_SUMMARIES if REGISTRY[name].task in tasks and not needs_rows(uses(name)[0])]
        return [
            pm.metric(name, **{k: 2 if v == "amount" else v for k, v in uses(name)[0].options.items()})
            for name in names
        ]

    shared = {"by": "g", "weight": "w"}
    return {
        "binary": {
            "y_true": "y",
            "y_score": "s",
            "metrics": all_of("classification", "ranking", "probability"),
            **shared,
        },
        "multiclass": {
            "y_true": "a",
            "y_pred": "b",
            "y_score": ["p0", "p1", "p2"],
            "metrics": ["f1", "roc_auc", "brier", "v_measure"],
        },
        "regression": {
            "y_true": "t",
            "y_pred": "s",
            "metrics": all_of("regression"),
            "time": "day",
            "every": "1w",
            **shared,
        },
        "per_class": {"y_true": "a", "y_pred": "b", "ci": 0.9, **shared},
        "confusion_matrix": {"y_true": "y", "y_pred": "s", "threshold": 0.5, "pos_label": 1, **shared},
        "cutoffs": {"y_true": "y", "y_score": "s", "thresholds": [0.2, 0.6], **shared},
        "stability": {"columns": "s", "reference": stored_rows().head(40).eval.reference("s", bins=3), **shared},
        "binary with intervals": {"y_true": "y", "y_score": "s", "metrics": ["f1", "log_loss"], "ci": 0.9, **shared},
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", stored_tables())
def test_states_of_format_1_finish_and_merge_with_new_ones(name):
    stored = pm.State.load(FIXTURES / f"state_v1_{name.replace(' ', '_')}.parquet")
    # The file's own arguments, since a later release may have more metrics.
    table, arguments = name.split()[0], stored._contents.specification.arguments()
    rows = stored_rows()
    whole = getattr(pl.concat([rows, rows]).eval, table)(**arguments)
    found = stored.merge(rows.eval.state(table, **arguments)).finish()
    assert_frame_equal(found.select(whole.columns), whole, rel_tol=1e-7)


@pytest.mark.slow
def test_expressions_with_the_same_text_stay_apart():
    def among(*more):
        return pl.col("grade").is_in([*range(100, 150), *more, *range(200, 250)])

    assert str(among(1)) == str(among(2))
    models = {"a": among(1), "b": among(2)}
    same(
        split_state(log(), "binary", "label", y_pred=models, exact=True),
        log().eval.binary("label", y_pred=models),
    )
    with pytest.raises(ValueError, match="y_true is"):
        log().eval.state("binary", among(1), "score").merge(log().eval.state("binary", among(2), "score"))
    with pytest.raises(TypeError, match="cannot tell"):
        log().eval.state("binary", "label", pl.col("score").map_batches(lambda score: score, pl.Float64))


@pytest.mark.slow
def test_a_selector_names_the_scores_of_the_classes():
    state = split_state(log(), "multiclass", "grade", y_score=pl.col(*CHANCES), labels=GRADES, exact=True)
    same(state, log().eval.multiclass("grade", y_score=list(CHANCES), labels=GRADES))


def test_long_integer_keys_do_not_merge_into_floats():
    def state(keys):
        return pl.DataFrame({"id": keys, "y": 1.0}).eval.state("regression", "y", "y", by="id")

    assert state([1, 2]).merge(state([2.0])).finish()["n"].to_list() == [1, 2]
    with pytest.raises(ValueError, match="integers that floats round"):
        state([2**53, 2**53 + 1]).merge(state([2.0]))
