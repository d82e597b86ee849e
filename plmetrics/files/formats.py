"""A file's format, compression and encoding."""

from __future__ import annotations

import gzip
import re
import shutil
import zlib
from pathlib import Path

from plmetrics.core.errors import Message, opt
from plmetrics.files import limits, scratch
from plmetrics.files.problems import FileError, damaged, empty

_SUFFIXES = {
    "parquet": ("parquet", "pq", "parq"),
    "ipc": ("arrow", "arrows", "ipc", "feather"),
    "csv": ("csv",),
    "tsv": ("tsv", "tab"),
    "ndjson": ("ndjson", "jsonl"),
    "json": ("json",),
    "xlsx": ("xlsx", "xlsm"),
}
_MAGIC = {b"PAR1\x15": "parquet", b"ARROW1\0": "ipc", b"\xff\xff\xff\xff": "ipc", b"PK\x03\x04": "xlsx"}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": ("an old or password-protected Excel file", "Save it as plain xlsx or CSV."),
    b"\x28\xb5\x2f\xfd": ("compressed with zstd", "Unpack it first."),
    b"\xfd7zXZ": ("compressed with xz", "Unpack it first."),
    b"BZh91AY": ("compressed with bzip2", "Unpack it first."),
}
# UTF-32's mark begins with UTF-16's. Without a mark, every other byte of plain letters is zero.
_STARTS = {
    "utf-32": rb"\xff\xfe\0\0|\0\0\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"([^\0]\0){2}",
    "utf-16-be": rb"(\0[^\0]){2}",
}


def head(path: Path, size: int = 4096) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def named_format(name: str) -> str | None:
    suffix = name.lower().removesuffix(".gz").rpartition(".")[2]
    return next((form for form, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def signed_format(start: bytes) -> str | None:
    """The format that a file's first bytes declare."""
    return next((form for magic, form in _MAGIC.items() if start.startswith(magic)), None)


def format_of(path: Path, name: str) -> str:
    """By the first bytes, and else by the name."""
    start = head(path)
    for magic, (what, cure) in _FOREIGN.items():
        if start.startswith(magic):
            raise FileError(f"{name} is {what}.", cure)
    if form := signed_format(start) or named_format(name):
        return form
    text = start.decode(marked_encoding(start) or "utf-8-sig", "ignore")
    return "json" if re.match(r'\s*(\{\s*"|\[\s*[{\]])', text) else "csv"


def unpacked(path: Path, name: str) -> Path:
    """The file itself, or a copy without gzip, whose checksum proves it whole."""
    if head(path, 2) == b"\x1f\x8b":
        limit = max(limits.GZIP_FLOOR, limits.GZIP_RATIO * path.stat().st_size)
        packed, path = path, scratch.new_file()
        try:
            with gzip.open(packed) as source, path.open("wb") as copy:
                while block := source.read(limits.MB):
                    copy.write(block)
                    if copy.tell() > limit:
                        raise FileError(
                            f"{name} expands over {limits.GZIP_RATIO} times, the limit.", "Unpack it first."
                        )
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise damaged(name, "gzip", error) from None
    if not path.stat().st_size:
        raise empty(name)
    return path


def marked_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, where the first bytes show it."""
    return next((encoding for encoding, pattern in _STARTS.items() if re.match(pattern, start)), None)


def as_utf8(path: Path, name: str, encoding: str | None, notes: list[str]) -> Path:
    """A copy in UTF-8 with LF line ends and no byte-order mark."""
    known = encoding or marked_encoding(head(path))
    copy = scratch.new_file()
    for attempt in [known] if known else ["utf-8", "cp1252"]:
        try:
            with path.open(encoding=attempt) as source, copy.open("w", encoding="utf-8", newline="") as target:
                target.write(source.read(1).removeprefix("\ufeff"))
                shutil.copyfileobj(source, target)
        except UnicodeError:
            continue
        if attempt == "cp1252" and not known:
            cure = f"If its letters look wrong, pass {opt('encoding')}."
            notes.append(Message(f"{name} is not UTF-8 and was read as cp1252. {cure}"))
        return copy
    raise FileError(
        f"{name} is not {known or 'UTF-8 or cp1252'} text, or is cut short.", f"Pass {opt('encoding')} to name another."
    )
