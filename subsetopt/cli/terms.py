"""What --formula and --degree make of a table's columns."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from subsetopt.cli.missing import LEVEL
from subsetopt.cli.notices import notice
from subsetopt.cli.table_options import TableOptions
from subsetopt.data.encoding import Fill
from subsetopt.data.factors import levels_of
from subsetopt.data.formula.expressions import Expression
from subsetopt.data.formula.parsing import Formula, names_in
from subsetopt.data.formula.tokens import quoted
from subsetopt.data.formula.values import labels_of, own_order
from subsetopt.data.reader.names import key, match, split_lists
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError, listing

NO_TERM = "the formula has no such term"


def check_target_options(options: TableOptions) -> None:
    """Require exactly one of --target and a formula's left side, and refuse --degree 2 with a formula."""
    left = names_in(options.formula)[0] if options.formula is not None else []
    if left and options.target:
        raise InputError("The formula has a left side, so leave out --target.")
    if not left and not options.target:
        raise InputError('Say what to predict, with --target COLUMN or a --formula such as "y ~ a + b".')
    if options.formula is not None and options.degree == 2:
        raise InputError('--degree 2 does not go with --formula. There, "y ~ .^2" has the products of all pairs.')


def typed_terms(options: TableOptions, columns: Collection[str]) -> list[str]:
    """Return the names in --exclude that are to be looked for among the terms, and not among the columns."""
    typed = split_lists(options.exclude, columns)
    if options.formula is not None:
        known = set(map(key, columns))
        return [name for name in typed if key(name) not in known]
    return [name for name in typed if options.degree == 2 and name not in columns and re.search(r":|\^2$", name)]


def excluded_terms(formula: Formula, columns: Sequence[str], terms: Sequence[str]) -> list[str]:
    """Return the formula's terms to exclude. An excluded column that it spells out must be a term by itself."""
    spelled = [name for name in columns if any(name in node.columns for node in formula.variables)]
    for name in spelled:
        if any(name in node.columns for node, term in _members(formula) if term != name):
            raise InputError(f"--exclude names {name!r}, but the formula makes terms of it. Take them out there.")
    return [*spelled, *(match(name, formula.names, "--exclude", NO_TERM) for name in terms)]


def _members(formula: Formula) -> list[tuple[Expression, str]]:
    named = zip(formula.terms, formula.names, strict=True)
    return [(formula.variables[variable], name) for term, name in named for variable in term]


def _declared(node: Expression) -> str | None:
    """Return the column that this C(), factor() or relevel() call makes a factor, or None for any other node."""
    inner = node
    while inner.head in ("C", "factor", "relevel"):
        inner = inner.parts[0]
    return inner.value if inner is not node and inner.head == "column" else None


def factor_columns(formula: Formula) -> tuple[list[str], list[str]]:
    """The columns that the formula declares factors: those that it uses in no other way, and the rest."""
    declared = dict.fromkeys(filter(None, map(_declared, formula.variables)))
    others = {
        *formula.row_columns,
        *(name for node in formula.variables if not _declared(node) for name in node.columns),
    }
    return [name for name in declared if name not in others], [name for name in declared if name in others]


def as_categories(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Make these columns categorical, so that --missing gives them a level and not a mean."""
    frame = frame.copy(deep=False)
    for name in names:
        frame[name] = pd.Categorical(labels_of(frame[name]), own_order(frame[name]))
    return frame


def _check_part(column: pd.Series, refusal: str) -> None:
    """Raise an error that names the cause, if this column can enter no square or product."""
    if column.nunique() < 2:
        raise InputError(f"{refusal}, but {column.name!r} is constant, so it enters no square or product.")
    levels = () if column.dtype.kind in "biuf" else levels_of(column, str(column.name), skip_missing=True)
    if len(levels) > 2:
        cause = (
            f"{refusal}, but {column.name!r} has {len(levels)} levels, and a factor of more than two enters no term."
        )
        if len(levels) == 3 and LEVEL in levels:
            raise InputError(f"{cause} The third is {LEVEL}: use --missing drop, or fill in that column in the file.")
        raise InputError(f"{cause} Use --formula, or give the level that you need a column of its own, of 0 and 1.")


def _feature(name: str, names: Collection[str], role: str, X: pd.DataFrame) -> str:
    """Match a typed name to one of the `names`. A product of columns of X may be typed in either order."""
    if name in names:
        return name
    known = set(map(key, names))
    columns = {key(column): column for column in X.columns}
    typed = [name.removesuffix("^2")] * 2 if name.endswith("^2") else name.split(":")
    if key(name) in known or len(typed) != 2 or not all(key(part) in columns for part in typed):
        return match(name, names, role)
    one, other = (columns[key(part)] for part in typed)
    for term in (f"{one}^2",) if one == other else (f"{one}:{other}", f"{other}:{one}"):
        if term in names:
            return term
    refusal = f"{role} names {name!r}"
    for part in (one, other):
        _check_part(X[part], refusal)
    if one == other and X[one].nunique() == 2:
        raise InputError(f"{refusal}, but {one!r} has only two values, so it is not squared.")
    raise InputError(f"{refusal}, which is a feature only with --degree 2, and if it is not excluded.")


def named_features(typed: list[str], names: Collection[str], role: str, X: pd.DataFrame | None) -> list[str]:
    """Match typed names to features. X holds the columns that --degree 2 would multiply, or is None for a formula."""
    items = split_lists(typed, names)
    return [match(name, names, role, NO_TERM) if X is None else _feature(name, names, role, X) for name in items]


def expansion_of(
    X: pd.DataFrame, weight: Any, fills: dict[str, Fill], unwanted: list[str], options: TableOptions
) -> QuadraticTerms:
    whole = QuadraticTerms(new_levels=options.new_levels or "error")
    whole.fit(X.fillna(fills) if fills else X, sample_weight=weight)
    whole.fills_ = fills
    dropped = {_feature(name, whole.terms_, "--exclude", X) for name in unwanted}
    if whole.left_out_:
        notice(
            f"--degree 2 leaves factors of three or more levels out of its products: {listing(whole.left_out_)}. For "
            f"theirs use --formula in its place, such as '~ .^2' or '~ . + {quoted(whole.left_out_[0])}:.'."
        )
    return whole.restricted([term for term in whole.terms_ if term not in dropped])
