"""The node solver for a piecewise quadratic penalty. It rules out pieces, and branches on those of one column."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from subsetopt.core.problem import Model, Problem
from subsetopt.numerics.arrays import Bools, Floats, Support, as_support
from subsetopt.penalized.pieces import descend
from subsetopt.search.minorants.bounds import NodeBounds, unstable
from subsetopt.search.minorants.branching import best_split, dependent_split
from subsetopt.search.minorants.relaxation import cold_start, relax
from subsetopt.search.subtree import NodeSolver, Subtree
from subsetopt.search.task import Node, Result

MOST_COLUMNS = 400  # that are not fixed; with more, one node would take seconds
NODE_WORK = 5e6  # for a node's bookkeeping
NEAR = 1e-4  # the share of the cutoff within which a bound or a value deserves a closer look
DUAL_STEPS = 300


def _keeping(tree: Subtree, node: Node, bounds: NodeBounds, kept: Bools, lowest: Floats | None = None) -> list[Node]:
    """Return the node with only these of its pieces, unless a column has none. `lowest` has each piece's bound."""
    if not bounds.any_by_column(kept).all():
        return []
    if lowest is not None:
        node = tree.bounded(node, float(bounds.least_by_column(np.where(kept, lowest, np.inf)).max()))
    return [replace(node, packed=tree.space.pack(bounds.allowed[kept]))]


def _children(
    tree: Subtree, node: Node, bounds: NodeBounds, split: tuple[int, Bools] | None, lowest: Floats
) -> list[Node] | Result:
    """Return the two sides of a split. With none, the node's bound caps that of the whole search."""
    if split is None:
        return Result(unresolved=max(node.bounds[0], float(bounds.least_by_column(lowest).max())))
    column, side = split
    others = bounds.column != column
    return [child for part in (~side, side) for child in _keeping(tree, node, bounds, others | part, lowest)]


def _offer_near(tree: Subtree, bounds: NodeBounds, start: Floats) -> None:
    """Descend on the moving columns from these coefficients, and offer the result if it is promising."""
    problem = bounds.problem
    point = problem.pieces.clipped(np.where(bounds.is_fixed, bounds.fixed, start))
    part = point[bounds.moving]
    pull = problem.X.correlate_some(bounds.moving, problem.residual_at(point)) - problem.ridges[bounds.moving] * part
    descend(problem.pieces.table, problem.pieces.starts, bounds.gram, bounds.moving, part, pull)
    point[bounds.moving] = part
    if problem.value_at(point) < tree.pool.cutoffs[0] * (1 + NEAR):
        tree.pool.offer(problem.support_of(point))


class PieceSolver(NodeSolver):
    """A node's hint is the `Parabolas` of its parent."""

    task_length = 4.0

    def __init__(self) -> None:
        self._best: tuple[Support, Floats] | None = None

    @staticmethod
    def takes(problem: Problem) -> bool:
        return problem.model is Model.PENALIZED

    def _incumbent(self, tree: Subtree) -> Floats:
        problem: Any = tree.problem
        support = tree.pool.rankings[0][0][1]
        if self._best is None or self._best[0] != support:
            self._best = support, problem.point_of(tree.pool.fits.get(support) or problem.refit(support))
        return self._best[1]

    def _too_wide(self, tree: Subtree, node: Node, bounds: NodeBounds) -> list[Node] | Result:
        """Rule out pieces by dual ascent from the incumbent's residual. A node that stays too wide is left open."""
        problem = bounds.problem
        lowest = np.zeros(len(bounds.allowed))
        residual = best = problem.residual_at(self._incumbent(tree))
        highest = 0.0
        step = 0.5
        for _ in range(DUAL_STEPS):
            self.work += 4.0 * problem.X.entries + NODE_WORK
            by_piece, point = bounds.by_residual(residual)
            lowest = np.maximum(lowest, by_piece)
            undecided = np.add.reduceat(lowest < tree.pool.cutoffs[0], bounds.starts[:-1], dtype=int) > 1
            if undecided.sum() <= MOST_COLUMNS / 4 or tree.clock.expired or not (problem.ridge or by_piece.min()):
                break
            if by_piece.min() > highest:
                highest = by_piece.min()
                best = residual
            else:
                step *= 0.9
            if by_piece.min() < highest / 2:
                residual = (residual + best) / 2
            else:
                residual = residual + step * (problem.residual_at(point) - residual)
        children = _keeping(tree, node, bounds, lowest < tree.pool.cutoffs[0], lowest)
        if children and len(NodeBounds(problem, children[0].free).moving) > MOST_COLUMNS:
            return Result(unresolved=children[0].bounds[0])
        return children

    def _dependent(self, tree: Subtree, node: Node, bounds: NodeBounds) -> list[Node] | Result:
        """Bound the node by least squares on all its columns, and branch on a dependency."""
        pieces = bounds.problem.pieces
        plain = bounds.problem.plain
        never_a_point = ~bounds.any_by_column(pieces.is_point[bounds.allowed])
        if not plain.refit(as_support(np.flatnonzero(never_a_point))).independent.all():
            return []  # along the dependency the penalty is concave, so it is no higher where some piece is a point
        columns = as_support(np.flatnonzero(~bounds.is_fixed | (bounds.fixed != 0)))
        self.work += 20.0 * plain.X.rows * len(columns) ** 2
        bound = bounds.least_by_column(pieces.cheapest[bounds.allowed]).sum() * (1 - 1e-12)
        if len(columns) < plain.X.rows and plain.covers_subsets(fit := plain.refit(columns)):
            bound += fit.lower_bound
        split = dependent_split(bounds, self._incumbent(tree))
        return _children(tree, node, bounds, split, np.full(len(bounds.allowed), bound))

    def solve(self, tree: Subtree, node: Node) -> list[Node] | Result:
        problem: Any = tree.problem
        bounds = NodeBounds(problem, node.free)
        self.work += NODE_WORK
        if len(bounds.moving) > MOST_COLUMNS:
            return self._too_wide(tree, node, bounds)
        if not len(bounds.moving):
            tree.pool.offer(problem.support_of(bounds.fixed))
            return _children(tree, node, bounds, None, bounds.around(bounds.fixed, np.empty(0), np.empty(0)))
        if (ruled_out := unstable(bounds)).any():
            return _keeping(tree, node, bounds, ~ruled_out)
        start = node.hint or cold_start(bounds, tree.pool.cutoffs[0])
        if start is None or (relaxed := relax(bounds, start, float(tree.pool.cutoffs[0]))) is None:
            return [replace(node, hint=None)] if node.hint else self._dependent(tree, node, bounds)
        self.work += relaxed.work
        lowest = bounds.around(relaxed.coefficients, relaxed.diagonal, relaxed.spare)
        if lowest.min() < tree.pool.cutoffs[0]:
            _offer_near(tree, bounds, relaxed.coefficients)
        cutoff = tree.pool.cutoffs[0]
        if cutoff * (1 - NEAR) < lowest.min() < cutoff:  # around the minimum itself, the bound is exact
            lowest = np.maximum(lowest, bounds.around(self._incumbent(tree), relaxed.diagonal, relaxed.spare))
        node = replace(node, hint=relaxed.start)
        if (lowest >= cutoff).any():
            return _keeping(tree, node, bounds, lowest < cutoff, lowest)
        return _children(tree, node, bounds, best_split(bounds, relaxed.moments), lowest)
