"""A table that is found in its file, and whose columns are converted when they are asked for."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subsetopt.data.reader.cells import Cells
from subsetopt.data.reader.names import ROW_LABELS, check_names
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.totals import count_data_rows
from subsetopt.data.reader.values import Converter
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints, indices


@dataclass(frozen=True, kw_only=True)
class Table:
    """Rows are known by their place in the file, from 1."""

    columns: dict[str, Cells]
    lines: Ints  # the place of each stored row
    data_rows: int  # the stored rows after these are totals
    places: Ints  # of every row below the header, with the blank ones and the notes
    blanks: Ints  # the places of the rows that hold nothing
    labels: str | None  # the column of row labels
    delimiter: str
    reading: Reading
    notices: list[str]
    block: Floats | None = None  # all columns in one array, if they are nothing but numbers

    @property
    def names(self) -> Collection[str]:
        return self.columns.keys()

    def frame(self, names: Sequence[str], text: Collection[str] = (), witnesses: Collection[str] = ()) -> pd.DataFrame:
        """The data rows of these columns, of which those in `text` are levels whatever they hold.

        No other column bears on the result, except that the `witnesses` may settle the decimal mark.
        """
        lines, text = self.lines[: self.data_rows], set(text)
        if self.block is not None and not text and self.reading.na is None and list(names) == list(self.names):
            return pd.DataFrame(self.block[: self.data_rows], lines, list(names), copy=False)
        numeric = [name for name in (*names, *witnesses) if name not in text]
        converter = Converter(self.columns, lines, numeric, self.delimiter, self.reading)
        columns = {name: converter.levels(name) if name in text else converter.values(name) for name in names}
        return pd.DataFrame(columns, index=lines)

    def spelled(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns as the file spells them, in every row below the header. Empty cells are NaN."""
        frame = pd.DataFrame({name: self.columns[name].spelled() for name in names}, index=self.lines, dtype=object)
        return frame.mask(frame == "").reindex(self.places)


def assemble(
    names: list[str],
    columns: list[Cells],
    lines: Ints,
    reading: Reading,
    *,
    delimiter: str = "",
    blanks: Sequence[int] = (),
    notes: Sequence[int] = (),
    notices: Sequence[str] = (),
) -> Table:
    """What is done alike for every format. `blanks` and `notes` hold the places of rows that are not stored."""
    if not len(lines) and not (reading.lenient and len(blanks)):
        raise InputError("The table has a header but no rows.")
    if not names:
        raise InputError("The table has no columns.")
    labelled = names[0] in ROW_LABELS and len(names) > 1
    if not names[0]:
        names = [next(name for name in ("rownames", *ROW_LABELS[1:], "") if name not in names[1:]), *names[1:]]
    check_names(names)
    data_rows = count_data_rows(columns, lines, reading, usual_mark="," if delimiter == ";" else ".")
    totals = [
        f"Row {line} is a total or a statistic of the others, not data, and {reading.fate}."
        for line in lines[data_rows:]
    ]
    return Table(
        columns=dict(zip(names, columns, strict=True)),
        lines=lines,
        data_rows=data_rows,
        places=np.union1d(lines, [*blanks, *notes]) if blanks or notes else lines,
        blanks=indices(blanks),
        labels=names[0] if labelled else None,
        delimiter=delimiter,
        reading=reading,
        notices=[*notices, *totals],
    )
