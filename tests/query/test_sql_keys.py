"""Counting a key does not make it a number."""

import pytest

from plmetrics.query.keys import keys_of


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(DISTINCT version), count(DISTINCT p), avg(p) FROM log",
        "SELECT version, COUNT(version), count(p) FROM log GROUP BY version",
    ],
)
def test_a_counted_key_stays_a_key(query):
    assert keys_of(query) == ["version"]
