"""The branch-and-bound loop of one task, and the protocol of the node solvers that it calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from subsetopt.checker.format import Step
from subsetopt.constraints.propagation import narrowed
from subsetopt.constraints.refit import constrained_refit
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem, Refit
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support
from subsetopt.search.frontier import Frontier
from subsetopt.search.pool import pool_for
from subsetopt.search.proof_log import Steps
from subsetopt.search.space import Space
from subsetopt.search.task import TASK_WORK, Node, Result, Task

BUDGET = TASK_WORK  # for node solvers in Python
FULL_FIT_LIMIT = 120  # columns, up to which all of a node's are fitted under the constraints on coefficients
ROOT_FULL_FIT_LIMIT = 500


class NodeSolver(ABC):
    """Bounds or searches nodes. An instance lives for one task, so it may keep warm starts from node to node.

    Attributes
    ----------
    needs_own_task
        Its set-up is worth a whole task. A node that it accepts in the middle of one is deferred.
    work
        The multiplications that it has spent, roughly. The task ends when all solvers have spent its budget.
    task_length
        Its tasks take this many times the usual work, as where a warm start is costly to lose.
    """

    needs_own_task = False
    work = 0.0
    task_length = 1.0

    @staticmethod
    @abstractmethod
    def takes(problem: Problem) -> bool:
        """Does it apply to this kind of model at all?"""

    def accepts(self, tree: Subtree, node: Node) -> bool:
        return True

    @abstractmethod
    def solve(self, tree: Subtree, node: Node) -> list[Node] | Result | None:
        """Work on a node, and offer `tree.pool` each subset that it settles. The pool refits those that are allowed.

        Returns the nodes that between them hold every subset which may beat the cutoff; the last is visited first. An
        empty list prunes the node, and None passes it on to the next solver. A solver that has searched a whole subtree
        returns its `Result` instead.
        """

    def export(self, tree: Subtree, node: Node) -> Node:
        """Prepare a node that is left open for a later task, as with a warm start. It must then pickle."""
        return node


class Subtree:
    """A depth-first search below one open node, until the task's budget is spent. It keeps the proof log.

    Attributes
    ----------
    at_start
        Whether the task's own node is being solved.
    guess
        A start for the primal heuristics, if a solver has one.
    full_fit
        The fit of all features of the task's own node under the constraints on coefficients, if there are any.
    """

    def __init__(self, space: Space, task: Task, clock: Clock, kinds: Sequence[type[NodeSolver]]) -> None:
        self.space = space
        self.problem = space.problem
        self.task = task
        self.goal = task.goal
        self.clock = clock
        self.kinds = kinds
        self.solvers = [kind() for kind in kinds if kind.takes(space.problem)]
        self.steps = Steps()
        self.nodes = 0
        self.at_start = True
        self.guess: Support | None = None
        self._work = 0.0
        self.full_fit: Refit | None = None
        self._found: list[Support] = []
        self._deferred: list[Node] = []
        self._unresolved: Floats | float = np.inf

    @cached_property
    def pool(self) -> Frontier:
        """The frontier that takes the subsets which this task finds, and holds the cutoffs."""
        return pool_for(self.problem, self.task)

    @property
    def _has_pool(self) -> bool:
        return "pool" in vars(self)

    def task_at(self, node: Node) -> Task:
        """Return the task for this node, with the incumbents as they are now."""
        rankings = tuple(self.pool.rankings) if self._has_pool else self.task.rankings
        return replace(self.task, node=node, rankings=rankings)

    def size(self, node: Node) -> int:
        """The most features that a subset of the node has."""
        return self.goal.k if node.size is None else node.size

    def _least_rank(self, size: int) -> int:
        return 0 if self.goal.size_penalty is None else self.space.least_rank(size)

    def cutoff(self, node: Node) -> float:
        """The value that a subset must be below. It is for goals of one size, and penalised nodes that have a size."""
        size = self.size(node)
        return self.goal.limit(self.pool.cutoffs[0], size, self._least_rank(size))

    def bounded(self, node: Node, value: float) -> Node:
        """Return the node with its bounds raised, given that none of its subsets has a lower value than this."""
        size = len(node.included) if node.size is None else node.size
        score = self.goal.score(value, size, self._least_rank(size))
        return replace(node, bounds=tuple(max(bound, score) for bound in node.bounds))

    def fixed(self, node: Node, included: Sequence[int] | Ints, free: Ints) -> Node:
        """Return the node with these features included too, and only those left free."""
        return replace(node, included=as_support((*node.included, *included)), packed=self.space.pack(free))

    def branch(self, node: Node, feature: int) -> list[Node]:
        """Return the child without the feature and the child with it."""
        self.steps.add(Step.BRANCH, feature)
        return [replace(node, included=included, packed=packed) for included, packed in node.branches(int(feature))]

    def _fit_in_full(self, node: Node) -> Refit | None:
        """Return the constrained fit of all the node's features, or None if it is too costly or is no valid bound."""
        problem = self.problem
        features = as_support((*node.included, *node.free))
        limit = ROOT_FULL_FIT_LIMIT if self.task.number == 0 else FULL_FIT_LIMIT
        if node.interval is not None or len(problem.columns_of(features)) > min(limit, problem.X.rows):
            return None
        fit = constrained_refit(problem, self.space.constraints, features)
        return fit if fit is not None and problem.covers_subsets(fit) else None

    def _propagated(self, node: Node) -> Node | None:
        """Fix every feature that the constraints decide. None if the node holds nothing more of interest."""
        constraints = self.space.constraints
        if constraints is None:
            return node
        self.steps.add(Step.RULES)
        decided = narrowed(constraints, node.included, node.free, self.size(node) - len(node.included))
        if decided is None:
            return None
        node = self.fixed(node, *decided)
        self.pool.offer(node.included)  # a larger subset may be forbidden where this one is not
        if self.at_start and len(constraints.coefficients) and (fit := self._fit_in_full(node)):
            self.full_fit = fit
            node = self.bounded(node, fit.lower_bound)
            used = self.problem.owner[fit.columns[fit.coefficients != 0]]  # limits often leave few
            self.pool.offer(as_support({*node.included, *used.tolist()}))
        return node if self.pool.is_alive(node) and len(node.free) else None

    def _solved(self, node: Node) -> list[Node] | Result:
        if len(node.included) >= self.size(node):
            self.pool.offer(node.included)
            return []
        for solver in self.solvers:
            if not solver.accepts(self, node):
                continue
            if solver.needs_own_task and not self.at_start:
                return Result(children=[node], nodes=0, steps=Steps().add(Step.DEFER))
            if (outcome := solver.solve(self, node)) is not None:
                return outcome
        raise AssertionError("no node solver takes this node")

    def visit(self, node: Node) -> list[Node]:
        self.nodes += 1
        narrower = self._propagated(node)
        outcome = [] if narrower is None else self._solved(narrower)
        if isinstance(outcome, Result):
            self._found += outcome.found
            self._deferred += outcome.children
            self._unresolved = np.minimum(self._unresolved, outcome.unresolved)
            self.nodes += outcome.nodes - 1
            self.steps.then(outcome.steps)
            self.guess = outcome.guess or self.guess
            self._work += outcome.work
            return []
        if not outcome:
            self.steps.add(Step.CLOSE)
        return outcome

    def _can_go_on(self) -> bool:
        spent = sum(solver.work / solver.task_length for solver in self.solvers)
        return spent < BUDGET * self.task.share and not self.clock.expired

    def run(self) -> Result:
        stack = self.visit(self.task.node)
        self.at_start = False
        while stack and self._can_go_on():
            node = stack.pop()
            if self.pool.is_alive(node):
                stack += self.visit(node)
            else:
                self.steps.add(Step.CLOSE)
        self.steps.add(*[Step.DEFER_OLDEST] * len(stack))
        children = self._deferred + stack
        for solver in self.solvers:
            children = [solver.export(self, child) for child in children]
        if self._has_pool:
            self._found += dict.fromkeys(
                support for size in range(len(self.goal.sizes)) for support in self.pool.kept(size)
            )
            self._unresolved = np.minimum(self._unresolved, self.pool.unresolved)
        steps = self.steps if self.space.recording else Steps()
        work = self._work + sum(solver.work for solver in self.solvers)
        return Result(self._found, children, self.nodes, self._unresolved, steps, self.guess, work)
