"""The checks of a covariance matrix that a user gives."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import eigh

from subsetopt.data.encoding import named_frame
from subsetopt.data.tally import MOST_COLUMNS
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import EPS, Bools, Floats
from subsetopt.numerics.moments import Moments
from subsetopt.numerics.tolerances import EXACT_LENGTH

ASYMMETRY = 1e-12  # between two copies of one correlation: more is not the rounding of double precision
EIGENVALUE_ROUNDING = 8 * EPS  # times the largest eigenvalue and the root of the matrix's size


def square(covariance: Any) -> pd.DataFrame:
    """Return the matrix with its rows in the order of its columns."""
    frame = named_frame(covariance)
    if frame.shape[0] != frame.shape[1]:
        raise InputError(f"A covariance matrix is square, but this has {len(frame)} rows and {frame.shape[1]} columns.")
    if len(frame) > MOST_COLUMNS:
        raise InputError(f"A covariance matrix may have {MOST_COLUMNS:,} columns at most; got {len(frame):,}.")
    if words := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]:
        raise InputError(f"A covariance matrix holds only numbers, but {listing(words)} does not.")
    if frame.index.equals(pd.RangeIndex(len(frame))):
        return frame
    frame = frame.rename(index=str)
    if odd := sorted(set(frame.index) ^ set(frame.columns)):
        raise InputError(f"The matrix must have the same names on its rows and columns, but one lacks {listing(odd)}.")
    return frame.loc[frame.columns]


def _correlations(matrix: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """Return the correlations and the standard deviations, once the entries are checked."""
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"The covariance of {names[row]!r} and {names[column]!r} is {matrix[row, column]}.")
    variances = matrix.diagonal()
    if len(odd := np.flatnonzero((variances < 0) | ((variances == 0) & matrix.any(axis=0)))):
        raise InputError(
            f"The matrix is not positive semidefinite: {names[odd[0]]!r} has the variance {variances[odd[0]]:g}, and "
            f"covariances of up to {np.abs(matrix[odd[0]]).max():g}."
        )
    deviations = np.sqrt(variances)
    units = np.where(deviations > 0, deviations, 1.0)
    correlations = matrix / units / units[:, None]
    differences = np.abs(correlations - correlations.T)
    row, column = np.unravel_index(differences.argmax(), matrix.shape)
    if differences[row, column] > ASYMMETRY:
        raise InputError(
            f"The matrix is not symmetric: for {names[row]!r} and {names[column]!r} it has {matrix[row, column]:.12g} "
            f"and {matrix[column, row]:.12g}, whose correlations differ by {differences[row, column]:.2g}."
        )
    return (correlations + correlations.T) / 2, deviations


def _means(means: Any, names: list[str]) -> Floats:
    if means is None:
        return np.zeros(len(names))
    if isinstance(means, Mapping | pd.Series):
        by_name = pd.Series(means).rename(index=str)
        if lacking := [name for name in names if name not in by_name]:
            raise InputError(f"means lacks {listing(lacking)}.")
        means = by_name[names]
    values = np.asarray(means, dtype=np.float64)
    if values.shape != (len(names),) or not np.isfinite(values).all():
        raise InputError(f"means needs a finite number for each of the {len(names)} columns, the target among them.")
    return values


def _check_semidefinite(correlations: Floats, names: list[str]) -> tuple[Floats, float]:
    """Return the eigenvalues, and how far rounding may move one."""
    values = np.linalg.eigvalsh(correlations)
    rounding = float(EIGENVALUE_ROUNDING * values[-1] * np.sqrt(len(values)))
    if values[0] < -rounding:
        leading = np.argsort(-np.abs(eigh(correlations, subset_by_index=[0, 0])[1][:, 0]))[:3]
        raise InputError(
            f"The matrix is not positive semidefinite: as correlations, its least eigenvalue is {values[0]:.3g}, "
            f"mostly along {listing(names[place] for place in leading)}. Rounded entries do that, and so do entries "
            f"from different samples. Give more digits, or raise each variance by over {-values[0]:.3g} of itself."
        )
    return values, rounding


def _factor(correlations: Floats, is_target: Bools, rounding: float) -> tuple[Floats, Floats]:
    """Return a row for each column with these products, and the features' eigenvalues that are not taken for 0.

    The features are factorised alone. A dependency that took in a target, however slightly, would be an exact fit.
    """
    values, vectors = np.linalg.eigh(correlations[np.ix_(~is_target, ~is_target)])
    roots, vectors = np.sqrt(values[values > rounding]), vectors[:, values > rounding]
    explained = correlations[np.ix_(is_target, ~is_target)] @ vectors / roots
    left, directions = np.linalg.eigh(correlations[np.ix_(is_target, is_target)] - explained @ explained.T)
    # What is left of a target is 0 only if that is certain. Large coefficients magnify the rounding in it.
    doubt = rounding * (1 + ((explained / roots) ** 2).sum())
    left = np.where(left > doubt, left, 0.0) if doubt < EXACT_LENGTH**2 else np.maximum(left, rounding)
    factor = np.zeros((len(correlations), len(roots) + len(left)))
    factor[~is_target, : len(roots)] = vectors * roots
    factor[is_target] = np.hstack([explained, directions * np.sqrt(left)])
    return factor, roots**2


def moments_of_covariance(frame: pd.DataFrame, rows: int, targets: Collection[str], means: Any) -> Moments:
    """Return the moments of a `square` matrix. An eigenvalue within rounding of 0 is taken for a dependency.

    A matrix holds half the digits of its factor. To first order, the factor that reproduces it exactly differs from
    the computed one by the rounding over the singular values, and that counts as the columns' error.
    """
    names = list(frame.columns)
    correlations, deviations = _correlations(frame.to_numpy(np.float64, na_value=np.nan), names)
    values, rounding = _check_semidefinite(correlations, names)
    factor, of_features = _factor(correlations, frame.columns.isin(targets), rounding)
    kept = np.append(values[values > rounding], of_features)
    error = EPS * max(values[-1], 2.0) * np.sqrt((1 / kept).sum())
    lengths = deviations * np.sqrt(rows - 1)
    return Moments.of_spread(factor * lengths[:, None], error * lengths, _means(means, names), rows)
