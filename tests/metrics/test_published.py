"""Values that other people published for public data."""

import json

import polars as pl
import pytest
from support import DATA, public_data

import plmetrics as pm


def published():
    path = DATA / "published.json"
    if not path.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason="../shared/data/published.json is absent"))]
    return [
        pytest.param(entry, id=f"{i}-{entry['metric']}-{entry['dataset']}")
        for i, entry in enumerate(json.loads(path.read_text(encoding="utf-8")))
    ]


@pytest.mark.parametrize("entry", published())
def test_published_value(entry):
    rows = pl.scan_csv(public_data(entry["dataset"]))
    for column, values in entry["filter"].items():
        rows = rows.filter(pl.col(column).is_in(values))
    value = rows.select(getattr(pm, entry["metric"])(*entry["args"], **entry["options"])).collect().item()
    assert value == pytest.approx(entry["value"], rel=0, abs=10 ** -entry["digits"])
