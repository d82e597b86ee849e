"""Delta and Iceberg tables give the rows that their own libraries read, by every route."""

import json
import shutil
import string
import struct
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import call, refusal, table
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import plmetrics as pm

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*newest metadata file")]
FLAGS = ("--truth", "y", "--score", "s")


def day(i, rows=60):
    rng = np.random.default_rng(i)
    return pl.DataFrame(
        {
            "id": np.arange(rows) + i * rows,
            "g": [["007", "a b/c%20=é", None][n % 3] for n in range(rows)],
            "day": date(2026, 1, i + 1),
            "at": datetime(2026, 1, i + 1, 12, tzinfo=UTC),
            "y": rng.integers(0, 2, rows),
            "s": rng.random(rows),
        }
    )


class Delta:
    def __init__(self, path, keys=()):
        self.library, self.path, self.keys = pytest.importorskip("deltalake"), path, list(keys) or None

    def append(self, rows, mode="append", **more):
        self.library.write_deltalake(self.path, rows.to_arrow(), mode=mode, partition_by=self.keys, **more)

    def overwrite(self, rows):
        self.append(rows, "overwrite")

    def delete(self, condition):
        self.library.DeltaTable(self.path).delete(condition)

    def compact(self):
        self.library.DeltaTable(self.path).optimize.compact()

    def widen(self, rows):
        self.append(rows, schema_mode="merge")

    def rows(self):
        query = self.library.QueryBuilder().register("t", self.library.DeltaTable(self.path))
        return pl.DataFrame(query.execute("SELECT * FROM t").read_all())


class Iceberg:
    def __init__(self, path, keys=(), **properties):
        pytest.importorskip("sqlalchemy")
        self.catalog = pytest.importorskip("pyiceberg.catalog.sql").SqlCatalog("c", uri="sqlite://", **properties)
        self.catalog.create_namespace("n")
        self.path = path
        place = path if "://" in path else str(Path(path).absolute())
        self.table = self.catalog.create_table("n.t", day(0).to_arrow().schema, location=place)
        with self.table.update_spec() as spec:
            for key in keys:
                spec.add_identity(key)

    def append(self, rows):
        self.table.append(rows.to_arrow())

    def overwrite(self, rows):
        self.table.overwrite(rows.to_arrow())

    def delete(self, condition):
        self.table.delete(condition)

    def compact(self):
        self.overwrite(self.rows())

    def widen(self, rows):
        with self.table.update_schema() as schema:
            schema.union_by_name(rows.to_arrow().schema)
        self.append(rows)

    def rows(self):
        return pl.DataFrame(self.table.scan().to_arrow())


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def night(lake, by="g", source=None, **options):
    """A run with states, checked against scikit-learn on the rows that the table's own library reads."""
    rows, source = lake.rows(), source or lake.path
    assert_frame_equal(pm.scan(source).collect().sort("id"), rows.sort("id"), check_column_order=False)
    options = {"state_dir": "states", "metrics": ["roc_auc"], "by": by, **options}
    found = pm.evaluate_files(source, "binary", "y", "s", **options)
    groups = rows.drop_nulls(["y", "s"]).partition_by(by, as_dict=True)
    expected = {key: (len(one), pytest.approx(sk.roc_auc_score(one["y"], one["s"]))) for (key,), one in groups.items()}
    assert {key: (n, auc) for key, n, auc in found.table.select(by, "n", "roc_auc").rows()} == expected
    return found


@pytest.mark.parametrize("keys", [(), ("g", "day")])
@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_every_night_counts_the_current_version(kind, keys):
    lake, files = kind("t", keys), 3 if keys else 1
    lake.append(day(0))
    assert len(night(lake).read) == files
    assert not night(lake).read
    lake.append(day(1))
    found = night(lake)
    assert (len(found.read), len(found.reused)) == (files, files)
    lake.delete("id < 10")
    found = night(lake)
    assert (len(found.read), len(found.reused), len(found.removed)) == (files, files, files)
    lake.append(day(1).with_columns(pl.col("id") + 1000))
    lake.compact()
    assert night(lake).table["n"].sum() == 170
    lake.overwrite(day(2))
    assert night(lake).table["n"].sum() == 60
    lake.widen(day(3).with_columns(shop=pl.lit("north")))
    night(lake)
    for by in ("shop", "day", "at"):
        night(lake, by, state_dir=None)


def test_iceberg_columns_are_followed_by_id():
    lake = Iceberg("t")
    lake.append(day(0))
    night(lake)
    with lake.table.update_schema() as schema:
        schema.rename_column("s", "old")
    lake.widen(day(1).with_columns(old=0.5))
    assert night(lake).table["n_missing"].sum() == 60
    with lake.table.update_schema() as schema:
        schema.delete_column("s")
    with lake.table.update_schema() as schema:
        schema.rename_column("old", "s")
    assert night(lake).table["n"].sum() == 120


def test_a_table_with_nested_fields_has_one_state():
    lake = Iceberg("t")
    for i in range(2):
        lake.widen(day(i).with_columns(more=pl.struct("id")))
        assert night(lake).read == [str(Path("t").resolve())]
    assert not night(lake).read


def test_deletion_vectors_count_though_no_data_file_changes():
    """deltalake writes none, so these commits follow the protocol by hand."""
    bitmap = pytest.importorskip("pyroaring").BitMap
    (lake := Delta("t")).append(day(0), configuration={"delta.enableDeletionVectors": "true"})
    night(lake)
    actions = map(json.loads, Path(f"t/_delta_log/{0:020}.json").read_text().splitlines())
    file = next(action["add"] for action in actions if "add" in action)
    z85 = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
    for version, dead in enumerate(([0, 3], [0, 3, 4, 5]), 1):
        content = struct.pack("<IQI", 1681511377, 1, 0) + bitmap(dead).serialize()
        words = struct.iter_unpack(">I", content + bytes(-len(content) % 4))
        text = "".join(z85[word // 85**place % 85] for (word,) in words for place in (4, 3, 2, 1, 0))
        vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(content), "cardinality": len(dead)}
        removal = {"path": file["path"], "dataChange": True, "deletionVector": file.get("deletionVector")}
        file |= {"deletionVector": vector}
        Path(f"t/_delta_log/{version:020}.json").write_text(
            f"{json.dumps({'remove': removal})}\n{json.dumps({'add': file})}"
        )
        assert night(lake).table["n"].sum() == 60 - len(dead)
    assert not night(lake).read


def test_a_table_that_is_made_again_shares_no_state():
    for i in range(2):
        shutil.rmtree("t", ignore_errors=True)
        (lake := Delta("t")).append(day(i))
        assert not night(lake).reused


def test_iceberg_versions_by_their_metadata_files():
    lake = Iceberg("t")
    lake.append(day(0))
    first = lake.table.metadata_location
    lake.append(day(1))
    assert pm.scan(first).collect().height == 60
    assert not night(lake, source=lake.table.metadata_location).notes
    assert "newest metadata file" in night(lake).notes[0]
    assert pm.scan(["t", lake.table.metadata_location]).collect().height == 120
    with pytest.raises(ValueError, match="Two versions"):
        pm.scan(["t", first])
    # It is dropped, and another takes its folder.
    Iceberg("t")
    with pytest.raises(ValueError, match="Name the metadata file"):
        pm.scan("t")


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_commands_rules_and_labels(kind):
    lake = kind("t", ["day"])
    lake.append(pl.concat([day(0), day(1)]))
    lake.delete("id < 20")
    assert table("binary", "t", *FLAGS, "--where", "id < 70")["n"].item() == 50
    rule = '[data]\npath = "t"\ntruth = "y"\nscore = "s"\n[[rule]]\nmetric = "roc_auc"\nmin = 0.99\n'
    Path("rules.toml").write_text(rule)
    done = call("check", "rules.toml")
    assert done.returncode == 1, done.stderr
    assert f"{sk.roc_auc_score(*lake.rows()['y', 's']):.3f}" in done.stdout
    day(0).drop("y").write_parquet("scores.parquet")
    late = {"label_file": "t", "on": "id", "unlabelled": "missing", "state_dir": "states"}
    for left in (40, 30):
        lake.delete(f"id = {left + 60} OR id < {60 - left}")
        assert pm.evaluate_files("scores.parquet", "binary", "y", "s", **late).table["n"].item() == left
    for file in Path("t").rglob("*.parquet"):
        file.unlink()
    assert "cannot be read as a table" in refusal("binary", "t", *FLAGS)
    with pytest.raises(ValueError, match="cannot be read as a table"):
        pm.evaluate_files("t", "binary", "y", "s")


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_data_files_are_refused_with_the_cure(kind, monkeypatch):
    kind("lake/t", ["day"]).append(day(0))
    file = next(Path("lake").rglob("*.parquet")).absolute()
    Path("link.parquet").symlink_to(file)
    for source in ("lake", "lake/*", "lake/t/**/*.parquet", "lake/t/*", file.parent, [file], "link.parquet"):
        with pytest.raises(ValueError, match=r"Name the table's own folder, \S*lake/t,"):
            pm.scan(source)
    monkeypatch.chdir(file.parent)
    assert "deleted rows" in refusal("binary", "*.parquet", *FLAGS)


@pytest.mark.parametrize(
    ("module", "extra", "file"),
    [("deltalake", "delta", "_delta_log/0.json"), ("pyiceberg", "iceberg", "metadata/v1.metadata.json")],
)
def test_a_missing_extra_is_named(module, extra, file, monkeypatch):
    Path("t", file).parent.mkdir(parents=True)
    Path("t", file).touch()
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in refusal("binary", "t", *FLAGS)


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_a_table_and_its_states_in_a_bucket(kind, s3, bucket):
    settings = {"s3.endpoint": s3.endpoint, "s3.region": "us-east-1"} if kind is Iceberg else {}
    lake = kind(f"{bucket}/lake/t", ["day"], **settings)
    lake.append(pl.concat([day(0), day(1)]))
    night(lake, state_dir=f"{bucket}/states")
    lake.delete("id < 10")
    found = night(lake, state_dir=f"{bucket}/states")
    assert (len(found.read), len(found.reused), len(found.removed)) == (1, 1, 1)
    file = next(url for url in s3.list(lake.path) if url.endswith(".parquet"))
    for source in (f"{bucket}/lake", f"{lake.path}/**/*.parquet", file.rpartition("/")[0], [file]):
        with pytest.raises(ValueError, match=f"Name the table's own folder, {lake.path},"):
            pm.scan(source)


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_a_table_in_a_bucket_is_refused_without_the_extras(kind, s3, bucket, monkeypatch):
    settings = {"s3.endpoint": s3.endpoint, "s3.region": "us-east-1"} if kind is Iceberg else {}
    lake = kind(f"{bucket}/lake/t", ["day"], **settings)
    lake.append(day(0))
    file = next(url for url in s3.list(lake.path) if url.endswith(".parquet"))
    s3.put(f"{bucket}/lake/plain/a.parquet", s3.get(file))
    monkeypatch.setitem(sys.modules, "obstore", None)
    for source in (lake.path, f"{lake.path}/", f"{lake.path}/**/*.parquet", f"{bucket}/**/*.parquet", file):
        message = refusal("binary", source, *FLAGS)
        assert f"table {lake.path}, " in message
        assert f'pip install ".[{kind.__name__.lower()}]"' in message
    assert pm.scan(f"{bucket}/lake/plain/*.parquet").collect().height == 60
    assert 'pip install ".[cloud]"' in refusal("binary", f"{bucket}/lake/plain", *FLAGS)


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_sql_reads_no_data_file_of_a_table(kind, tmp_path):
    lake = kind(str(tmp_path / "t"), ["day"])
    lake.append(day(0))
    file = next(tmp_path.glob("t/**/*.parquet"))
    for path in (f"{tmp_path}/t/**/*.parquet", f"{tmp_path}/**/*.parquet", file.parent, file):
        for given, params in ((f"'{path}'", None), ("?", [str(path)])):
            with pytest.raises(ValueError, match=f"{kind.__name__} table {tmp_path}/t, whose files include deleted"):
                pm.sql(f"SELECT count(*) FROM read_parquet({given})", params=params, allow_file_reads=True)
    shutil.copy(file, tmp_path / "a.parquet")
    plain = pm.sql(f"SELECT count(*) FROM read_parquet('{tmp_path}/*.parquet')", allow_file_reads=True)
    assert plain.collect().item() == 60
