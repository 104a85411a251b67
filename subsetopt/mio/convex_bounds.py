"""The bounds of four convex relaxations of least squares. Each comes from duality, so no solver is trusted."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.mio import semidefinite
from subsetopt.mio.big_m import coefficient_bounds
from subsetopt.mio.presolve import Reduction, whole_model
from subsetopt.numerics.arrays import Floats, Ints, indices
from subsetopt.search.bounds.loss_relaxation import relaxation_of

MOST_CELLS = 2e6  # of the dense quadratic program behind the big-M bound
TOLERANCE = 1e-6  # of the conic solver, on a Gram matrix with a diagonal of 1
MANY_PAIRS, ROUGH_TOLERANCE = 500, 1e-4  # with so many, a finer solve takes far longer and gains little


class Bound(NamedTuple):
    value: float  # NaN if there is none
    note: str = ""


def full_model(reduction: Reduction) -> float:
    """The bound from dropping the limit on the size, which every relaxation is at least as good as."""
    whole = whole_model(reduction.problem, reduction.features)
    return max(whole.full.value * whole.scale, 0.0) if whole and whole.full else 0.0


def _tangent_bound(reduction: Reduction, columns: Ints, point: Floats, low: Floats, high: Floats) -> float:
    """Return a lower bound by minimising the objective's tangent at `point` over k features within the limits."""
    problem = reduction.problem
    residual = problem.y - problem.X.combine(columns, point)
    shrinkage = problem.ridges[columns] * point
    pull = problem.X.correlate(residual)[columns] - shrinkage
    rounding = 10 * problem.resolution[columns] * (1 + np.linalg.norm(residual)) + 1e-14 * np.abs(shrinkage)
    falls = np.maximum(low * (pull - rounding), high * (pull + rounding))
    largest = np.sort(np.bincount(problem.owner[columns], falls))[::-1][: reduction.k]
    constant = (2 * problem.y - residual) @ residual - shrinkage @ point
    return float(constant - 2 * largest.sum() - 10 * problem.resolution[-1] - semidefinite.ROUNDING)


def big_m(reduction: Reduction, clock: Clock) -> Bound:
    """Return the bound of the relaxation low_j z_j <= b_j <= high_j z_j, with limits valid within the threshold."""
    import cvxpy as cp  # it takes a second to load

    problem = reduction.problem
    columns = problem.columns_of(reduction.features)
    if len(columns) * problem.X.rows > MOST_CELLS:
        return Bound(np.nan, "the table is too large")
    limits = coefficient_bounds(reduction, None, clock)[:, columns]
    if not np.isfinite(limits).all():
        return Bound(np.nan, "no M can be proved; use a ridge")
    low, high = np.minimum(limits[0], 0.0), np.maximum(limits[1], 0.0)
    b = cp.Variable(len(columns))
    z = cp.Variable(problem.features, nonneg=True)
    column_z = z[problem.owner[columns]]
    value = cp.sum_squares(problem.y - problem.X.take(columns).T @ b) + problem.ridges[columns] @ cp.square(b)
    rows = [b >= cp.multiply(low, column_z), b <= cp.multiply(high, column_z), z <= 1, cp.sum(z) <= reduction.k]
    if not semidefinite.solved(cp.Problem(cp.Minimize(value), rows), 1e-10, clock):
        return Bound(np.nan, "the conic solver gave no answer")
    return Bound(min(_tangent_bound(reduction, columns, np.asarray(b.value), low, high), reduction.threshold))


def perspective(reduction: Reduction, clock: Clock) -> Bound:
    """Return the bound of the perspective relaxation, in which each feature's ridge term is divided by its z."""
    if reduction.problem.ridge == 0:
        return Bound(0.0, "with no ridge, this is the model of all features")
    relaxation = relaxation_of(reduction.problem, indices([]))
    dual = relaxation.solve((), reduction.free, reduction.picks, clock, tolerance=1e-8)
    assert dual is not None
    return Bound(dual.bound)


def _by_blocks(reduction: Reduction, with_pairs: bool, clock: Clock) -> Bound:
    if len(reduction.problem.columns_of(reduction.features)) > semidefinite.MOST_COLUMNS:
        return Bound(np.nan, f"more than {semidefinite.MOST_COLUMNS} columns")
    whole = whole_model(reduction.problem, reduction.features)
    if whole is None or whole.full is None or not whole.full.regular:
        return Bound(np.nan, "the columns are dependent; use a ridge")
    quadratic = semidefinite.Quadratic.of(whole, (), reduction.k)
    pairs = semidefinite.every_pair(whole.count if with_pairs else 0)
    tolerance = ROUGH_TOLERANCE if len(pairs) > MANY_PAIRS else TOLERANCE
    if not (proposed := semidefinite.propose(quadratic, pairs, tolerance, clock)):
        return Bound(np.nan, "the conic solver gave no answer")
    return Bound((semidefinite.repaired_bound(quadratic, proposed) - whole.slack(whole.count)) * whole.scale)


def optimal_perspective(reduction: Reduction, clock: Clock) -> Bound:
    """The perspective bound with the best diagonal that the Gram matrix can spare."""
    return _by_blocks(reduction, False, clock)


def rank_one(reduction: Reduction, clock: Clock) -> Bound:
    """Return the rank-one bound, which adds to the optimal perspective a 2 by 2 block for each pair of columns."""
    return _by_blocks(reduction, True, clock)


RELAXATIONS: dict[str, Callable[[Reduction, Clock], Bound]] = {
    "big_m": big_m,
    "perspective": perspective,
    "optimal_perspective": optimal_perspective,
    "rank_one": rank_one,
}
