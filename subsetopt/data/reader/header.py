"""Which of the first rows is the header."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from subsetopt.data.reader.cells import spell
from subsetopt.data.reader.names import key, tidy
from subsetopt.data.reader.numbers import is_number, number
from subsetopt.data.reader.reading import Reading
from subsetopt.errors import InputError

HEAD_ROWS = 50  # filled rows in which the header is looked for
HEAD_CELLS = 200_000  # a very wide table shows its shape in fewer
YEARS = range(1800, 2101)

Row = list[Any]  # strings, and floats for a workbook's typed numbers
Line = tuple[int, Row]  # with its place in the file, from 1


def filled(row: Row) -> int:
    return len(row) - row.count("")


def names_in(row: Row) -> list[str]:
    return [tidy(spell(cell)) for cell in row]


def found_in(row: Row, reading: Reading) -> int:
    """How many of the wanted names a row holds."""
    return len(reading.keys.intersection(key(spell(cell)) for cell in row)) if reading.keys else 0


def take_head(lines: Iterator[Line]) -> list[Line]:
    """The first rows, with any blank ones among them."""
    head, rows, cells = [], 0, 0
    for line in lines:
        head.append(line)
        rows, cells = rows + bool(filled(line[1])), cells + filled(line[1])
        if rows >= HEAD_ROWS or (rows >= 5 and cells >= HEAD_CELLS):
            break
    return head


def is_word(cell: Any, reading: Reading) -> bool:
    return not is_number(cell) and not reading.is_missing_number(cell.strip())


def holds_numbers(rows: list[Row], column: int, reading: Reading) -> bool:
    """Whether more of this column's cells are numbers than are words."""
    cells = [row[column] for row in rows if column < len(row)]
    return sum(map(is_number, cells)) > sum(is_word(cell, reading) for cell in cells)


def _count_or_date_columns(names: list[str]) -> bool:
    """Whether numbers in a header are the 0, 1, 2, ... of pandas, or a series of years."""
    values = [number(name, ".") for name in names]
    if len(values) > 1 and values == list(range(len(values))):
        return True
    years = [value for value in values if value is not None and value in YEARS]
    steps = [later - earlier for earlier, later in pairwise(years)]
    rising_or_falling = all(0 < step <= 10 for step in steps) or all(step == -1 for step in steps)
    return len(years) == len(values) > 1 and rising_or_falling


def _looks_like_data(rows: list[Row], position: int, is_first: bool, reading: Reading) -> bool:
    """A header has a word above a column of numbers, or else the wanted name above other words."""
    names = names_in(rows[position])
    others = [row for row in rows if row != rows[position] and len(row) >= len(names)]
    words = [column for column, name in enumerate(names) if is_word(name, reading)]
    if any(holds_numbers(others, column, reading) for column in words):
        return False
    wanted = [column for column in words if key(names[column]) in reading.keys]
    if wanted:
        return all(any(row[column] == rows[position][column] for row in others) for column in wanted)
    numerals = [name for name in names if is_number(name)]
    return bool(numerals) and not (is_first and _count_or_date_columns(numerals))


def first_full(rows: list[Row]) -> int:
    """The first row that is no title: it has more than half as many cells as the fullest."""
    widest = max(map(filled, rows))
    return next(position for position, row in enumerate(rows) if 2 * filled(row) > widest)


def _by_shape(rows: list[Row]) -> int:
    """The first full row, or a fuller one below it if no number has come by then."""
    position = first_full(rows)
    while position + 2 < len(rows) and filled(rows[position + 1]) > filled(rows[position]):
        if any(map(is_number, rows[position + 1])) or not any(map(is_number, rows[position + 2])):
            break
        position += 1
    return position


def find_header(lines: list[Line], reading: Reading) -> int:
    """The position of the header among the first filled rows."""
    rows = [row for _, row in lines]
    found = [found_in(row, reading) for row in rows]
    position = first = _by_shape(rows)
    if max(found) > found[first] or (any(found) and filled(rows[first]) < max(map(filled, rows))):
        holders = [place for place, count in enumerate(found) if count == max(found)]
        position = max(holders, key=lambda place: filled(rows[place]))
    if 2 * filled(rows[position]) < filled(rows[first]) - 1:  # only a title or a note has the name
        position = first
    if not _looks_like_data(rows, position, position == first, reading):
        return position
    if reading.header or not _looks_like_data(rows, first, True, reading):
        return first
    raise InputError(
        f"The table seems to have no header: row {lines[first][0]} looks like data. Give --no-header, which names "
        "the columns V1, V2 and so on, or --header if that row does hold the names."
    )
