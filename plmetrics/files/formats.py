"""A file's format, compression and encoding."""

from __future__ import annotations

import gzip
import math
import re
import shutil
import zlib
from collections.abc import Iterator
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
_OTHER = f"Pass {opt('encoding')} to name another."
_JSON = rb'\s*(\{\s*"|\[\s*[{\]])'
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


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
    # Without marks and zero bytes, plain letters are the same in every encoding.
    text = start.translate(None, b"\0\xef\xbb\xbf\xfe\xff")
    if re.match(rb"(?i)\s*(%.*\n\s*)*@relation\s", text):
        raise FileError(f"{name} is in Weka's ARFF format, which is not read.", "Save it as CSV.")
    return signed_format(start) or named_format(name) or ("json" if re.match(_JSON, text) else "csv")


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


def _blocks(path: Path) -> Iterator[bytes]:
    """The file in pieces that cut no letter in two."""
    with path.open("rb") as file:
        while block := file.read(limits.MB):
            end = bytearray(block[-2:])
            while not end[-2:].isascii() and len(end) < limits.LINE and (more := file.read(4)):
                end += more
            yield block + end[2:] if end[2:] else block


def _detected(path: Path, name: str, notes: list[str]) -> str:
    """UTF-8, or else the encoding of the first block that is not."""
    from charset_normalizer import from_bytes

    for at, block in enumerate(_blocks(path)):
        # Cells are no prose, and their looks mislead. A few are judged only to tell the byte order of wide text.
        others, judged = (_WIDE, 16) if not at and b"\0" in block else (["cp1252"], 0)
        found = from_bytes(
            block,
            steps=1,
            chunk_size=judged,
            threshold=math.inf,
            cp_isolation=["utf_8", *others],
            preemptive_behaviour=False,
        ).best()
        if found is None:
            raise FileError(f"{name} is not UTF-8 or cp1252 text, or is cut short.", _OTHER)
        if found.encoding != "utf_8":
            cure = f"If its letters look wrong, pass {opt('encoding')}."
            notes += [] if found.bom else [Message(f"{name} is not UTF-8 and was read as {found.encoding}. {cure}")]
            return found.encoding
    return "utf_8"


def as_utf8(path: Path, name: str, encoding: str | None, notes: list[str]) -> Path:
    """The file in UTF-8, with lines that end in LF or CRLF: itself, or else a copy."""
    found = _detected(path, name, [] if encoding else notes) if encoding in (None, "utf-8", "utf8") else None
    if found == "utf_8" and not re.search(rb"\r[^\n]", head(path, limits.MB)):
        return path
    copy, encoding = scratch.new_file(), encoding or found
    try:
        with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8", newline="") as target:
            shutil.copyfileobj(source, target)
    except UnicodeError:
        raise FileError(f"{name} is not {encoding} text, or is cut short.", _OTHER) from None
    return copy
