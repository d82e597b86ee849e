"""The public surface as plain data, for the generator and the tests alike."""

import builtins
import csv
import dataclasses
import enum
import inspect
import json

import polars as pl
import pytest

import plmetrics as pm

from .cases import CLASS_SCORES, CLASSES, LABELS, NUMBERS, YS, reference, rows
from .stored import FIXTURES, command

LOG = FIXTURES / "rows.parquet"


def parameters(function):
    """Each one's name, kind and default. A required one has no default."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def signatures():
    """Each public name's parameters, or None for what is not called. Users do not construct the results."""
    found = {}
    owners = {name: getattr(pm, name) for name in ("Eval", "Reference", "State", "Verdict", "FilesResult")}
    owners["across_folds()"] = type(rows().eval.across_folds("times"))
    owners["cv()"] = type(pm.cv(rows(), "times"))
    owners["metric()"] = type(pm.metric("f1"))
    for name in sorted(pm.__all__):
        value = getattr(pm, name)
        called = callable(value) and name not in ("Reference", "State", "Verdict")
        found[name] = parameters(value) if called else None
    found |= {f"plot.{name}": parameters(getattr(pm.plot, name)) for name in sorted(pm.plot.__all__)}
    for owner, cls in owners.items():
        fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        for name in sorted({*dir(cls), *fields}):
            # These two lead into the registry, which is private.
            if not name.startswith("_") and (owner, name) not in (("metric()", "definition"), ("metric()", "built_in")):
                value = getattr(cls, name, None)
                found[f"{owner}.{name}"] = parameters(value) if callable(value) else None
    return found


def commands(group):
    """Each command's arguments by position and flags by spelling, from the `group` that `main` builds."""
    found = {}
    for name, one in {"plmetrics": group, **group.commands}.items():
        arguments = [p for p in one.params if p.param_type_name == "argument"]
        for p in one.params:
            facts = {
                "required": p.required,
                # Click's mark for no default is an enum.
                "default": None if p.default is None or isinstance(p.default, enum.Enum) else str(p.default),
                "switch": bool(getattr(p, "is_flag", False)),
                "many": bool(p.multiple or p.nargs == -1),
            }
            spellings = [f"argument {arguments.index(p)}"] if p in arguments else [*p.opts, *p.secondary_opts]
            found |= {f"{name} {spelling}": facts for spelling in spellings}
    return found


def columns(table):
    return {name: str(dtype) for name, dtype in table.collect_schema().items()}


def _table(name, *inputs, **options):
    def call(**more):
        given = {key: value() if callable(value) else value for key, value in options.items()}
        return getattr(rows().lazy().eval, name)(*inputs, **given, **more)

    return call


_MODELS = {"old": "score", "new": "rival"}
_GROUPED = {
    "binary": _table("binary", *YS),
    "binary of labels": _table("binary", "outcome", y_pred="decision", pos_label="bad"),
    "binary of models": _table("binary", "y", _MODELS),
    "binary with ci": _table("binary", *YS, metrics=["f1", "brier"], ci=0.95),
    "binary with baseline": _table("binary", *YS, metrics=["f1", "brier"], baseline=True),
    "multiclass": _table("multiclass", *LABELS),
    "multiclass of scores": _table("multiclass", "animal", y_score=CLASS_SCORES, labels=CLASSES),
    "regression": _table("regression", *NUMBERS),
    "per_class": _table("per_class", *LABELS),
    "per_class with ci": _table("per_class", *LABELS, labels=CLASSES, metrics="recall", ci=0.95),
    "confusion_matrix": _table("confusion_matrix", *LABELS),
    "confusion_matrix normalized": _table("confusion_matrix", *LABELS, normalize="actual"),
    "confusion_matrix wide": _table("confusion_matrix", *LABELS, labels=CLASSES, wide=True),
    "best_cutoff": _table("best_cutoff", *YS, "f1"),
    "compare": _table("compare", *YS, "rival", metrics="brier"),
    "residuals": _table("residuals", *NUMBERS),
    **{
        name: _table(name, *YS)
        for name in ("cutoffs", "roc_curve", "pr_curve", "gains", "calibration", "score_distribution")
    },
    **{name: _table(name, "score", reference=lambda: reference("plain")) for name in ("stability", "stability_bins")},
}
_GROUPS = {"by": "shop", "time": "day", "every": "1w"}
TABLES = {
    **_GROUPED,
    **{
        f"{name}, grouped and weighted": lambda call=call: call(**_GROUPS, weight="w")
        for name, call in _GROUPED.items()
    },
    "worst_segments": _table("worst_segments", *YS, by="shop", metric="brier"),
    "leakage": _table("leakage", "times", id="customer", time="day"),
    "metrics": lambda: (
        rows()
        .lazy()
        .eval.metrics(pm.confusion_counts("outcome", "decision", pos_label="bad"), area=pm.roc_auc(*YS), **_GROUPS)
    ),
    "across_folds.binary": lambda: rows().lazy().eval.across_folds("times").binary(*YS, metrics="f1", by="shop"),
    "across_folds.multiclass": lambda: rows().lazy().eval.across_folds("times").multiclass(*LABELS, metrics="f1"),
    "across_folds.regression": lambda: rows().lazy().eval.across_folds("times").regression(*NUMBERS, metrics="mae"),
    "across_folds.metrics": lambda: rows().lazy().eval.across_folds("times").metrics(pm.mae(*NUMBERS)),
    "splits": lambda: rows().select(
        pm.holdout("id", test=0.2),
        pm.kfold("id"),
        pm.leave_one_out("id"),
        pm.out_of_time("day", cut=rows()["day"].max()),
    ),
    "row-wise": lambda: rows().select(pm.residual(*NUMBERS), pm.roc_grade("score"), pm.stability_band("score")),
}

_YS, _FROZEN = [LOG, "--truth", "y", "--score", "score"], ["--reference", FIXTURES / "reference_plain.json"]
_LABELS = [LOG, "--truth", "animal", "--pred", "guess"]
OUTPUTS = {
    "binary": ["binary", *_YS],
    "binary in full": [
        "binary",
        *_YS,
        "--by",
        "shop",
        "--time",
        "day",
        "--every",
        "1w",
        "--weight",
        "w",
        "--metrics",
        "f1",
        "--ci",
        "0.9",
    ],
    "multiclass": ["multiclass", *_LABELS],
    "regression": ["regression", LOG, "--truth", "amount", "--pred", "forecast"],
    "confusion": ["confusion", *_LABELS],
    "cutoffs": ["cutoffs", *_YS, "--thresholds", "0.5"],
    "compare": ["compare", *_YS, "--score", "rival"],
    "stability": ["stability", LOG, *_FROZEN],
    "stability per bin": ["stability", LOG, *_FROZEN, "--per-bin"],
    "sql": ["sql", "SELECT shop, count(*) AS n, ks(y, score) FROM log GROUP BY 1 ORDER BY 1", LOG],
    "metrics": ["metrics", "f1"],
    "check": ["check", FIXTURES / "rules" / "stale.toml"],
}


def output(name):
    """The CSV header, and the keys and types of the JSON: of its first row, or of the whole verdict."""
    header = next(csv.reader(command(*OUTPUTS[name], "--format", "csv")[1].splitlines()))
    parsed = json.loads(command(*OUTPUTS[name], "--format", "json")[1])
    first = parsed[0] if isinstance(parsed, list) else parsed
    return {"csv": dict.fromkeys(header), "json": {key: type(value).__name__ for key, value in first.items()}}


def sql_calls():
    """A call of each SQL function."""
    options = {
        "fbeta": "beta => 2",
        "profit": "tp => 1",
        "detection_cost": "fp => 1, fn => 2",
        "lift_at": "share => 0.5",
    }
    options |= {"recall_at_fpr": "fpr => 0.1", "recall_at_precision": "precision => 0.5"}
    inputs = {"classification": "y, flag", "clustering": "animal, guess", "regression": "amount, forecast"}
    calls = {}
    for one in json.loads(command("metrics", "--format", "json")[1]):
        calls[one["name"]] = ", ".join(filter(None, [inputs.get(one["task"], "y, score"), options.get(one["name"])]))
    calls |= {"stability_index": "score, reference => 'launch'", "residual": "amount, forecast"}
    calls |= {"roc_grade": "score", "stability_band": "score", "holdout": "id, test => 0.2", "kfold": "id"}
    calls |= {"leave_one_out": "id", "out_of_time": "id, cut => 200"}
    return {
        name: {"call": f"{name}({given})", "columns": sql_columns(f"{name}({given})")} for name, given in calls.items()
    }


def sql_columns(call):
    return columns(pm.sql(f"SELECT {call} FROM log", log=rows(), references={"launch": reference("plain")}))


def _bad():
    return pl.DataFrame({"y": [1, 0], "p": [1, 1], "s": [0.9, float("nan")], "w": [1.0, -1.0], "text": ["a", "b"]})


def _state(**options):
    return rows().eval.state("regression", *NUMBERS, **options)


_ABSENT = FIXTURES / "absent.parquet"
ERRORS = {
    "NaN in an eager table": lambda: _bad().eval.binary("y", "s", metrics="brier"),
    "negative weight in an eager table": lambda: _bad().eval.regression("y", "p", weight="w"),
    "NaN in a lazy table": lambda: _bad().lazy().eval.binary("y", "s", metrics="brier").collect(),
    "NaN in an expression": lambda: _bad().select(pm.roc_auc("y", "s")),
    "NaN in a state": lambda: _bad().eval.state("regression", "y", "s"),
    "unknown column in a table": lambda: _bad().eval.binary("y", "absent"),
    "unknown column in a lazy table": lambda: _bad().lazy().eval.binary("y", "absent"),
    "unknown key": lambda: _bad().eval.regression("y", "p", by="absent"),
    "unknown column in an expression": lambda: _bad().select(pm.mae("y", "absent")),
    "unknown column in SQL": lambda: pm.sql("SELECT mae(y, absent) FROM log", log=_bad()).collect(),
    "unknown column in a file": lambda: pm.evaluate_files(LOG, "binary", "y", "absent"),
    "wrong dtype in a table": lambda: _bad().eval.regression("y", "text"),
    "wrong dtype in an expression": lambda: _bad().select(pm.mae("y", "text")),
    "unknown metric": lambda: _bad().eval.binary("y", "p", metrics="absent"),
    "unknown option": lambda: pm.f1("y", "p", absent=1),
    "option out of range": lambda: pm.pinball("y", "p", quantile=2),
    "unknown name": lambda: pm.absent,
    "not a frame": lambda: pm.Eval(3),
    "SQL that writes": lambda: pm.sql("DROP TABLE log", log=_bad()),
    "SQL that does not parse": lambda: pm.sql("SELECT (", log=_bad()),
    "missing file to scan": lambda: pm.scan(_ABSENT),
    "missing file to evaluate": lambda: pm.evaluate_files(_ABSENT, "binary", *YS),
    "missing state": lambda: pm.State.load(_ABSENT),
    "missing reference": lambda: pm.Reference.load(_ABSENT),
    "missing rule file": lambda: pm.check(_ABSENT),
    "not a state": lambda: pm.State.load(LOG),
    "not a reference": lambda: pm.Reference.from_json("{}"),
    "not a rule file": lambda: pm.check(FIXTURES / "rules" / "positives.csv"),
    "metric that cannot merge": lambda: _state(metrics="spearman"),
    "states that differ": lambda: _state(metrics="mae").merge(_state(metrics="mse")),
    "merge with no state": lambda: _state(metrics="mae").merge(3),
    "rollup by an unknown key": lambda: _state(metrics="mae").rollup(by="absent"),
    "truth value of a verdict": lambda: bool(pm.check(FIXTURES / "rules" / "stale.toml")),
}


def raised(name):
    with pytest.raises(Exception, match=r"\w") as caught:
        ERRORS[name]()
    return caught.value


def catchable(error):
    """The error's classes that belong to Python or Polars."""
    public = (builtins, pl.exceptions)
    return [cls.__name__ for cls in type(error).__mro__ if any(getattr(m, cls.__name__, None) is cls for m in public)]
