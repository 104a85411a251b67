"""What all tasks on one problem share."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from functools import cached_property, reduce
from operator import xor
from typing import Any, TypeVar

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.interval import Interval
from subsetopt.core.problem import Minorant, Problem
from subsetopt.core.twins import Twins
from subsetopt.numerics.arrays import Ints, Support
from subsetopt.numerics.caching import Recent
from subsetopt.search.task import Goal, Node

DENSE_LIMIT = 6000  # free columns, past which no Gram matrix is formed
REMEMBERED_CELLS = 1e8  # in the problems of all intervals that are kept

T = TypeVar("T")


class Space:
    """A problem, and what can be worked out from it once. It pickles as its arguments.

    With `keep_twins`, `keep_redundant` or side constraints, copies of a feature count as distinct. `absorbed` is the
    rank of columns that every subset holds, and that have been taken out of the problem. With `recording`, tasks
    note their steps for a proof.

    Attributes
    ----------
    may_idle
        The features that a subset of interest may hold even where they add nothing to its fit.
    """

    def __init__(
        self,
        problem: Problem,
        keep_redundant: bool = False,
        absorbed: int = 0,
        constraints: Constraints | None = None,
        keep_twins: bool = False,
        recording: bool = False,
    ) -> None:
        self.problem, self.keep_redundant, self.absorbed = problem, keep_redundant, absorbed
        self.constraints, self.keep_twins, self.recording = constraints, keep_twins, recording
        needed = np.zeros(problem.features, dtype=bool) if constraints is None else constraints.may_need_idle
        choosable = problem.candidates | (problem.allowed & (needed | (keep_redundant and constraints is not None)))
        choosable[list(problem.include)] = False
        self.may_idle = choosable & (needed | keep_redundant)
        self.twins, self.original = Twins(problem), np.arange(problem.features)
        self.may_have_copies = True
        free = np.flatnonzero(choosable)
        small = problem.X.count <= DENSE_LIMIT and problem.X.count * problem.X.rows < 5e7
        if small and not (keep_redundant or keep_twins) and constraints is None:
            first = self.twins.first(free)
            self.original[free] = first if (first == free).all() or self.twins.are_safe(free, first) else free
            self.may_have_copies = bool((self.original[free] != free).any())
            if problem.ridge == 0:  # a second copy then adds nothing
                free = free[self.original[free] == free]
        self.has_twins = bool((self.original[free] != free).any())
        self.free, self._all_free = free, self.pack(free)
        self._at_root: Any = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (
            self.problem,
            self.keep_redundant,
            self.absorbed,
            self.constraints,
            self.keep_twins,
            self.recording,
        )

    def of_side(self, side: Problem, absorbed: int) -> Space:
        """See `Problem.sides`."""
        return Space(side, self.keep_redundant, absorbed, self.constraints, self.keep_twins)

    @cached_property
    def _intervals(self) -> Recent:
        return Recent(int(min(max(REMEMBERED_CELLS / (self.problem.X.count * self.problem.X.rows + 1), 3), 200)))

    def within(self, interval: Interval, keep_redundant: bool) -> tuple[Minorant, Space]:
        """Return the problem that bounds this one in an interval of its nuisance parameter, and its space."""

        def make() -> tuple[Minorant, Space]:
            minorant = self.problem.minorant(interval)
            return minorant, Space(minorant.problem, keep_redundant, constraints=self.constraints, keep_twins=True)

        return self._intervals.get((interval, keep_redundant), make)

    def pack(self, free: Ints) -> bytes:
        mask = np.zeros(self.problem.features, dtype=bool)
        mask[free] = True
        return np.packbits(mask).tobytes()

    def root(self, goal: Goal) -> Node:
        return Node(self.problem.include, self._all_free, (0.0,) * len(goal.sizes))

    def is_root(self, node: Node) -> bool:
        return node.included == self.problem.include and node.packed == self._all_free

    def at_root(self, set_up: Callable[[Space], T]) -> T:
        """The root's set-up, which is the same for every goal and so is made once.

        It gets a weak reference to this space. A cycle would keep the data alive until the next garbage collection.
        """
        with self._lock:
            self._at_root = self._at_root or set_up(weakref.proxy(self))
            return self._at_root

    @cached_property
    def _included_rank(self) -> int:
        return self.problem.refit(self.problem.include).rank

    def least_rank(self, size: int) -> int:
        """Of a subset of this size that is of interest."""
        return self._included_rank + max(size - len(self.problem.include) - int(self.may_idle.sum()), 0)

    @cached_property
    def keys(self) -> Ints:
        """A well-mixed 63-bit number for each feature (the SplitMix64 finaliser)."""
        keys = np.arange(1, self.problem.features + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
        return ((keys ^ (keys >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)

    def key(self, support: Support) -> int:
        return reduce(xor, map(self.keys.item, support), 0)
