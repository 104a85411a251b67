"""Choosing random slopes by a group penalty (Fan and Li, 2012). Nothing here is proved.

With the fixed effects free, the clusters' effects u minimise

    (|y - X b - Z u|^2 + |u|^2 / log n) / (2n) + sum_k penalty(the root mean square of slope k over the clusters).

The second term stands in for the variances, which are not yet known. At a stationary point each slope's effects are
the predictions of a mixed model at some ratio from 0 to log n, so the descent is on those ratios.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq

from subsetopt.core.clock import Clock
from subsetopt.core.clustered import Clusters, Split
from subsetopt.core.problem import Problem
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.mixed.covariance import MOST_STEPS, Covariance, Residuals
from subsetopt.numerics.arrays import Floats, Ints, as_support
from subsetopt.penalized.penalties import Penalty

LEVELS = np.geomspace(1, 1e-3, 61)  # as shares of the level at which the first slope enters
PATIENCE = 3  # sets of slopes that may fail to improve the BIC before no lower level is tried
SETTLED = 1e-7  # relative, of a ratio


def _residuals(covariance: Covariance, columns: Ints) -> Residuals:
    return Residuals.of(covariance.split, columns, covariance.problem.refit((), columns).coefficients)


def _fixed_columns(problem: Problem, clusters: Clusters) -> Ints:
    """Choose the fixed effects: all columns if they use at most half the within-cluster df, else by forward steps."""
    split = Split(problem, clusters)
    most = (len(clusters.codes) - len(split.roots)) // 2
    every = np.flatnonzero(problem.allowed[problem.owner])
    if len(every) <= most:
        return every
    whitened = Covariance(split, np.log([problem.observations])).problem
    size = len(problem.include) + int(most / np.log(problem.observations))
    support = LocalSearch(whitened, Clock(), thorough=True).resize(problem.include, size)
    return problem.columns_of(support)


class SlopePath:
    """The `ratios` of the intercept and of each candidate, as the level of the penalty falls."""

    def __init__(self, split: Split, fixed: Ints, penalty: Penalty) -> None:
        self.split = split
        self.fixed = fixed
        self.penalty = penalty
        self.observations = split.problem.observations
        self.count = len(split.roots)
        self.proxy = float(np.log(self.observations))
        self.ratios = np.append(self.proxy, np.zeros(len(split.clusters.slopes)))
        self.largest_level = max(map(self._force, self._pulls()[0].T[1:]))

    def _pulls(self) -> tuple[Floats, Floats]:
        """Return Z' V^-1 r, in the units of y, and Z' V^-1 Z for each cluster at the current ratios."""
        covariance = Covariance(self.split, self.ratios)
        pulls, overlaps = covariance.pulls(_residuals(covariance, self.fixed))
        return pulls * np.sqrt(self.observations) * self.split.problem.length, overlaps

    def _force(self, pulls: Floats) -> float:
        """Return the size of the loss's gradient in the root mean square of one random slope's effects."""
        return float(np.sqrt(self.count) * np.linalg.norm(pulls) / self.observations)

    def _best_ratio(self, ratio: float, pulls: Floats, overlaps: Floats, level: float) -> float:
        """Return the best variance ratio of one random slope, with the penalty linearised at its current size."""
        size = ratio * np.linalg.norm(pulls) / np.sqrt(self.count)
        weight = self.penalty.at(np.array([size]), np.array([level]))[1, 0]

        def excess(other: float) -> float:
            return self._force(pulls / (1 + (other - ratio) * overlaps)) * (1 - other / self.proxy) - weight

        if excess(0.0) <= 0:
            return 0.0
        return float(brentq(excess, 0.0, self.proxy)) if weight > 0 else self.proxy

    def _sweep(self, level: float) -> None:
        pulls, overlaps = self._pulls()
        for slope in range(1, len(self.ratios)):
            ratio = self._best_ratio(self.ratios[slope], pulls[:, slope], overlaps[:, slope, slope], level)
            change = ratio - self.ratios[slope]
            self.ratios[slope] = ratio
            if change:  # V changes by a matrix of rank one in each cluster
                column = overlaps[:, slope]
                shares = column * (change / (1 + change * column[:, [slope]]))
                pulls = pulls - shares * pulls[:, [slope]]
                overlaps = overlaps - shares[:, :, None] * column[:, None, :]

    def follow(self, levels: Floats) -> Iterator[Ints]:
        """The design columns that have a slope at each of these falling levels."""
        for level in levels.tolist():
            for _ in range(MOST_STEPS):
                before = self.ratios.copy()
                self._sweep(level)
                if np.allclose(self.ratios, before, rtol=SETTLED, atol=0):
                    break
            yield self.split.clusters.slopes[self.ratios[1:] > 0]


def _bic(problem: Problem, clusters: Clusters, fixed: Ints, slopes: Ints) -> float:
    """Return the BIC of the maximum-likelihood fit with these random slopes, up to a constant."""
    covariance = Covariance(Split(problem, clusters.with_slopes(problem, slopes)), np.zeros(len(slopes) + 1))
    for _ in range(MOST_STEPS):
        residuals = _residuals(covariance, fixed)
        if (better := covariance.improved(residuals)) is None:
            break
        covariance = better
    rows = problem.observations
    return float(rows * np.log(max(covariance.value(residuals), 1e-300)) + len(slopes) * np.log(rows))


def choose_slopes(
    problem: Problem, clusters: Clusters, candidates: Ints, penalty: Penalty, level: float | None
) -> Ints:
    """Return the candidate columns that get a random slope. With no level, the path's set with the best BIC."""
    fixed = np.union1d(_fixed_columns(problem, clusters), candidates)
    path = SlopePath(Split(problem, clusters.with_slopes(problem, candidates)), fixed, penalty)
    levels = path.largest_level * LEVELS[1:]
    if level is not None:
        *_, slopes = path.follow(np.append(levels[levels > level], level))
        return slopes
    best = candidates[:0]
    failures = 0
    least = _bic(problem, clusters, fixed, best)
    seen = {as_support(best)}
    for slopes in path.follow(levels):
        if as_support(slopes) not in seen:
            seen.add(as_support(slopes))
            score = _bic(problem, clusters, fixed, slopes)
            best, least, failures = (slopes, score, 0) if score < least else (best, least, failures + 1)
        if failures == PATIENCE or len(slopes) == len(candidates):
            break
    return best
