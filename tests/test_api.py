"""The public surface is a promise, so a change to it must show in `api_snapshot.txt`.

After a change that is meant, run these tests with PLMETRICS_UPDATE_SNAPSHOTS=1 and review the difference.
"""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import polars as pl

import plmetrics as pm

SNAPSHOT = Path(__file__).with_name("api_snapshot.txt")
LOG = pl.DataFrame({"y": [1, 0, 1, 0], "p": [1, 1, 0, 0], "s": [0.9, 0.6, 0.4, 0.1], "w": [1, 2, 1, 2]})
# A table is called with those of these that it takes. A new required argument needs a value here.
ARGUMENTS = {
    "y_true": "y",
    "y_pred": "p",
    "y_score": "s",
    "columns": "s",
    "reference": pl.concat([LOG] * 10),
    "metric": "f1",
    "group": "w",
}
ARGUMENTS |= {"split": "w", "fold": "w", "baseline": "s", "challengers": "p", "by": "w"}
ARGUMENTS |= {"relevance": "y", "score": "s", "query": "w"}


def signature(name, function):
    """Names, kinds and defaults. Annotations are left out, as renaming a type alias breaks no caller."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature([p for p in parameters if p.name != 'self'])}"


def members(cls):
    return [name for name in dir(cls) if not name.startswith("_")]


def signatures():
    for name in sorted(pm.__all__):
        value = getattr(pm, name)
        # A built-in exception's subclass has no signature of its own.
        plain = callable(value) and not (inspect.isclass(value) and issubclass(value, Exception))
        yield signature(name, value) if plain else name
        for member in members(value) if inspect.isclass(value) and plain else ():
            attribute = getattr(value, member)
            yield signature(f"{name}.{member}", attribute) if callable(attribute) else f"{name}.{member}"
        for member in sorted(value.__all__) if inspect.ismodule(value) else ():
            yield signature(f"{name}.{member}", getattr(value, member))


def schemas():
    for name in members(pm.Eval):
        method = getattr(LOG.eval, name)
        parameters = inspect.signature(method).parameters
        if {"exprs", "inputs"} & parameters.keys():
            continue
        # An argument that may be positional is an input, even where it has a default.
        inputs = [p.name for p in parameters.values() if p.default is p.empty or p.kind is p.POSITIONAL_OR_KEYWORD]
        inputs = [given for given in inputs if (name, given) != ("multiclass", "y_score")]
        own = {"y_true": pl.concat_list("y"), "y_pred": pl.concat_list("p")} if name == "multilabel" else {}
        for label, more in (("", {}), (", weighted", {"weight": "w"})):
            if not more.keys() <= parameters.keys():
                continue
            table = method(**{name: ARGUMENTS[name] for name in inputs} | own, **more)
            if isinstance(table, pl.DataFrame):
                yield f"eval.{name}{label}: " + ", ".join(f"{column} {dtype}" for column, dtype in table.schema.items())


def test_signatures_and_default_columns_match_the_snapshot():
    lines = [*signatures(), "", *schemas()]
    if os.environ.get("PLMETRICS_UPDATE_SNAPSHOTS"):
        draft = SNAPSHOT.with_suffix(".tmp")
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
        draft.replace(SNAPSHOT)
    assert lines == SNAPSHOT.read_text(encoding="utf-8").splitlines(), __doc__


def test_everything_public_is_listed_once_and_documented():
    exposed = {name for name, value in vars(pm).items() if not name.startswith("_") and not inspect.ismodule(value)}
    assert exposed <= set(pm.__all__)
    assert len(set(pm.__all__)) == len(pm.__all__)
    public = [getattr(pm, name) for name in pm.__all__] + [getattr(pm.Eval, name) for name in members(pm.Eval)]
    public += [getattr(pm.plot, name) for name in pm.plot.__all__]
    assert [value for value in public if not value.__doc__] == []


def test_the_import_is_light():
    script = "import sys, plmetrics; plmetrics.Eval; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "polars" in loaded
    assert {"pyarrow", "sqlglot", "pandas", "scipy", "click", "rich", "dask", "altair"} & set(loaded) == set()
