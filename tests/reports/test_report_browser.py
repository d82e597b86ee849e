"""Both kinds of report in Chromium, Firefox and WebKit, as far as they are installed."""

import json
import os
import queue
import shutil
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest
from monitors import AUC_RULE, make_log, write

import plmetrics as pm

NAMES = ("</script>", "<b>", '"&amp;\x00', *(f"{'long ' * 9}{mark}{' name' * 10}" for mark in "XY"))
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# A report runs no script, so another page frames it at each width, measures it and posts what it found.
PROBE = """<!DOCTYPE html><body><script>
const measure = (name, width) => new Promise(done => {
  const frame = Object.assign(document.createElement('iframe'), {src: name, width, height: 800});
  frame.onload = () => {
    const page = frame.contentDocument, all = (selector, root = page) => [...root.querySelectorAll(selector)];
    const box = one => one.getBoundingClientRect(), texts = all('svg text').filter(one => box(one).height);
    const outside = (a, b) => a.left < b.left || a.right > b.right || a.top < b.top || a.bottom > b.bottom;
    done({
      name, width,
      scrolling: all('html, div, figure').filter(one => one.scrollWidth > one.clientWidth + 1).length,
      clipped: texts.filter(one => outside(box(one), box(one.closest('figure')))).map(one => one.textContent),
      smallest: Math.min(...texts.map(one => box(one).height)),
      marks: all('figure svg').map(chart => all('path', chart).filter(
        mark => box(mark).width > 2 && /#3f90da|rgb/.test(mark.outerHTML)).length),
      labels: texts.map(one => one.textContent),
      cells: all('td').map(one => one.textContent).join(),
      markup: all('script, b').length,
    });
  };
  document.body.append(frame);
});
Promise.all(['check.html', 'evaluation.html'].flatMap(name => [1280, 390].map(width => measure(name, width))))
  .then(found => fetch('found', {method: 'POST', body: JSON.stringify(found)}));
</script>"""
CHARTS = {"check.html": 7, "evaluation.html": 10}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("pages"), make_log(size=300, drop=0.3, segments=NAMES)
    pm.report(log, folder / "evaluation.html", truth="y", score="s", by="g", time="ts", every="1w", title="</title><b>")
    log = log.with_columns(x=pl.when(pl.col("week") == 5).then(pl.lit("<b>")).otherwise(pl.lit("</script>")))
    stable = 'name = "<b>"\nmetric = "stability_index"\nmax = 0.1\ncolumns = ["x"]'
    pm.check(write(folder, log, AUC_RULE, stable, data='where = "week >= 0"'), report=folder / "check.html")
    (folder / "probe.html").write_text(PROBE)
    return folder


@pytest.fixture
def server(folder):
    """It is also the browser's proxy, and passes nothing on, so no request leaves the machine."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/"):
                server.asked.add(self.path[1:])
            known = self.path[1:] in (*CHARTS, "probe.html")
            self.send_response(200 if known else 404)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write((folder / self.path[1:]).read_bytes() if known else b"")

        def do_POST(self):
            if self.path == "/found":
                server.found.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.found = set(), queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def chromium(profile, port):
    own = [f"--user-data-dir={profile}", f"--proxy-server=127.0.0.1:{port}"]
    return [installed("chromium", "chromium-browser"), "--headless", "--no-sandbox", *FLAGS, *own]


def firefox(profile, port):
    proxy = {"type": 1, "http": "127.0.0.1", "http_port": port, "ssl": "127.0.0.1", "ssl_port": port}
    settings = {f"network.proxy.{name}": value for name, value in (proxy | {"failover_direct": False}).items()}
    settings |= {"network.proxy.allow_bypass": False, "network.connectivity-service.enabled": False}
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in settings.items()))
    return [installed("firefox-esr", "firefox"), "--headless", "--no-remote", "--profile", profile]


def webkit(profile, port):
    program = installed("MiniBrowser", *Path("/usr/lib").glob("*/webkit2gtk-4.*/MiniBrowser"))
    return [installed("xvfb-run"), "-a", program, f"--proxy=http://127.0.0.1:{port}", "--ignore-host=127.0.0.1"]


@pytest.mark.parametrize("browser", [chromium, firefox, webkit])
def test_a_report_fits_the_screen_offline_and_keeps_names_as_text(server, tmp_path, browser):
    port, own = server.server_port, os.environ | {"HOME": str(tmp_path)}
    command = [*browser(tmp_path, port), f"http://127.0.0.1:{port}/probe.html"]
    with subprocess.Popen(command, env=own, start_new_session=True) as process:
        try:
            views = server.found.get(timeout=120)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
    assert len(views) == 4
    for view in views:
        assert (view["scrolling"], view["clipped"], view["markup"]) == (0, [], 0), (view["name"], view["width"])
        assert len(view["marks"]) == CHARTS[view["name"]]
        assert min(view["marks"]) > 0
        assert view["smallest"] >= 8
        assert {"</script>", "<b>"} <= set(view["labels"])
        assert all(any(f"g {mark} n" in label for label in view["labels"]) for mark in "XY")
        assert "</script>" in view["cells"]
    assert server.asked - {"favicon.ico"} == {*CHARTS, "probe.html"}


@pytest.mark.parametrize(("name", "foot"), [("check.html", "where week >= 0"), ("evaluation.html", "a data frame")])
def test_a_report_asks_for_nothing_and_prints_its_source_on_each_page(folder, name, foot):
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    path, reader, requests, complaints = folder / name, installed("pdftotext"), [], []
    with api.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=installed("chromium", "chromium-browser"), args=FLAGS).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        printed = subprocess.run([reader, "-", "-"], input=page.pdf(format="A4"), capture_output=True, check=True)
    sheets = printed.stdout.decode().split("\f")[:-1]
    assert 2 <= len(sheets) <= 5
    assert all(foot in sheet for sheet in sheets)
    assert (requests, complaints) == ([path.as_uri()], [])
    assert str(folder) not in path.read_text(encoding="utf-8")
