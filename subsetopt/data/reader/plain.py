"""A quick way through a CSV file that holds nothing but a header and numbers.

It gives what `delimited` would give, or nothing, so that every doubt is settled in one place.
"""

from __future__ import annotations

import csv
from dataclasses import replace

import numpy as np
import pyarrow as pa

from subsetopt.data.reader import limits
from subsetopt.data.reader.cells import Cells
from subsetopt.data.reader.header import found_in, is_word, names_in
from subsetopt.data.reader.names import numbered
from subsetopt.data.reader.numbers import plain_numbers
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.source import decode
from subsetopt.data.reader.table import Table, assemble
from subsetopt.numerics.arrays import Floats

BLOCK = 1 << 18  # bytes that are parsed at a time, which stay in the processor's cache


def _parse(block: bytes, width: int, reading: Reading) -> Floats | None:
    """The numbers of whole lines, if each has `width` cells. All cells are parsed as one column, however wide."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n")
    signs = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero((signs == ord(",")) | (signs == ord("\n")))
    if not np.array_equal(np.flatnonzero(signs[ends] == ord("\n")), np.arange(width - 1, len(ends), width)):
        return None
    offsets = np.append(0, ends - np.arange(len(ends)))  # of the cells, once their ends are cut out
    text = pa.LargeStringArray.from_buffers(
        len(ends), pa.py_buffer(offsets), pa.py_buffer(block.translate(None, b",\n"))
    )
    values = plain_numbers(text)
    if values is None:
        values = plain_numbers(Cells(text).numerals(reading))
    return None if values is None else values.reshape(-1, width)


def _names(line: bytes, reading: Reading) -> list[str] | None:
    try:
        names = names_in(next(csv.reader([decode(line)], skipinitialspace=True, strict=True)))
    except csv.Error:
        return None
    if len(names) < 2 or not all(names[1:]) or found_in(names, reading) < len(reading.keys):
        return None
    return names if any(is_word(name, reading) for name in names) else None


def read_plain(data: bytes, reading: Reading) -> Table | None:
    first_end = data.find(b"\n") + 1
    if reading.verbatim or reading.decimal == "," or data.count(b",", 0, first_end) == 0:
        return None
    if reading.header is False:
        start, names = 0, numbered(data.count(b",", 0, first_end) + 1)
    else:
        start, names = first_end, _names(data[:first_end], reading) or []
    if not names or start == len(data):
        return None
    first_line, values, row = 2 if start else 1, None, 0
    rows = data.count(b"\n", start) + (not data.endswith(b"\n"))
    while start < len(data):
        end = data.find(b"\n", start + BLOCK) + 1 or len(data)
        block = _parse(data[start:end].removesuffix(b"\n") + b"\n", len(names), reading)
        if block is None or np.isnan(block).all(axis=1).any():
            return None
        if values is None:
            limits.check_cells(rows * len(names))
            values = np.empty((len(names), rows))
        values[:, row : row + len(block)] = block.T
        start, row = end, row + len(block)
    if values is None or np.isnan(values).all(axis=1).any():
        return None
    columns = [Cells(typed=column) for column in values]
    table = assemble(names, columns, np.arange(first_line, first_line + rows), reading, delimiter=",")
    return replace(table, block=values.T)
