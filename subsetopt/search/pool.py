"""The solution pool: a frontier that lists all subsets that score below a threshold, or the best so many of them."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from subsetopt.constraints.refit import within_limits
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.core.size_penalty import BARRED
from subsetopt.numerics.arrays import Floats, Support, as_support
from subsetopt.search.frontier import Frontier
from subsetopt.search.redundant import RedundantFeatures
from subsetopt.search.space import Space
from subsetopt.search.task import Goal, Result, Task

FIRST_COUNT = 500  # a longer list is found in rounds, each of which starts the tree again with a higher threshold
SEEDS = 200  # neighbours of the best subset, which give a full list its first cutoff


class Rival(NamedTuple):
    """A listed subset. It is much smaller than a `Refit`, since there may be very many."""

    score: float
    support: Support
    value: float
    rank: int
    point: Floats  # the coefficients, by rising column, and then the intercepts
    diverges: bool


class Wanted(NamedTuple):
    """The requirements on a solution pool's members, besides those of its goal."""

    reach: Callable[[float], float]  # the score that a subset must be below, given the best one
    largest: int  # the tree stops at the goal's size, but redundant features may take a subset up to this
    hopeful: bool = True  # was the best subset proved in time? If not, the tree is unlikely to find many


def _neighbours(space: Space, support: Support) -> Iterator[Support]:
    """Yield the subsets with a feature less, one more, or one swapped."""
    outside = np.setdiff1d(space.free, support).tolist()
    removable = [feature for feature in support if feature not in space.problem.include]
    smaller = [tuple(other for other in support if other != feature) for feature in removable]
    yield from smaller
    for base in (support, *smaller):
        for feature in outside:
            yield as_support((*base, feature))


class SolutionPool(Frontier):
    """A frontier that keeps the best subsets, up to a count and within reach of the best score.

    Its cutoff is the lower of that reach and, once the pool is full, its worst score.

    Attributes
    ----------
    unexpanded
        The best score of a subset to which the time did not suffice to add its redundant features.
    """

    def __init__(self, space: Space, goal: Goal, wanted: Wanted, capacity: int, clock: Clock) -> None:
        self.most = goal.count
        goal = replace(goal, count=min(goal.count, FIRST_COUNT), threshold=np.inf)
        super().__init__(space.problem, goal, [space.root(goal)], capacity)
        self.space = space
        self.reach = wanted.reach
        self.hopeful = wanted.hopeful
        self.clock = clock
        self._earlier_bound = 0.0  # from the rounds before this one
        self._earlier_count = 0
        self.allows = replace(goal, sizes=(wanted.largest,)).allows
        self.equivalents = (lambda _: []) if goal.exact_size else RedundantFeatures(space).added_to
        self.worst_first: list[tuple[float, int, Rival]] = []
        self.listed: set[Support] = set()
        self.unexpanded = np.inf

    @property
    def members(self) -> list[Rival]:
        threshold = self.reach(self.scores[0])
        kept = [rival for _, _, rival in self.worst_first if rival.score < threshold]
        return sorted(kept)

    @property
    def proved(self) -> Floats:
        """A lower bound on the score of every subset outside the pool."""
        return np.maximum(np.minimum(super().proved, self.unexpanded), self._earlier_bound)

    def _is_wide_enough(self) -> bool:
        return len(self.members) == self.most or bool(self.cutoffs[0] >= self.reach(self.scores[0]))

    @property
    def is_complete(self) -> bool:
        return self.finished and self.unexpanded == np.inf and self._is_wide_enough()

    def seed(self, best: Support) -> None:
        """Start the list from the best subset that is known, and from its neighbours."""
        self.offer(best)
        self.offer(self.problem.include)
        clock = self.clock.share(0.5)
        waiting = deque([] if self.hopeful else [best])
        while waiting and not clock.expired:
            for support in _neighbours(self.space, waiting.popleft()):
                if clock.expired:
                    break
                if self.offer(support):
                    waiting.append(support)
        for support in islice(filter(self.goal.allows, _neighbours(self.space, best)), SEEDS):
            if self.cutoffs[0] < np.inf or self.clock.expired:
                break
            self.offer(support)

    def kept(self, position: int) -> list[Support]:
        return [rival.support for _, _, rival in self.worst_first]

    def _rival(self, support: Support) -> Rival | None:
        """Refit a subset, and return it if it belongs in the pool. If rounding leaves that open, it caps the bound."""
        goal = self.goal
        size = len(support)
        cutoff = min(self.cutoffs[0], BARRED)
        if support in self.listed or not self.allows(support):
            return None
        plain = self.problem.refit(support)
        if goal.score(plain.lower_bound, size, plain.rank) >= cutoff:
            return None
        refined = self.problem.refined(plain, goal.limit(cutoff, size, plain.rank))
        if (fit := within_limits(self.problem, goal.constraints, refined)) is None:
            return None
        if (score := goal.score(fit.value, size, fit.rank)) < cutoff:
            point = np.append(fit.coefficients[np.argsort(fit.columns)], fit.intercept)
            return Rival(score, support, fit.value, fit.rank, point, self.problem.diverges(fit))
        self.unresolved[0] = min(self.unresolved[0], goal.score(fit.lower_bound, size, fit.rank))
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
        """Offer a task's subsets, and take in its result. If the time runs out meanwhile, its node stays open."""
        for support in result.found:
            if self.clock.expired:
                return False
            self.offer(support)
        return super().settle(task, replace(result, found=[]))

    def _next_threshold(self, members: list[Rival]) -> float:
        """Choose the next round's threshold, so that the pool grows eightfold or to just past its limit.

        Pools grow about exponentially with their threshold. A tree that started with too high a threshold would fill
        the list many times over with subsets that do not stay.
        """
        if len(members) <= self._earlier_count:
            return np.inf
        threshold = float(self.cutoffs[0])
        doubling = threshold - members[len(members) // 2].score
        step = doubling * min(3.0, np.log2(self.most / len(members)) + 0.4)
        return float(threshold + step) if step > 1e-8 * threshold else np.inf

    def successors(self) -> list[Frontier]:
        """Start the tree again with a higher threshold, if the list is not yet long enough."""
        if not self.finished or self.unexpanded < np.inf or self._is_wide_enough():
            return []
        members = self.members
        threshold = self._next_threshold(members)
        self._earlier_bound = float(self.proved[0])
        self._earlier_count = len(members)
        self.goal = replace(self.goal, count=self.most, threshold=threshold)
        self.cutoffs[0] = min(threshold, self.reach(self.scores[0]))
        self.unresolved[0] = np.inf
        self.restart([self.space.root(self.goal)], self.nodes, 0)
        self.offer(self.problem.include)  # the tree finds only the subsets that add to it
        for member in members:
            self._add_equivalents(member)
        return [self]

    @property
    def current_goal(self) -> Goal:
        return replace(self.goal, threshold=float(self.cutoffs[0]))


class Basket(Frontier):
    """Collects the subsets that one task of a solution pool cannot prune. They are refitted once the task returns."""

    def __init__(self, problem: Problem, task: Task) -> None:
        super().__init__(problem, task.goal, [])
        self.rankings = list(task.rankings)
        self.cutoffs = np.array([task.goal.threshold])
        self.found: list[Support] = []

    def kept(self, position: int) -> list[Support]:
        return self.found

    def offer(self, support: Support) -> bool:
        self.found.append(support)
        return False


def pool_for(problem: Problem, task: Task) -> Frontier:
    """Return a frontier with no nodes, in which one task collects its subsets."""
    return Frontier.within(problem, task) if task.goal.threshold is None else Basket(problem, task)
