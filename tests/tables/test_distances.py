"""The further measures of `stability`, against SciPy."""

import math
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.spatial.distance import jensenshannon

ON_ROWS = ["kolmogorov_smirnov", "wasserstein", "wasserstein_normed"]
ALL = ["jensen_shannon", *ON_ROWS]
EDGES = [-1, 0, 0.5, 2, 50]


def sample(n, shift, seed, digits=12):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(n) < 0.05, np.nan, rng.normal(shift, 1 + shift, n).round(digits))
    rows = pl.DataFrame({"x": x, "w": rng.integers(0, 4, n), "g": rng.choice(["a", "b"], n)})
    return rows.with_columns(x=pl.when(pl.Series(rng.random(n) > 0.05 + shift / 5)).then("x"))


OLD, NEW = sample(400, 0, 0), sample(300, 0.4, 1)


def scipys(old, new):
    a, b = (rows["x"].to_numpy() for rows in (old, new))
    counts = [np.bincount(np.where(np.isnan(x), 6, np.searchsorted(EDGES, x)), minlength=7) for x in (a, b)]
    a, b = a[~np.isnan(a)], b[~np.isnan(b)]
    area = stats.wasserstein_distance(a, b)
    return jensenshannon(*counts, base=2), stats.ks_2samp(a, b).statistic, area, area / a.std()


def on_rows(old, new):
    return (
        pl.DataFrame({"x": new})
        .eval.stability("x", reference=pl.DataFrame({"x": old}), measures=ON_ROWS)[ON_ROWS]
        .row(0)
    )


@pytest.mark.parametrize("digits", [12, 0])
@pytest.mark.parametrize("weight", [None, "w", pl.col("w") * 0.37])
def test_they_equal_scipy_with_weights_ties_and_nulls(digits, weight):
    old, new = sample(400, 0, 0, digits), sample(300, 0.4, 1, digits)
    table = new.eval.stability("x", reference=old, edges=EDGES, weight=weight, measures=ALL)
    if weight is not None:
        old, new = (rows[np.repeat(np.arange(rows.height), rows["w"])] for rows in (old, new))
    assert table[ALL].row(0) == pytest.approx(scipys(old, new), rel=1e-12)


@pytest.mark.parametrize("reference", ["first", "previous", pl.col("t") == 0, OLD])
def test_each_group_meets_its_own_reference(reference):
    both = pl.concat([OLD.with_columns(t=0), NEW.with_columns(t=1), NEW.with_columns(t=1, g=pl.lit(None, pl.String))])
    plan = both.lazy().eval.stability("x", reference=reference, edges=EDGES, by="g", time="t", measures=ALL)
    table = plan.collect()
    assert table.schema == plan.collect_schema()
    unmatched, *rows = table.filter(t=1)[ALL].rows()
    # A segment's first slice is its own reference.
    assert unmatched == (0 if isinstance(reference, str) and reference == "first" else None,) * 4
    assert np.array(rows) == pytest.approx(np.array([scipys(OLD.filter(g=g), NEW.filter(g=g)) for g in "ab"]))


def test_columns_are_added_at_the_end_and_text_has_only_the_one_on_bins():
    plain, more = (NEW.eval.stability(["g", "x"], reference=OLD, weight="w", measures=m) for m in (None, ALL[::-1]))
    assert more.columns == plain.columns + ALL[::-1]
    assert_frame_equal(more[plain.columns], plain)
    shares = [rows.group_by("g").agg(pl.sum("w")).sort("g")["w"] for rows in (OLD, NEW)]
    assert more[ALL].row(0) == (pytest.approx(jensenshannon(*shares, base=2)), None, None, None)


def test_a_saved_reference_and_a_state_serve_only_what_bins_can():
    asked = {"reference": OLD.eval.reference("x", edges=EDGES), "measures": ["jensen_shannon"]}
    first, second = (part.eval.state("stability", "x", **asked) for part in NEW.iter_slices(150))
    table = first.merge(second).finish()
    assert table["jensen_shannon"].item() == pytest.approx(scipys(OLD, NEW)[0])
    for name in ON_ROWS:
        with pytest.raises(ValueError, match=f"{name} is computed on the reference's rows"):
            NEW.lazy().eval.stability("x", **asked | {"measures": name})
        with pytest.raises(ValueError, match="has only bins"):
            NEW.eval.state("stability", "x", **asked | {"measures": name})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([1, 1], [1], (0, 0, 0)),
        ([1, 1], [1, 3], (0.5, 1, math.inf)),
        ([1.0, 3.0], [None, math.nan], (None, None, None)),
        ([None, None], [1.0], (None, None, None)),
        ([1.0, 3.0], [1.0, math.inf], (0.5, math.inf, math.inf)),
        ([1.0, math.inf], [2.0, math.inf], (0.5, 0.5, None)),
        ([0.1, 0.7], pl.Series([0.1, 0.7], dtype=pl.Float32), (0, 0, 0)),
        ([0.1, 0.7], pl.Series([0.1, 0.7], dtype=pl.Float32).cast(pl.Float64), (0, 0, 0)),
        ([date(2026, 1, 1), date(2026, 1, 3)], [date(2026, 1, 2), date(2026, 1, 4)], (0.5, 86_400e6, 1)),
    ],
)
def test_edge_cases(old, new, expected):
    assert on_rows(old, new) == expected


def test_wrong_measures_are_refused():
    with pytest.raises(ValueError, match="wasserstein"):
        NEW.eval.stability("x", reference=OLD, measures="wasserstien")
    with pytest.raises(TypeError, match="needs numbers or times"):
        NEW.eval.stability("g", reference=OLD, measures="wasserstein")
