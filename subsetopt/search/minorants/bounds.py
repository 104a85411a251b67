"""The bounds on which a node is pruned or a piece is ruled out, each less its rounding.

If G - D is positive semidefinite, then for any centre g the value at b is at least the loss at g plus the sum of
penalty(b_j) + slope_j (b_j - g_j) + d_j (b_j - g_j)^2, which is minimised one coefficient at a time. If the inverse of
G - D is W, then any one d_j may be raised by 1 / W_jj, which gives each piece a bound of its own.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from subsetopt.numerics.arrays import EPS, Bools, Floats, Ints
from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.tolerances import ARITHMETIC
from subsetopt.penalized.pieces import CONSTANT, LINEAR, QUADRATIC, least_on
from subsetopt.penalized.problem import PenalizedSquares
from subsetopt.search.bounds.diagonal import margin

LARGEST_ERROR = 1e-3  # of the inverse, beyond which it is not used
CENTRE, SLOPE, SLOPE_ERROR, CURVATURE = range(4)  # rows of the terms, which have a column for each coefficient


@kernel
def least_of_each(table: Floats, column: Ints, terms: Floats, least: Floats, points: Floats) -> None:
    """Write a lower bound on each piece's minimum, for any slope within its error, and where that is."""
    for k in range(len(table)):
        piece = table[k]
        centre, slope, error, curvature = terms[:, column[k]]
        error += 4 * EPS * (abs(slope) + abs(piece[LINEAR]) + 2 * abs(piece[QUADRATIC] * centre))
        curvature -= 4 * EPS * (abs(curvature) + abs(piece[QUADRATIC]))
        left, points[k] = least_on(piece, centre, slope + error, curvature)
        right, _ = least_on(piece, centre, slope - error, curvature)
        sizes = abs(piece[CONSTANT]) + abs(piece[LINEAR] * centre) + abs(piece[QUADRATIC]) * centre**2
        least[k] = min(left, right) - 8 * EPS * (sizes + abs(left)) if left + right < np.inf else -np.inf


class NodeBounds:
    """The bounds of one node, which allows these pieces.

    Attributes
    ----------
    starts
        Where each column's pieces begin among them, and where the last one's end.
    moving
        The columns that are not fixed at a point.
    fixed
        The coefficients of the others, and 0 for those.
    """

    def __init__(self, problem: PenalizedSquares, allowed: Ints) -> None:
        self.problem = problem
        self.allowed = allowed
        pieces = problem.pieces
        self.table = pieces.table[allowed]
        self.column = pieces.column[allowed]
        self.starts = np.searchsorted(allowed, pieces.starts)
        firsts = allowed[self.starts[:-1]]
        self.is_fixed = (np.diff(self.starts) == 1) & pieces.is_point[firsts]
        self.moving = np.flatnonzero(~self.is_fixed)
        self.fixed = pieces.nearest[firsts] * self.is_fixed

    @cached_property
    def gram(self) -> Floats:
        """G, on the moving columns."""
        block = self.problem.X.take(self.moving)
        return block @ block.T + np.diag(self.problem.ridges[self.moving])

    @property
    def margin(self) -> float:
        """How far rounding can move an eigenvalue of G."""
        return margin(len(self.moving) + 4, self.problem.X.rows)

    def least_by_column(self, values: Floats) -> Floats:
        return np.minimum.reduceat(values, self.starts[:-1])

    def any_by_column(self, flags: Bools) -> Bools:
        return np.logical_or.reduceat(flags, self.starts[:-1])

    def minima(self, terms: Floats) -> tuple[Floats, Floats]:
        least, points = np.empty((2, len(self.table)))
        least_of_each(self.table, self.column, terms, least, points)
        return least, points

    def _summed(self, constant: float, least: Floats, forced: Floats) -> Floats:
        """Return each piece's bound, where its own column has the minimum `forced` and the others their least."""
        by_column = self.least_by_column(least)
        if not np.isfinite(by_column).all():
            return np.zeros(len(least))
        total = constant + by_column.sum() - len(by_column) * EPS * np.abs(by_column).sum()
        return np.maximum(total + (forced - by_column[self.column]) * (1 - 4 * EPS), 0.0)

    def _errors(self, length: float) -> tuple[float, Floats]:
        """Return how far rounding may move the product of a residual of this length with y, and with each column.

        It covers that of the product, and that which the columns already have.
        """
        problem = self.problem
        errors = 2 * length * (ARITHMETIC * problem.resolution + EPS * np.sqrt(problem.X.rows))
        return errors[-1], errors[:-1]

    def around(self, centre: Floats, diagonal: Floats, spare: Floats) -> Floats:
        """Return each piece's bound, given D and 1 / W_jj on the moving columns."""
        problem = self.problem
        centre = np.where(self.is_fixed, self.fixed, centre)
        residual = problem.residual_at(centre)
        loss = float(residual @ residual)
        reach = 1 + np.abs(centre).sum()
        of_y, of_columns = self._errors(np.sqrt(loss))
        moved = EPS * np.sqrt(np.count_nonzero(centre) + 1) * reach + ARITHMETIC * problem.resolution[:-1] @ np.abs(
            centre
        )
        terms = np.zeros((4, len(centre)))
        terms[CENTRE] = centre
        terms[SLOPE] = 2 * (problem.ridges * centre - problem.X.correlate(residual))
        terms[SLOPE_ERROR] = of_columns + 2 * (moved + ARITHMETIC * problem.resolution[-1])
        terms[CURVATURE, self.moving] = diagonal
        constant = (loss + problem.ridges @ centre**2) * (1 - len(centre) * EPS) - of_y - 2 * np.sqrt(loss) * moved
        least, _ = self.minima(terms)
        terms[CURVATURE, self.moving] += spare
        return self._summed(constant, least, self.minima(terms)[0])

    def by_residual(self, residual: Floats) -> tuple[Floats, Floats]:
        """Return each piece's bound from |y - X b|^2 >= 2 r'(y - X b) - r'r, and the coefficients that attain it.

        D is then the ridge, so it needs no Gram matrix.
        """
        problem = self.problem
        of_y, of_columns = self._errors(float(np.linalg.norm(residual)))
        terms = np.array([0 * of_columns, -2 * problem.X.correlate(residual), of_columns, problem.ridges])
        least, points = self.minima(terms)
        best = np.flatnonzero(least == self.least_by_column(least)[self.column])
        constant = (2 * problem.y - residual) @ residual - 2 * of_y
        return self._summed(constant, least, least), points[best[np.searchsorted(best, self.starts[:-1])]]


def spare_curvatures(matrix: Floats) -> Floats | None:
    """Return lower bounds on 1 / W_jj for the inverse W of this matrix, or None if it fails the Cholesky test."""
    factor, failed = lapack.dpotrf(matrix)
    if failed or not (factor.diagonal() > 0).all():
        return None
    scales = matrix.diagonal()
    variances = np.square(lapack.dtrtri(factor)[0]).sum(axis=1)
    error = 2 * (len(matrix) + 4) * EPS * np.sqrt(len(matrix) * variances @ scales)
    return 1 / (variances * (1 + 3 * error)) if error < LARGEST_ERROR else np.zeros(len(matrix))


def unstable(bounds: NodeBounds) -> Bools:
    """Return which pieces no global minimum uses, because the objective would curve downwards there.

    The coefficients that cannot be at a point can all move both ways, and so their Hessian, penalty included, is
    positive semidefinite. Each verdict rests on an eigenvalue or on an explicit direction.
    """
    curvatures = bounds.table[:, QUADRATIC]
    verdicts = np.zeros(len(curvatures), dtype=bool)
    is_point = bounds.problem.pieces.is_point[bounds.allowed]
    is_concave = (curvatures < 0) & ~is_point
    inner = np.flatnonzero(~bounds.any_by_column(is_point)[bounds.moving])
    if not is_concave.any():
        return verdicts
    highest = -bounds.least_by_column(np.where(is_point, np.inf, -curvatures))[bounds.moving]
    hessian = bounds.gram.copy()
    error = 4 * bounds.margin * (1 + hessian.diagonal().max() + np.abs(highest[inner]).max(initial=0.0))
    hessian[inner, inner] += highest[inner]
    directions = np.eye(len(hessian))  # a row for each moving column, whose own entry is 1
    if len(inner):
        values, vectors = np.linalg.eigh(hessian[np.ix_(inner, inner)])
        if values[0] < -error:
            return ~verdicts
        inverse = vectors / np.maximum(values, error) @ vectors.T
        directions[:, inner] = -hessian[:, inner] @ inverse
        directions[np.ix_(inner, inner)] = inverse / inverse.diagonal()[:, None]
    rounding = error * np.square(directions).sum(axis=1)
    along = np.full(len(bounds.is_fixed), np.inf)
    along[bounds.moving] = (directions @ hessian * directions).sum(axis=1) + rounding
    along[bounds.moving[inner]] -= highest[inner]
    return is_concave & (along[bounds.column] + curvatures < 0)
