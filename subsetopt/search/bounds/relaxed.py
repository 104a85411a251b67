"""The perspective bound at a node of the compiled search. A feature's worth says what forcing it in, or out, adds."""

import numpy as np

from subsetopt.constraints.propagation import FORCED, OUT
from subsetopt.numerics.compiled import inlined
from subsetopt.numerics.lanes import higher, if_above, load, magnitude, store, strides
from subsetopt.search.bounds.perspective import INVERSE_D, ROOT_D, relax
from subsetopt.search.kernels.moves import limit_with, mark, same_limit_until
from subsetopt.search.kernels.state import (
    CHANGED,
    CLOSED,
    POINT,
    STATE,
    TARGET,
    UNDECIDED,
    USAGE,
    WIDTH_OF,
    WORTH,
    Incumbents,
    Tree,
)

# On some designs the bound prunes nothing, so it gets this many tries for each success, and one in so many nodes.
TRIES_PER_WIN, NODES_PER_TRY = 12, 200
SWEEPS, ROOT_SWEEPS = 12, 60  # of coordinate descent; below the root it starts from the parent's point


@inlined
def pays(tree: Tree, depth: int) -> bool:
    """Is the perspective bound worth trying at this node? With fewer than three picks, the leaf scan is quicker."""
    effort = tree.effort
    allowance = effort.credit + TRIES_PER_WIN * effort.wins + effort.nodes // NODES_PER_TRY
    return tree.facts.can_relax and tree.nodes[depth].picks >= 3 and effort.tries < allowance


@inlined
def _note_usage(tree: Tree, depth: int) -> None:
    """Add up the bound's derivative in D, from which later tasks choose a better D."""
    level = tree.levels[depth]
    usage = tree.vectors[USAGE]
    root = np.sqrt(tree.nodes[depth].price)
    for start in strides(0, len(usage)):
        size = magnitude(load(level[POINT], start))
        whole = root * load(tree.diagonal[ROOT_D], start) * load(tree.diagonal[INVERSE_D], start)
        slope = if_above(load(level[STATE], start), 0.0, higher(size * (whole - size), 0.0), 0.0)
        store(usage, start, load(usage, start) + slope)


@inlined
def _shortfall(tree: Tree, incumbents: Incumbents, depth: int, first: int, bound: float) -> float:
    """How far the bound is below the limit at worst. Each pick less raises it by the price.

    Sizes at either end at which it is not below are taken off the node.
    """
    node = tree.nodes[depth]
    worst = 0.0
    fewest = 0
    most = 0
    if not abs(bound) < np.inf:
        return np.inf
    for picks in range(node.picks, first - 1, -1):
        shortfall = limit_with(tree, incumbents, depth, picks) - bound - (node.picks - picks) * node.price
        if not shortfall <= 0:
            worst = max(worst, shortfall)
            fewest = picks
            most = max(most, picks)
    if most:
        node.bound = max(node.bound, bound + (node.picks - most) * node.price)
        node.fewest = fewest if fewest > first else node.fewest
        node.picks = most
    return worst


@inlined
def perspective_bound(tree: Tree, incumbents: Incumbents, depth: int) -> int:
    effort = tree.effort
    node = tree.nodes[depth]
    level = tree.levels[depth]
    widths = tree.shape[WIDTH_OF]
    first = same_limit_until(tree, incumbents, depth)
    cutoff = limit_with(tree, incumbents, depth, node.picks)
    chord = (limit_with(tree, incumbents, depth, first) - cutoff) / (node.picks - first) if first < node.picks else 0.0
    before = node.updates
    sweeps = ROOT_SWEEPS if effort.nodes == 1 else SWEEPS
    target = tree.vectors[TARGET]
    grouped = tree.facts.grouped
    slack = tree.facts.slack
    bound = relax(
        tree.gram,
        target,
        level,
        tree.diagonal,
        widths,
        grouped,
        tree.vectors,
        node,
        cutoff + slack,
        first,
        chord,
        sweeps,
    )
    effort.tries += 1
    effort.work += (node.updates - before + 30) * (level.shape[1] + 150)
    _note_usage(tree, depth)
    room = _shortfall(tree, incumbents, depth, first, bound - slack)
    forced = 0
    worth = tree.vectors[WORTH]
    if room == 0:
        effort.wins += 1
        return CLOSED
    for j in range(len(widths)):
        if widths[j] > 0 and level[STATE, j] > 0:
            if node.price - worth[j] >= room:
                mark(tree, depth, j, OUT)
            elif worth[j] - node.price >= room:
                mark(tree, depth, j, FORCED)
                forced += 1
    effort.wins += forced > 0
    if forced > node.picks or node.free < node.fewest:
        return CLOSED
    return CHANGED if forced else UNDECIDED
