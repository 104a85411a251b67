"""The rows of a text file."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from subsetopt.data.reader import limits
from subsetopt.data.reader.header import Line, Row, filled, found_in, take_head
from subsetopt.data.reader.layout import lay_out
from subsetopt.data.reader.numbers import is_number
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.source import decode
from subsetopt.data.reader.table import Table
from subsetopt.errors import InputError

DELIMITERS = ("\t", ";", "|", ",", " ")  # where two fit alike, the later is more likely to be part of a cell
_QUOTED = re.compile(r'(?<!\S)"((?:\\"|[^"])*)"(?!\S)')


def _swallows_a_row(lines: list[str], width: int, delimiter: str) -> bool:
    """Whether the lines of one record are rows in their own right, which a stray quote has joined.

    They are if, with quotes ignored, the first and a later one are of full width, and have a number in the same place;
    or if every one of them has just the table's width.
    """
    first, *later = (line.split(None if delimiter == " " else delimiter) for line in lines)
    if width > 2 and all(len(cells) == width for cells in (first, *later)):
        return True
    places = range(-width, width)  # from both ends, since a quoted cell may hold the delimiter
    return len(first) >= width and any(
        len(cells) == width and any(is_number(first[place]) and is_number(cells[place]) for place in places)
        for cells in later
    )


def _has_stray_quote(lines: list[str], width: int, delimiter: str) -> bool:
    """A cell may span lines, but only if it is closed properly and the lines are not rows."""
    try:
        next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return _swallows_a_row(lines, width, delimiter)


def _spaced(line: str) -> str:
    """A line that is split by spaces, as `csv` takes it. R escapes a quote with a backslash, but not a backslash."""
    line = line.replace("\t", " ").strip()
    if '\\"' in line:
        line = _QUOTED.sub(lambda cell: '"' + cell[1].replace('\\"', '""') + '"', line)
    return line + "\n"


def _records(data: bytes, delimiter: str) -> Iterator[Line]:
    """A record's place is that of its first line."""
    taken: list[str] = []  # the lines of the record that is being read
    ended = False

    def feed() -> Iterator[str]:
        nonlocal ended
        for text in io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"):
            taken.append(_spaced(text) if delimiter == " " else text)
            yield taken[-1]
        ended = True

    line, cells = 1, 0
    try:
        for row in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True):
            if ended or (len(taken) > 1 and _has_stray_quote(taken, len(row), delimiter)):
                raise csv.Error("a quote opens there, and swallows what follows")
            cells += len(row) or 1
            if cells > limits.MAX_CELLS:
                limits.check_cells(cells)
            yield line, row
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(f"Row {line} cannot be read ({error}). Delete the stray quote, or close it.") from error


def _until_error(lines: Iterator[Line]) -> Iterator[Line]:
    with suppress(InputError):
        yield from lines


def _first_rows(data: bytes, delimiter: str) -> list[Row]:
    return [row for _, row in take_head(_until_error(_records(data, delimiter))) if filled(row)]


def _merit(rows: list[Row], delimiter: str, reading: Reading) -> tuple[int, int]:
    """How many wanted names this delimiter brings out, and how many rows it splits alike."""
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0, 0
    width, alike = Counter(map(len, split)).most_common(1)[0]
    if delimiter != " ":
        return max(found_in(row, reading) for row in split), alike
    # Any prose has spaces, so they must split most rows alike, and bring out a number or a wanted name.
    split = [row for row in split if len(row) in (width, width - 1)]
    found = max(found_in(row, reading) for row in split)
    telling = found or any(is_number(cell) for row in split for cell in row)
    return (found, alike) if telling and 2 * alike >= len(rows) else (0, 0)


def _is_run_of_numbers(cell: str) -> bool:
    parts = cell.split()
    return len(parts) > 1 and all(map(is_number, parts)) and not is_number(cell)


def _delimiter(data: bytes, reading: Reading) -> str:
    heads = {delimiter: _first_rows(data, delimiter) for delimiter in DELIMITERS}
    merits = {delimiter: _merit(rows, delimiter, reading) for delimiter, rows in heads.items()}
    best = max(DELIMITERS, key=lambda delimiter: merits[delimiter])
    if merits[best] == merits[" "] != (0, 0) and any(_is_run_of_numbers(cell) for row in heads[best] for cell in row):
        return " "  # aligned numbers, and then a tab before a name, as in the classic auto-mpg.data
    if merits[best][0] or reading.header is False:
        return best
    # One column, whose cells may hold decimal commas or spaces, has a name that no delimiter splits off.
    unsplit = [row for row in heads["\t"] if len(row) == 1]
    named = any(found_in(row, reading) for row in unsplit)
    numeric = len(unsplit) > 1 and all(is_number(row[0]) for row in unsplit[1:]) and len(heads[best][0]) == 1
    return "\t" if (named or numeric) and not merits["\t"][1] else best


def read_delimited(data: bytes, reading: Reading) -> Table:
    data = decode(data).rstrip("\r\n").encode()
    if b"\0" in data:
        raise InputError(
            "The file has bytes, such as NUL, that are not text, and is of no known format. Save it as CSV."
        )
    delimiter = _delimiter(data, reading)
    if delimiter != " " and b'"' not in data:  # here the count is known before the slow part
        limits.check_cells(data.count(delimiter.encode()) + data.count(b"\n") + 1)
    return lay_out(_records(data, delimiter), delimiter, reading)
