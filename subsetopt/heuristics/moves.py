"""The best single addition, removal or exchange of a whole feature under a pricing, and climbs made of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Support, as_support, largest

BETTER = 1 - 1e-10  # a move must lower the score to this share of it
MOST_ADDITIONS = 200  # that are refitted at each step; on wider tables, those most correlated with the residual


class Moves(Protocol):
    """A subset that can be changed a feature at a time. Its scores may be rough: a refit has the last word."""

    problem: Problem
    support: Support
    score: float

    def reset(self, support: Support) -> None: ...

    def step(self, add: bool, drop: bool, swap: bool, below: float) -> bool:
        """Make the best of these kinds of move, if it scores below `below`."""


class RefitMoves:
    """Scores each move by a refit, so it takes any loss and any table."""

    def __init__(self, problem: Problem, pricing: Pricing, clock: Clock) -> None:
        self.problem, self.pricing, self.clock = problem, pricing, clock
        self._scores: dict[Support, float] = {}
        self.reset(problem.include)

    def _score(self, support: Support) -> float:
        if support not in self._scores:
            fit = self.problem.refit_until(support, self.clock)
            self._scores[support] = float(self.pricing.score(fit.value, len(support), fit.rank))
        return self._scores[support]

    def reset(self, support: Support) -> None:
        self.support, self.score = support, self._score(support)

    def _entering(self) -> list[int]:
        """The most promising first, in case the time runs out."""
        problem, outside = self.problem, self.problem.candidates.copy()
        outside[list(self.support)] = False
        residual = problem.residual(problem.refit_until(self.support, self.clock))
        pulls = problem.per_feature(problem.X.correlate(residual) ** 2)
        return largest(np.where(outside, pulls, -1.0), min(MOST_ADDITIONS, int(outside.sum()))).tolist()

    def _neighbours(self, add: bool, drop: bool, swap: bool) -> Iterator[Support]:
        held = set(self.support)
        leaving, entering = sorted(held - set(self.problem.include)), self._entering() if add or swap else []
        if add:
            yield from (as_support(held | {feature}) for feature in entering)
        if drop:
            yield from (as_support(held - {feature}) for feature in leaving)
        if swap:
            yield from (as_support(held - {old} | {new}) for new in entering for old in leaving)

    def step(self, add: bool, drop: bool, swap: bool, below: float) -> bool:
        best = None
        for support in self._neighbours(add, drop, swap):
            if self._score(support) < below:
                best, below = support, self._score(support)
            if self.clock.overdue:
                break
        if best is not None:
            self.reset(best)
        return best is not None


def climb(moves: Moves, start: Support, k: int, clock: Clock, swaps: bool = True) -> Support:
    """From `start`, a subset of at most k features that no single move improves. Exchanges are tried last."""
    moves.reset(start)
    while len(moves.support) > k:
        if not moves.step(False, True, False, np.inf):
            return moves.problem.include
    for _ in range(20 * (k + 5)):  # rough scores could go round in a circle
        below = moves.score * BETTER
        moved = moves.step(len(moves.support) < k, True, False, below)
        if clock.overdue or not (moved or (swaps and not clock.expired and moves.step(False, False, True, below))):
            break
    return moves.support


def walk(moves: Moves, start: Support, add: bool) -> Iterator[Support]:
    """The start, then the best addition each time, or the best removal, whether or not it improves the score."""
    moves.reset(start)
    yield moves.support
    while moves.step(add, not add, False, np.inf):
        yield moves.support
