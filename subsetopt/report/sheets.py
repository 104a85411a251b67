"""Tables for spreadsheets, in which users' text stays text."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any

import pandas as pd

from subsetopt.data.files import replacing
from subsetopt.errors import InputError
from subsetopt.report.text import cell, printable

SHEET_ROWS = 1_048_576


def _guarded(value: Any) -> Any:
    """Put an apostrophe before a CSV cell that starts like a formula, so that a spreadsheet does not run it."""
    if isinstance(value, tuple | list):
        value = cell(value)
    if not isinstance(value, str) or not value.lstrip().startswith(("=", "+", "-", "@")):
        return value
    return value if value.lstrip("+-").replace(".", "", 1).isdigit() else "'" + value


def to_csv(frame: pd.DataFrame) -> str:
    text = {name: frame[name].astype(object).map(_guarded) for name in frame if frame[name].dtype.kind not in "biuf"}
    return str(frame.assign(**text).rename(columns=_guarded).to_csv(index=False, lineterminator="\n"))


def check_sheet_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"Cannot write the table {path}: the name must end in .csv or .xlsx.")


def _to_workbook(frame: pd.DataFrame) -> bytes:
    if len(frame) >= SHEET_ROWS:
        raise InputError(f"A workbook holds {SHEET_ROWS - 1:,} rows, and this table has {len(frame):,}. Write a .csv.")
    shown = frame.map(lambda value: cell(value) if isinstance(value, str | tuple | list) else value)
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        shown.rename(columns=printable).to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for entry in row:
                entry.data_type = "s" if isinstance(entry.value, str) else entry.data_type
    return content.getvalue()


def write_sheet(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    check_sheet_name(path)
    with replacing(path) as scratch:
        scratch.write_bytes(to_csv(frame).encode() if scratch.suffix == ".csv" else _to_workbook(frame))
