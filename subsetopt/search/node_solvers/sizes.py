"""Branching on the size of a subset, so that the other node solvers can take the children."""

from __future__ import annotations

from dataclasses import replace

from subsetopt.checker.format import Step
from subsetopt.core.problem import Problem
from subsetopt.search.proof_log import Steps
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import Node, Result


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
