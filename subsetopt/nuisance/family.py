"""The protocol of a nuisance parameter: one number that is fitted for each subset besides its coefficients."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise

from subsetopt.core.clock import Clock
from subsetopt.core.interval import Interval
from subsetopt.core.problem import Minorant, Problem, Refit
from subsetopt.core.solution import Solution
from subsetopt.numerics.arrays import Support

# Beside an optimum the value rises as fast as half of an interval's error does, which is how much the next may grow.
GROWTH_ABOVE = 1.6
GROWTH_BELOW = 3.0
TAIL_DISTANCE = 1.2  # from about this far above an optimum, one bound serves for all larger positions

Limiter = Callable[[Problem, Refit], Refit]  # brings a fit within the constraints on coefficients


class SubsetFits:
    """Fits one subset in any interval. A family may have a quicker way than this one."""

    unbounded = False  # does the likelihood rise without end with the position?

    def __init__(self, family: Nuisance, support: Support, limiter: Limiter | None, clock: Clock) -> None:
        self.family = family
        self.support = support
        self.limiter = limiter
        self.clock = clock
        self._latest: Refit | None = None  # from which the next fit starts

    def fit(self, interval: Interval) -> Refit:
        """Return the fit whose value and lower bound are the interval's bound."""
        minorant = self.family.minorant(interval)
        problem = minorant.problem
        if minorant.scale == 0 and self._latest is not None:
            return minorant.applied(self._latest)
        fit = (
            problem.refit_near(self._latest, self.clock)
            if self._latest
            else problem.refit_until(self.support, self.clock)
        )
        self._latest = fit
        return minorant.applied(self.limiter(problem, fit) if self.limiter else fit)

    def bound(self, interval: Interval) -> tuple[Refit, tuple[Interval, ...]]:
        """Return the fit that bounds an interval, and the subintervals that would give a tighter bound."""
        return self.fit(interval), interval.halves()


class Nuisance(ABC):
    """A family of problems along one parameter.

    Attributes
    ----------
    problem
        The one that the table was prepared as.
    identified
        False if all positions are equally likely, so that 0 serves for all.
    curvature
        About the second derivative of a subset's value along the position, relative to the value.
    """

    problem: Problem
    curvature: float
    identified = True

    @abstractmethod
    def minorant(self, interval: Interval) -> Minorant: ...

    @abstractmethod
    def completed(self, solution: Solution, position: float) -> Solution:
        """Return the solution with the loss and the estimates that its coefficients have at this position."""

    def at(self, position: float) -> Minorant:
        return self.minorant(Interval(position, position))

    def fits_of(self, support: Support, limiter: Limiter | None, clock: Clock) -> SubsetFits:
        return SubsetFits(self, support, limiter, clock)

    def may_lose_rank(self, position: float) -> bool:
        """Return whether rounding may make independent columns look dependent, up to this position."""
        return False

    def cover(self, position: float, error: float) -> list[Interval]:
        """Return intervals that cover all positions, from the farthest from this one to the nearest.

        Their bounds are about the share `error` below an optimum that is at this position.
        """
        if not self.identified:
            return [Interval(0.0, 0.0)]
        step = min(math.sqrt(error / self.curvature), 0.5)
        position = step * round(position / step)  # so that searches near one position share their intervals
        above = [0.0]
        while above[-1] < TAIL_DISTANCE:
            above.append(max(above[-1] + step, above[-1] * GROWTH_ABOVE))
        below = [step]
        while below[-1] < position - step / 2:
            below.append(below[-1] * GROWTH_BELOW)
        knots = {0.0, math.inf, *(position + up for up in above), *(position - down for down in below[:-1])}
        intervals = [Interval(*ends) for ends in pairwise(sorted(knots))]
        return sorted(intervals, key=lambda interval: -abs(interval.low - position))
