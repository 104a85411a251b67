"""Any supported file as a table."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from subsetopt.data.reader.delimited import read_delimited
from subsetopt.data.reader.libsvm import SparseTable, read_libsvm
from subsetopt.data.reader.names import match, match_all
from subsetopt.data.reader.numbers import MARKS
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.source import ZIP, read_bytes
from subsetopt.data.reader.table import Table
from subsetopt.data.reader.typed import read_typed
from subsetopt.data.reader.workbook import read_workbook
from subsetopt.errors import InputError, check_choice, check_count

OLE = b"\xd0\xcf\x11\xe0"  # starts an .xls workbook, and any workbook with a password


def open_table(path: str | os.PathLike[str], reading: Reading) -> Table | SparseTable:
    data = read_bytes(path, reading.sheet)
    if data.startswith((ZIP, OLE)):
        return read_workbook(data, reading)
    return read_typed(data, reading) or read_libsvm(data, reading) or read_delimited(data, reading)


def _strings(given: Any) -> tuple[str, ...]:
    return tuple(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else (str(given),)


def read_table(
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    exclude: str | Iterable[str] = (),
    factors: str | Iterable[str] = (),
    header: bool | None = None,
    na: str | float | Iterable[str | float] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    skip_rows: int | Iterable[int] = (),
) -> pd.DataFrame:
    """Read a file as the command line does: text, a workbook, Parquet, Feather, Stata, SPSS, SAS, R, ARFF or libsvm.

    A title, a note or a closing total is left out with a warning. An ambiguous file raises `InputError`, whose
    message names the command line's option; the parameter here has the same name.

    Parameters
    ----------
    path : str or path
        The file, or "-" for standard input.
    target : str or None
        A column that the table must have. It tells the header and the sheet where they are in doubt.
    exclude : names
        Columns that are not read.
    factors : names
        Columns that become categories, spelled as in the file.
    header : bool or None
        False names the columns V1, V2, ... True accepts a header that looks like data.
    na : strings or numbers, or None
        What stands for a missing value, besides an empty cell, in place of NA, NULL and such.
    decimal : ".", "," or None
        The decimal mark, where the cells leave it in doubt.
    sheet : str or None
        The sheet of a workbook, or the file in a zip archive.
    skip_rows : int or ints
        The numbers of the rows to leave out, counted from 1 as messages count them. It is not a count of rows.

    Returns
    -------
    DataFrame
        Numbers are floats, and rows with missing values are kept. Row labels become the index. The features of a
        libsvm file have a sparse type.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "sales.csv")
    ...     _ = file.write_text("land;price\\nFR;1.250,50\\nDE;-999\\n")
    ...     read_table(file, na=-999).to_dict("list")
    {'land': ['FR', 'DE'], 'price': [1250.5, nan]}
    """
    if isinstance(skip_rows, str):
        raise InputError(f"skip_rows takes row numbers, not the text {skip_rows!r}. Pass a list, such as [2, 3].")
    if isinstance(target, Iterable) and not isinstance(target, str):
        raise InputError(
            f"target takes one name; got {target!r}. Name any one of them: the other columns are read too."
        )
    skipped = skip_rows if isinstance(skip_rows, Iterable) else [skip_rows]
    reading = Reading(
        wanted=() if target is None else (str(target),),
        header=header,
        na=None if na is None else _strings(na),
        decimal=None if decimal is None else check_choice("decimal", decimal, MARKS),
        sheet=sheet,
        skip_rows=frozenset(check_count("skip_rows", row, 1) for row in skipped),
        verbatim=bool(_strings(factors)),
    )
    table = open_table(path, reading)
    needed = [match(name, table.names, "target") for name in reading.wanted]
    unread = set(match_all(_strings(exclude), table.names, "exclude"))
    text = [name for name in match_all(_strings(factors), table.names, "factors") if name not in unread]
    labels = [table.labels] if table.labels and table.labels not in (*unread, *needed, *text) else []
    frame = table.frame([name for name in table.names if name not in unread], text=[*text, *labels])
    for name in text:
        frame[name] = frame[name].astype("category")
    frame.index = pd.Index(frame.pop(labels[0])).rename(None) if labels else pd.RangeIndex(len(frame))
    for notice in (*table.notices, *table.missing_value_notices(frame)):
        warnings.warn(notice, stacklevel=2)
    return frame
