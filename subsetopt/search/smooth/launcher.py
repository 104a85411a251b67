"""Running the compiled search for a smooth loss on one node."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from subsetopt.constraints.callbacks import SideConstraints, side_constraints
from subsetopt.constraints.propagation import FREE, IN, rules_of
from subsetopt.core.clock import Clock
from subsetopt.core.newton.fit import fit_listed
from subsetopt.core.newton.state import POINT
from subsetopt.core.newton.stopping import is_slow, run_until
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support
from subsetopt.search.frontier import Frontier
from subsetopt.search.kernels.state import CLOSED
from subsetopt.search.pool import pool_for
from subsetopt.search.smooth import state
from subsetopt.search.smooth.block import SearchBlock
from subsetopt.search.smooth.tree import search_tree
from subsetopt.search.space import Space
from subsetopt.search.task import TASK_WORK, Node, Result, Task

LAUNCH_WORK = 1e7
WORK_RATIO = 0.5  # the time of its multiplications, over that of the least-squares search's
BUDGET = TASK_WORK / WORK_RATIO
OVERFITTED = 0.3  # of the null model's value: a full model that far down is no use for a bound


class SmoothLauncher:
    """The parts of the kernel's arguments that depend on nothing but the features, which are sorted."""

    def __init__(self, space: Space, block: SearchBlock) -> None:
        self.space = space
        self.features = features = block.features
        self.problem: Any = space.problem
        self.block = block
        self.bounds_every_size = block.has_full_model
        self.redundant = int((space.may_be_redundant[features] & (block.ranks == 0)).sum())  # they may add no rank
        self.ranks = np.maximum(block.ranks, 1.0)
        self.ranks[np.isin(features, self.problem.include)] = 0.0
        self._fitted: Floats | None = None
        self.spreads = self._spreads()
        self.empty = block.problem.at_null.value

    def _spreads(self) -> Floats:
        """For each direction, the share of the rows that it moves."""
        observations = self.problem.ones.shape[1]
        sizes = np.abs(self.block.directions.rows[:, :observations])
        by_column = sizes @ self.problem.weights[:observations] / np.maximum(sizes.max(axis=1), 1e-300)
        contrasts = np.abs(self.problem.contrasts)
        return np.outer(by_column, contrasts.sum(axis=0) / contrasts.max(axis=0)).ravel()

    def _full_point(self, clock: Clock) -> Floats | float:
        """Return the full model's coefficients, from which the root of every size starts."""
        if self._fitted is None and self.bounds_every_size:
            size = self.block.directions.size
            fitting = self.block.fitting(size)
            fitting.listed[:] = np.arange(size)
            fitting.progress["count"] = size
            fit = partial(fit_listed, fitting, np.inf, np.inf, OVERFITTED * self.empty, self.block.tolerance)
            run_until(lambda: clock.expired, fit, [fitting])
            self._fitted = fitting.vectors[POINT]
        return 0.0 if self._fitted is None else self._fitted

    def _limits(self, task: Task, pool: Frontier, sizes: int) -> Floats:
        size_penalty = task.goal.size_penalty
        cutoff = pool.cutoffs[0]
        if size_penalty is None:
            return np.full((sizes, 1), cutoff)
        most = self.space.least_rank(len(self.problem.include)) + self.block.directions.size + 1
        ranks = np.arange(min(most, len(size_penalty.rank_charges)) if size_penalty.penalizes_rank else 1)
        return np.ascontiguousarray(
            size_penalty.limit(cutoff, np.arange(sizes)[:, None], (ranks - self.redundant).clip(0))
        )

    def _side_constraints(self) -> SideConstraints:
        """Compile the constraints on the selection, given that no subset holds a feature outside the block."""
        if self.space.constraints is None:
            return SideConstraints()
        count = len(self.features)
        return side_constraints(rules_of(self.space.constraints, (), self.features, np.arange(count), count))

    def _root(self, task: Task, nodes: np.ndarray, level: Floats) -> None:
        goal = task.goal
        node = task.node
        held = np.searchsorted(self.features, task.node.included)
        picks = (goal.k if node.size is None else node.size) - len(held)
        level[state.STATE, np.searchsorted(self.features, node.free)], level[state.STATE, held] = FREE, IN
        level[state.RANK], root = self.ranks, nodes[0]
        root["size"], root["free"], root["picks"] = len(held), len(node.free), min(picks, len(node.free))
        root["fewest"] = picks if node.size is not None or goal.exact_size else 0
        root["rank"] = self.space.least_rank(len(self.problem.include)) + self.ranks[held].sum()
        root["included_bound"] = -1.0
        root["branch"] = CLOSED

    def _tree(self, task: Task, pool: Frontier, clock: Clock) -> state.Tree:
        block = self.block
        count = len(self.features)
        node = task.node
        problem = self.problem
        largest = min(task.goal.k if node.size is None else node.size, len(node.included) + len(node.free))
        depth = largest - len(node.included) + 2
        directions = block.directions.size
        widths = np.sort(block.spans[:, 1])[::-1]
        nodes = np.zeros(depth, state.NODE)
        levels = np.zeros((depth, state.LEVEL_ROWS, count))
        self._root(task, nodes, levels[0])
        run = np.zeros(1, state.RUN)[0]
        points = np.zeros((depth, 2, directions))
        run["budget"], run["empty"], run["penalized"] = (
            BUDGET * task.share,
            self.empty,
            task.goal.size_penalty is not None,
        )
        run["tolerance"] = block.tolerance
        run["intercepts"], run["extras"] = problem.intercepts, block.extras
        if isinstance(node.hint, np.ndarray) and len(node.hint) == directions:
            points[0, state.WHOLE] = node.hint
        elif self.space.is_root(node):
            points[0, state.WHOLE] = self._full_point(clock)
        return state.Tree(
            run=run,
            whole=block.fitting(min(directions, block.most_in_full)),
            part=block.fitting(problem.intercepts + int(widths[:largest].sum())),
            spans=block.spans,
            places=np.zeros(count, dtype=np.int64),
            limits=self._limits(task, pool, largest + 2),
            nodes=nodes,
            levels=levels,
            points=points,
            estimates=np.zeros((3, count)),
            spreads=self.spreads,
            small=np.empty((widths.max(initial=1),) * 2),
            suspect=np.zeros(count, dtype=bool),
            side=self._side_constraints(),
        )

    def _bound(self, task: Task, node: np.void, level: Floats, free: Ints) -> float:
        """Return a node's lower bound on the score, from the drop bounds of its free features.

        A subset that keeps the i features whose drops cost most, but not the next, has that one's bound.
        """
        order = free[np.argsort(-level[state.WITHOUT, free])]
        kept = np.arange(min(node["picks"], len(free)) + 1)
        values = np.maximum(np.append(level[state.WITHOUT, order], 0.0), node["bound"])[kept]
        if (size_penalty := task.goal.size_penalty) is None:
            return float(values[-1])
        sizes = np.maximum(kept, node["fewest"])
        ranks = node["rank"] + np.append(0, np.cumsum(level[state.RANK, order])).astype(np.int64)[kept] + sizes - kept
        return float(size_penalty.score(values, node["size"] + sizes, (ranks - self.redundant).clip(0)).min())

    def _hand_back(self, task: Task, tree: state.Tree) -> Node:
        """Export the shallowest node, less the child with its branching feature if that is still being searched."""
        depth = tree.run["shallowest"]
        node, level = tree.nodes[depth], tree.levels[depth]
        free = np.flatnonzero(level[state.STATE] == FREE)
        if depth < tree.run["depth"]:
            node["bound"], free = max(node["bound"], level[state.WITHOUT, node["branch"]]), free[free != node["branch"]]
        return replace(
            task.node,
            included=as_support(self.features[level[state.STATE] == IN]),
            packed=self.space.pack(self.features[free]),
            bounds=(max(self._bound(task, node, level, free), task.node.bounds[0]),),
            hint=tree.points[depth, state.WHOLE].astype(np.float32),
        )

    def _bound_by_refit(self, tree: state.Tree, clock: Clock) -> None:
        """Bound the nodes by a refit of the full model if the kernel found no dual point, as near separation."""
        if self.bounds_every_size and tree.nodes["bound"][tree.run["shallowest"]] <= 0:
            fit = self.problem.refit_until(as_support(self.features), clock)
            if self.problem.covers_subsets(fit):
                np.maximum(tree.nodes["bound"], fit.lower_bound, out=tree.nodes["bound"])

    def _refits_in_time(self, support: Support, clock: Clock) -> bool:
        """Does this subset's refit converge before the clock stops it? The problem then remembers it for the pool."""
        problem = self.problem
        directions = problem.intercepts + int(problem.widths[list(support)].sum())
        return not is_slow(len(problem.offset), directions) or problem.refit_until(support, clock).converged

    def _left_open(self, task: Task, support: Support, value_bound: float) -> Node:
        """Return an open node that holds only this subset."""
        bound = task.goal.score(value_bound, len(support), self.space.least_rank(len(support)))
        packed = self.space.pack(self.features[:0])
        return Node(support, packed, (max(bound, task.node.bounds[0]),), task.node.size)

    def search(self, task: Task, pool: Frontier, clock: Clock) -> Result:
        """Offer the better subsets to the pool. The result has the nodes that are left, and no subsets.

        Shallow nodes are handed back first, a little more work being allowed after each, so that the small subtrees at
        the bottom finish here.
        """
        tree = self._tree(task, pool, clock)
        children: list[Node] = []
        run = tree.run
        extension = tree.run["budget"] / 10
        while run["depth"] >= run["shallowest"]:
            if not clock.expired:
                run_until(lambda: clock.expired, partial(search_tree, tree), [tree.whole, tree.part])
            if run["suspect"]:
                run["suspect"] = False
                tree.part.progress["work"] += 10.0 * tree.part.cells.shape[1] * (tree.part.progress["count"] + 20) ** 2
                suspect = as_support(self.features[tree.suspect])
                if not self._refits_in_time(suspect, clock):
                    children.append(self._left_open(task, suspect, float(run["suspect_bound"])))
                elif pool.offer(suspect):
                    tree.limits[:] = self._limits(task, pool, len(tree.limits))
            elif run["depth"] >= run["shallowest"]:
                if task.number == 0 and not children and not clock.expired:
                    self._bound_by_refit(tree, clock)
                children.append(self._hand_back(task, tree))
                run["shallowest"], run["budget"] = run["shallowest"] + 1, run["budget"] + extension
        work = tree.whole.progress["work"] + tree.part.progress["work"] + LAUNCH_WORK
        return Result(children=children, nodes=int(run["nodes"]), work=WORK_RATIO * float(work))

    def run(self, task: Task, clock: Clock) -> Result:
        pool = pool_for(self.problem, task)
        return replace(self.search(task, pool, clock), found=pool.kept(0), unresolved=pool.unresolved)
