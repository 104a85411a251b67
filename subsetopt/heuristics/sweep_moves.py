"""Moves of whole features under least squares, compiled, on a Gram matrix in which the chosen columns are swept.

Sweeping a column in or out changes the other entries in the same way, by eliminating it. So the value after a move is
read from a small copy: the columns that leave, the dependent ones that may stand in for them, those that enter, and y.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from subsetopt.core.pricing import Pricing
from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, as_support
from subsetopt.numerics.compiled import index, inner, kernel
from subsetopt.numerics.qr import add_multiple

FLOOR = 1e-10  # a column with less norm left than this is passed over
EXACT = 1e-13  # a value below this is rounding
OUTSIDE, CHOSEN, HELD, BARRED = range(4)  # what a feature is


class Tableau(NamedTuple):
    matrix: Floats  # the features' columns in order, then y
    starts: Ints  # where each feature's columns begin, and where the last one's end
    roles: Ints
    swept: Bools
    prices: Floats  # the four arrays of a `Pricing`
    listed: Ints  # scratch, as is the next
    work: Floats


@inner
def _sweep(tableau: Tableau, j: int) -> None:
    """Sweep a column in, or out if it is in."""
    matrix, pivot = tableau.matrix, tableau.matrix[j, j]
    sign = -1.0 if tableau.swept[j] else 1.0
    for i in range(len(matrix)):
        if i != j and matrix[j, i] != 0:
            add_multiple(matrix[i], -matrix[j, i] / pivot, matrix[j])
    for i in range(len(matrix)):
        matrix[i, j] = matrix[j, i] = sign * matrix[j, i] / pivot
    matrix[j, j], tableau.swept[j] = -1.0 / pivot, not tableau.swept[j]


@kernel
def _settle(tableau: Tableau) -> None:
    """Bring the swept columns into line with the roles."""
    for entering in (False, True):
        for feature in range(len(tableau.roles)):
            if (tableau.roles[feature] == CHOSEN or tableau.roles[feature] == HELD) == entering:
                for j in range(tableau.starts[feature], tableau.starts[feature + 1]):
                    if tableau.swept[j] != entering and (tableau.swept[j] or tableau.matrix[j, j] > FLOOR):
                        _sweep(tableau, j)


@inner
def _list_leaving(tableau: Tableau, leaving: int) -> tuple[int, int]:
    """List a feature's swept columns, then the chosen ones that are not swept. Returns where each group ends."""
    count = 0
    for j in range(tableau.starts[leaving], tableau.starts[leaving + 1]):
        if tableau.swept[j]:
            tableau.listed[count] = j
            count += 1
    own = count
    for feature in range(len(tableau.roles)):
        if feature != leaving and (tableau.roles[feature] == CHOSEN or tableau.roles[feature] == HELD):
            for j in range(tableau.starts[feature], tableau.starts[feature + 1]):
                if not tableau.swept[j]:
                    tableau.listed[count] = j
                    count += 1
    return own, count


@inner
def _trial(tableau: Tableau, own: int, count: int, entering: int) -> tuple[float, int]:
    """The value and the change of rank once the first `own` listed columns leave, and the rest and a feature enter."""
    listed, work, change = tableau.listed, tableau.work, -own
    if entering >= 0:
        for j in range(tableau.starts[entering], tableau.starts[entering + 1]):
            listed[count] = j
            count += 1
    listed[count] = len(tableau.matrix) - 1
    for i in range(count + 1):
        for j in range(i, count + 1):
            work[i, j] = tableau.matrix[listed[i], listed[j]]
    for i in range(count):
        if i < own or work[i, i] > FLOOR:
            change += i >= own
            for j in range(i + 1, count + 1):
                add_multiple(work[j][j : count + 1], -work[i, j] / work[i, i], work[i][j : count + 1])
    return (work[count, count] if work[count, count] > EXACT else 0.0), change


@kernel
def _best_move(tableau: Tableau, size: int, rank: int, add: bool, drop: bool, swap: bool) -> tuple[float, int, int]:
    """The least score of a move, the feature that leaves and the one that enters; -1 stands for none."""
    best, prices, roles = (np.inf, index(-1), index(-1)), tableau.prices, tableau.roles
    for leaving in range(-1, len(roles) if drop or swap else 0):
        if leaving >= 0 and roles[leaving] != CHOSEN:
            continue
        own, count = _list_leaving(tableau, leaving) if leaving >= 0 else (index(0), index(0))
        may_enter = add if leaving < 0 else swap
        for entering in range(-1 if drop and leaving >= 0 else 0, len(roles) if may_enter else 0):
            if entering < 0 or roles[entering] == OUTSIDE:
                value, change = _trial(tableau, own, count, entering)
                new_size, new_rank = size + (entering >= 0) - (leaving >= 0), rank + change
                score = value * prices[0, new_size] * prices[2, new_rank] + prices[1, new_size] + prices[3, new_rank]
                if score < best[0] * (1 - 1e-11) and (change > 0 or leaving >= 0):
                    best = (score, leaving, entering)
    return best


class SweepMoves:
    """The `Moves` of a least-squares problem whose Gram matrix fits in memory."""

    def __init__(self, problem: Problem, pricing: Pricing) -> None:
        self.problem, self.pricing = problem, pricing
        order, size = np.argsort(problem.owner, kind="stable"), problem.X.count + 1
        self._gram = np.empty((size, size))
        self._gram[:-1, :-1] = (problem.gram + np.diag(problem.ridges))[np.ix_(order, order)]
        self._gram[-1, :-1] = self._gram[:-1, -1] = problem.correlations[order]
        self._gram[-1, -1] = problem.y @ problem.y
        self._tableau = Tableau(
            matrix=np.empty((size, size)),
            starts=np.append(0, np.cumsum(problem.widths)),
            roles=np.empty(problem.features, dtype=np.int64),
            swept=np.empty(size, dtype=bool),
            prices=np.array([pricing.size_factors, pricing.size_charges, pricing.rank_factors, pricing.rank_charges]),
            listed=np.empty(size, dtype=np.int64),
            work=np.empty((size, size)),
        )
        self.reset(problem.include)

    def reset(self, support: Support) -> None:
        tableau = self._tableau
        tableau.matrix[:], tableau.swept[:] = self._gram, False
        tableau.roles[:] = np.where(self.problem.candidates, OUTSIDE, BARRED)
        tableau.roles[list(support)] = CHOSEN
        tableau.roles[list(self.problem.include)] = HELD
        self._take(support)

    def _take(self, support: Support) -> None:
        _settle(self._tableau)
        value, self._rank = self._tableau.matrix[-1, -1], int(np.count_nonzero(self._tableau.swept))
        self.support = support
        self.score = float(self.pricing.score(value if value > EXACT else 0.0, len(support), self._rank))

    def step(self, add: bool, drop: bool, swap: bool, below: float) -> bool:
        score, leaving, entering = _best_move(self._tableau, len(self.support), self._rank, add, drop, swap)
        if not score < below:
            return False
        for feature, role in ((leaving, OUTSIDE), (entering, CHOSEN)):
            if feature >= 0:
                self._tableau.roles[feature] = role
        self._take(as_support({*self.support, entering} - {leaving, -1}))
        return True
