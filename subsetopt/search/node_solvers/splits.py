"""Node solvers that only branch, so that the others can take the children."""

from __future__ import annotations

from dataclasses import replace

from subsetopt.checker.format import Step
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import as_support
from subsetopt.search.proof_log import Steps
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import Node, Result


class FactorSplit(NodeSolver):
    """Branches first on an absorbed factor. Below that, its columns take no part."""

    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.factor_cases is not None

    def solve(self, tree: Subtree, node: Node) -> list[Node] | None:
        assert tree.problem.factor_cases is not None
        factor = tree.problem.factor_cases.feature
        if factor not in node.free:
            return None
        tree.pool.offer(as_support((*node.included, factor)))  # the compiled search looks only at additions
        return tree.branch(node, factor)


class SizeSplit(NodeSolver):
    """Makes a child for each size of a penalised goal, where no bound prunes all sizes at once."""

    @staticmethod
    def takes(problem: Problem) -> bool:
        return True

    def accepts(self, tree: Subtree, node: Node) -> bool:
        return tree.goal.size_penalty is not None and node.size is None

    def solve(self, tree: Subtree, node: Node) -> Result:
        goal = tree.goal
        largest = min(goal.k, len(node.included) + len(node.free))
        smallest = max(len(node.included) + 1, goal.k if goal.exact_size else 0)
        steps = Steps()
        children = []
        for size in range(largest, smallest - 1, -1):  # of equal bounds, the last is taken first
            steps.add(Step.SPLIT, size - 1, Step.DEFER_OLDEST)
            children.append(tree.bounded(replace(node, size=size), 0.0))
        return Result(children=children, steps=steps.add(Step.CLOSE))
