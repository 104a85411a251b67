"""Some features' columns, in the form that Newton's method takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.core.newton.state import Directions, Fitting
from subsetopt.numerics.arrays import EPS, Ints, Support

LEAST_RATE = 1e-5  # that is not left out; a bound loses at most about as much
SLIGHT_RIDGE = 1e-9  # a smaller one would only turn dependent columns into faint ones, so bounds do without it
MOST_CELLS = 100_000_000


def fits_in_block(problem: Any, columns: int) -> bool:
    """Is there room for the design columns behind this many columns, with their ridge entries?"""
    plain = columns // problem.outputs
    return bool(plain * (problem.capacity // problem.outputs + (plain if problem.ridge else 0)) <= MOST_CELLS)


class Block:
    """The intercepts, then the features' columns from the stored numbers, each less its median.

    Unlike a mean, that keeps the digits of the other rows beside a huge cell, and leaves an indicator exactly zero
    once its rows are left out.
    """

    def __init__(self, problem: Any, features: Ints) -> None:
        self.problem = problem
        self.features = features
        first = problem.intercepts
        columns = problem.columns_of(features)
        widths = problem.widths[features]
        outputs = problem.outputs
        self.spans = np.column_stack([first + np.cumsum(widths) - widths, widths])
        plain = columns[::outputs] // outputs
        source = problem.source
        rows = source.take(plain, np.zeros(len(plain)), False).rows
        inverse = source.scaling.inverse[source.columns[plain]]
        medians = np.partition(rows, rows.shape[1] // 2)[:, rows.shape[1] // 2] * problem.centred
        rows -= medians[:, None]
        rows *= inverse[:, None]
        unpenalised = np.zeros(len(problem.ones))
        roots = np.sqrt(np.append(unpenalised, problem.ridges[columns[::outputs]]))
        rounding_error = np.append(unpenalised, EPS * np.abs(medians) * inverse)
        ridged = np.flatnonzero(roots**2 > SLIGHT_RIDGE)
        penalties = (np.arange(len(roots))[:, None] == ridged) * roots[ridged]
        self.directions = Directions.of(np.vstack([problem.ones, rows]), penalties, problem.contrasts, rounding_error)
        self.anchor = problem.offset + problem.null @ problem.constants

    def rows_of(self, support: Support) -> Ints:
        """Return the indices of the directions of the intercepts and of these features."""
        spans = self.spans[np.searchsorted(self.features, support)].tolist()
        feature_rows = (row for start, width in spans for row in range(start, start + width))
        return np.array([*range(self.problem.intercepts), *feature_rows], dtype=np.int64)

    def fitting(self, room: int) -> Fitting:
        return Fitting.of(self.problem.loss, self.problem.response, self.directions, self.anchor, room, LEAST_RATE)
