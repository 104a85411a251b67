"""Converting cells to numbers or levels, which includes settling the decimal mark."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subsetopt.data.reader.cells import Cells, spell
from subsetopt.data.reader.numbers import is_number, number, telling_cell
from subsetopt.data.reader.reading import Reading
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints

# The decimal mark of a cell such as 1,234 that no other cell settles, by the delimiter and the sign in the cell.
# Any other pair is common under both conventions: 12.500 between semicolons or tabs, say.
USUAL_MARK = {(",", "."): ".", (",", ","): ".", (" ", "."): ".", (";", ","): ","}


def _word_rows(numerals: pa.Array, values: Floats) -> Ints:
    """Return the rows that hold something other than a number."""
    return np.flatnonzero(np.isnan(values) & numerals.is_valid().to_numpy(zero_copy_only=False))


@dataclass
class Converter:
    """Converts the columns of one table."""

    columns: Mapping[str, Cells]
    lines: Ints  # the numbers of the rows that are converted
    witnesses: Collection[str]  # the columns that may settle the decimal mark of another
    delimiter: str
    rows_of_words: int
    reading: Reading

    def levels(self, name: str) -> Any:
        """Return the column as it is written, with None where it is missing."""
        cells = self._cells(name)
        spelled = cells.spelled()
        tokens = self.reading.missing
        if self.reading.na is None and (cells.literal or cells.text is None):
            tokens = ("",)  # a typed format has its own way to say so
        spelled[pd.Series(spelled, dtype=object).isin(tokens).to_numpy()] = None
        return spelled

    def values(self, name: str, codes: Collection[str] = ()) -> Any:
        """Return numbers if every cell is one or is missing, and otherwise levels. Typed values stay as they are."""
        cells = self._cells(name)
        if cells.literal:
            return self.levels(name)
        if cells.labels and name not in codes and not self.reading.lenient:  # a saved model asks for levels by name
            present = np.unique(cells.typed[~np.isnan(cells.typed)])
            if len(present) and all(code in cells.labels for code in present):
                return pd.Categorical(self.levels(name), list(dict.fromkeys(map(cells.labels.get, present))))
        if cells.text is None:
            return self._without_missing(cells.typed)
        numerals = cells.numerals(self.reading)
        mark, cell = (self.reading.decimal, None) if self.reading.decimal else telling_cell(numerals)
        values = cells.numbers(numerals, mark or ".")
        if len(words := _word_rows(numerals, values)):
            self._check_words(name, numerals, words, cell)
            return self.levels(name)
        if cell is not None and mark is None:
            values = cells.numbers(numerals, self._settle(name, cell))
        elif cell is not None and mark == "," and "." in self._marks and not self.reading.lenient:
            raise InputError(
                f"Column {name!r} seems to have decimal commas ({self._place(name, cell)}), but {self._marks['.']!r} "
                "has decimal points. If one holds codes or lists, name it with --factor or --exclude. If both hold "
                "numbers, write them with the same mark."
            )
        if self.reading.na is not None and np.isnan(values).all():
            levels = self.levels(name)  # with no number beside it, NA is missing only if it is declared so
            return levels if pd.notna(levels).any() else values
        return self._without_missing(values)

    def _cells(self, name: str) -> Cells:
        cells = self.columns[name]
        if cells.text is None and cells.typed.dtype == object:
            raise InputError(f"Column {name!r} holds lists or records, not single values. Leave it out with --exclude.")
        if cells.labels:
            cells = replace(cells, typed=self._without_missing(cells.typed, cells.labels))
        return cells if len(cells) == len(self.lines) else cells[: len(self.lines)]

    def _without_missing(self, values: Any, labels: Mapping[float, str] | None = None) -> Any:
        """Blank the values that --na names, by their number or by their label."""
        tokens = self.reading.na
        if not tokens:
            return values
        if isinstance(values, pd.Categorical):
            return values.remove_categories([level for level in values.categories if spell(level) in tokens])
        if values.dtype.kind != "f":
            return values
        codes = [number(token, ".") for token in tokens]
        codes += [code for code, label in (labels or {}).items() if label in tokens]
        return np.where(np.isin(values, np.array(codes, values.dtype)), np.nan, values)

    def _place(self, name: str, cell: str) -> str:
        return f"row {self.lines[self._cells(name).equals(cell).argmax()]} has {cell!r}"

    def _check_words(self, name: str, numerals: pa.Array, rows: Ints, telling: str | None) -> None:
        """Refuse a column whose only words are part of the header, or numbers with the other decimal mark."""
        words = numerals.take(rows).unique().to_pylist()
        if rows[-1] < self.rows_of_words and self._cells(name)[self.rows_of_words :].filled().any():
            raise InputError(
                f"Column {name!r} holds numbers, but {self._place(name, words[0])}. If that is part of the header, "
                f"give --skip-rows {','.join(map(str, self.lines[: self.rows_of_words]))}. Otherwise correct the "
                "cell, or name the column with --factor or --exclude."
            )
        if not all(map(is_number, words)):
            return
        place = self._place(name, words[0])
        if telling is None:
            raise InputError(
                f"In column {name!r}, {place}, which is no number with --decimal {self.reading.decimal} If the "
                "column holds codes or lists, name it with --factor."
            )
        raise InputError(
            f"Column {name!r} mixes decimal points and decimal commas: {place}, and {self._place(name, telling)}. "
            "Correct the cells, since no --decimal fits them all, or name the column with --factor."
        )

    @cached_property
    def _marks(self) -> dict[str, str]:
        """Each decimal mark that a witness of nothing but numbers needs, with that column's name."""
        marks: dict[str, str] = {}
        for name in self.witnesses:
            cells = self.columns[name][: len(self.lines)]
            if cells.text is None and self.delimiter and "." not in marks and (cells.typed % 1 > 0).any():
                marks["."] = name  # the parser has converted it
            elif cells.text is not None and not cells.literal:
                numerals = cells.numerals(self.reading)
                mark, _ = telling_cell(numerals)
                if mark and mark not in marks and not len(_word_rows(numerals, cells.numbers(numerals, mark))):
                    marks[mark] = name
        return marks

    def _settle(self, name: str, cell: str) -> str:
        """Choose the decimal mark of a column in which every cell, such as 1,234, has two readings."""
        if len(self._marks) == 1:
            return next(iter(self._marks))
        usual = USUAL_MARK.get((self.delimiter, "," if "," in cell else "."))
        if usual and not self._marks:
            return usual
        raise InputError(
            f"Column {name!r} could have a decimal mark or a thousands mark: {self._place(name, cell)}. "
            "Give --decimal , or --decimal ."
        )
