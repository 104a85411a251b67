"""Whether weights on the rows may hide a real difference between columns in rounding.

Positive weights change no dependency. But they can shrink a difference until a refit takes it for 0, and the models
that use it are then never seen. Let d_j be column j's distance from the others. No combination of independent columns
is taken for 0 while their *risk*, the sum of resolution_j / d_j, is below 1, and fewer columns have less risk.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from subsetopt.core.duplicates import Duplicates
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Ints, indices
from subsetopt.numerics.qr import triangle
from subsetopt.numerics.rank import inverse_distances
from subsetopt.numerics.tolerances import MILD_SHRINKAGE, SAFE_RISK

Weighted = Callable[[Ints], tuple[Floats, Floats]]  # some columns under the weights, a row each, and their resolution


def _originals(problem: Problem, columns: Ints, margin: float) -> Ints:
    """Return the first duplicate of each column, if the resolution is this many times as coarse."""
    count = problem.X.count
    by_column = replace(
        problem, owner=np.arange(count), allowed=np.ones(count, bool), resolution=margin * problem.resolution
    )
    return Duplicates(by_column).first(columns)


class RankGuard:
    """Compares columns under some weights with the `reference`, in which they are unweighted and have no ridge.

    Where dependencies overlap, as in a wide table, there are too many bases to check. Such columns pass only if the
    weights shrink no direction by much, and no two of them are near copies.
    """

    def __init__(self, reference: Problem) -> None:
        usable = reference.usable_columns
        self.columns = usable[_originals(reference, usable, 1.0) == usable]
        self.resolution = reference.resolution[self.columns]
        self.analysis = reference.analyse(self.columns) if reference.can_analyse(self.columns) else None
        self.overlapping = self.columns
        self.plain_risk = 0.0
        if self.analysis is not None:
            members = self.analysis.nulls != 0
            self.overlapping = self.columns[members[members[:, members.sum(axis=0) > 1].any(axis=1)].any(axis=0)]
            self.plain_risk = self._risks(self.analysis.upper, self.resolution).sum()
        is_copy = _originals(reference, self.overlapping, 1 / MILD_SHRINKAGE) != self.overlapping
        self.near_copies = self.overlapping[is_copy]

    def _risks(self, upper: Floats, resolution: Floats) -> Floats:
        """Return each column's part of the risk. A spare column's is what it adds by replacing one of the basis."""
        assert self.analysis is not None
        basis = self.analysis.basis
        spare = self.analysis.spare
        shares = np.abs(self.analysis.shares)
        nearness = inverse_distances(upper)
        risks = np.zeros(len(self.columns))
        risks[basis] = resolution[basis] * nearness
        exchanged = np.divide(nearness[:, None], shares, out=np.zeros_like(shares), where=shares > 0)
        risks[spare] = (resolution[spare] + resolution[basis] @ shares) * exchanged.max(axis=0, initial=0.0)
        return risks

    def hidden(self, shrinkage: float, weighted: Weighted) -> Ints:
        """Return the columns whose differences may be hidden, if any.

        No direction is left with less than the share `shrinkage` of its length, relative to the resolution.
        `weighted` must give the columns in the reference's units.
        """
        if len(self.near_copies) and shrinkage < 1 / 2:
            return self.near_copies
        is_mild = shrinkage >= MILD_SHRINKAGE or not len(self.overlapping)
        if is_mild and self.plain_risk < SAFE_RISK * shrinkage:
            return indices([])
        if self.analysis is None:
            return self.overlapping
        block, resolution = weighted(self.columns)
        upper = triangle(block[self.analysis.basis]).T
        risks = self._risks(upper, resolution)
        if not risks.sum() < SAFE_RISK:
            return self.columns[risks >= risks.max() / 4][-1:]
        if is_mild:
            return indices([])
        stretch = np.linalg.norm(solve_triangular(upper, self.analysis.upper.T, trans="T"), 2)
        return indices([]) if stretch * (resolution / self.resolution).max() < 1 / MILD_SHRINKAGE else self.overlapping
