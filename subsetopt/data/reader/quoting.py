"""Quotes and spaces that a CSV parser would take at face value, though the writer meant something else."""

import re

from subsetopt.data.reader.numbers import is_number
from subsetopt.errors import InputError

_QUOTED_WORD = re.compile(rb'("(?<!\S")(?:[^"\\]++|\\"|\\|"")*"(?!\S))')  # R escapes a quote, but not a backslash


def _quoted_cells(delimiter: str) -> re.Pattern[bytes]:
    """Match a quoted cell after any spaces. The groups are the cell and its closing quote, which may be absent."""
    return re.compile(rb'(?<![^%s\n]) *+("[^"]*+(?:""[^"]*+)*+("?))' % delimiter.encode())


def standardized(data: bytes, delimiter: str) -> bytes:
    """Remove the spaces that align cells or precede a quoted one, and double the quotes that R has escaped."""
    if delimiter != " ":
        return _quoted_cells(delimiter).sub(rb"\1", data) if b'"' in data and b' "' in data else data
    parts = _QUOTED_WORD.split(data.replace(b"\t", b" ").lstrip(b" "))
    parts[::2] = [re.sub(b"  +", b" ", part).replace(b"\n ", b"\n").replace(b" \n", b"\n") for part in parts[::2]]
    parts[1::2] = [part[:-1].replace(b'\\"', b'""') + b'"' for part in parts[1::2]]
    return b"".join(parts)


def _are_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """Decide whether the lines that a quoted cell spans are rows in their own right, which a stray quote has joined.

    They are if each has the table's width, or if the first and a later one have a number in the same place.
    """
    first, *later = (line.split(delimiter) for line in lines)
    if width > 2 and all(len(cells) == width for cells in (first, *later)):
        return True
    places = range(-width, width)  # from both ends, since a quoted cell may hold the delimiter
    return len(first) >= width and any(
        len(cells) == width and any(is_number(first[place]) and is_number(cells[place]) for place in places)
        for cells in later
    )


def check_quotes(data: bytes, delimiter: str, width: int) -> None:
    """Refuse a cell that spans lines, unless it is closed properly and its lines are not rows of `width` cells."""
    mark = delimiter.encode()
    if b'"' not in data or not re.search(rb'"(?<![^%s\n]")[^"\n]*+(?:""[^"\n]*+)*+\n' % mark, data):
        return
    inner_breaks = 0
    for cell in _quoted_cells(delimiter).finditer(data):
        if b"\n" not in cell[0]:
            continue
        start = data.rfind(b"\n", 0, cell.start()) + 1
        lines = data[start : data.find(b"\n", cell.end())].decode().split("\n")
        if not cell[2] or data[cell.end()] not in mark + b"\n" or _are_rows(lines, width, delimiter):
            row = data.count(b"\n", 0, start) + 1 - inner_breaks
            raise InputError(f"Row {row} has a quote that swallows what follows. Delete the stray quote, or close it.")
        inner_breaks += cell[0].count(b"\n")
