"""One reader for every format: it opens the files, settles the types of their text, and runs a job on the rows."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from plmetrics.core.columns import UnknownColumnError
from plmetrics.core.errors import Message, WrongValue, col
from plmetrics.core.urls import is_url
from plmetrics.files import objects, scratch
from plmetrics.files.agreeing import Evidence, Labels, Reading, agree, condensed, evidence_of
from plmetrics.files.column_types import ColumnType, Number, Refused, Text, marks_of, may_be_truth, present
from plmetrics.files.columnar import READ_FAILURES, Stored, inspect, read_fixed, read_frame, read_stored, read_url
from plmetrics.files.combining import Checks, combine, refusal
from plmetrics.files.delimited import read_delimited
from plmetrics.files.doubts import Marks, doubts
from plmetrics.files.finding import Location, Source, find
from plmetrics.files.formats import format_of, unpacked
from plmetrics.files.layout import refuse_bare_total
from plmetrics.files.options import ReadOptions, folded
from plmetrics.files.parts import Part, column, distinct
from plmetrics.files.problems import FileError, MissingFileError, shown
from plmetrics.files.records import read_records
from plmetrics.files.sheets import read_sheet

T = TypeVar("T")
_MOST_NEWS = 100


class Opened:
    """Files whose layout has been checked. `notes` grow as the files are read."""

    def __init__(
        self,
        sources: Sequence[Source] | pl.LazyFrame,
        options: ReadOptions,
        labels: Labels | None = None,
        copies: Mapping[str, Path] | None = None,
    ) -> None:
        """`copies` are those of objects in a store, if the caller has fetched them."""
        self.notes: list[str] = []
        self._options, self._labels, self._checks = options, labels or {}, Checks()
        self._parts = _open_parts(sources, options, self.notes, copies)
        self._guessed = self._agree()
        for part, own in zip(self._parts, self._guessed, strict=True):
            refuse_bare_total(part, {name: own[name].type for name in part.seen})

    def _agree(self) -> list[dict[str, Reading]]:
        files = [(part.name, evidence_of(part, self._options)) for part in self._parts]
        self._type_notes: list[str] = []
        self._readings = agree(files, self._options, self._labels, self._type_notes)
        return self._readings

    def guess(self) -> pl.LazyFrame:
        """The table, with types judged from the top rows and checked as the rest streams by."""
        return self._combined(self._guessed, settled=False)

    @functools.cached_property
    def frame(self) -> pl.LazyFrame:
        """The table, with types that hold for every row. For text formats, the first use reads them through."""
        readings = self._settle(lambda _: True)
        for part, own in zip(self._parts, readings, strict=True):
            for name, reading in own.items():
                if isinstance(reading.type, Refused) and self._options.wanted(name):
                    raise refusal(part, name, reading.type)
        return self._combined(readings, settled=True)

    def survey(self, needed: Callable[[str], bool]) -> dict[str, Evidence]:
        """All that other files need to know of these columns of a single file."""
        # Later rows cannot change the type of scores that have shown a decimal point. `run` finds any that is wrong.
        sure = {
            name
            for name, seen in self._parts[0].seen.items()
            if self._options.wanted(name) == "numbers" and marks_of(present(seen)) == ["."] and "." in "".join(seen)
        }
        readings = self._settle(lambda name: needed(name) and name not in sure)[0]
        if any(isinstance(one.type, Refused) and needed(name) for name, one in readings.items()):
            # Any other column may show the decimal mark.
            self._settle(lambda _: True)
        found = evidence_of(self._parts[0], self._options)
        return {name: condensed(name, one, self._options) for name, one in found.items() if needed(name)}

    def run(self, job: Callable[[pl.LazyFrame], T], agreed: Mapping[str, Reading] | None = None) -> T:
        """`job(frame)`, with a failed read explained as a FileError. A single file may have `agreed` with others.

        The job first gets the guess. If that may be why it fails, it is called again with the types of the
        whole files, so it must collect and be safe to repeat.
        """
        readings = self._guessed
        if agreed is not None:
            readings = [readings[0] | {name: one._replace(name=readings[0][name].name) for name, one in agreed.items()}]
        if any(part.seen for part in self._parts):
            try:
                result = job(self._combined(readings, settled=False))
            except (Exception, pl.exceptions.PanicException) as error:
                if not _may_blame_guess(error):
                    raise
                # The plan that failed may still be running, and must not report to the next.
                self._checks = Checks()
            else:
                self.notes += self._type_notes
                return result
        if agreed is None:
            return self._explained(lambda: job(self.frame))
        for name, one in self._settle(agreed.__contains__)[0].items():
            if isinstance(one.type, Refused) and not one.type.readings and self._options.wanted(name) == "numbers":
                readings[0][name] = one
        return self._explained(lambda: job(self._combined(readings, settled=True)))

    def doubts(self, watched: Callable[[str], bool], sql: str = "") -> list[str]:
        """Notes on these columns as they were last read. A value that the user's `sql` quotes is known to them."""
        found: dict[str, tuple[ColumnType | None, list[str]]] = {}
        for part, own in zip(self._parts, self._used, strict=True):
            types = {n: own[n].type for n in part.seen if watched(n) and not self._options.wanted(n)}
            floats = [n for n, one in types.items() if isinstance(one, Number) and not one.whole]
            probes: dict[str, ColumnType | None] = {n: None for n in floats if len(part.seen[n]) < _MOST_NEWS}
            probes |= {n: Marks() for n, one in types.items() if isinstance(one, Text)}
            for name, values in _news(part, probes).items():
                found.setdefault(own[name].name, (types[name], []))[1].extend(v for v in values if f"'{v}'" not in sql)
        return [note for name, (one, cells) in found.items() if cells for note in doubts(name, one, distinct(cells))]

    def _combined(self, readings: list[dict[str, Reading]], *, settled: bool) -> pl.LazyFrame:
        self._used, self._checks = readings, Checks()
        return combine(self._parts, readings, self._options, self._checks, settled)

    def _settle(self, needed: Callable[[str], bool]) -> list[dict[str, Reading]]:
        """The types of the whole files: agree, look for values that do not fit, and agree again."""
        proven: set[tuple[int, str, ColumnType | None]] = set()
        readings, grown = self._readings, True
        while grown:
            grown = False
            for at, part in enumerate(self._parts):
                doubtful = {
                    name: probe
                    for name, seen in part.seen.items()
                    if needed(name) and self._options.wanted(name) != "text" and (at, name, None) not in proven
                    for probe in _probes(readings[at][name].type, seen)
                    if (at, name, probe) not in proven and not part.is_proven(name, probe)
                }
                for name, values in self._explained(functools.partial(_news, part, doubtful)).items():
                    new = [value for value in values if value not in part.seen[name]]
                    part.seen[name] += new
                    grown |= bool(new)
                    if not new or (doubtful[name] is None and len(values) < _MOST_NEWS):
                        proven.add((at, name, doubtful[name]))
            if grown:
                readings = self._agree()
        for part, own, guessed in zip(self._parts, readings, self._guessed, strict=True):
            for name, seen in part.seen.items():
                if isinstance(own[name].type, Text) and isinstance(guessed[name].type, Number):
                    for word in [value for value in present(seen) if not marks_of([value])][:1]:
                        cause = f"{part.place_of(name, word)}: {shown(word)} is not a number"
                        self.notes.append(Message(f"{cause}, so column {col(name)} is text."))
        self.notes += self._type_notes
        return readings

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


def _probes(parsed: ColumnType | None, seen: list[str]) -> list[ColumnType | None]:
    """The type whose misfits could change a column's type, if any. None asks for all its values."""
    if any(may_be_truth(present(seen))):
        # What it becomes beside another file depends on every one of them.
        return [None]
    return [] if isinstance(parsed, Text) or (isinstance(parsed, Refused) and not parsed.readings) else [parsed]


def _news(part: Part, probes: dict[str, ColumnType | None]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {name: [] for name in probes}
    for batch in part.frame.select(map(column, probes)).collect_batches(engine="streaming") if probes else ():
        for name, probe in probes.items():
            if len(found[name]) < _MOST_NEWS:
                cells = batch[name] if probe is None else probe.read(batch[name])[1]
                cells = cells.unique(maintain_order=True).str.strip_chars().unique(maintain_order=True)
                found[name] = distinct([*found[name], *cells.head(2 * _MOST_NEWS)])
    return found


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


def _open_parts(
    sources: Sequence[Source] | pl.LazyFrame, options: ReadOptions, notes: list[str], copies: Mapping[str, Path] | None
) -> list[Part]:
    """A part for each file, or for each run of files that store the same schema."""
    if isinstance(sources, pl.LazyFrame):
        return [read_frame(sources, options)]
    copies = copies or objects.lasting({source.path: source.version for source in sources if source.version})
    opened = [(_open(source, copies.get(source.path), options, notes), dict(source.partitions)) for source in sources]
    parts = []
    for _, run in itertools.groupby(
        opened, lambda one: (one[0].form, one[0].schema, list(one[1])) if isinstance(one[0], Stored) else id(one)
    ):
        items, folders = zip(*run, strict=True)
        several = bool(folders[0] and items[1:])
        part = items[0] if isinstance(items[0], Part) else read_stored(items, options, with_paths=several)
        own = set(map(folded, part.schema))
        part.folders = {key: [pairs[key] for pairs in folders] for key in folders[0] if folded(key) not in own}
        parts.append(part)
    return parts


def _open(source: Source, copy: Path | None, options: ReadOptions, notes: list[str]) -> Part | Stored:
    if source.fixed:
        notes += source.fixed.notes()
        return read_fixed(source.fixed, scratch.title(source.path), options)
    if is_url(source.path) and not copy:
        return read_url(source.path, options)
    name = scratch.title(source.path)
    try:
        path = unpacked(copy or Path(source.path), name)
        form = options.input_format or format_of(path, name)
        if form in ("parquet", "ipc"):
            return inspect(path, name, form, options)
        if form == "xlsx":
            return read_sheet(path, name, options, notes)
        if form in ("json", "ndjson"):
            return read_records(path, name, form, options, notes)
        return read_delimited(path, name, "\t" if form == "tsv" else ",", options, notes)
    except FileNotFoundError:
        raise MissingFileError(f"{name} does not exist.", "Check the path.") from None
    except OSError as error:
        raise FileError(
            f"{name} cannot be read ({error.strerror}).",
            "Check its permissions, and the space in the temporary folder.",
        ) from None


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
        A path, glob, folder, URL, or Delta or Iceberg table, a list of them, or "-" for standard input.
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
    given: dict[str, Any] = {name: value for name, value in locals().items() if name != "source"}
    opened = Opened(find(source), ReadOptions(**given))
    frame = opened.frame
    for note in [*opened.notes, *opened.doubts(lambda _: True)]:
        warnings.warn(note, stacklevel=2)
    return frame
