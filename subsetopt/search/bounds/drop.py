"""The drop bound: a feature must stay if the model of all free features cannot beat the cutoff without it.

The features that must stay raise the size and the rank of every subset below, since by submodularity each adds at
least the rank that the full model would lose with it. That lowers the limit, which may keep more of them in turn.
"""

from subsetopt.constraints.propagation import FORCED
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import inlined
from subsetopt.numerics.lanes import if_above, load, spread, strides, total
from subsetopt.search.kernels.incumbents import limit
from subsetopt.search.kernels.moves import drop_costs, exclude, mark
from subsetopt.search.kernels.state import CHANGED, CLOSED, COST, RANK_LOSS, UNDECIDED, Incumbents, Tree


@inlined
def _above(costs: Floats, ranks: Floats, room: float) -> tuple[int, int]:
    """How many features cost more than the room, and the rank that they add."""
    count, rank = spread(0.0), spread(0.0)
    for start in strides(0, len(costs)):
        kept = if_above(load(costs, start), room, 1.0, 0.0)
        count += kept
        rank += kept * load(ranks, start)
    return int(total(count)), int(total(rank))


@inlined
def _limit(tree: Tree, incumbents: Incumbents, depth: int, picks: int, count: int, rank: int) -> float:
    """The limit of a subset with this many picks, of which `count` are known to add this rank."""
    node = tree.nodes[depth]
    return limit(incumbents, node.chosen + picks, node.swept + rank + picks - count)


@inlined
def _exclude_unaffordable(tree: Tree, incumbents: Incumbents, depth: int) -> bool:
    """Exclude a feature whose parameters cost more than even the full model could gain. True if there was one."""
    node, ranks = tree.nodes[depth], tree.vectors[RANK_LOSS]
    for j in range(len(ranks)):
        if ranks[j] > 1 and _limit(tree, incumbents, depth, node.fewest, 1, int(ranks[j])) <= node.bound:
            exclude(tree, depth, j)
            return True
    return False


@inlined
def drop_bound(tree: Tree, incumbents: Incumbents, depth: int) -> int:
    node, costs, ranks = tree.nodes[depth], tree.vectors[COST], tree.vectors[RANK_LOSS]
    costliest = drop_costs(tree, depth)
    count = 0
    rank = 0
    while True:
        value = _limit(tree, incumbents, depth, max(count, node.fewest), count, rank)
        room = value - node.full
        if value <= node.bound:
            return CLOSED
        if costliest <= room:
            break
        before = count
        count, rank = _above(costs, ranks, room)
        if count > node.picks:
            return CLOSED
        if count == before:
            break
    if count > 0:
        for j in range(len(costs)):
            if costs[j] > room:
                mark(tree, depth, j, FORCED)
        return CHANGED
    while node.picks > node.fewest:
        value = _limit(tree, incumbents, depth, node.picks, 0, 0)
        room = value - node.full
        if value > node.bound and (costliest <= room or _above(costs, ranks, room)[0] <= node.picks):
            break
        node.picks -= 1
    if node.wide and tree.facts.penalizes_rank and _exclude_unaffordable(tree, incumbents, depth):
        return CHANGED
    return UNDECIDED
