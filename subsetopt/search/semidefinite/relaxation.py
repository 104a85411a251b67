"""The semidefinite relaxation within one task: the kernel's arguments, and what its results mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from subsetopt.checker.format import Step
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.search.proof_log import Steps
from subsetopt.search.semidefinite.dependencies import assign_roles, empty_roles
from subsetopt.search.semidefinite.gram import Gram
from subsetopt.search.semidefinite.limits import Counts
from subsetopt.search.semidefinite.node import BOUND_ONLY, CLOSED, bound_node
from subsetopt.search.semidefinite.state import EXCESS, FEATURES, FREE, ROOT_WEIGHT, STARTS, TERM, workspace

FIRST_TAU = 100.0
COLD_STAGES = 3
GAP_ROUNDS = 4


@dataclass(slots=True)
class Dual:
    """A node's states and open counts, with a dual point.

    For each count from `low` to `high`, every subset of the node has tau RSS + count >= value. The point is far from
    the best one if it calls for some `stages` with a larger barrier.
    """

    states: Ints
    point: Floats
    tau: float
    low: int
    high: int
    value: float = -np.inf
    stages: int = 0
    node: tuple[Support, bytes] | None = None  # the `included` and `packed` that the states stand for, if it is a hint
    centre: Any = None  # under a smooth loss, where its quadratic model is taken


class Relaxation:
    """Bounds the nodes of one goal. It holds scratch, so each task has its own.

    Attributes
    ----------
    work
        The multiplications so far, roughly.
    split, deficit
        Of the latest node: where its range of counts should be split, and how far it was from closing.
    """

    def __init__(self, gram: Gram, counts: Counts, starts: Ints | None = None) -> None:
        """Given `starts`, the kernel gets other matrices than that of `gram`, which end with the features' columns."""
        assert gram.matrix is not None
        self.gram = gram
        self.counts = counts
        self.work = 0.0
        self.split = -1
        self.deficit = 0.0
        self._size = len(gram.matrix) - 1 if starts is None else int(starts[-1])
        self._grams = gram.matrix[None]
        self._workspace = workspace(self._size + 1)
        self._status = self._workspace.status[0]
        self._status["margin"] = gram.margin
        self._cutoffs = b""
        self._limits = np.empty(0)
        self._roles = empty_roles(gram.dependencies, gram.starts, len(gram.matrix) - 1)
        self._role_arguments = (*gram.dependencies, *self._roles, gram.starts)
        self._weights = self._roles.ranks if counts.goal.counts_rank else np.ones_like(self._roles.ranks)
        self._arguments: Any = (*self._workspace, gram.starts if starts is None else starts, counts.most, self._weights)

    def first_dual(self, states: Ints) -> Dual:
        return Dual(states, np.zeros(self._size), FIRST_TAU, 0, 0, stages=COLD_STAGES)

    def assign_roles(self, states: Ints) -> tuple[Ints, int]:
        """Prepare for a node with these states. Returns the two results of `assign_roles`, the first as a list."""
        nulls = self._roles.nulls
        count, first = assign_roles(*self._role_arguments, states) if len(nulls) else (0, -1)
        self.work += 3.0 * nulls.size * (len(nulls) + 4)
        return self._roles.spanned[:count], first

    def _limits_of(self, cutoffs: Floats) -> Floats:
        if (key := cutoffs.tobytes()) != self._cutoffs:
            self._cutoffs = key
            self._limits = self.counts.limits(cutoffs)
        return self._limits

    def _bound_node(
        self, start: Dual, cutoffs: Floats, flags: int, grams: Floats, roles: Ints, noise: Floats
    ) -> tuple[int, Dual]:
        limits = self._limits_of(cutoffs)
        states = start.states.copy()
        point = start.point.copy()
        high = min(start.high, len(limits) - 1)
        node = (grams, states, roles, noise, point, start.tau, start.low, high, limits, start.stages, flags)
        verdict = bound_node(*self._arguments + node)
        tau, value, work, spent, low, high, self.split, self.deficit = self._status.item()[:8]
        self.work += work
        return verdict, Dual(states, point, tau, low, high, value + spent)

    def solve(self, start: Dual, cutoffs: Floats, flags: int) -> tuple[int, Dual]:
        """Run `bound_node` from this point, with the roles as last assigned. Returns its verdict and the new point."""
        return self._bound_node(start, cutoffs, flags, self._grams, self._roles.columns, self._roles.noise)

    def child(self, dual: Dual, states: Ints) -> Dual:
        """Return the start for a node with these states below the one that was solved last."""
        return Dual(states, dual.point, dual.tau, dual.low, dual.high, dual.value)

    def portable(self, dual: Dual) -> Dual:
        """Return what a node keeps of its start while it waits for another task."""
        return dual

    def bounds(self, dual: Dual) -> Floats:
        """Return the lower bounds on the scores of a node that follow from its dual point."""
        return self.counts.bounds(dual.value, dual.tau, dual.low, dual.high)

    def rounded(self) -> Ints:
        """Return the free features that the latest relaxed solution includes by more than half."""
        _, _, vectors, lists = self._workspace
        count = self._status["features"]
        firsts = lists[STARTS, :count]
        return self.gram.features[lists[FEATURES, :count][2 * vectors[EXCESS, firsts] > -vectors[ROOT_WEIGHT, firsts]]]

    def tightest(self, start: Dual, known: Floats, cutoffs: Floats) -> Dual:
        """Return a point that gives the node a higher bound than the one that came nearest to closing it.

        It bisects between the `known` bounds and the cutoffs. A lower aim calls for a larger tau.
        """
        split = self.split
        best = dual = start
        for _ in range(GAP_ROUNDS):
            known = np.minimum(np.maximum(known, self.bounds(best)), cutoffs)
            aims = known + (cutoffs - known) * np.where(known > 0, 0.3, 0.6)
            warm = Dual(start.states, dual.point, dual.tau, start.low, start.high, stages=1, centre=dual.centre)
            verdict, dual = self.solve(warm, aims, BOUND_ONLY)
            if dual.value == -np.inf:
                break
            dual.low = start.low
            dual.high = start.high
            if (self.bounds(dual) / aims).min() > (self.bounds(best) / aims).min():
                best = dual
            cutoffs = cutoffs if verdict == CLOSED else aims
        self.split = split
        return best

    def record(self, steps: Steps, states: Ints, dual: Dual) -> None:
        """Add the proof step for a dual point of the node with these states."""
        gram = self.gram
        counts_rank = self.counts.goal.counts_rank
        has_term = (self._roles.columns[: len(gram.places)] == TERM) & (states[gram.places] == FREE)
        terms = np.bincount(gram.places[has_term], minlength=len(states))
        places = np.flatnonzero(terms)
        listed = terms[gram.places] > 0
        vector = gram.in_problem_scale(dual.point[: len(has_term)] * has_term)
        steps.add(Step.SEMIDEFINITE, counts_rank, len(places), *gram.features[places])
        steps.add(*(terms if counts_rank else terms > 0)[places], int(listed.sum()))
        steps.extend(gram.columns[listed], np.append(vector[listed], dual.tau / gram.scale))
