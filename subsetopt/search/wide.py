"""Branching on nodes with too many free columns for a Gram matrix. Each bound costs passes over X."""

from __future__ import annotations

import numpy as np

from subsetopt.core.arrays import Floats, Ints, Support, as_support, indices
from subsetopt.core.limits import Clock
from subsetopt.heuristics.projection import Projection
from subsetopt.search.frontier import Frontier
from subsetopt.search.relaxation import Relaxation, relaxation_of
from subsetopt.search.task import DENSE_LIMIT, Node, Result, Space, Task


def fits_dense(space: Space, free: Ints, first: bool) -> bool:
    """Is a Gram matrix affordable? With a ridge, a first try without one often closes the problem."""
    problem = space.problem
    count = int(problem.widths[free].sum())
    limit = 4e10 if problem.ridge == 0 else 2e9 if first else 1e10
    return count <= 64 or (count <= DENSE_LIMIT and count * count * problem.X.rows <= limit)


class Dive:
    """A depth-first search in Python, for one task."""

    budget = 6e9  # multiplications

    def __init__(self, space: Space, task: Task, clock: Clock) -> None:
        self.space, self.problem, self.goal, self.clock = space, space.problem, task.goal, clock
        self.pool = Frontier.within(space.problem, task)
        self.weight = 1.0 if task.goal.weights is None else task.goal.weights[space.least_rank(task.goal.k)]
        self.relaxation: Relaxation | None = None
        self.work, self.share = 0.0, task.share
        if self._relaxes():
            known = [feature for _, support in task.best for feature in support]
            hint = task.node.hint if isinstance(task.node.hint, tuple) else ()
            self.relaxation = relaxation_of(self.problem, indices([*known, *hint]))

    def _relaxes(self) -> bool:
        return self.problem.ridge > 0

    def _hands_over(self, node: Node) -> bool:
        """Has the node shrunk enough for the compiled search?"""
        return fits_dense(self.space, node.free, first=True)

    def _unrelaxed(self, included: Support, free: Ints) -> tuple[float, int]:
        """A bound and a feature to branch on, where there is no relaxation."""
        return 0.0, free[np.argmax(self._projection(included).gains()[free])]

    @property
    def cutoff(self) -> float:
        return self.pool.cutoff / self.weight

    @property
    def spent(self) -> float:
        return self.work + (self.relaxation.work if self.relaxation else 0.0)

    def _projection(self, included: Support) -> Projection:
        self.work += (8.0 + len(included)) * self.problem.X.entries + 3e6
        return Projection(self.problem, included)

    def _refit_suspects(self, included: Support, free: Ints, bounds: Floats) -> Ints:
        """Refit each addition whose bound is below the cutoff, lowest first. Returns those that time ran out for."""
        suspects = np.flatnonzero(bounds < self.cutoff)
        suspects = suspects[np.argsort(bounds[suspects], kind="stable")]
        for done, position in enumerate(suspects):
            if max(bounds[position], 0.0) >= self.cutoff:
                break
            if self.clock.expired:
                return free[suspects[done:]]
            self.work += 1e7
            self.pool.offer(as_support((*included, free[position])))
        return free[:0]

    def _last_pick(self, included: Support, free: Ints) -> Ints:
        return self._refit_suspects(included, free, self._projection(included).floors()[free])

    def visit(self, node: Node, first: bool) -> list[Node]:
        """Bound a node, and return what is left of it; the last of the list is to be visited first."""
        included, free, bound = node.included, node.free, node.bound
        picks = self.goal.k - len(included)
        self.work += 300.0 * self.problem.features + 1e6
        if picks == 0 or len(free) <= picks:
            self.pool.offer(whole := as_support((*included, *free[:picks])))
            if picks == 0 or len(free) == 0 or self.problem.ridge > 0 or self.problem.refit(whole).independent.all():
                return []
            return self._split(included, free, free[0], bound)  # a part may keep a direction that the whole lost
        if picks == 1:
            rest = self._last_pick(included, free)
            return [Node.of(self.space, included, rest, bound)] if len(rest) else []
        if self.relaxation is None:
            own, feature = self._unrelaxed(included, free)
            if own >= self.cutoff:
                return []
            bound = max(bound, own * self.weight)
        else:
            relaxation = self.relaxation
            dual = relaxation.solve(included, free, picks, self.clock, self.cutoff, thorough=first)
            ranked = relaxation.ranked(free)
            self.pool.offer(as_support((*included, *ranked[:picks])))
            if dual is not None:
                bound = max(bound, dual.bound * self.weight)
                if dual.bound >= self.cutoff:
                    return []
                forced, rest = dual.fix(free, self.cutoff)
                if len(forced) or 2 * len(rest) < len(free):
                    return [Node.of(self.space, as_support((*included, *forced)), rest, bound)]
                ranked = np.concatenate([free[np.isinf(dual.worth)], ranked[np.isin(ranked, rest)], rest[:1]])
                free = rest
            feature = ranked[0] if len(ranked) else free[0]
        return self._split(included, free, feature, bound)

    def _split(self, included: Support, free: Ints, feature: int, bound: float) -> list[Node]:
        rest = free[free != feature]
        return [Node.of(self.space, held, rest, bound) for held in (included, as_support((*included, feature)))]

    def run(self, root: Node) -> Result:
        stack, children, visits = [root], [], 0
        while stack and (visits == 0 or (self.spent < self.budget * self.share and not self.clock.expired)):
            node = stack.pop()
            if node.bound >= self.pool.cutoff:
                continue
            if visits and self._hands_over(node):
                children.append(node)
            else:
                stack += self.visit(node, first=visits == 0)
                visits += 1
        hint = self.relaxation and tuple(self.relaxation.features[self.relaxation.sizes() > 0].tolist())
        children = [Node(node.included, node.packed, node.bound, hint) for node in children + stack]
        return Result(list(self.pool.fits), children, visits, self.pool.doubt)
