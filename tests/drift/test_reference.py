"""Saving and loading `pm.Reference`."""

import copy
import json
import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import plmetrics as pm
from plmetrics.drift import reference_json

FIXTURE = Path(__file__).parents[1] / "fixtures" / "reference_v1.json"
SECOND = FIXTURE.with_name("reference_v2.json")
TEXT = FIXTURE.read_text(encoding="utf-8")
LOG = pl.DataFrame(
    {
        "city": ["Zürich"] * 4 + [None],
        "x": [1, 2, -9, None, 5],
        "c": ["a", "a", "c", "b", None],
        "w": [1, 1, 2, 4, 2],
    }
)


def made(log=LOG, **options):
    defaults = {"bins": 2, "special": [-9], "max_levels": 1, "by": "city", "weight": "w"}
    return log.eval.reference(["x", "c"], **{**defaults, **options})


def test_version_1_is_read_and_written():
    loaded = pm.Reference.load(FIXTURE)
    assert (loaded.columns, loaded.by, loaded.n) == (["x", "c"], ["city"], 5)
    assert loaded == made()
    assert made().to_json() == TEXT


def test_version_2_is_read_and_written():
    reference = pl.DataFrame({"c": list("aaabbccd"), "x": 1}).eval.reference(["c", "x"], max_levels=1)
    assert pm.Reference.load(SECOND) == reference
    assert reference.to_json() == SECOND.read_text(encoding="utf-8")


@pytest.mark.slow
def test_equality():
    assert made() == made(LOG.reverse().lazy())
    assert len({made(), made()}) == 1
    others = [made(bins=3), made(weight=None), made(by=None), made(LOG.with_columns(pl.col("city") + "!")), TEXT]
    assert all(made() != other for other in others)


def test_save_replaces_the_file_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "reference.json"
    path.write_text("old")
    made().save(path)
    assert pm.Reference.load(str(path)) == made()
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder"):
        made().save(tmp_path / "folder")
    assert sorted(p.name for p in tmp_path.iterdir()) == ["folder", "reference.json"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_from_other_editors_open(tmp_path, encoding):
    (path := tmp_path / "reference.json").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert pm.Reference.load(path) == pm.Reference.from_json("\ufeff" + TEXT) == made()


KEYS = [
    pl.Series(["", "null", '"\n</b>']),
    pl.Series(["b", "a"], dtype=pl.Categorical),
    pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])),
    pl.Series([True, False]),
    pl.Series([-1, 3], dtype=pl.Int8),
    pl.Series([2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
    pl.Series([2**100], dtype=pl.Int128),
    pl.Series([0.1, -0.0, math.nan, math.inf, -math.inf]),
    pl.Series([0.1], dtype=pl.Float32),
    pl.Series([Decimal("1.10"), Decimal("-3")], dtype=pl.Decimal(9, 2)),
    pl.Series([date(1, 1, 1), date(2026, 1, 1)]),
    pl.Series([datetime(1960, 1, 1)], dtype=pl.Datetime("ms")),
    pl.Series([1792888200 * 10**9 + 1, 1792891800 * 10**9 + 1]).cast(pl.Datetime("ns", "Europe/Berlin")),
    pl.Series([timedelta(days=-1)]),
    pl.Series([time(1, 2, 3, 4)]),
    pl.Series([b"\xff\x00"]),
    pl.Series([None]).clear(),
]


@pytest.mark.parametrize("keys", KEYS, ids=lambda keys: str(keys.dtype))
def test_segment_keys_round_trip(keys):
    log = pl.DataFrame({"g": keys.extend_constant(None, 1)}).with_row_index("x")
    reference = log.eval.reference("x", by="g")
    loaded = pm.Reference.from_json(reference.to_json())
    assert loaded == reference
    table = log.eval.stability("x", reference=loaded, by="g")
    assert table.select("n_reference", "stability_index").rows() == [(1, 0)] * log.height


def test_what_cannot_be_saved_is_refused_at_once():
    with pytest.raises(TypeError, match="cannot be saved"):
        made(by=pl.struct("city"))
    with pytest.raises(ValueError, match="too large to square"):
        made(weight=pl.col("w") * 1e160)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        (TEXT[:-40], "not valid JSON"),
        (b"PAR1\x15\xff\xfe", "not valid JSON"),
        ("[" * 200_000, "nested too deeply"),
        ('{"version": 1}', "not a plmetrics reference"),
        (TEXT.replace('"version": 1', '"version": 3'), "version 3.*Upgrade"),
        (TEXT.replace("1.5", "NaN"), "not a JSON number"),
        (TEXT.replace("1.5", "1e999"), "'upper' must be a valid float"),
        (TEXT.replace('"n": 3', '"n": 3, "n": 4'), "field twice"),
        (TEXT.replace('"n": 3', '"n": 4'), "different numbers of rows"),
        (TEXT.replace("0.125", "0.2"), "column 'x', the shares do not agree"),
        (TEXT.replace('"value": 5.0', '"value": 6.0'), "do not ascend"),
        (TEXT.replace('["Zürich"]', "[null]"), "segment is listed twice"),
        (TEXT.replace('"String"', '"Object"'), "unknown dtype"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_damaged_foreign_and_newer_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        pm.Reference.from_json(text)


def places(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@pytest.mark.parametrize("path", [FIXTURE, SECOND], ids=["version 1", "version 2"])
def test_every_part_of_the_file_is_checked(path):
    original = json.loads(path.read_text(encoding="utf-8"))
    for *parents, last in places(original):
        for remove in (True, False):
            document = node = copy.deepcopy(original)
            for key in parents:
                node = node[key]
            if remove:
                del node[last]
            else:
                node[last] = {"wrong": []}
            # A reference with a column or a remembered level fewer is still a whole one.
            if not (remove and parents[-1:] in (["columns"], ["levels"])):
                with pytest.raises(ValueError, match="reference"):
                    pm.Reference.from_json(json.dumps(document))


def test_the_size_limit_holds_both_ways(monkeypatch):
    monkeypatch.setattr(reference_json, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="larger than"):
        pm.Reference.load(FIXTURE)
    with pytest.raises(ValueError, match="larger than"):
        made().to_json()
