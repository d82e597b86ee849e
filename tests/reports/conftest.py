import pytest

from plmetrics.reports import saving


@pytest.fixture
def built(monkeypatch):
    """The Altair charts of a report, in order. They are not rendered, which is the slow part."""
    charts = []
    monkeypatch.setattr("plmetrics.plot.saving.svg", lambda chart: charts.append(chart) or '<svg width="300"/>')
    return charts


@pytest.fixture
def drawn(monkeypatch, built):
    """The table behind each chart, by its title."""
    tables = {}

    def figure(chart):
        tables[chart.title] = chart.table
        return saving.figure(chart)

    for name in ("rule_charts", "task_charts", "breakdowns"):
        monkeypatch.setattr(f"plmetrics.reports.{name}.figure", figure)
    return tables
