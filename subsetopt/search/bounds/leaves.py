"""Settling a node's smallest subsets, or all of them, by looking at each."""

from subsetopt.constraints.callbacks import allows
from subsetopt.numerics.compiled import inlined
from subsetopt.search.bounds.scan import FINISHED, GAVE_UP, IMPROVED, scan
from subsetopt.search.kernels.cholesky import UNRESOLVED, largest_of, position_of
from subsetopt.search.kernels.incumbents import REDUNDANT, limit, offer
from subsetopt.search.kernels.moves import descend, gains, include, limit_with, same_limit_until
from subsetopt.search.kernels.state import (
    CHANGED,
    CLOSED,
    GAIN,
    STATE,
    UNDECIDED,
    WIDTH_OF,
    Exports,
    Incumbents,
    Leaves,
    Tree,
)

PEEL = 2  # where more picks have lower limits, subsets of up to this many are scanned so that those limits apply


@inlined
def take_all(tree: Tree, incumbents: Incumbents, depth: int) -> int:
    """Close a node by refitting all its free features together, if they fit in, are allowed and cost nothing extra.

    No part of them can then beat the whole.
    """
    node = tree.nodes[depth]
    state = tree.levels[depth, STATE]
    if node.free > node.picks or (tree.facts.penalizes_rank and node.free > 1):
        return UNDECIDED
    if incumbents.ledger.basket > 0 and node.fewest < node.free:  # a list wants the parts too
        return UNDECIDED
    smallest, whole = incumbents.by_size[node.chosen + node.fewest], incumbents.by_size[node.chosen + node.free]
    if smallest.ranking != whole.ranking or smallest.charge != whole.charge or smallest.factor != whole.factor:
        return UNDECIDED
    count = node.chosen
    for j in range(len(state)):
        if tree.shape[WIDTH_OF, j] > 0 and state[j] > 0:
            tree.chosen[count] = j
            count += 1
    if not allows(incumbents.side, tree.chosen[:count]):
        return UNDECIDED
    is_scored = offer(incumbents, tree.chosen[:count]) != REDUNDANT
    whole_suffices = node.fewest == node.free or (is_scored and (tree.facts.clean or not incumbents.ledger.deficient))
    return CLOSED if whole_suffices else UNDECIDED  # a part might keep a direction that the whole lost


@inlined
def single_picks(tree: Tree, incumbents: Incumbents, depth: int, exports: Exports) -> int:
    """Offer each feature that might beat the limit alone, best first."""
    node, scores = tree.nodes[depth], tree.vectors[GAIN]
    if node.fewest > 1 or same_limit_until(tree, incumbents, depth) > 1:
        return UNDECIDED
    top = gains(tree, depth)
    chosen = tree.chosen[: node.chosen + 1]
    while top >= 0 and max(node.rss - top, 0.0) < limit_with(tree, incumbents, depth, 1):
        feature = position_of(scores, top)
        width = tree.shape[WIDTH_OF, feature]
        if top >= UNRESOLVED and width > 1:  # sweeping it in passes over its dependent columns cheaply
            descend(tree, depth)
            tree.nodes[depth + 1].picks = 1
            include(tree, incumbents, depth + 1, feature, exports)
        elif top >= UNRESOLVED or node.rss - top < limit(incumbents, node.chosen + 1, node.swept + width):
            chosen[-1] = feature
            offer(incumbents, chosen)
        scores[feature] = -1.0
        top = largest_of(scores)
    node.fewest = 2
    return CLOSED if min(node.picks, node.free) < 2 else UNDECIDED


@inlined
def leaf_scan(tree: Tree, incumbents: Incumbents, leaves: Leaves, depth: int) -> int:
    """Scan the pairs or triples, if those are the smallest subsets left and all free features are single columns."""
    node = tree.nodes[depth]
    if node.wide or node.fewest > 3:
        return UNDECIDED
    picks = same_limit_until(tree, incumbents, depth)
    room = node.rss - limit_with(tree, incumbents, depth, picks)
    if not (2 <= picks <= 3 and room > 0) or (node.picks > 3 and picks > PEEL):
        return UNDECIDED
    outcome = scan(tree, incumbents, leaves, depth, picks, room)
    if outcome == FINISHED:
        node.fewest = picks + 1
        return CHANGED
    return UNDECIDED if outcome == GAVE_UP else CHANGED if outcome == IMPROVED else outcome
