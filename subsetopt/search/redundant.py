"""Features that add nothing to a subset. Under a size penalty the tree skips them, but a list must have them."""

from __future__ import annotations

import numpy as np

from subsetopt.numerics.arrays import Support, as_support, indices
from subsetopt.numerics.caching import cached_method
from subsetopt.numerics.qr import triangle
from subsetopt.search.space import Space

MOST_FOR_SVD = 600  # columns
SUSPECT = 1e-6  # a shorter combination of columns of unit length may be a dependency
LEAST_SHARE = 1e-12  # of a column in one


class RedundantFeatures:
    """Finds the features in the span of a subset. It may name too many, since every subset is then refitted."""

    def __init__(self, space: Space) -> None:
        self.problem = problem = space.problem.squares
        self.choosable = set(space.free.tolist())
        self.columns = problem.columns_of(indices(sorted({*self.choosable, *problem.include})))
        self.tolerance = SUSPECT + 100 * problem.resolution[self.columns].max(initial=0.0)
        self.block = problem.X.plain.take(
            problem.X.plain_indices(self.columns[:0] if problem.factor_cases else self.columns)
        )
        self.columns = self.columns[:: problem.X.outputs]
        if 0 < len(self.block) <= min(MOST_FOR_SVD, problem.X.plain.rows):
            self.block = triangle(self.block.copy())
            mixes, sizes, _ = np.linalg.svd(self.block)
            collinear = (np.abs(mixes[:, sizes < self.tolerance]) > LEAST_SHARE).any(axis=1)
            whole = np.isin(problem.owner[self.columns], problem.owner[self.columns[collinear]])
            self.columns, self.block = self.columns[whole], self.block[whole]
        self.owner = problem.owner[self.columns]
        self.collinear = set(self.owner.tolist())
        self._spanned = cached_method(self._uncached_spanned, 4096)

    def _uncached_spanned(self, held: Support) -> list[int]:
        others = self.collinear.difference(held) & self.choosable
        if self.problem.factor_cases or not others:  # a factor of very many levels is too wide to factorise
            return sorted(others)
        is_held = np.zeros(self.problem.features, dtype=bool)
        is_held[list(held)] = True
        basis = np.linalg.qr(self.block[is_held[self.owner]].T)[0]
        left = np.linalg.norm(self.block - self.block @ basis @ basis.T, axis=1)
        return sorted(others.difference(self.owner[left > self.tolerance].tolist()))

    def added_to(self, support: Support) -> list[Support]:
        """Return the subsets that add one redundant feature to this support."""
        held = tuple(feature for feature in support if feature in self.collinear)
        return [as_support((*support, other)) for other in self._spanned(held)]
