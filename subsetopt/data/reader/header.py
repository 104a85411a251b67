"""Finding the header among the first rows of a text file or a sheet."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import filterfalse, islice, pairwise, zip_longest
from typing import Any

from subsetopt.data.reader.cells import spell
from subsetopt.data.reader.names import key, numbered, tidy
from subsetopt.data.reader.numbers import is_number, number
from subsetopt.data.reader.reading import Reading
from subsetopt.errors import InputError

HEAD_ROWS = 50  # filled rows in which the header is looked for
YEARS = range(1800, 2101)

Row = list[Any]  # strings, and floats for a workbook's typed numbers
NumberedRow = tuple[int, Row]  # rows are counted from 1, as in a spreadsheet


@dataclass(frozen=True, kw_only=True)
class Header:
    """What the first rows show of a table. Columns go by their position in the file."""

    names: dict[int, str]  # of the table's columns; only the first may be empty, as it is above row labels
    start: int  # the number of the first row below the header
    width: int  # the number of cells in a row of data
    sample: list[Row]  # the first rows below the header
    numeric: frozenset[int]  # the columns that start with more numbers than words
    cells: list[str]  # a row that equals these repeats the header; empty if data could equal them
    notices: list[str]


def filled(row: Row) -> int:
    return len(row) - row.count("")


def found_in(row: Row, reading: Reading) -> int:
    """Count the wanted names that a row holds."""
    return len(reading.keys.intersection(key(spell(cell)) for cell in row)) if reading.keys else 0


def take_head(rows: Iterable[NumberedRow], reading: Reading) -> list[NumberedRow]:
    """Return the first rows that are neither blank nor skipped."""
    return list(islice(((n, row) for n, row in rows if filled(row) and n not in reading.skip_rows), HEAD_ROWS))


def _numeric_columns(rows: list[Row], reading: Reading) -> frozenset[int]:
    """Return the columns that hold more numbers than words."""
    numeric = []
    for column, cells in enumerate(zip_longest(*rows, fillvalue="")):
        others = list(filterfalse(is_number, cells))
        if len(cells) - len(others) > sum(map(reading.is_word, others)):
            numeric.append(column)
    return frozenset(numeric)


def _heads_numbers(row: Row, numeric: frozenset[int], reading: Reading) -> bool:
    return any(column in numeric and reading.is_word(cell) for column, cell in enumerate(row))


def _is_year(cell: Any) -> bool:
    return number(spell(cell), ".") in YEARS


def _numbers_are_names(row: Row, sample: list[Row]) -> bool:
    """Decide whether a row's numbers are the 0, 1, 2, ... of pandas, or a series of years above other values."""
    columns = [column for column, cell in enumerate(row) if is_number(cell)]
    names = [spell(row[column]) for column in columns]
    if names == list(map(str, range(len(names)))):
        return len(names) > 1
    if not all(map(_is_year, names)):
        return False
    directions = {(later > earlier) - (later < earlier) for earlier, later in pairwise(names)}
    below = [_is_year(other[column]) for other in sample for column in columns if column < len(other)]
    return directions in ({1}, {-1}) and 2 * sum(below) <= len(below)


def _looks_like_data(row: Row, sample: list[Row], numeric: frozenset[int], reading: Reading) -> bool:
    """Decide whether a row looks like data. A header has a word above numbers, or words that do not recur below."""
    if _heads_numbers(row, numeric, reading):
        return False
    others = [other for other in sample if other != row and len(other) == len(row)]
    words = [column for column, cell in enumerate(row) if reading.is_word(cell)]
    recurring = {column for column in words if any(other[column] == row[column] for other in others)}
    if wanted := {column for column in words if key(row[column]) in reading.keys}:
        return wanted <= recurring
    if 2 * len(recurring) > len(words):
        return True
    return any(map(is_number, row)) and not _numbers_are_names(row, sample)


def _header_position(rows: list[Row], reading: Reading) -> int:
    """Take the first row that is more than half full, unless a later row of names shows that it is a title."""
    # An empty first cell above a filled one is the name of the row labels.
    sizes = [filled(row) + (row[0] == "" != below[0]) for row, below in pairwise([*rows, [""]])]
    found = [found_in(row, reading) for row in rows]
    best = next(position for position, size in enumerate(sizes) if 2 * size + bool(found[position]) > max(sizes))
    for position in range(best + 1, len(rows)):
        row = rows[position]
        fuller = found[position] == found[best] and sizes[position] > sizes[best] and not any(map(is_number, row))
        if fuller or found[position] > found[best]:
            numeric = _numeric_columns(rows[position + 1 :], reading)
            if sizes[best] == 1 or _heads_numbers(row, numeric, reading):
                best = position
    return best


def _is_title(row: Row, reading: Reading) -> bool:
    return (filled(row) == 1 and any(map(reading.is_word, row))) or spell(row[0]).startswith("#")


def _names(row: Row, sample: list[Row], delimiter: str) -> list[str]:
    """Return a name for each cell of a row of data."""
    names = [tidy(spell(cell)) for cell in row]
    body = [other for other in sample if filled(other) > 1 and other != row]
    longer = all(len(other) == len(row) + 1 for other in body) and any(other[-1] != "" for other in body)
    if longer and len({other[0] for other in body}) == len(body):
        return ["", *names]  # R's write.table has no cell above its row labels
    if delimiter == " " and names[0] == "#" and all(len(other) < len(row) for other in sample):
        return names[1:]  # NumPy's savetxt writes the header as a comment
    return names


def find_header(head: list[NumberedRow], delimiter: str, reading: Reading) -> Header:
    """Find the header in the result of `take_head`. The `delimiter` of a sheet is empty."""
    if not head:
        raise InputError("The file is empty.")
    rows = [row for _, row in head]
    if reading.header is False:
        titles = [max(map(filled, rows)) > 1 and _is_title(row, reading) for row in rows]
        position = titles.index(False) if not all(titles) else 0
        start = head[position][0] if position else 1
        sample = rows[position:]
        used = [column for row in sample for column, cell in enumerate(row) if cell != ""]
        margin = 0 if delimiter else min(used)  # a table may stand anywhere in a sheet
        names = [""] * margin + numbered(max(used) + 1 - margin)
    else:
        position = _header_position(rows, reading)
        start = head[position][0] + 1
        sample = rows[position + 1 :]
        names = _names(rows[position], sample, delimiter)
    numeric = _numeric_columns(sample, reading)
    like_data = reading.header is False or _looks_like_data(rows[position], sample, numeric, reading)
    if like_data and reading.header is None:
        raise InputError(
            f"The table seems to have no header: row {start - 1} looks like data. Give --no-header, which names "
            "the columns V1, V2 and so on, or --header if that row does hold the names."
        )
    first = next(j for j, name in enumerate(names) if name or any(filled(row[j : j + 1]) for row in sample))
    kept = {column: name for column, name in enumerate(names) if name or column == first}
    last = max(kept)
    widths = Counter(len(row) for row in sample if len(row) > last and not filled(row[len(names) :]))
    distinctive = not like_data and (len(kept) > 1 or numeric) and any(map(reading.is_word, names))
    return Header(
        names=kept,
        start=start,
        width=max(widths, key=lambda width: widths[width], default=len(names)),
        sample=sample,
        numeric=numeric.intersection(kept),
        cells=list(map(spell, rows[position])) if distinctive else [],
        notices=[f"The table starts in row {head[position][0]}; what is above it is left out."] if position else [],
    )
