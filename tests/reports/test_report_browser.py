"""Both kinds of report in headless Chromium."""

import shutil

import polars as pl
import pytest
from monitors import AUC_RULE, make_log, write

import plmetrics as pm

NAMES = ("</script>", "<b>", '"&amp;\x00', "long" * 40)
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKS = """charts => charts.map(chart => [...chart.querySelectorAll('path')].filter(
    mark => mark.getBoundingClientRect().width > 2 && /#3f90da|rgb/.test(mark.outerHTML)).length)"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("no chromium on PATH")
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=FLAGS)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "charts"), [("check", 5), ("evaluation", 10)])
def test_a_report_draws_its_charts_offline_and_keeps_names_as_text(browser, tmp_path, kind, charts):
    log, path = make_log(size=300, drop=0.3, segments=NAMES), tmp_path / "report.html"
    if kind == "check":
        log = log.with_columns(x=pl.when(pl.col("week") == 5).then(pl.lit("<b>")).otherwise(pl.lit("</script>")))
        stable = 'name = "<b>"\nmetric = "stability_index"\nmax = 0.1\ncolumns = ["x"]'
        pm.check(write(tmp_path, log, AUC_RULE, stable), report=path)
    else:
        pm.report(log, path, truth="y", score="s", by="g", time="ts", every="1w", title="</title><b>")
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.goto(path.as_uri())
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        marks = page.eval_on_selector_all("figure svg", MARKS)
        assert len(marks) == charts
        assert min(marks) > 0
        heights = page.eval_on_selector_all("svg text", "all => all.map(one => one.getBoundingClientRect().height)")
        assert min(filter(None, heights)) >= 8
    assert {"</script>", "<b>"} <= set(page.locator("svg text").all_text_contents())
    assert "</script>" in page.locator("table").last.inner_text()
    assert page.locator("script, b").count() == 0
    assert (requests, complaints) == ([path.as_uri()], [])
    assert str(tmp_path) not in path.read_text(encoding="utf-8")
