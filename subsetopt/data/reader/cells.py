"""One column as the file holds it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subsetopt.data.reader.names import tidy
from subsetopt.data.reader.numbers import MARKS, number, numbers, telling_cell
from subsetopt.data.reader.reading import MISSING_AMONG_NUMBERS, Reading
from subsetopt.numerics.arrays import Bools, Floats, Ints

TEXT = pa.large_string()
_SPACES = " \t\n\r\xa0\u2009\u202f\u3000\ufeff\u200b"


def as_text(cells: list[str] | pa.ChunkedArray) -> pa.Array:
    """Return the cells in one array, without the spaces around them."""
    return pc.utf8_trim(pa.array(cells, TEXT) if isinstance(cells, list) else cells.combine_chunks(), _SPACES)


def spell(value: Any) -> str:
    """Return a typed value as a text file would hold it."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def _is_factor(values: Any) -> bool:
    return isinstance(values, pd.Categorical)


def _sole_number(cell: str, reading: Reading) -> float | None:
    """Return the number that a cell spells, unless that depends on a decimal mark that is not given."""
    values = {number(cell, mark) for mark in reading.decimal or MARKS} - {None}
    return values.pop() if len(values) == 1 else None


class Parsed(NamedTuple):
    values: Floats
    words: Ints  # the rows that hold something other than a number
    mark: str  # with `cell`, the result of `telling_cell`
    cell: str


@dataclass(slots=True)
class Cells:
    """A column has `text`, `typed` values, or in a workbook both, with each cell in one of them."""

    text: pa.Array | None = None
    typed: Any = None  # an array of NumPy or pandas; of floats, if there is text too
    literal: bool = False  # the format says that the text is text, so it is not searched for numbers
    labels: Mapping[float, str] | None = None  # the value labels of Stata or SPSS, by code

    def __getitem__(self, rows: slice | Ints) -> Cells:
        text = self.text
        if text is not None:
            text = text[rows] if isinstance(rows, slice) else text.take(rows)
        return Cells(text, None if self.typed is None else self.typed[rows], self.literal, self.labels)

    def equals(self, cell: str) -> Bools:
        """Return which rows hold this text, or the number that it spells."""
        value = np.float64(number(cell, "."))  # NaN for a word
        same = False if self.text is None else pc.equal(self.text, cell)
        return np.asarray(same if self.typed is None else np.where(np.isnan(self.typed), same, self.typed == value))

    def is_first(self, row: int) -> bool:
        """Decide whether no row above has the same value, or is missing if this one is."""
        if self.text is None:
            return not pd.Series(self.typed[: row + 1]).duplicated().iloc[-1]
        return bool(self.equals(str(self.text[row])).argmax() == row)

    def filled(self) -> Bools:
        return ~self.equals("")

    def spelled(self) -> Any:
        """Return every cell as a string, in an array of objects. A code that has a label is spelled as that."""
        if self.text is None:
            return np.array(self._spell(self.typed), dtype=object)
        coded = self.text.dictionary_encode()
        spelled = np.array([tidy(cell) for cell in coded.dictionary.to_pylist()], dtype=object)
        spelled = spelled[coded.indices.to_numpy()]
        if self.typed is not None:
            held = ~np.isnan(self.typed)
            spelled[held] = self._spell(self.typed[held])
        return spelled

    def _spell(self, values: Any) -> list[str]:
        return [spell(self.labels.get(value, value) if self.labels else value) for value in values]

    def with_labels(self, labels: Mapping[float, str], reading: Reading) -> Cells:
        """Return the column with another file's value labels, unless it has its own. A cell may be a code or a label.

        Labels such as "1" and "2" look like codes, so a column whose numbers all spell labels is left as it is.
        """
        if self.labels or (self.text is None and self.typed.dtype.kind != "f" and not _is_factor(self.typed)):
            return self
        spelled = pd.Series(self.spelled(), dtype=object)
        uses = Counter(map(tidy, labels.values()))
        values = {cell: value for cell in spelled.unique() if (value := _sole_number(cell, reading)) is not None}
        if set(values) <= set(uses) and any(labels.get(value) != cell for cell, value in values.items()):
            return self
        if self.text is None and not _is_factor(self.typed):
            return replace(self, labels=labels)
        code_of = {tidy(label): code for code, label in labels.items() if reading.is_word(tidy(label))}
        code_of = {label: code for label, code in code_of.items() if uses[label] == 1}
        code_of |= {cell: value for cell, value in values.items() if value in labels}
        codes = spelled.map(code_of).to_numpy(float)
        if self.text is not None and self.typed is not None:
            codes = np.where(np.isnan(self.typed), codes, self.typed)
        others = spelled.where(np.isnan(codes), "").tolist()
        return Cells(as_text(others) if any(others) else None, codes, labels=labels)

    def parse(self, reading: Reading, usual_mark: str = ".") -> Parsed:
        """Read the text as numbers, with the decimal mark that is given, that a cell needs, or else that is usual."""
        declared = pc.is_in(self.text, pa.array(reading.missing, TEXT))
        missing = pc.or_(declared, pc.is_in(pc.ascii_lower(self.text), pa.array(MISSING_AMONG_NUMBERS, TEXT)))
        text = pc.if_else(missing, pa.scalar(None, TEXT), self.text)
        mark, cell = (reading.decimal, "") if reading.decimal else telling_cell(text)
        values = numbers(text, mark or usual_mark)
        words = np.flatnonzero(np.isnan(values) & ~np.asarray(missing))
        if self.typed is not None:
            values = np.where(np.isnan(self.typed), values, self.typed)
        return Parsed(values, words, mark, cell)


def spelled_row(columns: Sequence[Cells], row: Any) -> list[str]:
    return [cells[row : row + 1].spelled()[0] for cells in columns]
