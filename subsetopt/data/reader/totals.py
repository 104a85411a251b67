"""Rows that sum up the others, told by their values."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np

from subsetopt.data.reader.cells import Cells
from subsetopt.data.reader.names import key
from subsetopt.data.reader.numbers import is_number, telling_cell
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.runs import rows_near_run_sum
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints

CLOSING = 6  # rows at the end that are looked at
COLUMNS = 40  # are evidence enough
RUNS = 20  # are searched for the subtotal that ends them
RECENT = 20  # rows that show how many decimals a column has
BEYOND = 1.5  # times the largest value above: data seldom lands there, and on the sum too
FAR_BEYOND = 2.5  # more than the last step of a series that doubles, which is about the sum of the others
SHARP = 0.01  # a match to within this many standard deviations is seldom chance
_TOTAL = re.compile(r"\b(grand |sub-?)?(totals?|sum|summe|mean|average)\b:?")
# Values alone do not give these away, since an ordinary row may well tie with the least or the greatest.
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    **dict.fromkeys(("min", "minimum"), np.min),
    **dict.fromkeys(("max", "maximum"), np.max),
    **dict.fromkeys(("sd", "std", "stdev", "standard deviation"), lambda values: np.std(values, ddof=1)),
    "median": np.median,
}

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


def _known(values: Floats) -> Floats:
    """A long column with no gaps is not copied."""
    finite = np.isfinite(values)
    return values if finite.all() else values[finite]


def _rounding(value: float) -> float:
    return _half_unit([value]) + 1e-9 * abs(value)


def _match(value: float, above: Floats) -> Match:
    total, largest = float(above.sum()), float(max(above.max(), -above.min()))
    tolerance = _rounding(value)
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


class _Rows:
    """The rows of a table, each of which can be set against a run of others."""

    def __init__(self, columns: Sequence[Cells], reading: Reading, usual_mark: str) -> None:
        self.columns, self.reading, self.rows = columns[:COLUMNS], reading, len(columns[0])
        numeric = (cells for cells in columns if cells.may_hold_numbers and self._ends_in_numbers(cells))
        self.numbers = [self._numbers(cells, usual_mark) for cells in islice(numeric, COLUMNS)]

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
        """Whether it has text of its own. An empty cell serves as a label only in a row with no text."""
        others = {j: cell for j, cell in enumerate(self.cells(row)) if not is_number(cell)}
        words = [j for j, cell in others.items() if cell and not self.reading.is_missing_number(cell)]
        return any(self._is_alone(j, row) for j in words or others)

    def _label(self, row: int) -> str:
        """Its first cell, if that is text that no other row has."""
        column, first = next(((j, cell) for j, cell in enumerate(self.cells(row)) if cell), (0, ""))
        return key(first) if not is_number(first) and self._is_alone(column, row) else ""

    def _could_be_data(self, row: int) -> bool:
        """Whether it has numbers and text just where the first row has."""
        pairs = zip(self.cells(row), self.cells(0), strict=True)
        return all(bool(own) >= bool(first) and is_number(own) >= is_number(first) for own, first in pairs)

    def _pairs(self, row: int, run: slice) -> list[tuple[float, Floats]]:
        """Each number of the row, with those of the run in its column."""
        pairs = ((values[row], values[run]) for values in self.numbers if np.isfinite(values[row]))
        known = ((value, _known(others)) for value, others in pairs)
        return [(value, others) for value, others in known if len(others) >= 2]

    def _matches(self, row: int, run: slice) -> list[Match]:
        return [_match(value, others) for value, others in self._pairs(row, run)]

    def _holds(self, statistic: Callable[[Floats], float], row: int, run: slice) -> Verdict:
        fits = [abs(value - statistic(others)) <= _rounding(value) for value, others in self._pairs(row, run)]
        if not fits or not all(fits):
            return "data"
        return "total" if len(fits) >= 3 or not self._could_be_data(row) else "doubtful"  # Max may be a pupil

    def sums_up(self, row: int, run: slice) -> bool:
        """Whether a row that need not be the last is a total. Any row may be asked about, so chance is guarded more."""
        matches = self._matches(row, run)
        fits, sums = sum(match.fits for match in matches), sum(match.telling_sum for match in matches)
        if sums >= 3 and 2 * fits > len(matches):
            return True
        unmistakable = sum(match.unmistakable for match in matches)
        if unmistakable >= 2 and 2 * fits >= len(matches):
            return True
        return sums >= 1 and any(_TOTAL.search(key(cell)) for cell in self.cells(row))

    def verdict(self, row: int, data_rows: int) -> Verdict:
        """Of one of the closing rows."""
        label = self._label(row)
        if statistic := _STATISTICS.get(label.rstrip(".:")):
            return self._holds(statistic, row, slice(data_rows))
        matches = self._matches(row, slice(data_rows))
        fits, sums = sum(match.fits for match in matches), sum(match.telling_sum for match in matches)
        if _TOTAL.fullmatch(label):
            return "total" if fits or not self._could_be_data(row) else "doubtful"
        all_fit, most_fit = fits == len(matches), 2 * fits >= len(matches)
        if sums >= 2 and all_fit:
            return "total"
        means = sum(match.telling_mean for match in matches)
        summed = (sums >= 1 and all_fit) or (sums >= 2 and most_fit)  # a pandas index or a ratio need not fit
        if (summed or (means >= 2 and fits >= len(matches) - 1)) and self._is_labelled(row):
            return "total"
        has_levels = any(cell and not is_number(cell) for cell in self.cells(row))  # then it is data, filled with means
        if means >= 2 and all_fit and not has_levels:  # in rows to predict, it may be the centre point of a design
            return "total" if means >= 3 and not self.reading.lenient else "doubtful"
        unmistakable = any(match.unmistakable for match in matches)
        return "doubtful" if (sums >= 2 and most_fit) or (unmistakable and 4 * sums >= len(matches)) else "data"


def _ending(rows: _Rows) -> tuple[int, list[int]]:
    """How many rows come before the closing summaries, and the row, if any, that leaves this in doubt."""
    for first in range(max(1, rows.rows - CLOSING), rows.rows):
        if rows.verdict(first, first) == "data":
            continue
        verdicts = [rows.verdict(row, first) for row in range(first, rows.rows)]
        if all(verdict == "total" for verdict in verdicts):
            return first, []
        if not rows.reading.lenient and (len(verdicts) == 1 or verdicts[0] == "total"):
            return rows.rows, [first]
    return rows.rows, []


def _subtotals(rows: _Rows, end: int) -> list[int]:
    """A run starts at the top, below a total at the top, or below a row that may be the subtotal of another run."""
    found, starts = [], [0, 1]
    for start in islice(starts, RUNS):  # the list grows as it is walked
        for row in rows_near_run_sum(rows.numbers, start, end)[:RUNS]:
            is_total = rows.sums_up(row, slice(start, row))
            if is_total:
                found.append(row)
            if (is_total or row - start < 3) and row + 1 not in starts:  # a run that short proves nothing either way
                starts.append(row + 1)
    return found


def _refusal(places: Ints) -> InputError:
    named = ", ".join(map(str, places))
    if len(places) > 1:
        return InputError(
            f"Rows {named} look like totals of other rows. Delete all rows that sum up others; if these are data, "
            "put the rows in another order."
        )
    return InputError(
        f"Row {named} looks like a total or a statistic of others, but could be data, or has data below it. "
        "Delete the rows that sum up others; if this one is data, make it the second row of data."
    )


def count_data_rows(columns: Sequence[Cells], lines: Ints, reading: Reading, usual_mark: str) -> int:
    """How many rows come before the closing summaries. A total among those rows is an error."""
    rows = _Rows(columns, reading, usual_mark)
    with np.errstate(over="ignore", invalid="ignore"):
        end, doubted = _ending(rows)
        if not reading.lenient:
            doubted += _subtotals(rows, end)
            if rows.sums_up(0, slice(1, end)):
                doubted.append(0)
    if doubted:
        raise _refusal(lines[np.unique(doubted)])
    return end
