"""From cells to numbers or levels."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subsetopt.data.reader.cells import Cells, spell
from subsetopt.data.reader.numbers import number, telling_cell
from subsetopt.data.reader.reading import Reading
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints

# The decimal mark of a cell such as 1,234 that no other cell settles, by the delimiter and the sign in the cell.
# Any other pair is common under both conventions: 12.500 between semicolons or tabs, say.
USUAL_MARK = {(",", "."): ".", (",", ","): ".", (" ", "."): ".", (";", ","): ","}
ASK = "Give --decimal , or --decimal ."


def _words(numerals: pa.Array, values: Floats) -> Ints:
    """The rows that hold something other than a number."""
    return np.flatnonzero(np.isnan(values) & numerals.is_valid().to_numpy(zero_copy_only=False))


class Converter:
    """Converts the columns of one table.

    A cell such as 1,234 follows its column, or else those of the `witnesses` that hold only numbers.
    """

    def __init__(
        self, columns: Mapping[str, Cells], lines: Ints, witnesses: Collection[str], delimiter: str, reading: Reading
    ) -> None:
        self.columns, self.lines, self.witnesses = columns, lines, witnesses
        self.delimiter, self.reading = delimiter, reading
        codes = (number(token, ".") for token in reading.na or ())
        self.missing_codes = [code for code in codes if code is not None]

    def levels(self, name: str) -> Any:
        """The column as text, with None where it is missing."""
        cells = self._cells(name)
        spelled = cells.spelled()
        tokens = self.reading.missing
        if self.reading.na is None and (cells.literal or cells.text is None):
            tokens = ("",)  # a typed format has its own way to say so
        spelled[pd.Series(spelled, dtype=object).isin(tokens).to_numpy()] = None
        return spelled

    def values(self, name: str) -> Any:
        """Numbers if every cell is one or is missing, and otherwise levels. Typed values stay as they are."""
        cells = self._cells(name)
        if cells.literal:
            return self.levels(name)
        if cells.text is None:
            return self._without_codes(cells.typed)
        numerals = cells.numerals(self.reading)
        mark, cell = (self.reading.decimal, None) if self.reading.decimal else telling_cell(numerals)
        values = cells.numbers(numerals, mark or ".")
        if len(words := _words(numerals, values)):
            return self._with_words(name, numerals, values, words, cell)
        if mark is None and cell is not None:
            values = cells.numbers(numerals, self._settle(name, cell))
        if self.reading.na is not None and np.isnan(values).all():
            levels = self.levels(name)  # with no number beside it, NA is missing only if it is declared so
            return levels if pd.notna(levels).any() else values
        return self._without_codes(values)

    def _cells(self, name: str) -> Cells:
        cells = self.columns[name]
        if cells.text is None and cells.typed.dtype == object:
            raise InputError(f"Column {name!r} holds lists or records, not single values. Leave it out with --exclude.")
        return cells[: len(self.lines)]

    def _without_codes(self, values: Any) -> Any:
        if isinstance(values, pd.Categorical):
            declared = [level for level in values.categories if spell(level) in (self.reading.na or ())]
            return values.remove_categories(declared) if declared else values
        if self.missing_codes and values.dtype.kind == "f":
            return np.where(np.isin(values, np.array(self.missing_codes, values.dtype)), np.nan, values)
        return values

    def _with_words(self, name: str, numerals: pa.Array, values: Floats, words: Ints, telling: str | None) -> Any:
        """Text. If most of it is numbers, they are spelled plainly, so that the encoder names the stray word."""
        strays = numerals.take(words).unique().to_pylist()
        mark = self.reading.decimal or ("," if telling and number(telling, ".") is None else ".")
        other = "." if mark == "," else ","
        if all(number(stray, other) is not None for stray in strays):
            place = f"row {self.lines[words[0]]} has {strays[0]!r}"
            if self.reading.decimal:
                raise InputError(f"In column {name!r}, {place}, which is no number with --decimal {mark}")
            raise InputError(
                f"Column {name!r} mixes decimal points and decimal commas: {place}, and row "
                f"{self._row_of(name, telling)} has {telling!r}. Correct the cells; no --decimal fits them all."
            )
        levels, known = self.levels(name), ~np.isnan(values)
        if len(np.unique(values[known])) > len(strays):
            plain = np.full(len(values), None, dtype=object)
            plain[known], plain[words] = [spell(value) for value in values[known]], levels[words]
            return plain
        return levels

    def _row_of(self, name: str, cell: str | None) -> int:
        text = self.columns[name].text
        assert text is not None
        return int(self.lines[text.index(cell).as_py()])

    @cached_property
    def _witnessed_marks(self) -> set[str]:
        marks: set[str] = set()
        for name in self.witnesses:
            cells = self.columns[name][: len(self.lines)]
            if cells.text is None or cells.literal:
                continue
            numerals = cells.numerals(self.reading)
            mark, _ = telling_cell(numerals)
            if mark and mark not in marks and not len(_words(numerals, cells.numbers(numerals, mark))):
                marks.add(mark)
        return marks

    def _settle(self, name: str, cell: str) -> str:
        if len(self._witnessed_marks) == 1:
            return next(iter(self._witnessed_marks))
        usual = USUAL_MARK.get((self.delimiter, "," if "," in cell else "."))
        if usual and not self._witnessed_marks:
            return usual
        raise InputError(
            f"Column {name!r} could have a decimal mark or a thousands mark: row {self._row_of(name, cell)} has "
            f"{cell!r}. {ASK}"
        )
