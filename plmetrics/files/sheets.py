"""Excel workbooks."""

from __future__ import annotations

import zipfile
from collections import Counter
from pathlib import Path

import polars as pl

from plmetrics.core.errors import opt
from plmetrics.files import layout, limits
from plmetrics.files.options import ReadOptions, folded
from plmetrics.files.parts import SAMPLE_ROWS, Part
from plmetrics.files.problems import FileError, damaged, empty, shown

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Num": "#NUM!", "Ref": "#REF!", "Value": "#VALUE!"}


def read_sheet(path: Path, name: str, options: ReadOptions, notes: list[str]) -> Part:
    cells = _cells(path, name, options)
    top = cells.head((options.header_line or 1) + SAMPLE_ROWS).fill_null("")
    rows = [(line, list(row)) for line, row in enumerate(top.rows(), 1)]
    line, header = layout.find_header(rows, name, options, notes)
    table, body = layout.Table(header, rows[line:]), cells.slice(line)
    body.columns = table.names
    # Only these few rows can be blank or a header.
    odd = pl.all_horizontal(pl.all().is_null() | pl.all().str.to_lowercase().is_in(table.words))
    kinds = {
        at: table.filler([cell or "" for cell in body.row(at)], name) if any(body.row(at)) else layout.BLANK
        for at in body.select(odd).to_series().arg_true()
    }
    notes += table.notes(name, Counter(filter(None, kinds.values())))
    places = [at for at in range(body.height) if not kinds.get(at)]
    body = body[places] if places else body.clear()
    last = [cell or "" for cell in body.row(-1)] if body.height else []
    if problem := table.footer(last, options):
        raise problem.within(f"{name}, row {places[-1] + line + 1}")
    return table.part(name, line, body.lazy(), last, lambda row: f"{name}, row {places[row] + line + 1}")


def _cells(path: Path, name: str, options: ReadOptions) -> pl.DataFrame:
    """The chosen sheet as text, from its first row."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if "[Content_Types].xml" not in archive.namelist():
                raise FileError(f"{name} is a zip archive, not a workbook.", "Unpack it first.")
    except zipfile.BadZipFile as error:
        raise damaged(name, "xlsx", error) from None
    if size > limits.XLSX:
        raise FileError(
            f"{name} unzips to over the limit of {limits.XLSX // limits.MB} MB for xlsx.", "Save it as CSV."
        )
    try:
        import fastexcel
    except ImportError:
        raise FileError(f"{name} needs the excel extra.", 'Run pip install ".[excel]" in the checkout.') from None
    try:
        book = fastexcel.read_excel(path.read_bytes())
        titles = book.sheet_names
        if options.sheet is not None:
            titles = [title for title in titles if folded(title) == folded(str(options.sheet))]
            if not titles:
                offered = ", ".join(map(shown, book.sheet_names))
                raise FileError(
                    f"{name} has no sheet {options.sheet!r}.", f"Pass {opt('sheet')} with one of {offered}."
                )
        sheets = [book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string") for title in titles]
        sheets = [sheet for sheet in sheets if sheet.height and sheet.width]
        sheets = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
        if not sheets:
            raise empty(name)
        if len(sheets) > 1:
            offered = ", ".join(shown(sheet.name) for sheet in sheets)
            raise FileError(f"{name} has several sheets: {offered}.", f"Pass {opt('sheet', sheets[0].name)}, say.")
        table, faults = sheets[0].to_arrow_with_errors()
        numbers = pl.DataFrame(book.load_sheet(sheets[0].name, header_row=None, skip_rows=0, dtypes="float"))
    except fastexcel.FastExcelError as error:
        raise damaged(name, "xlsx", error) from None
    columns = [_exact(text, values) for text, values in zip(pl.DataFrame(table), numbers, strict=True)]
    # An error cell comes back empty. It gets the text that Excel shows, as it would in a CSV export.
    errors: dict[tuple[int, str], list[int]] = {}
    for fault in faults.errors if faults else ():
        row, at = fault.offset_position
        text = next((text for code, text in _ERRORS.items() if f"Error({code})" in fault.detail), "#ERROR!")
        errors.setdefault((at, text), []).append(row)
    for (at, text), rows in errors.items():
        columns[at] = columns[at].scatter(rows, text)
    return pl.DataFrame(columns)


def _exact(text: pl.Series, values: pl.Series) -> pl.Series:
    """fastexcel rounds a number that it turns into text, so those cells are written again from their floats."""
    rounded = (text.cast(pl.Float64, strict=False) != values).fill_null(False) & values.is_not_nan().fill_null(False)
    text = values.cast(pl.String).zip_with(rounded, text).str.strip_chars().replace("", None)
    # A date is stored as a time at midnight.
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
