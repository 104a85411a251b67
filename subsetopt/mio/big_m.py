"""Bounds on the coefficients of every model whose value is within a threshold. Each is proved, never guessed."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from subsetopt.constraints.rows import Constraints, Rows
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.mio.presolve import Reduction, whole_model
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.tolerances import BIG_M_ROUNDING

USABLE = 1e4  # with a larger M, a z within the solver's tolerance of 0 still lets the coefficient through
MODEST = 100.0  # a coefficient that moves the fit by this many times the length of y
LOST = 1e-12  # an eigenvalue's bound below this may be rounding
PASSES = 10  # over the rows, each of which may pass a bound on to the next


def least_eigenvalue(problem: Problem, columns: Ints, most: int) -> float:
    """Gershgorin's bound for the Gram matrix of any `most` of these columns: 1 - the largest sum of correlations."""
    if len(columns) > 3000:
        return 0.0
    correlations = np.abs(problem.X.gram(columns, columns))
    np.fill_diagonal(correlations, 0.0)
    return float(1 - np.sort(correlations)[:, ::-1][:, : max(most - 1, 0)].sum(axis=1).max(initial=0))


def _by_linear_programs(problem: Problem, columns: Ints, threshold: float, clock: Clock) -> Floats:
    """The least and greatest value of each coefficient at which the loss is within the threshold."""
    from subsetopt.mio.linear_program import LinearProgram  # the native search does not pay for loading HiGHS

    rows = problem.unweighted(columns).T
    (low, high) = problem.loss.box(problem.target)
    count = rows.shape[1]
    identity = sparse.eye_array(len(rows))
    limits = np.full((2, len(columns)), [[-np.inf], [np.inf]])
    if problem.ridge > 0 or len(columns) >= len(rows):
        return limits
    loss = np.concatenate([np.zeros(count), problem.weights * high, -problem.weights * low]) / threshold
    matrix = sparse.vstack([sparse.hstack([rows, identity, -identity]), loss[None]]).tocsr()
    ends = Rows(matrix, np.append(problem.target, -np.inf), np.append(problem.target, 1 + 1e-6))
    program = LinearProgram(ends, np.where(np.arange(len(loss)) < count, -np.inf, 0.0), clock)
    for side, sign in enumerate((1, -1)):
        for position in range(len(columns)):
            if (least := program.least(position + problem.centred, sign)) is None:
                return limits
            limits[side, position] = sign * (least - 1e-4 * (1 + abs(least)))
    return limits


def _sums_of_others(terms: Floats) -> Floats:
    """Return, for each term, the sum of the others less a rounding margin. The terms are finite or -inf."""
    endless = np.isinf(terms)
    known = np.where(endless, 0.0, terms)
    return np.where(endless.sum() > endless, -np.inf, known.sum() - known - BIG_M_ROUNDING * np.abs(known).sum())


def _propagate(limits: Floats, columns: Ints, weights: Floats, high: float) -> None:
    """Tighten `limits` in place by bound propagation on the constraint weights'b <= high."""
    least = np.minimum(weights * limits[0, columns], weights * limits[1, columns])
    ends = np.maximum(high + BIG_M_ROUNDING * abs(high) - _sums_of_others(least), 0.0) / weights
    up, down = columns[weights > 0], columns[weights < 0]
    limits[1, up] = np.minimum(limits[1, up], ends[weights > 0])
    limits[0, down] = np.maximum(limits[0, down], ends[weights < 0])


def implied_limits(problem: Problem, constraints: Constraints) -> Floats:
    """Lower and upper bounds for every column from the constraints alone. Signs with a sum of one give 0 and 1."""
    rows = constraints.coefficients
    matrix = sparse.csr_array(constraints.coefficients.matrix, copy=True)
    matrix.eliminate_zeros()
    limits = np.where(problem.allowed[problem.owner], [[-np.inf], [np.inf]], 0.0)
    lengths = np.diff(matrix.indptr)
    single = np.flatnonzero(lengths == 1)
    entries = matrix.indptr[single]
    ends = np.array([rows.low[single], rows.high[single]]) / matrix.data[entries]
    np.maximum.at(limits[0], matrix.indices[entries], ends.min(axis=0))
    np.minimum.at(limits[1], matrix.indices[entries], ends.max(axis=0))
    for _ in range(PASSES):
        before = limits.copy()
        for row in np.flatnonzero(lengths > 1):
            part = slice(*matrix.indptr[row : row + 2])
            _propagate(limits, matrix.indices[part], matrix.data[part], rows.high[row])
            _propagate(limits, matrix.indices[part], -matrix.data[part], -rows.low[row])
        if np.array_equal(before, limits):
            break
    return limits


def kept_modest(problem: Problem, constraints: Constraints | None) -> bool:
    """Return whether the constraints bound every coefficient so tightly that near-collinearity cannot matter."""
    if constraints is None or not len(constraints.coefficients):
        return False
    return bool((np.abs(implied_limits(problem, constraints)[:, problem.norms > 0]) <= MODEST).all())


def proved_bounds(reduction: Reduction, constraints: Constraints | None, clock: Clock) -> Floats:
    """Lower and upper bounds for every column; infinite where none is proved."""
    problem, threshold = reduction.problem, reduction.threshold
    columns = problem.columns_of(reduction.features)
    columns = columns[problem.norms[columns] > 0]
    limits = np.zeros((2, problem.X.count))
    limits[:, columns] = [[-np.inf], [np.inf]]

    def tighten(where: Ints, low: Floats | float, high: Floats | float) -> None:
        limits[0, where], limits[1, where] = (np.maximum(limits[0, where], low), np.minimum(limits[1, where], high))

    ridged = columns[problem.ridges[columns] > 0]
    tighten(ridged, -np.sqrt(threshold / problem.ridges[ridged]), np.sqrt(threshold / problem.ridges[ridged]))
    if not problem.loss.quadratic:
        tighten(columns, *_by_linear_programs(problem, columns, threshold, clock))
    elif (whole := whole_model(problem, reduction.features)) and whole.full and whole.full.regular:
        # The value rises by at least (b_j - full_j)^2 / inverse_jj as b_j leaves the full model's.
        full = whole.full
        unit = whole.lengths[-1] / whole.lengths[:-1]
        reach = np.sqrt(max(threshold / whole.scale - full.value, 0) * full.inverse.diagonal()) * (1 + 1e-6) + 1e-6
        tighten(whole.columns, (full.coefficients - reach) * unit, (full.coefficients + reach) * unit)
    else:
        most = int(np.sort(problem.widths[list(reduction.features)])[::-1][: reduction.k].sum())
        least = least_eigenvalue(problem, columns, most)
        radius = (1 + np.sqrt(threshold)) / np.sqrt(least) if least > LOST else np.inf
        tighten(columns, -radius, radius)
    if constraints is not None:
        tighten(np.arange(problem.X.count), *implied_limits(problem, constraints))
    return limits


def largest_usable(reduction: Reduction) -> float:
    return float(USABLE * np.sqrt(max(reduction.typical, 1.0)))


def usable_bounds(reduction: Reduction, proved: Floats) -> Floats:
    """Return the proved bounds, with those too large for a solver's tolerances made infinite."""
    most = largest_usable(reduction)
    return np.array([np.where(proved[0] < -most, -np.inf, proved[0]), np.where(proved[1] > most, np.inf, proved[1])])


def coefficient_bounds(reduction: Reduction, constraints: Constraints | None, clock: Clock) -> Floats:
    """Lower and upper bounds for every column; infinite where none that a solver can use is proved."""
    return usable_bounds(reduction, proved_bounds(reduction, constraints, clock))


def refusal(reduction: Reduction, proved: Floats) -> str:
    """Return the error message that explains why these bounds give no usable big-M."""
    others = "solver='sos1' on 'scip', solver='cutting_plane'"
    if not np.isfinite(proved).all():
        return (
            "No big-M can be proved for these data: with no ridge, the columns must be fewer than the rows and not "
            f"collinear, or constraints must bound every coefficient. Use {others}, or a ridge."
        )
    return (
        f"The big-M that can be proved is too large for a solver's tolerances: {np.abs(proved).max():.3g} on "
        f"standardised columns, where the limit is {largest_usable(reduction):.3g}. Use {others}, tighter bounds on "
        f"the coefficients, or a {'larger ridge' if reduction.problem.ridge > 0 else 'ridge'}."
    )
