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
    """The equalities as extra rows of the data, in which a fit that meets them has no residual."""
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
    """For the subsets of a constrained fit: its multipliers, as a change of y. None with a ridge or a rough fit.

    By convexity, a feasible fit's value is at least the optimum's plus the squared distance d^2 between their fitted
    values. The optimum's are within the root of `doubt` of this fit's, and (d - root)^2 >= (1 - e) d^2 - doubt / e.
    """
    doubt = whole.value - whole.lower_bound + 1e-14 * whole.value
    if problem.ridge > 0 or not doubt < ROUGH * whole.value or problem.X.count * problem.X.rows > MOST_CELLS:
        return None
    share = np.sqrt(doubt / whole.value)
    fitted = problem.X.combine(whole.columns, whole.coefficients)
    y = np.append(np.sqrt(1 - share) * fitted, np.sqrt(whole.lower_bound - doubt / share))
    resolution = problem.resolution.copy()
    resolution[-1] += problem.resolution[whole.columns] @ np.abs(whole.coefficients)
    return replace(
        problem, X=Columns(np.pad(problem.X.take(slice(None)), ((0, 0), (0, 1)))), y=y, resolution=resolution
    )
