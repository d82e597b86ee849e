"""Whether a path that Polars expands by itself reaches into a Delta or Iceberg table."""

from __future__ import annotations

import polars as pl

from plmetrics.core.urls import STORES, is_url, real, scheme, without_secrets

DELTA_LOG, ICEBERG_LOG = "_delta_log", "metadata"
_LOGS = (("Delta", DELTA_LOG, "*.json"), ("Iceberg", ICEBERG_LOG, "*.metadata.json*"))


def table_reached(path: str, seen: set[str]) -> tuple[str, str] | None:
    """The kind and folder of a table at or above a path or pattern. Folders that have been `seen` are skipped."""
    if is_url(path) and scheme(path) not in STORES:
        return None
    folder = real(path).rstrip("/")
    if folder.endswith(".parquet"):
        folder = folder.rpartition("/")[0]
    while folder and not folder.endswith("/") and folder not in seen:
        seen.add(folder)
        for kind, log, entries in _LOGS:
            try:
                found = pl.scan_lines(f"{folder}/{log}/{entries}", include_file_paths="path").head(1).collect()
            except (OSError, pl.exceptions.PolarsError):
                # A reader may lack the right to list. Any other failure stops the read itself.
                return None
            if found.height:
                return kind, without_secrets(found["path"].item().rpartition(f"/{log}/")[0])
        folder = folder.rpartition("/")[0]
    return None
