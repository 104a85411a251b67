"""Including a feature in a node, excluding one, and what either would change."""

import numpy as np

from subsetopt.constraints.propagation import FORCED, IN, OUT
from subsetopt.numerics.compiled import index, inlined, kernel
from subsetopt.numerics.lanes import higher, if_above, load, peak, spread, store, strides
from subsetopt.search.kernels.cholesky import UNRESOLVED, block_gain, column_gains, eliminate, largest_of, update_blocks
from subsetopt.search.kernels.incumbents import is_dependent, limit, offer
from subsetopt.search.kernels.nulls import best_null_vector, stand_in
from subsetopt.search.kernels.state import (
    BLOCK,
    BLOCK_OF,
    COEFFICIENT,
    COLLINEAR,
    CORRELATION,
    COST,
    DROP,
    GAIN,
    GUIDE,
    NEXT_DUPLICATE,
    NORM,
    POINT,
    RANK_LOSS,
    SIGN,
    STATE,
    SWEEP,
    VARIANCE,
    WEIGHT,
    WIDTH_OF,
    Exports,
    Incumbents,
    Tree,
)

CLEAR_PIVOT = 30  # times the margin: a smaller pivot is settled on the data
CLEAR_VALUE = 1e3  # times the margin: a node with a smaller value is set up afresh, where it regains its digits


@inlined
def mark(tree: Tree, depth: int, feature: int, state: float) -> None:
    """Set the state of a free feature."""
    node = tree.nodes[depth]
    width = tree.shape[WIDTH_OF, feature]
    for column in range(feature, feature + width):
        tree.levels[depth, STATE, column] = state
    if state <= 0:
        node.free, node.wide = node.free - 1, node.wide - (width > 1)


@kernel
def descend(tree: Tree, depth: int) -> None:
    """Copy a node to the next level."""
    node = tree.nodes[depth]
    for row in range(tree.levels.shape[1] if tree.facts.can_relax else POINT):
        source = tree.levels[depth, row]
        target = tree.levels[depth + 1, row]
        for start in strides(0, len(source)):
            store(target, start, load(source, start))
    for row in range(node.nullity):
        source = tree.nulls[depth, row]
        target = tree.nulls[depth + 1, row]
        for start in strides(0, len(source)):
            store(target, start, load(source, start))
    for complement in range(2 if node.wide else 0):
        source = tree.blocks[depth, complement]
        target = tree.blocks[depth + 1, complement]
        for start in strides(0, len(source)):
            store(target, start, load(source, start))
        tree.effort.work += 2 * len(source)
    tree.nodes[depth + 1] = node


@kernel
def gains(tree: Tree, depth: int) -> float:
    """Fill GAIN with what including each free feature would take off the value; return the largest."""
    level, result = tree.levels[depth], tree.vectors[GAIN]
    top = column_gains(level[STATE], level[CORRELATION], level[NORM], result)
    if tree.nodes[depth].wide == 0:
        return top
    for j in range(len(result)):
        width = tree.shape[WIDTH_OF, j]
        if width == 0:
            result[j] = -1.0
        elif width > 1 and result[j] >= 0:
            below = tree.blocks[depth, SWEEP, tree.shape[BLOCK_OF, j] :]
            ends = (level[CORRELATION][j : j + width], level[NORM][j : j + width])
            gain, rank = block_gain(ends[0], ends[1], below, level[STATE][j : j + width], tree.vectors[BLOCK:])
            result[j] = gain if rank == width else UNRESOLVED
            tree.effort.work += width * width * (width + 100) / 6
    return largest_of(result)


@kernel
def drop_costs(tree: Tree, depth: int) -> float:
    """Fill COST, GUIDE and RANK_LOSS for the free features, and return the largest cost.

    Only columns outside every dependency count towards a cost and a loss of rank, so both err downwards.
    """
    level, costs, guides, ranks = tree.levels[depth], tree.vectors[COST], tree.vectors[GUIDE], tree.vectors[RANK_LOSS]
    top = spread(-1.0)
    for start in strides(0, len(costs)):
        coefficient, variance = load(level[COEFFICIENT], start), load(level[VARIANCE], start)
        guide = if_above(variance, 0.0, coefficient * coefficient / variance, 0.0)
        cost = if_above(load(level[STATE], start), 0.0, if_above(load(level[COLLINEAR], start), 0.0, 0.0, guide), -1.0)
        store(guides, start, guide)
        store(costs, start, cost)
        store(ranks, start, spread(1.0))
        top = higher(top, cost)
    if tree.nodes[depth].wide == 0:
        return peak(top)
    for j in range(len(costs)):
        width = tree.shape[WIDTH_OF, j]
        if width > 1 and costs[j] >= 0:
            below = tree.blocks[depth, DROP, tree.shape[BLOCK_OF, j] :]
            collinear = 0.0
            ends = (level[COEFFICIENT][j : j + width], level[VARIANCE][j : j + width])
            cost, rank = block_gain(ends[0], ends[1], below, costs[j : j + width], tree.vectors[BLOCK:])
            for column in range(j, j + width):
                collinear += guides[column] - costs[column]
                costs[column] = -1.0
            costs[j], guides[j], ranks[j] = cost, cost + collinear, max(rank, 1)
            tree.effort.work += width * width * (width + 100) / 6
    return largest_of(costs)


@kernel
def export(tree: Tree, depth: int, exports: Exports, without: int) -> None:
    """Hand a node back, to be set up afresh, less the feature `without` and its duplicates unless that is negative.

    Deeper nodes still use the stack of dropped rows, so the feature's cost goes into the bound and not into the stack.
    """
    slot = tree.effort.exported
    tree.effort.exported += 1
    drop_costs(tree, depth)
    node = tree.nodes[depth]
    if without >= 0:
        node.bound = max(node.bound, node.full + tree.vectors[COST, without])
    while without >= 0:
        if tree.levels[depth, STATE, without] > 0:
            mark(tree, depth, without, OUT)
        without = tree.shape[NEXT_DUPLICATE, without]
    exports.nodes[slot] = node
    for column in range(exports.rows.shape[2]):
        exports.rows[slot, 0, column] = tree.levels[depth, STATE, column]
        exports.rows[slot, 1, column] = tree.vectors[COST, column]
        exports.rows[slot, 2, column] = tree.vectors[RANK_LOSS, column]


@inlined
def _sweep_in(tree: Tree, depth: int, column: int) -> None:
    node, level, weights = tree.nodes[depth], tree.levels[depth], tree.links[WEIGHT]
    for t in range(node.swept):
        weights[t] = tree.swept[t, column]
    node.rss -= (
        eliminate(tree.gram[column], tree.swept, weights, node.swept, column, level[CORRELATION], level[NORM]) ** 2
    )
    if node.wide:
        row = tree.swept[node.swept]
        tree.effort.work += 2 * update_blocks(tree.blocks[depth, SWEEP], tree.shape, level[STATE], row, 1.0)
    node.swept += 1
    tree.effort.work += (node.swept + 8) * level.shape[1]


@kernel
def include(tree: Tree, incumbents: Incumbents, depth: int, feature: int, exports: Exports) -> bool:
    """Put a feature in the node's model. False if nothing is left to search below."""
    node = tree.nodes[depth]
    facts = tree.facts
    mark(tree, depth, feature, IN)
    tree.chosen[node.chosen] = feature
    node.chosen, node.fewest, node.picks = node.chosen + 1, node.fewest - 1, node.picks - 1
    chosen = tree.chosen[: node.chosen]
    before = node.swept
    resolved = True
    for column in range(feature, feature + tree.shape[WIDTH_OF, feature]):
        if tree.levels[depth, NORM, column] > CLEAR_PIVOT * facts.margin:
            _sweep_in(tree, depth, column)
        elif not is_dependent(incumbents, chosen, column):
            resolved = False
            break
    if resolved and node.swept == before and not facts.keep_redundant:
        return False  # the same models are searched without this feature
    if node.fewest == 0:
        node.fewest = 1
        if not resolved or max(node.rss, 0.0) < limit(incumbents, node.chosen, node.swept):
            offer(incumbents, chosen)
    if node.picks > 0 and (not resolved or node.rss < CLEAR_VALUE * facts.margin):
        export(tree, depth, exports, index(-1))
        return False
    return node.picks > 0


@inlined
def _drop(tree: Tree, depth: int, column: int) -> None:
    """Take a column out of the full model. Where that would be inaccurate it stays, which only weakens the bound."""
    node, level, weights = tree.nodes[depth], tree.levels[depth], tree.links[WEIGHT]
    collinear = level[COLLINEAR, column] > 0
    which = best_null_vector(tree, depth, column) if collinear else -1
    if not level[VARIANCE, column] > 0 or (which < 0 if collinear else level[COEFFICIENT, column] == 0):
        return
    first = node.dropped
    deviation = np.sqrt(level[VARIANCE, column])
    for t in range(first):
        weights[t] = tree.dropped[t, column] * tree.links[SIGN, t]
    step = eliminate(tree.inverse[column], tree.dropped, weights, first, column, level[COEFFICIENT], level[VARIANCE])
    tree.links[SIGN, first], node.dropped = 1.0, first + 1
    if collinear:
        stand_in(tree, depth, column, which, step, deviation)
    else:
        node.full += step * step
    for t in range(first, node.dropped if node.wide else first):
        row = tree.dropped[t]
        sign = tree.links[SIGN, t]
        tree.effort.work += 2 * update_blocks(tree.blocks[depth, DROP], tree.shape, level[STATE], row, sign)
    tree.effort.work += (node.dropped + 8) * level.shape[1]


@kernel
def exclude(tree: Tree, depth: int, feature: int) -> None:
    """Drop a feature, and its duplicates with it: a model with one of those has a copy with this one."""
    node = tree.nodes[depth]
    while feature >= 0:
        if tree.levels[depth, STATE, feature] > 0:
            mark(tree, depth, feature, OUT)
            if tree.facts.can_drop:
                for column in range(feature, feature + tree.shape[WIDTH_OF, feature]):
                    _drop(tree, depth, column)
        feature = tree.shape[NEXT_DUPLICATE, feature]
    node.bound = max(node.bound, node.full)


@kernel
def include_forced(tree: Tree, incumbents: Incumbents, depth: int, exports: Exports) -> bool:
    """Include every feature that a bound has marked. False if nothing is left to search below."""
    state = tree.levels[depth, STATE]
    for j in range(len(state)):
        if state[j] == FORCED and tree.shape[WIDTH_OF, j] > 0 and not include(tree, incumbents, depth, j, exports):
            return False
    return True


@inlined
def limit_with(tree: Tree, incumbents: Incumbents, depth: int, picks: int) -> float:
    """The value that a subset with this many more features must be below."""
    node = tree.nodes[depth]
    return limit(incumbents, node.chosen + picks, node.swept + picks)


@inlined
def same_limit_until(tree: Tree, incumbents: Incumbents, depth: int) -> int:
    """The most picks that have the limit of the fewest. A bound for that many settles all the smaller numbers too."""
    node = tree.nodes[depth]
    picks = node.fewest
    loosest = limit_with(tree, incumbents, depth, node.fewest)
    if limit_with(tree, incumbents, depth, node.picks) == loosest:
        return node.picks
    while limit_with(tree, incumbents, depth, picks + 1) == loosest:
        picks += 1
    return picks
