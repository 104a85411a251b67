"""The global minimum of least squares under a piecewise quadratic penalty."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.certificate import Outcome, Start, award
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Refit
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InfeasibleError, InputError
from subsetopt.exact.certified import checked_bound, coverage
from subsetopt.exact.solve import Answer
from subsetopt.numerics.arrays import Bools, Floats, Support
from subsetopt.penalized.descent import Terms
from subsetopt.penalized.pieces import Pieces
from subsetopt.penalized.problem import PenalizedSquares
from subsetopt.penalized.scalar import LEVEL, RIDGE, SCALE
from subsetopt.search.driver import search
from subsetopt.search.primal import KNOWN
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal

LARGEST = 1e50  # of a level or a bound, relative to y; a bound that is further out is none


class Objective(NamedTuple):
    """Least squares plus these terms, within a box. The box and the warm starts are in the problem's scale."""

    alpha: float
    terms: Terms
    box: Floats
    starts: list[Floats]

    def problem(self, sample: Sample) -> PenalizedSquares:
        squares = sample.problem.compressed(sample.clock)
        level, scale, ridge = self.terms.rows[[LEVEL, SCALE, RIDGE]]
        if not level.max(initial=0.0) < LARGEST * squares.length:
            raise InputError(f"alpha={self.alpha:g} is too large for the scale of y.")
        low = np.where(self.box[0] < -LARGEST, -np.inf, self.box[0])
        high = np.where(self.box[1] > LARGEST, np.inf, self.box[1])
        is_barred = ~squares.allowed[squares.owner]  # for want of time, if the box does not say so
        low[is_barred] = high[is_barred] = 0.0
        pieces = Pieces.of(self.terms.penalty.table, level, scale * squares.length, squares.unit, low, high)
        return PenalizedSquares.of(replace(squares, ridge=float(ridge.any()), scale=np.sqrt(ridge)), pieces)


def box_of(sample: Sample, constraints: Constraints | None, allowed: Bools, signs: Floats | float = 0.0) -> Floats:
    """Return the least and the most of each coefficient. One that is not allowed is 0."""
    box = np.full((2, len(allowed)), [[-np.inf], [np.inf]])
    if constraints is not None:
        if len(constraints.selection) or not constraints.coefficients.are_bounds:
            raise InputError("For the global minimum of a penalty, the only constraints are Sign and Bounds.")
        if (bounds := constraints.coefficients.box()) is None:
            raise InfeasibleError("The signs and bounds contradict each other.")
        box = bounds
    low = np.where(~allowed | (np.asarray(signs) > 0), np.maximum(box[0], 0.0), box[0])
    high = np.where(~allowed | (np.asarray(signs) < 0), np.minimum(box[1], 0.0), box[1])
    if (low > high).any():
        name = sample.design.encoding.column_name(int(np.argmax(low > high)))
        raise InfeasibleError(f"The bounds on {name!r} cannot be met: it is excluded, constant or has the other sign.")
    return np.array([low, high])


def _natively(
    problem: PenalizedSquares, alpha: float, known: list[Support], settings: Settings, clock: Clock
) -> Outcome:
    goal = Goal((problem.features,), settings.keep, size_penalty=SizePenalty.free(problem), label=f" at {alpha!r}")
    plain = replace(settings, start=KNOWN, cold=True, presolve=False, constraints=None)
    return search(problem, [goal], plain, clock, known)[0]


@dataclass(frozen=True)
class ByPenalty:
    """Asks for the global minimum of each objective. Each is also a warm start for the next."""

    objectives: Sequence[Objective]

    def answer(self, sample: Sample, settings: Settings) -> Answer:
        solutions = []
        previous: list[Floats] = []
        for position, objective in enumerate(self.objectives):
            problem = objective.problem(sample)
            known = [problem.support_of(start) for start in (*objective.starts, *previous)]
            clock = sample.clock.share(min(1.0, 4 / (len(self.objectives) - position + 3)))
            if settings.solver == "native":
                outcome = _natively(problem, objective.alpha, known, settings, clock)
            else:
                from subsetopt.mio.stationary import solve  # Pyomo takes a second to load

                outcome = solve(problem, known, settings, clock)
            assert outcome.fit is not None
            previous = [problem.point_of(outcome.fit)]
            local = min(problem.value_at(problem.pieces.clipped(start)) for start in objective.starts)
            start = Start("the local methods", local, 0.0)
            solutions.append(self._certified(sample, objective, outcome.fit, replace(outcome, start=start), settings))
        return Answer(solutions)

    def _certified(
        self, sample: Sample, objective: Objective, fit: Refit, outcome: Outcome, settings: Settings
    ) -> Solution:
        problem = sample.problem
        setting = {"alpha": objective.alpha}
        solution = Solution.of_coefficients(problem, fit.columns, fit.coefficients, setting, ridge=problem.ridge)
        outcome = replace(outcome, bound=checked_bound(sample, problem.features, outcome.bound))
        covers = coverage(sample, "coefficients", settings.constraints is not None)
        names = sample.design.names(solution.support)
        certificate = award(fit, outcome, problem.unit, settings.gap_tol, sample.clock, names, covers)
        return replace(solution, certificate=certificate)
