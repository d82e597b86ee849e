"""`eval.leakage`, held to a search through all pairs of rows."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plmetrics as pm

PARTS = ["train", "validation", "test"]
SCHEMA = ["part", "id", "x", "t"]


def rows_of(parts):
    row = st.tuples(st.sampled_from(parts), st.integers(0, 5), st.sampled_from([None, 1, 2]), st.integers(0, 4))
    return st.lists(row, max_size=15).map(lambda rows: [*rows, (parts[0], 0, 1, 0), (parts[1], 1, 1, 3)])


def search(rows, held, seen_by, trained_on):
    for part in held:
        mine = [(i, row) for i, row in enumerate(rows) if row[0] == part]
        seen = [row for row in rows if row[0] in seen_by(part)]
        end = max(row[3] for row in rows if row[0] in trained_on(part))
        found = {
            "shared_id": [i for i, row in mine if any(row[1] == other[1] for other in seen)],
            "duplicate_row": [i for i, row in mine if any(row[2:] == other[2:] for other in seen)],
            "before_training_end": [i for i, row in mine if row[3] <= end],
        }
        for check, leaked in found.items() if mine else ():
            ids = list(dict.fromkeys(rows[i][1] for i in leaked))
            yield part, check, len(mine), len(leaked), pytest.approx(len(leaked) / len(mine)), leaked[:3], ids[:3]


def report(rows):
    return pl.DataFrame(rows, schema=SCHEMA, orient="row").eval.leakage("part", id="id", time="t").rows()


@pytest.mark.slow
@given(rows_of([*PARTS, None]))
def test_parts(rows):
    assert report(rows) == list(search(rows, PARTS[1:], lambda part: PARTS[: PARTS.index(part)], lambda _: ["train"]))


@pytest.mark.slow
@given(st.sampled_from([[0, 1, 2], ["a", "b", "c"]]).flatmap(rows_of))
def test_folds(rows):
    folds = {row[0] for row in rows}
    assert report(rows) == list(search(rows, sorted(folds), lambda fold: folds - {fold}, lambda fold: folds - {fold}))


LOG = pl.DataFrame({"id": [1, 2, 1, 3], "site": ["a", "a", "b", "a"], "x": [5, 6, 7, 6], "t": [1, 2, 3, 4]})


def test_two_frames_number_the_test_rows():
    table = LOG.head(2).lazy().eval.leakage(LOG.tail(2).drop("t"), id="id").collect()
    assert table.rows() == [("test", "shared_id", 2, 1, 0.5, [0], [1]), ("test", "duplicate_row", 2, 1, 0.5, [1], [3])]


def test_each_window_is_checked():
    table = LOG.eval.leakage(pm.out_of_time("t", cut=[3, 4]), id="id", columns="x", time="t")
    assert table["part"].to_list() == ["3"] * 3 + ["4"] * 3
    assert table["example_rows"].to_list() == [[2], [], [], [], [3], []]


def test_several_id_columns():
    table = LOG.eval.leakage(pm.out_of_time("t", cut=3), id=["site", "x"], columns=[])
    assert table["example_ids"].to_list() == [[{"site": "a", "x": 6}]]


@pytest.mark.parametrize(
    ("split", "options", "message"),
    [
        ("site", {"id": pl.col("id").shift()}, "has a null"),
        ("site", {"time": pl.col("t") * float("nan")}, "has NaN"),
        ("x", {"time": "site"}, "must be dates or numbers"),
        ("site", {"id": "idd"}, "Did you mean 'id'"),
        (pm.out_of_time("t", cut=9), {}, "lacks training rows or held-out rows"),
        (pm.out_of_time("t", cut=0), {}, "lacks training rows or held-out rows"),
        (pl.col("site").replace("a", "train"), {}, "mixes parts with other values"),
        (LOG.drop("id"), {"id": "id"}, "the test frame's id column 'id' is not in the data"),
        (["site"], {}, "one column name or expression"),
        (LOG.cast({"id": pl.String}), {}, "'id' is Int64 in training but String in test"),
    ],
)
def test_bad_input(split, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LOG.eval.leakage(split, **options)


def test_a_copy_in_a_narrower_float_is_a_duplicate():
    train = pl.DataFrame({"x": [0.1, 0.2, 0.3]})
    assert train.eval.leakage(train.cast(pl.Float32))["n_leaked"].to_list() == [3]


def test_parts_may_be_capitalised_but_not_boolean():
    rows = pl.DataFrame({"x": [1, 2, 2], "part": ["Train", "Train", "Test"]})
    assert rows.eval.leakage("part").select("part", "n_leaked").rows() == [("Test", 1)]
    with pytest.raises(TypeError, match="which side is for training"):
        rows.eval.leakage(pl.col("x") > 1)
