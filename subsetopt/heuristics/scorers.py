"""The choice of a move scorer for a model, and the scorers that are built on others."""

from __future__ import annotations

import numpy as np

from subsetopt.core.absorbed_factor import cases_of
from subsetopt.core.clock import Clock
from subsetopt.core.interval import Interval
from subsetopt.core.problem import Model, Problem
from subsetopt.heuristics.gram_scorer import GramScorer
from subsetopt.heuristics.moves import NO_FEATURE, Moves, MoveScorer
from subsetopt.heuristics.newton_scorer import NewtonScorer, has_cheap_hessian
from subsetopt.heuristics.projection import ProjectionScorer
from subsetopt.numerics.arrays import Support, as_support

GRAM_LIMIT = 2500  # columns, past which heuristics form no Gram matrix
MOST_REFITS = 200  # of a step's neighbours, where the surrogate is a rough guide
FEW_REFITS = 12  # where it is a close one, or refits are slow


def needs_surrogate(problem: Problem) -> bool:
    """Must this model's moves be ranked on its surrogate?"""
    if problem.model is Model.SMOOTH:
        return problem.has_slow_refits or not has_cheap_hessian(problem)
    return problem.model in (Model.PIECEWISE, Model.PROFILED, Model.LEAVE_ONE_OUT)


def scorer_for(problem: Problem, clock: Clock, stable: bool = False) -> MoveScorer:
    """Choose a problem's move scorer. `stable` asks for least-squares values that stay accurate under collinearity."""
    if needs_surrogate(problem):
        return SurrogateScorer(problem, clock)
    if problem.model is Model.SMOOTH:
        return NewtonScorer(problem)
    if problem.model is Model.ABSORBED_FACTOR:
        return AbsorbedFactorScorer(problem, clock, stable)
    return ProjectionScorer(problem) if stable or problem.X.count > GRAM_LIMIT else GramScorer(problem)


class SurrogateScorer(MoveScorer):
    """Ranks the moves on the surrogate at the current subset, and fits them by the model's own refit."""

    exact = False

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self.problem = problem
        self.clock = clock

    def move_to(self, support: Support) -> tuple[float, int]:
        self.fit = self.problem.refit_until(support, self.clock)
        return self.fit.value, self.fit.rank

    def moves(self, add: bool, drop: bool, swap: bool) -> Moves:
        surrogate, scale = self.problem.surrogate(self.fit)
        scorer = scorer_for(surrogate, self.clock)
        value, _ = scorer.move_to(self.fit.support)
        moves = scorer.moves(add, drop, swap)
        return moves._replace(values=np.maximum(self.fit.value + scale * (moves.values - value), 0.0))

    def value_of(self, support: Support, cutoff: float) -> float:
        return self.problem.refit_until(support, self.clock).value

    def affordable_fits(self) -> float:
        return MOST_REFITS if self.problem.nuisance is None and not self.problem.has_slow_refits else FEW_REFITS


class IntervalScorer(SurrogateScorer):
    """Bounds each least-squares move over all positions of a nuisance parameter, and fits it at its best one."""

    bounds_values = True

    def move_to(self, support: Support) -> tuple[float, int]:
        self.fit = self.problem.refined(self.problem.refit(support))
        return self.fit.value, self.fit.rank

    def moves(self, add: bool, drop: bool, swap: bool) -> Moves:
        problem = self.problem
        plain = scorer_for(problem.minorant(Interval(0.0, 0.0)).problem, self.clock, stable=True)
        plain.move_to(self.fit.support)
        moves = plain.moves(add, drop, swap)
        names = list(zip(moves.leaving.tolist(), moves.entering.tolist(), strict=True))
        bounds = np.full(len(names), np.inf)
        position = self.fit.position if self.fit.value > 0 else 0.0
        for interval in problem.nuisance.cover(position, 2 / problem.capacity):
            minorant = problem.minorant(interval)
            scorer = scorer_for(minorant.problem, self.clock, stable=True)
            value, _ = scorer.move_to(self.fit.support)
            local = scorer.moves(add, drop, swap)
            values = dict(
                zip(zip(local.leaving.tolist(), local.entering.tolist(), strict=True), local.values, strict=True)
            )
            # An addition is not listed where it adds no rank.
            listed = np.array([values.get(name, value) for name in names])
            bounds = np.minimum(bounds, minorant.scale * listed + minorant.shift)
        return moves._replace(values=bounds)

    def value_of(self, support: Support, cutoff: float) -> float:
        return self.problem.refined(self.problem.refit(support), cutoff).value

    def affordable_fits(self) -> float:
        return MOST_REFITS


class AbsorbedFactorScorer(MoveScorer):
    """Scores least-squares moves on the two small problems with and without a factor of very many levels."""

    def __init__(self, problem: Problem, clock: Clock, stable: bool) -> None:
        self.factor_cases = cases_of(problem)
        self.is_free = bool(problem.candidates[self.factor_cases.feature])
        self.without = scorer_for(self.factor_cases.without, clock, stable)
        self.within = scorer_for(self.factor_cases.within, clock, stable)

    def _scorer_of(self, support: Support) -> tuple[MoveScorer, int]:
        """Return the scorer for this subset, and the rank that its values leave out."""
        return (self.within, self.factor_cases.rank) if self.factor_cases.feature in support else (self.without, 0)

    def move_to(self, support: Support) -> tuple[float, int]:
        self.support = support
        scorer, absorbed = self._scorer_of(support)
        value, rank = scorer.move_to(support)
        return value, rank + absorbed

    def moves(self, add: bool, drop: bool, swap: bool) -> Moves:
        factor = self.factor_cases.feature
        scorer, absorbed = self._scorer_of(self.support)
        moves = scorer.moves(add, drop, swap)
        parts = [moves._replace(ranks=moves.ranks + absorbed)]
        if not self.is_free:
            return parts[0]
        enters = factor not in self.support
        toggled = as_support(set(self.support) ^ {factor})
        scorer, absorbed = self._scorer_of(toggled)
        value, rank = scorer.move_to(toggled)
        if add if enters else drop:
            pair = (NO_FEATURE, factor) if enters else (factor, NO_FEATURE)
            parts.append(Moves.of(*pair, np.array([value]), rank + absorbed))
        if swap:
            moves = scorer.moves(add=not enters, drop=enters, swap=False)
            leaving, entering = (moves.leaving, factor) if enters else (factor, moves.entering)
            parts.append(Moves.of(leaving, entering, moves.values, moves.ranks + absorbed))
        return Moves.joined(parts)
