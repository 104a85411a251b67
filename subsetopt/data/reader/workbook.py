"""The rows of an .xlsx workbook, whose numbers stay numbers."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from subsetopt.data.reader import limits
from subsetopt.data.reader.header import Line, Row, filled, found_in, take_head
from subsetopt.data.reader.layout import lay_out
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.table import Table
from subsetopt.errors import InputError, listing


def _cell(value: Any) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return "" if value is None else str(value).strip()


def _row(values: Any) -> Row:
    """Up to the last value. Formatting alone can stretch a row to the sheet's last column."""
    row, left = [], len(values) - values.count(None)
    for value in values:
        if not left:
            break
        row.append(_cell(value))
        left -= value is not None
    return row


def _lines(sheet: Any) -> Iterator[Line]:
    """Blank rows after the last value are no rows."""
    sheet.reset_dimensions()
    given, count = 0, 0
    with limits.reporting_damage("workbook"):
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            row = _row(values)
            if filled(row):
                count += filled(row)
                limits.check_cells(count)
                yield from ((blank, []) for blank in range(given + 1, line))
                yield line, row
                given = line


def _choose(sheets: dict[str, Any], reading: Reading) -> str:
    """The sheet that is named, or else the one that has the wanted names in a table."""
    if reading.sheet is not None:
        if reading.sheet not in sheets:
            raise InputError(f"The workbook has no sheet {reading.sheet!r}. It has {listing(sheets)}.")
        return reading.sheet
    if len(sheets) == 1:
        return next(iter(sheets))
    merits = {}
    for title, sheet in sheets.items():
        rows = [row for _, row in take_head(_lines(sheet))]
        merits[title] = max(((found_in(row, reading), filled(row)) for row in rows), default=(0, 0))
    tables = [title for title, (_, width) in merits.items() if width > 1]
    most = max((merits[title][0] for title in tables), default=0)
    holding = [title for title in tables if merits[title][0] == most]
    if len(holding) > 1:
        raise InputError(f"The sheets {listing(holding)} could each be the table. Choose one with --sheet.")
    return holding[0] if most else max(merits, key=lambda title: merits[title])


def read_workbook(data: bytes, reading: Reading) -> Table:
    import openpyxl

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it would not save
        with limits.reporting_damage("workbook"):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
            limits.check_bytes(unpacked, "The unpacked workbook")
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if not sheets:
            raise InputError("The workbook has no sheet of cells.")
        return lay_out(_lines(sheets[_choose(sheets, reading)]), "", reading)
