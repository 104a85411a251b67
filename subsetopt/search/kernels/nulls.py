"""Dropping a column that takes part in a dependency.

The other columns of the dependency stand in for it, so that costs nothing. With v the null vector that has a 1 in
column c, the full model's coefficients b and inverse B become

    b - v b_c    and    (I - v e_c') B (I - v e_c')'.

The second is B less the usual Cholesky row r of column c, plus the row r - sqrt(B_cc) v. The vector is then used up, so
columns that no other one touches have their drop costs back.
"""

import numpy as np

from subsetopt.numerics.arrays import EPS, Floats
from subsetopt.numerics.compiled import inlined, kernel
from subsetopt.numerics.tolerances import LEAST_NULL_ENTRY
from subsetopt.search.kernels.state import COEFFICIENT, COLLINEAR, NULL_NOISE, SIGN, VARIANCE, Tree


@kernel
def best_null_vector(tree: Tree, depth: int, column: int) -> int:
    """Return the index of the null vector with the largest entry in this column, or -1 if all are too small."""
    best = -1
    share = LEAST_NULL_ENTRY
    for t in range(tree.nodes[depth].nullity):
        if abs(tree.nulls[depth, t, column]) > share:
            best = t
            share = abs(tree.nulls[depth, t, column])
    return best


@inlined
def _reduce(other: Floats, vector: Floats, column: int, noise: Floats) -> None:
    """Take the column out of another null vector, which keeps a largest entry of 1."""
    factor = other[column] / vector[column]
    top = 0.0
    for j in range(len(other)):
        other[j] -= factor * vector[j]
        top = max(top, abs(other[j]))
    for j in range(len(other)):
        other[j] = other[j] / top if abs(other[j]) > noise[j] * top else 0.0
    other[column] = 0.0


@kernel
def stand_in(tree: Tree, depth: int, column: int, which: int, step: float, deviation: float) -> None:
    """Follow the ordinary drop of a column, which took this step, with the row that the null vector gives back."""
    node, level, nulls = tree.nodes[depth], tree.levels[depth], tree.nulls[depth]
    vector = nulls[which]
    usual = tree.dropped[node.dropped - 1]
    new = tree.dropped[node.dropped]
    factor = deviation / vector[column]
    spread = 0.0
    inflation = 1 + 4 * EPS * len(vector) ** 1.5
    for j in range(len(vector)):
        new[j] = usual[j] - factor * vector[j]
        level[COEFFICIENT, j] += step * new[j]
        level[VARIANCE, j] += inflation * new[j] ** 2
        spread += abs(factor * vector[j])
    # The vector is null only to within the columns' noise, which moves the residual by as much times the coefficients.
    node.full -= 4 * tree.facts.noise * spread * (1 + abs(step))
    tree.links[SIGN, node.dropped] = -1.0
    node.dropped, node.nullity = node.dropped + 1, node.nullity - 1
    for t in range(node.nullity + 1):
        if t != which and nulls[t, column] != 0:
            _reduce(nulls[t], vector, column, tree.vectors[NULL_NOISE])
    for j in range(len(vector)):
        vector[j] = nulls[node.nullity, j]
        level[COLLINEAR, j] = 0.0
    for t in range(node.nullity):
        for j in range(len(vector)):
            level[COLLINEAR, j] = max(level[COLLINEAR, j], np.abs(nulls[t, j]))
    tree.effort.work += 6.0 * (node.nullity + 4) * len(vector)
