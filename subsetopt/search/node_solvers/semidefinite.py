"""The semidefinite bound as a node solver, for the goals that ask for it; see `search.choice`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.checker.format import Step
from subsetopt.core.problem import Model, Problem
from subsetopt.core.size_penalty import BARRED
from subsetopt.numerics.arrays import Ints, as_support
from subsetopt.search.semidefinite import node as kernel
from subsetopt.search.semidefinite.gram import Gram
from subsetopt.search.semidefinite.limits import Counts
from subsetopt.search.semidefinite.relaxation import Dual, Relaxation
from subsetopt.search.semidefinite.smooth import SmoothRelaxation
from subsetopt.search.semidefinite.state import EXCLUDED, FREE, INCLUDED
from subsetopt.search.smooth.block import root_block
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import TASK_WORK, Node

WORK_RATIO = 0.55  # the time of its multiplications, over that of the compiled search's
NODE_WORK = 3e5  # for a node's bookkeeping
START_SHARE = 0.07  # of a task, up to its first branching, which includes the gap or a smooth loss's full model
LONGEST_TASK = 30.0
FIRST_GAP_TASK = 24  # from which each task's first node is also bounded for the gap, as the root is


class SemidefiniteSolver(NodeSolver):
    """A node's hint is its parent's `Dual`, with its own states unless constraints or another solver changed it."""

    def __init__(self) -> None:
        self.relaxation: Relaxation | None = None
        self.has_branched = False
        self.passed = 0  # nodes, to the next solver

    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model in (Model.SQUARES, Model.SMOOTH)

    def accepts(self, tree: Subtree, node: Node) -> bool:
        return tree.goal.semidefinite

    def _set_up(self, tree: Subtree, node: Node) -> Relaxation | None:
        gram = tree.space.once(Gram, tree.goal.counts_rank)
        if gram.matrix is None or not tree.pool.cutoffs.max() < BARRED:
            return None
        if not np.isin([*node.included, *node.free], [*tree.problem.include, *gram.features]).all():
            return None
        exact = tree.goal.exact_size or node.size is not None
        counts = Counts(tree.problem, tree.goal, gram, tree.size(node), exact)
        if tree.problem.model is Model.SQUARES:
            return Relaxation(gram, counts)
        block = tree.space.once(root_block)
        return SmoothRelaxation(gram, counts, block, tree.clock) if block.has_full_model else None

    def _start(self, tree: Subtree, node: Node, relaxation: Relaxation) -> Dual:
        """Return the node's states and open counts, with the point of its hint if it has one."""
        counts = relaxation.counts
        states = np.full(tree.problem.features, EXCLUDED)
        states[node.free] = FREE
        states[list(node.included)] = INCLUDED
        states = states[relaxation.gram.features]
        start = replace(node.hint, states=states) if isinstance(node.hint, Dual) else relaxation.first_dual(states)
        alive = np.flatnonzero(node.bounds < tree.pool.cutoffs)
        low, end = np.searchsorted(counts.positions, [alive[0], alive[-1] + 1]).tolist() if len(alive) else (0, 0)
        first, last = (low, end) if node.counts is None else (count - counts.base for count in node.counts)
        start.low = max(low, first, counts.least)
        start.high = min(end - 1, last)
        return start

    def _node_of(self, tree: Subtree, parent: Node, relaxation: Relaxation, dual: Dual) -> Node:
        features = relaxation.gram.features
        base = relaxation.counts.base
        included = tuple(sorted([*tree.problem.include, *features[dual.states == INCLUDED].tolist()]))
        packed = tree.space.pack(features[dual.states == FREE])
        dual.node = (included, packed)
        return Node(included, packed, parent.bounds, parent.size, dual, counts=(base + dual.low, base + dual.high))

    def _without_redundant(
        self, tree: Subtree, node: Node, relaxation: Relaxation, start: Dual, suspects: Ints
    ) -> Ints | None:
        """Return the states with those suspects excluded that a refit finds to add nothing, if there are any."""
        problem = tree.problem
        states = start.states.copy()
        for place, feature in zip(suspects.tolist(), relaxation.gram.features[suspects].tolist(), strict=True):
            if not tree.space.may_be_redundant[feature]:
                self.work += WORK_RATIO * 2 * NODE_WORK
                larger = problem.squares.refit((*node.included, feature))
                if not larger.independent[len(larger.columns) - problem.widths[feature] :].any():
                    states[place] = EXCLUDED
                    tree.steps.add_redundant([feature])
        return None if (states == start.states).all() else states

    def _bound(self, tree: Subtree, node: Node, relaxation: Relaxation, start: Dual) -> tuple[int, Dual]:
        flags = 0 if tree.goal.counts_rank and tree.space.has_redundant else kernel.SKIP_INCLUDED
        verdict, dual = relaxation.solve(start, tree.pool.cutoffs, flags | kernel.CHECK_INCLUDED)
        if verdict == kernel.REFIT:
            tree.pool.offer(node.included)
            self.work += WORK_RATIO * 2 * NODE_WORK
            verdict, dual = relaxation.solve(start, tree.pool.cutoffs, flags)
        if tree.space.recording and dual.value > -np.inf:
            relaxation.record(tree.steps, start.states, dual)
        return verdict, dual

    def _with_gap(self, tree: Subtree, node: Node, relaxation: Relaxation, dual: Dual) -> Node:
        """Return the node with the best bounds that the relaxation gives, for the gap of a stopped search."""
        tightest = relaxation.tightest(dual, np.array(node.bounds), tree.pool.cutoffs)
        if tree.space.recording and tightest is not dual:
            relaxation.record(tree.steps, dual.states, tightest)
        return replace(node, bounds=tuple(np.maximum(node.bounds, relaxation.bounds(tightest)).tolist()))

    def _branch(self, tree: Subtree, node: Node, relaxation: Relaxation, dual: Dual, place: int) -> list[Node]:
        feature = relaxation.gram.features.item(place)
        tree.steps.add(Step.BRANCH, feature)
        counts = (relaxation.counts.base + dual.low, relaxation.counts.base + dual.high)
        children = []
        for state, (included, packed) in zip((EXCLUDED, INCLUDED), node.branches(feature), strict=True):
            states = dual.states.copy()
            states[place] = state
            hint = relaxation.child(dual, states)
            hint.node = (included, packed)
            children.append(Node(included, packed, node.bounds, node.size, hint, counts=counts))
        return children

    def _split(self, tree: Subtree, node: Node, relaxation: Relaxation, dual: Dual) -> list[Node]:
        last = relaxation.split
        tree.steps.add(Step.SPLIT_RANK if tree.goal.counts_rank else Step.SPLIT, relaxation.counts.base + last)
        parts = replace(dual, low=last + 1, stages=2), replace(dual, high=last, stages=2)
        return [self._node_of(tree, node, relaxation, part) for part in parts]

    def _children(self, tree: Subtree, node: Node, relaxation: Relaxation) -> list[Node] | None:
        if not any(node.packed):
            tree.pool.offer(node.included)
            return []
        is_own = isinstance(node.hint, Dual) and node.hint.node == (node.included, node.packed)
        start = node.hint if is_own and not tree.at_start else self._start(tree, node, relaxation)
        spanned, first = relaxation.assign_roles(start.states)
        if len(spanned) and (states := self._without_redundant(tree, node, relaxation, start, spanned)) is not None:
            return [self._node_of(tree, node, relaxation, replace(start, states=states))]
        verdict, dual = self._bound(tree, node, relaxation, start)
        if verdict == kernel.CLOSED:
            return []
        if verdict == kernel.FIXED:
            return [self._node_of(tree, node, relaxation, dual)]
        if not self.has_branched and (verdict == kernel.SPLIT or verdict >= 0):
            self.has_branched = True
            tree.guess = as_support((*node.included, *relaxation.rounded()))
            if not 0 < tree.task.number < FIRST_GAP_TASK or min(node.bounds) == 0:
                node = self._with_gap(tree, node, relaxation, dual)
        if verdict == kernel.SPLIT:
            return self._split(tree, node, relaxation, dual)
        if first >= 0 and verdict != kernel.FAILED:
            verdict = first  # it costs the relaxation nothing until it is decided
        return self._branch(tree, node, relaxation, dual, verdict) if verdict >= 0 else None

    def solve(self, tree: Subtree, node: Node) -> list[Node] | None:
        self.relaxation = relaxation = self.relaxation or self._set_up(tree, node)
        children = None
        if relaxation is not None:
            before = relaxation.work
            is_starting = not self.has_branched
            children = self._children(tree, node, relaxation)
            self.work += WORK_RATIO * (relaxation.work - before + NODE_WORK)
            if is_starting and tree.task.number > 0 and tree.task.share >= 1:
                self.task_length = min(max(self.work / START_SHARE / TASK_WORK, 1.0), LONGEST_TASK)
        if children is None:
            self.passed += 1
            tree.pool.offer(node.included)  # the compiled search looks only at additions
        return children

    def export(self, tree: Subtree, node: Node) -> Node:
        if self.relaxation is None or not isinstance(node.hint, Dual):
            return node
        if tree.problem.model is Model.SQUARES:
            tree.pool.offer(node.included)  # in case the compiled search takes it
        bounds = tuple(np.maximum(node.bounds, self.relaxation.bounds(node.hint)).tolist())
        return replace(node, bounds=bounds, hint=self.relaxation.portable(node.hint))
