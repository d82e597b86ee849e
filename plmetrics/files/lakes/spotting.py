"""Telling a table from a folder of files, and keeping its data files from being read as plain ones."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from plmetrics.core import store
from plmetrics.core.table_logs import DELTA_LOG, ICEBERG_LOG, table_reached
from plmetrics.files.formats import named_format
from plmetrics.files.lakes import delta, iceberg
from plmetrics.files.lakes.versions import Fixed, explained
from plmetrics.files.objects import is_stored
from plmetrics.files.problems import FileError
from plmetrics.files.scratch import title

_LOGS = re.compile(f"/({DELTA_LOG}|{ICEBERG_LOG})(?=/)")


def table_at(name: str, others: dict[str, Fixed]) -> tuple[str, Fixed] | None:
    """The table's folder and version, if `name` is such a folder or an Iceberg metadata file. It joins the `others`."""
    if (found := _table_at(name)) and others.setdefault(*found).mark != found[1].mark:
        raise FileError(f"Two versions of the table {title(found[0])} were given.", "Name one of them.")
    return found


def _table_at(name: str) -> tuple[str, Fixed] | None:
    place = name.rstrip("/") if "://" in name else os.path.realpath(os.path.expanduser(name))  # noqa: PTH111
    above, _, last = place.rpartition("/")
    if iceberg.METADATA.fullmatch(last) and ("://" in place or Path(place).exists()):
        with explained(name):
            folder = above.removesuffix(f"/{ICEBERG_LOG}")
            return place if folder == above else folder, iceberg.at(place)
    # A list of many objects would cost two listings for each.
    if not name or (is_stored(place) and named_format(last) and store.version(place)) or not (kind := _kind(place)):
        return None
    with explained(name):
        return place, delta.current(place) if kind == "Delta" else iceberg.current(place, [*_names(place, ICEBERG_LOG)])


def refuse_data_files(paths: Iterable[str], listings: Mapping[str, Sequence[str]]) -> None:
    """A table's files keep the rows that it has since deleted, overwritten or copied.

    A store is not asked again about a folder that lies within its `listings`.
    """
    seen, within = set[str](), tuple(f"{folder}/" for folder in listings)
    keys = (f"{folder}/{name}" for folder, names in listings.items() for name in names)
    suspects = {key[: log.start()] for key in keys for log in _LOGS.finditer(key)}
    for path in paths:
        # A CSV file that someone keeps beside the data is no part of the table.
        if named_format(path) not in (None, "parquet", "json"):
            continue
        if "://" in path and not is_stored(path):
            _refuse_without_extra(path, seen)
            continue
        for folder in {path} if "://" in path else {os.path.realpath(path), os.path.abspath(path)}:  # noqa: PTH100
            while (folder := folder.rpartition("/")[0]) and not folder.endswith("/") and folder not in seen:
                seen.add(folder)
                if (folder in suspects or not f"{folder}/".startswith(within)) and (kind := _kind(folder)):
                    raise FileError(
                        f"{title(path)} belongs to the {kind} table {title(folder)}, whose files include deleted rows.",
                        f"Name the table's own folder, {title(folder)}, and pick rows with a condition.",
                    )


def _refuse_without_extra(url: str, seen: set[str]) -> None:
    if found := table_reached(url, seen):
        kind, folder = found
        raise FileError(
            f"{title(url)} reaches the {kind} table {folder}, which needs the {kind.lower()} extra.",
            f'Run pip install ".[{kind.lower()}]" in the checkout, and name the table\'s own folder.',
        )


def _kind(folder: str) -> str | None:
    if any(_names(folder, DELTA_LOG)):
        return "Delta"
    return "Iceberg" if any(map(iceberg.METADATA.fullmatch, _names(folder, ICEBERG_LOG))) else None


def _names(folder: str, log: str) -> Iterator[str]:
    if "://" in folder:
        yield from store.names(f"{folder}/{log}") if is_stored(folder) else ()
        return
    try:
        yield from os.listdir(f"{folder}/{log}")  # noqa: PTH208
    except OSError as error:
        if os.path.isdir(f"{folder}/{log}") and log == DELTA_LOG:  # noqa: PTH112
            raise FileError(f"{folder}/{log} cannot be listed ({error.strerror}).", "Check its permissions.") from None
