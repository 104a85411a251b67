"""Branching in Python under a smooth loss: by the relaxation of a ridge, or on too many columns for a block."""

from __future__ import annotations

import numpy as np

from subsetopt.core.newton.block import fits_in_block
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Ints, Support, indices
from subsetopt.search.bounds.relaxation import worths
from subsetopt.search.dive import Dive
from subsetopt.search.smooth.launcher import SmoothLauncher
from subsetopt.search.task import Node, Task

FEW_COLUMNS, SMALL_RIDGE = 100, 2e-3
LAST_PICKS = 200  # that are set up together


def is_compiled(problem: Problem, included: Support, free: Ints) -> bool:
    """Does the compiled search take this node? On few columns its full model beats the relaxation of a small ridge."""
    columns = int(problem.widths[free].sum() + problem.widths[list(included)].sum())
    if problem.ridge > 0:
        return columns <= FEW_COLUMNS and bool(problem.ridges.mean() < SMALL_RIDGE)
    return fits_in_block(problem, columns)


class SmoothDive(Dive):
    budget = 6e9

    def _hands_over(self, node: Node) -> bool:
        return is_compiled(self.problem, node.included, node.free)

    def _last_pick(self, included: Support, free: Ints) -> Ints:
        problem, left = self.problem, [free[:0]]
        if self.relaxation is not None:
            constant, worth = worths(problem, problem.dual_source(problem.refit(included)))
            worth = problem.per_feature(worth)
            free = free[~(constant - worth[list(included)].sum() - worth[free] >= self.cutoff)]
        for start in range(0, len(free), LAST_PICKS):
            part = free[start : start + LAST_PICKS]
            task = Task(self._node(included, part, 0.0), self.goal, tuple(self.pool.rankings), number=1)
            launcher = SmoothLauncher(self.space, np.union1d(indices(included), part))
            children, _ = launcher.search(task, self.pool, self.clock)
            left += [np.union1d(child.free, np.setdiff1d(indices(child.included), included)) for child in children]
            self.work += 500.0 * problem.X.rows * (len(part) + 1)
        return np.concatenate(left)
