"""Rows that sum up the others, which are recognised by their values."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np

from subsetopt.data.reader.cells import Cells, spelled_row
from subsetopt.data.reader.names import key
from subsetopt.data.reader.numbers import is_number
from subsetopt.data.reader.reading import Reading
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints

CLOSING = 6  # rows at the end that are looked at
COLUMNS = 40  # are evidence enough
RUNS = 20  # are searched for the subtotal that ends them
LONGEST_RUN = 100_000  # rows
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


@dataclass
class Evidence:
    """Counts of a row's numbers, by how each relates to a run of other numbers in its column."""

    compared: int = 0
    fits: int = 0  # their sum or their mean, be it by chance
    sums: int = 0  # their sum, and seldom by chance
    means: int = 0  # their mean, and seldom by chance
    unmistakable: int = 0  # a sum so large that this column alone shows the row to be no ordinary one

    def add(self, value: float, others: Floats, earlier: tuple[float, int]) -> None:
        """Compare a number with a run. `earlier` is the total and the count of its part in earlier stretches."""
        self.compared += 1
        total = others.sum() + earlier[0]
        count = len(others) + earlier[1]
        from_sum = abs(value - total)
        from_mean = abs(value - total / count)
        tolerance = _rounding(value)
        slack = 2 * _rounding(*others[-RECENT:]) * np.sqrt(count)  # the rows may be rounded, and the total not
        if from_sum > tolerance + slack and from_mean > tolerance:
            return
        largest = max(others.max(), -others.min())
        if 2 * tolerance > largest:  # a whole number says nothing at its own precision about a column of fractions
            tolerance = _rounding(value, *others[-RECENT:])
        far = abs(value) > FAR_BEYOND * largest
        is_sum = from_sum <= tolerance + far * slack
        if is_sum or from_mean <= tolerance:
            terms = np.count_nonzero(others) if is_sum else 0
            sharp = tolerance + far * slack < SHARP * others.std() and value not in others
            self.fits += 1
            self.sums += int(terms >= 3 and (sharp or abs(value) > BEYOND * largest))
            self.means += int(from_mean <= tolerance and sharp)
            self.unmistakable += int(far and terms >= 8)


def _rounding(*values: float) -> float:
    """Return half a unit of the last decimal that any of the values shows, plus the error of floating point."""
    decimals = max(len(np.format_float_positional(value, trim="-").partition(".")[2]) for value in values)
    return 0.5 * 10.0**-decimals + 1e-9 * abs(values[0])


def _numbers(columns: Sequence[Cells], reading: Reading, usual_mark: str) -> Iterator[tuple[int, Floats]]:
    """Yield the position and the values of each column that has numbers in its closing rows."""
    for position, cells in enumerate(columns):
        if not cells.literal and any(map(is_number, cells[-CLOSING:].spelled())):
            if cells.text is not None:
                yield position, cells.parse(reading, usual_mark).values
            elif cells.typed.dtype.kind == "f":
                yield position, np.asarray(cells.typed, dtype=np.float64)


class _Rows:
    """The rows of a table, each of which can be set against a run of others."""

    def __init__(self, columns: Sequence[Cells], reading: Reading, usual_mark: str) -> None:
        self.columns = columns[:COLUMNS]
        self.reading = reading
        self.numbers = dict(islice(_numbers(columns, reading, usual_mark), COLUMNS))
        self.has_gaps = {column: not np.isfinite(values).all() for column, values in self.numbers.items()}

    def _known(self, column: int, run: slice) -> Floats:
        values = self.numbers[column][run]
        return values[np.isfinite(values)] if self.has_gaps[column] else values

    def _pairs(self, row: int, run: slice) -> Iterator[tuple[float, Floats, tuple[float, int]]]:
        """Yield each number of the row, with those of the run in its column, and the sums of the earlier stretches."""
        for column, values in self.numbers.items():
            if np.isfinite(values[row]) and len(others := self._known(column, run)) >= 2:
                yield values[row], others, self.reading.stretch.sums.get(column, (0.0, 0))

    def _evidence(self, row: int, run: slice) -> Evidence:
        evidence = Evidence()
        for pair in self._pairs(row, run):
            evidence.add(*pair)
        return evidence

    def carry_over(self) -> None:
        """Add these rows to the sums that a total in a later stretch is set against."""
        sums = self.reading.stretch.sums
        for column in self.numbers:
            known = self._known(column, slice(None))
            total, count = sums.get(column, (0.0, 0))
            sums[column] = total + known.sum(), count + len(known)

    def verdict(self, row: int, data_rows: int) -> Verdict:
        """Classify a closing row as data, a total or doubtful, by comparing it with the first `data_rows` rows."""
        cells = spelled_row(self.columns, row)
        others = {column: cell for column, cell in enumerate(cells) if not is_number(cell)}
        words = {column: cell for column, cell in others.items() if self.reading.is_word(cell)}
        new = [cell for column, cell in (words or others).items() if self.columns[column].is_first(row)]
        first = next(filter(None, cells), "")
        label = key(first) if first in new else ""
        pairs = zip(cells, spelled_row(self.columns, 0), strict=True)
        could_be_data = all(bool(cell) >= bool(top) and is_number(cell) >= is_number(top) for cell, top in pairs)
        run = slice(data_rows)
        if statistic := _STATISTICS.get(label.rstrip(".:")):
            if self.reading.stretch.rows_before:  # the rows that it may sum up are gone
                return "doubtful" if could_be_data else "total"
            fits = [abs(value - statistic(above)) <= _rounding(value) for value, above, _ in self._pairs(row, run)]
            if not fits or not all(fits):
                return "data"
            return "total" if len(fits) >= 3 or not could_be_data else "doubtful"  # Max may be a pupil
        found = self._evidence(row, run)
        if _TOTAL.fullmatch(label):
            return "total" if found.fits or not could_be_data else "doubtful"
        misfits = found.compared - found.fits
        summed = found.sums >= 2 and misfits <= found.fits  # a pandas index or a ratio need not fit
        if found.sums >= (1 if new else 2) and not misfits:
            return "total"
        if new and (summed or (found.means >= 2 and misfits <= 1)):
            return "total"
        if found.means >= 2 and not misfits and not any(others.values()):  # it may be the centre point of a design
            return "total" if found.means >= 3 and not self.reading.lenient else "doubtful"
        return "doubtful" if summed or (found.unmistakable and 4 * found.sums >= found.compared) else "data"

    def sums_up(self, row: int, run: slice) -> bool:
        """Decide whether a row anywhere is a total. Since any row may be asked about, more evidence is needed."""
        found = self._evidence(row, run)
        if (found.sums >= 3 or found.unmistakable >= 2) and 2 * found.fits >= found.compared:
            return True
        return found.sums >= 1 and any(_TOTAL.search(key(cell)) for cell in spelled_row(self.columns, row))

    def near_running_sum(self, start: int, end: int) -> list[int]:
        """Find the rows of which half the nonzero numbers are within 1% of the sum from `start` up to that row."""
        run = slice(start, min(end, start + LONGEST_RUN))
        values = np.atleast_2d([column[run] for column in islice(self.numbers.values(), 8)])
        values[~np.isfinite(values)] = 0.0
        later = values[:, 1:]
        near = np.sum(np.abs(later - values[:, :-1].cumsum(axis=1)) < 0.01 * np.abs(later), axis=0)
        return (start + 1 + np.flatnonzero((near > 0) & (2 * near >= np.count_nonzero(later, axis=0)))).tolist()


def _ending(rows: _Rows, count: int) -> tuple[int, list[int]]:
    """Return how many rows come before the closing summaries, and the row, if any, that leaves this in doubt."""
    for first in range(max(1, count - CLOSING), count):
        if rows.verdict(first, first) == "data":
            continue
        verdicts = [rows.verdict(row, first) for row in range(first, count)]
        if all(verdict == "total" for verdict in verdicts):
            return first, []
        if not rows.reading.lenient and (len(verdicts) == 1 or verdicts[0] == "total"):
            return count, [first]
    return count, []


def _subtotals(rows: _Rows, end: int) -> list[int]:
    """Find the rows before `end` that are totals or subtotals.

    A run starts at the top, below a total at the top, or below a row that may be the subtotal of another run.
    """
    found = [0] if rows.sums_up(0, slice(1, end)) else []
    starts = [0, 1]
    for start in islice(starts, RUNS):  # the list grows as it is walked
        for row in rows.near_running_sum(start, end)[:RUNS]:
            is_total = rows.sums_up(row, slice(start, row))
            if is_total:
                found.append(row)
            if (is_total or row - start < 3) and row + 1 not in starts:  # a run that short proves nothing either way
                starts.append(row + 1)
    return found


def count_data_rows(columns: Sequence[Cells], lines: Ints, reading: Reading, usual_mark: str) -> int:
    """Count the rows before the closing summaries. A total among those rows is an error."""
    rows = _Rows(columns, reading, usual_mark)
    stretch = reading.stretch
    with np.errstate(over="ignore", invalid="ignore"):
        end, ambiguous = _ending(rows, len(lines)) if stretch.is_last else (len(lines), [])
        if not reading.lenient and len(lines) and not stretch.rows_before:
            ambiguous += _subtotals(rows, end)
        if not stretch.is_last:
            rows.carry_over()
    if ambiguous:
        named = list(map(str, lines[np.unique(ambiguous)]))
        claim = f"Rows {', '.join(named)} look like totals" if len(named) > 1 else f"Row {named[0]} looks like a total"
        raise InputError(
            f"{claim} of other rows, but could be data. Leave out what is not with --skip-rows {','.join(named)}. "
            "If it is all data, put the rows in another order."
        )
    return end
