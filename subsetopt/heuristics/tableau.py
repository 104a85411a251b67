"""Forward selection and swaps on a Gram matrix, compiled.

For the chosen set S the tableau keeps `inverse` = G_SS^-1, `rows` = G_SS^-1 G_S,: and, for every
column, what is left of its norm and of its correlation with y. Adding, removing and size penalty all
swaps each cost |S| * p. Values here are never reported: a refit decides.
"""

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats, Ints, Support
from subsetopt.numerics.compiled import index, kernel
from subsetopt.numerics.tolerances import HEURISTIC_PIVOT
from subsetopt.numerics.vectors import add_multiple

CORRELATION, NORM, OPEN, COEFFICIENT = range(4)  # rows of `vectors`


@kernel
def _add(gram: Floats, chosen: Ints, size: int, j: int, rows: Floats, inverse: Floats, vectors: Floats) -> None:
    new = rows[size]
    pivot = vectors[NORM, j]
    for column in range(len(new)):
        new[column] = gram[j, column] / pivot
    for s in range(size):
        inverse[s, size] = inverse[size, s] = -rows[s, j] / pivot
        add_multiple(new, inverse[s, size], gram[chosen[s]])
    inverse[size, size] = 1.0 / pivot
    step = vectors[CORRELATION, j]
    for s in range(size):
        link = rows[s, j]
        add_multiple(inverse[s][:size], -link, inverse[size][:size])
        vectors[COEFFICIENT, s] -= link * step / pivot
        add_multiple(rows[s], -link, new)
    vectors[COEFFICIENT, size] = step / pivot
    for column in range(len(new)):
        vectors[CORRELATION, column] -= step * new[column]
        vectors[NORM, column] -= pivot * new[column] ** 2
    chosen[size] = j
    vectors[OPEN, j] = 0.0


@kernel
def _remove(chosen: Ints, size: int, s: int, rows: Floats, inverse: Floats, vectors: Floats) -> None:
    old = rows[s]
    pivot = inverse[s, s]
    step = vectors[COEFFICIENT, s]
    last = size - 1
    for column in range(len(old)):
        vectors[CORRELATION, column] += step / pivot * old[column]
        vectors[NORM, column] += old[column] ** 2 / pivot
    for t in range(size):
        if t != s:
            link = inverse[t, s] / pivot
            add_multiple(rows[t], -link, old)
            add_multiple(inverse[t][:size], -link, inverse[s][:size])
            vectors[COEFFICIENT, t] -= link * step
    vectors[OPEN, chosen[s]] = 1.0
    chosen[s], vectors[COEFFICIENT, s] = chosen[last], vectors[COEFFICIENT, last]
    for column in range(len(old)):
        old[column] = rows[last, column]
    for t in range(size):
        inverse[s, t] = inverse[last, t]
    for t in range(size):
        inverse[t, s] = inverse[t, last]


@kernel
def _best_addition(vectors: Floats, row: Floats, step: float, weight: float, least: float) -> tuple[int, float]:
    """The column that gains most, and more than `least`, once the feature with this row is removed."""
    best = -1
    for j in range(len(row)):
        value = vectors[CORRELATION, j] + step * row[j]
        norm = vectors[NORM, j] + weight * row[j] ** 2
        if value * value * vectors[OPEN, j] > least * norm and norm > HEURISTIC_PIVOT and vectors[OPEN, j] > 0:
            best = j
            least = value * value / norm * (1 + 1e-12)
    return best, least


@kernel
def _descend(
    gram: Floats, chosen: Ints, given: int, locked: int, k: int, rows: Floats, inverse: Floats, vectors: Floats
) -> tuple[int, float]:
    """Start from the first `given` entries of `chosen`, and reach k features and then a local optimum under swaps."""
    size = index(0)
    kept = 0
    coefficients = vectors[COEFFICIENT]
    value = 1.0
    for position in range(given):
        j = chosen[position]
        if vectors[NORM, j] > HEURISTIC_PIVOT:
            value -= vectors[CORRELATION, j] ** 2 / vectors[NORM, j]
            _add(gram, chosen, size, j, rows, inverse, vectors)
            size += 1
            kept += position < locked
        elif position < locked:
            k -= 1
    for _ in range(given + 10 * k + 20):
        leaving = index(-1)
        entering = index(-1)
        profit = -np.inf if size > k else 1e-13
        if size < k:
            entering, profit = _best_addition(vectors, gram[0], 0.0, 0.0, 1e-14)
        for s in range(kept, size if entering < 0 else 0):
            weight = 1.0 / inverse[s, s]
            cost = coefficients[s] ** 2 * weight
            j = -1
            gain = 0.0
            if size <= k:
                j, gain = _best_addition(vectors, rows[s], coefficients[s] * weight, weight, cost + 1e-13)
            if (j >= 0 or size > k) and gain - cost > profit:
                leaving = s
                entering = j
                profit = gain - cost
        if leaving < 0 and entering < 0:
            break
        value -= profit
        if leaving >= 0:
            _remove(chosen, size, leaving, rows, inverse, vectors)
            size -= 1
        if entering >= 0:
            _add(gram, chosen, size, entering, rows, inverse, vectors)
            size += 1
    return size, value


def descend(problem: Problem, start: Support, k: int) -> tuple[float, Support]:
    """Return the rough value of a local optimum of at most k single columns, and those columns."""
    locked = problem.include
    count = problem.X.count
    room = max(k, len(start)) + 1
    chosen = np.empty(room, dtype=np.int64)
    chosen[: len(start)] = [*locked, *(feature for feature in start if feature not in locked)] if locked else start
    vectors = np.empty((4, max(count, room)))
    vectors[CORRELATION, :count] = problem.correlations
    vectors[NORM, :count] = problem.gram.diagonal()
    vectors[OPEN, :count] = problem.candidates
    rows = np.empty((room, count))
    inverse = np.empty((room, room))
    size, value = _descend(problem.gram, chosen, len(start), len(locked), k, rows, inverse, vectors)
    return value, tuple(sorted({*chosen[:size].tolist(), *locked}))
