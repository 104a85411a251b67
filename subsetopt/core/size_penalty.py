"""A score that sets a subset's fit against its size and its rank."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats

BARRED = 1e300  # the charge of what is not allowed; it is finite so that differences are numbers


@dataclass(frozen=True, eq=False)
class SizePenalty:
    """score = value * factor[size] * factor[rank] + charge[size] + charge[rank], and lower is better.

    Factors are positive, charges are not negative, and none of them falls as the size or the rank grows. Each array
    has an entry for every index up to the problem's features and columns together.
    """

    size_factors: Floats
    size_charges: Floats
    rank_factors: Floats
    rank_charges: Floats
    warp: Callable[[Any], Any] | None = None  # rises, and is applied to the value first; only for smooth losses

    @staticmethod
    def free(problem: Problem) -> SizePenalty:
        """Return the zero penalty, under which the score equals the value."""
        length = problem.features + problem.X.count + 3
        return SizePenalty(np.ones(length), np.zeros(length), np.ones(length), np.zeros(length))

    @staticmethod
    def per_feature(problem: Problem, price: float) -> SizePenalty:
        """Return the L0 penalty that adds `price` for each feature beyond the included ones."""
        free = SizePenalty.free(problem)
        picks = np.maximum(np.arange(len(free.size_charges)) - len(problem.include), 0)
        return SizePenalty(free.size_factors, price * picks, free.rank_factors, free.rank_charges)

    @property
    def penalizes_rank(self) -> bool:
        return bool(self.rank_factors[-1] != self.rank_factors[0] or self.rank_charges[-1] != self.rank_charges[0])

    def score(self, value: Any, size: Any, rank: Any) -> Any:
        factor = self.size_factors[size] * self.rank_factors[rank]
        return (
            (value if self.warp is None else self.warp(value)) * factor
            + self.size_charges[size]
            + self.rank_charges[rank]
        )

    def of_scaled(self, scale: float, shift: float = 0.0) -> SizePenalty:
        """Return the size penalty of a value v that scores at most what this one gives scale * v + shift.

        It is the same score unless the shift meets factors that grow with the rank. The shift is not negative.
        """
        charges = self.size_charges + shift * self.size_factors * self.rank_factors[0]
        return SizePenalty(scale * self.size_factors, charges, self.rank_factors, self.rank_charges)

    def beyond_rank(self, rank: int) -> SizePenalty:
        """Return the penalty for a problem from which columns of this rank, held by every subset, are taken out."""
        ranks = np.minimum(np.arange(len(self.rank_factors)) + rank, len(self.rank_factors) - 1)
        return replace(self, rank_factors=self.rank_factors[ranks], rank_charges=self.rank_charges[ranks])

    def limit(self, score: Any, size: Any, rank: Any) -> Any:
        """The value that gives this score."""
        room = score - self.size_charges[size] - self.rank_charges[rank]
        warped = room / (self.size_factors[size] * self.rank_factors[rank])
        return warped if self.warp is None else _unwarped(self.warp, warped)


def _unwarped(warp: Callable[[Any], Any], warped: Any) -> Any:
    """Invert a warp by Newton's method on logarithms. A warp is never below its argument, nor far above its square."""
    levels, places = np.unique(warped, return_inverse=True)
    usable = (levels > 1e-100) & (levels < 1e100)
    target = values = levels[usable]
    for _ in range(8):
        here = warp(values)
        values = values * (target / here) ** (1e-6 / np.log(warp(values * np.exp(1e-6)) / here))
    levels[usable] = values * (1 + 1e-13)
    return levels[places].reshape(np.shape(warped))
