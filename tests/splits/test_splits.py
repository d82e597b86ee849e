"""Splits, held to a plain-Python version of their hash and to stored values."""

import uuid
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import plmetrics as pm
from plmetrics.core.columns import Column
from plmetrics.splits.hashing import hashed

M, STEP = 2**64, 0x9E3779B97F4A7C15
engines = pytest.mark.parametrize("engine", ["in-memory", "streaming"])


def mix(x):
    x %= M
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % M
    x = (x ^ x >> 27) * 0x94D049BB133111EB % M
    return x ^ x >> 31


def word(value):
    if isinstance(value, int):
        return value + mix(max(value, -1 - value) >> 64)
    raw = value.encode()
    blocks = [raw[i : i + 8].ljust(8, b"\0") for i in range(0, max(len(raw), 40), 8)]
    return len(raw) + sum(mix(int.from_bytes(block, "big") + STEP * i) for i, block in enumerate(blocks, 1))


def plain(*values, seed=0):
    state = mix(seed + STEP)
    for value in values:
        state = mix(state + STEP * word(value))
    return state


def native(*columns, seed=0, engine="streaming"):
    frame = pl.DataFrame({f"c{i}": column for i, column in enumerate(columns)})
    value = hashed("test", [Column(pl.col(name), dtype, name) for name, dtype in frame.schema.items()], seed)
    return frame.lazy().select(value).collect(engine=engine).to_series().to_list()


def labels(frame, split):
    return frame.select(split).to_series().to_list()


def test_the_oracle_is_splitmix64():
    # The generator's first outputs from a state of 0.
    assert [mix(STEP), mix(2 * STEP)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


STORED = [
    ((0,), 0, 0x48218226FF3CD4BF),
    ((1,), 0, 0xA706DD2F4D197E6F),
    ((1,), 1, 0x5E41AB087439611E),
    ((-5,), 42, 0xCB4B030CD4A53D1F),
    (("",), 0, 0xB50C166A4280C6F4),
    (("123e4567-e89b-12d3-a456-426614174000",), 0, 0xBDA11616C652ED3F),
    (("Zoë 東京 🙂" * 9,), 3, 0xB17D04AE2CE207FA),
    ((7, "a"), 0, 0xF395FAE5139CB2BF),
    (("a", 7), 0, 0xC58EDE481905C541),
]


@pytest.mark.parametrize(("values", "seed", "expected"), STORED)
def test_stored_hashes(values, seed, expected):
    assert plain(*values, seed=seed) == expected
    assert native(*([value] for value in values), seed=seed) == [expected]


def test_stored_splits():
    ids = pl.DataFrame({"id": range(30)}).with_columns(y=pl.col("id") % 3 == 0)
    draws = [plain(i, seed=7) / M for i in range(30)]
    parts = "".join("T" if u < 0.2 else "v" if u < 0.5 else "." for u in draws)
    letters = {"test": "T", "validation": "v", "train": "."}
    found = labels(ids, pm.holdout("id", validation=0.3, test=0.2, seed=7))
    assert "".join(letters[name] for name in found) == parts == "v....vT...T.vTT...vv.T..v....v"
    folds = "".join(str(plain(i, seed=7 + 2**63) % 4) for i in range(30))
    assert "".join(map(str, labels(ids, pm.kfold("id", k=4, seed=7)))) == folds == "322301232031203132230320211021"


@engines
@given(st.lists(st.text(max_size=90), min_size=1, max_size=8), st.integers(0, 2**63 - 1))
@pytest.mark.slow
def test_text_hash(engine, texts, seed):
    texts += ["x" * n for n in (0, 8, 39, 40, 41, 47, 48, 49, 1000)] + ["a", "a\0", "é" * 70]
    expected = [plain(text, seed=seed) for text in texts]
    for dtype in (pl.String, pl.Categorical, pl.Enum(sorted(set(texts)))):
        assert native(pl.Series(texts, dtype=dtype), seed=seed, engine=engine) == expected


@engines
@pytest.mark.parametrize("bits", [8, 16, 32, 64, 128])
def test_integer_hash_in_every_width(engine, bits):
    top = 2 ** (bits - 1)
    for kind, values in (("Int", [-top, -1, 0, 100, top - 1]), ("UInt", [0, 100, top, 2 * top - 1])):
        column = pl.Series(values, dtype=getattr(pl, f"{kind}{bits}"))
        assert native(column, engine=engine) == [plain(value) for value in values]


def test_other_dtypes_hash_by_value():
    for column in ([1.0], [True], [Decimal(1)], [date(1970, 1, 2)]):
        assert native(column) == [plain(1)]
    assert native([-3.0, -0.0]) == [plain(-3), plain(0)]
    assert native([b"ab"]) == [plain("ab")]
    for unit in ("ms", "us", "ns"):
        assert native(pl.Series([datetime(1970, 1, 1, 0, 0, 1)], dtype=pl.Datetime(unit))) == [plain(10**9)]


@pytest.mark.parametrize("id", [pl.col("i"), pl.col("i") * 2**32, pl.format("customer-{}", "i")], ids=str)
def test_neighbouring_ids_seeds_and_splits_are_independent(id):
    frame = pl.DataFrame({"i": range(40_000)}).select(
        a=pm.kfold(id, k=8), b=pm.kfold(id, k=8, seed=1), part=pm.holdout(id, test=0.5).to_physical()
    )
    a, b, part = (column.to_numpy() for column in frame)
    assert stats.chisquare(np.bincount(a)).pvalue > 1e-3
    for x, y in ((a, b), (a[1:], a[:-1]), (a[1:], b[:-1]), (a[:-1], b[1:]), (a, part), (part[1:], part[:-1])):
        assert stats.chi2_contingency(stats.contingency.crosstab(x, y).count).pvalue > 1e-3


@pytest.mark.parametrize("split", [pm.holdout("id"), pm.kfold("id"), pm.holdout(group="g"), pm.kfold(group=["g", "y"])])
def test_a_row_keeps_its_part(split, tmp_path):
    ids = [str(uuid.UUID(int=i * STEP**2 % 2**128)) for i in range(900)]
    frame = pl.DataFrame({"id": ids, "g": np.arange(900) // 4, "y": np.arange(900) % 2})
    before = dict(frame.head(400).select("id", split).rows())
    for i, piece in enumerate(frame.sample(fraction=1, shuffle=True, seed=1).iter_slices(250)):
        piece.write_parquet(tmp_path / f"{i}.parquet", row_group_size=70)
    after = dict(pl.scan_parquet(tmp_path).select("id", split).collect().rows())
    assert before.items() <= after.items()


def test_groups_stay_together():
    frame = pl.DataFrame({"g": np.arange(600) % 100})
    for split in (pm.holdout(group="g"), pm.kfold(group="g"), pm.leave_one_out(group="g")):
        assert frame.select("g", split).n_unique() == 100


def test_equal_shares_are_one_split_and_validation_leaves_test_alone():
    frame = pl.DataFrame({"id": range(2000)})
    base = labels(frame, pm.holdout("id"))
    assert base == labels(frame, pm.holdout("id", train=0.8)) == labels(frame, pm.holdout("id", train=0.8, test=0.2))
    three = labels(frame, pm.holdout("id", validation=0.3))
    assert [name.replace("validation", "train") for name in three] == base != three


@pytest.mark.slow
@engines
@given(st.lists(st.sampled_from("aaabbc"), min_size=5, max_size=60), st.integers(2, 5), st.booleans())
def test_stratified_sizes(engine, y, k, with_id):
    frame, id = pl.DataFrame({"y": y}).with_row_index("id"), "id" if with_id else None
    splits = pm.holdout(id, validation=0.3, test=0.15, stratify="y"), pm.kfold(id, k=k, stratify="y")
    out = frame.lazy().with_columns(splits).collect(engine=engine)
    for rows in out.partition_by("y"):
        parts = Counter(rows["holdout"])
        for name, share in (("train", 0.55), ("validation", 0.3), ("test", 0.15)):
            assert abs(parts[name] - share * rows.height) <= 1
    for rows in (out, *out.partition_by("y")):
        assert np.ptp(np.bincount(rows["kfold"], minlength=k)) <= 1
    if with_id:
        assert frame.reverse().with_columns(splits).reverse().equals(out)


def test_without_an_id_sizes_are_exact_and_seeded():
    frame = pl.DataFrame({"x": range(100)})
    assert Counter(labels(frame, pm.holdout(validation=0.1))) == {"train": 70, "validation": 10, "test": 20}
    assert Counter(labels(frame, pm.kfold(k=4))) == dict.fromkeys(range(4), 25)
    assert labels(frame, pm.kfold(seed=1)) == labels(frame, pm.kfold(seed=1)) != labels(frame, pm.kfold(seed=2))
    assert labels(frame, pm.leave_one_out()) == list(range(100))


@pytest.mark.parametrize(
    "split", [pm.holdout("i"), pm.holdout(group=["s", "i"], validation=0.1), pm.out_of_time("i", cut=[1, 2], gap=1)]
)
def test_streams(split):
    plan = pl.LazyFrame({"i": [1, 2], "s": ["a", "b"]}).with_columns(split)
    graph = plan.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    for holding in ("in-memory-map", "columnar-function", "multiplexer", "reduce", "python"):
        assert holding not in graph


def test_no_rows():
    frame = pl.DataFrame(schema={"id": pl.String, "y": pl.Int8})
    for split in (pm.holdout("id"), pm.holdout(), pm.kfold("id"), pm.kfold("id", stratify="y"), pm.leave_one_out()):
        assert labels(frame, split) == []


BAD = pl.DataFrame({"i": [1, 2, 3], "g": ["a", "a", "b"], "null": ["a", None, "b"], "nan": [1.0, float("nan"), 2.0]})


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (lambda: pm.holdout("i", train=0.7, test=0.2), "must sum to 1.* sum to 0.9"),
        (lambda: pm.holdout("i", validation=0.6, test=0.6), "must sum to 1"),
        (lambda: pm.holdout("i", train=1), "nothing to test on"),
        (lambda: pm.holdout("i", test=20), "test must be from 0 to 1"),
        (lambda: pm.holdout("i", test=float("nan")), "test must be from 0 to 1"),
        (lambda: pm.holdout("null"), "id column 'null' has a null"),
        (lambda: pm.holdout(["i", "null"]), "id column 'null' has a null"),
        (lambda: pm.holdout(group="nan"), "group column 'nan' has NaN"),
        (lambda: pm.holdout(pl.col("i") / 2), "has a fraction"),
        (lambda: pm.holdout(pl.struct("i")), "must be integers, text or dates"),
        (lambda: pm.holdout("i", stratify="null"), "stratify column 'null' has a null"),
        (lambda: pm.holdout("g", stratify="i"), "has a repeated value"),
        (lambda: pm.holdout(group="g", stratify="i"), "cannot be combined"),
        (lambda: pm.holdout("i", group="g"), "Leave the id out"),
        (lambda: pm.kfold(5), "Options are keywords"),
        (lambda: pm.kfold(k=1), "k must be from 2"),
        (lambda: pm.kfold(k=4), r"more folds \(4\) than rows"),
        (lambda: pm.kfold(group="g", k=3), r"more folds \(3\) than groups"),
        (lambda: pm.kfold("null"), "id column 'null' has a null"),
        (lambda: pm.kfold("nan", stratify="g"), "id column 'nan' has NaN"),
        (lambda: pm.leave_one_out(group="null"), "has a null"),
        (lambda: pm.out_of_time("nan", cut=2), "time column 'nan' has NaN"),
        (lambda: pm.out_of_time(pl.col("i").shift(), cut=[2]), "has a null"),
        (lambda: pm.out_of_time("g", cut="2024-01-01"), "cannot be compared"),
        (lambda: pm.out_of_time("i", cut=[2, 1]), "ascending"),
        (lambda: pm.out_of_time("i", cut="soon"), "is not a date"),
        (lambda: pm.out_of_time("i", cut=2, gap=-1), "gap must be positive"),
        (lambda: pm.out_of_time("i", cut=2, gap="1d"), "needs a Date or Datetime"),
        (lambda: pm.out_of_time(pl.col("i").cast(pl.Date), cut="2024-01-01", gap=1), "has no unit"),
    ],
)
@engines
def test_bad_input(split, message, engine):
    with pytest.raises((ValueError, TypeError, pl.exceptions.PolarsError), match=message):
        BAD.lazy().select(split()).collect(engine=engine)
