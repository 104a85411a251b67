"""Equalities on coefficients as extra rows of the data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.constraints.rows import Constraints
from subsetopt.core.problem import Problem
from subsetopt.numerics.columns import Columns

WEIGHT = 1.0  # a heavier row holds its equality better, but the columns then look too alike for the perspective bound
MOST_CELLS = 20_000_000


def with_equalities(problem: Problem, constraints: Constraints | None) -> Problem:
    """A problem in which no subset has a higher value than its constrained one, and most have about that.

    A fit that meets the equalities has no residual in the new rows. It serves for bounds and guesses, and its
    coefficients are in other units.
    """
    if constraints is None:
        return problem
    rows = constraints.coefficients
    equal = np.flatnonzero(rows.low == rows.high)
    if not len(equal) or problem.X.count * (problem.X.rows + len(equal)) > MOST_CELLS:
        return problem
    data = np.hstack([problem.X.take(slice(None)), WEIGHT * rows.matrix[equal].toarray().T])
    y, lengths = np.append(problem.y, WEIGHT * rows.high[equal]), np.linalg.norm(data, axis=1)
    resolution = problem.resolution * np.append(np.ones(len(lengths)), np.linalg.norm(y).clip(1.0))
    norms = (lengths > 0) * 1.0
    lengths[lengths == 0] = 1.0
    X = Columns(data / lengths[:, None])
    return replace(problem, X=X, y=y, norms=norms, scale=problem.scale / lengths, resolution=resolution)
