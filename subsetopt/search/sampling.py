"""Estimating the size of the semidefinite bound's tree, by stochastic enumeration (Rubinstein, 2013).

A beam of nodes goes down the tree level by level. Each stands for as many nodes as 1 over its chance of being kept.
"""

from __future__ import annotations

import math

import numpy as np

from subsetopt.numerics.arrays import Floats
from subsetopt.search.node_solvers.semidefinite import SemidefiniteSolver
from subsetopt.search.subtree import Subtree
from subsetopt.search.task import Node

MOST_PASSED = 3  # nodes of a sample on which the bound may fail
NARROWEST_BEAM = 2
WIDEST_BEAM = 200


def _relative_size(deficit: float) -> float:
    """Guess the size of a subtree from how far its root is from closing."""
    return (0.5 + min(deficit, 30.0)) ** 3


def _chances(sizes: Floats, width: float) -> Floats:
    """Return each node's chance of being kept, for a beam of about this width."""
    chances = np.ones(len(sizes))
    is_drawn = np.ones(len(sizes), dtype=bool)
    while len(sizes) > width:
        chances[is_drawn] = sizes[is_drawn] * (width - np.count_nonzero(~is_drawn)) / sizes[is_drawn].sum()
        if not (chances > 1).any():
            break
        is_drawn &= chances <= 1
        chances[~is_drawn] = 1.0
    return np.maximum(chances, 1e-12)


def semidefinite_work(
    tree: Subtree, enough: float, budget: float, most: float, random: np.random.Generator
) -> float | None:
    """Estimate the work below the tree's node, aiming to spend the `budget`. It ends once the estimate is `enough`.

    Returns inf where the bound does not apply, and None if sampling would take more than `most`.
    """
    solver = next(solver for solver in tree.solvers if isinstance(solver, SemidefiniteSolver))
    solver.has_branched = True  # so that nothing is spent on the gap
    tree.at_start = False  # and no other solver runs
    beam = [(1.0, [tree.task.node])]
    estimate = 0.0
    spent = 0.0
    while beam and estimate < enough:
        level: list[tuple[float, list[Node]]] = []  # the children of each node that stays open
        sizes = []
        for weight, node in ((weight, node) for weight, siblings in beam for node in siblings):
            children = tree.visit(node) if tree.pool.is_alive(node) else []
            work = solver.work - spent
            spent += work
            estimate += weight * work
            if solver.relaxation is None or solver.passed > MOST_PASSED:
                return math.inf
            if spent > most or tree.clock.expired:
                return None
            if children:
                level.append((weight, children))
                sizes.append(weight * _relative_size(solver.relaxation.deficit))
        width = min(max(budget / (2 * work * len(tree.space.free) + 1), NARROWEST_BEAM), WIDEST_BEAM)
        chances = _chances(np.array(sizes), width)
        kept = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + random.random()), prepend=0.0))
        beam = [(level[place][0] / chances[place], level[place][1]) for place in kept]
    return estimate
