"""How work deep inside a plan tells a command line where it stands. Polars' threads share this one listener."""

from __future__ import annotations

from collections.abc import Callable

LISTENERS: list[Callable[[str], None]] = []


def report(stage: str) -> None:
    for listener in LISTENERS:
        listener(stage)
