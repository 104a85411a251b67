"""The node solver of an absorbed factor. It branches on the factor, and the others search the two small cases."""

from __future__ import annotations

from dataclasses import replace

from subsetopt.core.absorbed_factor import cases_of
from subsetopt.core.problem import Model, Problem
from subsetopt.numerics.arrays import as_support
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import Node, Result


class AbsorbedFactorSolver(NodeSolver):
    needs_own_task = True

    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.ABSORBED_FACTOR

    def solve(self, tree: Subtree, node: Node) -> list[Node] | Result:
        cases = cases_of(tree.problem)
        if cases.feature in node.free:
            tree.pool.offer(as_support((*node.included, cases.feature)))  # the compiled search looks only at additions
            return tree.branch(node, cases.feature)
        task = tree.task_at(node)
        holds_factor = cases.feature in node.included
        if holds_factor and (size_penalty := task.goal.size_penalty) is not None:
            task = replace(task, goal=replace(task.goal, size_penalty=size_penalty.beyond_rank(cases.rank)))
        space = tree.space.of_case(holds_factor, cases.within if holds_factor else cases.without)
        return Subtree(space, task, tree.clock, tree.kinds).run()
