"""Each variable's effect on a model's linear predictor, with the other variables held at typical values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from subsetopt.data.encoding import Encoded, named_frame
from subsetopt.data.formula.encoding import filled
from subsetopt.data.formula.values import is_numeric, labels_of, own_order
from subsetopt.data.predictor import Predictor
from subsetopt.data.terms import QuadraticTerms
from subsetopt.data.weights import check_weights
from subsetopt.errors import InputError, listing, suggestion
from subsetopt.numerics.arrays import Floats, Table

CURVE_POINTS = 200
FEW_VALUES = 10  # a number with no more distinct values is shown at those alone
TAIL = 0.01  # the share of the rows at either end that a curve leaves out, since a spline is wild there


@dataclass(frozen=True)
class Effect:
    """The linear predictor at some values of one variable, less that at its reference value."""

    name: str
    kind: str  # "levels", "points" or "curve"
    values: Any  # the levels' names, or numbers
    changes: Floats  # a row for each value, and a column for each output
    reference: Any
    observed: pd.Series


@dataclass(frozen=True)
class _Variables:
    """The columns that a model's selected terms are made of."""

    frame: pd.DataFrame
    factors: set[str]
    predictor: Predictor
    expand: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy  # adds any squares and products

    def matrix(self, rows: pd.DataFrame) -> Floats:
        """Return the design columns of these rows that have a coefficient."""
        predictor = self.predictor
        block = predictor.encoding.matrix(self.expand(rows), predictor.method, predictor.support)[:, self._in_use]
        return np.asarray(block.toarray() if sparse.issparse(block) else block)

    @property
    def _in_use(self) -> Any:
        return np.flatnonzero(self.predictor.support[self.predictor.encoding.feature_of])

    @property
    def coefficients(self) -> Floats:
        return np.atleast_2d(self.predictor.coefficients)[:, self._in_use].T

    def defined(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Leave out the rows at which a formula's term is undefined, as 1 / x is at 0, or has a new level."""
        encoding: Any = self.predictor.encoding
        if not encoding.formula:
            return rows
        used = self.predictor.support
        masks = [mask for _, mask in (*encoding.undefined_terms(rows, used), *encoding.new_level_rows(rows, used))]
        return rows[~np.any(masks, axis=0)]


def obstacle(predictor: Predictor, X: Table, terms: QuadraticTerms | None = None) -> str:
    """Say why the model's effects cannot be computed from this table, or return "" if they can."""
    encoding = predictor.encoding
    if not predictor.support.any():
        return "The model has no feature, so there is no effect to draw."
    if sparse.issparse(X) or (isinstance(X, Encoded) and X.raw is None):
        return "Effects are drawn from a frame or a dense array, not from a sparse matrix."
    chosen = np.flatnonzero(predictor.support).tolist()
    if not encoding.formula and terms is None and any(map(encoding.parents.get, chosen)):
        return "The model has squares or products. Give the QuadraticTerms that made them as terms."
    return ""


def _columns(frame: pd.DataFrame, names: list[str], fills: dict[str, Any]) -> pd.DataFrame:
    """Return these columns, with a factor's missing values given their level. Missing numbers stay missing."""
    if lacking := [name for name in names if name not in frame.columns]:
        raise InputError(f"X lacks the column {listing(lacking)}, which the model needs.")
    levels = {name: fill for name, fill in fills.items() if isinstance(fill, str)}
    return filled(frame[names], levels).reset_index(drop=True)


def _variables(predictor: Predictor, X: Table, terms: QuadraticTerms | None) -> _Variables:
    encoding: Any = predictor.encoding
    frame = named_frame(X.raw.frame if isinstance(X, Encoded) and X.raw else X)
    fills = encoding.named_fills
    if encoding.formula:
        columns = _columns(frame, encoding.columns_for(predictor.support), fills)
        return _Variables(columns, encoding.factor_columns(predictor.support), predictor)
    if not encoding.given_names and frame.shape[1] == encoding.count:  # its columns go by position
        frame = frame.set_axis(list(encoding.names), axis=1)
    factors = set(map(encoding.name, encoding.levels))
    if terms is None:
        return _Variables(_columns(frame, predictor.selected, fills), factors, predictor.reduced())
    names = dict.fromkeys(part for name in predictor.selected for part in terms.terms_.get(name, [name]))
    expansion = terms.restricted(predictor.selected)
    return _Variables(_columns(frame, list(names), fills), factors, predictor.reduced(), expansion.transform)


def _kind(values: pd.Series, is_factor: bool) -> str:
    if is_factor or not is_numeric(values) or values.nunique() <= 2:
        return "levels"
    return "points" if values.nunique() <= FEW_VALUES else "curve"


def _typical(values: pd.Series, weights: Floats, kind: str) -> Any:
    """Return the commonest level, or the median of a number, which is a value that some row has."""
    codes, distinct = pd.factorize(values, sort=kind != "levels")
    totals = np.bincount(codes, weights)
    return distinct[totals.argmax() if kind == "levels" else np.searchsorted(totals.cumsum(), totals.sum() / 2)]


def _grid(values: pd.Series, kind: str, typical: Any) -> Any:
    if kind == "levels":
        distinct = values.drop_duplicates()
        return distinct.to_numpy()[np.argsort(pd.Index(own_order(values)).get_indexer(labels_of(distinct)))]
    if kind == "points":
        return np.unique(values.to_numpy(float))
    low, high = np.quantile(values.to_numpy(float), [TAIL, 1 - TAIL], method="nearest")
    low, high = (low, high) if low < high else (values.min(), values.max())
    grid = np.linspace(low, high, CURVE_POINTS)
    return np.union1d(grid.round() if (values % 1 == 0).all() else grid, [typical])


def _effect(variables: _Variables, observed: pd.Series, kind: str, typical: dict[str, Any]) -> Effect:
    name = str(observed.name)
    rows = variables.defined(pd.DataFrame(typical | {name: _grid(observed, kind, typical[name])}))
    if not (rows[name] == typical[name]).any():
        raise InputError("Effects cannot be drawn: a term is undefined where every variable has its typical value.")
    matrix = variables.matrix(rows)
    if kind == "levels":  # a factor's reference level is the one with no indicator
        values = labels_of(rows[name]).to_numpy()
        reference = np.count_nonzero(matrix, axis=1).argmin()
    else:
        values = rows[name].to_numpy()
        reference = (values == typical[name]).argmax()
    changes = (matrix - matrix[reference]) @ variables.coefficients
    return Effect(name, kind, values, changes, values[reference], observed)


def effects_of(
    predictor: Predictor, X: Table, names: Any = None, sample_weight: Any = None, terms: QuadraticTerms | None = None
) -> list[Effect]:
    """Compute the effects of the named variables, or of all that the model uses, with the largest effect first."""
    if cause := obstacle(predictor, X, terms):
        raise InputError(cause)
    variables = _variables(predictor, X, terms)
    weights = check_weights(sample_weight, len(variables.frame))
    observed = {str(name): values[weights > 0].dropna() for name, values in variables.frame.items()}
    if empty := [name for name, values in observed.items() if values.empty]:
        raise InputError(f"X has no value in the column {listing(empty)}, which the model needs.")
    wanted = list(observed) if names is None else [names] if isinstance(names, str) else list(names)
    if not wanted:
        raise InputError("There is no variable whose effect could be drawn.")
    for name in wanted:
        if name not in observed:
            raise InputError(f"No term of the model is made of {name!r}. {suggestion(str(name), list(observed))}")
    kinds = {name: _kind(values, name in variables.factors) for name, values in observed.items()}
    typical = {name: _typical(values, weights[values.index], kinds[name]) for name, values in observed.items()}
    effects = [_effect(variables, observed[name], kinds[name], typical) for name in wanted]
    return effects if names is not None else sorted(effects, key=lambda effect: -np.ptp(effect.changes, axis=0).max())
