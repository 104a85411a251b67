"""Depth-first branch-and-bound within one subproblem, for a budget of work."""

import numpy as np

from subsetopt.core.arrays import Floats
from subsetopt.core.compiled import flag, index, inlined, inner, kernel, merged
from subsetopt.core.lanes import WIDTH, higher, if_above, load, magnitude, peak, spread, store, total
from subsetopt.search.judge import is_dependent, offer
from subsetopt.search.perspective import INVERSE_D, ROOT_D, WORTH, relax
from subsetopt.search.scan import FINISHED, GAVE_UP, IMPROVED, scan
from subsetopt.search.state import (
    CLOSED,
    COEFFICIENT,
    CORRELATION,
    DROP,
    FORCED,
    IN,
    NEXT_TWIN,
    NORM,
    OUT,
    POINT,
    STATE,
    SWEEP,
    VARIANCE,
    WIDTH_OF,
    Judge,
    Leaves,
    Tree,
)
from subsetopt.search.sweeps import UNRESOLVED, column_gains, eliminate, feature_gains, position_of, update_blocks

COST, GAIN, TARGET, USAGE, BLOCK = 2, 3, 4, 5, 6  # rows of `Tree.scratch`; BLOCK and on hold a factor
AGAIN = -2  # the node has changed and must be examined afresh


@inlined
def _mark(tree: Tree, depth: int, feature: int, state: float) -> None:
    for column in range(feature, feature + tree.shape[WIDTH_OF, feature]):
        tree.levels[depth, STATE, column] = state


@inner
def _export(tree: Tree, depth: int, open_nodes: Floats) -> None:
    """Hand a node back, as a subproblem to be set up afresh."""
    run = tree.run[0]
    row = open_nodes[run.exported]
    run.exported += 1
    for column in range(len(row) - 1):
        row[column] = tree.levels[depth, STATE, column]
    row[-1] = tree.nodes[depth].bound


@inner
def _include(tree: Tree, judge: Judge, depth: int, feature: int, open_nodes: Floats) -> bool:
    """Put a feature in the node's model. False if nothing is left to search below."""
    run, node, level, widths = tree.run[0], tree.nodes[depth], tree.levels[depth], tree.shape[WIDTH_OF]
    _mark(tree, depth, feature, IN)
    tree.chosen[node.chosen] = feature
    node.chosen, node.picks, node.free = node.chosen + 1, node.picks - 1, node.free - 1
    chosen, before, resolved = tree.chosen[: node.chosen], node.swept, True
    for column in range(feature, feature + widths[feature]):
        if level[NORM, column] > 30 * run.margin:
            node.rss -= eliminate(tree.gram, tree.swept, node.swept, column, level[CORRELATION], level[NORM])
            if run.grouped:
                update_blocks(tree.blocks[depth, SWEEP], tree.pairs, tree.swept[node.swept])
            node.swept += 1
            run.work += (node.swept + 8) * level.shape[1] + 6 * tree.pairs.shape[1]
        elif not is_dependent(judge, run, widths, chosen, column):
            resolved = False
            break
    if resolved and node.swept == before and not run.keep_redundant:
        return False  # the same models are searched without this feature
    promising = not resolved or node.rss * judge.weight[run.rank + node.swept] < run.cutoff
    if promising and (node.picks == 0 or not run.exact_size):
        offer(judge, run, widths, chosen, node.picks == 0)
    if node.picks > 0 and (not resolved or node.rss < 1e3 * run.margin):
        _export(tree, depth, open_nodes)  # from the data, the residuals regain their digits
        return False
    return node.picks > 0


@inner
def _exclude(tree: Tree, depth: int, feature: int) -> None:
    """Drop a feature, and its twins with it: a model with one of those has a copy with this one."""
    run, node, level = tree.run[0], tree.nodes[depth], tree.levels[depth]
    while feature >= 0:
        if level[STATE, feature] > 0:
            _mark(tree, depth, feature, OUT)
            node.free -= 1
            for column in range(feature, feature + tree.shape[WIDTH_OF, feature] * run.can_drop):
                coefficient, variance = level[COEFFICIENT], level[VARIANCE]
                if variance[column] > 0 and coefficient[column] != 0:
                    node.full += eliminate(tree.inverse, tree.dropped, node.dropped, column, coefficient, variance)
                    if run.grouped:
                        update_blocks(tree.blocks[depth, DROP], tree.pairs, tree.dropped[node.dropped])
                    node.dropped += 1
                    run.work += (node.dropped + 8) * level.shape[1] + 6 * tree.pairs.shape[1]
        feature = tree.shape[NEXT_TWIN, feature]
    node.bound = max(node.bound, node.full)


@inner
def _gains(tree: Tree, depth: int, side: int, gains: Floats) -> float:
    """What including (SWEEP) or dropping (DROP) each free feature would change; returns the largest."""
    run, level = tree.run[0], tree.levels[depth]
    vector, diagonal = (level[CORRELATION], level[NORM]) if side == SWEEP else (level[COEFFICIENT], level[VARIANCE])
    top = column_gains(level[STATE], vector, diagonal, 0.0, gains)
    if run.grouped:
        run.work += 40 * tree.pairs.shape[1]
        blocks, widths = tree.blocks[depth, side], tree.shape[WIDTH_OF]
        top = feature_gains(widths, vector, diagonal, blocks, 0.0, gains, tree.scratch[BLOCK:])
    if top >= UNRESOLVED and (side == DROP or tree.nodes[depth].picks > 1):
        top = 0.0  # a drop cost that rounding hides counts as none, and such a gain is no reason to branch
        for j in range(len(gains)):
            gains[j] = 0.0 if gains[j] >= UNRESOLVED else gains[j]
            top = max(top, gains[j])
    return top


@inlined
def _count_above(values: Floats, limit: float) -> float:
    count = spread(0.0)
    for start in range(0, len(values), WIDTH):
        count += if_above(load(values, start), limit, 1.0, 0.0)
    return total(count)


@merged
def _last_pick(tree: Tree, judge: Judge, depth: int, open_nodes: Floats) -> int:
    """Offer each feature that might beat the cutoff, best first. Returns one that needs a branch."""
    run, node, gains, widths = tree.run[0], tree.nodes[depth], tree.scratch[GAIN], tree.shape[WIDTH_OF]
    top, chosen = _gains(tree, depth, index(SWEEP), gains), tree.chosen[: node.chosen + 1]
    while top >= 0 and (node.rss - top) * judge.weight[run.rank + node.swept + 1] < run.cutoff:
        feature = position_of(gains, top)
        if top >= UNRESOLVED and widths[feature] > 1:
            _descend_into(tree, depth)  # sweeping it in passes over its dependent columns cheaply
            _include(tree, judge, depth + 1, feature, open_nodes)
        elif (node.rss - top) * judge.weight[run.rank + node.swept + widths[feature]] < run.cutoff:
            chosen[-1] = feature
            offer(judge, run, widths, chosen, flag(True))
        gains[feature], highest = -1.0, spread(-1.0)
        for start in range(0, len(gains), WIDTH):
            highest = higher(highest, load(gains, start))
        top = peak(highest)
    return CLOSED


@inlined
def _note_usage(tree: Tree, depth: int) -> None:
    """Add up the perspective bound's derivative in D, from which later tasks choose a better D."""
    level, usage, root = tree.levels[depth], tree.scratch[USAGE], np.sqrt(tree.nodes[depth].price)
    for start in range(0, len(usage), WIDTH):
        size = magnitude(load(level[POINT], start))
        whole = root * load(tree.diagonal[ROOT_D], start) * load(tree.diagonal[INVERSE_D], start)
        slope = if_above(load(level[STATE], start), 0.0, higher(size * (whole - size), 0.0), 0.0)
        store(usage, start, load(usage, start) + slope)


@inlined
def _most_important(tree: Tree, depth: int, relaxed: bool) -> int:
    """The feature to branch on: excluding it should raise the bounds as much as possible.

    The drop cost alone overlooks a strong feature that has a close substitute, so its gain and its
    size in the relaxation count too. That cuts the nodes about threefold on collinear tables.
    """
    scores, highest = tree.scratch[GAIN], spread(-1.0)
    _gains(tree, depth, index(SWEEP), scores)
    for start in range(0, len(scores), WIDTH):
        gain = load(scores, start)
        point = load(tree.levels[depth, POINT], start) if relaxed else spread(0.0)
        score = higher(load(tree.scratch[COST], start), 0.0) + 0.15 * gain + 0.5 * point * point
        score = if_above(0.0, gain, -1.0, score)
        store(scores, start, score)
        highest = higher(highest, score)
    return position_of(scores, peak(highest))


@merged
def _fix_by_relaxation(tree: Tree, depth: int, cutoff: float) -> int:
    """Apply the perspective bound. A feature's worth says what forcing it in, or out, would add."""
    run, node, level = tree.run[0], tree.nodes[depth], tree.levels[depth]
    run.tries += 1
    before, sweeps = node.updates, 60 if run.nodes == 1 else 12
    widths, worth = tree.shape[WIDTH_OF], tree.scratch[WORTH]
    target = cutoff + run.slack
    bound = relax(
        tree.gram, tree.scratch[TARGET], level, tree.diagonal, widths, run.grouped, tree.scratch, node, target, sweeps
    )
    bound -= run.slack
    run.work += (node.updates - before + 30) * (level.shape[1] + 150)
    node.bound = max(node.bound, bound)
    _note_usage(tree, depth)
    if bound >= cutoff:
        run.wins += 1
        return CLOSED
    forced, room = 0, cutoff - bound
    for j in range(len(widths)):
        if widths[j] > 0 and level[STATE, j] > 0:
            if node.price - worth[j] >= room:
                _mark(tree, depth, j, OUT)
                node.free -= 1
            elif worth[j] - node.price >= room:
                _mark(tree, depth, j, FORCED)
                forced += 1
    run.wins += forced > 0
    return CLOSED if forced > node.picks else forced


@merged
def _examine(tree: Tree, judge: Judge, leaves: Leaves, depth: int, open_nodes: Floats) -> int:
    """Bound a node and fix what can be fixed. Returns CLOSED, AGAIN or the feature to branch on."""
    run, node, widths = tree.run[0], tree.nodes[depth], tree.shape[WIDTH_OF]
    state, costs = tree.levels[depth, STATE], tree.scratch[COST]
    run.nodes += 1
    run.work += 400 + 10 * len(state)
    cutoff = run.cutoff / judge.weight[run.rank + node.swept + node.picks]
    if node.bound >= cutoff or node.free < max(1, node.picks * run.exact_size):
        return CLOSED
    if node.free <= node.picks:
        count = node.chosen
        for j in range(len(state)):
            if widths[j] > 0 and state[j] > 0:
                tree.chosen[count] = j
                count += 1
        offer(judge, run, widths, tree.chosen[:count], node.free == node.picks)
        if run.clean or run.exact_size or not run.deficient:  # else a part of it might keep a direction that it lost
            return CLOSED
    if node.picks == 1:
        return _last_pick(tree, judge, depth, open_nodes)

    # The drop bound: a feature must stay if the full model cannot beat the cutoff without it.
    costliest = _gains(tree, depth, index(DROP), costs) if run.can_drop else 0.0
    room, forced = cutoff - node.full, 0
    if costliest > room:
        if _count_above(costs, room) > node.picks:
            return CLOSED
        for j in range(len(costs)):
            if costs[j] > room:
                _mark(tree, depth, j, FORCED)
                forced += 1
    pays = run.tries < run.credit + 12 * run.wins + run.nodes // 200  # on some designs it prunes nothing
    relaxed = forced == 0 and run.can_relax and node.picks >= 3 and pays
    if relaxed:
        forced = _fix_by_relaxation(tree, depth, cutoff)
        if forced == CLOSED or node.free == 0:
            return CLOSED
    if forced > 0:
        for j in range(len(state)):
            if widths[j] > 0 and state[j] == FORCED and not _include(tree, judge, depth, j, open_nodes):
                return CLOSED
        return AGAIN

    if node.picks <= 3 and not run.grouped and node.rss > cutoff:
        outcome = scan(tree, judge, leaves, depth, node.rss - cutoff)
        if outcome != GAVE_UP:
            return CLOSED if outcome == FINISHED else AGAIN if outcome == IMPROVED else outcome
    return _most_important(tree, depth, relaxed)


@inner
def _descend_into(tree: Tree, depth: int) -> None:
    """Copy a node to the next level."""
    for row in range(tree.levels.shape[1] if tree.run[0].can_relax else POINT):
        source, target = tree.levels[depth, row], tree.levels[depth + 1, row]
        for start in range(0, len(source), WIDTH):
            store(target, start, load(source, start))
    for side in range(2):
        source, target = tree.blocks[depth, side], tree.blocks[depth + 1, side]
        for t in range(len(source)):
            target[t] = source[t]
    tree.nodes[depth + 1] = tree.nodes[depth]


@inlined
def _exclude_in_part(tree: Tree, depth: int, feature: int) -> None:
    """Mark a feature and its twins as out, and raise the bound by its drop cost, without a new Cholesky row."""
    node, level = tree.nodes[depth], tree.levels[depth]
    for column in range(feature, feature + tree.shape[WIDTH_OF, feature] * tree.run[0].can_drop):
        if level[VARIANCE, column] > 0:
            node.bound = max(node.bound, node.full + level[COEFFICIENT, column] ** 2 / level[VARIANCE, column])
    while feature >= 0:
        if level[STATE, feature] > 0:
            _mark(tree, depth, feature, OUT)
        feature = tree.shape[NEXT_TWIN, feature]


@kernel
def search_tree(tree: Tree, judge: Judge, leaves: Leaves, open_nodes: Floats) -> None:
    """Search from the root. What the budget leaves unsearched is written to `open_nodes`.

    Each row there is a node's STATE followed by its bound. Shallow nodes go first, a little more
    work being allowed after each, so that the small subtrees at the bottom finish here.
    """
    run, depth, floor = tree.run[0], index(0), index(0)
    extension = run.budget / max(len(tree.nodes), 8)
    while depth >= floor:
        crowded = run.exported + len(tree.nodes) + 2 > len(open_nodes)
        advanced = tree.nodes[0].branch >= 0 or run.improvements > 0
        if crowded or (advanced and run.work > run.budget):
            if floor < depth:  # the part with the branching feature is still being searched
                _exclude_in_part(tree, floor, tree.nodes[floor].branch)
            _export(tree, floor, open_nodes)
            floor += 1
            run.budget += extension
            continue
        feature = _examine(tree, judge, leaves, depth, open_nodes)
        if feature >= 0:
            tree.nodes[depth].branch = feature
            _descend_into(tree, depth)
            if _include(tree, judge, depth + 1, feature, open_nodes):
                depth += 1
            else:
                _exclude(tree, depth, feature)
        elif feature == CLOSED:
            depth -= 1
            if depth >= floor:
                _exclude(tree, depth, tree.nodes[depth].branch)
