"""One column as the file holds it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subsetopt.data.reader.names import tidy
from subsetopt.data.reader.numbers import number, numbers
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

    def __len__(self) -> int:
        return len(self.typed if self.text is None else self.text)

    @property
    def may_hold_numbers(self) -> bool:
        return self.typed.dtype.kind == "f" and not self.labels if self.text is None else not self.literal

    def equals(self, cell: str) -> Bools:
        """Return which rows hold this text, or the number that it spells."""
        value = np.float64(number(cell, "."))  # NaN for a word
        same = np.zeros(len(self), bool) if self.text is None else np.asarray(pc.equal(self.text, cell))
        return same if self.typed is None else np.where(np.isnan(self.typed), same, self.typed == value)

    def filled(self) -> Bools:
        return ~self.equals("")

    def spelled(self) -> Any:
        """Return every cell as a string, in an array of objects. A code that has a label is spelled as that."""
        if self.text is None:
            values = [self.labels.get(code, code) for code in self.typed] if self.labels else self.typed
            return np.array([spell(value) for value in values], dtype=object)
        coded = self.text.dictionary_encode()
        spelled = np.array([tidy(cell) for cell in coded.dictionary.to_pylist()], dtype=object)
        spelled = spelled[coded.indices.to_numpy()]
        if self.typed is not None:
            held = ~np.isnan(self.typed)
            spelled[held] = [spell(value) for value in self.typed[held]]
        return spelled

    def numerals(self, reading: Reading) -> pa.Array:
        """Return the text, with null for each cell that would be missing in a column of numbers."""
        declared = pc.is_in(self.text, pa.array(reading.missing, TEXT))
        usual = pc.is_in(pc.ascii_lower(self.text), pa.array(MISSING_AMONG_NUMBERS, TEXT))
        return pc.if_else(pc.or_(declared, usual), pa.scalar(None, TEXT), self.text)

    def numbers(self, numerals: pa.Array, mark: str) -> Floats:
        """Return the typed numbers as they are, among the values of the `numerals`."""
        parsed = numbers(numerals, mark)
        return parsed if self.typed is None else np.where(np.isnan(self.typed), parsed, self.typed)


def spelled_row(columns: Sequence[Cells], row: Any) -> list[str]:
    return [cells[row : row + 1].spelled()[0] for cells in columns]
