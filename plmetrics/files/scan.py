"""One reader for every format."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

import polars as pl

from plmetrics.core.columns import UnknownColumnError
from plmetrics.core.errors import Message, WrongValue, col
from plmetrics.files.columnar import READ_FAILURES
from plmetrics.files.combining import Checks, combine, refusal
from plmetrics.files.finding import Location, Source, find
from plmetrics.files.judging import judge, place_of, settle
from plmetrics.files.kinds import Number, Refused, Text, marks_of, present
from plmetrics.files.opening import open_parts
from plmetrics.files.options import ReadOptions
from plmetrics.files.problems import FileError, shown
from plmetrics.files.totals import refuse_bare_total

T = TypeVar("T")


class Opened:
    """Files whose layout has been checked. `notes` may grow when `frame` or `run` looks at the whole of them."""

    def __init__(self, sources: Sequence[Source], options: ReadOptions) -> None:
        self.notes: list[str] = []
        self._options, self._checks = options, Checks()
        self._parts = open_parts(sources, options, self.notes)
        self._guessed = judge(self._parts, options)
        for part, own in zip(self._parts, self._guessed, strict=True):
            refuse_bare_total(part, own)
        self._guess = combine(self._parts, self._guessed, options, self.notes, self._checks, settled=False)
        self._settled = False

    @property
    def columns(self) -> list[str]:
        """The column names, which cost no pass over the files."""
        return self._guess.collect_schema().names()

    @functools.cached_property
    def frame(self) -> pl.LazyFrame:
        """The table, with kinds that hold for every row. For text formats, the first use reads them through."""
        parts, notes = self._parts, list[str]()
        judged = self._explained(lambda: settle(parts, self._options))
        for part, own, guessed in zip(parts, judged, self._guessed, strict=True):
            for name, kind in own.items():
                if isinstance(kind, Refused) and self._options.wanted(name):
                    raise refusal(parts, name, kind)
                if isinstance(kind, Text) and isinstance(guessed[name], Number):
                    for word in [value for value in present(part.seen[name]) if not marks_of([value])][:1]:
                        where = place_of([part], name, word)
                        notes.append(Message(f"{where}: {shown(word)} is not a number, so column {col(name)} is text."))
        frame = combine(parts, judged, self._options, notes, self._checks, settled=True)
        self.notes += [note for note in notes if note not in self.notes]
        self._settled = True
        return frame

    def run(self, job: Callable[[pl.LazyFrame], T]) -> T:
        """`job(frame)`, with a failed read explained as a FileError.

        The job first gets kinds judged from the top rows and checked as the rest streams by. If they may be why it
        fails, it is called again with those of the whole files, so it must collect and be safe to repeat.
        """
        if not self._settled and any(self._guessed):
            try:
                return job(self._guess)
            except (Exception, pl.exceptions.PanicException) as error:
                if not _may_blame_guess(error):
                    raise
        frame = self.frame
        return self._explained(lambda: job(frame))

    def _explained(self, work: Callable[[], T]) -> T:
        self._checks.raised.clear()
        try:
            return work()
        except FileError as error:
            raise next(iter(self._checks.raised), error) from None
        except READ_FAILURES as error:
            if isinstance(error, pl.exceptions.ColumnNotFoundError | BrokenPipeError):
                raise
            for part in self._parts:
                if part.diagnose:
                    part.diagnose()
            raise


def _may_blame_guess(error: BaseException) -> bool:
    """False for an unknown column, and for the refusal of an option that has to do with no column."""
    unknown = UnknownColumnError | pl.exceptions.ColumnNotFoundError
    if isinstance(error, unknown) or isinstance(error.__context__, unknown):
        return False
    if (
        not isinstance(error, WrongValue)
        or isinstance(error, FileError | pl.exceptions.PolarsError)
        or error.__context__
    ):
        return True
    return error.message.first("column") is not None or error.cause.first("option") is None


def open_files(sources: Sequence[Source], options: ReadOptions) -> Opened:
    return Opened(sources, options)


def scan(
    source: Location | Sequence[Location],
    *,
    input_format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_line: int | None = None,
    date_order: str | None = None,
    time_zone: str | None = None,
    sheet: str | None = None,
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    times: Sequence[str] = (),
) -> pl.LazyFrame:
    """Read files, as people save them, into one lazy frame.

    Text formats are read through once here, so that each column's type holds for every row. An ambiguous column raises
    a ValueError that names the cure, but only in a query that reads it. Anything left out or widened gives a warning.

    Parameters
    ----------
    source
        A path, glob, folder or URL, a list of them, or "-" for standard input.
    input_format
        "parquet", "ipc", "csv", "tsv", "ndjson", "json" or "xlsx". By default the content and name decide.
    separator, decimal, encoding
        The character between cells, the decimal mark ("." or ",") and the text encoding.
    header_line
        The line or sheet row that holds the column names, from 1.
    date_order
        "dmy" or "mdy", for dates such as 03/04/2026.
    time_zone
        The zone in which times with an offset are shown (UTC by default), and that of any among them without one.
    sheet
        The name of the workbook's sheet.
    text, numbers, times
        Columns to keep as text, that must hold numbers, and that must hold dates, times or integers. Names match
        whatever their case, and those that the files lack are ignored.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "scores.csv")
    ...     _ = path.write_text("id;label;p\\n007;yes;0,8\\n012;no;NA\\n")
    ...     scan(path).collect().rows()
    [('007', True, 0.8), ('012', False, None)]
    """

    def names(given: Sequence[str]) -> tuple[str, ...]:
        return (given,) if isinstance(given, str) else tuple(given)

    options = ReadOptions(
        input_format=input_format,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        header_line=header_line,
        date_order=date_order,
        time_zone=time_zone,
        sheet=sheet,
        text=names(text),
        numbers=names(numbers),
        times=names(times),
    )
    opened = open_files(find(source), options)
    frame = opened.frame
    for note in opened.notes:
        warnings.warn(note, stacklevel=2)
    return frame
