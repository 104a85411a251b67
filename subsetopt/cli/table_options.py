"""The options that say how a file is read, and what its columns are for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Literal

from cyclopts import Parameter

from subsetopt.cli.missing import Policy
from subsetopt.data.libsvm import SparseTable
from subsetopt.data.reader import open_table
from subsetopt.data.reading import Reading
from subsetopt.data.table import Table

Names = Annotated[list[str], Parameter(show_default=False, allow_leading_hyphen=True)]


@Parameter(name="*", group="Table")
@dataclass(kw_only=True)
class FileOptions:
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """--no-header names the columns V1, V2, ...; --header accepts names that look like data."""
    na: Names | None = None
    """What is missing besides an empty cell, in place of NA, NULL and such. Repeat it, or list them with commas."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file leaves it in doubt."""
    sheet: str | None = None
    """The sheet of a workbook, or the file in a zip archive."""

    @property
    def tokens(self) -> tuple[str, ...] | None:
        return None if self.na is None else tuple(token.strip() for item in self.na for token in item.split(","))

    def open(self, path: str, wanted: list[str], verbatim: bool, lenient: bool = False) -> Table | SparseTable:
        reading = Reading(
            wanted=tuple(wanted),
            header=self.header,
            na=self.tokens,
            decimal=self.decimal,
            sheet=self.sheet,
            verbatim=verbatim,
            lenient=lenient,
        )
        return open_table(path, reading)


@Parameter(name="*", group="Table")
@dataclass(kw_only=True)
class TableOptions(FileOptions):
    target: str
    """The column to predict."""
    include: Names = field(default_factory=list)
    """Features that are always in the model. Repeat it, or list them with commas."""
    exclude: Names = field(default_factory=list)
    """Columns to leave out, such as an identifier."""
    factor: Names = field(default_factory=list)
    """Columns to treat as categories, whatever they hold."""
    group: Names = field(default_factory=list)
    """Features, with commas, that enter and leave together. Repeat it for each group."""
    weights: str | None = None
    """A column of row weights."""
    degree: Literal[1, 2] = 1
    """2 adds squares and interactions."""
    missing: Policy | None = None
    """drop leaves out incomplete rows, as is done by default for up to half of them. level makes missing a level of
    a factor. impute also fills in numbers, with their mean."""


DEFAULT_FILE = FileOptions()
