"""From the rows of a text file or a sheet to a table: titles, blank rows and notes are set aside."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from subsetopt.data.reader import limits
from subsetopt.data.reader.cells import Cells, as_text, spell
from subsetopt.data.reader.header import Line, Row, filled, find_header, holds_numbers, is_word, names_in, take_head
from subsetopt.data.reader.names import numbered
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.table import Table, assemble
from subsetopt.errors import InputError

BATCH = 200_000  # cells that are held as Python objects at a time


class _Store:
    """Rows of one width, packed as they come."""

    def __init__(self, width: int, typed: bool) -> None:
        self.width, self.typed = width, typed
        self.lines: list[int] = []
        self.batch: Row = []
        self.texts: list[pa.Array] = []
        self.numbers: list[Any] = []

    def add(self, line: int, row: Row) -> None:
        self.lines.append(line)
        self.batch += row
        if len(self.batch) >= BATCH:
            self._pack()

    def _pack(self) -> None:
        limits.check_cells(len(self.lines) * self.width)
        if self.typed:
            self.numbers.append(np.array([np.nan if isinstance(cell, str) else cell for cell in self.batch], float))
            self.batch = [cell if isinstance(cell, str) else "" for cell in self.batch]
        self.texts.append(as_text(self.batch))
        self.batch = []

    def columns(self) -> list[Cells]:
        self._pack()
        text, self.texts = pa.concat_arrays(self.texts), []
        starts = np.arange(0, len(text), self.width)
        typed = np.concatenate(self.numbers) if self.typed else None
        return [
            Cells(text.take(starts + column), None if typed is None else typed[column :: self.width])
            for column in range(self.width)
        ]


class _Body:
    """Sorts the rows below the header into data, notes and rows that hold nothing."""

    def __init__(self, names: list[str], header: Row, sample: list[Row], delimiter: str, reading: Reading) -> None:
        self.names, self.header, self.sample = names, header, sample
        self.delimiter, self.reading = delimiter, reading
        used = (j for j in range(len(names)) if names[j] or any(j < len(row) and row[j] != "" for row in sample))
        first = next(used)  # it may lack a name, as row labels do
        self.kept = [column for column, name in enumerate(names) if name or column == first]
        self.store = _Store(len(self.kept), typed=not delimiter)
        self.blanks: list[int] = []
        self.skipped: list[int] = []
        self.notices: list[str] = []
        self.notes: list[Line] = []  # they are notes only if no data follows

    def read(self, lines: Iterator[Line]) -> None:
        width = len(self.names) if len(self.kept) == len(self.names) else -1
        last_name = self.header[-1] if self.header else None
        for line, row in lines:
            if len(row) == width and row[0] != "" and row[-1] not in ("", last_name) and not self.notes:
                self.store.add(line, row)
            else:
                self._sort(line, row)
        for line, row in self.notes:
            self._skip(line, f"({self._first(row)[1][:40]!r}) is a note, not data,")

    def _skip(self, line: int, reason: str) -> None:
        self.skipped.append(line)
        self.notices.append(f"Row {line} {reason} and {self.reading.fate}.")

    def _sort(self, line: int, row: Row) -> None:
        if not filled(row):
            self.blanks.append(line)
        elif self._repeats_header(row):
            self._skip(line, "repeats the header,")
        elif self._is_short(row) and row[0].startswith("#"):
            self._skip(line, "is a comment,")
        elif self._may_be_note(row):
            self.notes.append((line, row))
        else:
            for held in (*self.notes, (line, row)):
                self._add(*held)
            self.notes = []

    def _repeats_header(self, row: Row) -> bool:
        """Data may equal a header by chance, if that is 0,1,2 or a single word above words."""
        same_end = len(row) == len(self.header) and names_in(row[-2:]) == names_in(self.header[-2:])
        if not same_end or names_in(row) != names_in(self.header):
            return False
        words = [column for column, cell in enumerate(row) if is_word(cell, self.reading)]
        return len(words) > 1 or any(holds_numbers(self.sample, column, self.reading) for column in words)

    def _is_short(self, row: Row) -> bool:
        return bool(self.delimiter) and len(row) <= self.kept[-1]

    @staticmethod
    def _first(row: Row) -> tuple[int, Any]:
        return next((column, cell) for column, cell in enumerate(row) if cell != "")

    def _may_be_note(self, row: Row) -> bool:
        alone, short = filled(row) == 1, self._is_short(row)
        if not (alone or short) or len(self.kept) == 1:
            return False
        column, cell = self._first(row)
        if not is_word(cell, self.reading):
            return False
        if holds_numbers(self.sample, column, self.reading):
            return True
        is_level = any(other is not row and other[column : column + 1] == [cell] for other in self.sample)
        return alone and (short or (len(self.kept) > 2 and not is_level and not self.reading.lenient))

    def _add(self, line: int, row: Row) -> None:
        if self._is_short(row) or (self.delimiter and filled(row[len(self.names) :])):
            stray = "space" if self.delimiter == " " else repr(self.delimiter)
            raise InputError(
                f"Row {line} has {len(row)} cells, but the {'header' if self.header else 'first row'} has "
                f"{len(self.names)}. Look for a stray or missing {stray} or quote there."
            )
        cells = [row[column] if column < len(row) else "" for column in self.kept]
        if filled(cells) < filled(row):
            value = next(cell for column, cell in enumerate(row) if cell != "" and column not in self.kept)
            raise InputError(
                f"A column has values but no name (row {line} has {spell(value)!r}). Name it or delete it."
            )
        self.store.add(line, cells)


def _has_unheaded_labels(header: Row, sample: list[Row]) -> bool:
    """R's write.table starts each row with a label of its own, for which the header has no cell."""
    longer = [row for row in sample if len(row) == len(header) + 1]
    rest_are_notes = all(filled(row) == 1 or row == header for row in sample if len(row) != len(header) + 1)
    distinct = len({row[0] for row in longer}) == len(longer)
    return rest_are_notes and distinct and any(row[-1] != "" for row in longer)


def _without_header(rows: list[Row], delimiter: str, reading: Reading) -> tuple[int, list[str]]:
    """The position of the first row of data, which is the first that is no title, and the columns' names."""
    start = 0
    if max(map(filled, rows)) > 1:
        titles = [
            (filled(row) == 1 and any(is_word(cell, reading) for cell in row)) or spell(row[0]).startswith("#")
            for row in rows
        ]
        start = titles.index(False) if not all(titles) else 0
    used = [column for row in rows[start:] for column, cell in enumerate(row) if cell != ""]
    margin = 0 if delimiter else min(used)  # a table may stand anywhere in a sheet
    return start, [""] * margin + numbered(max(used) + 1 - margin)


def lay_out(lines: Iterator[Line], delimiter: str, reading: Reading) -> Table:
    """`delimiter` is empty for a sheet, whose rows may end early and may hold typed numbers."""
    head = take_head(lines)
    full = [line for line in head if filled(line[1])]
    if not full:
        raise InputError("The file is empty.")
    rows, header = [row for _, row in full], []
    if reading.header is False:
        position, names = _without_header(rows, delimiter, reading)
        start = full[position][0] if position else 1
    else:
        position = find_header(full, reading)
        start, header = full[position][0] + 1, rows[position]
        names = names_in(header)
    sample = [row for line, row in full if line >= start]
    if delimiter and header and _has_unheaded_labels(header, sample):
        names = ["", *names]
    elif delimiter == " " and names[0] == "#" and all(len(row) < len(names) for row in sample):
        names = names[1:]  # NumPy's savetxt writes the header as a comment
    body = _Body(names, header, sample, delimiter, reading)
    body.read(chain((line for line in head if line[0] >= start), lines))
    above = [f"The table starts in row {full[position][0]}; what is above it is left out."] if position else []
    return assemble(
        [names[column] for column in body.kept],
        body.store.columns(),
        np.array(body.store.lines, dtype=np.int64),
        reading,
        delimiter=delimiter,
        blanks=body.blanks,
        notes=body.skipped,
        notices=[*above, *body.notices],
    )
