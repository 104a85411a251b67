"""Enumerating the leave-one-out errors of a few features' subsets, by Gram-Schmidt steps that they share."""

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import inlined, kernel
from subsetopt.numerics.tolerances import WHOLE_LEVERAGE
from subsetopt.numerics.vectors import add_multiple, assign, dot

RESIDUAL, COMPLEMENT = -2, -1  # the last rows of a level, after the columns
DOUBTFUL = -1.0  # in place of a bound, for a subset and those that extend it by later features


@inlined
def _sweep(level: Floats, column: int) -> None:
    """Add a column to the model: project it out of the later ones and the residual, and raise the leverages."""
    vector = level[column]
    inverse = 1 / dot(vector, vector)
    for later in range(column + 1, len(level) - 1):
        add_multiple(level[later], -inverse * dot(vector, level[later]), vector)
    for i in range(len(vector)):
        level[COMPLEMENT, i] -= inverse * vector[i] * vector[i]


@inlined
def _lower_bound(level: Floats, error: float) -> float:
    """Bound PRESS from below, given this error in each entry. It is DOUBTFUL if a leverage is nearly 1."""
    total = 0.0
    whole = 0
    for i in range(level.shape[1]):
        total += (max(abs(level[RESIDUAL, i]) - error, 0.0) / (abs(level[COMPLEMENT, i]) + error)) ** 2
        if level[COMPLEMENT, i] < WHOLE_LEVERAGE:
            whole += 1
    return DOUBTFUL if whole else total


@kernel
def enumerate_subsets(levels: Floats, starts: Ints, error: float, following: Ints, bounds: Floats) -> None:
    """Write a lower bound for each subset to `bounds`, at the number whose bits are its features.

    `levels[0]` has the independent columns, which begin at `starts` by feature, the residual and 1 less the leverages.
    A subset may have a feature for each further level. `following` is scratch, with an entry for each level.
    """
    count = len(starts) - 1
    depth, bits = 0, 0
    following[0] = 0
    while depth >= 0:
        feature = following[depth]
        if feature == count or depth + 1 == len(levels):
            depth -= 1
            bits -= 1 << (following[depth] - 1) if depth >= 0 else 0
            continue
        following[depth] = feature + 1
        level = levels[depth + 1]
        for row in range(starts[feature], len(level)):
            assign(level[row], 1.0, levels[depth, row])
        for column in range(starts[feature], starts[feature + 1]):
            _sweep(level, column)
        bounds[bits + (1 << feature)] = bound = _lower_bound(level, error)
        if bound != DOUBTFUL:
            depth, bits = depth + 1, bits + (1 << feature)
            following[depth] = feature + 1
