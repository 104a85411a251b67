"""The one analysis of linear dependencies among columns: a basis, the null space and the ambiguous directions.

A refit takes a combination v of columns for 0 if its length is within the sum of |v_j| resolution_j. What is left of a
dependent column is rounding only beside all the columns that explain it. If some of those have slight shares, a subset
without them has a short direction that a refit can see. The numerical rank is then ambiguous.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from subsetopt.numerics.arrays import Bools, Floats
from subsetopt.numerics.qr import triangle
from subsetopt.numerics.tolerances import CLEAR_DIRECTION, NEAR_DEPENDENT, NEAR_DEPENDENT_GAP, SLIGHT_SHARE


def inverse_distances(upper: Floats) -> Floats:
    """Return 1 over each column's distance from the others, given their square triangular factor."""
    if not len(upper):
        return np.empty(0)
    inverse, singular = lapack.dtrtri(upper)
    with np.errstate(over="ignore"):
        return np.full(len(upper), np.inf) if singular else np.linalg.norm(inverse, axis=1)


class RankAnalysis:
    """A pivoted QR factorisation of the columns that are the rows of `block`, each of at most unit length.

    With `near`, a column that is far closer to the others than the rest are is spare too, and ambiguous. The shares
    of an ambiguous column then leave out those that are slight.

    Attributes
    ----------
    basis, spare
        Independent columns, and the others.
    shares
        Each spare column as a combination of the basis, in a column of its own. Entries within rounding are 0.
    ambiguous
        For each spare column: in some subset, more than rounding is left of it.
    upper, inverse_distances
        The triangular factor of the basis, and 1 over the distance of each of its columns from the others.
    """

    def __init__(self, block: Floats, resolution: Floats, near: bool = False) -> None:
        self.count = len(block)
        factor = (triangle(block.copy()) if block.shape[1] > self.count > 0 else block).T
        pivoted, order = qr(factor / resolution, mode="r", pivoting=True, check_finite=False)  # the noisiest go last
        is_spare = np.abs(pivoted.diagonal()) <= 2
        pivoted *= resolution[order]
        if near:
            pivots = np.abs(pivoted.diagonal())
            is_spare |= (pivots < NEAR_DEPENDENT) & (pivots < NEAR_DEPENDENT_GAP * np.append(1.0, pivots[:-1]))
        rank = int(np.argmax(np.append(is_spare, True)))
        self.basis = order[:rank]
        self.spare = order[rank:]
        self.upper = pivoted[:rank, :rank]
        self.inverse_distances = inverse_distances(self.upper)
        self._regress(pivoted[:rank, rank:], np.linalg.norm(pivoted[rank:, rank:], axis=0), resolution, near)

    def _regress(self, explained: Floats, left: Floats, resolution: Floats, near: bool) -> None:
        """Find the shares of the spare columns, whose residuals on the basis have the lengths `left`."""
        shares = solve_triangular(self.upper, explained, check_finite=False)
        carried = np.abs(shares) * resolution[self.basis, None]
        stored = resolution[self.spare]
        rounding = stored + np.maximum(carried.sum(axis=0), stored)
        self.ambiguous = left > rounding
        noise = np.where(self.ambiguous, left, np.maximum(carried.max(axis=0, initial=0.0), stored) / 2)
        self.shares = np.where(np.abs(shares) <= np.outer(self.inverse_distances, noise), 0.0, shares)

        is_slight = np.abs(shares) < SLIGHT_SHARE * self.inverse_distances[:, None]
        at_most = np.hypot(np.linalg.norm(self.upper @ (shares * is_slight), axis=0), left)
        for spare in np.flatnonzero(~self.ambiguous & (at_most > rounding)):
            kept = ~is_slight[:, spare]
            large = np.zeros(len(self.basis))
            large[kept] = np.linalg.lstsq(self.upper[:, kept], explained[:, spare], rcond=0)[0]
            lost = np.linalg.norm(explained[:, spare] - self.upper @ large)
            self.ambiguous[spare] = np.hypot(lost, left[spare]) > rounding[spare]
            if near and self.ambiguous[spare]:
                self.shares[:, spare] = large

    @property
    def least_singular_value(self) -> float:
        """A lower bound on that of the basis."""
        return 1 / max(float(np.linalg.norm(self.inverse_distances)), 1.0)

    @property
    def is_clear(self) -> bool:
        """Whether every dependency is exact, and no other direction is short enough to be taken for one."""
        return not self.ambiguous.any() and self.least_singular_value > CLEAR_DIRECTION

    @property
    def nulls(self) -> Floats:
        """A basis of the null space, with a row for each spare column."""
        nulls = np.zeros((len(self.spare), self.count))
        nulls[:, self.basis] = -self.shares.T
        nulls[np.arange(len(self.spare)), self.spare] = 1.0
        return nulls

    @property
    def collinear(self) -> Bools:
        """The columns that may take part in a dependency. That is all of them unless the rank is clear."""
        collinear = np.ones(self.count, dtype=bool)
        if self.is_clear:
            collinear[self.basis] = self.shares.any(axis=1)
        return collinear
