"""Lower bounds on the values of subsets, in floating point with proved errors. docs/proofs.md derives each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from subsetopt.checker.columns import Columns, U
from subsetopt.numerics.arrays import Bools, Floats, Ints

HEAVY = 0.499  # three columns whose correlations are all below a half are independent (Gershgorin)
SHRINKS = (1e-9, 1e-8, 1e-7, 1e-6, 1e-4, 1e-2)  # of a proposed diagonal, which has no margin for our rounding
CHUNK = 2**20  # triples that are tested at once


def _eliminated(matrix: Floats, others: Floats) -> Floats | None:
    """The rows of a Cholesky factor for further columns, whose entries against the matrix's are `others`."""
    if not len(matrix):
        return others
    factor, failed = lapack.dpotrf(matrix, lower=True)
    return None if failed else blas.dtrsm(1.0, factor, others, lower=True)


def _gain(block: Floats, links: Floats) -> float:
    """Return the decrease in y's pivot from eliminating a block, or inf if the factorisation fails."""
    rows = _eliminated(block, links[:, None])
    return np.inf if rows is None else float(np.vdot(rows, rows))


def value_of(data: Columns, columns: Ints) -> float:
    factor, failed = lapack.dpotrf(data.shifted(np.append(columns, data.y)), lower=True)
    return 0.0 if failed else factor[-1, -1] ** 2 * (1 - 4 * U)


def values_without(data: Columns, columns: Ints, drops: list[Ints]) -> tuple[float, Floats] | None:
    """Bound from below the value of these columns, and that without each of `drops`. None if rounding is too large.

    A value is 1 over y's pivot in the inverse Gram matrix, once the dropped columns are eliminated from it. So a matrix
    above the inverse gives lower bounds.
    """
    size = len(columns) + 1
    factor, failed = lapack.dpotrf(data.shifted(np.append(columns, data.y)), lower=True, clean=True)
    if failed:
        return None
    root = lapack.dtrtri(factor, lower=True)[0]
    miss = np.linalg.norm(root @ factor - np.eye(size)) + 2 * size**1.5 * U * np.linalg.norm(root)
    if not miss < 0.01:
        return None
    inverse = root.T @ root
    inverse.flat[:: size + 1] *= 1 + 4 * size * (size + 4) * U  # for that product, and for the eliminations below
    firsts = np.array([places[0] for places in drops], dtype=np.int64)
    gains = inverse[-1, firsts] ** 2 / inverse[firsts, firsts]
    for number, places in enumerate(drops):
        if len(places) > 1:
            gains[number] = _gain(inverse[places][:, places], inverse[-1, places])
    pivots = inverse[-1, -1] - gains
    scale = (1 - 1.01 * miss) ** 2 * (1 - 8 * U)
    return (scale / inverse[-1, -1], scale / pivots) if (pivots > 0).all() else None


def values_with(data: Columns, held: Ints, free: Ints, firsts: Ints) -> Floats:
    """Bound from below the value of the held columns plus each feature. `firsts` are the features' starts in `free`."""
    widths = np.diff(firsts, append=len(free))
    size = len(held) + int(widths.max()) + 1
    both = np.append(free, data.y)
    rows = _eliminated(data.shifted(held, size), data.gram(held, both))
    if rows is None:
        return np.zeros(len(firsts))
    pivots = data.diagonal[both] - data.shift(both, size) - np.einsum("ij,ij->j", rows, rows)
    links = data.gram(both[-1:], free)[0] - rows[:, -1] @ rows[:, :-1]
    gains = np.divide(links[firsts] ** 2, pivots[firsts], out=np.full(len(firsts), np.inf), where=pivots[firsts] > 0)
    for number in np.flatnonzero(widths > 1):
        block = slice(firsts[number], firsts[number] + widths[number])
        gains[number] = _gain(data.shifted(free[block], size) - rows[:, block].T @ rows[:, block], links[block])
    return np.maximum(pivots[-1] - gains, 0.0) * (1 - 4 * U)


def _failing_triples(matrix: Floats, pairs: Ints) -> Iterator[list[int]]:
    """Yield the triples, each a pair and a third column, on which the Cholesky factorisation fails."""
    diagonal = matrix.diagonal()
    for part in np.array_split(pairs, len(pairs) * len(matrix) // CHUNK + 1):
        (one, other) = part.T
        each = np.arange(len(part))
        first = matrix[one] / np.sqrt(diagonal[one, None])
        pivots = diagonal - first**2
        second = (matrix[other] - first[each, other, None] * first) / np.sqrt(pivots[each, other, None])
        pivots -= second**2
        pivots[each, one] = pivots[each, other] = 1.0
        for pair, third in np.argwhere(~(pivots > 0)).tolist():
            yield [one[pair], other[pair], third]


def suspects(data: Columns, held: Ints, free: Ints, picks: int, limit: float) -> Iterator[list[int]] | None:
    """The places of all sets of two or three free columns that may take the held ones below the limit.

    A set does not if the Gram matrix of all three parts, with the limit taken off y's entry, is positive definite. None
    if that cannot be shown even of the held columns alone.
    """
    base = np.append(held, data.y)
    size = len(held) + 4
    matrix = data.shifted(base, size)
    matrix[-1, -1] -= limit
    if (rows := _eliminated(matrix, data.gram(base, free))) is None:
        return None
    matrix = data.shifted(free, size) - rows.T @ rows
    roots = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
    pairs = np.argwhere(np.tril(~(np.abs(matrix) < (HEAVY if picks == 3 else 1 - 8 * U) * np.outer(roots, roots)), -1))
    return _failing_triples(matrix, pairs) if picks == 3 else iter(pairs.tolist())


class Separable(NamedTuple):
    """A separable bound: the value of any set of columns is at least `constant` less the sum of their `worths`."""

    constant: float
    worths: Floats


def ridge_bound(data: Columns, columns: Ints, coefficients: Floats) -> Separable:
    """Build a bound by weak duality, with the residual of these coefficients on unit columns as the dual point."""
    block = data.rows[columns]
    vector = data.rows[-1] - coefficients / np.maximum(np.linalg.norm(block, axis=1), 1e-100) @ block
    square = float(vector @ vector)
    links = data.rows @ vector
    error = 2 * data.row_error * np.sqrt(square)
    worths = np.divide(
        (np.abs(links) + error) ** 2, data.ridges, out=np.full(len(links), np.inf), where=data.ridges > 0
    )
    return Separable(2 * (links[-1] - error) - square * (1 + data.row_error), worths * (1 + 8 * U))


class Perspective(NamedTuple):
    """A perspective relaxation for subsets that hold `included`, and otherwise only columns that are `covered`.

    With the included columns eliminated, their Gram matrix, scaled to a unit diagonal, is at least `matrix`. That is
    positive semidefinite even without `diagonal`, which has been taken out of it.
    """

    included: Ints  # features
    covered: Bools
    columns: Ints
    matrix: Floats
    diagonal: Floats
    links: Floats  # with y
    scale: float  # y's pivot

    def at(self, places: Ints, values: Floats) -> Separable:
        """Linearise at a point g, by b'Q b >= 2 g'Q b - g'Q g, which leaves a bound that separates by column."""
        product = values @ self.matrix[places]
        reach = 1 + float(np.abs(values).sum())
        error = 4 * (len(places) + 4) * U * reach
        worths = np.zeros(len(self.covered))
        worths[self.columns] = (np.abs(self.links - product) + error) ** 2 / self.diagonal * self.scale * (1 + 8 * U)
        return Separable((1 - values @ product[places] - 2 * error * reach) * self.scale, worths)


def perspective(
    data: Columns, included: Ints, held: Ints, covered: Bools, columns: Ints, shares: Floats
) -> Perspective | None:
    """Build a perspective relaxation, or return None unless nearly all of the proposed diagonal can be taken out.

    `held` spans the included features.
    """
    both = np.append(columns, data.y)
    size = len(held) + len(columns) + 1
    if (rows := _eliminated(data.shifted(held, size), data.gram(held, both))) is None:
        return None
    matrix = data.shifted(both, size) - rows.T @ rows
    pivots = matrix.diagonal().copy()
    margin = 4 * size * (size + 4) * U
    if not ((pivots > 0).all() and (shares > 1e-100).all()):
        return None
    matrix /= np.outer(np.sqrt(pivots), np.sqrt(pivots))
    if np.abs(matrix).max() > 1.01:
        return None
    # The shift has lowered every eigenvalue by up to this, and the margins are for the scaling and for the test.
    lowered = 2 * data.shift(columns, size) / pivots[:-1] + 4 * margin
    for shrink in SHRINKS:
        diagonal = (shares - lowered) * (1 - shrink)
        rest = matrix[:-1, :-1] - np.diag(diagonal + margin)
        if (diagonal > 0).all() and not lapack.dpotrf(rest - margin * np.eye(len(rest)), lower=True)[1]:
            keep = 1 - margin  # of y's pivot
            return Perspective(
                included, covered, columns, rest, diagonal, matrix[-1, :-1] / np.sqrt(keep), pivots[-1] * keep
            )
    return None
