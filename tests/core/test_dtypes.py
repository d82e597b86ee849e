"""The common type of a column, against a table written by hand and the laws that merging in any order needs."""

from itertools import product

import polars as pl
import pytest

from plmetrics.core.dtypes import common, widens

UTC, PARIS = pl.Datetime("us", "UTC"), pl.Datetime("us", "Europe/Paris")


@pytest.mark.parametrize(
    ("first", "second", "expected", "widened"),
    [
        (pl.Null(), pl.Float32(), pl.Float32(), True),
        (pl.Int8(), pl.UInt8(), pl.Int16(), True),
        (pl.Boolean(), pl.Int32(), pl.Int32(), True),
        (pl.Int8(), pl.Float32(), pl.Float64(), True),
        (pl.Enum(["a"]), pl.Enum(["b"]), pl.String(), True),
        (pl.Date(), pl.Datetime("ms"), pl.Datetime("us"), True),
        (pl.Int64(), pl.String(), pl.String(), False),
        (PARIS, UTC, UTC, False),
        (pl.Boolean(), pl.String(), pl.String(), False),
        (pl.Datetime("us"), UTC, None, False),
        (pl.Int64(), pl.Date(), None, False),
    ],
)
def test_the_common_type_of_two(first, second, expected, widened):
    assert common([first, second]) == common([second, first]) == expected
    assert (expected is not None and widens(first, expected)) == widened


def test_types_that_only_widen_merge_in_any_order():
    numbers = [pl.Null(), pl.Boolean(), pl.Int8(), pl.UInt8(), pl.Int64(), pl.UInt64(), pl.Float32(), pl.Float64()]
    times = [pl.Null(), pl.Date(), pl.Datetime("ms"), pl.Datetime("ns")]
    for a, b, c in [*product(numbers, repeat=3), *product(times, repeat=3)]:
        assert common([common([a, b]), c]) == common([a, b, c]) == common([c, a, b])
