"""Depth-first branch-and-bound for a smooth loss. It pauses whenever a subset needs a refit, and can then go on."""

import numpy as np

from subsetopt.constraints.callbacks import parent_first, propagate, rules_in
from subsetopt.constraints.propagation import FORCED, FREE, OUT
from subsetopt.numerics.compiled import index, inlined, kernel, large_kernel
from subsetopt.numerics.vectors import assign
from subsetopt.search.kernels.state import CHANGED, CLOSED, UNDECIDED
from subsetopt.search.smooth.drops import fit_whole, must_stay, start_without, try_drop
from subsetopt.search.smooth.picks import check, weigh_additions
from subsetopt.search.smooth.state import (
    ALONE,
    COST,
    GAIN,
    GUIDE,
    RANK,
    STATE,
    WHOLE,
    Tree,
    exclude,
    include,
    limit_with,
)

GAIN_WEIGHT = 0.15  # beside the drop cost, which overlooks a strong feature that has a close substitute
BATCH = 4  # last picks that are fitted before the full model is tried again without them


@kernel
def _most_important(tree: Tree, depth: int) -> int:
    level = tree.levels[depth]
    best = index(-1)
    top = -1.0
    weight = GAIN_WEIGHT if tree.nodes[depth].included_bound >= 0 else 0.0
    for feature in range(len(tree.spans)):
        if level[STATE, feature] == FREE:
            score = tree.estimates[GUIDE, feature] + weight * level[GAIN, feature]
            score /= np.sqrt(tree.spans[feature, 1]) if tree.run.penalized else 1.0
            if best < 0 or score > top:
                best, top = feature, score
    return best


@inlined
def _exclude_unaffordable(tree: Tree, depth: int) -> bool:
    """Exclude the features whose parameters cost more than even the full model could gain. True if there was one."""
    node = tree.nodes[depth]
    level = tree.levels[depth]
    before = tree.nodes[depth].free
    for feature in range(len(tree.spans)):
        picks = max(node.fewest, 1)
        rank = int(level[RANK, feature])
        if level[STATE, feature] == FREE and node.bound >= limit_with(tree, depth, picks, rank + picks - 1):
            start_without(tree, feature, tree.points[depth, WHOLE])
            exclude(tree, depth, feature)
    return node.free < before


@inlined
def _last_picks(tree: Tree, depth: int) -> None:
    """Settle the free features that one step rules out, and then a few of the others by a fit each."""
    node, level = tree.nodes[depth], tree.levels[depth]
    for feature in range(len(tree.spans)):
        if level[STATE, feature] == FREE and level[ALONE, feature] >= limit_with(
            tree, depth, index(1), int(level[RANK, feature])
        ):
            exclude(tree, depth, feature)
    node.branch = len(tree.spans)  # it has been split, though on no one feature
    for _ in range(node.free if node.free < 2 * BATCH else BATCH):
        feature = _most_important(tree, depth)
        check(tree, depth, feature, limit_with(tree, depth, index(1), int(level[RANK, feature])))
        exclude(tree, depth, feature)
        if tree.run.suspect:
            break


@kernel
def _follow_rules(tree: Tree, depth: int) -> int:
    """Fix the features on which all allowed subsets below agree."""
    if not tree.side.propagate:
        return UNDECIDED
    rules = rules_in(tree.side.rules)
    node = tree.nodes[depth]
    states = tree.levels[depth, STATE]
    before = tree.nodes[depth].free
    if not propagate(tree.side, states, node.picks):
        return CLOSED
    for feature in range(len(states)):
        if states[feature] == FREE and rules.states[feature] == OUT:
            exclude(tree, depth, feature)
        elif states[feature] == FREE and rules.states[feature] == FORCED:
            include(tree, depth, feature)
    return CHANGED if node.free < before else UNDECIDED


@inlined
def _examine(tree: Tree, depth: int) -> int:
    """Try the bounds, cheapest first. Returns CLOSED, CHANGED or the feature to branch on."""
    node = tree.nodes[depth]
    run = tree.run
    run.nodes += 1
    tree.part.progress.work += 30.0 * len(tree.spans)
    if node.fewest > min(node.picks, node.free) or node.bound >= limit_with(tree, depth, node.fewest, node.fewest):
        return CLOSED
    verdict = _follow_rules(tree, depth)
    if verdict != UNDECIDED:
        return verdict
    limit = limit_with(tree, depth, node.fewest, node.fewest)
    is_leaf = min(node.picks, node.free) == 0
    if not run.fresh and not is_leaf:
        fit_whole(tree, depth, limit)
        return CHANGED
    feature = must_stay(tree, depth, limit)
    if is_leaf:
        if feature < 0 and node.included_bound < limit:
            check(tree, depth, index(-1), limit)
        return CLOSED
    if feature >= 0:
        include(tree, depth, feature)
        return CHANGED
    if _exclude_unaffordable(tree, depth):
        return CHANGED
    if node.included_bound < 0 and (node.picks == 1 or not (run.penalized and run.measured)):
        weigh_additions(tree, depth)
    if node.picks == 1:
        _last_picks(tree, depth)
        return CHANGED
    return parent_first(tree.side, tree.levels[depth, STATE], _most_important(tree, depth))


@inlined
def _descend(tree: Tree, depth: int, feature: int) -> None:
    """Go on with the feature included, and leave the node ready to go on without it."""
    for row in range(tree.levels.shape[1]):
        assign(tree.levels[depth + 1, row], 1.0, tree.levels[depth, row])
    for row in range(tree.points.shape[1]):
        assign(tree.points[depth + 1, row], 1.0, tree.points[depth, row])
    tree.nodes[depth].branch = feature
    tree.nodes[depth + 1] = tree.nodes[depth]
    start_without(tree, feature, tree.points[depth, WHOLE])
    include(tree, depth + 1, feature)


@inlined
def _bound_every_drop(tree: Tree, depth: int) -> None:
    """Compute the drop bound of every free feature, to tighten the bounds of the nodes that the task hands back."""
    for feature in range(len(tree.spans) if tree.run.measured and tree.whole.progress.bounded else 0):
        if tree.levels[depth, STATE, feature] == FREE and tree.estimates[COST, feature] > 0:
            try_drop(tree, depth, feature, np.inf)


@large_kernel("the search for smooth losses")
def search_tree(tree: Tree) -> None:
    """Search until the tree is done, a subset is suspect, a fit is stopped, or the budget is spent and the root has
    been split.
    """
    run = tree.run
    while run.depth >= run.shallowest and not run.suspect:
        if tree.whole.progress.stopped or tree.part.progress.stopped:
            return
        if tree.nodes[0].branch >= 0 and tree.whole.progress.work + tree.part.progress.work > run.budget:
            return
        feature = _examine(tree, run.depth)
        if feature >= 0:
            if tree.nodes[0].branch < 0:
                _bound_every_drop(tree, run.depth)
            _descend(tree, run.depth, feature)
            run.depth += 1
        elif feature == CLOSED:
            run.depth -= 1
            if run.depth >= run.shallowest:
                exclude(tree, run.depth, tree.nodes[run.depth].branch)
