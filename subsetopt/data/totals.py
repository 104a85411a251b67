"""Closing rows that sum up the others, told by their values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from subsetopt.core.arrays import Floats, Ints
from subsetopt.core.errors import InputError
from subsetopt.data.cells import Cells
from subsetopt.data.names import key
from subsetopt.data.numbers import is_number, telling_cell
from subsetopt.data.reading import Reading

CLOSING = 6  # rows at the end that are looked at
COLUMNS = 40  # are evidence enough
RECENT = 20  # rows that show how many decimals a column has
BEYOND = 1.5  # times the largest value above: data seldom lands there, and on the sum too
FAR_BEYOND = 2.5  # more than the last step of a series that doubles, which is about the sum of the others
SHARP = 0.01  # a match to within this many standard deviations is seldom chance
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|mean|average):?")

Verdict = Literal["data", "total", "doubtful"]


@dataclass(frozen=True)
class Match:
    """How one closing number relates to the numbers above it."""

    fits: bool = False  # it is their sum or their mean, be it by chance
    telling_sum: bool = False
    telling_mean: bool = False
    unmistakable: bool = False  # this column alone shows that the row is no ordinary one


def _half_unit(values: Sequence[float]) -> float:
    """Half a unit of the last decimal that any of the values shows."""
    decimals = max(len(np.format_float_positional(value, trim="-").partition(".")[2]) for value in values)
    return 0.5 * 10.0**-decimals


def _match(value: float, above: Floats) -> Match:
    total, largest = float(above.sum()), float(max(above.max(), -above.min()))
    tolerance = _half_unit([value]) + 1e-9 * abs(value)
    if 2 * tolerance > largest:  # a whole number says nothing at its own precision about a column of fractions
        tolerance = _half_unit([value, *above[-RECENT:]])
    far = abs(value) > FAR_BEYOND * largest
    if far:  # the rows may be rounded for show, and the total not
        tolerance += 2 * _half_unit(list(above[-RECENT:])) * np.sqrt(len(above))
    is_sum, is_mean = abs(value - total) <= tolerance, abs(value - total / len(above)) <= tolerance
    if not is_sum and not is_mean:
        return Match()
    terms = int(np.count_nonzero(above))
    sharp = tolerance < SHARP * above.std() and value not in above
    return Match(
        fits=True,
        telling_sum=is_sum and terms >= 3 and (sharp or abs(value) > BEYOND * largest),
        telling_mean=is_mean and sharp,
        unmistakable=is_sum and far and terms >= 8,
    )


class _Ending:
    """The last rows of a table, set against the rows before them."""

    def __init__(self, columns: Sequence[Cells], reading: Reading, usual_mark: str) -> None:
        self.columns, self.reading, self.rows = columns[:COLUMNS], reading, len(columns[0])
        numeric = (cells for cells in columns if cells.may_hold_numbers and self._ends_in_numbers(cells))
        self.numbers = [self._numbers(cells, usual_mark) for cells in islice(numeric, COLUMNS)]
        self.known = [values if np.isfinite(values).all() else values[np.isfinite(values)] for values in self.numbers]

    @staticmethod
    def _ends_in_numbers(cells: Cells) -> bool:
        return any(map(is_number, cells[-CLOSING:].spelled()))

    def _numbers(self, cells: Cells, usual_mark: str) -> Floats:
        if cells.text is None:
            return np.asarray(cells.typed, dtype=np.float64)
        numerals = cells.numerals(self.reading)
        return cells.numbers(numerals, self.reading.decimal or telling_cell(numerals)[0] or usual_mark)

    def cells(self, row: int) -> list[str]:
        return [cells[row : row + 1].spelled()[0] for cells in self.columns]

    def _is_alone(self, column: int, row: int) -> bool:
        """Whether no other row has this cell's text."""
        cells = self.columns[column]
        if cells.text is None:
            return bool(cells.may_hold_numbers and np.isnan(cells.typed).sum() == 1)
        return bool(cells.text.index(cells.text[row]).as_py() == row)

    def _is_labelled(self, row: int) -> bool:
        return any(not is_number(cell) and self._is_alone(j, row) for j, cell in enumerate(self.cells(row)))

    def _is_called_total(self, row: int) -> bool:
        column, first = next(((j, cell) for j, cell in enumerate(self.cells(row)) if cell), (0, ""))
        return bool(_TOTAL.fullmatch(key(first))) and self._is_alone(column, row)

    def _could_be_data(self, row: int) -> bool:
        """Whether it has numbers and text just where the first row has."""
        pairs = zip(self.cells(row), self.cells(0), strict=True)
        return all(bool(own) >= bool(first) and is_number(own) >= is_number(first) for own, first in pairs)

    def _matches(self, row: int, data_rows: int) -> list[Match]:
        matches = []
        for values, known in zip(self.numbers, self.known, strict=True):
            above = known[: len(known) - np.isfinite(values[data_rows:]).sum()]
            if np.isfinite(values[row]) and len(above) >= 2:
                with np.errstate(over="ignore", invalid="ignore"):
                    matches.append(_match(values[row], above))
        return matches

    def verdict(self, row: int, data_rows: int) -> Verdict:
        matches = self._matches(row, data_rows)
        fits, sums = sum(match.fits for match in matches), sum(match.telling_sum for match in matches)
        if self._is_called_total(row):
            return "total" if fits or not self._could_be_data(row) else "doubtful"
        all_fit, most_fit = fits == len(matches), 2 * fits >= len(matches)
        if sums >= 2 and all_fit:
            return "total"
        means = sum(match.telling_mean for match in matches)
        summed = (sums >= 1 and all_fit) or (sums >= 2 and most_fit)  # a pandas index or a ratio need not fit
        if (summed or (means >= 2 and fits >= len(matches) - 1)) and self._is_labelled(row):
            return "total"
        unmistakable = any(match.unmistakable for match in matches)
        return "doubtful" if (sums >= 2 and most_fit) or (unmistakable and 4 * sums >= len(matches)) else "data"


def count_data_rows(columns: Sequence[Cells], lines: Ints, reading: Reading, usual_mark: str) -> int:
    """How many rows come before the closing totals or means."""
    ending = _Ending(columns, reading, usual_mark)
    for first in range(max(1, ending.rows - CLOSING), ending.rows):
        if ending.verdict(first, first) == "data":
            continue
        verdicts = [ending.verdict(row, first) for row in range(first, ending.rows)]
        if all(verdict == "total" for verdict in verdicts):
            return first
        if not reading.lenient and (len(verdicts) == 1 or verdicts[0] == "total"):
            raise InputError(
                f"Row {lines[first]} looks like a total of the rows above it, but could be data, or has data below "
                "it. Delete the rows that sum up others; if this one is data, move it to the top."
            )
    return ending.rows
