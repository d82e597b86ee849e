"""Small model-written inputs, most of them modelled on a public bug report against another library."""

import json
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from support import ENGINES

import plmetrics as pm

CASES = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))


def series(column):
    values, dtype = column["values"] * column.get("repeat", 1), column["dtype"]
    if dtype == "Datetime":
        return pl.Series([datetime.fromisoformat(v) for v in values]).dt.convert_time_zone(column["time_zone"])
    if dtype.startswith("Float"):
        values = [None if value is None else float(value) for value in values]
    return pl.Series(values, dtype=pl.Enum(column["categories"]) if dtype == "Enum" else getattr(pl, dtype))


def plan(case):
    columns = {name: series(column) for name, column in case["columns"].items()}
    metric, options = getattr(pm, case["metric"]), dict(case["options"])
    if "reference" in columns:
        return stability(columns["reference"], columns["current"], options)
    frame = pl.LazyFrame(columns)
    inputs = "y_true", "y_score" if "y_score" in columns else "y_pred"
    if "time" in options:
        time, every, start = (options.pop(key) for key in ("time", "every", "slice_start"))
        slices = frame.eval.metrics(metric(*inputs, **options), time=time, every=every)
        return slices.filter(pl.col(time).dt.convert_time_zone("UTC") == datetime.fromisoformat(start)).drop(time)
    return frame.select(metric(*inputs, weight="weight" if "weight" in columns else None, **options))


def stability(reference, current, options):
    index = {"epsilon": options.pop("epsilon")} if "epsilon" in options else {}
    saved = pl.DataFrame({"x": reference}).eval.reference("x", **options)
    return pl.LazyFrame({"x": current}).select(pm.stability_index("x", saved, **index))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case, engine):
    if case["expected"] == "error":
        with pytest.raises((TypeError, ValueError, pl.exceptions.PolarsError), match=rf"{case['metric']}: \w+ column"):
            plan(case).collect(engine=engine)
    elif case["expected"] is None:
        assert plan(case).collect(engine=engine).item() is None
    else:
        wanted = pytest.approx(case["expected"], rel=case.get("rtol", 1e-9), abs=0)
        assert plan(case).collect(engine=engine).item() == wanted
