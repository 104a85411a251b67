"""Problems without constraints in which no subset has a higher value than it has under those on coefficients.

They serve for bounds and guesses, never for a model.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.problem import Problem, Refit
from subsetopt.numerics.columns import Columns

WEIGHT = 1.0  # a heavier row holds its equality better, but the columns then look too alike for the perspective bound
ROUGH = 1e-6
MOST_CELLS = 20_000_000


def with_equalities(problem: Problem, constraints: Constraints | None) -> Problem:
    """Return the problem with the equality constraints as extra data rows, where a feasible fit has no residual."""
    if constraints is None:
        return problem
    rows = constraints.coefficients
    equal = np.flatnonzero(rows.low == rows.high)
    if not len(equal) or problem.X.count * (problem.X.rows + len(equal)) > MOST_CELLS:
        return problem
    data = np.hstack([problem.X.take(slice(None)), WEIGHT * rows.matrix[equal].toarray().T])
    y = np.append(problem.y, WEIGHT * rows.high[equal])
    lengths = np.linalg.norm(data, axis=1)
    resolution = problem.resolution * np.append(np.ones(len(lengths)), np.linalg.norm(y).clip(1.0))
    norms = (lengths > 0) * 1.0
    lengths[lengths == 0] = 1.0
    X = Columns(data / lengths[:, None])
    return replace(problem, X=X, y=y, norms=norms, scale=problem.scale / lengths, resolution=resolution)


def aimed_at(problem: Problem, whole: Refit) -> Problem | None:
    """Return a relaxation for the subsets of a constrained fit, in which its multipliers are a change of y.

    By convexity, a feasible fit's value is at least the optimum's plus the squared distance d^2 between their fitted
    values. The optimum's are within the root of `gap` of this fit's, and (d - root)^2 >= (1 - e) d^2 - gap / e.

    Returns None with a ridge, an imprecise fit or too large a table.
    """
    gap = whole.value - whole.lower_bound + 1e-14 * whole.value
    if problem.ridge > 0 or not gap < ROUGH * whole.value or problem.X.count * problem.X.rows > MOST_CELLS:
        return None
    share = np.sqrt(gap / whole.value)
    fitted = problem.X.combine(whole.columns, whole.coefficients)
    y = np.append(np.sqrt(1 - share) * fitted, np.sqrt(whole.lower_bound - gap / share))
    resolution = problem.resolution.copy()
    resolution[-1] += problem.resolution[whole.columns] @ np.abs(whole.coefficients)
    return replace(
        problem, X=Columns(np.pad(problem.X.take(slice(None)), ((0, 0), (0, 1)))), y=y, resolution=resolution
    )
