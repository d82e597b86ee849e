"""A file's format, compression and encoding."""

from __future__ import annotations

import codecs
import gzip
import math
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


def _undecoded(path: Path) -> bytes:
    """The first block that Polars could not take as text, if any."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with path.open("rb") as file:
        while block := file.read(limits.MB):
            try:
                decoder.decode(block[:1] if block.isascii() else block, final=len(block) < limits.MB)
            except UnicodeDecodeError:
                return block
            if b"\0" in block[:4]:
                return block
    return b""


def as_utf8(path: Path, name: str, encoding: str | None, notes: list[str]) -> Path:
    """The file in UTF-8, with lines that end in LF or CRLF: itself, or else a copy."""
    if encoding in (None, "utf-8", "utf8") and not (block := _undecoded(path)):
        if not re.search(rb"\r[^\n]", head(path, limits.MB)):
            return path
    elif encoding is None:
        from charset_normalizer import from_bytes

        # Cells are no prose, so nothing is too messy. A table in a wide encoding has zero bytes.
        sample, choices = (block[:16], _WIDE) if b"\0" in block else (block, ["cp1252"])
        found = from_bytes(sample, cp_isolation=choices, threshold=math.inf).best()
        if found is None:
            raise FileError(f"{name} is not UTF-8 or cp1252 text, or is cut short.", _OTHER)
        encoding, cure = found.encoding, f"If its letters look wrong, pass {opt('encoding')}."
        notes += [] if found.bom else [Message(f"{name} is not UTF-8 and was read as {encoding}. {cure}")]
    copy = scratch.new_file()
    try:
        with path.open(encoding=encoding or "utf-8") as source, copy.open("w", encoding="utf-8", newline="") as target:
            shutil.copyfileobj(source, target)
    except UnicodeError:
        raise FileError(f"{name} is not {encoding} text, or is cut short.", _OTHER) from None
    return copy
