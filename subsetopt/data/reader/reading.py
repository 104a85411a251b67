"""What the caller says about a file."""

from dataclasses import dataclass
from functools import cached_property

from subsetopt.data.reader.names import key

MISSING = ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "<NA>")  # "None" is a level like any other
MISSING_AMONG_NUMBERS = ("na", "n/a", "#n/a", "nan", "null", "<na>", ".", "-", "\u2013", "\u2014", "?")  # in any case


@dataclass(frozen=True, kw_only=True)
class Reading:
    wanted: tuple[str, ...] = ()  # names by which the delimiter, the sheet and the header are found
    header: bool | None = None  # None: there is one, and a row that looks like data is not taken for it
    na: tuple[str, ...] | None = None  # in place of MISSING
    decimal: str | None = None
    sheet: str | None = None
    verbatim: bool = False  # some column of numbers may be asked for as it is spelled
    lenient: bool = False  # for predictions: a row that could be data is data, since no fit rests on it

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(key, self.wanted))

    @cached_property
    def missing(self) -> tuple[str, ...]:
        """The cells that are missing in any column."""
        return ("", *(MISSING if self.na is None else self.na))

    @property
    def fate(self) -> str:
        """What becomes of a row below the header that is not data."""
        return "gets an empty prediction" if self.lenient else "is left out"

    def is_missing_number(self, cell: str) -> bool:
        return cell in self.missing or cell.lower() in MISSING_AMONG_NUMBERS
