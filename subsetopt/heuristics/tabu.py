"""Tabu search under a size penalty, compiled, on a swept Gram matrix.

Each step adds or removes the feature that gives the lowest score, even a higher one, and bars it for a few steps.
"""

import numpy as np

from subsetopt.heuristics.sweeps import CHOSEN, HELD, OUTSIDE, Tableau, list_leaving, settle, trial
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import index, kernel
from subsetopt.numerics.tolerances import IMPROVEMENT, SWEPT_PIVOT

SIZE_FACTOR, SIZE_CHARGE, RANK_FACTOR, RANK_CHARGE = range(4)  # rows of the penalty


@kernel
def tabu_search(tableau: Tableau, penalty: Floats, k: int, tenures: Ints, barred_until: Ints, best_roles: Ints) -> None:
    """Take a step for each of the tenures. Writes the roles of the best subset of at most k features that is met."""
    roles = tableau.roles
    target = tableau.matrix[-1]
    best = np.inf
    for step in range(len(tenures)):
        size = 0
        rank = 0
        columns = 0
        for feature in range(len(roles)):
            if roles[feature] == CHOSEN or roles[feature] == HELD:
                size += 1
                for column in range(tableau.starts[feature], tableau.starts[feature + 1]):
                    rank += tableau.swept[column]
                    columns += 1
        flipped = -1
        least = np.inf
        for feature in range(len(roles)):
            column = tableau.starts[feature]
            is_single = tableau.starts[feature + 1] == column + 1
            after = size - 1 if roles[feature] == CHOSEN else size + 1
            if not (roles[feature] == CHOSEN or (roles[feature] == OUTSIDE and size < k)):
                continue
            if is_single and rank == columns:  # a swept column's pivot is negative
                pivot = tableau.matrix[column, column]
                value = max(target[-1] - target[column] ** 2 / pivot, 0.0)
                change = -1 if roles[feature] == CHOSEN else int(pivot > SWEPT_PIVOT)
            elif roles[feature] == CHOSEN:
                removed, count = list_leaving(tableau, feature, rank < columns)
                value, change = trial(tableau, removed, count, index(-1))
            else:
                value, change = trial(tableau, index(0), index(0), feature)
            if change == 0 and after > size:
                continue
            score = value * penalty[SIZE_FACTOR, after] * penalty[RANK_FACTOR, rank + change]
            score += penalty[SIZE_CHARGE, after] + penalty[RANK_CHARGE, rank + change]
            if score < least and (barred_until[feature] <= step or score < best * (1 - IMPROVEMENT)):
                flipped = feature
                least = score
        if flipped < 0:
            continue
        roles[flipped] = CHOSEN + OUTSIDE - roles[flipped]
        barred_until[flipped] = step + 1 + tenures[step]
        settle(tableau)
        if least < best and size - (roles[flipped] == OUTSIDE) <= k:
            best = least
            for feature in range(len(roles)):
                best_roles[feature] = roles[feature]
