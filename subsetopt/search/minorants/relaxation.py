"""Solving one node's relaxation, and turning the result into bounds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.dense import SPARE
from subsetopt.search.minorants.barrier import BETA, INVERSE, D, S, Workspace, raise_bound
from subsetopt.search.minorants.bounds import NodeBounds, spare_curvatures

FIRST_WEIGHT = 0.1  # of the barrier, times the cutoff for each column
WARM_RATIO = 1.5  # of a child's first weight to its parent's last
LEAST_WARM_WEIGHT = 1e-8
ROOM = 0.01  # that a bounded coefficient's parabola first adds to a singular Gram matrix
CLEAR = 100.0  # times the margin: a smaller eigenvalue leaves the parabolas no room


class Parabolas(NamedTuple):
    """A start for the barrier method: the rows d and s for all columns, and the barrier's weight."""

    point: Floats
    weight: float


class Relaxed(NamedTuple):
    """A solved relaxation. `diagonal` has passed the Cholesky test; it and `spare` are for `NodeBounds.around`."""

    start: Parabolas  # for the node's children
    coefficients: Floats
    moments: Floats  # the mean square of each coefficient, with the barrier's spread
    diagonal: Floats
    spare: Floats
    work: float


def cold_start(bounds: NodeBounds, cutoff: float) -> Parabolas | None:
    """Return feasible parabolas, or None if the columns whose coefficients are unbounded are all but dependent."""
    is_bounded = ~bounds.any_by_column(bounds.problem.pieces.is_unbounded[bounds.allowed])[bounds.moving]
    for room in (0.0, ROOM):
        least = np.linalg.eigvalsh(bounds.gram + np.diag(room * is_bounded))[0]
        if least > CLEAR * bounds.margin * bounds.gram.diagonal().max():
            point = np.zeros((2, len(bounds.fixed)))
            point[D, bounds.moving] = least / 2 - room * is_bounded
            return Parabolas(point, FIRST_WEIGHT * cutoff / len(bounds.moving))
    return None


def relax(bounds: NodeBounds, start: Parabolas, cutoff: float) -> Relaxed | None:
    """Raise the bound until it reaches the cutoff or cannot. Returns None if the parabolas are infeasible."""
    problem = bounds.problem
    moving = bounds.moving
    size = len(moving)
    is_moving = ~bounds.is_fixed[bounds.column]
    residual = problem.residual_at(bounds.fixed)
    of_fixed = residual @ residual + problem.ridges @ bounds.fixed**2
    of_fixed += problem.pieces.cheapest[bounds.allowed[~is_moving]].sum()
    rounding = np.diag(bounds.margin * bounds.gram.diagonal())
    matrix = np.zeros((size, size + SPARE))
    matrix[:, :size] = bounds.gram - 2 * rounding
    matrix[:, size] = problem.X.correlate_some(moving, residual)
    starts = np.append(0, np.diff(bounds.starts)[moving].cumsum())
    work = Workspace.of(size)
    work.vectors[[D, S], :size] = start.point[:, moving]
    target = cutoff * (1 + 1e-11) - of_fixed
    weight, steps = raise_bound(work, matrix, bounds.table[is_moving], starts, target, start.weight)
    diagonal = work.vectors[D, :size]
    if not weight or (spare := spare_curvatures(bounds.gram - rounding - np.diag(diagonal))) is None:
        return None
    rows = np.zeros((4, len(bounds.fixed)))
    rows[:3, moving] = work.vectors[[D, S, BETA], :size]
    rows[3, moving] = rows[2, moving] ** 2 + weight * work.matrices[INVERSE].diagonal()[:size]
    warm = Parabolas(rows[:2], max(WARM_RATIO * weight, LEAST_WARM_WEIGHT * cutoff))
    safe = diagonal - bounds.margin * np.abs(diagonal)  # the test's rounding grows with the diagonal
    return Relaxed(warm, rows[2], rows[3], safe, spare, steps * 2.0 * (size + 20) ** 3)
