"""Least squares on clustered rows, split once into what lies within the clusters and what lies between them.

The rows of a cluster have the covariance sigma^2 * V, with V = I + sum_k ratio_k z_k z_k'. Here z_0 is the intercept's
column, and any others are those of random slopes. V is the identity on all that is orthogonal to the z, so the ratios
act on a few coordinates of each cluster alone.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.core.squares import COMPRESS_LIMIT, Squares
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import EPS, Floats, Ints, indices
from subsetopt.numerics.columns import BLOCK, Columns
from subsetopt.numerics.qr import triangle
from subsetopt.numerics.tolerances import CLUSTER_DIRECTION

MOST_CELLS = 3e8  # of the table, which is held densely
ROUNDING = 2.0  # times a column's resolution, for the further factorisations that it goes through
SPLITTING = ROUNDING * 64 * EPS  # the part of that which is arithmetic, and not the storing of a column far from 0


@dataclass(frozen=True)
class Clusters:
    """Which rows of a problem belong together."""

    codes: Ints  # for each row, counted from 0 with none left out
    identified: bool = True  # False if every cluster is one observation, so that no ratio is likelier than another
    log_weight: float = 0.0  # the mean logarithm of relative weights, scaled to a mean of 1
    slopes: Ints = field(default_factory=lambda: indices([]))  # the design columns that have a random slope
    slope_columns: tuple[Floats, ...] = ()  # and their standardised values

    def with_slopes(self, problem: Problem, columns: Ints) -> Clusters:
        return replace(self, slopes=columns, slope_columns=tuple(problem.X.take(columns)))


@dataclass(frozen=True, kw_only=True)
class RowWise(Squares):
    """Least squares that keeps its rows, since they have yet to be split by cluster."""

    def compressed(self, clock: Clock | None = None) -> Problem:
        return self


@dataclass(frozen=True, kw_only=True)
class Whitened(Squares):
    """Generalised least squares. Its coefficients are in the plain problem's scale, so its columns are shorter."""

    def refined(self, fit: Refit, cutoff: float = math.inf) -> Refit:
        """Return the fit valued at its lower bound, since searches on this problem serve only for bounds.

        The stored numbers are not whitened, so no more precise refit is possible.
        """
        return replace(fit, value=fit.lower_bound)


def _bases(codes: Ints, columns: Floats) -> tuple[list[sparse.csr_array], Floats]:
    """An orthonormal basis of each cluster's z, and the z in it.

    Each sparse matrix has one vector of every cluster. A cluster with fewer directions has zeros for the rest.
    """
    count = codes.max() + 1
    rows = np.arange(len(codes))
    grams = np.array([[np.bincount(codes, one * other, count) for one in columns] for other in columns]).T
    sizes, directions = np.linalg.eigh(grams)
    lengths = np.sqrt(np.where(sizes > CLUSTER_DIRECTION * sizes[:, -1:], sizes, 0.0))
    inverses = np.divide(1.0, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    bases = []
    for place in range(len(columns)):
        entries = np.einsum("ki,ik->i", columns, directions[codes, :, place]) * inverses[codes, place]
        bases.append(sparse.csr_array((entries, (codes, rows)), shape=(count, len(codes))))
    return bases, lengths[:, :, None] * directions.transpose(0, 2, 1)


class Split:
    """A problem's columns, then y, then the intercept's column, in their two parts.

    Attributes
    ----------
    within
        A row for each column and one for y, with the inner products of what the z leave of them.
    between
        By cluster and coordinate: the same columns, y and the intercept.
    roots
        By cluster and coordinate: the z.
    """

    def __init__(self, problem: Problem, clusters: Clusters) -> None:
        self.problem = problem
        self.clusters = clusters
        self.resolution = ROUNDING * problem.resolution
        width = problem.X.count + 2
        rows = problem.X.rows
        z = np.array([problem.root_weights, *clusters.slope_columns]) * np.sqrt(problem.observations)
        if width * max(rows, (clusters.codes.max() + 1) * len(z)) > MOST_CELLS:
            raise InputError(
                f"With clusters the table is held densely, and {rows:,} rows of {problem.X.count:,} columns are too "
                "many for that. Screen the features first."
            )
        bases, self.roots = _bases(clusters.codes, z)
        block = np.vstack([problem.X.take(slice(None)), problem.y, problem.root_weights])
        self.between = np.zeros((len(self.roots), len(z), width))
        step = max(BLOCK // rows, 1)
        for start in range(0, width, step):
            part = slice(start, start + step)
            for place, basis in [*enumerate(bases)] * 2:  # the second pass takes out what rounding left
                coordinates = basis @ block[part].T
                block[part] -= (basis.T @ coordinates).T
                self.between[:, place, part] += coordinates
        self.within = triangle(block[:-1]) if rows >= width and width <= COMPRESS_LIMIT else block[:-1]
        self._within_rounding = np.linalg.norm(self.within, axis=1) + SPLITTING

    def resolution_under(self, root: float) -> Floats:
        """Return each column's rounding error once its between-cluster part is multiplied by at most `root`.

        The part within them holds no more rounding than its own length. That tells for a feature of whole clusters.
        """
        return np.minimum(self.resolution, self._within_rounding + root * self.resolution)

    def less_intercept(self, between: Floats) -> Floats:
        """Project the last row, which is the intercept's, out of the other rows, and return those."""
        rows = between[:-1]
        constant = between[-1]
        if not (self.problem.centred and constant.any()):
            return rows
        direction = constant / np.linalg.norm(constant)
        return rows - np.outer(rows @ direction, direction)

    def whitened(self, between: Floats, resolution: Floats | None = None) -> Problem:
        """The problem whose part between clusters is this, with a row for each column, y and the intercept."""
        problem = self.problem
        block = np.hstack([self.within, self.less_intercept(between)])
        resolution = self.resolution if resolution is None else resolution
        # A column that the weights wipe out stays a candidate, so that all ratios have the same subsets.
        norms = np.maximum(np.einsum("ij,ij->i", block[:-1], block[:-1]), resolution[:-1] ** 2)
        return problem.as_kind(
            Whitened, X=Columns(block[:-1]), y=block[-1], norms=norms * (problem.norms > 0), resolution=resolution
        )
