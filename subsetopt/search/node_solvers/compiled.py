"""The compiled searches as node solvers. Each searches a whole subtree, on a dense block of the node's columns."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from subsetopt.constraints.relaxed import aimed_at
from subsetopt.core.newton.block import fits_in_block
from subsetopt.core.problem import Model, Problem
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Ints, Support, indices
from subsetopt.search.launcher import Launcher
from subsetopt.search.smooth.block import SearchBlock, root_block
from subsetopt.search.smooth.launcher import SmoothLauncher
from subsetopt.search.space import DENSE_LIMIT, Space
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import Goal, Node, Result

FEW_COLUMNS = 100  # on which, under a small ridge, a smooth loss's full model beats its perspective relaxation
SMALL_RIDGE = 2e-3


def fits_dense(space: Space, free: Ints, strict: bool) -> bool:
    """Is a Gram matrix affordable? With a ridge the matrix-free solver often does as well, hence a `strict` limit."""
    problem = space.problem
    count = int(problem.widths[free].sum())
    limit = 4e10 if problem.ridge == 0 else 2e9 if strict else 1e10
    return count <= 64 or (count <= DENSE_LIMIT and count * count * problem.X.rows <= limit)


def bounds_all_sizes(space: Space, root: Node) -> bool:
    """Can one tree serve all sizes of a path?"""
    problem = space.problem
    if not CompiledSquares.takes(problem) or not fits_dense(space, root.free, strict=True):
        return False
    return space.once(_root_launcher, False).bounds_every_size


def _root_launcher(space: Space, penalized: bool) -> Launcher:
    return Launcher(space, space.root(Goal((0,), 1.0)), penalized)


def root_launcher(space: Space, goal: Goal) -> Launcher:
    return space.once(_root_launcher, goal.size_penalty is not None)


def _launcher_of_all_features(space: Space) -> SmoothLauncher:
    return SmoothLauncher(space, space.once(root_block))


class _Compiled(NodeSolver):
    needs_own_task = True

    @abstractmethod
    def _launcher(self, tree: Subtree, node: Node) -> Launcher | SmoothLauncher: ...

    def solve(self, tree: Subtree, node: Node) -> Result | None:
        launcher = self._launcher(tree, node)
        is_first = tree.space.is_root(node) or tree.task.number == 0
        if tree.goal.size_penalty is not None and node.size is None and is_first and not launcher.bounds_every_size:
            return None  # the small sizes had better be searched first
        return launcher.run(tree.task_at(node), tree.clock)


class CompiledSquares(_Compiled):
    """Searches a least-squares subtree by updates of a Gram matrix."""

    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.SQUARES

    def accepts(self, tree: Subtree, node: Node) -> bool:
        return fits_dense(tree.space, node.free, strict=not tree.at_start or tree.space.is_root(node))

    def _launcher(self, tree: Subtree, node: Node) -> Launcher:
        penalized = tree.goal.size_penalty is not None
        if (lagrangian := self._lagrangian(tree, node)) is not None:
            return Launcher(tree.space, node, penalized, lagrangian)
        if tree.space.is_root(node):
            return root_launcher(tree.space, tree.goal)
        return Launcher(tree.space, node, penalized)

    def _lagrangian(self, tree: Subtree, node: Node) -> Problem | None:
        """Return the problem with the full fit's multipliers, if the node's good subsets have higher values there."""
        full = tree.full_fit
        if full is None or not all(tree.pool.rankings) or (lagrangian := aimed_at(tree.problem, full)) is None:
            return None
        allowed = np.isin(np.arange(lagrangian.features), full.support)
        incumbent = tree.pool.rankings[-1][0][1]
        size = max(len(incumbent), len(node.included) + 1) if node.size is None else node.size

        def greedy_value(problem: Problem) -> float:
            at_node = replace(problem, include=node.included, allowed=allowed)
            return at_node.refit(LocalSearch(at_node, tree.clock, thorough=True).resize(node.included, size)).value

        return lagrangian if greedy_value(lagrangian) > greedy_value(tree.problem) else None


def _smooth_accepts(problem: Problem, included: Support, free: Ints) -> bool:
    columns = int(problem.widths[free].sum() + problem.widths[list(included)].sum())
    if problem.ridge > 0:
        return columns <= FEW_COLUMNS and bool(problem.ridges.mean() < SMALL_RIDGE)
    return fits_in_block(problem, columns)


class CompiledSmooth(_Compiled):
    """Searches a subtree under a smooth loss, by Newton's method and its dual bounds."""

    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.SMOOTH

    def accepts(self, tree: Subtree, node: Node) -> bool:
        return _smooth_accepts(tree.problem, node.included, node.free)

    def _launcher(self, tree: Subtree, node: Node) -> SmoothLauncher:
        space = tree.space
        include = tree.problem.include
        if _smooth_accepts(tree.problem, include, space.free):  # one that holds every feature serves all nodes
            return space.once(_launcher_of_all_features)
        return SmoothLauncher(space, SearchBlock(tree.problem, np.union1d(indices(node.included), node.free)))
