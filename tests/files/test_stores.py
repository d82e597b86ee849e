"""Every reader and writer, on an object store."""

import gzip
import io
import os
from pathlib import Path

import polars as pl
import pytest
from commands import call, refusal, table
from polars.testing import assert_frame_equal

import plmetrics as pm
from plmetrics.core import store

slow = pytest.mark.slow
FLAGS = ("--truth", "y", "--score", "p")
LOG = pl.DataFrame({"y": [1, 0, 1, 0] * 50, "p": [0.9, 0.6, 0.4, 0.1] * 50})
CSV = LOG.write_csv().encode()


@pytest.fixture(autouse=True)
def _nothing_lands_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_bytes(CSV)
    yield
    assert [path.name for path in tmp_path.iterdir() if ":" in path.name] == []


@pytest.mark.parametrize("option", ["--output", "--state-dir"])
@pytest.mark.parametrize(
    "url",
    [
        "nope://ann:SECRET@lake/a.csv?sig=SECRET",
        "s3:/lake/a.csv",
        "dbfs:/lake/a.csv",
        "my_fs://lake/a.csv",
        "zip::s3://ann:SECRET@lake/a.csv",
        " s3://lake/a.csv",
    ],
)
def test_a_url_that_cannot_be_served_is_no_path(option, url):
    message = refusal("binary", "log.csv", *FLAGS, option, url)
    assert "lake/a.csv" in message
    assert "SECRET" not in message


def test_python_refuses_such_urls_too():
    state = LOG.eval.state("binary", "y", "p")
    for use in (state.save, pm.State.load, pm.Reference.load, pm.scan, pm.check):
        with pytest.raises(ValueError, match="nope:// is not"):
            use("nope://lake/a")


def test_a_file_url_is_its_path(tmp_path):
    log, states, out = ((tmp_path / name).as_uri() for name in ("log.csv", "my states", "out.csv"))
    assert call("binary", log, *FLAGS, "--state-dir", states, "--output", out).returncode == 0
    assert pl.read_csv("out.csv")["roc_auc"].item() == 0.75
    assert Path("my states", "_manifest.json").exists()
    # Spark writes one slash.
    assert pm.scan(f"file:{tmp_path}/log.csv").collect().equals(LOG)


def test_a_folder_whose_name_ends_in_a_colon_is_still_read(tmp_path, monkeypatch):
    (tmp_path / "in" / "run:").mkdir(parents=True)
    monkeypatch.chdir("in")
    Path("run:/log.csv").write_bytes(CSV)
    assert pm.scan("run:/log.csv").collect().equals(LOG)


@slow
def test_folders_patterns_and_markers(s3, bucket):
    s3.put(f"{bucket}/logs/at=10%3A00/a b.csv", b"x;y\n1;0,5\n")
    s3.put(f"{bucket}/logs/at=11%3A00/é[1].csv.gz", gzip.compress(b"x,y\n2,1.5\n"))
    s3.put(f"{bucket}/logs-old/c.csv", b"x,y\n3,0\n")
    for marker in ("", "empty/", "at=10%3A00/", "_SUCCESS", "_temporary/0/a.csv", ".a.crc", "a_$folder$"):
        s3.put(f"{bucket}/logs/{marker}", b"")
    for name in ("logs", "logs/", "logs/*", "logs/**/*.csv*", "log?/at=*"):
        assert pm.scan(f"{bucket}/{name}").select("x", "y").collect().rows() == [(1, 0.5), (2, 1.5)]
    assert pm.scan(f"{bucket}/logs/at=11%3A00/é[1].csv.gz").collect().rows() == [(2, 1.5, "11:00")]
    assert pm.scan(f"{bucket}/*/*.csv").collect().rows() == [(3, 0)]
    for name in ("log", "logs/*.csv"):
        with pytest.raises(FileNotFoundError, match=bucket):
            pm.scan(f"{bucket}/{name}")
    s3.put(f"{bucket}/logs/cut.csv", b"")
    with pytest.raises(ValueError, match=r"logs/cut\.csv is empty"):
        pm.scan(f"{bucket}/logs")


@slow
def test_a_listing_of_several_pages(s3, bucket):
    from plmetrics.files.finding import find

    urls = [f"{bucket}/logs/{number:04}.csv" for number in range(1_005)]
    for url in urls:
        store.write(url, b"x\n1\n")
    assert [source.path for source in find(f"{bucket}/logs")] == urls


@slow
def test_an_object_comes_in_pieces_of_one_version(s3, bucket, monkeypatch):
    monkeypatch.setattr(store, "_PIECE", 500)
    listed = store.write(url := f"{bucket}/log.csv", CSV)
    assert_frame_equal(pm.scan(url).collect(), LOG)
    for other in (CSV.replace(b"9", b"8"), b""):
        s3.put(url, other)
        assert not store.download(url, listed, io.BytesIO())


@slow
def test_states_references_outputs_and_charts(s3, bucket):
    s3.put(log := f"{bucket}/log.csv", CSV)
    state = LOG.eval.state("binary", "y", "p")
    state.save(f"{bucket}/state")
    assert_frame_equal(pm.State.load(f"{bucket}/state").finish(), state.finish())
    assert call("reference", log, "--columns", "p", "--output", f"{bucket}/usual").returncode == 0
    assert pm.Reference.load(f"{bucket}/usual") == LOG.eval.reference("p")
    LOG.eval.reference("p").save(f"{bucket}/usual.json")
    for reference in (f"{bucket}/usual", f"{bucket}/usual.json", log):
        assert table("stability", log, "--columns", "p", "--reference", reference)["stability_index"].item() == 0
    assert "no reference" in refusal("stability", log, "--columns", "p", "--reference", f"{bucket}/absent.json")
    done = call("cutoffs", log, *FLAGS, "--output", f"{bucket}/roc.csv", "--plot", f"{bucket}/roc.svg")
    assert done.returncode == 0, done.stderr
    assert pl.read_csv(s3.get(f"{bucket}/roc.csv"))["tpr"].max() == 1
    assert s3.get(f"{bucket}/roc.svg").startswith(b"<svg")
    assert "also an input" in refusal("binary", f"{bucket}/l*.csv", *FLAGS, "--output", log)
    assert "names a folder" in refusal("binary", log, *FLAGS, "--output", bucket)


@slow
def test_a_rule_file_and_its_report(s3, bucket):
    s3.put(f"{bucket}/logs/a.csv", CSV)
    rules = '[data]\npath = "../logs"\ntruth = "y"\nscore = "p"\n[[rule]]\nmetric = "roc_auc"\nmin = 0.99\n'
    s3.put(f"{bucket}/rules/m.toml", rules.encode())
    done = call("check", f"{bucket}/rules/m.toml", "--report", f"{bucket}/r.html", "--output", f"{bucket}/v.json")
    assert done.returncode == 1, done.stderr
    assert b"0.75" in s3.get(f"{bucket}/v.json")
    assert b"<html" in s3.get(f"{bucket}/r.html")
    assert "already exists" in refusal("init", f"{bucket}/logs", "--output", f"{bucket}/rules/m.toml")


@slow
def test_settings_and_their_errors(s3, bucket, monkeypatch):
    s3.put(log := f"{bucket}/log.csv", CSV)
    assert "NoSuchBucket" in refusal("binary", log, *FLAGS, "--output", "s3://absent/a.csv")
    for url in (log.replace("://", "://ann:SECRET@"), log.replace("://", "://ann:SE/CRET@"), f"{log}?token=SECRET"):
        for arguments in ([url], [log, "--output", url], [log, "--state-dir", url]):
            message = refusal("binary", *arguments, *FLAGS)
            assert "no password or query" in message
            assert "CRET" not in message
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    assert "AWS_ALLOW_HTTP=true" in refusal("binary", log, *FLAGS)
    monkeypatch.setenv("AWS_ALLOW_HTTP", "1")
    Path("credentials").write_text("[default]\naws_access_key_id = testing\naws_secret_access_key = testing\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert table("binary", log, *FLAGS)["n"].item() == 200
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    with pytest.raises(ValueError, match="AWS_ACCESS_KEY_ID is not set"):
        store._credentials()


@slow
def test_rights_to_a_folder_alone_are_enough(s3, bucket, monkeypatch):
    from obstore.exceptions import PermissionDeniedError
    from obstore.store import S3Store

    def denied(*_):
        # moto applies no policy to HEAD.
        raise PermissionDeniedError("Server returned non-2xx status code: 403 Forbidden: ")

    s3.put(f"{bucket}/logs/a.csv", CSV)
    monkeypatch.setattr(S3Store, "head", denied)
    assert_frame_equal(pm.scan(f"{bucket}/logs").collect(), LOG)
    assert_frame_equal(pm.scan(f"{bucket}/logs/*.csv").collect(), LOG)
    with pytest.raises(OSError, match="403 Forbidden"):
        pm.scan(f"{bucket}/logs/a.csv")
