"""Groups × columns × bins that cannot fit are refused before they are built."""

import numpy as np
import polars as pl
import pytest

import plmetrics  # noqa: F401

LOG = pl.DataFrame({"g": np.arange(20_000), "x": np.arange(20_000.0)})
REFUSED = r"20,000 \w+ × 10,00\d bins.*PLMETRICS_MAX_CELLS"


@pytest.mark.parametrize("table", ["stability", "stability_bins"])
def test_too_many_bins_are_refused(table):
    saved = LOG.eval.reference("x", bins=10_000)
    for options in ({"reference": LOG, "bins": 10_000}, {"reference": saved}):
        with pytest.raises(ValueError, match=REFUSED):
            getattr(LOG.eval, table)("x", by="g", **options)
        with pytest.raises(ValueError, match=REFUSED):
            getattr(LOG.lazy().eval, table)("x", by="g", **options).collect()
    with pytest.raises(ValueError, match=REFUSED):
        LOG.eval.reference("x", by="g", edges=range(9_999))


@pytest.mark.slow
def test_all_columns_count_and_the_limit_can_be_lifted(monkeypatch):
    log = LOG.head(100).with_columns(pl.col("x").alias(f"x{i}") for i in range(39))
    call = {"columns": pl.exclude("g"), "reference": log.drop("g"), "by": "g"}
    monkeypatch.setenv("PLMETRICS_MAX_CELLS", "1e6")
    with pytest.raises(ValueError, match="100 groups × 440 bins"):
        log.eval.stability(**call)
    monkeypatch.setenv("PLMETRICS_MAX_CELLS", "2e6")
    assert log.eval.stability(**call).height == 4000
