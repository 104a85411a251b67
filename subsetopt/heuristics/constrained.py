"""Greedy steps and swaps that keep to side constraints, judged by the constrained refit."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy

import numpy as np

from subsetopt.constraints.propagation import FREE, IN, OUT, propagate, rules_of
from subsetopt.constraints.refit import within_limits
from subsetopt.constraints.relaxed import with_equalities
from subsetopt.constraints.rows import Constraints
from subsetopt.core.clock import Clock
from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem
from subsetopt.heuristics.projection import Projection
from subsetopt.numerics.arrays import Floats, Support, as_support

BETTER = 1 - 1e-9
TRIALS = 6  # additions to one subset that are refitted, at most
PATIENCE = 3  # greedy steps in a row that may fail to improve a priced score


class ConstrainedSteps:
    """Local search among the subsets of at most k features. Without a pricing, the score is the value."""

    def __init__(
        self, problem: Problem, constraints: Constraints, k: int, clock: Clock, pricing: Pricing | None = None
    ) -> None:
        self.problem, self.constraints, self.k, self.clock = problem, constraints, k, clock
        self.priced, self.pricing = pricing is not None, pricing or Pricing.free(problem)
        self.guide, every = with_equalities(problem.squares, constraints), np.arange(problem.features)
        self.rules = rules_of(constraints, (), every, every, problem.features)
        self.open = problem.candidates | (problem.allowed & constraints.may_need_idle)
        self.scores: dict[Support, float] = {}

    def up_to(self, k: int) -> ConstrainedSteps:
        other = copy(self)
        other.k, other.scores = k, {}
        return other

    def score(self, support: Support) -> float:
        """Infinite for a subset that is not allowed."""
        if support not in self.scores:
            fit = None
            if len(support) <= self.k and self.constraints.allows(support):
                plain = self.problem.refined(self.problem.refit_until(support, self.clock))
                fit = within_limits(self.problem, self.constraints, plain)
            self.scores[support] = float(self.pricing.score(fit.value, len(support), fit.rank)) if fit else np.inf
        return self.scores[support]

    def _states(self, support: Support) -> Floats | None:
        """With what the support forces. None if it is seen to be part of no allowed subset."""
        states = np.where(self.open, FREE, OUT)
        states[list(support)] = IN
        return self.rules.states.copy() if propagate(self.rules, states, self.k - len(support)) else None

    def _completed(self, support: Support) -> Support | None:
        states = self._states(support)
        return None if states is None else as_support(np.flatnonzero((states != FREE) & (states != OUT)))

    def _projected(self, base: Support) -> tuple[Floats, int]:
        """The guide's value with each feature added to the base, and the base's rank."""
        guide, sides, rank = self.guide, self.guide.sides, 0
        if sides:
            guide, rank = (sides.within, sides.rank) if sides.feature in base else (sides.without, 0)
        projection = Projection(guide, base)
        values = np.maximum(projection.value - projection.gains().clip(0), 0.0)
        if sides:
            values[sides.feature] = sides.within.refit(as_support({*base, sides.feature})).value
        return values, rank + projection.rank

    def _additions(self, base: Support) -> Iterator[tuple[float, Support]]:
        """The base with one more feature and what that forces, each with a guess at its score, best first."""
        if (states := self._states(base)) is None:
            return
        features = np.flatnonzero(states >= FREE)
        values, rank = self._projected(base)
        values, ranks = values[features], rank + self.problem.widths[features]
        guesses = self.pricing.score(values, len(base) + 1, ranks) if self.problem.loss.quadratic else values
        for position in np.argsort(guesses, kind="stable"):
            if trial := self._completed(as_support((*base, features[position]))):
                yield guesses[position] if self.problem.loss.quadratic else 0.0, trial

    def _best_addition(self, base: Support, ceiling: float) -> Support | None:
        """Of those that may score below the ceiling. Where none is allowed yet, the most promising."""
        trials: list[Support] = []
        for guess, trial in self._additions(base):
            if guess >= ceiling or len(trials) == TRIALS or (trials and self.clock.expired):
                break
            trials.append(trial)
            ceiling = min(ceiling, self.score(trial) * BETTER)
        return min(trials, key=self.score, default=None)

    def grow(self, support: Support, until_allowed: bool = False) -> Support:
        """The best subset that greedy steps meet, or the first allowed one. With none, it is the given one."""
        best, current, failures = support, self._completed(support), 0
        while current is not None:
            failures += self.priced and self.score(best) < np.inf
            if self.score(current) < self.score(best):
                best, failures = current, 0
            done = self.score(best) < np.inf and (until_allowed or failures > PATIENCE)
            if done or len(current) >= self.k or self.clock.overdue:
                break
            current = self._best_addition(current, np.inf)
        return best

    def improve(self, support: Support) -> Support:
        """Add, drop and swap features while that lowers the score."""
        stalled, turn = 0, 0
        while stalled <= len(support) and not self.clock.expired:
            out = (None, *support)[turn % (len(support) + 1)]
            stalled, turn = stalled + 1, turn + 1
            if out in self.problem.include:
                continue
            base, ceiling = tuple(feature for feature in support if feature != out), self.score(support) * BETTER
            trials = [base] if self.priced else []
            trials.append(self._best_addition(base, ceiling) or support)
            if self.score(best := min(trials, key=self.score)) < ceiling:
                support, stalled = best, 0
        return support

    def shaken(self, support: Support, seed: int) -> Support:
        """The local optimum that is reached from a random part of the support, with one feature new to it."""
        random = np.random.default_rng(seed)
        kept = {feature for feature in support if feature in self.problem.include or random.random() < 0.6}
        start = as_support(kept | set(random.permutation(np.flatnonzero(self.open))[:1].tolist()))
        return self.improve(min(self.grow(start), support, key=lambda own: self.score(own) == np.inf))
