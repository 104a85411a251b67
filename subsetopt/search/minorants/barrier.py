"""Choosing the parabolas by a barrier method. Nothing here bears on a proof; see `bounds.py` for that.

If t + 2 s b - d b^2 is below a column's penalty on all its pieces, and G - D is positive definite, no coefficients go
below F = y'y - r'W r + sum t, where r = c - s and W is the inverse of G - D. F is concave in (d, s, t). A quadratic is
not negative on an interval if its Bernstein coefficients have f0, f2 >= 0 and f1 + sqrt(f0 f2) >= 0.
"""

from typing import NamedTuple

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import inlined, kernel, large_kernel
from subsetopt.numerics.dense import PANEL, SPARE, cholesky, invert
from subsetopt.numerics.jit.structs import by_reference
from subsetopt.numerics.lanes import load, padded, spread, store, strides
from subsetopt.numerics.vectors import dot
from subsetopt.penalized.pieces import CONSTANT, HIGH, LINEAR, LOW, QUADRATIC, least_on

D, S, T = range(3)  # the first rows of `Workspace.vectors`
TRIAL, STEP = 3, 6  # where three more such rows begin
BETA = 9  # the relaxed coefficients, W r
LINK_U, LINK_D, PULL_T = 10, 11, 12  # how the step in t follows from the other two
FACTOR, ROOT, INVERSE = range(3)  # of G - D, in `Workspace.matrices`

PIECE_WEIGHT = 0.25  # of a piece's barrier, beside that of the determinant
STAGE_RATIO = 4.0  # between the barrier's weights
CENTRED = 0.01  # a step that promises less than this times that weight for each column ends a stage
LEAST_WEIGHT = 1e-11
MOST_STEPS = 150
HALVINGS = 30


@by_reference
class Workspace(NamedTuple):
    matrices: Floats
    hessian: Floats
    vectors: Floats
    local: Floats  # one column's Hessian and gradient
    solution: Floats

    @staticmethod
    def of(columns: int) -> "Workspace":
        room = padded(columns + SPARE)
        twice = padded(2 * columns + SPARE)
        shapes = (3, room, room), (twice, twice), (PULL_T + 1, room), (3, 4), (twice,)
        return Workspace(*(np.zeros(shape) for shape in shapes))


@inlined
def _ends(piece: Floats) -> tuple[float, float, float, float]:
    """Return both ends in homogeneous coordinates, in which infinity is (1, 0)."""
    low, low_weight = (piece[LOW], 1.0) if piece[LOW] > -np.inf else (-1.0, 0.0)
    high, high_weight = (piece[HIGH], 1.0) if piece[HIGH] < np.inf else (1.0, 0.0)
    return low, low_weight, high, high_weight


@kernel
def _bernstein(piece: Floats, d: float, s: float, t: float) -> tuple[float, float, float]:
    """Return the Bernstein coefficients of the penalty less the parabola."""
    x, v, z, w = _ends(piece)
    a = piece[QUADRATIC] + d
    b = piece[LINEAR] / 2 - s
    c = piece[CONSTANT] - t
    middle = a * x * z + b * (x * w + z * v) + c * v * w
    return a * x * x + 2 * b * x * v + c * v * v, middle, a * z * z + 2 * b * z * w + c * w * w


@kernel
def _piece_barrier(table: Floats, starts: Ints, point: Floats) -> float:
    total = 0.0
    for j in range(len(starts) - 1):
        product = 1.0
        for k in range(starts[j], starts[j + 1]):
            first, middle, last = _bernstein(table[k], point[D, j], point[S, j], point[T, j])
            root = np.sqrt(first * last)
            if not (first > 0 and last > 0 and middle + root > 0):
                return -np.inf
            product *= (middle + root) * root
        total += np.log(product)
    return total


@kernel
def _merit(work: Workspace, gram: Floats, table: Floats, starts: Ints, point: Floats) -> tuple[float, float]:
    """Factorise G - D. Returns F less y'y, and the barrier, which is -inf at an infeasible point."""
    size = len(gram)
    barrier = PIECE_WEIGHT * _piece_barrier(table, starts, point)
    if barrier == -np.inf:
        return 0.0, barrier
    factor = work.matrices[FACTOR]
    for i in range(size):
        for j in strides(i & -PANEL, size + 1):
            store(factor[i], j, load(gram[i], j))
        factor[i, i] -= point[D, i]
        factor[i, size] -= point[S, i]
    barrier += cholesky(factor, size, size + 1)
    value = 0.0
    for i in range(size):
        value += point[T, i] - factor[i, size] ** 2
    return value, barrier


@inlined
def _add_square(local: Floats, weight: float, u: float, d: float, t: float) -> None:
    local[0, 0] += weight * u * u
    local[0, 1] += weight * u * d
    local[0, 2] += weight * u * t
    local[1, 1] += weight * d * d
    local[1, 2] += weight * d * t
    local[2, 2] += weight * t * t


@kernel
def _column_system(local: Floats, table: Floats, d: float, s: float, t: float, beta: float) -> None:
    """Write the negative Hessian and the gradient of one column's barrier.

    The coordinates (u, d, t) raise the parabola by t - 2 u (b - beta) - d (b - beta)^2.
    """
    for row in range(3):
        for column in range(4):
            local[row, column] = 0.0
    for k in range(len(table)):
        first, middle, last = _bernstein(table[k], d, s, t)
        x, v, z, w = _ends(table[k])
        x -= beta * v
        z -= beta * w
        root = np.sqrt(first * last)
        u0, d0, t0 = 2 * x * v / first, x * x / first, -v * v / first
        u2, d2, t2 = 2 * z * w / last, z * z / last, -w * w / last
        u1 = (x * w + z * v + root * (u0 + u2) / 2) / (middle + root)
        d1 = (x * z + root * (d0 + d2) / 2) / (middle + root)
        t1 = (-v * w + root * (t0 + t2) / 2) / (middle + root)
        _add_square(local, 0.5, u0, d0, t0)
        _add_square(local, 0.5, u2, d2, t2)
        _add_square(local, 1.0, u1, d1, t1)
        _add_square(local, root / (4 * (middle + root)), u0 - u2, d0 - d2, t0 - t2)
        local[0, 3] += u1 + (u0 + u2) / 2
        local[1, 3] += d1 + (d0 + d2) / 2
        local[2, 3] += t1 + (t0 + t2) / 2


@kernel
def _newton_step(work: Workspace, table: Floats, starts: Ints, weight: float) -> float:
    """Write the step, and return the gain that the gradient promises. Each t is eliminated first."""
    size = len(starts) - 1
    inverse = work.matrices[INVERSE]
    hessian = work.hessian
    vectors = work.vectors
    local = work.local
    of_pieces = weight * PIECE_WEIGHT
    gain = 0.0
    for i in range(size):
        for j in strides(0, size):
            entries = load(inverse[i], j)
            store(hessian[i], j, 2.0 * entries)
            store(hessian[size + i][size:], j, weight * entries * entries)
        for j in strides(0, size):
            store(hessian[i][size:], j, spread(0.0))
        run = table[starts[i] : starts[i + 1]]
        _column_system(local, run, vectors[D, i], vectors[S, i], vectors[T, i], vectors[BETA, i])
        link_u = vectors[LINK_U, i] = local[0, 2] / local[2, 2]
        link_d = vectors[LINK_D, i] = local[1, 2] / local[2, 2]
        pull = 1 + of_pieces * local[2, 3]
        vectors[PULL_T, i] = pull / (of_pieces * local[2, 2])
        gain += pull * vectors[PULL_T, i]
        hessian[i, i] += of_pieces * (local[0, 0] - link_u * local[0, 2])
        hessian[i, size + i] = of_pieces * (local[0, 1] - link_u * local[1, 2])
        hessian[size + i, size + i] += of_pieces * (local[1, 1] - link_d * local[1, 2])
        hessian[i, 2 * size] = of_pieces * local[0, 3] - link_u * pull
        hessian[size + i, 2 * size] = of_pieces * local[1, 3] - link_d * pull - weight * inverse[i, i]
    if cholesky(hessian, 2 * size, 2 * size + 1) == -np.inf:
        return np.nan
    solution = work.solution
    for i in range(2 * size - 1, -1, -1):
        gain += hessian[i, 2 * size] ** 2
        solution[i] = (hessian[i, 2 * size] - dot(hessian[i][i + 1 : 2 * size], solution[i + 1 :])) / hessian[i, i]
    for i in range(size):
        u = solution[i]
        d = vectors[STEP + D, i] = solution[size + i]
        beta = vectors[BETA, i]
        t = vectors[PULL_T, i] - vectors[LINK_U, i] * u - vectors[LINK_D, i] * d
        vectors[STEP + S, i] = beta * d - u
        vectors[STEP + T, i] = t - beta * (beta * d - 2 * u)
    return gain


@inlined
def _relaxed_solution(work: Workspace, size: int) -> None:
    factor = work.matrices[FACTOR]
    beta = work.vectors[BETA]
    invert(factor, size, work.matrices[ROOT], work.matrices[INVERSE])
    for i in range(size - 1, -1, -1):
        beta[i] = (factor[i, size] - dot(factor[i][i + 1 : size], beta[i + 1 :])) / factor[i, i]


@kernel
def _highest_constant(table: Floats, d: float, s: float) -> float:
    """Return the largest t that keeps the parabola below these pieces."""
    least = np.inf
    for k in range(len(table)):
        least = min(least, least_on(table[k], 0.0, -2 * s, d)[0])
    return least


@large_kernel("the bound for nonconvex penalties")
def raise_bound(
    work: Workspace, gram: Floats, table: Floats, starts: Ints, target: float, weight: float
) -> tuple[float, int]:
    """Improve d and s until F less y'y reaches the target, or cannot. Returns the barrier's weight and the steps.

    `gram` has c as its next column. W and beta are left for the last point. The weight is 0 for an infeasible start.
    """
    size = len(gram)
    vectors = work.vectors
    trial = vectors[TRIAL:]
    for j in range(size):
        run = table[starts[j] : starts[j + 1]]
        vectors[T, j] = _highest_constant(run, vectors[D, j], vectors[S, j]) - 3 * PIECE_WEIGHT * weight
    value, barrier = _merit(work, gram, table, starts, vectors)
    if not barrier > -np.inf:
        return 0.0, 0
    steps = 0
    while True:
        _relaxed_solution(work, size)
        deficit = target - value
        for j in range(size):
            deficit -= _highest_constant(table[starts[j] : starts[j + 1]], vectors[D, j], vectors[S, j]) - vectors[T, j]
        if deficit < 0:
            return weight, steps
        gain = _newton_step(work, table, starts, weight)
        steps += 1
        if not gain >= 0 or steps >= MOST_STEPS:
            return weight, steps
        if gain < CENTRED * weight * size:
            duality_gap = weight * (size + 2 * PIECE_WEIGHT * len(table))
            if value + duality_gap < target or weight < LEAST_WEIGHT:
                return weight, steps
            weight /= STAGE_RATIO
            gain = _newton_step(work, table, starts, weight)
            steps += 1
        merit = value + weight * barrier
        length = 1.0
        while True:
            for row in range(3):
                for j in strides(0, size):
                    store(trial[row], j, load(vectors[row], j) + length * load(vectors[STEP + row], j))
            value, barrier = _merit(work, gram, table, starts, trial)
            if value + weight * barrier >= merit + 0.1 * length * gain:
                break
            length /= 2
            if length < 0.5**HALVINGS:
                return weight, steps
        for row in range(3):
            for j in strides(0, size):
                store(vectors[row], j, load(trial[row], j))
