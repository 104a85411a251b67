"""A table that is found in its file, and whose columns are converted when they are asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subsetopt.data.reader.cells import Cells, spell
from subsetopt.data.reader.names import ROW_LABELS
from subsetopt.data.reader.reading import MISSING_AMONG_NUMBERS, Reading
from subsetopt.data.reader.totals import count_data_rows
from subsetopt.data.reader.values import Converter
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Table:
    """Rows are known by their number in the file, from 1."""

    columns: dict[str, Cells]
    duplicates: dict[str, list[int]]  # the positions of the columns that share a name, from 1
    lines: Ints  # the number of each stored row
    data_rows: int  # the stored rows after these are totals
    places: Ints  # the number of every row below the header, with the blank ones and the notes
    blanks: Ints  # the numbers of the rows that hold nothing
    labels: str | None  # the column of row labels
    delimiter: str
    reading: Reading
    notices: list[str]
    rows_of_words: int = 0  # the first rows, if they hold no number
    block: Floats | None = None  # all columns in one array, if they are nothing but numbers

    @property
    def names(self) -> Collection[str]:
        return self.columns.keys()

    def _check_unique(self, names: Sequence[str]) -> None:
        for name in filter(self.duplicates.get, names):
            positions = " and ".join(map(str, self.duplicates[name]))
            raise InputError(
                f"The header has the duplicate name {name!r}, in columns {positions}. Rename one, or leave them out "
                "with --exclude."
            )

    def frame(
        self,
        names: Sequence[str],
        text: Collection[str] = (),
        witnesses: Collection[str] = (),
        codes: Collection[str] = (),
    ) -> pd.DataFrame:
        """Return the data rows of these columns. Those in `text` are levels, and those in `codes` ignore value labels.

        No other column bears on the result, except that the `witnesses` may settle the decimal mark.
        """
        self._check_unique(names)
        lines = self.lines[: self.data_rows]
        if self.block is not None and not text and self.reading.na is None and list(names) == list(self.names):
            return pd.DataFrame(self.block[: self.data_rows], lines, list(names), copy=False)
        text = set(text)
        numeric = [name for name in (*names, *witnesses) if name not in text]
        converter = Converter(self.columns, lines, numeric, self.delimiter, self.rows_of_words, self.reading)
        columns = {name: converter.levels(name) if name in text else converter.values(name, codes) for name in names}
        return pd.DataFrame(columns, index=lines)

    def spelled(self, names: Sequence[str]) -> pd.DataFrame:
        """Return these columns as the file spells them, in every row below the header. Empty cells are NaN."""
        self._check_unique(names)
        frame = pd.DataFrame({name: self.columns[name].spelled() for name in names}, index=self.lines, dtype=object)
        return frame.mask(frame == "").reindex(self.places)

    def missing_value_notices(self, frame: pd.DataFrame) -> Iterator[str]:
        """Name each level or labelled code in a `frame` of this table that may stand for a missing value."""
        suspects: dict[tuple[str, str], list[str]] = {}
        for name, dtype in frame.dtypes.items():
            if dtype.kind == "O":
                for level in map(str, frame[name].dropna().unique()):
                    if level.lower() in MISSING_AMONG_NUMBERS:
                        suspects.setdefault((level, f"{level!r} is read as a level of"), []).append(name)
            elif (labels := self.columns[name].labels) and not frame[name].dropna().isin(labels).all():
                for code in np.intersect1d(frame[name], list(labels)):
                    claim = f"{spell(code)}, labelled {labels[code]!r}, is read as a number in"
                    suspects.setdefault((spell(code), claim), []).append(name)
        for (token, claim), names in suspects.items():
            more = f" and {len(names) - 1} more columns" if len(names) > 1 else ""
            verb = "give" if self.reading.na is None else "add"
            yield f"{claim} {names[0]!r}{more}, not as a missing value. If it means missing, {verb} --na={token!r}."


def assemble(
    names: list[str], columns: list[Cells], lines: Ints, places: Ints, blanks: Ints, delimiter: str, reading: Reading
) -> Table:
    """Take the steps that all formats share: naming the row labels, and finding the totals."""
    if not len(lines) and not (reading.lenient and len(blanks)):
        raise InputError("The table has a header but no rows.")
    if not names:
        raise InputError("The table has no columns.")
    labelled = names[0] in ROW_LABELS and len(names) > 1
    if not names[0]:
        names = [next(name for name in ("rownames", *ROW_LABELS[1:], "") if name not in names[1:]), *names[1:]]
    duplicates: dict[str, list[int]] = {name: [] for name, count in Counter(names).items() if count > 1}
    for position, name in enumerate(names, start=1):
        if name in duplicates:
            duplicates[name].append(position)
    data_rows = count_data_rows(columns, lines, reading, usual_mark="," if delimiter == ";" else ".")
    return Table(
        columns=dict(zip(names, columns, strict=True)),
        duplicates=duplicates,
        lines=lines,
        data_rows=data_rows,
        places=places,
        blanks=blanks,
        labels=names[0] if labelled else None,
        delimiter=delimiter,
        reading=reading,
        notices=[
            *reading.notices(places[np.isin(places, list(reading.skip_rows))], "is named by --skip-rows"),
            *reading.notices(lines[data_rows:], "is a total or a statistic of the others, not data"),
        ],
    )
