"""The model of all free columns, which the drop bound takes features out of."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr

from subsetopt.core.arrays import EPS, Floats
from subsetopt.core.qr import triangle

RANK_TOLERANCE = 128 * EPS  # the least distance at which a refit can tell a column from the others
FAINT = 1e-6  # with a column this close to the others, a subset could lean into a discarded direction


@dataclass(frozen=True)
class FullModel:
    """Dropping the set D raises `value` by at least b_D' inverse_DD^-1 b_D.

    In a singular design, a column that takes part in a dependency has a zero coefficient here and
    no link to the others. It then never leaves this model, which keeps the bound valid.
    """

    value: float
    coefficients: Floats
    inverse: Floats
    regular: bool  # no dependencies: `inverse` is that of the whole Gram matrix
    clean: bool  # no real direction is faint enough to be mistaken for a dependency


def full_model(residuals: Floats, lengths: Floats, noise: Floats) -> FullModel | None:
    """Fit the last row of `residuals` on the others, in the scale where each has unit length.

    `noise` is how far rounding may have moved each row in that scale. None if the columns are too
    ill-conditioned for the inverse to be trusted.
    """
    count = len(residuals) - 1
    ready = residuals.shape[1] <= count + 1 and not residuals[0, 1:].any() and not np.triu(residuals, 1).any()
    factor = (residuals if ready else triangle(residuals.copy())).T
    basis, spare = np.arange(count), np.empty((count, 0))
    if len(factor) <= count or np.abs(factor.diagonal()[:count]).min() < 1e-10:
        rotation, pivoted, order = qr(factor[:, :count], pivoting=True, check_finite=False)
        rank = int((np.abs(pivoted.diagonal()) > RANK_TOLERANCE).sum())
        if rank == 0:
            return None
        basis, spare = order[:rank], pivoted[:rank, rank:]
        factor = np.column_stack([pivoted[:, :rank], factor[:, count] @ rotation])
    rank, regular = len(basis), len(basis) == count
    upper, target = factor[:rank, :rank] / lengths[basis], factor[:, -1] / lengths[-1]
    root, failed = lapack.dtrtri(upper)
    inverse = root @ root.T
    error = 8 * EPS * np.sqrt(rank * rank * inverse.trace())  # relative, from inverting the factor
    error += 3 * noise[basis] @ np.sqrt(inverse.diagonal())  # and from the noise, in any change of the coefficients
    distinct = bool((inverse.diagonal() * (FAINT / lengths[basis]) ** 2).max() < 1)
    if failed or not error < 1e-2 or not (regular or distinct):
        return None
    coefficients = lapack.dtrtrs(upper, target[:rank])[0]
    rounding = 4 * EPS * np.sqrt(rank) * (1 + np.abs(coefficients).sum())
    rounding += noise[-1] + noise[basis] @ np.abs(coefficients)
    value = max(float(np.linalg.norm(target[rank:])) - rounding, 0.0) ** 2 * (1 - error) - 2 * rounding
    inverse *= 1 + error
    inverse.flat[:: rank + 1] *= 1 + 4 * EPS * rank**1.5
    if regular and not (np.diff(basis) < 0).any():
        return FullModel(value, coefficients, inverse, True, distinct)
    clean = np.abs(root @ spare).max(axis=1, initial=0) <= RANK_TOLERANCE / 4 * np.sqrt(inverse.diagonal())
    all_coefficients, all_inverse = np.zeros(count), np.eye(count)
    all_coefficients[basis[clean]] = coefficients[clean]
    all_inverse[np.ix_(basis[clean], basis[clean])] = inverse[np.ix_(clean, clean)]
    return FullModel(value, all_coefficients, all_inverse, regular, distinct)
