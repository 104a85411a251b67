"""Constraints on the selection at a node of the compiled search."""

from subsetopt.constraints.callbacks import SideConstraints, propagate, rules_in
from subsetopt.constraints.propagation import FORCED, OUT
from subsetopt.numerics.compiled import kernel
from subsetopt.search.kernels.moves import exclude, mark
from subsetopt.search.kernels.state import CHANGED, CLOSED, STATE, UNDECIDED, WIDTH_OF, Tree


@kernel
def follow_rules(side: SideConstraints, tree: Tree, depth: int) -> int:
    """Exclude the features that no allowed subset below holds, and mark those that all of them hold."""
    if not side.propagate:
        return UNDECIDED
    rules = rules_in(side.rules)
    node = tree.nodes[depth]
    states = tree.levels[depth, STATE]
    verdict = UNDECIDED
    tree.effort.work += 20.0 * len(states) + 10.0 * len(rules.members)
    if not propagate(side, states, node.picks):
        return CLOSED
    for j in range(len(states)):
        if tree.shape[WIDTH_OF, j] > 0 and states[j] > 0:
            if rules.states[j] == OUT:
                exclude(tree, depth, j)
            elif rules.states[j] == FORCED:
                mark(tree, depth, j, FORCED)
                verdict = CHANGED
    return CLOSED if node.free < node.fewest else verdict
