"""Which feature to branch on: excluding it should raise the bounds as much as possible."""

import numpy as np

from subsetopt.numerics.compiled import inlined
from subsetopt.numerics.lanes import if_above, load, spread, store, strides
from subsetopt.search.kernels.cholesky import UNRESOLVED, largest_of, position_of
from subsetopt.search.kernels.moves import gains
from subsetopt.search.kernels.state import GAIN, GUIDE, POINT, WIDTH_OF, Tree

# The drop cost alone overlooks a strong feature that has a close substitute, so its gain and its size in the
# relaxation count too. These weights cut the nodes about threefold on collinear tables.
GAIN_WEIGHT, POINT_WEIGHT = 0.15, 0.5
FEW_WIDE = 4  # near the leaves, factors go first if at most one feature in this many is one: the scan can then start


@inlined
def most_important(tree: Tree, depth: int, relaxed: bool) -> int:
    node, scores = tree.nodes[depth], tree.vectors[GAIN]
    gains(tree, depth)
    for start in strides(0, len(scores)):
        gain = load(scores, start)
        point = load(tree.levels[depth, POINT], start) if relaxed else spread(0.0)
        score = load(tree.vectors[GUIDE], start) + POINT_WEIGHT * point * point
        score += if_above(UNRESOLVED, gain, GAIN_WEIGHT * gain, 0.0)
        store(scores, start, if_above(0.0, gain, -1.0, score))
    if node.wide:
        factors_first = node.picks <= 3 and FEW_WIDE * node.wide <= node.free
        for j in range(len(scores)):
            width = tree.shape[WIDTH_OF, j]
            if width > 1 and scores[j] >= 0 and tree.facts.penalizes_rank:
                scores[j] /= np.sqrt(width)
            elif width == 1 and factors_first:
                scores[j] = -1.0
    return position_of(scores, largest_of(scores))
