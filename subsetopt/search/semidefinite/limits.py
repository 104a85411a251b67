"""A goal as the semidefinite bound sees it: for each count, the value that a subset must be below."""

from __future__ import annotations

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.core.size_penalty import BARRED
from subsetopt.numerics.arrays import Floats
from subsetopt.search.semidefinite.gram import Gram
from subsetopt.search.task import Goal


class Counts:
    """The counts that the subsets of a `Gram` can have, of at most `size` features or, if `exact`, just so many.

    Attributes
    ----------
    base
        The size or the rank at a count of 0.
    most
        The most that each free feature adds to the count.
    sizes, ranks, positions
        For each count: the least size and rank of a subset, and the place of that size among the goal's.
    """

    def __init__(self, problem: Problem, goal: Goal, gram: Gram, size: int, exact: bool) -> None:
        self.goal = goal
        self.gram = gram
        held = len(problem.include)
        self.most = problem.widths[gram.features] if goal.counts_rank else np.ones_like(gram.features)
        self.base = gram.rank if goal.counts_rank else held
        reach = np.append(0, np.cumsum(np.sort(self.most)[::-1][: size - held]))  # by the number of picks
        counts = np.arange(reach[-1] + 1)
        self.sizes = np.full(len(counts), size) if exact else held + np.searchsorted(reach, counts)
        self.ranks = gram.rank + counts * goal.counts_rank
        self.positions = np.searchsorted(goal.sizes, self.sizes)
        self.least = size - held if exact and not goal.counts_rank else 0

    def limits(self, cutoffs: Floats) -> Floats:
        """Return the RSS in the Gram matrix that each count must be below. Counts that cannot be are left off."""
        scores = np.minimum.accumulate(cutoffs)[self.positions]
        penalty = self.goal.size_penalty
        values = scores if penalty is None else penalty.limit(scores, self.sizes, self.ranks)
        return values[values > 0] / self.gram.scale + self.gram.slack

    def bounds(self, value: float, tau: float, low: int, high: int) -> Floats:
        """Return a score for each of the goal's sizes, given that tau RSS + count >= value from low to high."""
        counts = np.arange(low, high + 1)
        values = np.maximum((value - counts) / tau - self.gram.slack, 0.0) * self.gram.scale
        penalty = self.goal.size_penalty
        scores = values if penalty is None else penalty.score(values, self.sizes[counts], self.ranks[counts])
        bounds = np.full(len(self.goal.sizes), BARRED)
        np.minimum.at(bounds, self.positions[counts], scores)
        return np.minimum.accumulate(bounds)  # each size of a path covers the smaller subsets too
