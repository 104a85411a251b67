"""Branching on a nuisance parameter. In each interval, the other node solvers search a problem that bounds it.

They list the subsets whose bound there is below the cutoff. The pool settles each of those over all positions on its
own, and the search's bounds cover the rest. An interval whose bound lets through too many is split.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from subsetopt.constraints.refit import within_limits
from subsetopt.core.interval import COARSE, Interval
from subsetopt.core.problem import Minorant, Model, Problem
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.numerics.arrays import Support
from subsetopt.search.subtree import BUDGET, NodeSolver, Subtree
from subsetopt.search.task import Node, Result, Task

DEVIANCE = 2.0  # the error of the intervals beside the incumbent's position: few subsets are so close to the best
MOST_SPURIOUS = 8  # subsets that one task lets through for no reason but its interval's width
EASY_VISITS = 60  # intervals in one task, if the search closes them
HARD_VISITS = 14  # in the first task if it does not, so that each soon has a bound


def _bound(tree: Subtree, minorant: Minorant, support: Support) -> float:
    """Return a lower bound on the subset's score in this problem."""
    problem = minorant.problem
    fit = within_limits(problem, tree.space.constraints, problem.refit_until(support, tree.clock))
    return math.inf if fit is None else tree.goal.score(minorant.applied(fit).lower_bound, len(support), fit.rank)


def _is_below(tree: Subtree, minorant: Minorant, support: Support) -> bool:
    return bool(_bound(tree, minorant, support) < tree.pool.cutoffs[0])


class IntervalSolver(NodeSolver):
    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.PROFILED

    def _cover(self, tree: Subtree, node: Node) -> list[Node]:
        problem = tree.problem
        ranking = tree.pool.rankings[0]
        intervals = problem.cover(ranking[0][1] if ranking else problem.include, DEVIANCE / problem.capacity)
        return [replace(node, interval=interval) for interval in intervals]

    def _search(self, tree: Subtree, node: Node, interval: Interval) -> tuple[Minorant, Result]:
        """List the node's subsets whose bound in the interval is below the cutoff."""
        goal = tree.goal
        outer = tree.space
        # With no price and no constraints another feature does no harm, so only the largest size needs a look.
        is_exact = goal.exact_size or (goal.size_penalty is None and outer.constraints is None)
        size = goal.k if goal.exact_size else min(goal.k, len(tree.problem.include) + len(outer.free))
        # A feature that adds nothing in the tail may count at every finite position.
        minorant, space = outer.within(interval, keep_redundant=is_exact or interval.is_tail)
        if minorant.scale == 0:
            return minorant, Result()
        size_penalty = (goal.size_penalty or SizePenalty.free(tree.problem)).of_scaled(minorant.scale, minorant.shift)
        is_first = tree.task.number == 0
        share = tree.task.share / 4 if is_first else tree.task.share
        threshold = float(tree.pool.cutoffs[0])
        goal = replace(
            goal, sizes=(size,), exact_size=is_exact, size_penalty=size_penalty, threshold=threshold, first_share=share
        )
        node = replace(node, interval=None, size=size if is_exact else node.size)
        task = Task(node, goal, tuple(tree.pool.rankings), tree.task.number, share)
        result = Subtree(space, task, tree.clock, tree.kinds).run()
        visits = EASY_VISITS if not result.children else HARD_VISITS if is_first else 1
        self.work += BUDGET * tree.task.share / visits
        return minorant, result

    def _is_too_wide(self, tree: Subtree, minorant: Minorant, low: float, found: list[Support]) -> bool:
        """Do too many subsets pass the bound that fail the cutoff at the interval's low end? Offers those that pass."""
        exact = tree.space.within(Interval(low, low), keep_redundant=True)[0]
        spurious: list[Support] = []
        while found and not tree.clock.expired and len(spurious) <= MOST_SPURIOUS:
            support = found.pop()
            if _is_below(tree, exact, support):
                tree.pool.offer(support)
            elif _is_below(tree, minorant, support):
                spurious.append(support)
        found += reversed(spurious)
        return len(spurious) > MOST_SPURIOUS

    def solve(self, tree: Subtree, node: Node) -> list[Node] | Result:
        if (interval := node.interval) is None:
            return self._cover(tree, node)
        family = tree.problem.nuisance
        loses_rank = not interval.is_tail and family.may_lose_rank(interval.high)
        halves = interval.halves()
        if loses_rank:  # the tail has no weights for rounding to hide, and its bound holds here too
            halves = () if family.may_lose_rank(interval.low) else interval.halves(COARSE)
        minorant, result = self._search(tree, node, Interval(interval.low, math.inf) if loses_rank else interval)
        children = [replace(node, interval=half, hint=None, counts=None) for half in halves]
        if minorant.scale == 0:  # the bound is the same for all subsets
            bounded = [tree.bounded(child, minorant.shift) for child in children]
            return bounded or Result(unresolved=tree.bounded(node, minorant.shift).bounds[0])
        found = [support for support in dict.fromkeys(result.found) if tree.goal.allows(support)][::-1]  # best last
        if children and len(found) > MOST_SPURIOUS and self._is_too_wide(tree, minorant, interval.low, found):
            tree.pool.offer(found[-1])
            return children
        if loses_rank and not children and len(found) > MOST_SPURIOUS:  # no bound will tell them apart
            tree.pool.offer(found[-1])
            bounds = [
                *(_bound(tree, minorant, support) for support in found),
                *(child.bounds[0] for child in result.children),
            ]
            return Result(unresolved=np.minimum(result.unresolved, min(bounds)))
        for support in reversed(found):
            if tree.clock.expired:
                return [node]
            if _is_below(tree, minorant, support):
                tree.pool.offer(support)
        return replace(
            result, found=[], work=0.0, children=[replace(child, interval=interval) for child in result.children]
        )
