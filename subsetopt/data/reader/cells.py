"""One column as the file holds it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subsetopt.data.reader.names import tidy
from subsetopt.data.reader.numbers import numbers
from subsetopt.data.reader.reading import MISSING_AMONG_NUMBERS, Reading
from subsetopt.numerics.arrays import Floats

_SPACES = " \t\n\r\xa0\u2009\u202f\u3000\ufeff\u200b"
_AMONG_NUMBERS = pa.array(MISSING_AMONG_NUMBERS, pa.large_string())
_NULL = pa.scalar(None, pa.large_string())


def as_text(cells: list[str]) -> pa.Array:
    return pc.utf8_trim(pa.array(cells, pa.large_string()), _SPACES)


def spell(value: Any) -> str:
    """A typed value as a text file would hold it."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


@dataclass(frozen=True)
class Cells:
    """A text file gives `text`, and a typed format `typed`. A workbook gives both, and each cell is in one of them."""

    text: pa.Array | None = None
    typed: Any = None  # an array of NumPy or pandas; of floats, if there is text too
    literal: bool = False  # the format says that the text is text, so it is not searched for numbers

    def __getitem__(self, rows: slice) -> Cells:
        text = None if self.text is None else self.text[rows]
        return Cells(text, None if self.typed is None else self.typed[rows], self.literal)

    def __len__(self) -> int:
        return len(self.typed if self.text is None else self.text)

    @property
    def may_hold_numbers(self) -> bool:
        return self.typed.dtype.kind == "f" if self.text is None else not self.literal

    def spelled(self) -> Any:
        """Every cell as a string, in an array of objects."""
        if self.text is None:
            return np.array([spell(value) for value in self.typed], dtype=object)
        coded = self.text.dictionary_encode()
        spelled = np.array([tidy(cell) for cell in coded.dictionary.to_pylist()], dtype=object)
        spelled = spelled[coded.indices.to_numpy()]
        if self.typed is not None:
            held = ~np.isnan(self.typed)
            spelled[held] = [spell(value) for value in self.typed[held]]
        return spelled

    def numerals(self, reading: Reading) -> pa.Array:
        """The text, with null for each cell that would be missing in a column of numbers."""
        declared = pc.is_in(self.text, pa.array(reading.missing, pa.large_string()))
        missing = pc.or_(declared, pc.is_in(pc.ascii_lower(self.text), _AMONG_NUMBERS))
        return pc.if_else(missing, _NULL, self.text)

    def numbers(self, numerals: pa.Array, mark: str) -> Floats:
        """The typed numbers as they are, among the values of the `numerals`."""
        parsed = numbers(numerals, mark)
        return parsed if self.typed is None else np.where(np.isnan(self.typed), parsed, self.typed)
