"""One unit of the search's work: an open node goes in, better subsets and smaller nodes come out."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import xor
from typing import Any

import numpy as np

from subsetopt.core.arrays import Floats, Ints, Support
from subsetopt.core.problem import Problem
from subsetopt.core.settings import Scored
from subsetopt.core.twins import Twins

DENSE_LIMIT = 6000  # free columns, past which no Gram matrix is formed


@dataclass(frozen=True, eq=False)
class Node:
    """The subsets that hold `included` and otherwise only free features. None scores below `bound`."""

    included: Support
    packed: bytes  # the free features, a bit each
    bound: float = 0.0
    hint: Any = None  # from the parent; it steers the work and has no bearing on what is proved

    @staticmethod
    def of(space: Space, included: Support, free: Ints, bound: float = 0.0, hint: Any = None) -> Node:
        mask = np.zeros(space.problem.features, dtype=bool)
        mask[free] = True
        return Node(included, np.packbits(mask).tobytes(), bound, hint)

    @property
    def free(self) -> Ints:
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.packed, dtype=np.uint8)))


@dataclass(frozen=True)
class Goal:
    """What to look for among subsets of at most k features."""

    k: int
    keep: float  # 1 - tolerance: a subset must score this fraction of the one that it displaces
    count: int = 1  # how many of the best to keep
    exact_size: bool = False
    weights: Floats | None = None  # by rank, not decreasing: the score is the value times this
    ceiling: float = np.inf  # only scores below this are of interest
    first_share: float = 1.0  # of the usual work, for the first task: on a long path every size soon needs a bound

    def cutoff(self, best: tuple[Scored, ...]) -> float:
        return min(self.ceiling, best[-1][0] if len(best) == self.count else np.inf) * self.keep


@dataclass(frozen=True)
class Task:
    node: Node
    goal: Goal
    best: tuple[Scored, ...]  # as they were when the task was handed out
    number: int = 0  # how many tasks of this goal came before it

    @property
    def share(self) -> float:
        return self.goal.first_share if self.number == 0 else 1.0


@dataclass(frozen=True)
class Result:
    found: list[Support] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)
    nodes: int = 1
    doubt: float = np.inf  # see `Frontier.doubt`


class Space:
    """What all tasks on one problem share. With `keep_redundant`, copies of a feature count as distinct.

    `absorbed` is the rank of columns that every subset holds, and that have been taken out of the problem.
    """

    def __init__(self, problem: Problem, keep_redundant: bool = False, absorbed: int = 0) -> None:
        self.problem, self.keep_redundant, self.absorbed = problem, keep_redundant, absorbed
        self.twins, self.original = Twins(problem), np.arange(problem.features)
        self.may_have_copies = True
        free = np.flatnonzero(problem.candidates)
        if not keep_redundant and problem.X.count <= DENSE_LIMIT and problem.X.count * problem.X.rows < 5e7:
            self.original[free] = self.twins.first(free)
            self.may_have_copies = bool((self.original[free] != free).any())
            if problem.ridge == 0:  # a second copy then adds nothing
                free = free[self.original[free] == free]
        self.has_twins = bool((self.original[free] != free).any())
        self.root = Node.of(self, problem.include, free)

    @cached_property
    def _included_rank(self) -> int:
        return self.problem.refit(self.problem.include).rank

    def least_rank(self, size: int) -> int:
        """Of a subset of this size in which every chosen feature adds something."""
        return self._included_rank + size - len(self.problem.include)

    @cached_property
    def keys(self) -> Ints:
        """A well-mixed 63-bit number for each feature (the SplitMix64 finaliser)."""
        keys = np.arange(1, self.problem.features + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
        return ((keys ^ (keys >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)

    def key(self, support: Support) -> int:
        return reduce(xor, map(self.keys.item, support), 0)
