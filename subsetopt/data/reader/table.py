"""A table that is found in its file, and whose columns are converted when they are asked for."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.data.reader.cells import Cells, Parsed, spell
from subsetopt.data.reader.names import ROW_LABELS, key
from subsetopt.data.reader.numbers import MARKS, is_number, number
from subsetopt.data.reader.reading import MISSING_AMONG_NUMBERS, Reading
from subsetopt.data.reader.totals import count_data_rows
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints

HEADER_ROWS = 5  # below the names, this many rows with no number may be part of the header
# The decimal mark of a cell such as 1,234 that no other cell settles, by the delimiter and the sign in the cell.
# Any other pair is common under both conventions: 12.500 between semicolons or tabs, say.
USUAL_MARK = {(",", "."): ".", (",", ","): ".", (" ", "."): ".", (";", ","): ","}


@dataclass(frozen=True, kw_only=True)
class Table:
    """A file's table, whose columns are converted on demand. Rows go by their number in the file, from 1."""

    columns: dict[str, Cells]
    header: list[str]  # the names in the file's order
    duplicates: set[str]  # those that several columns have
    lines: Ints  # the number of each stored row
    data_rows: int  # the stored rows after these are totals
    places: Ints  # the number of every row below the header, with the blank ones and the notes
    blanks: Ints  # the numbers of the rows that hold nothing
    labels: str | None  # the column of row labels
    delimiter: str
    reading: Reading
    notices: list[str]
    block: pd.DataFrame | None = None  # the columns that the parser converted, in one array that need not be copied

    @property
    def names(self) -> Collection[str]:
        return self.columns.keys()

    def value_labels(self, names: Collection[str]) -> dict[str, Mapping[float, str]]:
        return {name: labels for name in names if (labels := self.columns[name].labels)}

    def with_value_labels(self, labels: Mapping[str, Mapping[float, str]]) -> "Table":
        """Return the table with another one's value labels, in the columns of the same name that have none."""
        by_key = {key(name): name for name in labels}
        sources = {name: name if name in labels else by_key.get(key(name)) for name in self.columns}
        labelled = {
            name: self.columns[name].with_labels(labels[source], self.reading)
            for name, source in sources.items()
            if source == name or (source is not None and source not in self.columns)
        }
        if not labelled:
            return self
        block = None if self.block is None else self.block.drop(columns=list(labelled), errors="ignore")
        return replace(self, columns=self.columns | labelled, block=block)

    def _check_unique(self, names: Sequence[str]) -> None:
        for name in sorted(self.duplicates.intersection(names)):
            positions = " and ".join(str(j) for j, other in enumerate(self.header, start=1) if other == name)
            raise InputError(
                f"The header has the duplicate name {name!r}, in columns {positions}. Rename one, or --exclude them."
            )

    def _cells(self, name: str) -> Cells:
        cells = self.columns[name]
        if cells.text is None and cells.typed.dtype == object:
            raise InputError(f"Column {name!r} holds lists or records, not single values. Leave it out with --exclude.")
        if cells.labels:
            cells = replace(cells, typed=self._without_missing(cells.typed, cells.labels))
        return cells[: self.data_rows]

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
        text = set(text)
        others = {name: self.columns[name] for name in (*names, *witnesses) if name not in text}
        spelled = [name for name, cells in others.items() if cells.text is not None and not cells.literal]
        parsed = {name: self._cells(name).parse(self.reading) for name in spelled}
        marks = {column.mark: name for name, column in parsed.items() if column.mark and not len(column.words)}
        marks = self.reading.stretch.marks | marks
        if self.delimiter and any(column.cell for column in parsed.values()):
            for name, cells in others.items():
                if cells.text is None and (cells.typed % 1 > 0).any():  # the parser has converted it
                    marks.setdefault(".", name)
        block = pd.DataFrame(index=lines)
        if self.block is not None and self.reading.na is None:
            block = self.block.iloc[: self.data_rows].drop(columns=list(text), errors="ignore")
        columns = {}
        for name in pd.Index(names).difference(block.columns, sort=False):
            cells = self._cells(name)
            if name in text or cells.literal:
                columns[name] = self._levels(cells)
            elif name in parsed:
                columns[name] = self._from_text(name, parsed[name], marks)
            else:
                columns[name] = self._without_missing(cells.typed)
            may_be_factor = name not in codes and not self.reading.lenient  # a model asks for levels by name
            if cells.labels and may_be_factor and columns[name].dtype.kind == "f":
                columns[name] = self._from_codes(columns[name], cells.labels)
        return pd.concat([block, pd.DataFrame(columns, index=lines)], axis=1).loc[:, list(names)]

    def _levels(self, cells: Cells) -> Any:
        """Return a column as it is written, with None where it is missing."""
        spelled = cells.spelled()
        has_own_gaps = self.reading.na is None and (cells.literal or cells.text is None)  # a typed format marks them
        spelled[pd.Series(spelled, dtype=object).isin([""] if has_own_gaps else self.reading.missing).to_numpy()] = None
        return spelled

    def _from_codes(self, codes: Floats, labels: Mapping[float, str]) -> Any:
        """Return a factor if every code has a label, and otherwise the codes."""
        levels = list(dict.fromkeys(map(labels.get, np.unique(codes[~np.isnan(codes)]))))
        return codes if None in levels else pd.Categorical(self._levels(Cells(typed=codes, labels=labels)), levels)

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
        for code, label in (labels or {}).items():
            if label in tokens or all(part.strip() in tokens for part in label.split(",")):  # --na splits at commas
                codes.append(code)
        return np.where(np.isin(values, np.array(codes, values.dtype)), np.nan, values)

    def _place(self, name: str, cell: str) -> str:
        return f"row {self.lines[self.columns[name].equals(cell).argmax()]} has {cell!r}"

    def _from_text(self, name: str, parsed: Parsed, marks: dict[str, str]) -> Any:
        """Return numbers if every cell is one or is missing, and otherwise levels.

        `marks` has each decimal mark that a column of numbers needs, with the name of such a column.
        """
        cells = self._cells(name)
        if len(parsed.words):
            self._check_words(name, parsed)
            return self._levels(replace(cells, labels=None) if self.reading.lenient else cells)
        if parsed.mark == "," and "." in marks and not self.reading.lenient:
            raise InputError(
                f"Column {name!r} seems to have decimal commas ({self._place(name, parsed.cell)}), but {marks['.']!r} "
                "has decimal points. Write all numbers alike, or name a column of codes or lists with --factor."
            )
        if parsed.cell and not parsed.mark:
            mark = "".join(marks) or USUAL_MARK.get((self.delimiter, "," if "," in parsed.cell else "."))
            if mark not in MARKS:
                raise InputError(
                    f"Column {name!r} could have a decimal mark or a thousands mark: "
                    f"{self._place(name, parsed.cell)}. Give --decimal , or --decimal ."
                )
            parsed = cells.parse(self.reading, mark)._replace(mark=mark)
        self._remember_mark(name, parsed)
        if self.reading.na is not None and np.isnan(parsed.values).all() and any(self._levels(cells)):
            return self._levels(cells)  # with no number beside it, NA is missing only if it is declared so
        return self._without_missing(parsed.values, cells.labels)

    def _remember_mark(self, name: str, parsed: Parsed) -> None:
        """Hold the later stretches of a file to the decimal mark that this one was read with."""
        stretch = self.reading.stretch
        if stretch.is_whole or not parsed.cell:
            return
        stretch.marks.setdefault(parsed.mark, name)
        if len(stretch.marks) > 1:
            raise InputError(
                f"Column {name!r} has the decimal mark {parsed.mark!r} ({self._place(name, parsed.cell)}), but earlier "
                "rows were read with the other. Write all numbers alike, or give --decimal."
            )

    def _check_words(self, name: str, parsed: Parsed) -> None:
        """Refuse a column whose only words are part of the header, or numbers with the other decimal mark."""
        words = self.columns[name][parsed.words].spelled()
        top = self.lines[: parsed.words[-1] + 1]
        cells = (cell for column in self.columns.values() for cell in column[: len(top)].spelled())
        at_the_top = len(top) <= HEADER_ROWS and not self.reading.stretch.rows_before
        if at_the_top and not np.isnan(parsed.values).all() and not any(map(is_number, cells)):
            raise InputError(
                f"Column {name!r} holds numbers, but row {self.lines[parsed.words[0]]} has {words[0]!r}. If that is "
                f"part of the header, give --skip-rows {','.join(map(str, top))}. "
                "Otherwise correct the cell, or name the column with --factor or --exclude."
            )
        if all(map(is_number, words)):
            other = self._place(name, parsed.cell) if parsed.cell else f"--decimal is {parsed.mark!r}"
            raise InputError(
                f"Column {name!r} mixes decimal points and decimal commas: {self._place(name, words[0])}, and "
                f"{other}. Write its numbers alike, since no --decimal fits them all, or name it with --factor."
            )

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
                    suspects.setdefault((labels[code], claim), []).append(name)
        for (token, claim), names in suspects.items():
            more = f" and {len(names) - 1} more columns" if len(names) > 1 else ""
            verb = "give" if self.reading.na is None else "add"
            yield f"{claim} {names[0]!r}{more}, not as a missing value. If it means missing, {verb} --na={token!r}."


def assemble(
    names: list[str], columns: list[Cells], lines: Ints, places: Ints, blanks: Ints, delimiter: str, reading: Reading
) -> Table:
    """Take the steps that all formats share: naming the row labels, and finding the totals."""
    if not len(lines) and reading.stretch.is_whole and not (reading.lenient and len(blanks)):
        raise InputError("The table has a header but no rows.")
    if not names:
        raise InputError("The table has no columns.")
    labelled = names[0] in ROW_LABELS and len(names) > 1
    if not names[0]:
        names = [next(name for name in ("rownames", *ROW_LABELS[1:], "") if name not in names[1:]), *names[1:]]
    data_rows = count_data_rows(columns, lines, reading, usual_mark="," if delimiter == ";" else ".")
    return Table(
        columns=dict(zip(names, columns, strict=True)),
        header=names,
        duplicates={name for name, count in Counter(names).items() if count > 1},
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
