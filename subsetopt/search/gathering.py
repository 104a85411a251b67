"""A frontier that lists subsets: all that score below a ceiling, or the best so many of them."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subsetopt.constraints.refit import within_limits
from subsetopt.core.clock import Clock
from subsetopt.core.pricing import BARRED
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Support
from subsetopt.search.frontier import Frontier
from subsetopt.search.idle import IdleFeatures
from subsetopt.search.space import Space
from subsetopt.search.task import Goal, Result, Task


class Rival(NamedTuple):
    """A listed subset. It is much smaller than a `Refit`, since there may be very many."""

    score: float
    support: Support
    value: float
    rank: int
    point: Floats  # the coefficients, by rising column, and then the intercepts
    diverges: bool


class Wanted(NamedTuple):
    """What belongs in a list, besides what its goal says."""

    reach: Callable[[float], float]  # the score that a subset must be below, given the best one
    largest: int  # the tree stops at the goal's size, but idle features may take a subset up to this


class Gathering(Frontier):
    """Its cutoff is the lower of the reach of the best score, and the worst score in a full list.

    Attributes
    ----------
    unexpanded
        The best score of a subset to which the time did not suffice to add its idle features.
    """

    def __init__(self, space: Space, goal: Goal, wanted: Wanted, capacity: int, clock: Clock) -> None:
        super().__init__(space.problem, goal, [space.root(goal)], capacity)
        self.space, self.reach, self.clock = space, wanted.reach, clock
        self.allows = replace(goal, sizes=(wanted.largest,)).allows
        self.equivalents = (lambda _: []) if goal.exact_size else IdleFeatures(space).added_to
        self.worst_first: list[tuple[float, int, Rival]] = []
        self.listed: set[Support] = set()
        self.unexpanded = np.inf

    @property
    def rivals(self) -> list[Rival]:
        """The best first."""
        ceiling = self.reach(self.scores[0])
        kept = [rival for _, _, rival in self.worst_first if rival.score < ceiling]
        return sorted(kept)

    def kept(self, position: int) -> list[Support]:
        return [rival.support for _, _, rival in self.worst_first]

    def _rival(self, support: Support) -> Rival | None:
        """The subset refitted, if it belongs in the list. One that may or may not belong leaves a doubt."""
        goal, size, cutoff = self.goal, len(support), min(self.cutoffs[0], BARRED)
        if support in self.listed or not self.allows(support):
            return None
        plain = self.problem.refit(support)
        if goal.score(plain.floor, size, plain.rank) >= cutoff:
            return None
        if (fit := within_limits(self.problem, goal.constraints, self.problem.refined(plain))) is None:
            return None
        if (score := goal.score(fit.value, size, fit.rank)) < cutoff:
            point = np.append(fit.coefficients[np.argsort(fit.columns)], fit.intercept)
            return Rival(score, support, fit.value, fit.rank, point, self.problem.diverges(fit))
        self.doubts[0] = min(self.doubts[0], goal.score(fit.floor, size, fit.rank))
        return None

    def _enter(self, rival: Rival) -> None:
        heapq.heappush(self.worst_first, (-rival.score, -len(rival.support), rival))
        self.listed.add(rival.support)
        if len(self.worst_first) > self.goal.count:
            self.listed.remove(heapq.heappop(self.worst_first)[2].support)
        if not self.rankings[0] or rival.score < self.rankings[0][0][0]:
            self.rankings[0] = ((rival.score, rival.support),)
            self.cutoffs[0] = min(self.cutoffs[0], self.reach(rival.score))
        if len(self.worst_first) == self.goal.count:
            self.cutoffs[0] = min(self.cutoffs[0], -self.worst_first[0][0] * self.goal.keep)

    def _add_equivalents(self, rival: Rival) -> None:
        waiting = self.equivalents(rival.support)
        while waiting:
            if self.clock.expired:
                self.unexpanded = min(self.unexpanded, rival.score)
                return
            if other := self._rival(waiting.pop()):
                self._enter(other)
                waiting += self.equivalents(other.support)

    def offer(self, support: Support) -> bool:
        if rival := self._rival(support):
            self._enter(rival)
            self._add_equivalents(rival)
        return rival is not None

    def settle(self, task: Task, result: Result) -> bool:
        """If the time runs out among the refits, the task's node stays open."""
        for support in result.found:
            if self.clock.expired:
                return False
            self.offer(support)
        return super().settle(task, replace(result, found=[]))

    def widen(self, count: int, ceiling: float) -> None:
        """Start the tree again, for a longer list."""
        self.goal = replace(self.goal, count=count, ceiling=ceiling)
        self.cutoffs[0], self.doubts[0] = min(ceiling, self.reach(self.scores[0])), np.inf
        self.restart([self.space.root(self.goal)], self.nodes, 0)
        self.offer(self.problem.include)  # the tree finds only the subsets that add to it
        for rival in self.rivals:
            self._add_equivalents(rival)

    def take(self) -> Task | None:
        task = super().take()
        return task and replace(task, goal=replace(self.goal, ceiling=float(self.cutoffs[0])))


class Basket(Frontier):
    """Where a task of such a frontier puts the subsets that no bound rules out. They are refitted when it is in."""

    def __init__(self, problem: Problem, task: Task) -> None:
        super().__init__(problem, task.goal, [])
        self.rankings, self.cutoffs = list(task.rankings), np.array([task.goal.ceiling])
        self.found: list[Support] = []

    def kept(self, position: int) -> list[Support]:
        return self.found

    def offer(self, support: Support) -> bool:
        self.found.append(support)
        return False


def pool_for(problem: Problem, task: Task) -> Frontier:
    """A frontier with no nodes, for one task to gather subsets in."""
    return Frontier.within(problem, task) if task.goal.ceiling is None else Basket(problem, task)
