"""Features that add nothing to a subset. Under a size penalty the tree skips them, but a list must have them."""

from __future__ import annotations

import numpy as np

from subsetopt.core.problem import Model
from subsetopt.numerics.arrays import Support, as_support
from subsetopt.numerics.caching import cached_method
from subsetopt.numerics.tolerances import REDUNDANT_DISTANCE
from subsetopt.search.space import Space


class RedundantFeatures:
    """Finds the features in the span of a subset. It may name too many, since every subset is then refitted."""

    def __init__(self, space: Space) -> None:
        self.problem = problem = space.problem.squares
        self.choosable = set(space.free.tolist())
        self.tolerance = REDUNDANT_DISTANCE + 100 * problem.resolution[:-1].max(initial=0.0)
        self.is_factorised = problem.model is not Model.ABSORBED_FACTOR  # which has too many columns for that
        owner = problem.owner[:: problem.outputs]
        is_suspect = np.isin(owner, [*self.choosable, *problem.include])
        usable = problem.usable_columns
        if self.is_factorised and problem.can_analyse(usable):
            problem = problem.compressed()
            is_clear = np.zeros(len(owner), dtype=bool)
            is_clear[usable] = ~problem.rank_analysis.collinear
            is_suspect &= np.isin(owner, owner[~is_clear])
        columns = np.flatnonzero(is_suspect)
        self.block = problem.X.plain.take(columns if self.is_factorised else columns[:0])
        self.owner = owner[columns]
        self.collinear = set(self.owner.tolist())
        self._spanned = cached_method(self._uncached_spanned, 4096)

    def _uncached_spanned(self, held: Support) -> list[int]:
        others = self.collinear.difference(held) & self.choosable
        if not (self.is_factorised and others):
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
