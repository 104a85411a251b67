"""The model of all free columns, which the drop bound takes features out of."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr

from subsetopt.numerics.arrays import EPS, Floats, Ints
from subsetopt.numerics.qr import triangle
from subsetopt.numerics.rank import RankAnalysis
from subsetopt.numerics.tolerances import DISTINCT_COLUMN, NEAR_DEPENDENT, RANK_TOLERANCE

MOST_NULLS = 64  # with more dependencies than this, carrying them costs more than it gains
NULL_VARIANCE = 100.0  # along a dependency, as under a ridge of 0.01; it only guides the branching


@dataclass(frozen=True)
class FullModel:
    """The least-squares fit of all free columns.

    Dropping a set D that no null vector touches raises `value` by at least b_D' inverse_DD^-1 b_D.
    """

    value: float
    coefficients: Floats
    inverse: Floats
    nulls: Floats  # one dependency in each row, with a largest entry of 1
    null_noise: Floats  # for each column, the size up to which an entry of those is rounding
    regular: bool  # no dependencies: `inverse` is that of the whole Gram matrix
    clean: bool  # no real direction is short enough to be mistaken for a dependency

    @property
    def costs(self) -> Floats:
        """The increase of the value from dropping each column alone."""
        return np.where(self.nulls.any(axis=0), 0.0, self.coefficients**2 / self.inverse.diagonal())


class Split(NamedTuple):
    """The columns as a basis, and the spare ones as its combinations."""

    basis: Ints
    spare: Ints
    shares: Floats  # a column for each spare one
    factor: Floats  # triangular: of the remains of near dependencies, then the basis, then y
    remains: Floats  # a row for each of those: how it is made of the columns


def _split(factor: Floats) -> Split | None:
    """Take the dependencies out of the columns of `factor`, of which the last is y.

    A near dependency, such as shares that sum to 100 in single precision, is made exact. What is left of the spare
    column joins every model, which can only lower any subset's value. Being a small difference, it is noisier.
    """
    analysis = RankAnalysis(factor.T[:-1], np.full(factor.shape[1] - 1, RANK_TOLERANCE / 2), near=True)
    basis = analysis.basis
    if not len(basis):
        return None
    remains = analysis.nulls[analysis.ambiguous]
    if len(remains):  # several may be one and the same
        pivoted, order = qr(factor[:, :-1] @ remains.T, mode="r", pivoting=True, check_finite=False)
        remains = remains[order[: np.count_nonzero(np.abs(pivoted.diagonal()) > RANK_TOLERANCE)]]
        remains /= np.linalg.norm(factor[:, :-1] @ remains.T, axis=0)[:, None]
    if len(remains) + len(basis) > len(factor):
        return None
    whole = triangle(np.vstack([remains @ factor.T[:-1], factor.T[basis], factor.T[-1]])).T
    return Split(basis, analysis.spare, analysis.shares, whole, remains)


def _fit(factor: Floats, lengths: Floats, noise: Floats) -> FullModel | None:
    """The model of independent columns, with every quantity rounded to the safe side."""
    rank = len(lengths) - 1
    upper = factor[:rank, :rank] / lengths[:-1]
    target = factor[:, -1] / lengths[-1]
    root, failed = lapack.dtrtri(upper)
    inverse = root @ root.T
    error = 8 * EPS * np.sqrt(rank * rank * inverse.trace())  # relative, from inverting the factor
    error += 3 * noise[:-1] @ np.sqrt(inverse.diagonal())  # and from the noise, in any change of the coefficients
    if failed or not error < 1e-2:
        return None
    distinct = bool((inverse.diagonal() * (DISTINCT_COLUMN / lengths[:-1]) ** 2).max() < 1)
    coefficients = lapack.dtrtrs(upper, target[:rank])[0]
    rounding = 4 * EPS * np.sqrt(rank) * (1 + np.abs(coefficients).sum())
    rounding += noise[-1] + noise[:-1] @ np.abs(coefficients)
    value = max(float(np.linalg.norm(target[rank:])) - rounding, 0.0) ** 2 * (1 - error) - 2 * rounding
    inverse *= 1 + error
    inverse.flat[:: rank + 1] *= 1 + 4 * EPS * rank**1.5
    return FullModel(value, coefficients, inverse, np.empty((0, rank)), np.zeros(rank), True, distinct)


def _with_spare(model: FullModel, split: Split, lengths: Floats) -> FullModel:
    """Put the spare columns back, with the null vectors that tie them to the basis."""
    basis = split.basis
    spare = split.spare
    count = len(lengths)
    coefficients = np.zeros(count)
    inverse = np.zeros((count, count))
    nulls = np.zeros((len(spare), count))
    coefficients[basis], inverse[np.ix_(basis, basis)] = model.coefficients, model.inverse
    nulls[:, basis], nulls[np.arange(len(spare)), spare] = -split.shares.T * lengths[basis], lengths[spare]
    nulls /= np.abs(nulls).max(axis=1, keepdims=True, initial=0.0)
    collinear = np.flatnonzero(nulls.any(axis=0))
    null_noise = RANK_TOLERANCE / 2 * np.sqrt(inverse.diagonal().clip(1.0))
    if len(spare) > MOST_NULLS:  # with no coefficient and no link to the others, these columns never leave the model
        coefficients[collinear], inverse[collinear], inverse[:, collinear] = 0.0, 0.0, 0.0
        inverse[collinear, collinear], nulls = 1.0, nulls[:0]
    elif len(spare):  # moving along the null vectors changes no fit, so take the least coefficients
        directions = np.linalg.qr(nulls[:, collinear].T)[0]
        largest = inverse.diagonal()[collinear].max()
        along = directions @ directions.T
        coefficients[collinear] -= along @ coefficients[collinear]
        inverse[collinear] -= along @ inverse[collinear]
        inverse[:, collinear] -= inverse[:, collinear] @ along
        inverse[np.ix_(collinear, collinear)] += NULL_VARIANCE * along
        inverse[collinear, collinear] += 4 * EPS * count**1.5 * (largest + NULL_VARIANCE)
    clean = model.clean and not len(split.remains)
    return replace(
        model,
        coefficients=coefficients,
        inverse=inverse,
        nulls=nulls,
        null_noise=null_noise,
        regular=not len(spare),
        clean=clean,
    )


def full_model(residuals: Floats, lengths: Floats, noise: Floats) -> FullModel | None:
    """Fit the last row of `residuals` on the others, in the scale where each has unit length.

    `noise` is how far rounding may have moved each row in that scale. None if the columns are too ill-conditioned for
    the inverse to be trusted.
    """
    count = len(residuals) - 1
    ready = residuals.shape[1] <= count + 1 and not residuals[0, 1:].any() and not np.triu(residuals, 1).any()
    factor = (residuals if ready else triangle(residuals.copy())).T
    if len(factor) > count and np.abs(factor.diagonal()[:count]).min() >= NEAR_DEPENDENT:
        return _fit(factor, lengths, noise)
    if (split := _split(factor)) is None:
        return None
    kept = np.append(split.basis, count)
    first = len(split.remains)
    inherited = np.abs(split.remains) @ (noise * lengths)[:-1]
    model = _fit(split.factor, np.append(np.ones(first), lengths[kept]), np.append(inherited, noise[kept]))
    if model is None or (len(split.spare) and not model.clean):
        return None
    model = replace(model, coefficients=model.coefficients[first:], inverse=model.inverse[first:, first:])
    return _with_spare(model, split, lengths[:-1])
