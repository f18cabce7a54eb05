"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sblkit.api.extras import require
from sblkit.io.layout import Row
from sblkit.io.numbers import is_number
from sblkit.io.source import Dialect, Source
from sblkit.io.table import Table, from_rows


def read_spreadsheet(source: Source, dialect: Dialect, expected: Sequence[str]) -> Table:
    """Read the sheet that ``source`` names, or the only one that holds numbers."""
    openpyxl = require("openpyxl", "files", "Reading .xlsx files")
    with source.parsed_as("an Excel workbook"), zipfile.ZipFile(source.path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    source.limit_text(size)
    # openpyxl warns of styles and other features that have no bearing on the values.
    with (
        source.parsed_as("an Excel workbook"),
        warnings.catch_warnings(action="ignore"),
        source.path.open("rb") as file,
    ):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        named = [sheet for sheet in book.worksheets if sheet.title == source.part]
        sheets = {sheet.title: _rows(sheet) for sheet in named or book.worksheets}
    tables = {
        title: f"{len(rows)} rows"
        for title, rows in sheets.items()
        if sum(any(map(is_number, row.cells)) for row in rows) > 0
    }
    title = source.choose(tables, "sheet with numbers")
    width = max(len(row.cells) for row in sheets[title])
    rows = (Row(line, [*cells, *[""] * (width - len(cells))]) for line, cells in sheets[title])
    return replace(from_rows(rows, str(source), dialect, "", expected), unit="row")


def _rows(sheet: Any) -> list[Row]:
    # Many writers state the size of a sheet wrongly.
    sheet.reset_dimensions()
    rows = []
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if filled := [j for j, value in enumerate(values) if value is not None]:
            rows.append(Row(line, list(map(_text, values[: filled[-1] + 1]))))
    return rows


def _text(value: Any) -> str:
    text = "" if value is None else str(value)
    # A fourth decimal keeps a true number like 1.234 from looking like thousands.
    return (
        text + "0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
    )
