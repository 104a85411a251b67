"""Depth-first branch-and-bound within one subproblem, for a budget of work."""

from subsetopt.constraints.callbacks import parent_first
from subsetopt.numerics.compiled import index, inlined, large_kernel
from subsetopt.search.bounds.drop import drop_bound
from subsetopt.search.bounds.leaves import leaf_scan, single_picks, take_all
from subsetopt.search.bounds.relaxed import pays, perspective_bound
from subsetopt.search.bounds.rules import follow_rules
from subsetopt.search.branching import most_important
from subsetopt.search.kernels.log import (
    BRANCH,
    CLOSE,
    DEFER,
    DEFER_OLDEST,
    DROP,
    RULES,
    SCAN,
    is_full,
    note,
    note_point,
)
from subsetopt.search.kernels.moves import descend, exclude, export, include, include_forced, limit_with
from subsetopt.search.kernels.state import (
    CHANGED,
    CLOSED,
    STATE,
    UNDECIDED,
    Exports,
    Incumbents,
    Leaves,
    Log,
    Record,
    Tree,
)


@inlined
def _try_bounds(tree: Tree, incumbents: Incumbents, leaves: Leaves, depth: int, exports: Exports, log: Log) -> int:
    """Try the bounds on a node, cheapest first. Returns CLOSED, CHANGED or the feature to branch on."""
    node = tree.nodes[depth]
    relaxed = False
    held = log.used.held + node.chosen
    free = node.free
    fewest = node.fewest
    picks = node.picks
    verdict = follow_rules(incumbents.side, tree, depth)
    if verdict != UNDECIDED or node.free < free:
        note(log, RULES)
    if verdict == UNDECIDED:
        verdict = take_all(tree, incumbents, depth)
    if verdict == UNDECIDED:
        verdict = single_picks(tree, incumbents, depth, exports)
    if node.fewest > fewest or (verdict == CLOSED and node.free == 1):
        note(log, SCAN)
        note(log, held + 1)
    if verdict == UNDECIDED and tree.facts.can_drop:
        verdict = drop_bound(tree, incumbents, depth)
        if verdict != UNDECIDED or node.picks < picks:
            note(log, DROP)
    if verdict == UNDECIDED and pays(tree, depth):
        verdict = perspective_bound(tree, incumbents, depth)
        relaxed = True
        note_point(log, tree, depth)
    if verdict == CHANGED:
        return CHANGED if include_forced(tree, incumbents, depth, exports) else CLOSED
    if verdict == UNDECIDED:
        fewest = node.fewest
        verdict = leaf_scan(tree, incumbents, leaves, depth)
        if node.fewest > fewest:
            note(log, SCAN)
            note(log, held + node.fewest - 1)
    if verdict == UNDECIDED:
        verdict = most_important(tree, depth, relaxed)
    return parent_first(incumbents.side, tree.levels[depth, STATE], verdict) if verdict >= 0 else verdict


@inlined
def _toss(effort: Record) -> bool:
    """Decide whether a random path includes the branching feature.

    The chance follows the path's own record, as in Polya's urn, since trees lean either way.
    """
    effort.coins = (effort.coins * 6364136223846793005 + 1442695040888963407) | 1  # a linear congruential generator
    chance = (effort.inclusions + 1.5) / (effort.tosses + 3.5)
    includes = (effort.coins >> 33) & 2**20 - 1 < 2**20 * chance
    effort.weight /= chance if includes else 1 - chance
    effort.inclusions += includes
    effort.tosses += 1
    return includes


@large_kernel("the least-squares search")
def search_tree(tree: Tree, incumbents: Incumbents, leaves: Leaves, exports: Exports, log: Log) -> None:
    """Search from the root. What the budget leaves unsearched is written to `exports`.

    Shallow nodes go first, a little more work being allowed after each, so that the small subtrees at the bottom
    finish here.
    """
    effort = tree.effort
    depth = index(0)
    shallowest = index(0)
    extension = effort.budget / max(len(tree.nodes), 8)
    while depth >= shallowest:
        crowded = effort.exported + len(tree.nodes) + 2 > len(exports.nodes) or is_full(log, tree)
        advanced = tree.nodes[0].branch >= 0 or incumbents.ledger.improvements > 0
        if crowded or (advanced and effort.work > effort.budget):
            # Above the deepest node, the part with the branching feature is still being searched.
            export(tree, shallowest, exports, tree.nodes[shallowest].branch if shallowest < depth else index(-1))
            note(log, DEFER_OLDEST)
            shallowest += 1
            effort.budget += extension
            continue
        node = tree.nodes[depth]
        exported = effort.exported
        feature = CLOSED
        effort.nodes += 1
        effort.work += 400 + 10 * tree.levels.shape[2]
        if node.fewest <= min(node.picks, node.free) and not node.bound >= limit_with(
            tree, incumbents, depth, node.fewest
        ):
            feature = _try_bounds(tree, incumbents, leaves, depth, exports, log)
        if effort.coins:
            effort.estimate += effort.weight * (effort.work - effort.counted)
            effort.counted = effort.work
            if feature >= 0 and not _toss(effort):
                exclude(tree, depth, feature)
                continue
            shallowest = depth + (feature >= 0)
        if feature >= 0:
            node.branch = feature
            note(log, BRANCH)
            note(log, log.features[feature])
            descend(tree, depth)
            if include(tree, incumbents, depth + 1, feature, exports):
                depth += 1
            else:
                note(log, DEFER if effort.exported > exported else CLOSE)
                exclude(tree, depth, feature)
        elif feature == CLOSED:
            note(log, DEFER if effort.exported > exported else CLOSE)
            depth -= 1
            if depth >= shallowest:
                exclude(tree, depth, tree.nodes[depth].branch)
