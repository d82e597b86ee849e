"""From paths, patterns and folders to a list of files, and what a glance at them tells."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias
from urllib.parse import unquote

import polars as pl

from plmetrics.core import store
from plmetrics.core.errors import WrongType, WrongValue, tab
from plmetrics.core.saving import load
from plmetrics.core.store import Version
from plmetrics.core.urls import STORES, WEB, is_url, location, scheme, without_secrets
from plmetrics.drift.reference import Reference
from plmetrics.files import objects, scratch
from plmetrics.files.formats import head, named_format, signed_format
from plmetrics.files.lakes.spotting import refuse_data_files, table_at
from plmetrics.files.lakes.versions import Fixed
from plmetrics.files.problems import FileError, MissingFileError, gist

Location: TypeAlias = str | os.PathLike[str]
_SMALL_BYTES = 1 << 18
_BYTES_A_ROW = 16


@dataclass(frozen=True)
class Source:
    """One file or URL, with the Hive `key=value` pairs of its folders."""

    path: str
    partitions: tuple[tuple[str, str | None], ...] = ()
    # The rows, if they are those of a Delta or Iceberg table.
    fixed: Fixed | None = None
    # That of an object in a store, when it was listed.
    version: Version | None = None


def is_pattern(path: str) -> bool:
    return re.search(r"[*?[]", path) is not None and not is_url(path)


def find(source: Location | Sequence[Location]) -> list[Source]:
    """The files that `source` names, sorted, each once."""
    given = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(given, Sequence) or not all(isinstance(item, str | os.PathLike) for item in given):
        raise WrongType(f"The source must be a path, a pattern or a list of them, not {type(source).__name__}.")
    if not given:
        raise MissingFileError("No file was given.", "Pass a path, a pattern or a folder.")
    found: dict[str, Source] = {}
    versions: dict[str, Fixed] = {}
    listings: dict[str, list[str]] = {}
    for name in dict.fromkeys(map(location, given)):
        if table := table_at(name, versions):
            found[table[0]] = Source(table[0], fixed=table[1])
        elif objects.is_stored(name):
            for url, version in objects.expand(name, _is_data, listings).items():
                found[url] = Source(url, _partitions(url.split("/")[3:-1]), version=version)
        elif is_url(name):
            if scheme(name) not in (*STORES, *WEB, "hf"):
                cure = "Use a path, or s3://, gs://, az:// or https://."
                raise FileError(f"{scratch.title(name)} cannot be read: {scheme(name)}:// is not supported.", cure)
            found[name] = Source(name)
        elif name == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise FileError("Nothing is piped to standard input.", "Pipe a file in, or give its path.")
            found[name] = _spooled(sys.stdin.buffer)
        else:
            for path in _expand(name):
                if path.is_file():
                    found.setdefault(str(path.resolve()), Source(str(path), _partitions(path.parent.parts)))
                elif path.is_fifo():
                    with path.open("rb") as pipe:
                        found[str(path)] = _spooled(pipe)
                else:
                    raise MissingFileError(f"{path} is a broken link or not a file.", "Mend it, or leave it out.")
    refuse_data_files([one.path for one in found.values() if not one.fixed], listings)
    return sorted(found.values(), key=lambda item: item.path)


def _spooled(stream: BinaryIO) -> Source:
    path = scratch.new_file(scratch.STDIN)
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return Source(str(path))


def _expand(name: str) -> list[Path]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on "~$book.xlsx")
    if name and os.path.lexists(path):
        files = list(_walk(path, ())) if path.is_dir() else [path]
        if not files:
            raise MissingFileError(f"The folder {name} holds no data file.", "Check the path.")
        return files
    if not is_pattern(name):
        raise MissingFileError(f"{name or repr(name)} does not exist.", "Check the path.")
    base = next((folder for folder in path.parents if folder.is_dir()), Path())
    files = []
    for match in glob.glob(str(path.relative_to(base)), root_dir=base, recursive=True):  # noqa: PTH207
        steps = [base.joinpath(*Path(match).parts[: i + 1]) for i in range(len(Path(match).parts))]
        if not any(_is_marker(step.name, step.is_dir) for step in steps):
            files += _walk(base / match, ()) if (base / match).is_dir() else [base / match]
    if not files:
        raise MissingFileError(f"No file matches {name}.", "Check the pattern.")
    return files


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise FileError(f"The folder {folder} cannot be listed ({error.strerror}).", "Check its permissions.") from None
    for entry in entries:
        if entry.name == ".hoodie":
            raise FileError(
                f"{folder} is a versioned table, whose files include deleted rows.", "Export it to Parquet first."
            )
        if not _is_marker(entry.name, entry.is_dir):
            yield from _walk(entry, (*above, real)) if entry.is_dir() else [entry]


def _is_data(folder: str, steps: Sequence[str]) -> bool:
    """Whether an object that is these steps below a folder belongs to the log."""
    if ".hoodie" in steps:
        raise FileError(
            f"{folder} holds a versioned table, whose files include deleted rows.", "Export it to Parquet first."
        )
    return not (_is_marker(steps[-1], lambda: False) or any(_is_marker(step, lambda: True) for step in steps[:-1]))


def _is_marker(name: str, is_folder: Callable[[], bool]) -> bool:
    if name.startswith((".", "~$")) or name.lower().endswith((".crc", "_$folder$")):
        return True
    if name in ("Thumbs.db", "desktop.ini", "__MACOSX", "_temporary", "_spark_metadata"):
        return True
    return name.startswith("_") and not is_folder() and named_format(name) is None


def _partitions(folders: Sequence[str]) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.partition("=") for folder in folders)
    values = {unquote(key): unquote(value) for key, equals, value in pairs if key and equals}
    return tuple((key, None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value) for key, value in values.items())


def changed(path: str) -> FileError:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises without permission)
        cure = "Check that it is still there, and that every worker sees it."
        return FileError(f"{path} is gone, or cannot be reached.", cure)
    return FileError(f"{path} changed during the run.", "Run again once it is complete.")


@contextmanager
def watching(sources: Sequence[Source]) -> Iterator[None]:
    """Fail if a file is cut or replaced meanwhile, though it may grow. Keep a URL's secrets out of errors."""
    before = {source.path: _ending(source.path) for source in sources if not is_url(source.path)}
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        if len(before) < len(sources) and (clean := without_secrets(str(error))) != str(error):
            raise FileError(
                f"A URL cannot be read ({gist(OSError(clean))}).", "Check the address and access."
            ) from None
        raise
    finally:
        for path, then in before.items():
            now = then and _ending(path, then[0])
            if now != then and not (then and now and now[0] > then[0] and now[2:] == then[2:]):
                raise changed(path) from None


def _ending(path: str, end: int | None = None) -> tuple[int, int, int, bytes] | None:
    """A file's size, time and identity, and its last bytes before `end`."""
    with suppress(OSError), Path(path).open("rb") as file:
        found = os.fstat(file.fileno())
        end = found.st_size if end is None else end
        file.seek(max(end - 1024, 0))
        return found.st_size, found.st_mtime_ns, found.st_ino, file.read(min(end, 1024))
    return None


def rough_rows(sources: Sequence[Source]) -> int:
    """A count from sizes and footers. A file that cannot be read counts as empty: its reader will say why."""
    rows = sum(source.version.size for source in sources if source.version) // _BYTES_A_ROW
    for path in (Path(source.path) for source in sources if not is_url(source.path)):
        with suppress(OSError, pl.exceptions.PolarsError):
            size = path.stat().st_size
            start = head(path, 1 << 16) if size > _SMALL_BYTES else b"\0"
            if signed_format(start) == "parquet":
                rows += pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
            else:
                rows += size // _BYTES_A_ROW if b"\0" in start else size * start.count(b"\n") // len(start)
    return rows


def saved_reference(source: Sequence[str]) -> Reference | None:
    """The reference in this file, or None if it holds rows of data."""
    name = location(source[0])
    path = Path(name).expanduser()
    missing = WrongValue(
        f"There is no reference {scratch.title(name)}.", f"Check the path, or make one with {tab('reference')}."
    )
    if is_url(name):
        # Only a store can say that a URL is one object, so any other must be named as JSON.
        named = scratch.title(name).endswith(".json") and not re.search(r"[*[]", name)
        if len(source) > 1 or not (named or (objects.is_stored(name) and store.version(name))):
            return None
        try:
            start = load(name, 4096)
        except FileNotFoundError:
            if objects.is_stored(name) and ("?" in name or store.listing(name)):
                return None
            raise missing from None
    elif path.suffix == ".json" and not path.exists() and not is_pattern(name):
        raise missing
    elif len(source) > 1 or not path.is_file():
        return None
    else:
        start = head(path)
    is_saved = re.search(rb'"format"\s*:\s*"plmetrics\.reference"', start.replace(b"\0", b""))
    return Reference.load(name) if is_saved else None
