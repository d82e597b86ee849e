"""Run the benchmarks, and print their tables as Markdown. Times are in seconds."""

import argparse

from benchmarks import memory, peers, workflow
from benchmarks.harness import machine

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--rows", type=int, default=10_000_000, help="the usual size of a job")
arguments = parser.parse_args()
print(machine(*peers.PEERS))
peers.report(arguments.rows)
workflow.report(arguments.rows)
memory.report(10 * arguments.rows)
