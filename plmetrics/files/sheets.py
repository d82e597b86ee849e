"""Excel workbooks."""

from __future__ import annotations

import zipfile
from pathlib import Path

import polars as pl

from plmetrics.core.errors import opt
from plmetrics.files import layout, limits
from plmetrics.files.options import ReadOptions, folded
from plmetrics.files.parts import SAMPLE_ROWS, Part, sampled
from plmetrics.files.problems import FileError, damaged, empty, shown

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Num": "#NUM!", "Ref": "#REF!", "Value": "#VALUE!"}


def read_sheet(path: Path, name: str, options: ReadOptions, notes: list[str]) -> Part:
    cells = _cells(path, name, options)
    top = cells.head((options.header_line or 1) + SAMPLE_ROWS).fill_null("")
    rows = [(line, list(row)) for line, row in enumerate(top.rows(), 1)]
    line, header = layout.find_header(rows, name, options, notes)
    names = layout.column_names((line, header), name)
    body = cells.slice(line)
    body.columns = names
    filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    body, lines = body.filter(filled), filled.arg_true() + line + 1
    last = [cell or "" for cell in body.row(-1)] if body.height else []
    if problem := layout.footer(last, names, rows[line:], options):
        raise problem.within(f"{name}, row {lines[-1]}")
    if blank := len(filled) - body.height:
        notes.append(f"{name}: left out {blank:,} row{'s' * (blank > 1)} with every cell empty.")
    kept = [n for n, cell in zip(names, header, strict=True) if cell or body[n].null_count() < body.height]
    frame = body[kept].lazy()
    return Part(
        name,
        frame,
        sampled(frame, kept),
        lambda row: f"{name}, row {lines[row]}",
        last=dict(zip(names, last, strict=False)),
    )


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
