import polars as pl
import pytest

from plmetrics.core.errors import WrongValue
from plmetrics.core.limits import has_room, require_room
from plmetrics.core.plan import collect


def test_the_refusal_names_the_sizes_the_limit_and_how_to_lift_it():
    words = "t: 401 groups × 1,000,000 bins × 4 columns .* 1,604,000,000 .* 400,000,000.* PLMETRICS_MAX_CELLS"
    with pytest.raises(ValueError, match=words):
        require_room("t", {"groups": 401, "bins": 10**6}, columns=4)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_a_plan_is_refused_when_it_runs_unless_the_limit_is_lifted_or_its_input_is_as_large(engine, monkeypatch):
    rows = pl.LazyFrame({"g": range(30)})
    sizes = {"groups": pl.len(), "bins": 10**8}
    plan = rows.filter(has_room("t", sizes))
    with pytest.raises(ValueError, match="30 groups × 100,000,000 bins"):
        plan.collect(engine=engine)
    with pytest.raises(WrongValue, match=r"^t: 30 groups.*CELLS\.$"):
        collect(plan)
    assert rows.filter(has_room("t", sizes, given=3 * 10**9)).collect(engine=engine).height == 30
    assert rows.clear().filter(has_room("t", sizes)).collect(engine=engine).height == 0
    for limit in ("3e9", "inf", "3_000_000_000"):
        monkeypatch.setenv("PLMETRICS_MAX_CELLS", limit)
        assert plan.collect(engine=engine).height == 30


@pytest.mark.parametrize("text", ["many", "0", "-1", "nan"])
def test_a_limit_that_is_no_positive_number_is_named(text, monkeypatch):
    monkeypatch.setenv("PLMETRICS_MAX_CELLS", text)
    with pytest.raises(ValueError, match=r"PLMETRICS_MAX_CELLS is .* not a positive number"):
        require_room("t", {"groups": 1})
