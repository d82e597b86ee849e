"""However a command ends, it leaves nothing behind and tells no secret."""

import functools
import gzip
import os
import signal
import subprocess
import sys
import threading
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest
from commands import COMMAND, call, run

import plmetrics as pm
from plmetrics.core.urls import without_secrets
from plmetrics.files.log import Log

FLAGS = ("--truth", "y", "--score", "p")
LOG = pl.DataFrame(
    {"y": [0, 1] * 50, "p": [0.2, 0.7] * 50, "t": [date(2024, 1, 1) + timedelta(i // 10) for i in range(100)]}
)
# A copy of the data and half an output, and then a call that never returns to Python.
STUCK = """
import plmetrics as pm
from plmetrics.core.saving import replacing
pm.scan("log.csv.gz")
with replacing("out.csv") as file:
    file.write(b"half")
    print("stuck", flush=True)
    sum(range(10**15))
"""
CUT = """
import mmap, os
with open("log.csv", "rb") as file:
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
os.truncate("log.csv", 0)
mapped[0]
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    LOG.write_csv("log.csv")
    Path("log.csv.gz").write_bytes(gzip.compress(LOG.write_csv().encode()))


@pytest.mark.parametrize(
    ("send", "stop", "code"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, -15),
        (os.killpg, signal.SIGHUP, -1),
        (os.killpg, signal.SIGQUIT, -3),
        (os.killpg, signal.SIGUSR1, -signal.SIGUSR1),
    ],
)
@pytest.mark.slow
def test_a_signal_ends_a_long_call_and_leaves_nothing(send, stop, code):
    Path("stuck.py").write_text(STUCK)
    Path("out.csv").write_text("before")
    with subprocess.Popen(
        [COMMAND, "binary", "log.csv", *FLAGS, "--plugin", "stuck.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=functools.partial(signal.signal, stop, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"stuck\n"
        assert list(Path("tmp").rglob("copy*"))
        send(process.pid, stop)
        assert process.communicate() == (b"", b"")
    assert process.returncode == code
    assert [*Path("tmp").iterdir(), *Path().glob(".*")] == []
    assert Path("out.csv").read_text() == "before"


@pytest.mark.slow
def test_a_mapped_file_that_is_cut_is_an_error():
    Path("cut.py").write_text(CUT)
    done = run("binary", "log.csv", *FLAGS, "--plugin", "cut.py")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cut short or replaced" in done.stderr
    assert not list(Path("tmp").iterdir())


@pytest.mark.slow
def test_an_error_leaves_no_copy():
    assert run("binary", "log.csv.gz", "--truth", "y", "--score", "absent").returncode == 2
    assert not list(Path("tmp").iterdir())


@pytest.mark.parametrize("form", ["csv", "parquet", "ipc"])
@pytest.mark.parametrize("rows", [LOG.head(50), LOG.reverse(), pl.concat([LOG.reverse(), LOG])])
@pytest.mark.parametrize("renamed", [False, True])
def test_a_file_that_is_replaced_between_two_passes_is_an_error(form, rows, renamed):
    def job(frame):
        getattr(rows, f"write_{form}")("new" if renamed else path)
        if renamed:
            Path("new").replace(path)
        return frame.collect()

    getattr(LOG, f"write_{form}")(path := f"a.{form}")
    os.utime(path, (0, 0))
    with pytest.raises(ValueError, match="changed during the run"):
        Log((path,)).run(job, [])


def test_a_log_may_grow_while_it_is_read():
    def job(frame):
        with Path("log.csv").open("a") as file:
            file.write("1,0.7,2024-02-01\n")
        return frame.head(100).collect()

    assert Log(("log.csv",)).run(job, []).equals(LOG)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("at https://ann:p@ss@host/a.csv?sig=x&y=1, it", "at https://host/a.csv, it"),
        ("'s3://key:ab/cd@bucket/a.csv'", "'s3://bucket/a.csv'"),
        ("(http://host:80/a@b.csv%3Fsig=x).", "(http://host:80/a@b.csv)."),
        ("abfss://box@account/a.csv?sig=x", "abfss://box@account/a.csv"),
        ("Is it a.csv? Ask ann@host.", "Is it a.csv? Ask ann@host."),
    ],
)
def test_secrets_are_taken_out_of_urls(text, clean):
    assert without_secrets(text) == clean


@pytest.fixture
def url(monkeypatch):
    LOG.write_parquet("log.parquet")
    content = Path("log.parquet").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
            size = len(content)
            start, end = (int(first), min(int(last or size) + 1, size)) if first else (max(size - int(last), 0), size)
            self.send_response(404 if "absent" in self.path else 206 if "Range" in self.headers else 200)
            self.send_header("Content-Length", str(end - start))
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
            self.end_headers()
            self.wfile.write(content[start:end] if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://ann:SECRET@127.0.0.1:{server.server_port}/log.parquet?sig=SECRET"
        server.shutdown()


@pytest.mark.slow
def test_no_output_holds_a_secret(url):
    absent = url.replace("log", "absent")
    runs = [
        (2, "binary", absent, *FLAGS),
        (2, "binary", url, "--truth", "y", "--score", "none"),
        (2, "binary", url, *FLAGS, "--where", "p > 2"),
        (2, "binary", url, *FLAGS, "--output", url),
        (2, "binary", url, *FLAGS, "--state-dir", "states"),
        (2, "binary", "log.csv", *FLAGS, "--labels", url, "--on", "none"),
        (0, "binary", url, absent, *FLAGS, "--skip-bad-files"),
        (0, "init", url, *FLAGS, "--output", "made.toml"),
    ]
    for code, *arguments in runs:
        done = call(*arguments)
        assert done.returncode == code, done.stderr
        assert "SECRET" not in done.stdout + done.stderr
    rules = Path("made.toml").read_text()
    assert "SECRET" not in rules
    Path("own.toml").write_text(rules.replace(without_secrets(url), url))
    assert "SECRET" not in call("check", "own.toml", "--format", "json").stdout
    result = pm.evaluate_files([url, absent], "binary", "y", "p", skip_bad_files=True)
    assert result.read == [url]
    assert "SECRET" not in f"{result} {result!r}"
    with pytest.raises(ValueError, match="No row of") as error:
        pm.evaluate_files(url, "binary", "y", "p", where="p > 2")
    assert "SECRET" not in str(error.value)


def test_a_missing_object_tells_no_secret():
    error = "Object at location a.parquet?sig=SECRET&x=a/b not found: GET https://host/a.parquet?sig=SECRET. Is it 'b'?"
    assert without_secrets(error) == "Object at location a.parquet not found: GET https://host/a.parquet. Is it 'b'?"
    assert without_secrets("There is no level 'page?id=1'.") == "There is no level 'page?id=1'."


@pytest.mark.slow
def test_no_report_holds_a_secret(url):
    pytest.importorskip("altair")
    assert call("report", url, *FLAGS, "--output", "a.html").returncode == 0
    assert "SECRET" not in Path("a.html").read_text()


@pytest.mark.parametrize("form", ["ipc", "parquet"])
@pytest.mark.slow
def test_python_survives_a_file_that_is_cut_under_its_rows(form):
    folders = [Path("logs", f"part={name}") for name in ("a", "b %41#é")]
    for folder in folders:
        folder.mkdir(parents=True)
        getattr(LOG, f"write_{form}")(folder / f"a.{form}")
    script = f"""
import os, plmetrics as pm, polars as pl
frame = pm.scan("logs")
rows = frame.collect()
os.truncate("logs/part=a/a.{form}", 0)
print(rows["y"].sum(), ascii(sorted(set(rows["part"]))))
try:
    frame.collect()
except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
    print("error")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "100 ['a', 'b A#\\xe9']\nerror\n"), done.stderr
