"""From the user's table to the numbers that a claim is about."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from subsetopt.checker.format import MOST_CELLS, checksums
from subsetopt.data.encoding import Encoded, Encoding, as_frame, encode, named_frame
from subsetopt.data.factors import respelled
from subsetopt.data.formula.learning import encode_terms
from subsetopt.data.formula.parsing import parse_formula
from subsetopt.data.formula.tokens import tokens_of
from subsetopt.data.formula.values import is_numeric, labels_of
from subsetopt.data.rows import check_offset, check_target, check_weights
from subsetopt.errors import InputError, ProofError, listing
from subsetopt.numerics.arrays import Floats, Table

OTHER_DATA = "It is for other data"
SAME_WAY = (
    "Any squares and products must be made from columns in their first order. For a proof from the command line, "
    "subsetopt verify makes them, and handles missing values as the fit did."
)


class Role(NamedTuple):
    """The target, the weights or the offset, as the caller gave them."""

    name: str | None  # None unless the data bear it out


class Numbers(NamedTuple):
    claim: dict[str, Any]  # with the names that the table itself has for features and columns
    encoding: Encoding
    raw: Floats  # a row for each design column and last for y, less any offset
    weights: Floats  # rows of zero weight are left out of both
    target_role: Role
    weights_role: Role | None
    offset_role: Role | None  # of an offset besides those of a formula
    unused: list[str]  # columns of X that are no features


def _in_claimed_order(text: pd.Series, levels: list[str]) -> pd.Categorical:
    """Order a factor's levels as the claim does, since a file keeps neither their order nor whether 1 was 1.0.

    No two of the table's levels become one, so the claim can choose the reference level and nothing more.
    """
    alike = respelled(text, levels)
    if alike.nunique() == text.nunique():
        text = alike
    unlisted = sorted(set(text) - set(levels))  # those that are pooled
    return pd.Categorical(text, [*levels, *unlisted])


def _with_claimed_levels(frame: pd.DataFrame, claim: dict[str, Any]) -> pd.DataFrame:
    """Apply the claim's order of levels. A column of numbers stays one, whatever the claim takes it for."""
    frame = frame.copy(deep=False)
    names = list(frame.columns) if claim["formula"] is not None else claim["features"]
    for position, name in enumerate(names):
        if name in claim["levels"]:
            values = frame.iloc[:, position]
            if not is_numeric(values) and not values.hasnans:
                text = labels_of(values) if claim["formula"] is not None else values.astype(str)
                frame.isetitem(position, _in_claimed_order(text, claim["levels"][name]))
    return frame


def _encoded(claim: dict[str, Any], X: Table) -> Encoded:
    """Encode the table as the claim says. A frame's columns are matched by name, in any order."""
    if isinstance(X, Encoded):
        return X
    frame = as_frame(X)
    names = claim["features"]
    pooling = {"min_level_rows": claim["min_level_rows"]}
    excluded = np.isin(claim["groups"], claim["exclude"])
    if claim["formula"] is not None:
        frame = _with_claimed_levels(named_frame(X), claim)
        return encode_terms(
            frame, parse_formula(claim["formula"], list(frame)), claim["intercept"], excluded, **pooling
        )
    if frame is not None and claim["named"]:
        frame = frame.rename(columns=str)
        if missing := [name for name in names if name not in frame.columns]:
            raise InputError(f"the table lacks {listing(missing)}.")
        X = frame = frame[names]
    if np.shape(X)[1:] != (len(names),):
        raise InputError(f"it has {len(names)} features, but X has the shape {np.shape(X)}.")
    return encode(X if frame is None else _with_claimed_levels(frame, claim), claim["intercept"], excluded, **pooling)


def _check_encoding(claim: dict[str, Any], encoding: Encoding) -> None:
    """Refuse a claim whose formula, intercept or pooling differs from that of an already encoded table."""
    formula = encoding.formula
    used = None if formula is None else tokens_of(formula.text)
    claimed = None if claim["formula"] is None else tokens_of(claim["formula"])
    if used != claimed:
        raise ProofError(f"Its formula is {claim['formula']!r}, but the table's is {formula and formula.text!r}.")
    if formula is not None and claim["intercept"] and not formula.intercept:
        raise ProofError("It has an intercept, but its formula has none.")
    if claim["min_level_rows"] != encoding.min_level_rows:
        raise ProofError(
            f"Its min_level_rows is {claim['min_level_rows']}, but the table's is {encoding.min_level_rows}."
        )


def _without_parentheses(names: list[str]) -> list[str]:
    return [name.replace("(", "").replace(")", "") for name in names]


def _with_table_names(claim: dict[str, Any], encoding: Encoding) -> dict[str, Any]:
    """Put the table's names in place of the file's. Those of a bare array are x0, x1 and so on."""
    features = list(encoding.names)
    columns = [encoding.column_name(column) for column in range(len(encoding.feature_of))]
    comparable = encoding.given_names is not None and (claim["named"] or claim["formula"] is not None)
    # Files of release 0.2.0 and before name a term without the parentheses that it does not need.
    spelling = _without_parentheses if encoding.formula else list
    for actual, claimed in ((features, claim["features"]), (columns, claim["columns"])):
        if len(actual) != len(claimed) or (comparable and spelling(actual) != spelling(claimed)):
            if differing := sorted(set(actual) ^ set(claimed)):
                raise ProofError(f"{OTHER_DATA}: its columns or their levels differ, at {listing(differing)}.")
            raise ProofError(f"The table's columns or levels are in another order than its {listing(claimed)}.")
    return claim | {"features": features, "columns": columns}


def _role(values: Any, claimed: str | None, X: Table) -> Role:
    """Name these values as the caller did, or else as the claim does if X has them in a column of that name."""
    name = getattr(values, "name", None)
    if isinstance(name, str) and name:
        return Role(name)
    if claimed in list(getattr(X, "columns", ())) and np.array_equal(np.asarray(X[claimed]), np.asarray(values)):
        return Role(claimed)
    return Role(None)


def _offset_role(offset: Any, claim: dict[str, Any], X: Table) -> Role | None:
    if offset is None:
        return None
    role = _role(offset, claim["offset"], X)
    # With an encoded table, the formula's own offsets come as this argument too.
    is_the_formulas = isinstance(X, Encoded) and X.encoding.formula and X.encoding.formula.offsets and not role.name
    return None if is_the_formulas else role


def _check_same(claim: dict[str, Any], raw: Floats) -> None:
    sums, slack = checksums(raw.T), 1e-13 * checksums(np.abs(raw.T))  # programs differ in the last digit they read
    labels = [*(f"the column {name!r}" for name in claim["columns"]), "the target or the offset", "the weights"]
    if len(changed := np.flatnonzero(~(np.abs(sums - claim["checksums"]) <= slack))):
        raise ProofError(f"{OTHER_DATA}: a cell or the order of the rows differs in {labels[changed[0]]}.")
    peaks = np.abs(raw).max(axis=1)
    if len(extreme := np.flatnonzero((peaks > 1e140) | ((peaks > 0) & (peaks < 1e-120)))):
        raise ProofError(f"The checker cannot square {labels[extreme[0]]}. Change its units.")


def numbers_of(claim: dict[str, Any], X: Table, y: Any, sample_weight: Any, offset: Any) -> Numbers:
    try:
        table = _encoded(claim, X)
    except InputError as error:
        raise ProofError(f"{OTHER_DATA}: {error} {SAME_WAY}") from error
    encoding = table.encoding
    (rows, count) = table.matrix.shape
    if rows != claim["rows"]:
        raise ProofError(f"{OTHER_DATA}: it has {claim['rows']:,} rows, but the table has {rows:,}.")
    if rows * count > MOST_CELLS:
        raise ProofError(f"The table has {rows * count:,} cells, past the checker's limit of {MOST_CELLS:,}.")
    _check_encoding(claim, encoding)
    claim = _with_table_names(claim, encoding)
    left_side = encoding.formula and encoding.formula.target
    target_role = Role(left_side.name) if left_side else _role(y, claim["target"], X)
    weights_role = None if sample_weight is None else _role(sample_weight, claim["weights"], X)
    offset_role = _offset_role(offset, claim, X)
    y = encoding.target(X, y)
    offset = encoding.offset(X, offset)
    for role, given in (("weights", sample_weight), ("offset", offset)):
        if given is None and claim[role] is not None:
            raise ProofError(f"It was made with {role} ({claim[role]!r}), and needs the same here.")
    raw = np.empty((count + 2, rows))
    raw[:count] = table.matrix.T.toarray() if sparse.issparse(table.matrix) else table.matrix.T
    raw[-2] = check_target(y, rows) - (0.0 if offset is None else check_offset(offset, rows))
    raw[-1] = check_weights(sample_weight, rows)
    _check_same(claim, raw)
    raw[claim["blank"]] = 0.0
    kept = raw[-1] > 0
    in_use = {*claim["features"], *(role.name for role in (target_role, weights_role, offset_role) if role)}
    by_name = claim["named"] and encoding.formula is None
    return Numbers(
        claim=claim,
        encoding=encoding,
        raw=raw[:-1] if kept.all() else raw[:-1, kept],
        weights=raw[-1, kept],
        target_role=target_role,
        weights_role=weights_role,
        offset_role=offset_role,
        unused=[name for name in map(str, getattr(X, "columns", ())) if name not in in_use] if by_name else [],
    )
