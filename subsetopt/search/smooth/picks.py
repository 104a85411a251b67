"""Fits of a node's included features, alone and with one more: its smallest subsets, and a guide to branching."""

import numpy as np

from subsetopt.constraints.propagation import FREE, IN
from subsetopt.core.newton.fit import aim, settle, start
from subsetopt.core.newton.state import POINT
from subsetopt.numerics.compiled import index, kernel
from subsetopt.search.smooth.drops import enlist, remember
from subsetopt.search.smooth.state import ALONE, GAIN, PART, STATE, Tree


@kernel
def _begin(tree: Tree, depth: int, feature: int) -> None:
    """List the included features, and this one unless it is -1."""
    part = tree.part
    point = tree.points[depth, PART]
    part.progress.count = 0
    enlist(part, index(0), tree.run.intercepts, point)
    for other in range(len(tree.spans)):
        if tree.levels[depth, STATE, other] == IN:
            enlist(part, tree.spans[other, 0], tree.spans[other, 1], point)
    if feature >= 0:
        enlist(part, tree.spans[feature, 0], tree.spans[feature, 1], point)
    start(part, tree.run.empty)


@kernel
def weigh_additions(tree: Tree, depth: int) -> None:
    """Fit the included features. One Newton step from there with each free feature gives its GAIN and ALONE."""
    part = tree.part
    level = tree.levels[depth]
    progress = tree.part.progress
    _begin(tree, depth, index(-1))
    settle(part, np.inf, -1.0, 0.1 * tree.run.tolerance)
    remember(part, tree.points[depth, PART])
    tree.nodes[depth].included_bound = progress.lower_bound
    held = progress.count
    for feature in range(len(tree.spans)):
        if level[STATE, feature] == FREE:
            progress.count = held
            progress.lower_bound = 0.0
            enlist(part, tree.spans[feature, 0], tree.spans[feature, 1], tree.points[depth, PART])
            for j in range(held, progress.count):
                part.vectors[POINT, j] = 0.0
            aim(part, held)
            level[GAIN, feature], level[ALONE, feature] = progress.decrement / 2, progress.lower_bound


@kernel
def check(tree: Tree, depth: int, feature: int, limit: float) -> None:
    """Fit the included features, with this one unless it is -1. Mark them for a refit unless their bound prunes."""
    _begin(tree, depth, feature)
    settle(tree.part, limit, limit, np.inf)
    if not tree.part.progress.lower_bound >= limit:
        tree.run.suspect = True
        tree.run.suspect_bound = max(tree.nodes[depth].bound, tree.part.progress.lower_bound)
        for other in range(len(tree.spans)):
            tree.suspect[other] = other == feature or tree.levels[depth, STATE, other] == IN
