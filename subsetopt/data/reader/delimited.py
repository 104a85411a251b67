"""Delimited text, which Arrow's CSV parser splits into cells."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from subsetopt.data.reader import limits
from subsetopt.data.reader.cells import TEXT, Cells, as_text
from subsetopt.data.reader.header import Header, NumberedRow, Row, find_header, found_in, take_head
from subsetopt.data.reader.layout import lay_out
from subsetopt.data.reader.numbers import is_number, telling_cell
from subsetopt.data.reader.reading import MISSING_AMONG_NUMBERS, Reading
from subsetopt.data.reader.source import decode
from subsetopt.data.reader.table import Table
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints

DELIMITERS = ("\t", ";", "|", ",", " ")  # where two fit alike, the later is more likely to be part of a cell
HEAD_LINES = 200  # show the delimiter and the header; one row may span many
HEAD_BYTES = 300_000  # a wide table shows them in fewer lines
BLOCK_BYTES = 1 << 19  # are parsed at a time, and stay in the processor's cache
BLOCK_BYTES_PER_COLUMN = 1_500  # each block has a fixed cost for each column
WIDE = 2_000  # columns of numbers; that cost is then avoided by parsing each row as one column
_QUOTED_WORD = re.compile(rb'("(?<!\S")(?:[^"\\]++|\\"|\\|"")*"(?!\S))')  # R escapes a quote, but not a backslash


def _quoted_cells(delimiter: str) -> re.Pattern[bytes]:
    """Match a quoted cell after any spaces. The groups are the cell and its closing quote, which may be absent."""
    return re.compile(rb'(?<![^%s\n]) *+("[^"]*+(?:""[^"]*+)*+("?))' % delimiter.encode())


def _standardized(data: bytes, delimiter: str) -> bytes:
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


def _check_quotes(data: bytes, delimiter: str, width: int, rows_before: int) -> None:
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
            row = rows_before + data.count(b"\n", 0, start) + 1 - inner_breaks
            raise InputError(f"Row {row} has a quote that swallows what follows. Delete the stray quote, or close it.")
        inner_breaks += cell[0].count(b"\n")


def _options(
    data: bytes, delimiter: str, types: Sequence[pa.DataType], skip: int = 0, missing: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the parser's options for columns of these types, after `skip` rows. Empty lines count as rows."""
    names = list(map(str, range(len(types))))
    quoted = b'"' in data  # the parser is faster if it need not look for quotes
    block_size = min(max(BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * len(types)), limits.MAX_BYTES)
    if len(types) == 1:  # as when a head is split, whose lines may be of any length
        block_size = max(block_size, len(data))
    return {
        "read_options": csv.ReadOptions(
            column_names=names, skip_rows_after_names=skip, block_size=block_size, use_threads=False
        ),
        "parse_options": csv.ParseOptions(
            delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=quoted, ignore_empty_lines=False
        ),
        "convert_options": csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), null_values=missing),
    }


def _split(data: bytes, delimiter: str, width: int, skip: int = 0) -> tuple[pa.Table, Ints, list[NumberedRow]]:
    """Return the rows of `width` cells as text, their numbers, and the ragged rows, which have another width."""
    rows: list[csv.InvalidRow] = []

    def set_aside(row: csv.InvalidRow) -> str:
        rows.append(row)
        return "skip"

    options = _options(data, delimiter, [TEXT] * width, skip)
    options["parse_options"].invalid_row_handler = set_aside
    with limits.reporting_damage("text file"):
        table = csv.read_csv(pa.BufferReader(data), **options)
        # With delimiters and line breaks exchanged, ragged rows are one column, which the parser accepts.
        exchange = str.maketrans(delimiter + "\n", "\n" + delimiter)
        column = "".join(row.text.translate(exchange) + "\n" for row in rows).encode() + b"\n"
        parsed = csv.read_csv(pa.BufferReader(column), **_options(column, delimiter, [TEXT]))
    restored = "\0".join(parsed[0].to_pylist()).translate(exchange).split("\0")
    cells = iter(as_text(restored).to_numpy(zero_copy_only=False))
    ragged = [(row.number, list(islice(cells, row.actual_columns))) for row in rows]
    numbers = skip + 1 + np.arange(len(table) + len(rows))
    return table, np.setdiff1d(numbers, [row.number for row in rows], assume_unique=True), ragged


def _first_lines(data: bytes, reading: Reading) -> bytes:
    end = 0
    for count, line in enumerate(io.BytesIO(data), start=1 - len(reading.skip_rows)):
        end += len(line)
        if count >= HEAD_LINES or (count >= 5 and end >= HEAD_BYTES):
            break
    return data[:end]


def _head(lines: bytes, delimiter: str, reading: Reading) -> list[NumberedRow]:
    table, numbers, ragged = _split(_standardized(lines, delimiter), delimiter, width=1)
    single = [(int(number), [cell]) for number, cell in zip(numbers, as_text(table[0]).tolist(), strict=True)]
    return take_head(sorted(single + ragged), reading)


def _merit(rows: list[Row], delimiter: str, reading: Reading) -> tuple[int, int]:
    """Count the wanted names that this delimiter brings out, and the rows that it splits alike."""
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0, 0
    width, alike = Counter(map(len, split)).most_common(1)[0]
    if delimiter != " ":
        return max(found_in(row, reading) for row in split), alike
    # Any prose has spaces, so they must split most rows alike, and bring out a number or a wanted name.
    split = [row for row in split if len(row) in (width, width - 1)]
    found = max(found_in(row, reading) for row in split)
    telling = found or any(map(is_number, chain(*split)))
    return (found, alike) if telling and 2 * alike >= len(rows) else (0, 0)


def _is_run_of_numbers(cell: str) -> bool:
    parts = cell.split()
    return len(parts) > 1 and all(map(is_number, parts)) and not is_number(cell)


def _choose_delimiter(heads: dict[str, list[NumberedRow]], reading: Reading) -> str:
    rows = {delimiter: [row for _, row in head] for delimiter, head in heads.items()}
    merits = {delimiter: _merit(rows[delimiter], delimiter, reading) for delimiter in DELIMITERS}
    best = max(DELIMITERS, key=lambda delimiter: merits[delimiter])
    if merits[best] == merits[" "] != (0, 0) and any(map(_is_run_of_numbers, chain(*rows[best]))):
        return " "  # aligned numbers, and then a tab before a name, as in the classic auto-mpg.data
    if merits[best][0] or reading.header is False or merits["\t"][1]:
        return best
    # One column, whose cells may hold decimal commas or spaces, has a name that no delimiter splits off.
    named = any(found_in(row, reading) for row in rows["\t"])
    numeric = len(rows[best]) > 1 and len(rows[best][0]) == 1 and all(is_number(row[0]) for row in rows["\t"][1:])
    return "\t" if named or numeric else best


def _rows_above(header: Header, reading: Reading) -> int:
    """Count the rows of the text at hand that come before the data."""
    return header.start - 1 - reading.stretch.rows_before


def _blocks(
    data: bytes, delimiter: str, header: Header, skip: int, missing: Sequence[str]
) -> Iterator[tuple[Floats, dict[int, pa.Array]]]:
    """Yield some rows at a time: the numeric columns as the rows of an array, and the other columns as text."""
    numeric = sorted(header.numeric)
    if len(numeric) == header.width >= WIDE:
        options = _options(data, delimiter, [pa.float64()], missing=missing)
        for line in islice(io.BytesIO(data), skip, None):
            column = csv.read_csv(pa.BufferReader(line.replace(delimiter.encode(), b"\n")), **options)[0]
            yield column.to_numpy().reshape(header.width, 1), {}
        return
    types = [pa.float64() if column in header.numeric else TEXT for column in range(header.width)]
    others = [column for column in range(header.width) if column not in header.numeric]
    for batch in csv.open_csv(pa.BufferReader(data), **_options(data, delimiter, types, skip, missing)):
        numbers = batch.select(numeric).to_tensor(null_to_nan=True, row_major=False)
        yield np.asarray(numbers).T, {column: batch[column] for column in others}


def _read_numbers(data: bytes, delimiter: str, header: Header, most_rows: int, reading: Reading) -> Table | None:
    """Let the parser convert the columns that start with numbers, which takes less time and memory than text.

    Return None unless each of their cells is a plain number or is missing, and each row holds a number.
    """
    if reading.verbatim or reading.decimal == "," or not header.numeric:
        return None
    point_is_settled = reading.decimal or delimiter in ", "
    if not point_is_settled and telling_cell(as_text(list(chain(*header.sample))))[0] != ".":
        return None
    missing = list({*reading.missing, "NA", *MISSING_AMONG_NUMBERS} - {"-"})  # that would slow each negative number
    values = np.empty((len(header.numeric), most_rows))
    texts = []
    end = 0
    try:
        for numbers, text in _blocks(data, delimiter, header, _rows_above(header, reading), missing):
            if np.isnan(numbers[:, np.isnan(numbers[0])]).all(axis=0).any():
                return None
            values[:, end : end + numbers.shape[1]] = numbers
            end += numbers.shape[1]
            texts.append(text)
    except ValueError:  # a cell is no number, or a row is ragged
        return None
    typed = iter(values[:, :end])
    columns = [
        Cells(typed=next(typed))
        if column in header.numeric
        else Cells(as_text(pa.chunked_array([text[column] for text in texts], TEXT)))
        for column in range(header.width)
    ]
    table = lay_out(header, columns, np.full(end, header.width), delimiter, reading)
    if len(table.lines) < end:
        return table
    names = [name for name, column in zip(table.header, header.names, strict=True) if column in header.numeric]
    return replace(table, block=pd.DataFrame(values[:, :end].T, table.lines, names, copy=False))


def _text_columns(data: bytes, delimiter: str, header: Header, skip: int) -> tuple[list[Cells], Ints]:
    """Return the columns as text, with ragged rows padded or cut to fit, and the number of cells in each row."""
    table, numbers, ragged = _split(data, delimiter, header.width, skip)
    order = np.argsort(np.append(numbers, [number for number, _ in ragged]), kind="stable")
    columns = []
    for position, column in enumerate(table.columns):
        cells = pa.array([row[position] if position < len(row) else "" for _, row in ragged], TEXT)
        columns.append(Cells(as_text(pa.chunked_array([*column.chunks, cells])).take(order)))
    widths = np.full(len(order), header.width)
    for number, row in ragged:
        if len(row) < header.width or any(row[header.width :]):
            widths[number - skip - 1] = len(row)
    return columns, widths


def as_plain_text(data: bytes, is_last: bool = True) -> bytes:
    """Return the text as UTF-8, with a line feed after each line and no blank lines at the file's end."""
    if not data.isascii():  # ASCII is UTF-8 already, and need not be copied
        data = decode(data).encode()
    if b"\0" in data:
        raise InputError(
            "The file has bytes, such as NUL, that are not text, and is of no known format. Save it as CSV."
        )
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if is_last and (not data.endswith(b"\n") or data.endswith(b"\n\n")):
        data = data.rstrip(b"\n") + b"\n"
    return data


def find_layout(data: bytes, reading: Reading) -> tuple[str, Header]:
    """Return the delimiter and the header that the first lines show."""
    lines = _first_lines(data, reading)
    heads = {delimiter: _head(lines, delimiter, reading) for delimiter in DELIMITERS}
    delimiter = _choose_delimiter(heads, reading)
    return delimiter, find_header(heads[delimiter], delimiter, reading)


def read_body(data: bytes, delimiter: str, header: Header, reading: Reading) -> Table:
    data = _standardized(data, delimiter)
    _check_quotes(data, delimiter, header.width, reading.stretch.rows_before)
    parts = np.array_split(np.frombuffer(data, np.uint8), 1 + len(data) // BLOCK_BYTES)
    line_count = sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)  # faster than bytes.count
    if reading.stretch.is_whole and line_count * header.width > limits.MAX_CELLS:
        limits.check_cells(line_count + data.count(delimiter.encode()))  # some lines may be short, or parts of a cell
    if table := _read_numbers(data, delimiter, header, line_count, reading):
        return table
    return lay_out(header, *_text_columns(data, delimiter, header, _rows_above(header, reading)), delimiter, reading)


def read_delimited(data: bytes, reading: Reading) -> Table:
    text = as_plain_text(data)
    return read_body(text, *find_layout(text, reading), reading)
