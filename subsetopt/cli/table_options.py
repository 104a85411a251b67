"""The options that say how a table is read, and what its columns are for. This loads nothing slow."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Literal

from cyclopts import Parameter

Names = Annotated[list[str], Parameter(show_default=False, allow_leading_hyphen=True)]
Policy = Literal["drop", "level", "impute"]
File = Annotated[
    str,
    Parameter(
        allow_leading_hyphen=True,
        help="Delimited text, a workbook, Parquet, Feather, Stata, SPSS, SAS, .rds, ARFF or libsvm, compressed or not; "
        "- is standard input.",
    ),
]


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
    skip_rows: Names = field(default_factory=list)
    """The numbers of rows to leave out, counted from 1, such as 2,3 or 1-4: the extra header rows of a survey."""

    @property
    def tokens(self) -> tuple[str, ...] | None:
        return None if self.na is None else tuple(token.strip() for item in self.na for token in item.split(","))


@Parameter(name="*", group="Table")
@dataclass(kw_only=True)
class NewRowOptions(FileOptions):
    new_levels: Literal["error", "average"] | None = None
    """average predicts a level that the fit has not seen by its factor's average effect. A saved model keeps this."""
    clusters: str | None = None
    """A column, such as the hospital, whose rows share a random intercept. A saved model keeps its name."""


@Parameter(name="*", group="Table")
@dataclass(kw_only=True)
class TableOptions(NewRowOptions):
    target: Names = field(default_factory=list)
    """The column to predict. For --loss cox, TIME,EVENT or START,STOP,EVENT; for binomial, SUCCESSES,FAILURES.
    Otherwise several columns are fitted by one subset."""
    grades: Names = field(default_factory=list)
    """For --loss ordinal, the target's values from the lowest to the highest, with commas. Numbers need no list."""
    formula: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The terms to choose among, as in R: "log(y) ~ a + bs(age, df=4) + a:b". Its left side replaces --target."""
    offset: str | None = None
    """A column that is added to the linear predictor, such as the logarithm of an exposure."""
    strata: str | None = None
    """For --loss cox, a column whose levels each have their own baseline hazard."""
    row_groups: str | None = None
    """A column, such as a patient's number, whose rows stay together in folds, resamples and splits."""
    random_slopes: Names = field(default_factory=list)
    """With clusters and a penalty: the candidates for a random slope, or . for all. Repeat it, or use commas."""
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
    min_level_rows: int | None = None
    """Pool a factor's levels that have fewer rows than this as (other)."""
