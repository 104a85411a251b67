"""The ratio of a random intercept's variance to the residual variance, as a nuisance parameter.

At the ratio t, a cluster of size m has its mean residual weighted by c = 1 / (1 + t m). A model's value is Q(t) D(t),
where Q is the least sum of squares under those weights and D is the n-th root of the product of the 1 + t m.

Each c is convex in t, so it is above its tangent at the high end of an interval. With the tangents for weights, Q is a
minimum of functions that are linear in t. So log Q is concave, as log D is, and their sum is least at an end of the
interval. At the high end the tangents are exact, and at the low end they give one problem of least squares. Its error
falls with the square of the interval's width. The last interval has no high end, and its weights are 0.

Nothing here depends on how the coefficients are limited, or on their ridge.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.clustered import Split
from subsetopt.core.interval import COARSE, Interval
from subsetopt.core.problem import Minorant, Refit
from subsetopt.core.rank_guard import RankGuard
from subsetopt.core.solution import Solution
from subsetopt.mixed.covariance import Covariance
from subsetopt.nuisance.family import Limiter, Nuisance, SubsetFits
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.numerics.qr import solve_block, triangle
from subsetopt.numerics.tolerances import MINORANT_SLACK, SAFE_RISK

WITHIN_ONLY = Interval(0.0, math.inf)
NO_EFFECTS = Interval(0.0, 0.0)


class VarianceRatio(Nuisance):
    """The variance ratio t as a nuisance parameter. Its position is log(1 + t m) for the largest cluster.

    Clusters of one size are compressed together.
    """

    def __init__(self, split: Split) -> None:
        self.split = split
        self.problem = split.problem
        self.identified = split.clusters.identified
        sizes = split.roots[:, 0, 0] ** 2
        rows = split.between[:, 0].T
        self.curvature = len(sizes) / self.problem.observations
        self._distinct, self._counts = np.unique(sizes, return_counts=True)
        common = self._distinct[self._counts > 2 * len(rows)]
        rest = ~np.isin(sizes, common)
        self.between = np.hstack([rows[:, rest], *(triangle(rows[:, sizes == size].copy()) for size in common)])
        self._sizes = np.append(sizes[rest], common.repeat(len(rows)))

    def ratio(self, position: float) -> float:
        return math.expm1(position) / float(self._distinct[-1])

    def inflation(self, interval: Interval) -> float:
        """Return D at the low end. For a bound it errs downwards."""
        logarithm = self._counts @ np.log1p(self.ratio(interval.low) * self._distinct) / self.problem.observations
        return math.exp(logarithm) * (1 - MINORANT_SLACK if interval.high > interval.low else 1.0)

    def root_weights(self, interval: Interval) -> Floats:
        """Return the roots of the tangents at the low end, for each entry of a row of `between`."""
        low, high = (1 / (1 + self.ratio(position) * self._sizes) for position in interval)
        return np.sqrt(high * (2 - high / low))

    def resolution(self, interval: Interval) -> Floats:
        """Return the rounding in each column and in y. The smallest cluster has the largest weight."""
        low, high = (1 / (1 + self.ratio(position) * float(self._distinct[0])) for position in interval)
        return self.split.resolution_under(math.sqrt(high * (2 - high / low)))

    def minorant(self, interval: Interval) -> Minorant:
        problem = self.split.whitened(self.between * self.root_weights(interval), self.resolution(interval))
        return Minorant(problem.compressed(), self.inflation(interval))

    def completed(self, solution: Solution, position: float) -> Solution:
        return Covariance(self.split, np.array([self.ratio(position)])).completed(solution)

    def fits_of(self, support: Support, limiter: Limiter | None, clock: Clock) -> SubsetFits:
        return _RatioFits(self, support, limiter, clock)

    @cached_property
    def _rank_guard(self) -> RankGuard | None:
        """None if the ridge alone keeps the columns apart."""
        problem = self.problem
        columns = problem.usable_columns
        if (self.split.resolution[columns] * len(columns) < SAFE_RISK * np.sqrt(problem.ridges[columns])).all():
            return None
        return RankGuard(replace(self.at(0.0).problem, resolution=problem.resolution, ridge=0.0))

    def may_lose_rank(self, position: float) -> bool:
        """A large ratio shrinks what lies between the clusters, while the rounding within them stays."""
        point = Interval(position, position)

        def weighted(columns: Ints) -> tuple[Floats, Floats]:
            between = self.split.less_intercept(self.between[np.append(columns, -1)] * self.root_weights(point))
            return np.hstack([self.split.within[columns], between]), self.resolution(point)[columns]

        guard = self._rank_guard
        return guard is not None and len(guard.hidden(float(self.root_weights(point).min()), weighted)) > 0


class _RatioFits(SubsetFits):
    """Fits one subset at any variance ratio, at a cost that does not grow with the columns outside it."""

    family: VarianceRatio

    def __init__(self, family: VarianceRatio, support: Support, limiter: Limiter | None, clock: Clock) -> None:
        super().__init__(family, support, limiter, clock)
        problem = family.problem
        self.columns = problem.columns_of(support)
        self.with_target = np.append(self.columns, problem.X.count)
        self.within = triangle(family.split.within[self.with_target])
        self.between = family.between[np.append(self.with_target, -1)]
        self.ridges = np.append(problem.ridges[self.columns], 0.0)
        self.tail = self._unconstrained(WITHIN_ONLY)
        self.unbounded = family.identified and self.tail.value == 0 and self.fit(WITHIN_ONLY).value == 0

    def _block(self, interval: Interval) -> Floats:
        if interval.is_tail:
            return self.within.copy()
        between = self.family.split.less_intercept(self.between * self.family.root_weights(interval))
        return np.hstack([self.within, between])

    def _unconstrained(self, interval: Interval) -> Refit:
        fit = solve_block(self._block(interval), self.ridges, self.family.resolution(interval)[self.with_target])
        lower_bound = max(fit.value - fit.error, 0.0)
        return Refit(self.support, self.columns, fit.coefficients, fit.value, fit.independent, lower_bound=lower_bound)

    @cached_property
    def _rank(self) -> int:
        """The rank of the subset's columns in a fit without clusters."""
        resolution = self.family.problem.resolution[self.with_target]
        return int(solve_block(self._block(NO_EFFECTS), self.ridges, resolution).independent.sum())

    def _loses_rank(self, interval: Interval, fit: Refit) -> bool:
        """Have the interval's weights shrunk a real difference between the columns to rounding?"""
        return not interval.is_tail and fit.rank < len(self.columns) and fit.rank < self._rank

    def _inexact(self, interval: Interval, fit: Refit) -> Refit:
        """Mend a fit that rounding cannot tell from an exact one, although it leaves noise within the clusters."""
        point = np.append(-fit.coefficients, 1.0)
        value = float(np.sum((point @ self._block(interval)) ** 2) + self.ridges @ point**2)
        return replace(fit, value=value or self.tail.value, lower_bound=0.0)

    def fit(self, interval: Interval) -> Refit:
        fit = self._unconstrained(interval)
        if self.limiter is not None:
            fit = self.limiter(self.family.minorant(interval).problem, fit)
        if self._loses_rank(interval, fit):  # its lower bound is then that of a smaller model
            fit = replace(fit, lower_bound=min(fit.lower_bound, self.tail.lower_bound))
        if fit.value == 0 and self.tail.value > 0:
            fit = self._inexact(interval, fit)
        inflation = self.family.inflation(interval)
        return replace(fit, value=fit.value * inflation, lower_bound=fit.lower_bound * inflation)

    def bound(self, interval: Interval) -> tuple[Refit, tuple[Interval, ...]]:
        fit = self.fit(interval)
        if self._loses_rank(interval, fit):
            return replace(fit, value=fit.lower_bound), interval.halves(COARSE)
        return fit, interval.halves()
