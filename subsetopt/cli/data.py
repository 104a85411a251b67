"""The options that say which table to fit, and the rows, columns and target that result."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from cyclopts import Parameter

from subsetopt.cli.checks import check_features, check_finite
from subsetopt.cli.missing import Policy, fillable, plan_fills, usable_rows
from subsetopt.cli.notices import notice
from subsetopt.core.encoding import Encoded, Encoding, Fill, encode
from subsetopt.core.errors import InputError
from subsetopt.data.libsvm import SparseTable
from subsetopt.data.limits import check_cells
from subsetopt.data.names import match, match_all, split_lists
from subsetopt.data.reader import open_table
from subsetopt.data.reading import Reading
from subsetopt.data.table import Table
from subsetopt.estimators.quadratic import QuadraticTerms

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


@dataclass(frozen=True, kw_only=True)
class Data:
    X: pd.DataFrame | Encoded  # the latter for a sparse file
    y: Any
    weight: Any
    target: str
    dropped: int
    options: dict[str, Any]  # include and groups, by their names in X
    expansion: QuadraticTerms | None
    fills: dict[str, Fill]
    na: tuple[str, ...] | None

    @property
    def names(self) -> Any:
        return _names(self.X)

    def features(self, intercept: bool, exclude: Any = None) -> Any:
        """X as an estimator takes it: encoded already, if there are missing values to be filled."""
        return encode(self.X, intercept, exclude, self.fills) if self.fills else self.X

    def arguments(self, model: Any) -> tuple[Any, Any, Any]:
        """Those of this model's `fit`."""
        return self.features(model.fit_intercept, model.exclude), self.y, self.weight

    @property
    def note(self) -> str:
        left_out = f"; {self.dropped:,} left out for missing values" if self.dropped else ""
        return f"Target {self.target}: {len(self.y):,} rows used{left_out}."


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The table's columns, by what the options make of them."""

    target: str
    weights: str | None
    features: list[str]
    factors: list[str]
    unwanted_terms: list[str]

    @property
    def fixed(self) -> list[str]:
        return [self.target] if self.weights is None else [self.target, self.weights]


def _names(X: pd.DataFrame | Encoded) -> Any:
    return X.encoding.names if isinstance(X, Encoded) else X.columns


def data_columns(table: Table | SparseTable, named: list[str]) -> list[str]:
    """All columns, less the row labels unless they are `named`. The table's notices are given here."""
    for message in table.notices:
        notice(message)
    if table.labels is None or table.labels in named:
        return list(table.names)
    notice(f"The first column ({table.labels!r}) is taken for row labels and left out. --include makes it a feature.")
    return [name for name in table.names if name != table.labels]


def _roles(table: Table | SparseTable, options: TableOptions) -> Roles:
    names = table.names
    target = match(options.target, names, "--target")
    weights = None if options.weights is None else match(options.weights, names, "--weights")
    typed = split_lists(options.exclude, names)
    terms = [name for name in typed if options.degree == 2 and name not in names and re.search(r":|\^2$", name)]
    excluded = [match(name, names, "--exclude") for name in typed if name not in terms]
    if target in excluded or target == weights:
        raise InputError(f"{target!r} is the target, so it cannot also be excluded or be the weights.")
    factors = match_all(options.factor, names, "--factor")
    named = [target, weights or target, *excluded, *factors, *split_lists(options.include, names)]
    others = {target, weights, *excluded}
    features = [name for name in data_columns(table, named) if name not in others]
    if not features:
        raise InputError(
            f"The table has no column besides {target!r}. Its cells must be split by commas, semicolons, tabs, bars "
            "or spaces."
        )
    factors = [name for name in factors if name not in others]
    return Roles(target=target, weights=weights, features=features, factors=factors, unwanted_terms=terms)


def _numbers(column: pd.Series, role: str, advice: str = "") -> Any:
    numbers = pd.to_numeric(column, errors="coerce") if column.dtype.kind not in "mM" else column.map(lambda _: np.nan)
    if (words := numbers.isna()).any():
        advice = advice if column.nunique() <= 10 else "Correct or empty that cell."
        raise InputError(
            f"The {role} {column.name!r} must hold numbers, but row {words.idxmax()} has "
            f"{column[words].iloc[0]!r}. {advice}"
        )
    return numbers.to_numpy(float)


def _target(column: pd.Series, classifies: bool) -> Any:
    if not classifies:
        return _numbers(column, "target", "To predict two classes, use --loss logistic.")
    return column.to_numpy(int) if column.dtype.kind == "f" and (column % 1 == 0).all() else column.to_numpy()


def _weights(column: pd.Series) -> Any:
    weight = _numbers(column, "weight")
    if (weight < 0).any():
        raise InputError(f"The weight {column.name!r} is negative in row {column.index[weight.argmin()]}.")
    return weight


def _expansion(X: pd.DataFrame, weight: Any, fills: dict[str, Fill], unwanted: list[str]) -> QuadraticTerms:
    whole = QuadraticTerms().fit(X.fillna(fills) if fills else X, sample_weight=weight)
    whole.fills_ = fills
    dropped = {match(name, whole.terms_, "--exclude") for name in unwanted}
    return whole.restricted([term for term in whole.terms_ if term not in dropped])


def _dense_frame(table: Table | SparseTable, names: list[str], text: list[str]) -> pd.DataFrame:
    if isinstance(table, Table):
        return table.frame(names, text)
    check_cells(len(table.places) * len(names))
    return table.frame(names, text, dense=True)


def _sparse_features(table: SparseTable, names: list[str]) -> Encoded:
    return Encoded(Encoding(len(names), tuple(names), {}), table.matrix(names))


def load_data(path: str, options: TableOptions, classifies: bool, like: Data | None = None) -> Data:
    """With `like`, the table is a second one, whose columns are to be read and expanded as that one's were."""
    terms = like.expansion.terms_ if like and like.expansion else {}
    inherited = [name for name in like.names if name not in terms] if like else []
    levelled = (
        list(like.X.select_dtypes(exclude=["number", "bool"])) if like and not isinstance(like.X, Encoded) else []
    )
    table = options.open(path, [options.target, *inherited], verbatim=bool(options.factor or levelled))
    roles = _roles(table, options)
    features = [match(name, table.names, "The first table") for name in inherited] or roles.features
    text = [*roles.factors, *(match(name, table.names, "The first table") for name in levelled)]
    stays_sparse = isinstance(table, SparseTable) and options.degree == 1 and not text
    dense = [] if stays_sparse else features
    frame = _dense_frame(table, [*dense, *roles.fixed], text).astype(dict.fromkeys(roles.factors, "category"))
    filled = fillable(frame[dense], options.missing)
    rows = usable_rows(frame, options.missing, filled, roles.fixed)
    check_finite(rows)
    weight = None if roles.weights is None else _weights(rows[roles.weights])
    X: Any = rows[dense]
    fills: dict[str, Fill] = {}
    expansion = like.expansion if like else None
    if isinstance(table, SparseTable) and stays_sparse:
        X = _sparse_features(table, features)
    elif like:
        X = X.set_axis(inherited, axis=1)
    else:
        check_features(frame[dense], roles.factors)
        X, fills = plan_fills(X, filled, weight)
        expansion = _expansion(X, weight, fills, roles.unwanted_terms) if options.degree == 2 else None
    X = expansion.transform(X) if expansion else X
    chosen = {
        "include": match_all(options.include, _names(X), "--include"),
        "groups": [match_all([group], _names(X), "--group") for group in options.group],
    }
    return Data(
        X=X,
        y=_target(rows[roles.target], classifies),
        weight=weight,
        target=roles.target,
        dropped=len(frame) - len(rows),
        options={name: value for name, value in chosen.items() if value},
        expansion=expansion,
        fills=fills,
        na=options.tokens,
    )
