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
from subsetopt.core.duplicates import Duplicates
from subsetopt.core.interval import Interval
from subsetopt.core.problem import Minorant, Problem
from subsetopt.numerics.arrays import Ints, Support
from subsetopt.numerics.caching import Recent
from subsetopt.search.task import Goal, Node

DENSE_LIMIT = 6000  # free columns, past which no Gram matrix is formed
REMEMBERED_CELLS = 1e8  # in the problems of all intervals that are kept

T = TypeVar("T")


class Space:
    """A problem, and what can be worked out from it once. It pickles as its arguments.

    With `keep_duplicates`, `keep_redundant` or side constraints, copies of a feature count as distinct.
    With `recording`, tasks write the proof log.

    Attributes
    ----------
    may_be_redundant
        The features that a subset of interest may hold even where they add nothing to its fit.
    """

    def __init__(
        self,
        problem: Problem,
        keep_redundant: bool = False,
        constraints: Constraints | None = None,
        keep_duplicates: bool = False,
        recording: bool = False,
    ) -> None:
        self.problem = problem
        self.keep_redundant = keep_redundant
        self.constraints = constraints
        self.keep_duplicates = keep_duplicates
        self.recording = recording
        needed = np.zeros(problem.features, dtype=bool) if constraints is None else constraints.may_need_redundant
        choosable = problem.candidates | (problem.allowed & (needed | (keep_redundant and constraints is not None)))
        choosable[list(problem.include)] = False
        self.may_be_redundant = choosable & (needed | keep_redundant)
        self.has_redundant = bool(self.may_be_redundant.any())
        self.duplicates = Duplicates(problem)
        self.original = np.arange(problem.features)
        self.may_have_copies = True
        free = np.flatnonzero(choosable)
        small = problem.X.count <= DENSE_LIMIT and problem.X.count * problem.X.rows < 5e7
        if small and not (keep_redundant or keep_duplicates) and constraints is None:
            first = self.duplicates.first(free)
            self.original[free] = first if (first == free).all() or self.duplicates.are_safe(free, first) else free
            self.may_have_copies = bool((self.original[free] != free).any())
            if problem.ridge == 0:  # a second copy then adds nothing
                free = free[self.original[free] == free]
        self.has_duplicates = bool((self.original[free] != free).any())
        self.free, self._all_free = free, self.pack(free)
        self._cases: dict[bool, Space] = {}
        self._made: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.problem, self.keep_redundant, self.constraints, self.keep_duplicates, self.recording)

    def of_case(self, holds_factor: bool, case: Problem) -> Space:
        """Return the space of one of the two cases of an absorbed factor."""
        if holds_factor not in self._cases:
            keep_duplicates = self.keep_duplicates or case.ridge == 0  # this space has dropped what it may
            self._cases[holds_factor] = Space(case, self.keep_redundant, self.constraints, keep_duplicates)
        return self._cases[holds_factor]

    @cached_property
    def _intervals(self) -> Recent:
        return Recent(int(min(max(REMEMBERED_CELLS / (self.problem.X.count * self.problem.X.rows + 1), 3), 200)))

    def within(self, interval: Interval, keep_redundant: bool) -> tuple[Minorant, Space]:
        """Return the problem that bounds this one in an interval of its nuisance parameter, and its space."""

        def make() -> tuple[Minorant, Space]:
            minorant = self.problem.minorant(interval)
            return minorant, Space(minorant.problem, keep_redundant, constraints=self.constraints, keep_duplicates=True)

        return self._intervals.get((interval, keep_redundant), make)

    def pack(self, free: Ints) -> bytes:
        mask = np.zeros(self.problem.features, dtype=bool)
        mask[free] = True
        return np.packbits(mask).tobytes()

    def root(self, goal: Goal) -> Node:
        return Node(self.problem.include, self._all_free, (0.0,) * len(goal.sizes))

    def is_root(self, node: Node) -> bool:
        return node.included == self.problem.include and node.packed == self._all_free

    def once(self, make: Callable[..., T], *arguments: Any) -> T:
        """Return make(space, *arguments), which is the same for every task and so is computed once.

        It gets a weak reference to this space. A cycle would keep the data alive until the next garbage collection.
        """
        with self._lock:
            if (make, arguments) not in self._made:
                self._made[make, arguments] = make(weakref.proxy(self), *arguments)
            return self._made[make, arguments]  # type: ignore[no-any-return]

    @cached_property
    def _included_rank(self) -> int:
        return self.problem.refit(self.problem.include).rank

    def least_rank(self, size: int) -> int:
        """Return a lower bound on the rank of any subset of this size that the search must consider."""
        problem = self.problem
        adding = max(size - len(problem.include) - int(self.may_be_redundant.sum()), 0)
        return self._included_rank + adding * (problem.X.outputs if problem.loss.quadratic else 1)

    @cached_property
    def keys(self) -> Ints:
        """A well-mixed 63-bit number for each feature (the SplitMix64 finaliser)."""
        keys = np.arange(1, self.problem.features + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
        return ((keys ^ (keys >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)

    def key(self, support: Support) -> int:
        return reduce(xor, map(self.keys.item, support), 0)
