"""The negative binomial's dispersion, as a nuisance parameter.

Let theta be 1 / dispersion. A model's value is its negative log likelihood less that of the saturated Poisson model.
That is D + S, where D is half the deviance and S is the excess of the saturated model's own over the Poisson's.

Each row's deviance is concave in theta and rises with it, and so does their minimum over the coefficients. S does not
depend on the coefficients, and is convex. With S replaced by its tangent at the high dispersion of an interval, the sum
is concave, and so is least at an end. At that end the tangent is exact, and the other gives one problem with a fixed
dispersion. Its error falls with the square of the interval's width.

The first interval has no finite theta at its low end. There D is at least its value at the high end, and S is at
least 0. In the last interval, D is at least 0 and S is at least its value at the low end.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import digamma, gammaln

from subsetopt.core.interval import Interval
from subsetopt.core.problem import Minorant
from subsetopt.core.smooth import Smooth
from subsetopt.core.solution import Solution
from subsetopt.nuisance.family import Nuisance
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.tolerances import MINORANT_SLACK

POISSON = 1e-30  # a dispersion, in the problem's units, at which the loss is the Poisson's to the last bit
LEAST_POSITION = 1e-12  # that is reported, since a dispersion must be positive
SERIES_FROM = 20.0  # where Stirling's series is exact to rounding
STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])  # of 1 / x, 1 / x^3 and so on
POWERS = np.arange(1.0, 10.0, 2.0)


def _stirling_remainder(x: Floats) -> tuple[Floats, Floats]:
    """Return log Gamma(x) less Stirling's formula, and its derivative."""
    terms = STIRLING * np.maximum(x, SERIES_FROM)[:, None] ** -POWERS
    small = np.minimum(x, SERIES_FROM)
    direct = gammaln(small) - (small - 0.5) * np.log(small) + small - 0.5 * math.log(2 * math.pi)
    direct_slope = digamma(small) - np.log(small) + 0.5 / small
    is_small = x < SERIES_FROM
    return np.where(is_small, direct, terms.sum(axis=1)), np.where(is_small, direct_slope, -(terms @ POWERS) / x)


class Dispersion(Nuisance):
    """The dispersion as a nuisance parameter. Its position is log(1 + dispersion * the mean count)."""

    problem: Smooth
    curvature = 0.5

    def __init__(self, problem: Smooth) -> None:
        self.problem = problem
        response = problem.response
        self._counts, codes = np.unique(response.y * problem.unit, return_inverse=True)
        self._weights = np.bincount(codes, response.weights)
        self._mean = float(self._weights @ self._counts)

    def dispersion(self, position: float) -> float:
        return math.expm1(position) / self._mean

    def _saturated(self, theta: float) -> tuple[float, float]:
        """Return S and its derivative, as values of the problem."""
        y = self._counts
        remainders, slopes = _stirling_remainder(np.append(y + theta, theta))
        value = np.log1p(y / theta) / 2 + remainders[-1] - remainders[:-1]
        slope = -y / (2 * theta * (y + theta)) + slopes[-1] - slopes[:-1]
        return float(self._weights @ value) / self.problem.unit, float(self._weights @ slope) / self.problem.unit

    def _problem_at(self, position: float) -> Smooth:
        problem = self.problem
        return problem.with_parameter(max(self.dispersion(position) * problem.unit, POISSON))

    def minorant(self, interval: Interval) -> Minorant:
        low, high = interval
        if low == 0:
            return Minorant(self._problem_at(0.0), scale=0.0) if interval.is_tail else Minorant(self._problem_at(high))
        theta = 1 / self.dispersion(low)
        if interval.is_tail:
            return Minorant(self._problem_at(low), 0.0, self._saturated(theta)[0] * (1 - MINORANT_SLACK))
        touching = 1 / self.dispersion(high)
        value, slope = self._saturated(touching)
        rounding = MINORANT_SLACK * value if high > low else 0.0
        # S is not negative, so the maximum with 0 would be a bound too, but not a concave one.
        tangent = value + slope * (theta - touching) - rounding
        return Minorant(self._problem_at(low), shift=tangent) if tangent >= 0 else Minorant(self._problem_at(high))

    def completed(self, solution: Solution, position: float) -> Solution:
        problem, _, shift = self.at(position)
        loss = problem.loss_at(solution.columns, solution.coefficients, solution.intercept) + shift
        dispersion = self.dispersion(max(position, LEAST_POSITION))
        return replace(solution, loss=loss if solution.loss else 0.0, dispersion=dispersion)
