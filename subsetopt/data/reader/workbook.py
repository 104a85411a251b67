"""Workbooks (.xlsx, .xls and .ods), which calamine reads. Their numbers stay numbers."""

import datetime
import io
import re
import zipfile
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from subsetopt.data.reader import limits
from subsetopt.data.reader.cells import Cells, as_text
from subsetopt.data.reader.header import Row, filled, find_header, found_in, take_head
from subsetopt.data.reader.layout import lay_out
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.table import Table
from subsetopt.errors import InputError, listing

# A cell of an .xlsx sheet with a formula and no value. The type "str" marks a formula whose value is empty text.
_UNCOMPUTED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')


def _cell(value: Any) -> str | float:
    if type(value) in (int, float):
        return float(value)
    if type(value) is datetime.date:  # a column is spelled alike, whether or not a time falls on midnight
        value = datetime.datetime.combine(value, datetime.time())
    return str(getattr(value, "value", value)).strip()  # an error, such as #DIV/0!, has its text as its value


def _rows(book: Any, title: str) -> list[Row]:
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    limits.check_cells(sheet.height * sheet.width)
    rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    while rows and not filled(rows[-1]):
        rows.pop()
    return rows


def _choose_sheet(book: Any, reading: Reading) -> str:
    """Return the sheet that is named, or else the one that has the wanted names in a table, a visible one first."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = {sheet.name: sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet}
    if reading.sheet is not None:
        if reading.sheet not in sheets:
            raise InputError(f"The workbook has no sheet {reading.sheet!r}. It has {listing(sheets)}.")
        return reading.sheet
    if len(sheets) == 1:
        return str(next(iter(sheets)))
    merits = {}
    for title, sheet in sheets.items():
        rows = [row for _, row in take_head(enumerate(_rows(book, title), start=1), reading)]
        found, width = max(((found_in(row, reading), filled(row)) for row in rows), default=(0, 0))
        merits[title] = (found > 0 and width > 1, found, min(width, 2), sheet.visible == SheetVisibleEnum.Visible)
    best = [title for title, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise InputError(f"The sheets {listing(best)} could each be the table. Choose one with --sheet.")
    return str(best[0])


def _formula_notices(data: bytes, title: str) -> list[str]:
    """Name the formulas that the program which wrote an .xlsx file did not compute. Calamine gives them as empty."""
    if not data.startswith(b"PK") or "xl/workbook.xml" not in (archive := zipfile.ZipFile(io.BytesIO(data))).namelist():
        return []
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    references = next(sheet.attrib for sheet in sheets if sheet.get("name") == title)
    relation = next(value for name, value in references.items() if name.endswith("}id"))
    parts = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(part.attrib["Target"] for part in parts if part.get("Id") == relation)
    cells = _UNCOMPUTED.findall(archive.read(target[1:] if target.startswith("/") else f"xl/{target}"))
    if not cells:
        return []
    return [
        f"A formula with no stored value is read as missing, in {listing(cell.decode() for cell in cells)}. To "
        "compute them, open the workbook in a spreadsheet program and save it."
    ]


def read_workbook(data: bytes, reading: Reading) -> Table:
    from python_calamine import CalamineWorkbook

    with limits.reporting_damage("workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        title = _choose_sheet(book, reading)
        rows = _rows(book, title)
        notices = _formula_notices(data, title)
    header = find_header(take_head(enumerate(rows, start=1), reading), "", reading)
    body = rows[header.start - 1 :]
    columns = []
    for column in range(len(rows[0])):
        cells = [row[column] for row in body]
        text = as_text([cell if isinstance(cell, str) else "" for cell in cells])
        columns.append(Cells(text, np.array([np.nan if isinstance(cell, str) else cell for cell in cells])))
    table = lay_out(header, columns, np.full(len(body), header.width), "", reading)
    return replace(table, notices=notices + table.notices)
