"""Telling the rows of data below a header from blank rows, notes and repeats of the header."""

from dataclasses import replace

import numpy as np

from subsetopt.data.reader import limits
from subsetopt.data.reader.cells import Cells, spelled_row
from subsetopt.data.reader.header import Header
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.table import Table, assemble
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Bools, Ints


def _repeats(header: Header, columns: list[Cells], rows: Ints) -> Ints:
    """Return those of the `rows` that equal the header."""
    for cells, name in zip(columns, header.cells, strict=False):
        if len(rows):
            rows = rows[cells[rows].equals(name)]
    return rows if header.cells else rows[:0]


def _is_note(row: list[str], is_short: bool, header: Header, reading: Reading) -> bool:
    """Decide whether a closing row that is short, or holds one cell, is a note."""
    column, cell = next((column, cell) for column, cell in enumerate(row) if cell)
    if len(header.names) == 1 or not reading.is_word(cell):
        return False
    if column in header.numeric:
        return True
    if sum(map(bool, row)) > 1:
        return False
    is_level = sum(other[column : column + 1] == [cell] for other in header.sample) > 1
    return is_short or (len(header.names) > 2 and not is_level and not reading.lenient)


def _check_widths(header: Header, columns: list[Cells], widths: Ints, is_data: Bools, delimiter: str) -> None:
    """Refuse a row of data that lacks a cell of a named column, or has a value under no name."""
    if (misfits := is_data & ((widths <= max(header.names)) | (widths > header.width))).any():
        row = misfits.argmax()
        raise InputError(
            f"Row {header.start + row} has {widths[row]} cells, but the table has {header.width} columns. Look for "
            f"a stray or missing {'space' if delimiter == ' ' else repr(delimiter)} or quote there, or leave the row "
            f"out with --skip-rows {header.start + row}."
        )
    for column, cells in enumerate(columns):
        if column not in header.names and (unnamed := is_data & cells.filled()).any():
            row = unnamed.argmax()
            raise InputError(
                f"A column has values but no name (row {header.start + row} has {spelled_row([cells], row)[0]!r}). "
                "Name it or delete it."
            )


def lay_out(header: Header, columns: list[Cells], widths: Ints, delimiter: str, reading: Reading) -> Table:
    """Make a table of all rows below the header, which had `widths` cells each in the file."""
    if reading.stretch.is_whole:
        limits.check_cells(len(widths) * len(header.names))
    numbers = header.start + np.arange(len(widths))
    filled = (widths > header.width).astype(np.int64)
    filled += sum(cells.filled() for cells in columns if cells.text is not None)
    filled += sum(cells.text is None for cells in columns)  # the parser converts no table that has a blank row
    is_short = widths <= max(header.names)
    is_skipped = np.isin(numbers, list(reading.skip_rows))
    is_data = (filled > 0) & ~is_skipped

    short = np.flatnonzero(is_data & is_short)
    comments = short[[cell.startswith("#") for cell in columns[0][short].spelled()]]
    repeats = _repeats(header, columns, np.flatnonzero(is_data))
    is_data[comments] = False
    is_data[repeats] = False
    notes: list[int] = []
    for row in filter(is_data.item, reversed(range(len(is_data)))):
        may_be_note = reading.stretch.is_last and (is_short[row] or filled[row] == 1)
        if not may_be_note or not _is_note(spelled_row(columns, row), is_short[row], header, reading):
            break
        notes.insert(0, row)
    is_data[notes] = False
    _check_widths(header, columns, widths, is_data, delimiter)

    notices = [
        *header.notices,
        *reading.notices(numbers[repeats], "repeats the header"),
        *reading.notices(numbers[comments], "is a comment"),
    ]
    if notes:
        note = next(filter(None, spelled_row(columns, notes[0])))
        notices += reading.notices(numbers[notes], f"({note[:40]!r}) is a note, not data")
    kept = [columns[column] for column in header.names]
    if not is_data.all():
        kept = [cells[np.flatnonzero(is_data)] for cells in kept]
    blanks = numbers[(filled == 0) & ~is_skipped]
    table = assemble(list(header.names.values()), kept, numbers[is_data], numbers, blanks, delimiter, reading)
    return replace(table, notices=notices + table.notices)
