"""Node solvers for nodes that the compiled searches do not take. Each bound costs passes over X."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from subsetopt.checker.format import Step
from subsetopt.core.problem import Model, Problem
from subsetopt.heuristics.projection import Projection, drop_costs
from subsetopt.numerics.arrays import Ints, Support, as_support, indices
from subsetopt.search.bounds.loss_relaxation import relaxation_of
from subsetopt.search.bounds.relaxation import Relaxation, worths
from subsetopt.search.smooth.block import SearchBlock
from subsetopt.search.smooth.launcher import SmoothLauncher
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import Node

LAST_PICKS = 200  # that are set up together, under a smooth loss
LINEAR_PROGRAM = 3e7  # multiplications that one counts as
SCANNED_SHARE = 0.07  # of the candidates for the last pick, between two linear programs on all of them
WARM_TASK_LENGTH = 20.0  # once a relaxation has its working set


class _MatrixFree(NodeSolver):
    """Bounds a node by the perspective relaxation of its ridge, and scans the last pick one feature at a time."""

    def __init__(self) -> None:
        self.relaxation: Relaxation | None = None

    @abstractmethod
    def _scan_last_pick(self, tree: Subtree, node: Node) -> Ints:
        """Offer each free feature that may beat the cutoff beside the included ones. Returns those left unscanned."""

    def _projection(self, problem: Problem, included: Support) -> Projection:
        self.work += (8.0 + len(included)) * problem.X.entries + 3e6
        return Projection(problem, included)

    def _bound_and_branch(self, tree: Subtree, node: Node) -> list[Node]:
        if tree.problem.ridge > 0:
            return self._by_relaxation(tree, node)
        free = node.free
        return tree.branch(node, free[np.argmax(self._projection(tree.problem, node.included).gains()[free])])

    def _by_relaxation(self, tree: Subtree, node: Node) -> list[Node]:
        is_first = self.relaxation is None
        if self.relaxation is None:
            self.task_length = WARM_TASK_LENGTH
            known = [feature for _, support in tree.task.rankings[0] for feature in support]
            hint = node.hint if isinstance(node.hint, tuple) else ()
            self.relaxation = relaxation_of(tree.problem, indices([*known, *hint]))
        relaxation = self.relaxation
        free = node.free
        picks = tree.size(node) - len(node.included)
        before = relaxation.work
        dual = relaxation.solve(node.included, free, picks, tree.clock, tree.cutoff(node), thorough=is_first)
        self.work += relaxation.work - before
        ranked = relaxation.ranked(free)
        tree.pool.offer(as_support((*node.included, *ranked[:picks])))
        if dual is None:
            return tree.branch(node, ranked[0] if len(ranked) else free[0])
        tree.steps.add_dual(*dual.point)
        if dual.bound >= tree.cutoff(node):
            return []
        forced, rest = dual.fix(free, tree.cutoff(node))
        node = tree.fixed(tree.bounded(node, dual.bound), forced, rest)
        if len(forced) or 2 * len(rest) < len(free):
            return [node]
        ranked = np.concatenate([free[np.isinf(dual.worth)], ranked[np.isin(ranked, rest)], rest[:1]])
        return tree.branch(node, ranked[0])

    def _dominates_its_subsets(self, tree: Subtree, support: Support) -> bool:
        """Is this support allowed, and no worse than its subsets? Collinear columns may let a subset fit better."""
        if tree.space.constraints is not None and not tree.space.constraints.allows(support):
            return False
        return tree.problem.ridge > 0 or bool(tree.problem.refit(support).independent.all())

    def solve(self, tree: Subtree, node: Node) -> list[Node]:
        self.work += 300.0 * tree.problem.features + 1e6
        free = node.free
        picks = tree.size(node) - len(node.included)
        if len(free) <= picks:
            everything = as_support((*node.included, *free))
            tree.pool.offer(everything)
            return [] if not len(free) or self._dominates_its_subsets(tree, everything) else tree.branch(node, free[0])
        if picks > 1:
            return self._bound_and_branch(tree, node)
        if len(unscanned := self._scan_last_pick(tree, node)):
            return [tree.fixed(node, (), unscanned)]
        tree.steps.add(Step.SCAN, tree.size(node))
        return []

    def export(self, tree: Subtree, node: Node) -> Node:
        if (relaxation := self.relaxation) is None:
            return node
        return replace(node, hint=tuple(relaxation.features[relaxation.sizes() > 0].tolist()))


class MatrixFreeSquares(_MatrixFree):
    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.SQUARES

    def _scan_last_pick(self, tree: Subtree, node: Node) -> Ints:
        """Refit each addition whose bound is below the cutoff, the lowest first."""
        free = node.free
        bounds = self._projection(tree.problem, node.included).lower_bounds()[free]
        suspects = np.flatnonzero(bounds < tree.cutoff(node))
        suspects = suspects[np.argsort(bounds[suspects], kind="stable")]
        for done, position in enumerate(suspects):
            if max(bounds[position], 0.0) >= tree.cutoff(node):
                break
            if tree.clock.expired:
                return free[suspects[done:]]
            self.work += 1e7
            tree.pool.offer(as_support((*node.included, free[position])))
        return free[:0]


class MatrixFreeSmooth(_MatrixFree):
    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.SMOOTH

    def _scan_last_pick(self, tree: Subtree, node: Node) -> Ints:
        """Screen the features by the ridge's dual bound, and give the rest to the compiled search in batches."""
        problem = tree.problem
        included = node.included
        free = node.free
        if problem.ridge > 0:
            constant, worth = worths(problem, problem.dual_source(problem.refit(included)))
            worth = problem.per_feature(worth)
            free = free[~(constant - worth[list(included)].sum() - worth[free] >= tree.cutoff(node))]
        unscanned = [free[:0]]
        for start in range(0, len(free), LAST_PICKS):
            batch = free[start : start + LAST_PICKS]
            task = replace(tree.task_at(replace(tree.fixed(node, (), batch), hint=None)), number=1, growth=1.0)
            launcher = SmoothLauncher(tree.space, SearchBlock(problem, np.union1d(indices(included), batch)))
            children = launcher.search(task, tree.pool, tree.clock).children
            unscanned += [np.union1d(child.free, np.setdiff1d(indices(child.included), included)) for child in children]
            self.work += 500.0 * problem.X.rows * (len(batch) + 1)
        return np.concatenate(unscanned)


class ByRefits(_MatrixFree):
    """Bounds a node by the lower bound of its full model. It needs nothing of a model but `refit`, so it takes any."""

    @staticmethod
    def takes(problem: Problem) -> bool:
        return True

    def _full_model(self, problem: Problem, node: Node) -> tuple[float, Ints]:
        """Return a bound on the node's values, and its free features by falling Wald statistic."""
        free = node.free
        everything = as_support((*node.included, *free))
        if problem.ridge == 0 and len(problem.columns_of(everything)) >= problem.X.rows:
            return 0.0, free
        self.work += LINEAR_PROGRAM
        fit = problem.refit(everything)
        costs = drop_costs(problem.surrogate(fit)[0], everything)[np.searchsorted(everything, free)]
        return fit.lower_bound if problem.covers_subsets(fit) else 0.0, free[np.argsort(-costs, kind="stable")]

    def _bound_and_branch(self, tree: Subtree, node: Node) -> list[Node]:
        bound, ranked = self._full_model(tree.problem, node)
        return [] if bound >= tree.cutoff(node) else tree.branch(tree.bounded(node, bound), ranked[0])

    def _scan_last_pick(self, tree: Subtree, node: Node) -> Ints:
        """Scan only the most promising features, since the full model of the others may then rule them all out."""
        bound, ranked = self._full_model(tree.problem, node)
        if bound >= tree.cutoff(node):
            return ranked[:0]
        count = 1 + int(SCANNED_SHARE * len(ranked))
        for done, feature in enumerate(ranked[:count]):
            if tree.clock.expired:
                return np.sort(ranked[done:])
            self.work += LINEAR_PROGRAM
            support = as_support((*node.included, feature))
            if tree.problem.refit(support).lower_bound < tree.cutoff(node):
                tree.pool.offer(support)
        return np.sort(ranked[count:])
