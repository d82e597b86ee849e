"""Run the benchmarks, and print their tables as Markdown. Times are in seconds."""

import argparse
from pathlib import Path

from benchmarks import (
    batch,
    cliffs,
    cluster,
    command,
    coverage,
    forecasts,
    hard_cases,
    intervals,
    jobs,
    memory,
    monitoring,
    peers,
    retrieval,
    scaling,
    slices,
    sql,
    workflow,
    years,
)
from benchmarks.harness import machine

PARTS = {
    "peers": lambda given: peers.report(given.rows, given.chart),
    "jobs": lambda given: jobs.report(given.rows),
    "scaling": lambda given: scaling.report(given.rows),
    "memory": lambda given: memory.report(10 * given.rows),
    "top-k": lambda given: memory.report_top_k(given.rows // 10),
    "cliffs": lambda given: cliffs.report(given.rows),
    "workflow": lambda given: workflow.report(given.rows),
    "intervals": lambda given: intervals.report(given.rows),
    "forecasts": lambda given: forecasts.report(given.rows),
    "sql": lambda given: sql.report(given.rows),
    "command": lambda given: command.report(given.rows),
    "batch": lambda given: batch.report(given.rows),
    "cluster": lambda given: cluster.report(given.rows // 5),
    "many-files": lambda given: cluster.report_files(given.rows),
    "alarms": lambda given: monitoring.simulation(given.rows),
    "check": lambda given: monitoring.cost(given.rows),
    "years": lambda given: years.report(given.rows),
    "backtest": lambda given: years.cost(given.rows),
    "coverage": lambda given: coverage.report(given.rows),
    "hard_cases": lambda given: hard_cases.report(given.rows),
    "retrieval": lambda given: retrieval.report(given.rows),
    "slices": lambda given: slices.report(given.rows),
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
parser.add_argument("--rows", type=int, default=10_000_000, help="the usual size; some jobs take ten times it")
parser.add_argument("--chart", type=Path, help="where to draw the ratios, as SVG or PNG")
arguments = parser.parse_args()
print(machine(*peers.PEERS))
for part in arguments.only:
    PARTS[part](arguments)
