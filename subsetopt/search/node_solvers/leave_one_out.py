"""The node solver for PRESS.

A row's leverage only grows as features are added. So each subset of a node has at least the weighted RSS of the node's
full model, with the weights 1 / (1 - h)^2 from the included features' leverages h. Small nodes are enumerated.
"""

from __future__ import annotations

import numpy as np

from subsetopt.core.leave_one_out import Smoother, smoother
from subsetopt.core.problem import Model, Problem, Refit
from subsetopt.heuristics.projection import drop_costs
from subsetopt.numerics.arrays import EPS, Floats, Ints, as_support
from subsetopt.numerics.qr import solve_block
from subsetopt.search.bounds.leave_one_out import DOUBTFUL, enumerate_subsets
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import Node

LEAF_CELLS = 5e5  # rows times subsets, up to which a node is enumerated
FEWEST_IN_LEAF = 3
MOST_WEIGHT = 10.0  # of a row's root, so that the weights hide nothing in rounding
MOST_LEAF_ERROR = 1e-7
NODE_WORK = 6e6


class LeaveOneOutSolver(NodeSolver):
    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.LEAVE_ONE_OUT

    def _bound(self, problem: Problem, node: Node, included: Smoother) -> float:
        features = as_support((*node.included, *node.free))
        columns = problem.columns_of(features)
        roots = np.minimum(1 / (np.sqrt(included.complement) + included.error) ** 2, MOST_WEIGHT)
        block, ridges, resolution = problem.with_target(columns)
        first = problem.intercepts
        block = np.vstack([problem.root_weights[None][:first], block]) * roots
        resolution = np.append([64 * EPS] * first, resolution) * roots.max()
        self.work += 3.0 * block.size * len(block)
        fit = solve_block(block, np.zeros(len(ridges) + first), resolution)
        full = Refit(features, columns, fit.coefficients[first:], fit.value, fit.independent[first:])
        return max(fit.value - fit.error, 0.0) if problem.covers_subsets(full) else 0.0

    def _enumerate(self, tree: Subtree, node: Node, included: Smoother, columns: Floats, error: float) -> Ints | None:
        """Offer the subsets that may win and return None, or else the features of one that has no bound."""
        problem, free = tree.problem, node.free

        def picked(bits: int) -> Ints:
            return free[bits >> np.arange(len(free)) & 1 == 1]

        picks = min(tree.size(node) - len(node.included), len(free))
        levels = np.empty((picks + 1, len(columns) + 2, columns.shape[1]))
        levels[0] = np.vstack([columns, included.residual, included.complement])
        starts = np.append(0, problem.widths[free].cumsum())
        bounds = np.full(2 ** len(free), np.inf)
        enumerate_subsets(levels, starts, error, np.zeros(picks + 1, dtype=np.int64), bounds)
        self.work += 20.0 * len(bounds) * columns.shape[1]
        doubtful = np.flatnonzero(bounds == DOUBTFUL)
        bounds[doubtful] = np.inf
        while len(doubtful):
            bits = doubtful[0]
            self.work += NODE_WORK / 3
            if not smoother(problem, problem.squares.refit(as_support((*node.included, *picked(bits))))).spans_a_row:
                return picked(bits)
            doubtful = doubtful[doubtful & bits != bits]  # leverages only grow
        suspects = np.flatnonzero(bounds < tree.cutoff(node))
        for bits in suspects[np.argsort(bounds[suspects], kind="stable")].tolist():
            if bounds[bits] >= tree.cutoff(node):
                break
            self.work += NODE_WORK / 3
            tree.pool.offer(as_support((*node.included, *picked(bits))))
        return None

    def _leaf(self, tree: Subtree, node: Node, included: Smoother) -> Ints | None:
        """Enumerate the node and return None, or else the features that prevent it, the one most to blame first."""
        problem = tree.problem
        indices = problem.columns_of(node.free)
        columns = problem.X.take(indices)
        for _ in range(2):
            columns = columns - columns @ included.basis @ included.basis.T
        directions, sizes, _ = np.linalg.svd(columns, full_matrices=len(columns) > columns.shape[1])
        noise = len(indices) * (included.error + problem.resolution[indices].max()) + problem.resolution[-1]
        if len(sizes) < len(columns) or not noise < MOST_LEAF_ERROR * sizes[-1]:
            return problem.owner[indices[np.argsort(-np.abs(directions[:, -1]))]]
        return self._enumerate(tree, node, included, columns, 4 * float(noise / sizes[-1]))

    def solve(self, tree: Subtree, node: Node) -> list[Node]:
        problem = tree.problem
        self.work += NODE_WORK
        included = smoother(problem, problem.squares.refit(node.included))
        if included.spans_a_row:
            return []
        free = node.free
        node = tree.bounded(node, self._bound(problem, node, included))
        if not tree.pool.is_alive(node):
            return []
        tree.pool.offer(node.included)
        if not len(free):
            return []
        if len(free) <= max(np.log2(LEAF_CELLS / problem.X.rows), FEWEST_IN_LEAF):
            dependent = self._leaf(tree, node, included)
            return [] if dependent is None else tree.branch(node, dependent[0])
        features = as_support((*node.included, *free))
        costs = drop_costs(problem.squares.compressed(), features)[np.searchsorted(features, free)]
        return tree.branch(node, free[np.argmax(costs)])
