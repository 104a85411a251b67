"""Each penalty in one variable, and coordinate descent on a Gram matrix, compiled."""

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import kernel
from subsetopt.numerics.vectors import add_multiple

PIECES, BRIDGE, SICA, SPIKE_SLAB = range(4)
LEVEL, SCALE, RIDGE, SIGN, TILT = range(5)  # rows of the terms that each column is given


@kernel
def _shape(kind: int, table: Floats, t: float, alpha: float) -> tuple[float, float, float]:
    """Value, slope and curvature at t."""
    if alpha == 0:
        return 0.0, 0.0, 0.0
    a = table[0, 0]
    if kind == BRIDGE:
        if t == 0:
            return 0.0, (1e300 if a < 1 else 0.0), 0.0
        value = alpha * t**a
        return value, a * value / t, a * (a - 1) * value / (t * t)
    if kind == SICA:
        slope = alpha * a * (a + 1) / (a + t) ** 2
        return alpha * (a + 1) * t / (a + t), slope, -2 * slope / (a + t)
    if kind == SPIKE_SLAB:
        slab = min(a, alpha)
        precision = table[0, 2]
        odds = (1 - table[0, 1]) * alpha / (table[0, 1] * slab)  # of the spike, at t = 0
        now = odds * np.exp(-precision * (alpha - slab) * t)
        spike = now / (1 + now)
        value = slab * t + (np.log1p(odds) - np.log1p(now)) / precision
        return value, slab + spike * (alpha - slab), -precision * (alpha - slab) ** 2 * spike * (1 - spike)
    piece = 0
    while piece + 1 < len(table) and t >= table[piece + 1, 0] * alpha:
        piece += 1
    constant = table[piece, 1] * alpha**2
    linear = table[piece, 2] * alpha
    quadratic = table[piece, 3]
    return (constant + t * (linear + quadratic * t / 2) if t > 0 else 0.0), linear + quadratic * t, quadratic


@kernel
def _stationary(kind: int, table: Floats, u: float, v: float, alpha: float, t: float) -> float:
    """The nearest stationary point downhill from t. For a concave penalty these steps never overshoot."""
    for _ in range(2000):
        following = max(u - _shape(kind, table, t, alpha)[1] / v, 0.0)
        if following == 0 or abs(following - t) <= 1e-15 * u:
            return following
        t = following
    return t


@kernel
def _convex_root(kind: int, table: Floats, u: float, v: float, alpha: float) -> float:
    """Solve a convex penalty's one-variable problem by Newton's method, safeguarded by bisection."""
    low = 0.0
    high = u
    t = u
    for _ in range(200):
        _, slope, curvature = _shape(kind, table, t, alpha)
        excess = v * (t - u) + slope
        low, high = (low, t) if excess > 0 else (t, high)
        following = t - excess / (v + curvature)
        following = following if low <= following <= high and following > 0 else (low + high) / 2
        if abs(following - t) <= 1e-15 * t or high < 1e-30 * u:
            return following
        t = following
    return t


@kernel
def _solve(kind: int, table: Floats, u: float, v: float, alpha: float) -> float:
    """The global minimiser over t >= 0 of v (t - u)^2 / 2 + penalty(t)."""
    if alpha == 0 or u == 0:
        return u
    if kind == BRIDGE and table[0, 0] > 1:
        return _convex_root(kind, table, u, v, alpha)
    best, least = 0.0, 0.0
    for piece in range(len(table) if kind == PIECES else 2):
        if kind == PIECES:
            start = table[piece, 0] * alpha
            end = table[piece + 1, 0] * alpha if piece + 1 < len(table) else np.inf
            curvature = v + table[piece, 3]
            t = min(max((v * u - table[piece, 2] * alpha) / curvature, start), end) if curvature > 0 else end
            if len(table) == 1:
                return t if t > 1e-14 * u else 0.0
        else:
            t = _stationary(kind, table, u, v, alpha, u * piece)
        if t > 1e-14 * u:
            change = v * t * (t / 2 - u) + _shape(kind, table, t, alpha)[0]
            if change < least:
                best, least = t, change
    return best


@kernel
def describe(kind: int, table: Floats, sizes: Floats, levels: Floats, result: Floats) -> None:
    for j in range(len(sizes)):
        result[0, j], result[1, j], result[2, j] = _shape(kind, table, sizes[j], levels[j])


@kernel
def solve_each(kind: int, table: Floats, targets: Floats, curvatures: Floats, levels: Floats, result: Floats) -> None:
    for j in range(len(targets)):
        result[j] = _solve(kind, table, targets[j], curvatures[j], levels[j])


@kernel
def gather(matrix: Floats, kept: Ints, result: Floats) -> None:
    for i in range(len(kept)):
        row = matrix[kept[i]]
        for j in range(len(kept)):
            result[i, j] = row[np.uintp(kept[j])]


@kernel
def sweep(
    kind: int, table: Floats, gram: Floats, terms: Floats, point: Floats, pull: Floats, tolerance: float, most: int
) -> int:
    """Minimise over one coefficient after another, until none moves by more than the tolerance.

    `pull` is X'(y - X point), and is kept so. Returns the sweeps made, or most + 1 if it has not settled.
    """
    for done in range(most):
        largest = 0.0
        for j in range(len(point)):
            curvature = gram[j, j] + terms[RIDGE, j]
            scale = terms[SCALE, j]
            target = (pull[j] + terms[TILT, j] + gram[j, j] * point[j]) / curvature if curvature > 0 else 0.0
            if target * terms[SIGN, j] < 0:
                target = 0.0
            elif scale > 0:
                size = _solve(kind, table, abs(target) * scale, curvature / scale**2, terms[LEVEL, j])
                target = np.copysign(size / scale, target)
            change = target - point[j]
            if change != 0:
                add_multiple(pull, -change, gram[j])
                point[j] = target
                largest = max(largest, abs(change) * curvature)
        if largest <= tolerance:
            return done + 1
    return most + 1


@kernel
def sweep_groups(
    kind: int,
    table: Floats,
    gram: Floats,
    terms: Floats,
    point: Floats,
    pull: Floats,
    tolerance: float,
    most: int,
    edges: Ints,
    targets: Floats,
) -> int:
    """Run `sweep` by blocks, majorising, for a penalty on each run's norm between `edges`. `targets` is scratch."""
    for done in range(most):
        largest = 0.0
        for run in range(len(edges) - 1):
            first = edges[run]
            end = edges[run + 1]
            curvature = 1e-300
            square = 0.0
            scale = terms[SCALE, first]
            for j in range(first, end):
                links = terms[RIDGE, j]
                for other in range(first, end):
                    links += abs(gram[j, other])
                curvature = max(curvature, links)
            for j in range(first, end):
                targets[j] = point[j] + (pull[j] + terms[TILT, j] - terms[RIDGE, j] * point[j]) / curvature
                if targets[j] * terms[SIGN, j] < 0:
                    targets[j] = 0.0
                square += targets[j] ** 2
            size = np.sqrt(square) * scale
            shrink = 1.0
            if size > 0:
                shrink = _solve(kind, table, size, curvature / scale**2, terms[LEVEL, first]) / size
            for j in range(first, end):
                change = shrink * targets[j] - point[j]
                if change != 0:
                    add_multiple(pull, -change, gram[j])
                    point[j] = shrink * targets[j]
                    largest = max(largest, abs(change) * curvature)
        if largest <= tolerance:
            return done + 1
    return most + 1
