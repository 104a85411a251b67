"""Bounds on the coefficients of every model whose value is within a ceiling. Each is proved from the data."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from subsetopt.constraints.rows import Constraints, Rows
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.mio.presolve import Reduction, whole_model
from subsetopt.numerics.arrays import Floats, Ints

USABLE = 1e4  # with a larger M, a z within the solver's tolerance of 0 still lets the coefficient through


def least_eigenvalue(problem: Problem, columns: Ints, most: int) -> float:
    """Gershgorin's bound for the Gram matrix of any `most` of these columns: 1 - the largest sum of correlations."""
    if len(columns) > 3000:
        return 0.0
    correlations = np.abs(problem.X.gram(columns, columns))
    np.fill_diagonal(correlations, 0.0)
    return float(1 - np.sort(correlations)[:, ::-1][:, : max(most - 1, 0)].sum(axis=1).max(initial=0))


def _by_linear_programs(problem: Problem, columns: Ints, ceiling: float, clock: Clock) -> Floats:
    """The least and greatest value of each coefficient at which the loss is within the ceiling."""
    from subsetopt.mio.linear_program import LinearProgram  # the native search does not pay for loading HiGHS

    rows, (low, high) = problem.unweighted(columns).T, problem.loss.box(problem.target)
    count, identity = rows.shape[1], sparse.eye_array(len(rows))
    limits = np.full((2, len(columns)), [[-np.inf], [np.inf]])
    if problem.ridge > 0 or len(columns) >= len(rows):
        return limits
    loss = np.concatenate([np.zeros(count), problem.weights * high, -problem.weights * low]) / ceiling
    matrix = sparse.vstack([sparse.hstack([rows, identity, -identity]), loss[None]]).tocsr()
    ends = Rows(matrix, np.append(problem.target, -np.inf), np.append(problem.target, 1 + 1e-6))
    program = LinearProgram(ends, np.where(np.arange(len(loss)) < count, -np.inf, 0.0), clock)
    for side, sign in enumerate((1, -1)):
        for position in range(len(columns)):
            if (least := program.least(position + problem.centred, sign)) is None:
                return limits
            limits[side, position] = sign * (least - 1e-4 * (1 + abs(least)))
    return limits


def coefficient_bounds(reduction: Reduction, constraints: Constraints | None, clock: Clock) -> Floats:
    """Lower and upper bounds for every column; infinite where none that a solver can use is proved."""
    problem, ceiling = reduction.problem, reduction.ceiling
    columns = problem.columns_of(reduction.features)
    columns = columns[problem.norms[columns] > 0]
    limits = np.zeros((2, problem.X.count))
    limits[:, columns] = [[-np.inf], [np.inf]]

    def tighten(where: Ints, low: Floats | float, high: Floats | float) -> None:
        limits[0, where], limits[1, where] = (np.maximum(limits[0, where], low), np.minimum(limits[1, where], high))

    ridged = columns[problem.ridges[columns] > 0]
    tighten(ridged, -np.sqrt(ceiling / problem.ridges[ridged]), np.sqrt(ceiling / problem.ridges[ridged]))
    if not problem.loss.quadratic:
        tighten(columns, *_by_linear_programs(problem, columns, ceiling, clock))
    elif (whole := whole_model(problem, reduction.features)) and whole.full and whole.full.regular:
        # The value rises by at least (b_j - full_j)^2 / inverse_jj as b_j leaves the full model's.
        full, unit = whole.full, whole.lengths[-1] / whole.lengths[:-1]
        reach = np.sqrt(max(ceiling / whole.scale - full.value, 0) * full.inverse.diagonal()) * (1 + 1e-6) + 1e-6
        tighten(whole.columns, (full.coefficients - reach) * unit, (full.coefficients + reach) * unit)
    else:
        most = int(np.sort(problem.widths[list(reduction.features)])[::-1][: reduction.k].sum())
        radius = (1 + np.sqrt(ceiling)) / np.sqrt(max(least_eigenvalue(problem, columns, most), 1e-16))
        tighten(columns, -radius, radius)
    if constraints is not None:
        rows = constraints.coefficients
        for row in np.flatnonzero(np.diff(rows.matrix.indptr) == 1):
            entry = rows.matrix.indptr[row]
            ends = np.array([rows.low[row], rows.high[row]]) / rows.matrix.data[entry]
            tighten(rows.matrix.indices[entry : entry + 1], ends.min(), ends.max())
    usable = USABLE * np.sqrt(max(reduction.typical, 1.0))
    return np.array(
        [np.where(limits[0] < -usable, -np.inf, limits[0]), np.where(limits[1] > usable, np.inf, limits[1])]
    )
