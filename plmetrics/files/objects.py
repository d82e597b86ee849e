"""Finding objects in a store, and copying them here, where they get the same reader and checks as any file."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from plmetrics.core import store
from plmetrics.core.store import Version
from plmetrics.core.urls import STORES, scheme
from plmetrics.files import scratch
from plmetrics.files.problems import FileError, MissingFileError

_AT_ONCE = 8


def is_stored(path: str) -> bool:
    """Without the extra, Polars reads what it can of such a URL."""
    return scheme(path) in STORES and store.installed()


def expand(
    url: str, is_data: Callable[[str, Sequence[str]], bool], listings: dict[str, list[str]]
) -> dict[str, Version]:
    """The objects that a key, folder or pattern names. `is_data` gets the listed folder and the steps below it.

    Each folder that is listed joins the `listings`.
    """
    store.require(url, "read")
    root, key = store.split(url)
    steps = [step for step in key.split("/") if step]
    whole = "/".join([root, *steps])
    if (one := None if url.endswith("/") else store.version(whole)) and one.size:
        return {whole: one}
    wild = next((at for at, step in enumerate(steps) if re.search(r"[*?[]", step)), len(steps))
    # As on a disk, a name that exists is no pattern.
    for fixed in dict.fromkeys([len(steps), wild]):
        folder = "/".join([root, *steps[:fixed]])
        listed = store.listing(folder)
        listings[folder] = list(listed)
        above = {name[: slash.start()] for name in listed for slash in re.finditer("/", name)}
        found = {
            f"{folder}/{name}": version
            for name, version in listed.items()
            if name not in above and is_data(folder, name.split("/")) and _matches(steps[fixed:], name.split("/"))
            # The client lists the marker "empty/" as "empty".
            if version.size or store.version(f"{folder}/{name}")
        }
        if found:
            return found
    if one:
        return {whole: one}
    if wild < len(steps):
        raise MissingFileError(f"No object matches {url}.", "Check the pattern.")
    raise MissingFileError(f"{url} does not exist, or holds no data file.", "Check the address.")


def _matches(pattern: Sequence[str], steps: Sequence[str]) -> bool:
    """Whether the pattern names this key or a folder above it."""
    if not pattern or not steps:
        return not pattern
    if pattern[0] == "**":
        return any(_matches(pattern[1:], steps[at:]) for at in range(len(steps)))
    return fnmatchcase(steps[0], pattern[0]) and _matches(pattern[1:], steps[1:])


def lasting(wanted: Mapping[str, Version]) -> dict[str, Path]:
    """Copies that stay until the process ends, since a lazy plan may read them. Each is fetched once."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return dict(zip(wanted, pool.map(_fetched, wanted, wanted.values()), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def fetch(url: str, version: Version) -> Path:
    """A new copy of exactly the version that was listed."""
    path = scratch.new_file()
    try:
        with path.open("wb") as file:
            if not store.download(url, version, file):
                raise FileError(f"{url} changed during the run.", "Run again once it is complete.")
    except BaseException as error:
        path.unlink()
        if isinstance(error, FileNotFoundError):
            raise FileError(f"{url} was deleted during the run.", "Run again.") from None
        raise
    return path


_fetched = functools.cache(fetch)
