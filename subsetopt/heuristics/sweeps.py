"""Moves of whole features under least squares, compiled, on a Gram matrix in which the chosen columns are swept.

Sweeping a column in or out changes the other entries in the same way, by eliminating it. So the value after a move is
read from a small copy: the columns that leave, the dependent ones that may stand in for them, those that enter, and y.
"""

from __future__ import annotations

from typing import NamedTuple

from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.numerics.compiled import flag, index, kernel
from subsetopt.numerics.jit.structs import by_reference
from subsetopt.numerics.tolerances import NEGLIGIBLE_VALUE, SWEPT_PIVOT
from subsetopt.numerics.vectors import add_multiple

OUTSIDE, CHOSEN, HELD, BARRED = range(4)  # what a feature is


@by_reference
class Tableau(NamedTuple):
    matrix: Floats  # the features' columns in order, then y
    starts: Ints  # where each feature's columns begin, and where the last one's end
    roles: Ints
    swept: Bools
    listed: Ints  # scratch, as is the next
    work: Floats


@kernel
def _sweep(tableau: Tableau, j: int) -> None:
    """Sweep a column in, or out if it is in."""
    matrix = tableau.matrix
    pivot = tableau.matrix[j, j]
    sign = -1.0 if tableau.swept[j] else 1.0
    for i in range(len(matrix)):
        if i != j and matrix[j, i] != 0:
            add_multiple(matrix[i], -matrix[j, i] / pivot, matrix[j])
    for i in range(len(matrix)):
        matrix[i, j] = matrix[j, i] = sign * matrix[j, i] / pivot
    matrix[j, j], tableau.swept[j] = -1.0 / pivot, not tableau.swept[j]


@kernel
def settle(tableau: Tableau) -> None:
    """Bring the swept columns into line with the roles."""
    for entering in (False, True):
        for feature in range(len(tableau.roles)):
            if (tableau.roles[feature] == CHOSEN or tableau.roles[feature] == HELD) == entering:
                for j in range(tableau.starts[feature], tableau.starts[feature + 1]):
                    if tableau.swept[j] != entering and (tableau.swept[j] or tableau.matrix[j, j] > SWEPT_PIVOT):
                        _sweep(tableau, j)


@kernel
def list_leaving(tableau: Tableau, leaving: int, has_unswept: bool) -> tuple[int, int]:
    """List a feature's swept columns, then any chosen ones that are not swept. Returns where each group ends."""
    count = 0
    for j in range(tableau.starts[leaving], tableau.starts[leaving + 1]):
        if tableau.swept[j]:
            tableau.listed[count] = j
            count += 1
    removed = count
    for feature in range(len(tableau.roles) if has_unswept else 0):
        if feature != leaving and (tableau.roles[feature] == CHOSEN or tableau.roles[feature] == HELD):
            for j in range(tableau.starts[feature], tableau.starts[feature + 1]):
                if not tableau.swept[j]:
                    tableau.listed[count] = j
                    count += 1
    return removed, count


@kernel
def trial(tableau: Tableau, removed: int, count: int, entering: int) -> tuple[float, int]:
    """Return the value and the change of rank of one move.

    The first `removed` listed columns leave, and the other listed columns and the feature `entering` enter.
    """
    listed = tableau.listed
    work = tableau.work
    change = -removed
    if entering >= 0:
        for j in range(tableau.starts[entering], tableau.starts[entering + 1]):
            listed[count] = j
            count += 1
    listed[count] = len(tableau.matrix) - 1
    for i in range(count + 1):
        for j in range(i, count + 1):
            work[i, j] = tableau.matrix[listed[i], listed[j]]
    for i in range(count):
        if i < removed or work[i, i] > SWEPT_PIVOT:
            change += i >= removed
            for j in range(i + 1, count + 1):
                add_multiple(work[j][j : count + 1], -work[i, j] / work[i, i], work[i][j : count + 1])
    return (work[count, count] if work[count, count] > NEGLIGIBLE_VALUE else 0.0), change


@kernel
def list_moves(tableau: Tableau, add: bool, drop: bool, swap: bool, moves: Ints, values: Floats) -> int:
    """Write the feature that leaves, the one that enters and the change of rank, and the value. Returns how many."""
    roles = tableau.roles
    found = 0
    for leaving in range(-1, len(roles) if drop or swap else 0):
        if leaving >= 0 and roles[leaving] != CHOSEN:
            continue
        removed, count = list_leaving(tableau, leaving, flag(True)) if leaving >= 0 else (index(0), index(0))
        may_enter = add if leaving < 0 else swap
        for entering in range(-1 if drop and leaving >= 0 else 0, len(roles) if may_enter else 0):
            if entering < 0 or roles[entering] == OUTSIDE:
                values[found], change = trial(tableau, removed, count, entering)
                moves[0, found], moves[1, found], moves[2, found] = leaving, entering, change
                found += change > 0 or leaving >= 0
    return found
