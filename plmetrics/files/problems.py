"""What goes wrong with a file."""

from __future__ import annotations

from plmetrics.core.errors import WrongValue, opt
from plmetrics.files import limits


class FileError(WrongValue):
    """A file cannot be read safely. The message names the file, the column or line, and the cure."""


class MissingFileError(FileError, FileNotFoundError):
    """A path or pattern leads to no file."""


class ClashError(FileError):
    """Files that disagree on a column's type. None of them is at fault, so none can be skipped."""


def shown(value: object) -> str:
    """A piece of a file, short and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def gist(error: BaseException) -> str:
    """The first line of a library's error."""
    return printable(str(error).strip().partition("\n")[0][:120].rstrip(". ")) or type(error).__name__


def empty(name: str) -> FileError:
    return FileError(f"{name} is empty.", "Check the job that wrote it, or leave it out.")


def long_line(name: str) -> FileError:
    cause = f"{name} has a line over the limit of {limits.LINE // limits.MB} MB."
    return FileError(cause, f"Check {opt('input_format')}.")


def damaged(name: str, form: str, error: BaseException) -> FileError:
    return FileError(f"{name} is cut short, damaged or not {form} ({gist(error)}).", "Write or copy it again.")
