"""What the caller says about a file."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from subsetopt.data.reader.names import key
from subsetopt.data.reader.numbers import is_number
from subsetopt.errors import listing
from subsetopt.numerics.arrays import Ints

MISSING = ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "<NA>")  # "None" is a level like any other
MISSING_AMONG_NUMBERS = ("na", "n/a", "#n/a", "nan", "null", "<na>", ".", "-", "\u2013", "\u2014", "?")  # in any case


@dataclass(frozen=True)
class Stretch:
    """The place of some rows in their file, and what the rows before them have shown. By default it is all rows."""

    rows_before: int = 0
    is_last: bool = True
    marks: dict[str, str] = field(default_factory=dict)  # each decimal mark in use, with a column that has it
    sums: dict[int, tuple[float, int]] = field(default_factory=dict)  # by column, the total and count of its numbers

    @property
    def is_whole(self) -> bool:
        return self.is_last and not self.rows_before


@dataclass(frozen=True, kw_only=True)
class Reading:
    wanted: tuple[str, ...] = ()  # names by which the delimiter, the sheet and the header are found
    header: bool | None = None  # None: there is one, and a row that looks like data is not taken for it
    na: tuple[str, ...] | None = None  # in place of MISSING
    decimal: str | None = None
    sheet: str | None = None
    skip_rows: frozenset[int] = frozenset()  # by their numbers, from 1
    verbatim: bool = False  # some column of numbers may be asked for as it is spelled
    lenient: bool = False  # for predictions: a row that could be data is data, since no fit rests on it
    stretch: Stretch = field(default_factory=Stretch)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(key, self.wanted))

    @cached_property
    def missing(self) -> tuple[str, ...]:
        """The cells that are missing in any column."""
        return ("", *(MISSING if self.na is None else self.na))

    def is_word(self, cell: Any) -> bool:
        """Decide whether a cell is neither a number, nor missing in a column of numbers."""
        return not is_number(cell) and cell not in self.missing and cell.lower() not in MISSING_AMONG_NUMBERS

    def notices(self, rows: Ints, reason: str) -> list[str]:
        """Return one notice for all the `rows` that are not data for this reason, or none if there are none."""
        if not len(rows):
            return []
        fate = "gets an empty prediction" if self.lenient else "is left out"
        others = f" The same goes for {len(rows) - 1:,} more: {listing(rows[1:].tolist())}." if len(rows) > 1 else ""
        return [f"Row {rows[0]} {reason}, and {fate}.{others}"]
