"""Ridge regression on wide data, in closed form. Coordinate descent crawls there, since nothing is zero."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from subsetopt.core.problem import Problem
from subsetopt.numerics.arrays import Floats

MOST_ROWS = 5000


def wide_ridge(problem: Problem, ridges: Floats) -> Iterator[Floats]:
    """The coefficients at each positive ridge, from one eigendecomposition of the n-by-n kernel."""
    X = problem.X
    usable = problem.allowed[problem.owner] & (problem.norms > 0)
    shrunk = usable & problem.candidates[problem.owner] & (problem.scale > 0)
    free = np.flatnonzero(shrunk)
    held = np.flatnonzero(usable & ~shrunk)
    kernel = np.zeros((X.rows, X.rows))
    for part in np.array_split(free, 1 + len(free) // 500):
        block = X.take(part) / problem.scale[part, None]
        kernel += block.T @ block
    solver = np.linalg.pinv(X.take(held).T)
    away = np.eye(X.rows) - X.take(held).T @ solver  # projects out the unpenalised columns
    sizes, directions = np.linalg.eigh(away @ kernel @ away)
    real = sizes > 1e-14 * sizes[-1]
    sizes = sizes[real]
    directions = directions[:, real]
    for ridge in ridges:
        coefficients = np.zeros(X.count)
        coefficients[free] = (
            X.correlate(directions @ (problem.y @ directions / (sizes + ridge)))[free] / problem.scale[free] ** 2
        )
        coefficients[held] = solver @ (problem.y - X.combine(free, coefficients[free])) if len(held) else 0.0
        yield coefficients
