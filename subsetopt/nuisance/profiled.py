"""A problem in which each subset has its own best value of a nuisance parameter, as in a profile likelihood."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

from subsetopt.constraints.refit import within_limits
from subsetopt.constraints.rows import Constraints
from subsetopt.core.clock import Clock
from subsetopt.core.interval import FARTHEST, Interval
from subsetopt.core.problem import Minorant, Model, Problem, Refit
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.nuisance.dispersion import Dispersion
from subsetopt.nuisance.family import Nuisance, SubsetFits
from subsetopt.nuisance.variance_ratio import VarianceRatio
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.numerics.caching import Recent, recent_fits
from subsetopt.numerics.tolerances import SETTLED_PROFILE

DIFFERENCE = 3e-4  # between the positions from which derivatives are taken
LONGEST_STEP = 2.0
CONVERGED = 1e-4  # a Newton step that leaves an error of about its square
MOST_STEPS = 100
MOST_INTERVALS = 20_000  # for one subset; only a likelihood that is all but flat needs so many
MOST_SPLITS = 40  # of the intervals that a search starts from
LATE_SECONDS = 0.1  # for all subsets together, once the time is up


def _limited(constraints: Constraints, problem: Problem, fit: Refit) -> Refit:
    return within_limits(problem, constraints, fit) or replace(fit, value=math.inf, lower_bound=math.inf)


def _at(fits: SubsetFits, position: float) -> Refit:
    return replace(fits.fit(Interval(position, position)), position=position)


@dataclass(frozen=True, kw_only=True)
class Profiled(Problem):
    """A problem whose value is minimised over a nuisance parameter for each subset.

    `refit` finds a local optimum of the parameter, with no lower bound. `refined` proves a global one. Both keep to the
    constraints on coefficients, since those move the optimum.
    """

    model: ClassVar[Model] = Model.PROFILED

    family: Nuisance
    constraints: Constraints | None
    clock: Clock
    _fits: Recent = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_fits", recent_fits(len(self.root_weights) if self.loss.smooth else 1))

    @property
    def nuisance(self) -> Nuisance:
        return self.family

    @property
    def unit(self) -> float:
        return self.family.problem.unit

    @property
    def squares(self) -> Problem:
        return self._with_own_features(self.family.problem.squares)

    @property
    def has_slow_refits(self) -> bool:
        return self.family.problem.has_slow_refits

    def _with_own_features(self, problem: Problem) -> Problem:
        if problem.include == self.include and problem.allowed is self.allowed:
            return problem
        return replace(problem, include=self.include, allowed=self.allowed)

    def minorant(self, interval: Interval) -> Minorant:
        minorant = self.family.minorant(interval)
        return minorant._replace(problem=self._with_own_features(minorant.problem))

    @cached_property
    def _overtime(self) -> Clock:
        """A short clock for work past the time limit, which starts on first use."""
        return Clock(LATE_SECONDS)

    def _is_late(self) -> bool:
        return self.clock.overdue and self._overtime.expired

    def _fits_of(self, support: Support) -> SubsetFits:
        constraints = self.constraints
        limiter = partial(_limited, constraints) if constraints and len(constraints.coefficients) else None
        return self.family.fits_of(support, limiter, self.clock)

    def _local_optimum(self, fits: SubsetFits, best: Refit) -> Refit:
        """Descend from this fit's position by Newton's method on differences, as far as there is time."""
        for _ in range(MOST_STEPS):
            position = best.position or 0.0
            if position > FARTHEST or self._is_late():
                break
            centre = max(position, DIFFERENCE)
            left, right = (_at(fits, centre + offset).value for offset in (-DIFFERENCE, DIFFERENCE))
            middle = best.value if centre == position else _at(fits, centre).value
            slope = (right - left) / (2 * DIFFERENCE)
            curvature = (left - 2 * middle + right) / DIFFERENCE**2
            if not math.isfinite(curvature):
                break
            step = centre - position - slope / max(curvature, abs(slope) / LONGEST_STEP, 1e-300)
            step = max(step, -position)
            while abs(step) > CONVERGED**2 and (trial := _at(fits, position + step)).value >= best.value:
                step = step / 4 if abs(step) > CONVERGED else 0.0
            if abs(step) > CONVERGED**2:
                best = trial
            if abs(step) < CONVERGED:
                break
        return best

    @cached_property
    def _usual_position(self) -> float:
        """The position at which each descent starts. No earlier refit affects it, so threads do not change results."""
        fits = self._fits_of(self.include)
        at_zero = _at(fits, 0.0)
        is_regular = 0 < at_zero.value < math.inf and not fits.unbounded
        return (self._local_optimum(fits, at_zero).position or 0.0) if is_regular else 0.0

    def _descended(self, support: Support) -> Refit:
        fits = self._fits_of(support)
        if not self.family.identified:
            return _at(fits, 0.0)
        if fits.unbounded:  # its value falls to 0, unless it is 0 all along
            fit = _at(fits, 0.0)
            return replace(fit, value=0.0, lower_bound=0.0, position=math.inf) if 0 < fit.value < math.inf else fit
        fit = _at(fits, self._usual_position)
        if fit.lower_bound == math.inf:
            return fit
        return replace(self._local_optimum(fits, fit) if fit.value < math.inf else fit, lower_bound=0.0)

    def refit(self, support: Support, columns: Ints | None = None) -> Refit:
        assert columns is None
        return self._fits.get(support, partial(self._descended, support))

    def refined(self, fit: Refit, cutoff: float = math.inf) -> Refit:
        """Find the subset's global optimum of the nuisance parameter, by branch and bound on intervals."""
        best = self.refit(fit.support)
        is_settled = best.lower_bound >= min(cutoff, best.value * (1 - 8 * SETTLED_PROFILE))
        if is_settled or best.value == math.inf or not self.family.identified:
            return best
        fits = self._fits_of(best.support)
        waiting = self.family.cover(best.position or 0.0, max(SETTLED_PROFILE, 1 - cutoff / best.value) / 2)
        lower_bound = math.inf
        for _ in range(MOST_INTERVALS):
            if not waiting or self._is_late():
                break
            bound, halves = fits.bound(waiting.pop())
            rounding = bound.value - bound.lower_bound  # which no split would take away
            if not halves or bound.value + rounding >= min(cutoff, best.value * (1 - SETTLED_PROFILE)):
                lower_bound = min(lower_bound, bound.lower_bound)
                continue
            waiting += halves
            if (middle := _at(fits, halves[1].low)).value < best.value * (1 - SETTLED_PROFILE / 4):
                best = self._local_optimum(fits, middle)
        lower_bound = max(0.0 if waiting else min(lower_bound, best.value), self.refit(fit.support).lower_bound)
        return self._fits.keep(best.support, replace(best, lower_bound=lower_bound))

    def cover(self, support: Support, error: float) -> list[Interval]:
        """Return intervals that cover all positions, from the farthest from this subset's to the nearest.

        The subset's bound in each is at most about the share `error` below its value. The family's own intervals assume
        a likelihood that is equally curved everywhere, so a few of them may have to be split for that.
        """
        best = self.refit(support)
        position = best.position if best.position and best.position < math.inf else 0.0
        fits = self._fits_of(support)
        waiting = self.family.cover(position, error)
        most = len(waiting) + MOST_SPLITS
        intervals: list[Interval] = []
        while waiting and len(waiting) + len(intervals) < most and not self.clock.expired:
            interval = waiting.pop()
            halves = () if interval.is_tail or self.family.may_lose_rank(interval.high) else interval.halves()
            if halves and fits.fit(interval).value < best.value * (1 - 2 * error):
                waiting += halves if interval.low < position else reversed(halves)
            else:
                intervals.append(interval)
        return waiting + intervals[::-1]

    def covers_subsets(self, fit: Refit) -> bool:
        """Does the refit's lower bound hold for its subsets? Dependencies must be exact at both ends of the range."""
        ends = (self.minorant(Interval(0.0, high)).problem for high in (0.0, math.inf))
        return all(problem.covers_subsets(problem.refit(fit.support)) for problem in ends)

    def _where(self, fit: Refit) -> Minorant:
        position = fit.position or 0.0
        return self.minorant(Interval(position, position) if position < math.inf else Interval(0.0, 0.0))

    def surrogate(self, fit: Refit) -> tuple[Problem, float]:
        """Return the problem with the nuisance parameter fixed at the fit's position, and the scale of its values."""
        problem, scale, _ = self._where(fit)
        return problem, scale

    def completed(self, solution: Solution, fit: Refit) -> Solution:
        if fit.position is None or fit.position == math.inf:
            return solution
        return replace(self.family.completed(solution, fit.position), position=fit.position)

    def diverges(self, fit: Refit) -> bool:
        return fit.position == math.inf or (self.loss.smooth and self._where(fit).problem.diverges(fit))

    def residual(self, fit: Refit) -> Floats:
        return self.family.problem.residual(fit)

    def dual_terms(self, source: Floats) -> tuple[float, Floats]:
        """Return the trivial dual point, since no single one serves all positions."""
        return 0.0, 0 * source

    def loss_at(self, columns: Ints, coefficients: Floats, intercept: Any = 0.0) -> float:
        """Return the loss without regard to the nuisance parameter, which `completed` then brings in."""
        return self.family.problem.loss_at(columns, coefficients, intercept)


def nuisance_of(sample: Sample) -> Nuisance | None:
    if sample.clusters is not None:
        return VarianceRatio(sample.split)
    return Dispersion(sample.problem) if sample.profiles_dispersion else None  # type: ignore[arg-type]


def profiled(sample: Sample, constraints: Constraints | None = None) -> Problem | None:
    """Return the sample's problem with its nuisance parameter, if it has one."""
    if (family := nuisance_of(sample)) is None:
        return None
    return sample.problem.as_kind(Profiled, family=family, constraints=constraints, clock=sample.clock)
